//! The calls that regguard makes on one repository, and the parts of their replies that it reads.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::exchange::{Refusal, optional};
use super::variable;
use crate::report::markup::url_path;

/// Whom a workflow's own token acts as.
pub const WORKFLOW_LOGIN: &str = "github-actions[bot]";

#[derive(Clone, Debug, Deserialize)]
pub struct User {
    pub login: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct RepositoryId {
    pub id: u64,
    pub full_name: String,
}

#[derive(Debug, Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub sha: String,
    /// `None` once a fork is deleted.
    pub repo: Option<RepositoryId>,
}

impl Branch {
    pub fn repository_id(&self) -> Option<u64> {
        self.repo.as_ref().map(|repository| repository.id)
    }
}

#[derive(Debug, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub state: String,
    pub merged_at: Option<String>,
    pub body: Option<String>,
    pub head: Branch,
    pub base: Branch,
    /// Absent from lists.
    #[serde(default)]
    pub maintainer_can_modify: bool,
}

impl Pull {
    pub fn is_from_fork(&self) -> bool {
        self.head.repository_id() != self.base.repository_id()
    }
}

/// A comment on the conversation or on a line. Times are RFC 3339 in UTC, so they sort as text.
#[derive(Clone, Debug, Deserialize)]
pub struct Comment {
    pub id: u64,
    #[serde(default)]
    pub body: String,
    /// `None` once an account is deleted.
    pub user: Option<User>,
    pub created_at: String,
    pub updated_at: String,
}

impl Comment {
    pub fn is_by(&self, login: &str) -> bool {
        self.user.as_ref().is_some_and(|user| user.login == login)
    }
}

#[derive(Debug, Deserialize)]
pub struct WorkflowRun {
    pub id: u64,
    pub event: String,
    path: String,
    conclusion: Option<String>,
    /// Of its latest attempt.
    pub run_started_at: Option<String>,
    pub head_sha: String,
    pub head_branch: Option<String>,
    pub head_repository: Option<RepositoryId>,
    referenced_workflows: Option<Vec<CalledWorkflow>>,
}

#[derive(Debug, Deserialize)]
struct CalledWorkflow {
    /// `owner/name/.github/workflows/file.yml@ref`
    path: String,
    sha: String,
}

impl WorkflowRun {
    /// The workflow's file. A schedule that calls one workflow of its own commit counts as a run of that one.
    pub fn workflow(&self) -> &str {
        let own = (self.referenced_workflows.iter().flatten())
            .filter(|called| self.event == "schedule" && called.sha == self.head_sha);
        let called = own.exactly_one().ok();
        let called = called.and_then(|called| called.path.splitn(3, '/').nth(2));
        let path = called.unwrap_or(&self.path);
        path.split('@').next().unwrap_or_default()
    }

    /// The repository and the branch that it built.
    pub fn origin(&self) -> (Option<u64>, Option<&str>) {
        let repository = self
            .head_repository
            .as_ref()
            .map(|repository| repository.id);
        (repository, self.head_branch.as_deref())
    }

    pub fn is_finished(&self) -> bool {
        self.conclusion.is_some()
    }

    pub fn awaits_approval(&self) -> bool {
        self.conclusion.as_deref() == Some("action_required")
    }

    pub fn is_cancelled(&self) -> bool {
        self.conclusion.as_deref() == Some("cancelled")
    }

    pub fn has_passed(&self) -> bool {
        self.conclusion.as_deref() == Some("success")
    }

    pub fn has_failed(&self) -> bool {
        matches!(
            self.conclusion.as_deref(),
            Some("failure" | "timed_out" | "startup_failure")
        )
    }
}

#[derive(Debug, Deserialize)]
pub struct Artifact {
    pub id: u64,
    pub name: String,
    pub size_in_bytes: u64,
    pub expired: bool,
}

#[derive(Debug, Deserialize)]
pub struct ChangedFile {
    pub filename: String,
    /// Absent for a binary or very large change.
    pub patch: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Object {
    pub sha: String,
}

#[derive(Debug, Deserialize)]
pub struct Commit {
    pub sha: String,
    pub message: String,
    pub parents: Vec<Object>,
    pub tree: Object,
    pub committer: Committer,
}

#[derive(Debug, Deserialize)]
pub struct Committer {
    pub email: String,
}

/// The repository in which the workflow runs.
pub struct Repository {
    pub client: Client,
    /// `owner/name`.
    pub name: String,
}

impl Repository {
    pub fn from_environment() -> Result<Self> {
        let name = variable("GITHUB_REPOSITORY")?;
        let client = Client::from_environment(&name)?;
        Ok(Self { client, name })
    }

    /// Whom the token acts as. `GET /user` would refuse a workflow's token.
    pub fn own_login(&self) -> Result<String> {
        let data = match self.client.graphql("query { viewer { login } }", json!({})) {
            Err(error) if Refusal::of(&error).is_some_and(|r| r.status != 429) => Value::Null,
            other => other?,
        };
        Ok(match data["viewer"]["login"].as_str() {
            // GraphQL drops the suffix in places, and comments always have it.
            None | Some("github-actions") => WORKFLOW_LOGIN.to_owned(),
            Some(login) => login.to_owned(),
        })
    }

    pub fn can_write(&self, login: &str) -> Result<bool> {
        let path = format!("collaborators/{}/permission", url_path(login));
        let reply: Value = optional(self.client.get(&path))?.unwrap_or_default();
        Ok(matches!(
            reply["permission"].as_str(),
            Some("admin" | "write")
        ))
    }

    pub fn pull(&self, number: u64) -> Result<Pull> {
        self.client.get(&format!("pulls/{number}"))
    }

    /// A run from a fork lists no pull requests, so they are found by their branch.
    /// `state` is `open` or `closed`.
    pub fn pulls(&self, state: &str, repository: &str, branch: &str) -> Result<Vec<Pull>> {
        let owner = repository.split('/').next().unwrap_or_default();
        let head = url_path(&format!("{owner}:{branch}"));
        let path = format!("pulls?state={state}&head={head}");
        self.client.list(&path, None)
    }

    pub fn changed_files(&self, pull: u64) -> Result<Vec<ChangedFile>> {
        self.client.list(&format!("pulls/{pull}/files"), None)
    }

    pub fn runs(&self, event: &str, head: &str) -> Result<Vec<WorkflowRun>> {
        let (event, head) = (url_path(event), url_path(head));
        let path = format!("actions/runs?event={event}&head_sha={head}");
        Ok(optional(self.client.list(&path, Some("workflow_runs")))?.unwrap_or_default())
    }

    pub fn artifacts(&self, run: u64) -> Result<Vec<Artifact>> {
        let path = format!("actions/runs/{run}/artifacts");
        Ok(optional(self.client.list(&path, Some("artifacts")))?.unwrap_or_default())
    }

    pub fn artifact_zip(&self, id: u64, limit: usize) -> Result<Vec<u8>> {
        self.client
            .download(&format!("actions/artifacts/{id}/zip"), limit)
    }

    fn contents(&self, path: &str, revision: &str) -> Result<Option<Vec<u8>>> {
        let tail = format!("contents/{}?ref={}", url_path(path), url_path(revision));
        optional(self.client.get_raw(&tail))
    }

    /// Whether a file or a folder is there.
    pub fn has(&self, path: &str, revision: &str) -> Result<bool> {
        Ok(self.contents(path, revision)?.is_some())
    }

    pub fn file(&self, path: &str, revision: &str) -> Result<Option<String>> {
        let text = self.contents(path, revision)?.map(String::from_utf8);
        text.transpose()
            .with_context(|| format!("{path} at {revision} is not UTF-8"))
    }

    pub fn commit(&self, sha: &str) -> Result<Commit> {
        self.client.get(&format!("git/commits/{}", url_path(sha)))
    }

    /// The last commits up to `head` that changed a file.
    pub fn last_changes(&self, path: &str, head: &str, most: usize) -> Result<Vec<String>> {
        let tail = format!(
            "commits?path={}&sha={}&per_page={most}",
            url_path(path),
            url_path(head)
        );
        let commits: Option<Vec<Object>> = optional(self.client.get(&tail))?;
        Ok(commits
            .into_iter()
            .flatten()
            .map(|commit| commit.sha)
            .collect())
    }

    pub fn merge_base(&self, base: &str, head: &str) -> Result<String> {
        let range = url_path(&format!("{base}...{head}"));
        let reply: Value = self.client.get(&format!("compare/{range}?per_page=1"))?;
        Ok(reply["merge_base_commit"]["sha"]
            .as_str()
            .context("no common commit")?
            .to_owned())
    }

    pub fn branch_sha(&self, branch: &str) -> Result<Option<String>> {
        let path = format!("git/ref/heads/{}", url_path(branch));
        let reply: Value = optional(self.client.get(&path))?.unwrap_or_default();
        Ok(reply["object"]["sha"].as_str().map(str::to_owned))
    }

    pub fn branch_tip(&self, branch: &str) -> Result<String> {
        self.branch_sha(branch)?
            .with_context(|| format!("there is no branch {branch}"))
    }
}
