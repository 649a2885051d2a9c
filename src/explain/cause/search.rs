//! Finds a small part of a change whose revert mends a finding.

use std::collections::BTreeSet;
use std::hash::Hash;

use crate::replay::{Memo, parallel_map, workers};

/// How often a revert that does not compile is widened.
const REPAIRS: usize = 4;

#[derive(Clone)]
pub enum Trial<P, R> {
    Mends(R),
    Fails,
    /// It does not compile. These parts may be what it lacks.
    Broken(BTreeSet<P>),
    OutOfTime,
}

pub struct Search<P, R, F> {
    compile: F,
    tried: Memo<BTreeSet<P>, Trial<P, R>>,
    /// The smallest revert that was seen to mend it, and what that gave.
    pub best: (BTreeSet<P>, R),
    pub is_out_of_time: bool,
    /// How many more reverts it may try.
    pub tries: usize,
}

impl<P, R, F> Search<P, R, F>
where
    P: Clone + Ord + Hash + Send + Sync,
    R: Clone + Send + Sync,
    F: Fn(&BTreeSet<P>) -> Trial<P, R> + Sync,
{
    pub fn new(best: (BTreeSet<P>, R), compile: F) -> Self {
        Self {
            compile,
            tried: Memo::default(),
            best,
            is_out_of_time: false,
            tries: usize::MAX,
        }
    }

    /// Takes the first of these reverts that mends it, and says whether one did.
    pub fn try_each(&mut self, reverts: &[BTreeSet<P>]) -> bool {
        for batch in reverts.chunks(workers()) {
            let Some(left) = self.tries.checked_sub(batch.len()) else {
                break;
            };
            self.tries = left;
            let trials = parallel_map(batch, |revert| self.repaired(revert.clone()));
            self.is_out_of_time |= trials
                .iter()
                .any(|(_, trial)| matches!(trial, Trial::OutOfTime));
            let mended = trials.into_iter().filter_map(|(parts, trial)| match trial {
                Trial::Mends(result) => Some((parts, result)),
                _ => None,
            });
            if let Some(best) = mended.min_by_key(|(parts, _)| parts.len()) {
                self.best = best;
                return true;
            } else if self.is_out_of_time {
                break;
            }
        }
        false
    }

    /// Delta debugging, over the pieces that `split` makes of a revert.
    pub fn shrink(&mut self, split: impl Fn(&BTreeSet<P>) -> Vec<BTreeSet<P>>) {
        let mut count = 2;
        while !self.is_out_of_time {
            let pieces = split(&self.best.0);
            count = count.min(pieces.len());
            let share = |nth: usize| {
                BTreeSet::from_iter(
                    pieces[nth * pieces.len() / count..(nth + 1) * pieces.len() / count]
                        .iter()
                        .flatten()
                        .cloned(),
                )
            };
            let shares = Vec::from_iter((0..count).map(share));
            let rests = Vec::from_iter(shares.iter().map(|share| &self.best.0 - share));
            count = match () {
                _ if count < 2 => break,
                _ if self.try_each(&shares) => 2,
                _ if count > 2 && self.try_each(&rests) => count - 1,
                _ if count == pieces.len() => break,
                _ => 2 * count,
            };
        }
    }

    /// Takes back more of the best revert, until it compiles.
    fn repaired(&self, mut parts: BTreeSet<P>) -> (BTreeSet<P>, Trial<P, R>) {
        for _ in 0..REPAIRS {
            if parts.len() >= self.best.0.len() {
                break;
            }
            match self.tried.get(parts.clone(), || (self.compile)(&parts)) {
                Trial::Broken(lacking) if !(&lacking & &self.best.0).is_subset(&parts) => {
                    parts.extend(&lacking & &self.best.0)
                }
                trial => return (parts, trial),
            }
        }
        (parts, Trial::Fails)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn smallest(compile: impl Fn(&BTreeSet<u32>) -> Trial<u32, ()> + Sync) -> (Vec<u32>, bool) {
        let mut search = Search::new(((0..20).collect(), ()), compile);
        search.shrink(|parts| parts.iter().map(|&part| [part].into()).collect());
        (search.best.0.into_iter().collect(), search.is_out_of_time)
    }

    #[test]
    fn parts_that_are_needed_together_stay_together() {
        let mends = |is_so: bool| {
            if is_so {
                Trial::Mends(())
            } else {
                Trial::Fails
            }
        };
        assert_eq!(
            smallest(|parts| mends(parts.contains(&13))),
            (vec![13], false)
        );
        assert_eq!(
            smallest(|parts| mends(parts.contains(&2) && parts.contains(&17))),
            (vec![2, 17], false)
        );
        let with_caller = |parts: &BTreeSet<u32>| match parts.contains(&3) == parts.contains(&15) {
            true => mends(parts.contains(&3)),
            false => Trial::Broken([3, 15].into()),
        };
        assert_eq!(smallest(with_caller), (vec![3, 15], false));
    }

    #[test]
    fn what_was_learnt_outlasts_the_time() {
        let slow = |parts: &BTreeSet<u32>| match parts.len() {
            ..10 => Trial::OutOfTime,
            _ if parts.contains(&0) => Trial::Mends(()),
            _ => Trial::Fails,
        };
        assert_eq!(smallest(slow), ((0..10).collect(), true));
    }
}
