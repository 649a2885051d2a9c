//! `registers`: the count rose.

use super::{Change, Hit, Weight, hit, occupancy};

pub fn check(change: &Change) -> Option<Hit> {
    let (before, after) = change.rise(|f| f.registers)?;
    let rise = format!("registers {before} → {after}");
    let kept = occupancy::warps(change).filter(|warps| warps.after >= warps.before);
    let Some((warps, arch)) = kept.zip(change.arch) else {
        return hit(rise, Weight::Usual);
    };
    let (old_step, new_step) = (arch.warps_per_sm(before), arch.warps_per_sm(after));
    match change.after.block_size {
        Some(bound) if new_step < old_step && change.settings.block_size.is_none() => {
            let message = format!(
                "{rise}: free at the launch bound of {bound} threads, but smaller blocks go from {old_step} to {new_step} warps per SM"
            );
            hit(message, Weight::Raised)
        }
        // The policy's block size shows that this costs nothing, where the step suggests otherwise.
        Some(block) if new_step < old_step => hit(
            format!("{rise}: no occupancy lost with blocks of {block} threads"),
            Weight::Usual,
        ),
        block => {
            let top = arch.top_of_step(after, block);
            hit(
                format!(
                    "{rise}: no occupancy lost; {} warps per SM hold up to {top} registers",
                    warps.after
                ),
                Weight::Usual,
            )
        }
    }
}
