//! Tries a proposal's values, a compile or a few at a time.

pub mod footprint;
mod reach;
pub mod trial;

use std::collections::{HashMap, HashSet};

use super::planner::Planner;
use super::proposal::Proposal;
use super::proposal::case::{Case, NO_COMMAND};
use super::proposal::place::Place;
use super::proposal::slots::{self, Cost, Slot};
use crate::fix::replay;
use crate::model::{FixKind, Level};
use footprint::{Callees, Footprint};
use reach::Reach;
use trial::{Judge, Trial};

/// A proposal, and what its trials showed.
pub struct Search<'a> {
    pub place: Place<'a>,
    pub cases: Vec<&'a Case<'a>>,
    pub slots: Vec<Slot>,
    pub trials: Vec<Trial>,
    /// `None` while it goes on.
    pub end: Option<End>,
    /// That of the trial that was found, if nothing is in doubt.
    pub footprint: Footprint,
    /// By a finding's place in the report.
    pub callees: HashMap<usize, Callees>,
}

pub enum End {
    /// This trial holds everywhere, as far as it can be tried; with any reason to doubt it.
    Found(usize, Option<String>),
    /// No value is worth offering.
    Exhausted,
    /// With the reason why it could not go on.
    Stopped(String),
}

pub fn try_all<'a>(proposals: Vec<Proposal<'a>>, planner: &Planner) -> Vec<Search<'a>> {
    let start = |Proposal {
                     place,
                     cases,
                     slots,
                 }| {
        let (trials, end, footprint, callees) = Default::default();
        Search {
            place,
            cases,
            slots,
            trials,
            end,
            footprint,
            callees,
        }
    };
    let mut searches = Vec::from_iter(proposals.into_iter().map(start));
    replay::work_through(&mut searches, Search::turn, |search| {
        let end = search.advance(planner);
        search.end = end.unwrap_or_else(|why| Some(End::Stopped(why)));
        search.end.is_none().then(|| search.turn())
    });
    for search in &mut searches {
        if let Some(End::Found(at, None)) = search.end {
            search.footprint = Footprint::of(search.reach(&search.trials[at], planner));
        }
        let is_tried = |case: &&&Case| search.trials.iter().any(|one| one.has_visited(case.holder));
        let callees = |case: &&Case| Some((case.need.finding, Callees::of(case, planner.runner)?));
        search
            .callees
            .extend(search.cases.iter().filter(is_tried).filter_map(callees));
    }
    searches
}

impl<'a> Search<'a> {
    /// Its priority, lowest first. Every error's most promising fix gets one trial before any gets a second.
    fn turn(&self) -> (Level, bool, bool) {
        let is_first = |case: &&Case| case.candidates[0].kind == self.place.kind;
        let is_alternative = !self.cases.iter().any(is_first);
        (
            self.cases[0].finding.level,
            is_alternative,
            !self.trials.is_empty(),
        )
    }

    fn reach<'s>(&'s self, trial: &'s Trial, planner: &'s Planner) -> Reach<'s> {
        Reach {
            place: &self.place,
            trial,
            cases: &self.cases,
            planner,
        }
    }

    fn advance(&mut self, planner: &Planner) -> Result<Option<End>, String> {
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
            planner.runner.time_left()?;
            let change = self.place.change(&values, planner)?;
            self.trials.push(Trial::new(values, change));
        }
        let trial = &self.trials[at];
        let reach = self.reach(trial, planner);
        let (mut units, sure) = match self.sure_units(trial, planner) {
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
        planner.runner.time_left()?;
        let loosens = Vec::from_iter(self.slots.iter().zip(&trial.values).map(|(slot, value)| {
            let mut wishing = slot
                .members
                .iter()
                .filter(|member| value.is_some_and(|value| member.wishes.contains(&value)));
            wishing.any(|member| self.cases[member.case].need.goal.loosens())
        }));
        let judge = Judge {
            place: &self.place,
            planner,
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
    fn sure_units(&self, trial: &Trial, planner: &Planner) -> Vec<usize> {
        let mut cases = Vec::from_iter(self.cases_of(trial));
        cases.sort_by_key(|(is_known, case)| (*is_known, case.need.finding));
        let mut units = Vec::from_iter(cases.iter().map(|(_, case)| case.holder));
        if self.place.kind == FixKind::Maxrregcount {
            let (runner, tried) = (planner.runner, trial.units.iter());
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
