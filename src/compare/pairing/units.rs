//! Which of the baseline's units a run compiled.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::gpu::names::{self, Specialisation};
use crate::model::{Function, Lineage, Measurement, Text, Unit, units_of};

/// What a run says about a row of the baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// Its unit was compiled, or deleted.
    Rebuilt,
    /// The run has some of its unit's rows, as a selection of kernels does.
    Partly,
    /// Its unit was not compiled, so only a measured row of no known unit can be this kernel.
    Unbuilt,
    #[default]
    Unknown,
}

/// A number that a unit has on both sides. Units that cannot be told apart share one.
pub(super) type UnitId = usize;

#[derive(Default)]
pub struct Units<'a> {
    old: HashMap<&'a Unit, (UnitId, Reach)>,
    new: HashMap<&'a Unit, UnitId>,
    /// The baseline's unit for each measured one that it has.
    stored: HashMap<&'a Unit, &'a Arc<Unit>>,
    /// The reach of a row that may be from any of the baseline's units.
    of_any_unit: Reach,
    run: Option<&'a Measurement>,
    pub(super) lineage: Option<&'a Lineage>,
    archs: HashSet<&'a Option<Text>>,
    /// The baseline's sources that the run did not cover, or else the files that hold its absent kernels.
    pub left_out: Vec<&'a Text>,
    /// Some of those have kernels, so a kernel that is absent may have moved there.
    left_out_kernels: bool,
    /// The run has `--partial` or `--shard`.
    is_declared_part: bool,
    /// A kernel that left one of its units may be in another shard.
    pub(super) is_shard: bool,
}

impl<'a> Units<'a> {
    /// For two lists of rows that are each whole.
    pub(super) fn of_rows(
        before: &'a [Function],
        after: &'a [Function],
        lineage: Option<&'a Lineage>,
    ) -> Self {
        let mut units = Self {
            lineage,
            ..Self::default()
        };
        units.pair(&units_of(before), &units_of(after), |_| true);
        (units.old.values_mut()).for_each(|(_, reach)| *reach = Reach::Rebuilt);
        units
    }

    pub fn of(
        baseline: Option<&'a Measurement>,
        run: &'a Measurement,
        is_declared_part: bool,
        is_shard: bool,
    ) -> Self {
        let mut units = Self {
            run: Some(run),
            lineage: baseline.map(|baseline| &baseline.lineage),
            archs: run.kernels.iter().map(|row| &row.arch).collect(),
            is_declared_part,
            is_shard,
            ..Self::default()
        };
        let Some(baseline) = baseline else {
            return units;
        };
        let (old, new) = (baseline.all_units(), run.all_units());
        units.pair(&old, &new, |unit| run.units.contains(unit));
        for (unit, (_, reach)) in &mut units.old {
            if !unit.is_generated && run.deleted_sources.contains(&unit.source) {
                *reach = Reach::Rebuilt;
            }
        }
        let mut all = old.iter().map(|&unit| units.reach_of(unit));
        let common = all.next().filter(|first| all.all(|other| other == *first));
        units.of_any_unit = common.filter(|&r| r != Reach::Partly).unwrap_or_default();
        if run.units.is_empty() || old.is_empty() {
            return units;
        }
        let unbuilt = (old.iter()).filter(|unit| units.reach_of(unit) == Reach::Unbuilt);
        let mut left_out = Vec::from_iter(unbuilt.map(|unit| &unit.source));
        left_out.dedup();
        units.left_out_kernels = !run.unrebuilt.is_empty()
            || (baseline.kernels.iter())
                .any(|row| units.old(row).1 == Reach::Unbuilt && !names::does_nothing(&row.name));
        units.left_out = match left_out.is_empty() {
            true => run.unrebuilt.iter().collect(),
            false => left_out,
        };
        units
    }

    fn pair(
        &mut self,
        old: &BTreeSet<&'a Arc<Unit>>,
        new: &BTreeSet<&'a Arc<Unit>>,
        is_whole: impl Fn(&Unit) -> bool,
    ) {
        let short = Unit::shortened(old.iter().copied());
        let mut by_key = HashMap::default();
        for (id, &unit) in old.iter().enumerate() {
            let key = (&*short[unit].source, short[unit].output.as_deref());
            let (id, _) = *by_key.entry(key).or_insert((id, unit));
            self.old.insert(unit, (id, Reach::Unbuilt));
        }
        let mut reached: HashMap<UnitId, Reach> = HashMap::default();
        // Those that found no partner, by what does not depend on the build folder.
        let mut rest: HashMap<&str, [Vec<&Unit>; 2]> = HashMap::default();
        for (nth, &unit) in new.iter().enumerate() {
            let source = unit.stored_source();
            let mut outputs = unit.output_ends().map(Some).chain([None]);
            let Some(&(id, stored)) = outputs.find_map(|end| by_key.get(&(&*source, end))) else {
                self.new.insert(unit, old.len() + nth);
                rest.entry(unit.lasting_name()).or_default()[1].push(unit);
                continue;
            };
            self.new.insert(unit, id);
            self.stored.insert(unit, stored);
            let reach = reached.entry(id).or_insert(Reach::Rebuilt);
            if !is_whole(unit) {
                *reach = Reach::Partly;
            }
        }
        for (&unit, (id, reach)) in &mut self.old {
            if let Some(&known) = reached.get(id) {
                *reach = known;
                continue;
            }
            if new.is_empty() {
                *reach = Reach::Unknown;
            }
            rest.entry(unit.lasting_name()).or_default()[0].push(unit);
        }
        // An output or a generated source may have moved, or the run does not know its outputs.
        for [gone, came] in rest.into_values() {
            if gone.len() <= came.len() || came.iter().any(|unit| unit.output.is_none()) {
                let id = self.new[came[0]];
                (self.old).extend(gone.into_iter().map(|unit| (unit, (id, Reach::Unknown))));
                self.new.extend(came.into_iter().map(|unit| (unit, id)));
            }
        }
    }

    pub(super) fn judges(&self) -> bool {
        self.run.is_some()
    }

    /// The run is declared a part, or left out units of the baseline.
    pub fn is_part(&self) -> bool {
        self.is_declared_part || !self.left_out.is_empty()
    }

    /// Of a unit of the baseline.
    pub fn reach_of(&self, unit: &Unit) -> Reach {
        self.old[unit].1
    }

    /// The baseline's unit for a measured one.
    pub fn stored(&self, unit: &Unit) -> Option<&'a Arc<Unit>> {
        self.stored.get(unit).copied()
    }

    /// Of a row of the baseline.
    pub(super) fn old(&self, row: &Function) -> (Option<UnitId>, Reach) {
        let Some(unit) = &row.unit else {
            let reach = row.source_listed.then_some(self.of_any_unit);
            return (None, reach.unwrap_or_default());
        };
        let (id, reach) = self.old[&**unit];
        // Running a Python file compiles only the kernels that are called.
        let is_uncalled = (self.run).is_some_and(|run| run.unrebuilt.contains(&unit.source))
            && self.has_sibling(row) == Some(false);
        (Some(id), if is_uncalled { Reach::Unbuilt } else { reach })
    }

    /// Of a measured row.
    pub(super) fn measured(&self, row: &Function) -> Option<UnitId> {
        self.new.get(row.unit.as_deref()?).copied()
    }

    /// Whether the run would have measured this row of the baseline, if the code still had it.
    pub fn shows_removal(&self, row: &Function, reach: Reach) -> bool {
        reach == Reach::Rebuilt
            && !self.is_shard
            && (self.archs.is_empty() || self.archs.contains(&row.arch))
            && match self.is_declared_part {
                // Part of a test suite may call a function in only some of its configurations.
                true => self.has_sibling(row) != Some(true),
                false => !self.left_out_kernels,
            }
    }

    /// Whether the run measured any specialisation of this row's Triton function. `None` for other kernels.
    fn has_sibling(&self, row: &Function) -> Option<bool> {
        let start = format!("{}<", Specialisation::parse(&row.name)?.function);
        let kernels = &self.run?.kernels;
        let next = kernels.get(kernels.partition_point(|other| *other.name < *start));
        Some(next.is_some_and(|other| other.name.starts_with(&start)))
    }
}
