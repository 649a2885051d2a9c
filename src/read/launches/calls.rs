//! What a call does: it launches a kernel, is followed, or goes "out of sight", into code that is not interpreted.

use std::collections::{BTreeMap, BTreeSet};

use super::Asked;
use super::findings::Site;
use super::library::{Known, Length};
use super::machine::overwrite;
use super::state::{ARGUMENTS, Configuration, PRESERVED, RAX, REGISTERS, RSP, Size, State, XMM};
use super::value::{Span, UNKNOWN, Value, ZERO, hash};
use super::walk::Walker;
use crate::model::OptIn;

const MAX_DEPTH: usize = 10;
const MAX_CONFIGURATIONS: usize = 4;
/// A function that launches nothing is followed if it and its callees have at most this many bytes.
const SMALL: u64 = 400;
/// The same for one that is given a stack address, which would otherwise be exposed.
const SMALL_WITH_POINTER: u64 = 3000;
/// The largest that a `cudaFuncAttributes` is in CUDA 12 and 13.
const ATTRIBUTES_BYTES: u64 = 144;
/// The same for a `cudaDeviceProp`.
const PROPERTIES_BYTES: u64 = 1032;
/// What every supported GPU has: its place in a `cudaDeviceProp`, its `cudaDeviceAttr` and its value. They are the
/// shared bytes that need no opt-in, the size of a warp, and the most threads in a block and along its `x` and `y`.
const DEVICE_LIMITS: [(i64, u64, u64); 5] = [
    (296, 8, 48 << 10),
    (308, 10, 32),
    (320, 1, 1024),
    (324, 2, 1024),
    (328, 3, 1024),
];
/// `cudaFuncAttributeMaxDynamicSharedMemorySize`.
const MAX_DYNAMIC_SHARED: u64 = 8;
/// `cudaLaunchAttributeCooperative`, and the size of a `cudaLaunchAttribute`.
const COOPERATIVE: u64 = 2;
const LAUNCH_ATTRIBUTE_BYTES: i64 = 72;
/// The first such attribute that allows more shared memory.
const SHARED_MEMORY_MODE: u64 = 18;

/// A block's threads, from `x` and `y` in one value and `z` in another.
fn threads(xy: Value, z: Value) -> Option<u32> {
    let [x, y, z] = [xy.part(0, 4), xy.part(4, 4), z.part(0, 4)].map(Value::get);
    let threads = x?.saturating_mul(y?).saturating_mul(z?);
    u32::try_from(threads).ok().filter(|&threads| threads > 0)
}

fn size(xy: Value, z: Value, shared: Value) -> Size {
    Size {
        threads: threads(xy, z),
        shared: shared.get().and_then(|n| n.try_into().ok()),
    }
}

impl Walker<'_> {
    /// The states after a call at `site`.
    pub fn call(&mut self, mut state: State, callee: Value, site: u64) -> Option<Vec<State>> {
        let address = self.function_at(callee);
        let kernel = address.map(|a| self.findings.stubs.get(&a).copied().unwrap_or(a));
        let context = hash((self.chain.last()?.1, site));
        let mut result = Value::named(context);
        for register in ARGUMENTS {
            state.stack.note_variable(state.registers[register]);
        }
        if let Some(kernel) = kernel.filter(|kernel| self.machine.kernels.contains(kernel)) {
            let size = state.configurations.pop().unwrap_or_default().next_size();
            self.record(&state, site, Value::number(kernel), size);
        } else if let Some(known) = address.and_then(|address| self.functions.known(address)) {
            result = self.library(&mut state, known, site).unwrap_or(result);
        } else if let Some(function) = address.and_then(|address| self.functions.at(address)) {
            if self.follows(function, &state) {
                return self.follow(function, context, state);
            }
            if !self.settled.contains(&function) {
                self.findings.unfollowed.insert(function);
            }
            // gcc keeps values in the registers that it knows a local function to leave alone.
            self.hide(&mut state, [RAX, 10, 11].into_iter().chain(XMM..REGISTERS));
        } else {
            if let Some(&configuration) = state.configurations.last() {
                self.record(&state, site, callee, configuration.next_size());
                state.configurations.last_mut()?.offered = true;
            }
            self.hide(&mut state, []);
        }
        for register in (0..REGISTERS).filter(|register| !PRESERVED.contains(register)) {
            state.registers[register] = UNKNOWN;
        }
        (state.registers[RAX], state.flags, state.outgoing) = (result, None, None);
        self.budget.spend(state.cost())?;
        Some(vec![state])
    }

    /// The function or import that a pointer leads to, if its value is known.
    fn function_at(&self, pointer: Value) -> Option<u64> {
        Some(self.functions.through_plt(pointer.get()?))
    }

    fn follows(&mut self, function: usize, state: &State) -> bool {
        if self.chain.len() >= MAX_DEPTH
            || self.functions.all[function].is_default
            || self.budget.0 <= self.reserve
            || self.chain.iter().any(|&(caller, _)| caller == function)
        {
            return false;
        }
        let has_pointer = ARGUMENTS
            .iter()
            .any(|&r| state.registers[r].span().is_some());
        self.functions.all[function].launches && !self.settled.contains(&function)
            || state.waiting().is_some()
            || self.weight(function, 0)
                <= if has_pointer {
                    SMALL_WITH_POINTER
                } else {
                    SMALL
                }
    }

    /// The size of a function together with all that it calls.
    fn weight(&mut self, index: usize, depth: usize) -> u64 {
        const HEAVY: u64 = 1 << 32;
        if let Some(&weight) = self.findings.weights.get(&index) {
            return weight;
        } else if depth > MAX_DEPTH {
            return HEAVY;
        }
        self.findings.weights.insert(index, HEAVY);
        let functions = self.functions;
        let callees = functions.callees(index);
        let weight =
            functions.all[index].size() + callees.map(|c| self.weight(c, depth + 1)).sum::<u64>();
        self.findings.weights.insert(index, weight.min(HEAVY));
        weight
    }

    fn follow(&mut self, function: usize, context: u64, mut state: State) -> Option<Vec<State>> {
        let Value::Stack(top) = state.registers[RSP] else {
            return None;
        };
        // The callee restores these, so what it saves of them need not be traced.
        let saved = PRESERVED.map(|r| std::mem::replace(&mut state.registers[r], UNKNOWN));
        state.registers[RSP] = Value::Stack(top).offset(-8);
        state.stack.enter(top);
        state.outgoing = None;
        let precise = self.precise;
        self.precise |= self.choosing.contains(&function);
        let is_overload = self.functions.all[function].is_overload();
        let was_in_overload = std::mem::replace(&mut self.machine.is_in_overload, is_overload);
        let after = self.run(function, context, state);
        self.machine.is_in_overload = was_in_overload;
        let mut after = after?;
        self.precise = precise;
        for state in &mut after {
            state.stack.leave();
            for value in &mut state.registers {
                if value.span().is_some_and(|span| span.high < top) {
                    *value = UNKNOWN;
                }
            }
            for (register, value) in PRESERVED.into_iter().zip(saved) {
                state.registers[register] = value;
            }
            (state.flags, state.outgoing) = (None, None);
        }
        Some(after)
    }

    /// Models a call that is not followed. It may use the argument registers, and those in `more`.
    fn hide(&mut self, state: &mut State, more: impl IntoIterator<Item = usize>) {
        for register in ARGUMENTS.into_iter().chain(more) {
            self.machine.lose(state.registers[register]);
            state.stack.expose(state.registers[register].span());
        }
        for register in ARGUMENTS {
            let value = state.registers[register];
            self.machine.hand_over(value);
            if let Value::Stack(slot) = value {
                self.machine.hand_over(state.stack.load(slot, 8));
            }
        }
        state.stack.expose(state.outgoing);
        state.stack.after_call();
    }

    fn record(&mut self, state: &State, address: u64, kernel: Value, size: Size) {
        let is_kernel = |function: &u64| {
            self.machine.kernels.contains(function)
                || self.functions.image.imports.contains_key(function)
        };
        let kernel = self.function_at(kernel).filter(is_kernel);
        let context = self.chain.last().map_or(0, |link| link.1);
        let sizes = self
            .findings
            .sites
            .entry(Site {
                address,
                context,
                kernel,
            })
            .or_default();
        *sizes.entry(size).or_insert(true) &= state.path.doubtful;
    }

    /// Runs a library function. Returns its result, if that is known.
    fn library(&mut self, state: &mut State, known: Known, site: u64) -> Option<Value> {
        let arguments = ARGUMENTS.map(|register| state.registers[register]);
        let field = |of: Value, at| self.machine.load(state, of.offset(at), 8);
        match known {
            Known::Register => {
                let name = arguments[2]
                    .get()
                    .and_then(|name| self.functions.image.string(name));
                self.budget.spend(name.map_or(0, |name| name.len() / 16))?;
                self.findings.registered.push(arguments[1].get().zip(name));
            }
            Known::GetKernel => {
                let kernel = self.function_at(arguments[1])?;
                self.machine.handles.insert(arguments[0].get()?, kernel);
            }
            Known::Push => {
                let nested = !state.configurations.is_empty();
                state
                    .configurations
                    .pop_if(|configuration| configuration.offered);
                if state.configurations.len() == MAX_CONFIGURATIONS {
                    state.configurations.remove(0);
                }
                let size = size(arguments[2], arguments[3], arguments[4]);
                state.configurations.push(Configuration {
                    size,
                    offered: false,
                    nested,
                });
                return Some(ZERO);
            }
            Known::Pop => {
                let size = state.configurations.pop().unwrap_or_default().next_size();
                let value =
                    |number: Option<u32>| number.map_or(UNKNOWN, |n| Value::number(n.into()));
                let one = Value::number(1);
                overwrite(state, arguments[0], Some(12));
                self.machine
                    .store(state, arguments[1], 8, value(size.threads).with(4, 4, one));
                self.machine.store(state, arguments[1].offset(8), 4, one);
                self.machine
                    .store(state, arguments[2], 8, value(size.shared));
                overwrite(state, arguments[3], Some(8));
                return Some(ZERO);
            }
            Known::Launch | Known::Cooperative => {
                let size = size(arguments[3], arguments[4], field(state.registers[RSP], 0));
                self.record(state, site, arguments[0], size);
                let kernel = self
                    .function_at(arguments[0])
                    .filter(|_| known == Known::Cooperative);
                self.findings.cooperative.extend(kernel);
            }
            Known::LaunchEx => {
                let [xy, z, shared] = [12, 20, 24].map(|at| field(arguments[0], at));
                let (list, count) = (
                    field(arguments[0], 40),
                    field(arguments[0], 48).part(0, 4).get(),
                );
                let attribute = |nth: u64| {
                    [0, 8].map(|at| {
                        field(list, nth as i64 * LAUNCH_ATTRIBUTE_BYTES + at)
                            .part(0, 4)
                            .get()
                    })
                };
                let is_cooperative = (0..count.unwrap_or(0).min(16))
                    .map(attribute)
                    .any(|[id, value]| id == Some(COOPERATIVE) && value != Some(0));
                let may_opt_in = count.is_none_or(|count| {
                    count > 16
                        || (0..count)
                            .map(attribute)
                            .any(|[id, _]| id.is_none_or(|id| id >= SHARED_MEMORY_MODE))
                });
                self.record(state, site, arguments[1], size(xy, z, shared));
                let kernel = self.function_at(arguments[1]);
                self.findings
                    .cooperative
                    .extend(kernel.filter(|_| is_cooperative));
                self.findings.opt_ins.extend(
                    kernel
                        .filter(|_| may_opt_in)
                        .map(|kernel| (kernel, Asked::ANY)),
                );
            }
            Known::GraphNode => {
                let [kernel, xy, z, shared] = [0, 20, 28, 32].map(|at| field(arguments[4], at));
                self.record(state, site, kernel, size(xy, z, shared.part(0, 4)));
                self.findings
                    .opt_ins
                    .extend(self.function_at(kernel).map(|kernel| (kernel, Asked::ANY)));
                overwrite(state, arguments[0], Some(8));
            }
            Known::OtherLaunch | Known::EditsLaunch => {
                self.record(state, site, UNKNOWN, Size::default());
                self.hide(state, []);
            }
            Known::Attributes => {
                self.findings.queried.extend(self.function_at(arguments[1]));
                overwrite(state, arguments[0], Some(ATTRIBUTES_BYTES));
            }
            Known::SetAttribute => {
                let [attribute, bytes] = [1, 2].map(|nth| arguments[nth].part(0, 4).get());
                attribute
                    .is_none_or(|own| own == MAX_DYNAMIC_SHARED)
                    .then_some(())?;
                let kernel = self.function_at(arguments[0]);
                let asked = Asked {
                    most: bytes.map_or(u32::MAX, |bytes| bytes as u32),
                    seen: match bytes {
                        _ if attribute.is_none() => OptIn::None,
                        Some(bytes) => OptIn::Bytes(bytes as u32),
                        None if self.machine.device.is_asked() => OptIn::Most,
                        None => OptIn::Unknown,
                    },
                };
                if let Some(kernel) = kernel.filter(|_| attribute.and(bytes).is_some()) {
                    self.findings.opt_ins.insert((kernel, asked));
                } else {
                    self.findings.open_opt_ins.insert((kernel, asked));
                }
            }
            Known::DeviceProperties => {
                self.machine.device.fill(arguments[0]);
                overwrite(state, arguments[0], Some(PROPERTIES_BYTES));
                self.machine
                    .store(state, arguments[0].offset(DEVICE_LIMITS[0].0), 8, ZERO);
                for (at, _, value) in DEVICE_LIMITS {
                    self.machine
                        .store(state, arguments[0].offset(at), 4, Value::number(value));
                }
            }
            Known::DeviceAttribute => {
                self.machine.device.query(arguments[1].part(0, 4).get());
                let limit = DEVICE_LIMITS
                    .iter()
                    .find(|limit| Some(limit.1) == arguments[1].part(0, 4).get());
                self.machine.store(
                    state,
                    arguments[0],
                    4,
                    limit.map_or(UNKNOWN, |limit| Value::number(limit.2)),
                );
            }
            Known::NoReturn => {}
            Known::Fill => {
                self.machine.fill(
                    state,
                    arguments[0],
                    arguments[1].part(0, 1),
                    arguments[2].get(),
                );
                return Some(arguments[0]);
            }
            Known::Copy => {
                self.machine
                    .copy(state, arguments[0], arguments[1], arguments[2].get());
                return Some(arguments[0]);
            }
            Known::Writes(writes) => {
                let mut returned = None;
                for &(argument, length) in writes {
                    let bytes = match length {
                        Length::Fixed(bytes) => Some(bytes.into()),
                        Length::Argument(index) => arguments[index].get(),
                        Length::Unbounded => None,
                    };
                    overwrite(state, arguments[argument], bytes);

                    // Those that write text tend to return the place.
                    if !matches!(length, Length::Fixed(_)) {
                        returned = Span::union(returned, arguments[argument].span());
                    }
                }
                return returned.map(Value::Within);
            }
        }
        None
    }
}

/// What to report of the sizes seen at one site. Constants beside an unknown size are left out:
/// they are often the first rounds of a loop, or a default that is always replaced.
pub fn reportable(seen: &BTreeMap<Size, bool>) -> BTreeSet<Size> {
    let all_known = |field: fn(&Size) -> Option<u32>| {
        let is_sure = |value| {
            seen.iter()
                .any(|(size, doubt)| !doubt && field(size) == value)
        };
        seen.keys()
            .all(|size| field(size).is_some() && is_sure(field(size)))
    };
    let threads = all_known(|size| size.threads);
    let shared = all_known(|size| size.shared) && !seen.values().any(|&doubtful| doubtful);
    let keep = |size: &Size| Size {
        threads: size.threads.filter(|_| threads),
        shared: size.shared.filter(|_| shared),
    };
    seen.keys().map(keep).collect()
}
