//! Pairing the rows inside one group, which are several where namesakes differ.

use std::collections::{HashMap, HashSet};
use std::ptr;

use super::{Group, Lookalikes, MatchKind, Reach};
use crate::gpu;
use crate::model::{Figures, Function, Text, distinct};

#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    pub before: Option<&'a Function>,
    pub after: Option<&'a Function>,
    /// Where the files of both sides are known, a pair stands for one file's copy of each row.
    pub old_file: Option<&'a Text>,
    pub new_file: Option<&'a Text>,
    /// How many of the namesakes this pair stands for.
    pub copies: u32,
    /// One side is absent, but has a namesake with the same figures: only the number of copies changed.
    pub is_recount: bool,
}

impl<'a> Pair<'a> {
    fn new(before: Option<Share<'a>>, after: Option<Share<'a>>, copies: u32) -> Self {
        Self {
            before: before.map(|old| old.row),
            after: after.map(|new| new.row),
            old_file: before.and_then(|old| old.file),
            new_file: after.and_then(|new| new.file),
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
            let arch = after.arch.as_deref().and_then(gpu::find);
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

/// One file's copy of a row, or else all the namesakes that have its figures.
#[derive(Clone, Copy)]
struct Share<'a> {
    row: &'a Function,
    file: Option<&'a Text>,
    /// Those that are still to be paired.
    copies: u32,
}

/// In the order of figures. Files count only where the other side can be asked for them.
fn shares<'a>(rows: &'a [Function], others: &[Function]) -> Vec<Share<'a>> {
    let by_file = others.is_empty() || others.iter().any(|row| row.files.are_known());
    let is_filed = |row: &&Function| by_file && row.files.are_known();
    let filed = rows.iter().filter(is_filed);
    let filed = filed.flat_map(|row| row.files.iter().map(move |file| (row, Some(file), 1)));
    let rest = distinct(rows.iter().filter(|row| !is_filed(row))).into_iter();
    let all = filed.chain(rest.map(|(row, copies)| (row, None, copies)));
    let mut all = Vec::from_iter(all.map(|(row, file, copies)| Share { row, file, copies }));
    all.sort_by_key(|share| share.row.figures.stored());
    all
}

impl<'a> Group<'a> {
    /// The pairs to judge. That a file began or ceased to include a kernel is no change to the kernel.
    pub fn pairs(&self, partial: bool) -> Vec<Pair<'a>> {
        let mut pairs = self.pairs_by_file(partial);
        if (self.before.iter().chain(self.after)).any(|row| row.files.several().is_some()) {
            let rows = |pair: &Pair| [pair.before, pair.after].map(|row| row.map(ptr::from_ref));
            let lasts = |pair: &Pair| {
                pair.before.is_some()
                    && (pair.after.is_some() || self.reach(pair) == Reach::Untouched)
            };
            let lasting = pairs.iter().filter(|pair| lasts(pair)).flat_map(rows);
            let lasting: HashSet<_> = lasting.flatten().collect();
            pairs.retain(|pair| {
                lasts(pair) || !rows(pair).iter().flatten().any(|row| lasting.contains(row))
            });
        }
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

    /// Every share of every row is in one of these.
    pub fn pairs_by_file(&self, partial: bool) -> Vec<Pair<'a>> {
        let mut before = shares(self.before, self.after);
        let mut after = shares(self.after, self.before);
        let mut pairs = of_one_file(&mut before, &mut after);
        pairs.extend(self.untouched(&mut before, &mut after));
        // A baseline does not count equal namesakes, so its one row stands for any number.
        if let Some(&last) = before.last()
            && before.iter().all(|old| ptr::eq(old.row, last.row))
            && !after.is_empty()
        {
            let mut olds = before.into_iter();
            let pair =
                |new: Share<'a>| Pair::new(olds.next().or(Some(last)), Some(new), new.copies);
            pairs.extend(after.into_iter().map(pair));
            pairs.extend(olds.map(|old| Pair::new(Some(old), None, old.copies)));
            return pairs;
        }
        let total = |all: &[Share]| all.iter().map(|one| u64::from(one.copies)).sum::<u64>();
        if partial || total(&before) != total(&after) {
            // Sorted order says nothing once a namesake came or went: pair those that kept their figures.
            let mut new = Lookalikes::among(after.iter().map(|new| new.row));
            for old in &mut before {
                while let Some(at) = new.first(&old.row.figures, |at| after[at].copies > 0)
                    && let Some(pair) = draw(old, &mut after[at])
                {
                    pairs.push(pair);
                }
            }
        }
        // The rest in sorted order. Where some are left over, the lowest old figures meet the
        // highest new ones, so that no rise is missed.
        let mut spare = total(&after).saturating_sub(total(&before));
        for new in &mut after {
            let unpaired = spare.min(u64::from(new.copies)) as u32;
            pairs.extend((unpaired > 0).then_some(Pair::new(None, Some(*new), unpaired)));
            (new.copies, spare) = (new.copies - unpaired, spare - u64::from(unpaired));
        }
        let mut left = after.iter_mut().filter(|new| new.copies > 0).peekable();
        for old in &mut before {
            while let Some(pair) = left.peek_mut().and_then(|new| draw(old, new)) {
                pairs.push(pair);
                left.next_if(|new| new.copies == 0);
            }
            pairs.extend((old.copies > 0).then_some(Pair::new(Some(*old), None, old.copies)));
        }
        pairs
    }

    /// Takes out the old shares whose files the run did not compile. A measured one with the same
    /// figures is taken for a copy, as of a kernel in a header.
    fn untouched(&self, before: &mut Vec<Share<'a>>, after: &mut Vec<Share<'a>>) -> Vec<Pair<'a>> {
        // A device link gives the kernels of files that were not compiled, and names no file for them.
        let are_filed = self.after.iter().all(|row| row.files.are_known());
        let Some(part) = self.part.filter(|_| are_filed) else {
            return Vec::new();
        };
        let is_untouched = |old: &mut Share| part.reach(old.row, old.file) == Reach::Untouched;
        let untouched = Vec::from_iter(before.extract_if(.., is_untouched));
        let spare = after.iter().filter(|_| before.is_empty());
        let mut spare = Lookalikes::among(spare.map(|new| new.row));
        let pair = |old: Share<'a>| {
            let at = spare.first(&old.row.figures, |at| after[at].copies > 0);
            let copy = at.map(|at| {
                after[at].copies = 0;
                after[at]
            });
            Pair::new(Some(old), copy, old.copies)
        };
        let pairs = untouched.into_iter().map(pair).collect();
        after.retain(|new| new.copies > 0);
        pairs
    }
}

/// Takes out the namesakes that both sides have from one file.
fn of_one_file<'a>(before: &mut Vec<Share<'a>>, after: &mut Vec<Share<'a>>) -> Vec<Pair<'a>> {
    // A file that is compiled in two ways tells nothing apart.
    let sole_places = |shares: &[Share<'a>]| {
        let mut places = HashMap::new();
        for (at, file) in (0..)
            .zip(shares)
            .filter_map(|(at, one)| Some((at, one.file?)))
        {
            places
                .entry(file)
                .and_modify(|place| *place = None)
                .or_insert(Some(at));
        }
        places
    };
    let (old_places, new_places) = (sole_places(before), sole_places(after));
    let pairs = before.iter_mut().filter_map(|old| {
        let at: usize = old_places[old.file?].and(*new_places.get(old.file?)?)?;
        draw(old, &mut after[at])
    });
    let pairs = pairs.collect();
    for side in [before, after] {
        side.retain(|share| share.copies > 0);
    }
    pairs
}

/// Pairs as many copies as both have left.
fn draw<'a>(old: &mut Share<'a>, new: &mut Share<'a>) -> Option<Pair<'a>> {
    let copies = old.copies.min(new.copies);
    old.copies -= copies;
    new.copies -= copies;
    (copies > 0).then_some(Pair::new(Some(*old), Some(*new), copies))
}
