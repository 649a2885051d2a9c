//! `unmeasured-spills`: this run cannot see spills that matter.

use super::{Change, Check, Hit, Paired, Weight};
use crate::model::{Effect, Kind, Metric};

pub(super) const CHECK: Check = Check {
    figures,
    pairing,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    let after = &change.after.figures;
    // Spills live in the stack, so a kernel with none has none.
    (after.spilled().is_none() && after.local_memory() != Some(0)).then_some(())?;
    let known = change.before.and_then(|before| before.figures.spills());
    if let Some((stores, loads)) = known.filter(|&spills| spills != (0, 0)) {
        return Some(Hit::of(Effect::SpillsUnseen { stores, loads }));
    }
    after.local_memory()?;
    if let Some(limit) = change.settings.budgets.of(Metric::SpillStores) {
        return Some(Hit::of(Effect::SpillBudgetUnseen(limit)));
    }
    // The `spills` rule reports a stack that grew. One that shrank may still hold more spills.
    change.fall(Metric::Stack)?;
    let weight = known.map_or(Weight::Unproven, |_| Weight::Usual);
    Some(Hit::new(change.moved([Metric::Stack]), Effect::MaySpillMore).weighing(weight))
}

fn pairing(paired: &Paired) -> Option<Hit> {
    if let Some(new) = paired.added(Kind::Kernel) {
        let may_spill = new.figures.spilled().is_none() && new.figures.stack > Some(0);
        return (may_spill && paired.run.baseline_sees_spills).then(|| Hit::of(Effect::MaySpill));
    }
    let (stores, loads) = paired.gone(Kind::DeviceFunction)?.figures.spills()?;
    (!paired.run.sees_spills).then(|| Hit::of(Effect::SpillsUnseen { stores, loads }))
}
