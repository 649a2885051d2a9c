//! Repeats the device link of relocatable code, with one file or a few changed.
//!
//! No symbol shows a call through a pointer, so code that calls anything is linked with all the build's.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::outcome::Compiled;
use super::unit::Unit;
use super::units::Units;
use crate::model::{Function, Measurement, Text};
use crate::read::binary::Cubin;

/// The build's relocatable code, by unit.
#[derive(Default)]
pub struct Objects {
    cubins: BTreeMap<usize, Vec<Arc<Cubin>>>,
    /// The units whose functions each one calls, and those whose symbols it needs.
    calls: Edges,
    needs: Edges,
}

type Edges = HashMap<usize, BTreeSet<usize>>;

impl Objects {
    pub fn new(cubins: BTreeMap<usize, Vec<Arc<Cubin>>>) -> Self {
        let each =
            || (cubins.iter()).flat_map(|(&unit, all)| all.iter().map(move |one| (unit, one)));
        // The first unit that defines each symbol, and whether that is a function.
        let mut defined: HashMap<&Text, (usize, bool)> = HashMap::new();
        for (unit, cubin) in each() {
            let code: HashSet<&Text> = cubin.code.iter().map(|(name, _)| name).collect();
            for name in cubin.exports.iter().chain(&cubin.shares) {
                defined.entry(name).or_insert((unit, code.contains(name)));
            }
        }
        let mut objects = Self::default();
        for (unit, cubin) in each() {
            for &(other, is_code) in cubin.needs.iter().filter_map(|name| defined.get(name)) {
                objects.needs.entry(unit).or_default().insert(other);
                if is_code {
                    objects.calls.entry(unit).or_default().insert(other);
                }
            }
        }
        Self { cubins, ..objects }
    }

    pub fn with_callees(&self, unit: usize) -> Vec<usize> {
        closure(vec![unit], &self.calls)
    }

    /// The kernels once the units `own` are replaced by what was `compiled` of them. `link` links one architecture.
    pub fn linked(
        &self,
        units: &Units,
        own: &[usize],
        compiled: &[Arc<Compiled>],
        link: impl Fn(&str, &[&Cubin]) -> Result<Cubin>,
    ) -> Result<Compiled> {
        let mut all = closure(own.to_vec(), &self.needs);
        let mut changed = compiled.iter().flat_map(|one| &one.cubins);
        if changed.any(|cubin| has_calls(cubin)) {
            let near: HashSet<usize> = all.iter().copied().collect();
            all.extend(self.cubins.keys().filter(|at| !near.contains(at)));
        }
        let others = all[own.len()..].iter().map(|at| &self.cubins[at]);
        let cubins = compiled.iter().map(|one| &one.cubins).chain(others);
        let inputs = Vec::from_iter(all.iter().map(|&at| &units[at]).zip(cubins));
        let archs = BTreeSet::from_iter(compiled[0].cubins.iter().map(|cubin| &cubin.arch));
        ensure!(
            !archs.is_empty(),
            "its relocatable code was not found, so the device link cannot be repeated"
        );
        let mut rows = Measurement::default();
        for arch in archs {
            let cubins = of_one_program(&inputs, arch)?;
            let mut linked = link(arch, &cubins)?.kernels;
            // The link adds the kernels of the device runtime.
            let given = cubins.iter().flat_map(|cubin| &cubin.kernels);
            let given: HashSet<_> = given.map(|row| &row.symbol).collect();
            linked.retain(|row| given.contains(&row.symbol));
            rows.kernels.extend(linked);
        }
        add_reports(&mut rows, compiled);
        Ok(Compiled::new(rows, Vec::new()))
    }
}

/// The units in `first`, then all that can be reached from them.
fn closure(mut first: Vec<usize>, edges: &Edges) -> Vec<usize> {
    let mut seen: HashSet<usize> = first.iter().copied().collect();
    let mut at = 0;
    while let Some(&unit) = first.get(at) {
        let next = edges.get(&unit).into_iter().flatten();
        first.extend(next.filter(|&&next| seen.insert(next)));
        at += 1;
    }
    first
}

fn has_calls(cubin: &Cubin) -> bool {
    cubin.has_separate_functions || cubin.kernels.iter().any(Function::is_unlinked)
}

/// The cubins of one architecture. One that defines a symbol again is another program's, and is left
/// out unless its functions could be the ones that count.
fn of_one_program<'a>(
    inputs: &[(&Unit, &'a Vec<Arc<Cubin>>)],
    arch: &Text,
) -> Result<Vec<&'a Cubin>> {
    let mut defined: HashMap<&Text, &Unit> = HashMap::new();
    let mut taken = Vec::new();
    for &(unit, cubins) in inputs {
        for cubin in cubins.iter().filter(|cubin| cubin.arch == *arch) {
            match cubin.exports.iter().find_map(|name| defined.get(name)) {
                Some(first) => ensure!(
                    first.source == unit.source || !cubin.has_separate_functions,
                    "{} and {} define the same symbol, so it is not known which device links there are",
                    first.label,
                    unit.label
                ),
                None => {
                    defined.extend(cubin.exports.iter().map(|name| (name, unit)));
                    taken.push(&**cubin);
                }
            }
        }
    }
    Ok(taken)
}

/// Copies the spill counts from ptxas's reports. A link does not change them, and every version of ptxas prints them.
fn add_reports(linked: &mut Measurement, compiled: &[Arc<Compiled>]) {
    let reported = compiled.iter().flat_map(|one| &one.rows.kernels);
    let reported: HashMap<_, &Function> = reported
        .map(|row| ((&row.symbol, &row.arch), row))
        .collect();
    for row in &mut linked.kernels {
        if let Some(&own) = reported.get(&(&row.symbol.clone(), &row.arch.clone())) {
            (row.figures.spill_stores, row.figures.spill_loads) =
                (own.figures.spill_stores, own.figures.spill_loads);
        }
    }
    linked.functions = compiled
        .iter()
        .flat_map(|one| one.rows.functions.clone())
        .collect();
}
