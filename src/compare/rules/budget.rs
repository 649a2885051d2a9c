//! `budget`: a figure is above an absolute limit in the policy.

use super::{Change, Hit, REGISTERS, SHARED, SPILL_LOADS, SPILL_STORES, STACK, Weight, hit};

pub fn check(change: &Change) -> Option<Hit> {
    let budgets = change.settings.budgets;
    let limits = [
        (REGISTERS, "max_registers", budgets.registers),
        (SPILL_STORES, "max_spill_bytes", budgets.spill_bytes),
        (SPILL_LOADS, "max_spill_bytes", budgets.spill_bytes),
        (STACK, "max_stack", budgets.stack),
        (SHARED, "max_shared", budgets.shared),
    ];
    let over = limits
        .into_iter()
        .filter_map(|((label, figure, unit), key, limit)| {
            let (value, limit) = figure(&change.after.figures)
                .zip(limit)
                .filter(|(value, limit)| value > limit)?;
            Some(format!(
                "{label} {value}{unit}, above the policy's {key} of {limit}"
            ))
        });
    hit(
        over.reduce(|all, next| format!("{all}; {next}"))?,
        Weight::Usual,
    )
}
