//! Follows every path through a function.
//!
//! Where paths meet, their states are joined, unless they hold different constants: those stay
//! apart, up to a limit, so that `n > 9 ? 128 : 256` gives two sizes.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpKind};

use super::Budget;
use super::body::Body;
use super::findings::Findings;
use super::functions::Functions;
use super::machine::Machine;
use super::state::{PRESERVED, RSP, State};
use super::value::{UNKNOWN, Value};

/// The most states that are kept apart at one instruction.
const MAX_STATES: usize = 12;
/// Where the stack pointer is taken to be, below a function's entry, once it is not known.
const BELOW_FRAME: i64 = -(1 << 24);

pub struct Walker<'a> {
    pub functions: &'a Functions<'a>,
    pub machine: Machine<'a>,
    pub budget: &'a mut Budget,
    /// Whether states with different constants stay apart.
    pub precise: bool,
    /// Functions whose sizes come out better in precise mode, and so are always followed in it.
    pub choosing: HashSet<usize>,
    /// No more calls are followed once the budget is down to this.
    pub reserve: usize,
    /// The functions being followed, outermost first, each with a hash of the calls that led there.
    pub chain: Vec<(usize, u64)>,
    /// Functions whose launches were read, and are reported as they were seen there.
    pub settled: HashSet<usize>,
    pub findings: Findings<'a>,
    bodies: HashMap<usize, Rc<Body>>,
}

/// The work left in one call of one function.
struct Visit {
    body: Rc<Body>,
    entry: Value,
    /// The states at each node, and whether each is still to be followed.
    states: HashMap<usize, Vec<(State, bool)>>,
    /// Nodes by rank.
    queue: BTreeSet<(usize, usize)>,
    returned: Vec<(State, bool)>,
    handlers_queued: bool,
    /// The highest stack pointer at a call. A throw drops any arguments that were pushed below it.
    frame: Option<i32>,
    /// The states after calls that are thought never to return, with the call's node.
    cut_off: Vec<(usize, State)>,
}

impl<'a> Walker<'a> {
    pub fn new(functions: &'a Functions<'a>, budget: &'a mut Budget) -> Self {
        let (choosing, chain, settled, findings, bodies) = Default::default();
        let machine = Machine::new(functions.image);
        Self {
            functions,
            machine,
            budget,
            precise: false,
            choosing,
            reserve: 0,
            chain,
            settled,
            findings,
            bodies,
        }
    }

    /// The states in which a function returns, or `None` if it cannot be read.
    pub fn run(&mut self, function: usize, context: u64, state: State) -> Option<Vec<State>> {
        if !self.bodies.contains_key(&function) {
            let body = Body::decode(self.functions, &self.functions.all[function], self.budget)?;
            self.bodies.insert(function, Rc::new(body));
        }
        let mut visit = Visit {
            body: Rc::clone(&self.bodies[&function]),
            entry: state.registers[RSP],
            states: HashMap::default(),
            queue: BTreeSet::new(),
            returned: Vec::new(),
            handlers_queued: false,
            frame: None,
            cut_off: Vec::new(),
        };
        self.chain.push((function, context));
        self.arrive(&mut visit, None, 0, state)?;
        let mut resumed = HashSet::default();
        while !visit.queue.is_empty() {
            self.drain(&mut visit)?;
            // If nothing else leads to the code after such a call, it may return after all.
            for (call, state) in std::mem::take(&mut visit.cut_off) {
                let after = visit.body.nodes[call].after_all?;
                if !visit.states.contains_key(&after) || resumed.contains(&after) {
                    resumed.insert(after);
                    self.arrive(&mut visit, Some(call), after, state)?;
                }
            }
        }
        self.chain.pop();
        Some(visit.returned.into_iter().map(|(state, _)| state).collect())
    }

    fn drain(&mut self, visit: &mut Visit) -> Option<()> {
        while let Some((_, index)) = visit.queue.pop_first() {
            let pending: Vec<_> = if visit.body.nodes[index].meets {
                let states = visit.states.get_mut(&index)?.iter_mut();
                states
                    .filter_map(|(s, pending)| std::mem::take(pending).then(|| s.clone()))
                    .collect()
            } else {
                visit
                    .states
                    .remove(&index)?
                    .into_iter()
                    .map(|(state, _)| state)
                    .collect()
            };
            for state in pending {
                self.trace(visit, index, state)?;
            }
        }
        Some(())
    }

    fn arrive(
        &mut self,
        visit: &mut Visit,
        from: Option<usize>,
        to: usize,
        state: State,
    ) -> Option<()> {
        let body = &visit.body;
        let rank = body.nodes[to].rank;
        // The rounds of a loop are worth telling apart only if it launches.
        let widen =
            from.is_some_and(|f| body.nodes[f].rank >= rank && !body.launches_between(to, f));
        if self.merge(visit.states.entry(to).or_default(), state, widen)? {
            visit.queue.insert((rank, to));
        }
        Some(())
    }

    /// Adds a state to those at one place. Returns whether the result is still to be followed.
    fn merge(
        &mut self,
        states: &mut Vec<(State, bool)>,
        mut new: State,
        mut widen: bool,
    ) -> Option<bool> {
        let mut pending = true;
        let full = states.len() >= MAX_STATES;
        widen |= full || !self.precise;
        loop {
            self.budget.spend(new.cost() * (states.len() + 1))?;
            let fitting = states
                .iter()
                .zip(0..)
                .filter(|((old, _), _)| full || !old.is_out_of_step(&new));
            let distance = |old: &State| {
                if self.precise {
                    old.distance(&new)
                } else {
                    (1, 0)
                }
            };
            let nearest = fitting
                .map(|((old, _), index)| (distance(old), index))
                .min();
            let Some((_, index)) = nearest.filter(|((conflicts, _), _)| widen || *conflicts == 0)
            else {
                break;
            };
            let (mut old, was_pending) = states.remove(index);
            let changed = old.join(&new, |value| self.machine.lose(value));
            (new, pending, widen) = (old, was_pending || changed, false);
            // If it knows less than before, it may now agree with another.
            if !changed {
                break;
            }
        }
        states.push((new, pending));
        Some(pending)
    }

    /// Follows one state until its path forks or meets another.
    fn trace(&mut self, visit: &mut Visit, mut index: usize, mut state: State) -> Option<()> {
        let body = Rc::clone(&visit.body);
        loop {
            self.budget.spend(1 + state.stack.len() / 256)?;
            if !matches!(state.registers[RSP], Value::Stack(_)) {
                state.registers[RSP] = visit.entry.offset(BELOW_FRAME);
            }
            let node = &body.nodes[index];
            let instruction = &node.instruction;
            let mut next = node.next;
            match instruction.flow_control() {
                FlowControl::Next if !selects(instruction) => {
                    self.machine.step(&mut state, instruction);
                }
                FlowControl::Next => {
                    for (held, mut state) in outcomes(state, instruction) {
                        self.select(&mut state, instruction, held);
                        self.go_on(visit, index, state)?;
                    }
                    return Some(());
                }
                FlowControl::ConditionalBranch if instruction.is_jcc_short_or_near() => {
                    for (held, state) in outcomes(state, instruction) {
                        if held {
                            self.jump(visit, index, node.target, state)?;
                        } else {
                            self.go_on(visit, index, state)?;
                        }
                    }
                    return Some(());
                }
                FlowControl::UnconditionalBranch if node.jump.is_some() => next = node.jump,
                FlowControl::UnconditionalBranch => {
                    return self.jump(visit, index, node.target, state);
                }
                FlowControl::IndirectBranch => return self.jump_indirectly(visit, index, state),
                FlowControl::Call | FlowControl::IndirectCall => {
                    if instruction.mnemonic() != Mnemonic::Call {
                        return None;
                    }
                    if !std::mem::replace(&mut visit.handlers_queued, true) {
                        for &handler in &body.handlers {
                            self.arrive(visit, None, handler, state.in_handler())?;
                        }
                    }
                    if !body.handlers.is_empty() {
                        // A handler could use these, and starts without them.
                        for register in PRESERVED {
                            self.machine.lose(state.registers[register]);
                        }
                    }
                    visit.frame = visit
                        .frame
                        .max(state.registers[RSP].span().map(|top| top.low));
                    if let Some(pad) = node.pad {
                        self.arrive(visit, Some(index), pad, state.after_throw(visit.frame?))?;
                    }
                    let callee = node.target.map(Value::number);
                    let callee =
                        callee.unwrap_or_else(|| self.machine.read(&state, instruction, 0));
                    // An import that is called with a configuration pending may be a kernel, and those return.
                    let may_be_kernel = state.waiting().is_some();
                    let mut after = self.call(state, callee, instruction.ip())?;
                    if node.after_all.is_some() {
                        if !may_be_kernel {
                            visit
                                .cut_off
                                .extend(after.into_iter().map(|state| (index, state)));
                            return Some(());
                        }
                        next = node.after_all;
                    }
                    if after.len() != 1 {
                        return after
                            .into_iter()
                            .try_for_each(|s| self.go_on(visit, index, s));
                    }
                    state = after.pop()?;
                }
                FlowControl::Return => {
                    return self.merge(&mut visit.returned, state, false).map(drop);
                }
                FlowControl::Exception | FlowControl::Interrupt => return Some(()),
                _ => return None,
            }
            match next {
                Some(next) if !body.nodes[next].meets => index = next,
                Some(next) => return self.arrive(visit, Some(index), next, state),
                None => return Some(()),
            }
        }
    }

    fn go_on(&mut self, visit: &mut Visit, index: usize, state: State) -> Option<()> {
        let Some(next) = visit.body.nodes[index].next else {
            return Some(());
        };
        self.arrive(visit, Some(index), next, state)
    }

    fn select(&mut self, state: &mut State, instruction: &Instruction, held: bool) {
        let value = match instruction.op_count() {
            _ if is_mask(instruction) => {
                state.flags = None;
                Value::number(u64::from(held).wrapping_neg())
            }
            1 => Value::number(held.into()),
            _ => self.machine.read(state, instruction, held.into()),
        };
        self.machine.write(state, instruction, value);
    }

    /// A jump that leaves the function is a call whose return is the function's.
    fn jump(
        &mut self,
        visit: &mut Visit,
        from: usize,
        to: Option<u64>,
        mut state: State,
    ) -> Option<()> {
        if let Some(node) = to.and_then(|address| visit.body.at(address)) {
            return self.arrive(visit, Some(from), node, state);
        }
        state.registers[RSP] = visit.entry.offset(8);
        let callee = to.map_or(UNKNOWN, Value::number);
        for state in self.call(state, callee, visit.body.nodes[from].instruction.ip())? {
            self.merge(&mut visit.returned, state, false)?;
        }
        Some(())
    }

    fn jump_indirectly(&mut self, visit: &mut Visit, index: usize, state: State) -> Option<()> {
        let body = Rc::clone(&visit.body);
        let instruction = &body.nodes[index].instruction;
        let target = self.machine.read(&state, instruction, 0).get();
        if target.is_some() {
            return self.jump(visit, index, target, state);
        }
        let operand =
            (instruction.op0_kind() == OpKind::Memory).then(|| instruction.memory_displacement64());
        let held = |address| state.registers.contains(&Value::number(address));
        let mut tables: Vec<_> = body
            .tables
            .iter()
            .filter(|t| Some(t.address) == operand)
            .collect();
        if tables.is_empty() {
            tables.extend(body.tables.iter().filter(|table| held(table.address)));
        }
        if tables.is_empty() {
            tables.extend(&body.tables);
            if state.registers[RSP] == visit.entry {
                self.jump(visit, index, None, state.clone())?;
            } else if tables.is_empty() {
                return None;
            }
        }
        for table in tables {
            for (case, &entry) in table.entries.iter().enumerate() {
                let Some(node) = entry else { continue };
                let mut state = state.clone();
                state.path.assume_case(case, table.entries.len());
                self.arrive(visit, Some(index), node, state)?;
            }
        }
        Some(())
    }
}

/// gcc picks between two constants with a mask of the carry.
fn is_mask(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Sbb
        && instruction.op0_kind() == OpKind::Register
        && instruction.op0_register() == instruction.op1_register()
}

/// Whether this is a `cmov`, a `set` or such a mask.
fn selects(instruction: &Instruction) -> bool {
    instruction.condition_code() != ConditionCode::None && instruction.op_count() <= 2
        || is_mask(instruction)
}

/// The state if an instruction's condition holds and if it does not, of those that are possible.
fn outcomes(mut state: State, instruction: &Instruction) -> Vec<(bool, State)> {
    let condition = if is_mask(instruction) {
        ConditionCode::b
    } else {
        instruction.condition_code()
    };
    if let Some(held) = state.flags.and_then(|flags| flags.decide(condition)) {
        return vec![(held, state)];
    }
    let mut other = state.clone();
    if let Some(flags) = state.flags {
        state.path.assume(&flags, condition, true);
        other.path.assume(&flags, condition, false);
    }
    vec![(true, state), (false, other)]
}
