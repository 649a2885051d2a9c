//! A pull request whose "build" is a committed log, and the gate's job on it.

use std::cell::RefCell;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::github::{Event, FORK, GATE_WORKFLOW, Hub, TOKEN, UPSTREAM};
pub use crate::support::{BASELINE, POLICY};
use crate::support::{Ended, Project, Run};

pub const SOURCE: &str = "// Kernels.\nextern \"C\" __global__ void pack() {}\n\nextern \"C\" __global__ void scan() {}\n";
pub const GOOD: &[(&str, u32)] = &[("pack", 56), ("scan", 32)];
pub const WORSE: &[(&str, u32)] = &[("pack", 72), ("scan", 32)];

/// What ptxas prints for kernels with these symbols and registers.
pub fn log<S: AsRef<str>>(kernels: &[(S, u32)]) -> String {
    let record = |(symbol, registers): &(S, u32)| {
        let symbol = symbol.as_ref();
        format!(
            "ptxas info    : Compiling entry function '{symbol}' for 'sm_70'\n\
             ptxas info    : Function properties for {symbol}\n    \
             0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n\
             ptxas info    : Used {registers} registers, 352 bytes cmem[0]\n"
        )
    };
    kernels.iter().map(record).collect()
}

pub struct Story {
    /// The author's clone, on the pull request's branch.
    pub project: Project,
    pub hub: Hub,
    pub(super) whole_builds: RefCell<Vec<String>>,
}

/// A finished job of the gate.
pub struct Job {
    pub run: Run,
    pub checkout: Project,
}

impl Story {
    /// `main` has a baseline for [`GOOD`], and the branch changes nothing that matters.
    pub fn new() -> Self {
        Self::with(|project| drop(project.run("update build.log").exits(0)))
    }

    /// `prepare` finishes `main`, which has the source and its log.
    pub fn with(prepare: impl FnOnce(&Project)) -> Self {
        let project = Project::new();
        project
            .write(GATE_WORKFLOW, "name: regguard\n")
            .write("src/kernels.cu", SOURCE)
            .write("build.log", log(GOOD));
        prepare(&project);
        commit(&project);
        let hub = Hub::new(&project);
        project.git(&["checkout", "-qb", "work"]);
        let story = Self {
            project,
            hub,
            whole_builds: vec!["build.log".to_owned()].into(),
        };
        story.push();
        story
    }

    /// A regression that the bot has reported.
    pub fn reported() -> Self {
        let story = Self::new();
        story.builds(WORSE).report(1);
        story
    }

    pub fn in_fork(self, maintainer_can_modify: bool) -> Self {
        self.hub.state().head_repository = FORK;
        self.hub.state().maintainer_can_modify = maintainer_can_modify;
        self.hub.push(&self.project);
        self
    }

    pub fn push(&self) -> &Self {
        commit(&self.project);
        self.hub.push(&self.project);
        self
    }

    pub fn builds<S: AsRef<str>>(&self, kernels: &[(S, u32)]) -> &Self {
        self.project.write("build.log", log(kernels));
        self.push()
    }

    /// Someone else's change reaches `main`.
    pub fn on_main(&self, change: impl FnOnce(&Project)) {
        self.project.git(&["checkout", "-q", "main"]);
        change(&self.project);
        commit(&self.project);
        self.hub.push_main(&self.project);
        self.project.git(&["checkout", "-q", "work"]);
    }

    /// The merge commit, to this depth, as actions/checkout leaves it.
    pub fn checkout(&self, depth: u32) -> Project {
        let upstream = self.hub.remote(UPSTREAM);
        let base = self.hub.state().base();
        self.project.git(&["checkout", "-q", "--detach", base]);
        self.project
            .git(&["merge", "-q", "--no-ff", "-m", "Merge", "work"]);
        self.project
            .git(&["push", "-qf", &upstream, "HEAD:refs/pull/7/merge"]);
        self.project.git(&["checkout", "-q", "work"]);
        let checkout = Project::new();
        checkout.git(&[
            "fetch",
            "-q",
            &format!("--depth={depth}"),
            &format!("file://{upstream}"),
            "refs/pull/7/merge",
        ]);
        checkout.git(&["checkout", "-q", "FETCH_HEAD"]);
        checkout
    }

    /// The head alone, as actions/checkout leaves it when given that as its `ref`.
    pub fn checkout_head(&self) -> Project {
        let checkout = self.checkout(1);
        let from = format!("file://{}", self.project.root().display());
        checkout.git(&["fetch", "-q", "--depth=1", &from, "work"]);
        checkout.git(&["checkout", "-q", "FETCH_HEAD"]);
        checkout
    }

    /// Runs `regguard` as a step of the pull request's workflow.
    pub fn step(&self, checkout: Project, line: &str, variables: &[(&str, &str)]) -> Ended<Job> {
        let merge = self
            .hub
            .state()
            .git(&["rev-parse", "refs/pull/7/merge"])
            .unwrap_or_default();
        std::fs::create_dir_all(checkout.path(".runner")).unwrap();
        let mut command = checkout.command(&[]);
        self.hub
            .inside(&self.hub.pull_request_event(), &mut command)
            .args(shlex::split(line).unwrap())
            .env("GITHUB_SHA", merge)
            .env("GITHUB_WORKSPACE", checkout.root())
            .env("RUNNER_TEMP", checkout.path(".runner"))
            .env("GITHUB_OUTPUT", checkout.path(".runner/output"))
            .env("GITHUB_STEP_SUMMARY", checkout.path(".runner/summary"))
            .envs(variables.iter().copied());
        Run::of(&mut command).map(|run| Job { run, checkout })
    }

    /// The Action's steps, with inputs such as `("VARIANT", "old")`.
    pub fn action(&self, checkout: Project, inputs: &[(&str, &str)]) -> Ended<Job> {
        let names: Vec<_> = inputs
            .iter()
            .map(|(name, _)| format!("REGGUARD_INPUT_{name}"))
            .collect();
        let inputs: Vec<_> = names
            .iter()
            .zip(inputs)
            .map(|(name, (_, value))| (&**name, *value))
            .collect();
        let base = self.step(
            checkout,
            "action base",
            &[&inputs[..], &[("GITHUB_TOKEN", TOKEN)]].concat(),
        );
        base.and_then(|base| {
            let file = base.output("file");
            self.step(
                base.checkout,
                "action check",
                &[&inputs[..], &[("REGGUARD_BASE_FILE", &file)]].concat(),
            )
        })
    }

    pub fn gate(&self) -> Ended<Job> {
        self.action(self.checkout(1), &[("INPUTS", "build.log")])
    }

    pub fn finish(&self, jobs: &[Job]) -> Event {
        self.hub
            .finish_run(&jobs.iter().map(Job::artifact).collect::<Vec<_>>())
    }

    /// Runs the gate, which must exit with `code`, then the bot. Returns the sticky comment, if any.
    #[track_caller]
    pub fn report(&self, code: i32) -> String {
        self.report_on(&[self.gate().exits(code)])
    }

    pub fn report_on(&self, jobs: &[Job]) -> String {
        self.hub.bot(&self.finish(jobs)).exits(0);
        self.hub
            .bot_comments()
            .into_iter()
            .next()
            .unwrap_or_default()
    }

    /// Comments, runs the bot, and returns its latest comment.
    pub fn say(&self, login: &str, body: &str) -> String {
        self.answer(&self.hub.comment(login, body))
    }

    /// Runs the bot, and returns its latest comment. A commit of its own must settle the pull request.
    pub fn answer(&self, event: &Event) -> String {
        let head = self.hub.head();
        self.hub.bot(event).exits(0);
        let reply = self.hub.bot_comments().pop().unwrap_or_default();
        if self.hub.head() != head && !reply.contains("Not accepted") {
            self.is_settled(&self.merged_head());
        }
        reply
    }

    #[track_caller]
    pub fn accepts(&self, body: &str) {
        let (head, reply) = (self.hub.head(), self.say("admin", body));
        super::holds(&reply, &["**Accepted** in"]);
        super::lacks(&reply, &["Not accepted", "still fail"]);
        assert_ne!(self.hub.head(), head);
    }
}

pub fn commit(project: &Project) {
    project.git(&["add", "-A"]);
    project.git(&["commit", "-q", "--allow-empty", "-m", "Work"]);
}

impl AsRef<Run> for Job {
    fn as_ref(&self) -> &Run {
        &self.run
    }
}

impl Job {
    #[track_caller]
    pub fn output(&self, name: &str) -> String {
        let all = self.checkout.read(".runner/output");
        let value = all
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value
            .unwrap_or_else(|| panic!("no {name} in {all}\n{}", self.run))
            .to_owned()
    }

    pub fn summary(&self) -> String {
        self.checkout.read(".runner/summary")
    }

    pub fn artifact(&self) -> PathBuf {
        self.output("artifact-path").into()
    }

    /// Changes the report before it is uploaded.
    pub fn tamper(self, change: impl FnOnce(&mut Value)) -> Self {
        let path = self.output("report");
        let mut report = serde_json::from_str(&self.checkout.read(&path)).unwrap();
        change(&mut report);
        self.checkout.write(&path, report.to_string());
        self
    }

    /// The lines that a runner would take for commands, on either stream.
    pub fn commands(&self) -> Vec<&str> {
        let mut commands = Vec::new();
        for stream in [&self.run.stdout, &self.run.stderr] {
            let mut resume = None;
            for line in stream.split(['\n', '\r']) {
                if resume.is_some() {
                    resume.take_if(|resume| resume == line);
                } else if let Some(token) = line.strip_prefix("::stop-commands::") {
                    resume = Some(format!("::{token}::"));
                } else if line.trim_start().starts_with("::") || line.contains("##[") {
                    commands.push(line);
                }
            }
        }
        commands
    }
}
