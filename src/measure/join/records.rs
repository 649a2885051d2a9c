//! Which of a report's records is of which kernel of a cubin.
//!
//! A step's report has one record for each kernel of its output. A log may have namesakes from several files, which
//! only their figures tell apart.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::shared_cubin::{Row, RowId, SharedCubin, Units};
use crate::model::{Asker, Extent, Function, Launches, Text};
use crate::read::binary::Container;
use crate::read::log::Log;

/// What only ptxas says of a kernel.
#[derive(Clone, PartialEq, Eq)]
pub struct LoggedSpills {
    stores: u32,
    loads: u32,
    notes: Vec<Text>,
}

impl LoggedSpills {
    fn of(record: &Function) -> Option<Self> {
        let (stores, loads) = record.figures.spills()?;
        Some(Self {
            stores,
            loads,
            notes: record.notes.clone(),
        })
    }
}

/// For each kernel that has been completed, what its records said.
pub type Completed = HashMap<RowId, (Option<LoggedSpills>, Units)>;

/// How a report came about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Step,
    /// The output of the build that has just run.
    Build,
    SavedLog,
}

struct Record {
    kernel: Function,
    by_linker: bool,
    /// A cubin's figures replace it.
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
    origin: Origin,
    /// The kernels that took a record of this log.
    matched: HashSet<RowId>,
}

fn is_same(a: &Function, b: &Function) -> bool {
    a.figures == b.figures && a.arch == b.arch && a.notes == b.notes && a.unit == b.unit
}

impl Record {
    fn shares_arch(&self, built: &Function) -> bool {
        self.kernel.arch.is_none() || self.kernel.arch == built.arch
    }

    /// Whether it can be of this kernel. Spills are left aside.
    fn fits(&self, shared: &SharedCubin, kernel: &Function) -> bool {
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
            && match (self.by_linker, shared.may_be_link()) {
                (true, is_link) => is_link && same_count,
                // The link adds the callees' registers and shared memory.
                (false, true) if shared.cubin.has_separate_functions => {
                    same_frame && logged.registers <= built.registers
                }
                (false, true) => same_frame && same_count,
                (false, false) => same_frame && same_count && same_shared,
            }
    }
}

impl Records {
    /// The records of these symbols.
    pub fn of(log: &Log, symbols: &HashSet<&Text>, origin: Origin) -> Self {
        let mut by_symbol: HashMap<Text, Vec<Record>> = HashMap::new();
        let mut add = |kernel: &Function, by_linker: bool| {
            let symbol = kernel
                .symbol
                .as_ref()
                .filter(|symbol| symbols.contains(symbol))?;
            let known = by_symbol.entry(symbol.clone()).or_default();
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
            origin,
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
    pub fn cover(&self, shared: &SharedCubin) -> bool {
        let has_record = |(_, kernel)| {
            self.of_symbol(kernel)
                .iter()
                .any(|record| record.fits(shared, kernel))
        };
        let is_logged = |function: &Function| self.functions.contains(&function.symbol);
        (shared.is_fresh() || self.origin != Origin::Build)
            && shared.kernels().all(has_record)
            && (shared.has_kernels() || shared.cubin.spilling.iter().all(is_logged))
    }

    /// Whether the linker reported this relocatable kernel, in a link that was not found.
    pub fn has_link(&self, kernel: &Function) -> bool {
        let mut records = self.of_symbol(kernel).iter();
        records.any(|record| record.by_linker && !record.is_taken && record.shares_arch(kernel))
    }

    /// The kernel, with what only a report says of it. `sources` are the kernels that it was linked
    /// from. It is `None` where records that differ in their spills alone say more than the cubin.
    pub fn complete(
        &mut self,
        row: Row,
        sources: &[Row],
        done: &mut Completed,
    ) -> Option<Function> {
        let Row { shared, kernel, .. } = row;
        let of_sources = Vec::from_iter(sources.iter().filter_map(|source| done.get(&source.id())));
        let inherited = unanimous(of_sources.iter().map(|(spills, _)| spills))
            .cloned()
            .flatten();
        let mut units = Units::from_iter(of_sources.iter().flat_map(|(_, units)| units).cloned());
        let spills =
            (kernel.figures.spills()).or(inherited.as_ref().map(|said| (said.stores, said.loads)));
        let records = self
            .by_symbol
            .get_mut(kernel.symbol.as_ref()?)
            .map_or(&mut [][..], Vec::as_mut_slice);
        // ptxas's record of a linked kernel goes to its source.
        let fitting = records.iter_mut().filter(|record| {
            record.fits(shared, kernel) && (record.by_linker || sources.is_empty())
        });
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
        let overrules = |record: &&mut Record| match self.origin {
            Origin::Step => true,
            Origin::Build => shared.is_fresh_output(),
            Origin::SavedLog => record.kernel.figures.spill_bytes() > kernel.figures.spill_bytes(),
        };
        match own.iter().any(agrees) {
            true => own.retain(agrees),
            false => own.retain(overrules),
        }
        let all_said = Vec::from_iter(
            own.iter()
                .filter_map(|record| LoggedSpills::of(&record.kernel)),
        );
        let logged = unanimous(all_said.iter()).cloned();
        if logged.is_none() && !all_said.is_empty() && inherited.is_none() {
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
            copies: shared.copies(),
            launches: launches(row, sources).or(kernel.launches.clone()),
            producer: kernel.producer.clone().or_else(|| shared.producer()),
            source: (hints.source.clone()).or_else(|| shared.origin().source_name()),
            register_cap: hints.register_cap,
            program: hints.program.clone(),
            ignores_cap: hints.ignores_cap,
            ..kernel.clone()
        };
        // A file that the build left alone is not what it has just compiled.
        let is_current = shared.is_fresh() || self.origin != Origin::Build;
        let logged = logged.filter(|_| is_current || !own.iter().any(|record| record.is_taken));
        let logged = logged.or(inherited);
        if let Some(LoggedSpills {
            stores,
            loads,
            notes,
        }) = logged.clone()
        {
            (completed.notes, completed.notes_known) = (notes, true);
            (
                completed.figures.spill_stores,
                completed.figures.spill_loads,
            ) = (Some(stores), Some(loads));
        }
        units.extend((own.iter().map(|record| record.kernel.unit.clone())).filter(Option::is_some));
        if sources.is_empty() && (units.is_empty() || !shared.origin().contents.kind.is_bundle()) {
            units.extend(shared.units());
        }
        done.entry(row.id())
            .or_insert((logged, Units::new()))
            .1
            .extend(units);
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
            let Row { shared, kernel, .. } = built;
            // A step's cubin is that step's, so a log's record of the same name is another kernel's.
            if self.origin != Origin::Step && shared.is_covered() {
                continue;
            }
            let is_certain = self.origin != Origin::Build || shared.is_fresh_output();
            let records = kernel
                .symbol
                .as_ref()
                .and_then(|symbol| self.by_symbol.get_mut(symbol));
            for record in records.into_iter().flatten() {
                let suits_stage = !record.by_linker || shared.may_be_link();
                if !record.is_taken
                    && record.bound.is_none()
                    && record.shares_arch(kernel)
                    && suits_stage
                {
                    record.is_taken = is_certain && shared.is_own;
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

/// What all the files that hold a kernel, or what it was linked from, say of its launches.
fn launches(row: Row, sources: &[Row]) -> Option<Arc<Launches>> {
    let rows = [&row].into_iter().chain(sources);
    let files = rows.flat_map(|row| row.shared.files.iter().map(move |file| (file, row.id())));
    // A cubin that ships by itself is loaded by name, and launched with any size.
    let is_loose = files
        .clone()
        .any(|(file, _)| matches!(file.contents.kind, Container::Cubin | Container::Fatbin));
    let all = files.filter_map(|(file, id)| file.launches.get(&id));
    let (linked, objects): (Vec<_>, Vec<_>) = all.partition(|one| one.asker == Asker::Linked);
    let [linked, objects] = [linked, objects].map(|copies| {
        let (first, rest) = copies.split_first()?;
        rest.iter().try_fold((*first).clone(), |so_far, next| {
            Launches::of_copies(&so_far, next)
        })
    });
    let mut all = match (objects, linked) {
        (Some(objects), Some(linked)) => Launches::of_both(Some(&objects), Some(&linked))?,
        (objects, linked) => objects.or(linked)?,
    };
    if is_loose {
        all.extent = Extent::Some;
    }
    Some(Arc::new(all))
}

/// The one value that all have.
fn unanimous<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}
