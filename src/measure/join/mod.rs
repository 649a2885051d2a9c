//! Joins a log to binaries: spills from the one, launch bounds and what was not rebuilt from
//! the other.
//!
//! Files are reduced to distinct cubins (`unit`), whose kernels are matched with the log's one
//! symbol at a time (`namesakes`). What a log said of a cubin is kept for later runs (`memo`).

mod memo;
mod namesakes;
mod problems;
#[cfg(test)]
mod tests;
mod unit;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::SystemTime;

use super::binary::{Contents, Stage};
use crate::model::{Code, Diagnostic, Function, Level, Measurement, Text, Toolchain};
pub use memo::Memo;
use namesakes::{Namesakes, Outcome, Row};
use unit::Unit;

/// In the symbols of the kernels that the toolkit's `cudadevrt` adds to a device link.
const DEVICE_RUNTIME: &str = "_cuda_device_runtime_cu_";

/// A file that was read.
#[derive(Debug)]
pub struct Binary {
    /// For messages.
    pub label: String,
    pub contents: Contents,
    /// It is an input, or in a folder that is one.
    pub named: bool,
    /// This run's build wrote it.
    pub fresh: bool,
    pub modified: SystemTime,
}

/// What earlier runs left.
pub struct Past<'a> {
    /// The working directory, which tells this project's cubins from another's.
    pub project: &'a str,
    pub recall: &'a dyn Fn(u128) -> Option<Memo>,
}

/// The kernels as ptxas reported them, for settling a tangled log.
pub fn witness(binaries: &[Binary], ran_build: bool) -> Vec<Function> {
    let cubins = || {
        let current = binaries.iter().filter(|file| file.fresh || !ran_build);
        current.flat_map(|file| &file.contents.cubins)
    };
    let rows = |relocatable: bool| {
        let cubins = cubins().filter(move |c| (c.stage == Stage::Relocatable) == relocatable);
        cubins.flat_map(|cubin| &cubin.kernels)
    };
    let relocatable: HashSet<_> = rows(true).map(|row| (&row.symbol, &row.arch)).collect();
    let whole = rows(false).filter(|row| !relocatable.contains(&(&row.symbol, &row.arch)));
    rows(true).chain(whole).cloned().collect()
}

/// The measurement of a log and binaries together, and what to remember by cubin hash.
/// `ran_build` says that the log is of a build that has just run, and `unlinked` is what it says
/// of relocatable code.
pub fn join(
    mut log: Measurement,
    unlinked: Option<Diagnostic>,
    binaries: &[Binary],
    ran_build: bool,
    past: &Past,
) -> (Measurement, Vec<(u128, Memo)>) {
    log.kernels.retain(|row| !is_device_runtime(row));
    if binaries.is_empty() {
        log.diagnostics.extend(unlinked);
        return (log, Vec::new());
    }
    let mut units = unit::distinct(binaries, past);
    let stale = unit::remove_stale(&mut units);
    log.diagnostics.extend(problems::stale(&stale));
    let logged = std::mem::take(&mut log.kernels);
    let has_log = !logged.is_empty() || !log.functions.is_empty();
    let (groups, nameless) = group(&logged, &units);
    let mut outcome = Outcome::new(&units, groups.values(), ran_build);
    for namesakes in groups.values() {
        outcome.add(namesakes);
    }

    let memos = match ran_build && has_log && is_whole(&log) {
        true => memo::learn(&units, &outcome, &log, past.project),
        false => Vec::new(),
    };
    let own = || units.iter().filter(|unit| outcome.measures(unit));
    add_functions(&mut log.functions, own(), &memos);
    if !(has_log && log.toolchain.is_known()) {
        set_toolchain(&mut log, own());
    }
    problems::report(&mut log.diagnostics, &units, &outcome, ran_build, unlinked);
    log.kernels = outcome.kernels;
    log.kernels.extend(nameless);
    (log, memos)
}

/// A tangled or cut log may lack a function's spills. A compile that failed wrote no cubin.
fn is_whole(log: &Measurement) -> bool {
    let mut errors = log.diagnostics.iter().filter(|d| d.level == Level::Error);
    errors.all(|error| error.is(Code::CompilerError))
}

fn is_device_runtime(row: &Function) -> bool {
    let symbol = row.symbol.as_deref().unwrap_or_default();
    symbol.starts_with("__nv_static_") && symbol.contains(DEVICE_RUNTIME)
}

/// Both sides' rows by symbol, and the log's rows that have none.
fn group<'a>(
    logged: &'a [Function],
    units: &'a [Unit<'a>],
) -> (BTreeMap<&'a Text, Namesakes<'a>>, Vec<Function>) {
    let mut groups: BTreeMap<_, Namesakes> = BTreeMap::new();
    let mut nameless = Vec::new();
    for row in logged {
        match &row.symbol {
            Some(symbol) => groups.entry(symbol).or_default().add_record(row),
            None => nameless.push(row.clone()),
        }
    }
    for unit in units {
        for (index, kernel) in unit.kernels() {
            if let Some(symbol) = &kernel.symbol {
                let row = Row {
                    unit,
                    index,
                    kernel,
                };
                groups.entry(symbol).or_default().built.push(row);
            }
        }
    }
    (groups, nameless)
}

/// Adds the remembered device functions of the cubins that this run's log did not cover.
fn add_functions<'a>(
    functions: &mut Vec<Function>,
    units: impl Iterator<Item = &'a Unit<'a>>,
    learned: &[(u128, Memo)],
) {
    let key = |row: &Function| (row.symbol.clone(), row.arch.clone(), row.figures);
    let mut seen: HashSet<_> = functions.iter().map(key).collect();
    let learned: HashMap<_, _> = learned.iter().map(|(hash, memo)| (*hash, memo)).collect();
    for unit in units {
        let memo = learned
            .get(&unit.cubin.hash)
            .copied()
            .or(unit.memo.as_ref());
        let rows = memo.into_iter().flat_map(Memo::functions);
        functions.extend(rows.filter(|row| seen.insert(key(row))));
    }
}

/// The cubins name the toolchain where no compiler ran. A bare `nvcc 12.4` gives way to a
/// whole version of it that is known.
fn set_toolchain<'a>(measurement: &mut Measurement, units: impl Iterator<Item = &'a Unit<'a>>) {
    let stated = Toolchain::from_iter(units.filter_map(Unit::compiler).cloned());
    if stated.is_known() {
        measurement.toolchain.extend(stated.compilers().cloned());
        let whole = stated
            .compilers()
            .map(|one| measurement.toolchain.spell_out(one));
        measurement.toolchain = whole.collect();
    }
}
