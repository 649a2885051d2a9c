//! `new-kernel`: the baseline has nothing to compare a row with.

use super::{Check, Hit, Paired, Weight};
use crate::compare::pairing::on_arch;
use crate::config::policy::Settings;
use crate::gpu::names;
use crate::model::{Effect, Function, Kind, Text};

/// The most architectures, and namesakes on each, that a new row is compared with.
const MAX_COMPARED: usize = 64;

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
    let row = paired
        .added(Kind::Kernel)
        .filter(|row| !names::does_nothing(&row.name))?;
    let registers = row.figures.registers?;
    let effect = match paired.pair.is_recount {
        true => Effect::Recount {
            more: true,
            registers,
        },
        false => Effect::New {
            registers,
            smaller_block: smaller_block(row, paired),
        },
    };
    Some(Hit::of(effect).weighing(Weight::Ungated))
}

/// A launch that works on the kernel's other architectures may not work on this one.
fn smaller_block(row: &Function, paired: &Paired) -> Option<(u32, u32, Text)> {
    let largest = |row: &Function| Settings::default().standing_of(row).max_block_size;
    let own = largest(row).filter(|&own| Some(own) != row.figures.launch_bound)?;
    let stored = paired.run.before?.kernels_named(&row.name);
    let measured = paired.run.after.kernels_named(&row.name);
    // What was measured stands for the baseline's row, where this run has that architecture too.
    let others = arch_by_arch(stored)
        .filter(|rows| rows[0].arch != row.arch)
        .take(MAX_COMPARED);
    let current = others.flat_map(|old| match on_arch(measured, &old[0].arch) {
        [] => &old[..old.len().min(MAX_COMPARED)],
        new => &new[..1],
    });
    let (other, arch) = current
        .filter_map(|other| largest(other).zip(other.arch.clone()))
        .max()?;
    (other > own).then_some((own, other, arch))
}

/// As `chunk_by` on the architecture, but by binary search, since a name can have many rows.
fn arch_by_arch(mut named: &[Function]) -> impl Iterator<Item = &[Function]> {
    std::iter::from_fn(move || named.split_off(..on_arch(named, &named.first()?.arch).len()))
}
