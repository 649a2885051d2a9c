//! Which pairs of a bucket's names are worth scoring: all in a small one, and a few for each name
//! in a large one.

use std::iter::repeat;

use super::pool::{Bucket, join};
use super::similar_names::Parts;

/// In a bucket with more pairs than this, a name is only tried against `REACH` others on each side
/// of its place, in the order of names and in that of figures.
const ALL_PAIRS: usize = 1 << 14;
const REACH: usize = 4;

/// An old name's place, a new name's place, and how far the two are from lining up in the bucket's order.
pub type Candidate = (usize, usize, usize);

pub fn is_large(bucket: &Bucket) -> bool {
    bucket[0].len() * bucket[1].len() > ALL_PAIRS
}

pub fn by_order(sides: &[Vec<Parts>; 2], bucket: &Bucket) -> Vec<Candidate> {
    if !is_large(bucket) {
        return near(bucket, ALL_PAIRS);
    }
    let mut by_figures = bucket.clone();
    for (places, side) in by_figures.iter_mut().zip(sides) {
        places.sort_by_key(|at| side[*at].rows[0].figures.stored());
    }
    [near(bucket, REACH), near(&by_figures, REACH)].concat()
}

/// Names whose template arguments are the same but for a few in a row, wherever they stand. Order
/// does not find them once many names came or went.
pub fn by_arguments(sides: &[Vec<Parts>; 2], bucket: &Bucket) -> Vec<Candidate> {
    let keyed = |side: usize, cut| {
        let keys = move |&at: &usize| {
            sides[side][at]
                .argument_keys(cut)
                .into_iter()
                .zip(repeat(at))
        };
        bucket[side].iter().flat_map(keys)
    };
    let grown = join(keyed(0, 0), keyed(1, 3));
    let shrunk = join(keyed(1, 0), keyed(0, 3));
    let same = grown
        .into_iter()
        .chain(shrunk.into_iter().map(|(new, old)| (old, new)));
    same.flat_map(|same| near(&same.into(), REACH)).collect()
}

fn near([before, after]: &Bucket, reach: usize) -> Vec<Candidate> {
    let mut found = Vec::new();
    for (nth, &new) in after.iter().enumerate() {
        let middle = nth * before.len() / after.len();
        let around = middle.saturating_sub(reach)..before.len().min(middle + reach + 1);
        found.extend(around.map(|at| (before[at], new, at.abs_diff(middle))));
    }
    found
}
