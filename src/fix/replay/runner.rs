//! Runs each compile once, side by side, within one time budget.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Context;

use super::link::Objects;
use super::outcome::{self, Compiled, Failure, Outcome};
use super::pool::{Memo, Seats};
use super::unit::{OUTPUT, Tweak};
use super::units::Units;
use crate::util::console;
use crate::util::process::Signals;

/// A unit's place among the units, and what is done to it.
type Job = (usize, Tweak);

pub struct Runner<'a> {
    pub units: &'a Units<'a>,
    budget: Duration,
    started: Instant,
    /// Controls are compiled with a line table, to find the lines that spill.
    with_lines: bool,
    seats: Seats,
    compiled: Memo<Job, Outcome>,
    linked: Memo<Job, Outcome>,
    pub(super) objects: OnceLock<Objects>,
    /// A signal ends the process once this is dropped, and all is cleaned up.
    signals: Signals,
}

impl<'a> Runner<'a> {
    pub fn new(units: &'a Units<'a>, budget: Duration, with_lines: bool) -> Self {
        Self {
            units,
            budget,
            started: Instant::now(),
            with_lines,
            seats: Seats::default(),
            compiled: Memo::default(),
            linked: Memo::default(),
            objects: OnceLock::new(),
            signals: Signals::catch(),
        }
    }

    /// The figures as they would ship: for relocatable code, after a device link.
    pub fn measure(&self, unit: usize, tweak: &Tweak) -> Outcome {
        match self.units[unit].arguments.relocatable {
            true => self
                .linked
                .get((unit, tweak.clone()), || self.link(unit, tweak)),
            false => self.compile(unit, tweak),
        }
    }

    pub fn compile(&self, at: usize, tweak: &Tweak) -> Outcome {
        let unit = &self.units[at];
        let compile = |scratch: &Path| {
            console::note(format_args!(
                "trying fixes: compiling {} {}",
                unit.label,
                unit.describe(tweak)
            ));
            let command = unit.command(tweak, self.with_lines, scratch)?;
            let report = self.run(command, "compile")?;
            Ok(Arc::new(Compiled::read(&report, &scratch.join(OUTPUT))?))
        };
        self.compiled
            .get((at, tweak.clone()), || self.in_scratch(compile))
    }

    /// Whether the unit's control can be had without more than half of the budget going on controls.
    pub fn can_afford_control(&self, unit: usize) -> Result<(), String> {
        let is_affordable =
            self.started.elapsed() < self.budget / 2 || self.compiled.has(&(unit, Tweak::Nothing));
        is_affordable
            .then_some(())
            .ok_or_else(|| self.out_of_time())
    }

    /// What is left of the budget, or the message for when it has run out.
    pub fn time_left(&self) -> Result<Duration, String> {
        let left = self.budget.checked_sub(self.started.elapsed());
        left.filter(|_| self.signals.caught().is_none())
            .ok_or_else(|| self.out_of_time())
    }

    fn out_of_time(&self) -> String {
        let seconds = self.budget.as_secs_f64();
        format!("the time budget of {seconds} s ran out; raise it with --try-fixes")
    }

    /// Waits for a free core, and gives the work an empty folder.
    pub(super) fn in_scratch<R>(
        &self,
        work: impl FnOnce(&Path) -> Result<R, Failure>,
    ) -> Result<R, Failure> {
        self.seats.hold(|| {
            self.time_left().map_err(Failure::NotRun)?;
            let scratch = tempfile::Builder::new().prefix("regguard-trial-").tempdir();
            work(scratch.context("cannot make a scratch folder")?.path())
        })
    }

    /// What the tool printed.
    pub(super) fn run(&self, command: Command, job: &str) -> Result<String, Failure> {
        tracing::debug!("{:?} {:?}", command.get_program(), command.get_args());
        let ended = self
            .signals
            .capture(command, self.time_left().map_err(Failure::NotRun)?)?;
        outcome::report_of(
            ended.ok_or_else(|| Failure::NotRun(self.out_of_time()))?,
            job,
        )
    }
}
