//! A failure on the default branch, as one pull request with the new baseline and the report.

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::plan::{Declined, Plan};
use super::runs::{Gathered, Runs, Subject};
use super::setup::Setup;
use super::{Bot, ignore, replies};
use crate::github::api::{Pull, WorkflowRun};
use crate::github::comments::ROOM;
use crate::github::commit::{self, CommitResult, NewCommit};
use crate::github::page_url;
use crate::model::{Report, Verdict};
use crate::report::comment::{Comment, Offer};
use crate::report::markdown::Page;
use crate::util::console;

const HEADLINE: &str = "Update the register baseline";
/// A fork's branch can have the default branch's name, but starts none of these here.
const OWN_EVENTS: [&str; 3] = ["push", "schedule", "workflow_dispatch"];
/// What the last line of the bot's own commit starts with.
const CAUSE: &str = "The gate failed in ";

pub fn run(bot: &Bot, run: &WorkflowRun) -> Result<()> {
    let (repository, branch) = (&bot.repository, bot.default_branch);
    let is_own = OWN_EVENTS.contains(&&*run.event);
    if !is_own || run.head_branch.as_deref() != Some(branch) || !run.has_failed() {
        return ignore("this is no failed run on the default branch");
    }
    let setup = Setup::own(bot, branch)?;
    let subject = Subject {
        setup: &setup,
        branch,
        is_alone: true,
    };
    let Some(Gathered {
        runs, collected, ..
    }) = Runs::beside(bot, run)?.gather(&subject)?
    else {
        return ignore("the run's workflow is not on the default branch");
    };
    // Some variants may be built only for pull requests.
    let mut variants = collected.variants;
    variants.retain(|variant| variant.measured.is_some());
    if variants
        .iter()
        .all(|variant| variant.report.verdict == Verdict::Pass)
    {
        return ignore("no variant that was measured fails");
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
    let find = || -> Result<Option<Pull>> {
        let pulls = repository.open_pulls(&repository.name, &own_branch)?;
        Ok(pulls
            .into_iter()
            .find(|pull| pull.base.name == branch && !pull.is_from_fork()))
    };
    let open = find()?;
    let mut is_current = false;
    if let Some(pull) = &open {
        let message = repository.commit(&pull.head.sha)?.message;
        if !message
            .trim_end()
            .lines()
            .last()
            .is_some_and(|line| line.starts_with(CAUSE))
        {
            return ignore(&format!(
                "someone has added a commit to pull request {}",
                pull.number
            ));
        }
        is_current = true;
        for file in &plan.files {
            is_current &= repository.file(&file.path, &pull.head.sha)?.as_ref() == Some(&file.new);
        }
    }
    let title = format!(
        "{HEADLINE}{}",
        setup
            .name()
            .map(|name| format!(" of {name}"))
            .unwrap_or_default()
    );
    let run_url = page_url(&format!("actions/runs/{}", runs[0]))?;
    if !is_current {
        let change = NewCommit {
            headline: title.clone(),
            body: replies::commit_body(&plan.changes, &run.head_sha, &format!("{CAUSE}{run_url}")),
            files: &plan.files,
        };
        let expected = match &open {
            Some(pull) => Some(pull.head.sha.clone()),
            None => repository.branch_sha(&own_branch)?,
        };
        let pushed = commit::replace_branch(
            repository,
            (branch, &tip),
            (&own_branch, expected.as_deref()),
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
    let lead = replies::proposal(branch, &plan, &repository.own_login()?);
    let comment = Comment {
        project: setup.name(),
        reports: &reports,
        head: &run.head_sha,
        run_url: &run_url,
        absence: None,
        offer: Offer::Nothing,
    };
    let files_url = page_url(&format!("blob/{}", run.head_sha))?;
    let page = Page {
        files_url: Some(&files_url),
        room: ROOM.saturating_sub(lead.len()),
    };
    let body = lead + &comment.markdown(page);
    match open {
        Some(pull) => {
            repository.client.patch(
                &repository.path(&format!("pulls/{}", pull.number)),
                &json!({"body": body}),
            )?;
            console::note(format_args!("refreshed pull request {}", pull.number));
        }
        None => {
            let pull = json!({"title": title, "head": own_branch, "base": branch, "body": body});
            repository.client.post(&repository.path("pulls"), &pull, || Ok(find()?.is_some())).context(
                "cannot open a pull request; the repository's settings must allow GitHub Actions to create them",
            )?;
            console::note(format_args!("opened a pull request from {own_branch}"));
        }
    }
    Ok(())
}

/// Runs end in any order, and an older commit's figures must not replace those of the tip.
fn is_overtaken(bot: &Bot, run: &WorkflowRun, tip: &str) -> Result<bool> {
    let speaks = |later: &WorkflowRun| {
        later.workflow() == run.workflow()
            && later.origin() == run.origin()
            && (later.has_passed() || later.has_failed())
    };
    for event in OWN_EVENTS {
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
