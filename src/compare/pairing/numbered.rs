//! Lambdas and regions, whose numbers shift when one is inserted or removed.
//!
//! Where the set of numbers changed, the old and new lists are lined up in order, so that their
//! figures differ the least:
//!
//! ```text
//! baseline    f::{lambda#1} 32                         f::{lambda#2} 64
//! measured    f::{lambda#1} 32    f::{lambda#2} 16     f::{lambda#3} 64
//! ```
//!
//! The old #2 is the new #3, and the new #2 is a new kernel. By name it would be a drop to 16.

use std::collections::BTreeMap;

use super::distance::distance;
use super::pair::MatchKind;
use super::pool::{Bucket, Count, Keyed, Named, Pool};
use super::units::Reach;
use crate::gpu::names;

/// Past this many candidate pairs, each item takes the best of its next few partners.
const MAX_CELLS: usize = 1 << 20;
const LOOK_AHEAD: usize = 64;

/// Pairs the names that differ only in their numbers, where those numbers or their order changed.
pub(super) fn link(pool: &mut Pool) {
    let family = |one: &Keyed| {
        let name = &one.row.name;
        name.contains('#').then(|| names::unnumbered(name).0)
    };
    for family in pool.buckets(family, family) {
        for part in by_unit(pool, family) {
            let is_rebuilt = |at: &usize| pool.sides[0][*at].reach == Reach::Rebuilt;
            let may_be_unbuilt = pool.is_part && !part[0].iter().all(is_rebuilt);
            let [before, after] = [0, 1].map(|side| {
                let mut named = pool.by_name(side, &part[side]);
                named.sort_by_cached_key(|one| names::unnumbered(&one.rows[0].name).1);
                named
            });
            let pairs = if before.iter().map(name).eq(after.iter().map(name)) {
                reordered(&before, &after)
            } else if may_be_unbuilt && after.len() < before.len() {
                Vec::new()
            } else {
                lined_up(&before, &after)
            };
            for (old, new) in pairs {
                let places = [&before[old], &after[new]].map(|one| one.places.clone());
                pool.link(places, MatchKind::Renumbered, Count::AtLeast);
            }
        }
    }
}

fn name<'a>(named: &Named<'a>) -> &'a str {
    &named.rows[0].name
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

/// The names whose figures changed, if they only changed places.
fn reordered(before: &[Named], after: &[Named]) -> Vec<(usize, usize)> {
    let is_same = |&(old, new): &(usize, usize)| distance(&before[old].rows, &after[new].rows) == 0;
    let changed = Vec::from_iter((0..before.len()).filter(|&at| !is_same(&(at, at))));
    let by_figures = |side: &[Named]| {
        let mut places = changed.clone();
        places.sort_by_cached_key(|&at| {
            Vec::from_iter(side[at].rows.iter().map(|row| row.figures.stored()))
        });
        places
    };
    let moves = Vec::from_iter(by_figures(before).into_iter().zip(by_figures(after)));
    if moves.iter().all(is_same) {
        moves
    } else {
        Vec::new()
    }
}

/// Pairs the names in order. Those left over are new or gone.
fn lined_up(before: &[Named], after: &[Named]) -> Vec<(usize, usize)> {
    // Among equally good alignments, the one that keeps names wins.
    let cost = |old: usize, new: usize| {
        let (old, new) = (&before[old], &after[new]);
        2 * distance(&old.rows, &new.rows) + u64::from(name(old) != name(new))
    };
    if before.len() <= after.len() {
        (0..).zip(align(before.len(), after.len(), cost)).collect()
    } else {
        let partners = align(after.len(), before.len(), |new, old| cost(old, new));
        partners.into_iter().zip(0..).collect()
    }
}

/// For each of `few` items, its partner among `many`: in order, and at the least total cost.
fn align(few: usize, many: usize, cost: impl Fn(usize, usize) -> u64) -> Vec<usize> {
    let spare = many - few;
    if few * (spare + 1) > MAX_CELLS {
        let mut skipped = 0;
        let partner = |item: usize| {
            let next = skipped..=spare.min(skipped + LOOK_AHEAD);
            skipped = next
                .min_by_key(|skipped| cost(item, item + skipped))
                .unwrap_or(skipped);
            item + skipped
        };
        return (0..few).map(partner).collect();
    }
    // best[item][skipped]: the least cost of pairing `item` and all later ones, with that many passed over.
    let mut best = vec![vec![0; spare + 1]; few + 1];
    for item in (0..few).rev() {
        for skipped in (0..=spare).rev() {
            let here = cost(item, item + skipped) + best[item + 1][skipped];
            best[item][skipped] = best[item]
                .get(skipped + 1)
                .map_or(here, |&later| here.min(later));
        }
    }
    let mut skipped = 0;
    let partner = |item: usize| {
        while best[item][skipped] != cost(item, item + skipped) + best[item + 1][skipped] {
            skipped += 1;
        }
        item + skipped
    };
    (0..few).map(partner).collect()
}
