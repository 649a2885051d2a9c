//! Finds the rows that are equal to one in all that both know, without trying each.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::model::{Figures, Function, Metric};

/// Figures as they are compared. With every value 0, which of them are known.
type Profile = Figures;

/// For each profile, which figures it knows and their values: the places of its rows, last first.
type Table = HashMap<(Profile, Profile), Vec<usize>>;

pub struct Lookalikes {
    rows: Vec<Profile>,
    /// The different sets of figures that the rows know. There are few.
    known: BTreeSet<Profile>,
    /// One for each set of figures that was asked by.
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

    /// The place of the first lookalike that is still free. One that is taken must stay so.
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
