//! A run that is judged against its baseline and against a base commit.

use std::collections::HashSet;

use super::findings;
use crate::model::{Finding, Level, Report, Rule, Text};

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

/// `report` is of the run against the baseline, `change` of the run against the base commit, and
/// `earlier` of that commit against the baseline.
///
/// A finding passes as inherited only where `earlier` has it too, so a base that lacks a kernel excuses
/// nothing. A kernel that the baseline lacks is judged against the commit alone.
pub fn combine(report: &mut Report, change: Report, earlier: &Report) {
    let own: HashSet<Key> = change
        .findings
        .iter()
        .filter(|found| is_error(found))
        .map(as_measured)
        .collect();
    let came_before: HashSet<Key> = earlier.findings.iter().map(as_in_baseline).collect();
    for finding in report
        .findings
        .iter_mut()
        .filter(|found| found.level <= Level::Warning)
    {
        if came_before.contains(&as_in_baseline(finding)) && !own.contains(&as_measured(finding)) {
            finding.evidence.is_inherited = true;
            (finding.level, finding.waiver) = (Level::Warning, None);
        }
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
