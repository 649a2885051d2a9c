//! Compiles that only try the compiler. They may fail, or hide their output.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use super::built;
use crate::gpu::names;
use crate::model::Measurement;
use crate::read::log::Log;
use crate::util::git::Git;

pub struct Probes<'a> {
    started: SystemTime,
    baseline: Option<&'a Measurement>,
    logged: Vec<String>,
}

impl<'a> Probes<'a> {
    pub fn new(started: SystemTime, baseline: Option<&'a Measurement>, log: &Log) -> Self {
        Self {
            started,
            baseline,
            logged: log.symbols().map(str::to_owned).collect(),
        }
    }

    /// Whether a source is one that git ignores, or that the build wrote and git does not know.
    pub fn is_untracked(&self, source: &Path) -> bool {
        let Ok(path) = std::path::absolute(source) else {
            return false;
        };
        let (git, name) = (
            Git::at(path.parent().unwrap_or(&path)),
            path.to_string_lossy(),
        );
        let is_new = path
            .metadata()
            .is_ok_and(|metadata| built::is_written(&metadata, self.started));
        git.ask(&["check-ignore", "--", &name]).is_ok() || (is_new && !git.tracks(&path))
    }

    /// Whether it names a kernel of the baseline that no other compile reported. That tells a
    /// generated source from a probe.
    pub fn names_absent_kernel(&self, source: &Path) -> bool {
        let text = std::fs::read(source).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let words: HashSet<&str> = text
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .collect();
        let kernels = self.baseline.iter().flat_map(|baseline| &baseline.kernels);
        let mut named = kernels
            .map(|row| names::origin(&row.name, None).routine)
            .filter(|routine| words.contains(&**routine));
        named.any(|routine| {
            let mangled = format!("{}{routine}", routine.len());
            !self
                .logged
                .iter()
                .any(|symbol| *symbol == routine || symbol.contains(&mangled))
        })
    }
}

/// CMake, Meson and configure try the compiler on files such as these.
pub fn is_named_as_probe(source: &Path) -> bool {
    let is_named = |stem: &std::ffi::OsStr| stem == "conftest" || stem == "CMakeCUDACompilerId";
    built::is_in_probe_folder(source) || source.file_stem().is_some_and(is_named)
}
