//! GCC calls the bodies of OpenMP regions through pointers, so every kernel of a program gets the
//! registers of the heaviest. A change of that count is reported once, on that region and by its policy.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::rules::Run;
use super::{findings, pairing};
use crate::config::policy::Policy;
use crate::model::{Finding, Function, Level, Metric};

/// The count before and after, where a finding is about nothing else.
fn counts(finding: &Finding) -> Option<(u32, u32)> {
    match finding.evidence.moved[..] {
        [only] if only.metric == Metric::Registers => Some((only.before, only.after)),
        _ => None,
    }
}

/// Replaces the findings that only say how that count moved.
pub fn report_once(findings: &mut Vec<Finding>, run: &Run, policy: &Policy) {
    let mut by_name = HashMap::new();
    // For each count, the heaviest region. One to which the count is new goes before the others.
    let mut heaviest_of = HashMap::new();
    let shares = |row: &&&Function| row.own_registers.is_some();
    for group in (run.kernels.iter()).filter(|group| group.after.iter().any(|row| shares(&row))) {
        let old: HashSet<_> = group
            .before
            .iter()
            .map(|old| old.figures.registers)
            .collect();
        for &row in group.after.iter().filter(shares) {
            let count = row.figures.registers;
            by_name.insert((&row.name, &row.arch, count), row);
            let weight = (!old.contains(&count), row.own_registers, Reverse(&row.name));
            let heaviest = heaviest_of
                .entry((&row.arch, count))
                .or_insert((weight, row));
            if weight >= heaviest.0 {
                *heaviest = (weight, row);
            }
        }
    }
    if by_name.is_empty() {
        return;
    }
    let mut changes: BTreeMap<_, Vec<(Finding, &Function)>> = BTreeMap::new();
    for finding in std::mem::take(findings) {
        let row = counts(&finding).and_then(|counts| {
            Some((
                counts,
                *by_name.get(&(&finding.name, &finding.arch, Some(counts.1)))?,
            ))
        });
        match row {
            Some((counts, row)) => changes
                .entry((&row.arch, counts))
                .or_default()
                .push((finding, row)),
            None => findings.push(finding),
        }
    }
    let mut reported: HashSet<_> = findings.iter().map(Finding::key).collect();
    for ((arch, (before, after)), all) in changes {
        let (_, heaviest) = heaviest_of[&(arch, Some(after))];
        let names: HashSet<_> = all
            .iter()
            .map(|(_, row)| &row.name)
            .chain([&heaviest.name])
            .collect();
        let cause = Some(heaviest.name.clone()).filter(|_| heaviest.own_registers == Some(after));
        let shared_count = Some((names.len() as u32, cause));
        for mut finding in once(all, heaviest, before, run, policy) {
            finding.evidence.shared_count.clone_from(&shared_count);
            if counts(&finding).is_some() && reported.insert(finding.key()) {
                findings.push(finding);
            }
        }
    }
}

/// The heaviest region's findings. One worse finding of another region is kept too, if a policy entry gives
/// that region a stricter level or its own block size.
fn once(
    all: Vec<(Finding, &Function)>,
    heaviest: &Function,
    before: u32,
    run: &Run,
    policy: &Policy,
) -> Vec<Finding> {
    let (own, others): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|(_, row)| row.name == heaviest.name);
    let mut kept = Vec::from_iter(own.into_iter().map(|(finding, _)| finding));
    // A new region has no row in the baseline, so it is judged against the program's old count.
    if kept.is_empty() {
        let mut old = [heaviest.clone()];
        old[0].figures.registers = Some(before);
        for group in pairing::groups(&old, std::slice::from_ref(heaviest), None) {
            kept.extend(findings::of_group(run, &group, policy, &[]));
        }
    }
    let worst = kept
        .iter()
        .map(|finding| finding.level)
        .min()
        .unwrap_or(Level::Off);
    let is_asked_for = |(finding, row): &(Finding, &Function)| {
        let settings = policy.settings([*row], &run.scope.variant);
        let is_stricter =
            settings.rule(finding.rule).level < policy.general.rule(finding.rule).level;
        finding.level < worst && (is_stricter || settings.block_size != policy.general.block_size)
    };
    let asked_for = others
        .into_iter()
        .filter(is_asked_for)
        .map(|(finding, _)| finding);
    kept.extend(asked_for.min_by_key(|finding| (finding.level, finding.rule)));
    kept
}
