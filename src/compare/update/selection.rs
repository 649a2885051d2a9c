//! Which of a measurement's changes to take.

use crate::compare::pairing::Group;
use crate::config::policy::Pattern;
use crate::model::{Function, Kind, Measurement};

use super::choice::Choice;

/// Which changes to take. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    /// If any are given, only the kernels that match one, by their old or new name.
    pub only: &'a [Pattern],
    /// Only what a change itself did.
    pub choice: Option<&'a Choice>,
    /// Only rows in which no figure rose. Nothing is added, and no kernel is removed.
    pub improved_only: bool,
    /// Only part was measured: what is absent stays.
    pub partial: bool,
    /// That part is one shard, whose kernels may have moved to another.
    pub is_shard: bool,
    /// That part is all that a change touches, with every file that can name its kernels.
    pub is_apart: bool,
    /// What `check` calls `missing-kernel` is removed too.
    pub prune: bool,
    /// The old rows are from a conflicted file, so they go unless the tree still has their kernels.
    pub is_conflicted: bool,
}

impl<'a> Selection<'a> {
    /// A row that stays unmeasured, as it was before the change loosened it. A device function that did not spill had none.
    pub(super) fn kept(&self, row: &Function) -> Option<Function> {
        let Some(figures) = self.choice.and_then(|choice| choice.restores(row)) else {
            return Some(row.clone());
        };
        (row.kind == Kind::Kernel || figures.spilled() != Some(0)).then(|| Function {
            figures,
            ..row.clone()
        })
    }

    /// Whether the run is meant to be the whole build, and all of it is taken.
    pub fn is_full(&self) -> bool {
        !self.is_selective() && !self.partial
    }

    /// Whether only some of what was measured is taken.
    pub(super) fn is_selective(&self) -> bool {
        !self.only.is_empty()
            || self.improved_only
            || self.choice.is_some_and(|choice| !choice.takes_all())
    }

    /// Whether the baseline keeps its compiler and flags, for the rows that are not taken.
    pub(super) fn keeps_labels(&self) -> bool {
        !self.only.is_empty()
            || self.improved_only
            || self.choice.is_some_and(|choice| !choice.takes_labels())
    }

    /// The globs that match no kernel or function of these measurements.
    pub fn unmatched(&self, sides: [&Measurement; 2]) -> Vec<&'a str> {
        let is_unmatched = |glob: &&Pattern| {
            let mut rows = sides
                .iter()
                .flat_map(|side| side.kernels.iter().chain(&side.functions));
            !rows.any(|row| glob.matches_row(row))
        };
        self.only
            .iter()
            .filter(is_unmatched)
            .map(Pattern::text)
            .collect()
    }

    /// For each group, whether it is selected. A kernel's own name, such as `k(float*)`, is no glob.
    pub(super) fn covers(&self, groups: &[Group]) -> Vec<bool> {
        let mut covered = vec![self.only.is_empty(); groups.len()];
        let fitting = |fits: &dyn Fn(&Function) -> bool| {
            let has = |group: &Group| group.before.iter().chain(&group.after).any(|row| fits(row));
            Vec::from_iter((0..groups.len()).filter(|&at| has(&groups[at])))
        };
        for glob in self.only {
            let mut own = fitting(&|row| glob.is_name_of(row));
            if own.is_empty() {
                own = fitting(&|row| glob.matches_row(row));
            }
            own.into_iter().for_each(|at| covered[at] = true);
        }
        for (is_covered, group) in covered.iter_mut().zip(groups) {
            *is_covered &= self.choice.is_none_or(|choice| choice.takes(group));
        }
        covered
    }
}
