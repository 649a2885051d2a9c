//! What an update loses, or leaves open.

use std::collections::BTreeSet;

use crate::model::{Code, Diagnostic, Text};
use crate::util::words::some_of;

const MAX_NAMED: usize = 5;
const MAX_KEPT_NAMED: usize = 40;

#[derive(Default)]
pub struct Warnings {
    /// Kernels whose spill counts this run could not see, and whose old counts were kept.
    pub spills_kept: BTreeSet<Text>,
    /// Kernels whose spill counts were known and no longer are.
    pub spills_lost: BTreeSet<Text>,
    /// Rows that stay only because a partial run cannot show that it measured their kernels.
    pub rows_kept: BTreeSet<Text>,
    /// Kernels that stay, though this run was meant to be whole and did not measure them.
    pub kernels_kept: BTreeSet<Text>,
    /// The sources that those may have moved to.
    pub uncompiled: BTreeSet<Text>,
}

impl Warnings {
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let some =
            |names: &BTreeSet<Text>| (!names.is_empty()).then(|| some_of(names.iter(), MAX_NAMED));
        let unseen = |code: Code, names: &BTreeSet<Text>, outcome: &str| {
            Some(code.says(format!(
                "this run cannot see spill counts, so {outcome}: {}. To measure them, update from a build or its log",
                some(names)?
            )))
        };
        let kept = unseen(
            Code::SpillsKept,
            &self.spills_kept,
            "the baseline keeps its old ones for device functions, and for kernels that look unchanged",
        );
        let lost = unseen(
            Code::SpillsNowUnknown,
            &self.spills_lost,
            "they are now unknown for kernels that changed",
        );
        let doubled = some(&self.rows_kept).map(|names| Code::RowsKept.says(format!(
            "part of a build cannot show that these rows are of the kernels that it measured, so they stay beside \
             any new ones: {names}. `update --prune` on the whole build settles it"
        )));
        let why = some(&self.uncompiled).map_or("the build was incremental".to_owned(), |files| {
            format!("they moved to a source that was not compiled ({files})")
        });
        let missing = (!self.kernels_kept.is_empty()).then(|| Code::KernelsKept.says(format!(
            "these were not measured, perhaps because {why}, so they stay: {}. Build \
             everything first. If one is really gone, remove it with `--only NAME`, or all of them with `--prune`",
            some_of(self.kernels_kept.iter(), MAX_KEPT_NAMED))));
        [missing, kept, lost, doubled]
            .into_iter()
            .flatten()
            .collect()
    }
}
