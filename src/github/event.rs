//! The event that started a workflow.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use super::api::{Comment, WorkflowRun};
use super::variable;

/// A fork's branch can have the default branch's name, but starts none of these here.
pub const BRANCH_EVENTS: [&str; 3] = ["push", "schedule", "workflow_dispatch"];

pub struct Event {
    pub name: String,
    payload: Value,
}

impl Event {
    pub fn from_environment() -> Result<Self> {
        let name = variable("GITHUB_EVENT_NAME")?;
        let path = variable("GITHUB_EVENT_PATH")?;
        let payload = serde_json::from_slice(&fs_err::read(&path)?)
            .with_context(|| format!("{path} is not a GitHub event"))?;
        Ok(Self { name, payload })
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.payload.pointer(pointer)?.as_str()
    }

    fn part<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<T> {
        T::deserialize(&self.payload[key])
            .with_context(|| format!("the event's `{key}` is incomplete"))
    }

    pub fn default_branch(&self) -> Result<&str> {
        self.text("/repository/default_branch")
            .context("the event names no default branch")
    }

    /// The base branch's commit, in an event about a pull request or a merge queue.
    pub fn base_sha(&self) -> Option<&str> {
        self.text("/pull_request/base/sha")
            .or(self.text("/merge_group/base_sha"))
    }

    pub fn is_on_branch(&self) -> bool {
        BRANCH_EVENTS.contains(&&*self.name)
    }

    pub fn base_branch(&self) -> Option<&str> {
        self.text("/pull_request/base/ref")
    }

    pub fn head_sha(&self) -> Option<&str> {
        self.text("/pull_request/head/sha")
    }

    /// The run that a `workflow_run` event says has completed.
    pub fn completed_run(&self) -> Result<Option<WorkflowRun>> {
        let completed = self.text("/action") == Some("completed");
        completed.then(|| self.part("workflow_run")).transpose()
    }

    /// The pull request's number and the comment, if a person has just commented on one.
    /// An edit does not count: anyone with write access can edit anyone's comment.
    pub fn new_comment(&self) -> Result<Option<(u64, Comment)>> {
        let issue = &self.payload["issue"];
        let counts = self.text("/action") == Some("created")
            && issue["pull_request"].is_object()
            && self.text("/comment/user/type") != Some("Bot");
        match issue["number"].as_u64().filter(|_| counts) {
            Some(number) => Ok(Some((number, self.part("comment")?))),
            None => Ok(None),
        }
    }
}
