//! Everything that knows of GitHub: the workflow step, its artifact, and the bot's calls.

mod api;
mod artifact;
pub mod base;
pub mod bot;
mod by_hand;
mod client;
mod command;
mod comments;
mod commit;
mod event;
mod exchange;
pub mod kept;
mod retry;
pub mod step;
mod suggest;
pub mod workflow;

use anyhow::{Context, Result};

/// A variable that a runner sets. An empty one counts as absent.
pub fn variable(name: &str) -> Result<String> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    value.with_context(|| format!("{name} is not set; this runs as a step of a GitHub workflow"))
}

/// The address of a page of the workflow's repository, such as `actions/runs/1`.
pub fn page_url(tail: &str) -> Result<String> {
    Ok(format!(
        "{}/{}/{tail}",
        variable("GITHUB_SERVER_URL")?,
        variable("GITHUB_REPOSITORY")?
    ))
}
