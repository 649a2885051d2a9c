//! What is known at one point of one path through the code.

use super::branches::{Flags, Path};
use super::stack::Stack;
use super::value::{Span, UNKNOWN, Value};

// The general registers, by their encoding. Two halves of each of xmm0 to xmm15 follow them.
pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RDX: usize = 2;
pub const RSP: usize = 4;
pub const RBP: usize = 5;
pub const RSI: usize = 6;
pub const RDI: usize = 7;
pub const XMM: usize = 16;
pub const REGISTERS: usize = XMM + 32;
pub const ARGUMENTS: [usize; 6] = [RDI, RSI, RDX, RCX, 8, 9];
pub const PRESERVED: [usize; 7] = [3, RSP, RBP, 12, 13, 14, 15];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size {
    pub threads: Option<u32>,
    pub shared: Option<u32>,
}

/// What a `<<<>>>` pushed, until a kernel's stub pops it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Configuration {
    pub size: Size,
    /// A function out of sight was called since. If that was a kernel, it has popped this.
    pub offered: bool,
    /// Another was pending when this one was pushed.
    pub nested: bool,
}

#[derive(Clone, Debug)]
pub struct State {
    pub registers: [Value; REGISTERS],
    pub stack: Stack,
    pub flags: Option<Flags>,
    pub path: Path,
    pub configurations: Vec<Configuration>,
    /// The stack addresses written since the last call to the area that holds the next call's stack arguments.
    pub outgoing: Option<Span>,
}

impl Configuration {
    /// The size that the next kernel to be called gets.
    pub fn next_size(&self) -> Size {
        if self.offered && self.nested {
            Size::default()
        } else {
            self.size
        }
    }
}

impl State {
    /// At the entry of a function whose caller is unknown.
    pub fn new() -> Self {
        let mut registers = [UNKNOWN; REGISTERS];
        for register in ARGUMENTS {
            registers[register] = Value::named(("argument", register));
        }
        registers[RSP] = Value::Stack(0);
        Self {
            registers,
            stack: Stack::default(),
            flags: None,
            path: Path::default(),
            configurations: Vec::new(),
            outgoing: None,
        }
    }

    /// At an exception handler: the frame is in place, and nothing else is known.
    pub fn in_handler(&self) -> Self {
        let mut state = Self {
            stack: self.stack.clone(),
            ..Self::new()
        };
        state.registers = [UNKNOWN; REGISTERS];
        for register in [RSP, RBP]
            .into_iter()
            .filter(|&r| self.registers[r].span().is_some())
        {
            state.registers[register] = self.registers[register];
        }
        state.stack.expose(Some(Span {
            low: i32::MIN,
            high: 0,
        }));
        state.stack.after_call();
        state
    }

    /// At the landing pad of a call that is about to be made.
    pub fn after_throw(&self, frame: i32) -> Self {
        let mut state = Self {
            stack: self.stack.clone(),
            path: self.path.clone(),
            registers: [UNKNOWN; REGISTERS],
            ..Self::new()
        };
        for register in PRESERVED {
            state.registers[register] = self.registers[register];
        }
        state.registers[RSP] = Value::Stack(frame);
        for span in ARGUMENTS
            .map(|register| self.registers[register].span())
            .into_iter()
            .chain([self.outgoing])
        {
            state.stack.expose(span);
        }
        state.stack.after_call();
        state
    }

    /// The configuration that no call can have popped yet.
    pub fn waiting(&self) -> Option<Configuration> {
        self.configurations
            .last()
            .filter(|configuration| !configuration.offered)
            .copied()
    }

    /// The work of copying or comparing it, in steps.
    pub fn cost(&self) -> usize {
        2 + self.stack.len() / 16
    }

    /// Whether the two are at different stages of a launch or of a call.
    pub fn is_out_of_step(&self, other: &Self) -> bool {
        self.waiting().is_some() != other.waiting().is_some()
            || self.registers[RSP] != other.registers[RSP]
    }

    /// How many constants the two disagree on, then how many other values differ.
    pub fn distance(&self, other: &Self) -> (usize, usize) {
        let mut conflicts = 100 * usize::from(self.waiting() != other.waiting());
        let mut differences = 0;
        let registers = self.registers.into_iter().zip(other.registers);
        for (a, b) in registers.chain(self.stack.pairs(&other.stack).map(|(_, a, b)| (a, b))) {
            if a != b {
                conflicts += usize::from(a.conflicts(b));
                differences += usize::from(a.without_names() != b.without_names());
            }
        }
        (conflicts, differences)
    }

    /// Keeps what holds in both, and gives `lose` each value that is dropped.
    /// Returns whether anything but names was lost.
    pub fn join(&mut self, other: &Self, mut lose: impl FnMut(Value)) -> bool {
        let mut changed = false;
        let mut join = |a: Value, b: Value| {
            if a == b {
                return a;
            }
            lose(a);
            lose(b);
            let joined = a.join(b);
            changed |= joined.without_names() != a.without_names();
            joined
        };
        for (ours, theirs) in self.registers.iter_mut().zip(other.registers) {
            *ours = join(*ours, theirs);
        }
        changed |= self.stack.join(&other.stack, &mut join) | self.path.join(&other.path);
        if self.flags != other.flags {
            let constant = |flags: Flags| flags.left.get().or(flags.left.span().map(|_| 0));
            changed |= self.flags.take().and_then(constant).is_some();
        }
        if self.configurations != other.configurations {
            let all = || self.configurations.iter().chain(&other.configurations);
            let offered = all().all(|configuration| configuration.offered);
            let unknown = vec![Configuration {
                offered,
                nested: true,
                size: Size::default(),
            }];
            changed |= self.configurations != unknown;
            self.configurations = unknown;
        }
        let outgoing = Span::union(self.outgoing, other.outgoing);
        changed | (std::mem::replace(&mut self.outgoing, outgoing) != outgoing)
    }
}
