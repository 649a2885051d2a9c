//! `/regguard accept`: commits the figures that were reported.

use anyhow::{Context, Result, bail, ensure};

use super::collect::Collector;
use super::{Bot, DefaultBranch, replies};
use crate::compare::carry;
use crate::compare::shards::Variant;
use crate::compare::update::Changes;
use crate::config::baseline;
use crate::config::policy::Pattern;
use crate::github::api::{Comment, Pull};
use crate::github::command::Accept;
use crate::github::comments::{Conversation, Sticky};
use crate::github::commit::{self, CommitResult, File, NewCommit};
use crate::github::page_url;
use crate::model::Level;
use crate::report;
use crate::util::console;

/// A reason not to accept, in plain text. It is an answer and no failure of the bot.
#[derive(Debug)]
struct Declined(String);

impl std::fmt::Display for Declined {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Declined {}

macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        ensure!($condition, Declined(format!($($reason)+)))
    };
}

const MOVED: &str =
    "the branch has moved since the report. Wait for the new report, and accept that.";

pub fn run(
    bot: &Bot,
    conversation: &Conversation,
    command: &Comment,
    request: &Accept,
) -> Result<()> {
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
    let only: Result<Vec<_>> = request
        .globs
        .iter()
        .map(|glob| Pattern::new(glob))
        .collect();
    let only = only.map_err(|error| Declined(error.to_string()))?;
    let pull = bot.repository.pull(conversation.pull)?;
    let setup = bot.setup()?;
    let sticky = conversation.sticky(&setup.home)?;
    let sticky = sticky
        .ok_or_else(|| Declined("there is no report on this pull request to accept.".to_owned()))?;
    check_commit(bot, &pull, &sticky, command, request)?;

    let mut artifacts = bot.repository.artifacts(sticky.marker.run)?;
    artifacts.retain(|artifact| sticky.marker.artifacts.contains(&artifact.id));
    require!(
        artifacts.len() == sticky.marker.artifacts.len(),
        "the report's artifacts have expired or were replaced. Run the gate again, and accept the new report."
    );
    let variants = Collector::new(&bot.repository, &setup, artifacts).listed()?;
    let (files, changes) = baselines(bot, &setup, &pull, &variants, &only)?;
    require!(
        !files.is_empty() || !only.is_empty(),
        "the baseline holds these figures already."
    );
    require!(
        !files.is_empty(),
        "no kernel that changed matches `{}`.",
        request.globs.join("` or `")
    );

    let comment_url = page_url(&format!("pull/{}#issuecomment-{}", pull.number, command.id))?;
    let change = NewCommit {
        headline: format!("Accept register figures, as {login} asked"),
        body: replies::commit_body(login, &pull, &comment_url, &changes),
        files,
    };
    Ok(match commit::commit(&bot.repository, &pull, &change)? {
        CommitResult::Committed(sha) => {
            console::note(format_args!("committed {sha}"));
            (
                "rocket",
                replies::committed(&sha, &changes, &conversation.own_login),
            )
        }
        CommitResult::Refused(reason) => {
            console::note(format_args!("cannot write to the branch: {reason}"));
            (
                "eyes",
                replies::patch(
                    &reason,
                    &change.files,
                    &variants,
                    sticky.marker.run,
                    &bot.repository.name,
                    &request.globs,
                ),
            )
        }
        CommitResult::HeadMoved => bail!(Declined(MOVED.to_owned())),
    })
}

/// The head must be the commit that the writer saw reported.
fn check_commit(
    bot: &Bot,
    pull: &Pull,
    sticky: &Sticky,
    command: &Comment,
    request: &Accept,
) -> Result<()> {
    let head = &pull.head.sha;
    require!(pull.state == "open", "this pull request is closed.");
    require!(
        pull.is_from_fork() || pull.head.name != bot.default_branch,
        "this pull request's head is the default branch, to which the bot never commits."
    );
    require!(sticky.marker.head == *head, "{MOVED}");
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
    let (edited, asked) = (&sticky.comment.updated_at, &command.created_at);
    require!(
        edited < asked || (edited == asked && is_named),
        "the report changed after you commented. Read it again, and repeat the command."
    );
    Ok(())
}

/// The files to write, and what changes in them, a line each.
fn baselines(
    bot: &Bot,
    setup: &DefaultBranch,
    pull: &Pull,
    variants: &[Variant],
    only: &[Pattern],
) -> Result<(Vec<File>, Vec<String>)> {
    let (mut files, mut changes) = (Vec::new(), Vec::new());
    for Variant {
        report, measured, ..
    } in variants
    {
        let name = &report.variant;
        let Some((measurement, gate_files)) = measured else {
            let cause = report
                .diagnostics
                .iter()
                .find(|diagnostic| diagnostic.level == Level::Error);
            bail!(Declined(format!(
                "the variant `{name}` was not measured. {}",
                cause.map_or("", |cause| &cause.message)
            )));
        };
        let change = report
            .diagnostics
            .iter()
            .find(|found| found.level == Level::Error);
        if let Some(change) = change.filter(|_| gate_files.partial || !only.is_empty()) {
            bail!(Declined(format!(
                "only a whole build, accepted whole, can record this. {}",
                change.message
            )));
        }
        let path = setup.baseline_path(name);
        require!(
            gate_files.baseline_path == path,
            "the gate used `{}`, but the bot writes only `{path}`. Give both the same `working-directory`.",
            gate_files.baseline_path
        );
        let old = bot.repository.file(&path, &pull.head.sha)?;
        let accepted =
            carry::accept(gate_files, measurement, only, old.as_deref()).map_err(|error| {
                Declined(format!(
                    "{error:#}. Update this branch from its base, and accept the new report."
                ))
            })?;
        if let Some(accepted) = accepted {
            let prefix = if variants.len() > 1 {
                format!("{name}: ")
            } else {
                String::new()
            };
            changes.extend(
                report::changes::lines(&Changes::between(&accepted.before, &accepted.after))
                    .into_iter()
                    .map(|line| format!("{prefix}{line}")),
            );
            let comments = old.iter().flat_map(|text| baseline::comments(text));
            changes
                .extend(comments.map(|comment| format!("{prefix}dropped the comment: {comment}")));
            files.push(File {
                path,
                old,
                new: baseline::print(&accepted.after),
            });
        }
    }
    Ok((files, changes))
}
