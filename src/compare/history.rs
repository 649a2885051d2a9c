//! Follows kernels through the versions of a baseline.

use std::collections::HashMap;

use super::pairing;
use crate::model::{Function, Measurement, Text, Toolchain};

/// The commit of one version. The working tree's has none.
#[derive(Clone, Debug, Default)]
pub struct Revision {
    pub commit: Option<String>,
    pub date: Option<String>,
    pub subject: Option<String>,
    pub toolchain: Toolchain,
}

/// A version in which a kernel's figures, its name or the toolchain changed.
#[derive(Debug)]
pub struct Event {
    /// Its place among the revisions.
    pub revision: usize,
    /// Several for namesakes, and none once it is gone.
    pub rows: Vec<Function>,
}

/// One kernel on one architecture. Its first event has rows.
#[derive(Debug, Default)]
pub struct Lineage(pub Vec<Event>);

impl Lineage {
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = &Function> {
        self.0.iter().flat_map(|event| &event.rows)
    }
}

/// Holds only the last version whole.
#[derive(Default)]
pub struct History {
    pub revisions: Vec<Revision>,
    pub lineages: Vec<Lineage>,
    last: Measurement,
    /// The lineage that last had each name.
    places: HashMap<(Text, Option<Text>), usize>,
}

type Sides<'a> = (Vec<&'a Function>, Vec<&'a Function>);

impl History {
    /// Adds the next version. The revision's toolchain is taken from it.
    pub fn push(&mut self, revision: Revision, baseline: Measurement) {
        let last = std::mem::take(&mut self.last);
        let is_new_toolchain = last.toolchain != baseline.toolchain;
        let lists = [
            (&last.kernels, &baseline.kernels),
            (&last.functions, &baseline.functions),
        ];
        let pairs = lists.into_iter().flat_map(|(old, new)| pairs(old, new));
        let changed =
            Vec::from_iter(pairs.filter(|(old, new)| is_new_toolchain || !is_same(old, new)));
        // A name may pass from one kernel to another, so all are looked up before any is given.
        let key = |row: &Function| (row.name.clone(), row.arch.clone());
        let olds = Vec::from_iter(
            changed
                .iter()
                .map(|(old, _)| self.places.remove(&key(old.first()?))),
        );
        let mut given = Vec::new();
        for ((old, new), place) in changed.into_iter().zip(olds) {
            let Some(row) = new.first().or(old.first()) else {
                continue;
            };
            // A kernel that was removed and comes back continues its old lineage.
            let place = place
                .or_else(|| self.places.remove(&key(row)))
                .unwrap_or_else(|| {
                    self.lineages.push(Lineage::default());
                    self.lineages.len() - 1
                });
            self.lineages[place].0.push(Event {
                revision: self.revisions.len(),
                rows: new.iter().copied().cloned().collect(),
            });
            given.push((!new.is_empty(), key(row), place));
        }
        given.sort_by_key(|(is_present, ..)| *is_present);
        self.places
            .extend(given.into_iter().map(|(_, key, place)| (key, place)));
        self.revisions.push(Revision {
            toolchain: baseline.toolchain.clone(),
            ..revision
        });
        self.last = baseline;
    }
}

fn is_same(old: &[&Function], new: &[&Function]) -> bool {
    let parts = |row: &&Function| {
        (
            row.name.clone(),
            row.figures,
            row.file().cloned().filter(|_| new.len() > 1),
        )
    };
    old.iter().map(parts).eq(new.iter().map(parts))
}

/// Pairs rows as the gate does. A removed and an added kernel also pair if they are the only two with that
/// file, architecture and figures.
fn pairs<'a>(old: &'a [Function], new: &'a [Function]) -> Vec<Sides<'a>> {
    let mut pairs = Vec::new();
    let mut alike: HashMap<_, Vec<Sides>> = HashMap::new();
    for group in pairing::groups(old, new, None) {
        let (mut before, mut after) = (group.before, group.after);
        for rows in [&mut before, &mut after] {
            rows.dedup_by(|a, b| a.is_alike(b));
        }
        match (&before[..], &after[..]) {
            (&[row], []) | ([], &[row]) => alike
                .entry((&row.arch, row.file(), row.figures))
                .or_default()
                .push((before, after)),
            _ => pairs.push((before, after)),
        }
    }
    for lone in alike.into_values() {
        match &lone[..] {
            [a, b] if a.0.len() != b.0.len() => {
                pairs.push(([&a.0[..], &b.0].concat(), [&a.1[..], &b.1].concat()))
            }
            _ => pairs.extend(lone),
        }
    }
    pairs
}
