//! What `update` takes from a measurement into a baseline.

mod changes;
mod doubts;
mod figures;
#[cfg(test)]
mod histories;
mod missing;
mod rows;
mod spelling;
#[cfg(test)]
mod tests;
mod warnings;

pub use changes::Changes;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::pairing::{self, Group, Part};
use crate::config::baseline::{self, Comments};
use crate::config::policy::Pattern;
use crate::gpu::names;
use crate::model::{Compiler, Function, Measurement, Text, Toolchain};
use missing::Missing;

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
    /// What `check` calls `missing-kernel` is removed too.
    pub prune: bool,
}

impl<'a> Selection<'a> {
    /// Whether the run is meant to be the whole build, and all of it is taken.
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

    /// For each group, whether it is selected. A kernel's own name, such as `k(float*)`, is no glob.
    fn covers(&self, groups: &[Group]) -> Vec<bool> {
        let each = |fits: &dyn Fn(&Function) -> bool| {
            let rows = groups
                .iter()
                .map(|group| group.before.iter().chain(group.after));
            Vec::from_iter(rows.map(|mut rows| rows.any(fits)))
        };
        let mut covered = vec![self.only.is_empty(); groups.len()];
        for glob in self.only {
            let mut own = each(&|row| glob.is_name_of(row));
            if !own.contains(&true) {
                own = each(&|row| glob.matches_row(row));
            }
            covered
                .iter_mut()
                .zip(own)
                .for_each(|(any, own)| *any |= own);
        }
        covered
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
    /// Kernels that stay, though this run was meant to be whole and did not measure them.
    kernels_kept: BTreeSet<Text>,
}

pub fn apply(old: &Measurement, new: &Measurement, asked: Selection) -> Update {
    let mut update = Update::default();
    let missing = Missing::of(old, new, asked);
    let selection = Selection {
        partial: asked.partial || missing.left_out_files,
        ..asked
    };
    let part = |shows_absence| selection.partial.then(|| Part::of(old, new, shows_absence));
    let shows_absence = !selection.is_shard && !selection.improved_only;
    let groups = pairing::groups_in(
        &old.kernels,
        &new.kernels,
        part(shows_absence && !missing.left_out_files),
    );
    let keeps_kernels = selection.partial || selection.improved_only;
    let (kernels, unmeasured) =
        update.merge(&groups, selection, &|row| keeps_kernels || missing.has(row));

    // A function is listed only while it spills, so its absence is a gain where all spills were seen.
    let is_part = selection.partial || !unmeasured.is_empty();
    let groups = pairing::groups_in(
        &old.functions,
        &new.functions,
        part(shows_absence && new.sees_spills()),
    );
    let keeps_all = is_part || !new.sees_spills();
    let stopped = missing.stopped_spilling(old, new);
    let (functions, unseen) = update.merge(&groups, selection, &|row| {
        (keeps_all || missing.may_lack_files) && !stopped.contains(&std::ptr::from_ref(row))
    });
    if !is_part && !new.sees_spills() {
        let unseen = groups.iter().filter(|group| group.after.is_empty());
        update
            .spills_kept
            .extend(unseen.map(|group| group.before[0].name.clone()));
    }
    update.spills_kept.dedup();
    update.spills_lost.dedup();
    update.rows_kept.dedup();
    let is_selective = !asked.only.is_empty() || asked.improved_only;
    let is_mixed = (is_selective && !old.kernels.is_empty()) || !unmeasured.is_empty();
    let as_part = Selection {
        partial: is_part,
        ..selection
    };
    update.baseline = Measurement {
        toolchain: toolchain(old, new, is_mixed),
        libraries: libraries(old, new, &kernels, as_part),
        sources: sources(old, new, if is_mixed { &kernels } else { &[] }, asked),
        kernels,
        functions,
        ..Measurement::default()
    };
    update.baseline.list_files_as_sources();
    if asked.is_full() {
        // The old label would vouch for figures that any compiler may have made.
        let has_new_figures = |changes: Changes| changes.changed.len() + changes.added.len() > 0;
        if !new.toolchain.is_known() && has_new_figures(Changes::between(old, &update.baseline)) {
            update.baseline.toolchain = Toolchain::default();
        }
        update.kernels_kept = unmeasured;
        (update.kernels_kept).extend(unseen.into_iter().filter(|_| new.sees_spills()));
    }
    update
}

/// The text of `new`, with the comments of the file that it replaces. A comment follows a renamed kernel.
pub fn print_over(old: &Measurement, new: &Measurement, replaced: Option<&str>) -> String {
    let comments = Comments::of(replaced.unwrap_or_default());
    if comments.is_empty() {
        return baseline::print(new);
    }
    let changed = Changes::between(old, new).changed;
    let names = (changed.iter()).map(|group| (&*group.before[0].name, &*group.after[0].name));
    comments.put_into(&baseline::print(new), &HashMap::from_iter(names))
}

/// Where old rows stay, so does their compiler: a later check must still see that it was replaced.
fn toolchain(old: &Measurement, new: &Measurement, keeps_rows: bool) -> Toolchain {
    let (first, second) = if keeps_rows { (old, new) } else { (new, old) };
    let (first, second) = (&first.toolchain, &second.toolchain);
    let is_kept = |compiler: &&Compiler| {
        let is_other = first
            .compilers()
            .all(|known| known.family != compiler.family);
        is_other && keeps_rows == first.is_known()
    };
    let kept = second.compilers().filter(is_kept).cloned();
    first
        .compilers()
        .map(|compiler| second.spell_out(compiler))
        .chain(kept)
        .collect()
}

/// The caller adds the files that rows name. `kernels` are the new baseline's, if it keeps any old ones.
fn sources(
    old: &Measurement,
    new: &Measurement,
    kernels: &[Function],
    selection: Selection,
) -> BTreeSet<Text> {
    // Such a row may be from any of the old sources.
    let keeps_unfiled_row = (kernels.iter())
        .any(|row| row.symbol.is_none() && row.source_listed && !row.files.are_known());
    // A log names no sources.
    let keeps_list = new.sources.is_empty() || selection.partial || selection.improved_only;
    let kept = (old.sources.iter()).filter(|source| {
        keeps_unfiled_row || (keeps_list && !new.deleted_sources.contains(*source))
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
