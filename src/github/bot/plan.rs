//! What accepting one project's figures would write, or why it cannot.
//!
//! The report asks this before it offers an accept, and the accept asks again.

use anyhow::Result;
use itertools::Itertools;

use super::Bot;
use super::setup::Setup;
use crate::compare::shards::Variant;
use crate::compare::update::{self, Changes, Choice};
use crate::compare::{carry, judge_figures};
use crate::config::baseline;
use crate::config::gate_files::GateFiles;
use crate::config::policy::Pattern;
use crate::github::api::Pull;
use crate::github::artifact::Leg;
use crate::github::by_hand;
use crate::github::commit::File;
use crate::model::{Finding, Level, Measurement, Scope};
use crate::report::{self, sentence::Sentence};
use crate::util::git;

/// A reason not to accept, in plain text. It is an answer and no failure of the bot.
#[derive(Debug)]
pub struct Declined(pub String);

impl std::fmt::Display for Declined {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Declined {}

macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        anyhow::ensure!($condition, $crate::github::bot::plan::Declined(format!($($reason)+)))
    };
}
pub(super) use require;

const UPDATE_BRANCH: &str = "Update this branch from its base, and accept the new report.";

#[derive(Default)]
pub struct Plan {
    pub files: Vec<File>,
    /// The `regguard update` that writes each of them.
    pub updates: Vec<String>,
    /// A line each.
    pub changes: Vec<String>,
    /// Every row whose figures it changes, and nothing else.
    pub figures: String,
    /// What `update` would warn of.
    pub warnings: Vec<String>,
    /// The errors that the new baselines do not end.
    pub still_failing: Vec<String>,
    /// Why a project or a variant is no part of it.
    pub left_out: Vec<String>,
    /// The globs that match a kernel.
    pub matched: Vec<String>,
}

impl Plan {
    /// For a pull request, which must merge afterwards if it does now.
    pub fn for_pull(
        bot: &Bot,
        setup: &Setup,
        pull: &Pull,
        variants: &[Variant],
        only: &[Pattern],
    ) -> Result<Self> {
        require!(
            pull.is_from_fork() || pull.head.name != bot.default_branch,
            "this pull request's head is the default branch, to which the bot never commits."
        );
        let plan = Self::on(bot, setup, &pull.head.sha, variants, only)?;
        if !plan.files.is_empty() {
            check_merge(bot, pull, &plan.files)?;
        }
        Ok(plan)
    }

    /// For a commit on top of `parent`.
    pub fn on(
        bot: &Bot,
        setup: &Setup,
        parent: &str,
        variants: &[Variant],
        only: &[Pattern],
    ) -> Result<Self> {
        let mut plan = Self::default();
        for variant in variants {
            let name = &variant.report.variant;
            let (measurement, gate_files) = storable(variant, only)?;
            let path = setup.baseline_path(name);
            require!(
                gate_files.baseline_path == path,
                "the gate used `{}`, but the bot writes only `{path}`. Give both the same `working-directory` and no \
                 `--baseline`, or run the `regguard update` in the job's summary.",
                gate_files.baseline_path
            );
            let old = bot.repository.file(&path, parent)?;
            let choice = Choice::of(&variant.report, true);
            let selection = carry::selection(gate_files, only, choice.as_ref());
            let accepted = carry::accept(gate_files, measurement, selection, old.as_deref())
                .map_err(|error| Declined(format!("{error:#}. {UPDATE_BRANCH}")))?;

            let subject = setup
                .name()
                .into_iter()
                .chain((setup.variants.len() > 1).then_some(&**name));
            let prefix = String::from_iter(subject.map(|part| format!("{part}: ")));
            let prefixed = |line: String| format!("{prefix}{line}");
            // What `update`, and then `check`, would say of the commit that the gate measured.
            let unreadable = |error| Declined(format!("{error:#}"));
            let seen = gate_files
                .baseline_for(measurement)
                .map_err(unreadable)?
                .unwrap_or_default();
            let policy = gate_files.policy().map_err(unreadable)?;

            let update = update::apply(&seen, measurement, selection);
            let scope = Scope {
                variant: name.clone(),
                shard: None,
                partial: gate_files.partial,
            };
            let left = judge_figures(Some(&update.baseline), measurement, &policy, &scope).findings;
            // Against a parent, an accept ends neither a launch nor a budget, and what is inherited fails nothing.
            let is_of_report = |one: &&Finding| {
                choice
                    .as_ref()
                    .is_some_and(|choice| one.rule.is_absolute() || choice.is_left(one))
            };
            let errors = left
                .iter()
                .filter(|one| !is_of_report(one))
                .chain(variant.report.findings.iter().filter(is_of_report));
            let errors = errors.filter(|one| one.level == Level::Error);
            plan.still_failing.extend(errors.map(line).map(prefixed));
            let unmatched = selection.unmatched([&seen, measurement]);
            let mut matched = only.iter().map(Pattern::text).collect_vec();
            matched.retain(|glob| !unmatched.contains(glob));
            plan.matched.extend(matched.iter().map(|&glob| glob.into()));

            let Some(accepted) = accepted else { continue };
            let changes = Changes::between(&accepted.before, &accepted.after);
            for group in [&changes.changed, &changes.removed, &changes.added]
                .into_iter()
                .flatten()
            {
                let (row, figures) = (group.pairs[0].row(), baseline::print_figures(&group.after));
                plan.figures += &prefixed(format!("{} {:?} {figures}\n", row.name, row.arch));
            }
            plan.changes
                .extend(report::changes::lines(&changes).into_iter().map(prefixed));
            let warnings = update.warnings().into_iter().map(|one| one.message);
            plan.warnings.extend(warnings.map(prefixed));
            let legs = Leg::all(name, variant.jobs);
            // With no parent to build, only names can keep that command from taking other people's losses.
            let own = choice
                .iter()
                .filter(|_| only.is_empty() && !selection.is_full())
                .flat_map(Choice::subjects);
            let own = Vec::from_iter(own.map(|(name, _)| Pattern::exactly(name)).dedup());
            matched.extend(own.iter().map(String::as_str));
            plan.updates
                .push(by_hand::update(gate_files, &legs, &matched));
            plan.files.push(File {
                new: update::print_over(&accepted.before, &accepted.after, old.as_deref()),
                path,
                old,
            });
        }
        Ok(plan)
    }

    pub fn append(&mut self, other: Self) {
        self.files.extend(other.files);
        self.updates.extend(other.updates);
        self.changes.extend(other.changes);
        self.figures += &other.figures;
        self.warnings.extend(other.warnings);
        self.still_failing.extend(other.still_failing);
        self.left_out.extend(other.left_out);
        self.matched.extend(other.matched);
    }
}

fn storable<'a>(variant: &'a Variant, only: &[Pattern]) -> Result<&'a (Measurement, GateFiles)> {
    let report = &variant.report;
    let gap = report
        .diagnostics
        .iter()
        .find(|found| found.level == Level::Error);
    let cause = gap.map_or("", |gap| &gap.message);
    let measured = variant.measured.as_ref().ok_or_else(|| {
        Declined(format!(
            "the variant `{}` was not measured. {cause}",
            report.variant
        ))
    })?;
    require!(
        gap.is_none() || (!measured.1.partial && only.is_empty()),
        "only a whole build, accepted whole, can record this. {cause}"
    );
    Ok(measured)
}

fn line(finding: &Finding) -> String {
    let arch = finding.arch.as_deref().unwrap_or("unknown");
    format!(
        "{} {arch}: [{}] {}",
        finding.name,
        finding.rule,
        Sentence::of(finding)
    )
}

/// A pull request that conflicts gets no run of the gate, so an accept must not make one conflict.
/// Nor may git's merge of the lines give figures that nobody measured.
fn check_merge(bot: &Bot, pull: &Pull, files: &[File]) -> Result<()> {
    let repository = &bot.repository;
    // The pull request's own record of its base can lag behind the branch.
    let tip = repository.branch_tip(&pull.base.name)?;
    let ancestor = repository.merge_base(&tip, &pull.head.sha)?;
    for File { path, new, .. } in files.iter().filter(|_| tip != ancestor) {
        let (before, theirs) = (
            repository.file(path, &ancestor)?,
            repository.file(path, &tip)?,
        );
        if before == theirs {
            continue;
        }
        let before = before.unwrap_or_default();
        let is_clean = match &theirs {
            Some(theirs) => git::merge(&before, new, theirs)?
                .is_some_and(|merged| carry::is_merge(&before, [new, theirs], &merged)),
            None => false,
        };
        require!(
            is_clean,
            "the new `{path}` would conflict with what `{}` has changed in it. {UPDATE_BRANCH}",
            pull.base.name
        );
    }
    Ok(())
}
