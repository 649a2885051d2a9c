//! Works out which imports never return, from how the compiler laid out the code after their calls.
//! Running on after such a call would mix the values of unrelated paths.

use foldhash::{HashMap, HashSet};
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

/// What is known of the calls of imports, gathered one function at a time.
#[derive(Default)]
pub struct Evidence {
    /// Some function ends with a call of these.
    last: Vec<u64>,
    /// Some call of these is followed by code that only its return leads to.
    continued: HashSet<u64>,
    /// For each callee, the imports called before it with no branch in between.
    preceded_by: HashMap<u64, Vec<u64>>,
    /// In the present function: where jumps go, and each call with the address of the code after it.
    jumps: HashSet<u64>,
    calls: Vec<(u64, u64)>,
    /// The import called by the instruction before, padding aside.
    just_called: Option<u64>,
    /// The last import called since the last branch.
    called: Option<u64>,
}

impl Evidence {
    /// Takes the next instruction, where it leads, and whether that is an import with no model.
    pub fn see(&mut self, instruction: &Instruction, target: Option<u64>, is_import: bool) {
        if instruction.mnemonic() == Mnemonic::Nop {
            return;
        }
        if let Some(import) = self.just_called.take() {
            if may_start_handler(instruction) {
                self.called = None;
            } else {
                self.calls.push((import, instruction.ip()));
            }
        }
        match (instruction.flow_control(), target) {
            (FlowControl::Next, _) => {}
            (FlowControl::Call | FlowControl::IndirectCall, Some(callee)) => {
                if let Some(import) = self.called {
                    self.preceded_by.entry(callee).or_default().push(import);
                }
                if is_import {
                    (self.called, self.just_called) = (Some(callee), Some(callee));
                }
            }
            _ => {
                self.called = None;
                self.jumps.extend(target);
            }
        }
    }

    pub fn end_function(&mut self) {
        self.last.extend(self.just_called.take());
        let continued = self
            .calls
            .drain(..)
            .filter(|(_, next)| !self.jumps.contains(next));
        self.continued.extend(continued.map(|(import, _)| import));
        self.jumps.clear();
        self.called = None;
    }

    /// The imports that end a function, and those that are never continued and somewhere sit
    /// straight before another call that never returns. Compilers keep such calls together.
    pub fn conclude(mut self, known: impl Fn(u64) -> bool) -> HashSet<u64> {
        let mut found: HashSet<_> = self.last.iter().copied().collect();
        let mut pending = self.last;
        pending.extend(
            self.preceded_by
                .keys()
                .copied()
                .filter(|&callee| known(callee)),
        );
        while let Some(callee) = pending.pop() {
            for import in self.preceded_by.remove(&callee).unwrap_or_default() {
                if !self.continued.contains(&import) && found.insert(import) {
                    pending.push(import);
                }
            }
        }
        found
    }
}

/// No jump leads to an exception handler. It starts by saving the exception, which is in `rax`.
fn may_start_handler(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Endbr64
        || instruction.mnemonic() == Mnemonic::Mov
            && instruction.op0_kind() == OpKind::Register
            && instruction.op1_register() == Register::RAX
}
