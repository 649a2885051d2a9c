//! Runs pip or conda.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::util::console;
use crate::util::inert::defuse;
use crate::util::process::{Signals, TICK};

pub struct Installer<'a> {
    pub signals: &'a Signals,
    pub lock: &'a File,
    pub scratch: &'a Path,
}

impl Installer<'_> {
    /// Whether it succeeded. What it prints is shown only if it did not.
    pub fn run(&self, mut command: Command) -> Result<bool> {
        let mut output = tempfile::tempfile_in(self.scratch)?;
        // The lock file is its standard input, so the lock stays held even if regguard is killed.
        command
            .stdin(self.lock.try_clone()?)
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?);
        command.env("TMPDIR", self.scratch);
        let has_succeeded = self.signals.run(command, || TICK)?.success();
        if !has_succeeded {
            let mut printed = Vec::new();
            output.rewind()?;
            output.read_to_end(&mut printed)?;
            console::note(defuse(String::from_utf8_lossy(&printed).trim_end()));
        }
        Ok(has_succeeded)
    }
}
