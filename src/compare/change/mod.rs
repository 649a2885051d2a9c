//! A change, judged by what it did to its parent's figures. The baseline records what was accepted.
//!
//! | Against the parent | Against the baseline | Result |
//! |---|---|---|
//! | A loss | This change updated the row to cover it | Accepted |
//! | A loss | Anything else | Fails |
//! | No loss, and built just now | A loss, with another toolchain or other flags | Fails |
//! | No loss | Any other loss | Inherited |

mod doubt;
mod rows;
mod stored;
mod unfounded;

pub use doubt::Command;

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{accepted, findings, judge, judge_figures};
use crate::config::gate_files::GateFiles;
use crate::config::policy::Policy;
use crate::model::{
    Effect, Finding, Level, Lineage, Measurement, Report, Rule, Scope, Text, Verdict,
};
use doubt::Doubt;
use rows::Rows;

type Subject = (Text, Option<Text>);

/// The commit that a change starts from.
#[derive(Serialize, Deserialize)]
pub struct Parent {
    pub commit: String,
    /// Its own baseline and policy.
    pub files: GateFiles,
    /// Its own run measured it. One that is built just now gets the change's command and compiler.
    pub is_kept: bool,
    #[serde(default)]
    pub command: Command,
    /// The kernels that its baseline has, that its sources do not name, and that the change's do.
    #[serde(default)]
    pub redefined: BTreeSet<Text>,
    /// From its baseline to the change's measurement, where the change edits that file.
    #[serde(default)]
    pub stored_lineage: Lineage,
    #[serde(skip)]
    pub measurement: Measurement,
}

/// A measurement, and the files that its change has.
pub struct Head<'a> {
    pub measurement: &'a Measurement,
    pub scope: &'a Scope,
    pub baseline: Option<&'a Measurement>,
    pub policy: &'a Policy,
    pub files: &'a GateFiles,
}

struct Change<'a> {
    parent: &'a Parent,
    head: &'a Head<'a>,
    /// The parent's baseline, with its lineage to the change's measurement.
    old_baseline: Option<&'a Measurement>,
    /// The change edits the baseline.
    is_edited: bool,
    /// The rows of the parent's baseline, of the change's, and of the parent.
    rows: [Rows<'a>; 3],
    doubt: Doubt,
}

pub fn judge_change(parent: &Parent, head: &Head) -> Result<Report> {
    if head.measurement.untouched.is_empty() {
        return judge_sides(parent, head, |baseline| baseline);
    }
    // The touched units are judged as a whole build of their own.
    let within = |baseline: &Measurement| {
        baseline.within(head.measurement, &[head.measurement, &parent.measurement])
    };
    let baseline = head.baseline.map(within);
    let scope = Scope {
        partial: false,
        ..head.scope.clone()
    };
    let touched = Head {
        scope: &scope,
        baseline: baseline.as_ref(),
        ..*head
    };
    judge_sides(parent, &touched, |baseline| within(&baseline))
}

/// `narrow` gives the part of the parent's baseline that is to be judged.
fn judge_sides(
    parent: &Parent,
    head: &Head,
    narrow: impl Fn(Measurement) -> Measurement,
) -> Result<Report> {
    let against = |before| judge(Some(before), head.measurement, head.policy, head.scope);
    let (mut report, mut stored) = (against(&parent.measurement), head.baseline.map(against));
    let has_gap = |report: &Report| report.verdict > Verdict::Fail;
    // A kept parent shows by itself whether this change is what altered the build.
    stored.take_if(|stored| {
        parent.is_kept && has_gap(stored) && stored.is_storable() && !has_gap(&report)
    });
    let is_recorded = has_gap(&report) && report.is_storable();
    if let Some(stored) = stored.take_if(|stored| has_gap(stored) || is_recorded) {
        return Ok(stored);
    } else if has_gap(&report) {
        return Ok(report);
    }
    // A broken file on the base must not keep the change that mends it from passing.
    let is_edited = accepted::is_baseline_changed(head.files, &parent.files);
    let edited = is_edited.then(|| parent.files.baseline().ok().flatten());
    let edited = edited.flatten().map(|old| Measurement {
        lineage: parent.stored_lineage.clone(),
        ..narrow(old)
    });
    let old_baseline = edited.as_ref().or(head.baseline.filter(|_| !is_edited));
    let sides = old_baseline.zip(head.baseline);
    let old_policy = parent.files.policy().or_else(|_| head.files.policy())?;
    let change = Change {
        old_baseline: sides.map(|(old, _)| old),
        is_edited,
        rows: [old_baseline, head.baseline, Some(&parent.measurement)]
            .map(|side| Rows::of(side, head)),
        doubt: Doubt::of(parent, sides.map(|(old, _)| old).or(head.baseline)),
        parent,
        head,
    };
    let had = judge_figures(None, &parent.measurement, &old_policy, head.scope).findings;
    let mut before_edits = judge_figures(
        Some(&parent.measurement),
        head.measurement,
        &old_policy,
        head.scope,
    )
    .findings;
    for findings in [&mut report.findings, &mut before_edits] {
        change.settle(findings, &had);
    }
    if let Some(stored) = stored {
        change.add_stored(&mut report, stored);
    } else {
        let is_unrecordable =
            |found: &Finding| found.rule == Rule::Toolchain && found.level > Level::Warning;
        report
            .findings
            .iter_mut()
            .filter(|found| is_unrecordable(found))
            .for_each(|found| found.stale = false);
    }
    report.accepted = accepted::of(head.files, &parent.files, before_edits, &report);
    report.parent = Some(parent.commit.clone());
    findings::sort(&mut report.findings);
    report.verdict = Verdict::from_diagnostics(&report.diagnostics).unwrap_or(Verdict::Pass);
    report.renew_verdict();
    Ok(report)
}

fn inherit(finding: &mut Finding) {
    finding.evidence.is_inherited = true;
    (finding.level, finding.stale, finding.waiver, finding.policy) =
        (Level::Notice, false, None, None);
}

impl Change<'_> {
    /// Lowers the findings against the parent that ask nothing of this change. `had` are the parent's own.
    fn settle(&self, findings: &mut [Finding], had: &[Finding]) {
        let had = HashMap::<_, _>::from_iter(had.iter().map(|found| (found.key(), found)));
        // A script that builds what changed may give the parent other sources, and then the baseline stands in.
        let is_whole = !self.head.scope.partial
            || self.parent.is_kept
            || self
                .head
                .measurement
                .sources()
                .is_subset(&self.parent.measurement.sources());
        for finding in findings {
            let name = finding.previous_name.as_ref().unwrap_or(&finding.name);
            let is_old =
                |old: &&Finding| old.level <= finding.level && !is_further_over(finding, old);
            if had
                .get(&(finding.rule, name.clone(), finding.arch.clone()))
                .is_some_and(is_old)
            {
                if !self.doubt.covers(self.head.measurement, &finding.subject()) {
                    inherit(finding);
                }
            } else if finding.level != Level::Error
                && is_whole
                && matches!(
                    finding.evidence.effect,
                    Effect::New { .. }
                        | Effect::Removed
                        | Effect::Gain { .. }
                        | Effect::StoppedSpilling
                        | Effect::Recount { more: true, .. }
                )
            {
                (finding.stale, finding.evidence.needs_no_update) = (false, true);
                finding.level = finding
                    .policy
                    .as_ref()
                    .map_or(Level::Notice, |_| finding.level);
            }
        }
    }
}

/// Whether a figure is above its budget by more than it was.
fn is_further_over(finding: &Finding, old: &Finding) -> bool {
    let (Effect::OverBudget(now), Effect::OverBudget(then)) =
        (&finding.evidence.effect, &old.evidence.effect)
    else {
        return false;
    };
    now.iter().any(|one| {
        !then
            .iter()
            .any(|old| old.metric == one.metric && old.value >= one.value)
    })
}
