//! From inputs and a build to one named measurement.

mod built;
mod caches;
mod compiles;
mod input;
mod join;
mod no_kernels;
mod placing;
mod probes;
pub mod scratch;
pub mod sources;
mod triton;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::config::baseline;
use crate::gpu::{self, names};
use crate::model::{Code, Compiler, DEFAULT_VARIANT, Diagnostic, Level, Measurement, Scope, Shard};
use crate::read::{log, saved};
use crate::util::files;
use crate::{build, toolkit};

use crate::build::{Compile, OffloadLink};
use crate::read::log::Log;
use built::{Binaries, Joining};
use input::InputKind;
use probes::Probes;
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
    /// Nothing will read the list of sources, which costs a walk of the tree.
    pub skips_sources: bool,
    /// Tells a generated source from a probe: a source that names one of its kernels is not a probe.
    pub baseline: Option<&'a Measurement>,
}

pub struct Measured {
    pub measurement: Measurement,
    pub scope: Scope,
    /// The compile commands of the build that was run, where they are known.
    pub compiles: Vec<Compile>,
}

/// What has been read so far.
#[derive(Default)]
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
    /// The nvcc that `--cuda` asks for.
    asked: Option<Compiler>,
    /// The sources of the compiles that gave figures.
    compiled: Vec<PathBuf>,
    links: BTreeSet<OffloadLink>,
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
    let mut parts = Parts::default();
    let (mut compiles, mut started) = (Vec::new(), None);
    ensure!(
        request.cuda.is_none()
            || !request.build.is_empty()
            || request.inputs.iter().any(|input| is_binary_input(input)),
        "--cuda chooses the compiler for a build, or the tools for a binary; give the build after `--`"
    );
    let toolkit = request.cuda.map(toolkit::provide).transpose()?;
    // Binaries that are of no project, as in `diff`, may be any compiler's.
    parts.asked = (toolkit.as_ref().filter(|_| request.source_root.is_some()))
        .and_then(toolkit::Toolkit::compiler);
    if !request.build.is_empty() {
        let build = build::run(request.build, toolkit.as_ref(), request.running)?;
        let ran = build
            .compiles
            .iter()
            .map(|compile| compile.compiler.clone());
        parts.compilers = ran.collect();
        let asked = request.cuda.and_then(|text| text.parse().ok());
        let advice = toolkit::advice::after_failure(&build.log.lacks, asked, &build.toolchain);
        let failure = build.failure.map(|failure| {
            advice
                .iter()
                .fold(failure, |failure, advice| format!("{failure}. {advice}"))
        });
        parts.log = build.log;
        if failure.is_none() {
            (parts.links, parts.triton) = (build.links, Recorded::of(build.triton));
        }
        parts.binaries = Binaries::after_build(build.started, build.toolchain);
        parts.saved.diagnostics = build.diagnostics;
        parts
            .saved
            .diagnostics
            .extend(failure.map(|failure| Code::BuildFailed.says(failure)));
        (compiles, started) = (build.compiles, Some(build.started));
    }
    parts
        .compilers
        .extend(toolkit.map(|toolkit| toolkit.program("nvcc")));
    // Inputs are read after the build, which may write them, or fail to.
    let has_failed = parts.saved.failure().is_some();
    if !has_failed {
        for path in request.inputs {
            parts.read(path, request.source_root)?;
        }
    }
    match started {
        Some(started) => {
            let root = request.source_root.unwrap_or(".".as_ref()).canonicalize()?;
            let probes = Probes::new(started, request.baseline, &parts.log);
            let gaps;
            (parts.compiled, gaps) = compiles::account(
                &compiles,
                &probes,
                &root,
                &mut parts.log,
                &mut parts.binaries,
            );
            parts
                .saved
                .diagnostics
                .extend(gaps.into_iter().filter(|_| !has_failed));
        }
        None => parts
            .log
            .excuse(|source| probes::is_named_as_probe(source.as_ref())),
    }
    let scope = parts.scope(request)?;
    let measurement = parts.finish(&scope, request);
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

/// Whether an input is a binary, or a folder of them.
pub fn is_binary_input(path: &Path) -> bool {
    Binaries::accepts(path)
}

impl Parts {
    fn read(&mut self, path: &Path, root: Option<&Path>) -> Result<()> {
        if path == Path::new("-") {
            return self.read_stream(std::io::stdin().lock(), "standard input");
        }
        let label = path.display().to_string();
        if Binaries::accepts(path) {
            let has_code = self.binaries.add_input(path, root)?;
            self.empty_inputs
                .extend((!has_code).then(|| input::host_only(&label)));
            return Ok(());
        }
        if !path.exists() && which::which(path).is_ok() {
            bail!("there is no file `{label}`; to run it as the build, put `--` before it");
        }
        self.read_stream(fs_err::File::open(path)?, &label)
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

    fn finish(mut self, scope: &Scope, request: &Request) -> Measurement {
        let ran_build = !request.build.is_empty();
        let has_only_logs = !ran_build && !self.binaries.has_machine_code();
        if let Some(built) = self.binaries.sources().filter(|_| !ran_build) {
            self.log.account(&built);
        }
        self.binaries.add_written(&self.log);
        self.binaries.add_links(&self.links);
        self.settle_caches();
        let joining = Joining {
            archs: request.archs,
            partial: scope.partial,
            is_part: scope.is_part(),
            source_root: request.source_root,
            compilers: &self.compilers,
            asked: self.asked.as_ref(),
        };
        let arch = joining.sole_arch();
        let activity = ran_build.then(|| no_kernels::Activity {
            ran_gpu_compiler: !self.compiled.is_empty() || self.log.ptxas_runs() > 0,
            wrote_binaries: self.binaries.has_fresh_files(),
            at_run_time: self.triton.why_empty(),
        });
        let (mut measurement, named) = self.binaries.join(self.log, &joining);
        let root = request.source_root.filter(|_| !request.skips_sources);
        if let Some(root) = root {
            sources::record(
                &mut measurement,
                sources::Covered {
                    compiled: self.compiled,
                    named,
                },
                root,
            );
        }
        measurement.functions = log::across_files(measurement.functions);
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
