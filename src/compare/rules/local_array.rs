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
/// Of a frame.
const ALIGNMENT: u32 = 16;

fn figures(change: &Change) -> Option<Hit> {
    let (before, after) = (&change.before?.figures, &change.after.figures);
    let (old_stack, stack) = change.both(Metric::Stack)?;
    let [old_arrays, arrays] = [before, after].map(|side| {
        // Before 12.6, machine code does not tell spills from arrays.
        let is_mixed = side.spill_bytes() > Some(0) && side.array_stack == side.total_stack();
        side.array_stack
            .filter(|_| !change.has_busy_stack && !is_mixed)
    });
    let (spills, is_steep) = (after.spill_bytes()? > 0, change.has_steep_fall());
    // Where the old side does not say, its stack may have held only spills and the toolkit's values.
    let old_spills = before.spill_stores.unwrap_or(0).next_multiple_of(ALIGNMENT);
    let may_be_first = |toolkit: u32| old_stack <= old_spills + toolkit;
    let has_moved = match (old_arrays, arrays) {
        (_, Some(0)) => false,
        (Some(old), Some(new)) => old == 0 || new > old && is_steep,
        (None, Some(new)) => {
            let toolkit = if new < stack || is_steep {
                MOST_FOR_TOOLKIT
            } else {
                0
            };
            let has_changed =
                stack > old_stack || is_steep || change.fall(Metric::SpillStores).is_some();
            has_changed && may_be_first(toolkit) || stack > old_stack && is_steep
        }
        (_, None) => {
            stack > 0
                && !spills
                && may_be_first(0)
                && (old_spills > 0 || change.fall(Metric::Registers).is_some())
        }
    };
    has_moved.then(|| {
        Hit::new(
            change.moved([Metric::Stack, Metric::Registers, Metric::SpillStores]),
            Effect::LocalArray,
        )
    })
}
