//! `unmeasured-spills`: this run cannot see spills that matter.

use super::{Change, Check, Hit, Paired};
use crate::model::{Effect, Kind, Metric};

pub(super) const CHECK: Check = Check {
    figures,
    pairing,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    let after = &change.after.figures;
    after.spills().is_none().then_some(())?;
    let known = change.before.and_then(|before| before.figures.spills());
    if let Some((stores, loads)) = known.filter(|&spills| spills != (0, 0)) {
        return Some(Hit::of(Effect::SpillsUnseen { stores, loads }));
    }
    // Spills live in the stack, so a kernel with none has none.
    let limit = change.settings.budgets.of(Metric::SpillStores)?;
    (after.local_memory() > Some(0)).then(|| Hit::of(Effect::SpillBudgetUnseen(limit)))
}

fn pairing(paired: &Paired) -> Option<Hit> {
    let (stores, loads) = paired.gone(Kind::DeviceFunction)?.figures.spills()?;
    (!paired.run.sees_spills).then(|| Hit::of(Effect::SpillsUnseen { stores, loads }))
}
