//! Whether the binaries in a folder are still those of the project's sources.
//!
//! A binary names its sources without their folders or extensions, so every file of that name
//! counts: one that is unchanged is enough.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Binaries, find};
use crate::measure::binary::Container;
use crate::measure::join::{Binary, Source};
use crate::target::file_type::FileType;

/// Fills in each file's `sources`, from the tree below `root`.
pub fn look_up(root: &Path, files: &mut [Binary]) {
    // `ar` keeps the members that an archive had before.
    let is_all_new =
        |file: &Binary| file.fresh && (file.contents.kind != Container::Archive || !file.named);
    if files
        .iter()
        .all(|file| is_all_new(file) || stems(file).is_empty())
    {
        return;
    }
    // For each name, the time of the oldest source. A `scan.cpp` counts only where no `scan.cu` is.

    let mut oldest: HashMap<String, Option<(bool, SystemTime)>> = files
        .iter()
        .flat_map(stems)
        .map(|stem| (stem, None))
        .collect();
    for path in find::sources(root) {
        for name in find::listed_names(&path) {
            if let Some(known) = oldest.get_mut(name)
                && let Ok(time) = path.metadata().and_then(|found| found.modified())
            {
                let found = (path.extension() != Some("cu".as_ref()), time);
                *known = Some(known.map_or(found, |known| known.min(found)));
            }
        }
    }
    for file in files {
        // A folder restored from a cache has old times of modification, but was put here lately.
        let placed = file
            .path
            .as_deref()
            .and_then(|path| find::changed(&path.metadata().ok()?));
        let written = placed.map_or(file.modified, |placed| placed.max(file.modified));
        let state = |stem: String| match oldest[&stem] {
            // The name of a cubin is only a guess at its source's.
            None if file.contents.sources.is_empty() => None,
            None => Some((stem, Source::NotFound)),
            Some((_, edited)) if !file.fresh && edited > written && edited <= SystemTime::now() => {
                Some((stem, Source::Edited))
            }
            Some(_) => Some((stem, Source::Unchanged)),
        };
        file.sources = stems(file).into_iter().filter_map(state).collect();
    }
}

/// Whether it is an archive whose sources were all found in the tree, as a vendored one's are not.
pub fn is_own_archive(file: &Binary) -> bool {
    file.contents.kind == Container::Archive
        && !file.sources.is_empty()
        && (file.sources.iter()).all(|(_, state)| *state != Source::NotFound)
}

/// The objects below `root` that are up to date with their sources and hold one of these kernels.
pub fn current_objects_with(root: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let mut binaries = Binaries::default();
    for path in find::in_folder(root).unwrap_or_default() {
        if matches!(
            FileType::of(&path),
            Some(FileType::Object | FileType::DeviceCode)
        ) {
            binaries.add_found(&path, false);
        }
    }
    binaries.files.retain(|file| {
        let mut kernels = file.contents.cubins.iter().flat_map(|cubin| &cubin.kernels);
        kernels.any(|kernel| kernel.symbol.as_deref().is_some_and(&is_wanted))
    });
    look_up(root, &mut binaries.files);
    let is_current = |file: &Binary| {
        let mut states = file.sources.iter().map(|(_, state)| state);
        !file.sources.is_empty() && states.all(|state| matches!(state, Source::Unchanged))
    };
    binaries
        .files
        .into_iter()
        .filter(is_current)
        .filter_map(|file| file.path)
        .collect()
}

fn stems(file: &Binary) -> Vec<String> {
    let own = file
        .path
        .as_deref()
        .filter(|path| FileType::of(path) == Some(FileType::DeviceCode));
    let own = own.and_then(|path| Some(path.file_stem()?.to_str()?.to_owned()));
    file.contents.sources.iter().cloned().chain(own).collect()
}
