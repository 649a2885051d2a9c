//! What must hold after every accept.

use super::story::Story;
use crate::support::github::UPSTREAM;
use crate::support::{Project, Run, cuda};

impl Story {
    /// The merge of a hosted branch into the pull request's base, which must not conflict.
    #[track_caller]
    pub fn merged(&self, repository: &str, branch: &str) -> Project {
        let (merged, base) = (Project::new(), self.hub.state().base());
        merged.git(&["pull", "-q", &self.hub.remote(UPSTREAM), base]);
        let from = self.hub.remote(repository);
        merged.git(&["pull", "-q", "--no-rebase", "--no-edit", &from, branch]);
        merged
    }

    #[track_caller]
    pub fn merged_head(&self) -> Project {
        let (repository, branch) = {
            let state = self.hub.state();
            (state.head_repository, state.branch)
        };
        self.merged(repository, branch)
    }

    /// The gate is green, and `update` from each whole build would write the baselines that are there.
    #[track_caller]
    pub fn is_settled(&self, merged: &Project) {
        for build in self.whole_builds.borrow().iter() {
            run(merged, "check", build, 0);
            run(merged, "update", build, 0);
        }
        assert_eq!(merged.git(&["diff"]), "");
        assert_eq!(merged.git(&["status", "--porcelain"]), "");
    }

    /// What `check` and `update` are given for each whole build. It is `build.log` unless set.
    pub fn built_by(self, builds: &[&str]) -> Self {
        self.whole_builds
            .replace(builds.iter().map(|&build| build.to_owned()).collect());
        self
    }

    /// Accepts part of the report, and returns the reply. The baseline must be what `update` writes
    /// with these options, and the gate must exit with `code`.
    #[track_caller]
    pub fn accepts_part(&self, body: &str, options: &str, code: i32) -> String {
        let expected = self.merged_head();
        self.hub.bot(&self.hub.comment("admin", body)).exits(0);
        let merged = self.merged_head();
        run(&expected, "update", options, 0);
        let baseline = expected.git(&["diff", "--name-only"]);
        assert_eq!(merged.read(baseline.trim()), expected.read(baseline.trim()));
        run(&merged, "check", &self.whole_builds.borrow()[0], code);
        self.hub.bot_comments().pop().unwrap()
    }
}

/// Runs a subcommand, with nvcc at hand if `options` name it.
#[track_caller]
pub fn run(project: &Project, subcommand: &str, options: &str, code: i32) -> Run {
    let mut command = project.command(&[subcommand]);
    if options.contains("nvcc") {
        command.args(["--cuda", cuda::NEW]);
    }
    Run::of(command.args(shlex::split(options).unwrap())).exits(code)
}
