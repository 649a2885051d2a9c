//! Kernels that left a source, and may live on in one that was not compiled.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::Itertools;

use super::written::Written;
use crate::build::Compile;
use crate::config::workspace::Workspace;
use crate::gpu::file_type::{self, FileType};
use crate::gpu::names;
use crate::measure::Measured;
use crate::model::{Function, Measurement, Text};
use crate::source::files_read;
use crate::util::files::{self, from_root};
use crate::util::git::{FileChange, Git};

/// Notes the absent kernels for which a GPU source was left out that has changed since they were recorded. Only a compile
/// could show what that source holds, so its text excuses nothing.
pub fn note(measured: &mut Measured, baseline: &Measurement, workspace: &Workspace, path: &Path) {
    let (root, run) = (&*workspace.root, &measured.measurement);
    let absent = absent(baseline, run);
    if absent.is_empty() {
        return;
    }
    let folders = Vec::from_iter(measured.compiles.iter().flat_map(Compile::include_folders));
    let read = files_read(root, run.units.iter().map(|unit| &unit.source), &folders);
    let uncompiled = files::unignored(root)
        .filter(|file| !file_type::is_probe(file) && !read.contains(file))
        .filter_map(|file| from_root(root, &file))
        .filter(|file| file_type::is_source(file));

    let (git, label) = (Git::at(root), workspace.label(path));
    let last = git.last_change(&label);
    let recent = git
        .changes(last.as_deref().unwrap_or("HEAD"))
        .unwrap_or_default();
    let recent = HashMap::<_, _>::from_iter(
        recent
            .iter()
            .filter_map(|one| Some((one.new.as_ref()?, &one.old))),
    );
    let stored = baseline.sources();
    let kinds = HashSet::<_>::from_iter(
        stored
            .iter()
            .map(|source| Path::new(&***source).extension()),
    );
    let is_for_gpu = |file: &String| {
        let text = || {
            String::from_utf8_lossy(&std::fs::read(root.join(file)).unwrap_or_default())
                .into_owned()
        };
        FileType::of(file).is_some_and(FileType::is_device_source)
            || kinds.contains(&Path::new(file).extension())
            || recent
                .get(file)
                .is_some_and(|old| old.as_ref() != Some(file))
            || ["__global__", "__device__"]
                .iter()
                .any(|word| text().contains(word))
    };
    // A part declares that the baseline's other sources are as they were.
    let is_set_aside = |file: &String| {
        measured.scope.is_part()
            && stored.contains(&Text::from(&**file))
            && !recent.contains_key(file)
    };
    let uncompiled =
        Vec::from_iter(uncompiled.filter(|file| !is_set_aside(file) && is_for_gpu(file)));
    if uncompiled.is_empty() {
        return;
    }

    let written = Written::read(root, &label);
    let (mut kernels, mut places, mut diffs) = (Vec::new(), Vec::new(), HashMap::new());
    for ((commit, source), rows) in absent
        .into_iter()
        .into_group_map_by(|row| (written.first(&row.name), row.file()))
    {
        let changed = diffs
            .entry(commit)
            .or_insert_with_key(|commit| Some(paths(git.changes(commit.as_deref()?)?)));
        // Unless its own files changed since, the kernel left earlier, or by a flag.
        let own = files_read(root, source.into_iter(), &folders);
        let is_own = |file: &String| own.contains(&root.join(file));
        let changed = changed.as_ref().filter(|files| files.iter().any(is_own));
        let known = places.len();
        places.extend(
            uncompiled
                .iter()
                .filter(|file| changed.is_none_or(|files| files.contains(*file))),
        );
        if places.len() > known {
            kernels.extend(
                rows.iter()
                    .map(|row| Text::from(names::without_parameters(&row.name))),
            );
        }
    }
    measured.measurement.unrebuilt_kernels.extend(kernels);
    (measured.measurement.uncompiled).extend(places.into_iter().map(|file| Text::from(&**file)));
}

/// The baseline's kernels that a compiled or deleted source no longer gives.
fn absent<'a>(baseline: &'a Measurement, run: &Measurement) -> Vec<&'a Function> {
    let compiled = run.sources();
    let has_left = |row: &&Function| {
        row.file().is_some_and(|file| {
            (compiled.contains(file) || run.deleted_sources.contains(file))
                && file_type::is_source(file)
                && run
                    .kernels_named(&row.name)
                    .iter()
                    .all(|new| new.file() != Some(file))
        })
    };
    Vec::from_iter(
        baseline
            .kernels
            .iter()
            .filter(has_left)
            .filter(|row| !names::does_nothing(&row.name)),
    )
}

fn paths(changes: Vec<FileChange>) -> HashSet<String> {
    changes
        .into_iter()
        .flat_map(|one| [one.old, one.new])
        .flatten()
        .collect()
}
