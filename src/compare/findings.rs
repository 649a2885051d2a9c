//! From the rules that fire to findings, at the levels that the policy gives them.

use super::pairing::{Group, MatchKind, Pair};
use super::rules::{self, Change, Fired, Launched, Paired, Run};
use super::{functions, levels};
use crate::config::policy::{Pattern, Policy, Settings};
use crate::gpu::{self, names};
use crate::model::{Effect, Finding, Function, Kind, Level, Rule};
use crate::util::yaml;

const SEE_SPILLS: &str =
    "Give regguard the build's log as well, or rebuild this file under `regguard check`.";

/// The findings that are about no one kernel.
pub fn of_run(run: &Run, policy: &Policy) -> Vec<Finding> {
    let findings = rules::on_run(run).filter_map(|(rule, name, hit)| {
        let library_churn = hit.evidence.effect == Effect::LibraryVersion;
        let setting = policy.general.rule(rule);
        // A new library version leaves its kernels ungated, so it is a notice even if the rule is off.
        let level = if library_churn {
            Level::Notice
        } else {
            setting.level
        };
        (level != Level::Off).then(|| Finding {
            policy: policy.location(setting).filter(|_| !library_churn),
            stale: hit.weight.asks_for_update(),
            library_churn,
            ..Finding::new(rule, level, name.into(), hit.evidence)
        })
    });
    findings.collect()
}

/// The findings of one name on one architecture. The `excused` rules are lowered to notices, so findings that they
/// covered can appear.
pub fn of_group(run: &Run, group: &Group, policy: &Policy, excused: &[Rule]) -> Vec<Finding> {
    let mut pairs = group.pairs.clone();
    if pairs[0].row().kind == Kind::DeviceFunction {
        pairs = functions::reconsider(pairs, group, run);
    }
    let of_pair = |pair| of_pair(&Paired { run, pair }, policy, excused);
    let mut findings = Vec::from_iter(pairs.into_iter().flat_map(of_pair));
    // Namesakes give several pairs, but a rule reports a kernel once.
    sort(&mut findings);
    let mut seen = [false; Rule::ALL.len()];
    findings.retain(|finding| !std::mem::replace(&mut seen[finding.rule as usize], true));
    findings
}

/// Worst first: by level, by rule, then by the size of the change.
pub fn sort(findings: &mut [Finding]) {
    findings.sort_by_cached_key(|finding| {
        (
            finding.level,
            finding.rule,
            std::cmp::Reverse(rules::size(finding)),
            finding.name.clone(),
            finding.arch.clone(),
        )
    });
}

fn of_pair(paired: &Paired, policy: &Policy, excused: &[Rule]) -> Vec<Finding> {
    let Paired { run, pair } = paired;
    // An entry written for the old name still holds for a renamed kernel.
    let is_renamed = |before: &&Function| pair.after.is_none_or(|after| after.name != before.name);
    let rows = pair.after.into_iter().chain(pair.before.filter(is_renamed));
    let each = policy
        .possible_settings(rows, &run.scope.variant)
        .into_iter();
    let mut all =
        Vec::from_iter(each.flat_map(|settings| under(paired, policy, settings.excusing(excused))));
    // Of several definitions that it may have, the worst counts.
    let least_budget = |found: &Finding| match &found.evidence.effect {
        Effect::OverBudget(all) => all.iter().map(|one| one.limit).min(),
        _ => None,
    };
    all.sort_by_key(|found| (found.rule, found.level, least_budget(found)));
    all.dedup_by_key(|found| found.rule);
    all
}

fn under(paired: &Paired, policy: &Policy, settings: Settings) -> Vec<Finding> {
    let pair = &paired.pair;
    let library_churn = paired.is_library_churn();
    let cases = cases(paired, &settings)
        .filter(|_| !paired.lacks_old_spills())
        .unwrap_or_default();
    let mut fired = rules::on_pair(paired, &cases);
    if fired.is_empty() {
        return Vec::new();
    }

    let row = pair.row();
    let previous_name = (pair.before.map(|before| &before.name))
        .filter(|&name| *name != row.name && !pair.keeps_old_name());
    let is_guessed = pair.match_kind == MatchKind::Worst
        || previous_name.is_some() && pair.match_kind.guess().is_some();
    for Fired { rule, hit, .. } in &mut fired {
        hit.evidence.among_namesakes = pair.has_namesakes;
        hit.evidence.is_guessed = is_guessed && *rule != Rule::Renamed;
    }

    let level = |one: &Fired| levels::level(one, &settings, library_churn);
    let target = row.arch.as_deref().and_then(gpu::find);
    let finding = |one: &Fired| {
        let covered = fired
            .iter()
            .filter(|other| other.covered_by.contains(&one.rule) && level(other) == Level::Error);
        let waived = [one].into_iter().chain(covered).map(|fired| fired.rule);
        let case = cases.get(one.case);
        let judged = case.and_then(|case| case.before);
        let standing = |figures| settings.standing(figures, None, target);
        Finding {
            kind: row.kind,
            launch: case.and_then(|case| case.launch.clone()).map(Box::new),
            producer: row.producer.clone(),
            unit: row.unit.clone(),
            defined_in: row.defined_in.clone(),
            symbol: pair.after.and_then(|after| after.symbol.clone()),
            arch: row.arch.clone(),
            before: pair.before.map(|before| match judged {
                Some(judged) if judged.figures == before.figures => judged,
                _ => standing(before.figures),
            }),
            after: case
                .map(|case| case.after)
                .or(pair.after_figures().map(standing)),
            previous_name: previous_name.cloned(),
            policy: policy.location(settings.rule(one.rule)),
            waiver: (level(one) == Level::Error).then(|| waiver(row, waived)),
            stale: one.hit.weight.asks_for_update(),
            library_churn,
            advice: (one.rule == Rule::UnmeasuredSpills).then(|| SEE_SPILLS.to_owned()),
            ..Finding::new(
                one.rule,
                level(one),
                row.name.clone(),
                one.hit.evidence.clone(),
            )
        }
    };
    let is_shown = |one: &&Fired| levels::is_shown(one, level(one), &settings);
    fired.iter().filter(is_shown).map(finding).collect()
}

fn cases<'a>(paired: &Paired, settings: &'a Settings) -> Option<Vec<Change<'a>>> {
    let Pair { before, after, .. } = paired.pair;
    let (after, figures) = after.zip(paired.pair.after_figures())?;
    let is_new = |note: &&_| before.is_none_or(|before| !before.notes.contains(note));
    let comparable = |row: &Function| match paired.other_link_stage() {
        Some(_) => row.figures.without_callees(),
        None => row.figures,
    };
    let launched = Launched::of(paired);
    let mut cases = Change::cases(
        before.map(comparable),
        figures,
        after.arch.as_deref(),
        settings,
        &launched,
    );
    for case in &mut cases {
        case.new_notes = after.notes.iter().filter(is_new).cloned().collect();
        case.knows_old_bound =
            before.is_some_and(|row| row.bound_known || row.figures.launch_bound.is_some());
        case.is_library_churn = paired.is_library_churn();
        case.is_of_new_vendor = paired.run.is_new_vendor(after);
        case.has_busy_stack = names::region_of(&after.name).is_some() || after.is_debug();
        case.shares_count = after.own_registers.is_some();
    }
    Some(cases)
}

pub fn waiver(row: &Function, rules: impl Iterator<Item = Rule>) -> String {
    let rules: Vec<String> = rules.map(|rule| format!("{rule}: off")).collect();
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
