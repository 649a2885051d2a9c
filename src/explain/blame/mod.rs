//! Which compiler stage moved a kernel's figures between two toolkits.

pub mod attribution;
mod command;
mod stages;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::build::recompile::ToolFailure;
use crate::build::{Compile, Screen, inputs};
use crate::gpu::names;
use crate::model::{Code, Diagnostic, Function, Level, Measurement};
use crate::read::log::Log;
use crate::toolkit::{self, CudaRequest, Toolkit, Version};
use crate::util::console;
use crate::util::words::counted;
use attribution::{Blame, FirstMove, Pairing, Side};
use stages::{KeptPtx, NvccCommand};

/// The kernels that one toolkit made.
type Kernels = Vec<Function>;

/// Compiles with the `old` and the `new` toolkit, each a folder or a version. `command` is nvcc's, or with a `file`
/// the whole build's.
pub fn run(
    [old, new]: [&str; 2],
    file: Option<&Path>,
    command: &[OsString],
    will_bisect: bool,
) -> Result<Blame> {
    // Look for the command first, so that a usage error comes before any toolkit is installed.
    let known = match file {
        Some(file) => command::find(file, command)?.ok_or(file),
        None => Ok(NvccCommand::new(command, &std::env::current_dir()?)?),
    };
    let toolkits = [find(old)?, find(new)?];
    let command = known.or_else(|file| command::from_build(file, command, &toolkits[1]))?;
    let name = |toolkit: &Toolkit| {
        let nvcc = toolkit.program("nvcc");
        toolkit
            .compiler()
            .map(|compiler| compiler.to_string())
            .with_context(|| format!("`{} --version` gave no version", nvcc.display()))
    };
    let mut report = Blame {
        version: 1,
        old: name(&toolkits[0])?,
        new: name(&toolkits[1])?,
        ..Blame::default()
    };
    let requests = [old, new]
        .into_iter()
        .filter_map(|name| name.parse::<CudaRequest>().ok());
    let libraries = requests.flat_map(|request| request.libraries).collect();
    if let Some(ends) = compare(&command, &toolkits, &mut report)?
        && will_bisect
        && !report.kernels.is_empty()
    {
        bisect(&command, libraries, &toolkits, ends, &mut report)?;
    }
    Ok(report)
}

/// The same for one source of a compile that ran, against the compile's own toolkit. It takes about `limit` at most.
pub fn of_compile(
    compile: &Compile,
    source: &Path,
    old: Toolkit,
    limit: Duration,
) -> Result<Blame> {
    let (words, dir) = command::line_of(compile);
    let command = NvccCommand::new(&words, &dir)?.only(&source.canonicalize()?);
    let command = command
        .context("it is no source of nvcc's")?
        .within(limit / 2);
    let new = inputs::toolkit_of(compile).and_then(|home| Toolkit::at(&home));
    let mut report = Blame::default();
    compare(
        &command,
        &[old, new.context("nvcc's toolkit was not found")?],
        &mut report,
    )?;
    Ok(report)
}

fn find(name: &str) -> Result<Toolkit> {
    let dir = Path::new(name);
    match Toolkit::installed_in(dir) {
        Some(toolkit) => Ok(toolkit),
        None if name.parse::<CudaRequest>().is_ok() => toolkit::provide(name),
        None => {
            bail!("`{name}` is neither a folder with bin/nvcc in it nor a version such as 13.4")
        }
    }
}

fn measure(log: Log) -> Measurement {
    let mut measurement = log.into_measurement(None);
    // Unlinked `-rdc` code gives only lower bounds, but here both sides are unlinked, so they can be compared.
    for found in &mut measurement.diagnostics {
        if found.is(Code::UnlinkedRdc) {
            found.level = found.level.max(Level::Warning);
        }
    }
    names::assign(&mut measurement);
    measurement.kernels = attribution::each_copy(measurement.kernels);
    measurement
}

/// Fills the report, and returns what each toolkit gave unless either gave nothing.
fn compare(
    command: &NvccCommand,
    toolkits: &[Toolkit; 2],
    report: &mut Blame,
) -> Result<Option<[Kernels; 2]>> {
    let names = [report.old.clone(), report.new.clone()];
    let Some((old_ptx, old)) = compile(command, &toolkits[0], &names[0], report)? else {
        return Ok(None);
    };
    let Some((new_ptx, new)) = compile(command, &toolkits[1], &names[1], report)? else {
        return Ok(None);
    };
    let aligned = attribution::align(&old, &new);
    report.compared = aligned.iter().flatten().count();
    report
        .diagnostics
        .extend(unpaired(&old, &new, report.compared));
    if report.compared == 0 {
        return Ok(None);
    }
    let mut crossed = Vec::new();
    for (ptx, front_end, ptxas) in [
        (old_ptx, Side::Old, Side::New),
        (new_ptx, Side::New, Side::Old),
    ] {
        match ptx.assemble(&toolkits[ptxas as usize]) {
            Ok(log) => crossed.push(Pairing {
                front_end,
                ptxas,
                result: attribution::align(&old, &measure(log).kernels),
            }),
            Err(error) => {
                let refusal = error.downcast::<ToolFailure>()?.output;
                let (front_end, ptxas) = (&names[front_end as usize], &names[ptxas as usize]);
                // Without its lead, which names a scratch file.
                let line = refusal.lines().next().unwrap_or("it gave no reason");
                let reason = line.split_once(" : ").map_or(line, |(_, reason)| reason);
                let message =
                    format!("the ptxas of {ptxas} refused the PTX of {front_end}: {reason}");
                report.diagnostics.push(Code::PairingRefused.says(message));
            }
        }
    }
    report.kernels = attribution::attribute(&old, &aligned, &crossed);
    Ok(Some([old, new]))
}

fn compile(
    command: &NvccCommand,
    toolkit: &Toolkit,
    name: &str,
    report: &mut Blame,
) -> Result<Option<(KeptPtx, Kernels)>> {
    let is_shown = !command.is_limited();
    if is_shown {
        console::note(format!("Compiling with {name}"));
    }
    let (ptx, log) = match command.compile(toolkit) {
        Ok(compiled) => compiled,
        Err(error) if !is_shown => return Err(error),
        Err(error) => {
            Screen::open().show(error.downcast::<ToolFailure>()?.output.as_bytes());
            let message =
                format!("the command failed with {name}; its output is on standard error");
            report.diagnostics.push(Code::BuildFailed.says(message));
            return Ok(None);
        }
    };
    let measurement = measure(log);
    let trusted = measurement.failure().is_none();
    for diagnostic in measurement.diagnostics {
        if !report.diagnostics.contains(&diagnostic) {
            report.diagnostics.push(diagnostic);
        }
    }
    Ok(trusted.then_some((ptx, measurement.kernels)))
}

/// Searches the releases between the two toolkits, from the earlier to the later. Each is installed with `libraries`.
fn bisect(
    command: &NvccCommand,
    libraries: BTreeSet<&'static str>,
    toolkits: &[Toolkit; 2],
    rows: [Kernels; 2],
    report: &mut Blame,
) -> Result<()> {
    let release = |toolkit: &Toolkit| toolkit.release().context("cannot tell a toolkit's release");
    let [old, new] = rows;
    let mut ends = [
        (release(&toolkits[0])?, attribution::align(&old, &old)),
        (release(&toolkits[1])?, attribution::align(&old, &new)),
    ];
    ends.sort_by(|a, b| a.0.cmp(&b.0));
    let [(first, first_rows), (last, last_rows)] = ends;
    let between = |one: &Version| first < *one && *one < last && !first.covers(one);
    let mut releases = vec![first.clone()];
    releases.extend(toolkit::published()?.into_iter().filter(between));
    releases.push(last);

    let rows_of = |release: &Version| {
        let (version, libraries) = (release.clone(), libraries.clone());
        let toolkit = toolkit::provide(&CudaRequest { version, libraries }.to_string())?;
        console::note(format!("Compiling with CUDA {release}"));
        let rows = measure(command.compile(&toolkit)?.1).kernels;
        anyhow::Ok(attribution::align(&old, &rows))
    };
    let end = releases.len() - 1;
    let mut tried = BTreeMap::from([(0, Some(first_rows)), (end, Some(last_rows))]);
    for kernel in &mut report.kernels {
        let place = kernel.place;
        let mut figures = |at: usize| {
            let rows = tried.entry(at).or_insert_with(|| {
                let release = &releases[at];
                let skip = |error| {
                    let message = format!("CUDA {release} was left out of the search: {error:#}");
                    report.diagnostics.push(Code::ToolkitSkipped.says(message));
                };
                rows_of(release).map_err(skip).ok()
            });
            rows.as_ref().map(|rows| rows[place])
        };
        let start = figures(0).flatten().unwrap_or_default();
        let (unmoved, moved) = attribution::bisect(end, |at| {
            Some(figures(at)?.is_none_or(|found| kernel.differ(&start, &found)))
        });
        kernel.bisect = Some(FirstMove {
            last_unmoved: releases[unmoved].to_string(),
            first_moved: releases[moved].to_string(),
            before: figures(unmoved).flatten().unwrap_or(start),
            after: figures(moved).flatten(),
        });
    }
    Ok(())
}

/// What to say of the kernels that only one toolkit made.
fn unpaired(old: &[Function], new: &[Function], compared: usize) -> Option<Diagnostic> {
    let alone = (old.len() + new.len()).saturating_sub(2 * compared);
    if old.is_empty() || new.is_empty() {
        let message = "ptxas compiled no kernels. The command needs a .cu file with a kernel and a real \
                       architecture (sm_80, not compute_80), and must not have -dlto";
        Some(Code::NoKernels.says(message))
    } else if compared == 0 {
        let message = "the toolkits made no kernel in common. Their default architectures may differ: \
                       name one with -arch";
        Some(Code::NoKernels.says(message))
    } else {
        let message = format!(
            "only one of the toolkits made {}, which cannot be compared",
            counted(alone, "kernel")
        );
        (alone > 0).then(|| Code::UnpairedKernels.says(message))
    }
}
