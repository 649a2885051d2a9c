//! Which files of a folder may be binaries of the project.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use ignore::{DirEntry, WalkBuilder};

use crate::gpu::file_type::{FileType, is_probe_folder};
use crate::util::files::is_written;

/// Version control, and packages of other languages.
const SKIPPED_FOLDERS: [&str; 6] = [
    ".git",
    ".hg",
    ".svn",
    ".ccache",
    "node_modules",
    "__pycache__",
];

const PACKAGES: &str = "site-packages";

fn is_skipped_folder(path: &Path) -> bool {
    is_probe_folder(path) || SKIPPED_FOLDERS.iter().any(|name| path.ends_with(name))
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

/// The root of a virtual or conda environment.
fn is_environment(entry: &DirEntry) -> bool {
    let has = |name| entry.path().join(name).exists();
    entry.depth() > 0 && is_folder(entry) && (has("pyvenv.cfg") || has("conda-meta"))
}

fn is_package(entry: &DirEntry) -> bool {
    let parent = entry.path().parent();
    parent.is_some_and(|parent| parent.ends_with(PACKAGES))
}

/// Ignore files do not apply, since build folders are what they hide. Links to folders are not
/// followed.
fn walk_for(
    root: &Path,
    skip: fn(&DirEntry) -> bool,
    wanted: fn(Option<FileType>) -> bool,
) -> ignore::Walk {
    let keep = move |entry: &DirEntry| match is_folder(entry) {
        _ if skip(entry) => false,
        true => !is_skipped_folder(entry.path()),
        // Most files are ruled out by name, with no system call.
        false => wanted(FileType::of(entry.path())),
    };
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(false).filter_entry(keep).build()
}

fn walk(root: &Path, skip: fn(&DirEntry) -> bool) -> ignore::Walk {
    walk_for(root, skip, |kind| kind.is_none_or(FileType::is_binary))
}

/// The files below `root` that may have been compiled.
pub fn sources(root: &Path) -> impl Iterator<Item = PathBuf> {
    let is_source = |kind: Option<FileType>| {
        kind.is_some_and(|kind| matches!(kind, FileType::Cuda | FileType::Cpp) || kind.is_fortran())
    };
    walk_for(root, is_environment, is_source)
        .flatten()
        .filter(|entry| !is_folder(entry))
        .map(DirEntry::into_path)
}

/// The names under which a binary may list this source.
pub fn listed_names(source: &Path) -> impl Iterator<Item = &str> {
    // Only nvcc leaves out the extension.
    let stem = source
        .file_stem()
        .filter(|_| FileType::of(source).is_some_and(FileType::is_cpp));
    source
        .file_name()
        .into_iter()
        .chain(stem)
        .filter_map(|name| name.to_str())
}

/// Whether a file that a build wrote is only a copy of an older one below `root`.
pub fn has_original(root: &Path, copy: &Path) -> bool {
    let Ok(own) = copy.metadata() else {
        return false;
    };
    let is_original = |entry: DirEntry| {
        let is_older = |other: Metadata| {
            other.len() == own.len() && other.modified().ok() < own.modified().ok()
        };
        entry.metadata().is_ok_and(is_older)
            && std::fs::read(entry.path()).ok() == std::fs::read(copy).ok()
    };
    walk(root, is_environment).flatten().any(is_original)
}

/// The files below an input folder, sorted.
pub fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walk(folder, is_environment) {
        let entry = entry.with_context(|| format!("cannot list {}", folder.display()))?;
        let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
        if is_file || (entry.path_is_symlink() && entry.path().is_file()) {
            files.push(entry.into_path());
        }
    }
    files.sort();
    Ok(files)
}

/// The files that a build wrote below `root`, sorted, and the objects that it left as they were. Python's packages are
/// not searched: they can hold gigabytes of other people's kernels.
pub fn written(root: &Path, since: SystemTime) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut files, mut older_objects) = (Vec::new(), Vec::new());
    for entry in walk(root, is_package)
        .flatten()
        .filter(|entry| !is_folder(entry))
    {
        if entry
            .metadata()
            .is_ok_and(|facts| facts.is_file() && is_written(&facts, since))
        {
            files.push(entry.into_path());
        } else if FileType::of(entry.path()) == Some(FileType::Object) {
            older_objects.push(entry.into_path());
        }
    }
    files.sort();
    (files, older_objects)
}
