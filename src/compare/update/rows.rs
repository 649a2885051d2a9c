//! Which rows stay, and which are taken.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::doubts::{self, Doubts};
use super::{Selection, Update, figures, spelling};
use crate::compare::pairing::{Group, MatchKind, Pair};
use crate::gpu::names;
use crate::model::{Figures, Function, Text, sort_and_merge};

/// A row's name and its stored parameters.
type Spelling = (Text, Option<Text>);

/// The rows of a new baseline, as they are gathered.
struct Rows<'a> {
    selection: Selection<'a>,
    /// Whether a row whose kernel was not measured stays, unless its file shows that it is gone.
    keeps_absent: &'a dyn Fn(&Function) -> bool,
    /// The names of the rows that stay for that reason.
    unmeasured: BTreeSet<Text>,
    doubts: Doubts<'a>,
    /// The functions that the baseline has overloads of.
    overloaded: HashSet<&'a str>,
    /// Of measured names.
    parameters: HashMap<&'a Text, Option<Text>>,
    /// For an old name and a rebuilt file, how its function is spelled now.
    edited: HashMap<(&'a Text, Option<&'a Text>), Spelling>,
    /// Old names that stay beside a new entry of the same function.
    doubled: HashSet<&'a Text>,
    kept: Vec<Pair<'a>>,
    all: Vec<Function>,
}

impl Update {
    /// The new rows, and the names of those that stay without having been measured.
    pub(super) fn merge(
        &mut self,
        groups: &[Group],
        selection: Selection,
        keeps_absent: &dyn Fn(&Function) -> bool,
    ) -> (Vec<Function>, BTreeSet<Text>) {
        let stored = groups.iter().flat_map(|group| group.before.first());
        let functions = stored.map(|row| (names::without_parameters(&row.name), &*row.name));
        let mut rows = Rows {
            selection,
            keeps_absent,
            unmeasured: BTreeSet::new(),
            doubts: Doubts::of(if selection.partial { groups } else { &[] }),
            overloaded: (functions.filter(|(function, name)| function != name))
                .map(|(function, _)| function)
                .collect(),
            parameters: HashMap::new(),
            edited: HashMap::new(),
            doubled: HashSet::new(),
            kept: Vec::new(),
            all: Vec::new(),
        };
        // Numbers shift together, or two lambdas would end up under one name.
        let renumbered = groups
            .iter()
            .filter(|group| group.match_kind == MatchKind::Renumbered && !selection.improved_only);
        let reused: HashSet<&Text> = renumbered
            .filter_map(|group| Some(&group.after.first()?.name))
            .collect();
        let covered = selection.covers(groups);
        let taken_counts: HashSet<_> = (groups.iter().zip(&covered))
            .filter_map(|(group, &is_covered)| shared_count(group).filter(|_| is_covered))
            .collect();
        for (group, is_covered) in groups.iter().zip(covered) {
            let follows = shared_count(group).is_some_and(|count| taken_counts.contains(&count))
                && differs_in_registers_alone(group);
            if is_covered || follows {
                for pair in group.pairs_by_file(selection.partial) {
                    rows.add(group, pair, self);
                }
            } else {
                rows.leave(group, &reused);
            }
        }
        rows.finish()
    }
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
    /// Keeps the figures of a group that was not selected.
    fn leave(&mut self, group: &Group, reused: &HashSet<&Text>) {
        let name = (group.after.first())
            .map(|row| &row.name)
            .filter(|name| reused.contains(name));
        let rows =
            (group.before.iter()).filter(|row| name.is_some() || !reused.contains(&row.name));
        self.all.extend(rows.map(|row| Function {
            name: name.unwrap_or(&row.name).clone(),
            ..row.clone()
        }));
    }

    fn add(&mut self, group: &Group<'a>, pair: Pair<'a>, update: &mut Update) {
        let is_apart = self.doubts.keeps_apart(group, &pair);
        let is_doubted = self.selection.is_full()
            && pair.before.is_some_and(self.keeps_absent)
            && group.may_be_stranger();
        let replaces = !is_apart && !is_doubted && !doubts::is_elsewhere(group, &pair);
        let replaced = pair.before.filter(|_| replaces);
        let measured = Pair {
            before: replaced,
            ..pair
        };
        let taken = update.taken(&measured, group, self.selection);
        let is_gone = |before: &Function| {
            pair.after.is_none() && (!(self.keeps_absent)(before) || group.shows_removal(&pair))
        };
        if let Some(before) = pair.before.filter(|before| !is_gone(before))
            && (taken.is_none() || !replaces)
        {
            self.kept.push(pair);
            if pair.after.is_none() || !replaces {
                self.unmeasured.insert(before.name.clone());
            }
        }
        if let Some((before, after)) = pair.before.zip(pair.after).filter(|_| is_apart) {
            if taken.is_some() || figures::is_no_worse(after, before) {
                update.rows_kept.push(before.name.clone());
            }
            if taken.is_some() && is_same_function(before, after) {
                self.doubled.insert(&before.name);
            }
        }
        let Some((mut row, after)) = taken.zip(pair.after) else {
            return;
        };
        row.parameters = match replaced.filter(|_| self.selection.improved_only) {
            Some(before) => before.parameters.clone(),
            None => self.parameters_of(after),
        };
        if let Some(before) = replaced.filter(|before| is_same_function(before, after)) {
            let spelling = (row.name.clone(), row.parameters.clone());
            self.edited.insert((&before.name, pair.old_file), spelling);
        }
        self.all.push(row);
    }

    fn parameters_of(&mut self, measured: &'a Function) -> Option<Text> {
        let is_needed =
            names::may_have_overloads(measured) || self.overloaded.contains(&*measured.name);
        let known = self.parameters.entry(&measured.name).or_insert_with(|| {
            let is_wanted = is_needed && !self.doubts.hides_parameters(measured);
            is_wanted.then(|| names::parameters(measured)).flatten()
        });
        known.clone()
    }

    fn finish(mut self) -> (Vec<Function>, BTreeSet<Text>) {
        for pair in &self.kept {
            let Some(before) = pair.before else { continue };
            let mut row = figures::share(before, pair.old_file, pair.copies);
            // An architecture that was not built has the new parameters too.
            if let Some(spelling) = self.edited.get(&(&before.name, pair.old_file)) {
                (row.name, row.parameters) = spelling.clone();
            }
            // An entry without parameters beside one with them is what a whole build settles.
            row.parameters
                .take_if(|_| self.doubled.contains(&before.name));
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
