//! A change must not loosen the baseline for a loss that its build does not have, since a later one could use that room.

use itertools::Itertools;

use super::Change;
use crate::model::{Figures, Finding, Function};

impl Change<'_> {
    /// The losses from the parent's baseline to the change's, in kernels that have none at all. Where the change adds a
    /// row, the parent's figures stand in for the old one.
    pub(super) fn unfounded(&self) -> Vec<Finding> {
        let Some(old_baseline) = self.old_baseline.filter(|_| self.is_edited) else {
            return Vec::new();
        };
        // One that is as it was may only seem another kernel's, since numbers have shifted.
        let is_written = |row: &Function| {
            let mut olds = old_baseline.rows_named(&row.name, &row.arch);
            !olds.any(|old| old.figures == row.figures && old.file() == row.file())
        };
        let (head, [stored, edited, parent]) = (self.head, &self.rows);
        let loosened = |(new, measured): (&Function, &Function)| {
            let old = stored
                .before(measured)
                .or_else(|| parent.before(measured))?;
            (!new.figures.agrees_with(&measured.figures)
                && head.losses([old, measured], measured).is_empty())
            .then(|| head.losses([old, new], measured))
        };
        let edits = edited
            .all()
            .filter(|(row, _)| is_written(row))
            .filter_map(loosened)
            .flatten();
        // A device function is measured only while it spills.
        let spill_free = edited
            .spill_free
            .iter()
            .copied()
            .filter(|row| is_written(row));
        let edits = edits.chain(spill_free.flat_map(|row| {
            let none = Function {
                figures: Figures {
                    spill_stores: Some(0),
                    spill_loads: Some(0),
                    ..row.figures
                },
                ..row.clone()
            };
            let mut olds = old_baseline.rows_named(&row.name, &row.arch);
            head.losses([olds.next().unwrap_or(&none), row], row)
        }));
        let mut edits = Vec::from_iter(edits.unique_by(Finding::key));
        edits
            .iter_mut()
            .for_each(|edit| edit.evidence.is_unfounded = true);
        edits
    }
}
