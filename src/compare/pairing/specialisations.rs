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
        let old = Vec::from_iter(pool.before.extract_if(.., is_bare).flatten());
        pool.after
            .retain(|new| !rows.iter().any(|row| row.name == new[0].name));
        rows.sort_by_key(|row| std::cmp::Reverse(row.figures.registers));
        share_out(&old, &rows, &mut pool.linked);
    }
}

/// A row that kept its figures pairs with those. The others, from the highest count down, meet the
/// lowest of the old rows that are left, so that no rise is missed.
fn share_out<'a>(
    old: &[&'a Function],
    new: &[&'a Function],
    linked: &mut Vec<(Named<'a>, Named<'a>, MatchKind)>,
) {
    let is_alike = |a: &Function, b: &Function| {
        let bounds = a.figures.launch_bound.zip(b.figures.launch_bound);
        a.arch == b.arch && a.figures.agrees_with(&b.figures) && bounds.is_none_or(|(a, b)| a == b)
    };
    let kept = |row: &Function| old.iter().copied().find(|old| is_alike(old, row));
    let is_kept = |old: &Function| {
        let all = new.iter().filter_map(|row| kept(row));
        all.filter(|own| std::ptr::eq(*own, old)).count() >= old.copies as usize
    };
    let (mut left, mut paired) = (old.to_vec(), Vec::new());
    left.retain(|old| !is_kept(old));
    left.sort_by_key(|old| old.figures.registers);
    for &row in new {
        let lowest = || {
            let at = left.iter().position(|old| old.arch == row.arch)?;
            Some(left.remove(at))
        };
        // A baseline does not count equal namesakes, so its one row stands for any number.
        let mut all = old.iter().copied().filter(|old| old.arch == row.arch);
        let sole = all.next().filter(|_| all.next().is_none());
        paired.push((kept(row).or_else(lowest).or(sole), row));
    }
    let pair = |(old, new): (Option<&'a Function>, &'a Function)| {
        (
            old.map_or(&[][..], from_ref),
            from_ref(new),
            MatchKind::Respelled,
        )
    };
    linked.extend(paired.into_iter().map(pair));
    // A cache also held entries that no run uses.
    linked.extend(left.into_iter().map(|old| {
        let kind = match new.iter().any(|row| row.arch == old.arch) {
            true => MatchKind::Superseded,
            false => MatchKind::SameName,
        };
        (from_ref(old), &[][..], kind)
    }));
}
