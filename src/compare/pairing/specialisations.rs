//! Kernels that are compiled once for each configuration, as Triton's are.
//!
//! | Left | Came | |
//! |---|---|---|
//! | `k<BLOCK=64, …>(i32)` | `k<BLOCK=128, …>(i32)` | Kin only if the diff shows that they are of one function |
//! | `k<…>(*fp16)` | `k<…>(*fp32)` | Strangers |
//! | `k<BLOCK=64, …>(i32)` | `k<BLOCK=64, BIAS=False, …>(i32, i32)` | Kin: the function was edited |
//! | `k<…, num_stages=3>()` | `k<…, num_stages=7>()` | Kin: the same work, on the same threads |
//! | `k<…>(*fp16:16, i32:16)` | `k<…>(i64, *fp16)` | Kin, if no other left or came with these settings |

use super::instances::{self, Names};
use super::pair::MatchKind;
use super::pool::{Bucket, Count, Keyed, Pool};
use super::similar_names::Parts;
use super::units::Reach;
use crate::gpu::names::{self, Specialisation};

/// More names than this are not compared each with each.
const MOST_PAIRS: usize = 1 << 16;

/// Pairs the configurations of one function. With `is_edited`, those with the same parameters, or some more or fewer, pair in any case.
pub(super) fn link<'a>(
    pool: &mut Pool<'a>,
    names: &mut Names<'a>,
    bucket: &Bucket,
    kind: MatchKind,
    is_edited: bool,
) {
    link_each(pool, names, bucket, kind, may_pair);
    let parameters = |one: &Parts<'a>| {
        Some(
            one.specialisation
                .as_ref()
                .filter(|_| is_edited)?
                .parameters
                .clone(),
        )
    };
    for same in names.split(bucket, parameters) {
        instances::link_edits(
            pool,
            names,
            &same,
            Parts::arguments,
            true,
            MatchKind::TemplateValues,
        );
        instances::link_unordered(pool, names, same, MatchKind::TemplateValues);
    }
    if is_edited {
        link_each(
            pool,
            names,
            bucket,
            MatchKind::TemplateValues,
            |old, new| one_holds_other(&old.parameters, &new.parameters),
        );
    }
}

fn link_each<'a>(
    pool: &mut Pool<'a>,
    names: &mut Names<'a>,
    bucket: &Bucket,
    kind: MatchKind,
    may_pair: fn(&Specialisation, &Specialisation) -> bool,
) {
    for &old in bucket[0]
        .iter()
        .filter(|_| bucket[0].len() * bucket[1].len() <= MOST_PAIRS)
    {
        let fits = |(_, new): &(usize, &Parts)| {
            let both = (names.0[0][old].specialisation.as_ref()).zip(new.specialisation.as_ref());
            both.is_some_and(|(old, new)| may_pair(old, new))
        };
        let news = names
            .open(bucket, 1)
            .filter(fits)
            .map(|(at, _)| at)
            .collect();
        instances::link_unordered(pool, names, [vec![old], news], kind);
    }
}

fn may_pair(old: &Specialisation, new: &Specialisation) -> bool {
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
