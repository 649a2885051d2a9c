//! `occupancy`: fewer threads run side by side.

use super::{Change, Check, Hit, register_ratio};
use crate::model::{Basis, Effect, Metric, Rule};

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
    let lost = change.occupancy().filter(|lost| lost.after < lost.before)?;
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
    Some(
        Hit::new(
            moved,
            Effect::Occupancy {
                change: lost,
                largest_block,
            },
        )
        .with_dynamic_shared(change),
    )
}
