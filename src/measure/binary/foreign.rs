//! How to tell GPU code that cannot be measured, so that it is not taken for none.

use object::elf;

use super::window::u16_at;

pub const AMD: &str = "AMD GPU code";
pub const LLVM: &str = "an LLVM offload image of an unknown kind (.llvm.offloading)";
const BUNDLE: &str = "a clang offload bundle, as HIP makes";

/// What a file that starts so holds.
pub fn of_file(head: &[u8]) -> Option<&'static str> {
    let is_amd = u16_at(head, 18).is_ok_and(|machine| machine == elf::EM_AMDGPU.0);
    match head {
        [0x7f, b'E', b'L', b'F', ..] if is_amd => Some(AMD),

        [b'C', b'C', b'O', b'B', _, 0, ..] => Some(BUNDLE),
        _ => head
            .starts_with(b"__CLANG_OFFLOAD_BUNDLE__")
            .then_some(BUNDLE),
    }
}

/// What a host file's section of this name holds. PE cuts a name to eight bytes.
pub fn of_section(name: &[u8]) -> Option<&'static str> {
    match name {
        b".hip_fatbin" | b".hip_fat" => Some("HIP code (.hip_fatbin)"),

        _ => name
            .starts_with(b"__CLANG_OFFLOAD_BUNDLE__")
            .then_some(BUNDLE),
    }
}
