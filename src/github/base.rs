//! The baseline and policy of the branch that a pull request is to be merged into.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::api::Repository;
use super::event::Event;
use super::variable;
use crate::config::gate_files::GateFiles;
use crate::util::git::Git;

/// Names a file that [`save`] wrote. The Action reads the base in a step of its own, so that the
/// build never sees a token.
const SAVED: &str = "REGGUARD_BASE_FILE";

type Saved = Result<Option<GateFiles>, String>;

/// The same files as in `gate_files`, at the base. `None` outside a pull request.
///
/// The base is the commit that the checkout builds on. The branch's tip can be older or newer,
/// which would put other people's changes down to this pull request.
pub fn read(root: &Path, gate_files: &GateFiles) -> Result<Option<GateFiles>> {
    if let Ok(path) = variable(SAVED) {
        return serde_json::from_slice::<Saved>(&fs_err::read(path)?)?.map_err(anyhow::Error::msg);
    }
    let event = Event::from_environment().ok();
    let Some(tip) = event.as_ref().and_then(Event::base_sha) else {
        return Ok(None);
    };
    let (git, head) = (Git::at(root), event.as_ref().and_then(Event::head_sha));
    if let Some(commit) = base_commit(&git, tip, head) {
        return with_files(gate_files, |path| file_at(&git, path, &commit)).map(Some);
    }
    ensure!(
        variable("GITHUB_TOKEN").is_ok(),
        "its commit is not in this checkout; set `fetch-depth: 2` on actions/checkout"
    );
    let repository = Repository::from_environment()?;
    let commit = match head {
        Some(head) if git.ask(&["rev-parse", "HEAD"]).is_ok_and(|at| at == head) => {
            repository.merge_base(tip, head)?
        }
        _ => {
            let parents = repository.commit(&variable("GITHUB_SHA")?)?.parents;
            let parents = Vec::from_iter(parents.into_iter().map(|parent| parent.sha));
            merged_into(&parents, head).unwrap_or(tip).to_owned()
        }
    };
    with_files(gate_files, |path| repository.file(path, &commit)).map(Some)
}

fn with_files(
    gate_files: &GateFiles,
    file: impl Fn(&str) -> Result<Option<String>>,
) -> Result<GateFiles> {
    let policy = match &gate_files.policy_path {
        Some(path) => file(path)?.unwrap_or_default(),
        None => gate_files.policy.clone(),
    };
    Ok(GateFiles {
        baseline: file(&gate_files.baseline_path)?,
        policy,
        ..gate_files.clone()
    })
}

/// Keeps what [`read`] gives, a failure too, for a later step.
pub fn save(root: &Path, gate_files: &GateFiles, to: &Path) -> Result<()> {
    let saved: Saved = read(root, gate_files).map_err(|error| format!("{error:#}"));
    Ok(fs_err::write(to, serde_json::to_vec(&saved)?)?)
}

/// The first parent, if these are the parents of the pull request's merge commit.
fn merged_into<'a>(parents: &'a [String], head: Option<&str>) -> Option<&'a str> {
    match parents {
        [base, second] if head == Some(second) => Some(base),
        _ => None,
    }
}

/// A commit names its parents even where a shallow clone has cut them off.
pub fn parents_of_head(git: &Git) -> Vec<String> {
    let object = git.ask(&["cat-file", "commit", "HEAD"]).unwrap_or_default();
    let header = object.lines().take_while(|line| !line.is_empty());
    let parents = header.filter_map(|line| line.strip_prefix("parent "));
    parents.map(str::to_owned).collect()
}

/// The base commit, if the checkout has it.
fn base_commit(git: &Git, tip: &str, head: Option<&str>) -> Option<String> {
    let commit = match merged_into(&parents_of_head(git), head) {
        Some(parent) => parent.to_owned(),
        None => git.ask(&["merge-base", "HEAD", tip]).ok()?,
    };
    git.ask(&["cat-file", "-e", &format!("{commit}^{{tree}}")])
        .ok()
        .map(|_| commit)
}

fn file_at(git: &Git, path: &str, commit: &str) -> Result<Option<String>> {
    let listed = git.ask(&["--literal-pathspecs", "ls-tree", commit, "--", path]);
    if listed
        .with_context(|| format!("{path} is not in the repository"))?
        .is_empty()
    {
        return Ok(None);
    }
    let text = git.run(&["cat-file", "blob", &format!("{commit}:./{path}")], "");
    Ok(Some(text.with_context(|| {
        format!("git cannot read {path} at {commit}")
    })?))
}
