//! From inputs and a build to one named measurement.

pub mod apart;
mod built;
mod caches;
mod fortran;
mod input;
mod join;
mod no_kernels;
mod nvcc;
mod parts;
mod probes;
mod request;
pub mod scratch;
pub mod sources;
mod steps;
mod triton;
pub mod units;

use std::collections::BTreeSet;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};

use crate::build::identity::{Current, build_files};
use crate::build::ledger::Ledger;
use crate::build::plan::Plan;
use crate::build::recall::{doubt_by_age, recall};
use crate::build::{self, Build, Compile, Place};
use crate::gpu::file_type::{self, FileType};
use crate::model::{DEFAULT_VARIANT, Function, Measurement, Scope, UnitCount};
use crate::toolkit::{self, Toolkit};
use crate::util::files;
use built::{Binaries, Earlier};
use join::Wanted;
use nvcc::own_nvcc;
use parts::Parts;
use probes::Probes;
pub use request::{Request, is_binary_input};
use steps::ReadStep;

pub struct Measured {
    pub measurement: Measurement,
    pub scope: Scope,
    /// The compile commands of the steps that count, remembered ones too.
    pub compiles: Vec<Compile>,
    /// Set for a build.
    pub units: Option<UnitCount>,
    /// The command only configures, so it cannot measure anything without `--changed`.
    pub only_configures: bool,
    /// Where it is kept, to stand in for the same build again.
    pub kept_at: Option<PathBuf>,
}

/// A request whose build has run, and whose results are yet to be read.
pub struct Started {
    pub build: Option<Build>,
    pub dir: PathBuf,
    toolkit: Option<Toolkit>,
}

impl Started {
    pub fn has_failed(&self) -> bool {
        self.build
            .as_ref()
            .is_some_and(|build| build.failure.is_some())
    }
}

pub fn measure(request: &Request) -> Result<Measured> {
    finish(request, start(request)?)
}

/// A scratch build is never incremental.
fn ledger<'a>(request: &Request, root: Option<&'a Path>) -> Option<Ledger<'a>> {
    root.filter(|_| request.running.confinement.is_none())
        .and_then(Ledger::open)
}

pub fn start(request: &Request) -> Result<Started> {
    let has_build = !request.build.is_empty();
    ensure!(
        has_build || !request.inputs.is_empty(),
        "nothing to measure: give a build after `--`, as in `-- make`, or a log or a binary"
    );
    let dir = files::real(request.dir.unwrap_or(".".as_ref()));
    ensure!(
        request.cuda.is_none()
            || has_build
            || request
                .inputs
                .iter()
                .any(|input| is_binary_input(&dir.join(input))),
        "--cuda chooses the compiler for a build, or the tools for a binary; give the build after `--`"
    );
    let toolkit = request.cuda.map(toolkit::provide).transpose()?;
    let root = request.source_root.map(files::real);
    let root = root.as_deref();
    let ledger = ledger(request, root);
    let run = || {
        let ledger = ledger.as_ref().and_then(Ledger::prepare);
        let place = Place {
            dir: &dir,
            root: root.unwrap_or(&dir),
            ledger,
        };
        build::run(request.build, place, toolkit.as_ref(), request.running)
    };
    let build = has_build.then(run).transpose()?;
    Ok(Started {
        build,
        dir,
        toolkit,
    })
}

pub fn finish(
    request: &Request,
    Started {
        mut build,
        dir,
        toolkit,
    }: Started,
) -> Result<Measured> {
    let (has_build, is_scratch) = (build.is_some(), request.running.confinement.is_some());
    let inputs = Vec::from_iter(request.inputs.iter().map(|input| dir.join(input)));
    let root = request.source_root.map(files::real);
    let root = root.as_deref();
    let ledger = ledger(request, root);
    let started = build.as_ref().map(|build| build.started);
    let has_failed = build.as_ref().is_some_and(|build| build.failure.is_some());
    let taken = (build.as_mut()).map(|build| {
        (
            take(&mut build.steps),
            take(&mut build.tools),
            take(&mut build.sources),
        )
    });
    let (mut steps, tools, sources) = taken.unwrap_or_default();

    let plan = Plan::of(if ledger.is_some() { &tools } else { &[] });
    let build_files = root
        .filter(|_| has_build && !is_scratch)
        .map(|root| build_files(request.build, &dir, root));
    let build_files = build_files.unwrap_or_default();
    let current = build.as_ref().map(|build| Current {
        command: request.build,
        variant: request.variant.unwrap_or(DEFAULT_VARIANT),
        is_partial: request.partial,
        has_failed,
        started: build.started,
        run_dir: build.folder.path(),
        dir: &dir,
        environment: &build.environment,
        steps: &steps,
        build_files: &build_files,
    });
    let binaries = inputs.iter().filter(|input| is_binary_input(input));
    let binaries = Vec::from_iter(binaries.map(|input| files::real(input)));
    let asked = ledger
        .as_ref()
        .filter(|_| has_build || !binaries.is_empty());
    let recalled = asked.map(|ledger| recall(ledger, current.as_ref(), &plan, &binaries));
    let recalled = recalled.unwrap_or_default();
    let earlier = Earlier {
        has_steps: !recalled.steps.is_empty(),
        strangers: &recalled.strangers,
        ran_tool: !tools.is_empty(),
    };
    steps.extend(recalled.steps);

    let mut parts = Parts::default();
    parts.binaries = Binaries::new(&dir, started);
    let mut planned = BTreeSet::new();
    if let Some(build) = &mut build {
        parts.take_output(build, request, &steps);
    }
    let read = steps::read(&steps, root, &mut parts.binaries);
    (recalled.dropped.iter()).for_each(|output| parts.binaries.drop_output(output));
    // Inputs are read after the build, which may write them, or fail to.
    for (path, given) in inputs.iter().zip(request.inputs).filter(|_| !has_failed) {
        parts.read(path, given, root)?;
    }
    if let Some(build) = &build {
        let is_foreign = |file: &Path| {
            (ledger.iter())
                .any(|ledger| ledger.is_foreign(file, build.folder.path(), build.started))
        };
        parts.binaries.add_written(build.started, is_foreign);
        if !has_failed {
            parts.binaries.add_links(&build.links);
            let mut stored = request
                .baseline
                .iter()
                .flat_map(|baseline| &baseline.kernels);
            if stored.any(Function::needs_link) {
                parts.binaries.add_current_programs(plan.outputs());
            }
            let earlier = ledger
                .iter()
                .flat_map(|ledger| ledger.host_outputs(&build.host_outputs));
            parts.binaries.add_host_outputs(
                &build.host_outputs,
                plan.outputs()
                    .filter(|path| FileType::of(path) == Some(FileType::Object))
                    .cloned()
                    .chain(earlier),
            );
        }
        if let Some(root) = root.filter(|_| !has_failed && !request.partial) {
            let unseen = parts.binaries.note_unseen(root, &earlier, &plan);
            (parts.saved.diagnostics).extend(doubt_by_age(&unseen, &build_files, root));
            let outputs = plan.outputs().filter(|_| !unseen.is_empty());
            planned.extend(
                outputs
                    .filter_map(|output| plan.as_written(output))
                    .map(|one| (one.compiler, one.family)),
            );
        }
        if let Some(root) = root.filter(|_| !has_failed) {
            let linked = read.iter().flat_map(ReadStep::linked_files);
            parts.saved.prebuilt.extend((parts.binaries).note_linked(
                root,
                &plan,
                request.partial,
                linked,
            ));
        }
    } else {
        (parts.log).excuse(|source| file_type::is_probe(source.as_ref()));
        if let Some(built) = parts.binaries.sources() {
            parts.log.account(&built);
        }
    }
    let compiles = steps.iter().filter_map(|step| step.compile.as_ref());
    let mut compilers = planned;
    compilers.extend(compiles.map(|one| (one.compiler.clone(), one.family)));
    // Binaries that are of no project, as in `diff`, may be any compiler's.
    let asked = root.and(toolkit.as_ref()).and_then(Toolkit::compiler);
    let own = || {
        Some(own_nvcc(
            &compilers,
            &tools,
            &build.as_ref()?.environment,
            &dir,
        ))
    };
    parts.wanted = asked.map(Wanted::Asked).or_else(own);
    let compilers = compilers.into_iter().map(|(path, _)| path);
    parts.compilers = (compilers.chain(toolkit.map(|toolkit| toolkit.program("nvcc")))).collect();
    if has_build || !read.is_empty() {
        let lasting = read.iter().filter(|read| read.has_lasting_output());
        let logged = parts
            .log
            .symbols()
            .chain(lasting.flat_map(ReadStep::symbols));
        let probes = Probes {
            dir: &dir,
            started: started.unwrap_or_else(SystemTime::now),
            baseline: request.baseline,
            logged: logged.map(str::to_owned).collect(),
        };
        parts.steps = steps::account(read, &probes, &mut parts.log, &mut parts.binaries);
    }
    if !has_failed {
        parts.saved.diagnostics.append(&mut parts.steps.gaps);
        parts.saved.diagnostics.extend(recalled.diagnostics);
    }
    let scope = parts.scope(request)?;
    let compiles = parts.take_compiles(root.unwrap_or(&dir));
    let remembered = parts.steps.remembered;
    let measurement = parts.finish(&scope, request, root);
    if let Some(ledger) = ledger.filter(|_| !has_failed && !sources.is_empty()) {
        ledger.remember_host_sources(&sources, &measurement);
    }
    let (kernels, functions) = (measurement.kernels.len(), measurement.functions.len());
    tracing::debug!(kernels, functions, "measured");
    let total = measurement.units.len();
    Ok(Measured {
        units: (has_build && total > 0).then(|| UnitCount {
            compiled: total.saturating_sub(remembered),
            total,
        }),
        only_configures: false,
        kept_at: None,
        measurement,
        scope,
        compiles,
    })
}
