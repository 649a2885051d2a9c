//! From inputs and a build to one named measurement.

pub mod binary;
mod built;
mod input;
mod join;
pub mod log;
pub mod run;
pub mod saved;
pub mod toolkit;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::config::baseline;
use crate::model::{Code, DEFAULT_VARIANT, Diagnostic, Measurement, Scope, Shard};
use crate::target::names;
use crate::util::files;

use built::Binaries;
use input::InputKind;
use log::Log;
use run::Compile;

/// What to measure, and what it is a measurement of.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub inputs: &'a [PathBuf],
    pub build: &'a [OsString],
    /// The toolkit to put first on the build's PATH.
    pub cuda: Option<&'a str>,
    pub variant: Option<&'a str>,
    pub shard: Option<Shard>,
    pub partial: bool,
    /// The architecture of records whose log names none.
    pub arch: Option<&'a str>,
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
    /// Baselines and saved measurements.
    saved: Measurement,
    /// What saved measurements with no kernels said of that. It does not excuse an empty whole.
    empty_parts: Vec<Diagnostic>,
    variants: BTreeSet<String>,
    shards: Vec<Shard>,
}

pub fn measure(request: &Request) -> Result<Measured> {
    ensure!(
        !request.inputs.is_empty() || !request.build.is_empty(),
        "nothing to measure: give a build after `--`, as in `-- make`, or a log or a binary"
    );
    let mut parts = Parts::default();
    let mut compiles = Vec::new();
    if request.build.is_empty() {
        ensure!(
            request.cuda.is_none(),
            "--cuda chooses the compiler for a build; give the build after `--`"
        );
    } else {
        let toolkit = request.cuda.map(toolkit::provide).transpose()?;
        let build = run::build(request.build, toolkit.as_ref())?;
        parts.log = build.log;
        parts.binaries = Binaries::after_build(build.started, build.toolchain);
        parts.saved.diagnostics = build.diagnostics;
        parts
            .saved
            .diagnostics
            .extend(build.failure.map(|failure| Code::BuildFailed.says(failure)));
        compiles = build.compiles;
    }
    // Inputs are read after the build, which may write them, or fail to.
    if parts.saved.failure().is_none() {
        for path in request.inputs {
            parts.read(path)?;
        }
    }
    let scope = parts.scope(request)?;
    let measurement = parts.finish(&scope, request.arch, !request.build.is_empty());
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

impl Parts {
    fn read(&mut self, path: &Path) -> Result<()> {
        if path == Path::new("-") {
            return self.read_stream(std::io::stdin().lock(), "standard input");
        }
        if Binaries::accepts(path) {
            return self.binaries.add_input(path);
        }
        let label = path.display().to_string();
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
            InputKind::Log => self
                .log
                .absorb(log::read(input, label).with_context(unreadable)?),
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
                self.saved.absorb(saved.measurement);
            }
            InputKind::Binary => self.binaries.add_stream(input, label)?,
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
            partial: request.partial || request.shard.is_some(),
        })
    }

    fn finish(self, scope: &Scope, arch: Option<&str>, ran_build: bool) -> Measurement {
        let mut measurement = self.binaries.join(self.log, arch);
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
        names::assign(&mut measurement);
        measurement
            .diagnostics
            .extend(saved::shard_problem(&self.shards, scope.partial));
        if !measurement.kernels.is_empty() {
            measurement.diagnostics.extend(self.empty_parts);
        } else if measurement.failure().is_none() {
            measurement
                .diagnostics
                .push(no_kernels(scope.partial, ran_build));
        }
        measurement
    }
}

fn no_kernels(partial: bool, ran_build: bool) -> Diagnostic {
    if partial {
        return Code::NoKernels.says_mildly(
            "no kernels were measured; nothing in this part of the build was checked",
        );
    }
    let flag = if ran_build {
        "the build hides its compiler's output, unsets NVCC_APPEND_FLAGS, or uses an sccache older than 0.9 \
         (put `regguard launch` before the compiler)"
    } else {
        "the build ran without `-Xptxas -v`, or its standard error was not saved (let regguard run the build)"
    };
    let message = format!(
        "no kernels were measured. Likely causes:\n\
         - nothing was rebuilt (build from clean, as with `make -B`; or give the build folder as an input; or use --partial)\n\
         - {flag}\n\
         - the targets are PTX only, such as `code=compute_80`, so ptxas never ran (add an `sm_` target)"
    );
    Code::NoKernels.says(message)
}
