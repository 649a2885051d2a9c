//! `spills`: more is spilled.

use super::{Change, Check, Hit, difference};
use crate::model::{Effect, Figures, Metric};

pub(super) const CHECK: Check = Check {
    figures,
    size,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    use Metric::{Local, Registers, SpillLoads, SpillStores, Stack};
    let after = &change.after.figures;
    let Some(before) = change.before else {
        let (stores, loads) = after.spills().filter(|&spills| spills != (0, 0))?;
        return Some(Hit::of(Effect::FirstSpills { stores, loads }));
    };
    if before.figures.spills().and(after.spills()).is_some() {
        change.rise(SpillStores).or(change.rise(SpillLoads))?;
        return Some(Hit::new(
            change.moved([SpillStores, SpillLoads, Registers]),
            Effect::MoreSpills,
        ));
    }
    // Whatever grew, it is not spills if this run counted none.
    (after.spill_bytes() != Some(0)).then_some(())?;
    change.rise(Local).or(change.rise(Stack))?;
    Some(Hit::new(
        change.moved([Local, Stack, Registers]),
        Effect::TakenForSpills,
    ))
}

fn size(before: &Figures, after: &Figures) -> u64 {
    difference(before.spill_bytes(), after.spill_bytes()) + difference(before.local, after.local)
}
