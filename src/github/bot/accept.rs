//! `/regguard accept`: commits the figures that were reported, for every project at once.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::plan::{Declined, Plan, require};
use super::setup::Setup;
use super::{Bot, collect, ignore, replies};
use crate::config::policy::Pattern;
use crate::github::api::{Comment, Pull};
use crate::github::artifact::MOST_EXPANDED;
use crate::github::command::Accept;
use crate::github::comments::{Conversation, Marker, Sticky};
use crate::github::commit::{self, CommitResult, NewCommit};
use crate::github::{by_hand, page_url};
use crate::util::console;

const MOVED: &str =
    "the branch has moved since the report. Wait for the new report, and accept that.";

pub fn run(
    bot: &Bot,
    conversation: &Conversation,
    command: &Comment,
    request: &Accept,
) -> Result<()> {
    // A job may have a step for each project, and the first answers for all.
    if conversation
        .replies(command)?
        .iter()
        .any(|reply| !reply.starts_with(replies::FAILED))
    {
        return ignore("the command has been answered");
    }
    match accept(bot, conversation, command, request) {
        Ok((reaction, reply)) => {
            conversation.react(command, reaction);
            conversation.reply(command, &reply)
        }
        Err(error) if error.is::<Declined>() => {
            console::note(format_args!("not accepted: {error}"));
            conversation.react(command, "confused");
            conversation.reply(command, &replies::declined(&error.to_string()))
        }
        Err(error) => {
            // Whoever asked does not watch this job. Its failure is reported either way.
            let _ = conversation.reply(command, &replies::failed(&format!("{error:#}")));
            Err(error)
        }
    }
}

/// The reaction and the reply.
fn accept(
    bot: &Bot,
    conversation: &Conversation,
    command: &Comment,
    request: &Accept,
) -> Result<(&'static str, String)> {
    let login = &command
        .user
        .as_ref()
        .context("the comment has no author")?
        .login;
    require!(
        bot.repository.can_write(login)?,
        "only people with write access to this repository can accept figures."
    );
    let only = request.globs.iter().map(|glob| Pattern::new(glob));
    let only: Vec<_> = only
        .try_collect()
        .map_err(|error| Declined(error.to_string()))?;
    let pull = bot.repository.pull(conversation.pull)?;
    require!(pull.state == "open", "this pull request is closed.");
    let stickies = reports(conversation, &pull.head.sha)?;
    check_commit(&pull, &stickies, command, request)?;

    // One project that cannot be accepted does not hold up the others.
    let (mut plan, mut scripts) = (Plan::default(), Vec::new());
    for Sticky { marker, .. } in &stickies {
        match plan_for(bot, &pull, marker, &only) {
            Ok(part) => {
                let script = by_hand::script(&bot.repository.name, &marker.runs(), &part.updates);
                scripts.extend((!part.files.is_empty()).then_some(script));
                plan.append(part);
            }
            Err(error) if error.is::<Declined>() && stickies.len() > 1 => {
                let project = marker.home.strip_suffix('/').unwrap_or(".");
                plan.left_out.push(format!("in `{project}`, {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    check_globs(&plan, &request.globs)?;

    let comment_url = page_url(&format!("pull/{}#issuecomment-{}", pull.number, command.id))?;
    let change = NewCommit {
        headline: format!("Accept register figures, as {login} asked"),
        body: replies::commit_body(
            &plan.changes,
            &pull.head.sha,
            &format!("Accepted by {login} in {comment_url}"),
        ),
        files: &plan.files,
    };
    let remarks = replies::remarks(&plan);
    Ok(match commit::commit(&bot.repository, &pull, &change)? {
        CommitResult::Committed(sha) => {
            console::note(format_args!("committed {sha}"));
            (
                "rocket",
                replies::committed(&sha, &plan.changes, &remarks, &conversation.own_login),
            )
        }
        CommitResult::Refused(reason) => {
            console::note(format_args!("cannot write to the branch: {reason}"));
            (
                "eyes",
                replies::patch(&reason, &plan.files, &scripts.join(" &&\n"), &remarks),
            )
        }
        CommitResult::HeadMoved => bail!(Declined(MOVED.to_owned())),
    })
}

/// The bot's reports, of which there is at least one.
fn reports(conversation: &Conversation, head: &str) -> Result<Vec<Sticky>> {
    let (own, mut others) = conversation.stickies()?;
    let is_current = |sticky: &Sticky| sticky.marker.head == head;
    others.retain(|other| own.is_empty() || is_current(other));
    if let Some(author) = others.iter().find_map(|other| other.comment.user.as_ref()) {
        require!(
            own.iter().any(is_current),
            "this commit has no report by `{}`, as whom this job acts, but there is one by `{}`. If that is the bot too, \
             give both of its jobs the same `token`, and run the gate again.",
            conversation.own_login,
            author.login
        );
    }
    require!(
        !own.is_empty(),
        "there is no report on this pull request to accept. A clean one gets none. If the gate is still running, wait \
         for it; if the report was deleted, run the gate again to get a new one."
    );
    Ok(own)
}

/// The head must be the commit that the writer saw reported.
fn check_commit(
    pull: &Pull,
    stickies: &[Sticky],
    command: &Comment,
    request: &Accept,
) -> Result<()> {
    let head = &pull.head.sha;
    let current = stickies.iter().filter(|sticky| sticky.marker.head == *head);
    let Some(edited) = current.map(|sticky| &sticky.comment.updated_at).max() else {
        bail!(Declined(MOVED.to_owned()));
    };
    if let Some(sha) = &request.sha {
        require!(
            head.starts_with(sha),
            "`{sha}` is not the commit that was reported. Read the report, and use the command in it."
        );
    }
    let is_named = request.sha.as_ref() == Some(head);
    require!(
        is_named || !pull.is_from_fork(),
        "for a fork, name the whole commit: `/regguard accept {head}`"
    );
    // Times are whole seconds.
    let asked = &command.created_at;
    require!(
        edited < asked || (edited == asked && is_named),
        "the report changed after you commented. Read it again, and repeat the command."
    );
    Ok(())
}

/// From exactly the artifacts that were reported.
fn plan_for(bot: &Bot, pull: &Pull, marker: &Marker, only: &[Pattern]) -> Result<Plan> {
    require!(marker.head == pull.head.sha, "{MOVED}");
    let base = &pull.base.name;
    require!(
        marker.is_against(base),
        "the report is from before the base became `{base}`. Close and reopen this pull request, and accept the new report."
    );
    let mut setup = Setup::own(bot, base)?;
    if setup.home != marker.home {
        setup = Setup::around(bot, base, &marker.home, marker.policy.clone())?;
        require!(
            setup.home == marker.home && setup.exists,
            "`{base}` has no `{}.regguard`, so the bot writes no baseline there.",
            marker.home
        );
    }
    let (mut uploads, mut allowance) = (Vec::new(), MOST_EXPANDED);
    for run in marker.runs() {
        let mut artifacts = bot.repository.artifacts(run)?;
        artifacts.retain(|artifact| marker.artifacts.contains(&artifact.id));
        uploads.extend(collect::download(&bot.repository, &setup, artifacts, &mut allowance)?.own);
    }
    require!(
        uploads.len() == marker.artifacts.len(),
        "the report's artifacts have expired or were replaced. Run the gate again, and accept the new report."
    );
    let absent = |artifact: &str| {
        format!("The report has no `{artifact}`. Run the gate again, and accept the new report.")
    };
    let variants = collect::sort(&setup, uploads, absent).variants;
    let mut plan = Plan::for_pull(bot, &setup, pull, &variants, only)?;
    let unlisted = |name| {
        format!(
            "the variant `{name}` still fails. `{base}` does not list it, so run the `regguard update` in its job's summary."
        )
    };
    plan.left_out.extend(marker.unlisted.iter().map(unlisted));
    Ok(plan)
}

/// A word that is no kernel may be prose, as in `accept all except scan`, so nothing is guessed.
fn check_globs(plan: &Plan, globs: &[String]) -> Result<()> {
    let left_out = plan.left_out.join(" Also, ");
    require!(!plan.files.is_empty() || left_out.is_empty(), "{left_out}");
    let is_unmatched = |glob: &&String| plan.files.is_empty() || !plan.matched.contains(glob);
    let unmatched = globs.iter().filter(is_unmatched).dedup().collect_vec();
    let also = if left_out.is_empty() {
        String::new()
    } else {
        format!(" Also, {left_out}")
    };
    require!(
        unmatched.is_empty(),
        "no kernel that changed matches `{}`. Every word after `accept` must name a kernel; put remarks on the next line.{also}",
        unmatched.iter().join("` or `")
    );
    let failing = plan
        .still_failing
        .first()
        .map(|error| format!(" Only the code or the policy can end `{error}`."));
    require!(
        !plan.files.is_empty(),
        "the baseline holds these figures already.{}",
        failing.unwrap_or_default()
    );
    Ok(())
}
