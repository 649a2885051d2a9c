//! What part of a build says about a row of the baseline, by the file that the row is from.

use std::collections::BTreeSet;

use crate::model::{Function, Measurement, Text};
use crate::target::names::Specialisation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Its file was compiled, or deleted.
    Rebuilt,
    /// Its file was not compiled, so no measured kernel is this one.
    Untouched,
    Unknown,
}

/// The files that a run covered, where it did not cover all.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    compiled: &'a BTreeSet<Text>,
    deleted: &'a BTreeSet<Text>,
    /// The kernels that the run measured.
    kernels: &'a [Function],
    /// Python files that define a kernel which the run did not measure.
    half_run: &'a BTreeSet<Text>,
    /// The reach of a row that may be from any of the baseline's sources.
    of_any_source: Reach,
    /// A kernel that a rebuilt file no longer gives is gone. Another shard may still have it.
    pub(super) shows_absence: bool,
}

static NO_FILES: BTreeSet<Text> = BTreeSet::new();

impl<'a> Part<'a> {
    /// A part whose files are not known.
    pub fn unknown() -> Self {
        Self {
            compiled: &NO_FILES,
            deleted: &NO_FILES,
            kernels: &[],
            half_run: &NO_FILES,
            of_any_source: Reach::Unknown,
            shows_absence: false,
        }
    }

    pub fn of(baseline: &Measurement, run: &'a Measurement, shows_absence: bool) -> Self {
        let mut part = Self {
            compiled: &run.sources,
            deleted: &run.deleted_sources,
            kernels: &run.kernels,
            half_run: &run.unrebuilt,
            of_any_source: Reach::Unknown,
            shows_absence,
        };
        let mut all = baseline.sources.iter().map(|file| part.of_file(file));
        let first = all.next().filter(|first| all.all(|other| other == *first));
        part.of_any_source = first.unwrap_or(Reach::Unknown);
        part
    }

    fn of_file(&self, file: &Text) -> Reach {
        if self.compiled.contains(file) || self.deleted.contains(file) {
            Reach::Rebuilt
        } else if self.compiled.is_empty() {
            Reach::Unknown
        } else {
            Reach::Untouched
        }
    }

    pub(super) fn reach(&self, row: &Function) -> Reach {
        match &row.file {
            Some(file) if self.half_run.contains(file) && self.has_sibling(row) == Some(false) => {
                Reach::Untouched
            }
            Some(file) => self.of_file(file),
            None if row.source_listed => self.of_any_source,
            None => Reach::Unknown,
        }
    }

    /// Part of a test suite may call a function in only some of its configurations.
    pub(super) fn shows_removal(&self, row: &Function) -> bool {
        self.shows_absence
            && self.reach(row) == Reach::Rebuilt
            && self.has_sibling(row) != Some(true)
    }

    /// Whether the run measured any specialisation of this row's Triton function. `None` for other kernels.
    fn has_sibling(&self, row: &Function) -> Option<bool> {
        let start = format!("{}<", Specialisation::parse(&row.name)?.function);
        let from = &self.kernels[self.kernels.partition_point(|other| *other.name < *start)..];
        Some(
            from.first()
                .is_some_and(|other| other.name.starts_with(&start)),
        )
    }

    /// The reach that all of these rows have.
    pub(super) fn reach_of_all(&self, rows: &[Function]) -> Reach {
        let first = self.reach(&rows[0]);
        match rows.iter().all(|row| self.reach(row) == first) {
            true => first,
            false => Reach::Unknown,
        }
    }
}
