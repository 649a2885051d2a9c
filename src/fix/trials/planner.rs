//! What the run knows of the rows that a trial gives.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::portability::Portability;
use super::unbuilt::Unbuilt;
use crate::compare::rules::Launched;
use crate::fix::side_effects::summary;
use crate::fix::{JudgedRun, Variant};
use crate::gpu::names;
use crate::model::{Figures, Finding, Function, Measurement, Text};
use crate::replay::{self, Compiled, Key, Memo, Runner, Tweak, key_of};
use crate::source::Site;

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
    pub unbuilt: Unbuilt<'a>,
    /// Every known kernel, by its unqualified name.
    by_routine: HashMap<String, Vec<Relative<'a>>>,
    measured: HashMap<Key, Vec<&'a Function>>,
    about: HashMap<(&'a Text, &'a Option<Text>), Vec<&'a Finding>>,
    controls: Memo<usize, Result<Arc<Compiled>, String>>,
}

impl<'a> Planner<'a> {
    pub fn new(run: JudgedRun<'a>, runner: &'a Runner<'a>, findings: &'a [Finding]) -> Self {
        let measured = (run.measurement.kernels.iter())
            .into_group_map_by(|row| replay::key(&row.name, row.symbol.as_deref(), &row.arch));
        let about = (findings.iter()).into_group_map_by(|finding| (&finding.name, &finding.arch));
        let mut by_routine: HashMap<String, Vec<Relative>> = HashMap::new();
        let mut add = |whose, measurement: Option<&'a Measurement>| {
            for row in measurement.into_iter().flat_map(|all| &all.kernels) {
                let routine = names::origin(&row.name, None).routine;
                let relatives = by_routine.entry(routine).or_default();
                relatives.push(Relative { whose, row });
            }
        };
        add(Whose::Measured, Some(run.measurement));
        add(Whose::Stored, run.baseline.filter(|_| run.partial));
        for variant in run.variants {
            add(Whose::Variant(variant), variant.baseline.as_ref());
        }
        Self {
            run,
            runner,
            findings,
            by_routine,
            portability: Portability::new(run),
            unbuilt: Unbuilt::new(run.root),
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
        let about = self.about.get(&(&row.name, &row.arch));
        for finding in about.into_iter().flatten() {
            if let Some(after) = finding.after
                && after.figures.agrees_with(&row.figures)
            {
                let before = finding.before.map(|before| before.figures);
                return (before, after.figures.launch_bound);
            }
        }
        let old = self.stored(row).map(|stored| stored.figures).min();
        let inherited = old
            .and_then(|old| old.launch_bound)
            .filter(|_| !row.bound_known);
        (old, row.figures.launch_bound.or(inherited))
    }

    /// The baseline's rows of this name and architecture.
    pub fn stored(&self, row: &Function) -> impl Iterator<Item = &'a Function> {
        let named = self.run.baseline.map(|all| all.kernels_named(&row.name));
        named
            .into_iter()
            .flatten()
            .filter(|stored| stored.arch == row.arch)
    }

    /// No trial changes the host code, so the launches are the run's.
    pub fn launched(&self, row: &Function) -> Launched {
        let lowest = self.stored(row).min_by_key(|stored| stored.figures);
        Launched {
            stored: lowest.and_then(|stored| stored.launches.clone()),
            seen: row.launches.clone(),
            is_part: self.run.partial,
            split: row.split.clone(),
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
        let named = self.by_routine.get(&site.definition.name);
        let named = named.into_iter().flatten().copied();
        named.filter(|one| self.comes_from(one.row, site)).collect()
    }

    /// Whether a kernel may come from this definition.
    pub fn comes_from(&self, row: &Function, site: &Site) -> bool {
        row.name.contains(&site.definition.name)
            && self.run.located.index.sites_of(row).contains(site)
    }
}
