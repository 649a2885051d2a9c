//! The bot: reports a finished run of the gate, answers a comment, or proposes a new baseline.

mod accept;
mod collect;
mod plan;
mod propose;
mod replies;
mod report;
mod runs;
mod setup;

use anyhow::{Result, bail};

use super::api::Repository;
use super::command::Command;
use super::comments::Conversation;
use super::event::Event;
use crate::util::console;

pub struct Options<'a> {
    /// Where the gate runs.
    pub working_directory: &'a str,
    /// The policy that the gate names.
    pub policy: Option<&'a str>,
    /// Whether a failure on the default branch gets a pull request.
    pub propose: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let event = Event::from_environment()?;
    match &*event.name {
        "workflow_run" => match event.completed_run()? {
            Some(run) if report::is_wanted(&run) => report::run(&Bot::new(options, &event)?, &run),
            Some(run) if options.propose => propose::run(&Bot::new(options, &event)?, &run),
            _ => ignore("this is no finished run for a pull request"),
        },
        "issue_comment" => answer(options, &event),
        other => bail!(
            "the bot handles `workflow_run` and `issue_comment`, not `{other}`; check the workflow's `on`"
        ),
    }
}

fn ignore(reason: &str) -> Result<()> {
    console::note(format_args!("nothing to do: {reason}"));
    Ok(())
}

fn answer(options: &Options, event: &Event) -> Result<()> {
    let Some((pull, comment)) = event.new_comment()? else {
        return ignore("this is no new comment on a pull request");
    };
    let Some(command) = Command::parse(&comment.body) else {
        return ignore("the comment is no command");
    };
    let bot = Bot::new(options, event)?;
    let conversation = Conversation::open(&bot.repository, pull)?;
    let help = |lead: &str| conversation.reply(&comment, &format!("{lead}{}", replies::HELP));
    match command {
        Command::Help => help(""),
        Command::Unknown => help("That is no command, so nothing was done.\n\n"),
        Command::Unreadable => help("A quote is left open.\n\n"),
        Command::Accept(request) => accept::run(&bot, &conversation, &comment, &request),
    }
}

struct Bot<'a> {
    options: &'a Options<'a>,
    repository: Repository,
    default_branch: &'a str,
}

impl<'a> Bot<'a> {
    fn new(options: &'a Options<'a>, event: &'a Event) -> Result<Self> {
        Ok(Self {
            options,
            repository: Repository::from_environment()?,
            default_branch: event.default_branch()?,
        })
    }
}
