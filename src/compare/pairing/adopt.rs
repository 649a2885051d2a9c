//! The rows of old baselines that no key finds. No other part of pairing knows how a name was once spelled.
//!
//! | Stored | Measured | |
//! |---|---|---|
//! | `k` | `k<BLOCK=64, …>(…)` | The baseline is from Triton's cache or a log |
//! | `gemm::{region#1}` | `gemm_128_gpu` | Only one side knew that the compiler is nvcc |
//! | `__omp_offloading_2f_a1_main_l9_cce$noloop$form` | `main::{region#1}` | The first release had no corrections |
//! | `k` and `k(double*)` | `k(double*)` | A partial update could not tell whether `k` was that kernel |

use foldhash::{HashMap, HashSet};

use super::pair::MatchKind;
use super::pool::{Bucket, Count, Keyed, Pool};
use crate::gpu::names::{self, Specialisation};
use crate::model::Function;

/// Pairs the rows that the baseline has under another spelling.
pub(super) fn adopt(pool: &mut Pool) {
    link_bare_names(pool);
    link_uncorrected(pool);
    link_aliases(pool);
}

fn has(side: &[Keyed], name: &str) -> bool {
    (side.binary_search_by_key(&name, |one| &one.row.name)).is_ok()
}

/// The old rows that are under a measured row's alias, where neither side has both spellings.
fn by_alias<'a>(pool: &Pool<'a>, alias: fn(&'a Function) -> Option<&'a str>) -> Vec<Bucket> {
    let [before, after] = &pool.sides;
    let aliases = after.iter().filter_map(|new| alias(new.row));
    let aliases = HashSet::from_iter(aliases.filter(|alias| !has(after, alias)));
    pool.buckets(
        |old| Some(&*old.row.name).filter(|name| !aliases.is_empty() && aliases.contains(name)),
        |new| alias(new.row).filter(|_| !has(before, &new.row.name)),
    )
}

/// One stored row may stand for several measured ones with its figures.
fn link_uncounted(pool: &mut Pool, [olds, news]: &Bucket) {
    let known = Vec::from_iter(olds.iter().map(|&at| (pool.sides[0][at].row, at)));
    pool.link_lookalikes(&known, news, MatchKind::Respelled);
}

fn link_bare_names(pool: &mut Pool) {
    for bucket in by_alias(pool, |row| {
        Some(Specialisation::parse(&row.name)?.identifier())
    }) {
        pool.link(bucket.clone(), MatchKind::Respelled, Count::AtLeast);
        link_uncounted(pool, &bucket);
        // A cache also held entries that no run uses.
        let archs = HashSet::from_iter(bucket[1].iter().map(|&at| &pool.sides[1][at].row.arch));
        for at in &bucket[0] {
            let old = &mut pool.sides[0][*at];
            if archs.contains(&old.row.arch) {
                old.unpaired_as = MatchKind::Superseded;
            }
        }
    }
}

/// Two stored names may be one today, and a region's symbol does not say what its number is.
fn link_uncorrected(pool: &mut Pool) {
    let [before, after] = &pool.sides;
    let family = |one: &Keyed| names::family(&names::respelled(&one.row.name));
    let is_old = |old: &&Keyed| {
        names::respelled(&old.row.name) != *old.row.name && !has(after, &old.row.name)
    };
    let families = HashSet::from_iter(before.iter().filter(is_old).map(family));
    if families.is_empty() {
        return;
    }
    let key = |one: &Keyed| Some(family(one)).filter(|family| families.contains(family));
    let buckets = pool.buckets(key, key);
    let by_symbol = pool.buckets(
        |old| key(old).map(|_| old.row.name.to_string()),
        |new| {
            key(new)
                .and(new.row.symbol.as_deref())
                .map(names::uncorrected)
        },
    );
    // A measured row has the symbol of only one of its copies, so the others may have rows of their own.
    let is_crowded = |[olds, news]: &&Bucket| olds.len() > news.len();
    let crowded = HashSet::from_iter(buckets.iter().filter(is_crowded).flat_map(|[olds, _]| olds));
    for bucket in by_symbol {
        let count = match crowded.contains(&bucket[0][0]) {
            true => Count::Exact,
            false => Count::AtLeast,
        };
        pool.link(bucket, MatchKind::Respelled, count);
    }
    for bucket in &buckets {
        pool.link(bucket.clone(), MatchKind::Respelled, Count::Exact);
        link_uncounted(pool, bucket);
    }
}

/// `gemm_128_gpu` is a kernel's own name under nvcc, and under NVHPC the region on line 128 of `gemm`.
fn link_aliases(pool: &mut Pool) {
    let buckets = by_alias(pool, |row| {
        row.alias
            .as_deref()
            .filter(|_| !names::is_specialisation(&row.name))
    });
    if buckets.is_empty() {
        return;
    }
    // A region's number holds only while its routine has as many regions.
    let old = HashSet::from_iter(pool.sides[0].iter().map(|old| &old.row.name));
    let new = HashSet::from_iter(pool.sides[1].iter().flat_map(|new| &new.row.alias));
    let mut surplus: HashMap<String, i64> = HashMap::default();
    for (name, step) in (old.iter().map(|name| (name, -1))).chain(new.iter().map(|name| (name, 1)))
    {
        *surplus.entry(names::unnumbered(name).0).or_default() += step;
    }
    for bucket in buckets {
        let (old, new) = (
            pool.sides[0][bucket[0][0]].row,
            pool.sides[1][bucket[1][0]].row,
        );
        let kind = match new.alias == new.symbol {
            true => MatchKind::Misspelled,
            false => MatchKind::Respelled,
        };
        if surplus[&names::unnumbered(&old.name).0] == 0 {
            pool.link(bucket, kind, Count::AtLeast);
        }
    }
}

/// Marks a row of no unit and no parameters that is left beside a paired entry of its function that has them.
/// In a whole run it can only have been that kernel's.
pub(super) fn mark_superseded(pool: &mut Pool) {
    let before = &mut pool.sides[0];
    let is_signed = |one: &&Keyed| one.left == 0 && one.function.len() < one.row.name.len();
    let signed = (before.iter().filter(is_signed)).map(|old| (old.function, &old.row.arch));
    let signed = HashSet::from_iter(signed);
    for old in before
        .iter_mut()
        .filter(|old| old.left > 0 && !pool.is_part)
    {
        if old.unit.is_none()
            && old.parameters.is_none()
            && signed.contains(&(old.function, &old.row.arch))
        {
            old.unpaired_as = MatchKind::Superseded;
        }
    }
}
