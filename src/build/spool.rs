//! The folder where launchers leave a record of each compile for the run that gates the build.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Compile;
use crate::util::files;

const EXTENSION: &str = "record";

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// `None` where a path is not UTF-8.
    pub compile: Option<Compile>,
    /// The lines with figures, which the launcher kept out of the build's own output.
    pub figures: String,
}

pub fn create() -> Result<TempDir> {
    let dir = std::path::absolute(std::env::temp_dir())?;
    tempfile::Builder::new()
        .prefix("regguard-")
        .tempdir_in(&dir)
        .with_context(|| format!("cannot make a folder in {}; check TMPDIR", dir.display()))
}

/// The record appears whole or not at all. It holds the environment, so only its owner can read it.
pub fn leave(run_dir: &Path, record: &Record) -> Result<()> {
    let bytes = serde_json::to_vec(record)?;
    let name = RandomState::new().hash_one(std::process::id());
    Ok(files::write_own(
        &run_dir.join(format!("{name:016x}.{EXTENSION}")),
        &bytes,
        0o600,
    )?)
}

/// Takes the records that have arrived, one by one. One that cannot be read stays.
pub fn collect(run_dir: &Path) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
    let paths = fs_err::read_dir(run_dir)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<PathBuf>>>()?;
    paths.retain(|path| path.extension() == Some(EXTENSION.as_ref()));
    Ok(paths.into_iter().map(|path| {
        let record = serde_json::from_slice(&fs_err::read(&path)?)?;
        fs_err::remove_file(path)?;
        Ok(record)
    }))
}
