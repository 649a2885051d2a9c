//! The baseline and policy of the branch that a pull request is to be merged into.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::api::Repository;
use super::commit::with_token;
use super::event::Event;
use super::variable;
use crate::config::gate_files::GateFiles;
use crate::source::MOST_COMMITS;
use crate::util::console;
use crate::util::git::Git;

/// Names a file that [`save`] wrote. The Action reads the base in a step of its own, so that the
/// build never sees a token.
const SAVED: &str = "REGGUARD_BASE_FILE";

/// The commits that wrote the baseline, where a shallow checkout cannot say.
const BASELINE_COMMITS: &str = "REGGUARD_BASELINE_COMMITS";

type Saved = Result<Option<BaseCommit>, String>;

#[derive(serde::Serialize, serde::Deserialize)]
pub struct BaseCommit {
    pub commit: String,
    pub files: GateFiles,
}

/// What the Action found for a pull request or a merge queue, unless `asked` names another commit than their base.
pub fn of_action(asked: Option<&str>) -> Option<BaseCommit> {
    let saved: Saved = serde_json::from_slice(&std::fs::read(variable(SAVED).ok()?).ok()?).ok()?;
    let event = Event::from_environment().ok()?;
    let is_base = |name: &str| {
        [event.base_sha(), event.base_branch()]
            .contains(&Some(name.strip_prefix("origin/").unwrap_or(name)))
    };
    saved.ok().flatten().filter(|_| asked.is_none_or(is_base))
}

/// The same files as in `gate_files`, at a commit that the checkout has. A file outside the repository has no past.
pub fn files_at(root: &Path, gate_files: &GateFiles, commit: &str) -> Result<GateFiles> {
    with_files(gate_files, |path| {
        match Path::new(path).is_relative() && !path.starts_with("..") {
            true => file_at(&Git::at(root), path, commit),
            false => Ok((path != gate_files.baseline_path).then(|| gate_files.policy.clone())),
        }
    })
}

/// The same files as in `gate_files`, at the base. `None` outside a pull request.
///
/// The base is the commit that the checkout builds on. The branch's tip can be older or newer,
/// which would put other people's changes down to this pull request.
pub fn read(root: &Path, gate_files: &GateFiles) -> Result<Option<BaseCommit>> {
    if let Ok(path) = variable(SAVED) {
        return serde_json::from_slice::<Saved>(&fs_err::read(path)?)?.map_err(anyhow::Error::msg);
    }
    let event = Event::from_environment().ok();
    let Some(tip) = event.as_ref().and_then(Event::base_sha) else {
        return Ok(None);
    };
    let (git, head) = (Git::at(root), event.as_ref().and_then(Event::head_sha));
    if let Some(commit) = base_commit(&git, tip, head) {
        let files = with_files(gate_files, |path| file_at(&git, path, &commit))?;
        return Ok(Some(BaseCommit { commit, files }));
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
    let files = with_files(gate_files, |path| repository.file(path, &commit))?;
    Ok(Some(BaseCommit { commit, files }))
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

/// Keeps what [`read`] gives, a failure too, for a later step, and fetches that commit. Returns it.
pub fn save(root: &Path, gate_files: &GateFiles, to: &Path) -> Result<Option<String>> {
    let saved: Saved = read(root, gate_files).map_err(|error| format!("{error:#}"));
    fs_err::write(to, serde_json::to_vec(&saved)?)?;
    let commit = saved.ok().flatten().map(|base| base.commit);
    if let Err(error) = fetch(root, commit.as_slice()) {
        console::note(format_args!("the base commit was not fetched: {error:#}"));
    }
    Ok(commit)
}

/// Fetches the latest commits that wrote the baseline, unless the checkout shows which those are.
pub fn fetch_baselines(root: &Path, gate_files: &GateFiles) -> Result<()> {
    let (git, path) = (Git::at(root), &gate_files.baseline_path);
    if gate_files.baseline.is_some() && git.last_change("HEAD", path).is_none() {
        let head = git.ask(&["rev-parse", "HEAD"])?;
        let found = Repository::from_environment()?.last_changes(path, &head, MOST_COMMITS)?;
        fetch(root, &found)?;
        super::step::set_output("baseline-commits", &found.join(" "))?;
    }
    Ok(())
}

pub fn baseline_commits() -> Vec<String> {
    Vec::from_iter(
        variable(BASELINE_COMMITS)
            .unwrap_or_default()
            .split_whitespace()
            .map(str::to_owned),
    )
}

fn fetch(root: &Path, commits: &[String]) -> Result<()> {
    let lacking = Vec::from_iter(
        commits
            .iter()
            .map(String::as_str)
            .filter(|commit| !Git::at(root).has(commit)),
    );
    if !lacking.is_empty() {
        let url = format!(
            "{}/{}.git",
            variable("GITHUB_SERVER_URL")?,
            variable("GITHUB_REPOSITORY")?
        );
        let git = with_token(Git::at(root), variable("GITHUB_TOKEN")?.trim());
        let fetch = [
            "fetch",
            "--quiet",
            "--depth=1",
            "--no-tags",
            "--no-recurse-submodules",
            &url,
        ];
        git.ask(&[&fetch[..], &lacking].concat())?;
    }
    Ok(())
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
    git.has(&commit).then_some(commit)
}

fn file_at(git: &Git, path: &str, commit: &str) -> Result<Option<String>> {
    let listed = git.ask(&["--literal-pathspecs", "ls-tree", commit, "--", path]);
    if listed
        .with_context(|| format!("{path} is not in the repository"))?
        .is_empty()
    {
        return Ok(None);
    }
    let text = git
        .blob(commit, path)
        .and_then(|bytes| Ok(String::from_utf8(bytes)?));
    text.map(Some)
        .with_context(|| format!("git cannot read {path} at {commit}"))
}
