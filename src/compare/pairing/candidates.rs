//! Which pairs of a bucket's names are worth scoring: all in a small one, and a few for each name
//! in a large one.

use std::collections::HashMap;

use super::pool::Bucket;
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
        return near(bucket, ALL_PAIRS).collect();
    }
    let mut by_figures = bucket.clone();
    for (places, side) in by_figures.iter_mut().zip(sides) {
        places.sort_by_key(|at| side[*at].rows[0].figures.stored());
    }
    near(bucket, REACH)
        .chain(near(&by_figures, REACH))
        .collect()
}

/// Names whose template arguments are the same but for a few in a row, wherever they stand. Order
/// does not find them once many names came or went.
pub fn by_arguments(sides: &[Vec<Parts>; 2], bucket: &Bucket) -> Vec<Candidate> {
    let mut found = Vec::new();
    for (short, long) in [(0, 1), (1, 0)] {
        let mut by_list: HashMap<u64, Bucket> = HashMap::new();
        for &at in &bucket[short] {
            for key in sides[short][at].argument_keys(0) {
                by_list.entry(key).or_default()[short].push(at);
            }
        }
        for &at in &bucket[long] {
            for key in sides[long][at].argument_keys(3) {
                by_list.entry(key).and_modify(|same| same[long].push(at));
            }
        }
        found.extend(by_list.values().flat_map(|same| near(same, REACH)));
    }
    found
}

fn near([before, after]: &Bucket, reach: usize) -> impl Iterator<Item = Candidate> {
    after.iter().enumerate().flat_map(move |(nth, &new)| {
        let middle = nth * before.len() / after.len();
        let around = middle.saturating_sub(reach)..before.len().min(middle + reach + 1);
        around.map(move |at| (before[at], new, at.abs_diff(middle)))
    })
}
