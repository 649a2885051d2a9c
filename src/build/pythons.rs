//! The Pythons of a run that load Triton, as Linux shows them. One that the hook never reached would
//! otherwise look like one that compiled nothing.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::util::procfs::Process;
use crate::util::shell;

const LIBRARY: &str = "/libtriton.so";
/// A command line may hold a whole program.
const MAX_QUOTED: usize = 120;

/// Each with its command line.
#[derive(Default)]
pub struct Pythons(BTreeMap<Process, Vec<OsString>>);

impl Pythons {
    pub fn may_be_new(&self, process: Process, exe: &Path) -> bool {
        let name = exe.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"python") && !self.0.contains_key(&process)
    }

    /// Notes a process of the run, if it has loaded Triton.
    pub fn examine(&mut self, process: Process) -> Option<()> {
        let command = process.command_line()?;
        // A fork has its parent's hook, or is about to become another program.
        let is_fork = |parent: Process| {
            parent.command_line().as_ref() == Some(&command) && parent.has_mapped(LIBRARY)
        };
        if process.has_mapped(LIBRARY) && !process.parent().is_some_and(is_fork) {
            self.0.insert(process, command);
        }
        Some(())
    }

    /// The command lines of those that left none of these marks.
    pub(super) fn unmarked(&self, marks: &[PathBuf]) -> impl Iterator<Item = String> {
        let is_marked = |process: &Process| {
            let id = process.0.to_string();
            marks
                .iter()
                .any(|mark| mark.file_stem() == Some(id.as_ref()))
        };
        let unmarked = self
            .0
            .iter()
            .filter(move |(process, _)| !is_marked(process));
        unmarked.map(|(_, command)| {
            let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
            let line = shell::command_line(&words);
            format!("`{}`", String::from_iter(line.chars().take(MAX_QUOTED)))
        })
    }
}
