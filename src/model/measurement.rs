//! The kernels of one build, or of one baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Diagnostic, Extent, Function, Text, Toolchain, Unit, Verdict};

/// Everything that was measured. A baseline is a measurement without symbols.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Measurement {
    pub toolchain: Toolchain,
    /// The versions of the kernel libraries seen in symbols, such as `cub`.
    pub libraries: BTreeMap<String, u32>,
    /// The compiles that were wholly measured, also those that gave no kernel.
    pub units: BTreeSet<Arc<Unit>>,
    /// The files that were compiled, from the repository's root, but for those that git ignores.
    pub sources: BTreeSet<Text>,
    /// Those of the baseline's that no longer exist, or are Python and no longer define its kernels.
    pub deleted_sources: BTreeSet<Text>,
    /// Up-to-date objects that the run did not cover, and that hold a kernel of the baseline that it lacks.
    /// Likewise Python files that define such a kernel.
    pub unrebuilt: BTreeSet<Text>,
    /// The symbols that its host code may launch and that none of its files define.
    pub launched_imports: BTreeSet<Text>,
    pub kernels: Vec<Function>,
    /// The device functions that spill.
    pub functions: Vec<Function>,
    /// The device functions that a log shows with no spills. They have symbols and no names. Never stored.
    pub spill_free: Vec<Function>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Measurement {
    /// Adds another part of the same build. Names must be assigned again afterwards.
    pub fn absorb(&mut self, other: Self) {
        fn append(rows: &mut Vec<Function>, more: Vec<Function>) {
            if rows.is_empty() {
                *rows = more
            } else {
                rows.extend(more)
            }
        }
        self.toolchain.extend(other.toolchain.compilers().cloned());
        self.libraries.extend(other.libraries);
        self.units.extend(other.units);
        self.sources.extend(other.sources);
        self.deleted_sources.extend(other.deleted_sources);
        self.unrebuilt.extend(other.unrebuilt);
        append(&mut self.kernels, other.kernels);
        append(&mut self.functions, other.functions);
        append(&mut self.spill_free, other.spill_free);
        self.launched_imports.extend(other.launched_imports);
        for row in &mut self.kernels {
            let is_launched = |symbol| self.launched_imports.contains(symbol);
            if let Some(launches) = &mut row.launches
                && row.symbol.as_ref().is_some_and(is_launched)
            {
                Arc::make_mut(launches).extent = Extent::Some;
            }
        }
        for diagnostic in other.diagnostics {
            if !self.diagnostics.contains(&diagnostic) {
                self.diagnostics.push(diagnostic);
            }
        }
    }

    /// The baseline's sources that still exist and that this run did not cover, or else such objects.
    /// `None` unless both know their sources.
    pub fn left_out<'a>(&'a self, baseline: &'a Self) -> Option<Vec<&'a Text>> {
        let absent = baseline.sources.iter().filter(|source| {
            !self.sources.contains(*source) && !self.deleted_sources.contains(*source)
        });
        (!self.sources.is_empty() && !baseline.sources.is_empty()).then(|| {
            let absent = Vec::from_iter(absent);
            if absent.is_empty() {
                self.unrebuilt.iter().collect()
            } else {
                absent
            }
        })
    }

    /// The kernels must be sorted by name, as they are once names are assigned.
    pub fn kernels_named(&self, name: &str) -> &[Function] {
        let from = &self.kernels[self.kernels.partition_point(|row| *row.name < *name)..];
        &from[..from.partition_point(|row| *row.name == *name)]
    }

    /// A kernel counts once, however many architectures and files have it.
    pub fn kernel_count(&self) -> usize {
        let names = self
            .kernels
            .chunk_by(|a, b| a.name == b.name)
            .map(|named| &named[0].name);
        match names.clone().is_sorted() {
            true => names.count(),
            false => BTreeSet::from_iter(names).len(),
        }
    }

    /// Whether every kernel has spill counts, so that a function which spills would be listed.
    pub fn sees_spills(&self) -> bool {
        self.kernels
            .iter()
            .all(|kernel| kernel.figures.spilled().is_some())
    }

    /// A baseline's sources include the file of each of its rows.
    pub fn list_files_as_sources(&mut self) {
        let rows = self.kernels.iter().chain(&self.functions);
        self.sources
            .extend(rows.flat_map(|row| row.files.iter()).cloned());
    }

    /// Why this cannot be judged, if it cannot.
    pub fn failure(&self) -> Option<Verdict> {
        Verdict::from_diagnostics(&self.diagnostics)
    }
}
