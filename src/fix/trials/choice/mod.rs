//! Gives each finding its fixes, so that the recommended ones of all findings go together.

mod notes;

use std::collections::{HashMap, HashSet};

use super::proposal::case::Case;
use super::proposal::slots::{Cost, Member, Tried};
use super::search::{End, Search};
use crate::fix::advice::candidate::add_advice;
use crate::fix::advice::goal::Candidate;
use crate::fix::advice::need::Need;
use crate::fix::edit::Setting;
use crate::fix::replay::Tweak;
use crate::fix::side_effects::summary;
use crate::gpu::names::UserCode;
use crate::model::{Finding, Fix, FixKind, FixStatus, Rule};
use crate::source;
use notes::Notes;

/// A fix, and if it may be recommended, its cost.
type Offered = (Fix, Option<Cost>);

/// The findings of these cases, each with its place in the report, as the trials leave them.
pub fn choose(
    needs: &[Need],
    cases: &[Result<Case, String>],
    searches: &[Search],
    findings: &[Finding],
    can_accept: bool,
) -> Vec<(usize, Finding)> {
    let mut searches = Vec::from_iter(searches);
    searches.sort_by_cached_key(|search| (!is_free(search), preference(search.place.kind)));
    let mut claims = Claims::default();
    let mut offers: HashMap<usize, Vec<Offered>> = HashMap::new();
    let mut callees: HashMap<usize, String> = HashMap::new();
    for search in searches {
        let outcome = Outcome::new(search, &mut claims);
        for (nth, slot) in search.slots.iter().enumerate() {
            for member in &slot.members {
                let case = search.cases[member.case];
                offers
                    .entry(case.need.finding)
                    .or_default()
                    .push(outcome.fix(nth, member));
                callees
                    .extend(notes::callees(case, search).map(|advice| (case.need.finding, advice)));
            }
        }
    }
    let concluded = needs.iter().zip(cases).map(|(need, case)| {
        let mut finding = findings[need.finding].clone();
        match case {
            Ok(case) => {
                let offers = offers.remove(&need.finding).unwrap_or_default();
                let callees = callees.remove(&need.finding);
                settle(&mut finding, case, offers, callees, can_accept);
            }
            Err(why) => {
                for fix in &mut finding.fixes {
                    let caution = fix.note.take().unwrap_or_default();
                    fix.note = Some(format!("Not tried: {why}. {caution}"));
                }
            }
        }
        (need.finding, finding)
    });
    concluded.collect()
}

/// Lower for the kinds of fix that affect less.
fn preference(kind: FixKind) -> u8 {
    match kind {
        FixKind::Maxnreg | FixKind::LaunchBounds | FixKind::WavesPerEu => 0,
        FixKind::Maxrregcount | FixKind::WorkgroupLimit => 1,
        FixKind::SmemSpilling => 2,
    }
}

fn is_free(search: &Search) -> bool {
    let Some(End::Found(at, _)) = search.end else {
        return false;
    };
    search.trials[at]
        .compared
        .iter()
        .all(|one| one.harm.is_none())
}

/// The lines and files that already have a fix.
#[derive(Default)]
struct Claims<'a> {
    lines: HashSet<(&'a str, u32)>,
    caps: HashMap<usize, u32>,
}

/// How a search ended, as far as that is the same for all its findings.
struct Outcome<'a> {
    search: &'a Search<'a>,
    notes: Vec<Notes<'a>>,
    directions: String,
    /// Another fix edits the same definition or line.
    is_line_taken: bool,
    /// Another finding's cap for one of its files.
    rival_cap: Option<u32>,
}

impl<'a> Outcome<'a> {
    fn new(search: &'a Search<'a>, claims: &mut Claims<'a>) -> Self {
        let mut outcome = Self {
            search,
            notes: search.trials.iter().map(Notes::new).collect(),
            directions: String::new(),
            is_line_taken: false,
            rival_cap: None,
        };
        let Some(End::Found(at, None)) = search.end else {
            return outcome;
        };
        let (trial, units) = (&search.trials[at], &search.footprint.units);
        match (&trial.change.tweak, search.place.attribute) {
            (Tweak::Edit(edit), Some(attribute)) => {
                let lines = (edit.line..)
                    .take(edit.old.lines().count())
                    .chain([attribute.site.definition.line]);
                let lines = Vec::from_iter(lines.map(|line| (&*edit.path, line)));
                outcome.is_line_taken = lines.iter().any(|line| claims.lines.contains(line));
                claims
                    .lines
                    .extend(lines.into_iter().filter(|_| !outcome.is_line_taken));
            }
            (&Tweak::Cap(cap), _) => {
                let mut taken = units
                    .iter()
                    .filter_map(|unit| claims.caps.get(unit).copied());
                outcome.rival_cap = taken.find(|&other| other != cap);
                if outcome.rival_cap.is_none() {
                    claims.caps.extend(units.iter().map(|&unit| (unit, cap)));
                }
            }
            _ => {}
        }
        outcome.directions = notes::directions(search, trial);
        outcome
    }

    /// The value that the search ended with if that serves the finding, else the best of its own.
    fn fix(&self, nth: usize, member: &Member) -> Offered {
        let (search, slot) = (self.search, &self.search.slots[nth]);
        let result = |tried: &Tried| tried.results.get(&member.case).copied();
        let serves = |tried: &Tried| {
            tried.cost.0.suits(member.rule) && result(tried).is_some_and(|(is_gone, _)| is_gone)
        };
        let last = match &search.end {
            Some(End::Found(at, doubt)) => {
                search.trials[*at].values[nth].map(|value| (*at, value, doubt))
            }
            _ => None,
        };
        if let Some((at, value, doubt)) = last
            && let Some(tried) = slot.of(value).filter(|tried| serves(tried))
        {
            return self.found(nth, member, tried, at, doubt.as_deref());
        }
        let is_telling = |tried: &&Tried| {
            member.wishes.contains(&tried.value)
                && (result(tried).is_some() || tried.cost.0 > Cost::Nothing)
        };
        let Some(tried) = slot
            .tried
            .iter()
            .filter(is_telling)
            .min_by_key(|tried| (!serves(tried), serves(tried).then_some(tried.cost.0)))
        else {
            let why = match &search.end {
                Some(End::Stopped(why)) => why,
                _ => "another value was taken for the same place",
            };
            let note = format!("Not tried: {why}.");
            let fix = self.describe(member, member.wishes[0], None, FixStatus::Untried, note);
            return (fix, None);
        };
        let at = result(tried)
            .filter(|_| tried.cost.0 == Cost::Nothing)
            .map_or(tried.cost.1, |(_, at)| at);
        let (case, notes) = (search.cases[member.case], &self.notes[at]);
        let mut cost = None;
        let (status, note) = match (self.objection(nth, member, tried, at), &search.end) {
            (Some(objection), Some(End::Found(_, None)))
                if serves(tried) && member.rule == Rule::Launch =>
            {
                cost = Some(tried.cost.0);
                let trade_off = notes.trade_off(case, nth);
                (
                    FixStatus::Rejected,
                    format!(
                        "{objection} {trade_off} Another finding's fix is in the same place, so join the two by hand."
                    ),
                )
            }
            (Some(objection), _) if serves(tried) => (
                FixStatus::Rejected,
                format!("{objection} {}", notes.trade_off(case, nth)),
            ),
            (Some(objection), _) => (FixStatus::Rejected, objection),
            (None, Some(End::Stopped(why))) => {
                (FixStatus::Untried, self.unverified(member, at, why))
            }
            (None, _) => (
                FixStatus::Rejected,
                rivalry(last.map(|(_, value, _)| value)),
            ),
        };
        let measured_in = result(tried).map(|(_, at)| at);
        (
            self.describe(member, tried.value, measured_in, status, note),
            cost,
        )
    }

    /// The search's last trial, for a finding that it serves.
    fn found(
        &self,
        nth: usize,
        member: &Member,
        tried: &Tried,
        at: usize,
        doubt: Option<&str>,
    ) -> Offered {
        let (case, notes) = (self.search.cases[member.case], &self.notes[at]);
        let describe = |status, note| self.describe(member, tried.value, Some(at), status, note);
        let unusable = |status, note| (describe(status, note), None);
        let (status, mut note) = match (self.objection(nth, member, tried, at), doubt) {
            _ if self.rival_cap.is_some() => {
                return unusable(FixStatus::Rejected, rivalry(self.rival_cap));
            }
            (None, Some(doubt)) => {
                return unusable(FixStatus::Untried, self.unverified(member, at, doubt));
            }
            (Some(objection), Some(doubt)) => {
                return unusable(
                    FixStatus::Rejected,
                    format!("{objection} Besides, {doubt}."),
                );
            }
            (None, None) => (FixStatus::Verified, notes.approval(case)),
            (Some(objection), None) => (
                FixStatus::Rejected,
                format!("{objection} {}", notes.trade_off(case, nth)),
            ),
        };
        note = format!("{note} {}", self.directions).trim_end().to_owned();
        if self.is_line_taken {
            note +=
                " It is an alternative to the other edit there; the two were not tried together.";
        }
        let change = &notes.trial.change;
        let fix = Fix {
            patch: change.patch.clone(),
            edit: match &change.tweak {
                Tweak::Edit(edit) if !self.is_line_taken => Some(edit.clone()),
                _ => None,
            },
            build_line: self.search.footprint.build_line.clone(),
            ..describe(status, note)
        };
        (fix, (!self.is_line_taken).then_some(tried.cost.0))
    }

    fn objection(&self, nth: usize, member: &Member, tried: &Tried, at: usize) -> Option<String> {
        let candidate = Candidate {
            kind: self.search.place.kind,
            value: tried.value,
        };
        self.notes[at].objection(self.search.cases[member.case], nth, candidate)
    }

    fn unverified(&self, member: &Member, at: usize, why: &str) -> String {
        let own = self.notes[at]
            .trial
            .own(self.search.cases[member.case])
            .next();
        let learnt = own.map(|one| {
            format!(
                " In its own file the finding is gone, with {}.",
                summary(&one.touched.trial, &one.touched.arch)
            )
        });
        format!("Not verified: {why}.{}", learnt.unwrap_or_default())
    }

    /// `trial` is the one that measured the kernel with this value.
    fn describe(
        &self,
        member: &Member,
        value: u32,
        trial: Option<usize>,
        status: FixStatus,
        note: String,
    ) -> Fix {
        let (place, case) = (&self.search.place, self.search.cases[member.case]);
        let trial = trial.map(|at| self.notes[at].trial);
        let kind = place.kind;
        let mut fix = (case.offer()).fix(Candidate { kind, value }, &case.finding.name);
        let narrowed = || {
            trial.filter(|trial| matches!(trial.change.setting, Setting::Each(_)))?;
            place.attribute?.text(&Setting::Each(vec![(
                place.condition(&case.finding.name)?,
                value,
            )]))
        };
        fix.text = narrowed().unwrap_or(fix.text);
        fix.result = trial.and_then(|trial| Some(trial.own(case).next()?.touched.result()));
        Fix {
            status,
            note: Some(note),
            ..fix
        }
    }
}

fn rivalry(other: Option<u32>) -> String {
    let other = other.map_or("another value".to_owned(), |value| {
        format!("the value {value}")
    });
    format!("It works alone, but another finding needs {other} in the same place.")
}

fn settle(
    finding: &mut Finding,
    case: &Case,
    mut offers: Vec<Offered>,
    callees: Option<String>,
    can_accept: bool,
) {
    // The compiled file tells which of several definitions of one name is the kernel's. A launcher's kernel stays at
    // the user's code, though its fix edits the launcher.
    if UserCode::of(&finding.name).is_none() {
        finding.location = source::location(finding, &case.sites).or(finding.location.take());
    }
    case.offer().suggest(case.need, finding);
    offers.sort_by_key(|(fix, cost)| (cost.is_none(), *cost, fix.status, preference(fix.kind)));
    if let Some((best, Some(_))) = offers.first_mut() {
        best.recommended = true;
    }
    finding.fixes = offers.into_iter().map(|(fix, _)| fix).collect();
    // A harmful fix is not made easy to apply.
    for fix in finding.fixes.iter_mut().filter(|fix| !fix.is_offered()) {
        (fix.edit, fix.patch, fix.build_line) = (None, None, None);
    }
    if let Some(callees) = callees {
        add_advice(finding, &callees);
    }
    if finding.fixes.is_empty() || finding.fixes.iter().any(Fix::is_offered) {
        return;
    }
    let earlier = finding
        .advice
        .replace("Every fix that was tried is rejected.".to_owned());
    // A new baseline ends no finding about a budget, and makes no kernel launch.
    let way_out = match (finding.rule, can_accept) {
        (Rule::Launch, _) => None,
        (Rule::Budget, _) => Some("If the cost is intended, raise the policy's limit."),
        (_, false) => (finding.waiver.as_ref()).map(|_| "If the cost is intended, waive it."),
        (_, true) => Some("If the cost is intended, accept it with `regguard update`."),
    };
    for sentence in earlier.as_deref().into_iter().chain(way_out) {
        add_advice(finding, sentence);
    }
}
