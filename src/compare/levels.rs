//! How much a hit matters: the policy's level, and what then adjusts it.

use super::rules::{Fired, Hit, Weight};
use crate::config::policy::{Setting, Settings};
use crate::model::{Level, Rule};

/// The inputs of the adjustments below.
pub struct Circumstances<'a> {
    pub rule: Rule,
    pub hit: &'a Hit,
    pub setting: Setting,
    /// It is about a library whose version changed.
    pub library_churn: bool,
}

/// In the order in which they apply.
const ADJUSTMENTS: [fn(&Circumstances, Level) -> Level; 3] = [
    unproven_changes_only_warn,
    doubts_deserve_a_look,
    library_churn_is_only_noted,
];

fn unproven_changes_only_warn(case: &Circumstances, level: Level) -> Level {
    match case.hit.weight {
        Weight::Inherited | Weight::Uncertain | Weight::Unproven => level.max(Level::Warning),
        _ => level,
    }
}

/// A preset's notice becomes a warning. Namesakes that trade figures cannot be told apart, so any
/// change among them is in doubt.
fn doubts_deserve_a_look(case: &Circumstances, level: Level) -> Level {
    let among_namesakes = case.hit.evidence.among_namesakes && case.rule != Rule::Renamed;
    let is_doubtful = case.hit.weight == Weight::Doubtful || among_namesakes;
    match level {
        Level::Notice if is_doubtful && case.setting.line.is_none() => Level::Warning,
        _ => level,
    }
}

fn library_churn_is_only_noted(case: &Circumstances, level: Level) -> Level {
    if case.library_churn && !case.rule.outlasts_library_change() {
        level.max(Level::Notice)
    } else {
        level
    }
}

pub fn level(case: &Circumstances) -> Level {
    ADJUSTMENTS
        .iter()
        .fold(case.setting.level, |level, adjust| adjust(case, level))
}

/// A hit that another rule covers is hidden, as a rise in registers is behind lost occupancy. It can still
/// show where the policy ranks it above all the rules that cover it.
pub fn is_shown(fired: &Fired, level: Level, settings: &Settings) -> bool {
    let is_worse = |cause: &Rule| level < settings.rule(*cause).level;
    let is_wanted = level == Level::Error
        || fired.rule == Rule::Occupancy
        || settings.rule(fired.rule).line.is_some();
    level != Level::Off
        && (fired.covered_by.is_empty() || (is_wanted && fired.covered_by.iter().all(is_worse)))
}
