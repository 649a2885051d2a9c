//! The source files that a measurement covers, by which a deleted kernel is told from one that
//! was not rebuilt.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::built;
use crate::model::{Measurement, Text};
use crate::target::names;
use crate::util::files::from_root;
use crate::util::git::Git;

/// What a run knows of its sources.
#[derive(Default)]
pub struct Covered {
    /// Those of the compiles that gave figures.
    pub compiled: Vec<PathBuf>,
    /// Those that its binaries name, without folders, each with the binary's path.
    pub named: Vec<(String, String)>,
}

fn stem(path: &Path) -> &str {
    path.file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}

/// Lists the sources below `root` that git does not ignore, and marks the kernels that are from those.
pub fn record(measurement: &mut Measurement, covered: Covered, root: &Path) {
    let Ok(root) = root.canonicalize() else {
        return;
    };
    let mut files = BTreeSet::from_iter(
        covered
            .compiled
            .iter()
            .filter_map(|path| path.canonicalize().ok()),
    );
    let found = find(&covered.named, &files, &root);
    files.extend(found);
    let inside = Vec::from_iter(files.iter().filter_map(|path| from_root(&root, path)));
    if inside.is_empty() {
        return;
    }
    let ignored = Git::at(&root).ignored(&inside);
    measurement.sources = inside
        .iter()
        .filter(|path| !ignored.contains(*path))
        .map(|path| Text::from(&**path))
        .collect();

    // For each name, its files. One that is not listed is `None`.
    let mut by_name: HashMap<&str, Vec<Option<Text>>> = HashMap::new();
    for path in &files {
        let listed =
            from_root(&root, path).and_then(|path| measurement.sources.get(&*path).cloned());
        for name in BTreeSet::from_iter(built::listed_names(path).chain([stem(path)])) {
            by_name.entry(name).or_default().push(listed.clone());
        }
    }
    let all_listed = by_name.values().flatten().all(Option::is_some);
    for row in &mut measurement.kernels {
        let Some(source) = row.source.as_deref() else {
            row.source_listed = all_listed;
            continue;
        };
        let own = by_name.get(source).or(by_name.get(stem(source.as_ref())));
        row.source_listed = own.is_some_and(|own| own.iter().all(Option::is_some));
        let is_spelled = |file: &&Text| Path::new(source).ends_with(&***file);
        row.file = match own.map(Vec::as_slice).filter(|_| row.copies == 1) {
            Some([only]) => only.clone(),
            Some(several) => several
                .iter()
                .flatten()
                .filter(is_spelled)
                .max_by_key(|file| file.len())
                .cloned(),
            None => None,
        };
    }
}

/// The files of the sources that only binaries name. Of several with one name it is the one whose
/// folders the binary's path repeats, as CMake's does, or else none.
fn find(named: &[(String, String)], compiled: &BTreeSet<PathBuf>, root: &Path) -> Vec<PathBuf> {
    let mut candidates: HashMap<&str, Vec<PathBuf>> = named
        .iter()
        .map(|(stem, _)| (&**stem, Vec::new()))
        .collect();
    let is_known = |name: &&str| {
        let binaries = named.iter().filter(|(stem, _)| stem == *name).count();
        binaries
            <= compiled
                .iter()
                .filter(|path| built::listed_names(path).any(|own| own == *name))
                .count()
    };
    if candidates.keys().all(is_known) {
        return Vec::new();
    }
    for path in built::sources_below(root) {
        for name in built::listed_names(&path) {
            if let Some(paths) = candidates.get_mut(name) {
                paths.push(path.clone());
            }
        }
    }
    let choose = |(stem, binary): &(String, String)| {
        let score = |path: &PathBuf| {
            let folders = path
                .strip_prefix(root)
                .ok()
                .and_then(Path::parent)
                .into_iter()
                .flatten();
            let (named, other): (Vec<_>, Vec<_>) =
                folders.partition(|folder| Path::new(binary).iter().any(|own| own == *folder));
            (
                path.extension() == Some("cu".as_ref()),
                named.len(),
                std::cmp::Reverse(other.len()),
            )
        };
        let paths = &candidates[&**stem];
        let best = paths.iter().map(score).max()?;
        let mut all = paths.iter().filter(|path| score(path) == best);
        all.next().filter(|_| all.next().is_none()).cloned()
    };
    named.iter().filter_map(choose).collect()
}

/// Notes what the tree says of a baseline's absent kernels: the sources that no longer exist, and the
/// objects that still hold them.
pub fn note_absent(measurement: &mut Measurement, baseline: &Measurement, root: &Path) {
    let exists = |source: &&Text| root.join(&***source).exists();
    // With none of them there, this is no checkout of the project.
    if measurement.sources.iter().any(|source| exists(&source)) {
        let deleted = baseline.sources.iter().filter(|source| !exists(source));
        measurement.deleted_sources.extend(deleted.cloned());
        let measured: HashSet<&str> = measurement
            .kernels
            .iter()
            .map(|row| names::without_parameters(&row.name))
            .collect();
        let gone = baseline
            .kernels
            .iter()
            .filter(|row| row.source_listed && !names::does_nothing(&row.name));
        let gone: HashSet<&str> = gone
            .map(|row| names::without_parameters(&row.name))
            .filter(|name| !measured.contains(name))
            .collect();
        if !gone.is_empty() {
            let is_gone =
                |symbol: &str| gone.contains(names::without_parameters(&names::stable(symbol)));
            let objects = built::current_objects_with(root, is_gone);
            measurement.unrebuilt.extend(
                objects
                    .iter()
                    .filter_map(|path| Some(Text::from(from_root(root, path)?))),
            );
        }
    }
}
