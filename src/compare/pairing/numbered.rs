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
use std::slice::from_ref;

use super::{MatchKind, Named, Part, Pool, Reach, distance};
use crate::gpu::names;
use crate::model::Text;

/// Past this many candidate pairs, each item takes the best of its next few partners.
const MAX_CELLS: usize = 1 << 20;
const LOOK_AHEAD: usize = 64;

type Numbered<'a> = (Vec<u32>, Named<'a>);

/// Names that differ only in their numbers, in the order of those numbers.
#[derive(Default)]
pub(super) struct Family<'a> {
    before: Vec<Numbered<'a>>,
    after: Vec<Numbered<'a>>,
    /// The file that the old names stand for, where each file has a family of its own.
    file: Option<&'a Text>,
}

/// Takes the families whose numbers or order changed out of the pool.
pub(super) fn set_aside<'a>(pool: &mut Pool<'a>, part: Option<Part>) -> Vec<Family<'a>> {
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
    let (mut shifted, mut taken) = (Vec::new(), HashSet::new());
    for mut family in families.into_values() {
        let all = family.before.iter().chain(&family.after);
        let names = Vec::from_iter(all.map(|(_, named)| named.as_ptr()));
        let mut parts = family.by_file(part);
        let moves = Vec::from_iter(parts.iter_mut().map(|one| one.is_shifted(part)));
        if moves.contains(&true) {
            shifted.extend(parts);
            taken.extend(names);
        } else if parts.iter().all(Family::is_one_sided) && family.is_shifted(part) {
            shifted.push(family);
            taken.extend(names);
        }
    }
    for side in [&mut pool.before, &mut pool.after] {
        side.retain(|named| !taken.contains(&named.as_ptr()));
    }
    shifted
}

impl<'a> Family<'a> {
    fn is_one_sided(&self) -> bool {
        self.before.is_empty() || self.after.is_empty()
    }

    /// Also sorts both sides, for [`link`].
    fn is_shifted(&mut self, part: Option<Part>) -> bool {
        self.before.sort_by(|a, b| a.0.cmp(&b.0));
        self.after.sort_by(|a, b| a.0.cmp(&b.0));
        let [old, new] = [&self.before, &self.after].map(|side| side.iter().map(|one| &one.0));
        if old.eq(new) {
            return put_back_in_order(&self.before, &mut self.after);
        }
        let is_rebuilt = |part: Part| {
            let mut rows = self.before.iter().flat_map(|(_, old)| *old);
            part.shows_absence && rows.all(|row| part.reach(row, self.file) == Reach::Rebuilt)
        };
        let may_be_unbuilt = self.after.len() < self.before.len() && !part.is_none_or(is_rebuilt);
        !self.is_one_sided() && !may_be_unbuilt
    }

    /// Two files may each have a `main`, with lambdas of its own. That gives a family for each file and
    /// architecture. There are none where files are unknown, or all names have the same.
    fn by_file(&self, part: Option<Part>) -> Vec<Self> {
        let sides = [&self.before, &self.after];
        let mut rows = sides.into_iter().flatten().flat_map(|(_, named)| *named);
        let differ = |side: &&Vec<Numbered>| {
            let mut rows = side.iter().flat_map(|(_, named)| *named);
            rows.any(|row| row.files != side[0].1[0].files)
        };
        let is_shared = part.is_some() && rows.clone().any(|row| row.files.len() > 1);
        if !(is_shared || sides.iter().any(differ)) || !rows.all(|row| row.files.are_known()) {
            return Vec::new();
        }
        let mut parts: BTreeMap<_, [Vec<Numbered>; 2]> = BTreeMap::new();
        for (side, names) in sides.into_iter().enumerate() {
            for (numbers, named) in names {
                for row in *named {
                    for file in row.files.iter() {
                        let one = parts.entry((&row.arch, file)).or_default();
                        one[side].push((numbers.clone(), from_ref(row)));
                    }
                }
            }
        }
        let parts = parts.into_iter().map(|((arch, file), [before, after])| {
            let file = Some(file);
            (
                arch,
                Self {
                    before,
                    after,
                    file,
                },
            )
        });
        let mut parts = Vec::from_iter(parts);
        for of_arch in parts.chunk_by_mut(|a, b| a.0 == b.0) {
            follow_rename(of_arch.iter_mut().map(|(_, family)| family), part);
        }
        parts.into_iter().map(|(_, family)| family).collect()
    }
}

/// If one file lost all of its names and one other gained some, it is taken for renamed.
fn follow_rename<'a: 'b, 'b>(
    families: impl Iterator<Item = &'b mut Family<'a>>,
    part: Option<Part>,
) {
    let is_built = |one: &Family| {
        let old = part.zip(one.before.first());
        old.is_none_or(|(part, (_, old))| part.reach(&old[0], one.file) == Reach::Rebuilt)
    };
    let changed = families.filter(|one| one.is_one_sided() && is_built(one));
    let (mut gone, mut new): (Vec<_>, Vec<_>) = changed.partition(|one| one.after.is_empty());
    if let ([gone], [new]) = (&mut gone[..], &mut new[..]) {
        gone.after = std::mem::take(&mut new.after);
    }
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
    // A row of several files is in the family of each.
    let (mut linked, mut placed) = (HashSet::new(), HashSet::new());
    for (old, new) in families.iter().flat_map(pairs) {
        if linked.insert([old.as_ptr(), new.as_ptr()]) {
            pool.linked.push((old, new, MatchKind::Renumbered));
            placed.extend([old.as_ptr(), new.as_ptr()]);
        }
    }
    for Family { before, after, .. } in families {
        for (rest, side) in [(&mut pool.before, before), (&mut pool.after, after)] {
            let names = side.into_iter().map(|(_, named)| named);
            rest.extend(names.filter(|named| placed.insert(named.as_ptr())));
        }
    }
}

fn pairs<'a>(Family { before, after, .. }: &Family<'a>) -> Vec<(Named<'a>, Named<'a>)> {
    let named = |(old, new): (usize, usize)| (before[old].1, after[new].1);
    // Among equally good alignments, the one that keeps names wins.
    let cost = |old, new| {
        let (old, new) = named((old, new));
        2 * distance(old, new) + u64::from(old[0].name != new[0].name)
    };
    if before.len() <= after.len() {
        let partners = align(before.len(), after.len(), cost);
        (0..).zip(partners).map(named).collect()
    } else {
        let partners = align(after.len(), before.len(), |new, old| cost(old, new));
        partners.into_iter().zip(0..).map(named).collect()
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
