//! An index of rows by their figures. Two rows look alike if they agree in every figure that both know.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::model::{Figures, Function, Metric};

/// The figures that are compared. With every known value set to 0, it is a mask of which are known.
type Profile = Figures;

/// From a row's mask and its values in the figures that a query knows, to the places of such rows, last first.
type Table = HashMap<(Profile, Profile), Vec<usize>>;

pub struct Lookalikes {
    rows: Vec<Profile>,
    /// The different sets of figures that the rows know. There are few.
    known: BTreeSet<Profile>,
    /// One table for each mask that a query has had, built on first use.
    tables: HashMap<Profile, Table>,
}

impl Lookalikes {
    pub fn among<'a>(rows: impl IntoIterator<Item = &'a Function>) -> Self {
        let rows = Vec::from_iter(rows.into_iter().map(|row| profile(&row.figures)));
        Self {
            known: rows.iter().map(known).collect(),
            rows,
            tables: HashMap::default(),
        }
    }

    pub fn has(&mut self, figures: &Figures) -> bool {
        self.first(figures, |_| true).is_some()
    }

    /// The place of the first lookalike that `is_free` accepts. A place that it once refused is dropped for good.
    pub fn first(&mut self, figures: &Figures, is_free: impl Fn(usize) -> bool) -> Option<usize> {
        if self.rows.is_empty() {
            return None;
        }
        let wanted = profile(figures);
        let table = self.tables.entry(known(&wanted)).or_insert_with(|| {
            let mut table = Table::default();
            for (place, row) in self.rows.iter().enumerate().rev() {
                table
                    .entry((known(row), only(row, &wanted)))
                    .or_default()
                    .push(place);
            }
            table
        });
        let firsts = self.known.iter().filter_map(|known| {
            let places = table.get_mut(&(*known, only(&wanted, known)))?;
            while places.pop_if(|place| !is_free(*place)).is_some() {}
            places.last().copied()
        });
        firsts.min()
    }
}

fn each(value: impl Fn(Metric) -> Option<u32>) -> Profile {
    let mut profile = Profile::default();
    for metric in Metric::costs().chain([Metric::LaunchBound]) {
        profile[metric] = value(metric);
    }
    profile
}

fn profile(figures: &Figures) -> Profile {
    each(|metric| figures[metric].and(metric.of(figures)))
}

fn known(profile: &Profile) -> Profile {
    each(|metric| profile[metric].and(Some(0)))
}

/// The figures of one that the other knows too.
fn only(profile: &Profile, other: &Profile) -> Profile {
    each(|metric| other[metric].and(profile[metric]))
}
