//! Tries fixes before they are recommended.
//!
//! For `gemm` in gemm.cu, which went from 56 to 72 registers:
//!
//! 1. `proposal` finds the command that compiled gemm.cu, each place where a fix could go, and the
//!    values for it: 56, as `gemm`'s `__maxnreg__` and as gemm.cu's `-maxrregcount`. All the
//!    findings of a place share one search.
//! 2. `search` compiles gemm.cu with a value and, beside that, as it is. This control must give 72
//!    again, and each kernel of the two is compared. While the fix holds, it goes on to the other
//!    files that the fix touches, and at last names whatever no trial has seen.
//! 3. `choice` gives each finding its fixes, and recommends one.

mod choice;
mod planner;
mod portability;
mod proposal;
mod search;
mod unbuilt;

use super::JudgedRun;
use super::advice::need::Need;
use crate::model::Report;
use crate::replay::{self, Runner};
use planner::Planner;
use proposal::case::Case;

pub use proposal::case::holder;

/// Gives the findings of `needs` their tried fixes. Whatever goes wrong becomes the reason why a fix stays untried.
pub fn try_fixes(run: JudgedRun, runner: &Runner, needs: &[Need], report: &mut Report) {
    let findings = report.findings.clone();
    let planner = Planner::new(run, runner, &findings);
    let cases = replay::parallel_map(needs, |need| Case::of(need, &planner));
    let searches = search::try_all(proposal::places(cases.iter().flatten(), &planner));
    choice::choose(needs, &cases, &searches, report);
}
