//! Installs toolkits one at a time, and atomically: a toolkit's folder appears only when it is complete.

use std::fs::{File, TryLockError};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{CudaRequest, FIRST_WHEEL, Toolkit, conda, names_in, pip};
use crate::util::console;
use crate::util::inert::defuse;
use crate::util::process::{Signals, TICK};

const STAGING_PREFIX: &str = "partial-";

/// The lock on the folder that toolkits are installed into.
pub struct Turn {
    dir: PathBuf,
    lock: File,
}

impl Turn {
    fn open(dir: &Path) -> Result<Self> {
        fs_err::create_dir_all(dir)?;
        let lock = fs_err::File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(dir.join("install.lock"))?
            .into();
        Ok(Self {
            dir: dir.to_owned(),
            lock,
        })
    }

    pub fn wait(dir: &Path) -> Result<Self> {
        let turn = Self::open(dir)?;
        match turn.lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                console::note("Waiting for another run that is installing CUDA");
                turn.lock.lock()?;
            }
            // Where the file system has no locks, the last step of an install is still atomic.
            Err(_) => return Ok(turn),
        }
        turn.sweep();
        Ok(turn)
    }

    /// Removes what a killed install left, unless an install is going on.
    pub fn tidy(dir: &Path) {
        if litter(dir).next().is_some()
            && let Ok(turn) = Self::open(dir)
            && turn.lock.try_lock().is_ok()
        {
            turn.sweep();
        }
    }

    /// Only while the lock is held.
    fn sweep(&self) {
        for name in litter(&self.dir) {
            // Another user's folder may not be removable.
            let _ = std::fs::remove_dir_all(self.dir.join(name));
        }
    }

    /// Whether pip or conda succeeded. What it prints is shown only if it did not.
    fn run(&self, mut command: Command, signals: &Signals, scratch: &Path) -> Result<bool> {
        let mut output = tempfile::tempfile_in(scratch)?;
        // The lock file is its standard input, so the lock stays held even if regguard is killed.
        command
            .stdin(self.lock.try_clone()?)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .env("TMPDIR", scratch);
        let has_succeeded = signals.run(command, || TICK)?.success();
        if !has_succeeded {
            let mut printed = Vec::new();
            output.rewind()?;
            output.read_to_end(&mut printed)?;
            console::note(defuse(String::from_utf8_lossy(&printed).trim_end()));
        }
        Ok(has_succeeded)
    }

    /// The toolkit gets its name only when it is whole.
    pub fn install(&self, wanted: &CudaRequest) -> Result<Toolkit> {
        let signals = Signals::catch();
        let staging = tempfile::Builder::new()
            .prefix(STAGING_PREFIX)
            .tempdir_in(&self.dir)?;
        let draft = staging.path().join("toolkit");
        let run = |installer| self.run(installer, &signals, staging.path());
        let version = if wanted.version.major() >= FIRST_WHEEL {
            console::note(format!(
                "Installing CUDA {wanted} from NVIDIA's wheels with pip"
            ));
            pip::install(wanted, &draft, run)?
        } else {
            console::note(format!("Installing CUDA {wanted} from conda-forge"));
            conda::install(wanted, &draft, run)?
        };
        let no_nvcc = || {
            format!(
                "CUDA {version} has no nvcc for this platform; install it another way and put nvcc on PATH"
            )
        };
        #[cfg(unix)]
        Toolkit::installed_in(&draft)
            .with_context(no_nvcc)?
            .add_links()?;
        let held = CudaRequest {
            version: version.clone(),
            ..wanted.clone()
        };
        let home = self.dir.join(held.to_string());
        if Toolkit::installed_in(&home).is_none() {
            if home.exists() {
                fs_err::rename(&home, staging.path().join("damaged"))?;
            }
            fs_err::rename(&draft, &home)?;
        }
        let toolkit = Toolkit::installed_in(&home).with_context(no_nvcc)?;
        console::note(format!(
            "Installed CUDA {held} in {}. NVIDIA's licence applies to it: https://docs.nvidia.com/cuda/eula/",
            toolkit.root.display()
        ));
        Ok(toolkit)
    }
}

fn litter(dir: &Path) -> impl Iterator<Item = String> {
    names_in(dir).filter(|name| name.starts_with(STAGING_PREFIX))
}
