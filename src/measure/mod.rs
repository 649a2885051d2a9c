//! From inputs and a build to one named measurement.

mod built;
mod caches;
mod input;
mod join;
mod no_kernels;
mod probes;
pub mod scratch;
pub mod sources;
mod steps;
mod triton;
mod units;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Read;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};

use crate::build::identity::Current;
use crate::build::ledger::Ledger;
use crate::build::plan::Plan;
use crate::build::recall::recall;
use crate::build::{self, Build, Compile, Place, Step};
use crate::config::baseline;
use crate::gpu::compilers::Family;
use crate::gpu::{self, file_type, names};
use crate::model::Compiler;
use crate::model::{Code, DEFAULT_VARIANT, Diagnostic, Level, Measurement, Scope, Shard};
use crate::read::{log, saved};
use crate::toolkit;
use crate::util::files;

use crate::read::log::Log;
use built::{Binaries, Earlier, Joining};
use input::InputKind;
use join::Wanted;
use probes::Probes;
use steps::{Counted, ReadStep};
use triton::Recorded;

/// What to measure, and what it is a measurement of.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub inputs: &'a [PathBuf],
    pub build: &'a [OsString],
    pub running: build::Options<'a>,
    /// The toolkit to put first on the build's PATH.
    pub cuda: Option<&'a str>,
    pub variant: Option<&'a str>,
    pub shard: Option<Shard>,
    pub partial: bool,
    /// The targets for PTX that is only compiled at run time, and of records whose log names none.
    pub archs: &'a [String],
    /// The project whose sources the binaries in a folder are meant to be of.
    pub source_root: Option<&'a Path>,
    /// The folder that the build runs in, and that inputs are in, if not the working one.
    pub dir: Option<&'a Path>,
    /// A source that names one of its kernels is not a probe, and an old object may be from one of its sources.
    pub baseline: Option<&'a Measurement>,
}

impl Request<'_> {
    pub fn asks_baseline(&self) -> bool {
        !self.build.is_empty() || self.inputs.iter().any(|input| is_binary_input(input))
    }
}

pub struct Measured {
    pub measurement: Measurement,
    pub scope: Scope,
    /// The compile commands of the steps that count, remembered ones too.
    pub compiles: Vec<Compile>,
}

/// What has been read so far.
struct Parts {
    log: Log,
    binaries: Binaries,
    triton: Recorded,
    /// Baselines and saved measurements.
    saved: Measurement,
    /// The `no-kernels` diagnostics of saved measurements. They are kept only if another input has
    /// kernels: an empty whole gets its own.
    empty_parts: Vec<Diagnostic>,
    /// The inputs that gave nothing. How much that matters depends on what the others gave.
    empty_inputs: Vec<Diagnostic>,
    /// The compilers that the build ran, or was given.
    compilers: Vec<PathBuf>,
    asked: Option<Wanted>,
    steps: Counted,
    variants: BTreeSet<String>,
    shards: Vec<Shard>,
    /// A saved measurement is of a partial build.
    partial: bool,
}

pub fn measure(request: &Request) -> Result<Measured> {
    ensure!(
        !request.inputs.is_empty() || !request.build.is_empty(),
        "nothing to measure: give a build after `--`, as in `-- make`, or a log or a binary"
    );
    let dir = files::real(request.dir.unwrap_or(".".as_ref()));
    let inputs = Vec::from_iter(request.inputs.iter().map(|input| dir.join(input)));
    ensure!(
        request.cuda.is_none()
            || !request.build.is_empty()
            || inputs.iter().any(|input| is_binary_input(input)),
        "--cuda chooses the compiler for a build, or the tools for a binary; give the build after `--`"
    );
    let toolkit = request.cuda.map(toolkit::provide).transpose()?;
    let root = request.source_root.map(files::real);
    // A scratch build is never incremental.
    let ledger = (root
        .as_deref()
        .filter(|_| request.running.confinement.is_none()))
    .and_then(Ledger::open);
    let mut build = (!request.build.is_empty())
        .then(|| {
            let place = Place {
                dir: &dir,
                root: root.as_deref().unwrap_or(&dir),
                ledger: ledger.as_ref().and_then(Ledger::prepare),
            };
            build::run(request.build, place, toolkit.as_ref(), request.running)
        })
        .transpose()?;
    let mut parts = Parts::new(Binaries::new(
        &dir,
        build.as_ref().map(|build| build.started),
    ));
    let taken = (build.as_mut()).map(|build| (take(&mut build.steps), take(&mut build.tools)));
    let (steps, tools) = taken.unwrap_or_default();
    let plan = LazyCell::new(|| Plan::of(&tools));
    let current = build.as_ref().map(|build| Current {
        command: request.build,
        variant: request.variant.unwrap_or(DEFAULT_VARIANT),
        is_partial: request.partial,
        dir: &dir,
        environment: &build.environment,
        steps: &steps,
    });
    let named = Vec::from_iter(
        inputs
            .iter()
            .filter(|input| is_binary_input(input))
            .map(|input| files::real(input)),
    );
    let asks_ledger = ledger
        .as_ref()
        .filter(|_| current.is_some() || !named.is_empty());
    let recalled = asks_ledger
        .map(|ledger| recall(ledger, current.as_ref(), &|| &plan, &named))
        .unwrap_or_default();
    let mut all = steps;
    let remembered = Vec::from_iter(recalled.steps.iter().map(|step| step.output.clone()));
    all.extend(recalled.steps);
    let compiles = all.iter().filter_map(|step| step.compile.as_ref());
    let compilers =
        BTreeSet::from_iter(compiles.map(|compile| (&compile.compiler, compile.family)));
    // Binaries that are of no project, as in `diff`, may be any compiler's.
    let asked = (toolkit.as_ref().filter(|_| root.is_some())).and_then(toolkit::Toolkit::compiler);
    let is_asked = asked.is_some();
    let nvcc =
        asked.or_else(|| (build.is_some() && !named.is_empty()).then(|| sole_nvcc(&compilers))?);
    parts.asked = nvcc.map(|nvcc| Wanted { nvcc, is_asked });
    parts.compilers = compilers
        .into_iter()
        .map(|(path, _)| path.clone())
        .collect();
    (parts.compilers).extend(toolkit.map(|toolkit| toolkit.program("nvcc")));
    if let Some(build) = &mut build {
        parts.take_output(build, request, &all);
    }
    let has_failed = build.as_ref().is_some_and(|build| build.failure.is_some());
    let read = steps::read(&all, root.as_deref(), &mut parts.binaries);
    (recalled.dropped.iter()).for_each(|output| parts.binaries.drop_output(output));

    // Inputs are read after the build, which may write them, or fail to.
    for (path, given) in inputs.iter().zip(request.inputs).filter(|_| !has_failed) {
        parts.read(path, given, root.as_deref())?;
    }
    if let Some(build) = &build {
        let is_foreign = |file: &Path| {
            (ledger.iter())
                .any(|ledger| ledger.is_foreign(file, build.folder.path(), build.started))
        };
        parts.binaries.add_written(build.started, is_foreign);
        if !has_failed {
            parts.binaries.add_links(&build.links);
        }
        if let Some(root) = root.as_deref().filter(|_| !has_failed && !request.partial) {
            let earlier = Earlier {
                remembered: &remembered,
                strangers: &recalled.strangers,
                ran_tool: !tools.is_empty(),
                baseline: request.baseline,
            };
            parts.binaries.note_unseen(root, &earlier, || &plan);
        }
    } else {
        parts
            .log
            .excuse(|source| file_type::is_probe(source.as_ref()));
        if let Some(built) = parts.binaries.sources() {
            parts.log.account(&built);
        }
    }
    if build.is_some() || !read.is_empty() {
        let lasting = read
            .iter()
            .filter(|read| read.has_lasting_output())
            .flat_map(ReadStep::symbols);
        let probes = Probes {
            dir: &dir,
            started: build
                .as_ref()
                .map_or_else(SystemTime::now, |build| build.started),
            baseline: request.baseline,
            logged: parts
                .log
                .symbols()
                .chain(lasting)
                .map(str::to_owned)
                .collect(),
        };
        parts.steps = steps::account(read, &probes, &mut parts.log, &mut parts.binaries);
    }
    let gaps = take(&mut parts.steps.gaps)
        .into_iter()
        .chain(recalled.diagnostics);
    parts.saved.diagnostics.extend(gaps.filter(|_| !has_failed));

    let scope = parts.scope(request)?;
    let compiles = take(&mut parts.steps.compiles);
    let measurement = parts.finish(&scope, request, root.as_deref());
    tracing::debug!(
        kernels = measurement.kernels.len(),
        functions = measurement.functions.len(),
        "measured"
    );
    Ok(Measured {
        measurement,
        scope,
        compiles,
    })
}

fn sole_nvcc(compilers: &BTreeSet<(&PathBuf, Family)>) -> Option<Compiler> {
    let nvccs = compilers
        .iter()
        .filter(|(_, family)| *family == Family::Nvcc);
    let mut all = BTreeSet::from_iter(
        nvccs.filter_map(|(nvcc, _)| toolkit::compiler_version(Family::Nvcc, nvcc)),
    );
    all.pop_first().filter(|_| all.is_empty())
}

/// Whether an input is a binary, or a folder of them.
pub fn is_binary_input(path: &Path) -> bool {
    Binaries::accepts(path)
}

impl Parts {
    fn new(binaries: Binaries) -> Self {
        Self {
            binaries,
            log: Log::default(),
            triton: Recorded::default(),
            saved: Measurement::default(),
            empty_parts: Vec::new(),
            empty_inputs: Vec::new(),
            compilers: Vec::new(),
            asked: None,
            steps: Counted::default(),
            variants: BTreeSet::new(),
            shards: Vec::new(),
            partial: false,
        }
    }

    /// Takes what the build printed, and how it ended.
    fn take_output(&mut self, build: &mut Build, request: &Request, steps: &[Step]) {
        self.log = take(&mut build.log);
        self.saved.diagnostics.append(&mut build.diagnostics);
        let Some(failure) = &build.failure else {
            self.triton = Recorded::of(take(&mut build.triton));
            return;
        };
        let asked = request.cuda.and_then(|text| text.parse().ok());
        let toolchain = steps
            .iter()
            .flat_map(|step| step.toolchain.compilers())
            .cloned()
            .collect();
        let advice = toolkit::advice::after_failure(&self.log.lacks, asked, &toolchain);
        let message = (advice.iter()).fold(failure.clone(), |failure, advice| {
            format!("{failure}. {advice}")
        });
        self.saved.diagnostics.push(Code::BuildFailed.says(message));
    }

    /// `given` is the input as the user spelled it.
    fn read(&mut self, path: &Path, given: &Path, root: Option<&Path>) -> Result<()> {
        if given == Path::new("-") {
            return self.read_stream(std::io::stdin().lock(), "standard input");
        }
        let label = given.display().to_string();
        if Binaries::accepts(path) {
            let has_code = self.binaries.add_input(path, root)?;
            self.empty_inputs
                .extend((!has_code).then(|| input::host_only(&label)));
            return Ok(());
        }
        if !path.exists() && which::which(given).is_ok() {
            bail!("there is no file `{label}`; to run it as the build, put `--` before it");
        }
        let file =
            std::fs::File::open(path).with_context(|| format!("failed to open file `{label}`"))?;
        self.read_stream(file, &label)
    }

    fn read_stream(&mut self, mut input: impl Read, label: &str) -> Result<()> {
        let unreadable = || format!("cannot read {label}");
        let mut head = Vec::new();
        input
            .by_ref()
            .take(input::HEAD_BYTES)
            .read_to_end(&mut head)
            .with_context(unreadable)?;
        let kind = InputKind::of(&head);
        tracing::debug!(input = label, ?kind, "reading");
        let input = head.as_slice().chain(input);
        match kind {
            InputKind::Log => {
                let log = log::read(input, label).with_context(unreadable)?;
                match log.is_empty().then(|| input::not_a_log(&head, label)) {
                    Some(Some(cause)) => self.saved.diagnostics.push(cause),
                    Some(None) => self.empty_inputs.push(input::empty_log(label)),
                    None => {}
                }
                self.log.absorb(log);
            }
            InputKind::Baseline => {
                let text =
                    files::decode(input, baseline::MAX_BASELINE_BYTES).with_context(unreadable)?;
                self.saved.absorb(baseline::parse(&text, label)?);
            }
            InputKind::Measurement => {
                let text =
                    files::decode(input, saved::MAX_MEASUREMENT_BYTES).with_context(unreadable)?;
                let mut saved = saved::parse(text.as_bytes()).with_context(unreadable)?;
                let diagnostics = &mut saved.measurement.diagnostics;
                self.empty_parts
                    .extend(diagnostics.extract_if(.., |d| d.is(Code::NoKernels)));
                self.variants.insert(saved.variant);
                self.shards.extend(saved.shard);
                self.partial |= saved.partial;
                self.saved.absorb(saved.measurement);
            }
            InputKind::Binary => {
                let has_code = self.binaries.add_stream(input, label)?;
                self.empty_inputs
                    .extend((!has_code).then(|| input::host_only(label)));
            }
        }
        Ok(())
    }

    /// A saved measurement brings its variant along.
    fn scope(&self, request: &Request) -> Result<Scope> {
        let saved = self
            .variants
            .iter()
            .filter(|&variant| variant != DEFAULT_VARIANT);
        let variants: BTreeSet<&str> = request
            .variant
            .into_iter()
            .chain(saved.map(String::as_str))
            .collect();
        ensure!(
            variants.len() <= 1,
            "the inputs and --variant name different variants ({}); judge each variant in a run of its own",
            Vec::from_iter(variants).join(", ")
        );
        let variant = variants
            .first()
            .map_or(DEFAULT_VARIANT, |variant| variant)
            .to_owned();
        Ok(Scope {
            variant,
            shard: request.shard,
            partial: request.partial || self.partial,
        })
    }

    /// Leaves one row for each kernel that a run-time compiler made, wherever else it shows.
    fn settle_caches(&mut self) {
        self.triton.take_from(&mut self.log);
        let files = self.binaries.files_mut();
        let diagnostics = &mut self.saved.diagnostics;
        diagnostics.extend(caches::of_cupy(files));
        match caches::of_triton(&triton::cache::read(files, &self.triton)) {
            // The cache stands in for whatever was not recorded.
            Some(doubt) => diagnostics.push(doubt),
            None => diagnostics.extend(self.triton.gaps()),
        }
    }

    fn finish(mut self, scope: &Scope, request: &Request, root: Option<&Path>) -> Measurement {
        let ran_build = !request.build.is_empty();
        let has_only_logs = !ran_build && !self.binaries.has_machine_code();
        self.settle_caches();
        let joining = Joining {
            archs: request.archs,
            partial: scope.partial,
            is_part: scope.is_part(),
            source_root: root,
            baseline: request.baseline,
            compilers: &self.compilers,
            asked: self.asked.as_ref(),
        };
        let arch = joining.sole_arch();
        let activity = ran_build.then(|| no_kernels::Activity {
            ran_gpu_compiler: !self.steps.reports.is_empty() || self.log.ptxas_runs() > 0,
            wrote_binaries: self.binaries.has_fresh_files(),
            at_run_time: self.triton.why_empty(),
        });
        let has_own_log = self.log.compiled().next().is_some();
        let (mut measurement, are_known) =
            self.binaries.join(self.log, self.steps.reports, &joining);
        let are_known = are_known && self.steps.units.iter().all(Option::is_some) && !has_own_log;
        measurement
            .units
            .extend(self.steps.units.into_iter().flatten());
        units::finish(&mut measurement, are_known);
        measurement.absorb(self.triton.into_measurement(root));
        let mut saved = self.saved;
        for row in saved
            .kernels
            .iter_mut()
            .chain(&mut saved.functions)
            .filter(|row| row.arch.is_none())
        {
            row.arch = arch.map(Into::into);
        }
        measurement.absorb(saved);
        for row in measurement
            .kernels
            .iter_mut()
            .filter(|row| row.figures.barriers.is_some())
        {
            row.figures.barriers = row
                .figures
                .barriers
                .filter(|_| gpu::counts_barriers(row.arch.as_deref()));
        }
        names::assign(&mut measurement);
        measurement
            .diagnostics
            .extend(saved::shard_problem(&self.shards, scope.is_part()));

        if !measurement.kernels.is_empty() {
            // Binaries can stand in for a log, but nothing can for a binary.
            for empty in self
                .empty_inputs
                .iter_mut()
                .filter(|empty| has_only_logs || empty.is(Code::HostOnly))
            {
                empty.level = Level::Error;
            }
            measurement
                .diagnostics
                .extend(self.empty_parts.into_iter().chain(self.empty_inputs));
        } else {
            measurement.diagnostics.extend(
                self.empty_inputs
                    .into_iter()
                    .filter(|empty| empty.is(Code::HostOnly)),
            );

            let may_be_empty = scope.partial || scope.shard.is_some_and(|shard| shard.count > 1);
            if measurement.failure().is_none() {
                let cause = match may_be_empty {
                    true => no_kernels::of_part(),
                    false => no_kernels::of_whole(activity, &measurement.diagnostics),
                };
                measurement.diagnostics.push(cause);
            }
        }
        measurement
    }
}
