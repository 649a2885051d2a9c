//! `stack` and `shared-memory`: they grew.

use super::{Change, Hit, LOCAL, SHARED, STACK, Weight, hit, occupancy};

pub fn check_stack(change: &Change) -> Option<Hit> {
    change.rise(STACK.1).or(change.rise(LOCAL.1))?;
    let moved = change.moved(&[STACK, LOCAL]).join(", ");
    hit(
        format!("{moved}: each thread takes more local memory"),
        Weight::Usual,
    )
}

pub fn check_shared(change: &Change) -> Option<Hit> {
    let (before, after) = change.rise(SHARED.1)?;
    let cost = match occupancy::warps(change).zip(change.after.block_size) {
        Some((warps, _)) if warps.after < warps.before => warps.describe(),
        Some((_, block)) => format!("as many blocks of {block} threads still fit"),
        None => "the cost depends on the block size, which is unknown".to_owned(),
    };
    hit(
        format!("shared memory {before} → {after} bytes: {cost}"),
        Weight::Usual,
    )
}
