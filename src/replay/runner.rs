//! Runs each compile once, in parallel, within one time budget.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::link::Objects;
use super::outcome::{Compiled, Failure, Outcome};
use super::pool::{Memo, Semaphore, parallel_map};
use super::unit::{Rewrite, Tweak};
use super::units::Units;
use crate::build::recompile::{self, Change, OUTPUT, Scratch, cubins_in, device_link, recompile};
use crate::util::console;
use crate::util::process::Signals;

/// A unit's place among the units, and what is done to it.
type Job = (usize, Tweak);

pub struct Runner<'a> {
    pub units: &'a Units<'a>,
    /// All that the user allows, and this runner's part of that.
    budget: Duration,
    share: Duration,
    started: Instant,
    /// Controls are compiled with a line table, to find the lines that spill.
    with_lines: bool,
    semaphore: Semaphore,
    compiled: Memo<Job, Outcome>,
    linked: Memo<Job, Outcome>,
    objects: OnceLock<Objects>,
    /// A signal ends the process once this is dropped, and all is cleaned up.
    signals: Signals,
}

impl<'a> Runner<'a> {
    pub fn new(units: &'a Units<'a>, [budget, share]: [Duration; 2], with_lines: bool) -> Self {
        Self {
            units,
            budget,
            share,
            started: Instant::now(),
            with_lines,
            semaphore: Semaphore::default(),
            compiled: Memo::default(),
            linked: Memo::default(),
            objects: OnceLock::new(),
            signals: Signals::catch(),
        }
    }

    /// The figures as they would ship: for relocatable code, after a device link.
    pub fn measure(&self, unit: usize, tweak: &Tweak) -> Outcome {
        match self.units[unit].arguments.relocatable {
            true => self.linked.get((unit, tweak.clone()), || {
                self.link(unit, |at| match tweak {
                    Tweak::Edit(_) if at != unit => self.compile(at, &Tweak::Nothing),
                    _ => self.compile(at, tweak),
                })
            }),
            false => self.compile(unit, tweak),
        }
    }

    pub fn compile(&self, at: usize, tweak: &Tweak) -> Outcome {
        let unit = &self.units[at];
        let compile = |scratch: &Scratch| {
            console::note(format_args!(
                "trying fixes: compiling {} {}",
                unit.label,
                unit.describe(tweak)
            ));
            let edited;
            let change = match tweak {
                Tweak::Nothing if self.with_lines => Change::LineTable,
                Tweak::Nothing => Change::Nothing,
                Tweak::Cap(registers) => Change::Cap(*registers),
                Tweak::Edit(edit) => {
                    edited = unit.edited(edit)?;
                    unit.copy(&edited, scratch)?
                }
            };
            let report = recompile(unit.compile, &unit.source, change, scratch)?;
            Compiled::read(report, &scratch.path().join(OUTPUT))
        };
        self.compiled
            .get((at, tweak.clone()), || self.in_scratch("compile", compile))
    }

    /// As [`Self::measure`], with a rewrite of the unit, and of those of its callees that have one.
    pub fn rewritten(
        &self,
        unit: usize,
        rewrite: impl Fn(usize) -> Option<Rewrite> + Sync,
    ) -> Outcome {
        let compile = |at: usize| {
            let Some(rewrite) = rewrite(at) else {
                return self.compile(at, &Tweak::Nothing);
            };
            let unit = &self.units[at];
            self.in_scratch("compile", |scratch| {
                let report = recompile(
                    unit.compile,
                    &unit.source,
                    unit.copy(&rewrite, scratch)?,
                    scratch,
                )?;
                Compiled::read(report, &scratch.path().join(OUTPUT))
            })
        };
        match self.units[unit].arguments.relocatable {
            true => self.link(unit, compile),
            false => compile(unit),
        }
    }

    /// From the objects that the build left, and by compiling where it left none.
    fn objects(&self) -> &Objects {
        self.objects.get_or_init(|| {
            let is_relocatable = |at: &usize| self.units[*at].arguments.relocatable;
            let relocatable = Vec::from_iter((0..self.units.len()).filter(is_relocatable));
            let cubins = parallel_map(&relocatable, |&at| {
                let unit = &self.units[at];
                let left = unit.object().and_then(|path| cubins_in(&path).ok());
                let left = left.filter(|cubins| cubins.iter().all(|cubin| !cubin.bytes.is_empty()));
                let compiled = || Some(self.compile(at, &Tweak::Nothing).ok()?.cubins.clone());
                Some((at, left.or_else(|| unit.is_built.then(compiled)?)?))
            });
            Objects::new(cubins.into_iter().flatten().collect())
        })
    }

    /// The unit, then those of its callees. The link fails unless a cap reaches them all.
    pub fn with_callees(&self, unit: usize) -> Vec<usize> {
        match self.units[unit].arguments.relocatable {
            true => self.objects().with_callees(unit),
            false => vec![unit],
        }
    }

    fn link(&self, unit: usize, compile: impl Fn(usize) -> Outcome + Sync) -> Outcome {
        self.units[unit].can_be_tried().map_err(Failure::NotRun)?;
        let own = self.with_callees(unit);
        let compiled = parallel_map(&own, |&at| compile(at));
        let compiled = compiled.into_iter().collect::<Result<Vec<_>, _>>()?;
        // Outside the semaphore, since this may compile.
        let objects = self.objects();
        self.in_scratch("link", |scratch| {
            let compiler = std::slice::from_ref(&self.units[unit].compile.compiler);
            let nvlink = recompile::own_nvlink(compiler).or_else(recompile::usual_nvlink);
            let nvlink =
                nvlink.context("nvlink was not found, so the device link cannot be repeated")?;
            objects.linked(self.units, &own, &compiled, |arch, cubins| {
                device_link(&nvlink, arch, cubins, scratch)
            })
        })
    }

    /// Whether the unit's control can be had without more than half of the budget going on controls.
    pub fn can_afford_control(&self, unit: usize) -> Result<(), String> {
        let is_affordable =
            self.started.elapsed() < self.share / 2 || self.compiled.has(&(unit, Tweak::Nothing));
        is_affordable
            .then_some(())
            .ok_or_else(|| self.out_of_time())
    }

    /// What is left of the budget, or the message for when it has run out.
    pub fn time_left(&self) -> Result<Duration, String> {
        let left = self.share.checked_sub(self.started.elapsed());
        left.filter(|_| self.signals.caught().is_none())
            .ok_or_else(|| self.out_of_time())
    }

    fn out_of_time(&self) -> String {
        let seconds = self.budget.as_secs_f64();
        format!("the time budget of {seconds} s ran out; raise it with --try-fixes")
    }

    /// Waits for a free core, and gives the work an empty folder.
    fn in_scratch(&self, job: &str, work: impl FnOnce(&Scratch) -> Result<Compiled>) -> Outcome {
        self.semaphore.hold(|| {
            let left = self.time_left().map_err(Failure::NotRun)?;
            let made = Scratch::with_limit(left).and_then(|scratch| work(&scratch));
            made.map(Arc::new).map_err(|error| {
                self.time_left()
                    .map_or_else(Failure::NotRun, |_| Failure::of(error, job))
            })
        })
    }
}
