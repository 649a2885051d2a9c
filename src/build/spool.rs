//! The run's own folder, where launchers leave what they saw for the run that gates the build.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::offload_link::OffloadLink;
use super::step::Step;
use crate::util::files;

const EXTENSION: &str = "record";
const SETTINGS: &str = "settings.json";

#[derive(Serialize, Deserialize)]
pub enum Record {
    Step(Box<Step>),
    Link(OffloadLink),
}

/// What a launcher needs to know of the run.
#[derive(Default, Serialize, Deserialize)]
pub struct Settings {
    pub root: PathBuf,
    pub ledger: Option<PathBuf>,
}

impl Settings {
    pub fn read(run_dir: &Path) -> Self {
        let bytes = std::fs::read(run_dir.join(SETTINGS)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// A path that is not UTF-8 cannot be stored, and launchers then do without.
    pub fn write(&self, run_dir: &Path) -> Result<()> {
        Ok(fs_err::write(
            run_dir.join(SETTINGS),
            serde_json::to_vec(self).unwrap_or_default(),
        )?)
    }
}

pub fn create() -> Result<TempDir> {
    let dir = std::path::absolute(std::env::temp_dir())?;
    tempfile::Builder::new()
        .prefix("regguard-")
        .tempdir_in(&dir)
        .with_context(|| format!("cannot make a folder in {}; check TMPDIR", dir.display()))
}

fn new_path(run_dir: &Path, extension: &str) -> PathBuf {
    let name = RandomState::new().hash_one(std::process::id());
    run_dir.join(format!("{name:016x}.{extension}"))
}

/// The record appears whole or not at all. It holds the environment, so only its owner can read it.
///
/// One with a path that is not UTF-8 is left out. Its figures are still in the build's output.
pub fn leave(run_dir: &Path, record: &Record) -> Result<()> {
    if let Ok(bytes) = serde_json::to_vec(record) {
        files::write_own(&new_path(run_dir, EXTENSION), &bytes, 0o600)?;
    }
    Ok(())
}

/// Gives a step's output a second name here. On another file system that takes a copy, which a program is too large for.
pub fn keep_output(run_dir: &Path, step: &Step) -> Option<PathBuf> {
    let kept = new_path(run_dir, "output");
    let copy = || {
        std::fs::copy(&step.output, &kept).ok()?;
        let file = File::options().write(true).open(&kept).ok()?;
        file.set_modified(files::modified(&step.output)?).ok()
    };
    step.hash?;
    (std::fs::hard_link(&step.output, &kept).is_ok() || (!step.links() && copy().is_some()))
        .then_some(kept)
}

/// The contents of a folder's files of one kind, in the order of their names.
pub fn read_all(folder: &Path, extension: &str) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let paths = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<PathBuf>>>()?;
    paths.retain(|path| path.extension() == Some(extension.as_ref()));
    paths.sort();
    let read = |path: PathBuf| Ok((path.clone(), fs_err::read(path)?));
    paths.into_iter().map(read).collect()
}

pub fn collect(run_dir: &Path) -> Result<Vec<Record>> {
    let all = read_all(run_dir, EXTENSION)?.into_iter();
    all.map(|(_, bytes)| Ok(serde_json::from_slice(&bytes)?))
        .collect()
}

/// Each launcher holds a shared lock on this file while its compiler runs.
pub fn running(run_dir: &Path) -> std::io::Result<File> {
    File::options()
        .create(true)
        .append(true)
        .read(true)
        .open(run_dir.join("running.lock"))
}
