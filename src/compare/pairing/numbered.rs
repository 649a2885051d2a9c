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

use std::collections::{BTreeMap, HashSet};

use super::{MatchKind, Named, Pool, distance};
use crate::target::names;

/// Past this many candidate pairs, each item takes the best of its next few partners.
const MAX_CELLS: usize = 1 << 20;
const LOOK_AHEAD: usize = 64;

type Numbered<'a> = (Vec<u32>, Named<'a>);

/// Names that differ only in their numbers, in the order of those numbers.
#[derive(Default)]
pub(super) struct Family<'a> {
    before: Vec<Numbered<'a>>,
    after: Vec<Numbered<'a>>,
}

/// Takes the families whose numbers or order changed out of the pool.
pub(super) fn set_aside<'a>(pool: &mut Pool<'a>, partial: bool) -> Vec<Family<'a>> {
    let mut families: BTreeMap<String, Family> = BTreeMap::new();
    for (side, is_before) in [(&pool.before, true), (&pool.after, false)] {
        for &named in side.iter().filter(|named| named[0].name.contains('#')) {
            let (plain, numbers) = names::unnumbered(&named[0].name);
            let family = families.entry(plain).or_default();
            if is_before {
                &mut family.before
            } else {
                &mut family.after
            }
            .push((numbers, named));
        }
    }
    let mut shifted: Vec<Family> = families.into_values().collect();
    shifted.retain_mut(|Family { before, after }| {
        before.sort_by(|a, b| a.0.cmp(&b.0));
        after.sort_by(|a, b| a.0.cmp(&b.0));
        let same_numbers = before
            .iter()
            .map(|(numbers, _)| numbers)
            .eq(after.iter().map(|(numbers, _)| numbers));
        let may_be_unbuilt = partial && after.len() < before.len();
        if same_numbers {
            return put_back_in_order(before, after);
        }
        !before.is_empty() && !after.is_empty() && !may_be_unbuilt
    });
    let taken = shifted
        .iter()
        .flat_map(|family| family.before.iter().chain(&family.after));
    let taken: HashSet<_> = taken
        .map(|(_, named)| std::ptr::from_ref(&named[0].name))
        .collect();
    for side in [&mut pool.before, &mut pool.after] {
        side.retain(|named| !taken.contains(&std::ptr::from_ref(&named[0].name)));
    }
    shifted
}

/// Whether the lambdas were only reordered: the same figures, under other numbers. If so, `after` is put in
/// the old order.
fn put_back_in_order<'a>(before: &[Numbered<'a>], after: &mut [Numbered<'a>]) -> bool {
    let changed =
        Vec::from_iter((0..before.len()).filter(|&at| distance(before[at].1, after[at].1) > 0));
    let by_figures = |side: &[Numbered]| {
        let mut places = changed.clone();
        places.sort_by_key(|&at| Vec::from_iter(side[at].1.iter().map(|row| row.figures.stored())));
        places
    };
    let moves = by_figures(before).into_iter().zip(by_figures(after));
    let moves = Vec::from_iter(moves.map(|(old, new)| (old, after[new].clone())));
    let is_reordered = !moves.is_empty()
        && moves
            .iter()
            .all(|(old, (_, new))| distance(before[*old].1, new) == 0);
    for (old, new) in moves.into_iter().filter(|_| is_reordered) {
        after[old] = new;
    }
    is_reordered
}

/// Pairs each family's names in order. Those left over are new or gone.
pub(super) fn link<'a>(pool: &mut Pool<'a>, families: Vec<Family<'a>>) {
    for family in families {
        let named = |side: Vec<Numbered<'a>>| -> Vec<Named<'a>> {
            side.into_iter().map(|(_, named)| named).collect()
        };
        let (before, after) = (named(family.before), named(family.after));
        // Among equally good alignments, the one that keeps names wins.
        let cost =
            |old: Named, new: Named| 2 * distance(old, new) + u64::from(old[0].name != new[0].name);
        let pairs: Vec<(usize, usize)> = if before.len() <= after.len() {
            let partners = align(before.len(), after.len(), |old, new| {
                cost(before[old], after[new])
            });
            (0..).zip(partners).collect()
        } else {
            align(after.len(), before.len(), |new, old| {
                cost(before[old], after[new])
            })
            .into_iter()
            .zip(0..)
            .collect()
        };
        let rest = |side: &[Named<'a>], used: HashSet<usize>| -> Vec<Named<'a>> {
            (0..side.len())
                .filter(|at| !used.contains(at))
                .map(|at| side[at])
                .collect()
        };
        pool.before
            .extend(rest(&before, pairs.iter().map(|pair| pair.0).collect()));
        pool.after
            .extend(rest(&after, pairs.iter().map(|pair| pair.1).collect()));
        pool.linked.extend(
            pairs
                .iter()
                .map(|&(old, new)| (before[old], after[new], MatchKind::Renumbered)),
        );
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
