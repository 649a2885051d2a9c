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
    let figures = change.after.figures;
    let is_toolkits = figures.array_stack == Some(0)
        && figures.spill_bytes() <= Some(0)
        && figures.local_memory() == figures.total_stack();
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
