//! `library-change`: a kernel of CUB or Thrust got worse along with the library's version.

use super::{CHECKS, Change, Check, Hit, Weight, register_ratio};
use crate::model::{Level, Rule};

pub(super) const CHECK: Check = Check {
    figures,
    covered_by: &[Rule::Launch],
    size: register_ratio,
    ..Check::NONE
};

/// The rules that this one speaks for, worst first.
const LOSSES: [Rule; 7] = [
    Rule::Spills,
    Rule::Occupancy,
    Rule::LaunchLimit,
    Rule::CompilerNote,
    Rule::Stack,
    Rule::SharedMemory,
    Rule::Registers,
];

fn figures(change: &Change) -> Option<Hit> {
    change.is_library_churn.then_some(())?;
    let worst = LOSSES
        .into_iter()
        .filter(|rule| change.settings.rule(*rule).level != Level::Off)
        .filter_map(|rule| (CHECKS[rule as usize].1.figures)(change))
        .find(|hit| hit.weight != Weight::Unproven)?;
    Some(worst.weighing(Weight::Ungated))
}
