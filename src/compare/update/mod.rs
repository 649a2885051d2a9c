//! What `update` takes from a measurement into a baseline.

mod apart;
mod changes;
#[cfg(test)]
mod tests;
mod warnings;

pub use changes::Changes;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::pairing::{self, Group, MatchKind, Pair, Part, Reach};
use super::rules::Launched;
use crate::config::policy::Pattern;
use crate::model::{
    Compiler, Figures, Function, Launches, Measurement, Metric, Text, Toolchain, sort_and_merge,
};
use crate::target::names;

/// Which changes to take. The default is all of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    /// If any are given, only the kernels that match one, by their old or new name.
    pub only: &'a [Pattern],
    /// Only rows in which no figure rose. Nothing is added, and no kernel is removed.
    pub improved_only: bool,
    /// Only part was measured: what is absent stays.
    pub partial: bool,
    /// That part is one shard, whose kernels may have moved to another.
    pub is_shard: bool,
}

impl<'a> Selection<'a> {
    /// Whether the result owes nothing to the old baseline's list of kernels.
    pub fn is_full(&self) -> bool {
        self.only.is_empty() && !self.improved_only && !self.partial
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

    fn covers(&self, group: &Group) -> bool {
        let matches = |row: &Function| self.only.iter().any(|glob| glob.matches_row(row));
        self.only.is_empty() || group.before.iter().chain(group.after).any(matches)
    }
}

#[derive(Default)]
pub struct Update {
    pub baseline: Measurement,
    /// Kernels whose spill counts this run could not see, and whose old counts were kept.
    spills_kept: Vec<Text>,
    /// Kernels whose spill counts were known and no longer are.
    spills_lost: Vec<Text>,
    /// Rows that stay only because a partial run cannot show that it measured their kernels.
    rows_kept: Vec<Text>,
}

pub fn apply(old: &Measurement, new: &Measurement, selection: Selection) -> Update {
    let mut update = Update::default();
    let part = |shows_absence| selection.partial.then(|| Part::of(old, new, shows_absence));
    let shows_absence = !selection.is_shard && !selection.improved_only;
    let groups = pairing::groups_in(&old.kernels, &new.kernels, part(shows_absence));
    let keeps_kernels = selection.partial || selection.improved_only;
    let mut kernels = update.merge(&groups, selection, keeps_kernels);
    if selection.partial {
        apart::respell(&old.kernels, &mut kernels);
    }
    // A bare cubin names no file, but a whole build of one source leaves no doubt.
    if selection.is_full() && new.sources.len() == 1 {
        for row in kernels
            .iter_mut()
            .filter(|row| row.source_listed && row.symbol.is_some() && row.copies == 1)
        {
            row.file = new.sources.first().cloned();
        }
    }

    // A function is listed only while it spills, so its absence is a gain where all spills were seen.
    let is_part =
        selection.partial || (keeps_kernels && groups.iter().any(|group| group.after.is_empty()));
    let groups = pairing::groups_in(&old.functions, &new.functions, part(false));
    let functions = update.merge(&groups, selection, is_part || !new.sees_spills());
    if !is_part && !new.sees_spills() {
        let unseen = groups.iter().filter(|group| group.after.is_empty());
        update
            .spills_kept
            .extend(unseen.map(|group| group.before[0].name.clone()));
    }
    update.spills_kept.dedup();
    update.spills_lost.dedup();
    update.rows_kept.dedup();
    update.baseline = Measurement {
        toolchain: toolchain(old, new, selection),
        libraries: libraries(old, new, &kernels, selection),
        sources: sources(old, new, &kernels, selection),
        kernels,
        functions,
        ..Measurement::default()
    };
    update
}

/// The compilers that most of the rows are from.
fn toolchain(old: &Measurement, new: &Measurement, selection: Selection) -> Toolchain {
    let mostly_old = !selection.only.is_empty() || selection.improved_only;
    let (first, second) = if mostly_old { (old, new) } else { (new, old) };
    let (first, second) = (&first.toolchain, &second.toolchain);
    // The part that was not rebuilt may be another compiler's.
    let is_kept = |compiler: &&Compiler| {
        let is_other = first
            .compilers()
            .all(|known| known.family != compiler.family);
        is_other && (selection.partial || !first.is_known())
    };
    let kept = second.compilers().filter(is_kept).cloned();
    first
        .compilers()
        .map(|compiler| second.spell_out(compiler))
        .chain(kept)
        .collect()
}

/// A log names no sources, so an update from one keeps the list.
fn sources(
    old: &Measurement,
    new: &Measurement,
    kernels: &[Function],
    selection: Selection,
) -> BTreeSet<Text> {
    let stored = kernels
        .iter()
        .filter(|row| row.symbol.is_none() && row.source_listed);
    let files: HashSet<_> = stored.map(|row| row.file.as_ref()).collect();
    let may_hold_a_row = |source| files.contains(&None) || files.contains(&Some(source));
    let kept = old.sources.iter().filter(|source| {
        let is_deleted = new.deleted_sources.contains(*source);
        match selection.is_full() {
            true => new.sources.is_empty() && !is_deleted,
            // Where its kernels stay, it must too.
            false => !is_deleted || may_hold_a_row(*source),
        }
    });
    kept.chain(&new.sources).cloned().collect()
}

/// The new versions, unless a selection left some of the old version's kernels in place.
fn libraries(
    old: &Measurement,
    new: &Measurement,
    kept: &[Function],
    selection: Selection,
) -> BTreeMap<String, u32> {
    fn names(rows: &[Function]) -> BTreeSet<&Text> {
        rows.iter()
            .filter(|row| names::is_library(&row.name, None))
            .map(|row| &row.name)
            .collect()
    }
    if selection.is_full() {
        return new.libraries.clone();
    }
    let is_selective = !selection.only.is_empty() || selection.improved_only;
    let is_old = is_selective && names(kept) != names(&new.kernels);
    let mut libraries = old.libraries.clone();
    for (name, &version) in &new.libraries {
        let known = libraries.entry(name.clone()).or_insert(version);
        // Part of a build may show only an older, vendored copy.
        if !is_old && (version > *known || !selection.partial) {
            *known = version;
        }
    }
    libraries
}

impl Update {
    fn merge(
        &mut self,
        groups: &[Group],
        selection: Selection,
        keep_absent: bool,
    ) -> Vec<Function> {
        let mut rows = Vec::new();
        // Numbers shift together, or two lambdas would end up under one name.
        let renumbered = groups
            .iter()
            .filter(|group| group.match_kind == MatchKind::Renumbered && !selection.improved_only);
        let reused: HashSet<&Text> = renumbered
            .filter_map(|group| Some(&group.after.first()?.name))
            .collect();
        let apart = apart::names(groups, selection);
        // GCC gives a program's OpenMP regions one count, so accepting one accepts it for all.
        let shared_count = |group: &Group| {
            let row = group
                .after
                .first()
                .filter(|row| row.own_registers.is_some())?;
            Some((row.arch.clone(), row.figures.registers))
        };
        let taken: HashSet<_> = groups
            .iter()
            .filter(|group| selection.covers(group))
            .filter_map(shared_count)
            .collect();
        let follows = |group: &Group| {
            let is_count_alone = |(old, new): (&Function, &Function)| {
                Figures {
                    registers: None,
                    ..old.figures
                }
                .agrees_with(&new.figures)
            };
            shared_count(group).is_some_and(|count| taken.contains(&count))
                && group
                    .before
                    .first()
                    .zip(group.after.first())
                    .is_some_and(is_count_alone)
        };
        let is_unbuilt = |group: &&Group| {
            group.after.is_empty()
                && group
                    .before
                    .iter()
                    .all(|row| group.reach(row) == Reach::Untouched)
        };
        let elsewhere: HashSet<&Text> = groups
            .iter()
            .filter(is_unbuilt)
            .map(|group| &group.before[0].name)
            .collect();
        for group in groups {
            if !selection.covers(group) && !follows(group) {
                let name = group
                    .after
                    .first()
                    .map(|row| &row.name)
                    .filter(|name| reused.contains(name));
                for row in group
                    .before
                    .iter()
                    .filter(|row| name.is_some() || !reused.contains(&row.name))
                {
                    rows.push(Function {
                        name: name.unwrap_or(&row.name).clone(),
                        ..row.clone()
                    });
                }
                continue;
            }
            if let Some(name) = group.after.first().and_then(|row| apart.get(&row.name)) {
                rows.extend_from_slice(group.before);
                if !selection.improved_only {
                    rows.extend(group.after.iter().map(|row| Function {
                        name: name.clone(),
                        ..row.clone()
                    }));
                }
                // This only words a warning, so the lowest few namesakes will do.
                let is_wanted = |row: &Function| {
                    let mut lowest = group.after.iter().take(64);
                    !selection.improved_only || lowest.any(|new| is_no_worse(new, row))
                };
                let in_doubt = group.before.iter().filter(|row| {
                    (group.reach(row) == Reach::Unknown || group.after[0].file.is_none())
                        && is_wanted(row)
                });
                self.rows_kept.extend(in_doubt.map(|row| row.name.clone()));
                continue;
            }
            for pair in &group.pairs(selection.partial) {
                let counted = |row: Function| Function {
                    copies: pair.copies,
                    ..row
                };
                match (pair.before, self.taken(pair, group, selection, &elsewhere)) {
                    (_, Some(row)) => rows.push(counted(row)),
                    (Some(before), None)
                        if pair.after.is_some()
                            || (keep_absent && !group.shows_removal(before)) =>
                    {
                        rows.push(counted(before.clone()))
                    }
                    _ => {}
                }
            }
        }
        sort_and_merge(&mut rows);
        rows
    }

    /// What to store for the measured row, if it is to be taken.
    fn taken(
        &mut self,
        pair: &Pair,
        group: &Group,
        selection: Selection,
        elsewhere: &HashSet<&Text>,
    ) -> Option<Function> {
        let improved_only = selection.improved_only;
        let after = pair.after?;
        let mut row = Function {
            figures: pair.after_figures()?,
            ..after.clone()
        };
        let Some(before) = pair.before else {
            return (!improved_only).then_some(row);
        };
        if row.is_unlinked() && !before.is_unlinked() && !selection.is_full() {
            return None;
        }
        if group.keeps_old_name() {
            row.name = before.name.clone();
        } else if row.name != before.name && elsewhere.contains(&row.name) {
            // The name is that of an overload in another file.
            row.name = apart::signature(after);
        }
        if !after.source_listed && !group.has_namesakes {
            row.file.clone_from(&before.file);
        } else if group.reach(before) != Reach::Rebuilt && row.file != before.file {
            // The row may stand for the kernels of two files now.
            row.file = None;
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
            self.spills_kept.push(row.name.clone());
        } else if lost && !kept {
            self.spills_lost.push(row.name.clone());
        }
        Some(row)
    }
}

/// Keeps from the old row what this run could not see: a log lacks launch bounds, and a binary ptxas's notes.
fn inherit_unseen(row: &mut Function, before: &Function) {
    row.bound_known |= before.bound_known;
    row.source_listed |= before.source_listed;
    row.figures.barriers = row.figures.barriers.or(before.figures.barriers);
    if row.figures.agrees_with(&before.figures) {
        row.debug = row.debug.or(before.debug);
        if !row.notes_known {
            row.notes.clone_from(&before.notes);
        }
    }
}

/// Only a run of the whole build can show that a launch is gone.
fn launches(after: &Function, before: &Function, selection: Selection) -> Option<Arc<Launches>> {
    let (stored, seen) = (before.launches.clone(), after.launches.clone());
    if seen.is_none() || selection.improved_only {
        stored
    } else if selection.partial {
        Launched {
            stored,
            seen,
            is_part: true,
        }
        .unchanged()
        .seen
    } else {
        seen
    }
}

fn is_no_worse(row: &Function, before: &Function) -> bool {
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
