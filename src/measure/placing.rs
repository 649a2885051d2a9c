//! Which of a run's sources each row is from.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::built;
use crate::model::{Files, MadeFrom, Measurement, Text};
use crate::util::files::from_root;

/// The real paths of the binaries' sources, where they can be told.
pub type Found<'a> = HashMap<&'a MadeFrom, PathBuf>;

/// Looks in the tree only if the compiles that were seen do not account for every name.
pub fn find<'a>(
    all: &'a BTreeSet<MadeFrom>,
    compiled: &BTreeSet<PathBuf>,
    root: &Path,
) -> Found<'a> {
    let mut wanted: HashMap<&str, usize> = HashMap::new();
    for one in all {
        let name = match one {
            MadeFrom::Name { name, .. } => name,
            MadeFrom::Path(path) => stem(Path::new(&**path)),
        };
        *wanted.entry(name).or_default() += 1;
    }
    let by_name = |paths: &mut dyn Iterator<Item = PathBuf>| {
        let mut by_name: HashMap<&str, Vec<PathBuf>> = HashMap::new();
        for path in paths {
            for (name, _) in
                built::listed_names(&path).filter_map(|name| wanted.get_key_value(name))
            {
                by_name.entry(name).or_default().push(path.clone());
            }
        }
        by_name
    };
    let mut candidates = by_name(&mut compiled.iter().cloned());
    let is_open = |one: &MadeFrom| matches!(one, MadeFrom::Name { name, .. } if candidates.get(&**name).map_or(0, Vec::len) < wanted[&**name]);
    if all.iter().any(is_open) {
        candidates = by_name(&mut built::sources_below(root));
    }
    let path_of = |one: &MadeFrom| match one {
        MadeFrom::Path(path) => Path::new(&**path).canonicalize().ok(),
        MadeFrom::Name { name, binary } => source_of(binary, candidates.get(&**name)?, root)?
            .canonicalize()
            .ok(),
    };
    (all.iter().filter_map(|one| Some((one, path_of(one)?)))).collect()
}

/// `paths` are all that the run covered, and the measurement lists some of them.
pub fn place(measurement: &mut Measurement, paths: &BTreeSet<PathBuf>, found: &Found, root: &Path) {
    let listed = |path: &Path| measurement.sources.get(&*from_root(root, path)?).cloned();
    let files: HashMap<&MadeFrom, Text> = (found.iter())
        .filter_map(|(&one, path)| Some((one, listed(path)?)))
        .collect();
    // For each name, its files. One that is not listed is `None`.
    let mut by_name: HashMap<&str, Vec<Option<Text>>> = HashMap::new();
    for path in paths {
        for name in BTreeSet::from_iter(built::listed_names(path).chain([stem(path)])) {
            by_name.entry(name).or_default().push(listed(path));
        }
    }
    let are_all_listed = by_name.values().flatten().all(Option::is_some);
    for row in (measurement.kernels.iter_mut()).chain(&mut measurement.functions) {
        if !row.made_from.is_empty() {
            let own: Option<Files> = row
                .made_from
                .iter()
                .map(|one| files.get(one).cloned())
                .collect();
            (row.source_listed, row.files) = (own.is_some(), own.unwrap_or_default());
        } else if let Some(source) = row.source.as_deref() {
            let own = by_name.get(source).or(by_name.get(stem(source.as_ref())));
            row.source_listed = own.is_some_and(|own| own.iter().all(Option::is_some));
            let file = own.and_then(|own| spelled(source, own));
            row.files = file.filter(|_| row.copies == 1).into_iter().collect();
        } else {
            row.source_listed = are_all_listed;
        }
    }
    place_functions(measurement);
}

/// Of the files with its name, the one that a build spelled so.
fn spelled(source: &str, files: &[Option<Text>]) -> Option<Text> {
    let fits = |file: &&Text| files.len() == 1 || Path::new(source).ends_with(&***file);
    let fitting = files.iter().flatten().filter(fits);
    fitting.max_by_key(|file| file.len()).cloned()
}

/// One command may compile several files. A device function is then from those of the kernels that
/// it was reported with.
fn place_functions(measurement: &mut Measurement) {
    let mut functions = Vec::from_iter(measurement.functions.iter_mut());
    functions.retain(|row| row.source.is_none() && row.made_from.is_empty());
    let mut files: HashMap<_, Files> = HashMap::new();
    for row in measurement.kernels.iter().filter(|_| !functions.is_empty()) {
        (files.entry((row.symbol.clone(), row.arch.clone())))
            .and_modify(|known| *known = known.with(&row.files))
            .or_insert_with(|| row.files.clone());
    }
    for row in functions {
        let of = |kernel: &Text| {
            files
                .get(&(Some(kernel.clone()), row.arch.clone()))
                .cloned()
        };
        let each = (row.printed_after.iter()).map(|kernel| of(kernel).unwrap_or_default());
        row.files = each.reduce(|a, b| a.with(&b)).unwrap_or_default();
        row.source_listed |= row.files.are_known();
    }
}

/// Of sources with one name, the one whose folders the binary's path repeats, as in CMake's
/// `x/k.cu.o` or a Makefile's `x_k.o`, or else none.
fn source_of<'a>(binary: &str, paths: &'a [PathBuf], root: &Path) -> Option<&'a PathBuf> {
    let words = || {
        binary
            .split(['/', '\\'])
            .chain(binary.split(['/', '\\', '_', '-', '.']))
    };
    let score = |path: &PathBuf| {
        let folders = path
            .strip_prefix(root)
            .ok()
            .and_then(Path::parent)
            .into_iter()
            .flatten();
        let (named, other): (Vec<_>, Vec<_>) =
            folders.partition(|folder| words().any(|word| word == *folder));
        (
            path.extension() == Some("cu".as_ref()),
            named.len(),
            std::cmp::Reverse(other.len()),
        )
    };
    let best = paths.iter().map(score).max()?;
    let mut all = paths.iter().filter(|path| score(path) == best);
    all.next().filter(|_| all.next().is_none())
}

fn stem(path: &Path) -> &str {
    path.file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}
