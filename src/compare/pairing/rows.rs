//! Pairing the rows inside one group, which are several where namesakes differ.

use std::collections::HashMap;

use super::{Group, Lookalikes, MatchKind, Reach};
use crate::model::{Figures, Function, distinct};
use crate::target;

#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    pub before: Option<&'a Function>,
    pub after: Option<&'a Function>,
    /// How many of the namesakes this pair stands for.
    pub copies: u32,
    /// One side is absent, but has a namesake with the same figures: only the number of copies changed.
    pub is_recount: bool,
}

impl<'a> Pair<'a> {
    fn new(before: Option<&'a Function>, after: Option<&'a Function>, copies: u32) -> Self {
        Self {
            before,
            after,
            copies,
            is_recount: false,
        }
    }

    /// The measured figures, with the stored launch bound where the run could not see bounds.
    pub fn after_figures(&self) -> Option<Figures> {
        let after = self.after?;
        let mut figures = after.figures;
        if !after.bound_known && figures.launch_bound.is_none() {
            // ptxas never exceeds the registers that a bound allows, so such a bound was removed.
            let arch = after.arch.as_deref().and_then(target::find);
            let largest = arch
                .zip(figures.registers)
                .map(|(arch, registers)| arch.max_block_size(registers));
            let stored = self.before.and_then(|before| before.figures.launch_bound);
            let unchanged = self
                .before
                .is_some_and(|before| before.figures.registers == figures.registers);
            figures.launch_bound =
                stored.filter(|&bound| unchanged || largest.is_none_or(|largest| bound <= largest));
        }
        Some(figures)
    }
}

/// A row, and how many namesakes have its figures.
type Counted<'a> = (&'a Function, u32);

impl<'a> Group<'a> {
    pub fn pairs(&self, partial: bool) -> Vec<Pair<'a>> {
        let mut pairs = self.share_out(partial);
        let (mut old, mut new) = (None, None);
        for pair in &mut pairs {
            let has = |known: &mut Option<Lookalikes>, rows, row: &Function| {
                known
                    .get_or_insert_with(|| Lookalikes::among(rows))
                    .has(&row.figures)
            };
            pair.is_recount = match (pair.before, pair.after) {
                _ if self.match_kind == MatchKind::Superseded => true,
                (Some(row), None) => has(&mut new, self.after, row),
                (None, Some(row)) => has(&mut old, self.before, row),
                _ => false,
            };
        }
        pairs
    }

    fn share_out(&self, partial: bool) -> Vec<Pair<'a>> {
        let (mut before, mut after) = (distinct(self.before), distinct(self.after));
        let mut pairs = by_file(&mut before, &mut after);
        pairs.extend(self.untouched(&mut before, &mut after));
        // A baseline does not count equal namesakes, so its one row stands for any number.
        if let [(only, _)] = before[..]
            && !after.is_empty()
        {
            pairs.extend(
                after
                    .iter()
                    .map(|&(row, copies)| Pair::new(Some(only), Some(row), copies)),
            );
            return pairs;
        }
        let total = |rows: &[Counted]| {
            rows.iter()
                .map(|&(_, copies)| u64::from(copies))
                .sum::<u64>()
        };
        if partial || total(&before) != total(&after) {
            // Sorted order says nothing once a namesake came or went: pair those that kept their figures.
            let mut new = Lookalikes::among(after.iter().map(|(row, _)| *row));
            for old in &mut before {
                while let Some(at) = new.first(&old.0.figures, |at| after[at].1 > 0)
                    && let Some(pair) = draw(old, &mut after[at])
                {
                    pairs.push(pair);
                }
            }
        }
        // The rest in sorted order. Where some are left over, the lowest old figures meet the
        // highest new ones, so that no rise is missed.
        let mut spare = total(&after).saturating_sub(total(&before));
        for (row, copies) in &mut after {
            let unpaired = spare.min(u64::from(*copies)) as u32;
            pairs.extend((unpaired > 0).then_some(Pair::new(None, Some(*row), unpaired)));
            (*copies, spare) = (*copies - unpaired, spare - u64::from(unpaired));
        }
        let mut left = after.iter_mut().filter(|new| new.1 > 0).peekable();
        for old in &mut before {
            while let Some(pair) = left.peek_mut().and_then(|new| draw(old, new)) {
                pairs.push(pair);
                left.next_if(|new| new.1 == 0);
            }
            pairs.extend((old.1 > 0).then_some(Pair::new(Some(old.0), None, old.1)));
        }
        pairs
    }

    /// Takes out the old rows whose files the run did not compile. A measured row with the same
    /// figures is taken for a copy, as of a kernel in a header.
    fn untouched(
        &self,
        before: &mut Vec<Counted<'a>>,
        after: &mut Vec<Counted<'a>>,
    ) -> Vec<Pair<'a>> {
        // A device link gives the kernels of files that were not compiled, and names no file for them.
        if self.part.is_none() || after.iter().any(|(row, _)| row.file.is_none()) {
            return Vec::new();
        }
        let rows =
            Vec::from_iter(before.extract_if(.., |(row, _)| self.reach(row) == Reach::Untouched));
        let mut new = Lookalikes::among(
            after
                .iter()
                .map(|(row, _)| *row)
                .filter(|_| before.is_empty()),
        );
        let pair = |(old, copies): Counted<'a>| {
            let copy = new.first(&old.figures, |at| after[at].1 > 0).map(|at| {
                after[at].1 = 0;
                after[at].0
            });
            Pair::new(Some(old), copy, copies)
        };
        let pairs = rows.into_iter().map(pair).collect();
        after.retain(|(_, copies)| *copies > 0);
        pairs
    }
}

/// Takes out the namesakes that both sides have from one file.
fn by_file<'a>(before: &mut Vec<Counted<'a>>, after: &mut Vec<Counted<'a>>) -> Vec<Pair<'a>> {
    let file = |&(row, copies): &Counted<'a>| row.file.as_deref().filter(|_| copies == 1);
    // A file that is compiled twice tells nothing apart.
    let sole_places = |rows: &[Counted<'a>]| {
        let mut places = HashMap::new();
        for (at, file) in (0..)
            .zip(rows)
            .filter_map(|(at, row)| Some((at, file(row)?)))
        {
            places
                .entry(file)
                .and_modify(|place| *place = None)
                .or_insert(Some(at));
        }
        places
    };
    if !before.iter().any(|old| file(old).is_some()) {
        return Vec::new();
    }
    let (old_places, new_places) = (sole_places(before), sole_places(after));
    let pairs = before.iter_mut().filter_map(|old| {
        let file = file(old)?;
        let at: usize = old_places[file].and(*new_places.get(file)?)?;
        draw(old, &mut after[at])
    });
    let pairs = pairs.collect();
    for side in [before, after] {
        side.retain(|(_, copies)| *copies > 0);
    }
    pairs
}

/// Pairs as many copies as both have left.
fn draw<'a>(old: &mut Counted<'a>, new: &mut Counted<'a>) -> Option<Pair<'a>> {
    let copies = old.1.min(new.1);
    old.1 -= copies;
    new.1 -= copies;
    (copies > 0).then_some(Pair::new(Some(old.0), Some(new.0), copies))
}
