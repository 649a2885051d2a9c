//! Kernels that are compiled once for each configuration, as Triton's are.
//!
//! | Left | Came | |
//! |---|---|---|
//! | `k<BLOCK=64, …>(i32)` | `k<BLOCK=128, …>(i32)` | Strangers: another tile is another kernel |
//! | `k<…>(*fp16)` | `k<…>(*fp32)` | Strangers |
//! | `k<BLOCK=64, …>(i32)` | `k<BLOCK=64, BIAS=False, …>(i32, i32)` | Kin: the function was edited |
//! | `k<…, num_stages=3>()` | `k<…, num_stages=7>()` | Kin: the same work, on the same threads |
//! | `k` | `k<…>(…)` | The baseline was made from a cache or a log |

use std::collections::BTreeMap;
use std::slice::from_ref;

use super::rows::alike;
use super::{MatchKind, Named, Pool};
use crate::model::Function;
use crate::target::names::Specialisation;

/// Whether a guess may pair these two. A name that is no specialisation is `None`.
pub(super) fn may_pair(old: Option<&Specialisation>, new: Option<&Specialisation>) -> bool {
    let (Some(old), Some(new)) = (old, new) else {
        return old.is_none() && new.is_none();
    };
    let agrees = |&(key, value): &(&str, &str)| {
        key == "num_stages" || new.setting(key).is_none_or(|other| other == value)
    };
    old.settings.iter().all(agrees)
        && old.setting("num_ctas") == new.setting("num_ctas")
        // A constexpr that was renamed keeps its value.
        && one_holds_other(&own_values(old, new), &own_values(new, old))
        && one_holds_other(&old.parameters, &new.parameters)
}

/// The values of the settings that the other lacks.
fn own_values<'a>(one: &Specialisation<'a>, other: &Specialisation) -> Vec<&'a str> {
    let own = (one.settings.iter()).filter(|(key, _)| other.setting(key).is_none());
    own.map(|(_, value)| *value).collect()
}

/// Whether the longer list has all of the other's items, in their order.
fn one_holds_other(a: &[&str], b: &[&str]) -> bool {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let mut long = long.iter();
    short.iter().all(|item| long.any(|other| other == item))
}

/// Pairs specialisations with the rows that the baseline has under their function's bare name.
pub(super) fn link_to_bare_names<'a>(pool: &mut Pool<'a>) {
    let mut families: BTreeMap<&str, Vec<&'a Function>> = BTreeMap::new();
    let has = |side: &[Named], name: &str| {
        (side.binary_search_by_key(&name, |named| &named[0].name)).is_ok()
    };
    for &named in &pool.after {
        if let Some(parts) = Specialisation::parse(&named[0].name) {
            families
                .entry(parts.identifier())
                .or_default()
                .extend(named);
        }
    }
    families.retain(|bare, _| has(&pool.before, bare) && !has(&pool.after, bare));
    for (bare, mut rows) in families {
        let is_bare = |old: &mut Named| *old[0].name == *bare;
        let mut old = Vec::from_iter(pool.before.extract_if(.., is_bare).flatten());
        pool.after
            .retain(|new| !rows.iter().any(|row| row.name == new[0].name));
        rows.sort_by_key(|row| (&row.arch, row.figures.registers));
        for new in rows.chunk_by(|a, b| a.arch == b.arch) {
            let own = Vec::from_iter(old.extract_if(.., |row| row.arch == new[0].arch));
            pool.linked.extend(share_out(own, new));
        }
        let unbuilt = old.into_iter().map(from_ref);
        (pool.linked).extend(unbuilt.map(|row| (row, &[][..], MatchKind::SameName)));
    }
}

/// On one architecture, with both sides sorted. A row that kept its figures pairs with those. The others
/// pair in order, the lowest old ones with the highest new ones, so that no rise is missed.
fn share_out<'a>(
    old: Vec<&'a Function>,
    new: &[&'a Function],
) -> Vec<(Named<'a>, Named<'a>, MatchKind)> {
    // A baseline does not count equal namesakes, so its one row stands for any number.
    let sole = old.first().copied().filter(|_| old.len() == 1);
    let copies = |&row: &&'a Function| std::iter::repeat_n(row, new.len().min(row.copies as usize));
    let mut left = Vec::from_iter(old.iter().flat_map(copies));
    let (mut pairs, mut changed) = (Vec::new(), Vec::new());
    for &row in new {
        if let Some(at) = left.iter().position(|old| alike(old, row)) {
            left.remove(at);
        }
        match old.iter().copied().find(|old| alike(old, row)) {
            Some(kept) => pairs.push((Some(kept), row)),
            None => changed.push(row),
        }
    }
    let (spare, rest) = changed.split_at(changed.len().saturating_sub(left.len()));
    pairs.extend(spare.iter().map(|&row| (sole, row)));
    pairs.extend(left.drain(..rest.len()).map(Some).zip(rest.iter().copied()));
    let paired = pairs.into_iter().map(|(old, new)| {
        (
            old.map_or(&[][..], from_ref),
            from_ref(new),
            MatchKind::Respelled,
        )
    });
    // A cache also held entries that no run uses.
    left.dedup_by_key(|row| std::ptr::from_ref(*row));
    let unused = left
        .into_iter()
        .map(|row| (from_ref(row), &[][..], MatchKind::Superseded));
    paired.chain(unused).collect()
}
