//! From binaries and reports to rows.
//!
//! Where a binary exists it is the row. A report adds ptxas's notes, and the spills of cubins that
//! do not mark them. A record that no binary has is a row of its own.
//!
//! | Step | File |
//! |---|---|
//! | Files become distinct cubins | `shared_cubin` |
//! | What an unseen build left behind is dropped | `stale` |
//! | Kernels take the records of their step, or else of a log | `records` |
//! | Relocatable kernels give way to their device link, or get one | `linking` |

mod file;
mod linking;
mod problems;
mod records;
mod shared_cubin;
mod stale;
#[cfg(test)]
mod tests;
mod wanted;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::gpu::names;
use crate::gpu::product::Flags;
use crate::model::{Function, Measurement, Text, Toolchain, Unit};
use crate::read::binary::{Cubin, Stage};
use crate::read::log::{self, Log};
pub use file::{Binary, Located, Source};
use linking::{Linker, Links};
use records::{Completed, Origin, Records};
use shared_cubin::{Row, SharedCubin, for_each_unit, is_device_runtime};
pub use wanted::Wanted;

/// What one step printed.
#[derive(Default)]
pub struct StepReport {
    pub log: Log,
    /// Its output has all of its kernels, so a record that none of those takes is of another file of the command.
    pub is_in_output: bool,
    pub toolchain: Toolchain,
    /// `None` for a link.
    pub flags: Option<Flags>,
}

/// What the join needs of the world outside.
pub struct Context<'a> {
    /// The log is of a build that has just run.
    pub ran_build: bool,
    pub partial: bool,
    /// No build ran, though one would say what is linked with what.
    pub is_apart: bool,
    /// For records whose log names none.
    pub arch: Option<&'a str>,
    pub wanted: Option<&'a Wanted>,
    pub link: Linker<'a>,
}

/// The kernels as ptxas reported them, for settling a tangled log.
fn kernels_in_current_cubins(binaries: &[Binary], ran_build: bool) -> Vec<Function> {
    let cubins = || {
        let current = binaries.iter().filter(|file| file.fresh || !ran_build);
        current.flat_map(|file| file.cubins())
    };
    let rows = |relocatable: bool| {
        let cubins = cubins().filter(move |c| (c.stage == Stage::Relocatable) == relocatable);
        cubins.flat_map(|cubin| &cubin.kernels)
    };
    let relocatable: HashSet<_> = rows(true).map(|row| (&row.symbol, &row.arch)).collect();
    let whole = rows(false).filter(|row| !relocatable.contains(&(&row.symbol, &row.arch)));
    rows(true).chain(whole).cloned().collect()
}

/// `log` has what no step accounts for. The measurement lists the units of the binaries that were wholly measured.
pub fn join(
    mut log: Log,
    mut steps: Vec<StepReport>,
    binaries: &[Binary],
    context: &Context,
) -> Measurement {
    if log.is_tangled() {
        log.settle(&kernels_in_current_cubins(binaries, context.ran_build));
    }
    let mut toolchain = log.toolchain();
    toolchain.extend(
        steps
            .iter()
            .flat_map(|step| step.toolchain.compilers())
            .cloned(),
    );
    let mut has_log = false;
    for log in steps.iter_mut().map(|step| &mut step.log).chain([&mut log]) {
        log.retain(|row| !is_device_runtime(row), |row| !is_device_runtime(row));
        has_log |= log.compiled().next().is_some()
            || log.linked().next().is_some()
            || !log.functions().is_empty();
    }

    let mut cubins = shared_cubin::distinct(binaries);
    let symbols = cubins
        .iter()
        .flat_map(SharedCubin::kernels)
        .filter_map(|(_, kernel)| kernel.symbol.as_ref());
    let symbols = HashSet::from_iter(symbols);
    // One for each step, then the log's.
    let mut records = Vec::from_iter(
        steps
            .iter()
            .map(|step| Records::of(&step.log, &symbols, Origin::Step)),
    );
    let (of_log, origin) = (
        steps.len(),
        if context.ran_build {
            Origin::Build
        } else {
            Origin::SavedLog
        },
    );
    records.push(Records::of(&log, &symbols, origin));
    for shared in &mut cubins {
        let writers = BTreeSet::from_iter(shared.files.iter().filter_map(|file| file.step));
        shared.reports = writers
            .into_iter()
            .filter(|&step| records[step].cover(shared))
            .collect();
        let toolchain = shared.reports.first().map(|&step| &steps[step].toolchain);
        shared.step_compiler = toolchain.and_then(Toolchain::of_one_family).cloned();
        if shared.reports.is_empty() && records[of_log].cover(shared) {
            shared.reports.push(of_log);
        }
        shared.is_own |= !shared.reports.is_empty();
    }
    let mut diagnostics = stale::remove(&mut cubins, binaries);
    linking::adopt_links(&mut cubins);
    let (own, foreign): (Vec<_>, Vec<_>) = cubins.into_iter().partition(|shared| shared.is_own);
    if let Some(wanted) = context.wanted {
        diagnostics.extend(
            wanted
                .check(&own)
                .or_else(|| wanted.check_unlinked(binaries)),
        );
    }

    let links = Links::among(&own);

    let (mut kernels, mut relocatable, mut done) = (Vec::new(), Vec::new(), Completed::new());
    // A linked kernel takes after the relocatable one, so those come first.
    let rows = |of_links: bool| {
        let cubins = own
            .iter()
            .filter(move |shared| shared.is_relocatable() != of_links);
        cubins.flat_map(SharedCubin::rows)
    };
    for row in rows(false).chain(rows(true)) {
        let (sources, origin) = (links.sources(row), row.shared.origin());
        let fallback = [origin
            .step
            .filter(|_| !origin.contents.kind.is_bundle())
            .unwrap_or(of_log)];
        let reports = Some(&row.shared.reports[..]).filter(|reports| !reports.is_empty());
        let each = reports
            .unwrap_or(&fallback)
            .iter()
            .map(|&at| records[at].complete(row, &sources, &mut done));
        match each.reduce(Option::or).flatten() {
            Some(kernel) if !row.shared.is_relocatable() => kernels.push((row, kernel)),
            Some(kernel) if !links.has_linked(row) => relocatable.push((row, kernel)),
            _ => {}
        }
    }
    // Where a link left no output to read, its report has the final figures.
    let link_reports = Vec::from_iter(
        (0..steps.len())
            .filter(|&at| !steps[at].is_in_output)
            .chain([of_log]),
    );
    let (logged, unlinked): (Vec<_>, Vec<_>) = (relocatable.into_iter())
        .partition(|(_, kernel)| link_reports.iter().any(|&at| records[at].has_link(kernel)));
    kernels.extend(links.finish(unlinked, context, &mut diagnostics));
    let disagreements =
        records[of_log].disagreements(own.iter().chain(&foreign).flat_map(SharedCubin::rows));
    diagnostics.extend(problems::of(&own, &foreign, &disagreements, &done));

    records[of_log].take_from(&mut log);
    let flags = BTreeSet::from_iter(steps.iter().filter_map(|step| step.flags));
    for (mut step, records) in steps.into_iter().zip(&records) {
        match step.is_in_output {
            true => step.log.retain(|_| false, |_| false),
            false => records.take_from(&mut step.log),
        }
        log.absorb(step.log);
    }
    if context.ran_build || !flags.is_empty() {
        log.saw_compiles(flags);
    }
    let by_unit = |rows: Vec<(Row, Function)>| {
        let rows = rows.into_iter().flat_map(|(row, kernel)| {
            row.with_own_opt_ins(for_each_unit(kernel, &done[&row.id()].1))
        });
        Vec::from_iter(rows)
    };
    let has_relocatable = own.iter().any(SharedCubin::is_relocatable);
    if has_relocatable {
        log.saw_relocatable(by_unit(logged));
    }
    let compiled = HashSet::from_iter(log.compiled().filter_map(|row| row.symbol.clone()));
    let mut measurement = log.into_measurement(context.arch);
    drop_offloaded(&mut measurement, &own);
    measurement.kernels.extend(by_unit(kernels));
    drop_prebuilt(&mut measurement, compiled, &own, &foreign);
    let functions = &mut measurement.functions;
    functions.extend(
        own.iter()
            .flat_map(|shared| shared.functions(has_relocatable)),
    );
    functions.retain(|row| !row.symbol.as_deref().is_some_and(names::is_openmp_runtime));
    measurement.functions = log::distinct(measurement.functions);
    measurement.diagnostics.extend(diagnostics);
    measurement.units = measured_units(&own, &foreign);
    name_compilers(&mut measurement, toolchain, &own, has_log);
    measurement
}

/// A device link reports the kernels of a prebuilt library too. `compiled` are the symbols that only a log has.
fn drop_prebuilt(
    measurement: &mut Measurement,
    mut compiled: HashSet<Text>,
    own: &[SharedCubin],
    foreign: &[SharedCubin],
) {
    let symbols = |shared: &SharedCubin| {
        Vec::from_iter(shared.kernels().filter_map(|(_, row)| row.symbol.clone()))
    };
    compiled.extend(
        own.iter()
            .filter(|shared| !shared.may_be_link())
            .flat_map(symbols),
    );
    let prebuilt = foreign
        .iter()
        .filter(|shared| shared.is_relocatable())
        .flat_map(symbols);
    let prebuilt = HashSet::<_>::from_iter(prebuilt.filter(|symbol| !compiled.contains(symbol)));
    (measurement.kernels).retain(|row| {
        row.symbol
            .as_ref()
            .is_none_or(|symbol| !prebuilt.contains(symbol))
    });
}

/// What a log may call a cubin's function: `$kernel$function` is the kernel's own copy.
fn spellings(symbol: &str) -> impl Iterator<Item = &str> {
    let symbol = log::without_clone_number(symbol);
    let tails = symbol
        .match_indices('$')
        .take(8)
        .map(|(at, _)| &symbol[at + 1..]);
    tails.chain([symbol])
}

/// Drops the log's records of OpenMP device functions. ptxas counts the registers that a function saves for its caller
/// as spills, while the cubin tells the two apart.
fn drop_offloaded(logged: &mut Measurement, cubins: &[SharedCubin]) {
    let speaks = |cubin: &Cubin| cubin.is_offloaded && cubin.marks_spills;
    if !cubins.iter().any(|shared| speaks(shared.cubin)) {
        return;
    }
    let held = |by_offloaded: bool| -> HashSet<&str> {
        let cubins = cubins
            .iter()
            .filter(|shared| speaks(shared.cubin) == by_offloaded);
        cubins
            .flat_map(|shared| &shared.cubin.code)
            .flat_map(|(symbol, _)| spellings(symbol))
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

/// Of the files that have no step.
fn measured_units(own: &[SharedCubin], foreign: &[SharedCubin]) -> BTreeSet<Arc<Unit>> {
    let unmeasured = foreign.iter().filter(|shared| shared.has_kernels());
    let mut seen = HashSet::<&str>::from_iter(unmeasured.map(SharedCubin::label));
    // The link's own cubin is in a program even where each compile's is in an object.
    let compiled = own
        .iter()
        .filter(|shared| shared.has_kernels() || shared.origin().is_object());
    let files = compiled.flat_map(SharedCubin::witnesses);
    let files = files.filter(|file| {
        file.step.is_none() && file.contents.ptx_only.is_empty() && seen.insert(&file.label)
    });
    files
        .flat_map(|file| &file.units)
        .flatten()
        .cloned()
        .collect()
}

/// `ran` are the compilers that the build or its log named. Where none is known to have made the
/// code, the cubins name the toolchain, and a bare `nvcc 12.4` gives way to a whole version of it.
fn name_compilers(
    measurement: &mut Measurement,
    mut ran: Toolchain,
    cubins: &[SharedCubin],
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
    let stated = Toolchain::from_iter(cubins.iter().filter_map(SharedCubin::compiler).cloned());
    if stated.is_known() && !(has_log && ran.is_known()) {
        ran.extend(stated.compilers().cloned());
        ran = stated.compilers().map(|one| ran.spell_out(one)).collect();
    }
    // A short compile may not have been seen, and no log stands for these.
    let unreported = cubins.iter().filter(|shared| shared.cubin.is_unreported);
    let unreported = Vec::from_iter(
        unreported
            .filter_map(SharedCubin::compiler)
            .map(|one| ran.spell_out(one)),
    );
    ran.extend(unreported);
    measurement.toolchain = ran;
}
