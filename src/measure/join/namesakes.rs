//! Matches the log's records of one symbol with the cubins' kernels of that symbol.

use std::collections::{HashMap, HashSet};

use super::memo::Unseen;
use super::unit::Unit;
use crate::measure::binary::Stage;
use crate::model::{Figures, Function};

/// A kernel in a cubin.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub unit: &'a Unit<'a>,
    pub index: usize,
    pub kernel: &'a Function,
}

#[derive(Default)]
pub struct Namesakes<'a> {
    /// All different: a library's kernel can be in each of a thousand files.
    logged: Vec<&'a Function>,
    /// The records that say the same as one of those.
    repeats: Vec<&'a Function>,
    pub built: Vec<Row<'a>>,
}

impl<'a> Namesakes<'a> {
    pub fn add_record(&mut self, record: &'a Function) {
        match self.logged.iter().any(|known| says_the_same(known, record)) {
            true => self.repeats.push(record),
            false => self.logged.push(record),
        }
    }
}

fn says_the_same(a: &Function, b: &Function) -> bool {
    a.figures == b.figures && a.arch == b.arch && a.notes == b.notes
}

impl Row<'_> {
    fn id(&self) -> (u128, usize) {
        (self.unit.cubin.hash, self.index)
    }

    fn remembered(&self) -> Option<&Unseen> {
        self.unit.memo.as_ref()?.kernel(self.index)
    }

    fn shares_arch(&self, record: &Function) -> bool {
        record.arch.is_none() || record.arch == self.kernel.arch
    }

    /// Whether the log's record can be of this kernel, at this or another stage of linking.
    fn explains(&self, record: &Function) -> bool {
        let (built, logged) = (&self.kernel.figures, &record.figures);
        // A record of the linker alone has no frame and no spills.
        let has_frame = logged.spill_bytes().is_some();
        let same_frame = !has_frame || logged.stack == built.stack;
        // The linker's shared memory can only be corrected where its architecture is known.
        let same_shared =
            logged.shared == built.shared || logged.shared.is_none() || record.arch.is_none();
        self.shares_arch(record)
            && same_frame
            && match self.unit.cubin.stage {
                Stage::Whole => logged.registers == built.registers && same_shared,
                Stage::Relocatable => logged.registers >= built.registers,
                Stage::Linked if has_frame => logged.registers <= built.registers,
                Stage::Linked => logged.registers == built.registers,
            }
    }

    /// Whether `linked` is what the device link made of this relocatable kernel.
    fn became(&self, linked: &Row) -> bool {
        let (before, after) = (&self.kernel.figures, &linked.kernel.figures);
        // Of a template's copies the linker keeps one, whatever the others' figures.
        let fits = self.unit.is_in_program
            || (before.stack == after.stack && before.registers <= after.registers);
        self.unit.is_relocatable()
            && !linked.unit.is_relocatable()
            && self.kernel.arch == linked.kernel.arch
            && (linked.unit.is_fresh || !self.unit.is_new)
            && fits
    }
}

/// The log and a binary give one kernel different figures.
pub struct Disagreement<'a> {
    pub logged: &'a Function,
    pub built: Row<'a>,
    /// The binary is beyond doubt of the same compile, so its figures replace the log's.
    pub is_certain: bool,
}

pub struct Outcome<'a> {
    ran_build: bool,
    /// The cubins all of whose kernels the log reports.
    reported: HashSet<u128>,
    pub kernels: Vec<Function>,
    /// What the log, or a relocatable cubin's memo, says of a cubin's kernel.
    pub unseen: HashMap<(u128, usize), Unseen>,
    /// The relocatable cubins of which a kernel was found linked.
    pub linked: HashSet<u128>,
    pub disagreements: Vec<Disagreement<'a>>,
}

impl<'a> Outcome<'a> {
    pub fn new<'g>(
        units: &[Unit],
        groups: impl Iterator<Item = &'g Namesakes<'a>>,
        ran_build: bool,
    ) -> Self
    where
        'a: 'g,
    {
        let current = units.iter().filter(|unit| unit.is_fresh || !ran_build);
        let mut reported: HashSet<_> = current.map(|unit| unit.cubin.hash).collect();
        for Namesakes { logged, built, .. } in groups {
            for row in built {
                if !logged.iter().any(|record| row.explains(record)) {
                    reported.remove(&row.unit.cubin.hash);
                }
            }
        }
        Self {
            ran_build,
            reported,
            kernels: Vec::new(),
            unseen: HashMap::new(),
            linked: HashSet::new(),
            disagreements: Vec::new(),
        }
    }

    pub fn is_reported(&self, unit: &Unit) -> bool {
        self.reported.contains(&unit.cubin.hash)
    }

    pub fn measures(&self, unit: &Unit) -> bool {
        unit.is_own || self.is_reported(unit)
    }

    pub fn add(&mut self, group: &Namesakes<'a>) {
        let measured = group.built.iter().filter(|row| self.measures(row.unit));
        let (relocatable, finals): (Vec<Row>, Vec<Row>) =
            measured.partition(|row| row.unit.is_relocatable());
        let (linked, unlinked): (Vec<Row>, Vec<Row>) =
            (relocatable.iter()).partition(|row| finals.iter().any(|last| row.became(last)));
        for row in &linked {
            self.linked.insert(row.unit.cubin.hash);
            self.note(row, &self.records_of(row, &[], group));
        }

        // A record is spoken for once a kernel of a cubin stands for it.
        let mut left: Vec<&Function> = group.logged.clone();
        let mut unexplained = Vec::new();
        for row in finals.iter().chain(&unlinked) {
            let sources: Vec<Row> = linked.iter().filter(|s| s.became(row)).copied().collect();
            let records = self.records_of(row, &sources, group);
            if records.is_empty() {
                unexplained.push(*row);
            }
            // Of a relocatable kernel, only the linker prints the stack with callees.
            let is_linkers = |record: &&Function| record.figures.cumulative_stack.is_some();
            if row.unit.is_relocatable() && records.iter().any(is_linkers) {
                self.linked.insert(row.unit.cubin.hash);
            }
            self.add_row(row, &sources, &records, &mut left);
        }
        let foreign = group.built.iter().filter(|row| !self.measures(row.unit));
        unexplained.extend(foreign);
        for record in left {
            let repeats = group.repeats.iter().filter(|r| says_the_same(r, record));
            let repeats: u32 = repeats.map(|repeat| repeat.copies).sum();
            self.add_record(record, repeats, group, &unexplained);
        }
    }

    /// The log's records of this kernel. `sources` are what it was linked from.
    fn records_of(&self, row: &Row, sources: &[Row], group: &Namesakes<'a>) -> Vec<&'a Function> {
        let is_of = |record: &&Function| {
            // A file that the build left alone only stands in for output that was not found.
            let fresh_one = |other: &Row| other.unit.is_fresh && other.explains(record);
            let may_be = || row.unit.is_fresh || !group.built.iter().any(fresh_one);
            let before_link = |source: &Row| {
                source.explains(record) && record.figures.registers <= row.kernel.figures.registers
            };
            let as_remembered = (row.remembered().zip(Unseen::of(record)))
                .is_none_or(|(remembered, logged)| *remembered == logged);
            (row.explains(record) || sources.iter().any(before_link)) && as_remembered && may_be()
        };
        group.logged.iter().copied().filter(is_of).collect()
    }

    /// Keeps what the records say of this kernel, if they all say the same.
    fn note(&mut self, row: &Row, records: &[&Function]) {
        let said = records.iter().filter_map(|record| Unseen::of(record));
        if let Some(unseen) = unanimous(said) {
            self.unseen.insert(row.id(), unseen);
        }
    }

    fn known(&self, row: &Row) -> Option<Unseen> {
        self.unseen.get(&row.id()).or(row.remembered()).cloned()
    }

    fn add_row(
        &mut self,
        row: &Row,
        sources: &[Row],
        records: &[&Function],
        left: &mut Vec<&Function>,
    ) {
        self.note(row, records);
        let inherited = || unanimous(sources.iter().map(|source| self.known(source)))?;
        let unseen = self.known(row).or_else(inherited);
        if unseen.is_none() && records.iter().any(|r| r.figures.spill_bytes().is_some()) {
            // Namesakes that differ in their spills alone: the log's rows say more.
            return;
        }
        left.retain(|record| !records.iter().any(|own| std::ptr::eq(*own, *record)));
        let mut kernel = merged(row, records.first().copied());
        if let Some(unseen) = unseen {
            unseen.apply(&mut kernel);
            self.unseen.insert(row.id(), unseen);
        }
        self.kernels.push(kernel);
    }

    /// Adds a record that no cubin's kernel stands for.
    fn add_record(
        &mut self,
        record: &'a Function,
        repeats: u32,
        group: &Namesakes,
        unexplained: &[Row<'a>],
    ) {
        let mut kernel = record.clone();
        kernel.copies += repeats;
        let alike = || group.built.iter().filter(|row| row.explains(record));
        if let Some(bound) = unanimous(alike().map(|row| row.kernel.figures.launch_bound)) {
            kernel.figures.launch_bound = bound;
            kernel.bound_known = true;
        }
        let contradicts = |row: &&Row| row.shares_arch(record) && !row.explains(record);
        let is_certain = |row: &Row| match self.ran_build {
            true => row.unit.is_fresh_output() && row.unit.memo.is_none(),
            false => true,
        };
        // An older cubin that a log of its own vouched for is simply a namesake.
        let suspects = unexplained.iter().filter(contradicts);
        let suspects = suspects.filter(|row| is_certain(row) || row.unit.memo.is_none());
        let suspect = suspects.max_by_key(|row| is_certain(row));
        if let Some(built) = suspect.filter(|_| alike().next().is_none()) {
            let is_certain = is_certain(built);
            self.disagreements.push(Disagreement {
                logged: record,
                built: *built,
                is_certain,
            });
            if is_certain && self.measures(built.unit) {
                return;
            }
        }
        self.kernels.push(kernel);
    }
}

/// The cubin's figures, with the hints that only a log has.
fn merged(row: &Row, record: Option<&Function>) -> Function {
    let base = record.unwrap_or(row.kernel);
    let (built, logged) = (row.kernel.figures, base.figures);
    // The log may have seen a device link whose output was not found.
    let seen_linked = row.unit.is_relocatable() && record.is_some_and(|r| r.arch.is_some());
    let figures = match seen_linked {
        true => Figures {
            stack: built.stack,
            launch_bound: built.launch_bound,
            ..logged
        },
        false => Figures {
            registers: built.registers.max(logged.registers),
            cumulative_stack: built.cumulative_stack.or(logged.cumulative_stack),
            local: built.local.or(logged.local),
            ..built
        },
    };
    Function {
        figures,
        arch: row.kernel.arch.clone(),
        copies: row.unit.copies,
        bound_known: true,
        ..base.clone()
    }
}

/// The one value that all have.
fn unanimous<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}
