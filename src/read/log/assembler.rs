//! Puts the lines of one stream together into records.
//!
//! A `Used` line and a frame line carry no name. They are held until every record that was
//! opened has been closed, and only then attributed (`interleaved`).
//!
//! ```text
//! 0 bytes gmem                                 a run of ptxas starts
//! Compiling entry function 'k' for 'sm_80'     opens a kernel
//! Function properties for k                    opens a frame
//! 0 bytes stack frame, 0 bytes spill ...       closes it
//! Used 32 registers                            closes the kernel: its record is whole
//! Function properties for f                    a frame outside any kernel is a device function's
//! ```

use std::collections::BTreeMap;

use itertools::Itertools;

use super::figures::{Frame, Usage};
use super::interleaved::{self, RecordLine};
use super::records::{Compiled, Entry, Gap, Linked, Records, Tangle};
use crate::model::{Function, Text};

/// The kernel that ptxas makes up for a file that has none.
const DUMMY_ENTRY: &str = "__cuda_dummy_entry__";

#[derive(Clone)]
pub enum Event {
    /// A run of ptxas starts. This many of its kernels were said to be exempt from the cap.
    Start(usize),
    Entry(Entry),
    Properties(Text),
    Frame(Frame),
    Usage(Usage),
    CompileTime,
    /// The symbol and the target.
    LinkProperties(Text, Option<Text>),
    LinkUsage(Usage, Option<Text>),
}

/// One run of ptxas, which is for one architecture.
#[derive(Default)]
struct PtxasRun {
    /// The line of its `gmem`. Old and filtered logs have none.
    line: Option<u64>,
    first_kernel: usize,
    first_function: usize,
    spill_free: Vec<Function>,
    exempt_count: usize,
    arch: Option<Text>,
    has_several_archs: bool,
    /// What is left of the last kernel's [`Frame::credit`].
    credit: (u32, u32),
}

/// The linker's lines for one target that wait to be paired.
#[derive(Default)]
struct OpenLinks {
    line: u64,
    symbols: Vec<Text>,
    usages: Vec<Usage>,
}

#[derive(Default)]
pub struct Assembler {
    label: Text,
    records: Records,
    run: PtxasRun,
    /// The lines since the last moment at which no record was open, and the first one's number.
    held: Vec<RecordLine>,
    held_from: u64,
    open_entries: usize,
    open_frames: usize,
    links: BTreeMap<Option<Text>, OpenLinks>,
    /// The last frame outside any entry, with its name, and how many came in a row.
    loose: Option<(Option<Text>, Frame, usize)>,
    /// The first line of figures that had no entry line, and the first that had no name at all.
    first_without_entry: Option<u64>,
    first_without_name: Option<u64>,
    has_entries: bool,
    has_names: bool,
    last_named: Option<Text>,
    has_frames: bool,
}

impl Assembler {
    pub fn new(label: Text) -> Self {
        Self {
            label,
            ..Self::default()
        }
    }

    pub fn push(&mut self, event: Event, line: u64) {
        if self.held.is_empty() {
            self.held_from = line;
        }
        match event {
            // Runs that overlap cannot be told apart from here on, and count as one.
            Event::Start(_) if !self.held.is_empty() => self.run.exempt_count = usize::MAX,
            Event::Start(exempt_count) => self.start_run(Some(line), exempt_count),
            Event::Entry(entry) => self.open_entry(entry),
            Event::Properties(_) if self.records.frameless_from.is_some() => {}
            Event::Properties(symbol) => {
                self.has_names = true;
                self.last_named = Some(symbol.clone());
                self.open_frames += 1;
                self.held.push(RecordLine::Properties(symbol));
            }
            Event::Frame(frame) if self.open_frames == 0 => {
                self.first_without_name.get_or_insert(line);
                self.loosen(None, frame);
            }
            Event::Frame(frame) => {
                self.has_frames = true;
                self.open_frames -= 1;
                self.close(RecordLine::Frame(frame));
            }
            Event::Usage(usage) if self.open_entries == 0 => self.usage_alone(&usage, line),
            Event::Usage(usage) => {
                if self.open_frames > 0 && !self.has_frames {
                    self.expect_no_frames();
                }
                self.open_entries -= 1;
                self.close(RecordLine::Usage(usage));
            }
            Event::CompileTime => {
                self.records.has_separate_functions |= self.loose.take().is_some();
            }
            Event::LinkProperties(symbol, target) => {
                let open = self.links.entry(target).or_default();
                if open.symbols.is_empty() {
                    open.line = line;
                }
                open.symbols.push(symbol);
            }
            Event::LinkUsage(usage, target) => self.close_link(usage, target, line),
        }
    }

    pub fn finish(mut self) -> Records {
        if !self.held.is_empty() {
            let symbols = interleaved::symbols(&self.held);
            let line = self.held_from;
            self.records.gaps.push(Gap::End { line, symbols });
        }
        for OpenLinks { line, symbols, .. } in std::mem::take(&mut self.links).into_values() {
            self.records.gaps.push(Gap::End { line, symbols });
        }
        // A log may lack all entry lines or all names. One that lacks some has lost them.
        let lost_entry = self.first_without_entry.filter(|_| self.has_entries);
        let lost_name = self.first_without_name.filter(|_| self.has_names);
        if let Some(line) = lost_entry.into_iter().chain(lost_name).min() {
            self.records.gaps.push(Gap::Beginning { line });
        }
        self.start_run(None, 0);
        self.records
    }

    fn open_entry(&mut self, entry: Entry) {
        self.has_entries = true;
        self.has_names = true;
        self.loose = None;
        if self.run.arch != entry.arch {
            let earlier = std::mem::replace(&mut self.run.arch, entry.arch.clone());
            self.run.has_several_archs |= earlier.is_some();
            if earlier.is_none() {
                let spilling = self.records.functions[self.run.first_function..].iter_mut();
                for function in spilling.chain(&mut self.run.spill_free) {
                    function.arch.clone_from(&entry.arch);
                }
            }
        }
        self.open_entries += 1;
        self.held.push(RecordLine::Entry(entry));
    }

    /// For a log filtered by `grep ptxas`, which drops every frame line. One that still comes is reported as a gap.
    fn expect_no_frames(&mut self) {
        self.records.frameless_from = Some(self.held_from);
        self.open_frames = 0;
        self.held
            .retain(|step| !matches!(step, RecordLine::Properties(_)));
    }

    fn close(&mut self, step: RecordLine) {
        self.held.push(step);
        if self.open_entries > 0 || self.open_frames > 0 {
            return;
        }
        let mut held = std::mem::take(&mut self.held);
        match held.as_slice() {
            [
                RecordLine::Entry(entry),
                RecordLine::Properties(symbol),
                RecordLine::Frame(frame),
                RecordLine::Usage(usage),
            ] if entry.symbol == *symbol => {
                self.run.credit = frame.credit;
                self.add_kernel(entry.clone().complete(Some(*frame), usage));
            }
            [RecordLine::Properties(symbol), RecordLine::Frame(frame)] => {
                let first_in_run = self.run.line.is_some() && self.run.arch.is_none();
                self.records.has_separate_functions |= first_in_run;
                self.add_function(symbol.clone(), *frame);
                self.loosen(Some(symbol.clone()), *frame);
            }
            steps => self.attribute(steps),
        }
        held.clear();
        self.held = held;
    }

    fn attribute(&mut self, steps: &[RecordLine]) {
        let attributed = interleaved::attribute(steps, &self.label, self.held_from);
        for kernel in attributed.kernels {
            self.add_kernel(kernel);
        }
        for (symbol, frame) in attributed.functions {
            self.add_function(symbol, frame);
        }
        self.records.tangles.extend(attributed.tangle);
        self.records.gaps.extend(attributed.gap);
    }

    fn add_kernel(&mut self, row: Compiled) {
        if row.kernel.symbol.as_deref() != Some(DUMMY_ENTRY) {
            self.records.compiled.push(row);
        }
    }

    fn add_function(&mut self, symbol: Text, mut frame: Frame) {
        frame.redeem(&mut self.run.credit);
        let function =
            Function::device_function(Some(symbol), self.run.arch.clone(), frame.figures());
        if frame.spills() {
            self.records.functions.push(function);
        } else {
            self.run.spill_free.push(function);
        }
    }

    fn loosen(&mut self, symbol: Option<Text>, frame: Frame) {
        let before = self.loose.as_ref().map_or(0, |(.., count)| *count);
        self.loose = Some((symbol, frame, before + 1));
    }

    /// A `Used` line with no entry line belongs to the frame before it, if there is just one.
    fn usage_alone(&mut self, usage: &Usage, line: u64) {
        self.first_without_entry.get_or_insert(line);
        let (symbol, frame) = match self.loose.take() {
            None if self.has_entries => return self.doubt_last_kernel(line),
            None => (None, None),
            Some((symbol, frame, 1)) => (symbol, Some(frame)),
            Some(_) => return self.records.gaps.push(Gap::Beginning { line }),
        };
        if symbol.is_none() || self.open_frames > 0 {
            self.first_without_name.get_or_insert(line);
        } else if frame.is_some_and(Frame::spills) {
            self.records.functions.pop();
        } else {
            self.run.spill_free.pop();
        }
        self.records.has_separate_functions = false;
        if !self.has_entries {
            self.add_kernel(Compiled {
                kernel: Function::kernel(symbol, None, usage.figures(frame)),
                parameters: usage.parameters,
                flags: None,
            });
        }
    }

    /// A `Used` line too many: the kernel before it may have been given the wrong one.
    fn doubt_last_kernel(&mut self, line: u64) {
        if self.records.compiled.len() > self.run.first_kernel {
            let last = self.records.compiled.pop();
            let symbols = [
                last.and_then(|row| row.kernel.symbol),
                self.last_named.take(),
            ];
            let tangle = Tangle::of(&self.label, line, symbols.into_iter().flatten().collect());
            self.records.tangles.push(tangle);
        }
    }

    fn close_link(&mut self, usage: Usage, target: Option<Text>, line: u64) {
        let Some(open) = self.links.get_mut(&target) else {
            return self.records.gaps.push(Gap::Beginning { line });
        };
        open.usages.push(usage);
        if open.usages.len() < open.symbols.len() {
            return;
        }
        let open = self.links.remove(&target).unwrap_or_default();
        if !open.symbols.iter().all_equal() && !Usage::agree(&open.usages) {
            let tangle = Tangle::of(&self.label, open.line, open.symbols);
            return self.records.tangles.push(tangle);
        }
        let after = 0..self.records.compiled.len();
        let pairs = open.symbols.into_iter().zip(open.usages);
        let rows = pairs.filter(|(symbol, _)| &**symbol != DUMMY_ENTRY);
        self.records
            .linked
            .extend(rows.map(|(symbol, usage)| Linked {
                symbol,
                target: target.clone(),
                usage,
                after: after.clone(),
            }));
    }

    fn start_run(&mut self, line: Option<u64>, exempt_count: usize) {
        let next = PtxasRun {
            line,
            first_kernel: self.records.compiled.len(),
            first_function: self.records.functions.len(),
            exempt_count,
            ..PtxasRun::default()
        };
        let ended = std::mem::replace(&mut self.run, next);
        self.loose = None;
        // Two architectures in one run are two runs mixed, and a function names neither.
        let functions = &self.records.functions[ended.first_function..];
        if let Some(line) = ended.line.filter(|_| ended.has_several_archs)
            && !functions.is_empty()
        {
            let symbols = functions.iter().filter_map(|row| row.symbol.clone());
            let tangle = Tangle::of(&self.label, line, symbols.collect());
            self.records.tangles.push(tangle);
        }
        if !ended.has_several_archs {
            self.records.spill_free.extend(ended.spill_free);
        }
        // ptxas names the kernels that it caps, and only counts those that it exempts.
        let kernels = &mut self.records.compiled[ended.first_kernel..];
        let uncapped = |row: &Compiled| row.kernel.register_cap.is_none();
        if kernels.iter().filter(|row| uncapped(row)).count() == ended.exempt_count {
            for row in kernels {
                row.kernel.ignores_cap = uncapped(row);
            }
        }
    }
}
