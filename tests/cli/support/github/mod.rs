//! A stand-in for GitHub on loopback: one repository, its fork and one branch's pull requests, kept in real
//! git repositories. `schemas.cjs` checks its traffic against GitHub's published schemas.

mod git;
mod rest;
mod server;
mod state;

use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::server::Fault;
use self::server::Server;
pub use self::state::{Artifact, BOT, BRANCH, FORK, PULL, State, TOKEN, UPSTREAM};
use super::{Ended, Project, Run};

pub const GATE_WORKFLOW: &str = ".github/workflows/regguard.yml";

/// An event's name and payload.
pub struct Event(pub &'static str, pub Value);

pub struct Hub {
    state: Arc<Mutex<State>>,
    api: Server,
    storage: Server,
    dir: TempDir,
}

impl Hub {
    /// Hosts the project's `main` branch, under GitHub Enterprise Server's paths.
    pub fn new(project: &Project) -> Self {
        let dir = TempDir::new().unwrap();
        let state = Arc::new(Mutex::new(State::new(dir.path())));
        let api = Server::start(&state, server::api);
        let storage = Server::start(&state, server::storage);
        let hub = Self {
            state,
            api,
            storage,
            dir,
        };
        hub.state().storage_url = hub.storage.url.clone();
        for name in [UPSTREAM, FORK] {
            project.git(&["init", "-q", "--bare", "-b", "main", &hub.remote(name)]);
        }
        hub.push_main(project);
        hub
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn url(&self) -> &str {
        &self.api.url
    }

    /// The folder of a hosted repository, for git.
    pub fn remote(&self, name: &str) -> String {
        self.state().folder(name).to_str().unwrap().to_owned()
    }

    pub fn push_main(&self, project: &Project) {
        project.git(&["push", "-q", &self.remote(UPSTREAM), "main"]);
    }

    /// Pushes the project's HEAD to the pull request's branch.
    pub fn push(&self, project: &Project) {
        let remote = self.remote(self.head_repository());
        project.git(&["push", "-qf", &remote, &format!("HEAD:refs/heads/{BRANCH}")]);
    }

    /// Brings the bot's commit into the project.
    pub fn pull(&self, project: &Project) {
        project.git(&[
            "pull",
            "-q",
            "--ff-only",
            &self.remote(self.head_repository()),
            BRANCH,
        ]);
    }

    fn head_repository(&self) -> &'static str {
        self.state().head_repository
    }

    pub fn head(&self) -> String {
        self.state().head()
    }

    pub fn pull_request_event(&self) -> Event {
        let number = self.state().pull;
        let pull = self.state().pull_json(number);
        Event(
            "pull_request",
            self.payload(json!({"action": "synchronize", "pull_request": pull})),
        )
    }

    /// Completes a run of the gate on the current head. Each folder becomes an artifact.
    pub fn finish_run(&self, uploads: &[PathBuf]) -> Event {
        self.finish_run_with(uploads, |_| ())
    }

    /// The same for a run that `adjust` changes. With the id of an earlier one, it is that one's next attempt.
    pub fn finish_run_with(&self, uploads: &[PathBuf], adjust: impl FnOnce(&mut Value)) -> Event {
        let mut state = self.state();
        let now = state.tick();
        let mut run = json!({
            "id": now, "event": "pull_request", "path": GATE_WORKFLOW, "conclusion": "failure",
            "head_sha": state.head(), "head_branch": state.branch, "pull_requests": [],
            "head_repository": state::repository_json(state.head_repository), "run_started_at": state::time(now),
        });
        adjust(&mut run);
        state.runs.retain(|earlier| earlier["id"] != run["id"]);
        state.runs.push(run.clone());
        for folder in uploads {
            let id = state.tick();
            let name = folder.file_name().unwrap().to_str().unwrap().to_owned();
            state.artifacts.push(Artifact {
                id,
                run: run["id"].as_u64().unwrap(),
                name,
                zip: zip(folder),
                expired: false,
            });
        }
        drop(state);
        Event(
            "workflow_run",
            self.payload(json!({"action": "completed", "workflow_run": run})),
        )
    }

    /// Comments as `admin`, `maintainer`, `reader` or anyone else.
    pub fn comment(&self, login: &str, body: &str) -> Event {
        let pull = self.state().pull;
        let comment = self.state().add_comment(pull, login, body).json();
        let issue = json!({"number": pull, "pull_request": {"url": "https://example.invalid/"}});
        Event(
            "issue_comment",
            self.payload(json!({"action": "created", "issue": issue, "comment": comment})),
        )
    }

    fn payload(&self, mut payload: Value) -> Value {
        payload["repository"] = state::repository_json(UPSTREAM);
        payload["repository"]["default_branch"] = "main".into();
        payload
    }

    /// The variables through which a runner tells where GitHub is.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let state = self.state();
        vec![
            ("GITHUB_SERVER_URL", self.api.url.clone()),
            (
                "GITHUB_API_URL",
                format!("{}{}", self.api.url, state.rest_path),
            ),
            (
                "GITHUB_GRAPHQL_URL",
                format!("{}{}", self.api.url, state.graphql_path),
            ),
            ("GITHUB_REPOSITORY", UPSTREAM.to_owned()),
            ("no_proxy", "127.0.0.1".to_owned()),
            ("NO_PROXY", "127.0.0.1".to_owned()),
        ]
    }

    /// Sets a command up as a step that this event started.
    pub fn inside<'a>(&self, event: &Event, command: &'a mut Command) -> &'a mut Command {
        let path = self.dir.path().join("event.json");
        std::fs::write(&path, event.1.to_string()).unwrap();
        self.state()
            .traffic
            .push(json!({"event": event.0, "payload": event.1}));
        command
            .envs(self.variables())
            .env("GITHUB_ACTIONS", "true")
            .env("GITHUB_EVENT_NAME", event.0)
            .env("GITHUB_EVENT_PATH", path)
    }

    /// Runs `regguard bot` with no checkout.
    pub fn bot(&self, event: &Event) -> Ended {
        self.bot_with(event, |_| ())
    }

    pub fn bot_with(&self, event: &Event, adjust: impl FnOnce(&mut Command)) -> Ended {
        let empty = Project::new();
        let mut command = empty.command(&["bot"]);
        self.inside(event, &mut command)
            .env("GITHUB_TOKEN", TOKEN)
            .env("RUST_LOG", "trace");
        adjust(&mut command);
        Run::of(&mut command).map(|run| {
            assert!(
                !run.to_string().contains(TOKEN),
                "the token was printed:\n{run}"
            );
            assert_eq!(self.state().complaints, [""; 0]);
            run
        })
    }

    /// Spoils the next request whose method, path and body, joined by spaces, match the regex.
    pub fn fail(&self, pattern: &str, fault: Fault) {
        self.state()
            .faults
            .push((regex::Regex::new(pattern).unwrap(), fault));
    }

    /// The bodies of the bot's comments, oldest first.
    pub fn bot_comments(&self) -> Vec<String> {
        let state = self.state();
        let own = state
            .comments
            .iter()
            .filter(|comment| comment.login == BOT && comment.pull == state.pull);
        own.map(|comment| comment.body.clone()).collect()
    }
}

fn zip(folder: &Path) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let options = zip::write::SimpleFileOptions::default().compression_level(Some(1));
        zip.start_file(file.file_name().to_str().unwrap(), options)
            .unwrap();
        zip.write_all(&std::fs::read(file.path()).unwrap()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
