//! The rows that are being paired, and the one way in which rows with an equal key pair.

use std::hash::Hash;

use foldhash::HashMap;

use super::lookalikes::Lookalikes;
use super::pair::{MatchKind, Pair};
use super::units::{Reach, UnitId};
use crate::model::{Descent, Function, Text, distinct};

/// A row and its key.
pub struct Keyed<'a> {
    pub row: &'a Function,
    pub unit: Option<UnitId>,
    pub descent: Descent,
    /// Its name without parameters, or the whole name of a specialisation.
    pub function: &'a str,
    /// `None` where they are not known, or would tell nothing apart.
    pub parameters: Option<Text>,
    pub reach: Reach,
    /// Its copies that have no partner yet.
    pub left: u32,
    pub has_namesakes: bool,
    /// What it is reported as if it finds no partner.
    pub unpaired_as: MatchKind,
}

impl<'a> Keyed<'a> {
    pub fn signature(&self) -> (&'a str, Option<Text>) {
        (self.function, self.parameters.clone())
    }
}

/// Places among the old rows and among the new, in the order of names.
pub type Bucket = [Vec<usize>; 2];

/// The items of each key that both sides have. Keys are in the order of the first side.
pub fn join<K: Eq + Hash, A, B>(
    first: impl IntoIterator<Item = (K, A)>,
    second: impl IntoIterator<Item = (K, B)>,
) -> Vec<(Vec<A>, Vec<B>)> {
    let (mut index, mut joined) = (HashMap::default(), Vec::<(Vec<A>, Vec<B>)>::new());
    for (key, item) in first {
        let nth = *index.entry(key).or_insert(joined.len());
        joined.resize_with(index.len(), Default::default);
        joined[nth].0.push(item);
    }
    for (key, item) in second.into_iter().take_while(|_| !index.is_empty()) {
        if let Some(&nth) = index.get(&key) {
            joined[nth].1.push(item);
        }
    }
    joined.retain(|(_, second)| !second.is_empty());
    joined
}

/// Whether a row may stand for more kernels than it counts. A baseline does not count equal namesakes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Count {
    Exact,
    AtLeast,
}

/// The rows of a bucket's side that have one name.
pub struct Named<'a> {
    pub rows: Vec<&'a Function>,
    pub places: Vec<usize>,
}

pub struct Pool<'a> {
    /// The baseline's rows, and the measured ones.
    pub sides: [Vec<Keyed<'a>>; 2],
    /// The places of the two rows, why they pair, and for how many copies.
    pub links: Vec<(usize, usize, MatchKind, u32)>,
    pub is_part: bool,
    /// The pairs decide a verdict, so in doubt the worst count.
    pub judges: bool,
}

impl<'a> Pool<'a> {
    /// A side's rows that still lack a partner, with their places.
    pub fn open(&self, side: usize) -> impl Iterator<Item = (usize, &Keyed<'a>)> {
        (self.sides[side].iter().enumerate()).filter(|(_, one)| one.left > 0)
    }

    /// The open rows of each key that both sides have. A row with no key is left out.
    pub fn buckets<K: Eq + Hash>(
        &self,
        old: impl Fn(&Keyed<'a>) -> Option<K>,
        new: impl Fn(&Keyed<'a>) -> Option<K>,
    ) -> Vec<Bucket> {
        let olds = self.open(0).filter_map(|(at, one)| Some((old(one)?, at)));
        let news = self.open(1).filter_map(|(at, one)| Some((new(one)?, at)));
        join(olds, news).into_iter().map(Bucket::from).collect()
    }

    /// The open rows among these, each under its architecture.
    fn by_arch(
        &self,
        side: usize,
        places: &[usize],
    ) -> impl Iterator<Item = (&'a Option<Text>, usize)> {
        let open = (places.iter()).filter(move |&&at| self.sides[side][at].left > 0);
        open.map(move |&at| (&self.sides[side][at].row.arch, at))
    }

    pub fn by_name(&self, side: usize, places: &[usize]) -> Vec<Named<'a>> {
        let row = |at: &usize| self.sides[side][*at].row;
        let named = |places: &[usize]| Named {
            rows: places.iter().map(row).collect(),
            places: places.to_vec(),
        };
        let names = places.chunk_by(|a, b| row(a).name == row(b).name);
        names.map(named).collect()
    }

    /// Pairs the open rows among these, on each architecture.
    pub fn link(&mut self, mut bucket: Bucket, kind: MatchKind, count: Count) {
        for (places, side) in bucket.iter_mut().zip(&self.sides) {
            places.sort_by_key(|&at| side[at].row.figures.stored());
        }
        for (olds, news) in join(self.by_arch(0, &bucket[0]), self.by_arch(1, &bucket[1])) {
            self.link_on_arch(&olds, &news, kind, count);
        }
    }

    /// Both sides are in the order of figures.
    fn link_on_arch(&mut self, olds: &[usize], news: &[usize], kind: MatchKind, count: Count) {
        let both = [olds, news];
        let rows = |side: usize| both[side].iter().map(move |&at| (side, at));
        let keyed = |(side, at): (usize, usize)| &self.sides[side][at];
        let [old_differ, new_differ] = [0, 1].map(|side| {
            both[side].len() > 1 && distinct(rows(side).map(|at| keyed(at).row)).len() > 1
        });
        let unit = self.sides[0][olds[0]].unit;
        let is_one_unit = unit.is_some() && rows(0).chain(rows(1)).all(|at| keyed(at).unit == unit);
        let lacks_units = |side| rows(side).all(|at| keyed(at).unit.is_none());
        let is_uncounted =
            count == Count::AtLeast && (is_one_unit || lacks_units(0) || lacks_units(1));
        for (side, at) in rows(0).chain(rows(1)) {
            let one = &mut self.sides[side][at];
            one.has_namesakes |= old_differ || new_differ;
            // A unit's copies are not stored.
            one.left = if is_one_unit { 1 } else { one.left };
        }
        if is_uncounted && !old_differ {
            for nth in 0..olds.len().max(news.len()) {
                let [old, new] = both.map(|side| *side.get(nth).unwrap_or(&side[0]));
                let copies = std::mem::take(&mut self.sides[1][new].left);
                self.sides[0][old].left = 0;
                self.links.push((old, new, kind, copies));
            }
            return;
        }
        let mut alike = Lookalikes::among(news.iter().map(|&at| self.sides[1][at].row));
        for &old in olds {
            let figures = &self.sides[0][old].row.figures;
            while let Some(nth) = alike.first(figures, |nth| self.sides[1][news[nth]].left > 0)
                && self.draw(old, news[nth], kind)
            {}
        }
        // Where some are left over, the lowest old figures meet the highest new ones, so that no rise is missed.
        let total = |side| -> u64 {
            rows(side)
                .map(|at| u64::from(self.sides[side][at.1].left))
                .sum()
        };
        let mut spare = total(1).saturating_sub(total(0));
        let mut olds = olds.iter().copied().peekable();
        for &new in news {
            let unpaired = spare.min(self.sides[1][new].left.into()) as u32;
            spare -= u64::from(unpaired);
            self.sides[1][new].left -= unpaired;
            while let Some(&old) = olds.peek().filter(|_| self.sides[1][new].left > 0) {
                if !self.draw(old, new, kind) {
                    olds.next();
                }
            }
            self.sides[1][new].left += unpaired;
        }
    }

    /// Pairs as many copies as both have left. Returns whether there were any.
    fn draw(&mut self, old: usize, new: usize, kind: MatchKind) -> bool {
        let copies = self.sides[0][old].left.min(self.sides[1][new].left);
        self.sides[0][old].left -= copies;
        self.sides[1][new].left -= copies;
        self.links
            .extend((copies > 0).then_some((old, new, kind, copies)));
        copies > 0
    }

    /// Pairs each open one of `news` with an old row that `known` has for its figures, paired or not.
    pub fn link_lookalikes(
        &mut self,
        known: &[(&'a Function, usize)],
        news: &[usize],
        kind: MatchKind,
    ) {
        let known = known.iter().map(|&(row, old)| (&row.arch, (row, old)));
        for (news, known) in join(self.by_arch(1, news), known) {
            let mut alike = Lookalikes::among(known.iter().map(|(row, _)| *row));
            for new in news {
                let one = &mut self.sides[1][new];
                if let Some(nth) = alike.first(&one.row.figures, |_| true) {
                    let copies = std::mem::take(&mut one.left);
                    self.links.push((known[nth].1, new, kind, copies));
                }
            }
        }
    }

    /// The pairs, and then the rows that found no partner.
    pub fn into_pairs(self) -> Vec<Pair<'a>> {
        let linked = self.links.iter().map(|&(old, new, kind, copies)| {
            let (old, new) = (&self.sides[0][old], &self.sides[1][new]);
            let is_shorter = new.row.name.len() < old.row.name.len();
            Pair {
                before: Some(old.row),
                after: Some(new.row),
                match_kind: match kind {
                    MatchKind::SameName if old.row.name == new.row.name => kind,
                    MatchKind::Followed | MatchKind::Renumbered if old.row.name == new.row.name => {
                        MatchKind::SameName
                    }
                    MatchKind::SameName if self.is_part && is_shorter => MatchKind::Misspelled,
                    MatchKind::SameName => MatchKind::Respelled,
                    _ => kind,
                },
                reach: match old.reach {
                    Reach::Partly if old.unit == new.unit && kind.guess().is_none() => {
                        Reach::Rebuilt
                    }
                    reach => reach,
                },
                copies,
                has_namesakes: old.has_namesakes || new.has_namesakes,
                is_recount: false,
            }
        });
        let unpaired = |side| {
            self.open(side).map(move |(_, one)| Pair {
                before: Some(one.row).filter(|_| side == 0),
                after: Some(one.row).filter(|_| side == 1),
                match_kind: one.unpaired_as,
                reach: one.reach,
                copies: one.left,
                has_namesakes: one.has_namesakes,
                is_recount: false,
            })
        };
        linked.chain(unpaired(0)).chain(unpaired(1)).collect()
    }
}
