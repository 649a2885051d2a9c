//! Runs trial compiles side by side, each once, within a shared time budget.

use std::collections::HashMap;
use std::fs::File;
use std::io::Cursor;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rayon::prelude::*;

use super::unit::{OUTPUT, Tweak, Unit};
use crate::measure::run::process::Signals;
use crate::measure::{binary, log};
use crate::model::{Code, Function, Level, Measurement, Text, sort_and_merge};
use crate::target::names;
use crate::util::console;

/// A unit's place in the list of units, and what is done to it.
pub type Job = (usize, Tweak);
/// What stays the same for a function from compile to compile: its signature and architecture.
pub type Key = (Text, Option<Text>);

pub fn key(name: &str, symbol: Option<&str>, arch: &Option<Text>) -> Key {
    (names::signature(name, symbol).into(), arch.clone())
}

/// The key of a trial's row.
pub fn key_of(row: &Function) -> Key {
    (row.name.clone(), row.arch.clone())
}

pub enum Outcome {
    /// Its rows are named by their signatures.
    Compiled(Measurement),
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

    fn compile(&self, unit: &Unit, change: &Tweak, signals: &Signals) -> Result<Outcome> {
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

fn describe(unit: &Unit, change: &Tweak) -> String {
    match change {
        Tweak::Nothing => "as it is".to_owned(),
        Tweak::Cap(count) => format!("with {}", unit.compile.family.cap_flags(*count).join(" ")),
        Tweak::Edit(edit) => format!("with an edit at {}:{}", edit.path, edit.line),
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
    let mut measured = log::read(output.as_bytes(), "a trial")?.into_measurement(None);
    if let Some(error) = measured
        .diagnostics
        .iter()
        .find(|d| d.level == Level::Error && !d.is(Code::UnlinkedRdc))
    {
        bail!("{}", error.message);
    }
    let bounds = launch_bounds(binary).unwrap_or_default();
    names::assign(&mut measured);
    for rows in [&mut measured.kernels, &mut measured.functions] {
        for row in rows.iter_mut() {
            if let Some(&bound) = bounds.get(&(row.symbol.clone(), row.arch.clone())) {
                (row.figures.launch_bound, row.bound_known) = (bound, true);
            }
            row.name = names::signature(&row.name, row.symbol.as_deref()).into();
        }
        sort_and_merge(rows);
    }
    Ok(Outcome::Compiled(measured))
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
