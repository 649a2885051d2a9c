//! What the stand-in remembers, and how GitHub spells it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Fault, git};

pub const UPSTREAM: &str = "example/solver";
pub const FORK: &str = "contributor/solver";
pub const BRANCH: &str = "topic/wider+tiles";
pub const PULL: u64 = 7;
pub const FIRST_PROPOSAL: usize = 100;
pub const BOT: &str = "github-actions[bot]";
pub const TOKEN: &str = "stand-in-secret-token";

#[derive(Clone)]
pub struct Comment {
    pub id: u64,
    pub pull: u64,
    pub login: String,
    pub body: String,
    pub updated: u64,
}

impl Comment {
    pub fn json(&self) -> Value {
        let kind = if self.login.ends_with("[bot]") {
            "Bot"
        } else {
            "User"
        };
        json!({
            "id": self.id, "body": self.body, "user": {"login": self.login, "type": kind},
            "created_at": time(self.id), "updated_at": time(self.updated),
        })
    }
}

pub struct Artifact {
    pub id: u64,
    pub run: u64,
    pub name: String,
    pub zip: Vec<u8>,
    pub expired: bool,
}

#[derive(Default)]
pub struct State {
    pub root: PathBuf,
    pub rest_path: &'static str,
    pub graphql_path: &'static str,
    pub storage_url: String,
    /// Gives every id and every time, in seconds.
    clock: u64,
    pub head_repository: &'static str,
    pub branch: &'static str,
    /// The branch's pull requests, each with its base.
    pub bases: BTreeMap<u64, &'static str>,
    /// The one that events and comments are about.
    pub pull: u64,
    /// The pull requests that the bot opened, as it sent them.
    pub proposals: Vec<Value>,
    /// By index: the last head, and whether it was merged.
    closed_proposals: BTreeMap<usize, (String, bool)>,
    pub runs: Vec<Value>,
    pub closed: bool,
    pub maintainer_can_modify: bool,
    /// As forks that belong to an organisation do, whatever `maintainer_can_modify` says.
    pub fork_refuses_pushes: bool,
    pub comments: Vec<Comment>,
    /// Comments on lines, with what the review said about their place.
    pub review_comments: Vec<(Comment, Value)>,
    pub reactions: Vec<(u64, String)>,
    pub artifacts: Vec<Artifact>,
    pub faults: Vec<(regex::Regex, Fault)>,
    /// Requests with their replies, and events.
    pub traffic: Vec<Value>,
    /// What no client should have done.
    pub complaints: Vec<String>,
}

impl State {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            rest_path: "/api/v3",
            graphql_path: "/api/graphql",
            head_repository: UPSTREAM,
            branch: BRANCH,
            bases: [(PULL, "main")].into(),
            pull: PULL,
            ..Self::default()
        }
    }

    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn folder(&self, repository: &str) -> PathBuf {
        self.root.join(format!("{repository}.git"))
    }

    /// Runs git in the upstream repository.
    pub fn git(&self, args: &[&str]) -> Option<String> {
        git::text(&self.folder(UPSTREAM), args, b"")
    }

    /// The pull request's head, which GitHub mirrors into the upstream repository.
    pub fn head(&self) -> String {
        let from = self.folder(self.head_repository);
        let refspec = format!("+{}:refs/pull/{PULL}/head", self.branch);
        self.git(&["fetch", "-q", from.to_str().unwrap(), &refspec])
            .unwrap();
        self.git(&["rev-parse", &format!("refs/pull/{PULL}/head")])
            .unwrap()
    }

    pub fn new_comment(&mut self, login: &str, body: &str) -> Comment {
        let id = self.tick();
        Comment {
            id,
            pull: self.pull,
            login: login.to_owned(),
            body: body.to_owned(),
            updated: id,
        }
    }

    pub fn add_comment(&mut self, pull: u64, login: &str, body: &str) -> Comment {
        let comment = Comment {
            pull,
            ..self.new_comment(login, body)
        };
        self.comments.push(comment.clone());
        comment
    }

    pub fn base(&self) -> &'static str {
        self.bases[&self.pull]
    }

    /// A pull request of the branch, as lists show it.
    pub fn pull_json(&self, number: u64) -> Value {
        json!({
            "number": number, "state": if self.closed { "closed" } else { "open" },
            "head": {"ref": self.branch, "sha": self.head(), "repo": repository_json(self.head_repository)},
            "base": self.branch_json(self.bases[&number]),
        })
    }

    pub fn proposal_json(&self, index: usize) -> Value {
        let sent = &self.proposals[index];
        let branch = |key: &str| self.branch_json(sent[key].as_str().unwrap());
        let mut pull = json!({
            "number": FIRST_PROPOSAL + index, "state": "open", "merged_at": null, "body": sent["body"],
            "head": branch("head"), "base": branch("base"),
        });
        if let Some((head, is_merged)) = self.closed_proposals.get(&index) {
            (pull["state"], pull["head"]["sha"]) = ("closed".into(), head.as_str().into());
            pull["merged_at"] = is_merged.then(|| time(self.clock)).into();
        }
        pull
    }

    /// Closes the latest one, whose head then no longer follows its branch.
    pub fn close_proposal(&mut self, is_merged: bool) {
        let index = self.proposals.len() - 1;
        let head = self.git(&["rev-parse", self.proposals[index]["head"].as_str().unwrap()]);
        self.closed_proposals
            .insert(index, (head.unwrap(), is_merged));
    }

    fn branch_json(&self, name: &str) -> Value {
        json!({"ref": name, "sha": self.git(&["rev-parse", name]), "repo": repository_json(UPSTREAM)})
    }
}

pub fn repository_json(name: &str) -> Value {
    json!({"id": if name == UPSTREAM { 1 } else { 2 }, "full_name": name})
}

pub fn time(seconds: u64) -> String {
    format!(
        "2026-01-01T{:02}:{:02}:{:02}Z",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}
