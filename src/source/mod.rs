//! From a kernel's name to its line in the repository.

pub mod alone;
mod cpp;
mod definition;
mod directives;
mod follow;
mod fortran;
mod index;
mod lambdas;
mod launches;
mod macros;
mod python;
mod regions;
mod signature;
pub mod spots;
#[cfg(test)]
mod tests;
mod tokens;
mod walk;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;

pub use definition::{Definition, LimitKind};
pub use follow::{MOST_COMMITS, follow, newly_named};
pub use index::{Index, Site};

use crate::build::includes::Includes;
use crate::build::{Compile, inputs};
use crate::config::policy::Policy;
use crate::gpu::names::{self, UserCode};
use crate::model::{Finding, Function, Location, Measurement, Report, Rule, Text, UNNAMED};
use crate::read::python::is_python;
use crate::util::files::{self, from_root};

/// Where each finding's kernel may be defined.
pub struct Located {
    pub index: Index,
    /// For each finding of the report, in order: its one site, or all that could not be told apart.
    pub sites: Vec<Vec<Site>>,
}

/// Gives each finding its location, in one walk of `root`, or none when no finding needs it.
/// `folders` are those that the build searches for includes.
pub fn locate(
    root: &Path,
    report: &mut Report,
    measurement: &Measurement,
    folders: &[PathBuf],
) -> Located {
    let python_file =
        |finding: &Finding| hint_for(finding, measurement).filter(|file| is_python(file));
    let is_in_python = |finding: &Finding| {
        names::is_specialisation(&finding.name) || python_file(finding).is_some()
    };
    let mut wanted = HashSet::new();
    let mut want = |name: &str| wanted.extend(index::keys(&names::origin(name, None).routine));
    for finding in &mut report.findings {
        if let Some(file) = python_file(finding).and_then(|file| compiled_file(root, file)) {
            finding.location = Some(python::locate(root, &finding.name, file));
        }
        if has_source(finding) && !is_in_python(finding) {
            want(&finding.name);
        }
        let around = UserCode::around_region(&finding.name);
        for code in user_code(finding).into_iter().chain(around) {
            want(code.owner.trim_end_matches(" const"));
        }
        if let Some((caller, _)) = failed_launch(finding) {
            want(&caller);
        }
    }
    let Some(mut index) = search(root, &wanted) else {
        let (index, sites) = (Index::default(), vec![Vec::new(); report.findings.len()]);
        return Located { index, sites };
    };
    if !measurement.units.is_empty() && measurement.kernels.iter().all(|row| row.source_listed) {
        let sources = measurement.units.iter().map(|unit| &unit.source);
        let read = files_read(&mut Includes::default(), root, sources, folders);
        index.keep_read(|path| read.contains(&root.join(path)));
    }
    let regions = regions::Regions::of(measurement);
    let place = |finding: &mut Finding| {
        if is_in_python(finding) {
            return Vec::new();
        }
        let hint = hint_for(finding, measurement);
        finding.location = user_code(finding)
            .iter()
            .find_map(|code| index.user_code(code, hint));
        finding.launch_location = failed_launch(finding)
            .and_then(|(caller, threads)| index.launch(&finding.name, &caller, threads));
        if !has_source(finding) {
            return Vec::new();
        }
        let sites = index.sites(&finding.name, finding.symbol.as_deref(), finding.kind, hint);
        let own = || {
            let of_region = regions.directive(finding, &sites, &index);
            of_region
                .or_else(|| location(finding, &sites))
                .or_else(|| compiled_file(root, hint?))
        };
        finding.location = finding.location.clone().or_else(own);
        sites
    };
    let sites = report.findings.iter_mut().map(place).collect();
    Located { index, sites }
}

/// The baseline's kernels, without parameters, whose routines the run lacks and the tree still defines.
pub fn defined_but_absent(root: &Path, baseline: &Measurement, run: &Measurement) -> Vec<Text> {
    let routine = |row: &Function| names::origin(&row.name, None).routine;
    let mut absent = Vec::from_iter(
        (baseline.kernels.iter()).filter(|row| run.kernels_named(&row.name).is_empty()),
    );
    if absent.is_empty() {
        return Vec::new();
    }
    let measured = HashSet::<_>::from_iter(run.kernels.iter().map(routine));
    absent.retain(|row| !measured.contains(&routine(row)));
    let wanted = HashSet::from_iter(absent.iter().flat_map(|row| index::keys(&routine(row))));
    let index = search(root, &wanted).unwrap_or_default();
    absent.retain(|row| !index.sites_of(row).is_empty());
    (absent.iter())
        .map(|row| names::without_parameters(&row.name).into())
        .collect()
}

/// Gives each kernel the files that may define it, if the policy asks for that.
pub fn note_definitions(
    root: &Path,
    policy: &Policy,
    compiles: &[Compile],
    measurement: &mut Measurement,
) {
    let wanted = measurement
        .kernels
        .iter()
        .filter(|_| policy.selects_files());
    let Some(index) = index_of(root, wanted) else {
        return;
    };
    // Only the compiler knows which of the files behind an `#if` or a macro it reads.
    let of_source = |source: &Text| {
        let path = files::real(&root.join(&**source));
        let has_it =
            |compile: &&Compile| compile.files().0.iter().any(|own| files::real(own) == path);
        let each = compiles
            .iter()
            .filter(has_it)
            .map(|compile| inputs::dependencies(compile, std::slice::from_ref(&path)));
        let read = each.reduce(|a, b| Some(&a? | &b?))??;
        Some(index.within(|file| read.contains(&files::real(&root.join(file)))))
    };
    let mut read = HashMap::new();
    for row in &mut measurement.kernels {
        let needs_asking =
            |source: &&Text| index.sites_of(row).iter().any(|site| site.path != **source);
        let own = (row.file().filter(needs_asking)).and_then(|source| {
            read.entry(source.clone())
                .or_insert_with_key(of_source)
                .as_ref()
        });
        let sites = own.unwrap_or(&index).sites_of(row);
        if !sites.is_empty() {
            row.defined_in = sites.into_iter().map(|site| site.path).dedup().collect();
        }
    }
}

/// Of the definitions of these kernels.
pub fn index_of<'a>(root: &Path, rows: impl Iterator<Item = &'a Function>) -> Option<Index> {
    search(
        root,
        &rows
            .map(|row| names::origin(&row.name, None).routine)
            .collect(),
    )
}

/// `None` where there is nothing to search for, or no project to search.
fn search(root: &Path, wanted: &HashSet<String>) -> Option<Index> {
    // Outside a repository the root is the working folder, which may be no project at all.
    let is_project = || {
        root.parent().is_some() && std::env::home_dir().as_deref() != Some(root)
            || root.join(".git").exists()
    };
    (!wanted.is_empty() && is_project()).then(|| {
        tracing::debug!("searching {} for kernels", root.display());
        Index::new(walk::walk(root, wanted))
    })
}

/// These sources, and the project's files that they include.
pub fn files_read<'a>(
    includes: &mut Includes,
    root: &Path,
    sources: impl Iterator<Item = &'a Text>,
    folders: &[PathBuf],
) -> BTreeSet<PathBuf> {
    let is_own = |path: &Path| path.starts_with(root);
    let sources = sources.map(|source| root.join(&**source));
    let folders = folders.iter().map(PathBuf::as_path).chain([root]);
    let folders = BTreeSet::from_iter(folders.filter(|folder| is_own(folder)));
    includes.closure(sources.collect(), &Vec::from_iter(folders), is_own)
}

/// The kernel's body first. Its file may not be the project's.
fn user_code(finding: &Finding) -> Vec<UserCode<'_>> {
    match finding.after.is_some() && !finding.is_only_counted() {
        true => UserCode::all(&finding.name),
        false => Vec::new(),
    }
}

/// The host function whose launch cannot start, which a saved measurement does not name, and its threads.
fn failed_launch(finding: &Finding) -> Option<(String, u32)> {
    let launch = finding
        .launch
        .as_ref()
        .filter(|_| finding.rule == Rule::Launch)?;
    // GCC calls the part of a function that it has split off `name.part.0`.
    let caller = launch.caller.as_deref().unwrap_or_default();
    let symbol = caller.split('.').next()?;
    Some((names::stable(symbol), launch.threads))
}

fn has_source(finding: &Finding) -> bool {
    !matches!(
        finding.rule,
        Rule::Toolchain | Rule::NoBaseline | Rule::RemovedKernel
    ) && &*finding.name != UNNAMED
        && !finding.evidence.is_unfounded
        && !names::is_library(&finding.name, finding.symbol.as_deref())
}

/// The line of a sole site, or the file that holds all of several.
pub fn location(finding: &Finding, sites: &[Site]) -> Option<Location> {
    let (first, others) = sites.split_first()?;
    let origin = names::origin(&finding.name, finding.symbol.as_deref());
    let line = match origin.line {
        Some(line) => Some(line).filter(|line| first.definition.lines.contains(line)),
        None => Some(first.definition.line),
    };
    let same_file = others.iter().all(|site| site.path == first.path);
    same_file.then(|| first.at(line.filter(|_| others.is_empty())))
}

fn hint_for<'a>(finding: &Finding, measurement: &'a Measurement) -> Option<&'a str> {
    let after = finding.after?.figures;
    let mut rows = measurement
        .rows_named(&finding.name, &finding.arch)
        .filter(|row| {
            (row.unit.is_some() || row.source.is_some())
                && row.figures.registers == after.registers
                && row.figures.spilled() == after.spilled()
                && row.figures.shared == after.shared
        });
    let row = rows.next().filter(|_| rows.next().is_none())?;
    // A row that several compiles gave remembers the file of only one.
    (row.file())
        .or(row.source.as_ref())
        .map(|file| &**file)
        .filter(|_| row.copies == 1)
}

/// The file that was being compiled, if the build spelled it so that it is found.
fn compiled_file(root: &Path, hint: &str) -> Option<Location> {
    let file = root.join(hint).canonicalize().ok()?;
    let path = from_root(&root.canonicalize().ok()?, &file)?;
    file.is_file().then_some(Location { path, line: None })
}
