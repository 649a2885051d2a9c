//! What a file's name says where its first bytes are not those of a binary.

use crate::gpu::file_type::FileType;

/// Objects that are whole but hold no fat binary for us: LLVM bitcode bare and wrapped, Mach-O
/// thin and fat, WebAssembly, XCOFF, and COFF for i386 or with MSVC's anonymous header.
const OTHER_OBJECTS: [&[u8]; 9] = [
    b"BC\xc0\xde",
    b"\xde\xc0\x17\x0b",
    b"\xcf\xfa\xed\xfe",
    b"\xca\xfe\xba\xbe",
    b"\0asm",
    b"\x01\xdf",
    b"\x01\xf7",
    b"\x4c\x01",
    b"\0\0\xff\xff",
];

/// For a file in a folder or a bundle whose first bytes are of no known format: whether its name says that it should be
/// a binary.
pub fn is_damaged(name: &str, head: &[u8]) -> bool {
    let is_other_object = OTHER_OBJECTS.iter().any(|magic| head.starts_with(magic));
    let is_printable = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    let is_text = head.len() >= 8 && head.iter().all(is_printable);
    match FileType::of(name) {
        Some(FileType::DeviceCode | FileType::Wheel) => true,
        Some(FileType::Object) => !is_other_object,
        kind => kind.is_some_and(FileType::is_binary) && !is_other_object && !is_text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_no_tool_writes_under_that_name_is_damaged() {
        for (name, head, damaged) in [
            ("k.o", &b"XELF\x02\x01\x01\0\0"[..], true),
            ("libk.so.1.2", &[0; 64], true),
            ("libk.a", b"!<ar", true),
            ("k.cubin", b"plain text here", true),
            ("k.o", b"BC\xc0\xde\x35\x14\0\0", false),
            ("libm.so", b"GROUP ( libm.so.6 )\n", false),
            ("weights.bin.1", &[0; 64], false),
            ("a", b"", false),
        ] {
            assert_eq!(is_damaged(name, head), damaged, "{name}");
        }
    }
}
