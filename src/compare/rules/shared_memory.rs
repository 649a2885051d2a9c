//! `shared-memory`: a block takes more shared memory.

use super::{Change, Check, Hit, difference};
use crate::model::{Effect, Metric, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    covered_by: &[Rule::Launch, Rule::Occupancy],
    size: |before, after| difference(before.shared, after.shared),
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    change.rise(Metric::Shared)?;
    let effect = match change.occupancy().zip(change.after.block_size) {
        Some((change, _)) if change.after < change.before => Effect::Occupancy {
            change,
            largest_block: None,
        },
        Some((_, block)) => Effect::AsManyBlocks(block),
        None => Effect::BlockSizeUnknown,
    };
    Some(Hit::new(change.moved([Metric::Shared]), effect))
}
