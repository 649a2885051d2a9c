//! A baseline, a measurement and a policy give a report.

pub mod accepted;
pub mod carry;
mod findings;
mod functions;
mod levels;
pub mod pairing;
pub mod rules;
pub mod shards;
pub mod update;

use std::collections::{BTreeSet, HashSet};

use crate::config::policy::Policy;
use crate::model::{
    Code, Diagnostic, Kind, Level, Measurement, Report, Scope, ToolchainChange, Verdict,
};
use crate::target;
use rules::Run;

/// The report without locations, fixes or an accept command. `before` is `None` where there is no baseline.
pub fn judge(
    before: Option<&Measurement>,
    after: &Measurement,
    policy: &Policy,
    scope: &Scope,
) -> Report {
    let mut report = Report::unjudged(after, scope);
    if report.verdict != Verdict::Pass {
        return report;
    }
    let empty = Measurement::default();
    let old = before.unwrap_or(&empty);
    let run = Run::new(before, after, scope);
    for group in pairing::groups(&old.kernels, &after.kernels, scope.partial) {
        if !group.before.is_empty() {
            report.paired = report.measured.min(report.paired + group.after.len());
        }
        report
            .findings
            .extend(findings::of_group(&run, &group, Kind::Kernel, policy));
    }
    for group in pairing::groups(&old.functions, &after.functions, scope.partial) {
        report.findings.extend(findings::of_group(
            &run,
            &group,
            Kind::DeviceFunction,
            policy,
        ));
    }
    report.toolchain_change = ToolchainChange::between(&old.toolchain, &after.toolchain);
    report.findings.extend(findings::of_run(&run, policy));
    findings::sort(&mut report.findings);
    // Several old kernels may have become one.
    let mut seen = HashSet::new();
    report
        .findings
        .retain(|f| f.previous_name.is_none() || seen.insert(f.key()));

    report.diagnostics.extend(unknown_archs(after));
    // Part of a build may lack an entry's kernel, but then the baseline has it.
    if before.is_some() || !scope.partial {
        report
            .diagnostics
            .extend(policy.unused_entries(&[after, old], &scope.variant));
    }
    report
        .diagnostics
        .sort_by_key(|diagnostic| diagnostic.level);
    if report
        .findings
        .iter()
        .any(|finding| finding.level == Level::Error)
    {
        report.verdict = Verdict::Fail;
    }
    report
}

/// A warning for each architecture whose limits are not known.
pub fn unknown_archs(measurement: &Measurement) -> Vec<Diagnostic> {
    let archs: BTreeSet<Option<&str>> = measurement
        .kernels
        .iter()
        .map(|kernel| kernel.arch.as_deref())
        .collect();
    let unknown = archs
        .into_iter()
        .filter(|arch| arch.and_then(target::find).is_none());
    let warning = |arch: Option<&str>| {
        let (cause, remedy) = match arch {
            Some(arch) => (
                format!("the limits of {arch} are not known"),
                "a newer regguard may know them",
            ),
            None => (
                "some records name no architecture".to_owned(),
                "name it with --arch",
            ),
        };
        Code::UnknownArch.says(format!(
            "{cause}, so any rise in registers counts as lost occupancy; {remedy}"
        ))
    };
    unknown.map(warning).collect()
}
