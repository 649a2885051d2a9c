//! From binaries and a log to rows.
//!
//! Where a binary exists it is the row. The log adds ptxas's notes, and the spills of cubins that
//! do not mark them. A record that no binary stands for is a row of its own.
//!
//! | Step | File |
//! |---|---|
//! | Files become distinct cubins | `unit` |
//! | What an older build left behind is dropped | `stale` |
//! | Kernels take their records, or what an earlier run's log said | `records`, `memo` |
//! | Relocatable kernels give way to their device link, or get one | `linking` |

mod linking;
mod memo;
mod problems;
mod records;
mod stale;
#[cfg(test)]
mod tests;
mod unit;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;

use super::binary::{Contents, Cubin, Stage};
use super::log::{self, Log};
use crate::model::{Compiler, Function, Launches, MadeFrom, Measurement, Text, Toolchain};
use crate::target::names;
use linking::Links;
pub use memo::Memo;
use records::Records;
use unit::{Row, Unit};

/// In the symbols of the kernels that the toolkit's `cudadevrt` adds to a device link.
const DEVICE_RUNTIME: &str = "_cuda_device_runtime_cu_";

/// A file that holds GPU code.
#[derive(Debug)]
pub struct Binary {
    /// For messages.
    pub label: String,
    /// `None` for a stream.
    pub path: Option<PathBuf>,
    pub contents: Contents,
    /// It is an input, or in a folder that is one.
    pub named: bool,
    /// That folder is the project's, so it should be up to date with the sources.
    pub in_build_folder: bool,
    /// One of the build's compiles wrote it, and it holds no prebuilt code.
    pub compiled: bool,
    /// The build made it, so the code in it that no compiler reports is the project's.
    pub claimed: bool,
    /// This run's build wrote it.
    pub fresh: bool,
    pub modified: SystemTime,
    /// The real path of its one source, if this run saw that compile.
    pub source_path: Option<Text>,
    /// What became of each of `contents.sources`, where that was looked up.
    pub sources: Vec<(String, Source)>,
    /// The launches of the kernels that its host code registers, by cubin hash and the kernel's index in it.
    pub launches: HashMap<(u128, usize), Launches>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Unchanged,
    /// After the binary was written.
    Edited,
    NotFound,
}

/// A cubin, by its hash, and a file that holds it.
pub type Located<'a> = (u128, &'a Binary);

/// What the join needs of the world outside.
pub struct Context<'a> {
    /// The log is of a build that has just run.
    pub ran_build: bool,
    pub partial: bool,
    /// For records whose log names none.
    pub arch: Option<&'a str>,
    /// The compilers that the build ran.
    pub toolchain: &'a Toolchain,
    /// The nvcc that `--cuda` asks for.
    pub asked: Option<&'a Compiler>,
    /// The working directory, which tells this project's cubins from another's.
    pub project: &'a str,
    /// The project's objects and archives, by the hashes of their cubins. Those that the run does not cover are read on
    /// the first use.
    pub older_objects: &'a dyn Fn(u128) -> Option<String>,
    pub recall: &'a dyn Fn(u128) -> Option<Memo>,
    /// Device-links relocatable cubins of one architecture.
    pub link: &'a dyn Fn(&str, &[Located]) -> Result<Cubin>,
}

/// The kernels as ptxas reported them, for settling a tangled log.
fn witness(binaries: &[Binary], ran_build: bool) -> Vec<Function> {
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

pub struct Joined {
    pub measurement: Measurement,
    /// What to remember, by cubin hash.
    pub memos: Vec<(u128, Memo)>,
    /// The sources of the files that were wholly measured.
    pub sources: BTreeSet<MadeFrom>,
}

pub fn join(mut log: Log, binaries: &[Binary], context: &Context) -> Joined {
    if log.is_tangled() {
        log.settle(&witness(binaries, context.ran_build));
    }
    log.retain(|row| !is_device_runtime(row), |row| !is_device_runtime(row));
    let mut toolchain = log.toolchain();
    toolchain.extend(context.toolchain.compilers().cloned());
    let has_log = log.compiled().next().is_some()
        || log.linked().next().is_some()
        || !log.functions().is_empty();

    let mut units = unit::distinct(binaries, context);
    let mut diagnostics = stale::remove(&mut units, binaries);
    let mut records = Records::of(&log, &units, context.ran_build);
    for unit in &mut units {
        unit.is_reported = records.cover(unit);
        unit.is_own |= unit.is_reported;
    }
    linking::adopt_links(&mut units);
    let (own, foreign): (Vec<Unit>, Vec<Unit>) = units.into_iter().partition(|unit| unit.is_own);
    diagnostics.extend(
        context
            .asked
            .and_then(|asked| problems::other_compiler(&own, asked, context.older_objects)),
    );
    let links = Links::among(&own);

    let mut kernels = Vec::new();
    let mut relocatable = Vec::new();
    // A linked kernel takes after the relocatable one, so those come first.
    let rows = |of_links: bool| {
        own.iter()
            .filter(move |unit| unit.is_relocatable() != of_links)
            .flat_map(Unit::rows)
    };
    for row in rows(false).chain(rows(true)) {
        match records.complete(row, &links.sources(row)) {
            Some(kernel) if !row.unit.is_relocatable() => kernels.push(kernel),
            Some(kernel) if !links.has_linked(row) => relocatable.push((row, kernel)),
            _ => {}
        }
    }
    let (logged, unlinked) = relocatable
        .into_iter()
        .partition(|(_, kernel): &(Row, Function)| records.has_link(kernel));
    kernels.extend(links.finish(unlinked, context, &mut diagnostics));
    diagnostics.extend(problems::of(
        &own,
        &foreign,
        &mut records,
        context.ran_build,
    ));

    let memos = match context.ran_build && has_log && log.is_whole() {
        true => memo::learn(
            &own,
            &records.said,
            log.functions(),
            &toolchain,
            context.project,
        ),
        false => Vec::new(),
    };
    records.take_from(&mut log);
    let has_relocatable = own.iter().any(Unit::is_relocatable);
    if has_relocatable {
        log.saw_relocatable(logged.into_iter().map(|(_, kernel)| kernel).collect());
    }
    let mut measurement = log.into_measurement(context.arch);
    drop_offloaded(&mut measurement, &own);
    measurement.kernels.extend(kernels);
    measurement
        .functions
        .extend(own.iter().flat_map(|unit| unit.functions(has_relocatable)));
    measurement
        .functions
        .retain(|row| !row.symbol.as_deref().is_some_and(names::is_openmp_runtime));
    measurement.functions = log::distinct(measurement.functions);
    measurement.diagnostics.extend(diagnostics);
    name_compilers(&mut measurement, toolchain, &own, has_log);
    Joined {
        measurement,
        memos,
        sources: sources(&own, &foreign),
    }
}

/// Drops the log's records of OpenMP device functions. ptxas counts the registers that a function saves for its caller
/// as spills, while the cubin tells the two apart.
fn drop_offloaded(logged: &mut Measurement, units: &[Unit]) {
    let speaks = |cubin: &Cubin| cubin.is_offloaded && cubin.marks_spills;
    if !units.iter().any(|unit| speaks(unit.cubin)) {
        return;
    }
    let held = |by_offloaded: bool| -> HashSet<&str> {
        let units = units
            .iter()
            .filter(|unit| speaks(unit.cubin) == by_offloaded);
        units
            .flat_map(|unit| &unit.cubin.code)
            .flat_map(|(symbol, _)| memo::spellings(symbol))
            .collect()
    };
    let (offloaded, other) = (held(true), held(false));
    // Where cubins stand for every kernel, a function that none holds was left out by the link.
    let has_own_kernels = !logged.kernels.is_empty();
    logged.functions.retain(|row| {
        let symbol = row.symbol.as_deref().map(log::without_clone_number);
        symbol.is_none_or(|symbol| {
            other.contains(symbol) || (has_own_kernels && !offloaded.contains(symbol))
        })
    });
}

fn sources(own: &[Unit], foreign: &[Unit]) -> BTreeSet<MadeFrom> {
    let unmeasured: HashSet<&str> = foreign
        .iter()
        .filter(|unit| unit.has_kernels())
        .map(Unit::label)
        .collect();
    // The link's own cubin is in a program even where each compile's is in an object.
    let compiled = own
        .iter()
        .filter(|unit| unit.has_kernels() || unit.origin().is_object());
    let (mut sources, mut seen) = (BTreeSet::new(), HashSet::new());
    for unit in compiled {
        let file = unit.origin();
        if !unmeasured.contains(&*file.label) && !file.contents.has_ptx_only {
            sources.extend(unit.made_from());
            sources.extend(
                seen.insert(&file.label)
                    .then(|| unit.sources_of(file))
                    .into_iter()
                    .flatten(),
            );
        }
    }
    sources
}

fn is_device_runtime(row: &Function) -> bool {
    let symbol = row.symbol.as_deref().unwrap_or_default();
    symbol.starts_with("__nv_static_") && symbol.contains(DEVICE_RUNTIME)
}

/// `ran` are the compilers that the build or its log named. Where none is known to have made the
/// code, the cubins name the toolchain, and a bare `nvcc 12.4` gives way to a whole version of it.
fn name_compilers(
    measurement: &mut Measurement,
    mut ran: Toolchain,
    units: &[Unit],
    has_log: bool,
) {
    let only = ran
        .of_one_family()
        .filter(|only| &*only.family == "nvcc")
        .cloned()
        .map(Arc::new);
    for row in measurement
        .kernels
        .iter_mut()
        .filter(|row| row.producer.is_none())
    {
        // A name that Fortran, OpenMP or OpenACC generated shows that nvcc did not compile the kernel.
        let is_foreign = row.symbol.as_deref().is_some_and(names::is_generated);
        row.producer = only.clone().filter(|_| !is_foreign);
    }
    let stated = Toolchain::from_iter(units.iter().filter_map(Unit::compiler).cloned());
    if stated.is_known() && !(has_log && ran.is_known()) {
        ran.extend(stated.compilers().cloned());
        ran = stated.compilers().map(|one| ran.spell_out(one)).collect();
    }
    // A short compile may not have been seen, and no log stands for these.
    let unreported = units.iter().filter(|unit| unit.cubin.is_unreported);
    let unreported = Vec::from_iter(
        unreported
            .filter_map(Unit::compiler)
            .map(|one| ran.spell_out(one)),
    );
    ran.extend(unreported);
    measurement.toolchain = ran;
}
