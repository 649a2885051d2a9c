//! `launch`: the kernel's known block size does not launch.

use super::{Change, Hit, REGISTERS, SHARED, Weight, hit};
use crate::model::Standing;

pub fn check(change: &Change) -> Option<Hit> {
    let block = change.after.block_size?;
    if let Some(bound) = change
        .after
        .figures
        .launch_bound
        .filter(|&bound| block > bound)
    {
        let message = format!(
            "the policy's block size of {block} is above the kernel's launch bound of {bound} threads, so it does not launch"
        );
        return hit(message, Weight::Usual);
    }
    let obstacle = obstacle(change, &change.after, block)?;
    let moved = change.moved(&[REGISTERS, SHARED]).join(", ");
    match change.before {
        None => hit(
            format!("a block of {block} threads does not launch: {obstacle}"),
            Weight::Usual,
        ),
        Some(before)
            if self::obstacle(change, &before, before.block_size.unwrap_or(block)).is_some() =>
        {
            hit(
                format!(
                    "a block of {block} threads does not launch, as in the baseline: {obstacle}"
                ),
                Weight::Accepted,
            )
        }
        Some(_) if moved.is_empty() => hit(
            format!("a block of {block} threads no longer launches: {obstacle}"),
            Weight::Usual,
        ),
        Some(_) => hit(
            format!("{moved}: a block of {block} threads no longer launches, as {obstacle}"),
            Weight::Usual,
        ),
    }
}

/// What keeps a block of this size from launching.
fn obstacle(change: &Change, standing: &Standing, block: u32) -> Option<String> {
    let (arch, registers) = (change.arch?, standing.figures.registers?);
    let (largest, shared) = (arch.max_block_size(registers), change.shared(standing));
    if block > largest {
        return Some(format!(
            "{registers} registers allow at most {largest} threads"
        ));
    }
    let most = arch.max_shared_per_block();
    (shared > most)
        .then(|| format!("it needs {shared} bytes of shared memory and a block can have {most}"))
}
