//! From a kernel's name to its line in the repository.

mod cpp;
mod definition;
mod directives;
mod fortran;
mod index;
mod lambdas;
mod launches;
mod macros;
mod python;
mod regions;
mod signature;
#[cfg(test)]
mod tests;
mod tokens;
mod walk;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use crate::build::includes::{Includes, redirected};
pub use definition::{Definition, LimitKind};
pub use index::{Index, Query, Site};

use crate::gpu::names::{self, UserCode};
use crate::model::{Finding, Function, Kind, Location, Measurement, Report, Rule, Text, UNNAMED};
use crate::read::python::is_python;
use crate::util::files::from_root;

/// Where each finding's kernel may be defined.
#[derive(Default)]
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
    if report.findings.is_empty() {
        return Located::default();
    }
    let hints = hints(measurement);
    let python_file = |finding: &Finding| hint_for(finding, &hints).filter(|file| is_python(file));
    let is_in_python = |finding: &Finding| {
        names::is_specialisation(&finding.name) || python_file(finding).is_some()
    };
    for finding in &mut report.findings {
        let file = python_file(finding).and_then(|file| compiled_file(root, file));
        if let Some(file) = file {
            finding.location = Some(python::locate(root, &finding.name, file));
        }
    }
    let own = report
        .findings
        .iter()
        .filter(|finding| has_source(finding) && !is_in_python(finding))
        .map(|finding| &*finding.name);
    let users = report
        .findings
        .iter()
        .flat_map(|finding| {
            user_code(finding)
                .into_iter()
                .chain(UserCode::around_region(&finding.name))
        })
        .map(|code| code.owner.trim_end_matches(" const"));
    let callers = Vec::from_iter(
        report
            .findings
            .iter()
            .filter_map(|finding| Some(failed_launch(finding)?.0)),
    );
    let wanted: HashSet<String> = own
        .chain(users)
        .chain(callers.iter().map(String::as_str))
        .flat_map(|name| index::keys(&names::origin(name, None).routine))
        .collect();
    if wanted.is_empty() || !is_project(root) {
        let sites = vec![Vec::new(); report.findings.len()];
        return Located {
            sites,
            ..Located::default()
        };
    }
    tracing::debug!("searching {} for kernels", root.display());
    let mut index = Index::new(walk::walk(root, &wanted));
    if !measurement.units.is_empty() && measurement.kernels.iter().all(|row| row.source_listed) {
        let read = files_read(root, measurement, folders);
        index.keep_read(|path| read.contains(&root.join(path)));
    }
    let regions = regions::Regions::of(measurement);
    let place = |finding: &mut Finding| {
        if is_in_python(finding) {
            return Vec::new();
        }
        finding.location = user_code(finding).and_then(|code| index.user_code(&code));
        finding.launch_location = failed_launch(finding)
            .and_then(|(caller, threads)| index.launch(&finding.name, &caller, threads));
        if !has_source(finding) {
            return Vec::new();
        }
        let hint = hint_for(finding, &hints);
        let sites = index.sites(Query {
            name: &finding.name,
            symbol: finding.symbol.as_deref(),
            kernel: finding.kind == Kind::Kernel,
            hint,
        });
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
    let measured = HashSet::<_>::from_iter(
        run.kernels
            .iter()
            .filter(|_| !absent.is_empty())
            .map(routine),
    );
    absent.retain(|row| !measured.contains(&routine(row)));
    let wanted = HashSet::from_iter(absent.iter().flat_map(|row| index::keys(&routine(row))));
    if wanted.is_empty() || !is_project(root) {
        return Vec::new();
    }
    let index = Index::new(walk::walk(root, &wanted));
    absent.retain(|row| {
        !index
            .sites(Query {
                name: &row.name,
                symbol: None,
                kernel: true,
                hint: None,
            })
            .is_empty()
    });
    (absent.iter())
        .map(|row| names::without_parameters(&row.name).into())
        .collect()
}

/// Outside a repository the root is the working folder, which may be no project at all.
fn is_project(root: &Path) -> bool {
    root.parent().is_some() && std::env::home_dir().as_deref() != Some(root)
        || root.join(".git").exists()
}

/// The measurement's sources, and the project's files that they include.
fn files_read(root: &Path, measurement: &Measurement, folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    let sources = measurement
        .units
        .iter()
        .map(|unit| root.join(&*unit.source))
        .collect();
    let folders: BTreeSet<&Path> = folders
        .iter()
        .map(PathBuf::as_path)
        .chain([root])
        .filter(|folder| folder.starts_with(root))
        .collect();
    Includes::default().closure(sources, &Vec::from_iter(folders), |path| {
        path.starts_with(root)
    })
}

fn user_code(finding: &Finding) -> Option<UserCode<'_>> {
    UserCode::of(&finding.name).filter(|_| finding.after.is_some() && !finding.is_only_counted())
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
    same_file.then(|| Location {
        path: first.path.to_string(),
        line: line.filter(|_| others.is_empty()),
    })
}

type Hints<'a> = HashMap<&'a Text, Vec<&'a Function>>;

fn hints(measurement: &Measurement) -> Hints<'_> {
    let mut hints = Hints::new();
    let rows = measurement.kernels.iter().chain(&measurement.functions);
    for row in rows.filter(|row| row.unit.is_some() || row.source.is_some()) {
        hints.entry(&row.name).or_default().push(row);
    }
    hints
}

fn hint_for<'a>(finding: &Finding, hints: &Hints<'a>) -> Option<&'a str> {
    let after = finding.after?.figures;
    let same = |row: &&&Function| {
        row.arch == finding.arch
            && row.figures.registers == after.registers
            && row.figures.spilled() == after.spilled()
            && row.figures.shared == after.shared
    };
    let mut rows = hints.get(&finding.name)?.iter().filter(same);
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
