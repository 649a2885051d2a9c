//! `improved`: a figure fell.

use super::{Change, Check, Hit, Paired, Weight, register_ratio};
use crate::compare::pairing::Reach;
use crate::model::{Effect, Kind, Metric, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    pairing,
    covered_by: &[
        Rule::Launch,
        Rule::Occupancy,
        Rule::Spills,
        Rule::LocalArray,
        Rule::UnmeasuredSpills,
    ],
    size: register_ratio,
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    // A block shares out the registers that it starts with, so fewer are no gain.
    let has_pool = change
        .before
        .is_some_and(|old| old.figures.setmaxnreg_inc.is_some())
        || change.after.figures.setmaxnreg_inc.is_some();
    let fell = |metric: &Metric| {
        change.fall(*metric).is_some() && !(has_pool && *metric == Metric::Registers)
    };
    let moved = change.moved(Metric::costs().filter(fell));
    moved.first()?;
    let occupancy = change
        .occupancy()
        .filter(|step| step.after > step.before && (step.before > 0 || change.launch.is_none()));
    let is_steep = change.has_steep_fall();
    let spills_less = Metric::spills()
        .chain([Metric::Local])
        .any(|metric| fell(&metric));
    let weight = if occupancy.is_some() || spills_less {
        Weight::Ungated
    } else {
        Weight::Usual
    };
    Some(
        Hit::new(
            moved,
            Effect::Gain {
                occupancy,
                is_steep,
            },
        )
        .weighing(weight),
    )
}

fn pairing(paired: &Paired) -> Option<Hit> {
    (paired.gone(Kind::DeviceFunction)).filter(|_| paired.pair.reach != Reach::Unbuilt)?;
    // It may have moved to a source that was not compiled.
    (paired.run.sees_spills && paired.run.after.uncompiled.is_empty())
        .then(|| Hit::of(Effect::StoppedSpilling).weighing(Weight::Ungated))
}
