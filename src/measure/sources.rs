//! The source files that a measurement covers, by which a deleted kernel is told from one that
//! was not rebuilt.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::built;
use crate::build::ledger::Ledger;
use crate::gpu::names;
use crate::model::{Function, Measurement, Text, Unit};
use crate::read::python;
use crate::util::files::{from_root, real};
use crate::util::git::Git;

/// Gives a unit to each kernel whose `source` is its file's whole path.
pub fn record_exact(measurement: &mut Measurement, root: &Path) {
    let Ok(root) = root.canonicalize() else {
        return;
    };
    let inside = |row: &Function| {
        let path = Path::new(row.source.as_deref()?).canonicalize().ok()?;
        from_root(&root, &path)
    };
    let files = Vec::from_iter(measurement.kernels.iter().map(inside));
    let distinct = Vec::from_iter(BTreeSet::from_iter(files.iter().flatten().cloned()));
    if distinct.is_empty() {
        return;
    }
    let ignored = Git::at(&root).ignored(&distinct);
    for (row, file) in measurement.kernels.iter_mut().zip(files) {
        let file = file
            .filter(|file| !ignored.contains(file))
            .map(|file| Unit::of(&file));
        row.unit.clone_from(&file);
        row.source_listed = file.is_some();
        measurement.units.extend(file);
    }
}

/// Notes what the tree says of a baseline's absent kernels: the sources that no longer exist, and the
/// objects that still hold them.
pub fn note_absent(measurement: &mut Measurement, baseline: &Measurement, root: &Path) {
    note_deleted(measurement, baseline, root);
    if !measurement.is_apart {
        note_unrebuilt(measurement, baseline, root);
    }
}

pub fn note_deleted(measurement: &mut Measurement, baseline: &Measurement, root: &Path) {
    let exists = |source: &&Text| root.join(&***source).exists();
    // A part may have nothing to compile. With none of the files there, this is no checkout of the project.
    let side = if measurement.kernels.is_empty() {
        baseline
    } else {
        &*measurement
    };
    if !measurement.untouched.is_empty() || side.sources().into_iter().any(|source| exists(&source))
    {
        let deleted = baseline
            .sources()
            .into_iter()
            .filter(|source| !exists(source));
        measurement.deleted_sources.extend(deleted.cloned());
        note_python(measurement, baseline, root);
    }
}

/// Lists the objects that are up to date and hold a kernel of the baseline that was not measured.
fn note_unrebuilt(measurement: &mut Measurement, baseline: &Measurement, root: &Path) {
    let measured: HashSet<&str> = measurement
        .kernels
        .iter()
        .map(|row| names::without_parameters(&row.name))
        .collect();
    let gone = baseline
        .kernels
        .iter()
        .filter(|row| row.source_listed && !names::does_nothing(&row.name))
        .filter(|row| !names::is_specialisation(&row.name));
    let gone: HashSet<&str> = gone
        .map(|row| names::without_parameters(&row.name))
        .filter(|name| !measured.contains(name))
        .collect();
    if gone.is_empty() {
        return;
    }
    let name_of = |symbol: &str| {
        let name = gone.get(names::without_parameters(&names::stable(symbol)))?;
        Some(Text::from(*name))
    };
    // An object names its source without folders, so only its step shows that this is gone.
    let steps = Ledger::open(&real(root)).map(|ledger| ledger.steps());
    let orphans = (steps.into_iter().flatten())
        .filter(|step| !step.sources.iter().all(|source| source.exists()));
    let orphans = HashSet::<_>::from_iter(orphans.map(|step| step.output));
    let objects = built::current_objects_with(root, name_of).into_iter();
    for (path, kernels) in objects.filter(|(path, _)| !orphans.contains(&real(path))) {
        (measurement.unrebuilt).extend(from_root(root, &path).map(Text::from));
        measurement.unrebuilt_kernels.extend(kernels);
    }
}

/// Running a Python file compiles only the kernels that are called. So one that is absent is gone
/// only if its `def` is, and a file with no such `def` left is as good as deleted.
fn note_python(measurement: &mut Measurement, baseline: &Measurement, root: &Path) {
    /// The functions of these kernels that may be from that file.
    fn functions<'a>(side: &'a Measurement, file: &Text) -> BTreeSet<&'a str> {
        let may_be_in = |row: &&Function| row.file().is_none_or(|own| own == file);
        let rows = side.kernels.iter().filter(may_be_in);
        rows.filter_map(|row| Some(names::Specialisation::parse(&row.name)?.function))
            .collect()
    }
    for file in (baseline.sources().into_iter()).filter(|file| python::is_python(file)) {
        let Ok(Some(text)) =
            crate::util::files::read_text(&root.join(&**file), python::MAX_FILE_SIZE)
        else {
            continue;
        };
        let (old, new) = (functions(baseline, file), functions(measurement, file));
        let is_defined = |function: &&str| !python::lines(&text, function).is_empty();
        if old.difference(&new).any(is_defined) {
            measurement.unrebuilt.insert(file.clone());
        } else if !measurement.units.iter().any(|unit| unit.source == *file) {
            measurement.deleted_sources.insert(file.clone());
        }
    }
}
