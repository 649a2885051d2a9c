//! `launch`: the kernel's known block size does not launch.

use super::{Change, Check, Hit, Weight, register_ratio};
use crate::model::{BlockOrigin, Effect, Metric, Obstacle, Standing};
use crate::target::Load;

pub(super) const CHECK: Check = Check {
    figures,
    is_absolute: true,
    size: register_ratio,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    let block = change.after.block_size?;
    let block_of = |standing: &Standing| standing.block_size.unwrap_or(block);
    if let Some(bound) = bound_below(&change.after, block) {
        let is_policys = change.after.block_origin == Some(BlockOrigin::Policy);
        let was_above = |old: &Standing| bound_below(old, block_of(old)).is_some();
        let is_old = !is_policys && change.precedents.iter().any(was_above);
        let weight = if is_old {
            Weight::Inherited
        } else {
            Weight::Usual
        };
        return Some(
            Hit::of(Effect::AboveBound {
                block,
                bound,
                is_policys,
            })
            .weighing(weight),
        );
    }
    let obstacle = obstacle(change, &change.after, block)?;
    let launched = |old: &Standing| self::obstacle(change, old, block_of(old)).is_none();
    let launched_before = change
        .before
        .map(|_| change.precedents.iter().all(launched));
    let effect = Effect::NoLaunch {
        block,
        obstacle,
        launched_before,
    };
    Some(match launched_before {
        Some(false) => Hit::of(effect).weighing(Weight::Inherited),
        _ => Hit::new(change.moved([Metric::Registers, Metric::Shared]), effect)
            .with_dynamic_shared(change),
    })
}

fn bound_below(standing: &Standing, block: u32) -> Option<u32> {
    standing.figures.launch_bound.filter(|&bound| block > bound)
}

/// What keeps a block of this size from launching.
fn obstacle(change: &Change, standing: &Standing, block: u32) -> Option<Obstacle> {
    let (target, count) = change.target.zip(standing.figures.registers)?;
    let largest_block = target.max_block_size(count);
    if block > largest_block {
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
