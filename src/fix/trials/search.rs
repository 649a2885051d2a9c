//! Looks for the best fix of one place, a compile or a few at a time.

use std::collections::HashSet;

use super::case::{Case, NO_COMMAND};
use super::place::Place;
use super::planner::Planner;
use super::reach::Reach;
use super::slots::{self, Cost, Member, Slot};
use super::trial::{Judge, Trial};
use crate::fix::replay;
use crate::model::{FixKind, Level};

pub struct Search<'a> {
    pub place: Place<'a>,
    pub cases: Vec<&'a Case<'a>>,
    pub slots: Vec<Slot>,
    pub trials: Vec<Trial>,
    /// `None` while it goes on.
    pub end: Option<End>,
    pub planner: &'a Planner<'a>,
    /// It is no finding's most promising fix.
    is_alternative: bool,
}

pub enum End {
    /// This trial holds everywhere, as far as it can be tried; with any reason to doubt it.
    Found(usize, Option<String>),
    /// No value is worth offering.
    Exhausted,
    /// With the reason why it could not go on.
    Stopped(String),
}

impl<'a> Search<'a> {
    pub fn new(kind: FixKind, cases: Vec<&'a Case<'a>>, planner: &'a Planner<'a>) -> Self {
        let place = Place::new(kind, &cases, planner);
        let mut slots = Vec::from_iter((0..place.slot_count()).map(|_| Slot::default()));
        let mut wishes = Vec::new();
        for (at, case) in cases.iter().enumerate() {
            let slot = place.slot_of(&case.finding.name).unwrap_or(0);
            slots[slot].members.push(Member {
                case: at,
                rule: case.finding.rule,
                wishes: case.values(kind).collect(),
            });
            // Try the most extreme value first: it is the likeliest to fix the slot's other findings too.
            let is_descending = case.need.goal.loosens() != kind.tightens_upwards();
            let order = |value: u32| {
                if is_descending {
                    u32::MAX - value
                } else {
                    value
                }
            };
            wishes.extend(
                case.values(kind)
                    .enumerate()
                    .map(|(attempt, value)| (attempt, order(value), slot, value)),
            );
        }
        wishes.sort_unstable();
        wishes.dedup();
        for (.., slot, value) in wishes {
            slots[slot].wishes.push(value);
        }
        let is_alternative = cases.iter().all(|case| case.kinds()[0] != kind);
        Self {
            place,
            cases,
            slots,
            trials: Vec::new(),
            end: None,
            planner,
            is_alternative,
        }
    }

    /// Its priority, lowest first. Every error's most promising fix gets one trial before any gets a second.
    pub fn turn(&self) -> (Level, bool, bool) {
        (
            self.cases[0].finding.level,
            self.is_alternative,
            !self.trials.is_empty(),
        )
    }

    pub fn reach<'s>(&'s self, trial: &'s Trial) -> Reach<'s> {
        Reach {
            place: &self.place,
            trial,
            cases: &self.cases,
            planner: self.planner,
        }
    }

    /// Returns whether there is more to do.
    pub fn step(&mut self) -> bool {
        self.end = self.advance().unwrap_or_else(|why| Some(End::Stopped(why)));
        self.end.is_none()
    }

    fn advance(&mut self) -> Result<Option<End>, String> {
        let values = slots::next(&self.slots);
        if values.iter().all(Option::is_none) {
            return Ok(Some(End::Exhausted));
        }
        let at = self
            .trials
            .iter()
            .position(|trial| trial.values == values)
            .unwrap_or(self.trials.len());
        if at == self.trials.len() {
            self.planner.runner.time_left()?;
            let change = self.place.change(&values)?;
            self.trials.push(Trial::new(values, change));
        }
        let trial = &self.trials[at];
        let reach = self.reach(trial);
        let (mut units, sure) = match self.sure_units(trial) {
            units if !units.is_empty() => (units, true),
            _ if self
                .cases_of(trial)
                .any(|(_, case)| trial.own(case).next().is_none()) =>
            {
                return Err(NO_COMMAND.to_owned());
            }
            _ => match (reach.doubt(), reach.further_units()) {
                (None, further) if !further.is_empty() => (further, false),
                (doubt, _) => {
                    return Ok(Some(End::Found(at, doubt.or_else(|| reach.last_doubt()))));
                }
            },
        };
        // Other files follow only if it holds in the first.
        units.truncate(if trial.units.is_empty() {
            1
        } else {
            replay::workers()
        });
        self.planner.runner.time_left()?;
        let loosens = Vec::from_iter(self.slots.iter().zip(&trial.values).map(|(slot, value)| {
            let mut wishing = slot
                .members
                .iter()
                .filter(|member| value.is_some_and(|value| member.wishes.contains(&value)));
            wishing.any(|member| self.cases[member.case].need.goal.loosens())
        }));
        let judge = Judge {
            place: &self.place,
            planner: self.planner,
            cases: &self.cases,
            loosens: &loosens,
        };
        let visited = self.trials[at].visit(&units, sure, judge);
        self.learn(at);
        visited.map(|()| None)
    }

    /// The cases that a trial has a value for, each with whether that value has been tried on it.
    fn cases_of(&self, trial: &Trial) -> impl Iterator<Item = (bool, &'a Case<'a>)> {
        let slots = self
            .slots
            .iter()
            .zip(&trial.values)
            .filter_map(|(slot, value)| Some((slot, slot.of((*value)?))));
        slots.flat_map(move |(slot, tried)| {
            let is_known = move |case| tried.is_some_and(|tried| tried.results.contains_key(&case));
            slot.members
                .iter()
                .map(move |member| (is_known(member.case), self.cases[member.case]))
        })
    }

    /// The units that the trial must still visit: the findings' own files, those with no result yet first, and those
    /// that share a flag with them.
    fn sure_units(&self, trial: &Trial) -> Vec<usize> {
        let mut cases = Vec::from_iter(self.cases_of(trial));
        cases.sort_by_key(|(is_known, case)| (*is_known, case.need.finding));
        let mut units = Vec::from_iter(cases.iter().map(|(_, case)| case.holder));
        if self.place.kind == FixKind::Maxrregcount {
            let (runner, tried) = (self.planner.runner, trial.units.iter());
            units.extend(tried.flat_map(|&unit| runner.units.sharing_flags(unit)));
        }
        let mut listed = HashSet::new();
        units.retain(|&unit| !trial.has_visited(unit) && listed.insert(unit));
        units
    }

    fn learn(&mut self, at: usize) {
        let (trial, cases) = (&self.trials[at], &self.cases);
        for (nth, (slot, value)) in self.slots.iter_mut().zip(&trial.values).enumerate() {
            let Some(value) = *value else { continue };
            let members = Vec::from_iter(slot.members.iter().map(|member| member.case));
            let names: HashSet<&str> = members
                .iter()
                .map(|&case| &*cases[case].finding.name)
                .collect();
            let blamed = trial
                .compared
                .iter()
                .filter(|one| one.slot.is_none_or(|slot| slot == nth));
            let costs = blamed.filter_map(|one| {
                let harm = one.harm.as_ref()?;
                Some(match harm.spills {
                    Some(bytes) if names.contains(&*one.touched.name) && !harm.is_over_budget => {
                        Cost::OwnSpills(bytes)
                    }
                    Some(bytes) => Cost::UnwelcomeSpills(bytes),
                    None => Cost::Harm,
                })
            });
            let cost = costs
                .chain(trial.refusal.as_ref().map(|_| Cost::Harm))
                .max()
                .unwrap_or(Cost::Nothing);
            let seen = members
                .into_iter()
                .filter(|&case| trial.own(cases[case]).next().is_some());
            slot.record(
                value,
                at,
                cost,
                seen.map(|case| (case, trial.remainder(cases[case]).is_none())),
            );
        }
    }
}
