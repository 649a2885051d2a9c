//! `spills` and `unmeasured-spills`.

use super::{Change, Hit, LOCAL, REGISTERS, SPILL_LOADS, SPILL_STORES, STACK, Weight, hit};
use crate::model::Figures;

const COST: &str = "spilled values go through local memory, which is far slower than registers";

pub fn check(change: &Change) -> Option<Hit> {
    let after = &change.after.figures;
    if change.before.is_none() {
        let (stores, loads) = after
            .spill_stores
            .zip(after.spill_loads)
            .filter(|&spills| spills != (0, 0))?;
        let subject = if after.registers.is_some() {
            "a new kernel that spills"
        } else {
            "this device function now spills"
        };
        return hit(
            format!("{subject}: {stores} bytes of stores, {loads} of loads; {COST}"),
            Weight::Usual,
        );
    }
    if change.both(Figures::spill_bytes).is_some() {
        change.rise(SPILL_STORES.1).or(change.rise(SPILL_LOADS.1))?;
        let moved = change
            .moved(&[SPILL_STORES, SPILL_LOADS, REGISTERS])
            .join(", ");
        return hit(format!("{moved}: {COST}"), Weight::Usual);
    }
    // Whatever grew, it is not spills if this run counted none.
    (after.spill_bytes() != Some(0)).then_some(())?;
    change.rise(LOCAL.1).or(change.rise(STACK.1))?;
    let moved = change.moved(&[LOCAL, STACK, REGISTERS]).join(", ");
    hit(
        format!(
            "{moved}: there are no spill counts to compare, so this growth is taken for spills"
        ),
        Weight::Usual,
    )
}

pub fn check_unmeasured(change: &Change) -> Option<Hit> {
    let after = &change.after.figures;
    after.spill_bytes().is_none().then_some(())?;
    let known = change
        .before
        .and_then(|before| before.figures.spill_stores.zip(before.figures.spill_loads));
    if let Some((stores, loads)) = known.filter(|&spills| spills != (0, 0)) {
        return hit(unmeasured(stores, loads), Weight::Usual);
    }
    // Spills live in the stack, so a kernel with none has none.
    let limit = change
        .settings
        .budgets
        .spill_bytes
        .filter(|_| after.total_stack().max(after.local) > Some(0))?;
    hit(
        format!("the policy allows {limit} bytes of spills, and this run cannot see spill counts"),
        Weight::Usual,
    )
}

pub fn unmeasured(stores: u32, loads: u32) -> String {
    format!(
        "the baseline has {stores} bytes of spill stores and {loads} of loads, and this run cannot see spill counts; \
         spills can grow while the stack shrinks"
    )
}
