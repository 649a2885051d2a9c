//! Gathers a run's logs, binaries and saved measurements into one measurement.

use std::collections::BTreeSet;
use std::io::Read;
use std::mem::take;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::built::{Binaries, Joining};
use super::input::{self, InputKind};
use super::join::Wanted;
use super::request::Request;
use super::steps::Counted;
use super::triton::{self, Recorded};
use super::{caches, no_kernels, units};
use crate::build::inputs::Scanner;
use crate::build::{Build, Compile, Step};
use crate::config::baseline;
use crate::gpu::{self, names};
use crate::model::{Code, DEFAULT_VARIANT, Diagnostic, Level, Measurement, Scope, Shard};
use crate::read::log::{self, Log};
use crate::read::saved;
use crate::toolkit;
use crate::util::files;

/// What has been read so far.
#[derive(Default)]
pub struct Parts {
    pub log: Log,
    pub binaries: Binaries,
    triton: Recorded,
    /// Baselines and saved measurements.
    pub saved: Measurement,
    /// The `no-kernels` diagnostics of saved measurements. They are kept only if another input has
    /// kernels: an empty whole gets its own.
    empty_parts: Vec<Diagnostic>,
    /// The inputs that gave nothing. How much that matters depends on what the others gave.
    empty_inputs: Vec<Diagnostic>,
    /// The compilers that the build ran, or was given.
    pub compilers: Vec<PathBuf>,
    pub wanted: Option<Wanted>,
    pub steps: Counted,
    variants: BTreeSet<String>,
    shards: Vec<Shard>,
    /// A saved measurement is of a partial build.
    partial: bool,
}

impl Parts {
    /// Takes what the build printed, and how it ended.
    pub fn take_output(&mut self, build: &mut Build, request: &Request, steps: &[Step]) {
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
    pub fn read(&mut self, path: &Path, given: &Path, root: Option<&Path>) -> Result<()> {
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
    pub fn scope(&self, request: &Request) -> Result<Scope> {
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

    /// Takes the compiles of the steps that count, and notes their flags.
    pub fn take_compiles(&mut self, root: &Path) -> Vec<Compile> {
        let (compiles, mut scanner) = (take(&mut self.steps.compiles), Scanner::new(root));
        for (source, at) in take(&mut self.steps.compiled_by) {
            let flags = scanner.device_flags(&compiles[at]);
            self.saved
                .flags
                .entry(source)
                .or_default()
                .insert(flags.into());
        }
        compiles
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

    pub fn finish(mut self, scope: &Scope, request: &Request, root: Option<&Path>) -> Measurement {
        let ran_build = !request.build.is_empty();
        let has_only_logs = !ran_build && !self.binaries.has_machine_code();
        self.settle_caches();
        let joining = Joining {
            archs: request.archs,
            partial: scope.partial,
            is_part: scope.is_part(),
            has_untouched: !self.saved.untouched.is_empty(),
            is_apart: self.saved.is_apart,
            source_root: root,
            baseline: request.baseline,
            compilers: &self.compilers,
            wanted: self.wanted.as_ref(),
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
        if let Some(root) = root {
            super::fortran::add_launches(root, &mut measurement.kernels);
        }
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
            if measurement.failure().is_none() && measurement.untouched.is_empty() {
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
