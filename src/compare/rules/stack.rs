//! `stack`: a thread takes more local memory.

use super::{Change, Check, Hit, difference};
use crate::model::{Effect, Metric, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    covered_by: &[Rule::Spills, Rule::LocalArray],
    size: |before, after| difference(before.total_stack(), after.total_stack()),
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    change.rise(Metric::Stack).or(change.rise(Metric::Local))?;
    let is_toolkits = change
        .after
        .figures
        .total_stack()
        .zip(change.after.figures.toolkit_stack)
        .is_some_and(|(all, toolkit)| (1..=toolkit).contains(&all));
    let effect = if is_toolkits {
        Effect::ToolkitStack
    } else {
        Effect::MoreLocalMemory
    };
    Some(Hit::new(
        change.moved([Metric::Stack, Metric::Local]),
        effect,
    ))
}
