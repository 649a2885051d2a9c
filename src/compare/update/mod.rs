//! What `update` takes from a measurement into a baseline.

mod changes;
mod choice;
mod figures;
#[cfg(test)]
mod history_tests;
mod rows;
mod selection;
mod spelling;
#[cfg(test)]
mod tests;
mod warnings;

pub use changes::Changes;
pub use choice::Choice;
pub use selection::Selection;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::coverage;
use super::pairing::{self, MatchKind, Pair, Reach, Units};
use super::rules::{Paired, Run};
use crate::config::baseline::{self, Comments};
use crate::gpu::names;
use crate::model::{
    Compiler, Diagnostic, Function, Measurement, Scope, Text, Toolchain, Unit, sort_and_merge,
};
use warnings::Warnings;

pub struct Update {
    pub baseline: Measurement,
    warnings: Warnings,
}

impl Update {
    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.warnings.diagnostics()
    }
}

pub fn apply(old: &Measurement, new: &Measurement, asked: Selection) -> Update {
    let scope = Scope {
        partial: asked.partial,
        ..Scope::default()
    };
    let units = Units::of(Some(old), new, asked.partial, asked.is_shard);
    let run = &Run::with_units(Some(old), new, &scope, units);
    let units = &run.units;
    // The build may have been incremental, so a full update keeps what `check` calls `missing-kernel`.
    let has_other_archs = asked.is_full() && coverage::arch_mismatch(run).is_some();
    let is_replaced = (asked.is_conflicted || has_other_archs)
        && !units.is_part()
        && new.unrebuilt.is_empty()
        && (new.unrebuilt_kernels.is_empty() || has_other_archs && !new.units.is_empty());
    let is_careful = asked.is_full() && !asked.prune && !is_replaced;
    let selection = Selection {
        partial: asked.partial || (is_careful && units.is_part()),
        is_apart: !new.untouched.is_empty(),
        ..asked
    };
    let lacks_units = new.units.is_empty() || old.units.is_empty();
    let may_lack_units = is_careful && lacks_units;
    let is_missing = |pair: &Pair| {
        let paired = Paired { run, pair: *pair };
        // The kernels of a library's old version are gone, however little was built.
        (is_careful || asked.improved_only)
            && paired.missing_kernel().is_some()
            && !paired.is_library_churn()
    };
    let mut pairs = run.kernels.iter().flat_map(|group| &group.pairs);
    let lacks_kernels = lacks_units && pairs.any(is_missing);
    let mut warnings = Warnings::default();
    let is_in_tree =
        |row: &Function| (new.unrebuilt_kernels).contains(names::without_parameters(&row.name));
    let may_have_moved = |row: &Function| {
        !new.uncompiled.is_empty() && asked.only.is_empty() && !asked.prune && is_in_tree(row)
    };
    // Two generated sources of one name may be one that moved, or two.
    let may_be_unbuilt = |row: &Function, reach| {
        (!lacks_units && row.unit.is_some() && reach != Reach::Rebuilt) || is_in_tree(row)
    };
    let keeps_kernel = |old: &Function, pair: &Pair| match pair.after {
        // What looks like a rename may be a move and a new kernel.
        Some(_) if pair.has_another_function() && may_have_moved(old) => true,
        // Part of a suite may just not call the old configuration.
        Some(_)
            if asked.partial
                && (pair.match_kind.guess().is_some()
                    || pair.match_kind == MatchKind::Followed)
                && names::is_specialisation(&old.name) =>
        {
            true
        }
        // Where kernels are missing, the row of a seeming rename or of a namesake may just be one more of them.
        Some(_) if lacks_kernels => pair.may_be_stranger() || pair.may_be_namesake(),
        Some(_) => {
            (is_careful || asked.partial)
                && may_be_unbuilt(old, pair.reach)
                && pair.may_be_stranger()
        }
        None if asked.improved_only => true,
        None if asked.only.is_empty() && !asked.prune && is_in_tree(old) => true,
        None if selection.partial => !units.shows_removal(old, pair.reach),
        // A log that has fewer equal namesakes does not say which unit it lacks.
        None if pair.is_recount && old.unit.is_some() => is_careful,
        None => is_missing(pair),
    };
    let (kernels, unmeasured) = rows::merge(&run.kernels, selection, &keeps_kernel, &mut warnings);

    // A function is listed only while it spills, so its absence is a gain where all spills were seen.
    let is_part = selection.partial || !unmeasured.is_empty();
    let groups = run.functions();
    let stopped = match may_lack_units && !old.functions.is_empty() {
        true => stopped_spilling(old, new),
        false => HashSet::new(),
    };
    // A function of that name may be a namesake, in a file that was measured.
    let kept =
        (old.kernels.iter()).filter(|row| row.unit.is_some() && unmeasured.contains(&row.name));
    let unseen_units = HashSet::<_>::from_iter(kept.map(|row| &row.unit));
    // A static function's name may be another's by now, where a kernel has left its file.
    let deserted = HashSet::<_>::from_iter(
        old.kernels
            .iter()
            .filter(|row| may_have_moved(row))
            .map(|row| &row.unit),
    );
    let mut shown = Measurement::default();
    if !new.uncompiled.is_empty() {
        shown.functions = [&*new.spill_free, &new.functions].concat();
        names::assign(&mut shown);
    }
    let measured = shown
        .functions
        .iter()
        .into_group_map_by(|row| (names::without_parameters(&row.name), row.file()));
    // Its old row then stays only where that leaves the one in its place no room.
    let stays_beside = |row: &Function| {
        let mut namesakes = measured
            .get(&(names::without_parameters(&row.name), row.file()))?
            .iter()
            .filter(|new| new.arch == row.arch && names::parameters(new) == names::parameters(row))
            .peekable();
        namesakes.peek()?;
        Some(
            deserted.contains(&row.unit)
                && namesakes.all(|new| row.figures.spilled() < new.figures.spilled()),
        )
    };
    let keeps_function = |row: &Function, pair: &Pair| {
        let is_removed = units.shows_removal(row, pair.reach) && !asked.improved_only;
        let is_gone = is_removed || !(is_part || may_lack_units);
        let has_stopped =
            stopped.contains(&std::ptr::from_ref(row)) && !unseen_units.contains(&row.unit);
        // It may have moved with a kernel that calls it.
        let may_be_gone =
            pair.after.is_none() || pair.has_another_function() || pair.may_be_stranger();
        let may_have_moved = !new.uncompiled.is_empty() && asked.only.is_empty() && !asked.prune;
        let is_rebuilt = row
            .unit
            .as_ref()
            .is_some_and(|unit| units.reach_of(unit) == Reach::Rebuilt);
        let is_kept = match stays_beside(row).filter(|_| may_have_moved && is_rebuilt) {
            Some(stays) => stays,
            None => {
                may_have_moved && may_be_gone
                    || pair.after.is_none() && !(is_gone && new.sees_spills())
            }
        };
        is_kept && !has_stopped
    };
    let (functions, unseen) = rows::merge(&groups, selection, &keeps_function, &mut warnings);
    if !is_part && !new.sees_spills() {
        let unseen = groups.iter().filter(|group| group.after.is_empty());
        (warnings.spills_kept).extend(unseen.map(|group| group.before[0].name.clone()));
    }
    let is_mixed = (asked.is_selective() && !old.kernels.is_empty()) || !unmeasured.is_empty();
    let mut baseline = Measurement {
        toolchain: toolchain(
            old,
            new,
            is_mixed && (asked.keeps_labels() || !unmeasured.is_empty()),
        ),
        libraries: libraries(old, new, &kernels, asked.is_selective(), is_part),
        kernels,
        functions,
        ..Measurement::default()
    };
    // Such a row may be from any of the old units.
    let keeps_all = is_mixed
        && (baseline.kernels.iter())
            .any(|row| row.symbol.is_none() && row.source_listed && row.unit.is_none());
    // A log names no units.
    let keeps_list = new.units.is_empty() || asked.partial || asked.improved_only;
    let kept = (old.units.iter()).filter(|unit| match units.reach_of(unit) {
        Reach::Rebuilt => keeps_all,
        Reach::Unbuilt => keeps_all || keeps_list || selection.partial,
        Reach::Partly | Reach::Unknown => keeps_all || keeps_list,
    });
    baseline.units = kept.cloned().collect();
    add_units(&mut baseline, old, new, units);
    baseline.flags = flags(&baseline, old, new, asked);
    baseline.accepted = accepted(&baseline, old, asked);
    if asked.is_full() {
        // The old label would vouch for figures that any compiler may have made.
        let has_new_figures = |changes: Changes| changes.changed.len() + changes.added.len() > 0;
        if !new.toolchain.is_known() && has_new_figures(Changes::between(old, &baseline)) {
            baseline.toolchain = Toolchain::default();
        }
        warnings.kernels_kept = unmeasured;
        (warnings.kernels_kept).extend(unseen.into_iter().filter(|_| new.sees_spills()));
    } else if asked.only.is_empty() && !asked.improved_only {
        let moved = old
            .kernels
            .iter()
            .filter(|row| is_in_tree(row) && unmeasured.contains(&row.name));
        (warnings.kernels_kept).extend(
            moved
                .filter(|_| !new.uncompiled.is_empty())
                .map(|row| row.name.clone()),
        );
    }
    warnings.uncompiled.clone_from(&new.uncompiled);
    Update { baseline, warnings }
}

/// The baseline's device functions that a log shows with no spills.
fn stopped_spilling(old: &Measurement, new: &Measurement) -> HashSet<*const Function> {
    // Named with the others, so that overloads are told apart.
    let mut shown = Measurement {
        functions: [&*new.spill_free, &new.functions].concat(),
        ..Measurement::default()
    };
    names::assign(&mut shown);
    let groups = pairing::groups(&old.functions, &shown.functions, None);
    let is_spill_free = |row: &Function| row.figures.spilled() == Some(0);
    (groups.iter().flat_map(|group| &group.pairs))
        .filter(|pair| pair.match_kind.guess().is_none() && pair.after.is_some_and(is_spill_free))
        .filter_map(|pair| pair.before.map(std::ptr::from_ref))
        .collect()
}

/// Adds the measured units and those of the rows, and spells all as the file does. Where an old unit of a source
/// stays, that source's measured units keep their stored spelling.
fn add_units(baseline: &mut Measurement, old: &Measurement, new: &Measurement, units: &Units) {
    baseline.list_units_of_rows();
    let stored = old.all_units();
    let kept = baseline.units.iter().filter(|unit| stored.contains(unit));
    let kept: HashSet<Text> = kept.map(|unit| unit.stored_source()).collect();
    baseline.units.extend(new.units.iter().cloned());
    let settled = |unit: &Arc<Unit>| {
        let stored = units
            .stored(unit)
            .filter(|unit| kept.contains(&unit.stored_source()));
        stored.unwrap_or(unit).clone()
    };
    let all = BTreeSet::from_iter(baseline.units.iter().map(settled));
    let short = Unit::shortened(&all);
    for rows in [&mut baseline.kernels, &mut baseline.functions] {
        for unit in rows.iter_mut().flat_map(|row| &mut row.unit) {
            *unit = short[&settled(unit)].clone();
        }
        sort_and_merge(rows);
    }
    baseline.units = short.into_values().collect();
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

/// Where old rows may stay, so do their flags.
fn flags(
    baseline: &Measurement,
    old: &Measurement,
    new: &Measurement,
    asked: Selection,
) -> BTreeMap<Text, BTreeSet<Text>> {
    let stored = old.sources();
    let of_source = |source: Text| {
        let flags = match (old.flags.get(&source), new.flags.get(&source)) {
            (old, _) if asked.keeps_labels() && stored.contains(&source) => old?.clone(),
            (Some(old), Some(new)) if asked.partial && new.len() < old.len() => old | new,
            (old, new) => new.or(old)?.clone(),
        };
        Some((source, flags))
    };
    baseline
        .units
        .iter()
        .map(|unit| unit.stored_source())
        .filter_map(of_source)
        .collect()
}

/// An accept that leaves a row as the parent has it is counted, so that it shows in the diff. New figures end the count.
fn accepted(baseline: &Measurement, old: &Measurement, asked: Selection) -> BTreeMap<Text, u32> {
    let mut counts = old.accepted.clone();
    let rows = old
        .kernels
        .iter()
        .chain(&old.functions)
        .filter(|_| !counts.is_empty());
    let lasts = HashMap::<_, _>::from_iter(rows.map(|row| {
        let sides = [old, baseline].map(|side| side.rows_named(&row.name, &row.arch));
        (
            baseline::count_key(&row.name, &row.arch),
            baseline::has_same_figures(sides),
        )
    }));
    counts.retain(|key, _| lasts.get(key).copied().unwrap_or(!asked.is_full()));
    let is_asked = |name: &Text| {
        let row = Function {
            name: name.clone(),
            ..Function::default()
        };
        asked.only.is_empty()
            || asked
                .only
                .iter()
                .any(|glob| glob.is_name_of(&row) || glob.matches_row(&row))
    };
    for ((name, arch), count) in asked.choice.iter().flat_map(|choice| &choice.counts) {
        counts.extend(is_asked(name).then(|| (baseline::count_key(name, arch), *count)));
    }
    counts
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

/// The new versions, unless a selection left some of the old version's kernels in place.
fn libraries(
    old: &Measurement,
    new: &Measurement,
    kept: &[Function],
    is_selective: bool,
    is_part: bool,
) -> BTreeMap<String, u32> {
    fn names(rows: &[Function]) -> BTreeSet<&Text> {
        rows.iter()
            .filter(|row| names::is_library(&row.name, None))
            .map(|row| &row.name)
            .collect()
    }
    if !is_selective && !is_part {
        return new.libraries.clone();
    }
    let is_old = is_selective && names(kept) != names(&new.kernels);
    let mut libraries = old.libraries.clone();
    for (name, &version) in &new.libraries {
        let known = libraries.entry(name.clone()).or_insert(version);
        // Part of a build may show only an older, vendored copy.
        if !is_old && (version > *known || !is_part) {
            *known = version;
        }
    }
    libraries
}
