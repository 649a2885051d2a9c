//! Kernels that are compiled once for each configuration, as Triton's are.
//!
//! | Left | Came | |
//! |---|---|---|
//! | `k<BLOCK=64, …>(i32)` | `k<BLOCK=128, …>(i32)` | Strangers: another tile is another kernel |
//! | `k<…>(*fp16)` | `k<…>(*fp32)` | Strangers |
//! | `k<BLOCK=64, …>(i32)` | `k<BLOCK=64, BIAS=False, …>(i32, i32)` | Kin: the function was edited |
//! | `k<…, num_stages=3>()` | `k<…, num_stages=7>()` | Kin: the same work, on the same threads |
//! | `k<…>(*fp16:16, i32:16)` | `k<…>(i64, *fp16)` | Kin, if no other left or came with these settings |
//! | `k` | `k<…>(…)` | The baseline was made from a cache or a log |

use std::collections::{BTreeMap, HashSet};
use std::slice::from_ref;

use super::{Lookalikes, MatchKind, Named, Part, Pool, Reach, on_arch};
use crate::gpu::names::{self, Specialisation};
use crate::model::Function;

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

/// Pairs the one that left with the one that came, where they have the same settings, pointer types and
/// constants. Where only part was run, the old one may belong to the rest.
pub(super) fn link_edited_signatures<'a>(pool: &mut Pool<'a>, part: Option<Part>) {
    let mut alike: BTreeMap<(&str, Vec<&str>), [Vec<Named<'a>>; 2]> = BTreeMap::new();
    let is_covered =
        |named: &&Named| part.is_none_or(|part| part.reach_of_all(named) == Reach::Rebuilt);
    let sides = (pool
        .before
        .iter()
        .filter(is_covered)
        .map(|named| (0, named)))
    .chain(pool.after.iter().map(|named| (1, named)));
    for (side, &named) in sides {
        let Some(parts) = Specialisation::parse(&named[0].name) else {
            continue;
        };
        // Keep pointers and compiled-in constants. An item in lower case is a scalar's type, such as `i32:16`.
        let telling = parts
            .parameters
            .iter()
            .filter(|one| !one.starts_with(char::is_lowercase));
        let mut types = Vec::from_iter(telling.filter_map(|one| one.split(':').next()));
        types.sort_unstable();
        alike
            .entry((names::without_parameters(&named[0].name), types))
            .or_default()[side]
            .push(named);
    }
    let mut linked = HashSet::new();
    for [old, new] in alike.into_values() {
        if let ([old], [new]) = (&old[..], &new[..]) {
            linked.extend([&old[0].name, &new[0].name]);
            pool.linked.push((old, new, MatchKind::Parameters));
        }
    }
    for side in [&mut pool.before, &mut pool.after] {
        side.retain(|named| !linked.contains(&named[0].name));
    }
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
    if families.is_empty() {
        return;
    }
    let is_in_family = |name: &str| {
        Specialisation::parse(name).is_some_and(|parts| families.contains_key(parts.identifier()))
    };
    pool.after.retain(|new| !is_in_family(&new[0].name));
    let bare = Vec::from_iter(
        pool.before
            .extract_if(.., |old| families.contains_key(&*old[0].name)),
    );
    // Both are in the order of names.
    for (old, mut rows) in bare.into_iter().zip(families.into_values()) {
        rows.sort_by_key(|row| (&row.arch, row.figures.registers));
        for new in rows.chunk_by(|a, b| a.arch == b.arch) {
            pool.linked
                .extend(share_out(on_arch(old, &new[0].arch), new));
        }
        let is_unbuilt = |old: &&Function| {
            rows.binary_search_by_key(&&old.arch, |row| &row.arch)
                .is_err()
        };
        let unbuilt = old.iter().filter(is_unbuilt).map(from_ref);
        (pool.linked).extend(unbuilt.map(|row| (row, &[][..], MatchKind::SameName)));
    }
}

/// On one architecture, with both sides sorted. A row that kept its figures pairs with those. The others
/// pair in order, the lowest old ones with the highest new ones, so that no rise is missed.
fn share_out<'a>(
    old: &'a [Function],
    new: &[&'a Function],
) -> Vec<(Named<'a>, Named<'a>, MatchKind)> {
    // A baseline does not count equal namesakes, so its one row stands for any number.
    let sole = old.first().filter(|_| old.len() == 1);
    let mut left = Vec::from_iter(old.iter().map(|row| new.len().min(row.copies as usize)));
    let (mut all, mut free) = (Lookalikes::among(old), Lookalikes::among(old));
    let (mut pairs, mut changed) = (Vec::new(), Vec::new());
    for &row in new {
        if let Some(at) = free.first(&row.figures, |at| left[at] > 0) {
            left[at] -= 1;
        }
        match all.first(&row.figures, |_| true) {
            Some(kept) => pairs.push((Some(&old[kept]), row)),
            None => changed.push(row),
        }
    }
    let (spare, mut rest) = changed.split_at(changed.len().saturating_sub(left.iter().sum()));
    pairs.extend(spare.iter().map(|&row| (sole, row)));
    for (old, left) in old.iter().zip(&mut left) {
        let taken;
        (taken, rest) = rest.split_at(rest.len().min(*left));
        *left -= taken.len();
        pairs.extend(taken.iter().map(|&row| (Some(old), row)));
    }
    let paired = pairs.into_iter().map(|(old, new)| {
        (
            old.map_or(&[][..], from_ref),
            from_ref(new),
            MatchKind::Respelled,
        )
    });
    // A cache also held entries that no run uses.
    let unused = old.iter().zip(left).filter(|(_, left)| *left > 0);
    let unused = unused.map(|(row, _)| (from_ref(row), &[][..], MatchKind::Superseded));
    paired.chain(unused).collect()
}
