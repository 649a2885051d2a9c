//! Chooses the fixes to show, so that those of different findings go together.

use std::collections::HashMap;

use super::plan::{Case, Planner};
use super::runner::Runner;
use super::trial::{Plan, Proposal, Trial, not_tried};
use crate::fix::advice::need::Need;
use crate::model::{Finding, Fix, FixKind, FixStatus, Rule};
use crate::source;
use crate::target::names::UserCode;

pub fn is_mended(case: &Case, planner: &Planner, runner: &Runner) -> bool {
    plans(case).any(|plan| Trial::new(plan, planner, runner).mends(case))
}

fn plans(case: &Case) -> impl Iterator<Item = &Plan> {
    case.proposals.iter().flat_map(|proposal| &proposal.plan)
}

/// The findings of these cases, each with its place in the report, as the trials leave them.
pub fn conclude(
    cases: &[(&Need, Result<Case, String>)],
    planner: &Planner,
    runner: &Runner,
    accept: Option<&str>,
) -> Vec<(usize, Finding)> {
    let ready = Vec::from_iter(cases.iter().flat_map(|(_, case)| case));
    let mut trials: Vec<Trial> = Vec::new();
    for plan in ready.iter().flat_map(|case| plans(case)) {
        if trials.iter().all(|trial| trial.plan != plan) {
            trials.push(Trial::new(plan, planner, runner));
        }
    }
    let chosen = choose(&trials, &ready);
    let concluded = cases.iter().map(|(need, case)| {
        let mut finding = planner.findings[need.finding].clone();
        match case {
            Ok(case) => settle(&mut finding, case, &trials, &chosen, accept),
            Err(why) => finding.fixes.iter_mut().for_each(|fix| explain(fix, why)),
        }
        (need.finding, finding)
    });
    concluded.collect()
}

/// A file takes one cap and a definition one attribute: for each, the value that mends the most.
fn choose<'t>(trials: &'t [Trial<'t>], cases: &[&Case]) -> Vec<&'t Trial<'t>> {
    let mended = |trial: &Trial| cases.iter().filter(|case| trial.mends(case)).count();
    let mut ranked = Vec::from_iter(trials.iter().map(|trial| (mended(trial), trial)));
    ranked.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
    let mut chosen: Vec<&Trial> = Vec::new();
    for (count, trial) in ranked {
        if count > 0 && chosen.iter().all(|other| !conflict(other.plan, trial.plan)) {
            chosen.push(trial);
        }
    }
    chosen
}

fn conflict(a: &Plan, b: &Plan) -> bool {
    a.overlaps(b) && a.candidate != b.candidate
}

fn settle(
    finding: &mut Finding,
    case: &Case,
    trials: &[Trial],
    chosen: &[&Trial],
    accept: Option<&str>,
) {
    // The controls show which of several namesakes it is.
    // A launcher's kernel is shown at the user's code, though its fix edits the launcher.
    if UserCode::of(&finding.name).is_none() {
        finding.location = source::location(finding, &case.sites).or(finding.location.take());
    }
    case.offer().suggest(&case.need, finding);
    let mut best: HashMap<FixKind, Fix> = HashMap::new();
    for Proposal { candidate, plan } in &case.proposals {
        let trial = |plan| trials.iter().find(|trial| trial.plan == plan);
        let fix = match plan.as_ref().map(trial) {
            Ok(Some(trial)) => tried(trial, case, chosen),
            Ok(None) => continue,
            Err(why) => {
                let mut fix = case.offer().fix(*candidate);
                explain(&mut fix, why);
                fix
            }
        };
        if best
            .get(&fix.kind)
            .is_none_or(|known| fix.status < known.status)
        {
            best.insert(fix.kind, fix);
        }
    }
    finding.fixes = best.into_values().collect();
    finding
        .fixes
        .sort_by_key(|fix| (fix.status, fix.kind == FixKind::Maxrregcount));
    if finding
        .fixes
        .first()
        .is_some_and(|fix| fix.status == FixStatus::Rejected)
    {
        // A new baseline does not end a finding about a budget.
        let way_out = match accept.filter(|_| finding.rule != Rule::Budget) {
            Some(command) => format!("accept it: {command}"),
            None => "raise the policy's limit.".to_owned(),
        };
        let earlier = finding.advice.take().map(|advice| advice + " ");
        finding.advice = Some(format!(
            "Every fix that was tried is rejected. {}If the cost is intended, {way_out}",
            earlier.unwrap_or_default()
        ));
    }
}

/// The chosen value for this flag or attribute if it mends the case, else the case's own.
fn tried(own: &Trial, case: &Case, chosen: &[&Trial]) -> Fix {
    let mut rivals = chosen.iter().filter(|trial| trial.plan.overlaps(own.plan));
    if let Some(shared) = rivals.clone().find(|trial| trial.mends(case)) {
        return shared.fix(case);
    }
    let mut fix = own.fix(case);
    if let Some(rival) = rivals.find(|rival| own.mends(case) && conflict(rival.plan, own.plan)) {
        fix.status = FixStatus::Rejected;
        (fix.edit, fix.patch, fix.build_line) = (None, None, None);
        fix.note = Some(format!(
            "It works alone, but another finding needs the value {} in the same place.",
            rival.plan.candidate.value
        ));
    }
    fix
}

/// Puts the reason why a fix stays untried before its note.
fn explain(fix: &mut Fix, why: &str) {
    let notes = [Some(not_tried(why)), fix.note.take()];
    fix.note = Some(Vec::from_iter(notes.into_iter().flatten()).join(" "));
}
