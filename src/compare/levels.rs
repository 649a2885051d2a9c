//! How much a hit matters: the policy's level, and what then adjusts it.

use super::rules::{Fired, Weight};
use crate::config::policy::Settings;
use crate::model::{Level, Rule};

/// `is_library_churn`: the hit is about a library whose version changed.
pub fn level(
    Fired { rule, hit, .. }: &Fired,
    settings: &Settings,
    is_library_churn: bool,
) -> Level {
    let setting = settings.rule(*rule);
    let mut level = setting.level;
    // What is unproven only warns.
    if let Weight::Inherited | Weight::Uncertain | Weight::Unproven = hit.weight {
        level = level.max(Level::Warning);
    }
    // In doubt, a preset's notice becomes a warning. Namesakes that trade figures cannot be told apart, so any
    // change among them is in doubt.
    let among_namesakes = hit.evidence.among_namesakes && *rule != Rule::Renamed;
    let is_doubtful = hit.weight == Weight::Doubtful || among_namesakes;
    if level == Level::Notice && is_doubtful && setting.line.is_none() {
        level = Level::Warning;
    }
    if hit.weight == Weight::Harmless || is_library_churn && !rule.outlasts_library_change() {
        level = level.max(Level::Notice);
    }
    level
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
