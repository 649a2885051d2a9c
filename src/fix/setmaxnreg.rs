//! Keeps fixes away from the kernels that use `setmaxnreg`.
//!
//! `setmaxnreg.inc` waits until its block has the registers to spare, and a block has only those that it started with.
//! With a lower count it can wait for ever, and ptxas says nothing. ptxas also leaves the instruction out of a kernel
//! that has no limit, so a new limit can bring it in.

use std::collections::HashSet;

use super::advice::candidate::add_smaller_blocks;
use super::advice::need::Goal;
use super::side_effects::SideEffect;
use crate::gpu::{self, names};
use crate::model::{Finding, FixKind, FixStatus, Function, Measurement, SETMAXNREG_IGNORED};
use crate::source::Site;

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

/// The kernels that no unverified fix may reach.
pub struct Suspects<'a> {
    measurement: &'a Measurement,
    /// Each with the name of its routine.
    rows: Vec<(String, &'a Function)>,
}

impl<'a> Suspects<'a> {
    /// `stored` are the baselines that may have further kernels of the same sources.
    pub fn of(
        measurement: &'a Measurement,
        stored: impl IntoIterator<Item = &'a Measurement>,
    ) -> Self {
        let is_unmeasured = |row: &&Function| {
            let mut named = measurement.kernels_named(&row.name).iter();
            named.all(|own| own.arch != row.arch)
        };
        let stored = stored.into_iter().flat_map(|baseline| &baseline.kernels);
        let rows = (measurement.kernels.iter())
            .chain(stored.filter(is_unmeasured))
            .filter(|row| is_suspect(row))
            .map(|row| (names::origin(&row.name, None).routine, row))
            .collect();
        Self { measurement, rows }
    }

    /// Takes away the unverified fixes that may reach one, and with them any advice to limit registers.
    pub fn withhold(&self, finding: &mut Finding, goal: Goal, sites: &[Site]) {
        if self.rows.is_empty() {
            return;
        }
        let routine = names::origin(&finding.name, None).routine;
        let own = self.measurement.kernels_named(&finding.name);
        let files = HashSet::<_>::from_iter(own.iter().flat_map(|row| row.file()));
        let is_placed = own.iter().all(|row| row.unit.is_some());
        let find = |is_reached: &dyn Fn(&Function) -> bool| {
            let kin = self.rows.iter().find(|(other, _)| *other == routine);
            let found = kin.or_else(|| self.rows.iter().find(|(_, row)| is_reached(row)));
            found.map(|(_, row)| *row)
        };
        let is_shared = sites.is_empty() || sites.iter().any(may_share_limit);
        let by_edit = find(&|_| is_shared);
        let by_flag = find(&|row| !is_placed || row.file().is_none_or(|file| files.contains(file)));
        let mut cause = by_edit.filter(|_| finding.fixes.is_empty());
        finding.fixes.retain(|fix| {
            let is_flag = fix.kind == FixKind::Maxrregcount;
            let reached = if is_flag { by_flag } else { by_edit };
            let reached = reached.filter(|_| fix.is_offered() && fix.status != FixStatus::Verified);
            cause = cause.or(reached);
            reached.is_none()
        });
        let has_none = !finding.fixes.iter().any(|fix| fix.is_offered());
        if let Some(row) = cause.filter(|_| has_none && !goal.loosens()) {
            finding.advice = Some(advice(row));
            // A smaller block has fewer registers to share out.
            if row.name != finding.name {
                add_smaller_blocks(finding);
            }
        }
    }
}

/// Whether its limit comes from a macro or an expression, which any other kernel may use too.
fn may_share_limit(site: &Site) -> bool {
    let limits = site.definition.limits.iter();
    let mut counts = limits.filter_map(|limit| limit.arguments.last());
    site.limited_by_macro || counts.any(|(text, _)| text.parse::<u32>().is_err())
}

fn advice(reached: &Function) -> String {
    let uses = match reached.setmaxnreg {
        Some(true) => "uses",
        _ => "may use",
    };
    format!(
        "No register limit is offered without a trial: it could reach {} on {}, which {uses} setmaxnreg and would then hang. \
         Keep fewer values live.",
        reached.name,
        reached.arch.as_deref().unwrap_or_default()
    )
}
