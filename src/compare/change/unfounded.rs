//! A change must not loosen the baseline for a loss that its build does not have, since a later one could use that room.

use std::collections::{HashMap, HashSet};

use super::Change;
use crate::compare::judge_figures;
use crate::compare::rules::Run;
use crate::model::{Finding, Function, Measurement, Scope, sort_and_merge};

impl Change<'_> {
    /// The losses from the parent's baseline to the change's, in kernels that have none at all.
    pub(super) fn unfounded(&self) -> Vec<Finding> {
        let head = self.head;
        let Some((old, runs)) = self.old_baseline.zip(self.edit.as_ref()) else {
            return Vec::new();
        };
        let whole = Scope {
            shard: None,
            partial: false,
            ..head.scope.clone()
        };
        let [before, after] = by_measured_kernel(runs);
        let mut edits = judge_figures(Some(&before), &after, head.policy, &whole).findings;
        let real = judge_figures(Some(old), head.measurement, head.policy, head.scope).findings;
        let real = HashSet::<_>::from_iter(
            real.iter()
                .filter(|found| found.is_loss())
                .map(Finding::subject),
        );
        edits.retain_mut(|edit| {
            let mut rows = head
                .measurement
                .rows_named(&edit.name, &edit.arch)
                .peekable();
            let differs = |row: &Function| {
                edit.after
                    .is_some_and(|after| !after.figures.agrees_with(&row.figures))
            };
            edit.evidence.is_unfounded = true;
            edit.is_loss()
                && rows.peek().is_some()
                && rows.all(differs)
                && !real.contains(&edit.subject())
        });
        edits
    }
}

/// The two baselines with only the rows that both have for a measured kernel, under that kernel's name.
fn by_measured_kernel(runs: &[Run; 2]) -> [Measurement; 2] {
    let paired = runs.each_ref().map(|run| {
        let pairs = run.kernels.iter().flat_map(|group| &group.pairs);
        let pairs = pairs.filter_map(|pair| pair.before.zip(pair.after));
        HashMap::<_, _>::from_iter(pairs.map(|pair| (std::ptr::from_ref(pair.1), pair)))
    });
    [0, 1].map(|side| {
        let shared = paired[side]
            .iter()
            .filter(|(kernel, _)| paired[1 - side].contains_key(*kernel));
        let mut kernels = Vec::from_iter(shared.map(|(_, &(row, kernel))| Function {
            name: kernel.name.clone(),
            unit: kernel.unit.clone(),
            parameters: None,
            ..row.clone()
        }));
        sort_and_merge(&mut kernels);
        let stored = runs[side].before.cloned().unwrap_or_default();
        Measurement {
            kernels,
            units: Default::default(),
            lineage: Default::default(),
            ..stored
        }
    })
}
