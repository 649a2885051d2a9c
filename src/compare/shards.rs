//! The jobs of one variant, as one report.
//!
//! Each shard sees only its own kernels, so it cannot tell a deleted kernel from one in another
//! shard. Their measurements are therefore put together and judged again as one build.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::change::{Head, Parent, judge_change};
use super::coverage;
use super::judge;
use crate::config::gate_files::GateFiles;
use crate::gpu::names;
use crate::model::{
    Accepted, Code, Diagnostic, Finding, Measurement, Report, Rule, Scope, Shard, Verdict,
};

/// What one job of the gate measured, and how it judged that.
pub struct JobResult {
    pub report: Report,
    pub measurement: Measurement,
    pub gate_files: GateFiles,
    /// Where it has one, and is only a part of its variant.
    pub parent: Option<Parent>,
}

pub struct Variant {
    /// The count of its shards, or 1.
    pub jobs: u32,
    pub report: Report,
    /// Absent unless every job gave a measurement that can be trusted.
    pub measured: Option<(Measurement, GateFiles)>,
}

/// A job's shard and its result, or why there is none.
pub type Part = (Option<Shard>, Result<JobResult, Diagnostic>);

pub fn combine(name: &str, parts: Vec<Part>) -> Variant {
    let scope = Scope {
        variant: name.to_owned(),
        ..Scope::default()
    };
    let mut report = Report::unjudged(&Measurement::default(), &scope, Vec::new());
    let mut measurement = Measurement::default();
    let (mut all_gate_files, mut parents) = (Vec::new(), Vec::new());
    let jobs = parts
        .iter()
        .find_map(|(shard, _)| *shard)
        .map_or(1, |shard| shard.count);
    let is_split = parts.len() > 1
        || parts
            .iter()
            .flat_map(|(_, job)| job)
            .any(|job| job.report.shard.is_some());
    for (shard, job) in parts {
        match job {
            Ok(job) => {
                absorb(&mut report, job.report);
                measurement.absorb(job.measurement);
                all_gate_files.push(job.gate_files);
                parents.push(job.parent);
            }
            Err(absent) => report.diagnostics.push(about(shard, absent)),
        }
    }
    all_gate_files.dedup();
    report.verdict = verdict(&report);
    if !all_gate_files.is_empty() && report.is_storable() {
        names::assign(&mut measurement);
        // Two shards may have one kernel.
        report.kernels = measurement.kernel_count();
        if is_split
            && let Err(error) = judge_together(
                &mut report,
                &measurement,
                &all_gate_files,
                whole_parent(parents),
            )
        {
            report
                .diagnostics
                .push(Code::ShardsDiffer.says(format!("{error:#}")));
        }
    }
    report.verdict = verdict(&report);
    report.findings.sort_by_key(|finding| finding.level);
    // The measurement is what an accept stores, so it must stand up by itself.
    let is_sound = |files: &GateFiles| {
        coverage::is_sound(&measurement, &scope, &files.policy().unwrap_or_default())
    };
    let gate_files = all_gate_files
        .pop()
        .filter(|files| report.is_storable() && is_sound(files));
    Variant {
        jobs,
        report,
        measured: gate_files.map(|gate_files| (measurement, gate_files)),
    }
}

/// The parent of all the jobs, if each had the same commit.
fn whole_parent(parts: Vec<Option<Parent>>) -> Option<Parent> {
    let mut parts = parts.into_iter();
    let mut whole = parts.next()??;
    for part in parts {
        let part = part.filter(|part| part.commit == whole.commit)?;
        whole.is_kept &= part.is_kept;
        whole.redefined.extend(part.redefined);
        whole.stored_lineage.absorb(part.stored_lineage);
        whole.command.flags.extend(part.command.flags);
        whole.measurement.absorb(part.measurement);
    }
    names::assign(&mut whole.measurement);
    Some(whole)
}

fn verdict(report: &Report) -> Verdict {
    report
        .verdict
        .max(Verdict::from_diagnostics(&report.diagnostics).unwrap_or(Verdict::Pass))
}

fn about(shard: Option<Shard>, diagnostic: Diagnostic) -> Diagnostic {
    match shard {
        Some(shard) => diagnostic.about(format_args!("Shard {shard}")),
        None => diagnostic,
    }
}

fn absorb(whole: &mut Report, part: Report) {
    whole.verdict = whole.verdict.max(part.verdict);
    whole.measured = whole.measured.saturating_add(part.measured);
    whole.kernels = whole.kernels.saturating_add(part.kernels);
    whole.units = whole.units.or(part.units).filter(|_| part.shard.is_none());
    whole.parent = whole.parent.take().or(part.parent);
    whole.blame = whole.blame.take().or(part.blame);
    whole.policy = whole.policy.take().or(part.policy);
    whole.toolchain_change = whole.toolchain_change.take().or(part.toolchain_change);
    whole.diagnostics.extend(
        part.diagnostics
            .into_iter()
            .map(|diagnostic| about(part.shard, diagnostic)),
    );
    add_new(&mut whole.findings, part.findings);
    match (&mut whole.accepted, part.accepted) {
        (Some(Accepted { findings, .. }), Some(more)) => add_new(findings, more.findings),
        (none @ None, first) => *none = first,
        (Some(_), None) => {}
    }
}

/// Of two jobs' findings about one kernel, the worse stands: one of them may have timed it.
fn add_new(findings: &mut Vec<Finding>, more: Vec<Finding>) {
    let known: HashMap<_, usize> = findings.iter().map(Finding::key).zip(0..).collect();
    for finding in more {
        match known.get(&finding.key()).copied() {
            Some(at) if finding.level < findings[at].level => findings[at] = finding,
            Some(_) => {}
            None => findings.push(finding),
        }
    }
}

/// Only the whole build shows a missing kernel or a rename. The jobs had the source, so their
/// locations and fixes are kept.
fn judge_together(
    report: &mut Report,
    measurement: &Measurement,
    gate_files: &[GateFiles],
    parent: Option<Parent>,
) -> Result<()> {
    ensure!(
        gate_files.len() == 1,
        "The jobs of this variant ran with different baselines or policies. Run all of the jobs again."
    );
    let gate_files = &gate_files[0];
    let scope = Scope {
        variant: report.variant.clone(),
        shard: None,
        partial: gate_files.partial,
    };
    let (baseline, policy) = (gate_files.baseline_for(measurement)?, &gate_files.policy()?);
    let head = Head {
        measurement,
        scope: &scope,
        baseline: baseline.as_ref(),
        policy,
        files: gate_files,
    };
    let mut whole = match &parent {
        Some(parent) => judge_change(parent, &head)?,
        None => judge(head.baseline, measurement, policy, &scope),
    };
    let key = |finding: &Finding| {
        (
            finding.rule,
            finding.symbol.clone(),
            finding.arch.clone(),
            finding.after.map(|a| a.figures),
        )
    };
    let located: HashMap<_, _> = report
        .findings
        .iter()
        .map(|finding| (key(finding), finding))
        .collect();
    for finding in whole
        .findings
        .iter_mut()
        .filter(|finding| finding.symbol.is_some())
    {
        if let Some(seen) = located.get(&key(finding)) {
            // Only the job had a GPU.
            if seen.time_ratio.is_some()
                && seen.before.map(|old| old.figures) == finding.before.map(|old| old.figures)
            {
                *finding = (*seen).clone();
            }
            finding.location = seen.location.clone();
            finding.spill_sites = seen.spill_sites.clone();
            finding.launch_location = seen.launch_location.clone();
            finding.cause = seen.cause.clone();
            finding.fixes = seen.fixes.clone();
            finding.advice = seen.advice.clone();
        }
    }
    // A kernel that moved between shards is new to its job, and ungated there, until it is accepted.
    let place = |finding: &Finding| (finding.symbol.clone(), finding.arch.clone());
    let is_arrival = |finding: &&Finding| matches!(finding.rule, Rule::NewKernel | Rule::Renamed);
    let arrived: HashSet<_> = whole
        .findings
        .iter()
        .filter(is_arrival)
        .map(place)
        .collect();
    // Keep what only timing gave: `slower`, and findings that were covered by one that the times excused.
    let timed: HashSet<_> = report
        .findings
        .iter()
        .filter(|finding| finding.time_ratio.is_some())
        .map(place)
        .collect();
    let judged: HashSet<_> = whole.findings.iter().map(Finding::key).collect();
    for finding in &report.findings {
        if timed.contains(&place(finding)) && !judged.contains(&finding.key())
            || finding.rule == Rule::NewKernel
                && finding.is_open()
                && !arrived.contains(&place(finding))
        {
            whole.findings.push(finding.clone());
        }
    }
    whole.renew_verdict();
    let mut codes: HashSet<String> = whole
        .diagnostics
        .iter()
        .map(|diagnostic| diagnostic.id().to_owned())
        .collect();
    whole.diagnostics.extend(
        report
            .diagnostics
            .drain(..)
            .filter(|diagnostic| codes.insert(diagnostic.id().to_owned())),
    );
    *report = Report {
        accepted: report.accepted.take(),
        ..whole
    };
    Ok(())
}
