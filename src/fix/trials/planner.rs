//! What the run knows of the rows that a trial gives.

use std::collections::HashMap;
use std::sync::Arc;

use super::portability::Portability;
use crate::compare::rules::Launched;
use crate::fix::replay::{self, Compiled, Key, Memo, Runner, Tweak, key_of};
use crate::fix::side_effects::summary;
use crate::fix::{JudgedRun, Variant};
use crate::gpu::names;
use crate::model::{Figures, Finding, Function, Text};
use crate::source::{Query, Site};

#[derive(Clone, Copy)]
pub enum Whose<'a> {
    Measured,
    /// The baseline's, in a run that is only part of the build.
    Stored,
    Variant(&'a Variant),
}

#[derive(Clone, Copy)]
pub struct Relative<'a> {
    pub whose: Whose<'a>,
    pub row: &'a Function,
}

pub struct Planner<'a> {
    pub run: JudgedRun<'a>,
    pub runner: &'a Runner<'a>,
    pub findings: &'a [Finding],
    pub portability: Portability<'a>,
    /// Every known kernel, by its unqualified name.
    by_routine: HashMap<String, Vec<Relative<'a>>>,
    measured: HashMap<Key, Vec<&'a Function>>,
    about: HashMap<(&'a Text, &'a Option<Text>), Vec<&'a Finding>>,
    controls: Memo<usize, Result<Arc<Compiled>, String>>,
}

impl<'a> Planner<'a> {
    pub fn new(run: JudgedRun<'a>, runner: &'a Runner<'a>, findings: &'a [Finding]) -> Self {
        let mut measured: HashMap<Key, Vec<&Function>> = HashMap::new();
        for row in &run.measurement.kernels {
            let key = replay::key(&row.name, row.symbol.as_deref(), &row.arch);
            measured.entry(key).or_default().push(row);
        }
        let mut about: HashMap<_, Vec<&Finding>> = HashMap::new();
        for finding in findings {
            about
                .entry((&finding.name, &finding.arch))
                .or_default()
                .push(finding);
        }
        let stored = run
            .baseline
            .filter(|_| run.partial)
            .map(|baseline| (Whose::Stored, baseline));
        let variants = run
            .variants
            .iter()
            .filter_map(|variant| Some((Whose::Variant(variant), variant.baseline.as_ref()?)));
        let mut by_routine: HashMap<String, Vec<Relative>> = HashMap::new();
        for (whose, measurement) in [(Whose::Measured, run.measurement)]
            .into_iter()
            .chain(stored)
            .chain(variants)
        {
            for row in &measurement.kernels {
                let routine = names::origin(&row.name, None).routine;
                by_routine
                    .entry(routine)
                    .or_default()
                    .push(Relative { whose, row });
            }
        }
        Self {
            run,
            runner,
            findings,
            by_routine,
            portability: Portability::new(run),
            measured,
            about,
            controls: Memo::default(),
        }
    }

    /// The run's row with these figures.
    pub fn measured(&self, key: &Key, figures: &Figures) -> Option<&'a Function> {
        let mut namesakes = self.measured.get(key)?.iter().copied();
        namesakes.find(|measured| measured.figures.agrees_with(figures))
    }

    /// A kernel's figures in the baseline, and the launch bound that the gate gives it.
    pub fn history(&self, row: &Function) -> (Option<Figures>, Option<u32>) {
        let mut findings = self
            .about
            .get(&(&row.name, &row.arch))
            .into_iter()
            .flatten();
        let is_about = |finding: &&&Finding| {
            finding
                .after
                .is_some_and(|after| after.figures.agrees_with(&row.figures))
        };
        if let Some(finding) = findings.find(is_about) {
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
        let named = self.run.baseline?.kernels_named(&row.name).iter();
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

    /// A unit's figures without any fix, if they are those that were measured.
    pub fn control(&self, unit: usize) -> Result<Arc<Compiled>, String> {
        self.controls.get(unit, || {
            let label = &self.runner.units[unit].label;
            let control = self.runner.measure(unit, &Tweak::Nothing).map_err(|failure| failure.of_control(label))?;
            let differs = |row: &Function| {
                let measured = self.measured.get(&key_of(row))?[0];
                self.measured(&key_of(row), &row.figures).is_none().then(|| format!(
                    "a control compile of {label} with no fix does not reproduce the figures of {}: {} in place of {}",
                    measured.name,
                    summary(&row.figures, &row.arch),
                    summary(&measured.figures, &row.arch),
                ))
            };
            // A file that was not built may have namesakes of the kernels that were.
            let mut rows = control.rows.kernels.iter().filter(|_| self.runner.units[unit].is_built);
            match rows.find_map(differs) { Some(why) => Err(why), None => Ok(control) }
        })
    }

    /// The rows of a definition, in this run and in baselines.
    pub fn relatives(&self, site: &Site) -> Vec<Relative<'a>> {
        let named = self
            .by_routine
            .get(&site.definition.name)
            .into_iter()
            .flatten();
        Vec::from_iter(named.copied().filter(|one| self.comes_from(one.row, site)))
    }

    /// Whether a kernel may come from this definition.
    pub fn comes_from(&self, row: &Function, site: &Site) -> bool {
        let query = Query {
            name: &row.name,
            symbol: row.symbol.as_deref(),
            kernel: true,
            hint: row.file().map(|file| &**file),
        };
        row.name.contains(&site.definition.name)
            && self.run.located.index.sites(query).contains(site)
    }
}
