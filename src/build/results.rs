//! The objects of compiles that ran apart from any build, kept by a digest of their inputs.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::recompile::{LISTED, OUTPUT, Scratch};
use super::{Compile, inputs};
use crate::util::files;

/// The folder that the Action restores and saves, in place of the cache's.
pub const FOLDER: &str = "REGGUARD_RESULTS";
const LIFETIME: Duration = Duration::from_secs(14 * 24 * 60 * 60);
const COMPILE_LIMIT: Duration = Duration::from_secs(4 * 60 * 60);

pub struct Results {
    folder: PathBuf,
    _temporary: Option<TempDir>,
    hashes: HashMap<PathBuf, Option<u64>>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// Of the object.
    hash: u64,
    /// The compiler's programs and the system's headers and their folders.
    others: Vec<(PathBuf, Option<u64>)>,
    report: String,
}

/// What a compile wrote and printed.
pub struct Compiled {
    pub object: PathBuf,
    pub report: String,
}

/// Where results outlast a run, without those that no run has used for long. `None` if nothing can be written there.
pub fn folder() -> Option<PathBuf> {
    let given = std::env::var_os(FOLDER).filter(|folder| !folder.is_empty());
    let folder = given
        .map(PathBuf::from)
        .or_else(|| Some(files::cache_dir().ok()?.join("results")))?;
    std::fs::create_dir_all(&folder).ok()?;
    tempfile::tempfile_in(&folder).ok()?;
    for path in folder.read_dir().ok()?.flatten().map(|entry| entry.path()) {
        if files::modified(&path).and_then(|time| time.elapsed().ok()) > Some(LIFETIME) {
            let _ = std::fs::remove_file(path);
        }
    }
    Some(folder)
}

/// A hash of a file, or of the names below a folder, since `__has_include` may find a new one.
fn state(path: &Path) -> Option<u64> {
    let names = || {
        let below = ignore::WalkBuilder::new(path)
            .standard_filters(false)
            .build()
            .flatten();
        format!(
            "{:?}",
            BTreeSet::from_iter(below.map(ignore::DirEntry::into_path))
        )
    };
    match path.is_dir() {
        true => Some(xxhash_rust::xxh3::xxh3_64(names().as_bytes())),
        false => files::hash(path),
    }
}

impl Results {
    /// Unless they are to be `kept`, it starts empty and lasts for this run.
    pub fn open(kept: bool) -> Result<Self> {
        if let Some(folder) = kept.then(folder).flatten() {
            return Ok(Self {
                folder,
                _temporary: None,
                hashes: HashMap::new(),
            });
        }
        let temporary = tempfile::Builder::new().prefix("regguard-").tempdir()?;
        Ok(Self {
            folder: temporary.path().to_owned(),
            _temporary: Some(temporary),
            hashes: HashMap::new(),
        })
    }

    /// It holds only while the files that its key does not cover are as they were.
    pub fn get(&mut self, key: &str) -> Option<Compiled> {
        let [object, record] = self.paths(key);
        let Record {
            hash,
            others,
            report,
        } = serde_json::from_slice(&std::fs::read(&record).ok()?).ok()?;
        let mut is_same = |(path, then): (PathBuf, Option<u64>)| {
            *self
                .hashes
                .entry(path)
                .or_insert_with_key(|path| state(path))
                == then
        };
        (files::hash(&object) == Some(hash) && others.into_iter().all(&mut is_same))
            .then_some(())?;
        for path in [&object, &record] {
            let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(Compiled { object, report })
    }

    /// Keeps what `run` leaves in its scratch folder.
    pub fn make(
        &self,
        key: &str,
        compile: &Compile,
        is_in_key: impl Fn(&PathBuf) -> bool,
        run: impl FnOnce(&Scratch) -> Result<String>,
    ) -> Result<Compiled> {
        let scratch = Scratch::with_limit(COMPILE_LIMIT)?;
        let (report, [object, record]) = (run(&scratch)?, self.paths(key));
        let written = fs_err::read(scratch.path().join(OUTPUT))?;
        files::write_own(&object, &written, 0o600)?;
        let listed = inputs::in_rules(
            &std::fs::read_to_string(scratch.path().join(LISTED)).unwrap_or_default(),
            scratch.path(),
        );
        let others = listed
            .into_iter()
            .filter(|path| !is_in_key(path) && !path.starts_with(files::real(scratch.path())));
        let others = others
            .chain(inputs::tools(compile))
            .chain(inputs::system_folders(compile))
            .map(|path| (path.clone(), state(&path)));
        let kept = Record {
            hash: files::hash(&object).unwrap_or_default(),
            others: others.collect(),
            report,
        };
        files::write_own(&record, &serde_json::to_vec(&kept)?, 0o600)?;
        Ok(Compiled {
            object,
            report: kept.report,
        })
    }

    fn paths(&self, key: &str) -> [PathBuf; 2] {
        ["o", "json"].map(|end| self.folder.join(key).with_extension(end))
    }
}
