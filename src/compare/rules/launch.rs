//! `launch`: the kernel's known block size does not launch.

use super::{Change, Check, Hit, Weight, register_ratio};
use crate::model::{Effect, Metric, Obstacle, Standing};

pub(super) const CHECK: Check = Check {
    figures,
    is_absolute: true,
    size: register_ratio,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    let block = change.after.block_size?;
    if let Some(bound) = change
        .after
        .figures
        .launch_bound
        .filter(|&bound| block > bound)
    {
        return Some(Hit::of(Effect::AboveBound { block, bound }));
    }
    let obstacle = obstacle(change, &change.after, block)?;
    let launched = |before: Standing| {
        self::obstacle(change, &before, before.block_size.unwrap_or(block)).is_none()
    };
    let launched_before = change.before.map(launched);
    let effect = Effect::NoLaunch {
        block,
        obstacle,
        launched_before,
    };
    Some(match launched_before {
        Some(false) => Hit::of(effect).weighing(Weight::Inherited),
        _ => Hit::new(change.moved([Metric::Registers, Metric::Shared]), effect),
    })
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
    let (needed, most) = (
        change.settings.load(standing).shared(),
        target.max_shared_per_block(),
    );
    (needed > most).then_some(Obstacle::Shared { needed, most })
}
