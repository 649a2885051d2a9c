//! Fixes for GPUs whose compiler is asked for an occupancy, and picks the register count itself.

use super::goal::{Candidate, Goal};
use crate::gpu;
use crate::model::{Effect, Finding, FixKind};
use crate::source::{LimitKind, Site};

const FEWER_VALUES: &str = "keep fewer values live, for example by unrolling less";

/// How the definition asks for waves today, if it does.
fn written(site: &Site) -> Option<FixKind> {
    let bounds = site
        .limit(LimitKind::LaunchBounds)
        .filter(|limit| limit.arguments.len() > 1);
    let attribute = site
        .limit(LimitKind::WavesPerEu)
        .map(|_| FixKind::WavesPerEu);
    attribute.or(bounds.map(|_| FixKind::LaunchBounds))
}

/// The block size, where it is known to be below the limit that the kernel was compiled for.
fn smaller_block(finding: &Finding) -> Option<u32> {
    let after = finding.after?;
    after
        .block_size
        .filter(|&size| Some(size) < after.figures.launch_bound)
}

/// `may_be_cuda` says that nvcc may compile the same source. It reads the second argument of `__launch_bounds__` as
/// blocks per SM, where AMD's compiler reads waves per SIMD.
pub fn candidates(
    goal: Goal,
    attempt: usize,
    finding: &Finding,
    site: Option<&Site>,
    may_be_cuda: bool,
) -> Vec<Candidate> {
    let arch = finding.arch.as_deref().and_then(gpu::find);
    let waves = arch
        .zip(goal.registers(attempt))
        .map(|(arch, count)| arch.occupancy_at(count));
    let kind = match site.and_then(written) {
        Some(kind) => Some(kind),
        None if goal.loosens() => None,
        None if !may_be_cuda
            && site.is_some_and(|site| site.limit(LimitKind::LaunchBounds).is_some()) =>
        {
            Some(FixKind::LaunchBounds)
        }
        None => Some(FixKind::WavesPerEu),
    };
    // A lower limit stops every larger launch, so it is never guessed.
    let limit = smaller_block(finding).filter(|_| goal == Goal::AtLimit && attempt == 0);
    let all = [kind.zip(waves), Some(FixKind::WorkgroupLimit).zip(limit)];
    all.into_iter()
        .flatten()
        .map(|(kind, value)| Candidate { kind, value })
        .collect()
}

pub fn advice(goal: Goal, finding: &Finding, site: Option<&Site>) -> Option<String> {
    let after = finding.after?;
    let arch = finding.arch.as_deref().and_then(gpu::find);
    let has_room = arch.is_some_and(|arch| after.figures.registers < Some(arch.max_registers()));
    Some(match goal {
        Goal::Tighten(..) if arch.is_some() => return None,
        Goal::Tighten(..) => format!("Ask for more waves with amdgpu_waves_per_eu, or {FEWER_VALUES}."),
        _ if finding.evidence.effect == Effect::CalleeSpills => {
            "Keep fewer values live in the functions that it calls, or inline them. An array stays in \
             registers only if every index is a constant.".to_owned()
        }
        Goal::Loosen(..) if site.and_then(written).is_some() => {
            format!("It needs more VGPRs: ask for fewer waves, or {FEWER_VALUES}.")
        }
        Goal::AtLimit if has_room => {
            let next = match smaller_block(finding) {
                Some(_) => "",
                None => " If every launch is smaller, give its `block_size` in the policy to have that limit tried.",
            };
            format!(
                "It has every VGPR that a workgroup of {} threads allows: lower that limit with __launch_bounds__, or {FEWER_VALUES}.{next}",
                after.figures.launch_bound?
            )
        }
        _ => format!("To spill less, {FEWER_VALUES}."),
    })
}
