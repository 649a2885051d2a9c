//! What each instruction does. One that is not modelled makes all that it writes unknown.

use iced_x86::{Instruction, Mnemonic as M, OpAccess, OpKind, Register};

use super::arithmetic::{arithmetic, extend};
use super::branches::Flags;
use super::machine::{Machine, address, overwrite, size, slot};
use super::state::{RAX, RBP, RCX, RDI, RDX, RSI, RSP, State, XMM};
use super::value::{Span, UNKNOWN, Value, ZERO, sign_extend};

/// The room given to an array whose size is not known until run time.
const DYNAMIC_ARRAY: i64 = 1 << 18;

/// Whether each register operand is a general register, or an SSE register that is kept.
fn is_plain(instruction: &Instruction) -> bool {
    let kept = |register: Register| register.size() <= 16 && slot(register).is_some();
    instruction.op_mask() == Register::None
        && !instruction.is_broadcast()
        && (0..instruction.op_count()).all(|operand| {
            instruction.op_kind(operand) != OpKind::Register
                || kept(instruction.op_register(operand))
        })
}

/// Whether an operand and the next are the same register.
fn is_self(instruction: &Instruction, operand: u32) -> bool {
    instruction.op_kind(operand) == OpKind::Register
        && instruction.op_register(operand) == instruction.op_register(operand + 1)
}

fn compared(left: Value, right: Value, size: usize, ordered: bool) -> Option<Flags> {
    Some(Flags {
        left,
        right,
        size,
        ordered,
    })
}

impl Machine<'_> {
    /// Runs an instruction that neither jumps nor depends on the flags.
    pub fn step(&mut self, state: &mut State, instruction: &Instruction) {
        let modelled = is_plain(instruction)
            && (self
                .integer(state, instruction)
                .or_else(|| self.vector(state, instruction)))
            .is_some();
        if !modelled {
            self.unmodelled(state, instruction);
        }
    }

    fn integer(&mut self, state: &mut State, instruction: &Instruction) -> Option<()> {
        let width = size(instruction, 0);
        let read = |operand| self.read(state, instruction, operand).part(0, width.min(8));
        let (top, frame) = (state.registers[RSP], state.registers[RBP]);
        match instruction.mnemonic() {
            M::Nop | M::Endbr64 | M::Vzeroupper => {}
            M::Mov | M::Movzx => self.write(state, instruction, read(1)),
            M::Movsx | M::Movsxd => {
                self.write(state, instruction, extend(read(1), size(instruction, 1)));
            }
            M::Cdqe => state.registers[RAX] = extend(state.registers[RAX].part(0, 4), 4),
            M::Lea => self.write(state, instruction, address(state, instruction)),
            M::Push if width == 8 => {
                let value = read(0);
                state.registers[RSP] = top.offset(-8);
                self.store(state, top.offset(-8), 8, value);
            }
            M::Pop if width == 8 => {
                state.registers[RSP] = top.offset(8);
                self.write(state, instruction, self.load(state, top, 8));
            }
            M::Leave => {
                state.registers[RSP] = frame.offset(8);
                state.registers[RBP] = self.load(state, frame, 8);
            }
            M::Cmp => state.flags = compared(read(0), read(1), width, true),
            M::Test if is_self(instruction, 0) => {
                state.flags = compared(read(0), ZERO, width, true)
            }
            M::Test => {
                let both = arithmetic(M::And, read(0), read(1), width).part(0, width);
                state.flags = compared(both, ZERO, width, true);
            }
            M::Cdq | M::Cqo => {
                let size = if instruction.mnemonic() == M::Cdq {
                    4
                } else {
                    8
                };
                let sign = Value::number(63);
                let number = state.registers[RAX].part(0, size);
                state.registers[RDX] = arithmetic(M::Sar, number, sign, size).part(0, size);
            }
            M::Div | M::Idiv if width >= 4 => {
                let [low, high] = [RAX, RDX].map(|index| state.registers[index].part(0, width));
                let positive = |value: Value| value.get().filter(|&n| sign_extend(n, width) >= 0);
                let (a, b) = (positive(low)?, positive(read(0))?);
                let quotient = a.checked_div(b).filter(|_| high == ZERO)?;
                state.registers[RAX] = Value::number(quotient);
                state.registers[RDX] = Value::number(a % b);
                state.flags = None;
            }
            M::Stosb | M::Stosd | M::Stosq | M::Movsb | M::Movsd | M::Movsq
                if instruction.is_string_instruction() =>
            {
                self.string(state, instruction);
            }
            _ => return self.calculate(state, instruction),
        }
        Some(())
    }

    fn calculate(&mut self, state: &mut State, instruction: &Instruction) -> Option<()> {
        let width = size(instruction, 0).min(8);
        let read = |operand| self.read(state, instruction, operand).part(0, width);
        let operands = instruction.op_count();
        let (operation, a, b) = match instruction.mnemonic() {
            M::Xor | M::Sub if is_self(instruction, 0) => (M::And, ZERO, ZERO),
            M::Inc => (M::Add, read(0), Value::number(1)),
            M::Dec => (M::Add, read(0), Value::number(u64::MAX)),
            M::Neg => (M::Sub, ZERO, read(0)),
            M::Not => (M::Xor, read(0), Value::number(u64::MAX)),
            M::Bts if instruction.op0_kind() == OpKind::Register && width >= 4 => {
                (M::Bts, read(0), read(1))
            }
            m
            @ (M::Add | M::Sub | M::And | M::Or | M::Xor | M::Shl | M::Shr | M::Sar | M::Imul)
                if operands > 1 =>
            {
                (m, read(operands - 2), read(operands - 1))
            }
            _ => return None,
        };
        let mut result = arithmetic(operation, a, b, width).part(0, width);
        if instruction.op0_register() == Register::RSP && matches!(result, Value::Within(_)) {
            result = a.offset(-DYNAMIC_ARRAY);
        }
        state.flags = match operation {
            _ if instruction.mnemonic() == M::Not => state.flags,
            M::Sub => compared(a, b, width, true),
            M::And | M::Or | M::Xor => compared(result, ZERO, width, true),
            M::Add => compared(result, ZERO, width, false),
            _ => None,
        };
        self.write(state, instruction, result);
        Some(())
    }

    /// `stos` and `movs`, which the ABI has run upwards.
    fn string(&mut self, state: &mut State, instruction: &Instruction) {
        let element = instruction.memory_size().size();
        let mut count = Some(1);
        if instruction.has_rep_prefix() {
            count = std::mem::replace(&mut state.registers[RCX], ZERO).get();
        }
        let length = count.and_then(|count| count.checked_mul(element as u64));
        let step = length.map_or(UNKNOWN, Value::number);
        let [to, from, value] = [RDI, RSI, RAX].map(|index| state.registers[index]);
        if instruction.op1_kind() == OpKind::Register {
            self.fill(state, to, value.part(0, element), length);
        } else {
            self.copy(state, to, from, length);
            state.registers[RSI] = from.add(step);
        }
        state.registers[RDI] = to.add(step);
    }

    /// The SSE moves and shuffles with which compilers fill structures.
    fn vector(&mut self, state: &mut State, instruction: &Instruction) -> Option<()> {
        let last = instruction.op_count().checked_sub(1)?;
        let read = |back: u32| self.read_wide(state, instruction, last.saturating_sub(back));
        let stores = instruction.op0_kind() == OpKind::Memory;
        let value = match instruction.mnemonic() {
            M::Movaps | M::Movups | M::Movapd | M::Movupd | M::Movdqa | M::Movdqu => read(0),
            M::Vmovaps | M::Vmovups | M::Vmovdqa | M::Vmovdqu | M::Vmovdqa64 => read(0),
            M::Movq | M::Vmovq => [read(0)[0], ZERO],
            M::Movd | M::Vmovd => [read(0)[0].part(0, 4), ZERO],
            M::Movsd | M::Movss if stores || instruction.op1_kind() == OpKind::Memory => read(0),
            M::Movlps | M::Vmovlps if stores => read(0),
            M::Movhps | M::Vmovhps if stores => [read(0)[1], ZERO],
            M::Movhps | M::Vmovhps | M::Movlhps | M::Vmovlhps | M::Punpcklqdq | M::Vpunpcklqdq => {
                [read(1)[0], read(0)[0]]
            }
            M::Pshufd | M::Vpshufd => {
                let (from, order) = (read(1), usize::from(instruction.immediate8()));
                let pick = |index: usize| {
                    let at = order >> (2 * index) & 3;
                    from[at / 2].part(4 * (at % 2), 4)
                };
                if from.iter().any(|half| half.span().is_some()) {
                    return None;
                }
                [pick(0).with(4, 4, pick(1)), pick(2).with(4, 4, pick(3))]
            }
            M::Pinsrq | M::Vpinsrq if instruction.immediate8() & 1 == 1 => [read(2)[0], read(1)[0]],
            M::Punpckldq | M::Vpunpckldq => {
                let (a, b) = (read(1)[0], read(0)[0]);
                [a.with(4, 4, b), a.part(4, 4).with(4, 4, b.part(4, 4))]
            }
            M::Pxor | M::Xorps | M::Vpxor | M::Vxorps if is_self(instruction, last - 1) => {
                [ZERO; 2]
            }
            _ => return None,
        };
        self.write_wide(state, instruction, value);
        Some(())
    }

    fn unmodelled(&mut self, state: &mut State, instruction: &Instruction) {
        let reads = |access| access != OpAccess::Write && access != OpAccess::CondWrite;
        let writes = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead);
        let explicit =
            (0..instruction.op_count()).any(|i| instruction.op_kind(i) == OpKind::Memory);
        let place = if explicit {
            address(state, instruction)
        } else {
            UNKNOWN
        };
        let length = instruction.memory_size().size();
        let info = self.info.info(instruction);
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for used in info.used_registers() {
            let register = used.register();
            // Empty for a register that is not kept.
            let indices = slot(register).map_or(0..0, |(index, _)| {
                index..index + 1 + usize::from(index >= XMM)
            });
            let addresses = [instruction.memory_base(), instruction.memory_index()];
            if used.access() != OpAccess::Write && !addresses.contains(&register) {
                inputs.extend_from_slice(&state.registers[indices.clone()]);
            }
            if writes(used.access()) {
                outputs.push((indices, register.is_gpr32()));
            }
        }
        let memory = || info.used_memory().iter().map(|used| used.access());
        let (loads, stores) = (memory().any(reads), memory().any(writes));
        if loads && length >= 8 && place.span().is_some() {
            inputs.extend(
                (0..length as i64)
                    .step_by(8)
                    .map(|at| self.load(state, place.offset(at), 8)),
            );
        }
        let pointers = inputs
            .iter()
            .map(|input| input.span())
            .fold(None, Span::union);
        inputs.into_iter().for_each(|input| self.lose(input));
        if stores || outputs.iter().any(|output| output.0.is_empty()) {
            state.stack.expose(pointers);
        }
        if stores {
            overwrite(
                state,
                place,
                Some(length as u64).filter(|&length| length > 0),
            );
        }
        let result = Value::within(pointers);
        for (indices, narrow) in outputs {
            state.registers[indices].fill(if narrow { result.part(0, 4) } else { result });
        }
        if instruction.rflags_modified() != 0 {
            state.flags = None;
        }
    }
}
