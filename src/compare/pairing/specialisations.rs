//! Kernels that are compiled once for each configuration, as Triton's are.
//!
//! | Left | Came | |
//! |---|---|---|
//! | `k<BLOCK=64, …>(i32)` | `k<BLOCK=128, …>(i32)` | Strangers: another tile is another kernel |
//! | `k<…>(*fp16)` | `k<…>(*fp32)` | Strangers |
//! | `k<BLOCK=64, …>(i32)` | `k<BLOCK=64, BIAS=False, …>(i32, i32)` | Kin: the function was edited |
//! | `k<…, num_stages=3>()` | `k<…, num_stages=7>()` | Kin: the same work, on the same threads |
//! | `k<…>(*fp16:16, i32:16)` | `k<…>(i64, *fp16)` | Kin, if no other left or came with these settings |

use super::pair::MatchKind;
use super::pool::{Count, Keyed, Pool};
use super::units::Reach;
use crate::gpu::names::{self, Specialisation};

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
pub(super) fn link_edited_signatures<'a>(pool: &mut Pool<'a>) {
    let key = |one: &Keyed<'a>| {
        let parameters = Specialisation::parse(&one.row.name)?.parameters;
        // Keep pointers and compiled-in constants. An item in lower case is a scalar's type, such as `i32:16`.
        let telling = (parameters.into_iter()).filter(|one| !one.starts_with(char::is_lowercase));
        let mut types = Vec::from_iter(telling.filter_map(|one| one.split(':').next()));
        types.sort_unstable();
        Some((names::without_parameters(&one.row.name), types))
    };
    let is_covered = |old: &Keyed| !pool.is_part || old.reach == Reach::Rebuilt;
    for bucket in pool.buckets(|old| key(old).filter(|_| is_covered(old)), key) {
        if (0..2).all(|side| pool.by_name(side, &bucket[side]).len() == 1) {
            pool.link(bucket, MatchKind::Parameters, Count::AtLeast);
        }
    }
}
