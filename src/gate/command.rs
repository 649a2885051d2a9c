//! Whether a change edits the command that builds it. A parent that is built now gets that command too.

use std::path::Path;

use itertools::Itertools;
use regex::bytes::{Regex, regex};

use super::invocation::Invocation;
use crate::build::NVCC_VARIABLES;
use crate::compare::change::Command;
use crate::gpu::file_type::FileType;
use crate::model::{Measurement, Text};
use crate::util::git::Git;

/// Matches a line that is neither empty nor a comment.
const STATEMENT: &str = "^[[:space:]]*[^#[:space:]]";

/// In the Action the workflow gives the command, so a change of only code and prose leaves it alone.
pub fn of_change(
    asked: &Invocation,
    commit: &str,
    built: &Measurement,
    is_of_action: bool,
) -> Command {
    let git = Git::at(&asked.workspace.root);
    let changes = git.changes(commit);
    let paths = changes
        .iter()
        .flatten()
        .filter_map(|change| change.old.as_deref());
    let edited = Vec::from_iter(paths.filter(|path| !is_inert(path)));
    let variables = NVCC_VARIABLES.into_iter().flat_map(std::env::var_os);
    let text = (asked.request.build.iter().cloned().chain(variables))
        .map(|word| word.display().to_string())
        .join(" ");
    let flags = built
        .flags
        .values()
        .flatten()
        .flat_map(|flags| flags.split_whitespace());
    let is_spelled = |flag: &&str| flag.split(['=', ',']).all(|part| text.contains(part));
    Command {
        is_edited: match edited.is_empty() {
            true => (is_of_action && changes.is_some()).then_some(false),
            false => may_give_command(&git, commit, &edited).then_some(true),
        },
        flags: flags.unique().filter(is_spelled).map(Text::from).collect(),
    }
}

fn is_inert(path: &str) -> bool {
    FileType::of(path).is_some_and(FileType::is_code) || is_prose(path)
}

/// Whether no build reads it.
pub fn is_prose(path: &str) -> bool {
    [".md", ".rst"].iter().any(|end| path.ends_with(end))
        || path
            .split('/')
            .any(|part| part == ".regguard" || part == "README")
}

fn is_workflow(path: &str) -> bool {
    [".yml", ".yaml"].iter().any(|end| path.ends_with(end))
        && (path.starts_with(".github/workflows/")
            || path.starts_with(".gitlab")
            || Path::new(path).file_stem() == Some("action".as_ref()))
}

fn runs_gate(text: &[u8]) -> bool {
    regex!(r"(?mi-u)^[^#\n]*(regguard[^[:alnum:]\n]+(-C[^[:alnum:]\n]+[^ \n]+ +)?[^[:alnum:]\n]*check|uses:.*regguard)").is_match(text)
}

/// A workflow may, an `.env` file, a file that runs the gate, and a file whose text such a one takes in.
fn may_give_command(git: &Git, commit: &str, edited: &[&str]) -> bool {
    let found = git.list(&["grep", "-lzIiF", "-e", "regguard", commit], "");
    let runners = found
        .iter()
        .filter_map(|found| Some(found.split_once(':')?.1));
    let runners = Vec::from_iter(runners.filter(|path| {
        !is_inert(path) && git.blob(commit, path).is_ok_and(|text| runs_gate(&text))
    }));
    let text = Vec::from_iter(
        runners
            .iter()
            .flat_map(|path| git.blob(commit, path))
            .flatten(),
    );
    let is_taken_in = |path: &str| {
        let name = regex::escape(path.rsplit('/').next().unwrap_or(path));
        let line =
            format!(r"(?m)(?:\b(?:source|cat|include)|(?:^|[\s;&])\.|<|-file)[ =]+\S*{name}");
        Regex::new(&line).is_ok_and(|line| line.is_match(&text))
    };
    let changed = git.list(
        &[
            "diff",
            "-z",
            "--relative",
            "--no-renames",
            "--name-only",
            "-G",
            STATEMENT,
            commit,
            "--",
        ],
        "",
    );
    let mut changed = changed
        .iter()
        .map(|path| &**path)
        .filter(|path| edited.contains(path));
    changed.any(|path| {
        is_workflow(path) || path.ends_with(".env") || runners.contains(&path) || is_taken_in(path)
    })
}
