//! Which of the log's records is of which kernel of a cubin.
//!
//! A record seldom names its source, so they are matched by symbol, architecture and figures. Static
//! kernels of two files that share a name are told apart by their figures alone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::memo::Said;
use super::unit::{Row, RowId, Unit};
use crate::model::{Function, Launches, MadeFrom, Text};
use crate::read::log::Log;

struct Record {
    kernel: Function,
    by_linker: bool,
    /// A kernel of a cubin stands for it.
    is_taken: bool,
    /// The launch bound of the kernels that it may be of, if they agree.
    bound: Option<Option<u32>>,
}

/// The log and a binary give one kernel different figures.
pub struct Disagreement<'a> {
    pub logged: Function,
    pub built: Row<'a>,
    /// The binary is beyond doubt of the same compile, so its figures replace the log's.
    pub is_certain: bool,
}

pub struct Records {
    /// Without duplicates: a library's kernel can be in each of a thousand files.
    by_symbol: HashMap<Text, Vec<Record>>,
    /// The device functions that it says spill.
    functions: HashSet<Option<Text>>,
    ran_build: bool,
    /// What this log, or an earlier one, said of each kernel.
    pub said: HashMap<RowId, Said>,
    /// The kernels that took a record of this log.
    matched: HashSet<RowId>,
}

fn is_same(a: &Function, b: &Function) -> bool {
    a.figures == b.figures && a.arch == b.arch && a.notes == b.notes
}

impl Record {
    fn shares_arch(&self, built: &Function) -> bool {
        self.kernel.arch.is_none() || self.kernel.arch == built.arch
    }

    /// Whether it can be of this kernel. Spills are left aside.
    fn fits(&self, unit: &Unit, kernel: &Function) -> bool {
        let (built, logged) = (&kernel.figures, &self.kernel.figures);
        // With calls through pointers, a cubin may record the callees' frames as the kernel's.
        let same_frame = logged.stack.is_none()
            || logged.stack == built.stack
            || logged.cumulative_stack == built.stack;
        let same_shared = logged
            .shared
            .is_none_or(|bytes| Some(bytes) == built.shared);
        let same_count = logged.registers == built.registers;
        self.shares_arch(kernel)
            && match (self.by_linker, unit.may_be_link()) {
                (true, is_link) => is_link && same_count,
                // The link adds the callees' registers and shared memory.
                (false, true) if unit.cubin.has_separate_functions => {
                    same_frame && logged.registers <= built.registers
                }
                (false, true) => same_frame && same_count,
                (false, false) => same_frame && same_count && same_shared,
            }
    }
}

impl Records {
    /// The records of the symbols that the cubins have.
    pub fn of(log: &Log, units: &[Unit], ran_build: bool) -> Self {
        let symbols = units
            .iter()
            .flat_map(Unit::kernels)
            .filter_map(|(_, kernel)| kernel.symbol.clone());
        let mut by_symbol: HashMap<Text, Vec<Record>> =
            symbols.map(|symbol| (symbol, Vec::new())).collect();
        let mut add = |kernel: &Function, by_linker: bool| {
            let known = by_symbol.get_mut(kernel.symbol.as_ref()?)?;
            let is_repeat =
                |one: &&mut Record| one.by_linker == by_linker && is_same(&one.kernel, kernel);
            match known.iter_mut().find(is_repeat) {
                // It now stands for several files.
                Some(first) => drop(
                    first
                        .kernel
                        .source
                        .take_if(|own| Some(&*own) != kernel.source.as_ref()),
                ),
                None => known.push(Record {
                    kernel: kernel.clone(),
                    by_linker,
                    is_taken: false,
                    bound: None,
                }),
            }
            Some(())
        };
        log.compiled().for_each(|kernel| _ = add(kernel, false));
        log.linked().for_each(|kernel| _ = add(&kernel, true));
        Self {
            by_symbol,
            functions: log
                .functions()
                .iter()
                .map(|row| row.symbol.clone())
                .collect(),
            ran_build,
            said: HashMap::new(),
            matched: HashSet::new(),
        }
    }

    fn of_symbol(&self, kernel: &Function) -> &[Record] {
        let records = kernel
            .symbol
            .as_ref()
            .and_then(|symbol| self.by_symbol.get(symbol));
        records.map_or(&[], Vec::as_slice)
    }

    /// Whether the log is of the compile, or the link, that made this cubin.
    pub fn cover(&self, unit: &Unit) -> bool {
        let has_record = |(_, kernel)| {
            self.of_symbol(kernel)
                .iter()
                .any(|record| record.fits(unit, kernel))
        };
        let is_logged = |function: &Function| self.functions.contains(&function.symbol);
        (unit.is_fresh() || !self.ran_build)
            && unit.kernels().all(has_record)
            && (unit.has_kernels() || unit.cubin.spilling.iter().all(is_logged))
    }

    /// Whether the linker reported this relocatable kernel, in a link that was not found.
    pub fn has_link(&self, kernel: &Function) -> bool {
        let mut records = self.of_symbol(kernel).iter();
        records.any(|record| record.by_linker && !record.is_taken && record.shares_arch(kernel))
    }

    /// The kernel, with what only a log says of it. `sources` are the kernels that it was linked
    /// from. It is `None` where records that differ in their spills alone say more than the cubin.
    pub fn complete(&mut self, row: Row, sources: &[Row]) -> Option<Function> {
        let Row { unit, kernel, .. } = row;
        let inherited =
            unanimous(sources.iter().map(|source| self.said.get(&source.id()))).flatten();
        let earlier = unit
            .memo
            .as_ref()
            .and_then(|memo| memo.kernel(row.index))
            .or(inherited)
            .cloned();
        let spills = kernel
            .figures
            .spills()
            .or(earlier.as_ref().map(Said::spills));
        let records = self.by_symbol.get_mut(kernel.symbol.as_ref()?)?;
        // ptxas's record of a linked kernel goes to its source.
        let fitting = records
            .iter_mut()
            .filter(|record| record.fits(unit, kernel) && (record.by_linker || sources.is_empty()));
        let (linkers, mut own): (Vec<_>, Vec<_>) = fitting.partition(|record| record.by_linker);
        let agrees = |record: &&mut Record| {
            record
                .kernel
                .figures
                .spills()
                .zip(spills)
                .is_none_or(|(a, b)| a == b)
        };
        // ptxas has the last word on the spills of what it has just compiled. A saved log may be older.
        let overrules = |record: &&mut Record| match self.ran_build {
            true => unit.is_fresh_output() && earlier.is_none(),
            false => record.kernel.figures.spill_bytes() > kernel.figures.spill_bytes(),
        };
        match own.iter().any(agrees) {
            true => own.retain(agrees),
            false => own.retain(overrules),
        }
        let all_said = Vec::from_iter(own.iter().filter_map(|record| Said::of(&record.kernel)));
        let logged = unanimous(all_said.iter()).cloned();
        if logged.is_none() && !all_said.is_empty() && earlier.is_none() {
            for record in own {
                let bound = kernel.figures.launch_bound;
                record.bound =
                    Some(bound.filter(|_| record.bound.is_none_or(|other| other == bound)));
            }
            self.matched.insert(row.id());
            return None;
        }

        let hints = own.first().map_or(kernel, |record| &record.kernel);
        let mut completed = Function {
            copies: unit.copies(),
            launches: launches(row, sources).or(kernel.launches.clone()),
            producer: kernel.producer.clone().or_else(|| unit.producer()),
            source: (hints.source.clone()).or_else(|| unit.origin().source_name()),
            made_from: made_from(row, sources),
            register_cap: hints.register_cap,
            ignores_cap: hints.ignores_cap,
            ..kernel.clone()
        };
        // A file that the build left alone is not what it has just compiled.
        let is_current = unit.is_fresh() || !self.ran_build;
        let logged = logged.filter(|_| {
            is_current || earlier.is_none() && !own.iter().any(|record| record.is_taken)
        });
        if let Some(said) = logged.or(earlier) {
            said.apply(&mut completed);
            self.said.insert(row.id(), said);
        }
        for record in own.into_iter().chain(linkers) {
            record.is_taken = true;
            self.matched.insert(row.id());
        }
        Some(completed)
    }

    /// Pairs each unmatched record with an unmatched kernel of the same name.
    pub fn disagreements<'a>(
        &mut self,
        rows: impl Iterator<Item = Row<'a>>,
    ) -> Vec<Disagreement<'a>> {
        let mut found = Vec::new();
        for built in rows.filter(|row| !self.matched.contains(&row.id())) {
            let Row { unit, kernel, .. } = built;
            // A cubin with a memo matched an earlier build's log, so it holds another kernel of the same name.
            if self.ran_build && unit.memo.is_some() {
                continue;
            }
            let is_certain = !self.ran_build || unit.is_fresh_output();
            let records = kernel
                .symbol
                .as_ref()
                .and_then(|symbol| self.by_symbol.get_mut(symbol));
            for record in records.into_iter().flatten() {
                let suits_stage = !record.by_linker || unit.may_be_link();
                if !record.is_taken
                    && record.bound.is_none()
                    && record.shares_arch(kernel)
                    && suits_stage
                {
                    record.is_taken = is_certain && unit.is_own;
                    found.push(Disagreement {
                        logged: record.kernel.clone(),
                        built,
                        is_certain,
                    });
                }
            }
        }
        found
    }

    /// Leaves the log with the records that no kernel stands for.
    pub fn take_from(&self, log: &mut Log) {
        let find = |kernel: &Function, by_linker: bool| {
            let mut records = self.of_symbol(kernel).iter();
            records.find(|record| record.by_linker == by_linker && is_same(&record.kernel, kernel))
        };
        let keep_compiled = |kernel: &mut Function| {
            let record = find(kernel, false);
            if let Some(Some(bound)) = record.map(|record| record.bound) {
                (kernel.figures.launch_bound, kernel.bound_known) = (bound, bound.is_some());
            }
            record.is_none_or(|record| !record.is_taken)
        };
        log.retain(keep_compiled, |kernel| {
            find(kernel, true).is_none_or(|record| !record.is_taken)
        });
    }
}

/// A linked kernel is from the compiles of those that it was linked from.
fn made_from(row: Row, sources: &[Row]) -> Box<[MadeFrom]> {
    let each = Vec::from_iter(sources.iter().map(|source| source.unit.made_from()));
    match each.is_empty() {
        true => row.unit.made_from(),
        false if each.iter().any(|known| known.is_empty()) => Box::default(),
        false => each.concat().into(),
    }
}

/// What all the files that hold a kernel, or what it was linked from, say of its launches.
fn launches(row: Row, sources: &[Row]) -> Option<Arc<Launches>> {
    let rows = [&row].into_iter().chain(sources);
    let mut all = rows.flat_map(|row| {
        row.unit
            .files
            .iter()
            .filter_map(|file| file.launches.get(&row.id()))
    });
    let first = all.next()?.clone();
    all.try_fold(first, |so_far, next| {
        Launches::of_both(Some(&so_far), Some(next))
    })
    .map(Arc::new)
}

/// The one value that all have.
fn unanimous<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}
