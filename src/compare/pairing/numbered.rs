//! Lambdas and regions, whose numbers shift when one is inserted or removed.
//!
//! ```text
//! baseline    f::{lambda#1} 32                         f::{lambda#2} 64
//! measured    f::{lambda#1} 32    f::{lambda#2} 16     f::{lambda#3} 64
//! ```
//!
//! The diff shows that the old #2 is the new #3. By name it would be a drop to 16.

use std::collections::{BTreeMap, HashSet};

use super::instances::{self, Names};
use super::pair::MatchKind;
use super::pool::{Bucket, Keyed, Pool};
use super::renames::{self, Guesses};
use super::units::Reach;
use crate::gpu::names;

/// Pairs the names that differ only in their numbers.
pub(super) fn link(pool: &mut Pool) {
    let family = |one: &Keyed| names::series(&one.row.name);
    for family in pool.buckets(family, family) {
        for part in by_unit(pool, family) {
            let is_rebuilt = |at: &usize| pool.sides[0][*at].reach == Reach::Rebuilt;
            let may_be_unbuilt = pool.is_part && !part[0].iter().all(is_rebuilt);
            let mut names = Names::of(pool, &part);
            let all = names.all();
            if names.are_followed(&all) {
                for bucket in names.split(&all, |one| one.definition) {
                    // A macro may repeat a lambda, and does so in one order until it is edited.
                    let [old, new] = [0, 1].map(|side| {
                        pool.sides[side][names.0[side][bucket[side][0]].places[0]]
                            .descent
                            .expansion
                    });
                    match bucket[0].len() == bucket[1].len() && old.is_some() && old == new {
                        true => bucket[0].iter().zip(&bucket[1]).for_each(|(&old, &new)| {
                            names.link(pool, [old, new], MatchKind::Followed)
                        }),
                        false => {
                            instances::link_unordered(pool, &mut names, bucket, MatchKind::Followed)
                        }
                    }
                }
                continue;
            }
            let [old, new] = names
                .0
                .each_ref()
                .map(|side| side.iter().map(|one| one.whole));
            if old.eq(new) {
                // No number came or went, so each keeps its own unless they only changed places.
                instances::link_equal_sets(pool, &mut names, &all, MatchKind::Renumbered);
            } else if !may_be_unbuilt || all[1].len() >= all[0].len() {
                instances::link_unordered(pool, &mut names, all, MatchKind::Renumbered);
            }
        }
    }
}

/// Pairs by the diff each lambda or region that moved to another function, where its name would pair it with another.
pub(super) fn link_displaced(pool: &mut Pool) {
    let numbered = |side: usize| {
        pool.sides[side]
            .iter()
            .filter(|one| one.function.contains('#'))
    };
    let names = [0, 1].map(|side| HashSet::<_>::from_iter(numbered(side).map(|one| one.function)));
    let displaced = (0..2).flat_map(|side| {
        numbered(side)
            .filter(|one| one.left > 0 && names.iter().all(|side| side.contains(one.function)))
    });
    let displaced = HashSet::<_>::from_iter(displaced.filter_map(|one| one.descent.own()));
    let definition = |one: &Keyed| one.descent.own().filter(|own| displaced.contains(own));
    for bucket in pool.buckets(
        |old| definition(old).filter(|_| old.reach == Reach::Rebuilt),
        definition,
    ) {
        renames::link(pool, &bucket, Guesses::All);
    }
}

/// Two units may each have a `main`, with lambdas of its own. Those that only one side has go together, since
/// a file may have been renamed.
fn by_unit(pool: &Pool, family: Bucket) -> Vec<Bucket> {
    let knows_units =
        [0, 1].map(|side| (family[side].iter()).all(|&at| pool.sides[side][at].unit.is_some()));
    let mut parts: BTreeMap<_, Bucket> = BTreeMap::new();
    for (side, places) in family.into_iter().enumerate() {
        for at in places {
            let one = &pool.sides[side][at];
            if one.reach != Reach::Unbuilt || !knows_units[1] {
                let unit = one.unit.filter(|_| knows_units == [true; 2]);
                parts.entry(unit).or_default()[side].push(at);
            }
        }
    }
    let (mut parts, lone): (Vec<_>, Vec<_>) =
        (parts.into_values()).partition(|part| part.iter().all(|side| !side.is_empty()));
    parts.push([0, 1].map(|side| {
        let mut places = Vec::from_iter(lone.iter().flat_map(|part| &part[side]).copied());
        places.sort_unstable();
        places
    }));
    parts
}
