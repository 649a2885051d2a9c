//! The variables of a process.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// Set inside a gated build, to the folder where launchers leave their records.
pub const RUN: &str = "REGGUARD_RUN";
/// Set for a compiler that a launcher runs, so that a second launcher adds nothing.
pub const LAUNCHED: &str = "REGGUARD_LAUNCHED";

const PLAINER_CACHE: &str =
    "cannot put the cache on a search path; set REGGUARD_CACHE_DIR to a plainer path";

/// All the variables of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment(Vec<(OsString, OsString)>);

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}

impl Environment {
    pub fn inherited() -> Self {
        std::env::vars_os().collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(OsString, OsString)> {
        self.0.iter()
    }

    /// A variable's value, unless it is empty.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.0.iter().find(|(key, _)| same_name(key, name))?;
        (!value.is_empty()).then_some(value)
    }

    pub fn text(&self, name: &str) -> String {
        self.get(name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.remove(name);
        self.0.push((name.into(), value.as_ref().to_owned()));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(key, _)| !same_name(key, name));
    }

    /// Adds words to a variable, unless an enclosing run already has.
    pub fn append(&mut self, name: &str, words: &str) {
        let mut value = self.get(name).unwrap_or_default().to_owned();
        if !value.to_string_lossy().contains(words) {
            value.push(if value.is_empty() { "" } else { " " });
            value.push(words);
            self.set(name, value);
        }
    }

    /// Adds a folder to the end of a list of them.
    pub fn append_folder(&mut self, name: &str, folder: PathBuf) -> Result<()> {
        let others = self.get(name).into_iter().flat_map(std::env::split_paths);
        let folders = others
            .filter(|other| *other != folder)
            .chain([folder.clone()]);
        let list = std::env::join_paths(folders).context(PLAINER_CACHE)?;
        self.set(name, list);
        Ok(())
    }

    /// Adds a folder to the start of a list of them.
    pub fn prepend_folder(&mut self, name: &str, folder: PathBuf) -> Result<()> {
        let others = self.get(name).into_iter().flat_map(std::env::split_paths);
        let others = others.filter(|other| *other != folder);
        let list = std::env::join_paths([folder.clone()].into_iter().chain(others));
        self.set(name, list.context(PLAINER_CACHE)?);
        Ok(())
    }

    pub fn path(&self) -> Vec<PathBuf> {
        self.get("PATH")
            .map_or_else(Vec::new, |path| std::env::split_paths(path).collect())
    }

    pub fn set_path(&mut self, dirs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let path = std::env::join_paths(dirs).context(PLAINER_CACHE)?;
        self.set("PATH", path);
        Ok(())
    }

    pub fn prepend_path(&mut self, dir: PathBuf) -> Result<()> {
        self.set_path([dir].into_iter().chain(self.path()))
    }

    /// Every program of this name that a process in `dir` could run, in PATH's order.
    pub fn find(&self, program: &OsStr, dir: &Path) -> Vec<PathBuf> {
        which::which_in_all(program.to_owned(), self.get("PATH"), dir).map_or_else(
            |_| Vec::new(),
            |found| found.map(|path| dir.join(path)).collect(),
        )
    }

    /// A program set to run with these variables and no others.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.0.iter().cloned());
        command
    }
}

fn same_name(key: &OsStr, name: &str) -> bool {
    key == name || cfg!(windows) && key.eq_ignore_ascii_case(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appending_keeps_what_is_there_and_repeats_nothing() {
        let mut environment = Environment::default();
        environment.set("FLAGS", "-O3");
        environment.append("FLAGS", "-Xptxas -v");
        environment.append("FLAGS", "-Xptxas -v");
        assert_eq!(environment.text("FLAGS"), "-O3 -Xptxas -v");
    }
}
