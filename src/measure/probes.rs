//! Compiles that only try the compiler. They may fail, or hide their output.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use crate::gpu::{file_type, names};
use crate::model::Measurement;
use crate::util::files;
use crate::util::git::Git;

pub struct Probes<'a> {
    pub dir: &'a Path,
    pub started: SystemTime,
    pub baseline: Option<&'a Measurement>,
    /// The kernels that the build's output shows, or that a lasting output has.
    pub logged: Vec<String>,
}

impl Probes<'_> {
    /// For a source that failed in a compile which is no step: whether it only tried the compiler.
    pub fn is_tried(&self, source: &Path) -> bool {
        let source = self.dir.join(source);
        file_type::is_probe(&source)
            || !source.exists()
            || (self.is_untracked(&source) && !self.names_absent_kernel(&source))
    }

    /// Whether a source is one that git ignores, or that the build wrote and git does not know.
    pub fn is_untracked(&self, path: &Path) -> bool {
        let (git, name) = (
            Git::at(path.parent().unwrap_or(path)),
            path.to_string_lossy(),
        );
        let is_new = path
            .metadata()
            .is_ok_and(|metadata| files::is_written(&metadata, self.started));
        git.ask(&["check-ignore", "--", &name]).is_ok() || (is_new && !git.tracks(path))
    }

    /// Whether it names a kernel of the baseline that no other compile reported. That tells a
    /// generated source from a probe.
    pub fn names_absent_kernel(&self, source: &Path) -> bool {
        let text = std::fs::read(source).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let words: HashSet<&str> = crate::util::words::identifiers(&text).collect();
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
