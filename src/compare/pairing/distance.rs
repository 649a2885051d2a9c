//! How unlike the figures of two kernels are.

use std::borrow::Borrow;

use crate::model::{Function, Text};

/// Those of one name's rows that are for this architecture.
pub fn on_arch<'a, R: Borrow<Function>>(named: &'a [R], arch: &Option<Text>) -> &'a [R] {
    let from = &named[named.partition_point(|row| row.borrow().arch < *arch)..];
    &from[..from.partition_point(|row| row.borrow().arch == *arch)]
}

/// How unlike two kernels' figures are, over the architectures that both have. 0 is equal.
pub(super) fn distance(before: &[&Function], after: &[&Function]) -> u64 {
    const FAR: u64 = 1 << 12;
    // Bounds the work for many namesakes: only this many new rows count, each against this many nearby old ones.
    const MAX_ROWS: usize = 64;
    let apart = |a: &Function, b: &Function| -> u64 {
        let both = a.figures.shared_costs(&b.figures);
        let sum: u64 = both.map(|(a, b)| u64::from(a.abs_diff(b).min(255))).sum();
        // Where no candidate is close, the one that rose is taken, so that a newcomer cannot hide it.
        let [old, new] = [a, b].map(|row| row.figures.registers.unwrap_or(0));
        match old.abs_diff(new) > (old / 8).max(4) {
            true if new < old => sum + 2 * FAR,
            true => sum + FAR,
            false => sum,
        }
    };
    let nearest = |row: &&Function| {
        let olds = on_arch(before, &row.arch);
        let place = olds.partition_point(|old| old.figures < row.figures);
        let start = place
            .saturating_sub(MAX_ROWS / 2)
            .min(olds.len().saturating_sub(MAX_ROWS));
        olds[start..]
            .iter()
            .take(MAX_ROWS)
            .map(|old| apart(old, row))
            .min()
    };
    after.iter().take(MAX_ROWS).filter_map(nearest).sum()
}
