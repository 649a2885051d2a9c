//! A change, judged by what it did to its parent's figures. The baseline records what was accepted.
//!
//! | Against the parent | Against the baseline | Result |
//! |---|---|---|
//! | A loss | This change updated the row to cover it | Accepted |
//! | A loss | Anything else | Fails |
//! | No loss, and built just now | A loss, with another toolchain or other flags | Fails |
//! | No loss | Any other loss | Inherited |

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::rules::Run;
use super::{accepted, findings, judge, judge_figures};
use crate::config::baseline;
use crate::config::gate_files::GateFiles;
use crate::config::policy::Policy;
use crate::gpu::names;
use crate::model::{
    Code, Diagnostic, Effect, Finding, Level, Measurement, Report, Rule, Scope, Text, Toolchain,
    Verdict,
};
use crate::util::words::listed;

type Subject = (Text, Option<Text>);

/// The commit that a change starts from.
#[derive(Serialize, Deserialize)]
pub struct Parent {
    pub commit: String,
    /// Its own baseline and policy.
    pub files: GateFiles,
    /// Its own run measured it. One that is built just now gets the change's command and compiler.
    pub is_kept: bool,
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
    /// The parent's baseline.
    old_baseline: Option<Measurement>,
    /// The toolchain that the baseline has, where the parent was built with another.
    other_toolchain: Option<&'a Toolchain>,
    /// Likewise the sources that got other flags.
    other_flags: HashSet<Text>,
}

pub fn judge_change(parent: &Parent, head: &Head) -> Result<Report> {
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
    let old_baseline = parent
        .files
        .baseline()
        .ok()
        .flatten()
        .filter(|_| head.baseline.is_some());
    let old_policy = parent.files.policy().or_else(|_| head.files.policy())?;
    let labels = old_baseline
        .as_ref()
        .or(head.baseline)
        .filter(|_| !parent.is_kept);
    let toolchain = labels.map(|labels| labels.toolchain.clone());
    let change = Change {
        other_toolchain: toolchain
            .as_ref()
            .filter(|old| !is_same(old, &parent.measurement.toolchain)),
        other_flags: labels
            .iter()
            .flat_map(|labels| parent.measurement.with_other_flags(labels))
            .cloned()
            .collect(),
        parent,
        head,
        old_baseline,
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
        report.findings.extend(change.unfounded());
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

/// Part of a build may use only some of the families.
fn is_same(baseline: &Toolchain, built: &Toolchain) -> bool {
    let mut old =
        (baseline.compilers()).filter(|old| built.compilers().any(|new| new.family == old.family));
    built.is_known()
        && built.compilers().all(|new| baseline.has(new))
        && old.all(|old| built.has(old))
}

fn is_loss(finding: &Finding) -> bool {
    finding.level == Level::Error && !finding.rule.is_absolute()
}

fn losses(findings: &[Finding]) -> HashSet<Subject> {
    findings
        .iter()
        .filter(|found| is_loss(found))
        .map(Finding::subject)
        .collect()
}

fn inherit(finding: &mut Finding) {
    finding.evidence.is_inherited = true;
    (finding.level, finding.stale, finding.waiver, finding.policy) =
        (Level::Notice, false, None, None);
}

impl Change<'_> {
    /// Whether the parent may have got this kernel from the change's own compiler or command.
    fn is_doubted(&self, (name, arch): &Subject) -> bool {
        let labels = self.old_baseline.as_ref().or(self.head.baseline);
        let has_other_flags = |source: Option<Text>| match source {
            Some(source) if labels.is_some_and(|labels| labels.flags.contains_key(&source)) => {
                self.other_flags.contains(&source)
            }
            _ => !self.other_flags.is_empty(),
        };
        let mut rows = self.head.measurement.rows_named(name, arch);
        self.other_toolchain.is_some()
            || rows.any(|row| has_other_flags(row.unit.as_ref().map(|unit| unit.stored_source())))
    }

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
                if !self.is_doubted(&finding.subject()) {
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

    /// Whether this change wrote the kernel's row, or counted an accept of it.
    fn is_updated(&self, (name, arch): &Subject) -> bool {
        let Some((old, new)) = self.old_baseline.as_ref().zip(self.head.baseline) else {
            return true;
        };
        let printed = |side: &Measurement| {
            baseline::print_figures(&Vec::from_iter(side.rows_named(name, arch)))
        };
        printed(old) != printed(new) || new.accepted.get(name) > old.accepted.get(name)
    }

    /// Takes out what the baseline accepts, and adds what only the baseline shows.
    fn add_stored(&self, report: &mut Report, stored: Report) {
        let (uncovered, open) = (
            losses(&stored.findings),
            stored.findings.iter().filter(|found| found.is_open()),
        );
        let open = HashSet::<_>::from_iter(open.map(Finding::key));
        let rebuilt = report
            .findings
            .extract_if(.., |found| found.rule == Rule::Toolchain);
        let rebuilt = HashSet::<_>::from_iter(rebuilt.map(|found| found.name));
        let own = losses(&report.findings);
        report.findings.retain(|found| {
            let is_covered = !uncovered.contains(&found.subject()) && !open.contains(&found.key());
            !found.is_open()
                || found.rule.is_absolute()
                || !is_covered
                || !self.is_updated(&found.subject())
        });
        let run = Run::new(
            Some(&self.parent.measurement),
            self.head.measurement,
            self.head.scope,
        );
        let added = run.kernels.iter().filter(|group| group.before.is_empty());
        let added = HashSet::<_>::from_iter(
            added.map(|group| (group.after[0].name.clone(), group.after[0].arch.clone())),
        );
        let (mut has_doubted, mut said) = (
            false,
            HashSet::<_>::from_iter(
                report
                    .findings
                    .iter()
                    .filter(|found| found.level == Level::Error || found.evidence.is_inherited)
                    .map(Finding::key),
            ),
        );
        report.diagnostics = stored.diagnostics;
        report.diagnostics.extend(self.uncompared(&added));
        for mut finding in stored.findings {
            let subject = finding.subject();
            if finding.rule == Rule::Toolchain {
                let is_news = rebuilt.contains(&finding.name)
                    || self.other_toolchain.is_some()
                    || !self.other_flags.is_empty();
                if !is_news || finding.evidence.effect == Effect::FlagsUnknown {
                    continue;
                }
                report.toolchain_change = report
                    .toolchain_change
                    .take()
                    .or(stored.toolchain_change.clone());
                finding.stale = true;
            } else if finding.level != Level::Error
                || own.contains(&subject)
                || !said.insert(finding.key())
            {
                continue;
            } else if self.is_doubted(&subject) {
                has_doubted = true;
            } else {
                // The command may have left a kernel out of both builds. One may also come from another shard.
                let is_left_out = finding.rule == Rule::MissingKernel && !self.parent.is_kept;
                let has_arrived = added.contains(&subject)
                    && finding.before.is_some()
                    && finding.previous_name.is_none();
                if !is_left_out && !has_arrived {
                    inherit(&mut finding);
                }
            }
            report.findings.push(finding);
        }
        // The baseline's finding on a launch replaces the milder one against the parent.
        findings::sort(&mut report.findings);
        let mut seen = HashSet::new();
        report.findings.retain(|found| seen.insert(found.key()));
        report.diagnostics.extend(has_doubted.then(|| {
            Code::NothingInherited.says(format!(
                "The base commit has some of these findings too, but it {}, so they count. {}",
                self.doubt(),
                self.way_out()
            ))
        }));
    }

    /// The kernels that neither the baseline nor the parent has from before a change of the compiler or the flags.
    fn uncompared(&self, added: &HashSet<Subject>) -> Option<Diagnostic> {
        let (baseline, head) = (self.head.baseline?, self.head);
        (self.other_toolchain.is_none_or(Toolchain::is_known)
            && head.measurement.toolchain.is_known())
        .then_some(())?;
        let run = Run::new(Some(baseline), head.measurement, head.scope);
        let lacking = run
            .kernels
            .iter()
            .filter(|group| group.before.is_empty())
            .map(|group| group.after[0]);
        let lacking = lacking.filter(|row| {
            let subject = (row.name.clone(), row.arch.clone());

            !added.contains(&subject)
                && self.is_doubted(&subject)
                && !run.is_library_churn(row)
                && !names::does_nothing(&row.name)
        });
        let mut gap = Code::UncomparedKernels.says(format!(
            "Nothing shows what this change did to {}: the baseline lacks that, and the base commit {}. Accept the whole build. {}",
            listed(lacking.map(|row| &row.name))?,
            self.doubt(),
            self.way_out()
        ));
        gap.set_level(head.policy.level_of(&gap));
        Some(gap).filter(|gap| gap.level != Level::Off)
    }

    fn doubt(&self) -> String {
        let name = |toolchain: &Toolchain| match toolchain.is_known() {
            true => toolchain.to_string(),
            false => "an unknown compiler".to_owned(),
        };
        match self.other_toolchain {
            Some(old) => format!(
                "was built just now with {}, and the baseline with {}",
                name(&self.parent.measurement.toolchain),
                name(old)
            ),
            None => format!(
                "was built just now, with other flags for {} than the baseline has",
                listed(&self.other_flags).unwrap_or_default()
            ),
        }
    }

    fn way_out(&self) -> &'static str {
        match self.other_toolchain {
            Some(_) => {
                "If this change keeps the compiler, build with the baseline's (--cuda), or judge against the base alone with --no-baseline."
            }
            None => {
                "If this change keeps the flags, build with the baseline's, or judge against the base alone with --no-baseline."
            }
        }
    }

    /// The losses by which this change loosens the baseline, and that its build does not have at all.
    fn unfounded(&self) -> Vec<Finding> {
        let head = self.head;
        let sides = self.old_baseline.as_ref().zip(head.baseline);
        let Some((old, new)) =
            sides.filter(|_| accepted::is_baseline_changed(head.files, &self.parent.files))
        else {
            return Vec::new();
        };
        let mut edits = judge_figures(
            Some(old),
            new,
            head.policy,
            &Scope {
                shard: None,
                partial: false,
                ..head.scope.clone()
            },
        )
        .findings;
        let real =
            losses(&judge_figures(Some(old), head.measurement, head.policy, head.scope).findings);
        edits.retain(|edit| {
            let mut rows = head
                .measurement
                .rows_named(&edit.name, &edit.arch)
                .peekable();
            let differs = rows.peek().is_some()
                && rows.all(|row| {
                    edit.after
                        .is_some_and(|after| !after.figures.agrees_with(&row.figures))
                });
            is_loss(edit) && differs && !real.contains(&edit.subject())
        });
        edits
            .iter_mut()
            .for_each(|edit| edit.evidence.is_unfounded = true);
        edits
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
