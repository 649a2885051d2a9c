//! What a full update must keep: the rows that `check` calls `missing-kernel`. The build may have been incremental.

use std::collections::HashSet;

use super::Selection;
use crate::compare::rules::{Paired, Run};
use crate::compare::{coverage, pairing};
use crate::model::{Function, Measurement, Scope};
use crate::gpu::names;

#[derive(Default)]
pub struct Missing {
    /// The run is known to have left out files of the baseline, so it is merged as a part.
    pub left_out_files: bool,
    /// The run does not say which files it covers, as a log does not.
    pub may_lack_files: bool,
    rows: HashSet<*const Function>,
}

impl Missing {
    pub fn of(old: &Measurement, new: &Measurement, selection: Selection) -> Self {
        if !selection.is_full() || selection.prune {
            return Self::default();
        }
        let scope = Scope::default();
        let run = &Run::new(Some(old), new, &scope);
        if coverage::arch_mismatch(run).is_some() {
            return Self::default();
        }
        let pairs = run.kernels.iter().flat_map(|group| {
            let pairs = group.pairs(false).into_iter();
            pairs.map(move |pair| Paired { run, group, pair })
        });
        // The kernels of a library's old version are gone, however little was built.
        let rows = pairs
            .filter(|paired| !paired.is_library_churn())
            .filter_map(|paired| paired.missing_kernel().map(std::ptr::from_ref));
        let mut rows = HashSet::from_iter(rows);
        let may_lack_files = run.left_out.is_none();
        // Where kernels are missing, one that seems renamed or to have new parameters may just be one more of them.
        let guessed = (run.kernels.iter()).filter(|group| group.may_be_stranger());
        if may_lack_files && !rows.is_empty() {
            rows.extend(
                guessed
                    .flat_map(|group| group.before)
                    .map(std::ptr::from_ref),
            );
        }
        Self {
            left_out_files: run.is_part,
            may_lack_files,
            rows,
        }
    }

    /// The baseline's device functions that a log shows with no spills.
    pub fn stopped_spilling(
        &self,
        old: &Measurement,
        new: &Measurement,
    ) -> HashSet<*const Function> {
        if !self.may_lack_files || old.functions.is_empty() {
            return HashSet::new();
        }
        // Named with the others, so that overloads are told apart.
        let mut shown = Measurement {
            functions: [&*new.spill_free, &new.functions].concat(),
            ..Measurement::default()
        };
        names::assign(&mut shown);
        let groups = pairing::groups(&old.functions, &shown.functions, false).into_iter();
        let is_spill_free = |row: &Function| row.figures.spilled() == Some(0);
        groups
            .filter(|group| {
                group.match_kind.guess().is_none() && group.after.iter().any(is_spill_free)
            })
            .flat_map(|group| group.before)
            .map(std::ptr::from_ref)
            .collect()
    }

    pub fn has(&self, row: &Function) -> bool {
        self.rows.contains(&std::ptr::from_ref(row))
    }
}
