//! From a kernel's name to its line in the repository.

mod cpp;
mod definition;
mod fortran;
mod index;
mod macros;
mod signature;
#[cfg(test)]
mod tests;
mod tokens;
mod walk;

use std::collections::{HashMap, HashSet};
use std::path::Path;

pub use definition::LimitKind;
pub use index::{Index, Query, Site};
pub use walk::from_root;

use crate::model::{Finding, Function, Kind, Location, Measurement, Report, Rule, Text, UNNAMED};
use crate::target::names;

/// Where each finding's kernel may be defined.
#[derive(Default)]
pub struct Located {
    pub index: Index,
    /// For each finding of the report, in order: its one site, or all that could not be told apart.
    pub sites: Vec<Vec<Site>>,
}

/// Gives each finding its location, in one walk of `root`, or none when no finding needs it.
pub fn locate(root: &Path, report: &mut Report, measurement: &Measurement) -> Located {
    let placeable = report.findings.iter().filter(|finding| has_source(finding));
    let wanted: HashSet<String> = placeable
        .flat_map(|finding| index::keys(&names::origin(&finding.name, None).routine))
        .collect();
    // Outside a repository the root is the working folder, which may be no project at all.
    let is_project = root.parent().is_some() && std::env::home_dir().as_deref() != Some(root)
        || root.join(".git").exists();
    if wanted.is_empty() || !is_project {
        let sites = vec![Vec::new(); report.findings.len()];
        return Located {
            sites,
            ..Located::default()
        };
    }
    tracing::debug!("searching {} for kernels", root.display());
    let index = Index::new(walk::walk(root, &wanted));
    let hints = hints(measurement);
    let place = |finding: &mut Finding| {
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
        finding.location = location(finding, &sites).or_else(|| compiled_file(root, hint?));
        sites
    };
    let sites = report.findings.iter_mut().map(place).collect();
    Located { index, sites }
}

fn has_source(finding: &Finding) -> bool {
    !matches!(finding.rule, Rule::Toolchain | Rule::NoBaseline)
        && &*finding.name != UNNAMED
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
    for row in rows.filter(|row| row.source.is_some()) {
        hints.entry(&row.name).or_default().push(row);
    }
    hints
}

fn hint_for<'a>(finding: &Finding, hints: &Hints<'a>) -> Option<&'a str> {
    let after = finding.after?.figures;
    let same = |row: &&&Function| {
        row.arch == finding.arch
            && row.figures.registers == after.registers
            && row.figures.spill_bytes() == after.spill_bytes()
            && row.figures.shared == after.shared
    };
    let row = hints.get(&finding.name)?.iter().find(same)?;
    // A row that several compiles gave remembers the file of only one.
    row.source.as_deref().filter(|_| row.copies == 1)
}

/// The file that was being compiled, if the build spelled it so that it is found.
fn compiled_file(root: &Path, hint: &str) -> Option<Location> {
    let file = root.join(hint).canonicalize().ok()?;
    let path = from_root(&root.canonicalize().ok()?, &file)?;
    file.is_file().then_some(Location { path, line: None })
}
