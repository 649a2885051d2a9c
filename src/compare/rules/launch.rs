//! `launch`: a block does not launch, or hangs.

use super::{Change, Check, Hit, Weight, register_ratio};
use crate::gpu::Load;
use crate::gpu::pool::Pool;
use crate::model::{BlockOrigin, Effect, LaunchDoubt, Metric, Obstacle, Standing};

pub(super) const CHECK: Check = Check {
    figures,

    size: register_ratio,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    let (pool, refused) = (pool(change), refusal(change));
    [pool, refused]
        .into_iter()
        .flatten()
        .min_by_key(|hit| hit.weight != Weight::Usual)
}

/// A hang is an error whatever the baseline had.
fn pool(change: &Change) -> Option<Hit> {
    let figures = &change.after.figures;
    let block = change.after.block_size.or(figures.launch_bound);
    let moved = change.moved([
        Metric::Registers,
        Metric::SetmaxnregInc,
        Metric::SetmaxnregDec,
    ]);
    match block.and_then(|block| Some((block, Pool::of(figures, change.split.as_deref(), block)?)))
    {
        Some((block, pool)) if pool.asked > pool.registers => Some(Hit::new(
            moved,
            Effect::Overdraft {
                block,
                asked: pool.asked,
                pool: pool.registers,
            },
        )),
        Some((_, pool)) if pool.surely_suffices() => None,
        _ => {
            let old = change.before?.figures;
            // A log shows neither the budgets nor the bound.
            let is_unseen = figures.setmaxnreg_inc.is_none() && figures.launch_bound.is_none();
            figures
                .setmaxnreg_inc
                .or(old.setmaxnreg_inc.filter(|_| is_unseen))?;
            let has_risen = [
                Metric::SetmaxnregInc,
                Metric::SetmaxnregDec,
                Metric::SetmaxnregTaken,
            ]
            .into_iter()
            .any(|metric| change.rise(metric).is_some());
            let frees_less = !is_unseen
                && figures.setmaxnreg_freed.unwrap_or(0) < old.setmaxnreg_freed.unwrap_or(0);
            // Each rise asks for more than a thread starts with. Where one is gone, its warpgroups may take a larger one.
            let lost = old
                .setmaxnreg_taken
                .zip(figures.setmaxnreg_taken)
                .and_then(|(old, new)| old.checked_sub(new));
            let is_merged = lost.is_some() && lost >= figures.registers;
            let is_worse = has_risen
                || is_merged
                || frees_less
                || change.fall(Metric::Registers).is_some()
                || change.old_block.is_some();
            is_worse.then(|| Hit::new(moved, Effect::MayOverdraw).weighing(Weight::Uncertain))
        }
    }
}

fn refusal(change: &Change) -> Option<Hit> {
    let block = change.after.block_size;
    let is_policys = change.after.block_origin == Some(BlockOrigin::Policy);
    let may_be_unused = change
        .launch
        .as_ref()
        .is_some_and(|launch| launch.for_other_arch && !is_policys);
    if let Some(block) = block
        && let Some(bound) = bound_below(&change.after, block)
    {
        let was_above =
            |old: Standing| bound_below(&old, old.block_size.unwrap_or(block)).is_some();
        let may_be_old = change.before.is_some() && !change.knows_old_bound;
        let hit = Hit::of(Effect::AboveBound {
            block,
            bound,
            is_policys,
        });
        return Some(match change.precedent.is_some_and(was_above) {
            _ if is_policys => hit,
            true => hit.weighing(Weight::Inherited),
            false if may_be_unused => doubted(hit, LaunchDoubt::OtherArch),
            false if may_be_old => doubted(hit, LaunchDoubt::OldBoundUnknown),
            false => hit,
        });
    }
    let obstacle = obstacle(change, &change.after, block)?;
    let fitted = |old: Standing| self::obstacle(change, &old, old.block_size.or(block)).is_none();
    let effect = |launched_before| Effect::NoLaunch {
        block,
        obstacle,
        launched_before,
    };
    // A rise in registers that stops a block from launching is a loss whichever size the host code picks.
    let is_lost_to_registers =
        matches!(obstacle, Obstacle::Registers { .. }) && change.before.is_some_and(fitted);
    Some(if !change.precedent.is_none_or(fitted) {
        Hit::of(effect(Some(false))).weighing(Weight::Inherited)
    } else if may_be_unused && !is_lost_to_registers {
        doubted(Hit::of(effect(None)), LaunchDoubt::OtherArch)
    } else {
        let moved = change.moved([Metric::Registers, Metric::Shared]);
        Hit::new(moved, effect(change.before.map(|_| true))).with_dynamic_shared(change)
    })
}

fn doubted(mut hit: Hit, doubt: LaunchDoubt) -> Hit {
    hit.evidence.launch_doubt = Some(doubt);
    hit.weighing(Weight::Uncertain)
}

/// Whether the block is known not to launch.
pub(super) fn is_refused(change: &Change, standing: &Standing) -> bool {
    standing.block_size.is_some_and(|block| {
        bound_below(standing, block).is_some() || obstacle(change, standing, Some(block)).is_some()
    })
}

fn bound_below(standing: &Standing, block: u32) -> Option<u32> {
    standing.figures.launch_bound.filter(|&bound| block > bound)
}

/// What keeps a block of this size from launching.
fn obstacle(change: &Change, standing: &Standing, block: Option<u32>) -> Option<Obstacle> {
    let (target, count) = change.target.zip(standing.figures.registers)?;
    let largest_block = target.max_block_size(count);
    if block > Some(largest_block) {
        return Some(Obstacle::Registers {
            count,
            largest_block,
        });
    }
    let (needed, most) = (Load::from(standing).shared(), target.max_shared_per_block());
    if needed > most {
        return Some(Obstacle::Shared { needed, most });
    }
    let most = target.max_shared_without_opt_in();
    (standing.lacks_opt_in && needed > most).then_some(Obstacle::NoOptIn { needed, most })
}
