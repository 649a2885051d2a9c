//! Pairing the names that only one side has.
//!
//! Each row of [`EVIDENCE`] sorts the names into buckets, and says how far apart two names of a
//! bucket are. The nearest pair first, and each name pairs once.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::candidates::{self, Bucket};
use super::similar_names::{self, Parts};
use super::{MatchKind, Named, Part, Pool, Reach, distance, specialisations};
use crate::gpu::names;
use crate::model::Kind;

/// A large bucket is rescanned as names pair off, up to the work of this many full passes.
const MAX_PASSES: usize = 8;

struct Evidence {
    kind: MatchKind,
    keys: fn(&Parts) -> Vec<String>,
    /// How much two names differ, or `None` if they cannot be one kernel.
    apart: fn(&Parts, &Parts) -> Option<usize>,
    /// Not used on a partial build, where the old kernel more likely was just not rebuilt.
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
    Evidence {
        apart: similar_names::spellings,
        ..same(MatchKind::Respelled, |name| {
            vec![names::unnumbered(&names::respelled(name.whole)).0]
        })
    },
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

pub(super) fn link(pool: &mut Pool, part: Option<Part>) {
    let kind = if part.is_some() {
        MatchKind::SameSignaturePartial
    } else {
        MatchKind::SameSignature
    };
    link_signatures(pool, kind);
    let Some(part) = part else {
        return guess(pool, false);
    };
    // A kernel that left a rebuilt file is gone, as in a whole build. One of an untouched file is not.
    let mut rest = std::mem::take(&mut pool.before);
    let mut unpaired = Vec::new();
    for (reach, partial) in [
        (Reach::Rebuilt, !part.shows_absence),
        (Reach::Unknown, true),
    ] {
        pool.before = rest
            .extract_if(.., |named| part.reach_of_all(named) == reach)
            .collect();
        guess(pool, partial);
        unpaired.append(&mut pool.before);
    }
    pool.before = [unpaired, rest].concat();
}

fn guess(pool: &mut Pool, partial: bool) {
    if pool.is_settled() {
        return;
    }
    // Device functions come and go as they start or stop spilling, so weak evidence does not pair them.
    let is_weak = |kind| {
        matches!(
            kind,
            MatchKind::TemplateValues | MatchKind::NearName | MatchKind::SameParameters
        )
    };
    let are_kernels = pool.before[0][0].kind == Kind::Kernel;
    let mut sides = [&pool.before, &pool.after]
        .map(|side| Vec::from_iter(side.iter().map(|named| Parts::of(named))));
    for evidence in EVIDENCE
        .iter()
        .filter(|one| !(partial && one.needs_whole) && (are_kernels || !is_weak(one.kind)))
    {
        let mut taken = [HashSet::new(), HashSet::new()];
        for [before, after] in buckets(&sides, evidence.keys) {
            let may_be_unbuilt =
                partial && before.len() > after.len() && evidence.kind == MatchKind::Parameters;
            if !may_be_unbuilt {
                for (old, new) in choose(&sides, [before, after], evidence, &mut taken) {
                    pool.linked
                        .push((sides[0][old].rows, sides[1][new].rows, evidence.kind));
                }
            }
        }
        for (side, taken) in sides.iter_mut().zip(taken) {
            let mut places = 0..;
            side.retain(|_| places.next().is_some_and(|at| !taken.contains(&at)));
        }
    }
    [pool.before, pool.after] = sides.map(|side| side.iter().map(|name| name.rows).collect());
}

impl<'a> Pool<'a> {
    fn is_settled(&self) -> bool {
        self.before.is_empty() || self.after.is_empty()
    }

    /// Moves the names at these positions out of the pool, as pairs.
    fn take(&mut self, pairs: &[(usize, usize)], match_kind: MatchKind) {
        self.linked.extend(
            pairs
                .iter()
                .map(|&(old, new)| (self.before[old], self.after[new], match_kind)),
        );
        let remove = |side: &mut Vec<Named<'a>>, used: HashSet<usize>| {
            let mut positions = 0..;
            side.retain(|_| positions.next().is_some_and(|at| !used.contains(&at)));
        };
        remove(&mut self.before, pairs.iter().map(|pair| pair.0).collect());
        remove(&mut self.after, pairs.iter().map(|pair| pair.1).collect());
    }
}

/// Pairs the names of one function that have the same parameters, whether or not they show them.
fn link_signatures(pool: &mut Pool, match_kind: MatchKind) {
    let mut pairs = Vec::new();
    let key = |named: &Named| vec![names::without_parameters(&named[0].name).to_owned()];
    for [before, after] in buckets(&[&pool.before, &pool.after], key) {
        let spell = |side: &[Named], at: usize| names::parameters(&side[at][0]);
        let mut old: HashMap<_, usize> = before
            .iter()
            .filter_map(|&at| Some((spell(&pool.before, at)?, at)))
            .collect();
        pairs.extend(
            after
                .iter()
                .filter_map(|&at| Some((old.remove(&spell(&pool.after, at)?)?, at))),
        );
    }
    // Only a name that lost its parameters can be an artefact of a partial build.
    let (shortened, lengthened): (Vec<_>, Vec<_>) = pairs
        .iter()
        .partition(|&&(old, new)| pool.after[new][0].name.len() < pool.before[old][0].name.len());
    let first = pool.linked.len();
    pool.take(
        &[&shortened[..], &lengthened[..]].concat(),
        MatchKind::SameSignature,
    );
    pool.linked[first..first + shortened.len()]
        .iter_mut()
        .for_each(|link| link.2 = match_kind);
}

/// The places of the names that share a key, for each key that both sides have, in the baseline's order.
fn buckets<T>(sides: &[impl AsRef<[T]>; 2], keys: impl Fn(&T) -> Vec<String>) -> Vec<Bucket> {
    let [before, after] = [sides[0].as_ref(), sides[1].as_ref()];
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
            specialisations::may_pair(was, is).then_some(())?;
            let files = (before.rows[0].files.only()).zip(after.rows[0].files.only());
            Some((
                (evidence.apart)(before, after)?,
                files.is_some_and(|(old, new)| old != new),
                distance(before.rows, after.rows),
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
