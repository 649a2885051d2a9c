//! Whether a change edits the command that builds it. A parent that is built now gets that command too.

use std::path::Path;

use itertools::Itertools;

use super::invocation::Invocation;
use crate::build::NVCC_VARIABLES;
use crate::build::identity::build_files;
use crate::compare::change::Command;
use crate::gpu::file_type::FileType;
use crate::model::{Measurement, Text};
use crate::util::files;
use crate::util::git::Git;

/// Matches a line with a command's option.
const OPTION: &str = "(^|[[:space:]=\"'])--?[[:alpha:]]";

/// In the Action the workflow gives the command, so a change of only code and prose leaves it alone.
pub fn of_change(
    asked: &Invocation,
    commit: &str,
    built: &Measurement,
    is_of_action: bool,
) -> Command {
    let changes = Git::at(&asked.workspace.root).changes(commit);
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
            false => may_give_command(asked, commit, &edited).then_some(true),
        },
        flags: flags.unique().filter(is_spelled).map(Text::from).collect(),
    }
}

fn is_inert(path: &str) -> bool {
    FileType::of(path).is_some_and(FileType::is_code)
        || path.ends_with(".md")
        || path
            .split('/')
            .any(|part| part == ".regguard" || part == "README")
}

fn is_workflow(path: &str) -> bool {
    [".yml", ".yaml"].iter().any(|end| path.ends_with(end))
        && (path.starts_with(".github/")
            || path.starts_with(".gitlab")
            || Path::new(path).file_stem() == Some("action".as_ref()))
}

/// A workflow may, and any file that runs regguard. So may a script whose options changed, unless the build itself
/// reads that, since the parent's build then has its own.
fn may_give_command(asked: &Invocation, commit: &str, edited: &[&str]) -> bool {
    let root = &files::real(&asked.workspace.root);
    let git = Git::at(root);
    let runs_regguard = |path: &str| {
        git.blob(commit, path)
            .is_ok_and(|text| regex::bytes::regex!(r"(?is)regguard.*check").is_match(&text))
    };
    let has_other_options = || {
        let read = build_files(asked.request.build, &files::real(".".as_ref()), root);
        let changed = git.list(
            &[
                "diff",
                "-z",
                "--relative",
                "--name-only",
                "-G",
                OPTION,
                commit,
                "--",
            ],
            "",
        );
        changed.iter().any(|path| {
            edited.contains(&&**path)
                && FileType::of(path).is_none()
                && !read.contains(&root.join(path))
        })
    };
    edited
        .iter()
        .any(|path| is_workflow(path) || runs_regguard(path))
        || has_other_options()
}
