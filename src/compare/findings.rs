//! The findings of one kernel on one architecture, at the levels that the policy gives them.

use super::pairing::{Group, MatchKind, Pair};
use super::rules::{Change, Hit, Weight};
use crate::config::policy::{Pattern, Policy, Settings};
use crate::model::{Finding, Function, Level, Measurement, Rule, Scope};
use crate::target::names;
use crate::target::nvidia::Arch;
use crate::util::yaml;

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

pub(super) fn hit(rule: Rule, message: impl Into<String>, weight: Weight) -> Hit {
    Hit {
        rule,
        message: message.into(),
        weight,
        covered_by: Vec::new(),
    }
}

impl Judge<'_> {
    pub fn kernel(&self, group: &Group) -> Vec<Finding> {
        let namesakes = group.has_namesakes();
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
                self.findings(hits, group, namesakes, &pair, &settings)
            });
        worst_of_each_rule(findings.collect())
    }

    /// An entry written for the old name still holds for a renamed kernel.
    pub(super) fn settings(&self, pair: &Pair) -> Settings {
        let is_renamed =
            |before: &&Function| pair.after.is_none_or(|after| after.name != before.name);
        let rows = pair.after.into_iter().chain(pair.before.filter(is_renamed));
        self.policy.settings(rows, &self.scope.variant)
    }

    pub(super) fn compare(&self, pair: &Pair, settings: &Settings) -> Vec<Hit> {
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
            // Shards are judged together later, with every namesake.
            (Some(_), None) if self.scope.partial => (!group.after.is_empty() && self.scope.shard.is_none()).then(|| {
                let message = "only some kernels of this name were rebuilt, and which ones is a guess; check a full build";
                hit(Rule::Registers, message, Weight::Raised)
            }),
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

    pub(super) fn findings(
        &self,
        hits: Vec<Hit>,
        group: &Group,
        namesakes: bool,
        pair: &Pair,
        settings: &Settings,
    ) -> Vec<Finding> {
        let Some(row) = pair.after.or(pair.before).filter(|_| !hits.is_empty()) else {
            return Vec::new();
        };
        let arch = row.arch.as_deref().and_then(Arch::find);
        let library_churn = self.library_changed && names::is_library(&row.name);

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
                && group.match_kind.guess().is_some()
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
        // A cause that the policy lets pass must not hide an effect that the policy cares about.
        let is_shown = |hit: &&Hit| {
            let is_worse = |cause: &Rule| level(hit) < settings.rule(*cause).level;
            let is_wanted = level(hit) == Level::Error
                || hit.rule == Rule::Occupancy
                || settings.rule(hit.rule).line.is_some();
            level(hit) != Level::Off
                && (hit.covered_by.is_empty() || (is_wanted && hit.covered_by.iter().all(is_worse)))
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

pub(super) fn renamed(group: &Group, pair: &Pair) -> Option<Hit> {
    let (before, after) = pair.before.zip(pair.after)?;
    (before.name != after.name && group.match_kind != MatchKind::SameSignaturePartial).then(|| {
        let guess = group
            .match_kind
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

fn waiver<'a>(row: &Function, hits: impl Iterator<Item = &'a Hit>) -> String {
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
pub(super) fn worst_of_each_rule(mut findings: Vec<Finding>) -> Vec<Finding> {
    super::sort(&mut findings);
    let mut seen = [false; Rule::ALL.len()];
    findings.retain(|finding| !std::mem::replace(&mut seen[finding.rule as usize], true));
    findings
}
