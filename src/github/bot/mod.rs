//! The bot: reports a finished run of the gate, or answers a comment.

mod accept;
mod collect;
mod replies;
mod report;

use anyhow::{Context, Result, bail};

use super::api::Repository;
use super::command::Command;
use super::comments::Conversation;
use super::event::Event;
use crate::config::policy::Policy;
use crate::config::workspace::POLICY_PATH;
use crate::util::console;

/// Where the gate runs, and the policy that it names.
pub struct Project<'a> {
    pub working_directory: &'a str,
    pub policy: Option<&'a str>,
}

pub fn run(project: &Project) -> Result<()> {
    let event = Event::from_environment()?;
    match &*event.name {
        "workflow_run" => match event.completed_run()?.filter(report::is_wanted) {
            Some(run) => report::run(&Bot::new(project, &event)?, &run),
            None => ignore("this is no finished run for a pull request"),
        },
        "issue_comment" => answer(project, &event),
        other => bail!(
            "the bot handles `workflow_run` and `issue_comment`, not `{other}`; check the workflow's `on`"
        ),
    }
}

fn ignore(reason: &str) -> Result<()> {
    console::note(format_args!("nothing to do: {reason}"));
    Ok(())
}

fn answer(project: &Project, event: &Event) -> Result<()> {
    let Some((pull, comment)) = event.new_comment()? else {
        return ignore("this is no new comment on a pull request");
    };
    let Some(command) = Command::parse(&comment.body) else {
        return ignore("the comment is no command");
    };
    let bot = Bot::new(project, event)?;
    let conversation = Conversation::open(&bot.repository, pull)?;
    match command {
        Command::Help => conversation.reply(&comment, replies::HELP),
        Command::Unreadable => conversation.reply(
            &comment,
            &format!("A quote is left open.\n\n{}", replies::HELP),
        ),
        Command::Accept(request) => accept::run(&bot, &conversation, &comment, &request),
    }
}

struct Bot<'a> {
    project: &'a Project<'a>,
    repository: Repository,
    default_branch: &'a str,
}

/// What the default branch says about the gate. A pull request cannot change it.
struct DefaultBranch {
    /// The folder that holds `.regguard`: empty, or ending in a slash.
    home: String,
    policy: Policy,
}

impl DefaultBranch {
    fn baseline_path(&self, variant: &str) -> String {
        format!("{}{}", self.home, crate::config::baseline::path_of(variant))
    }
}

impl<'a> Bot<'a> {
    fn new(project: &'a Project<'a>, event: &'a Event) -> Result<Self> {
        Ok(Self {
            project,
            repository: Repository::from_environment()?,
            default_branch: event.default_branch()?,
        })
    }

    fn setup(&self) -> Result<DefaultBranch> {
        let folder = steps(self.project.working_directory)?;
        let mut home = String::new();
        for depth in (1..=folder.len()).rev() {
            let candidate = folder[..depth].join("/") + "/";
            if self
                .repository
                .has(&format!("{candidate}.regguard"), self.default_branch)?
            {
                home = candidate;
                break;
            }
        }
        let read = |path: &str| self.repository.file(path, self.default_branch);
        let policy = match self.project.policy.filter(|name| !name.is_empty()) {
            None => {
                let path = format!("{home}{POLICY_PATH}");
                Policy::parse(&read(&path)?.unwrap_or_default(), &path)?
            }
            Some(name) if let Some(preset) = Policy::preset(name) => preset,
            Some(name) => {
                let path = steps(&format!("{}/{name}", self.project.working_directory))?.join("/");
                Policy::parse(
                    &read(&path)?
                        .with_context(|| format!("{path} is not on the default branch"))?,
                    &path,
                )?
            }
        };
        Ok(DefaultBranch { home, policy })
    }
}

/// The folders that a path from the repository's root leads through.
fn steps(path: &str) -> Result<Vec<&str>> {
    let mut steps = Vec::new();
    for step in path.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => drop(
                steps
                    .pop()
                    .with_context(|| format!("{path} leads out of the repository"))?,
            ),
            _ => steps.push(step),
        }
    }
    Ok(steps)
}
