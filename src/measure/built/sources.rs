//! The sources of the binaries that have no step, and whether those are still as they were.
//!
//! A binary names its sources without their folders. One is known from a `compile_commands.json`, or if the tree has
//! just one file of that name and the baseline no other.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Binaries, find, problems};
use crate::build::database;
use crate::gpu::file_type::{self, FileType};
use crate::measure::join::{Binary, Source};
use crate::measure::units::Namer;
use crate::model::{Measurement, Text};
use crate::util::files::{self, real};

/// The C runtime's source file, which every program lists.
const STARTUP: &str = "crtstuff.c";

/// The files of one name.
#[derive(Default)]
struct Namesakes {
    paths: Vec<PathBuf>,
    oldest: Option<SystemTime>,
}

/// Fills in `units` and `sources`, from the tree below `root`, which has its links resolved.
pub fn look_up(root: &Path, baseline: Option<&Measurement>, files: &mut [Binary]) {
    let mut open = Vec::from_iter(
        files
            .iter_mut()
            .filter(|file| file.step.is_none() && !names_in(file).is_empty()),
    );
    if open.is_empty() {
        return;
    }
    let by_name = namesakes(root, open.iter().flat_map(|file| names_in(file)).collect());
    let stored = baseline.iter().flat_map(|baseline| &baseline.units);
    let gone = stored.filter(|unit| !unit.is_generated && !root.join(&*unit.source).exists());
    let gone =
        HashSet::<_>::from_iter(gone.flat_map(|unit| find::listed_names(Path::new(&*unit.source))));
    let mut databases = Databases::default();
    let listed = Vec::from_iter(
        open.iter()
            .map(|file| databases.source_of(file.path.as_deref()?)),
    );
    let unique = by_name
        .values()
        .filter(|named| named.paths.len() == 1)
        .flat_map(|named| &named.paths);
    let namer = Namer::new(Some(root), unique.chain(listed.iter().flatten()));
    for (file, listed) in open.iter_mut().zip(listed) {
        let path = file.path.as_deref().map(real);
        // A folder restored from a cache has old times of modification, but was put here lately.
        let placed = path
            .as_deref()
            .and_then(|path| files::changed(&path.metadata().ok()?));
        let written = placed.map_or(file.modified, |placed| placed.max(file.modified));
        let (names, is_bundle) = (names_in(file), file.contents.kind.is_bundle());
        let listed = listed.filter(|source| {
            !is_bundle
                && names
                    .iter()
                    .all(|name| find::listed_names(source).any(|own| own == name))
        });
        for name in names {
            let named = &by_name[&name];
            let is_unique = named.paths.len() == 1 && (file.fresh || !gone.contains(&*name));
            let source = listed
                .as_ref()
                .or(named.paths.first().filter(|_| is_unique));
            file.units.push(
                source
                    .and_then(|source| namer.unit(source, path.as_deref().filter(|_| !is_bundle))),
            );
            // Of several, one that is unchanged is enough.
            let state = match listed.as_deref().map_or(named.oldest, files::modified) {
                // The name of a cubin is only a guess at its source's.
                None if file.contents.sources.is_empty() => continue,
                None => Source::NotFound,
                Some(edited) if !file.fresh && edited > written && edited <= SystemTime::now() => {
                    Source::Edited
                }
                Some(_) => Source::Unchanged,
            };
            file.sources.push((name, state));
        }
    }
}

fn namesakes(root: &Path, names: HashSet<String>) -> HashMap<String, Namesakes> {
    let mut by_name =
        HashMap::from_iter(names.into_iter().map(|name| (name, Namesakes::default())));
    for path in find::sources(root) {
        for name in find::listed_names(&path) {
            by_name
                .get_mut(name)
                .into_iter()
                .for_each(|named: &mut Namesakes| named.paths.push(path.clone()));
        }
    }
    for named in by_name.values_mut() {
        // A `scan.cpp` counts only where no `scan.cu` is.
        let is_cuda = |path: &PathBuf| path.extension() == Some("cu".as_ref());
        if named.paths.iter().any(is_cuda) {
            named.paths.retain(is_cuda);
        }
        named.oldest = named
            .paths
            .iter()
            .filter_map(|path| files::modified(path))
            .min();
    }
    by_name
}

/// For each folder that was looked at, the source of each output that its database lists.
#[derive(Default)]
struct Databases(HashMap<PathBuf, HashMap<PathBuf, PathBuf>>);

impl Databases {
    fn source_of(&mut self, output: &Path) -> Option<PathBuf> {
        let output = output.canonicalize().ok()?;
        let read = |folder: &PathBuf| {
            let lines = database::read(folder).unwrap_or_default().into_iter();
            HashMap::from_iter(lines.filter_map(|(words, dir)| {
                let output = &words.windows(2).rfind(|pair| pair[0] == "-o")?[1];
                let source = words
                    .iter()
                    .find(|word| word.to_str().is_some_and(file_type::is_source))?;
                Some((real(&dir.join(output)), real(&dir.join(source))))
            }))
        };
        let mut folders = output.ancestors().skip(1);
        folders.find_map(|folder| {
            self.0
                .entry(folder.to_owned())
                .or_insert_with_key(read)
                .get(&output)
                .cloned()
        })
    }
}

/// Marks the libraries and programs that the build made from the project's sources where no step saw it, as in a
/// container.
pub fn claim(files: &mut [Binary], dir: &Path) {
    let compiled = || {
        files
            .iter()
            .filter(|file| file.is_own || file.step.is_some())
    };
    let names: HashSet<String> = compiled().flat_map(names_in).collect();
    let modules: HashSet<String> = compiled()
        .flat_map(|file| file.contents.modules.clone())
        .collect();
    let has_ir = compiled().any(|file| !file.contents.lto_only.is_empty());
    for file in files
        .iter_mut()
        .filter(|file| file.fresh && !file.named && !file.is_own)
    {
        let own = &file.contents;
        // No report shows which kernels a link for AMD's GPUs compiled. An older compiler's, once stripped, names nothing.
        let is_link = own.cubins.iter().any(|cubin| cubin.is_unreported)
            && (own.modules.iter().any(|module| modules.contains(module))
                || has_ir && own.modules.is_empty());
        let mut unseen = (file.sources.iter())
            .filter(|(name, _)| !names.contains(name) && name != STARTUP)
            .peekable();
        let is_from_tree =
            unseen.peek().is_some() && unseen.all(|(_, state)| *state != Source::NotFound);
        file.is_own = (is_link || is_from_tree) && !problems::is_copy(file, dir);
    }
}

/// The objects below `root` that are up to date with their sources and hold a symbol that `wanted` has a name for,
/// each with those names.
pub fn current_objects_with(
    root: &Path,
    wanted: impl Fn(&str) -> Option<Text>,
) -> Vec<(PathBuf, Vec<Text>)> {
    let mut binaries = Binaries::new(root, None);
    for path in find::in_folder(root).unwrap_or_default() {
        if matches!(
            FileType::of(&path),
            Some(FileType::Object | FileType::DeviceCode)
        ) {
            binaries.add_found(&path, false);
        }
    }
    let names = |file: &Binary| Vec::from_iter(file.symbols().filter_map(|symbol| wanted(symbol)));
    binaries.files.retain(|file| !names(file).is_empty());
    look_up(root, None, &mut binaries.files);
    let is_current = |file: &Binary| {
        let mut states = file.sources.iter().map(|(_, state)| state);
        !file.sources.is_empty() && states.all(|state| matches!(state, Source::Unchanged))
    };
    binaries
        .files
        .into_iter()
        .filter(is_current)
        .filter_map(|file| Some((file.path.clone()?, names(&file))))
        .collect()
}

fn names_in(file: &Binary) -> Vec<String> {
    let own = file
        .path
        .as_deref()
        .filter(|path| FileType::of(path) == Some(FileType::DeviceCode));
    let own = own.and_then(|path| Some(path.file_stem()?.to_str()?.to_owned()));
    file.contents.sources.iter().cloned().chain(own).collect()
}
