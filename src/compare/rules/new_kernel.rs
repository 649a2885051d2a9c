//! `new-kernel`: the baseline has nothing to compare a row with.

use super::{Check, Hit, Paired, Weight};
use crate::model::{Effect, Kind};

pub(super) const CHECK: Check = Check {
    pairing,
    ..Check::NONE
};

fn pairing(paired: &Paired) -> Option<Hit> {
    let effect = if paired.lacks_old_spills() {
        Effect::NoSpillsToCompare
    } else {
        let registers = paired.added(Kind::Kernel)?.figures.registers?;
        match paired.group.is_recount(&paired.pair) {
            true => Effect::Recount {
                more: true,
                registers,
            },
            false => Effect::New { registers },
        }
    };
    Some(Hit::of(effect).weighing(Weight::Ungated))
}
