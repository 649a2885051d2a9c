//! A toolkit's ptxas and nvlink, for the steps that a build left to be done.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::toolkit;
use crate::util::process::Signals;

const TIME_LIMIT: Duration = Duration::from_secs(600);

fn nvlink_beside(compiler: &Path) -> Option<PathBuf> {
    let folder = compiler.canonicalize().ok()?.parent()?.to_owned();
    which::which_in("nvlink", Some(&folder), &folder).ok()
}

/// The nvlink of the compilers that the build ran or was given.
pub fn own_nvlink(compilers: &[PathBuf]) -> Option<PathBuf> {
    compilers
        .iter()
        .find_map(|compiler| nvlink_beside(compiler))
}

/// The nvlink beside the nvcc on PATH or in `CUDA_HOME`, or else the one on PATH.
pub fn usual_nvlink() -> Option<PathBuf> {
    toolkit::usual_compilers()
        .find_map(|compiler| nvlink_beside(&compiler))
        .or_else(|| which::which("nvlink").ok())
}

/// The device runtime's library, in the toolkit of this nvlink.
pub fn device_runtime(nvlink: &Path) -> Option<PathBuf> {
    ["../lib", "../lib64", "../lib/x86_64-linux-gnu"]
        .into_iter()
        .map(|folder| nvlink.with_file_name(folder).join("libcudadevrt.a"))
        .find(|runtime| runtime.is_file())
}

/// A folder in which tools run. A signal leaves nothing of it behind.
pub struct Scratch {
    folder: TempDir,
    /// Dropped after the folder.
    signals: Signals,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let signals = Signals::catch();
        let folder = tempfile::Builder::new()
            .prefix("regguard-link-")
            .tempdir()?;
        Ok(Self { folder, signals })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Runs ptxas or nvlink for one architecture. The error quotes its complaint.
    pub fn run(
        &self,
        tool: &Path,
        arch: &str,
        output: &str,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<()> {
        let mut command = Command::new(tool);
        command
            .current_dir(self.path())
            .args([&format!("-arch={arch}"), "-m64", "-o", output])
            .args(args);
        let ended = self.signals.capture(command, TIME_LIMIT)?;
        let ended = ended.with_context(|| format!("{} did not finish", tool.display()))?;
        if !ended.status.success() {
            let complaint = ended
                .output
                .lines()
                .find(|line| line.contains("error") || line.contains("fatal"));
            let words = complaint.unwrap_or("it failed").split_whitespace();
            let words = words
                .take_while(|word| *word != "in")
                .filter(|word| !word.contains(".ptx,"));
            bail!(
                "{} says \"{}\"",
                tool.display(),
                Vec::from_iter(words.take(24)).join(" ")
            );
        }
        Ok(())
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
