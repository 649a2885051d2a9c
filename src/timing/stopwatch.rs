//! Runs a user's command on a GPU, and records each launch through CUPTI.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::trace;
use crate::model::Trace;
use crate::util::git::REPOSITORY_VARIABLES;
use crate::util::process::Signals;

pub struct Stopwatch<'a> {
    /// For the shell.
    pub command: &'a str,
    pub limit: Duration,
    /// The library that records launches.
    pub tracer: PathBuf,
}

impl Stopwatch<'_> {
    /// Runs the command once in `folder`. It should use the build in `tree`, and not the one in `other`.
    pub fn run(&self, folder: &Path, tree: &Path, other: Option<&Path>) -> Result<Trace> {
        let signals = Signals::catch();
        let traces = tempfile::Builder::new()
            .prefix("regguard-traces-")
            .tempdir()?;
        let mut command = Command::new("sh");
        command
            .args(["-c", self.command])
            .current_dir(folder)
            .env("PWD", folder)
            .env("CUDA_INJECTION64_PATH", &self.tracer)
            .env("REGGUARD_TRACES", traces.path())
            .env("REGGUARD_TRACED_TREE", tree)
            .envs(other.map(|other| ("REGGUARD_OTHER_TREE", other)));
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let ended = signals.capture(command, self.limit)?.with_context(|| {
            format!(
                "the command ran for more than {} s; shorten it, or raise --time-limit",
                self.limit.as_secs_f64()
            )
        })?;
        if !ended.status.success() {
            let last = ended.output.lines().rfind(|line| !line.trim().is_empty());
            let said = last.map_or(String::new(), |line| {
                format!(", and said \"{:.200}\"", line.trim())
            });
            bail!("the command failed with {}{said}", ended.status);
        }
        let files =
            fs_err::read_dir(traces.path())?.map(|entry| fs_err::read_to_string(entry?.path()));
        let files = files.collect::<Result<Vec<String>, _>>()?;
        let trace = trace::read(files.iter().map(String::as_str));
        ensure!(
            !trace.is_empty(),
            "the command launched no kernel that CUPTI could see"
        );
        Ok(trace)
    }
}
