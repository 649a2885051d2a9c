//! What was compiled for the host alone: no kernel can have moved to those sources, and their objects may launch one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::ledger::Ledger;
use crate::gpu::compilers::NO_CODE_FLAGS;
use crate::gpu::file_type::{self, FileType};
use crate::model::Measurement;
use crate::util::files;

const FILE: &str = "host.json";
const OUTPUTS_FILE: &str = "host-outputs.json";

/// What an assembler, a compiler or a linker wrote.
pub struct HostOutput {
    pub path: PathBuf,
    /// Those that it was linked from.
    pub objects: Vec<PathBuf>,
}

impl HostOutput {
    pub(super) fn of(words: &[String], dir: &Path) -> Option<Self> {
        let name = &words.windows(2).rfind(|pair| pair[0] == "-o")?[1];
        let is_object = |word: &&String| FileType::of(word) == Some(FileType::Object);
        let objects = Vec::from_iter(
            words
                .iter()
                .filter(|word| *word != name)
                .filter(is_object)
                .map(|word| dir.join(word)),
        );
        let path = dir.join(name);
        let is_compile = is_object(&name) || words[0].ends_with("as") && name != "/dev/null";
        ((is_compile || !objects.is_empty()) && !file_type::is_probe(&path))
            .then_some(Self { path, objects })
    }
}

/// The sources of a compiler's command, unless it makes no code.
pub(super) fn sources(words: &[String], dir: &Path) -> Vec<PathBuf> {
    let makes_code = !words.iter().any(|word| NO_CODE_FLAGS.contains(&&**word));
    // CMake has Ninja preprocess a Fortran source, and compile the result.
    let is_fortran = |word: &str| FileType::of(word).is_some_and(FileType::is_fortran);
    let named = words
        .iter()
        .filter(|word| file_type::is_source(word) && (makes_code || is_fortran(word)));
    named.map(|word| files::real(&dir.join(word))).collect()
}

impl Ledger<'_> {
    /// Remembers these, and returns all that earlier builds left too.
    pub fn host_outputs(&self, written: &[HostOutput]) -> BTreeSet<PathBuf> {
        let file = self.folder.join(OUTPUTS_FILE);
        let mut all: BTreeSet<PathBuf> =
            serde_json::from_slice(&std::fs::read(&file).unwrap_or_default()).unwrap_or_default();
        all.extend(
            written
                .iter()
                .filter(|one| one.objects.is_empty())
                .map(|one| one.path.clone()),
        );
        all.retain(|path| path.is_file());
        if let Ok(bytes) = serde_json::to_vec(&all) {
            let _ = files::write_own(&file, &bytes, 0o600);
        }
        all
    }

    /// The hash that each source had when it was last compiled.
    pub fn host_sources(&self) -> BTreeMap<PathBuf, Option<u64>> {
        let bytes = std::fs::read(self.folder.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Where this fails, they only count as not compiled.
    pub fn remember_host_sources(&self, compiled: &[PathBuf], run: &Measurement) {
        let mut all = self.host_sources();
        all.extend(
            compiled
                .iter()
                .map(|source| (source.clone(), files::hash(source))),
        );
        all.retain(|source, _| source.exists());
        for unit in run.all_units() {
            all.remove(&files::real(&self.root.join(&*unit.source)));
        }
        if let Ok(bytes) = serde_json::to_vec(&all) {
            let _ = files::write_own(&self.folder.join(FILE), &bytes, 0o600);
        }
    }
}
