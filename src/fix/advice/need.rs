//! The register count at which a finding would be gone.

use std::collections::HashMap;

use super::goal::Goal;
use crate::fix::gate::Gate;
use crate::gpu::{self, Load, Target};
use crate::model::{Basis, Effect, Finding, Metric, Moved, Obstacle, Rule, Standing};

/// A finding that another register count might mend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    /// Its place in the report.
    pub finding: usize,
    pub goal: Goal,
}

/// Fewer registers than this are no use to any compiler.
const FEWEST_REGISTERS: u32 = 8;
const LARGEST_BLOCK: u32 = 1024;

const SPILLING_FUNCTION: &str = "A device function gets the registers that its callers are \
    allowed. Loosen their cap or launch bounds, or keep fewer values live; a tighter cap only \
    adds spills.";

const SPILLING_ALREADY: &str =
    "No register limit is offered: the kernel spills, and would spill more.";
const UPPER_LIMIT: &str = "The compiler reserves VGPRs to hold its occupancy down: raise any upper limit in its amdgpu_waves_per_eu, or use less LDS.";
const NOT_REGISTERS: &str = "Fewer registers would not help, so no limit is offered.";

/// The needs of these findings. One that no count mends gets advice in place of a need.
pub fn of(findings: &mut [Finding], gate: &Gate) -> Vec<Need> {
    let goals: Vec<(usize, Result<Goal, &str>)> = (findings.iter().enumerate())
        .filter(|(_, finding)| !finding.evidence.is_unfounded)
        .filter_map(|(at, finding)| Some((at, goal(finding, gate)?)))
        .collect();
    // A kernel's findings share one register limit, the lowest. It gets none if one of them needs more registers.
    let kernel = |finding: &Finding| {
        let figures = finding.after.map(|after| after.figures);
        (finding.name.clone(), finding.arch.clone(), figures)
    };
    let mut pins: HashMap<_, Option<u32>> = HashMap::new();
    for (at, goal) in &goals {
        let pin = match goal {
            Ok(Goal::Tighten(count, _)) => Some(*count),
            Ok(_) => None,
            Err(_) => continue,
        };
        let shared = pins.entry(kernel(&findings[*at])).or_insert(pin);
        *shared = pin.min(*shared);
    }
    let mut needs = Vec::new();
    for (finding, goal) in goals {
        let shared = goal.and_then(|goal| match (goal, &findings[finding]) {
            // A kernel that does not launch gets a limit even if it spills. First try to restore its old occupancy,
            // then the most registers with which it launches at all.
            (Goal::Tighten(own, _), finding) if finding.rule == Rule::Launch => {
                let pin = pins[&kernel(finding)].unwrap_or(own);
                Ok(Goal::Tighten(
                    pin,
                    most_that_launch(finding).filter(|&most| most > pin),
                ))
            }
            (Goal::Tighten(..), finding) => (pins[&kernel(finding)])
                .map(|pin| {
                    Goal::Tighten(
                        pin,
                        with_one_more_block(finding)
                            .or(for_largest_block(finding))
                            .filter(|&most| most > pin),
                    )
                })
                .ok_or(SPILLING_ALREADY),
            _ => Ok(goal),
        });
        match shared {
            Ok(goal) => needs.push(Need { finding, goal }),
            Err(advice) => findings[finding].advice = Some(advice.to_owned()),
        }
    }
    needs
}

fn goal(finding: &Finding, gate: &Gate) -> Option<Result<Goal, &'static str>> {
    let mendable = [Rule::Launch, Rule::Occupancy, Rule::Spills, Rule::Budget];
    if !mendable.contains(&finding.rule)
        || finding.library_churn
        || finding.evidence.is_inherited
        || matches!(finding.evidence.effect, Effect::Resized(..))
    {
        return None;
    }
    // It was timed, and costs nothing.
    if finding
        .evidence
        .timed
        .is_some_and(|timed| !timed.is_slower())
    {
        return None;
    }
    if let Some(advice) = launch_advice(&finding.evidence.effect) {
        return Some(Err(advice));
    }
    let after = finding.after?;
    let is_reserved =
        |moved: &Moved| moved.metric == Metric::ReservedRegisters && moved.after > moved.before;
    if finding.evidence.moved.iter().any(is_reserved) {
        return Some(Err(UPPER_LIMIT));
    }
    let Some(registers) = after.figures.registers else {
        let advice = super::regions::of_function(finding).unwrap_or(SPILLING_FUNCTION);
        return (finding.rule == Rule::Spills).then_some(Err(advice));
    };
    let arch = finding.arch.as_deref().and_then(gpu::find);
    let budgets = gate.settings_for(finding).budgets;
    let is_over = |metric: Metric| {
        let spent = after.figures[metric].map(|value| metric.against_budget(value));
        budgets.of(metric).is_some_and(|limit| spent > Some(limit))
    };
    let old_count = finding.before.and_then(|before| before.figures.registers);
    let pin = match (finding.rule, arch) {
        (Rule::Spills, _) => return Some(Ok(loosened(arch, old_count, &after))),
        (Rule::Budget, _) if Metric::spills().any(is_over) => {
            return Some(Ok(loosened(arch, old_count, &after)));
        }
        (Rule::Budget, _) => budgets.of(Metric::Registers),
        (_, None) => old_count,
        (_, Some(arch)) => top_of_old_step(arch, finding.before, &after),
    };
    let pin = pin.filter(|pin| (FEWEST_REGISTERS..registers).contains(pin));
    Some(pin.map(|pin| Goal::Tighten(pin, None)).ok_or(NOT_REGISTERS))
}

/// For what no lower register count mends.
fn launch_advice(effect: &Effect) -> Option<&'static str> {
    Some(match effect {
        Effect::AboveBound { .. } => "Launch it in blocks within that bound, or raise the bound.",
        Effect::Overdraft { .. } | Effect::MayOverdraw => {
            "Lower what its warpgroups ask for, or loosen its launch bounds so that it starts with more."
        }
        Effect::Occupancy { change, .. } if matches!(change.basis, Basis::LikelyBlocks { .. }) => {
            NOT_REGISTERS
        }
        Effect::NoLaunch { obstacle, .. } => match obstacle {
            Obstacle::Shared { .. } => "Give each block less shared memory.",
            Obstacle::NoOptIn { .. } => {
                "Give each block less shared memory, or set cudaFuncAttributeMaxDynamicSharedMemorySize before the launch."
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// The most registers with which the kernel launches and has its old occupancy.
fn top_of_old_step(
    arch: &'static dyn Target,
    before: Option<Standing>,
    after: &Standing,
) -> Option<u32> {
    let occupancy = |standing: &Standing, count: u32| {
        let block_size = after
            .block_size
            .map(|size| standing.block_size.unwrap_or(size));
        arch.occupancy(
            &Load {
                block_size,
                ..Load::from(standing)
            }
            .with_registers(count),
        )
    };
    let old = before.and_then(|before| Some(occupancy(&before, before.figures.registers?)));
    let within_bound =
        after.figures.launch_bound.is_none() || after.block_size <= after.figures.launch_bound;
    (FEWEST_REGISTERS..after.figures.registers?.min(arch.max_registers() + 1))
        .rfind(|&count| occupancy(after, count) >= old.unwrap_or(0).max(1))
        .filter(|_| within_bound)
}

/// The most registers with which blocks of 1,024 threads launch again, where the size is unknown and they no longer do.
pub fn for_largest_block(finding: &Finding) -> Option<u32> {
    let (arch, (before, after)) = (
        gpu::find(finding.arch.as_deref()?)?,
        finding.before.zip(finding.after)?,
    );
    let is_lost = before.max_block_size == Some(LARGEST_BLOCK)
        && after.max_block_size < before.max_block_size;
    (finding.rule == Rule::Occupancy && after.block_size.is_none() && is_lost)
        .then(|| most_for(arch, Some(LARGEST_BLOCK)))
}

/// A cooperative launch may not need all of its old blocks.
fn with_one_more_block(finding: &Finding) -> Option<u32> {
    let (arch, after) = (
        gpu::find(finding.arch.as_deref()?)?,
        finding.after.filter(|_| finding.evidence.is_cooperative)?,
    );
    let load = Load::from(&after);
    (FEWEST_REGISTERS..load.registers().min(arch.max_registers()))
        .rfind(|&count| arch.occupancy(&load.with_registers(count)) > arch.occupancy(&load))
}

fn most_that_launch(finding: &Finding) -> Option<u32> {
    let (arch, after) = (gpu::find(finding.arch.as_deref()?)?, finding.after?);
    Some(most_for(arch, after.block_size)).filter(|&most| Some(most) < after.figures.registers)
}

/// The most registers with which a block of this size launches.
fn most_for(arch: &dyn Target, threads: Option<u32>) -> u32 {
    let launches = |&count: &u32| Some(arch.max_block_size(count)) >= threads;
    (FEWEST_REGISTERS..=arch.max_registers())
        .rfind(launches)
        .unwrap_or(arch.max_registers())
}

/// The block that the kernel must leave room for: its own, or its launch bound.
pub fn largest_block(standing: &Standing) -> Option<u32> {
    standing.block_size.max(standing.figures.launch_bound)
}

/// The register counts to allow a kernel that spills. First the top of its old occupancy step if its count fell, else
/// of the step that holds one more register; then the top of the step after that.
fn loosened(arch: Option<&'static dyn Target>, old: Option<u32>, after: &Standing) -> Goal {
    const UNKNOWN_STEP: u32 = 8;
    let most = arch.map_or(gpu::MOST_REGISTERS, |arch| {
        most_for(arch, largest_block(after))
    });
    let top = |count: u32| match arch {
        Some(arch) => arch.top_of_step(count, after.block_size),
        None => count.next_multiple_of(UNKNOWN_STEP).min(most),
    };
    let now = after.figures.registers.unwrap_or(0);
    if now >= most {
        return Goal::AtLimit;
    }
    let first = top(old.unwrap_or(0).clamp(now + 1, most));
    Goal::Loosen(first, (first < most).then(|| top(first + 1)))
}
