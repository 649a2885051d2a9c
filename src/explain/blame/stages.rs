//! Runs nvcc's two stages apart: its front end, which writes PTX, and ptxas.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::build::recompile::{self, Change, Scratch, recompile};
use crate::build::{Compile, compile};
use crate::gpu::compilers::{self, Family};
use crate::gpu::product::Product;
use crate::read::log::{self, Log};
use crate::toolkit::Toolkit;
use crate::util::environment::Environment;

/// An nvcc command, without its choice of toolkit.
pub struct NvccCommand {
    args: Vec<OsString>,
    dir: PathBuf,
    sources: Vec<PathBuf>,
    /// For each run of a tool, where this is part of a check.
    limit: Option<Duration>,
}

/// One toolkit's PTX: for each source a scratch folder, and the arguments of each run of ptxas there.
pub struct KeptPtx(Vec<(Scratch, Vec<Vec<String>>)>);

impl NvccCommand {
    pub fn new(command: &[OsString], dir: &Path) -> Result<Self> {
        let mut words = command
            .iter()
            .skip_while(|word| compilers::is_launcher(word));
        let program = words.next().context("no command after `--`")?;
        ensure!(
            Family::of_program(program) == Some(Family::Nvcc),
            "blame needs the nvcc command that compiles the kernel, not `{}`, as in: \
             -- nvcc -arch=sm_80 -c kernel.cu. Or name the source file before `--`, to have its command found",
            program.display()
        );
        let (args, dir) = (Vec::from_iter(words.cloned()), dir.to_owned());
        let words = Environment::inherited().with_nvcc_flags(&compile::expand(&args, &dir));
        let sources = recompile::arguments(Family::Nvcc, &words, &dir).sources;
        ensure!(
            !sources.is_empty(),
            "the command gives ptxas nothing to do: it must name a .cu file that exists, and not stop at -ptx"
        );
        Ok(Self {
            args,
            dir,
            sources,
            limit: None,
        })
    }

    /// The command for this one of its sources, given with its links resolved.
    pub fn only(mut self, file: &Path) -> Option<Self> {
        self.sources
            .retain(|source| source.canonicalize().is_ok_and(|real| real == file));
        (!self.sources.is_empty()).then_some(self)
    }

    pub fn within(self, limit: Duration) -> Self {
        Self {
            limit: Some(limit),
            ..self
        }
    }

    pub fn is_limited(&self) -> bool {
        self.limit.is_some()
    }

    /// This toolkit's PTX, and what its own ptxas reported.
    pub fn compile(&self, toolkit: &Toolkit) -> Result<(KeptPtx, Log)> {
        let mut environment = Environment::inherited();
        toolkit.select(&mut environment)?;
        let command = [&[toolkit.program("nvcc").into()], &self.args[..]].concat();
        let compile = Compile::of(&command, &environment, &self.dir)
            .context("the command makes no GPU code")?;
        let (mut kept, mut log) = (Vec::new(), Log::default());
        log.saw_compiles([Product(&compile.all_words()).flags()].into());
        for source in &self.sources {
            let scratch = Scratch::with_limit(self.limit.unwrap_or(Duration::MAX))?;
            log.absorb(recompile(&compile, source, Change::KeepPtx, &scratch)?);
            let runs = recompile::ptxas_runs(&compile, source, &scratch)?;
            kept.push((scratch, runs));
        }
        Ok((KeptPtx(kept), log))
    }
}

impl KeptPtx {
    /// What another toolkit's ptxas makes of this PTX.
    pub fn assemble(&self, toolkit: &Toolkit) -> Result<Log> {
        let mut log = Log::default();
        for (scratch, runs) in &self.0 {
            for args in runs {
                let mut ptxas = Command::new(toolkit.program("ptxas"));
                ptxas.args(args);
                let output = scratch.capture(ptxas)?;
                log.absorb(log::read(output.as_bytes(), "ptxas's output")?);
            }
        }
        Ok(log)
    }
}
