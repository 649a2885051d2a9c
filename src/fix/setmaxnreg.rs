//! Keeps fixes away from the kernels that use `setmaxnreg`, unless a trial shows that their warps still get what they ask for.
//!
//! `setmaxnreg.inc` waits until its block has the registers to spare, and a block has only those that it started with.
//! With a lower count it can wait for ever, and ptxas says nothing. ptxas also leaves the instruction out of a kernel
//! that has no limit, so a new limit can bring it in.

use super::side_effects::SideEffect;
use crate::gpu::{self, pool::Pool};
use crate::model::{Function, SETMAXNREG_IGNORED};

pub const OWN: &str = "No register limit is offered: it uses setmaxnreg, and would hang if its block started \
    with fewer registers than its warpgroups ask for. Change what they ask for together with its limit.";

/// Its machine code has the instruction, or was not seen and could.
fn may_use(row: &Function) -> bool {
    let is_possible = || row.arch.as_deref().is_some_and(gpu::has_setmaxnreg);
    row.setmaxnreg.unwrap_or_else(is_possible)
}

pub fn is_ignored(row: &Function) -> bool {
    row.notes.iter().any(|note| &**note == SETMAXNREG_IGNORED)
}

/// Whether only a compile would show that a limit is safe for it.
pub fn is_suspect(row: &Function) -> bool {
    // Triton sets a limit wherever it emits the instruction.
    let is_tritons = (row.producer.as_ref()).is_some_and(|own| &*own.family == "triton");
    let may_be_ignored = is_ignored(row) || !row.notes_known && !is_tritons;
    may_use(row) || row.setmaxnreg.is_some() && may_be_ignored
}

/// The hang that a trial risks, from a kernel without and with the fix.
pub fn harm(control: &Function, trial: &Function) -> Option<SideEffect> {
    let (before, after) = (control.figures.registers?, trial.figures.registers?);
    let known = control
        .launches
        .iter()
        .flat_map(|launches| launches.known())
        .map(|launch| launch.threads);
    let mut blocks = known.chain(trial.figures.launch_bound);
    let suffices = |threads| {
        Pool::of(&trial.figures, trial.split.as_deref(), threads)
            .is_some_and(|pool| pool.surely_suffices())
    };
    if control.setmaxnreg == Some(true)
        && trial.figures.launch_bound.is_some()
        && blocks.all(suffices)
    {
        return None;
    }
    let cause = match (control.setmaxnreg, trial.setmaxnreg) {
        (Some(false), Some(true)) => "has a setmaxnreg that ptxas no longer ignores",
        _ if after >= before || !may_use(control) => return None,
        (Some(true), _) => "uses setmaxnreg",
        _ => "may use setmaxnreg",
    };
    Some(SideEffect {
        words: format!("can hang with {after} registers, as it {cause}"),
        spills: None,
        is_over_budget: false,
    })
}
