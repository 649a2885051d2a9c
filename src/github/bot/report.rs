//! Puts the gate's runs of a commit on its pull requests.

use std::collections::BTreeSet;

use anyhow::Result;

use super::plan::{Declined, Plan};
use super::runs::{Absence, Runs};
use super::setup::Setup;
use super::{Bot, ignore};
use crate::compare::shards::Variant;
use crate::github::api::{Pull, WorkflowRun};
use crate::github::comments::{self, Conversation, Marker};
use crate::github::{page_url, suggest};
use crate::model::{Finding, Level, Report, Verdict};
use crate::report::comment::{Comment, Offer};
use crate::util::console;

pub fn is_wanted(run: &WorkflowRun) -> bool {
    run.event == "pull_request" && run.is_finished() && !run.awaits_approval()
}

pub fn run(bot: &Bot, run: &WorkflowRun) -> Result<()> {
    let pulls = pulls(bot, run)?;
    if pulls.is_empty() {
        return ignore("no open pull request has the run's commit as its head");
    }
    let runs = Runs::beside(bot, run, pulls.len() == 1)?;
    // A fault in one base branch's policy must not cost the other pull requests their reports.
    let results = pulls.iter().map(|pull| report(bot, &runs, pull));
    results.fold(Ok(()), Result::and)
}

/// Found through the API: an artifact could name any pull request.
fn pulls(bot: &Bot, run: &WorkflowRun) -> Result<Vec<Pull>> {
    let (Some(from), Some(branch)) = (&run.head_repository, &run.head_branch) else {
        return Ok(Vec::new());
    };
    let mut pulls = bot.repository.pulls("open", &from.full_name, branch)?;
    pulls.retain(|pull| {
        pull.head.repository_id() == Some(from.id)
            && pull.head.name == *branch
            && pull.head.sha == run.head_sha
    });
    Ok(pulls)
}

fn report(bot: &Bot, runs: &Runs, pull: &Pull) -> Result<()> {
    let (branch, head) = (&pull.base.name, &pull.head.sha);
    let setup = Setup::own(bot, branch)?;
    let Some(gathered) = runs.gather(&setup)? else {
        return ignore(&format!(
            "no run measured this commit against {branch} in a workflow that is on that branch or the default one"
        ));
    };
    let (collected, absence) = (gathered.collected, gathered.absence);
    let failed = collected
        .unlisted
        .iter()
        .filter(|report| report.verdict != Verdict::Pass);
    let unlisted = BTreeSet::from_iter(failed.map(|report| report.variant.clone()));
    let marker = Marker {
        head: head.clone(),
        run: gathered.runs[0],
        artifacts: collected.used,
        home: setup.home.clone(),
        base: Some(branch.clone()),
        other_runs: gathered.runs[1..].to_vec(),
        policy: setup.policy.clone(),
        unlisted: Vec::from_iter(unlisted),
        incomplete: absence.is_some(),
    };
    let conversation = Conversation::open(&bot.repository, pull.number)?;
    let earlier = conversation.sticky(&marker.home)?;
    let good = earlier.as_ref().map(|earlier| &earlier.marker);
    if let Some(good) =
        good.filter(|good| good.head == *head && good.is_against(branch) && !good.incomplete)
    {
        let mut findings = collected
            .variants
            .iter()
            .flat_map(|variant| &variant.report.findings);
        let is_other_run = !good.runs().contains(&marker.run);
        let is_news = (absence == Some(Absence::Unexplained) && runs.trigger.has_failed())
            || (is_other_run && findings.any(|finding| finding.level == Level::Error));
        if absence.is_some() && !is_news {
            return ignore(
                "a job was cancelled, skipped or is still going, so the earlier report of this commit stays",
            );
        }
        if good.run > marker.run && !runs.has(good.run) {
            return ignore("a later run has reported on this commit");
        }
    }

    let offer = offer(bot, &setup, pull, &collected.variants)?;
    let listed = collected.variants.into_iter().map(|variant| variant.report);
    let reports: Vec<Report> = listed.chain(collected.unlisted).collect();
    let comment = Comment {
        project: setup.name(),
        reports: &reports,
        head,
        run_url: &page_url(&format!("actions/runs/{}", marker.run))?,
        absence: absence.map(Absence::headline),
        offer,
    };
    if earlier.is_none() {
        match absence {
            None if comment.is_clean() => return ignore("the pull request is clean"),
            Some(absence @ (Absence::Skipped | Absence::Waiting))
                if !gathered.has_failed && comment.is_clean_so_far() =>
            {
                return ignore(absence.headline());
            }
            _ => {}
        }
    }
    let text = comments::markdown(&comment, &marker.print())?;
    conversation.publish(earlier.as_ref(), &marker, &text)?;
    console::note(format_args!("reported on pull request {}", pull.number));

    let findings: Vec<&Finding> = reports.iter().flat_map(|report| &report.findings).collect();
    // The comment shows the same fixes, so nothing is lost.
    if let Err(error) = suggest::post(&bot.repository, pull, &conversation.own_login, &findings) {
        console::note(format_args!("could not suggest changes: {error:#}"));
    }
    Ok(())
}

/// Tries the accept without its commit.
fn offer(bot: &Bot, setup: &Setup, pull: &Pull, variants: &[Variant]) -> Result<Offer> {
    if variants.iter().any(|variant| variant.measured.is_none()) {
        return Ok(Offer::Incomplete);
    }
    let is_wanted =
        |Variant { report, .. }: &Variant| report.is_open() && report.has_something_to_accept(true);
    if !variants.iter().any(is_wanted) {
        return Ok(Offer::Nothing);
    }
    Ok(match Plan::for_pull(bot, setup, pull, variants, &[]) {
        Ok(plan) if plan.files.is_empty() => Offer::Nothing,
        Ok(_) => Offer::Accept,
        Err(error) => Offer::Declined(error.downcast::<Declined>()?.0),
    })
}
