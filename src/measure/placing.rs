//! Which of a run's sources each row is from.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::built;
use crate::model::{Files, Function, MadeFrom, Measurement, Text};
use crate::util::files::from_root;

/// `paths` are all that the run covered, and the measurement lists some of them.
pub fn place(measurement: &mut Measurement, paths: &BTreeSet<PathBuf>, root: &Path) {
    let known = Known::of(paths, &measurement.sources, root);
    for row in (measurement.kernels.iter_mut()).chain(&mut measurement.functions) {
        let places = match &row.made_from[..] {
            [] => vec![known.of_hint(row)],
            compiles => compiles.iter().map(|one| known.of_compile(one)).collect(),
        };
        row.source_listed = places.iter().all(|place| place.is_listed);
        let files: Option<Files> = places.into_iter().map(|place| place.file).collect();
        row.files = files.unwrap_or_default();
    }
    place_functions(measurement);
}

/// Where one compile's source is, among the listed ones.
struct Place {
    is_listed: bool,
    file: Option<Text>,
}

/// A source's real path, and how it is listed if it is.
type Listed<'a> = (&'a Path, Option<Text>);

/// The sources that a run covered.
struct Known<'a> {
    root: &'a Path,
    by_name: HashMap<&'a str, Vec<Listed<'a>>>,
    are_all_listed: bool,
}

impl<'a> Known<'a> {
    fn of(paths: &'a BTreeSet<PathBuf>, listed: &BTreeSet<Text>, root: &'a Path) -> Self {
        let mut by_name: HashMap<_, Vec<Listed>> = HashMap::new();
        for path in paths {
            let file = from_root(root, path).and_then(|path| listed.get(&*path).cloned());
            for name in BTreeSet::from_iter(built::listed_names(path).chain([stem(path)])) {
                by_name.entry(name).or_default().push((path, file.clone()));
            }
        }
        Self {
            root,
            are_all_listed: by_name.values().flatten().all(|(_, file)| file.is_some()),
            by_name,
        }
    }

    /// The source of this name. Of several, the one that `choose` gives.
    fn place(&self, name: &str, choose: impl Fn(&[Listed<'a>]) -> Option<&'a Path>) -> Place {
        let own = (self.by_name.get(name)).or(self.by_name.get(stem(name.as_ref())));
        let own = own.map_or(&[][..], Vec::as_slice);
        let chosen = choose(own).and_then(|path| own.iter().find(|(own, _)| *own == path));
        let own = chosen.map_or(own, std::slice::from_ref);
        Place {
            is_listed: !own.is_empty() && own.iter().all(|(_, file)| file.is_some()),
            file: chosen.and_then(|(_, file)| file.clone()),
        }
    }

    fn of_compile(&self, compile: &MadeFrom) -> Place {
        match compile {
            MadeFrom::Path(path) => self.place(path, |own| {
                let mut paths = own.iter().map(|(path, _)| *path);
                paths.find(|own| *own == Path::new(&**path))
            }),
            MadeFrom::Name { name, binary } => self.place(name, |own| {
                source_of(binary, own.iter().map(|(path, _)| *path), self.root)
            }),
        }
    }

    /// For a row that no binary accounts for, by how the build spelled its source.
    fn of_hint(&self, row: &Function) -> Place {
        let Some(source) = row.source.as_deref() else {
            return Place {
                is_listed: self.are_all_listed,
                file: None,
            };
        };
        self.place(source, |own| {
            let is_spelled = |(_, file): &&Listed| {
                own.len() == 1
                    || (file.as_deref()).is_some_and(|file| Path::new(source).ends_with(file))
            };
            let spelled = own.iter().filter(is_spelled).map(|(path, _)| *path);
            (spelled.max_by_key(|path| path.as_os_str().len())).filter(|_| row.copies == 1)
        })
    }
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

/// Of sources with one name, the one whose folders the binary's path repeats, as CMake's does, or else none.
pub fn source_of<'a>(
    binary: &str,
    paths: impl Iterator<Item = &'a Path> + Clone,
    root: &Path,
) -> Option<&'a Path> {
    let score = |path: &Path| {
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
    let best = paths.clone().map(score).max()?;
    let mut all = paths.filter(|path| score(path) == best);
    all.next().filter(|_| all.next().is_none())
}

fn stem(path: &Path) -> &str {
    path.file_stem()
        .and_then(|stem| stem.to_str())
        .unwrap_or_default()
}
