//! The records of ptxas and of the device linker.

use super::commands::Announced;
use super::figures::{Frame, Usage};
use crate::gpu::product::Flags;
use crate::model::{Function, Text};

/// What was said about one kernel.
#[derive(Clone, Debug, Default)]
pub struct Said {
    /// Sorted codes.
    pub notes: Vec<Text>,
    pub register_cap: Option<u32>,
}

/// A `Compiling entry function` line, with what was said of that kernel before it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub symbol: Text,
    pub arch: Option<Text>,
    pub said: Said,
    pub announced: Announced,
}

impl Entry {
    pub fn complete(self, frame: Option<Frame>, usage: &Usage) -> Compiled {
        let mut kernel = Function::kernel(Some(self.symbol), self.arch, usage.figures(frame));
        kernel.notes = self.said.notes;
        let (program, cap) = self.announced.program.unzip();
        (kernel.program, kernel.register_cap) = (program, self.said.register_cap.or(cap.flatten()));
        kernel.source = self.announced.source;
        Compiled {
            kernel,
            parameters: usage.parameters,
            flags: self.announced.flags,
        }
    }
}

/// ptxas's record of a kernel.
#[derive(Clone, Debug)]
pub struct Compiled {
    pub kernel: Function,
    pub parameters: Option<u32>,
    /// Those of its compile, where they are known.
    pub flags: Option<Flags>,
}

/// The linker's record of a kernel.
#[derive(Clone, Debug)]
pub struct Linked {
    pub symbol: Text,
    pub target: Option<Text>,
    pub usage: Usage,
    /// The compiled records that came before it in the same stream.
    pub after: std::ops::Range<usize>,
}

impl Linked {
    pub fn kernel(&self) -> Function {
        Function::kernel(
            Some(self.symbol.clone()),
            self.target.clone(),
            self.usage.figures(None),
        )
    }
}

/// Records of which the text cannot prove whose figures are whose.
#[derive(Clone, Debug)]
pub struct Tangle {
    pub label: Text,
    pub line: u64,
    pub symbols: Vec<Text>,
    /// Filled when only the `Used` lines are in doubt, which binaries can settle.
    pub entries: Vec<(Entry, Option<Frame>)>,
    pub usages: Vec<Usage>,
}

impl Tangle {
    pub fn of(label: &Text, line: u64, symbols: Vec<Text>) -> Self {
        Self {
            label: label.clone(),
            line,
            symbols,
            entries: Vec::new(),
            usages: Vec::new(),
        }
    }
}

/// Lines that a record lacks.
#[derive(Clone, Debug)]
pub enum Gap {
    /// Records were opened and not all of them closed.
    End { line: u64, symbols: Vec<Text> },
    /// Figures came with no record open.
    Beginning { line: u64 },
}

#[derive(Clone, Debug, Default)]
pub struct Records {
    pub compiled: Vec<Compiled>,
    pub linked: Vec<Linked>,
    /// The device functions that spill.
    pub functions: Vec<Function>,
    /// Those that do not.
    pub spill_free: Vec<Function>,
    pub tangles: Vec<Tangle>,
    pub gaps: Vec<Gap>,
    /// The first record's line, in a log from which the frame lines were removed.
    pub frameless_from: Option<u64>,
    /// A device function was compiled by itself, as under `-rdc` and `-G`.
    pub has_separate_functions: bool,
}

impl Records {
    pub fn absorb(&mut self, mut other: Self) {
        let offset = self.compiled.len();
        for row in &mut other.linked {
            row.after = row.after.start + offset..row.after.end + offset;
        }
        if offset == 0 {
            self.compiled = other.compiled;
        } else {
            self.compiled.extend(other.compiled);
        }
        self.linked.extend(other.linked);
        self.functions.extend(other.functions);
        self.spill_free.extend(other.spill_free);
        self.tangles.extend(other.tangles);
        self.gaps.extend(other.gaps);
        self.frameless_from = self.frameless_from.or(other.frameless_from);
        self.has_separate_functions |= other.has_separate_functions;
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut Function> {
        let kernels = self.compiled.iter_mut().map(|row| &mut row.kernel);
        kernels
            .chain(&mut self.functions)
            .chain(&mut self.spill_free)
    }
}
