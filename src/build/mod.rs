//! Runs a build with the flags that make its compilers print their figures.

mod ccache;
pub mod compile;
pub mod confine;
pub mod database;
pub mod environment;
mod gcc_link;
pub mod launcher;
mod offload_link;
mod pythons;
pub mod recompile;
mod relay;
mod screen;
mod shims;
mod sieve;
pub mod spool;
pub mod triton;
mod watch;
mod wrappers;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow};

use crate::gpu::compilers::Family;
use crate::model::{Diagnostic, Toolchain};
use crate::read::log::Log;
use crate::toolkit::{self, Toolkit};
use crate::util::environment::{Environment, LAUNCHED};
use crate::util::process::{self, Signals};
pub use compile::Compile;
pub use environment::NVCC_VARIABLES;
pub use offload_link::OffloadLink;
use relay::Relaying;
pub use screen::Screen;
use watch::Watch;

/// How long to wait for output once the command has ended and no compiler is running.
const LINGER: Duration = Duration::from_secs(2);

/// A finished build.
pub struct Build {
    pub log: Log,
    /// How the command failed, if it did.
    pub failure: Option<String>,
    /// The compilers that are known to have run.
    pub toolchain: Toolchain,
    /// The commands that are known to have made device code.
    pub compiles: Vec<Compile>,
    pub links: BTreeSet<OffloadLink>,
    pub triton: triton::Output,
    pub diagnostics: Vec<Diagnostic>,
    pub started: SystemTime,
}

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Variables that the build does not get.
    pub unset: &'a [&'a str],
    /// It gets no stand-ins for its compilers.
    pub no_shims: bool,
    /// The lines that regguard asks for are not relayed, even where no terminal would show them.
    pub quiet: bool,
    /// Set for a build in a scratch folder.
    pub confinement: Option<confine::Confinement<'a>>,
}

/// Runs `command`, with no shell, and relays its output to standard error.
///
/// On a signal this stops the whole build, cleans up and ends the process with that signal.
pub fn run(command: &[OsString], toolkit: Option<&Toolkit>, options: Options) -> Result<Build> {
    let mut signals = Signals::catch();
    let spool = spool::create()?;
    signals.cover(spool.path());
    let mut environment = Environment::for_build(toolkit, spool.path())?;
    shims::remove_from_path(&mut environment)?;
    if !options.no_shims && cfg!(unix) {
        shims::install(&mut environment, spool.path())?;
        gcc_link::protect(&mut environment, spool.path())?;
    }
    triton::install(&mut environment, spool.path())?;
    options
        .unset
        .iter()
        .for_each(|name| environment.remove(name));
    let direct = Compile::of(command, &environment, &std::env::current_dir()?);
    let added = direct.as_ref().map_or(&[][..], |compile| {
        // The flags go on the command line, so no shim need add them.
        environment.set(LAUNCHED, "1");
        compile.family.verbose_flags()
    });
    ccache::keep_log(&mut environment, spool.path());
    let mut watch = Watch::new(spool.path());
    let started = SystemTime::now();

    let (mut process, output) = prepare(command, added, &environment)?;
    if let Some(confinement) = options.confinement {
        confinement.apply(&mut process, &environment, spool.path());
    }
    let relaying = Relaying::start(output, spool.path(), options.quiet);
    let status = signals.run(process, || watch.look());
    await_stragglers(&relaying, &mut watch, &signals);
    process::block_on(async {
        signals.pass_on(None).await;
        Ok(())
    })?;
    let (mut log, launched) = relaying.finish()?;

    let status = status.map_err(|error| cannot_run(&command[0], &error))?;
    let known = direct.into_iter().chain(launched).collect();
    let links = std::mem::take(&mut watch.links);
    let triton = triton::Output::collect(spool.path(), &watch.pythons)?;
    let mut compiles = watch.finish(known);
    let place = |compile: &Compile| (compile.dir.clone(), compile.source());
    let seen = BTreeSet::from_iter(compiles.iter().map(place));
    let cached = ccache::compiles(&environment, spool.path()).into_iter();
    compiles.extend(cached.filter(|hit| !seen.contains(&place(hit))));
    for compile in &compiles {
        tracing::debug!(program = ?compile.program, args = ?compile.args, "compiled");
    }
    let compilers: BTreeSet<_> = compiles
        .iter()
        .map(|compile| (compile.family, compile.compiler.clone()))
        .collect();
    let diagnostics = toolkit.map_or(Vec::new(), |toolkit| toolkit.check_use(&compilers));
    let versions = compilers
        .iter()
        .filter_map(|(family, path)| toolkit::compiler_version(*family, path));
    let toolchain = Toolchain::from_iter(versions);
    if toolchain.is_known() {
        log.forget_banners();
    }
    Ok(Build {
        log,
        failure: failure(&command[0], status),
        toolchain,
        compiles,
        links,
        triton,
        diagnostics,
        started,
    })
}

/// Both streams share one pipe, so that their lines keep their order.
fn prepare(
    command: &[OsString],
    added: &[&str],
    environment: &Environment,
) -> Result<(Command, PipeReader)> {
    let (program, args) = command
        .split_first()
        .context("no build command after `--`")?;
    let (output, input) = io::pipe()?;
    let mut process = environment.command(program);
    process
        .args(args)
        .args(added)
        .stdout(input.try_clone()?)
        .stderr(input);
    Ok((process, output))
}

fn cannot_run(program: &OsStr, error: &io::Error) -> anyhow::Error {
    let name = program.to_string_lossy();
    if error.kind() != io::ErrorKind::NotFound {
        return anyhow!("cannot run `{name}`: {error}");
    }
    let hint = if name.contains([' ', '\n', ';', '|', '&']) {
        let line = shlex::try_quote(&name).unwrap_or_default();
        format!("No shell reads the command; for a shell line write: -- sh -c {line}")
    } else if name.contains('=') {
        format!("No shell reads the command; to set a variable write: -- env {name} ...")
    } else if Family::of_program(program) == Some(Family::Nvcc) {
        "Put the CUDA toolkit on PATH, or let `--cuda 13.4` install one".to_owned()
    } else if Path::new(program).is_file() {
        "If it is a script here, start it with `./` and check its `#!` line".to_owned()
    } else {
        "Check its spelling and PATH".to_owned()
    };
    anyhow!("the command `{name}` was not found. {hint}")
}

/// A compile left in the background is still part of the build. A daemon that merely inherited
/// the pipe is not, and may never close it.
fn await_stragglers(relaying: &Relaying, watch: &mut Watch, signals: &Signals) {
    let mut last_compile = Instant::now();
    let mut pause = Duration::from_millis(1);
    while !relaying.is_closed() && signals.caught().is_none() {
        std::thread::sleep(pause);
        pause = watch.look();
        if watch.is_compiling() {
            last_compile = Instant::now();
        } else if last_compile.elapsed() > LINGER {
            return;
        }
    }
}

fn failure(program: &OsStr, status: ExitStatus) -> Option<String> {
    let program = program.to_string_lossy();
    (!status.success()).then(|| match status.code() {
        Some(code) => format!("the build failed: `{program}` exited with code {code}"),
        None => format!("the build failed: `{program}` was ended by {status}"),
    })
}
