//! Remembers steps by their outputs, so that an incremental build is covered as a clean one is.
//!
//! Each step is a file in the cache, replaced whole, so runs may share the folder. One that is absent or damaged is
//! only a step not known.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::claims;
use super::identity::BuildKey;
use super::inputs::{Inputs, Scanner};
use super::plan::{Plan, Planned};
use super::step::{Status, Step};
use crate::gpu::file_type;
use crate::util::digest::digest;
use crate::util::files;

/// The number is the version of the format.
const FOLDER: &str = "steps-1";
const EXTENSION: &str = "step";
/// A project's ledger is deleted after this long without a build.
const LIFETIME: Duration = Duration::from_secs(60 * 24 * 60 * 60);

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub step: Step,
    pub inputs: Inputs,
    /// The build that it was last known to be part of.
    pub build: BuildKey,
    #[serde(default)]
    pub planned: Planned,
}

pub struct Ledger<'a> {
    pub(super) folder: PathBuf,
    pub root: &'a Path,
}

impl<'a> Ledger<'a> {
    /// `root` has its links resolved. `None` where there is no cache.
    pub fn open(root: &'a Path) -> Option<Self> {
        let folder = files::cache_dir()
            .ok()?
            .join(FOLDER)
            .join(digest(&root.to_string_lossy()));
        Some(Self { folder, root })
    }

    /// Its folder, in which launchers claim their outputs.
    pub fn prepare(&self) -> Option<&Path> {
        std::fs::create_dir_all(&self.folder)
            .ok()
            .map(|()| &*self.folder)
    }

    /// Whether a run other than the one in `run_dir` is writing this file, or has written it since then.
    pub fn is_foreign(&self, output: &Path, run_dir: &Path, since: SystemTime) -> bool {
        claims::is_foreign(&self.folder, output, run_dir, since)
    }

    /// All whose outputs are still there, the latest first.
    pub fn steps(&self) -> Vec<Step> {
        self.entries().into_iter().map(|entry| entry.step).collect()
    }

    pub(super) fn entries(&self) -> Vec<Entry> {
        let paths = self
            .folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let read = |path: PathBuf| {
            let mut entry: Entry = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
            let Step {
                sources,
                output,
                hash,
                ..
            } = &entry.step;
            // What has replaced the output of a deleted source is another compile's.
            let is_replaced =
                !sources.iter().all(|source| source.exists()) && files::hash(output) != *hash;
            if !output.is_file() || is_replaced {
                // Another run may have been first.
                let _ = (
                    std::fs::remove_file(path.with_extension("claim")),
                    std::fs::remove_file(path),
                );
                return None;
            }
            entry.step.status = Status::Remembered;
            (entry.step.compile.iter_mut())
                .for_each(|compile| compile.environment = compile.environment.restored());
            Some(entry)
        };
        let mut entries = Vec::from_iter(
            paths
                .filter(|path| path.extension() == Some(EXTENSION.as_ref()))
                .filter_map(read),
        );
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.step.started));
        entries
    }

    pub(super) fn remember<'s>(
        &self,
        steps: impl Iterator<Item = &'s Step>,
        key: &BuildKey,
        plan: &Plan,
        scanner: &mut Scanner,
    ) -> Result<()> {
        let lasts = |step: &&Step| {
            step.hash.is_some()
                && step.output.is_file()
                && step.sources.iter().all(|source| source.exists())
                && !step
                    .sources
                    .iter()
                    .chain([&step.output])
                    .any(|path| file_type::is_probe(path))
        };
        for step in steps.filter(lasts) {
            let mut inputs = scanner.inputs(step);
            // A file that was edited while the build ran is not what the step read.
            let is_late = |file: &PathBuf| {
                files::modified(file)
                    .is_some_and(|time| time > step.started && time < SystemTime::now())
            };
            if step.status != Status::Escaped {
                inputs
                    .own
                    .iter_mut()
                    .filter(|(file, _)| is_late(file))
                    .for_each(|(_, hash)| *hash = 0);
            }
            self.store(step, inputs, key, plan)?;
        }
        for other in self.folder.with_file_name("").read_dir()?.flatten() {
            let age = files::modified(&other.path()).and_then(|time| time.elapsed().ok());
            if age > Some(LIFETIME) {
                let _ = std::fs::remove_dir_all(other.path());
            }
        }
        Ok(())
    }

    pub(super) fn store(
        &self,
        step: &Step,
        inputs: Inputs,
        build: &BuildKey,
        plan: &Plan,
    ) -> Result<()> {
        let mut step = Step {
            kept: None,
            ..step.clone()
        };
        (step.compile.iter_mut())
            .for_each(|compile| compile.environment = compile.environment.trimmed());
        let path = claims::path_of(&self.folder, &step.output, EXTENSION);
        let entry = Entry {
            planned: plan.planned(&step.output),
            step,
            inputs,
            build: build.clone(),
        };
        fs_err::create_dir_all(&self.folder)?;
        Ok(files::write_own(
            &path,
            &serde_json::to_vec(&entry)?,
            0o600,
        )?)
    }
}
