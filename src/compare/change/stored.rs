//! What the baseline adds to a change's report, and what it takes out.

use std::cell::LazyCell;
use std::collections::HashSet;

use itertools::Itertools;

use super::rows::Rows;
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
    /// The rows for a finding in the parent's baseline and in the change's. They may have another name or number.
    fn stored(&self, subject @ (name, arch): &Subject) -> Option<[Vec<&Function>; 2]> {
        let (old, new) = self.old_baseline.zip(self.head.baseline)?;
        let is_measured = self
            .head
            .measurement
            .rows_named(name, arch)
            .next()
            .is_some();
        Some(
            [(old, &self.rows[0]), (new, &self.rows[1])].map(|(side, rows)| match is_measured {
                true => rows.named(subject).map(|(old, _)| old).collect(),
                false => side.rows_named(name, arch).collect(),
            }),
        )
    }

    /// Whether this change wrote the kernel's row, or counted an accept of it.
    fn is_updated(&self, subject @ (name, arch): &Subject) -> bool {
        let Some(((old, new), [was, is])) = self
            .old_baseline
            .zip(self.head.baseline)
            .zip(self.stored(subject))
        else {
            return true;
        };
        let is_counted = |name: &Text| {
            let key = baseline::count_key(name, arch);
            new.accepted.get(&key) > old.accepted.get(&key)
        };
        let lacks_row = is.is_empty()
            && self
                .head
                .measurement
                .rows_named(name, arch)
                .next()
                .is_some();
        self.is_edited
            && !lacks_row
            && (is_counted(name)
                || is.iter().any(|row| is_counted(&row.name))
                || !baseline::has_same_figures([was, is]))
    }

    /// Gives a count to each finding whose accept would leave the figures of the parent's baseline as they are.
    fn count(&self, findings: &mut [Finding], own: &HashSet<Subject>) {
        let is_own = |found: &&mut Finding| match found.evidence.is_unfounded {
            true => own.contains(&found.subject()),
            false => found.is_open() && found.rule != Rule::Toolchain,
        };
        for found in findings.iter_mut().filter(is_own) {
            let Some((old, [was, _])) = self.old_baseline.zip(self.stored(&found.subject())) else {
                return;
            };
            // The row of a namesake with an inherited loss stays.
            let is_taken = |row: &&Function| {
                row.file()
                    .is_none_or(|file| !found.inherited_in.contains(file))
            };
            let now = self
                .head
                .measurement
                .rows_named(&found.name, &found.arch)
                .filter(is_taken);
            let was = match found.inherited_in.is_empty() {
                true => was,
                false => now
                    .clone()
                    .filter_map(|row| self.rows[0].before(row))
                    .collect(),
            };
            let count = old
                .accepted
                .get(&baseline::count_key(&found.name, &found.arch));
            found.next_count = baseline::has_same_figures([was, now.collect()])
                .then(|| count.map_or(1, |count| count.saturating_add(1)));
        }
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
        let head = self.head;
        let files = Vec::from_iter(
            head.measurement
                .rows_named(name, arch)
                .filter_map(Function::file)
                .unique(),
        );
        (files.len() > 1 && !self.doubt.covers(head.measurement, subject)).then_some(())?;
        let lost_in = |rows: &Rows| {
            let lost = rows
                .named(subject)
                .filter(|&(old, new)| !head.losses([old, new], new).is_empty());
            Vec::from_iter(lost.filter_map(|(_, new)| new.file().cloned()))
        };
        let by_change = lost_in(&self.rows[2]);
        let (own, inherited): (Vec<_>, Vec<_>) = lost_in(&self.rows[1])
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
        let unfounded = self.unfounded();
        report.loosened = self.loosened(&unfounded);
        report.findings.extend(unfounded);
        self.count(&mut report.findings, &own);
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
