//! `occupancy`: fewer threads run side by side.

use super::{Change, Check, Hit, Weight, register_ratio};
use crate::gpu::Load;
use crate::model::{Basis, Effect, Metric, OccupancyChange, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    covered_by: &[Rule::Launch],
    size: register_ratio,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    let registers = change.moved([Metric::Registers]);
    if change.target.is_none() {
        change.rise(Metric::Registers)?;
        return Some(Hit::new(registers, Effect::UnknownLimits));
    }
    let Some(lost) = change.occupancy().filter(|lost| lost.after < lost.before) else {
        return resized(change);
    };
    let (moved, largest_block) =
        if matches!(lost.basis, Basis::RegistersAlone | Basis::SmallerBlocks) {
            let largest = change.after.max_block_size?;
            (
                registers,
                Some((largest, Some(largest) < change.before?.max_block_size))
                    .filter(|_| !change.shares_count),
            )
        } else {
            let of_blocks = Metric::ALL
                .iter()
                .copied()
                .filter(|metric| metric.is_per_block());
            (
                change.moved(
                    [
                        Metric::Registers,
                        Metric::ReservedRegisters,
                        Metric::ScalarRegisters,
                    ]
                    .into_iter()
                    .chain(of_blocks),
                ),
                None,
            )
        };
    let mut hit = Hit::new(
        moved,
        Effect::Occupancy {
            change: lost,
            largest_block,
        },
    );
    hit.evidence.is_cooperative = change.is_cooperative;
    Some(hit.with_dynamic_shared(change))
}

fn resized(change: &Change) -> Option<Hit> {
    let (target, old) = change.target.zip(change.old_block)?;
    let [before, after] = [old, change.after].map(|side| target.occupancy(&Load::from(&side)));
    let step = OccupancyChange {
        before,
        after,
        unit: target.unit(),
        basis: Basis::ResizedBlocks,
    };
    (after > 0).then_some(
        Hit::of(Effect::Resized(
            [old.block_size?, change.after.block_size?],
            step,
        ))
        .weighing(Weight::Harmless),
    )
}
