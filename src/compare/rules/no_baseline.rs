//! `no-baseline`: there is nothing to compare with.

use super::{Check, Hit, Run, Weight};
use crate::model::Effect;

pub(super) const CHECK: Check = Check { run, ..Check::NONE };

fn run(run: &Run) -> Vec<(&'static str, Hit)> {
    let hit = || {
        Hit::of(Effect::NoBaseline {
            variant: run.scope.variant.clone(),
        })
        .weighing(Weight::Ungated)
    };
    Vec::from_iter(run.before.is_none().then(|| ("(baseline)", hit())))
}
