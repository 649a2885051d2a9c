//! `spills`: more is spilled.

use super::{Change, Check, Hit, Weight, difference};
use crate::model::{Effect, Figures, Metric};

pub(super) const CHECK: Check = Check {
    figures,
    size,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    use Metric::{Local, Registers, Stack};
    let after = &change.after.figures;
    // On AMD, SGPRs spill to VGPRs, and VGPRs to AGPRs if the kernel has no scratch. Neither touches memory.
    let is_in_memory = |metric: &Metric| match metric {
        Metric::SpilledScalarRegisters => false,
        Metric::SpilledRegisters => after.stack != Some(0),
        _ => true,
    };
    let weight = |grown: &[Metric]| match grown.iter().any(is_in_memory) {
        true => Weight::Usual,
        false => Weight::Uncertain,
    };
    let Some(before) = change.before else {
        let counts = Vec::from_iter(Metric::spills().filter(|&metric| after[metric] > Some(0)));
        let effect = match after.spills() {
            Some((stores, loads)) => Effect::FirstSpills { stores, loads },
            None => Effect::FirstSpilledRegisters(Vec::from_iter(
                counts
                    .iter()
                    .filter_map(|&metric| Some((metric, after[metric]?))),
            )),
        };
        let weight = if change.is_of_new_vendor {
            Weight::Unproven
        } else {
            weight(&counts)
        };
        return (!counts.is_empty()).then(|| Hit::of(effect).weighing(weight));
    };
    if before.figures.spilled().and(after.spilled()).is_none() {
        // Whatever grew, it is not spills if this run counted none.
        (after.spill_bytes() != Some(0)).then_some(())?;
        change.rise(Local).or(change.rise(Stack))?;
        return Some(Hit::new(
            change.moved([Local, Stack, Registers]),
            Effect::TakenForSpills,
        ));
    }
    let grown = Vec::from_iter(Metric::spills().filter(|&metric| change.rise(metric).is_some()));
    // AMD counts spilled registers, without those of callees. A callee's spills show only as a larger stack.
    let stack = after.spills().is_none().then_some(Stack);
    let moved = change.moved(Metric::spills().chain(stack).chain([Registers]));
    match weight(&grown) {
        Weight::Usual => Some(Hit::new(moved, Effect::MoreSpills)),
        _ if stack.is_some_and(|stack| change.rise(stack).is_some()) => {
            Some(Hit::new(moved, Effect::CalleeSpills))
        }
        weight => {
            (!grown.is_empty()).then(|| Hit::new(moved, Effect::SpillsInRegisters).weighing(weight))
        }
    }
}

fn size(before: &Figures, after: &Figures) -> u64 {
    difference(before.spilled(), after.spilled()) + difference(before.local, after.local)
}
