//! A run that is judged against its baseline and against a base commit.

use std::collections::HashSet;

use super::findings;
use crate::model::{Code, Diagnostic, Finding, Level, Report, Rule, Text, Toolchain};

type Key = (Rule, Text, Option<Text>);

/// A finding by its rule and a name. A kernel may be missing on one side and removed on the other.
fn key(finding: &Finding, name: &Text) -> Key {
    let rule = match finding.rule {
        Rule::RemovedKernel => Rule::MissingKernel,
        rule => rule,
    };
    (rule, name.clone(), finding.arch.clone())
}

fn as_measured(finding: &Finding) -> Key {
    key(finding, &finding.name)
}

fn as_in_baseline(finding: &Finding) -> Key {
    key(
        finding,
        finding.previous_name.as_ref().unwrap_or(&finding.name),
    )
}

fn is_error(finding: &Finding) -> bool {
    finding.level == Level::Error
}

/// Why the base commit's findings may be the work of a compiler that the change brings, if they may.
fn other_toolchain(baseline: &Toolchain, base: &Toolchain) -> Option<Diagnostic> {
    // Part of a build may use only some of the families.
    let mut old =
        (baseline.compilers()).filter(|old| base.compilers().any(|new| new.family == old.family));
    let is_same = base.is_known()
        && base.compilers().all(|new| baseline.has(new))
        && old.all(|old| base.has(old));
    let name = |toolchain: &Toolchain| match toolchain.is_known() {
        true => toolchain.to_string(),
        false => "an unknown compiler".to_owned(),
    };
    (!is_same).then(|| {
        Code::NothingInherited.says(format!(
            "The base commit has some of these findings too, but it was built just now with {}, and the baseline \
             with {}, so they count. If this change keeps the compiler, build with the baseline's (--cuda), or \
             judge against the base alone with --no-baseline.",
            name(base),
            name(baseline)
        ))
    })
}

/// `report` is of the run against the baseline, `change` of the run against the base commit, and
/// `earlier` of that commit against the baseline.
///
/// A finding passes as inherited only where `earlier` has it too, so a base that lacks a kernel excuses
/// nothing. A kernel that the baseline lacks is judged against the commit alone.
pub fn combine(
    report: &mut Report,
    change: Report,
    earlier: &Report,
    [baseline, base]: [&Toolchain; 2],
) {
    let own: HashSet<Key> = change
        .findings
        .iter()
        .filter(|found| is_error(found))
        .map(as_measured)
        .collect();
    let came_before: HashSet<Key> = earlier.findings.iter().map(as_in_baseline).collect();
    let mut inherited = (report.findings.iter_mut()).filter(|found| {
        found.level <= Level::Warning
            && came_before.contains(&as_in_baseline(found))
            && !own.contains(&as_measured(found))
    });
    match other_toolchain(baseline, base) {
        Some(why) => {
            (report.diagnostics).extend(inherited.any(|found| is_error(found)).then_some(why))
        }
        None => inherited.for_each(|finding| {
            finding.evidence.is_inherited = true;
            (finding.level, finding.waiver) = (Level::Warning, None);
        }),
    }
    let reported: HashSet<Key> = report.findings.iter().map(as_measured).collect();
    let is_ungated = |finding: &Finding| {
        let as_new = (Rule::NewKernel, finding.name.clone(), finding.arch.clone());
        reported.contains(&as_new) && !reported.contains(&as_measured(finding))
    };
    report.findings.extend(
        change
            .findings
            .into_iter()
            .filter(|found| is_error(found) && is_ungated(found)),
    );
    findings::sort(&mut report.findings);
    report.renew_verdict();
}
