//! A failure or drift on the default branch, as one pull request with the new baseline and the report.

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::plan::{Declined, Plan};
use super::runs::Runs;
use super::setup::Setup;
use super::{Bot, ignore, replies};
use crate::github::api::{Pull, WorkflowRun};
use crate::github::commit::{self, CommitResult, NewCommit};
use crate::github::{comments, page_url};
use crate::model::{Report, Rule, Verdict};
use crate::report::comment::{Comment, Offer};
use crate::util::console;
use crate::util::digest::digest;

use crate::github::event::BRANCH_EVENTS;

const HEADLINE: &str = "Update the register baseline";

pub fn run(bot: &Bot, run: &WorkflowRun) -> Result<()> {
    let (repository, branch) = (&bot.repository, bot.default_branch);
    let is_own = BRANCH_EVENTS.contains(&&*run.event);
    if !is_own
        || run.head_branch.as_deref() != Some(branch)
        || !(run.has_failed() || run.has_passed())
    {
        return ignore("this is no finished run on the default branch");
    }
    let setup = Setup::own(bot, branch)?;
    let Some(gathered) = Runs::beside(bot, run, true)?.gather(&setup)? else {
        return ignore("the run's workflow is not on the default branch");
    };
    // Some variants may be built only for pull requests.
    let mut variants = gathered.collected.variants;
    variants.retain(|variant| variant.measured.is_some());
    let has_failed = variants
        .iter()
        .any(|variant| variant.report.verdict != Verdict::Pass);
    let has_drifted = |report: &Report| {
        report
            .findings
            .iter()
            .any(|found| found.stale || found.rule == Rule::Toolchain)
    };
    if !has_failed && !variants.iter().any(|variant| has_drifted(&variant.report)) {
        return ignore("no variant that was measured fails or has drifted");
    }
    let tip = repository.branch_tip(branch)?;
    if tip != run.head_sha && is_overtaken(bot, run, &tip)? {
        return ignore("the gate has run on a later commit");
    }
    let plan = match Plan::on(bot, &setup, &tip, &variants, &[]) {
        Ok(plan) if plan.files.is_empty() => {
            return ignore("a new baseline would not end this failure");
        }
        Ok(plan) => plan,
        Err(error) => return ignore(&error.downcast::<Declined>()?.0),
    };

    let own_branch = branch_name(&setup);
    let pulls = |state| -> Result<Vec<Pull>> {
        let mut pulls = repository.pulls(state, &repository.name, &own_branch)?;
        pulls.retain(|pull| pull.base.name == branch && !pull.is_from_fork());
        Ok(pulls)
    };
    let figures = digest(&plan.figures);
    let marker = format!("<!-- regguard proposal {figures} -->\n");
    let open = pulls("open")?.pop();
    if open.is_none() {
        for closed in pulls("closed")?
            .iter()
            .filter(|pull| pull.merged_at.is_none())
        {
            // Someone may have edited the description or the commit, so either counts.
            let is_marked = (closed.body.iter()).any(|body| body.contains(marker.trim_end()));
            if is_marked || has_files(bot, &closed.head.sha, &plan)? {
                let number = closed.number;
                return ignore(&format!(
                    "pull request {number} had these figures, and was closed"
                ));
            }
        }
    }
    let old = repository.branch_sha(&own_branch)?;
    let mut is_current = false;
    if let Some(old) = &old {
        let is_merged = || anyhow::Ok(repository.merge_base(&tip, old)? == *old);
        if !commit::is_own(&repository.commit(old)?) && !is_merged()? {
            return ignore(&format!(
                "someone has added a commit to {own_branch} or changed the bot's; \
                 delete that branch to get proposals again"
            ));
        }
        is_current = open.is_some() && has_files(bot, old, &plan)?;
    }
    let title = match setup.name() {
        Some(name) => format!("{HEADLINE} of {name}"),
        None => HEADLINE.to_owned(),
    };
    let run_url = page_url(&format!("actions/runs/{}", gathered.runs[0]))?;
    if !is_current {
        let change = NewCommit {
            headline: title.clone(),
            body: replies::commit_body(
                &plan.changes,
                &run.head_sha,
                &format!(
                    "The gate {} in {run_url}",
                    if has_failed { "failed" } else { "ran" }
                ),
            ),
            files: &plan.files,
        };
        let pushed = commit::push(
            repository,
            &repository.name,
            (branch, &tip),
            (&own_branch, old.as_deref()),
            &change,
        );
        let pushed = pushed.with_context(|| {
            format!("cannot write {own_branch}; the job needs `contents: write`")
        })?;
        if !matches!(pushed, CommitResult::Committed(_)) {
            bail!("{branch} moved meanwhile; run this job again");
        }
    }

    let reports: Vec<Report> = variants.into_iter().map(|variant| variant.report).collect();
    let lead = marker + &replies::proposal(branch, has_failed, &plan, &repository.own_login()?);
    let comment = Comment {
        project: setup.name(),
        reports: &reports,
        head: &run.head_sha,
        run_url: &run_url,
        absence: None,
        offer: Offer::Nothing,
    };
    let body = format!("{lead}{}", comments::markdown(&comment, &lead)?);
    match open {
        Some(pull) => {
            let path = format!("pulls/{}", pull.number);
            repository.client.patch(&path, &json!({"body": body}))?;
            console::note(format_args!("refreshed pull request {}", pull.number));
        }
        None => {
            let pull = json!({"title": title, "head": own_branch, "base": branch, "body": body});
            repository.client.post("pulls", &pull, || Ok(!pulls("open")?.is_empty())).context(
                "cannot open a pull request; the repository's settings must allow GitHub Actions to create them",
            )?;
            console::note(format_args!("opened a pull request from {own_branch}"));
        }
    }
    Ok(())
}

/// Whether the commit has the plan's baselines.
fn has_files(bot: &Bot, sha: &str, plan: &Plan) -> Result<bool> {
    for file in &plan.files {
        if bot.repository.file(&file.path, sha)?.as_ref() != Some(&file.new) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs end in any order, and an older commit's figures must not replace those of the tip.
fn is_overtaken(bot: &Bot, run: &WorkflowRun, tip: &str) -> Result<bool> {
    let speaks = |later: &WorkflowRun| {
        later.workflow() == run.workflow()
            && later.origin() == run.origin()
            && (later.has_passed() || later.has_failed())
    };
    for event in BRANCH_EVENTS {
        if bot.repository.runs(event, tip)?.iter().any(speaks) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn branch_name(setup: &Setup) -> String {
    let project = setup
        .name()
        .map(|name| format!("-{}", name.replace(|c: char| !c.is_alphanumeric(), "-")));
    format!("regguard/baseline{}", project.unwrap_or_default())
}
