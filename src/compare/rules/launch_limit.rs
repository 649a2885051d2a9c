//! `launch-limit`: a launch bound now refuses blocks that launched before.
//!
//! Where registers lower the limit they also cost occupancy, and `occupancy` says both.

use super::{Change, Check, Hit, Weight};
use crate::model::{Effect, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    covered_by: &[Rule::Launch],
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    // With a block size, `launch` knows whether it matters.
    (!change.knows_block()).then_some(())?;
    let (old, after) = change.before.zip(change.after.figures.launch_bound)?;
    let before = old.max_block_size.or(old.figures.launch_bound)?;
    let is_certain = change.knows_old_bound;
    let weight = if is_certain {
        Weight::Ungated
    } else {
        Weight::Unproven
    };
    (after < before).then(|| {
        Hit::of(Effect::LowerLimit {
            before,
            after,
            is_certain,
        })
        .weighing(weight)
    })
}
