//! Makes every Python of a run load `sitecustomize.py`, and collects the files that the script wrote.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::escapes::Escapes;
use super::shims::in_cache;
use super::spool;
use crate::util::digest::digest;
use crate::util::environment::Environment;
use crate::util::files::ensure_file;

const SCRIPT: &str = include_str!("sitecustomize.py");
/// In the run's folder. The script names it too.
const RECORDS: &str = "triton";

/// What the script leaves, by its extension.
const KERNEL: &str = "kernel";
const DRAFT: &str = "draft";
/// Named for the process.
const ATTACHED: &str = "attached";

/// The script's path is the same on every run, since a build may store it or hash it.
pub fn install(environment: &mut Environment, run_dir: &Path) -> Result<()> {
    fs_err::create_dir(run_dir.join(RECORDS))?;
    let folder = in_cache(run_dir, |parent| {
        let folder = parent.join(format!("regguard-python-{}", &digest(SCRIPT)[..12]));
        ensure_file(&folder.join("sitecustomize.py"), SCRIPT)?;
        // A folder that no search path can hold gives way to the run's own.
        std::env::join_paths([&folder])?;
        Ok(folder)
    })?;
    environment.prepend_folder("PYTHONPATH", folder)
}

/// What the Pythons of a run left.
#[derive(Default)]
pub struct Output {
    /// One for each kernel that was compiled, or taken from Triton's cache.
    pub records: Vec<Vec<u8>>,
    pub has_cut_record: bool,
    /// The commands that loaded Triton without the script.
    pub unhooked: BTreeSet<String>,
    pub imported_triton: bool,
}

impl Output {
    pub(super) fn collect(run_dir: &Path, escapes: &Escapes) -> Result<Self> {
        let left = |extension| spool::read_all(&run_dir.join(RECORDS), extension);
        let marks = Vec::from_iter(left(ATTACHED)?.into_iter().map(|(path, _)| path));
        Ok(Self {
            records: left(KERNEL)?.into_iter().map(|(_, bytes)| bytes).collect(),
            has_cut_record: !left(DRAFT)?.is_empty(),
            unhooked: escapes.unmarked_pythons(&marks).collect(),
            imported_triton: !marks.is_empty(),
        })
    }
}
