//! Whether the binaries in a folder are still those of the project's sources.
//!
//! A binary names its sources without their folders or extensions, so every file of that name
//! counts: one that is unchanged is enough.

use std::collections::HashMap;
use std::path::Path;
use std::time::SystemTime;

use super::find;
use crate::measure::join::{Binary, Source};

/// Fills in `sources` for the files that lie below `root`, and that this run did not build.
pub fn look_up<'a>(root: &Path, files: impl Iterator<Item = &'a mut Binary>) {
    let root = root.canonicalize().unwrap_or_default();
    let is_inside = |path: &Path| {
        path.canonicalize()
            .is_ok_and(|real| real.starts_with(&root))
    };
    let files = files.filter(|file| !file.fresh && !file.contents.sources.is_empty());
    let files = Vec::from_iter(files.filter(|file| file.path.as_deref().is_some_and(is_inside)));
    if files.is_empty() {
        return;
    }
    // For each name, the time of the oldest source. A `scan.cpp` counts only where no `scan.cu` is.
    let stems = files.iter().flat_map(|file| &file.contents.sources);
    let mut oldest: HashMap<String, Option<(bool, SystemTime)>> =
        stems.map(|stem| (stem.clone(), None)).collect();
    for path in find::sources(&root) {
        let known = path
            .file_stem()
            .and_then(|stem| oldest.get_mut(stem.to_str()?));
        if let Some((known, Ok(time))) =
            known.map(|known| (known, path.metadata().and_then(|found| found.modified())))
        {
            let found = (path.extension() != Some("cu".as_ref()), time);
            *known = Some(known.map_or(found, |known| known.min(found)));
        }
    }
    for file in files {
        // A folder restored from a cache has old times of modification, but was put here lately.
        let placed = file
            .path
            .as_deref()
            .and_then(|path| find::changed(&path.metadata().ok()?));
        let written = placed.map_or(file.modified, |placed| placed.max(file.modified));
        let state = |stem: &String| match oldest[stem] {
            None => Source::NotFound,
            Some((_, edited)) if edited > written && edited <= SystemTime::now() => Source::Edited,
            Some(_) => Source::Unchanged,
        };
        file.sources = file
            .contents
            .sources
            .iter()
            .map(|stem| (stem.clone(), state(stem)))
            .collect();
    }
}
