//! Tries fixes before they are recommended.
//!
//! For `gemm` in gemm.cu, which went from 56 to 72 registers:
//!
//! 1. `case` finds the command that compiled gemm.cu.
//! 2. There is a `search` for each `place` where a fix could go: `gemm`'s `__maxnreg__`, and
//!    gemm.cu's `-maxrregcount`. All the findings of a place share it.
//! 3. `slots` picks the value to try next, here 56.
//! 4. A `trial` compiles gemm.cu with it and, beside that, as it is. This control must give 72
//!    again, and each kernel of the two is compared.
//! 5. While the fix holds, `reach` names the other files that it touches, and at last whatever
//!    it touches that no trial has seen.
//! 6. `verdict` gives each finding its fixes, and recommends one.

mod case;
mod notes;
mod place;
mod planner;
mod portability;
mod reach;
mod search;
mod slots;
mod trial;
mod verdict;

use std::collections::HashMap;

use super::JudgedRun;
use super::advice::need::Need;
use super::replay::{self, Runner};
use crate::model::{Finding, FixKind};
use case::Case;
use planner::Planner;
use search::Search;

pub use case::holder;

/// The findings of `needs` with tried fixes, each with its place in the report. Whatever goes wrong
/// becomes the reason why a fix stays untried.
pub fn try_fixes(
    run: JudgedRun,
    runner: &Runner,
    findings: &[Finding],
    needs: &[Need],
    can_accept: bool,
) -> Vec<(usize, Finding)> {
    let planner = Planner::new(run, runner, findings);
    let cases = replay::parallel_map(needs, |need| Case::of(need, &planner));
    let mut searches = searches(cases.iter().flatten(), &planner);
    replay::work_through(&mut searches, Search::turn, |search| {
        search.step().then(|| search.turn())
    });
    verdict::conclude(needs, &cases, &searches, findings, can_accept)
}

/// One for each place, in the order of the worst finding there.
fn searches<'a>(
    cases: impl Iterator<Item = &'a Case<'a>>,
    planner: &'a Planner<'a>,
) -> Vec<Search<'a>> {
    let mut groups: Vec<(FixKind, Vec<&Case>)> = Vec::new();
    let mut places = HashMap::new();
    for case in cases {
        for kind in case.kinds() {
            let place = match case.offer().attribute(kind) {
                Some(attribute) => (
                    Some(&attribute.site.path),
                    attribute.site.definition.name_start,
                ),
                None => (
                    None,
                    planner
                        .runner
                        .units
                        .sharing_flags(case.holder)
                        .pop_first()
                        .unwrap_or(0),
                ),
            };
            let at = *places.entry((kind, place)).or_insert(groups.len());
            if at == groups.len() {
                groups.push((kind, Vec::new()));
            }
            groups[at].1.push(case);
        }
    }
    groups
        .into_iter()
        .map(|(kind, cases)| Search::new(kind, cases, planner))
        .collect()
}
