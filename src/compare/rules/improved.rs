//! `improved`: a figure fell.

use super::{
    Change, Hit, LOCAL, REGISTERS, SHARED, SPILL_LOADS, SPILL_STORES, STACK, Weight, hit, occupancy,
};

pub fn check(change: &Change) -> Option<Hit> {
    let fell = |figure| change.both(figure).filter(|(before, after)| after < before);
    let all = [REGISTERS, SPILL_STORES, SPILL_LOADS, STACK, LOCAL, SHARED];
    let fallen: Vec<_> = all
        .into_iter()
        .filter(|(_, figure, _)| fell(*figure).is_some())
        .collect();
    let mut message = change
        .moved(&fallen)
        .into_iter()
        .reduce(|all, next| format!("{all}, {next}"))?;
    let step = occupancy::warps(change).filter(|warps| warps.after > warps.before);
    if let Some(warps) = &step {
        message += &format!(": {}", warps.describe());
    }
    if fell(REGISTERS.1)
        .is_some_and(|(before, after)| u64::from(after) * 4 <= u64::from(before) * 3)
    {
        message += "; a drop of a quarter or more may mean that the compiler now recomputes values, so check timings";
    }
    let fewer_spills = [SPILL_STORES, SPILL_LOADS, LOCAL]
        .iter()
        .any(|(_, figure, _)| fell(*figure).is_some());
    hit(
        message,
        if step.is_some() || fewer_spills {
            Weight::Gain
        } else {
            Weight::Usual
        },
    )
}
