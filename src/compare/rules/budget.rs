//! `budget`: a figure is above an absolute limit in the policy.

use super::{Change, Check, Hit};
use crate::model::{Effect, Metric, Overrun};

pub(super) const CHECK: Check = Check {
    figures,

    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    let overrun = |metric: Metric| {
        let (limit, value) = (
            change.settings.budgets.of(metric)?,
            metric.of(&change.after.figures)?,
        );
        (metric.against_budget(value) > limit).then_some(Overrun {
            metric,
            value,
            limit,
        })
    };
    let overruns = Vec::from_iter(Metric::costs().filter_map(overrun));
    (!overruns.is_empty()).then(|| Hit::of(Effect::OverBudget(overruns)))
}
