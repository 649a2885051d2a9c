//! The baseline and policy of the branch that a pull request is to be merged into.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::api::Repository;
use super::event::Event;
use super::terms::Terms;
use super::variable;

/// Names a file that [`save`] wrote. The Action reads the base in a step of its own, so that the
/// build never sees a token.
const SAVED: &str = "REGGUARD_BASE_FILE";

type Saved = Result<Option<Terms>, String>;

/// The same files as in `terms`, at the base. `None` outside a pull request.
pub fn read(root: &Path, terms: &Terms) -> Result<Option<Terms>> {
    if let Ok(path) = variable(SAVED) {
        return serde_json::from_slice::<Saved>(&fs_err::read(path)?)?.map_err(anyhow::Error::msg);
    }
    let event = Event::from_environment().ok();
    let Some((event, tip)) = event
        .as_ref()
        .and_then(|event| Some((event, event.base_sha()?)))
    else {
        return Ok(None);
    };
    let git = Git(root);
    let source: Box<dyn Source> = match git.base(event, tip) {
        Ok(commit)
            if git
                .run(&["cat-file", "-e", &format!("{commit}^{{tree}}")])
                .is_some() =>
        {
            Box::new(git)
        }
        _ if variable("GITHUB_TOKEN").is_ok() => Box::new(Repository::from_environment()?),
        _ => bail!("its commit is not in this checkout; set `fetch-depth: 2` on actions/checkout"),
    };
    let commit = source.base(event, tip)?;
    let policy = match &terms.policy_path {
        Some(path) => source.read(path, &commit)?.unwrap_or_default(),
        None => terms.policy.clone(),
    };
    Ok(Some(Terms {
        baseline: source.read(&terms.baseline_path, &commit)?,
        policy,
        ..terms.clone()
    }))
}

/// Keeps what [`read`] gives, a failure too, for a later step.
pub fn save(root: &Path, terms: &Terms, to: &Path) -> Result<()> {
    let saved: Saved = read(root, terms).map_err(|error| format!("{error:#}"));
    Ok(fs_err::write(to, serde_json::to_vec(&saved)?)?)
}

trait Source {
    /// The commit of the base branch that the measured commit builds on. The event's `tip` can be
    /// older or newer, which would put other people's changes down to this pull request.
    fn base(&self, event: &Event, tip: &str) -> Result<String>;
    fn read(&self, path: &str, commit: &str) -> Result<Option<String>>;
}

/// The first parent, if these are the parents of the pull request's merge commit.
fn merged_into(parents: &[&str], event: &Event) -> Option<String> {
    match parents {
        [base, head] if event.head_sha() == Some(head) => Some((*base).to_owned()),
        _ => None,
    }
}

struct Git<'a>(&'a Path);

impl Git<'_> {
    fn run(&self, args: &[&str]) -> Option<String> {
        // In a job's container, the checkout belongs to another user.
        let mut command = Command::new("git");
        command
            .arg("-c")
            .arg(format!("safe.directory={}", self.0.display()));
        let output = command
            .args(args)
            .current_dir(self.0)
            .env("GIT_TERMINAL_PROMPT", "0")
            .output()
            .ok()?;
        String::from_utf8(output.stdout)
            .ok()
            .filter(|_| output.status.success())
    }
}

impl Source for Git<'_> {
    fn base(&self, event: &Event, tip: &str) -> Result<String> {
        // The object names its parents even where a shallow clone lacks them.
        let object = self
            .run(&["cat-file", "commit", "HEAD"])
            .unwrap_or_default();
        let header = object.lines().take_while(|line| !line.is_empty());
        let parents: Vec<&str> = header
            .filter_map(|line| line.strip_prefix("parent "))
            .collect();
        merged_into(&parents, event)
            .or_else(|| Some(self.run(&["merge-base", "HEAD", tip])?.trim().to_owned()))
            .context("no common commit")
    }

    fn read(&self, path: &str, commit: &str) -> Result<Option<String>> {
        let listed = self.run(&["--literal-pathspecs", "ls-tree", commit, "--", path]);
        if listed
            .with_context(|| format!("{path} is not in the repository"))?
            .is_empty()
        {
            return Ok(None);
        }
        let text = self.run(&["cat-file", "blob", &format!("{commit}:./{path}")]);
        Ok(Some(text.with_context(|| {
            format!("git cannot read {path} at {commit}")
        })?))
    }
}

impl Source for Repository {
    fn base(&self, event: &Event, tip: &str) -> Result<String> {
        let commit = self.commit(&variable("GITHUB_SHA")?)?;
        let parents: Vec<&str> = commit.parents.iter().map(|parent| &*parent.sha).collect();
        Ok(merged_into(&parents, event).unwrap_or_else(|| tip.to_owned()))
    }

    fn read(&self, path: &str, commit: &str) -> Result<Option<String>> {
        self.file(path, commit)
    }
}
