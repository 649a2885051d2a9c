//! Runs nvcc's two stages apart: its front end, which writes PTX, and ptxas.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::build::{NVCC_VARIABLES, compile, spool};
use crate::gpu::arguments::Arguments;
use crate::gpu::compilers::{self, Family};
use crate::gpu::product::Product;
use crate::read::log::{Log, LogReader};
use crate::toolkit::Toolkit;
use crate::util::environment::Environment;
use crate::util::process::{Captured, Signals};

/// What a tool printed when it failed.
pub type ToolOutput = String;

/// An nvcc command, without its choice of toolkit and of outputs.
pub struct NvccCommand {
    options: Vec<String>,
    sources: Vec<PathBuf>,
}

/// One toolkit's PTX, kept in a scratch folder.
pub struct KeptPtx {
    scratch: TempDir,
    /// The arguments of each run of ptxas.
    assemblies: Vec<Vec<String>>,
    /// What the toolkit's own ptxas reported.
    pub log: Log,
}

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
        let words = compile::expand(&Vec::from_iter(words.cloned()), dir);
        let words = Environment::inherited().with_nvcc_flags(&words);
        let existing = |path: &str| Some(dir.join(path)).filter(|path| path.exists());
        let arguments = Arguments::parse(Family::Nvcc, &words, &existing);
        ensure!(
            !arguments.sources.is_empty(),
            "the command gives ptxas nothing to do: it must name a .cu file that exists, and not stop at -ptx"
        );
        Ok(Self {
            options: without_threads(arguments.words(&|_| None)),
            sources: arguments.sources,
        })
    }

    /// The command for this one of its sources, given with its links resolved.
    pub fn only(mut self, file: &Path) -> Option<Self> {
        self.sources
            .retain(|source| source.canonicalize().is_ok_and(|real| real == file));
        (!self.sources.is_empty()).then_some(self)
    }

    /// Compiles with this toolkit, writing nothing outside a scratch folder.
    pub fn compile(
        &self,
        toolkit: &Toolkit,
        signals: &Signals,
    ) -> Result<Result<KeptPtx, ToolOutput>> {
        let scratch = spool::create()?;
        let mut environment = Environment::inherited();
        toolkit.select(&mut environment)?;
        // The options hold these already.
        NVCC_VARIABLES
            .into_iter()
            .for_each(|name| environment.remove(name));
        let mut compiled = KeptPtx {
            scratch,
            assemblies: Vec::new(),
            log: Log::default(),
        };
        compiled
            .log
            .saw_compiles([Product(&self.options).flags()].into());
        for (index, source) in self.sources.iter().enumerate() {
            // Two sources may have one name.
            let dir = compiled.scratch.path().join(index.to_string());
            fs_err::create_dir(&dir)?;
            let nvcc = |more: &[&str]| {
                let mut nvcc = environment.command(toolkit.program("nvcc"));
                nvcc.args(&self.options)
                    .args(["-Xptxas", "-v", "-fatbin", "--keep", "--keep-dir"]);
                nvcc.arg(&dir).arg("-odir").arg(&dir).arg(source).args(more);
                nvcc
            };
            match capture(nvcc(&[]), signals)? {
                Ok(output) => compiled.log.absorb(read(&output)),
                Err(refusal) => return Ok(Err(refusal)),
            }
            let plan = capture(nvcc(&["--dryrun"]), signals)?.map_err(anyhow::Error::msg)?;
            let runs = plan
                .lines()
                .filter_map(|line| line.strip_prefix("#$ ptxas "));
            compiled.assemblies.extend(runs.filter_map(shlex::split));
        }
        Ok(Ok(compiled))
    }
}

impl KeptPtx {
    /// What another toolkit's ptxas makes of this PTX.
    pub fn assemble(
        &self,
        toolkit: &Toolkit,
        signals: &Signals,
    ) -> Result<Result<Log, ToolOutput>> {
        let mut log = Log::default();
        for args in &self.assemblies {
            let mut ptxas = Command::new(toolkit.program("ptxas"));
            ptxas.args(args);
            match capture(ptxas, signals)? {
                Ok(output) => log.absorb(read(&output)),
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        Ok(Ok(log))
    }
}

/// With `--threads`, a dry run fails or redirects each step.
fn without_threads(options: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    let mut options = options.into_iter();
    while let Some(option) = options.next() {
        let name = option.trim_end_matches(|c: char| c.is_ascii_digit() || c == '=');
        if name != "-t" && name != "--threads" {
            kept.push(option);
        } else if name == option {
            options.next();
        }
    }
    kept
}

fn read(output: &str) -> Log {
    let mut reader = LogReader::new("the compiler's output");
    reader.push(output.as_bytes());
    reader.finish()
}

fn capture(command: Command, signals: &Signals) -> Result<Result<String, ToolOutput>> {
    let Captured { status, output } = signals
        .capture(command, Duration::MAX)?
        .context("interrupted")?;
    Ok(if status.success() {
        Ok(output)
    } else {
        Err(output)
    })
}
