//! The kernels of one build, or of one baseline.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Diagnostic, Extent, Function, Lineage, Text, Toolchain, Unit, Verdict, units_of};

/// Everything that was measured. A baseline is a measurement without symbols.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Measurement {
    pub toolchain: Toolchain,
    /// The versions of the kernel libraries seen in symbols, such as `cub`.
    pub libraries: BTreeMap<String, u32>,
    /// The compiles that were wholly measured, also those that gave no kernel.
    pub units: BTreeSet<Arc<Unit>>,
    /// For each source, as a baseline spells it: the flags of each of its compiles that can change device code.
    pub flags: BTreeMap<Text, BTreeSet<Text>>,
    /// In a baseline: how often a kernel's loss was accepted while its row stayed as it was.
    pub accepted: BTreeMap<Text, u32>,
    /// The baseline's sources that no longer exist, or are Python and no longer define its kernels.
    pub deleted_sources: BTreeSet<Text>,
    /// The archives that a device link took for prebuilt, and their compilers.
    pub prebuilt: BTreeMap<Text, Toolchain>,
    /// From its rows to those of the run that is compared with it. In a job's result, from the baseline's to its own.
    pub lineage: Lineage,
    /// Up-to-date objects that the run did not cover, and that hold a kernel of the baseline that it lacks.
    /// Likewise Python files that define such a kernel.
    pub unrebuilt: BTreeSet<Text>,
    /// The kernels in those objects, or in a source that was not compiled, without parameters. Never stored.
    pub unrebuilt_kernels: BTreeSet<Text>,
    /// The sources that were not compiled, and that some of those may have moved to. Never stored.
    pub uncompiled: BTreeSet<Text>,
    /// The build's other sources, as a baseline spells them, where only those that a change touches were compiled.
    pub untouched: BTreeSet<Text>,
    /// regguard compiled it apart from any build, so the tree's objects are no part of it. Never stored.
    pub is_apart: bool,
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
        for (source, flags) in other.flags {
            self.flags.entry(source).or_default().extend(flags);
        }
        self.deleted_sources.extend(other.deleted_sources);
        self.prebuilt.extend(other.prebuilt);
        self.lineage.absorb(other.lineage);
        self.unrebuilt.extend(other.unrebuilt);
        self.untouched.extend(other.untouched);
        self.is_apart |= other.is_apart;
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

    /// Without the sources that `run` left untouched. A row of no known unit stays if one of the `measured` has its name.
    pub fn within(&self, run: &Self, measured: &[&Self]) -> Self {
        let is_kept = |unit: &Unit| !run.untouched.contains(&unit.stored_source());
        let mut part = self.clone();
        for rows in [&mut part.kernels, &mut part.functions] {
            rows.retain(|row| match &row.unit {
                Some(unit) => is_kept(unit),
                None => measured.iter().any(|side| side.has_function(&row.name)),
            });
        }
        part.units.retain(|unit| is_kept(unit));
        part.untouched.clone_from(&run.untouched);
        part
    }

    /// Whatever its parameters, which a name has only beside an overload.
    fn has_function(&self, name: &str) -> bool {
        let bare = |name: &str| name.split('(').next().unwrap_or_default().to_owned();
        let wanted = bare(name);
        [&self.kernels, &self.functions].into_iter().any(|rows| {
            let from = &rows[rows.partition_point(|row| *row.name < *wanted)..];
            from.iter()
                .take_while(|row| row.name.starts_with(&wanted))
                .any(|row| bare(&row.name) == wanted)
        })
    }

    /// The sources of its units, but for generated ones.
    pub fn sources(&self) -> BTreeSet<&Text> {
        let kept = self.units.iter().filter(|unit| !unit.is_generated);
        kept.map(|unit| &unit.source).collect()
    }

    /// The sources that have flags which `before` did not give them. One that it has no flags for is not among them.
    pub fn with_other_flags<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Text> {
        let differs = |(source, flags): &(&Text, &BTreeSet<Text>)| {
            (before.flags.get(*source)).is_some_and(|old| !flags.is_subset(old))
        };
        self.flags.iter().filter(differs).map(|(source, _)| source)
    }

    /// The kernels and device functions of this name and architecture. They must be sorted by name.
    pub fn rows_named<'a>(
        &'a self,
        name: &str,
        arch: &Option<Text>,
    ) -> impl Iterator<Item = &'a Function> + Clone {
        let from = self.functions.partition_point(|row| *row.name < *name);
        let functions = self.functions[from..]
            .iter()
            .take_while(move |row| *row.name == *name);
        let named = self.kernels_named(name).iter().chain(functions);
        named.filter(move |row| row.arch == *arch)
    }

    /// Its `units`, and those of which it has only some rows.
    pub fn all_units(&self) -> BTreeSet<&Arc<Unit>> {
        let mut units = units_of(self.kernels.iter().chain(&self.functions));
        units.extend(&self.units);
        units
    }

    /// How many compiles gave a kernel this row's figures, in all units.
    pub fn copies_of(&self, row: &Function) -> u32 {
        let named = self.kernels_named(&row.name).iter();
        let alike = named.filter(|other| other.is_alike(row));
        alike
            .map(|other| other.copies)
            .fold(0, u32::saturating_add)
            .max(row.copies)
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

    /// A baseline's units include that of each of its rows.
    pub fn list_units_of_rows(&mut self) {
        self.units = self.all_units().into_iter().cloned().collect();
    }

    /// Why this cannot be judged, if it cannot.
    pub fn failure(&self) -> Option<Verdict> {
        Verdict::from_diagnostics(&self.diagnostics)
    }
}
