//! A baseline, a measurement and a policy give a report.

pub mod accepted;
pub mod carry;
pub mod change;
pub mod coverage;
mod findings;
mod functions;
pub mod history;
mod levels;
pub mod pairing;
pub mod rules;
pub mod shards;
mod shared_count;
pub mod timing;
pub mod update;

use crate::config::policy::Policy;
use crate::model::{Code, Measurement, Report, Rule, Scope, ToolchainChange, Verdict};
use coverage::Purpose;
use rules::Run;

/// The report without locations, fixes or an accept command. `before` is `None` where there is no baseline.
pub fn judge(
    before: Option<&Measurement>,
    after: &Measurement,
    policy: &Policy,
    scope: &Scope,
) -> Report {
    let run = Run::new(before, after, scope);
    let diagnostics = coverage::diagnostics(&run, policy, Purpose::Judge);
    let report = Report::unjudged(after, scope, diagnostics);
    match report.verdict {
        Verdict::Pass => with_findings(report, &run, policy),
        // Whether it launches needs no comparison.
        _ if report
            .diagnostics
            .iter()
            .any(|found| found.is(Code::DebugMismatch)) =>
        {
            let mut findings = judge_figures(None, after, policy, scope).findings;
            findings.retain(|found| found.rule == Rule::Launch);
            Report { findings, ..report }
        }
        _ => report,
    }
}

/// As [`judge`], but gaps in the measurement do not stop it. It shows what a baseline edit lets through.
pub fn judge_figures(
    before: Option<&Measurement>,
    after: &Measurement,
    policy: &Policy,
    scope: &Scope,
) -> Report {
    let report = Report::unjudged(after, scope, after.diagnostics.clone());
    with_findings(report, &Run::new(before, after, scope), policy)
}

fn with_findings(mut report: Report, run: &Run, policy: &Policy) -> Report {
    let (empty, after) = (Measurement::default(), run.after);
    let old = run.before.unwrap_or(&empty);
    report.policy = Some(policy.source.clone());
    let paired = run.kernels.iter().filter(|group| !group.before.is_empty());
    let paired = paired.flat_map(|group| group.after.chunk_by(|a, b| a.is_alike(b)));
    report.paired = paired.count().min(report.measured);
    let judged = |group| findings::of_group(run, group, policy, &[]);
    report.findings = run.kernels.iter().flat_map(judged).collect();
    shared_count::report_once(&mut report.findings, run, policy);
    let functions = run.functions();
    report.findings.extend(functions.iter().flat_map(judged));
    report.toolchain_change = ToolchainChange::between(&old.toolchain, &after.toolchain);
    report.findings.extend(findings::of_run(run, policy));
    findings::sort(&mut report.findings);
    report.renew_verdict();
    report
}
