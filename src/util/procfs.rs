//! What Linux tells about other processes. Where there is no `/proc`, there are none.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::environment::{Environment, RUN};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u32);

impl Process {
    pub fn this() -> Self {
        Self(std::process::id())
    }

    pub fn all() -> BTreeSet<Self> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Some(Self(entry.file_name().to_str()?.parse().ok()?)))
            .collect()
    }

    /// Where `exe`, `cwd` or `fd/2` leads.
    pub fn link(self, name: &str) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/{}/{name}", self.0)).ok()
    }

    fn read(self, name: &str) -> Option<Vec<u8>> {
        std::fs::read(format!("/proc/{}/{name}", self.0)).ok()
    }

    pub fn command_line(self) -> Option<Vec<OsString>> {
        Some(items(&self.read("cmdline")?)?.map(os_string).collect())
    }

    /// The variables that it was started with.
    pub fn environment(self) -> Option<Environment> {
        let list = self.read("environ")?;
        let variables = items(&list)?.filter_map(|entry| {
            let equals = memchr::memchr(b'=', entry)?;
            Some((os_string(&entry[..equals]), os_string(&entry[equals + 1..])))
        });
        Some(variables.collect())
    }

    /// Whether it has loaded a file whose path holds this text.
    pub fn has_mapped(self, text: &str) -> bool {
        self.read("maps")
            .is_some_and(|maps| memchr::memmem::find(&maps, text.as_bytes()).is_some())
    }

    fn status(self, field: &str) -> Option<String> {
        let status = self.read("status")?;
        let status = String::from_utf8_lossy(&status);
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(value.trim().to_owned())
    }

    pub fn parent(self) -> Option<Self> {
        Some(Self(self.status("PPid:")?.parse().ok()?))
    }

    pub fn is_running(self) -> bool {
        self.status("State:")
            .is_some_and(|state| !state.starts_with(['Z', 'X']))
    }

    #[cfg(unix)]
    pub fn ignores(self, signal: i32) -> bool {
        let mask = self
            .status("SigIgn:")
            .and_then(|mask| u64::from_str_radix(&mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    /// Whether it was started inside this gated build, though its parent may be gone.
    pub fn carries(self, run_dir: &Path) -> bool {
        self.environment()
            .is_some_and(|environment| environment.get(RUN) == Some(run_dir.as_os_str()))
    }

    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |process| process.parent())
    }
}

/// `roots` and all that descend from them.
pub fn with_descendants(mut roots: BTreeSet<Process>) -> BTreeSet<Process> {
    let mut children = (Process::all().into_iter()).into_group_map_by(|child| child.parent());
    let mut unvisited = Vec::from_iter(roots.iter().copied());
    while let Some(parent) = unvisited.pop() {
        let found = children.remove(&Some(parent)).unwrap_or_default();
        roots.extend(&found);
        unvisited.extend(found);
    }
    roots
}

/// Of a list in which each item ends with a zero byte.
fn items(list: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    Some(list.strip_suffix(&[0])?.split(|&byte| byte == 0))
}

#[cfg(unix)]
fn os_string(bytes: &[u8]) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec())
}

#[cfg(not(unix))]
fn os_string(bytes: &[u8]) -> OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}
