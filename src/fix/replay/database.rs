//! Compile commands from `compile_commands.json`, for compiles that a cache answered or that ran
//! where processes cannot be watched.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::measure::run::{Compile, Environment};

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// The compiles in the database of the build's folder: one that `command` names, or else the
/// working folder. They get the variables of a compile that was `seen`, if there is one.
pub fn compiles(command: &[OsString], seen: &[Compile]) -> Vec<Compile> {
    let mut folders = command.iter().map(Path::new).chain([Path::new(".")]);
    let text = folders.find_map(|folder| std::fs::read(folder.join("compile_commands.json")).ok());
    let entries: Option<Vec<Entry>> = text.and_then(|text| serde_json::from_slice(&text).ok());
    let environment =
        (seen.first()).map_or_else(Environment::inherited, |seen| seen.environment.clone());
    let compile = |entry: Entry| {
        // A backslash is no escape on Windows.
        let backslash = if cfg!(windows) { "/" } else { "\\" };
        let split = || shlex::split(&entry.command?.replace('\\', backslash));
        let words = entry
            .arguments
            .or_else(split)?
            .into_iter()
            .map(OsString::from);
        Compile::of(&Vec::from_iter(words), &environment, &entry.directory)
    };
    entries.into_iter().flatten().filter_map(compile).collect()
}
