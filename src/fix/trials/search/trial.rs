//! One change, and what it did to the files that it has been tried on so far.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::compare::pairing::{self, Group, MatchKind};
use crate::fix::edit::Attribute;
use crate::fix::setmaxnreg;
use crate::fix::side_effects::{SideEffect, Touched};
use crate::fix::trials::proposal::case::Case;
use crate::fix::trials::proposal::place::{Change, Effect, Place};
use crate::fix::trials::proposal::slots::Values;
use crate::gpu::names;
use crate::model::{Figures, FixKind, Function, Kind, Text};
use crate::replay::{self, Failure, Key, Tweak, key_of};

pub struct Trial {
    pub values: Values,
    /// For each slot, whether its value is meant to give more registers.
    loosens: Vec<bool>,
    pub change: Change,
    /// Those that were compiled with it.
    pub units: Vec<usize>,
    /// What it does not do, such as compile.
    pub refusal: Option<String>,
    /// How many kernels those units have.
    pub kernels: usize,
    harmed: Vec<Arc<Compared>>,
    /// Also the units that turned out not to matter.
    visited: HashSet<usize>,
    /// The units' own functions, and not those of files linked with them.
    by_key: HashMap<Key, Vec<Arc<Compared>>>,
    /// How many of the controls had each of the run's rows.
    copies: HashMap<(Text, Option<Text>), Vec<Figures>>,
}

/// A function of a file that was compiled without and with the change.
pub struct Compared {
    pub touched: Touched,
    pub harm: Option<SideEffect>,
    /// The slot whose value it got, if any.
    slot: Option<usize>,
    /// `None` if it is from a file that is only linked with the unit.
    key: Option<Key>,
}

impl Trial {
    pub fn new(values: Values, loosens: Vec<bool>, change: Change) -> Self {
        Self {
            values,
            loosens,
            change,
            units: Vec::new(),
            refusal: None,
            kernels: 0,
            harmed: Vec::new(),
            visited: HashSet::new(),
            by_key: HashMap::new(),
            copies: HashMap::new(),
        }
    }

    pub fn has_visited(&self, unit: usize) -> bool {
        self.visited.contains(&unit)
    }

    /// Those of these units that it has not been to, each once.
    pub fn unvisited(&self, mut units: Vec<usize>) -> Vec<usize> {
        let mut listed = HashSet::new();
        units.retain(|&unit| !self.has_visited(unit) && listed.insert(unit));
        units
    }

    pub fn is_harmless(&self) -> bool {
        self.harmed.is_empty()
    }

    /// The harm for which this slot's value may be to blame.
    pub fn harmed_by(&self, slot: usize) -> impl Iterator<Item = (&Touched, &SideEffect)> {
        let blamed = move |one: &&Arc<Compared>| one.slot.is_none_or(|own| own == slot);
        (self.harmed.iter().filter(blamed))
            .filter_map(|one| Some((&one.touched, one.harm.as_ref()?)))
    }

    fn controls_named(&self, row: &Function) -> impl Iterator<Item = &Figures> {
        let seen = self.copies.get(&(row.name.clone(), row.arch.clone()));
        seen.into_iter().flatten()
    }

    /// How many of the files tried have this row of the run.
    pub fn copies_of(&self, row: &Function) -> u32 {
        let seen = self.controls_named(row);
        seen.filter(|seen| seen.agrees_with(&row.figures)).count() as u32
    }

    /// How many different kernels of this name and architecture they have.
    pub fn namesakes_of(&self, row: &Function) -> usize {
        HashSet::<_>::from_iter(self.controls_named(row)).len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.copies.keys().map(|(name, _)| &**name)
    }

    /// The case's kernel, once for each file that has it.
    pub fn own(&self, case: &Case) -> impl Iterator<Item = &Arc<Compared>> {
        let figures = case.finding.after.unwrap_or_default().figures;
        let named = self.by_key.get(&case.key).into_iter().flatten();
        named.filter(move |one| one.touched.control.agrees_with(&figures))
    }

    /// What is left of the case's finding, with the kernel that shows it.
    pub fn remainder(&self, case: &Case) -> Option<(&Touched, String)> {
        let before = case.finding.before.map(|before| before.figures);
        self.own(case)
            .find_map(|one| Some((&one.touched, one.touched.fires(case.finding.rule, before)?)))
    }

    /// Tries the change on these units. Unless it is `sure` to matter there, each one's control decides.
    /// The error is the reason why the trial cannot go on.
    pub fn visit(&mut self, place: &Place, units: &[usize], sure: bool) -> Result<(), String> {
        let outcomes = replay::parallel_map(units, |&unit| self.compare(place, unit, sure));
        let mut obstacle = None;
        for (&unit, outcome) in units.iter().zip(outcomes) {
            self.visited.insert(unit);
            match outcome {
                Ok(compared) => self.add(unit, compared),
                Err(Failure::Refused(why, _)) => self.refusal = Some(why),
                Err(Failure::NotRun(why)) => obstacle = Some(why),
            }
        }
        obstacle.map_or(Ok(()), Err)
    }

    fn add(&mut self, unit: usize, compared: Vec<Compared>) {
        self.units.extend((!compared.is_empty()).then_some(unit));
        for one in compared.into_iter().map(Arc::new) {
            self.kernels += usize::from(one.touched.kind == Kind::Kernel);
            self.harmed.extend(one.harm.is_some().then(|| one.clone()));
            if let Some(key) = one.key.clone() {
                let known_as = (one.touched.name.clone(), one.touched.arch.clone());
                let copies = self.copies.entry(known_as).or_default();
                copies.push(one.touched.control);
                self.by_key.entry(key).or_default().push(one);
            }
        }
    }

    /// Compares a unit's trial with its control. Empty for a unit that the change does not touch.
    fn compare(&self, place: &Place, unit: usize, sure: bool) -> Result<Vec<Compared>, Failure> {
        let (runner, tweak) = (place.planner.runner, &self.change.tweak);
        if sure {
            replay::parallel_map(&[&Tweak::Nothing, tweak], |tweak| {
                runner.measure(unit, tweak).is_ok()
            });
        }
        let control = place.planner.control(unit).map_err(Failure::NotRun)?;
        let alone = runner.compile(unit, &Tweak::Nothing)?;
        let is_reached = |row: &Function| self.effect(place, row) != Effect::Nothing;
        let is_here = |case: &&Case| control.find(&case.key, &case.row.figures).is_some();
        let is_touched = match place.attribute {
            Some(_) => alone.rows.kernels.iter().any(is_reached),
            None => place.spot.is_some() || place.cases.iter().any(is_here),
        };
        if !sure && !is_touched && !place.is_renamed {
            return Ok(Vec::new());
        }
        let changed = runner.measure(unit, tweak)?;
        let kernels = pairing::groups(&control.rows.kernels, &changed.rows.kernels, None);
        let is_same = |group: &Group| {
            let mut kinds = group.pairs.iter().map(|pair| pair.match_kind);
            kinds.all(|kind| kind == MatchKind::SameName)
                && !group.before.is_empty()
                && !group.after.is_empty()
        };
        if !kernels.iter().all(is_same) {
            let why = "the trial gave other kernels than the control";
            return Err(Failure::NotRun(why.to_owned()));
        }
        let functions = pairing::groups(&control.rows.functions, &changed.rows.functions, None);
        let mut compared = Vec::new();
        for group in kernels.iter().chain(&functions) {
            for pair in &group.pairs {
                // A device function has no row while it does not spill.
                let before = pair.before.filter(|_| is_same(group));
                compared.extend(pair.after.map(|after| Compared {
                    key: Some(key_of(after)).filter(|key| alone.named(key).next().is_some()),
                    ..self.judge(place, before, after)
                }));
            }
        }
        Ok(compared)
    }

    fn effect(&self, place: &Place, row: &Function) -> Effect {
        let is_its = |attribute: Attribute| place.planner.comes_from(row, attribute.site);
        match row.kind == Kind::Kernel && place.attribute.is_none_or(is_its) {
            true => place.effect(&self.change.setting, &row.name),
            false => Effect::Nothing,
        }
    }

    /// Gives both sides the name and the launch bound under which the gate knows the kernel.
    fn judge(&self, place: &Place, before: Option<&Function>, after: &Function) -> Compared {
        let planner = place.planner;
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
            .and_then(|_| planner.measured(&key_of(after), &control))
            .cloned()
            .unwrap_or_else(unmeasured);
        let (baseline, launch_bound) = planner.history(&known);
        let launch_bound = launch_bound.or(before.unwrap_or(after).figures.launch_bound);
        let effect = self.effect(place, after);
        let new_bound = (after.figures.launch_bound).filter(|_| {
            place.kind == FixKind::WorkgroupLimit
                || place.attribute.is_some_and(|own| own.threads.is_some())
        });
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
                launch_bound: new_bound.or(launch_bound),
                ..after.figures
            },
            asked_blocks: match effect {
                Effect::Sets(blocks) if place.asks_occupancy_of(after) => Some(blocks),
                _ => None,
            },
        };
        let slot = place
            .slot_of(&after.name)
            .filter(|&slot| effect != Effect::Nothing && self.values[slot].is_some());
        let loosens = slot.map_or_else(|| self.loosens.contains(&true), |slot| self.loosens[slot]);
        let is_changed = touched.trial != touched.control || touched.asked_blocks.is_some();
        let hang = before.and_then(|before| setmaxnreg::harm(before, after));
        Compared {
            harm: hang.or_else(|| {
                is_changed
                    .then(|| {
                        touched
                            .harm(loosens)
                            .or_else(|| place.spot.and(touched.more_stack()))
                    })
                    .flatten()
            }),
            touched,
            slot,
            key: None,
        }
    }
}
