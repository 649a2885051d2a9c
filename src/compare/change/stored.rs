//! What the baseline adds to a change's report, and what it takes out.

use std::cell::LazyCell;
use std::collections::HashSet;

use itertools::Itertools;

use super::{Change, Subject, inherit};
use crate::compare::pairing::{Group, Pair};
use crate::compare::rules::Run;
use crate::compare::{findings, judge_figures};
use crate::config::baseline;
use crate::gpu::names;
use crate::model::{
    Code, Diagnostic, Effect, Finding, Function, Level, Measurement, Report, Rule, Text,
};
use crate::util::words::listed;

fn losses(findings: &[Finding]) -> HashSet<Subject> {
    findings
        .iter()
        .filter(|found| found.is_loss())
        .map(Finding::subject)
        .collect()
}

impl Change<'_> {
    /// Whether this change wrote the kernel's row, or counted an accept of it.
    fn is_updated(&self, (name, arch): &Subject) -> bool {
        let Some((old, new)) = self.old_baseline.zip(self.head.baseline) else {
            return true;
        };
        let Some(runs) = &self.edit else {
            return false;
        };
        // A row may only have got another name or number.
        let [was, is] = [(old, &runs[0]), (new, &runs[1])].map(|(side, run)| {
            Group::find(&run.kernels, name, arch)
                .map_or_else(|| side.rows_named(name, arch).collect(), Group::partners)
        });
        let is_counted = |name: &Text| new.accepted.get(name) > old.accepted.get(name);
        let lacks_row = is.is_empty()
            && self
                .head
                .measurement
                .rows_named(name, arch)
                .next()
                .is_some();
        !lacks_row
            && (is_counted(name)
                || is.iter().any(|row| is_counted(&row.name))
                || !baseline::has_same_figures([was, is]))
    }

    /// Whether a kernel that the parent lacks is the one that the baseline has a row for, and only comes back to the build.
    fn comes_back(&self, finding: &Finding, group: &Group) -> bool {
        let mut added = group.pairs.iter().filter(|pair| pair.before.is_none());
        let has_row = |pair: &Pair| {
            let mut stored = self
                .head
                .baseline
                .into_iter()
                .flat_map(|baseline| baseline.rows_named(&finding.name, &finding.arch));
            group.partners().is_empty() || stored.any(|row| row.file() == pair.row().file())
        };
        finding.previous_name.is_none()
        // One may come from another shard.
        && (self.head.scope.is_part() || !finding.name.contains('#') && !self.parent.redefined.contains(&finding.name))
        && added.any(has_row)
    }

    /// The sources in which a kernel of this name has an inherited loss, and whether the baseline covers all the others.
    fn among_namesakes(&self, subject @ (name, arch): &Subject) -> Option<(Vec<Text>, bool)> {
        let (head, baseline) = (self.head, self.head.baseline?);
        let files = Vec::from_iter(
            head.measurement
                .rows_named(name, arch)
                .filter_map(Function::file)
                .unique(),
        );
        (files.len() > 1 && !self.doubt.covers(head.measurement, subject)).then_some(())?;
        let lost_in = |before: &Measurement| {
            let run = Run::new(Some(before), head.measurement, head.scope);
            let pairs = run
                .kernels
                .iter()
                .flat_map(|group| &group.pairs)
                .filter_map(|pair| pair.before.zip(pair.after));
            let has_loss = |&(old, new): &(&Function, &Function)| {
                let [old, new] = [old, new].map(|row| Measurement {
                    kernels: vec![Function {
                        name: name.clone(),
                        unit: None,
                        ..row.clone()
                    }],
                    ..Measurement::default()
                });
                judge_figures(Some(&old), &new, head.policy, head.scope)
                    .findings
                    .iter()
                    .any(Finding::is_loss)
            };
            let own = pairs
                .filter(|(_, new)| new.name == *name && new.arch == *arch)
                .filter(has_loss);
            Vec::from_iter(own.filter_map(|(_, new)| new.file().cloned()))
        };
        let by_change = lost_in(&self.parent.measurement);
        let (own, inherited): (Vec<_>, Vec<_>) = lost_in(baseline)
            .into_iter()
            .partition(|file| by_change.contains(file));
        (!inherited.is_empty()).then_some((inherited, own.is_empty()))
    }

    /// Takes out what the baseline accepts, and adds what only the baseline shows.
    pub(super) fn add_stored(&self, report: &mut Report, stored: Report) {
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
        report.findings.retain_mut(|found| {
            if !found.is_open() || found.rule.is_absolute() {
                return true;
            }
            let mut is_covered =
                !uncovered.contains(&found.subject()) && !open.contains(&found.key());
            if !is_covered
                && let Some((inherited, is_rest_covered)) = self.among_namesakes(&found.subject())
            {
                (found.inherited_in, is_covered) = (inherited, is_rest_covered);
            }
            !is_covered || !self.is_updated(&found.subject())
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
        // The names and series in which the parent has losses.
        let had_lost = LazyCell::new(|| {
            let stored = self.old_baseline.or(self.head.baseline);
            let stored = stored.map(|stored| Measurement {
                lineage: Default::default(),
                ..stored.clone()
            });
            let found = judge_figures(
                stored.as_ref(),
                &self.parent.measurement,
                self.head.policy,
                self.head.scope,
            )
            .findings;
            HashSet::<_>::from_iter(
                found
                    .iter()
                    .filter(|found| found.is_loss() && found.after.is_some())
                    .map(|found| names::unnumbered(&found.name).0),
            )
        });
        report.diagnostics = stored.diagnostics;
        report.diagnostics.extend(self.uncompared(&added));
        for mut finding in stored.findings {
            let subject = finding.subject();
            if finding.rule == Rule::Toolchain {
                let is_news = match finding.evidence.effect {
                    // Only a parent that is built now needs them.
                    Effect::FlagsUnknown => {
                        finding.stale = false;
                        report
                            .findings
                            .extend((!self.parent.is_kept).then_some(finding));
                        continue;
                    }
                    _ => rebuilt.contains(&finding.name) || self.doubt.has_other_build(),
                };
                if !is_news {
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
            } else if self.doubt.covers(self.head.measurement, &subject) {
                has_doubted = true;
            } else {
                // The command may have left a kernel out of both builds.
                let is_left_out = finding.rule == Rule::MissingKernel
                    && !self.parent.is_kept
                    && !self.doubt.has_own_command;
                let is_news = || !had_lost.contains(&names::unnumbered(&finding.name).0);
                let arrived =
                    Group::find(&run.kernels, &finding.name, &finding.arch).filter(|group| {
                        finding.before.is_some()
                            && (group.partners().is_empty()
                                || group.pairs.iter().any(|pair| pair.before.is_none())
                                    && is_news())
                    });
                match arrived {
                    Some(group) if self.comes_back(&finding, group) => {}
                    // The row is a deleted kernel's. Left there, it would fail the default branch.
                    Some(_) => (finding.level, finding.stale) = (Level::Warning, true),
                    // Numbers shifted, and the baseline's rows were paired wrongly.
                    None if finding.after.is_some() && finding.name.contains('#') && is_news() => {
                        continue;
                    }
                    None if is_left_out => {}
                    None => inherit(&mut finding),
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
                self.doubt.reason(),
                self.doubt.way_out()
            ))
        }));
    }

    /// The kernels that neither the baseline nor the parent has from before a change of the compiler or the flags.
    fn uncompared(&self, added: &HashSet<Subject>) -> Option<Diagnostic> {
        let (baseline, head) = (self.head.baseline?, self.head);
        let is_doubted = match &self.doubt.toolchains {
            Some([old, _]) => old.is_known(),
            None => !self.doubt.has_own_command,
        };
        (is_doubted && head.measurement.toolchain.is_known()).then_some(())?;
        let run = Run::new(Some(baseline), head.measurement, head.scope);
        let lacking = run
            .kernels
            .iter()
            .filter(|group| group.before.is_empty())
            .map(|group| group.after[0]);
        let lacking = lacking.filter(|row| {
            let subject = (row.name.clone(), row.arch.clone());

            !added.contains(&subject)
                && self.doubt.covers(head.measurement, &subject)
                && !run.is_library_churn(row)
                && !names::does_nothing(&row.name)
        });
        let mut gap = Code::UncomparedKernels.says(format!(
            "Nothing shows what this change did to {}: the baseline lacks that, and the base commit {}. Accept the whole build. {}",
            listed(lacking.map(|row| &row.name))?,
            self.doubt.reason(),
            self.doubt.way_out()
        ));
        gap.set_level(head.policy.level_of(&gap));
        Some(gap).filter(|gap| gap.level != Level::Off)
    }
}
