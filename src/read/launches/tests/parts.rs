//! The rules that recorded code does not reach.

use iced_x86::{ConditionCode, Decoder};

use super::super::branches::{Flags, Path};
use super::super::image::Image;
use super::super::machine::Machine;
use super::super::noreturn::Evidence;
use super::super::stack::Stack;
use super::super::state::{RAX, State};
use super::super::value::Value;

/// The number in `rax` after some instructions.
fn result(code: &[&[u8]]) -> Option<u64> {
    let (image, mut state) = (Image::default(), State::new());
    let mut machine = Machine::new(&image);
    for instruction in Decoder::new(64, &code.concat(), 0) {
        machine.step(&mut state, &instruction);
    }
    state.registers[RAX].get()
}

#[test]
fn a_store_with_an_unknown_index_reaches_upwards_unless_the_index_is_negative() {
    let store = b"\x48\xc7\x44\x24\xe0\x00\x01\x00\x00"; // mov qword [rsp-32], 256
    let below = b"\x89\x74\xbc\xc0"; // mov [rsp+rdi*4-64], esi
    let above = b"\x89\x74\xbc\xf0"; // mov [rsp+rdi*4-16], esi
    let load = b"\x48\x8b\x44\x24\xe0"; // mov rax, [rsp-32]
    assert_eq!(result(&[store, above, load]), Some(256));
    assert_eq!(result(&[store, below, load]), None);
    let negate = b"\x48\xf7\xdf"; // neg rdi
    assert_eq!(result(&[store, negate, above, load]), None);
}

#[test]
fn an_instruction_without_a_model_forgets_what_it_writes() {
    let set = b"\xb8\x80\x00\x00\x00"; // mov eax, 128
    assert_eq!(result(&[set, b"\x0f\xc9"]), Some(128)); // bswap ecx
    assert_eq!(result(&[set, b"\x0f\xc8"]), None); // bswap eax
}

#[test]
fn a_kept_pointer_reaches_the_next_variable_and_a_passed_one_the_end_of_the_frame() {
    let mut stack = Stack::default();
    let fill = |stack: &mut Stack| [-56, -32].map(|at| stack.store(at, 8, Value::number(256)));
    let known = |stack: &Stack| [-56, -32].map(|at| stack.load(at, 8).get().is_some());
    stack.note_variable(Value::Stack(-40));
    fill(&mut stack);
    stack.expose(Value::Stack(-64).span());
    stack.after_call();
    assert_eq!(known(&stack), [false, false]);
    fill(&mut stack);
    stack.after_call();
    assert_eq!(known(&stack), [false, true]);
}

#[test]
fn contradicting_bounds_make_a_path_doubtful() {
    let doubtful = |tests: &[(ConditionCode, u64)]| {
        let mut path = Path::default();
        for &(condition, bound) in tests {
            let (left, right) = (Value::named("n").part(0, 4), Value::number(bound));
            path.assume(
                &Flags {
                    left,
                    right,
                    size: 4,
                    ordered: true,
                },
                condition,
                true,
            );
        }
        path.doubtful
    };
    use ConditionCode::{g, l, ne};
    assert!(!doubtful(&[(g, 3), (l, 5)]));
    assert!(doubtful(&[(g, 3), (l, 5), (ne, 4)]));
    assert!(doubtful(&[(g, 9), (l, 2)]));
}

#[test]
fn an_import_does_not_return_if_only_jumps_lead_past_it_and_into_an_abort() {
    const IMPORT: u64 = 0x40;
    const ABORT: u64 = 0x50;
    let never_returns = |first: &[u8]| {
        // At 2, a call of the import; at 7, a call of `abort`.
        let code = [first, b"\xe8\x39\x00\x00\x00\xe8\x44\x00\x00\x00"].concat();
        let mut evidence = Evidence::default();
        for instruction in Decoder::new(64, &code, 0) {
            let target = instruction.near_branch_target();
            evidence.see(&instruction, Some(target), target == IMPORT);
        }
        evidence.end_function();
        evidence
            .conclude(|callee| callee == ABORT)
            .contains(&IMPORT)
    };
    assert!(never_returns(b"\x74\x05")); // je 7
    assert!(!never_returns(b"\x31\xc0")); // xor eax, eax
}
