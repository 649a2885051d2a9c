//! Which of a measurement's changes to take.

use crate::compare::pairing::Group;
use crate::config::policy::Pattern;
use crate::model::{Function, Measurement};

/// Which changes to take. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    /// If any are given, only the kernels that match one, by their old or new name.
    pub only: &'a [Pattern],
    /// Only rows in which no figure rose. Nothing is added, and no kernel is removed.
    pub improved_only: bool,
    /// Only part was measured: what is absent stays.
    pub partial: bool,
    /// That part is one shard, whose kernels may have moved to another.
    pub is_shard: bool,
    /// What `check` calls `missing-kernel` is removed too.
    pub prune: bool,
    /// The old rows are from a conflicted file, so they go unless the tree still has their kernels.
    pub is_conflicted: bool,
}

impl<'a> Selection<'a> {
    /// Whether the run is meant to be the whole build, and all of it is taken.
    pub fn is_full(&self) -> bool {
        self.only.is_empty() && !self.improved_only && !self.partial
    }

    /// The globs that match no kernel or function of these measurements.
    pub fn unmatched(&self, sides: [&Measurement; 2]) -> Vec<&'a str> {
        let is_unmatched = |glob: &&Pattern| {
            let mut rows = sides
                .iter()
                .flat_map(|side| side.kernels.iter().chain(&side.functions));
            !rows.any(|row| glob.matches_row(row))
        };
        self.only
            .iter()
            .filter(is_unmatched)
            .map(Pattern::text)
            .collect()
    }

    /// For each group, whether it is selected. A kernel's own name, such as `k(float*)`, is no glob.
    pub(super) fn covers(&self, groups: &[Group]) -> Vec<bool> {
        let each = |fits: &dyn Fn(&Function) -> bool| {
            let rows = groups
                .iter()
                .map(|group| group.before.iter().chain(&group.after).copied());
            Vec::from_iter(rows.map(|mut rows| rows.any(fits)))
        };
        let mut covered = vec![self.only.is_empty(); groups.len()];
        for glob in self.only {
            let mut own = each(&|row| glob.is_name_of(row));
            if !own.contains(&true) {
                own = each(&|row| glob.matches_row(row));
            }
            covered
                .iter_mut()
                .zip(own)
                .for_each(|(any, own)| *any |= own);
        }
        covered
    }
}
