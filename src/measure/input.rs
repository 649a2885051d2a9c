//! What kind of input a file is, by its first bytes, and what to say of one that gives nothing.

use crate::model::{Code, Diagnostic};
use crate::read::{binary, saved};

/// How many of an input's first bytes tell its kind.
pub const HEAD_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    Binary,
    Baseline,
    Measurement,
    Log,
}

impl InputKind {
    pub fn of(head: &[u8]) -> Self {
        if binary::is_binary(head) {
            return Self::Binary;
        }
        let text = crate::util::files::decode(head, head.len()).unwrap_or_default();
        if saved::looks_like(&text) {
            Self::Measurement
        } else if crate::config::baseline::looks_like(&text) {
            Self::Baseline
        } else {
            Self::Log
        }
    }
}

/// Explains why an input is not a log, where its first bytes show that.
pub fn not_a_log(head: &[u8], label: &str) -> Option<Diagnostic> {
    const PACKED: [(&[u8], &str); 5] = [
        (b"\xfd7zXZ\0", "xz"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"BZh", "bzip2"),
        (b"\x04\x22\x4d\x18", "lz4"),
        (b"7z\xbc\xaf", "7-Zip"),
    ];
    let has = |text: &str| memchr::memmem::find(head, text.as_bytes()).is_some();
    let cause = match PACKED.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some((_, packer)) => format!("it is compressed with {packer}, and only gzip is read. Unpack it first"),
        None if has("Resource usage:") && has("REG:") => "it is the output of cuobjdump, which has no spills or launch bounds. Give the binary itself".to_owned(),
        None if has("\n.target sm_") => return Some(super::built::ptx_only(label)),
        None => return None,
    };
    Some(Code::EmptyInput.says(format!("{label} gave no figures: {cause}.")))
}

pub fn empty_log(label: &str) -> Diagnostic {
    Code::EmptyInput.says_mildly(format!(
        "{label} gave no figures: it has no line from ptxas. Build with -Xptxas -v and save standard \
         error too, or leave the file out."
    ))
}

pub fn host_only(label: &str) -> Diagnostic {
    Code::HostOnly.says_mildly(format!(
        "{label} holds no machine code for a GPU. If it should, build it again; if not, leave it out, or give the \
         folder that holds both it and the GPU code."
    ))
}
