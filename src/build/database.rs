//! Compile commands from `compile_commands.json`, for compiles that regguard did not see.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::compile::Compile;
use crate::util::environment::Environment;

pub const NAME: &str = "compile_commands.json";

/// A command, and the folder that it runs in.
pub type Line = (Vec<OsString>, PathBuf);

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// Each command of a folder's database, with the folder that it runs in. `None` if there is none.
pub fn read(folder: &Path) -> Option<Vec<Line>> {
    let text = std::fs::read(folder.join(NAME)).ok()?;
    let entries: Vec<Entry> = serde_json::from_slice(&text).unwrap_or_default();
    let command = |entry: Entry| {
        // A backslash is no escape on Windows.
        let backslash = if cfg!(windows) { "/" } else { "\\" };
        let split = || shlex::split(&entry.command?.replace('\\', backslash));
        let words = entry
            .arguments
            .or_else(split)?
            .into_iter()
            .map(OsString::from);
        Some((words.collect(), entry.directory))
    };
    Some(entries.into_iter().filter_map(command).collect())
}

/// The compiles in the database of the build's folder: one that `command` names, or else the
/// working folder. They get the variables of a compile that was `seen`, if there is one.
pub fn compiles(command: &[OsString], seen: &[Compile]) -> Vec<Compile> {
    let mut folders = command.iter().map(Path::new).chain([Path::new(".")]);
    let environment =
        (seen.first()).map_or_else(Environment::inherited, |seen| seen.environment.clone());
    let listed = folders.find_map(read).unwrap_or_default();
    listed
        .iter()
        .filter_map(|(words, dir)| Compile::of(words, &environment, dir))
        .collect()
}
