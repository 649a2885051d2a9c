//! Revises a report with kernel times from a GPU. A finding that was not timed reliably stays as it is.

mod fixes;
mod ratio;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::findings;
use super::rules::Run;
use crate::config::policy::Policy;
use crate::gpu::names;
use crate::model::{
    BlockOrigin, Code, Evidence, Finding, Function, Launch, Level, Measurement, Report, Rule,
    Scope, Shape, Text, Timed, Trace,
};
use crate::util::words::some_of;
pub use fixes::judge_fix;
use itertools::Itertools;
use ratio::{Doubt, Runs};

/// A build, and a trace of it for each round.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub measurement: &'a Measurement,
    pub rounds: &'a [Trace],
}

impl<'a> Side<'a> {
    /// Those of the kernel with this row's name and architecture.
    fn runs(self, like: &Function) -> Result<Runs<'a>, Doubt> {
        let (row, rounds) = (self.row(&like.name, &like.arch)?, self.rounds);
        Ok(Runs { row, rounds })
    }

    /// The one kernel that can have run under this name.
    fn row(self, name: &str, arch: &Option<Text>) -> Result<&'a Function, Doubt> {
        let named = self.measurement.kernels_named(name);
        let row = named
            .iter()
            .find(|row| row.arch == *arch)
            .ok_or(Doubt::NeverRan)?;
        // A GPU can run the code of `sm_90` or of `sm_90a`.
        let is_alike = |other: &&Function| {
            other.arch == row.arch
                || ratio::generation(other) == ratio::generation(row)
                    && other.figures.registers == row.figures.registers
        };
        // Copies of a template are one kernel. Others may be different ones with the same figures.
        let is_one = (named.iter().filter(is_alike)).all(|other| other.is_alike(row))
            && (self.measurement.copies_of(row) == 1 || name.contains('<'));
        is_one.then_some(row).ok_or(Doubt::Namesakes)
    }
}

/// Whether a finding matters only as a likely slowdown, so that timing can confirm or excuse it.
pub fn is_about_speed(finding: &Finding) -> bool {
    matches!(finding.rule, Rule::Occupancy | Rule::Spills) && finding.level <= Level::Warning
}

/// Whether a finding's kernel is among those of a trace.
pub fn has_run(finding: &Finding, measurement: &Measurement, trace: &Trace) -> bool {
    let side = Side {
        measurement,
        rounds: &[],
    };
    side.row(&finding.name, &finding.arch)
        .and_then(|row| ratio::find(row, trace))
        .is_ok()
}

/// Adds the launches that ran to those that the host code shows: for each block size, the one with the most
/// shared memory.
pub fn join_launches(measurement: &mut Measurement, trace: &Trace) {
    for row in &mut measurement.kernels {
        let (Ok(ran), Some(found)) = (ratio::find(row, trace), row.launches.as_deref()) else {
            continue;
        };
        let mut largest: BTreeMap<u32, u32> = BTreeMap::new();
        for shape in ran.times.keys() {
            let bytes = largest.entry(shape.threads()).or_default();
            *bytes = shape.dynamic_shared.max(*bytes);
        }

        let seen = largest
            .into_iter()
            .map(|(threads, bytes)| Launch::new(threads, Some(bytes), BlockOrigin::RunTime));
        let mut known = Vec::from_iter(seen.filter(|launch| !found.has(launch)));
        known.extend(found.known().iter().cloned());
        row.launches = Some(Arc::new(found.with(known, found.extent)));
    }
}

/// Settles the findings of `report` by the times of the `new` build against the `base` commit's.
pub fn judge(report: &mut Report, base: Side, new: Side, policy: &Policy, scope: &Scope) {
    let run = Run::new(Some(base.measurement), new.measurement, scope);
    let mut by_kernel = (report.findings.drain(..))
        .into_group_map_by(|finding| (finding.name.clone(), finding.arch.clone()));
    let mut doubts = Doubts::default();
    for group in &run.kernels {
        let Some(row) = group.after.first() else {
            continue;
        };
        let mut found = by_kernel
            .remove(&(row.name.clone(), row.arch.clone()))
            .unwrap_or_default();
        let old = group.before.first().ok_or(Doubt::NoKernelBefore);
        let runs = old.and_then(|old| Ok((base.runs(old)?, new.runs(row)?)));
        for finding in found.iter_mut().filter(|finding| is_about_speed(finding)) {
            match runs.and_then(|(old, new)| verdict(finding, old, new)) {
                Ok(timed) => settle(finding, timed),
                Err(doubt) => doubts.add(doubt, finding),
            }
        }
        let is_excused = |finding: &&Finding| {
            finding
                .evidence
                .timed
                .is_some_and(|timed| !timed.is_slower())
        };
        let excused = Vec::from_iter(found.iter().filter(is_excused).map(|finding| finding.rule));
        if !excused.is_empty() {
            let mut uncovered = findings::of_group(&run, group, policy, &excused);
            uncovered.retain(|hidden| {
                hidden.level <= Level::Warning
                    && found.iter().all(|shown| shown.rule != hidden.rule)
            });
            found.extend(uncovered);
        }
        let slower = runs.ok().and_then(|(old, new)| {
            let timed = ratio::compare(old, new)
                .ok()
                .filter(|timed| timed.is_slower())?;
            slower(old.row, new.row, timed, policy, &scope.variant)
        });
        let is_news = |slower: &Finding| {
            found
                .iter()
                .all(|other| other.time_ratio.is_none() || other.level > slower.level)
        };
        report.findings.extend(slower.filter(is_news));
        report.findings.extend(found);
    }
    for finding in by_kernel.into_values().flatten() {
        if is_about_speed(&finding) {
            doubts.add(Doubt::NoKernel, &finding);
        }
        report.findings.push(finding);
    }
    doubts.report("The figures alone decide", report);
    findings::sort(&mut report.findings);
    let lost = |finding: &Finding| {
        finding
            .evidence
            .timed
            .filter(|timed| timed.is_slower())
            .map(Timed::lost)
    };
    report
        .findings
        .sort_by_key(|finding| (finding.level, Reverse(lost(finding))));
    report.renew_verdict();
}

/// The times that show a kernel to be slower, or to be no slower at any of its block sizes.
fn verdict(finding: &Finding, old: Runs, new: Runs) -> Result<Timed, Doubt> {
    // A finding against the baseline may be older than the base commit.
    let is_its_past = finding
        .before
        .is_some_and(|before| before.figures.agrees_with(&old.row.figures));
    is_its_past.then_some(()).ok_or(Doubt::NoKernelBefore)?;
    let whole = ratio::compare(old, new)?;
    if whole.is_slower() {
        return Ok(whole);
    }
    let of_policy = finding
        .after
        .filter(|after| after.block_origin == Some(BlockOrigin::Policy));
    let launches = new
        .row
        .launches
        .iter()
        .flat_map(|launches| launches.known());
    let ran = new
        .rounds
        .iter()
        .flat_map(|trace| ratio::find(new.row, trace))
        .flat_map(|ran| ran.times.keys());
    let sizes = launches
        .map(|launch| launch.threads)
        .chain(of_policy.and_then(|after| after.block_size));
    let mut is_whole = true;
    for threads in BTreeSet::from_iter(sizes.chain(ran.map(Shape::threads))) {
        match ratio::compare_some(old, new, |shape| shape.threads() == threads) {
            Ok(timed) if timed.is_slower() => return Ok(timed),
            timed => is_whole &= timed.is_ok(),
        }
    }
    is_whole.then_some(()).ok_or(Doubt::OtherBlock)?;
    whole.is_no_slower().then_some(whole).ok_or(Doubt::Noise)
}

fn settle(finding: &mut Finding, timed: Timed) {
    (finding.evidence.timed, finding.time_ratio) = (Some(timed), Some(timed.ratio));
    if !timed.is_slower() {
        (finding.level, finding.waiver, finding.policy) = (Level::Notice, None, None);
    }
}

fn slower(
    old: &Function,
    row: &Function,
    timed: Timed,
    policy: &Policy,
    variant: &str,
) -> Option<Finding> {
    let settings = policy.settings([row, old], variant);
    let setting =
        Some(settings.rule(Rule::Slower)).filter(|setting| setting.level != Level::Off)?;
    let evidence = Evidence {
        timed: Some(timed),
        ..Evidence::default()
    };
    Some(Finding {
        symbol: row.symbol.clone(),
        arch: row.arch.clone(),
        producer: row.producer.clone(),
        before: Some(settings.standing_of(old)),
        after: Some(settings.standing_of(row)),
        time_ratio: Some(timed.ratio),
        previous_name: Some(old.name.clone()).filter(|name| *name != row.name),
        policy: policy.location(setting),
        waiver: (setting.level == Level::Error)
            .then(|| findings::waiver(row, [Rule::Slower].into_iter())),
        ..Finding::new(Rule::Slower, setting.level, row.name.clone(), evidence)
    })
}

/// The kernels that were not settled, by the reason.
#[derive(Default)]
struct Doubts(BTreeMap<Doubt, BTreeSet<(Text, Option<Text>)>>);

impl Doubts {
    fn add(&mut self, doubt: Doubt, finding: &Finding) {
        self.0
            .entry(doubt)
            .or_default()
            .insert((finding.name.clone(), finding.arch.clone()));
    }

    fn report(self, lead: &str, report: &mut Report) {
        for (doubt, kernels) in self.0 {
            let names = kernels.iter().map(|(name, arch)| {
                format!(
                    "{} on {}",
                    names::headline(name),
                    arch.as_deref().unwrap_or("an unknown GPU")
                )
            });
            let diagnostic = Code::Untimed.says(format!(
                "{lead} for {}: {}.",
                some_of(names, 5),
                doubt.reason()
            ));
            if !report.diagnostics.contains(&diagnostic) {
                report.diagnostics.push(diagnostic);
            }
        }
    }
}
