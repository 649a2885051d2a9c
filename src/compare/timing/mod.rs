//! What times on a GPU change in a report. They settle only what was measured.

mod ratio;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::{findings, pairing};
use crate::config::policy::Policy;
use crate::model::{
    BlockOrigin, Code, Evidence, Extent, Finding, Fix, FixStatus, Function, Launch, Launches,
    Level, Measurement, Report, Rule, Text, Timed, Trace,
};
use crate::target::{self, names};
use crate::util::words::some_of;
use ratio::{Doubt, Runs};

/// A build, and a trace of it for each round.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub measurement: &'a Measurement,
    pub rounds: &'a [Trace],
}

impl<'a> Side<'a> {
    fn runs(self, row: &'a Function) -> Runs<'a> {
        Runs {
            row,
            rounds: self.rounds,
        }
    }

    /// The kernel of a finding.
    fn row(self, finding: &Finding) -> Result<&'a Function, Doubt> {
        let named = self.measurement.kernels_named(&finding.name).iter();
        match Vec::from_iter(named.filter(|row| row.arch == finding.arch))[..] {
            [only] => Ok(only),
            [] => Err(Doubt::NeverRan),
            _ => Err(Doubt::Namesakes),
        }
    }
}

/// Whether a finding only stands for a loss of speed, so that a clock can settle it.
pub fn is_about_speed(finding: &Finding) -> bool {
    matches!(finding.rule, Rule::Occupancy | Rule::Spills) && finding.level <= Level::Warning
}

/// Whether a finding's kernel is among those of a trace.
pub fn has_run(finding: &Finding, measurement: &Measurement, trace: &Trace) -> bool {
    let side = Side {
        measurement,
        rounds: &[],
    };
    side.row(finding)
        .and_then(|row| ratio::find(row, trace))
        .is_ok()
}

/// Adds the launches that ran: of each block size, the one with the most shared memory.
pub fn join_launches(measurement: &mut Measurement, trace: &Trace) {
    for row in &mut measurement.kernels {
        let Ok(ran) = ratio::find(row, trace) else {
            continue;
        };
        let mut largest: BTreeMap<u32, u32> = BTreeMap::new();
        for shape in ran.times.keys() {
            let bytes = largest.entry(shape.threads()).or_default();
            *bytes = shape.dynamic_shared.max(*bytes);
        }
        let found = row.launches.as_deref();
        let seen = largest
            .into_iter()
            .map(|(threads, bytes)| Launch::new(threads, Some(bytes), BlockOrigin::RunTime));
        let mut known =
            Vec::from_iter(seen.filter(|launch| found.is_none_or(|found| !found.has(launch))));
        known.extend(found.iter().flat_map(|found| found.known()).cloned());
        row.launches = Some(Arc::new(Launches::new(
            known,
            found.map_or(Extent::Some, |found| found.extent),
        )));
    }
}

/// Settles the findings of `report` by the times of the `new` build against the `base` commit's.
pub fn judge(report: &mut Report, base: Side, new: Side, policy: &Policy) {
    let groups = pairing::groups(&base.measurement.kernels, &new.measurement.kernels, false);
    let pairs = groups
        .iter()
        .filter_map(|group| match (group.before, group.after) {
            ([old], [row]) => Some((old, row, ratio::compare(base.runs(old), new.runs(row)))),
            _ => None,
        });
    let pairs = Vec::from_iter(pairs);
    let by_name: HashMap<_, _> = pairs
        .iter()
        .map(|(old, row, timed)| ((&row.name, &row.arch), (*old, *timed)))
        .collect();
    let mut doubts = Doubts::default();
    for finding in report
        .findings
        .iter_mut()
        .filter(|finding| is_about_speed(finding))
    {
        let settled = || {
            let row = new.row(finding)?;
            let &(old, timed) = by_name
                .get(&(&row.name, &row.arch))
                .ok_or(Doubt::NoKernelBefore)?;
            // A finding against the baseline may be older than the base commit.
            let is_its_past = finding
                .before
                .is_some_and(|before| before.figures.agrees_with(&old.figures));
            is_its_past.then_some(()).ok_or(Doubt::NoKernelBefore)?;
            match timed? {
                timed if timed.is_slower() => Ok(timed),
                timed if !timed.is_no_slower() => Err(Doubt::Noise),
                timed => ran_its_block(finding, new.runs(row)).map(|()| timed),
            }
        };
        match settled() {
            Ok(timed) => settle(finding, timed),
            Err(doubt) => doubts.add(doubt, finding),
        }
    }
    let is_explained =
        |finding: &&Finding| finding.time_ratio.is_some() && finding.level <= Level::Warning;
    let explained: HashSet<_> = report
        .findings
        .iter()
        .filter(is_explained)
        .map(|finding| (finding.name.clone(), finding.arch.clone()))
        .collect();
    for (old, row, timed) in pairs {
        let timed = timed.ok().filter(|timed| {
            timed.is_slower() && !explained.contains(&(row.name.clone(), row.arch.clone()))
        });
        let finding = timed.and_then(|timed| slower(old, row, timed, policy, &report.variant));
        report.findings.extend(finding);
    }
    doubts.report("The figures alone decide", report);
    findings::sort(&mut report.findings);
    report.findings.sort_by_key(|finding| {
        (
            finding.level,
            Reverse(
                finding
                    .evidence
                    .timed
                    .filter(|timed| timed.is_slower())
                    .map(Timed::lost),
            ),
        )
    });
    report.renew_verdict();
}

/// A launch bound is only the largest block that there may be.
fn ran_its_block(finding: &Finding, runs: Runs) -> Result<(), Doubt> {
    let judged = finding
        .after
        .filter(|after| after.block_origin != Some(BlockOrigin::LaunchBound));
    let Some(threads) = judged.and_then(|after| after.block_size) else {
        return Ok(());
    };
    let mut shapes = runs
        .rounds
        .iter()
        .flat_map(|trace| ratio::find(runs.row, trace))
        .flat_map(|ran| ran.times.keys());
    shapes
        .any(|shape| shape.threads() == threads)
        .then_some(())
        .ok_or(Doubt::OtherBlock)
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
    let standing = |row: &Function| {
        Some(settings.standing(
            row.figures,
            None,
            row.arch.as_deref().and_then(target::find),
        ))
    };
    let evidence = Evidence {
        timed: Some(timed),
        ..Evidence::default()
    };
    Some(Finding {
        symbol: row.symbol.clone(),
        arch: row.arch.clone(),
        producer: row.producer.clone(),
        before: standing(old),
        after: standing(row),
        time_ratio: Some(timed.ratio),
        previous_name: Some(old.name.clone()).filter(|name| *name != row.name),
        policy: policy.location(setting),
        waiver: (setting.level == Level::Error)
            .then(|| findings::waiver(row, [Rule::Slower].into_iter())),
        ..Finding::new(Rule::Slower, setting.level, row.name.clone(), evidence)
    })
}

/// Gives the fixes that were built as `fixed` their times against the `new` build's. `fixes` has the
/// place of each one's finding, and its own there.
pub fn judge_fix(report: &mut Report, fixes: &[(usize, usize)], new: Side, fixed: Side) {
    let mut doubts = Doubts::default();
    for &(at, nth) in fixes {
        let finding = &mut report.findings[at];
        let settled = || {
            let predicted = |row: &&Function| {
                finding.fixes[nth]
                    .result
                    .is_some_and(|result| result.figures.agrees_with(&row.figures))
            };
            let row = Some(fixed.row(finding)?)
                .filter(predicted)
                .ok_or(Doubt::OtherCode)?;
            let timed = ratio::compare(new.runs(new.row(finding)?), fixed.runs(row))?;
            (timed.is_faster() || timed.is_no_faster())
                .then_some(timed)
                .ok_or(Doubt::Noise)
        };
        match settled() {
            Ok(timed) => settle_fix(&mut finding.fixes, nth, timed),
            Err(doubt) => doubts.add(doubt, finding),
        }
    }
    doubts.report("A fix was not timed", report);
}

/// Of the fixes that help, the first stays or becomes the recommended one.
fn settle_fix(fixes: &mut [Fix], nth: usize, timed: Timed) {
    let has_recommended = fixes.iter().any(|fix| fix.recommended);
    let fix = &mut fixes[nth];
    fix.time_ratio = Some(timed.ratio);
    let verdict = if timed.is_faster() {
        // An alternative to another edit has none of its own.
        fix.recommended |= !has_recommended
            && fix.status == FixStatus::Verified
            && fix.edit.is_some() == fix.patch.is_some();
        ""
    } else {
        (fix.recommended, fix.edit, fix.patch, fix.build_line) = (false, None, None, None);
        ", so it does not help"
    };
    let note = fix.note.take().unwrap_or_default();
    fix.note = Some(format!(
        "Timed: with it the kernel takes {} times as long{verdict}. {note}",
        timed.ratio
    ));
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
