//! Pairing the names that only one side has.
//!
//! Each row of [`EVIDENCE`] sorts the names into buckets, and says how far apart two names of a
//! bucket are. The nearest pair first, and each name pairs once.

use std::iter::repeat;

use super::candidates;
use super::distance::distance;
use super::pair::MatchKind::{
    self, Namespace, NearName, Parameters, SameParameters, TemplateArguments, TemplateValues,
};
use super::pool::{Bucket, Count, Pool, join};
use super::similar_names::{
    Parts, added_arguments, arguments, near_names, same_parameters, siblings,
};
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

/// The buckets that a name goes into.
type Keys = fn(&Parts) -> Vec<String>;
/// How much two names differ, or `None` if they cannot be one kernel.
type Apart = fn(&Parts, &Parts) -> Option<usize>;

const SAME: Apart = |_, _| Some(0);

/// The surest first.
const EVIDENCE: [(MatchKind, Apart, Keys); 9] = [
    (Parameters, SAME, |name| vec![name.whole.to_owned()]),
    (Parameters, SAME, |name| {
        vec![names::without_parameters(name.whole).to_owned()]
    }),
    (Parameters, SAME, |name| vec![name.bare.clone()]),
    (Namespace, SAME, |name| vec![name.unqualified.clone()]),
    (TemplateArguments, added_arguments, |name| {
        vec![name.path.clone()]
    }),
    (TemplateValues, arguments, |name| {
        vec![name.function().to_owned()]
    }),
    (NearName, near_names, |name| name.near_keys()),
    (SameParameters, same_parameters, |name| {
        Vec::from_iter(name.parameters())
    }),
    (NearName, siblings, |name| name.first_word()),
];

pub(super) fn link(pool: &mut Pool, bucket: &Bucket, guesses: Guesses) {
    let are_kernels = pool.sides[0][0].row.kind == Kind::Kernel;
    let is_allowed = |kind| match kind {
        Parameters | TemplateArguments => true,
        Namespace => guesses == Guesses::All,
        // Device functions come and go as they start or stop spilling, so weak evidence does not pair them.
        _ => guesses == Guesses::All && are_kernels,
    };
    let mut sides = [0, 1]
        .map(|side| Vec::from_iter(pool.by_name(side, &bucket[side]).into_iter().map(Parts::of)));
    for (kind, apart, keys) in EVIDENCE {
        if !is_allowed(kind) || sides.iter().any(Vec::is_empty) {
            continue;
        }
        let may_be_overload = guesses == Guesses::Unbuilt && kind == Parameters;
        let [olds, news] = sides.each_ref().map(|side| {
            (side.iter().zip(0..))
                .flat_map(move |(name, at)| keys(name).into_iter().zip(repeat(at)))
        });
        for (before, after) in join(olds, news) {
            if may_be_overload && before.len() > after.len() {
                continue;
            }
            let apart = |old: &Parts, new: &Parts| {
                let lists = [(0, old), (1, new)]
                    .map(|(side, name)| pool.sides[side][name.places[0]].parameters.as_deref());
                let is_overload = matches!(lists, [Some(old), Some(new)] if may_be_overload && names::look_like_overloads(old, new));
                let may_pair = specialisations::may_pair(
                    old.specialisation.as_ref(),
                    new.specialisation.as_ref(),
                );
                (may_pair && !is_overload).then(|| apart(old, new))?
            };
            for (old, new) in choose(&mut sides, [before, after], apart) {
                let places = [&sides[0][old], &sides[1][new]].map(|name| name.places.clone());
                pool.link(places, kind, Count::AtLeast);
            }
        }
        for side in &mut sides {
            side.retain(|name| !name.is_taken);
        }
    }
}

/// The best pairs of one bucket: by the evidence, then by file, then by figures, then by order.
fn choose(
    sides: &mut [Vec<Parts>; 2],
    mut bucket: Bucket,
    apart: impl Fn(&Parts, &Parts) -> Option<usize>,
) -> Vec<(usize, usize)> {
    let size = |bucket: &Bucket| bucket[0].len() + bucket[1].len();
    let (mut pairs, mut budget) = (Vec::new(), MAX_PASSES * size(&bucket));
    for pass in 0.. {
        for (places, side) in bucket.iter_mut().zip(&*sides) {
            places.retain(|&at| !side[at].is_taken);
        }
        let score = |(old, new, shift): candidates::Candidate| {
            let (before, after) = (&sides[0][old], &sides[1][new]);
            let by_name = (apart(before, after)?, before.is_elsewhere_than(after));
            Some((
                by_name,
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
            if !sides[0][old].is_taken && !sides[1][new].is_taken {
                (sides[0][old].is_taken, sides[1][new].is_taken) = (true, true);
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
