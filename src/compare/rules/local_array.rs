//! `local-array`: values that were in registers are in local memory.

use super::{Change, Check, Hit, difference};
use crate::model::{Effect, Metric, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    covered_by: &[Rule::Spills],
    size: |before, after| difference(before.total_stack(), after.total_stack()),
    ..Check::NONE
};

/// What the slow paths of `sinf` and `sin` take together.
const MOST_FOR_TOOLKIT: u32 = 80;

fn figures(change: &Change) -> Option<Hit> {
    let ((before, _), figures) = (change.rise(Metric::Stack)?, &change.after.figures);
    let [old_toolkit, toolkit] = [&change.before?.figures, figures]
        .map(|side| side.toolkit_stack.filter(|_| !change.has_busy_stack));
    let is_own = figures.stack? > toolkit.unwrap_or(0) && figures.spill_bytes()? == 0;
    // Where the old side does not say, a small stack may have been that of the toolkit's code which it has now.
    let is_first = before
        <= old_toolkit.unwrap_or(if toolkit > Some(0) {
            MOST_FOR_TOOLKIT
        } else {
            0
        });
    let has_moved = match toolkit {
        // Beside an old array, only the registers tell a new one from its growth.
        Some(_) => is_first || change.has_steep_fall(),
        None => is_first && change.fall(Metric::Registers).is_some(),
    };
    (is_own && has_moved).then(|| {
        Hit::new(
            change.moved([Metric::Stack, Metric::Registers]),
            Effect::LocalArray,
        )
    })
}
