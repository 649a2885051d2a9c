//! Follows kernels from a commit to the working tree, by their definitions.

mod conditions;
mod finder;
mod likeness;
mod trees;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::path::Path;

use foldhash::quality::FixedState;
use itertools::Itertools;

use crate::gpu::names;
use crate::model::{Descent, Function, Kind, Lineage, Measurement, Text};
use crate::util::git::Git;
use finder::Finder;
use likeness::Piece;
use trees::{Edited, Present, Trees};

/// No more commits than this are read.
pub const MOST_COMMITS: usize = 4;

/// `commits_of` is asked where a kernel's rows of `old`, or a family's, may have been measured, the likeliest first. The
/// first commit counts whose sources fit them.
pub fn follow<'a>(
    root: &Path,
    commits_of: impl Fn(&[&Function]) -> Vec<String>,
    old: &'a Measurement,
    new: &'a Measurement,
) -> Lineage {
    let group = |row: &Function| names::unnumbered(&row.name).0;
    let groups = |rows: &[&'a Function]| {
        let groups = rows.iter().copied().into_group_map_by(|row| group(row));
        groups
            .into_iter()
            .sorted_by(|a, b| a.0.cmp(&b.0))
            .collect_vec()
    };
    let mut all = Lineage::default();
    let [changed, _] = unsettled([old, new], |_| false);
    if changed.is_empty() {
        return all;
    }
    // What left may have taken the place of a kernel that had its new figures.
    let changed = groups(&changed);
    let latest = changed
        .iter()
        .filter_map(|(_, rows)| commits_of(rows).into_iter().next());
    let edited = Edited::read(root, latest.unique().take(MOST_COMMITS));
    let [mut olds, mut news] = unsettled([old, new], |row| edited.may_define(&row.name));
    if news.is_empty() {
        return all;
    }
    let groups = changed
        .into_iter()
        .chain(groups(&olds))
        .unique_by(|(name, _)| name.clone());
    let present = LazyCell::new(|| Present::read(root, olds.iter().chain(&news).copied()));
    let (mut read, mut chosen) = (BTreeMap::<String, Option<Finder>>::new(), HashMap::new());
    for (name, rows) in groups {
        let mut commits = commits_of(&rows);
        let fits = commits.iter().position(|commit| {
            if !read.contains_key(commit) && read.len() < MOST_COMMITS {
                read.insert(
                    commit.clone(),
                    Trees::read(root, commit, &present).map(|trees| Finder::new(trees, [old, new])),
                );
            }
            let finder = read.get_mut(commit).and_then(Option::as_mut);
            finder.is_some_and(|finder| rows.iter().all(|row| finder.find(0, row).is_sure))
        });
        commits.drain(..fits.unwrap_or(0));
        chosen.insert(
            name,
            commits.into_iter().find(|commit| read.contains_key(commit)),
        );
    }
    drop(present);
    // Rows of no known commit keep their names' kernels to themselves.
    news.retain(|row| chosen.get(&group(row)) != Some(&None));
    // New rows go with the old ones of their name or family first. What is left may have come from any commit.
    let is_of = |row: &Function, commit: &String| {
        chosen
            .get(&group(row))
            .map(|own| own.as_ref() == Some(commit))
    };
    let rounds = if chosen.values().all_equal() { 1 } else { 2 };
    for round in 0..rounds {
        for (commit, finder) in &mut read {
            let old = olds
                .iter()
                .copied()
                .filter(|row| is_of(row, commit) == Some(true));
            let new = news
                .iter()
                .copied()
                .filter(|row| round > 0 || is_of(row, commit) != Some(false));
            let rows = [old.collect(), Vec::from_iter(new)];
            let finder = finder.as_mut().filter(|_| !rows[0].is_empty());
            let Some(found) = finder.and_then(|finder| lineage(finder, &rows)) else {
                continue;
            };
            let own = [0, 1].map(|side| {
                HashSet::<_>::from_iter(
                    rows[side]
                        .iter()
                        .filter_map(|row| found.of(side, row).own()),
                )
            });
            for (side, open) in [&mut olds, &mut news].into_iter().enumerate() {
                open.retain(|row| {
                    found
                        .of(side, row)
                        .own()
                        .is_none_or(|number| !own[1 - side].contains(&number))
                });
            }
            all.absorb(found);
        }
    }
    all
}

/// Those of these kernels that the sources name now, and did not at `commit`, even in a comment or under `#if 0`.
pub fn newly_named(root: &Path, commit: &str, names: impl Iterator<Item = Text>) -> BTreeSet<Text> {
    let edited = LazyCell::new(|| Edited::read(root, [commit.to_owned()].into_iter()));
    let was_named = |word: String| {
        let files = Git::at(root).list(
            &[
                "grep",
                "-lzwiE",
                "-e",
                &format!("{}_*", regex::escape(&word)),
                commit,
            ],
            "",
        );
        files.iter().any(|file| trees::is_code(file))
    };
    let is_new =
        |name: &Text| edited.may_define(name) && !trees::own_keys(name).into_iter().all(was_named);
    names.filter(is_new).collect()
}

/// The rows that their names do not pair. A number may have passed to another lambda or region, so a row of one brings
/// all of its family. A name may have passed to another kernel, so a kernel brings those of its file.
fn unsettled(
    sides: [&Measurement; 2],
    is_edited: impl Fn(&Function) -> bool,
) -> [Vec<&Function>; 2] {
    let is_settled = |row: &Function, other: &Measurement| {
        (row.kind != Kind::Kernel || names::is_specialisation(&row.name) || !is_edited(row))
            && other.rows_named(&row.name, &row.arch).any(|one| {
                let is_same_file = row
                    .file()
                    .zip(one.file())
                    .is_none_or(|(own, other)| own == other);
                match row.kind {
                    Kind::Kernel if row.name.contains('#') => {
                        is_same_file && one.figures.agrees_with(&row.figures)
                    }
                    Kind::Kernel => is_same_file,
                    _ => is_same_file && names::parameters(one) == names::parameters(row),
                }
            })
    };
    let all = |side: usize| sides[side].kernels.iter().chain(&sides[side].functions);
    let open = [0, 1]
        .map(|side| Vec::from_iter(all(side).filter(|row| !is_settled(row, sides[1 - side]))));
    let families = HashSet::<_>::from_iter(
        open.iter()
            .flatten()
            .filter_map(|row| names::series(&row.name)),
    );
    let is_named = |row: &Function| {
        row.kind == Kind::Kernel
            && names::series(&row.name).is_none()
            && !names::is_specialisation(&row.name)
    };
    let files = HashSet::<_>::from_iter(
        open.iter()
            .flatten()
            .filter(|row| is_named(row))
            .map(|row| row.file()),
    );
    [0, 1].map(|side| {
        let is_wanted = |row: &&Function| match names::series(&row.name) {
            Some(own) => families.contains(&own),
            None => {
                is_named(row) && files.contains(&row.file()) || !is_settled(row, sides[1 - side])
            }
        };
        all(side).filter(is_wanted).collect()
    })
}

fn lineage<'a>(finder: &mut Finder<'a>, rows: &[Vec<&'a Function>; 2]) -> Option<Lineage> {
    let found =
        [0, 1].map(|side| Vec::from_iter(rows[side].iter().map(|row| finder.find(side, row))));
    let distinct = (found.each_ref()).map(|side| {
        Vec::from_iter(
            side.iter()
                .flat_map(|one| one.own.iter().chain(&one.classes))
                .unique(),
        )
    });
    let numbers = finder.trees.numbers(&distinct)?;
    let numbered = |side: usize, pieces: &[Piece]| {
        Vec::from_iter(pieces.iter().map(|piece| numbers[side][piece]).unique())
    };
    let lists =
        [0, 1].map(|side| Vec::from_iter(found[side].iter().map(|one| numbered(side, &one.own))));
    let mut lineage = Lineage::default();
    for side in 0..2 {
        for ((row, found), own) in rows[side].iter().zip(&found[side]).zip(&lists[side]) {
            // Which row it became may depend on how a condition came out.
            let is_split =
                |other: &Vec<u64>| other != own && other.iter().any(|one| own.contains(one));
            let is_known = !found.has_choices || !lists[1 - side].iter().any(is_split);
            let classes = numbered(side, &found.classes)
                .into_iter()
                .sorted()
                .collect_vec();
            let [definition, classes] =
                [own, &classes].map(|list| (is_known && !list.is_empty()).then(|| number(list)));
            lineage.insert(
                side,
                row,
                Descent {
                    definition,
                    classes,
                    expansion: found.expansion,
                    is_edited: (found.own.iter())
                        .any(|piece| finder.trees.counterpart(side, &piece.path).is_some()),
                },
            );
        }
    }
    Some(lineage)
}

fn number(key: impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}
