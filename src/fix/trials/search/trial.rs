//! One change, and what it did to the files that it has been tried on so far.

use std::collections::{HashMap, HashSet};

use crate::compare::pairing::{self, Group, MatchKind};
use crate::fix::edit::Attribute;
use crate::fix::replay::{self, Failure, Key, Tweak, key_of};
use crate::fix::setmaxnreg;
use crate::fix::side_effects::{SideEffect, Touched};
use crate::fix::trials::planner::Planner;
use crate::fix::trials::proposal::case::Case;
use crate::fix::trials::proposal::place::{Change, Effect, Place};
use crate::fix::trials::proposal::slots::Values;
use crate::gpu::names;
use crate::model::{Figures, FixKind, Function, Kind, Text};

pub struct Trial {
    pub values: Values,
    pub change: Change,
    /// Those that were compiled with it.
    pub units: Vec<usize>,
    /// What it does not do, such as compile.
    pub refusal: Option<String>,
    pub compared: Vec<Compared>,
    /// Also those that turned out not to matter.
    visited: HashSet<usize>,
    by_key: HashMap<Key, Vec<usize>>,
    /// How many of the controls had each of the run's rows.
    copies: HashMap<(Text, Option<Text>), Vec<Figures>>,
}

/// A function of a file that was compiled without and with the change.
pub struct Compared {
    key: Key,
    pub touched: Touched,
    pub harm: Option<SideEffect>,
    /// The slot whose value it got, if any.
    pub slot: Option<usize>,
    /// It is the unit's, and not that of a file linked with it.
    is_own: bool,
}

impl Trial {
    pub fn new(values: Values, change: Change) -> Self {
        Self {
            values,
            change,
            units: Vec::new(),
            refusal: None,
            compared: Vec::new(),
            visited: HashSet::new(),
            by_key: HashMap::new(),
            copies: HashMap::new(),
        }
    }

    pub fn has_visited(&self, unit: usize) -> bool {
        self.visited.contains(&unit)
    }

    /// How many of the files tried have this row of the run.
    pub fn copies_of(&self, row: &Function) -> u32 {
        let seen = self
            .copies
            .get(&(row.name.clone(), row.arch.clone()))
            .into_iter()
            .flatten();
        seen.filter(|figures| figures.agrees_with(&row.figures))
            .count() as u32
    }

    /// How many different kernels of this name and architecture they have.
    pub fn namesakes_of(&self, row: &Function) -> usize {
        let seen = self.copies.get(&(row.name.clone(), row.arch.clone()));
        HashSet::<&Figures>::from_iter(seen.into_iter().flatten()).len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.copies.keys().map(|(name, _)| &**name)
    }

    /// The case's kernel, once for each file that has it.
    pub fn own(&self, case: &Case) -> impl Iterator<Item = &Compared> {
        let figures = case.finding.after.unwrap_or_default().figures;
        let named = self
            .by_key
            .get(&case.key)
            .into_iter()
            .flatten()
            .map(|&at| &self.compared[at]);
        named.filter(move |one| one.is_own && one.touched.control.agrees_with(&figures))
    }

    /// What is left of the case's finding, with the kernel that shows it.
    pub fn remainder(&self, case: &Case) -> Option<(&Touched, String)> {
        let before = case.finding.before.map(|before| before.figures);
        self.own(case)
            .find_map(|one| Some((&one.touched, one.touched.fires(case.finding.rule, before)?)))
    }

    /// Tries the change on these units. Unless it is `sure` to matter there, each one's control decides.
    /// The error is the reason why the trial cannot go on.
    pub fn visit(&mut self, units: &[usize], sure: bool, judge: Judge) -> Result<(), String> {
        let outcomes = replay::parallel_map(units, |&unit| judge.compare(unit, sure, self));
        let mut obstacle = None;
        for (&unit, outcome) in units.iter().zip(outcomes) {
            self.visited.insert(unit);
            match outcome {
                Ok(compared) => self.add(unit, compared),
                Err(Failure::Refused(why)) => self.refusal = Some(why),
                Err(Failure::NotRun(why)) => obstacle = Some(why),
            }
        }
        obstacle.map_or(Ok(()), Err)
    }

    fn add(&mut self, unit: usize, compared: Vec<Compared>) {
        self.units.extend((!compared.is_empty()).then_some(unit));
        for one in compared {
            if one.is_own {
                let known_as = (one.touched.name.clone(), one.touched.arch.clone());
                let copies = self.copies.entry(known_as).or_default();
                copies.push(one.touched.control);
            }
            let places = self.by_key.entry(one.key.clone()).or_default();
            places.push(self.compared.len());
            self.compared.push(one);
        }
    }
}

/// Compares a unit's trial with its control.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub place: &'a Place<'a>,
    pub planner: &'a Planner<'a>,
    pub cases: &'a [&'a Case<'a>],
    /// For each slot, whether its value is meant to give more registers.
    pub loosens: &'a [bool],
}

impl Judge<'_> {
    /// Empty for a unit that the change does not touch.
    fn compare(self, unit: usize, sure: bool, trial: &Trial) -> Result<Vec<Compared>, Failure> {
        let (runner, tweak) = (self.planner.runner, &trial.change.tweak);
        if sure {
            replay::parallel_map(&[&Tweak::Nothing, tweak], |tweak| {
                runner.measure(unit, tweak).is_ok()
            });
        }
        let control = self.planner.control(unit).map_err(Failure::NotRun)?;
        let alone = runner.compile(unit, &Tweak::Nothing)?;
        let is_touched = match self.place.attribute {
            Some(_) => alone
                .rows
                .kernels
                .iter()
                .any(|row| self.effect(row, trial) != Effect::Nothing),
            None => self
                .cases
                .iter()
                .any(|case| control.find(&case.key, &case.row.figures).is_some()),
        };
        if !sure && !is_touched && !self.place.is_renamed {
            return Ok(Vec::new());
        }
        let changed = runner.measure(unit, tweak)?;
        let kernels = pairing::groups(&control.rows.kernels, &changed.rows.kernels);
        let is_same = |group: &Group| {
            group
                .pairs
                .iter()
                .all(|pair| pair.match_kind == MatchKind::SameName)
                && !group.before.is_empty()
                && !group.after.is_empty()
        };
        if !kernels.iter().all(is_same) {
            return Err(Failure::NotRun(
                "the trial gave other kernels than the control".to_owned(),
            ));
        }
        let functions = pairing::groups(&control.rows.functions, &changed.rows.functions);
        let mut compared = Vec::new();
        for group in kernels.iter().chain(&functions) {
            for pair in &group.pairs {
                // A device function has no row while it does not spill.
                let before = pair.before.filter(|_| is_same(group));
                compared.extend(pair.after.map(|after| Compared {
                    is_own: alone.named(&key_of(after)).next().is_some(),
                    ..self.judge(before, after, trial)
                }));
            }
        }
        Ok(compared)
    }

    fn effect(self, row: &Function, trial: &Trial) -> Effect {
        let is_its = |attribute: Attribute| self.planner.comes_from(row, attribute.site);
        match row.kind == Kind::Kernel && self.place.attribute.is_none_or(is_its) {
            true => self.place.effect(&trial.change.setting, &row.name),
            false => Effect::Nothing,
        }
    }

    /// Gives both sides the name and the launch bound under which the gate knows the kernel.
    fn judge(self, before: Option<&Function>, after: &Function, trial: &Trial) -> Compared {
        let (planner, key) = (self.planner, key_of(after));
        let unspilled = Figures {
            spill_stores: Some(0),
            spill_loads: Some(0),
            ..Figures::default()
        };
        let control = before.map_or(unspilled, |row| row.figures);
        let unmeasured = || Function {
            name: names::without_parameters(&after.name).into(),
            ..after.clone()
        };
        let known = before
            .and_then(|_| planner.measured(&key, &control))
            .cloned()
            .unwrap_or_else(unmeasured);
        let (baseline, launch_bound) = planner.history(&known);
        let launch_bound = launch_bound.or(before.unwrap_or(after).figures.launch_bound);
        let effect = self.effect(after, trial);
        let touched = Touched {
            settings: planner.run.gate.settings(&known),
            launched: planner.launched(&known),
            kind: after.kind,
            name: known.name,
            arch: known.arch,
            baseline,
            control: Figures {
                launch_bound,
                ..control
            },
            trial: Figures {
                launch_bound: after
                    .figures
                    .launch_bound
                    .filter(|_| self.place.kind == FixKind::WorkgroupLimit)
                    .or(launch_bound),
                ..after.figures
            },
            asked_blocks: match effect {
                Effect::Sets(blocks) if self.place.asks_occupancy_of(after) => Some(blocks),
                _ => None,
            },
        };
        let slot = self
            .place
            .slot_of(&after.name)
            .filter(|&slot| effect != Effect::Nothing && trial.values[slot].is_some());
        let loosens = slot.map_or_else(|| self.loosens.contains(&true), |slot| self.loosens[slot]);
        let is_changed = touched.trial != touched.control || touched.asked_blocks.is_some();
        let hang = before.and_then(|before| setmaxnreg::harm(before, after));
        Compared {
            key,
            harm: hang.or_else(|| is_changed.then(|| touched.harm(loosens)).flatten()),
            touched,
            slot,
            is_own: true,
        }
    }
}
