//! Which old instance of a definition is which new one.
//!
//! Template arguments and parameters are evidence, and so is the machine code. How near two figures are is not, since
//! that would prefer the pairing which hides a loss.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::pair::MatchKind;
use super::pool::{Bucket, Count, Pool, join};
use super::similar_names::Parts;
use crate::model::{Figures, Metric};

/// Longer lists are compared by their starts, and this many edits of one are followed.
const MAX_ITEMS: usize = 64;
const MAX_EDITS: usize = 4;

type List<'a> = for<'p> fn(&'p Parts<'a>) -> &'p [String];

/// The old names and the new. Here a bucket has places among these.
pub struct Names<'a>(pub [Vec<Parts<'a>>; 2]);

impl<'a> Names<'a> {
    pub fn of(pool: &Pool<'a>, rows: &Bucket) -> Self {
        let parts = |side: usize| {
            pool.by_name(side, &rows[side])
                .into_iter()
                .map(move |named| Parts::of(&pool.sides[side][named.places[0]], named))
        };
        Self([0, 1].map(|side| parts(side).collect()))
    }

    pub fn all(&self) -> Bucket {
        self.0.each_ref().map(|side| (0..side.len()).collect())
    }

    /// Those of a bucket's side that have no partner yet.
    pub fn open<'s>(
        &'s self,
        bucket: &'s Bucket,
        side: usize,
    ) -> impl Iterator<Item = (usize, &'s Parts<'a>)> + Clone {
        let all = bucket[side].iter().map(move |&at| (at, &self.0[side][at]));
        all.filter(|(_, one)| !one.is_taken)
    }

    /// Whether the diff has all of them.
    pub fn are_followed(&self, bucket: &Bucket) -> bool {
        (0..2).all(|side| {
            self.open(bucket, side)
                .all(|(_, one)| one.definition.is_some())
        })
    }

    /// The open names of each key that both sides have.
    pub fn split<'s, K: Eq + Hash>(
        &'s self,
        bucket: &'s Bucket,
        key: impl Fn(&'s Parts<'a>) -> Option<K>,
    ) -> Vec<Bucket> {
        self.split_by_keys(bucket, |_, one| key(one))
    }

    /// The same where each side has keys of its own, and a name may have several.
    pub fn split_by_keys<'s, K: Eq + Hash, Keys: IntoIterator<Item = K>>(
        &'s self,
        bucket: &'s Bucket,
        keys: impl Fn(usize, &'s Parts<'a>) -> Keys,
    ) -> Vec<Bucket> {
        let keys = &keys;
        let keyed = |side| {
            self.open(bucket, side)
                .flat_map(move |(at, one)| keys(side, one).into_iter().map(move |key| (key, at)))
        };
        join(keyed(0), keyed(1))
            .into_iter()
            .map(Bucket::from)
            .collect()
    }

    /// Those whose lists are the same but for items that were added or removed in one place, or else but for one item.
    /// A definition's instances all had the same edit, so the place is the one that explains most of them.
    fn split_by_edit(&self, bucket: &Bucket, list: List<'a>, is_of_value: bool) -> Vec<Bucket> {
        let length = |side| self.open(bucket, side).map(|(_, one)| list(one).len());
        let mut lengths = length(0)
            .flat_map(|old| length(1).take(MAX_ITEMS).map(move |new| [old, new]))
            .take(MAX_ITEMS * MAX_ITEMS);
        let Some(lengths) = lengths.find(|[old, new]| (old == new) == is_of_value) else {
            return Vec::new();
        };
        let kept = (lengths[0].min(lengths[1])).saturating_sub(is_of_value.into());
        let at = |start: usize| {
            self.split_by_keys(bucket, |side, one| {
                let items = Some(list(one)).filter(|items| items.len() == lengths[side])?;
                Some(
                    FixedState::default()
                        .hash_one((&items[..start], &items[start + items.len() - kept..])),
                )
            })
        };
        let explained = |buckets: &Vec<Bucket>| {
            buckets
                .iter()
                .map(|[old, new]| old.len().min(new.len()))
                .sum::<usize>()
        };
        (0..=kept.min(MAX_ITEMS))
            .map(at)
            .max_by_key(explained)
            .unwrap_or_default()
    }

    pub fn link(&mut self, pool: &mut Pool<'a>, [old, new]: [usize; 2], kind: MatchKind) {
        (self.0[0][old].is_taken, self.0[1][new].is_taken) = (true, true);
        pool.link(
            [self.0[0][old].places.clone(), self.0[1][new].places.clone()],
            kind,
            Count::AtLeast,
        );
    }
}

/// Pairs the instances of one definition. `kind` says why it is one. Without `with_values`, a template with other
/// values may be another instance that was not built.
pub fn link<'a>(
    pool: &mut Pool<'a>,
    names: &mut Names<'a>,
    bucket: &Bucket,
    kind: MatchKind,
    with_values: bool,
) {
    for same in names.split(bucket, |one| Some(one.arguments())) {
        link_overloads(pool, names, &same, kind);
    }
    let refined = |own| {
        if matches!(kind, MatchKind::Followed | MatchKind::Parameters) {
            own
        } else {
            kind
        }
    };
    link_edits(
        pool,
        names,
        bucket,
        Parts::arguments,
        false,
        refined(MatchKind::TemplateArguments),
    );
    for alike in names.split(bucket, |one| with_values.then(|| one.subjects())) {
        link_edits(
            pool,
            names,
            &alike,
            Parts::arguments,
            true,
            refined(MatchKind::TemplateValues),
        );
        link_unordered(pool, names, alike, refined(MatchKind::TemplateValues));
    }
}

fn link_overloads<'a>(
    pool: &mut Pool<'a>,
    names: &mut Names<'a>,
    bucket: &Bucket,
    kind: MatchKind,
) {
    if bucket.iter().any(|side| side.len() > 1) {
        for same in names.split(bucket, |one| {
            Some(one.parameters()).filter(|list| !list.is_empty())
        }) {
            link_unordered(pool, names, same, kind);
        }
        link_edits(pool, names, bucket, Parts::parameters, false, kind);
    }
    link_unordered(pool, names, bucket.clone(), kind);
}

pub fn link_edits<'a>(
    pool: &mut Pool<'a>,
    names: &mut Names<'a>,
    bucket: &Bucket,
    list: List<'a>,
    is_of_value: bool,
    kind: MatchKind,
) {
    for _ in 0..MAX_EDITS {
        let found = names.split_by_edit(bucket, list, is_of_value);
        if found.is_empty() {
            break;
        }
        found
            .into_iter()
            .for_each(|alike| link_unordered(pool, names, alike, kind));
    }
}

/// Pairs names that nothing in them tells apart: by their machine code, or as an equal set, or else in the worst way.
pub fn link_unordered<'a>(
    pool: &mut Pool<'a>,
    names: &mut Names<'a>,
    bucket: Bucket,
    kind: MatchKind,
) {
    let open = |names: &Names| {
        [0, 1].map(|side| Vec::from_iter(names.open(&bucket, side).map(|(at, _)| at)))
    };
    if open(names).iter().any(|side| side.len() > 1) {
        let code = |one: &Parts<'a>| {
            Some((
                &one.rows[0].arch,
                one.rows[0].code?,
                one.rows[0].figures.stored(),
            ))
        };
        for same in names.split(&bucket, code) {
            link_in_order(pool, names, same, kind);
        }
        link_equal_sets(pool, names, &bucket, kind);
    }
    let rest = open(names);
    if !pool.judges {
        let figures = compared(names, &rest);
        for same in names.split_by_keys(&rest, |side, one| {
            Some(figures[side][&one.places[0]].clone())
        }) {
            link_in_order(pool, names, same, kind);
        }
        return link_in_order(pool, names, open(names), kind);
    }
    let (is_sole, figures) = (
        rest.iter().all(|side| side.len() == 1),
        compared(names, &rest),
    );
    let [mut olds, mut news] = rest;
    // Spills first, since a kernel that spills may have fewer registers.
    let weight = |side: usize, at: &usize| {
        Vec::from_iter(
            figures[side][&names.0[side][*at].places[0]]
                .iter()
                .map(|one| (one.spilled(), *one)),
        )
    };
    olds.sort_by_cached_key(|at| weight(0, at));
    news.sort_by_cached_key(|at| std::cmp::Reverse(weight(1, at)));
    let kind = match is_sole && kind != MatchKind::Renumbered {
        true => kind,
        false => MatchKind::Worst,
    };
    let mut news = news.into_iter();
    let alike = olds.chunk_by(|a, b| weight(0, a) == weight(0, b));
    let buckets = alike.map(|olds| [olds.to_vec(), news.by_ref().take(olds.len()).collect()]);
    for bucket in Vec::from_iter(buckets) {
        link_in_order(pool, names, bucket, kind);
    }
}

/// Those of one name first.
fn link_in_order<'a>(pool: &mut Pool<'a>, names: &mut Names<'a>, bucket: Bucket, kind: MatchKind) {
    for [old, new] in names.split(&bucket, |one| Some(one.whole)) {
        names.link(pool, [old[0], new[0]], kind);
    }
    let [olds, news] =
        [0, 1].map(|side| Vec::from_iter(names.open(&bucket, side).map(|(at, _)| at)));
    olds.into_iter()
        .zip(news)
        .for_each(|pair| names.link(pool, pair.into(), kind));
}

/// Names whose figures are the same as before, as a set, are unchanged.
pub fn link_equal_sets<'a>(
    pool: &mut Pool<'a>,
    names: &mut Names<'a>,
    bucket: &Bucket,
    kind: MatchKind,
) {
    let figures = compared(names, bucket);
    let same = names.split_by_keys(bucket, |side, one| Some(&figures[side][&one.places[0]]));
    let is_whole = (0..2)
        .all(|side| same.iter().map(|one| one[side].len()).sum::<usize>() == figures[side].len());
    let is_even = same.iter().all(|[old, new]| old.len() == new.len());
    if is_whole && (is_even || same.len() == 1) {
        same.into_iter()
            .for_each(|same| link_in_order(pool, names, same, kind));
    }
}

/// By each open name's first place in the pool: the costs that all know, on the architectures that both sides have.
fn compared(names: &Names, bucket: &Bucket) -> [HashMap<usize, Vec<Figures>>; 2] {
    let rows = |side| names.open(bucket, side).flat_map(|(_, one)| &one.rows);
    let archs = [0, 1].map(|side| HashSet::from_iter(rows(side).map(|row| &row.arch)));
    let known = Vec::from_iter(Metric::costs().filter(|metric| {
        rows(0)
            .chain(rows(1))
            .all(|row| metric.of(&row.figures).is_some())
    }));
    let costs = |figures: &Figures| {
        let mut costs = Figures::default();
        known
            .iter()
            .for_each(|&metric| costs[metric] = metric.of(figures));
        costs
    };
    [0, 1].map(|side| {
        let of_name = |(_, one): (usize, &Parts)| {
            let shared = one
                .rows
                .iter()
                .filter(|row| archs[1 - side].contains(&row.arch));
            (
                one.places[0],
                shared.map(|row| costs(&row.figures)).collect(),
            )
        };
        names.open(bucket, side).map(of_name).collect()
    })
}
