//! Pairing the rows inside one group, which are several where namesakes differ.

use super::{Group, MatchKind, Reach};
use crate::model::{Figures, Function, Launch, distinct};
use crate::target;

#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    pub before: Option<&'a Function>,
    pub after: Option<&'a Function>,
    /// How many of the namesakes this pair stands for.
    pub copies: u32,
}

impl Pair<'_> {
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

/// Equal in everything that both rows know.
pub(super) fn alike(a: &Function, b: &Function) -> bool {
    let bounds = a.figures.launch_bound.zip(b.figures.launch_bound);
    a.figures.agrees_with(&b.figures) && bounds.is_none_or(|(a, b)| a == b)
}

impl<'a> Group<'a> {
    /// Whether several kernels of this name differ in their figures.
    pub fn has_namesakes(&self) -> bool {
        [self.before, self.after]
            .iter()
            .any(|rows| rows.len() > 1 && distinct(rows).len() > 1)
    }

    /// Whether a row that changed may be a rise of another namesake than the one that it pairs with,
    /// where any of them may have been replaced or left behind.
    pub fn may_hide_a_rise(&self) -> bool {
        let shapes = |row: &Function| {
            let known = row.launches.as_deref()?.known();
            Some(Vec::from_iter(known.iter().map(Launch::shape)))
        };
        let is_same = |a: &Function, b: &Function| {
            alike(a, b) && shapes(a).zip(shapes(b)).is_none_or(|(a, b)| a == b)
        };
        let changed = |rows: &'a [Function], others: &[Function]| {
            let is_kept = |row| others.iter().any(|other| is_same(row, other));
            Vec::from_iter(rows.iter().filter(|row| !is_kept(row)))
        };
        let came = changed(self.after, self.before);
        // One launch that no other has shows which kernel it is.
        let is_told = matches!((&changed(self.before, self.after)[..], &came[..]), ([old], [new])
            if shapes(old).is_some()
                && shapes(old) == shapes(new)
                && self.before.iter().filter(|row| shapes(row) == shapes(old)).count() == 1);
        let is_worse = |new: &Function, old: &Function| {
            let mut costs = new.figures.shared_costs(&old.figures);
            costs.any(|(new, old)| new > old)
                || shapes(new)
                    .zip(shapes(old))
                    .is_some_and(|(new, old)| new > old)
        };
        let may_have_risen = |new: &&Function| self.before.iter().any(|old| is_worse(new, old));
        distinct(self.before).len() > 1 && !is_told && came.iter().any(may_have_risen)
    }

    pub fn pairs(&self, partial: bool) -> Vec<Pair<'a>> {
        let (mut before, mut after) = (distinct(self.before), distinct(self.after));
        let mut pairs = by_file(&mut before, &mut after);
        pairs.extend(self.untouched(&mut before, &mut after));
        // A baseline does not count equal namesakes, so its one row stands for any number.
        if let [(only, _)] = before[..]
            && !after.is_empty()
        {
            pairs.extend(after.iter().map(|&(row, copies)| Pair {
                before: Some(only),
                after: Some(row),
                copies,
            }));
            return pairs;
        }
        let total = |rows: &[Counted]| {
            rows.iter()
                .map(|&(_, copies)| u64::from(copies))
                .sum::<u64>()
        };
        if partial || total(&before) != total(&after) {
            // Sorted order says nothing once a namesake came or went: pair those that kept their figures.
            for old in &mut before {
                pairs.extend(
                    after
                        .iter_mut()
                        .filter(|new| alike(old.0, new.0))
                        .filter_map(|new| draw(old, new)),
                );
            }
        }
        // The rest in sorted order. Where some are left over, the lowest old figures meet the
        // highest new ones, so that no rise is missed.
        if total(&after) > total(&before) {
            let mut spare = total(&after) - total(&before);
            for (row, copies) in &mut after {
                let unpaired = spare.min(u64::from(*copies)) as u32;
                pairs.extend((unpaired > 0).then_some(Pair {
                    before: None,
                    after: Some(*row),
                    copies: unpaired,
                }));
                (*copies, spare) = (*copies - unpaired, spare - u64::from(unpaired));
            }
        }
        for old in &mut before {
            pairs.extend(after.iter_mut().filter_map(|new| draw(old, new)));
            pairs.extend((old.1 > 0).then_some(Pair {
                before: Some(old.0),
                after: None,
                copies: old.1,
            }));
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
        if after.iter().any(|(row, _)| row.file.is_none()) {
            return Vec::new();
        }
        let rows =
            Vec::from_iter(before.extract_if(.., |(row, _)| self.reach(row) == Reach::Untouched));
        let pair = |(old, copies)| {
            let copy = after
                .iter()
                .position(|(new, _)| before.is_empty() && alike(old, new));
            Pair {
                before: Some(old),
                after: copy.map(|at| after.remove(at).0),
                copies,
            }
        };
        rows.into_iter().map(pair).collect()
    }

    /// Whether a row with no partner only makes one more or one fewer of a kernel that both sides have.
    pub fn is_recount(&self, pair: &Pair) -> bool {
        match (pair.before, pair.after) {
            _ if self.match_kind == MatchKind::Superseded => true,
            (Some(row), None) => self.after.iter().any(|other| alike(row, other)),
            (None, Some(row)) => self.before.iter().any(|other| alike(row, other)),
            _ => false,
        }
    }
}

/// Takes out the namesakes that both sides have from one file.
fn by_file<'a>(before: &mut Vec<Counted<'a>>, after: &mut Vec<Counted<'a>>) -> Vec<Pair<'a>> {
    let file = |&(row, copies): &Counted<'a>| row.file.as_deref().filter(|_| copies == 1);
    // A file that is compiled twice tells nothing apart.
    let sole = |rows: &[Counted<'a>], wanted: &str| {
        let mut places = (0..rows.len()).filter(|at| file(&rows[*at]) == Some(wanted));
        places.next().filter(|_| places.next().is_none())
    };
    let mut pairs = Vec::new();
    for wanted in Vec::from_iter(before.iter().filter_map(file)) {
        if let Some((old, new)) = sole(before, wanted).zip(sole(after, wanted)) {
            pairs.extend(draw(&mut before.remove(old), &mut after.remove(new)));
        }
    }
    pairs
}

/// Pairs as many copies as both have left.
fn draw<'a>(old: &mut Counted<'a>, new: &mut Counted<'a>) -> Option<Pair<'a>> {
    let copies = old.1.min(new.1);
    old.1 -= copies;
    new.1 -= copies;
    (copies > 0).then_some(Pair {
        before: Some(old.0),
        after: Some(new.0),
        copies,
    })
}
