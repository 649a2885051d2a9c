//! What is stored of one measured row.

use std::sync::Arc;

use super::selection::Selection;
use super::warnings::Warnings;
use crate::compare::pairing::{Pair, Reach};
use crate::compare::rules::Launched;
use crate::model::{Asker, Figures, Function, Launches, Metric};

/// What to store for the measured row, if it is to be taken.
pub fn taken(pair: &Pair, selection: Selection, warnings: &mut Warnings) -> Option<Function> {
    let improved_only = selection.improved_only;
    let after = pair.after?;
    let mut row = Function {
        figures: pair.after_figures()?,
        copies: pair.copies,
        ..after.clone()
    };
    let Some(before) = pair.before else {
        return (!improved_only).then_some(row);
    };
    if row.is_unlinked() && !before.is_unlinked() && !selection.is_full() {
        return None;
    }
    if pair.keeps_old_name() {
        row.name = before.name.clone();
    }
    let is_rebuilt = pair.reach == Reach::Rebuilt;
    let keeps_unit = match after.unit {
        // The row may stand for the kernels of further units.
        Some(_) => selection.partial && !is_rebuilt,
        // A log names no units, nor does a library for what was not rebuilt.
        None => {
            (selection.partial || !after.source_listed)
                && (!pair.has_namesakes || before.figures.agrees_with(&after.figures))
        }
    };
    if keeps_unit {
        row.unit.clone_from(&before.unit);
    }
    inherit_unseen(&mut row, before);
    row.launches = launches(after, before, selection);
    let lost = before.figures.spill_bytes().is_some() && row.figures.spill_bytes().is_none();
    let visible = |figures: &Figures| (figures.registers, figures.total_stack());
    let kept = lost && visible(&before.figures) == visible(&row.figures);
    if kept {
        row.figures.spill_stores = before.figures.spill_stores;
        row.figures.spill_loads = before.figures.spill_loads;
    }
    if improved_only {
        // A new bound can excuse a later rise, and a new name may be a wrong guess.
        (row.figures.launch_bound, row.bound_known) =
            (before.figures.launch_bound, before.bound_known);
        if row.name != before.name || !is_no_worse(&row, before) {
            return None;
        }
    }
    if kept && before.figures.spill_bytes() > Some(0) {
        warnings.spills_kept.insert(row.name.clone());
    } else if lost && !kept {
        warnings.spills_lost.insert(row.name.clone());
    }
    Some(row)
}

/// Keeps from the old row what this run could not see: a log lacks launch bounds, and a binary ptxas's notes.
fn inherit_unseen(row: &mut Function, before: &Function) {
    row.bound_known |= before.bound_known;
    row.source_listed |= before.source_listed;
    row.figures.barriers = row.figures.barriers.or(before.figures.barriers);
    if row.figures.agrees_with(&before.figures) {
        row.debug = row.debug.or(before.debug);
        row.figures.array_stack = row.figures.array_stack.or(before.figures.array_stack);
        if !row.notes_known {
            row.notes.clone_from(&before.notes);
        }
    }
}

/// Only a run of the whole build can show that a launch is gone.
fn launches(after: &Function, before: &Function, selection: Selection) -> Option<Arc<Launches>> {
    let Some(seen) = after.launches.as_ref().filter(|_| !selection.improved_only) else {
        return before.launches.clone();
    };
    let launched = |is_part| Launched {
        stored: before.launches.clone(),
        seen: Some(seen.clone()),
        is_part,
        split: None,
    };
    let mut kept = match selection.partial {
        true => launched(true).unchanged().seen?,
        false => seen.clone(),
    };
    let launched = launched(selection.partial && !selection.is_apart);
    let asking = launched.asking()?;
    // A whole build may have found that another file asks.
    let is_of_part = asking.is_of_part
        && before
            .launches
            .as_ref()
            .is_none_or(|old| old.asker == Asker::Own);
    let asked = (asking.opt_in, asking.asker, is_of_part);
    if (kept.opt_in, kept.asker, kept.is_of_part) != asked {
        let kept = Arc::make_mut(&mut kept);
        (kept.opt_in, kept.asker, kept.is_of_part) = asked;
    }
    Some(kept)
}

pub fn is_no_worse(row: &Function, before: &Function) -> bool {
    let within = |metric: Metric| {
        let new = metric.of(&row.figures);
        metric
            .of(&before.figures)
            .is_none_or(|old| new.is_some_and(|new| new <= old))
    };
    let may_spill_more = row.figures.spilled().is_none()
        && ![Some(0), before.figures.local_memory()].contains(&row.figures.local_memory());
    Metric::costs().all(within)
        && row.notes.iter().all(|note| before.notes.contains(note))
        && row.is_unlinked() == before.is_unlinked()
        && !may_spill_more
}
