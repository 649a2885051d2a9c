//! Which kernels of two commits have one definition, as the diff between those shows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Function, Text};

/// For the old rows and the new, by name and source: a number that those of one definition share. A row that is absent
/// was not found in the source, or did not need to be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage([BTreeMap<Text, BTreeMap<Text, u64>>; 2]);

fn source(row: &Function) -> Text {
    (row.unit.as_ref()).map_or_else(Text::default, |unit| unit.stored_source())
}

impl Lineage {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(BTreeMap::is_empty)
    }

    pub fn insert(&mut self, side: usize, row: &Function, definition: u64) {
        let sources = self.0[side].entry(row.name.clone()).or_default();
        sources.insert(source(row), definition);
    }

    pub fn of(&self, side: usize, row: &Function) -> Option<u64> {
        self.0[side].get(&row.name)?.get(&source(row)).copied()
    }

    /// Adds that of another part of the same build.
    pub fn absorb(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            for (name, sources) in other {
                own.entry(name).or_default().extend(sources);
            }
        }
    }
}
