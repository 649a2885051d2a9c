//! A folder in which tools run. A signal leaves nothing of it behind.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::util::process::{Captured, Signals};

pub struct Scratch {
    folder: TempDir,
    /// For each run of a tool.
    limit: Duration,
    /// Dropped after the folder.
    signals: Signals,
}

/// The error of a tool that ran, and failed.
#[derive(Debug)]
pub struct ToolFailure {
    tool: PathBuf,
    pub status: ExitStatus,
    pub output: String,
}

impl ToolFailure {
    pub fn complaint(&self) -> Option<&str> {
        let mut lines = self.output.lines();
        lines.find(|line| line.contains("error") || line.contains("fatal"))
    }
}

impl fmt::Display for ToolFailure {
    /// Without the names of scratch files.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let words = self.complaint().unwrap_or("it failed").split_whitespace();
        let words = words.take_while(|word| *word != "in");
        let words = Vec::from_iter(words.filter(|word| !word.contains(".ptx,")).take(24));
        write!(out, "{} says \"{}\"", self.tool.display(), words.join(" "))
    }
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::with_limit(Duration::from_secs(600))
    }

    pub fn with_limit(limit: Duration) -> Result<Self> {
        let signals = Signals::catch();
        let folder = tempfile::Builder::new().prefix("regguard-").tempdir();
        let folder = folder.context("cannot make a scratch folder")?;
        Ok(Self {
            folder,
            limit,
            signals,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// What the tool printed. The error may be a [`ToolFailure`].
    pub fn capture(&self, mut command: Command) -> Result<String> {
        tracing::debug!("{:?} {:?}", command.get_program(), command.get_args());
        let tool = PathBuf::from(command.get_program());
        command.current_dir(self.path());
        command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, self.path())));
        let ended = self.signals.capture(command, self.limit)?;
        let Captured { status, output } =
            ended.with_context(|| format!("{} did not finish", tool.display()))?;
        ensure!(
            status.success(),
            ToolFailure {
                tool,
                status,
                output
            }
        );
        Ok(output)
    }

    /// Runs ptxas or nvlink for one architecture.
    pub fn run(
        &self,
        tool: &Path,
        arch: &str,
        output: &str,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<()> {
        let mut command = Command::new(tool);
        command.args([&format!("-arch={arch}"), "-m64", "-o", output]);
        command.args(args);
        self.capture(command).map(drop)
    }

    /// The cubin that nvlink makes of these files.
    pub fn link(
        &self,
        nvlink: &Path,
        arch: &str,
        inputs: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<Vec<u8>> {
        self.run(nvlink, arch, "linked.cubin", inputs)?;
        Ok(fs_err::read(self.path().join("linked.cubin"))?)
    }
}
