//! Gives each finding its fixes, so that the recommended ones of all findings go together.

mod notes;

use std::collections::{BTreeSet, HashMap, HashSet};

use super::proposal::case::Case;
use super::proposal::slots::{Cost, Member, Tried};
use super::search::trial::Trial;
use super::search::{End, Search};
use crate::fix::advice::candidate::add_advice;
use crate::fix::advice::goal::Candidate;
use crate::fix::advice::need::{Need, for_largest_block};
use crate::fix::edit::Setting;
use crate::fix::{Variant, build_line};
use crate::gpu::names::UserCode;
use crate::model::{Finding, Fix, FixKind, FixStatus, Measurement, Report, Rule};
use crate::replay::Tweak;
use crate::source;

/// A fix, and if it may be recommended, its cost.
type Offered = (Fix, Option<Cost>);

/// `cases` goes with `needs`.
pub fn choose(
    needs: &[Need],
    cases: &[Result<Case, String>],
    searches: &[Search],
    report: &mut Report,
) {
    let (findings, can_accept) = (&mut report.findings, report.accept.is_some());
    let mut searches = Vec::from_iter(searches);
    searches.retain(|search| search.place.spot.is_none() || settles_its_files(search, cases));
    searches.sort_by_key(|search| (!is_free(search), preference(search.place.kind)));
    let mut claims = Claims::default();
    let mut offers: HashMap<usize, Vec<Offered>> = HashMap::new();
    let mut callees = HashMap::new();
    for search in searches {
        let outcome = Outcome::new(search, &mut claims);
        for (nth, slot) in search.slots.iter().enumerate() {
            for member in &slot.members {
                let case = search.place.cases[member.case];
                let at = case.need.finding;
                offers.entry(at).or_default().push(outcome.fix(nth, member));
                if search.trials.iter().any(|one| one.has_visited(case.holder)) {
                    callees.insert(at, notes::callees(case, search.place.planner.runner));
                }
            }
        }
    }
    for (&Need { finding: at, .. }, case) in needs.iter().zip(cases) {
        match case {
            Ok(case) => {
                let offers = offers.remove(&at).unwrap_or_default();
                let callees = callees.remove(&at).flatten();
                settle(&mut findings[at], case, offers, callees, can_accept);
            }
            Err(why) => {
                for fix in &mut findings[at].fixes {
                    let caution = fix.note.take().unwrap_or_default();
                    fix.note = Some(format!("Not tried: {why}. {caution}"));
                }
            }
        }
    }
}

/// Lower for the better kinds of fix: one at the cause, then those that affect less.
fn preference(kind: FixKind) -> u8 {
    match kind {
        FixKind::Unroll | FixKind::Removal => 0,
        FixKind::Noinline => 1,
        FixKind::LaunchBounds | FixKind::WavesPerEu => 2,
        FixKind::Maxnreg => 3,
        FixKind::Maxrregcount | FixKind::WorkgroupLimit => 4,
        FixKind::SmemSpilling => 5,
    }
}

/// Whether an edit at a cause holds, and leaves no finding in its files to a fix that was tried without it.
fn settles_its_files(search: &Search, cases: &[Result<Case, String>]) -> bool {
    let Some(End::Found(at, None)) = search.end else {
        return false;
    };
    let trial = &search.trials[at];
    let mut inside = cases
        .iter()
        .flatten()
        .filter(|case| trial.units.contains(&case.holder));
    inside.all(|case| {
        search
            .place
            .cases
            .iter()
            .any(|own| std::ptr::eq(*own, case))
            && trial.remainder(case).is_none()
    })
}

fn is_free(search: &Search) -> bool {
    matches!(search.end, Some(End::Found(at, _)) if search.trials[at].is_harmless())
}

/// The lines and files that already have a fix.
#[derive(Default)]
struct Claims<'a> {
    lines: HashSet<(&'a str, u32)>,
    caps: HashMap<usize, u32>,
    /// Those whose code an edit changes.
    units: HashSet<usize>,
}

/// How a search ended, as far as that is the same for all its findings.
struct Outcome<'a> {
    search: &'a Search<'a>,
    directions: String,
    build_line: Option<String>,
    /// Another fix edits the same definition or line.
    is_line_taken: bool,
    /// Another finding's cap for one of its files.
    rival_cap: Option<u32>,
}

impl<'a> Outcome<'a> {
    fn new(search: &'a Search<'a>, claims: &mut Claims<'a>) -> Self {
        let mut outcome = Self {
            search,
            directions: String::new(),
            build_line: None,
            is_line_taken: false,
            rival_cap: None,
        };
        let Some(End::Found(at, None)) = search.end else {
            return outcome;
        };
        let (place, trial) = (&search.place, &search.trials[at]);
        let runner = place.planner.runner;
        let variants = touched_variants(trial, place.planner.run.variants);
        let mut flagged = Vec::new();
        match (&trial.change.tweak, place.attribute) {
            (Tweak::Edit(edit), Some(attribute)) => {
                let lines = (edit.line..)
                    .take(edit.old.lines().count())
                    .chain([attribute.site.definition.line]);
                let lines = Vec::from_iter(lines.map(|line| (&*edit.path, line)));
                outcome.is_line_taken = lines.iter().any(|line| claims.lines.contains(line));
                if !outcome.is_line_taken {
                    claims.lines.extend(lines);
                }
            }
            (Tweak::Edit(_), None) => {
                outcome.is_line_taken = trial.units.iter().any(|unit| claims.units.contains(unit));
                claims
                    .units
                    .extend(trial.units.iter().filter(|_| !outcome.is_line_taken));
            }
            (&Tweak::Cap(cap), _) => {
                let units = trial.units.iter().flat_map(|&at| runner.with_callees(at));
                let units = BTreeSet::from_iter(units);
                let taken = units.iter().filter_map(|unit| claims.caps.get(unit));
                outcome.rival_cap = taken.copied().find(|&other| other != cap);
                if outcome.rival_cap.is_none() {
                    claims.caps.extend(units.iter().map(|&unit| (unit, cap)));
                }
                flagged.extend(units.iter().map(|&at| &runner.units[at]));
                // The line would hold for every variant.
                if variants.is_empty() {
                    outcome.build_line = build_line::for_all(&flagged, cap);
                }
            }
            _ => {}
        }
        outcome.directions = notes::directions(place, trial, &flagged, &variants);
        outcome
    }

    /// The value that the search ended with if that serves the finding, else the best of its own.
    fn fix(&self, nth: usize, member: &Member) -> Offered {
        let (search, slot) = (self.search, &self.search.slots[nth]);
        let case = search.place.cases[member.case];
        let measured_in = |tried: &Tried| tried.results.get(&member.case).map(|(_, at)| *at);
        let serves = |tried: &Tried| measured_in(tried).is_some() && tried.serves(member);
        let mut last_value = None;
        if let Some(End::Found(at, doubt)) = &search.end {
            let trial = &search.trials[*at];
            last_value = trial.values[nth];
            let last = last_value.and_then(|value| slot.of(value));
            if let Some(tried) = last.filter(|tried| serves(tried)) {
                return self.found(nth, case, tried, trial, doubt.as_deref());
            }
        }
        let is_telling = |tried: &&Tried| {
            member.wishes.contains(&tried.value)
                && (measured_in(tried).is_some() || !tried.is_free())
        };
        let rank = |tried: &&Tried| {
            (
                !serves(tried),
                (serves(tried)
                    || case.finding.evidence.is_cooperative
                    || for_largest_block(case.finding).is_some())
                .then_some(tried.cost.0),
            )
        };
        let Some(tried) = slot.tried.iter().filter(is_telling).min_by_key(rank) else {
            let why = match &search.end {
                Some(End::Stopped(why)) => why,
                _ => "another value was taken for the same place",
            };
            let note = format!("Not tried: {why}.");
            let fix = self.describe(case, member.wishes[0], None, FixStatus::Untried, note);
            return (fix, None);
        };
        let at = measured_in(tried).filter(|_| tried.is_free());
        let trial = &search.trials[at.unwrap_or(tried.cost.1)];
        let objection = notes::objection(trial, case, nth, self.candidate(tried.value));
        let (mut status, mut cost) = (FixStatus::Rejected, None);
        let note = match (objection, &search.end) {
            (Some(objection), end) if serves(tried) => {
                let mut note = format!("{objection} {}", notes::trade_off(trial, case, nth));
                if member.rule == Rule::Launch && matches!(end, Some(End::Found(_, None))) {
                    cost = Some(tried.cost.0);
                    note += " Another finding's fix is in the same place, so join the two by hand.";
                }
                note
            }
            (Some(objection), _) => objection,
            (None, Some(End::Stopped(why))) => {
                status = FixStatus::Untried;
                notes::unverified(trial, case, why)
            }
            (None, _) => rivalry(last_value),
        };
        let trial = measured_in(tried).map(|at| &search.trials[at]);
        (self.describe(case, tried.value, trial, status, note), cost)
    }

    /// The search's last trial, for a finding that it serves.
    fn found(
        &self,
        nth: usize,
        case: &Case,
        tried: &Tried,
        trial: &Trial,
        doubt: Option<&str>,
    ) -> Offered {
        let describe = |status, note| self.describe(case, tried.value, Some(trial), status, note);
        let rejected = |note| (describe(FixStatus::Rejected, note), None);
        let objection = notes::objection(trial, case, nth, self.candidate(tried.value));
        let (status, mut note) = match (objection, doubt) {
            _ if self.rival_cap.is_some() => return rejected(rivalry(self.rival_cap)),
            (None, Some(doubt)) => {
                let note = notes::unverified(trial, case, doubt);
                return (describe(FixStatus::Untried, note), None);
            }
            (Some(objection), Some(doubt)) => {
                return rejected(format!("{objection} Besides, {doubt}."));
            }
            (None, None) => (FixStatus::Verified, notes::approval(trial, case)),
            (Some(objection), None) => (
                FixStatus::Rejected,
                format!("{objection} {}", notes::trade_off(trial, case, nth)),
            ),
        };
        note = format!("{note} {}", self.directions).trim_end().to_owned();
        if self.is_line_taken {
            note +=
                " It is an alternative to the other edit there; the two were not tried together.";
        }
        let fix = Fix {
            patch: trial.change.patch.clone(),
            edit: match &trial.change.tweak {
                Tweak::Edit(edit) if !self.is_line_taken => Some(edit.clone()),
                _ => None,
            },
            build_line: self.build_line.clone(),
            ..describe(status, note)
        };
        (fix, (!self.is_line_taken).then_some(tried.cost.0))
    }

    fn candidate(&self, value: u32) -> Candidate {
        let kind = self.search.place.kind;
        Candidate { kind, value }
    }

    /// `trial` is the one that measured the kernel with this value.
    fn describe(
        &self,
        case: &Case,
        value: u32,
        trial: Option<&Trial>,
        status: FixStatus,
        note: String,
    ) -> Fix {
        let (place, name) = (&self.search.place, &case.finding.name);
        let narrowed = || {
            trial.filter(|trial| matches!(trial.change.setting, Setting::Each(_)))?;
            let own = Setting::Each(vec![(place.condition(name)?, value)]);
            place.attribute?.text(&own)
        };
        let candidate = self.candidate(value);
        let text = place
            .spot
            .map(|spot| spot.text(value))
            .or_else(narrowed)
            .unwrap_or_else(|| case.offer.text(candidate, name));
        Fix {
            status,
            result: trial.and_then(|trial| Some(trial.own(case).next()?.touched.result())),
            ..candidate.untried(text, note)
        }
    }
}

/// The other variants that build a kernel which the fix touches.
fn touched_variants<'a>(trial: &Trial, variants: &'a [Variant]) -> Vec<&'a str> {
    let has_one = |all: &Measurement| {
        trial
            .names()
            .any(|name| !all.kernels_named(name).is_empty())
    };
    let touched = (variants.iter()).filter(|variant| variant.baseline.as_ref().is_none_or(has_one));
    touched.map(|variant| &*variant.name).collect()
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
    case.offer.suggest(case.need, finding);
    offers.sort_by_key(|(fix, cost)| (cost.is_none(), *cost, fix.status, preference(fix.kind)));
    if let Some((best, Some(_))) = offers.first_mut() {
        best.recommended = true;
    }
    finding.fixes = offers.into_iter().map(|(fix, _)| fix).collect();
    // Two edits for one finding were not tried together.
    for fix in finding
        .fixes
        .iter_mut()
        .filter(|fix| fix.edit.is_some())
        .skip(1)
    {
        fix.edit = None;
    }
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
        _ if finding.evidence.is_cooperative => {
            Some("Accept it only if its grid still fits on the GPU at once.")
        }
        (_, false) => (finding.waiver.as_ref()).map(|_| "If the cost is intended, waive it."),
        (_, true) => Some("If the cost is intended, accept it with `regguard update`."),
    };
    for sentence in earlier.as_deref().into_iter().chain(way_out) {
        add_advice(finding, sentence);
    }
}
