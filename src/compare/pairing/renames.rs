//! Pairing the names that only one side has.
//!
//! Each row of [`EVIDENCE`] sorts the names into buckets, and says how far apart two names of a
//! bucket are. The nearest pair first, and each name pairs once.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::candidates;
use super::distance::distance;
use super::pair::MatchKind;
use super::pool::{Bucket, Count, Pool};
use super::similar_names::{self, Parts};
use super::specialisations;
use crate::gpu::names;
use crate::model::Kind;

/// How far a guess may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guesses {
    /// The old kernels are gone from the build.
    All,
    /// They may have moved elsewhere, so only edits of parameters and of template arguments count.
    Edits,
    /// They may just not have been built, so those edits must not look like overloads either.
    Unbuilt,
}

/// A large bucket is rescanned as names pair off, up to the work of this many full passes.
const MAX_PASSES: usize = 8;

struct Evidence {
    kind: MatchKind,
    keys: fn(&Parts) -> Vec<String>,
    /// How much two names differ, or `None` if they cannot be one kernel.
    apart: fn(&Parts, &Parts) -> Option<usize>,
    /// Only for [`Guesses::All`].
    needs_whole: bool,
}

const fn same(kind: MatchKind, keys: fn(&Parts) -> Vec<String>) -> Evidence {
    Evidence {
        kind,
        keys,
        apart: |_, _| Some(0),
        needs_whole: false,
    }
}

/// The surest first.
const EVIDENCE: [Evidence; 9] = [
    same(MatchKind::Parameters, |name| vec![name.whole.to_owned()]),
    same(MatchKind::Parameters, |name| {
        vec![names::without_parameters(name.whole).to_owned()]
    }),
    same(MatchKind::Parameters, |name| vec![name.bare.clone()]),
    Evidence {
        needs_whole: true,
        ..same(MatchKind::Namespace, |name| vec![name.unqualified.clone()])
    },
    Evidence {
        apart: similar_names::added_arguments,
        ..same(MatchKind::TemplateArguments, |name| vec![name.path.clone()])
    },
    Evidence {
        apart: similar_names::arguments,
        needs_whole: true,
        ..same(MatchKind::TemplateValues, |name| {
            vec![name.function().to_owned()]
        })
    },
    Evidence {
        apart: similar_names::near_names,
        needs_whole: true,
        ..same(MatchKind::NearName, |name| name.near_keys())
    },
    Evidence {
        apart: similar_names::same_parameters,
        needs_whole: true,
        ..same(MatchKind::SameParameters, |name| {
            Vec::from_iter(name.parameters())
        })
    },
    Evidence {
        apart: similar_names::siblings,
        needs_whole: true,
        ..same(MatchKind::NearName, |name| name.first_word())
    },
];

pub(super) fn link(pool: &mut Pool, bucket: &Bucket, guesses: Guesses) {
    // Device functions come and go as they start or stop spilling, so weak evidence does not pair them.
    let is_weak = |kind| {
        matches!(
            kind,
            MatchKind::TemplateValues | MatchKind::NearName | MatchKind::SameParameters
        )
    };
    let are_kernels = pool.sides[0][0].row.kind == Kind::Kernel;
    let mut sides = [0, 1]
        .map(|side| Vec::from_iter(pool.by_name(side, &bucket[side]).into_iter().map(Parts::of)));
    let is_allowed = |one: &&Evidence| {
        (guesses == Guesses::All || !one.needs_whole) && (are_kernels || !is_weak(one.kind))
    };
    for evidence in EVIDENCE.iter().filter(is_allowed) {
        let mut taken = [HashSet::new(), HashSet::new()];
        let may_be_overload = guesses == Guesses::Unbuilt && evidence.kind == MatchKind::Parameters;
        for [before, after] in buckets(&sides, evidence.keys) {
            if may_be_overload && before.len() > after.len() {
                continue;
            }
            let is_overload = |old: &Parts, new: &Parts| {
                let lists = [(0, old), (1, new)]
                    .map(|(side, name)| pool.sides[side][name.places[0]].parameters.as_deref());
                matches!(lists, [Some(old), Some(new)] if may_be_overload && names::look_like_overloads(old, new))
            };
            for (old, new) in choose(&sides, [before, after], evidence, &is_overload, &mut taken) {
                let places = [&sides[0][old], &sides[1][new]].map(|name| name.places.clone());
                pool.link(places, evidence.kind, Count::AtLeast);
            }
        }
        for (side, taken) in sides.iter_mut().zip(taken) {
            let mut places = 0..;
            side.retain(|_| places.next().is_some_and(|at| !taken.contains(&at)));
        }
    }
}

/// The places of the names that share a key, for each key that both sides have, in the baseline's order.
fn buckets([before, after]: &[Vec<Parts>; 2], keys: fn(&Parts) -> Vec<String>) -> Vec<Bucket> {
    let mut index: HashMap<String, usize> = HashMap::new();
    let mut buckets: Vec<Bucket> = Vec::new();
    for (at, name) in before.iter().enumerate().filter(|_| !after.is_empty()) {
        for key in keys(name) {
            let bucket = *index.entry(key).or_insert(buckets.len());
            buckets.resize_with(buckets.len().max(bucket + 1), Default::default);
            buckets[bucket][0].push(at);
        }
    }
    for (at, name) in after.iter().enumerate().filter(|_| !before.is_empty()) {
        for bucket in keys(name).iter().filter_map(|key| index.get(key)) {
            buckets[*bucket][1].push(at);
        }
    }
    buckets.retain(|[_, after]| !after.is_empty());
    buckets
}

/// The best pairs of one bucket: by the evidence, then by file, then by figures, then by order.
fn choose(
    sides: &[Vec<Parts>; 2],
    mut bucket: Bucket,
    evidence: &Evidence,
    is_overload: &dyn Fn(&Parts, &Parts) -> bool,
    taken: &mut [HashSet<usize>; 2],
) -> Vec<(usize, usize)> {
    let size = |bucket: &Bucket| bucket[0].len() + bucket[1].len();
    let (mut pairs, mut budget) = (Vec::new(), MAX_PASSES * size(&bucket));
    for pass in 0.. {
        for (places, taken) in bucket.iter_mut().zip(&*taken) {
            places.retain(|at| !taken.contains(at));
        }
        let score = |(old, new, shift): (usize, usize, usize)| {
            let (before, after) = (&sides[0][old], &sides[1][new]);
            let [was, is] = [before, after].map(|name| name.specialisation.as_ref());
            (specialisations::may_pair(was, is) && !is_overload(before, after)).then_some(())?;
            Some((
                (evidence.apart)(before, after)?,
                before.is_elsewhere_than(after),
                distance(&before.rows, &after.rows),
                shift,
                old,
                new,
            ))
        };
        let is_large = candidates::is_large(&bucket);
        let mut candidates = candidates::by_order(sides, &bucket);
        if is_large && pass == 1 {
            candidates.extend(candidates::by_arguments(sides, &bucket));
        }
        let mut scored = Vec::from_iter(candidates.into_iter().filter_map(score));
        scored.sort_unstable();
        let earlier = pairs.len();
        for (.., old, new) in scored {
            if !taken[0].contains(&old) && taken[1].insert(new) {
                taken[0].insert(old);
                pairs.push((old, new));
            }
        }
        // Those left in a large bucket have new neighbours.
        budget = budget.saturating_sub(size(&bucket));
        if (pass > 0 && pairs.len() == earlier) || !is_large || budget == 0 {
            break;
        }
    }
    pairs
}
