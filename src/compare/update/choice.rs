//! What accepting a change takes: its own findings, and never a loss that it inherited.

use std::collections::{BTreeSet, HashSet};

use crate::compare::pairing::Group;
use crate::gpu::names;
use crate::model::{Figures, Finding, Function, Level, Loosened, Report, Rule, Text};

type Subjects = HashSet<(Text, Option<Text>)>;

#[derive(Debug)]
pub struct Choice {
    own: Subjects,
    /// Those of them whose accept must be counted.
    pub(super) counts: Vec<((Text, Option<Text>), u32)>,
    loosened: Vec<Loosened>,
    /// The same names, without their numbers.
    families: HashSet<String>,
    /// Inherited losses, and missing kernels that were not asked for.
    left: Subjects,
    /// Likewise the namesakes of `own`, by name and source.
    left_in: HashSet<(Text, Text)>,
    /// The compiler or the flags changed, which only a whole update records.
    is_whole: bool,
    /// Some of `left` were not measured.
    leaves_missing: bool,
    /// What the user asks for besides, unless it is `left`.
    pub also: fn(&Group) -> bool,
}

impl Choice {
    /// `None` for a report that is not against a parent. `prunes` takes missing kernels too.
    pub fn of(report: &Report, prunes: bool) -> Option<Self> {
        report.parent.as_ref()?;
        let is_left = |found: &&Finding| match found.evidence.is_inherited {
            true => !found.rule.is_absolute(),
            false => found.rule == Rule::MissingKernel && !prunes,
        };
        let is_about_build = |found: &Finding| found.rule == Rule::Toolchain;
        let is_own = |found: &&Finding| {
            found.is_open()
                && !found.rule.is_absolute()
                && !is_left(found)
                && !is_about_build(found)
        };
        Some(Self {
            also: |_| false,
            loosened: report.loosened.clone(),
            counts: (report.findings.iter().filter(is_own))
                .filter_map(|found| Some((found.subject(), found.next_count?)))
                .collect(),
            left_in: (report.findings.iter())
                .flat_map(|found| {
                    found
                        .inherited_in
                        .iter()
                        .map(|file| (found.name.clone(), file.clone()))
                })
                .collect(),
            leaves_missing: report
                .findings
                .iter()
                .filter(is_left)
                .any(|found| found.after.is_none()),
            families: report
                .findings
                .iter()
                .filter(is_own)
                .filter_map(|found| names::series(&found.name))
                .collect(),
            own: report
                .findings
                .iter()
                .filter(is_own)
                .map(Finding::subject)
                .collect(),
            left: report
                .findings
                .iter()
                .filter(is_left)
                .map(Finding::subject)
                .collect(),
            is_whole: report.findings.iter().any(is_about_build)
                || report
                    .diagnostics
                    .iter()
                    .any(|gap| gap.level == Level::Error),
        })
    }

    pub(super) fn takes_all(&self) -> bool {
        self.is_whole && self.left.is_empty() && self.left_in.is_empty()
    }

    /// Whether it records this build's compiler and flags. An inherited loss is none of their doing.
    pub(super) fn takes_labels(&self) -> bool {
        self.is_whole && !self.leaves_missing
    }

    pub(super) fn takes(&self, group: &Group) -> bool {
        let row = group.pairs[0].row();
        let subject = (row.name.clone(), row.arch.clone());
        // Lambdas and regions are taken together, since their numbers shift together.
        let is_kin = names::series(&row.name).is_some_and(|own| self.families.contains(&own));
        self.own.contains(&subject)
            || ((self.is_whole || is_kin || (self.also)(group)) && !self.left.contains(&subject))
    }

    pub(super) fn leaves(&self, row: &Function) -> bool {
        row.file()
            .is_some_and(|file| self.left_in.contains(&(row.name.clone(), file.clone())))
    }

    /// What a row that stays unmeasured held before the change loosened it.
    pub(super) fn restores(&self, row: &Function) -> Option<Figures> {
        let is_row = |one: &&Loosened| {
            (&one.name, &one.arch, one.now) == (&row.name, &row.arch, row.figures)
        };
        self.loosened.iter().find(is_row).map(|one| one.before)
    }

    pub fn is_left(&self, finding: &Finding) -> bool {
        self.left.contains(&finding.subject())
            || self.left_in.iter().any(|(name, _)| *name == finding.name)
    }

    /// The kernels with findings of the change's own.
    pub fn subjects(&self) -> BTreeSet<&(Text, Option<Text>)> {
        self.own.iter().collect()
    }
}
