//! Tries a place's values, a compile or a few at a time.

mod reach;
pub mod trial;

use std::collections::HashSet;

use super::proposal::case::{Case, NO_COMMAND};
use super::proposal::place::Place;
use super::proposal::slots::{self, Cost, Slot, Values};
use crate::model::{FixKind, Level};
use crate::replay;
use trial::Trial;

/// A place, and what its trials showed.
pub struct Search<'a> {
    pub place: Place<'a>,
    pub slots: Vec<Slot>,
    pub trials: Vec<Trial>,
    /// `None` while it goes on.
    pub end: Option<End>,
}

pub enum End {
    /// This trial holds everywhere, as far as it can be tried; with any reason to doubt it.
    Found(usize, Option<String>),
    /// No value is worth offering.
    Exhausted,
    /// With the reason why it could not go on.
    Stopped(String),
}

pub fn try_all(places: Vec<Place>) -> Vec<Search> {
    let mut searches = Vec::from_iter(places.into_iter().map(|place| Search {
        slots: super::proposal::slots(&place),
        place,
        trials: Vec::new(),
        end: None,
    }));
    replay::work_through(&mut searches, Search::turn, |search| {
        let end = search.advance();
        search.end = end.unwrap_or_else(|why| Some(End::Stopped(why)));
        search.end.is_none().then(|| search.turn())
    });
    searches
}

impl<'a> Search<'a> {
    /// Its priority, lowest first. Every error's most promising fix gets one trial before any gets a second.
    fn turn(&self) -> (Level, bool, bool) {
        let Place {
            kind, cases, spot, ..
        } = &self.place;
        let is_first = |case: &&Case| {
            spot.map_or(
                case.candidates
                    .first()
                    .is_some_and(|first| first.kind == *kind),
                |spot| case.spots[0] == *spot,
            )
        };
        let is_alternative = !cases.iter().any(is_first);
        (
            cases[0].finding.level,
            is_alternative,
            !self.trials.is_empty(),
        )
    }

    fn advance(&mut self) -> Result<Option<End>, String> {
        let runner = self.place.planner.runner;
        let values = slots::next(&self.slots);
        if values.iter().all(Option::is_none) {
            return Ok(Some(End::Exhausted));
        }
        let known = self.trials.iter().position(|trial| trial.values == values);
        let at = known.unwrap_or(self.trials.len());
        if known.is_none() {
            runner.time_left()?;
            let (change, loosens) = (self.place.change(&values)?, self.loosens(&values));
            self.trials.push(Trial::new(values, loosens, change));
        }
        let trial = &self.trials[at];
        let cases = self.cases_of(trial);
        let mut units = self.sure_units(trial, &cases);
        let sure = !units.is_empty();
        if !sure {
            if cases.iter().any(|case| trial.own(case).next().is_none()) {
                return Err(NO_COMMAND.to_owned());
            }
            if let Some(doubt) = reach::doubt(&self.place, trial) {
                return Ok(Some(End::Found(at, Some(doubt))));
            }
            units = reach::further_units(&self.place, trial);
            if units.is_empty() {
                return Ok(Some(End::Found(at, reach::last_doubt(&self.place, trial))));
            }
        }
        // Other files follow only if it holds in the first.
        units.truncate(if trial.units.is_empty() {
            1
        } else {
            replay::workers()
        });
        runner.time_left()?;
        let visited = self.trials[at].visit(&self.place, &units, sure);
        self.learn(at);
        visited.map(|()| None)
    }

    /// For each slot, whether its value is meant to give more registers.
    fn loosens(&self, values: &Values) -> Vec<bool> {
        let loosens = |(slot, value): (&Slot, &Option<u32>)| {
            slot.members.iter().any(|member| {
                value.is_some_and(|value| member.wishes.contains(&value))
                    && self.place.spot.is_none()
                    && self.place.cases[member.case].need.goal.loosens()
            })
        };
        self.slots.iter().zip(values).map(loosens).collect()
    }

    /// The cases that a trial has a value for. Those on which that value has not been tried come first.
    fn cases_of(&self, trial: &Trial) -> Vec<&'a Case<'a>> {
        let mut cases = Vec::new();
        for (slot, value) in self.slots.iter().zip(&trial.values) {
            let Some(value) = *value else { continue };
            let is_known = |at| {
                slot.of(value)
                    .is_some_and(|one| one.results.contains_key(&at))
            };
            cases.extend(
                slot.members
                    .iter()
                    .map(|one| (is_known(one.case), self.place.cases[one.case])),
            );
        }
        cases.sort_by_key(|(is_known, case)| (*is_known, case.need.finding));
        cases.into_iter().map(|(_, case)| case).collect()
    }

    /// The units that the trial must still visit: its findings' own files, and those that share a flag with them.
    fn sure_units(&self, trial: &Trial, cases: &[&Case]) -> Vec<usize> {
        let mut units = Vec::from_iter(cases.iter().map(|case| case.holder));
        if self.place.kind == FixKind::Maxrregcount {
            let all = self.place.planner.runner.units;
            units.extend(trial.units.iter().flat_map(|&unit| all.sharing_flags(unit)));
        }
        trial.unvisited(units)
    }

    fn learn(&mut self, at: usize) {
        let (trial, cases) = (&self.trials[at], &self.place.cases);
        for (nth, (slot, value)) in self.slots.iter_mut().zip(&trial.values).enumerate() {
            let Some(value) = *value else { continue };
            let members =
                Vec::from_iter(slot.members.iter().map(|one| (one.case, cases[one.case])));
            let names = HashSet::<_>::from_iter(members.iter().map(|(_, case)| &case.finding.name));
            let costs = trial.harmed_by(nth).map(|(one, harm)| match harm.spills {
                _ if self.place.spot.is_some() => Cost::Harm,
                Some(bytes) if names.contains(&one.name) && !harm.is_over_budget => {
                    Cost::OwnSpills(bytes)
                }
                Some(bytes) => Cost::UnwelcomeSpills(bytes),
                None => Cost::Harm,
            });
            let refused = trial.refusal.as_ref().map(|_| Cost::Harm);
            let cost = costs.chain(refused).max().unwrap_or(Cost::Nothing);
            let seen = members
                .iter()
                .filter(|(_, case)| trial.own(case).next().is_some());
            let results = seen.map(|(at, case)| (*at, trial.remainder(case).is_none()));
            slot.record(value, at, cost, results);
        }
    }
}
