//! `new-kernel`: the baseline has nothing to compare a row with.

use super::{Check, Hit, Paired, Weight};
use crate::model::{Effect, Kind};
use crate::target::names;

pub(super) const CHECK: Check = Check {
    pairing,
    ..Check::NONE
};

fn pairing(paired: &Paired) -> Option<Hit> {
    if paired.lacks_old_spills() {
        return Some(Hit::of(Effect::NoSpillsToCompare).weighing(Weight::Unproven));
    }
    if let Some(is_linked_now) = paired.other_link_stage() {
        return Some(Hit::of(Effect::OtherLinkStage { is_linked_now }).weighing(Weight::Unproven));
    }
    let registers = paired
        .added(Kind::Kernel)
        .filter(|row| !names::does_nothing(&row.name))?
        .figures
        .registers?;
    let effect = match paired.group.is_recount(&paired.pair) {
        true => Effect::Recount {
            more: true,
            registers,
        },
        false => Effect::New { registers },
    };
    Some(Hit::of(effect).weighing(Weight::Ungated))
}
