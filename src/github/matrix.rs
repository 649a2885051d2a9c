//! The jobs of one variant, as one report.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::artifact::{Leg, Upload};
use crate::compare::judge;
use crate::config::gate_files::GateFiles;
use crate::model::{Accepted, Code, Diagnostic, Finding, Measurement, Report, Scope, Verdict};
use crate::target::names;

pub struct Variant {
    pub legs: Vec<Leg>,
    pub report: Report,
    /// Absent unless every job gave a measurement that can be trusted.
    pub measured: Option<(Measurement, GateFiles)>,
}

/// A job's upload, or why there is none.
pub type Part = (Leg, Result<Upload, Diagnostic>);

pub fn combine(name: &str, parts: Vec<Part>) -> Variant {
    let mut report = Report::unjudged(
        &Measurement::default(),
        &Scope {
            variant: name.to_owned(),
            ..Scope::default()
        },
    );
    let mut measurement = Measurement::default();
    let mut all_terms = Vec::new();
    let legs: Vec<Leg> = parts.iter().map(|(leg, _)| leg.clone()).collect();
    let is_sharded = parts
        .iter()
        .flat_map(|(_, upload)| upload)
        .any(|upload| upload.report.shard.is_some());
    for (leg, upload) in parts {
        match upload {
            Ok(upload) => {
                absorb(&mut report, upload.report);
                measurement.absorb(upload.measurement);
                all_terms.push(upload.terms);
            }
            Err(absent) => report.diagnostics.push(about(&leg, absent)),
        }
    }
    all_terms.dedup();
    if !all_terms.is_empty() && verdict(&report, &measurement) <= Verdict::Fail {
        names::assign(&mut measurement);
        if is_sharded && let Err(error) = judge_together(&mut report, &measurement, &all_terms) {
            report
                .diagnostics
                .push(Code::ShardsDiffer.says(format!("{error:#}")));
        }
    }
    report.verdict = verdict(&report, &measurement);
    report.findings.sort_by_key(|finding| finding.level);
    let terms = all_terms.pop().filter(|_| report.verdict <= Verdict::Fail);
    Variant {
        legs,
        report,
        measured: terms.map(|terms| (measurement, terms)),
    }
}

fn verdict(report: &Report, measurement: &Measurement) -> Verdict {
    let forced = Verdict::from_diagnostics(&report.diagnostics).max(measurement.failure());
    report.verdict.max(forced.unwrap_or(Verdict::Pass))
}

fn about(leg: &Leg, diagnostic: Diagnostic) -> Diagnostic {
    match leg.shard {
        Some(shard) => diagnostic.about(format_args!("Shard {shard}")),
        None => diagnostic,
    }
}

fn absorb(whole: &mut Report, part: Report) {
    let leg = Leg::of(&part);
    whole.verdict = whole.verdict.max(part.verdict);
    whole.measured = whole.measured.saturating_add(part.measured);
    whole.toolchain_change = whole.toolchain_change.take().or(part.toolchain_change);
    whole.diagnostics.extend(
        part.diagnostics
            .into_iter()
            .map(|diagnostic| about(&leg, diagnostic)),
    );
    add_new(&mut whole.findings, part.findings);
    match (&mut whole.accepted, part.accepted) {
        (Some(Accepted { findings, .. }), Some(more)) => add_new(findings, more.findings),
        (none @ None, first) => *none = first,
        (Some(_), None) => {}
    }
}

fn add_new(findings: &mut Vec<Finding>, more: Vec<Finding>) {
    let known: HashSet<_> = findings.iter().map(Finding::key).collect();
    findings.extend(
        more.into_iter()
            .filter(|finding| !known.contains(&finding.key())),
    );
}

/// Only the whole build shows a missing kernel or a rename. The jobs had the source, so their
/// locations and fixes are kept.
fn judge_together(
    report: &mut Report,
    measurement: &Measurement,
    terms: &[GateFiles],
) -> Result<()> {
    ensure!(
        terms.len() == 1,
        "The shards ran with different baselines or policies. Run all of the jobs again."
    );
    let terms = &terms[0];
    let scope = Scope {
        variant: report.variant.clone(),
        shard: None,
        partial: terms.partial,
    };
    let mut whole = judge(
        terms.baseline()?.as_ref(),
        measurement,
        &terms.policy()?,
        &scope,
    );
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
            finding.location = seen.location.clone();
            finding.fixes = seen.fixes.clone();
            finding.advice = seen.advice.clone();
        }
    }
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
