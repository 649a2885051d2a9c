//! Overloads that several files have, as static kernels or from a header.
//!
//! When one file's kernel changes its parameters, it leaves a name that the other files keep, or
//! takes one that they have. Names cannot follow that, so these are paired file by file:
//!
//! ```text
//! baseline                    measurement
//! init in a.cu and b.cu       init(float*) in a.cu, init(float*, int) in b.cu
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::slice::from_ref;

use super::{MatchKind, Named, Part, Pool, Reach};
use crate::gpu::names;
use crate::model::{Function, Text};

/// One file's copy of a row.
struct Instance<'a> {
    row: &'a Function,
    file: &'a Text,
    parameters: Option<Text>,
}

type Sides<'a> = [Vec<Instance<'a>>; 2];

pub(super) fn link<'a>(pool: &mut Pool<'a>, part: Option<Part>) {
    let function = |named: Named<'a>| names::without_parameters(&named[0].name);
    let overloaded = (pool.before.iter().chain(&pool.after))
        .filter(|named| function(named).len() < named[0].name.len());
    let mut families: BTreeMap<&str, [Vec<Named>; 2]> = overloaded
        .map(|named| (function(named), Default::default()))
        .collect();
    if families.is_empty() {
        return;
    }
    for (side, all) in [&pool.before, &pool.after].into_iter().enumerate() {
        for &named in all {
            (families.entry(function(named))).and_modify(|family| family[side].push(named));
        }
    }
    let mut taken = HashSet::new();
    for family in families.values().filter(|family| is_tangled(family)) {
        let pairs = pairs(family, part);
        let rows = pairs.iter().flat_map(|&(old, new, _)| [old, new]);
        let paired: HashSet<_> = rows.map(<[_]>::as_ptr).collect();
        let is_paired = |row: &Function| paired.contains(&from_ref(row).as_ptr());
        pool.linked.extend(pairs);
        // A name that found no partner at all may still be a rename.
        for (side, all) in family.iter().enumerate() {
            for named in all.iter().filter(|named| named.iter().any(is_paired)) {
                taken.insert(named.as_ptr());
                for row in named.iter().filter(|row| !is_paired(row)) {
                    let mut sides: [Named; 2] = [&[], &[]];
                    sides[side] = from_ref(row);
                    pool.linked.push((sides[0], sides[1], MatchKind::SameName));
                }
            }
        }
    }
    for side in [&mut pool.before, &mut pool.after] {
        side.retain(|named| !taken.contains(&named.as_ptr()));
    }
}

/// Whether every file is known, some name is in several, and a name came, went or changed files.
fn is_tangled(family: &[Vec<Named>; 2]) -> bool {
    fn places<'a>(side: &[Named<'a>]) -> Vec<(&'a Text, BTreeSet<&'a Text>)> {
        let files = |named: Named<'a>| named.iter().flat_map(|row| row.files.iter()).collect();
        Vec::from_iter(side.iter().map(|named| (&named[0].name, files(named))))
    }
    let mut rows = family.iter().flatten().copied().flatten();
    let [before, after] = family.each_ref().map(|side| places(side));
    rows.all(|row| row.files.are_known())
        && before
            .iter()
            .chain(&after)
            .any(|(_, files)| files.len() > 1)
        && before != after
}

fn pairs<'a>(
    family: &[Vec<Named<'a>>; 2],
    part: Option<Part>,
) -> Vec<(Named<'a>, Named<'a>, MatchKind)> {
    let mut sides = family.each_ref().map(|side| instances(side));
    let is_built = |old: &Instance| {
        part.is_none_or(|part| part.reach(old.row, Some(old.file)) != Reach::Untouched)
    };
    sides[0].retain(is_built);
    // The unchanged first, then those that moved, then those that were edited.
    let same = take(&mut sides, |one| (Some(one.file), one.parameters.clone()));
    let moved = take(&mut sides, |one| one.parameters.clone());
    let edited = take(&mut sides, |one| one.file);
    let kind = |old: &Function, new: &Function| match old.name == new.name {
        true => MatchKind::SameName,
        false if part.is_some() && new.name.len() < old.name.len() => {
            MatchKind::SameSignaturePartial
        }
        false => MatchKind::SameSignature,
    };
    let sure = (same.into_iter().chain(moved)).map(|(old, new)| (old, new, kind(old, new)));
    let guessed = (edited.into_iter()).map(|(old, new)| (old, new, MatchKind::Parameters));
    let all = sure.chain(guessed);
    let mut seen = HashSet::new();
    all.map(|(old, new, kind)| (from_ref(old), from_ref(new), kind))
        .filter(|(old, new, _)| seen.insert((old.as_ptr(), new.as_ptr())))
        .collect()
}

/// In the order of figures.
fn instances<'a>(side: &[Named<'a>]) -> Vec<Instance<'a>> {
    let mut all = Vec::new();
    for named in side {
        let parameters = names::parameters(&named[0]);
        for row in *named {
            all.extend(row.files.iter().map(|file| Instance {
                row,
                file,
                parameters: parameters.clone(),
            }));
        }
    }
    all.sort_by_key(|one| one.row.figures.stored());
    all
}

/// Takes out the pairs of one architecture and key. Where some are left over, the lowest old figures
/// meet the highest new ones, so that no rise is missed.
fn take<'a, K: Eq + Hash>(
    sides: &mut Sides<'a>,
    key: impl Fn(&Instance<'a>) -> K,
) -> Vec<(&'a Function, &'a Function)> {
    let mut order = HashMap::new();
    let mut buckets: Vec<Sides> = Vec::new();
    for (side, all) in std::mem::take(sides).into_iter().enumerate() {
        for one in all {
            let at = *(order.entry((&one.row.arch, key(&one)))).or_insert(buckets.len());
            buckets.resize_with(buckets.len().max(at + 1), Default::default);
            buckets[at][side].push(one);
        }
    }
    let mut pairs = Vec::new();
    for [mut before, mut after] in buckets {
        let count = before.len().min(after.len());
        let both = before
            .drain(..count)
            .zip(after.drain(after.len() - count..));
        pairs.extend(both.map(|(old, new)| (old.row, new.row)));
        sides[0].extend(before);
        sides[1].extend(after);
    }
    for side in sides {
        side.sort_by_key(|one| one.row.figures.stored());
    }
    pairs
}
