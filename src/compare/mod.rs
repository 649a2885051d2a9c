//! A baseline, a measurement and a policy give a report.

pub mod accepted;
pub mod carry;
mod findings;
mod functions;
pub mod pairing;
pub mod rules;
pub mod update;

use std::collections::{BTreeSet, HashSet};

use crate::config::policy::Policy;
use crate::model::{
    Diagnostic, Finding, Level, Measurement, Report, Rule, Scope, ToolchainChange, Verdict,
    spells_out,
};
use crate::target::nvidia::Arch;
use findings::Judge;

pub const UNKNOWN_ARCH: &str = "unknown-arch";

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
    let judge = Judge {
        before,
        after,
        policy,
        scope,
        library_changed: library_changed(old, after),
    };

    let mut paired = 0;
    for group in pairing::groups(&old.kernels, &after.kernels, scope.partial) {
        paired += if group.before.is_empty() {
            0
        } else {
            group.after.len()
        };
        report.findings.extend(judge.kernel(&group));
    }
    report.paired = paired.min(report.measured);
    let functions = pairing::groups(&old.functions, &after.functions, scope.partial);
    report
        .findings
        .extend(functions.iter().flat_map(|group| judge.function(group)));

    report.toolchain_change = toolchain_change(old, after);
    report
        .findings
        .extend(run_findings(before.is_some(), &report, policy));
    report
        .findings
        .extend(judge.library_changed.then(library_finding));
    sort(&mut report.findings);
    // Several old kernels may have become one.
    let mut seen = HashSet::new();
    report.findings.retain(|f| {
        f.previous_name.is_none() || seen.insert((f.rule, f.name.clone(), f.arch.clone()))
    });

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

fn toolchain_change(before: &Measurement, after: &Measurement) -> Option<ToolchainChange> {
    let (before, after) = before.toolchain.clone().zip(after.toolchain.clone())?;
    // Part of a build may use only some of the compilers.
    let is_known = |compiler: &str| {
        let is_same = |known| spells_out(known, compiler) || spells_out(compiler, known);
        before.split(", ").any(is_same)
    };
    (!after.split(", ").all(is_known)).then_some(ToolchainChange { before, after })
}

fn library_changed(before: &Measurement, after: &Measurement) -> bool {
    let differs = |(name, version): (&String, &u32)| {
        before.libraries.get(name).is_some_and(|old| old != version)
    };
    // Old releases have no version in their symbols.
    let unversioned = |side: &Measurement| {
        side.libraries.is_empty()
            && side
                .kernels
                .iter()
                .any(|row| crate::target::names::is_library(&row.name))
    };
    after.libraries.iter().any(differs)
        || (before.libraries.is_empty() != after.libraries.is_empty()
            && (unversioned(before) || unversioned(after)))
}

/// Even with no other finding, the baseline must be updated for library kernels to be gated again.
fn library_finding() -> Finding {
    let message = "the CUB/Thrust version changed, so its kernels are not gated until the baseline is updated";
    Finding {
        stale: true,
        library_churn: true,
        ..Finding::new(
            Rule::Toolchain,
            Level::Notice,
            "(libraries)".into(),
            message.to_owned(),
        )
    }
}

/// The findings that are about no one kernel.
fn run_findings(has_baseline: bool, report: &Report, policy: &Policy) -> Vec<Finding> {
    let finding = |rule: Rule, name: &str, message: String| {
        let setting = policy.general.rule(rule);
        let finding = Finding::new(rule, setting.level, name.into(), message);
        (setting.level != Level::Off).then(|| Finding {
            policy: policy.location(setting),
            stale: rule == Rule::NoBaseline,
            ..finding
        })
    };
    let no_baseline = (!has_baseline).then(|| {
        let message = format!(
            "there is no baseline for the variant `{}` yet, so nothing is gated; \
             run `regguard update` on the same build and commit the file that it writes",
            report.variant
        );
        finding(Rule::NoBaseline, "(baseline)", message)
    });
    let toolchain = report
        .toolchain_change
        .as_ref()
        .map(|ToolchainChange { before, after }| {
            finding(
                Rule::Toolchain,
                "(toolchain)",
                format!("the toolchain changed: {before} → {after}"),
            )
        });
    [no_baseline, toolchain]
        .into_iter()
        .flatten()
        .flatten()
        .collect()
}

/// Worst first: by level, by rule, then by the size of the change.
fn sort(findings: &mut [Finding]) {
    let size = |finding: &Finding| -> u64 {
        let (before, after) = (
            finding.before.unwrap_or_default().figures,
            finding.after.unwrap_or_default().figures,
        );
        let growth = |before: Option<u32>, after: Option<u32>| {
            u64::from(after.unwrap_or(0).abs_diff(before.unwrap_or(0)))
        };
        match finding.rule {
            Rule::Spills => {
                growth(before.spill_bytes(), after.spill_bytes())
                    + growth(before.local, after.local)
            }
            Rule::Stack => growth(before.total_stack(), after.total_stack()),
            Rule::SharedMemory => growth(before.shared, after.shared),
            Rule::Launch | Rule::Occupancy | Rule::Registers | Rule::Improved => {
                1000 * growth(before.registers, after.registers)
                    / u64::from(before.registers.unwrap_or(1).max(1))
            }
            _ => 0,
        }
    };
    findings.sort_by_cached_key(|finding| {
        (
            finding.level,
            finding.rule,
            std::cmp::Reverse(size(finding)),
            finding.name.clone(),
            finding.arch.clone(),
        )
    });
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
        .filter(|arch| arch.and_then(Arch::find).is_none());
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
        Diagnostic::warning(
            UNKNOWN_ARCH,
            format!("{cause}, so any rise in registers counts as lost occupancy; {remedy}"),
        )
    };
    unknown.map(warning).collect()
}
