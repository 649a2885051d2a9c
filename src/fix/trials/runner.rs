//! Runs trial compiles side by side, each once, within a shared time budget.

use std::collections::HashMap;
use std::fs::File;
use std::io::Cursor;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::unit::{Change, OUTPUT, Unit};
use crate::measure::run::process::{self, Signals, TICK};
use crate::measure::{binary, log};
use crate::model::{Function, Level, Text, UNNAMED};
use crate::target::names;
use crate::util::console;

/// A unit's place in the list of units, and what is done to it.
pub type Job = (usize, Change);
/// What stays the same for a function from compile to compile: its signature and architecture.
pub type Key = (String, Option<Text>);

pub fn key(symbol: Option<&str>, arch: &Option<Text>) -> Key {
    (names::stable(symbol.unwrap_or(UNNAMED)), arch.clone())
}

/// The kernels of one compile and its device functions that spill, in the compiler's order.
pub type Rows = Vec<(Key, Function)>;

pub enum Outcome {
    Compiled(Rows),
    /// With the compiler's first complaint.
    Refused(String),
    /// With the reason, which is no fault of the change.
    NotRun(String),
}

pub struct Runner {
    budget: Duration,
    started: Instant,
    outcomes: HashMap<Job, Outcome>,
}

impl Runner {
    pub fn new(budget: Duration) -> Self {
        Self {
            budget,
            started: Instant::now(),
            outcomes: HashMap::new(),
        }
    }

    pub fn workers() -> usize {
        thread::available_parallelism().map_or(1, usize::from)
    }

    /// The outcome of a job that was given to [`Self::run`].
    pub fn outcome(&self, job: &Job) -> &Outcome {
        &self.outcomes[job]
    }

    /// Runs the jobs that have not been run. A signal ends the process once all is cleaned up.
    pub fn run(&mut self, units: &[Unit], wanted: impl IntoIterator<Item = Job>) {
        let mut jobs: Vec<Job> = Vec::new();
        for job in wanted {
            if !self.outcomes.contains_key(&job) && !jobs.contains(&job) {
                jobs.push(job);
            }
        }
        let signals = Signals::catch();
        let next = AtomicUsize::new(0);
        let work = || {
            let taken = std::iter::from_fn(|| jobs.get(next.fetch_add(1, Ordering::Relaxed)));
            let done = taken.map(|job| {
                let outcome = self.compile(&units[job.0], &job.1, &signals);
                let failed = |error| Outcome::NotRun(format!("{error:#}"));
                (job.clone(), outcome.unwrap_or_else(failed))
            });
            done.collect::<Vec<_>>()
        };
        let done: Vec<(Job, Outcome)> = thread::scope(|scope| {
            let count = Self::workers().min(jobs.len());
            let workers = Vec::from_iter((0..count).map(|_| scope.spawn(work)));
            let joined = workers.into_iter().map(|worker| worker.join());
            joined
                .flat_map(|done| done.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        self.outcomes.extend(done);
    }

    fn check_time(&self, signals: &Signals) -> Result<()> {
        if signals.caught().is_some() || self.started.elapsed() >= self.budget {
            let seconds = self.budget.as_secs_f64();
            bail!("the time budget of {seconds} s ran out; raise it with --try-fixes");
        }
        Ok(())
    }

    fn compile(&self, unit: &Unit, change: &Change, signals: &Signals) -> Result<Outcome> {
        self.check_time(signals)?;
        console::note(format_args!(
            "trying fixes: compiling {} {}",
            unit.label,
            describe(unit, change)
        ));
        let scratch = tempfile::Builder::new().prefix("regguard-trial-").tempdir();
        let scratch = scratch.context("cannot make a scratch folder")?;
        let log_path = scratch.path().join("trial.log");
        let log = File::create(&log_path)?;
        let mut command = unit.command(change, scratch.path())?;
        tracing::debug!("{:?} {:?}", command.get_program(), command.get_args());
        let child = command.stdout(log.try_clone()?).stderr(log).spawn();
        let mut child =
            child.with_context(|| format!("cannot run {}", unit.compile.program.display()))?;
        let status = loop {
            if let Err(error) = self.check_time(signals) {
                process::kill_with_descendants(&mut child);
                return Err(error);
            }
            match child.try_wait()? {
                Some(status) => break status,
                None => thread::sleep(TICK),
            }
        };
        read_outcome(
            status,
            &fs_err::read(log_path)?,
            &scratch.path().join(OUTPUT),
        )
    }
}

fn describe(unit: &Unit, change: &Change) -> String {
    match change {
        Change::Nothing => "as it is".to_owned(),
        Change::Cap(count) => format!("with {}", unit.compile.family.cap_flags(*count).join(" ")),
        Change::Edit(edit) => format!("with an edit at {}:{}", edit.path, edit.line),
    }
}

fn read_outcome(status: ExitStatus, output: &[u8], binary: &Path) -> Result<Outcome> {
    if status.code().is_none() {
        bail!("the compiler was ended by {status}");
    }
    if !status.success() {
        let output = String::from_utf8_lossy(output);
        let complaint = output
            .lines()
            .find(|line| line.contains("error") || line.contains("fatal"));
        let complaint = complaint.map_or_else(
            || status.to_string(),
            |line| line.trim().chars().take(300).collect(),
        );
        return Ok(Outcome::Refused(complaint));
    }
    let measured = log::read(output, "a trial")?.into_measurement(None);
    if let Some(error) = measured
        .diagnostics
        .iter()
        .find(|d| d.level == Level::Error)
    {
        bail!("{}", error.message);
    }
    let bounds = launch_bounds(binary).unwrap_or_default();
    let rows = measured
        .kernels
        .into_iter()
        .chain(measured.functions)
        .map(|mut row| {
            if let Some(&bound) = bounds.get(&(row.symbol.clone(), row.arch.clone())) {
                (row.figures.launch_bound, row.bound_known) = (bound, true);
            }
            (key(row.symbol.as_deref(), &row.arch), row)
        });
    Ok(Outcome::Compiled(rows.collect()))
}

type Bounds = HashMap<(Option<Text>, Option<Text>), Option<u32>>;

/// A log does not show launch bounds; the compiled file does.
fn launch_bounds(path: &Path) -> Result<Bounds> {
    let contents =
        binary::Reader::default().read(File::open(path)?, &mut Cursor::new(Vec::new()))?;
    let kernels = contents.cubins.iter().flat_map(|cubin| &cubin.kernels);
    let bound = |row: &Function| {
        (
            (row.symbol.clone(), row.arch.clone()),
            row.figures.launch_bound,
        )
    };
    Ok(kernels.map(bound).collect())
}
