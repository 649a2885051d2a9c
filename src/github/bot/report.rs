//! Puts a finished run of the gate on its pull request.

use anyhow::Result;

use super::collect::Collector;
use super::{Bot, ignore};
use crate::github::api::Pull;
use crate::github::comments::{Conversation, Marker, ROOM};
use crate::github::event::WorkflowRun;
use crate::github::{page_url, suggest};
use crate::model::{Finding, Report};
use crate::report::comment::Comment;
use crate::report::markdown::Page;
use crate::util::console;

/// A run that waits for approval, or was skipped, has nothing to say yet.
pub fn is_wanted(run: &WorkflowRun) -> bool {
    run.event == "pull_request"
        && !matches!(
            run.conclusion.as_deref(),
            None | Some("action_required" | "skipped")
        )
}

pub fn run(bot: &Bot, run: &WorkflowRun) -> Result<()> {
    // The trigger goes by a workflow's name, which a new file in the pull request can take.
    let workflow = run.path.split('@').next().unwrap_or_default();
    if !bot.repository.has(workflow, bot.default_branch)? {
        return ignore("the run's workflow is not on the default branch");
    }
    let pulls = pulls(bot, run)?;
    if pulls.is_empty() {
        return ignore("no open pull request has the run's commit as its head");
    }
    let setup = bot.setup()?;
    let mut collector = Collector::new(&bot.repository, &setup, bot.repository.artifacts(run.id)?);
    let variants = collector.listed()?;
    let is_complete = variants.iter().all(|variant| variant.measured.is_some());
    let marker = Marker {
        head: run.head_sha.clone(),
        run: run.id,
        artifacts: collector.used.clone(),
        home: setup.home.clone(),
    };
    let mut reports: Vec<Report> = variants.into_iter().map(|variant| variant.report).collect();
    reports.extend(collector.unlisted()?);
    let run_url = page_url(&format!("actions/runs/{}", run.id))?;
    let comment = Comment {
        reports: &reports,
        head: &run.head_sha,
        run_url: &run_url,
        is_complete,
    };
    pulls
        .iter()
        .try_for_each(|pull| publish(bot, pull, &marker, &comment))
}

/// Found through the API: an artifact could name any pull request.
fn pulls(bot: &Bot, run: &WorkflowRun) -> Result<Vec<Pull>> {
    let (Some(from), Some(branch)) = (&run.head_repository, &run.head_branch) else {
        return Ok(Vec::new());
    };
    let owner = from.full_name.split('/').next().unwrap_or_default();
    let mut pulls = bot.repository.open_pulls(owner, branch)?;
    pulls.retain(|pull| {
        pull.head.repository_id() == Some(from.id)
            && pull.head.name == *branch
            && pull.head.sha == run.head_sha
    });
    Ok(pulls)
}

fn publish(bot: &Bot, pull: &Pull, marker: &Marker, comment: &Comment) -> Result<()> {
    let conversation = Conversation::open(&bot.repository, pull.number)?;
    let earlier = conversation.sticky(&marker.home)?;
    match &earlier {
        None if comment.is_clean() => return ignore("the pull request is clean"),
        Some(earlier) if earlier.marker.head == marker.head && earlier.marker.run > marker.run => {
            return ignore("a later run has reported on this commit");
        }
        _ => {}
    }
    let files_url = page_url(&format!("blob/{}", marker.head))?;
    let page = Page {
        files_url: Some(&files_url),
        room: ROOM.saturating_sub(marker.print().len()),
    };
    conversation.publish(earlier.as_ref(), marker, &comment.markdown(page))?;
    console::note(format_args!("reported on pull request {}", pull.number));

    let findings: Vec<&Finding> = comment
        .reports
        .iter()
        .flat_map(|report| &report.findings)
        .collect();
    // The comment shows the same fixes, so nothing is lost.
    if let Err(error) = suggest::post(&bot.repository, pull, &conversation.own_login, &findings) {
        console::note(format_args!("could not suggest changes: {error:#}"));
    }
    Ok(())
}
