//! Reads and writes an instruction's operands, and memory.

use foldhash::{HashMap, HashSet};
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic as M, OpKind, Register};

use super::arithmetic::arithmetic;
use super::device::Device;
use super::image::Image;
use super::state::{RSP, State, XMM};
use super::value::{Span, UNKNOWN, Value, ZERO};

pub struct Machine<'a> {
    image: &'a Image<'a>,
    /// The host addresses of the kernels.
    pub kernels: HashSet<u64>,
    /// The kernels whose address went where it cannot be followed.
    pub escaped: HashSet<u64>,
    /// Those of them that were given to a function that is not followed.
    pub handed: HashSet<u64>,
    /// Those whose address was put on the stack, where it is followed only as long as that slot is.
    pub stacked: HashSet<u64>,
    /// Those of them that were seen to be read from their last slot.
    pub used: HashSet<u64>,
    /// The kernel of each variable in which a stub keeps a handle. The two are treated as one.
    pub handles: HashMap<u64, u64>,
    /// It is in one of `cuda_runtime.h`'s overloads.
    pub is_in_overload: bool,
    pub device: Device,
    pub info: InstructionInfoFactory,
}

/// Where a register is kept in a state, and the first of its bytes.
pub fn slot(register: Register) -> Option<(usize, usize)> {
    if register.is_gpr() {
        let high = (Register::AH..=Register::BH).contains(&register);
        Some((register.full_register().number(), usize::from(high)))
    } else {
        (register.is_vector_register() && register.number() < 16)
            .then(|| (XMM + 2 * register.number(), 0))
    }
}

pub fn size(instruction: &Instruction, operand: u32) -> usize {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        OpKind::Memory => instruction.memory_size().size(),
        _ => 8,
    }
}

fn register(state: &State, register: Register) -> Value {
    let Some((index, start)) = slot(register) else {
        return UNKNOWN;
    };
    state.registers[index].part(start, register.size().min(8))
}

/// The address of the memory operand.
pub fn address(state: &State, instruction: &Instruction) -> Value {
    let displacement = instruction.memory_displacement64();
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    if matches!(instruction.segment_prefix(), Register::FS | Register::GS) {
        return UNKNOWN;
    }
    let mut sum = match base {
        Register::None | Register::RIP => Value::number(displacement),
        _ => match (register(state, base), displacement as i32) {
            (Value::Within(span), by) if instruction.mnemonic() != M::Lea => Value::Within(Span {
                low: span.low.saturating_add(by.min(0)),
                ..span
            }),
            (base, _) => base.offset(displacement as i64),
        },
    };
    if index != Register::None {
        let value = if index.is_gpr() {
            register(state, index)
        } else {
            UNKNOWN
        };
        sum = match (value, instruction.memory_index_scale()) {
            (Value::Stack(_), 1) if base.is_gpr() => {
                value.offset(displacement as i64).add(register(state, base))
            }
            (_, 1) => sum.add(value),
            (_, scale) => sum.add(arithmetic(M::Imul, value, Value::number(scale.into()), 8)),
        };
    }
    if base.is_gpr32() || index.is_gpr32() {
        sum.part(0, 4)
    } else {
        sum
    }
}

impl<'a> Machine<'a> {
    pub fn new(image: &'a Image<'a>) -> Self {
        let (kernels, escaped, stacked, handles) = Default::default();
        Self {
            image,
            kernels,
            escaped,
            stacked,
            handles,
            is_in_overload: false,
            device: Device::default(),
            handed: HashSet::default(),
            used: HashSet::default(),
            info: InstructionInfoFactory::new(),
        }
    }

    /// A value is no longer followed. If it is a kernel's address, anyone may launch it.
    pub fn lose(&mut self, value: Value) {
        if let Some(kernel) = value.get().filter(|address| self.kernels.contains(address)) {
            self.escaped.insert(kernel);
        }
    }

    pub fn hand_over(&mut self, value: Value) {
        self.lose(value);
        self.handed
            .extend(value.get().filter(|address| self.kernels.contains(address)));
        self.device.hand_over(value);
    }

    pub fn load(&self, state: &State, address: Value, size: usize) -> Value {
        let value = match (address, address.get()) {
            (Value::Stack(offset), _) => state.stack.load(offset, size),
            (Value::Within(span), _) => {
                let pointers = state.stack.pointers(state.stack.extent(span));
                Value::within(pointers.map(Some).fold(None, Span::union))
            }
            (_, Some(at)) => {
                let known = self
                    .image
                    .constant(at, size)
                    .or_else(|| self.handles.get(&at).copied());
                known.map_or_else(|| Value::named(at), Value::number)
            }
            _ => address.derive(ZERO, M::Mov as u32),
        };
        value.part(0, size)
    }

    pub fn store(&mut self, state: &mut State, address: Value, size: usize, value: Value) {
        let value = value.part(0, size);
        let kernel = value.get().filter(|address| self.kernels.contains(address));
        match address {
            Value::Stack(_) => {
                if let Some(kernel) = kernel.filter(|_| !self.is_in_overload) {
                    self.stacked.insert(kernel);
                    self.used.remove(&kernel);
                }
            }
            _ if address
                .get()
                .is_some_and(|at| self.image.stub_variables.binary_search(&at).is_ok()) => {}
            _ => self.lose(value),
        }
        if let Value::Stack(offset) = address {
            if matches!(state.registers[RSP], Value::Stack(top) if offset < top + 128) {
                state.outgoing = Span::union(state.outgoing, value.span());
            }
            state.stack.store(offset, size, value);
        } else {
            state.stack.expose(value.span());
            overwrite(state, address, None);
        }
    }

    /// `memset`, for a length in bytes.
    pub fn fill(&mut self, state: &mut State, to: Value, value: Value, length: Option<u64>) {
        match (to, value, length) {
            (Value::Stack(_), ZERO, Some(length @ ..=128)) => {
                for (at, size) in words(length) {
                    self.store(state, to.offset(at), size, ZERO);
                }
            }
            _ => {
                self.lose(value);
                state.stack.expose(value.span());
                overwrite(state, to, length);
            }
        }
    }

    /// `memmove`.
    pub fn copy(&mut self, state: &mut State, to: Value, from: Value, length: Option<u64>) {
        self.device.copy(to, from);
        if let (Value::Stack(_), Some(length @ ..=128)) = (to, length) {
            let read = |(at, size)| (at, size, self.load(state, from.offset(at), size));
            for (at, size, value) in words(length).map(read).collect::<Vec<_>>() {
                self.store(state, to.offset(at), size, value);
            }
        } else {
            let pointers = self.load(state, Value::within(from.span()), 8);
            state.stack.expose(pointers.span());
            overwrite(state, to, length);
        }
    }

    /// An operand of up to 8 bytes, or the low half of a wider one.
    pub fn read(&self, state: &State, instruction: &Instruction, operand: u32) -> Value {
        match instruction.op_kind(operand) {
            OpKind::Register => register(state, instruction.op_register(operand)),
            OpKind::Memory => {
                self.device.read(|bytes| {
                    let mut earlier = *instruction;
                    earlier.set_memory_displacement64(
                        instruction.memory_displacement64().wrapping_sub(bytes),
                    );
                    address(state, &earlier)
                });
                self.load(
                    state,
                    address(state, instruction),
                    size(instruction, operand).min(8),
                )
            }
            _ => instruction
                .try_immediate(operand)
                .map_or(UNKNOWN, Value::number),
        }
    }

    pub fn read_wide(&self, state: &State, instruction: &Instruction, operand: u32) -> [Value; 2] {
        let high = match slot(instruction.op_register(operand)) {
            _ if size(instruction, operand) != 16 => ZERO,
            Some((index, _)) => state.registers[index + 1],
            None => self.load(state, address(state, instruction).offset(8), 8),
        };
        [self.read(state, instruction, operand), high]
    }

    /// Sets the first operand.
    pub fn write(&mut self, state: &mut State, instruction: &Instruction, value: Value) {
        if !self.stacked.is_empty()
            && instruction.op1_kind() == OpKind::Memory
            && matches!(address(state, instruction), Value::Stack(_))
        {
            self.used.extend(
                value
                    .get()
                    .filter(|kernel| self.stacked.contains(kernel) && !self.is_in_overload),
            );
        }
        self.write_wide(state, instruction, [value, ZERO]);
    }

    pub fn write_wide(&mut self, state: &mut State, instruction: &Instruction, value: [Value; 2]) {
        let size = size(instruction, 0);
        if instruction.op0_kind() == OpKind::Memory {
            let address = address(state, instruction);
            self.store(state, address, size.min(8), value[0]);
            if size == 16 {
                self.store(state, address.offset(8), 8, value[1]);
            }
        } else if let Some((index, start)) = slot(instruction.op0_register()) {
            match size {
                16 => state.registers[index..index + 2].copy_from_slice(&value),
                4 => state.registers[index] = value[0].part(0, 4),
                _ => state.registers[index] = state.registers[index].with(start, size, value[0]),
            }
        }
    }
}

/// The offset and size of each word in this many bytes.
fn words(length: u64) -> impl Iterator<Item = (i64, usize)> {
    let word = move |at: u64| (at as i64, (length - at).min(8) as usize);
    (0..length).step_by(8).map(word)
}

/// Unknown bytes are written at an address.
pub fn overwrite(state: &mut State, address: Value, length: Option<u64>) {
    match (address, length) {
        (Value::Stack(offset), Some(length @ ..0x1000_0000)) => {
            state.stack.forget(offset..offset + length as i32);
        }
        _ if address.get().is_some() => {}
        _ => {
            if let Some(span) = address.span() {
                state.stack.forget(state.stack.extent(span));
            }
            if !matches!(address, Value::Stack(_)) {
                state.stack.forget_exposed();
            }
        }
    }
}
