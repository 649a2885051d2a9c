//! Names that an earlier release spelled otherwise, where several of them belong together.
//!
//! Two stored names may be one today, and a region's symbol does not say what its number is:
//!
//! ```text
//! baseline                                        measured
//! __omp_offloading_2f_a1_main_l9_cce$noloop$form  main::{region#1} in one file
//! __omp_offloading_2f_b2_main_l5_cce$noloop$form  main::{region#1} in another
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::iter::repeat_n;
use std::slice::from_ref;

use super::{MatchKind, Named, Pool};
use crate::gpu::names;
use crate::model::{Function, Text};

pub(super) fn link<'a>(pool: &mut Pool<'a>) {
    let is_old = |named: &&Named| {
        let name = &named[0].name;
        let is_measured = || (pool.after.binary_search_by_key(&name, |new| &new[0].name)).is_ok();
        names::respelled(name) != **name && !is_measured()
    };
    let key = |named: &Named| names::family(&names::respelled(&named[0].name));
    let keys = pool.before.iter().filter(is_old).map(key);
    let mut families = BTreeMap::from_iter(keys.map(|key| (key, [Vec::new(), Vec::new()])));
    if families.is_empty() {
        return;
    }
    for (side, names) in [&pool.before, &pool.after].into_iter().enumerate() {
        for named in names {
            if let Some(family) = families.get_mut(&key(named)) {
                family[side].push(*named);
            }
        }
    }
    let mut taken = HashSet::new();
    for [old, new] in families.into_values() {
        // Numbered names, one for one, are lined up like any others.
        let is_numbered = old.len() <= new.len() && old.iter().all(|one| one[0].name.contains('#'));
        if old.len() < 2 || new.is_empty() || is_numbered {
            continue;
        }
        taken.extend(old.iter().chain(&new).map(|named| named.as_ptr()));
        let mut by_arch: BTreeMap<_, [Vec<&'a Function>; 2]> = BTreeMap::new();
        for (side, names) in [old, new].into_iter().enumerate() {
            for row in names.into_iter().flatten() {
                by_arch.entry(&row.arch).or_default()[side].push(row);
            }
        }
        for [old, new] in by_arch.into_values() {
            pool.linked.extend(pair_rows(old, new));
        }
    }
    for side in [&mut pool.before, &mut pool.after] {
        side.retain(|named| !taken.contains(&named.as_ptr()));
    }
}

/// On one architecture: by symbol, then by equal figures, then the lowest old rows with the highest
/// new ones, so that no rise is missed.
fn pair_rows<'a>(
    mut old: Vec<&'a Function>,
    mut new: Vec<&'a Function>,
) -> Vec<(Named<'a>, Named<'a>, MatchKind)> {
    old.sort_by_key(|row| row.figures);
    new.sort_by_key(|row| Reverse(row.figures));
    let mut rows = Rows {
        spare: old.len().saturating_sub(new.len()),
        uses: vec![0; new.len()],
        old,
        new,
        pairs: Vec::new(),
    };
    let spelling = |row: &Function| match &row.symbol {
        Some(symbol) => Text::from(names::uncorrected(symbol)),
        None => row.name.clone(),
    };
    rows.pair_by(|row| (spelling(row), row.figures.stored()));
    rows.pair_by(spelling);
    rows.pair_by(|row| row.figures.stored());
    let mut free = Vec::from_iter((0..rows.new.len()).filter(|&at| rows.uses[at] == 0));
    let copies = |at: usize| {
        repeat_n(
            at,
            rows.new[at].copies.saturating_sub(rows.uses[at].max(1)) as usize,
        )
    };
    free.extend((0..rows.new.len()).flat_map(copies).take(rows.spare));
    let added = free.split_off(rows.old.len().min(free.len()));
    free.sort_unstable_by_key(|&at| Reverse(at));

    let new = |at: &usize| from_ref(rows.new[*at]);
    let in_order = (rows.old.iter().enumerate())
        .map(|(nth, &old)| (from_ref(old), free.get(nth).map_or(&[][..], new)));
    let all = (rows.pairs.iter().map(|(old, at)| (from_ref(*old), new(at))))
        .chain(in_order)
        .chain(added.iter().map(|at| (&[][..], new(at))));
    Vec::from_iter(all.map(|(old, new)| (old, new, MatchKind::Respelled)))
}

struct Rows<'a> {
    /// Those that have no partner yet.
    old: Vec<&'a Function>,
    new: Vec<&'a Function>,
    /// How many partners each new row has. One that merged several kernels may have several.
    uses: Vec<u32>,
    /// How many more old rows can share a partner, without leaving a new row alone.
    spare: usize,
    pairs: Vec<(&'a Function, usize)>,
}

impl Rows<'_> {
    fn pair_by<K: Hash + Eq>(&mut self, key: impl Fn(&Function) -> K) {
        let mut places: HashMap<K, Vec<usize>> = HashMap::new();
        for (at, row) in self.new.iter().enumerate() {
            places.entry(key(row)).or_default().push(at);
        }
        self.old.retain(|old| {
            let alike = places.get(&key(old)).into_iter().flatten().copied();
            let most = |at: usize| {
                if self.spare > 0 {
                    self.new[at].copies
                } else {
                    1
                }
            };
            let free = alike.filter(|&at| self.uses[at] < most(at));
            let Some(at) = free.min_by_key(|&at| self.uses[at]) else {
                return true;
            };
            self.spare -= usize::from(self.uses[at] > 0);
            self.uses[at] += 1;
            self.pairs.push((old, at));
            false
        });
    }
}
