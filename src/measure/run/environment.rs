//! The variables that carry flags into a build that nobody edited.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::measure::toolkit::Toolkit;
use crate::target::compilers::Family;
use crate::util::digest::digest;
use crate::util::files::{self, cache_dir};

/// Set inside a gated build, to the folder where launchers leave their records.
pub const RUN: &str = "REGGUARD_RUN";
/// Set for a compiler that a launcher runs, so that a second launcher adds nothing.
pub const LAUNCHED: &str = "REGGUARD_LAUNCHED";
/// This program, for shims to call.
pub const EXE: &str = "REGGUARD_EXE";
/// nvcc puts these before and after its arguments.
pub const NVCC_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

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

    /// What a gated build runs in. The flags are the same on every run, or nothing would ever
    /// be cached.
    pub(super) fn for_build(toolkit: Option<&Toolkit>, run_dir: &Path) -> Result<Self> {
        let mut environment = Self::inherited();
        environment.set(RUN, run_dir);
        environment.set(EXE, std::env::current_exe().unwrap_or_default());
        environment.remove(LAUNCHED);
        // Makefiles read it, and regguard may have changed its directory.
        let here = std::env::current_dir()?;
        if Path::new(&environment.text("PWD"))
            .canonicalize()
            .ok()
            .as_ref()
            != Some(&here)
        {
            environment.set("PWD", here);
        }
        if let Some(toolkit) = toolkit {
            toolkit.select(&mut environment)?;
        }
        environment.append("NVCC_APPEND_FLAGS", &Family::Nvcc.verbose_flags().join(" "));
        // `Used N registers` names no kernel, so parallel compiles must not mix their lines.
        environment.append("GNUMAKEFLAGS", "--output-sync=target");
        environment.configure_ccache();
        environment.configure_clang(run_dir);

        Ok(environment)
    }

    /// ccache does not hash the variables that carry our flags, so entries made without them
    /// would be hits that print nothing. A namespace of our own holds entries that replay them.
    fn configure_ccache(&mut self) {
        let carriers = NVCC_VARIABLES.into_iter().chain(["CCC_OVERRIDE_OPTIONS"]);
        let flags = Vec::from_iter(carriers.map(|name| self.text(name))).join("\n");
        self.append(
            "CCACHE_NAMESPACE",
            &format!("regguard-{}", &digest(&flags)[..12]),
        );
    }

    /// The flags go in a configuration file, because clang does not report that file's flags as
    /// unused, which would fail a host-only compile under `-Werror`.
    fn configure_clang(&mut self, run_dir: &Path) {
        let flags = Family::Clang.verbose_flags().join(" ") + "\n";
        let file = cache_dir()
            .into_iter()
            .chain([run_dir.to_owned()])
            .filter_map(|dir| Some(dir.join("clang.cfg").to_str()?.to_owned()))
            // The variable has no way to quote a space.
            .filter(|file| !file.contains(' '))
            .find(|file| ensure_file(Path::new(file), &flags).is_ok());
        let Some(file) = file else { return };
        if self.get("CCC_OVERRIDE_OPTIONS").is_none() {
            // A leading `#` keeps clang from reporting the edits.
            self.set("CCC_OVERRIDE_OPTIONS", "#");
        }
        self.append("CCC_OVERRIDE_OPTIONS", &format!("^{file} ^--config"));
    }

    /// All the arguments that nvcc acts on when it is given these.
    pub fn with_nvcc_flags(&self, words: &[String]) -> Vec<String> {
        let [before, after] =
            NVCC_VARIABLES.map(|name| shlex::split(&self.text(name)).unwrap_or_default());
        [&before[..], words, &after].concat()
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
    pub(super) fn append(&mut self, name: &str, words: &str) {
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

    pub(super) fn path(&self) -> Vec<PathBuf> {
        self.get("PATH")
            .map_or_else(Vec::new, |path| std::env::split_paths(path).collect())
    }

    pub(super) fn set_path(&mut self, dirs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let path = std::env::join_paths(dirs).context(PLAINER_CACHE)?;
        self.set("PATH", path);
        Ok(())
    }

    pub fn prepend_path(&mut self, dir: PathBuf) -> Result<()> {
        self.set_path([dir].into_iter().chain(self.path()))
    }

    /// Every program of this name that a process in `dir` could run, in PATH's order.
    pub(super) fn find(&self, program: &OsStr, dir: &Path) -> Vec<PathBuf> {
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

/// Makes `path` hold `content`, in one step, since other runs may be using it.
pub fn ensure_file(path: &Path, content: &str) -> std::io::Result<()> {
    if std::fs::read(path).is_ok_and(|known| known == content.as_bytes()) {
        return Ok(());
    }
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mode = if content.starts_with("#!") {
        0o755
    } else {
        0o644
    };
    files::write_own(path, content.as_bytes(), mode)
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
