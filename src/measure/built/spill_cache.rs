//! What logs said of cubins, kept in the cache folder: one small file for each cubin's hash.
//!
//! A file is replaced whole, so runs may share the folder. Any that is absent or damaged is
//! only a figure not known.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_128;

use crate::measure::join::Memo;
use crate::util::digest::digest;
use crate::util::files;

/// The number is the version of the memo format.
const FOLDER: &str = "figures-1";
/// A drawer is the subfolder for a hash's first byte. There are 256, so 32,768 cubins are remembered.
const DRAWER_SIZE: usize = 128;
/// How often a memo in use has its mtime renewed, so that it is pruned last.
const REFRESH: Duration = Duration::from_secs(24 * 60 * 60);

pub struct SpillCache {
    folder: Option<PathBuf>,
}

impl SpillCache {
    pub fn open() -> Self {
        let cache = files::cache_dir().ok();
        Self {
            folder: cache.map(|cache| cache.join(FOLDER)),
        }
    }

    fn drawer(&self, hash: u128) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{:02x}", hash >> 120)))
    }

    pub fn recall(&self, hash: u128) -> Option<Memo> {
        let path = self.drawer(hash)?.join(file_name(hash));
        let memo = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
        if modified(&path).and_then(|time| time.elapsed().ok()) > Some(REFRESH) {
            let file = File::options().write(true).open(&path);
            // A cache that cannot be written can still be read.
            let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(memo)
    }

    /// The project's nvlink: `known`, which is then remembered, or else the one from last time.
    pub fn linker(&self, project: &str, known: Option<PathBuf>) -> Option<PathBuf> {
        let Some(drawer) = self.drawer(xxh3_128(project.as_bytes())) else {
            return known;
        };
        let note = drawer.join(format!("{}.nvlink", digest(project)));
        match &known {
            Some(program) => {
                let write =
                    |()| files::write_own(&note, program.as_os_str().as_encoded_bytes(), 0o600);
                // Without it, a later run only has to find nvlink for itself.
                let _ = fs_err::create_dir_all(&drawer).and_then(write);
                known
            }
            None => Some(std::fs::read_to_string(note).ok()?.into())
                .filter(|program: &PathBuf| program.is_file()),
        }
    }

    pub fn remember(&self, memos: &[(u128, Memo)]) -> Result<()> {
        let mut drawers = BTreeSet::new();
        for (hash, memo) in memos {
            let drawer = self.drawer(*hash).context("there is no cache folder")?;
            fs_err::create_dir_all(&drawer)?;
            files::write_own(
                &drawer.join(file_name(*hash)),
                &serde_json::to_vec(memo)?,
                0o600,
            )?;
            drawers.insert(drawer);
        }
        drawers.iter().try_for_each(|drawer| prune(drawer))
    }
}

fn file_name(hash: u128) -> String {
    format!("{hash:032x}.json")
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Removes the memos that were used longest ago.
fn prune(drawer: &Path) -> Result<()> {
    let entries = fs_err::read_dir(drawer)?.flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    if let Some(excess @ 1..) = paths.len().checked_sub(DRAWER_SIZE) {
        paths.sort_by_cached_key(|path| modified(path));
        for path in &paths[..excess] {
            // Another run may have been first.
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache(folder: &Path) -> SpillCache {
        SpillCache {
            folder: Some(folder.to_owned()),
        }
    }

    #[test]
    fn a_damaged_memo_is_unknown() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache(folder.path());
        cache.remember(&[(7, Memo::default())]).unwrap();
        assert_eq!(cache.recall(7), Some(Memo::default()));
        std::fs::write(folder.path().join("00").join(file_name(7)), "{\"proj").unwrap();
        assert_eq!(cache.recall(7), None);
    }

    #[test]
    fn a_full_drawer_loses_what_was_used_longest_ago() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, drawer) = (cache(folder.path()), folder.path().join("00"));
        let memos: Vec<_> = (0..DRAWER_SIZE as u128)
            .map(|n| (n, Memo::default()))
            .collect();
        cache.remember(&memos).unwrap();
        for (hash, days) in [(1, 9), (2, 5)] {
            let file = File::options()
                .write(true)
                .open(drawer.join(file_name(hash)));
            let then = SystemTime::now() - REFRESH * days;
            file.unwrap().set_modified(then).unwrap();
        }
        cache.recall(1).unwrap();
        cache.remember(&[(1000, Memo::default())]).unwrap();
        assert_eq!(drawer.read_dir().unwrap().count(), DRAWER_SIZE);
        assert!(cache.recall(1).is_some() && cache.recall(2).is_none());
    }

    #[test]
    fn a_reader_never_sees_half_of_a_concurrent_write() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache(folder.path());
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for _ in 0..50 {
                        cache.remember(&[(7, Memo::default())]).unwrap();
                        assert!(cache.recall(7).is_some());
                    }
                });
            }
        });
    }
}
