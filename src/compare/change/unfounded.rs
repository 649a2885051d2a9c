//! A change must not loosen the baseline for a loss that its build does not have, since a later one could use that room.

use std::collections::HashSet;

use itertools::Itertools;

use super::Change;
use crate::gpu::names;
use crate::model::{Figures, Finding, Function, Kind, Loosened, Measurement};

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
        let absent = edited.absent.iter().filter(|row| is_written(row));
        let edits =
            edits.chain(absent.flat_map(|row| self.loosened_while_absent(row, old_baseline)));
        let mut edits = Vec::from_iter(edits.unique_by(Finding::key));
        edits
            .iter_mut()
            .for_each(|edit| (edit.evidence.is_unfounded, edit.waiver) = (true, None));
        edits
    }

    /// The rows behind these findings, as the two baselines name them. Numbers may have shifted, so a family counts whole.
    pub(super) fn loosened(&self, unfounded: &[Finding]) -> Vec<Loosened> {
        let Some((old, new)) = self.old_baseline.zip(self.head.baseline) else {
            return Vec::new();
        };
        let families = HashSet::<_>::from_iter(
            unfounded
                .iter()
                .map(|found| names::unnumbered(&found.name).0),
        );
        let rows = new.kernels.iter().chain(&new.functions).filter(|row| {
            !families.is_empty() && families.contains(&names::unnumbered(&row.name).0)
        });
        let loosened = |row: &Function| {
            Some(Loosened {
                before: self
                    .loosened_while_absent(row, old)
                    .first()?
                    .before?
                    .figures,
                name: row.name.clone(),
                arch: row.arch.clone(),
                now: row.figures,
            })
        };
        rows.filter_map(loosened).collect()
    }

    /// No figures stand behind such a row, so it may hold no more than it did.
    fn loosened_while_absent(&self, row: &Function, old_baseline: &Measurement) -> Vec<Finding> {
        // An update may respell a name that it keeps.
        let is_namesake = |old: &&Function| {
            old.arch == row.arch
                && names::without_parameters(&old.name) == names::without_parameters(&row.name)
        };
        let rows = if row.kind == Kind::Kernel {
            &old_baseline.kernels
        } else {
            &old_baseline.functions
        };
        let mut olds = rows
            .iter()
            .filter(is_namesake)
            .min_set_by_key(|old| (old.file() != row.file(), old.name != row.name));
        // A device function has a row only while it spills.
        let spill_free = Function {
            figures: Figures {
                spill_stores: Some(0),
                spill_loads: Some(0),
                ..row.figures
            },
            ..row.clone()
        };
        olds.extend((olds.is_empty() && row.kind == Kind::DeviceFunction).then_some(&spill_free));
        let losses = olds
            .into_iter()
            .map(|old| self.head.losses([old, row], row));
        losses.min_by_key(Vec::len).unwrap_or_default()
    }
}
