//! From an OpenACC or OpenMP region to its directive.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::directives::{self, Directive};
use super::index::{Index, Site};
use crate::gpu::names::{self, UserCode};
use crate::model::{Finding, Function, Location, Measurement};

/// The measured regions of each routine, with their places in it.
pub struct Regions<'a>(HashMap<&'a str, Vec<(usize, &'a Function)>>);

impl<'a> Regions<'a> {
    pub fn of(measurement: &'a Measurement) -> Self {
        let mut regions: HashMap<_, Vec<_>> = HashMap::new();
        for row in &measurement.kernels {
            if let Some((routine, nth)) = names::region_of(&row.name) {
                regions.entry(routine).or_default().push((nth, row));
            }
        }
        Self(regions)
    }

    /// `sites` are those of the region's routine, unless that is a lambda.
    pub fn directive(&self, finding: &Finding, sites: &[Site], index: &Index) -> Option<Location> {
        let (routine, nth) = names::region_of(&finding.name).filter(|_| finding.after.is_some())?;
        let rows = self.0.get(routine)?;
        let count = rows.iter().map(|(nth, _)| *nth).max()?;
        let is_openmp = rows.iter().any(|(_, row)| row.own_registers.is_some());
        let among =
            |directives: &[Directive], count| directives::line(directives, nth, count, is_openmp);
        let stated = names::origin(&finding.name, finding.symbol.as_deref()).line;
        if let Some(code) = UserCode::around_region(&finding.name) {
            let site = index.owner(&code, None)?;
            let lambda = match counts_all_lambdas(finding) {
                true => site.definition.lambdas.get(code.lambda?.1.checked_sub(1)?),
                false => site.lambda(&code),
            };
            let line = stated.or_else(|| among(&lambda?.directives, count));
            let line = line.filter(|line| site.definition.lines.contains(line));
            return Some(site.at(line.or(Some(site.definition.line))));
        }
        let (site, fewest) = match Site::sole(sites) {
            _ if stated.is_some() => return None,
            Some(site) => (site, count),
            // A namesake may have more regions.
            None => (contained(finding, rows, sites)?, nth),
        };
        let mut counts = (fewest..=count).rev();
        let line = counts.find_map(|count| among(&site.definition.directives, count))?;
        Some(site.at(Some(line)))
    }
}

/// Before release 13, GCC numbers a function's lambdas whatever their parameters.
fn counts_all_lambdas(finding: &Finding) -> bool {
    finding
        .producer
        .as_deref()
        .is_some_and(|made| &*made.family == "gcc" && made.release() < vec![13])
}

/// Which of a file's contained procedures of one name it is. gfortran numbers them as it compiles
/// them: the modules first, each from its end, and then the rest.
fn contained<'a>(
    finding: &Finding,
    rows: &[(usize, &Function)],
    sites: &'a [Site],
) -> Option<&'a Site> {
    let number = names::contained_number(finding.symbol.as_deref()?)?;
    let (_, own) = rows.iter().find(|(_, row)| row.symbol == finding.symbol)?;
    let beside = rows.iter().filter(|(_, row)| row.source == own.source);
    let numbers = BTreeSet::from_iter(
        beside.filter_map(|(_, row)| names::contained_number(row.symbol.as_deref()?)),
    );
    let has_regions =
        |site: &&Site| site.definition.is_contained && !site.definition.directives.is_empty();
    let all = Vec::from_iter(sites.iter().filter(has_regions));
    if all.len() != numbers.len() || all.iter().any(|site| site.path != all[0].path) {
        return None;
    }
    let mut sorted = all.clone();
    sorted.sort_by_key(|site| {
        let (module, line) = (&site.definition.scope, site.definition.line);
        let first = all
            .iter()
            .find(|other| !module.is_empty() && other.definition.scope == *module);
        (
            module.is_empty(),
            first.map_or(line, |first| first.definition.line),
            Reverse(line),
        )
    });
    sorted.get(numbers.range(..number).count()).copied()
}
