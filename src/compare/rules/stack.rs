//! `stack`: a thread takes more local memory.

use super::{Change, Check, Hit, difference};
use crate::model::{Effect, Metric, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    covered_by: &[Rule::Spills],
    size: |before, after| difference(before.total_stack(), after.total_stack()),
    ..Check::NONE
};

fn figures(change: &Change) -> Option<Hit> {
    change.rise(Metric::Stack).or(change.rise(Metric::Local))?;
    Some(Hit::new(
        change.moved([Metric::Stack, Metric::Local]),
        Effect::MoreLocalMemory,
    ))
}
