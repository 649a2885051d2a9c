//! Findings as people read them: one group per template and level, worst first.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use crate::gpu::names;
use crate::model::{Accepted, Finding, FixStatus, Level, Report, Rule};
use crate::util::words::counted;

pub struct TemplateGroup<'a> {
    pub level: Level,
    /// What the findings' kernels share, such as `ns::attention`.
    pub template: Cow<'a, str>,
    /// Never empty; worst first.
    pub findings: Vec<&'a Finding>,
}

pub fn of(report: &Report) -> Vec<TemplateGroup<'_>> {
    let mut groups: Vec<TemplateGroup> = Vec::new();
    let mut index = HashMap::new();
    for finding in listed(report) {
        let at = *index
            .entry((finding.level, definition(finding)))
            .or_insert_with(|| {
                groups.push(TemplateGroup {
                    level: finding.level,
                    template: template(&finding.name),
                    findings: Vec::new(),
                });
                groups.len() - 1
            });
        groups[at].findings.push(finding);
    }
    groups
}

/// Kernels of a generic launcher, such as Kokkos's, go by the user's code and not by its template.
fn template(name: &str) -> Cow<'_, str> {
    match names::headline(name) {
        Cow::Borrowed(name) => names::template(name),
        own => own,
    }
}

/// The same for the instances of one template, but not for overloads or for namesakes in other places.
pub fn definition(finding: &Finding) -> impl Hash + Eq {
    let is_instance = names::family(&finding.name).contains('<');
    let name = match is_instance {
        true => template(&finding.name),
        false => Cow::Borrowed(&*finding.name),
    };
    let place = finding.location.as_ref();
    (name, is_instance, place.map(|at| (&*at.path, at.line)))
}

/// Every finding but those that [`library_churn`] and [`toolchain_line`] stand for.
fn listed(report: &Report) -> impl Iterator<Item = &Finding> {
    report.findings.iter().filter(|finding| {
        let is_toolchain_notice = finding.rule == Rule::Toolchain && finding.level == Level::Notice;
        !finding.is_only_counted() && !is_toolchain_notice
    })
}

/// A report with fewer findings needs no overview.
const MANY_FINDINGS: usize = 12;

/// For a long report: how many kernels each rule found at each level, worst first.
pub fn overview(report: &Report) -> Vec<(Level, Rule, usize)> {
    if listed(report).count() < MANY_FINDINGS {
        return Vec::new();
    }
    let mut kernels: BTreeMap<(Level, Rule), HashSet<&str>> = BTreeMap::new();
    for finding in listed(report) {
        kernels
            .entry((finding.level, finding.rule))
            .or_default()
            .insert(&finding.name);
    }
    kernels
        .into_iter()
        .map(|((level, rule), names)| (level, rule, names.len()))
        .collect()
}

/// One sentence for all the library kernels that changed along with their library.
pub fn library_churn(report: &Report) -> Option<String> {
    let churn = report
        .findings
        .iter()
        .filter(|finding| finding.is_only_counted());
    let fates = Vec::from_iter(churn.map(|finding| match finding.rule {
        Rule::NewKernel => Some("new"),
        Rule::MissingKernel | Rule::RemovedKernel => Some("gone"),
        Rule::Renamed => Some("renamed"),
        Rule::Toolchain => None,
        _ => Some("changed"),
    }));
    fates.first()?;
    let counts = ["new", "gone", "renamed", "changed"].map(|fate| {
        let count = fates.iter().filter(|&&own| own == Some(fate)).count();
        (count > 0).then(|| format!("{count} {fate}"))
    });
    let mut counts = Vec::from_iter(counts.into_iter().flatten()).join(", ");
    if !counts.is_empty() {
        counts = format!(" Of its kernels: {counts}.");
    }
    Some(format!(
        "The CUB/Thrust version changed.{counts} Until the baseline is updated, only its kernels' launches and budgets are checked."
    ))
}

/// What introduces the findings that a pull request accepted.
pub fn accepted_line(accepted: &Accepted) -> String {
    let changed = match (accepted.baseline_changed, accepted.policy_diff.is_some()) {
        (true, true) => "the baseline and the policy",
        (true, false) => "the baseline",
        (false, _) => "the policy",
    };
    let effect = match accepted.findings.len() {
        0 => "which hides no error or warning in this build".to_owned(),
        count => format!(
            "and so accepts {} against the base branch",
            counted(count, "finding")
        ),
    };
    format!("This pull request changes {changed}, {effect}.")
}

/// What a report leads with when the compiler changed.
pub fn toolchain_line(report: &Report) -> Option<String> {
    let change = report.toolchain_change.as_ref()?;
    Some(format!(
        "The toolchain changed: {} → {}. That alone can move these figures, with no edit to the source.",
        change.before, change.after
    ))
}

/// Said once, in a report that has a fix which was tried and is offered.
pub fn speed_line(report: &Report) -> Option<&'static str> {
    let mut fixes = report.findings.iter().flat_map(|finding| &finding.fixes);
    fixes
        .any(|fix| {
            (fix.recommended || fix.status == FixStatus::Verified) && fix.time_ratio.is_none()
        })
        .then_some(SPEED_NOT_MEASURED)
}

pub const SPEED_NOT_MEASURED: &str = "A verified fix restores the figures. Its speed was not measured: time the kernel before you keep it.";

pub const BLAME_LEAD: &str = "To see which part of the compiler moved these figures:";

/// What introduces the command that accepts a report.
pub fn accept_lead(report: &Report) -> &'static str {
    match report.findings.iter().any(Finding::is_failed_launch) {
        true => {
            "Fix the launch first: accepting these figures will not make the kernel start. To accept them anyway:"
        }
        false => "To accept these figures:",
    }
}
