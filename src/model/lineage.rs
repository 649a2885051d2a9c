//! Which kernels of two commits have one definition, as the diff between those shows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Function, Text};

/// For the old rows and the new, by name and source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage([BTreeMap<Text, BTreeMap<Text, Descent>>; 2]);

/// Numbers that a row shares with what it was or became. They are absent for what was not found, or did not need to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Descent {
    /// Of its lambdas, its region, or else its function.
    pub definition: Option<u64>,
    /// Of the user's classes among its template arguments, such as a functor.
    pub classes: Option<u64>,
    /// The diff has the file of its definition.
    pub is_edited: bool,
    /// Of the macros that may repeat its lambda. While it lasts, so does the order of the repeats.
    pub expansion: Option<u64>,
}

impl Descent {
    /// That of the user's code, whatever launches it.
    pub fn own(self) -> Option<u64> {
        self.classes.or(self.definition)
    }
}

fn source(row: &Function) -> Text {
    (row.unit.as_ref()).map_or_else(Text::default, |unit| unit.stored_source())
}

impl Lineage {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(BTreeMap::is_empty)
    }

    pub fn insert(&mut self, side: usize, row: &Function, descent: Descent) {
        let sources = self.0[side].entry(row.name.clone()).or_default();
        sources.insert(source(row), descent);
    }

    pub fn of(&self, side: usize, row: &Function) -> Descent {
        let found = self.0[side]
            .get(&row.name)
            .and_then(|sources| sources.get(&source(row)));
        found.copied().unwrap_or_default()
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
