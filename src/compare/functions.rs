//! The findings of a device function. One is listed only while it spills, so its coming and going
//! mean something else than a kernel's.

use super::findings::{Judge, hit, renamed, worst_of_each_rule};
use super::pairing::{Group, MatchKind};
use super::rules::{self, Hit, Weight};
use crate::model::{Finding, Function, Measurement, Rule};

impl Judge<'_> {
    pub fn function(&self, group: &Group) -> Vec<Finding> {
        let Some(baseline) = self.before else {
            return Vec::new();
        };
        let namesakes = group.has_namesakes();
        let mut findings = Vec::new();
        for mut pair in group.pairs(self.scope.partial) {
            // One function may have stopped spilling and its namesake in another namespace begun.
            let spills = |row: Option<&Function>| row.map(|row| row.figures.spill_bytes());
            if group.match_kind == MatchKind::Namespace
                && pair.after.is_some()
                && spills(pair.before) != spills(pair.after)
            {
                pair.before = None;
            }
            pair.before = pair
                .before
                .or_else(|| counterpart(&baseline.functions, pair.after?));
            let settings = self.settings(&pair);
            let hits = match (pair.before, pair.after) {
                (Some(before), None) => Vec::from_iter(self.absent(before)),
                (None, Some(_)) if lacks_spill_counts(baseline) => {
                    let message = "this device function spills, and the baseline has no spill counts to compare";
                    vec![hit(Rule::NewKernel, message, Weight::Gain)]
                }
                _ => [
                    self.compare(&pair, &settings),
                    Vec::from_iter(renamed(group, &pair)),
                ]
                .concat(),
            };
            findings.extend(self.findings(hits, group, namesakes, &pair, &settings));
        }
        worst_of_each_rule(findings)
    }

    fn absent(&self, before: &Function) -> Option<Hit> {
        if self.scope.partial || counterpart(&self.after.functions, before).is_some() {
            return None;
        }
        if self.after.sees_spills() {
            let message = "this device function no longer spills, or is gone";
            return Some(hit(Rule::Improved, message, Weight::Gain));
        }
        let message = rules::unmeasured(before.figures.spill_stores?, before.figures.spill_loads?);
        Some(hit(Rule::UnmeasuredSpills, message, Weight::Usual))
    }
}

fn lacks_spill_counts(baseline: &Measurement) -> bool {
    let is_unknown = |row: &Function| row.figures.spill_bytes().is_none();
    !baseline.kernels.is_empty() && baseline.kernels.iter().all(is_unknown)
}

/// The same function on the other side, where one of the two logs does not show its architecture.
fn counterpart<'a>(others: &'a [Function], row: &Function) -> Option<&'a Function> {
    let start = others.partition_point(|other| other.name < row.name);
    let named = others[start..]
        .iter()
        .take_while(|other| other.name == row.name);
    named
        .filter(|other| other.arch.is_some() != row.arch.is_some())
        .max_by_key(|other| other.figures.spill_bytes())
}
