//! Advice for Triton's kernels, whose register limit is the compile option `maxnreg`.

use super::candidate;
use super::goal::{Candidate, Goal};
use crate::gpu::{Pin, names};
use crate::model::{BlockOrigin, Finding, FixKind};

const SMALLER: &str = "give each thread less to hold, with smaller blocks or a higher `num_warps`";
const UNTRIED: &str = "Not tried. Give it in this configuration's `triton.Config`, or at the launch, and check \
    again: ptxas may refuse it, or spill, which can cost more than it gains.";

/// Gives the finding a `maxnreg` fix or advice. Returns whether the kernel is Triton's.
pub fn suggest(finding: &mut Finding, goal: Goal) -> bool {
    let origin = finding.launch.as_ref().map(|launch| launch.origin);
    if origin != Some(BlockOrigin::Triton) && !names::is_specialisation(&finding.name) {
        return false;
    }
    // Only the back end for NVIDIA has the option.
    let has_pin = candidate::pin(finding) == Pin::Registers;
    // With no limit at all, ptxas may fall to a low count and spill.
    let has_value = has_pin && (!goal.loosens() || candidate::fallen_from(finding).is_some());
    match goal {
        Goal::Tighten(value, _) | Goal::Loosen(value, _) if has_value => {
            let (kind, text) = (FixKind::Maxnreg, format!("maxnreg={value}"));
            finding.fixes = vec![Candidate { kind, value }.untried(text, UNTRIED.to_owned())];
        }
        Goal::Loosen(..) if has_pin => {
            finding.advice = Some(format!(
                "It needs more registers: raise any `maxnreg` that it has, or {SMALLER}."
            ));
        }
        _ => finding.advice = Some(format!("To need fewer registers, {SMALLER}.")),
    }
    true
}
