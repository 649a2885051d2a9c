//! Kernels that left a source, and may live on in one that was not compiled.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::build::includes::Includes;
use crate::gpu::file_type::FileType;
use crate::gpu::names::UserCode;
use crate::gpu::{file_type, names};
use crate::model::{Measurement, Text};
use crate::util::files::{self, from_root};
use crate::util::git::Git;
use crate::util::words::identifiers;

/// A C++ file with a word that holds one of these may be compiled for a GPU.
const GPU_MARKS: [&str; 4] = ["__global__", "_device", "_lambda", "kokkos"];

/// Before rows are dropped: notes the absent kernels that may have moved to a source which was not compiled. That is one
/// that has their name, also through its includes, and no such row of its own. With no history to show a rename, any
/// source that the baseline lacks may stand for one that is gone.
pub fn note(measurement: &mut Measurement, baseline: &Measurement, root: &Path) {
    let (stored, compiled) = (baseline.sources(), measurement.sources());
    let absent = baseline.kernels.iter().filter_map(|row| {
        let source = row.file().filter(|file| {
            compiled.contains(file) || measurement.deleted_sources.contains(*file)
        })?;
        let named = measurement.kernels_named(&row.name);
        let is_there = named.iter().any(|new| new.file() == Some(source));
        (!is_there && file_type::is_source(source) && !names::does_nothing(&row.name))
            .then(|| ((source, written_in(&row.name)), row))
    });
    let absent = absent.into_group_map();
    if absent.is_empty() {
        return;
    }
    let words = absent
        .keys()
        .flat_map(|(_, words)| words)
        .cloned()
        .collect();
    let naming = files_naming(root, &words);
    let has_kernels = |path: &String| {
        GPU_MARKS
            .iter()
            .filter_map(|mark| naming.get(*mark))
            .any(|files| files.contains(path))
    };
    let git = Git::at(root);
    let is_unbuilt =
        |path: &String| file_type::is_source(path) && !compiled.contains(&Text::from(&**path));
    let strangers = files::unignored(root)
        .filter(|path| !file_type::is_probe(path))
        .filter_map(|path| from_root(root, &path));
    let strangers = Vec::from_iter(
        strangers.filter(|path| is_unbuilt(path) && !stored.contains(&Text::from(&**path))),
    );
    let (mut moved, mut is_lost) = (Vec::new(), HashMap::new());
    for ((source, words), rows) in &absent {
        let is_lost = *is_lost
            .entry(source)
            .or_insert_with(|| !compiled.contains(source) && git.last_with(source).is_none());
        let naming = words.iter().filter_map(|word| naming.get(word)).flatten();
        let mut places = Vec::from_iter(naming.chain(strangers.iter().filter(|_| is_lost)));
        let kinds = [FileType::of(&***source), Some(FileType::Cuda)];
        places.retain(|path| {
            (kinds.contains(&FileType::of(path)) || has_kernels(path)) && is_unbuilt(path)
        });
        for row in rows {
            let namesakes = baseline.kernels_named(&row.name).iter();
            let owners = HashSet::<&str>::from_iter(
                namesakes.filter_map(|one| one.file().map(|file| &**file)),
            );
            if places.iter().any(|path| !owners.contains(path.as_str())) {
                moved.push(Text::from(names::without_parameters(&row.name)));
            }
        }
    }
    measurement.unrebuilt_kernels.extend(moved);
}

/// In lower case, what a source must name to give this kernel: the functions that hold its lambdas, or else itself or any
/// of its classes, since a functor's launcher may be a library's.
fn written_in(name: &str) -> Vec<String> {
    let name = name.replace("(anonymous namespace)::", "");
    let lambdas = UserCode::all(&name)
        .into_iter()
        .filter(|code| code.lambda.is_some());
    let mut owners = Vec::from_iter(lambdas.map(|code| code.owner));
    if owners.is_empty() {
        owners.extend(UserCode::classes(&name).chain([&*name]));
    }
    let word = |owner: &str| {
        names::origin(owner.trim_end_matches(" const"), None)
            .routine
            .to_lowercase()
    };
    owners.into_iter().map(word).collect()
}

/// For each of these words, and each of `GPU_MARKS`: the tree's code files that have it, or include a file of a name that does.
fn files_naming(root: &Path, words: &HashSet<String>) -> HashMap<String, HashSet<String>> {
    let (mut includes, mut includers) = (Includes::default(), HashMap::<_, Vec<_>>::new());
    let mut naming: HashMap<String, HashSet<String>> = HashMap::new();
    let is_code =
        |path: &PathBuf| FileType::of(path).is_some_and(|kind| kind.is_cpp() || kind.is_fortran());
    for file in files::unignored(root).filter(is_code) {
        let Some(path) = from_root(root, &file) else {
            continue;
        };
        let text =
            String::from_utf8_lossy(&std::fs::read(&file).unwrap_or_default()).to_lowercase();
        let marks = GPU_MARKS.into_iter().filter(|mark| text.contains(mark));
        for word in identifiers(&text)
            .filter(|word| words.contains(*word))
            .chain(marks)
        {
            naming
                .entry(word.to_owned())
                .or_default()
                .insert(path.clone());
        }
        for name in includes.file_names_in(&file) {
            includers.entry(name).or_default().push(path.clone());
        }
    }
    for files in naming.values_mut() {
        let mut unread = Vec::from_iter(files.iter().cloned());
        while let Some(path) = unread.pop() {
            let users = Path::new(&path)
                .file_name()
                .and_then(|name| includers.get(name));
            unread.extend(
                users
                    .into_iter()
                    .flatten()
                    .filter(|user| files.insert((*user).clone()))
                    .cloned(),
            );
        }
    }
    naming
}
