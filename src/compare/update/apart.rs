//! The kernels of a partial run that get an entry of their own.
//!
//! A name has its parameters only where the build has an overload, so part of a build calls
//! `k(double*)` just `k`. The baseline's `k` may be `k(float*)` of another file, and must stay.

use std::collections::{HashMap, HashSet};

use super::Selection;
use crate::compare::pairing::{Group, MatchKind, Pair, Reach};
use crate::model::{Function, Text, distinct, sort_and_merge};
use crate::target::names;

/// The measured names that replace no row, each with the name to store it under. A name goes whole,
/// with all of its architectures.
pub fn names<'a>(groups: &[Group<'a>], selection: Selection) -> HashMap<&'a Text, Text> {
    if !selection.partial {
        return HashMap::new();
    }
    let stored = groups.iter().flat_map(|group| group.before.first());
    let stored: HashSet<&str> = stored.map(|row| &*row.name).collect();
    let functions: HashSet<&str> = stored
        .iter()
        .map(|name| names::without_parameters(name))
        .collect();
    let (mut apart, mut rebuilt) = (HashMap::new(), HashSet::new());
    for group in groups {
        let was_one = distinct(group.before).len() == 1;
        for Pair { before, after, .. } in group.pairs(true) {
            let Some(after) = after else { continue };
            let is_apart = match before {
                Some(before) if group.reach(before) == Reach::Rebuilt => {
                    rebuilt.insert(&after.name);
                    continue;
                }
                // Figures from before the device link never replace linked ones, and get no entry either.
                Some(before) if after.is_unlinked() && !before.is_unlinked() => false,
                Some(before) => !may_replace(before, after, group),
                None if group.before.is_empty() => {
                    functions.contains(&*after.name) && !stored.contains(&*after.name)
                }
                // If the baseline already lists several namesakes, the row just joins them.
                None => was_one,
            };
            if is_apart {
                let is_taken = functions.contains(&*after.name);
                apart.insert(
                    &after.name,
                    if is_taken {
                        signature(after)
                    } else {
                        after.name.clone()
                    },
                );
            }
        }
    }
    apart.retain(|name, _| !rebuilt.contains(name));
    apart
}

/// Whether nothing is lost by storing `after` in place of `before`, whose file was perhaps not built.
fn may_replace(before: &Function, after: &Function, group: &Group) -> bool {
    if group.match_kind.guess().is_some() {
        // The lambdas and regions of one function are built together.
        return group.match_kind == MatchKind::Renumbered;
    }
    let signature = signature(after);
    let has_no_overloads = *signature == *names::without_parameters(&signature)
        || after.name.contains('#')
        || names::is_library(&after.name, after.symbol.as_deref());
    // Several files gave the row, and one was compiled. Unless it is a template's, theirs may be other kernels.
    let has_namesakes = before.source_listed
        && before.file.is_none()
        && after.file.is_some()
        && !after.name.contains(['<', '#']);
    before.figures.agrees_with(&after.figures)
        || (!has_namesakes && (has_no_overloads || signature == before.name))
}

/// Names the rows of a partial update as a whole build would, where an overload was renamed or removed.
pub fn respell(old: &[Function], rows: &mut Vec<Function>) {
    let (before, after) = (overloads(old), overloads(rows));
    let had_overloads = |function: &str| before.get(function).is_some_and(|names| names.len() > 1);
    let respelled = |row: &Function| {
        let function = names::without_parameters(&row.name);
        let is_new = || {
            before
                .get(function)
                .is_none_or(|names| !names.contains(&*row.name))
        };
        match after[function].len() {
            _ if names::is_specialisation(&row.name) => None,
            1 => had_overloads(function).then(|| function.into()),
            _ => is_new().then(|| signature(row)),
        }
    };
    let names: Vec<Option<Text>> = rows.iter().map(respelled).collect();
    for (row, name) in rows.iter_mut().zip(names) {
        if let Some(name) = name {
            row.name = name;
        }
    }
    sort_and_merge(rows);
}

/// The names that each function has.
fn overloads(rows: &[Function]) -> HashMap<&str, HashSet<&str>> {
    let mut all: HashMap<_, HashSet<_>> = HashMap::new();
    for row in rows {
        all.entry(names::without_parameters(&row.name))
            .or_default()
            .insert(&*row.name);
    }
    all
}

pub fn signature(row: &Function) -> Text {
    names::signature(&row.name, row.symbol.as_deref()).into()
}
