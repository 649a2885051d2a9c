//! What a pull request lets through by editing the baseline or the policy.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::judge_figures;
use crate::config::gate_files::GateFiles;
use crate::model::{Accepted, Finding, Level, Measurement, Report, Rule, Scope, Verdict};
use crate::util::diff;

/// What `report` would hold under the base branch's files and does not under `files`.
pub fn since(
    files: &GateFiles,
    base: &GateFiles,
    measurement: &Measurement,
    report: &Report,
) -> Result<Option<Accepted>> {
    let baseline_changed = is_baseline_changed(files, base);
    if !baseline_changed && files.policy.lines().eq(base.policy.lines()) {
        return Ok(None);
    }
    let (old, policy) = (base.baseline()?, base.policy()?);
    let scope = Scope {
        variant: report.variant.clone(),
        shard: report.shard,
        partial: files.partial,
    };
    let mut findings = match report.verdict {
        Verdict::Pass | Verdict::Fail => {
            judge_figures(old.as_ref(), measurement, &policy, &scope).findings
        }
        _ => Vec::new(),
    };
    // The baseline may have been raised above what this build measures, so judge the edit itself too.
    if let (Some(old), Some(new)) = (&old, files.baseline()?.filter(|_| baseline_changed)) {
        let whole = Scope {
            shard: None,
            partial: false,
            ..scope
        };
        let known: HashSet<_> = findings.iter().map(Finding::key).collect();
        let edits = judge_figures(Some(old), &new, &policy, &whole).findings;
        findings.extend(
            edits
                .into_iter()
                .filter(|edit| edit.before != edit.after && !known.contains(&edit.key())),
        );
    }
    Ok(of(files, base, findings, report))
}

/// Compared by line, since a checkout may have converted LF to CRLF.
pub fn is_baseline_changed(files: &GateFiles, base: &GateFiles) -> bool {
    match (&base.baseline, &files.baseline) {
        (Some(old), Some(new)) => !old.lines().eq(new.lines()),
        (old, new) => old != new,
    }
}

/// Of the `findings` that there would be under the base's files, those that the report lacks.
pub(super) fn of(
    files: &GateFiles,
    base: &GateFiles,
    mut findings: Vec<Finding>,
    report: &Report,
) -> Option<Accepted> {
    let baseline_changed = is_baseline_changed(files, base);
    let policy_changed = !base.policy.lines().eq(files.policy.lines());
    (baseline_changed || policy_changed).then_some(())?;
    let mut standing = HashMap::new();
    for finding in &report.findings {
        standing.entry(finding.key()).or_insert(finding.level);
    }
    findings.retain(|finding| {
        let still_stands = standing
            .get(&finding.key())
            .is_some_and(|&level| level <= finding.level);
        finding.level <= Level::Warning && finding.rule != Rule::NoBaseline && !still_stands
    });
    findings.sort_by_key(|finding| (finding.level, finding.rule));

    Some(Accepted {
        baseline_changed,
        policy_diff: policy_changed.then(|| diff::hunks(&base.policy, &files.policy)),
        findings,
    })
}
