//! What an update loses, or leaves open.

use super::Update;
use crate::config::baseline;
use crate::model::{Code, Diagnostic, Text};
use crate::util::words::some_of;

const MAX_NAMED: usize = 5;

impl Update {
    /// `replaced` is the text that the update overwrites.
    pub fn warnings(&self, replaced: Option<&str>) -> Vec<Diagnostic> {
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
             any new ones: {names}. An update from the whole build settles it"
        )));
        let comments = Vec::from_iter(replaced.into_iter().flat_map(baseline::comments));
        let comments = (!comments.is_empty()).then(|| Code::CommentsDropped.says(format!(
            "a baseline keeps no comments, so these are dropped: {}. Give a kernel's `reason` in the policy instead",
            some_of(comments.iter(), MAX_NAMED))));
        [kept, lost, doubled, comments]
            .into_iter()
            .flatten()
            .collect()
    }
}
