//! One commit on a branch, and only on top of the commit that was meant.

use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::api::{Commit, Pull, Repository, WORKFLOW_LOGIN};
use super::exchange::Refusal;
use super::variable;
use crate::util::digest::digest;
use crate::util::git::Git;

const EMAIL: &str = "41898282+github-actions[bot]@users.noreply.github.com";

pub struct NewCommit<'a> {
    pub headline: String,
    pub body: String,
    pub files: &'a [File],
}

pub struct File {
    /// From the repository's root.
    pub path: String,
    /// `None` for a new file.
    pub old: Option<String>,
    pub new: String,
}

pub enum CommitResult {
    Committed(String),
    HeadMoved,
    /// The branch cannot be written to, for this reason.
    Refused(String),
}

pub fn commit(repository: &Repository, pull: &Pull, change: &NewCommit) -> Result<CommitResult> {
    if pull.is_from_fork() {
        to_fork(repository, pull, change)
    } else {
        to_branch(repository, pull, change)
    }
}

const MUTATION: &str = "mutation($input: CreateCommitOnBranchInput!) \
    { createCommitOnBranch(input: $input) { commit { oid } } }";

fn to_branch(repository: &Repository, pull: &Pull, change: &NewCommit) -> Result<CommitResult> {
    let addition =
        |file: &File| json!({"path": file.path, "contents": BASE64_STANDARD.encode(&file.new)});
    let input = json!({
        "branch": {"repositoryNameWithOwner": repository.name, "branchName": pull.head.name},
        "expectedHeadOid": pull.head.sha,
        "message": {"headline": change.headline, "body": change.body},
        "fileChanges": {"additions": change.files.iter().map(addition).collect::<Vec<_>>()},
    });
    let error = match repository.client.graphql(MUTATION, json!({"input": input})) {
        Ok(data) => {
            let sha = data["createCommitOnBranch"]["commit"]["oid"].as_str();
            return Ok(CommitResult::Committed(
                sha.context("GitHub named no new commit")?.to_owned(),
            ));
        }
        Err(error) => error,
    };
    // After a lost reply, the second try is refused because of the first one's commit.
    let tip = repository.commit(&repository.branch_tip(&pull.head.name)?)?;
    let follows_head = matches!(&tip.parents[..], [parent] if parent.sha == pull.head.sha);
    match Refusal::of(&error) {
        _ if follows_head && tip.message.trim_end().ends_with(change.body.trim_end()) => {
            Ok(CommitResult::Committed(tip.sha))
        }
        _ if tip.sha != pull.head.sha => Ok(CommitResult::HeadMoved),
        Some(refusal) if refusal.status != 429 => Ok(CommitResult::Refused(refusal.to_string())),
        _ => Err(error),
    }
}

/// GitHub's API does not write to forks, but git may.
fn to_fork(repository: &Repository, pull: &Pull, change: &NewCommit) -> Result<CommitResult> {
    let (Some(fork), true) = (&pull.head.repo, pull.maintainer_can_modify) else {
        let reason = "the fork does not allow edits by maintainers";
        return Ok(CommitResult::Refused(reason.to_owned()));
    };
    let (branch, head) = (&*pull.head.name, &*pull.head.sha);
    let (from, to) = ((branch, head), (branch, Some(head)));
    match push(repository, &fork.full_name, from, to, change) {
        Err(_) if repository.pull(pull.number)?.head.sha != head => Ok(CommitResult::HeadMoved),
        Err(error) => Ok(CommitResult::Refused(format!("{error:#}"))),
        outcome => outcome,
    }
}

/// Git in an empty bare repository, so that nothing of the fork is checked out.
fn bare_git<'a>(folder: &'a Path, token: &str) -> Git<'a> {
    with_token(Git::at(folder).variable("GIT_DIR", folder), token)
        .setting("user.name", WORKFLOW_LOGIN)
        .setting("user.email", EMAIL)
}

/// Sends this token to the server, in place of any that actions/checkout left.
pub(super) fn with_token<'a>(git: Git<'a>, token: &str) -> Git<'a> {
    let credentials = BASE64_STANDARD.encode(format!("x-access-token:{token}"));
    let header = format!(
        "http.{}/.extraHeader",
        variable("GITHUB_SERVER_URL").unwrap_or_default()
    );
    git.variable("GIT_TRACE_REDACT", "1")
        .setting(&header, "")
        .setting(&header, format!("Authorization: Basic {credentials}"))
        .setting("http.followRedirects", "false")
        .setting("http.lowSpeedLimit", "1")
        .setting("http.lowSpeedTime", "60")
        .setting("credential.helper", "")
}

/// The message, with a last line that holds only for this tree, parent and message.
fn with_digest(message: &str, tree: &str, parent: &str) -> String {
    let digest = digest(&format!("{tree} {parent} {message}"));
    format!("{message}\n\nRegguard-Digest: {digest}")
}

/// Whether the bot pushed this very commit. An amended or rebased one keeps its author and its
/// message, and other workflows commit under the same name.
pub fn is_own(commit: &Commit) -> bool {
    let whole = commit.message.trim_end();
    let (Some((message, _)), [parent]) = (whole.rsplit_once("\n\n"), &commit.parents[..]) else {
        return false;
    };
    commit.committer.email == EMAIL && whole == with_digest(message, &commit.tree.sha, &parent.sha)
}

/// Makes the branch `to` of `remote` one commit on top of the branch `from`, if both are where they
/// are said to be. Through the API it would first have to equal `from`, which closes its pull request.
pub fn push(
    repository: &Repository,
    remote: &str,
    (from, head): (&str, &str),
    (to, expected): (&str, Option<&str>),
    change: &NewCommit,
) -> Result<CommitResult> {
    let scratch = tempfile::tempdir()?;
    let git = bare_git(scratch.path(), repository.client.token());
    let url = &format!("{}/{remote}.git", variable("GITHUB_SERVER_URL")?);
    let [from, branch] = [from, to].map(|name| format!("refs/heads/{name}"));
    git.ask(&["init", "--quiet", "--bare", "--template="])?;
    git.ask(&["fetch", "--quiet", "--depth=1", "--no-tags", url, &from])?;
    if git.ask(&["rev-parse", "FETCH_HEAD"])? != head {
        return Ok(CommitResult::HeadMoved);
    }
    git.ask(&["read-tree", head])?;
    let store = |args: &[&str], input: &str| anyhow::Ok(git.run(args, input)?.trim().to_owned());
    for file in change.files {
        let blob = store(&["hash-object", "-w", "--stdin"], &file.new)?;
        git.ask(&[
            "update-index",
            "--add",
            "--cacheinfo",
            "100644",
            &blob,
            &file.path,
        ])?;
    }
    let tree = git.ask(&["write-tree"])?;
    let message = format!("{}\n\n{}", change.headline, change.body);
    let message = with_digest(&message, &tree, head);
    let commit = store(
        &["commit-tree", "--no-gpg-sign", &tree, "-p", head],
        &message,
    )?;
    let lease = format!(
        "--force-with-lease={branch}:{}",
        expected.unwrap_or_default()
    );
    let pushed = git.ask(&[
        "push",
        "--quiet",
        &lease,
        url,
        &format!("{commit}:{branch}"),
    ]);
    // A push can arrive although its reply is lost.
    let arrived = || {
        git.ask(&["ls-remote", url, &branch])
            .is_ok_and(|tip| tip.starts_with(&commit))
    };
    match pushed {
        Err(error) if !arrived() => Err(error),
        _ => Ok(CommitResult::Committed(commit)),
    }
}
