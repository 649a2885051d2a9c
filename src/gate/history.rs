//! A baseline through its commits.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::baselines::{parse_baseline, read_baseline};
use crate::compare::history::{History, Revision};
use crate::config::workspace::Workspace;
use crate::util::console;
use crate::util::git::Git;

pub fn read(workspace: &Workspace, path: &Path) -> Result<History> {
    let (label, git) = (workspace.label(path), Git::at(&workspace.root));
    let commits = commits(&git, &label).with_context(|| {
        format!(
            "cannot list the commits of {label}; run this in a repository in which it is committed"
        )
    })?;
    ensure!(
        !commits.is_empty(),
        "no commit has {label}; commit it, or choose another baseline with --variant"
    );
    if git.ask(&["rev-parse", "--is-shallow-repository"])? == "true" {
        console::note("this clone lacks older commits; `git fetch --unshallow` gets them");
    }
    let mut history = History::default();
    for (revision, blob) in commits.into_iter().rev() {
        let text = git.run(&["cat-file", "blob", &blob], "");
        match text.and_then(|text| parse_baseline(text.trim_start_matches('\u{feff}'), &blob)) {
            Ok(baseline) => history.push(revision, baseline),
            Err(_) => console::note(format_args!(
                "commit {blob:.10} is left out, since its baseline cannot be read"
            )),
        }
    }
    match read_baseline(workspace, path) {
        Ok(baseline) => history.push(Revision::default(), baseline.unwrap_or_default()),
        Err(error) => console::note(format_args!("the working tree is left out: {error:#}")),
    }
    Ok(history)
}

/// The commits of this branch that changed the file, newest first, each with its `COMMIT:PATH`. A merged branch counts
/// as its merge, so that each version follows from the one before.
fn commits(git: &Git, path: &str) -> Result<Vec<(Revision, String)>> {
    let options = "log --no-show-signature --first-parent --diff-merges=first-parent --follow --diff-filter=d --name-status -z --format=%x00%x00%H%x00%cI%x00%s --";
    let pathspec = format!(":(literal){path}");
    let log = git.run(&Vec::from_iter(options.split(' ').chain([&*pathspec])), "")?;
    let mut fields = log.split('\0');
    let mut commits = Vec::new();
    while let Some(commit) = fields.find(|field| !field.trim().is_empty()) {
        let (date, subject, status, first) = fields.next_tuple().unwrap_or_default();
        let status = status.trim_start_matches('\n');
        let file = match status.starts_with(['R', 'C']) {
            true => fields.next().unwrap_or_default(),
            false => first,
        };
        let revision = Revision {
            commit: Some(commit.to_owned()),
            date: Some(date.to_owned()),
            subject: Some(subject.to_owned()),
            ..Revision::default()
        };
        commits.push((revision, format!("{commit}:{file}")));
        // Stop at a copy: its source is another variant's baseline.
        if status.starts_with('C') {
            break;
        }
    }
    Ok(commits)
}
