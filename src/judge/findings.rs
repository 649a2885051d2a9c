//! The findings of one kernel on one architecture, at the levels that the policy gives them.

use super::Scope;
use crate::gpu::Arch;
use crate::model::{Figures, Finding, Kernel, Level, Measurement, Rule};
use crate::pairing::{Group, Kinship, Pair};
use crate::policy::{Pattern, Policy, Settings};
use crate::rules::{self, Change, Hit, Weight};
use crate::{names, yaml};

const NAMESAKES: &str = "several kernels have this name, and are compared in sorted order";
const SEE_SPILLS: &str =
    "Give regguard the build's log as well, or rebuild this file under `regguard check`.";

pub struct Judge<'a> {
    pub before: Option<&'a Measurement>,
    pub after: &'a Measurement,
    pub policy: &'a Policy,
    pub scope: &'a Scope,
    pub library_changed: bool,
}

fn hit(rule: Rule, message: impl Into<String>, weight: Weight) -> Hit {
    Hit {
        rule,
        message: message.into(),
        weight,
        covered_by: Vec::new(),
    }
}

impl Judge<'_> {
    pub fn kernel(&self, group: &Group) -> Vec<Finding> {
        let findings = group
            .pairs(self.scope.partial)
            .into_iter()
            .flat_map(|pair| {
                let settings = self.settings(&pair);
                let mut hits = self.compare(&pair, &settings);
                hits.extend(self.presence(group, &pair));
                hits.extend(renamed(group, &pair));
                if self.before.is_none() {
                    // With no baseline, what spills today is not a regression. Absolute limits still hold.
                    hits.retain(|hit| matches!(hit.rule, Rule::Launch | Rule::Budget));
                }
                self.findings(hits, group, &pair, &settings)
            });
        worst_of_each_rule(findings.collect())
    }

    /// A device function is listed only while it spills, so its coming and going mean something else.
    pub fn function(&self, group: &Group) -> Vec<Finding> {
        let Some(baseline) = self.before else {
            return Vec::new();
        };
        let findings = group.pairs(self.scope.partial).into_iter().flat_map(|mut pair| {
            pair.before = pair.before.or_else(|| counterpart(&baseline.functions, pair.after?));
            let settings = self.settings(&pair);
            let hits = match (pair.before, pair.after) {
                (Some(before), None) => self.function_absent(before).into_iter().collect(),
                (None, Some(_)) if !baseline.kernels.is_empty() && baseline.kernels.iter().all(|row| row.figures.spill_bytes().is_none()) => {
                    vec![hit(Rule::NewKernel, "this device function spills, and the baseline has no spill counts to compare", Weight::Gain)]
                }
                _ => self.compare(&pair, &settings).into_iter().chain(renamed(group, &pair)).collect(),
            };
            self.findings(hits, group, &pair, &settings)
        });
        worst_of_each_rule(findings.collect())
    }

    fn function_absent(&self, before: &Kernel) -> Option<Hit> {
        if self.scope.partial || counterpart(&self.after.functions, before).is_some() {
            return None;
        }
        let Figures {
            spill_stores,
            spill_loads,
            ..
        } = before.figures;
        Some(if self.after.sees_spills() {
            hit(
                Rule::Improved,
                "this device function no longer spills, or is gone",
                Weight::Gain,
            )
        } else {
            hit(
                Rule::UnmeasuredSpills,
                rules::unmeasured(spill_stores?, spill_loads?),
                Weight::Usual,
            )
        })
    }

    fn settings(&self, pair: &Pair) -> Settings {
        let settings = |row: &Kernel| self.policy.settings(row, &self.scope.variant);
        match pair.after.map(settings) {
            Some(current) if current != self.policy.general => current,
            // An entry written for the old name still holds for a renamed kernel.
            current => pair
                .before
                .filter(|before| pair.after.is_none_or(|after| after.name != before.name))
                .map(settings)
                .or(current)
                .unwrap_or(self.policy.general),
        }
    }

    fn compare(&self, pair: &Pair, settings: &Settings) -> Vec<Hit> {
        let Some((after, figures)) = pair.after.zip(pair.after_figures()) else {
            return Vec::new();
        };
        let mut change = Change::new(
            pair.before.map(|row| row.figures),
            figures,
            after.arch.as_deref(),
            settings,
        );
        change.new_notes = after
            .notes
            .iter()
            .filter(|note| {
                pair.before
                    .is_none_or(|before| !before.notes.contains(note))
            })
            .collect();
        change.hits()
    }

    /// A kernel that only one side has.
    fn presence(&self, group: &Group, pair: &Pair) -> Option<Hit> {
        let registers = pair.after.or(pair.before)?.figures.registers.unwrap_or(0);
        let recount = |how: &str| format!("{how} kernels of this name have {registers} registers");
        match (pair.before, pair.after) {
            (Some(_), Some(_)) => None,
            (Some(_), None) if self.scope.partial => None,
            (Some(_), None) if group.is_recount(pair) => {
                Some(hit(Rule::Registers, recount("fewer"), Weight::Raised))
            }
            (None, _) if group.is_recount(pair) => {
                Some(hit(Rule::NewKernel, recount("more"), Weight::Gain))
            }
            (Some(_), None) => {
                let message = "in the baseline but not measured: it was deleted, or not rebuilt (for an incremental build, use --partial)";
                Some(hit(Rule::MissingKernel, message, Weight::Usual))
            }
            (None, _) => {
                let message = format!(
                    "{registers} registers; not in the baseline, so not gated until it is accepted"
                );
                Some(hit(Rule::NewKernel, message, Weight::Gain))
            }
        }
    }

    fn findings(
        &self,
        hits: Vec<Hit>,
        group: &Group,
        pair: &Pair,
        settings: &Settings,
    ) -> Vec<Finding> {
        let Some(row) = pair.after.or(pair.before).filter(|_| !hits.is_empty()) else {
            return Vec::new();
        };
        let arch = row.arch.as_deref().and_then(Arch::find);
        let library_churn = self.library_changed && names::is_library(&row.name);
        let namesakes = group.has_namesakes();
        let previous_name = pair
            .before
            .map(|before| &before.name)
            .filter(|&name| *name != row.name && !group.keeps_old_name());
        let level = |hit: &Hit| {
            level(hit, settings, namesakes).max(if library_churn {
                Level::Notice
            } else {
                Level::Error
            })
        };

        let finding = |hit: &Hit| {
            let mut message = hit.message.clone();
            if namesakes {
                message += &format!(" ({NAMESAKES})");
            }
            if previous_name.is_some()
                && group.kinship.guess().is_some()
                && hit.rule != Rule::Renamed
            {
                message += " (paired with its old name by a guess)";
            }
            let covered = hits.iter().filter(|other| {
                other.covered_by.contains(&hit.rule) && level(other) == Level::Error
            });
            Finding {
                symbol: pair.after.and_then(|after| after.symbol.clone()),
                arch: row.arch.clone(),
                before: pair
                    .before
                    .map(|before| settings.standing(before.figures, arch)),
                after: pair
                    .after_figures()
                    .map(|figures| settings.standing(figures, arch)),
                advice: (hit.rule == Rule::UnmeasuredSpills).then(|| SEE_SPILLS.to_owned()),
                previous_name: previous_name.cloned(),
                policy: self.policy.location(settings.rule(hit.rule)),
                waiver: (level(hit) == Level::Error)
                    .then(|| waiver(row, std::iter::once(hit).chain(covered))),
                stale: hit.weight == Weight::Gain,
                library_churn,
                ..Finding::new(hit.rule, level(hit), row.name.clone(), message)
            }
        };
        // A cause that the policy lets pass must not hide an effect that it does not.
        let is_shown = |hit: &&Hit| match level(hit) {
            Level::Off => false,
            Level::Error => hit
                .covered_by
                .iter()
                .all(|&cause| settings.rule(cause).level != Level::Error),
            _ => hit.covered_by.is_empty(),
        };
        hits.iter().filter(is_shown).map(finding).collect()
    }
}

fn level(hit: &Hit, settings: &Settings, namesakes: bool) -> Level {
    let setting = settings.rule(hit.rule);
    // Namesakes that trade figures cannot be told apart, so any change among them deserves a look.
    let raised = hit.weight == Weight::Raised || (namesakes && hit.rule != Rule::Renamed);
    match setting.level {
        Level::Error if hit.weight == Weight::Accepted => Level::Warning,
        Level::Notice if raised && setting.line.is_none() => Level::Warning,
        level => level,
    }
}

fn renamed(group: &Group, pair: &Pair) -> Option<Hit> {
    let (before, after) = pair.before.zip(pair.after)?;
    (before.name != after.name && group.kinship != Kinship::SameSignaturePartial).then(|| {
        let guess = group
            .kinship
            .guess()
            .map(|reason| format!("; a guess, as {reason}"))
            .unwrap_or_default();
        hit(
            Rule::Renamed,
            format!("was {}{guess}", before.name),
            Weight::Usual,
        )
    })
}

/// The same function on the other side, where one of the two logs does not show its architecture.
fn counterpart<'a>(others: &'a [Kernel], row: &Kernel) -> Option<&'a Kernel> {
    let start = others.partition_point(|other| other.name < row.name);
    let named = others[start..]
        .iter()
        .take_while(|other| other.name == row.name);
    named
        .filter(|other| other.arch.is_some() != row.arch.is_some())
        .max_by_key(|other| other.figures.spill_bytes())
}

fn waiver<'a>(row: &Kernel, hits: impl Iterator<Item = &'a Hit>) -> String {
    let rules: Vec<String> = hits.map(|hit| format!("{}: off", hit.rule)).collect();
    let arch = row
        .arch
        .as_deref()
        .map(|arch| format!(", arch: {}", yaml::quoted(arch)))
        .unwrap_or_default();
    format!(
        "- {{match: {}{arch}, rules: {{{}}}}}",
        yaml::quoted(&Pattern::exactly(&row.name)),
        rules.join(", ")
    )
}

/// Namesakes give several pairs, but a rule reports a kernel once.
fn worst_of_each_rule(mut findings: Vec<Finding>) -> Vec<Finding> {
    super::sort(&mut findings);
    let mut seen = [false; Rule::ALL.len()];
    findings.retain(|finding| !std::mem::replace(&mut seen[finding.rule as usize], true));
    findings
}
