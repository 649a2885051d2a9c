//! Makes every Python of a run load `sitecustomize.py`, and lists the files that the script wrote.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::measure::run::Environment;
use crate::measure::run::environment::ensure_file;
use crate::measure::run::shims::in_cache;
use crate::util::digest::digest;

const SCRIPT: &str = include_str!("sitecustomize.py");
/// In the run's folder. The script names it too.
const RECORDS: &str = "triton";

/// What the script leaves, by its extension.
pub const KERNEL: &str = "kernel";
pub const DRAFT: &str = "draft";
/// Named for the process.
pub const ATTACHED: &str = "attached";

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

/// The files of one kind that it left, sorted.
pub fn left(run_dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let paths = fs_err::read_dir(run_dir.join(RECORDS))?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<PathBuf>>>()?;
    paths.retain(|path| path.extension() == Some(extension.as_ref()));
    paths.sort();
    Ok(paths)
}
