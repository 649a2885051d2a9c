//! Findings as people read them: one group per cause, or else per template, and level, worst first.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::Hash;

use itertools::Itertools;

use crate::gpu::names;
use crate::model::{Accepted, Cause, Finding, FixStatus, Level, Report, Rule};
use crate::util::words::{self, counted};

pub struct TemplateGroup<'a> {
    pub level: Level,
    /// What the findings' kernels share, such as `ns::attention`.
    pub template: Cow<'a, str>,
    /// That of its first finding. The others have the same, with figures of their own.
    pub cause: Option<&'a Cause>,
    /// Never empty; worst first.
    pub findings: Vec<&'a Finding>,
}

impl<'a> TemplateGroup<'a> {
    /// The heading over these findings of the group: their kernel, or for several the template.
    pub fn title(&self, shown: &[&'a Finding]) -> Cow<'a, str> {
        match shown.iter().map(|finding| &finding.name).all_equal() {
            true => label(shown[0]),
            false if self.cause.is_some() => counted(
                shown.iter().unique_by(|finding| &finding.name).count(),
                "kernel",
            )
            .into(),
            false => self.template.clone(),
        }
    }
}

/// More than this many bytes of parameters tell less than a kernel's place.
const LONGEST_PARAMETERS: usize = 32;

/// A kernel's name, for people.
pub fn label(finding: &Finding) -> Cow<'_, str> {
    let name = names::headline(&finding.name);
    let short = names::without_parameters(&name);
    match &finding.location {
        Some(place)
            if name.len() - short.len() > LONGEST_PARAMETERS
                && !names::is_specialisation(&name) =>
        {
            format!(
                "{short} ({})",
                place.to_string().rsplit('/').next().unwrap_or_default()
            )
            .into()
        }
        _ => name,
    }
}

pub fn of(report: &Report) -> Vec<TemplateGroup<'_>> {
    let mut groups: Vec<TemplateGroup> = Vec::new();
    let mut index = HashMap::new();
    for finding in listed(report) {
        let at = *index
            .entry((finding.level, definition(finding)))
            .or_insert(groups.len());
        match groups.get_mut(at) {
            Some(group) => group.findings.push(finding),
            None => groups.push(TemplateGroup {
                level: finding.level,
                template: template(&finding.name),
                cause: finding.cause.as_ref(),
                findings: vec![finding],
            }),
        }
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

/// The same for the findings of one cause. Without one, for the instances of one template, but not for overloads or for namesakes in other places.
pub fn definition(finding: &Finding) -> impl Hash + Eq {
    let is_instance = names::family(&finding.name).contains('<');
    let name = match is_instance {
        true => template(&finding.name),
        false => Cow::Borrowed(&*finding.name),
    };
    let place = finding.location.as_ref();
    let cause = finding
        .cause
        .as_ref()
        .map(|cause| (&cause.name, cause.edits.len()));
    cause.ok_or((name, is_instance, place.map(|at| (&*at.path, at.line))))
}

/// Every finding but those that [`only_counted`] and [`toolchain_line`] stand for.
fn listed(report: &Report) -> impl Iterator<Item = &Finding> {
    report.findings.iter().filter(|finding| {
        let is_toolchain_notice = finding.rule == Rule::Toolchain
            && finding.level == Level::Notice
            && *finding.name != *crate::model::FLAGS;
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
    let kernels = listed(report).unique_by(|finding| (finding.level, finding.rule, &finding.name));
    let counts = kernels.counts_by(|finding| (finding.level, finding.rule));
    let rows = counts
        .into_iter()
        .map(|((level, rule), count)| (level, rule, count));
    rows.sorted().collect()
}

/// What stands for the findings that are not listed.
pub fn only_counted(report: &Report) -> Option<String> {
    let inherited = report
        .findings
        .iter()
        .filter(|one| one.evidence.is_inherited);
    let inherited = words::listed(inherited.map(|one| names::headline(&one.name))).map(|kernels| {
        format!("Inherited from the base commit, and not this change's: findings in {kernels}.")
    });
    inherited
        .into_iter()
        .chain(library_churn(report))
        .reduce(|first, next| format!("{first} {next}"))
}

/// One sentence for all the library kernels that changed along with their library.
fn library_churn(report: &Report) -> Option<String> {
    let churn = report
        .findings
        .iter()
        .filter(|one| one.is_only_counted() && !one.evidence.is_inherited);
    let fates = churn.counts_by(|finding| match finding.rule {
        Rule::NewKernel => "new",
        Rule::MissingKernel | Rule::RemovedKernel => "gone",
        Rule::Renamed => "renamed",
        Rule::Toolchain => "no kernel",
        _ => "changed",
    });
    if fates.is_empty() {
        return None;
    }
    let count = |fate| Some(format!("{} {fate}", fates.get(fate)?));
    let mut counts = ["new", "gone", "renamed", "changed"]
        .into_iter()
        .filter_map(count)
        .join(", ");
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
