//! What an update loses, or leaves open.

use super::Update;
use crate::model::{Code, Diagnostic, Text};
use crate::util::words::some_of;

const MAX_NAMED: usize = 5;
const MAX_KEPT_NAMED: usize = 40;

impl Update {
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let some = |names: &[Text]| (!names.is_empty()).then(|| some_of(names.iter(), MAX_NAMED));
        let unseen = |code: Code, names: &[Text], outcome: &str| {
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
        let missing = (!self.kernels_kept.is_empty()).then(|| Code::KernelsKept.says(format!(
            "these were not measured, perhaps because the build was incremental, so they stay: {}. Build \
             everything first. If one is really gone, remove it with `--only NAME`, or all of them with `--prune`",
            some_of(self.kernels_kept.iter(), MAX_KEPT_NAMED))));
        [missing, kept, lost, doubled]
            .into_iter()
            .flatten()
            .collect()
    }
}
