//! Runs a build, and records each run of a compiler as a step.
//!
//! | Job | File |
//! |---|---|
//! | A compiler is handed to the launcher | `hook`, `shims` |
//! | The launcher records a step | `launcher`, `step`, `spool` |
//! | Other compiles leave only their sources | `host` |
//! | What got past it is noticed | `escapes`, `relay` |
//! | Earlier builds' steps count while they are up to date | `ledger`, `recall`, `membership`, `inputs`, `generated`, `recipe`, `unseen` |
//! | The build says what it would compile now | `plan`, `tools`, `stage`, `rehearsal`, `dry_run` |
//! | Compiles are named, and run apart from any build | `survey`, `kind`, `plain`, `presets`, `results` |

mod claims;
pub mod compile;
pub mod confine;
pub mod database;
pub mod dry_run;
pub mod environment;
mod escapes;
mod gcc_link;
mod generated;
mod hook;
mod host;
pub mod identity;
pub mod includes;
pub mod inputs;
mod kind;
pub mod launcher;
pub mod ledger;
mod membership;
mod offload_link;
pub mod plain;
pub mod plan;
pub mod presets;
pub mod recall;
mod recipe;
pub mod recompile;
pub mod rehearsal;
mod relay;
pub mod results;
mod screen;
mod shims;
mod sieve;
pub mod spool;
pub mod stage;
mod step;
pub mod survey;
pub mod tools;
pub mod triton;
mod unseen;
mod wrappers;

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::model::Diagnostic;
use crate::read::log::Log;
use crate::toolkit::Toolkit;
use crate::util::environment::Environment;
use crate::util::files;
use crate::util::process::{self, Signals, TICK};
pub use compile::Compile;
use compile::Versions;
pub use environment::NVCC_VARIABLES;
use escapes::Escapes;
pub use host::HostOutput;
pub use offload_link::OffloadLink;
use relay::Relaying;
pub use screen::Screen;
use spool::{Record, Settings};
pub use step::{Status, Step};
use tools::ToolRun;

/// How long to wait for output once the command has ended and no compiler is running.
const LINGER: Duration = Duration::from_secs(2);

/// A finished build.
pub struct Build {
    /// All that it printed, which repeats the reports of the steps that it did not hide.
    pub log: Log,
    /// How the command failed, if it did.
    pub failure: Option<String>,
    /// In the order in which they started.
    pub steps: Vec<Step>,
    pub links: BTreeSet<OffloadLink>,
    pub tools: Vec<ToolRun>,
    /// All that any compiler was given, the host's too.
    pub sources: Vec<PathBuf>,
    pub host_outputs: Vec<HostOutput>,
    /// CMake's files of those that it was given.
    pub presets: Vec<PathBuf>,
    pub triton: triton::Output,
    pub diagnostics: Vec<Diagnostic>,
    pub started: SystemTime,
    /// What it ran in.
    pub environment: Environment,
    pub folder: RunFolder,
}

/// Holds the outputs that steps kept, until this is dropped.
pub struct RunFolder {
    spool: TempDir,
    /// Dropped after the folder, so that a signal ends the process only once that is deleted.
    _signals: Signals,
}

impl RunFolder {
    pub fn path(&self) -> &Path {
        self.spool.path()
    }
}

/// Where a build runs.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub dir: &'a Path,
    pub root: &'a Path,
    /// The ledger's folder.
    pub ledger: Option<&'a Path>,
}

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Variables that the build does not get.
    pub unset: &'a [&'a str],
    /// It gets no stand-ins for its compilers, and no hook.
    pub no_shims: bool,
    /// The lines that regguard asks for are not relayed, even where no terminal would show them.
    pub quiet: bool,
    /// CMake is asked for a compile database.
    pub lists_compiles: bool,
    /// Set for a build in a scratch folder.
    pub confinement: Option<confine::Confinement<'a>>,
}

/// Runs `command`, with no shell, and relays its output to standard error.
///
/// On a signal this stops the whole build, cleans up and ends the process with that signal.
pub fn run(
    command: &[OsString],
    place: Place,
    toolkit: Option<&Toolkit>,
    options: Options,
) -> Result<Build> {
    let program = command.first().context("no build command after `--`")?;
    let mut signals = Signals::catch();
    let spool = spool::create()?;
    let run_dir = spool.path();
    signals.cover(run_dir);
    let environment = prepare(place, toolkit, options, run_dir)?;
    let mut escapes = Escapes::new(run_dir);
    let started = SystemTime::now();

    let (mut process, output) = start(command, &environment, place.dir)?;
    if let Some(confinement) = options.confinement {
        confinement.apply(&mut process, &environment, run_dir);
    }
    let relaying = Relaying::start(output, options.quiet);
    let status = signals.run(process, || escapes.look());
    await_stragglers(&relaying, run_dir, &signals)?;
    process::block_on(async {
        signals.pass_on(None).await;
        Ok(())
    })?;
    let mut log = relaying.finish()?;
    anyhow::ensure!(signals.caught().is_none(), "the build was interrupted");
    let status = status.map_err(|error| compile::cannot_run(program, &error))?;

    let triton = triton::Output::collect(run_dir, &escapes)?;
    let (mut steps, mut links) = (Vec::new(), BTreeSet::new());
    for record in spool::collect(run_dir).context("cannot read what `regguard launch` recorded")? {
        match record {
            Record::Step(step) => steps.push(*step),
            Record::Link(link) => drop(links.insert(link)),
        }
    }
    let notes = spool::read_all(run_dir, "tool")?;
    let mut tools = Vec::from_iter(notes.iter().filter_map(|(_, note)| ToolRun::parse(note)));
    if tools.is_empty() {
        tools.extend(ToolRun::of(command, place.dir, &environment));
    }
    let mut steps = last_runs(steps, escapes.steps);
    step::follow_moves(&mut steps, place.dir, started);
    let notes = spool::read_all(run_dir, "host")?;
    let (cmakes, others): (Vec<_>, Vec<_>) = notes
        .iter()
        .filter_map(|(_, note)| ToolRun::parse(note))
        .partition(|run| Path::new(&run.command[0]).ends_with("cmake"));
    // No hook is loaded into a static CMake.
    let own = ToolRun::new(command, place.dir, &environment);
    let presets = cmakes
        .iter()
        .chain(&own)
        .flat_map(presets::files_of)
        .collect();
    let mut sources = Vec::from_iter(
        others
            .iter()
            .flat_map(|run| host::sources(&run.command, &run.dir)),
    );
    let mut host_outputs = Vec::from_iter(
        others
            .iter()
            .filter_map(|run| HostOutput::of(&run.command, &run.dir)),
    );
    host_outputs.retain(|one| {
        steps
            .iter()
            .all(|step| step.output != files::real_but_last(&one.path))
    });
    let (mut versions, mut compilers) = (Versions::default(), BTreeSet::new());
    for step in &mut steps {
        if let Some(compile) = &step.compile {
            tracing::debug!(program = ?compile.program, args = ?compile.args, "compiled");
            step.toolchain = versions.of(compile).clone();
            sources.extend(host::sources(&compile.words, &compile.dir));
            compilers.insert((compile.family, compile.compiler.clone()));
        }
    }
    if steps.iter().any(|step| step.toolchain.is_known()) {
        log.forget_banners();
    }
    Ok(Build {
        log,
        failure: failure(program, status),
        steps,
        links,
        tools,
        sources,
        host_outputs,
        presets,
        triton,
        diagnostics: toolkit.map_or(Vec::new(), |toolkit| toolkit.check_use(&compilers)),
        started,
        environment,
        folder: RunFolder {
            spool,
            _signals: signals,
        },
    })
}

fn prepare(
    place: Place,
    toolkit: Option<&Toolkit>,
    options: Options,
    run_dir: &Path,
) -> Result<Environment> {
    let settings = Settings {
        root: place.root.to_owned(),
        ledger: place.ledger.map(Path::to_owned),
    };
    settings.write(run_dir)?;
    let mut environment = Environment::for_build(toolkit, run_dir, place.dir)?;
    shims::remove_from_path(&mut environment)?;
    if !options.no_shims && cfg!(unix) {
        hook::install(&mut environment, run_dir);
        shims::install(&mut environment, run_dir, place.dir)?;
        gcc_link::protect(&mut environment, run_dir, place.dir)?;
    }
    triton::install(&mut environment, run_dir)?;
    if options.lists_compiles {
        environment.set("CMAKE_EXPORT_COMPILE_COMMANDS", "ON");
    }
    (options.unset.iter()).for_each(|name| environment.remove(name));
    Ok(environment)
}

/// Both streams share one pipe, so that their lines keep their order.
fn start(
    command: &[OsString],
    environment: &Environment,
    dir: &Path,
) -> Result<(Command, PipeReader)> {
    let launcher = [std::env::current_exe()?.into(), "launch".into()];
    let is_compile = Compile::of(command, environment, dir).is_some();
    let words = [if is_compile { &launcher[..] } else { &[] }, command].concat();
    let (output, input) = io::pipe()?;
    let mut process = environment.command(&words[0]);
    process
        .args(&words[1..])
        .current_dir(dir)
        .stdout(input.try_clone()?)
        .stderr(input);
    Ok((process, output))
}

/// A compile left in the background is still part of the build. A daemon that merely inherited
/// the pipe is not, and may never close it.
fn await_stragglers(relaying: &Relaying, run_dir: &Path, signals: &Signals) -> Result<()> {
    let mut last_compile = Instant::now();
    let mut pause = Duration::from_millis(1);
    while signals.caught().is_none() {
        if let Err(std::fs::TryLockError::WouldBlock) = spool::running(run_dir)?.try_lock() {
            last_compile = Instant::now();
        } else if relaying.is_closed() || last_compile.elapsed() > LINGER {
            break;
        }
        std::thread::sleep(pause);
        pause = TICK.min(pause * 2);
    }
    Ok(())
}

/// Of a command that ran several times, the last run counts, and one that failed gives way to any later success.
fn last_runs(mut steps: Vec<Step>, escaped: Vec<Step>) -> Vec<Step> {
    let launched = HashSet::<_>::from_iter(
        steps
            .iter()
            .map(|step| (step.sources.clone(), step.output.clone())),
    );
    for mut step in escaped {
        if !launched.contains(&(step.sources.clone(), step.output.clone())) {
            step.hash_output();
            steps.push(step);
        }
    }
    steps.sort_by_key(|step| std::cmp::Reverse(step.started));
    let (mut commands, mut succeeded) = (HashSet::new(), HashSet::new());
    steps.retain(|step| {
        let files = (step.sources.clone(), step.output.clone());
        let args = step.compile.as_ref().map(|compile| compile.args.clone());
        match step.has_failed() {
            true => !succeeded.contains(&files) && commands.insert((files, args)),
            false => {
                succeeded.insert(files.clone());
                step.compile.is_none() || commands.insert((files, args))
            }
        }
    });
    steps.reverse();
    steps
}

fn failure(program: &OsStr, status: ExitStatus) -> Option<String> {
    let program = program.to_string_lossy();
    (!status.success()).then(|| match status.code() {
        Some(code) => format!("the build failed: `{program}` exited with code {code}"),
        None => format!("the build failed: `{program}` was ended by {status}"),
    })
}
