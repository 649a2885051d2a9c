//! Kernels that left a source, and may live on in one that was not compiled.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex::bytes::regex;

use super::written::Written;
use crate::build::Compile;
use crate::build::includes::Includes;
use crate::build::ledger::Ledger;
use crate::config::workspace::Workspace;
use crate::gpu::file_type::{self, FileType};
use crate::gpu::names;
use crate::measure::Measured;
use crate::model::{Function, Measurement, Text};
use crate::source::files_read;
use crate::util::files::{self, from_root};
use crate::util::git::Git;

const BACKUPS: [&str; 4] = ["bak", "old", "orig", "rej"];

/// Notes the absent kernels for which a source was left out that has changed since they were recorded, or whose includes have.
/// Only a compile could show what that source holds, so its text excuses nothing.
pub fn note(measured: &mut Measured, baseline: &Measurement, workspace: &Workspace, path: &Path) {
    let (root, run) = (&*workspace.root, &measured.measurement);
    let absent = absent(baseline, run);
    if absent.is_empty() {
        return;
    }
    let folders = Vec::from_iter(measured.compiles.iter().flat_map(Compile::include_folders));
    let mut includes = Includes::default();
    let mut read_by =
        |sources: &[&Text]| files_read(&mut includes, root, sources.iter().copied(), &folders);
    // What the change does not touch has the kernels that it had.
    let compiled = Vec::from_iter(
        run.units
            .iter()
            .map(|unit| &unit.source)
            .chain(&run.untouched)
            .sorted(),
    );
    let label = workspace.label(path);
    // A unity build's generated source compiles those that it includes. Another's may be under a condition.
    let generated = Vec::from_iter(
        run.units
            .iter()
            .filter(|unit| unit.is_generated)
            .map(|unit| &unit.source),
    );
    let (included, united) = (read_by(&compiled), read_by(&generated));
    let made = HashSet::<_>::from_iter(united.iter().map(|path| path.file_name()));
    let kinds = HashSet::<_>::from_iter(baseline.units.iter().map(|unit| kind(&unit.source)));
    let hosts = Ledger::open(&files::real(root)).map(|ledger| ledger.host_sources());
    let hosts = hosts
        .into_iter()
        .flatten()
        .filter(|(path, hash)| files::hash(path) == *hash);
    let hosts = Vec::from_iter(hosts.map(|(path, _)| Text::from(path.to_string_lossy())));
    let for_host = HashSet::<_>::from_iter(
        read_by(&Vec::from_iter(&hosts))
            .iter()
            .map(|path| files::real(path)),
    );
    let all = code_files(root);
    let namesakes = all.iter().counts_by(|file| file_name(file));
    let is_for_gpu = |file: &str| {
        FileType::of(rendered(file)).is_some_and(FileType::is_device_source)
            || kinds.contains(&kind(rendered(file)))
            || has_cuda(&root.join(file))
    };
    let mut uncompiled = all.clone();
    uncompiled.retain(|file| {
        let (path, name) = (root.join(&**file), rendered(file));
        let is_source = file_type::is_source(file);
        if compiled.binary_search(&file).is_ok()
            || united.contains(&path)
            || name != &**file
                && made.contains(&Path::new(name).file_name())
                && namesakes[file_name(file)] == 1
            || !is_source && included.contains(&path)
        {
            return false;
        }
        // A build for the host says nothing of a source that may be built for the GPU too.
        file_type::is_source(name) && !for_host.contains(&files::real(&path)) || is_for_gpu(file)
    });
    if measured.scope.is_part() && run.untouched.is_empty() {
        // A part declares that the baseline's other sources are as they were.
        let last = Git::at(root).last_change("HEAD", &label);
        let recent = Diff::since(root, last.as_deref().unwrap_or("HEAD"));
        let of_stored = read_by(&Vec::from_iter(baseline.sources()));
        uncompiled.retain(|file| {
            !of_stored.contains(&root.join(&**file))
                || recent
                    .as_ref()
                    .is_some_and(|diff| diff.touches(&read_by(&[file])))
        });
    }
    if uncompiled.is_empty() {
        return;
    }

    let written = Written::read(root, None, &label);
    let uncompiled = Vec::from_iter(uncompiled.iter().map(|file| (file, read_by(&[file]))));
    let (mut kernels, mut places) = (Vec::new(), Vec::new());
    for (commit, rows) in absent
        .into_iter()
        .into_group_map_by(|row| written.first(&row.name))
    {
        // A merge may have added the row and moved its kernel too.
        let commits = Vec::from_iter(
            commit
                .into_iter()
                .flat_map(|commit| [format!("{commit}^"), commit]),
        );
        let diff = commits.iter().find_map(|commit| Diff::since(root, commit));
        // What the build no longer includes may have held the kernel all along.
        let dropped = HashSet::<_>::from_iter(
            commits
                .iter()
                .flat_map(|commit| dropped_includes(root, commit)),
        );
        let mut let_go = read_by(&Vec::from_iter(
            all.iter().filter(|file| dropped.contains(file_name(file))),
        ));
        let_go.retain(|path| !included.contains(path));
        for (source, rows) in rows
            .into_iter()
            .into_group_map_by(|row| lasting_source(row))
        {
            // Unless its own files changed since, the kernel left earlier, or by a flag.
            let own = source.map_or_else(
                || {
                    Vec::from_iter(
                        baseline
                            .sources()
                            .into_iter()
                            .chain(compiled.iter().copied()),
                    )
                },
                |source| vec![source],
            );
            let diff = diff.as_ref().filter(|diff| diff.touches(&read_by(&own)));
            // Git cannot say what a generated source included.
            let is_generated = rows
                .iter()
                .flat_map(|row| &row.unit)
                .any(|unit| unit.is_generated);
            let may_have_it = |(file, read): &&(&Text, BTreeSet<PathBuf>)| {
                diff.is_none_or(|diff| diff.touches(read))
                    || !read.is_disjoint(&let_go)
                    || included.contains(&root.join(&***file))
                    || is_generated && is_for_gpu(file)
            };
            let known = places.len();
            places.extend(
                uncompiled
                    .iter()
                    .filter(may_have_it)
                    .map(|(file, _)| (*file).clone()),
            );
            if places.len() > known {
                kernels.extend(
                    rows.iter()
                        .map(|row| Text::from(names::without_parameters(&row.name))),
                );
            }
        }
    }
    measured.measurement.unrebuilt_kernels.extend(kernels);
    measured.measurement.uncompiled.extend(places);
}

/// The name of what a template such as `k.cu.in` or `k.cu.j2` gives, or else the file's own.
fn rendered(file: &str) -> &str {
    let is_template =
        |(_, end): &(&str, &str)| FileType::of(file).is_none() && !BACKUPS.contains(end);
    file.rsplit_once('.')
        .filter(is_template)
        .map_or(file, |(name, _)| name)
}

fn file_name(file: &str) -> &str {
    rendered(file).rsplit('/').next().unwrap_or(file)
}

/// The file names in the `#include` lines that were removed since a commit.
fn dropped_includes(root: &Path, commit: &str) -> HashSet<String> {
    let diff = Git::at(root).ask(&[
        "diff",
        "-U0",
        "--no-color",
        "--no-ext-diff",
        "--submodule=diff",
        "-G",
        "include",
        commit,
        "--",
    ]);
    let diff = diff.unwrap_or_default();
    let lines = regex!(r#"(?mi)^-[\s#\u{feff}]*include\s*["<'](?:[^">']*/)?([^">'/]+)"#)
        .captures_iter(diff.as_bytes());
    lines
        .map(|found| String::from_utf8_lossy(&found[1]).into_owned())
        .collect()
}

/// The tree's sources and headers, and the templates of those.
fn code_files(root: &Path) -> Vec<Text> {
    let listed = files::unignored(root).filter_map(|file| from_root(root, &file));
    let is_code = |file: &String| {
        FileType::of(rendered(file)).is_some_and(FileType::is_code)
            && !file_type::is_probe(file.as_ref())
    };
    let ignored = Git::at(root)
        .tracked_but_ignored()
        .into_iter()
        .filter(|file| root.join(file).exists());
    Vec::from_iter(listed.chain(ignored).filter(is_code).map(Text::from))
}

fn kind(file: &str) -> Option<&OsStr> {
    Path::new(file).extension()
}

fn has_cuda(file: &Path) -> bool {
    regex!(r"__global__|__device__|<<<[^<]").is_match(&std::fs::read(file).unwrap_or_default())
}

/// A row that was measured at a link has none, and neither has one of a generated source.
fn lasting_source(row: &Function) -> Option<&Text> {
    let unit = row.unit.as_ref().filter(|unit| !unit.is_generated)?;
    Some(&unit.source)
}

/// The baseline's kernels that a compiled or deleted source no longer gives.
fn absent<'a>(baseline: &'a Measurement, run: &Measurement) -> Vec<&'a Function> {
    let compiled = run.sources();
    let followed = HashSet::<_>::from_iter(
        run.kernels
            .iter()
            .filter_map(|row| baseline.lineage.of(1, row).own()),
    );
    let has_left = |row: &&Function| {
        // Another lambda may have taken its number.
        let is_unfollowed = || {
            row.name.contains('#')
                && baseline
                    .lineage
                    .of(0, row)
                    .own()
                    .is_some_and(|own| !followed.contains(&own))
        };
        let now = run.kernels_named(&row.name);
        match lasting_source(row) {
            Some(file) => {
                (compiled.contains(file) || run.deleted_sources.contains(file))
                    && file_type::is_source(file)
                    && (is_unfollowed() || now.iter().all(|new| new.file() != Some(file)))
            }
            None => {
                row.source_listed && !run.units.is_empty() && (is_unfollowed() || now.is_empty())
            }
        }
    };
    Vec::from_iter(
        baseline
            .kernels
            .iter()
            .filter(has_left)
            .filter(|row| !names::does_nothing(&row.name)),
    )
}

/// The whole paths of what differs from a commit.
struct Diff(HashSet<PathBuf>);

impl Diff {
    fn since(root: &Path, commit: &str) -> Option<Self> {
        let changes = Git::at(root).changes(commit)?.into_iter();
        let paths = changes.flat_map(|one| [one.old, one.new]).flatten();
        Some(Self(paths.map(|path| root.join(path)).collect()))
    }

    /// A submodule changes as a whole.
    fn touches(&self, files: &BTreeSet<PathBuf>) -> bool {
        (files.iter().flat_map(|file| file.ancestors())).any(|path| self.0.contains(path))
    }
}
