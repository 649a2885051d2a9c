//! What `update` takes from a measurement into a baseline.

use crate::model::{Figures, Kernel, Measurement, Text, spells_out};
use crate::names;
use crate::pairing::{self, Group, Pair};
use crate::policy::Pattern;

/// Which changes to take. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    /// If any are given, only the kernels that match one, by their old or new name.
    pub only: &'a [Pattern],
    /// Only rows in which no figure rose. Nothing is added, and no kernel is removed.
    pub improved_only: bool,
    /// Only part was measured: what is absent stays.
    pub partial: bool,
}

impl Selection<'_> {
    /// Whether the result owes nothing to the old baseline's list of kernels.
    pub fn is_full(&self) -> bool {
        self.only.is_empty() && !self.improved_only && !self.partial
    }

    fn covers(&self, group: &Group) -> bool {
        let matches = |row: &Kernel| {
            self.only
                .iter()
                .any(|glob| glob.matches_kernel(&row.name, row.symbol.as_deref()))
        };
        self.only.is_empty() || group.before.iter().chain(group.after).any(matches)
    }
}

pub struct Update {
    pub baseline: Measurement,
    /// Kernels whose spill counts this run could not see, and whose old counts were kept.
    pub spills_kept: Vec<Text>,
    /// Kernels whose spill counts were known and no longer are.
    pub spills_lost: Vec<Text>,
}

pub fn apply(old: &Measurement, new: &Measurement, selection: Selection) -> Update {
    let mut update = Update {
        baseline: header(old, new, selection),
        spills_kept: Vec::new(),
        spills_lost: Vec::new(),
    };
    let kernels = pairing::groups(&old.kernels, &new.kernels, selection.partial);
    update.baseline.kernels = update.merge(
        &kernels,
        selection,
        selection.partial || selection.improved_only,
    );
    // A function is listed only while it spills, so its absence is a gain where spills are seen.
    let functions = pairing::groups(&old.functions, &new.functions, selection.partial);
    update.baseline.functions = update.merge(
        &functions,
        selection,
        selection.partial || !new.sees_spills(),
    );
    update.spills_kept.dedup();
    update.spills_lost.dedup();
    update
}

/// The toolchain and libraries, which describe most of the rows.
fn header(old: &Measurement, new: &Measurement, selection: Selection) -> Measurement {
    let mostly_old = !selection.only.is_empty() || selection.improved_only;
    let (first, second) = if mostly_old { (old, new) } else { (new, old) };
    let mut libraries = if selection.is_full() {
        Default::default()
    } else {
        second.libraries.clone()
    };
    libraries.extend(first.libraries.clone());
    let toolchain = match (&first.toolchain, &second.toolchain) {
        (Some(short), Some(whole)) if spells_out(whole, short) => Some(whole),
        (first, second) => first.as_ref().or(second.as_ref()),
    };
    Measurement {
        toolchain: toolchain.cloned(),
        libraries,
        ..Measurement::default()
    }
}

impl Update {
    fn merge(&mut self, groups: &[Group], selection: Selection, keep_absent: bool) -> Vec<Kernel> {
        // A row that pairs with several is in several groups, and must be written once.
        let mut written = std::collections::HashSet::new();
        let mut rows = Vec::new();
        let mut push = |source: &Kernel, nth: usize, row: Kernel| {
            if written.insert((std::ptr::from_ref(source), nth)) {
                rows.push(row);
            }
        };
        for group in groups {
            if !selection.covers(group) {
                group
                    .before
                    .iter()
                    .for_each(|row| push(row, 0, row.clone()));
                continue;
            }
            for (nth, pair) in group.pairs(selection.partial).iter().enumerate() {
                let counted = |row: Kernel| Kernel {
                    copies: pair.copies,
                    ..row
                };
                match (
                    pair.before,
                    self.taken(pair, group, selection.improved_only),
                ) {
                    (_, Some((source, row))) => push(source, nth, counted(row)),
                    (Some(before), None) if keep_absent || pair.after.is_some() => {
                        push(before, nth, counted(before.clone()))
                    }
                    _ => {}
                }
            }
        }
        names::sort_and_merge(&mut rows);
        rows
    }

    /// The measured row and what to store for it, if it is to be taken.
    fn taken<'a>(
        &mut self,
        pair: &Pair<'a>,
        group: &Group,
        improved_only: bool,
    ) -> Option<(&'a Kernel, Kernel)> {
        let after = pair.after?;
        let mut row = Kernel {
            figures: pair.after_figures()?,
            ..after.clone()
        };
        let Some(before) = pair.before else {
            return (!improved_only).then_some((after, row));
        };
        if group.keeps_old_name() {
            row.name = before.name.clone();
        }
        let lost = before.figures.spill_bytes().is_some() && row.figures.spill_bytes().is_none();
        let visible = |figures: &Figures| (figures.registers, figures.total_stack());
        let kept = lost && visible(&before.figures) == visible(&row.figures);
        if kept {
            row.figures.spill_stores = before.figures.spill_stores;
            row.figures.spill_loads = before.figures.spill_loads;
            row.notes = before.notes.clone();
        }
        if improved_only {
            // A new bound can excuse a later rise, and a new name may be a wrong guess.
            row.figures.launch_bound = before.figures.launch_bound;
            if row.name != before.name || !is_no_worse(&row, before) {
                return None;
            }
        }
        if kept && before.figures.spill_bytes() > Some(0) {
            self.spills_kept.push(row.name.clone());
        } else if lost && !kept {
            self.spills_lost.push(row.name.clone());
        }
        Some((after, row))
    }
}

fn is_no_worse(row: &Kernel, before: &Kernel) -> bool {
    let figures = |f: &Figures| {
        [
            f.registers,
            f.spill_stores,
            f.spill_loads,
            f.total_stack(),
            f.shared,
            f.local.or(Some(0)),
        ]
    };
    let within = |(new, old): (Option<u32>, Option<u32>)| {
        old.is_none_or(|old| new.is_some_and(|new| new <= old))
    };
    figures(&row.figures)
        .into_iter()
        .zip(figures(&before.figures))
        .all(within)
        && row.notes.iter().all(|note| before.notes.contains(note))
}
