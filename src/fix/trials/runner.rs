//! Runs trial compiles side by side, each once, within a shared time budget.

use std::collections::HashMap;
use std::fs::File;
use std::io::Cursor;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::unit::{Change, OUTPUT, Unit};
use crate::measure::run::process::{self, Signals};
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
        // Bridged, so that they start in order: the worst findings are first.
        let done = jobs.into_iter().par_bridge().map(|job| {
            let outcome = self.compile(&units[job.0], &job.1, &signals);
            (
                job,
                outcome.unwrap_or_else(|error| Outcome::NotRun(format!("{error:#}"))),
            )
        });
        let done: Vec<(Job, Outcome)> = done.collect();
        self.outcomes.extend(done);
    }

    fn out_of_time(&self) -> anyhow::Error {
        let seconds = self.budget.as_secs_f64();
        anyhow!("the time budget of {seconds} s ran out; raise it with --try-fixes")
    }

    fn compile(&self, unit: &Unit, change: &Change, signals: &Signals) -> Result<Outcome> {
        let left = self.budget.checked_sub(self.started.elapsed());
        let left = left
            .filter(|_| signals.caught().is_none())
            .ok_or_else(|| self.out_of_time())?;
        console::note(format_args!(
            "trying fixes: compiling {} {}",
            unit.label,
            describe(unit, change)
        ));
        let scratch = tempfile::Builder::new().prefix("regguard-trial-").tempdir();
        let scratch = scratch.context("cannot make a scratch folder")?;
        let command = unit.command(change, scratch.path())?;
        tracing::debug!("{:?} {:?}", command.get_program(), command.get_args());
        let ended = signals
            .capture(command, left)?
            .ok_or_else(|| self.out_of_time())?;
        read_outcome(ended.status, &ended.output, &scratch.path().join(OUTPUT))
    }
}

fn describe(unit: &Unit, change: &Change) -> String {
    match change {
        Change::Nothing => "as it is".to_owned(),
        Change::Cap(count) => format!("with {}", unit.compile.family.cap_flags(*count).join(" ")),
        Change::Edit(edit) => format!("with an edit at {}:{}", edit.path, edit.line),
    }
}

fn read_outcome(status: ExitStatus, output: &str, binary: &Path) -> Result<Outcome> {
    if status.code().is_none() {
        bail!("the compiler was ended by {status}");
    }
    if !status.success() {
        let complaint = output
            .lines()
            .find(|line| line.contains("error") || line.contains("fatal"));
        let complaint = complaint.map_or_else(
            || status.to_string(),
            |line| line.trim().chars().take(300).collect(),
        );
        return Ok(Outcome::Refused(complaint));
    }
    let measured = log::read(output.as_bytes(), "a trial")?.into_measurement(None);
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
