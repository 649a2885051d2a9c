//! Which rows stay, and which are taken.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::selection::Selection;
use super::warnings::Warnings;
use super::{figures, spelling};
use crate::compare::pairing::{Group, MatchKind, Pair, Reach};
use crate::gpu::names;
use crate::model::{Figures, Function, Text, Unit, sort_and_merge};

/// A row's name and its stored parameters.
type Spelling = (Text, Option<Text>);

/// The rows of a new baseline, as they are gathered.
struct Rows<'a> {
    selection: Selection<'a>,
    /// Whether a pair's old row stays, since the run may just have left its kernel out.
    keeps: &'a dyn Fn(&Function, &Pair) -> bool,
    /// The names of the rows that stay without having been measured.
    unmeasured: BTreeSet<Text>,
    /// Measured names that may be other kernels than the rows that they were compared with, so both are stored.
    unsure: HashSet<&'a Text>,
    /// The functions that the baseline has overloads of.
    overloaded: HashSet<&'a str>,
    /// Of measured names.
    parameters: HashMap<&'a Text, Option<Text>>,
    /// For an old name and its unit, how its function is spelled now.
    edited: HashMap<(&'a Text, &'a Option<Arc<Unit>>), Spelling>,
    kept: Vec<(&'a Function, u32)>,
    all: Vec<Function>,
}

/// The new rows, and the names of those that stay without having been measured.
pub fn merge<'a>(
    groups: &[Group<'a>],
    selection: Selection,
    keeps: &dyn Fn(&Function, &Pair) -> bool,
    warnings: &mut Warnings,
) -> (Vec<Function>, BTreeSet<Text>) {
    let stored = groups.iter().flat_map(|group| &group.before);
    let functions = stored.map(|row| (names::without_parameters(&row.name), &*row.name));
    let unsure = groups.iter().filter(|group| {
        selection.partial && group.pairs.iter().any(|pair| may_lose_a_row(pair, group))
    });
    let mut rows = Rows {
        selection,
        keeps,
        unmeasured: BTreeSet::new(),
        unsure: unsure.map(|group| &group.after[0].name).collect(),
        overloaded: (functions.filter(|(function, name)| function != name))
            .map(|(function, _)| function)
            .collect(),
        parameters: HashMap::new(),
        edited: HashMap::new(),
        kept: Vec::new(),
        all: Vec::new(),
    };
    let pairs = groups.iter().flat_map(|group| &group.pairs);
    // A lambda's row cannot stay while another takes its number, so all of its family stay as they are, unless
    // `--only` names one.
    let is_kept = |pair: &&Pair| {
        pair.after.is_none()
            && pair.reach == Reach::Rebuilt
            && (!selection.only.is_empty() || keeps(pair.row(), pair))
    };
    let kept = HashSet::<_>::from_iter(
        pairs
            .clone()
            .filter(|pair| pair.row().name.contains('#'))
            .filter(is_kept)
            .map(family),
    );
    let numbered = pairs
        .clone()
        .filter_map(|pair| pair.before)
        .filter(|row| row.name.contains('#'));
    let numbered = HashSet::<_>::from_iter(numbered.map(place));
    // One that comes from another function may take a number too.
    let takes_number = |pair: &Pair| {
        let sides = pair.before.zip(pair.after);
        pair.is_renumbered()
            || sides
                .is_some_and(|(old, new)| old.name != new.name && numbered.contains(&place(new)))
    };
    // Git cannot follow a row that was edited.
    let is_loosened = |row: &Function| {
        selection
            .choice
            .is_some_and(|choice| choice.restores(row).is_some())
    };
    let is_shifted = |pair: &&Pair| {
        !kept.is_empty() && (takes_number(pair) || pair.before.is_none_or(is_loosened))
    };
    let mut held = HashSet::<_>::from_iter(
        pairs
            .clone()
            .filter(is_shifted)
            .map(family)
            .filter(|own| kept.contains(own)),
    );
    let covered = selection.covers(groups);
    let asked = groups
        .iter()
        .zip(&covered)
        .filter(|(_, is_covered)| **is_covered && !selection.only.is_empty());
    for pair in asked.flat_map(|(group, _)| &group.pairs) {
        held.remove(&family(pair));
    }
    let is_held = |pair: &Pair| !held.is_empty() && held.contains(&family(pair));
    let is_renumbered =
        |pair: &&Pair| takes_number(pair) && !selection.improved_only && !is_held(pair);
    // A row that is not taken keeps its old file.
    let places = |pair: &Pair<'a>| {
        [pair.before, pair.after].map(|row| (&pair.row().name, row.and_then(Function::file)))
    };
    let renumbered = HashSet::from_iter(pairs.filter(is_renumbered).flat_map(places));
    let taken_counts: HashSet<_> = (groups.iter().zip(&covered))
        .filter_map(|(group, &is_covered)| shared_count(group).filter(|_| is_covered))
        .collect();
    for (group, is_covered) in groups.iter().zip(covered) {
        if group.pairs.iter().any(is_held) {
            rows.all
                .extend(group.before.iter().filter_map(|row| selection.kept(row)));
            rows.unmeasured
                .extend(group.before.iter().map(|row| row.name.clone()));
            continue;
        }
        let follows = shared_count(group).is_some_and(|count| taken_counts.contains(&count))
            && differs_in_registers_alone(group);
        match is_covered || follows {
            true => (group.pairs.iter()).for_each(|pair| rows.add(pair, warnings)),
            false => rows.leave(group, &renumbered),
        }
    }
    rows.finish()
}

fn family<'a>(pair: &Pair<'a>) -> (String, Option<&'a Text>) {
    (names::unnumbered(&pair.row().name).0, pair.row().file())
}

fn place(row: &Function) -> (&Text, Option<&Text>) {
    (&row.name, row.file())
}

/// Whether the pair's old row may be of a kernel that was not built, although one like it was measured.
fn may_lose_a_row(pair: &Pair, group: &Group) -> bool {
    let Some((before, after)) = pair.before.zip(pair.after) else {
        return false;
    };
    // Figures from before the device link never replace linked ones, and get no entry either.
    let is_lower_bound = after.is_unlinked() && !before.is_unlinked();
    if pair.reach == Reach::Rebuilt || pair.match_kind == MatchKind::Copy || is_lower_bound {
        return false;
    }
    if pair.may_be_namesake() && before.unit.is_some() && after.unit.is_none() {
        return true;
    }
    let is_one_function = match (names::parameters(before), names::parameters(after)) {
        _ if pair.match_kind.guess().is_some() && before.name != after.name => {
            // The lambdas and regions of one function are built together.
            return !pair.is_renumbered();
        }
        (_, None) => true,
        (Some(old), Some(new)) if old != new => return true,
        // Parameters do not tell static namesakes apart.
        (Some(_), _) => !pair.has_namesakes,
        (None, _) => !names::may_have_overloads(after),
    };
    // Unless it is a template's, the kernels of several units may be different ones.
    let is_of_several = match (&before.unit, &after.unit) {
        (Some(_), Some(_)) => true,
        _ if after.name.contains(['<', '#']) => false,
        (Some(_), None) => group.before.len() > 1,
        (None, new) => before.source_listed && new.is_some(),
    };
    !before.figures.agrees_with(&after.figures) && (is_of_several || !is_one_function)
}

/// GCC gives a program's OpenMP regions one count, so accepting one accepts it for all.
fn shared_count<'a>(group: &Group<'a>) -> Option<(&'a Option<Text>, Option<u32>)> {
    let row = (group.after.first()).filter(|row| row.own_registers.is_some())?;
    Some((&row.arch, row.figures.registers))
}

fn differs_in_registers_alone(group: &Group) -> bool {
    let both = group.before.first().zip(group.after.first());
    both.is_some_and(|(old, new)| {
        let others = Figures {
            registers: None,
            ..old.figures
        };
        others.agrees_with(&new.figures)
    })
}

impl<'a> Rows<'a> {
    /// Keeps the figures of a group that was not selected. Numbers shift together, or two lambdas would end up
    /// under one name.
    fn leave(&mut self, group: &Group, renumbered: &HashSet<(&Text, Option<&Text>)>) {
        let own = (group.pairs.iter())
            .filter(|pair| pair.match_kind != MatchKind::Copy || pair.after.is_none());
        let mut seen = HashSet::new();
        for (row, pair) in own.filter_map(|pair| Some((pair.before?, pair))) {
            let name = match pair.is_renumbered() && !renumbered.is_empty()
                || self.selection.choice.is_some()
                    && pair.match_kind == MatchKind::Followed
                    && pair.copies > 0
                    && !(self.keeps)(row, pair)
            {
                true => &pair.row().name,
                // Another takes its number.
                false if renumbered.contains(&place(row)) => match pair.after {
                    Some(now) => &now.name,
                    None => continue,
                },
                false => &row.name,
            };
            self.all
                .extend(seen.insert(std::ptr::from_ref(row)).then(|| Function {
                    name: name.clone(),
                    ..row.clone()
                }));
        }
    }

    fn add(&mut self, pair: &Pair<'a>, warnings: &mut Warnings) {
        if let Some((old, new)) = pair.before.zip(pair.after)
            && self
                .selection
                .choice
                .is_some_and(|choice| choice.leaves(new))
        {
            return self.all.push(Function {
                unit: new.unit.clone(),
                ..old.clone()
            });
        }
        let is_copy = pair.match_kind == MatchKind::Copy && pair.after.is_some();
        let before = pair.before.filter(|_| !is_copy);
        let is_in_doubt = self.selection.partial && pair.reach != Reach::Rebuilt;
        let is_unsure = is_in_doubt
            && pair
                .after
                .is_some_and(|row| self.unsure.contains(&row.name));
        let stays = before.filter(|old| is_unsure || (self.keeps)(old, pair));
        let replaced = before.filter(|_| stays.is_none());
        let measured = Pair {
            before: replaced,
            ..*pair
        };
        let taken = figures::taken(&measured, self.selection, warnings);
        self.unmeasured.extend(stays.map(|row| row.name.clone()));
        let is_refused = pair.after.is_some() && taken.is_none();
        let kept = stays.or(replaced.filter(|_| is_refused));
        self.kept.extend(kept.map(|row| (row, pair.copies)));
        if let Some((before, after)) = before.zip(pair.after).filter(|_| is_unsure)
            && (taken.is_some() || figures::is_no_worse(after, before))
        {
            warnings.rows_kept.insert(before.name.clone());
            // If it was this kernel, its parameters are out of date. A whole build settles an entry that has none.
            if taken.is_some() && before.unit.is_none() && pair.match_kind == MatchKind::Parameters
            {
                self.edited
                    .insert((&before.name, &before.unit), (before.name.clone(), None));
            }
        }
        let Some((mut row, after)) = taken.zip(pair.after) else {
            return;
        };
        row.parameters = match replaced {
            // A row whose parameters are unknown may stand for an overload too.
            Some(old)
                if self.selection.improved_only
                    || (is_in_doubt && names::parameters(old).is_none()) =>
            {
                old.parameters.clone()
            }
            _ => self.parameters_of(after),
        };
        if let Some(before) = replaced.filter(|before| is_same_function(before, after)) {
            let spelling = (row.name.clone(), row.parameters.clone());
            self.edited.insert((&before.name, &before.unit), spelling);
        }
        self.all.push(row);
    }

    fn parameters_of(&mut self, measured: &'a Function) -> Option<Text> {
        let is_needed =
            names::may_have_overloads(measured) || self.overloaded.contains(&*measured.name);
        let known = (self.parameters.entry(&measured.name))
            .or_insert_with(|| is_needed.then(|| names::parameters(measured)).flatten());
        known.clone()
    }

    fn finish(mut self) -> (Vec<Function>, BTreeSet<Text>) {
        for &(before, copies) in &self.kept {
            let Some(mut row) = self.selection.kept(before) else {
                continue;
            };
            row.copies = copies;
            // An architecture that was not built has the new parameters too.
            if let Some(spelling) = self.edited.get(&(&before.name, &before.unit)) {
                (row.name, row.parameters) = spelling.clone();
            }
            self.all.push(row);
        }
        match (self.selection.is_full() && self.kept.is_empty()) || self.selection.improved_only {
            true => sort_and_merge(&mut self.all),
            false => spelling::respell(&mut self.all),
        }
        spelling::trim(&mut self.all);
        (self.all, self.unmeasured)
    }
}

fn is_same_function(a: &Function, b: &Function) -> bool {
    names::without_parameters(&a.name) == names::without_parameters(&b.name)
}
