//! What times change about a fix: it is recommended only if it helps, and slows nothing else.

use super::ratio::{self, Doubt};
use super::{Doubts, Side, is_about_speed};
use crate::gpu::names;
use crate::model::{Finding, Fix, FixKind, FixStatus, Function, Report, Timed};

const NONE_HELPS: &str =
    "No fix that was timed helps without harm: look at what the change added to the kernel.";

/// Judges fixes by the times of the `fixed` build, which has them applied, against the `new` build's. Each
/// item of `fixes` is an index into the report's findings, and one into that finding's fixes.
pub fn judge_fix(report: &mut Report, fixes: &[(usize, usize)], new: Side, fixed: Side) {
    let timed = |row: &Function| ratio::compare(new.runs(row)?, fixed.runs(row)?);
    let mut slowed = Vec::from_iter(
        fixed
            .measurement
            .kernels
            .iter()
            .filter_map(|row| Some((row, timed(row).ok().filter(|timed| timed.is_slower())?))),
    );
    slowed.sort_by_key(|(_, timed)| std::cmp::Reverse(timed.lost()));
    let mut doubts = Doubts::default();
    for &(at, nth) in fixes {
        let finding = &mut report.findings[at];
        let fix = &finding.fixes[nth];
        let is_predicted = |row: &Function| {
            fix.result
                .is_some_and(|result| result.figures.agrees_with(&row.figures))
        };
        let row = fixed
            .row(&finding.name, &finding.arch)
            .and_then(|row| is_predicted(row).then_some(row).ok_or(Doubt::OtherCode));
        let own = row.and_then(timed).and_then(|timed| {
            (timed.is_faster() || timed.is_no_faster())
                .then_some(timed)
                .ok_or(Doubt::Noise)
        });
        // The scratch build gave a flag to every file, and the fix gives it to one.
        let is_reached = |other: &Function, own: &Function| {
            fix.kind != FixKind::Maxrregcount
                || (own.file().zip(other.file())).is_none_or(|(own, other)| own == other)
        };
        let victim = slowed.iter().find(|(other, _)| {
            row.is_ok_and(|own| other.name != own.name && is_reached(other, own))
        });
        let harm = victim.map(|(other, timed)| {
            format!(
                "{} takes {} times as long",
                names::headline(&other.name),
                timed.ratio
            )
        });
        if let Err(doubt) = own {
            doubts.add(doubt, finding);
        }
        settle(finding, nth, own.ok(), harm);
    }
    doubts.report("A fix was not timed", report);
}

/// A fix for a launch or a budget is not there to gain time, and only gets its ratio.
fn settle(finding: &mut Finding, nth: usize, own: Option<Timed>, harm: Option<String>) {
    let is_for_speed = is_about_speed(finding);
    let has_recommended = finding.fixes.iter().any(|fix| fix.recommended);
    let fix = &mut finding.fixes[nth];
    fix.time_ratio = own.map(|timed| timed.ratio);
    let facts = own
        .map(|timed| format!("the kernel takes {} times as long", timed.ratio))
        .into_iter()
        .chain(harm.clone());
    let Some(facts) = facts.reduce(|own, other| format!("{own}, and {other}")) else {
        return;
    };
    let earlier = fix.note.take().unwrap_or_default();
    fix.note = Some(
        match (is_for_speed, harm, own.is_some_and(Timed::is_faster)) {
            (false, ..) => format!("Timed: with it {facts}. {earlier}"),
            (_, Some(_), _) => {
                fix.status = FixStatus::Rejected;
                withdraw(fix);
                format!("Timed: with it {facts}.")
            }
            (_, None, false) => {
                withdraw(fix);
                format!("Timed: with it {facts}, so it does not help. {earlier}")
            }
            (_, None, true) => {
                // An alternative to another edit has none of its own.
                fix.recommended |= !has_recommended
                    && fix.status == FixStatus::Verified
                    && fix.edit.is_some() == fix.patch.is_some();
                format!("Timed: with it {facts}. {earlier}")
            }
        },
    );
    if is_for_speed && !finding.fixes.iter().any(Fix::is_offered) {
        finding.advice = Some(NONE_HELPS.to_owned());
    }
}

fn withdraw(fix: &mut Fix) {
    (fix.recommended, fix.edit, fix.patch, fix.build_line) = (false, None, None, None);
}
