//! What part of a build says about a row of the baseline, by the file that the row is from.

use std::collections::BTreeSet;

use crate::gpu::names::Specialisation;
use crate::model::{Function, Measurement, Text};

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
    pub(super) kernels: &'a [Function],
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
        part.of_any_source = common(baseline.sources.iter().map(|file| part.of_file(file)));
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

    /// Of the row's copy in this file, or else of all its copies.
    pub(super) fn reach(&self, row: &Function, file: Option<&Text>) -> Reach {
        let of_file = |file: &Text| match self.half_run.contains(file)
            && self.has_sibling(row) == Some(false)
        {
            true => Reach::Untouched,
            false => self.of_file(file),
        };
        match file {
            Some(file) => of_file(file),
            None if row.files.are_known() => common(row.files.iter().map(of_file)),
            None if row.source_listed => self.of_any_source,
            None => Reach::Unknown,
        }
    }

    /// Part of a test suite may call a function in only some of its configurations.
    pub(super) fn shows_removal(&self, row: &Function, file: Option<&Text>) -> bool {
        self.shows_absence
            && self.reach(row, file) == Reach::Rebuilt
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

    pub(super) fn reach_of_all(&self, rows: &[Function]) -> Reach {
        common(rows.iter().map(|row| self.reach(row, None)))
    }
}

/// The reach that all of these have.
fn common(mut all: impl Iterator<Item = Reach>) -> Reach {
    let first = all.next().filter(|first| all.all(|other| other == *first));
    first.unwrap_or(Reach::Unknown)
}
