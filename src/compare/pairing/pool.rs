//! The rows that are being paired, and the one way in which rows with an equal key pair.

use std::hash::Hash;

use foldhash::HashMap;

use super::lookalikes::Lookalikes;
use super::pair::{MatchKind, Pair};
use super::units::{Reach, UnitId};
use crate::model::{Function, Text, distinct};

/// A row and its key.
pub struct Keyed<'a> {
    pub row: &'a Function,
    pub unit: Option<UnitId>,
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

pub type Signature<'a> = (&'a str, Option<Text>);

impl<'a> Keyed<'a> {
    pub fn signature(&self) -> Signature<'a> {
        (self.function, self.parameters.clone())
    }
}

/// Places among the old rows and among the new, in the order of names.
pub type Bucket = [Vec<usize>; 2];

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
        let (mut index, mut buckets) = (HashMap::default(), Vec::<Bucket>::new());
        for (at, key) in self.open(0).filter_map(|(at, one)| Some((at, old(one)?))) {
            let bucket = *index.entry(key).or_insert(buckets.len());
            buckets.resize_with(buckets.len().max(bucket + 1), Default::default);
            buckets[bucket][0].push(at);
        }
        for (at, one) in self.open(1).take_while(|_| !index.is_empty()) {
            if let Some(&bucket) = new(one).and_then(|key| index.get(&key)) {
                buckets[bucket][1].push(at);
            }
        }
        buckets.retain(|[_, new]| !new.is_empty());
        buckets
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
            places.retain(|&at| side[at].left > 0);
            places.sort_by_key(|&at| (&side[at].row.arch, side[at].row.figures.stored()));
        }
        let [mut olds, mut news] = bucket.each_ref().map(Vec::as_slice);
        while let Some(&first) = olds.first() {
            let arch = &self.sides[0][first].row.arch;
            let [old, new] = [(&mut olds, 0), (&mut news, 1)].map(|(places, side)| {
                let arch_of = |at: &usize| &self.sides[side][*at].row.arch;
                let from = &places[places.partition_point(|at| arch_of(at) < arch)..];
                let own;
                (own, *places) = from.split_at(from.partition_point(|at| arch_of(at) == arch));
                own
            });
            if !new.is_empty() {
                self.link_on_arch(old, new, kind, count);
            }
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
        known: &[(&Function, usize)],
        news: &[usize],
        kind: MatchKind,
    ) {
        let mut by_arch: HashMap<_, Vec<_>> = HashMap::default();
        for &(row, old) in known {
            by_arch.entry(&row.arch).or_default().push((row, old));
        }
        let mut indexes = HashMap::default();
        for &new in news {
            let one = &mut self.sides[1][new];
            let Some(known) = by_arch.get(&one.row.arch).filter(|_| one.left > 0) else {
                continue;
            };
            let alike = (indexes.entry(&one.row.arch))
                .or_insert_with(|| Lookalikes::among(known.iter().map(|(row, _)| *row)));
            if let Some(nth) = alike.first(&one.row.figures, |_| true) {
                let copies = std::mem::take(&mut one.left);
                self.links.push((known[nth].1, new, kind, copies));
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
                    MatchKind::SameName if self.is_part && is_shorter => {
                        MatchKind::SameSignaturePartial
                    }
                    MatchKind::SameName => MatchKind::SameSignature,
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
