//! Works out which files hold a finding's kernel, and which a fix for it would touch.

use std::collections::HashMap;

use super::JudgedRun;
use super::runner::{self, Job, Key, Outcome, Runner, key_of};
use super::trial::{Plan, Proposal};
use super::unit::{Tweak, Unit};
use crate::compare::rules::Launched;
use crate::fix::advice::candidate::{Candidate, Limiter, Offer};
use crate::fix::advice::need::Need;
use crate::fix::edit;
use crate::model::{Compiler, Figures, Finding, FixKind, Function, Kind, Measurement};
use crate::source::{Query, Site};
use crate::target::compilers::Family;

/// A kernel with no known source is looked for in a build of no more files than this.
const MOST_SEARCHED: usize = 8;

const NO_COMMAND: &str = "no command that compiles it was seen, as when sccache answers; \
                          put `regguard launch` before the compiler and its cache";
pub const RELOCATABLE: &str = "with relocatable device code the link sets the final figures, and \
                               a trial compiles without linking";

pub struct Planner<'a> {
    pub run: JudgedRun<'a>,
    pub units: &'a [Unit<'a>],
    pub findings: &'a [Finding],
    measured: HashMap<Key, Vec<&'a Function>>,
}

/// A need whose kernel was reproduced.
pub struct Case {
    pub need: Need,
    pub key: Key,
    reach: Vec<usize>,
    /// The units that gave the finding's figures.
    pub holders: Vec<usize>,
    pub sites: Vec<Site>,
    family: Family,
    limiter: Limiter,
    has_maxnreg: bool,
    pub proposals: Vec<Proposal>,
}

impl Case {
    pub fn offer(&self) -> Offer<'_> {
        Offer {
            family: self.family,
            limiter: self.limiter,
            has_maxnreg: self.has_maxnreg,
            site: Site::sole(&self.sites),
        }
    }
}

impl<'a> Planner<'a> {
    pub fn new(run: JudgedRun<'a>, units: &'a [Unit<'a>], findings: &'a [Finding]) -> Self {
        let mut measured: HashMap<Key, Vec<&Function>> = HashMap::new();
        for row in &run.measurement.kernels {
            let key = runner::key(&row.name, row.symbol.as_deref(), &row.arch);
            measured.entry(key).or_default().push(row);
        }
        Self {
            run,
            units,
            findings,
            measured,
        }
    }

    /// The run's row for a row of a control.
    pub fn measured(&self, row: &Function) -> Option<&'a Function> {
        let mut namesakes = self.measured.get(&key_of(row))?.iter().copied();
        namesakes.find(|measured| measured.figures.agrees_with(&row.figures))
    }

    /// A kernel's figures in the baseline, and the launch bound that the gate gives it.
    pub fn history(&self, row: &Function) -> (Option<Figures>, Option<u32>) {
        let is_about = |finding: &&Finding| {
            finding.name == row.name
                && finding.arch == row.arch
                && finding
                    .after
                    .is_some_and(|after| after.figures.agrees_with(&row.figures))
        };
        if let Some(finding) = self.findings.iter().find(is_about) {
            let bound = finding.after.and_then(|after| after.figures.launch_bound);
            return (finding.before.map(|before| before.figures), bound);
        }
        let old = self.stored(row).map(|stored| stored.figures);
        let inherited = old
            .and_then(|old| old.launch_bound)
            .filter(|_| !row.bound_known);
        (old, row.figures.launch_bound.or(inherited))
    }

    /// The lowest of the baseline's rows of this name.
    fn stored(&self, row: &Function) -> Option<&'a Function> {
        let stored = &self.run.baseline?.kernels;
        let named = stored[stored.partition_point(|stored| stored.name < row.name)..]
            .iter()
            .take_while(|stored| stored.name == row.name);
        named
            .filter(|stored| stored.arch == row.arch)
            .min_by_key(|stored| stored.figures)
    }

    /// No trial changes the host code, so the launches are the run's.
    pub fn launched(&self, row: &Function) -> Launched {
        Launched {
            stored: self.stored(row).and_then(|stored| stored.launches.clone()),
            seen: row.launches.clone(),
            is_part: self.run.partial,
        }
    }

    /// The units that may hold the kernel, and those that share flags with them.
    pub fn reach(&self, need: &Need) -> Result<Vec<usize>, String> {
        let (finding, sites) = (
            &self.findings[need.finding],
            &self.run.located.sites[need.finding],
        );
        let mut paths = Vec::from_iter(sites.iter().map(|site| &*site.path));
        paths.extend(finding.location.as_ref().map(|location| &*location.path));
        let all = 0..self.units.len();
        let reads = |&unit: &usize| paths.iter().any(|path| self.units[unit].reads(path));
        let readers = Vec::from_iter(all.clone().filter(reads));
        match self.units.len() {
            _ if !readers.is_empty() => Ok(self.sharing_flags(&readers)),
            1..=MOST_SEARCHED => Ok(all.collect()),
            count if count == 0 || !paths.is_empty() => Err(NO_COMMAND.to_owned()),
            count => Err(format!(
                "it is not known which of the build's {count} files holds it"
            )),
        }
    }

    fn sharing_flags(&self, some: &[usize]) -> Vec<usize> {
        let shares = |unit: &Unit| some.iter().any(|&one| self.units[one].shares_flags(unit));
        (0..self.units.len())
            .filter(|&unit| shares(&self.units[unit]))
            .collect()
    }

    /// A unit's figures without any fix, if they are those that were measured.
    pub fn control<'l>(&self, unit: usize, runner: &'l Runner) -> Result<&'l Measurement, String> {
        let Unit {
            label, arguments, ..
        } = &self.units[unit];
        let rows = match runner.outcome(&(unit, Tweak::Nothing)) {
            Outcome::Compiled(rows) => rows,
            Outcome::Refused(why) => {
                return Err(format!(
                    "{label} does not compile apart from its build: {why}"
                ));
            }
            Outcome::NotRun(why) => return Err(why.clone()),
        };
        let differs = |row: &&Function| {
            self.measured.contains_key(&key_of(row)) && self.measured(row).is_none()
        };
        match rows.kernels.iter().find(differs) {
            None => Ok(rows),
            Some(_) if arguments.relocatable => Err(RELOCATABLE.to_owned()),
            Some(row) => Err(format!(
                "a control compile of {label} with no fix does not reproduce the figures of {}: {} in place of {}",
                self.measured[&key_of(row)][0].name,
                summary(&row.figures),
                summary(&self.measured[&key_of(row)][0].figures),
            )),
        }
    }

    pub fn case(&self, need: &Need, reach: &[usize], runner: &Runner) -> Result<Case, String> {
        let finding = &self.findings[need.finding];
        let key = runner::key(&finding.name, finding.symbol.as_deref(), &finding.arch);
        let figures = finding.after.unwrap_or_default().figures;
        let held = |&unit: &usize| {
            let mut rows = self.control(unit, runner).ok()?.kernels.iter();
            Some((
                unit,
                rows.find(|row| key_of(row) == key && row.figures.agrees_with(&figures))?,
            ))
        };
        let (holders, rows): (Vec<usize>, Vec<&Function>) = reach.iter().filter_map(held).unzip();
        // A file that could not be compiled may hold the kernel too.
        for &unit in reach {
            if holders.is_empty() || self.may_hold(unit, need) {
                self.control(unit, runner)?;
            }
        }
        let Some(unit) = holders.first().map(|&unit| &self.units[unit]) else {
            let unlinked = reach
                .iter()
                .any(|&unit| self.units[unit].arguments.relocatable);
            return Err(if unlinked { RELOCATABLE } else { NO_COMMAND }.to_owned());
        };
        let mut sites = self.run.located.sites[need.finding].clone();
        sites.retain(|site| {
            holders
                .iter()
                .any(|&unit| self.units[unit].reads(&site.path))
        });
        let site = Site::sole(&sites);
        let limiter = match Limiter::seen(finding, rows.first().copied(), &sites) {
            Limiter::Unknown if unit.arguments.capped => Limiter::Flag,
            Limiter::Unknown
                if rows[0].bound_known && site.is_some_and(|site| !site.limited_by_macro) =>
            {
                Limiter::Nothing
            }
            seen => seen,
        };
        let is_editable = site.is_some_and(|site| site.definition.limits.is_empty());
        Ok(Case {
            need: need.clone(),
            key,
            reach: reach.to_vec(),
            family: unit.compile.family,
            limiter,
            has_maxnreg: is_editable && unit.compile.family == Family::Nvcc && self.knows_maxnreg(),
            holders,
            sites,
            proposals: Vec::new(),
        })
    }

    fn may_hold(&self, unit: usize, need: &Need) -> bool {
        let mut sites = self.run.located.sites[need.finding].iter();
        sites.any(|site| self.units[unit].reads(&site.path))
    }

    /// Whether every nvcc of the run is 12.4 or later.
    fn knows_maxnreg(&self) -> bool {
        let compilers = self.run.measurement.toolchain.compilers();
        let nvccs = compilers.filter(|compiler| Family::of(compiler) == Some(Family::Nvcc));
        nvccs.map(Compiler::release).min() >= Some(vec![12, 4])
    }

    /// Adds the candidates of one attempt to the case, and returns the compiles that they need.
    pub fn propose(&self, case: &mut Case, attempt: usize, runner: &Runner) -> Vec<Job> {
        let finding = &self.findings[case.need.finding];
        let mut jobs = Vec::new();
        for candidate in case.offer().candidates(case.need.goal, attempt, finding) {
            let plan = match candidate.kind {
                FixKind::Maxrregcount => self.plan_flag(case, candidate, runner),
                _ => self.plan_edit(case, candidate, runner),
            };
            jobs.extend(plan.iter().flat_map(Plan::jobs));
            case.proposals.push(Proposal { candidate, plan });
        }
        jobs
    }

    fn plan_flag(
        &self,
        case: &Case,
        candidate: Candidate,
        runner: &Runner,
    ) -> Result<Plan, String> {
        let mut units = self.sharing_flags(&case.holders);
        units.retain(|unit| case.reach.contains(unit));
        units
            .iter()
            .try_for_each(|&unit| self.control(unit, runner).map(drop))?;
        Ok(Plan {
            candidate,
            loosens: case.need.goal.loosens(),
            change: Tweak::Cap(candidate.value),
            site: None,
            patch: None,
            units,
        })
    }

    fn plan_edit(
        &self,
        case: &Case,
        candidate: Candidate,
        runner: &Runner,
    ) -> Result<Plan, String> {
        let site = Site::sole(&case.sites)
            .ok_or("its definition was not found, so nothing could be edited")?;
        let text =
            fs_err::read(self.run.root.join(&*site.path)).map_err(|error| error.to_string())?;
        let edit = edit::edit(site, &text, candidate)
            .ok_or("its limit is not written exactly once in its definition, so it has to be edited by hand")?;
        let (mut units, mut reproduced) = (Vec::new(), Vec::new());
        for &unit in &case.reach {
            let Ok(rows) = self.control(unit, runner) else {
                continue;
            };
            let rows = Vec::from_iter(
                rows.kernels
                    .iter()
                    .filter(|row| self.is_defined_at(row, site)),
            );
            if self.may_hold(unit, &case.need) {
                reproduced.extend(rows.iter().filter_map(|row| self.measured(row)));
            }
            if !rows.is_empty() && self.units[unit].reads(&site.path) {
                units.push(unit);
            }
        }
        if let Some(row) = self.out_of_sight(site, &reproduced) {
            let arch = row.arch.as_deref().unwrap_or("an unknown architecture");
            return Err(format!(
                "the edit also reaches {} on {arch}, whose compile was not seen",
                row.name
            ));
        }
        Ok(Plan {
            candidate,
            loosens: case.need.goal.loosens(),
            patch: edit::patch(&text, &edit),
            change: Tweak::Edit(edit),
            site: Some(site.clone()),
            units,
        })
    }

    /// Whether a control's kernel may come from this definition.
    pub fn is_defined_at(&self, row: &Function, site: &Site) -> bool {
        row.kind == Kind::Kernel && self.comes_from(&row.name, row.symbol.as_deref(), site)
    }

    fn comes_from(&self, name: &str, symbol: Option<&str>, site: &Site) -> bool {
        let query = Query {
            name,
            symbol,
            kernel: true,
            hint: None,
        };
        name.contains(&site.definition.name) && self.run.located.index.sites(query).contains(site)
    }

    /// An instantiation that was built, in this run or another part of it, and that no control has.
    fn out_of_sight(&self, site: &Site, reproduced: &[&Function]) -> Option<&'a Function> {
        let is_relative = |row: &&Function| self.comes_from(&row.name, row.symbol.as_deref(), site);
        let same = |a: &Function, b: &Function| a.name == b.name && a.arch == b.arch;
        let unseen = |row: &&Function| !reproduced.iter().any(|known| std::ptr::eq(*known, *row));
        let measured = self
            .run
            .measurement
            .kernels
            .iter()
            .filter(is_relative)
            .filter(unseen);
        let baseline = self.run.baseline.filter(|_| self.run.partial);
        let elsewhere = (baseline.iter().flat_map(|baseline| &baseline.kernels))
            .filter(is_relative)
            .filter(|row| !reproduced.iter().any(|known| same(known, row)));
        measured.chain(elsewhere).next()
    }
}

pub fn summary(figures: &Figures) -> String {
    let registers = figures.registers.unwrap_or(0);
    match figures.spill_stores {
        Some(0) => format!("{registers} registers and no spills"),
        Some(stores) => format!("{registers} registers and {stores} bytes of spills"),
        None => format!("{registers} registers"),
    }
}
