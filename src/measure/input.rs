//! What kind of input a file is, by its first bytes.

use super::{binary, saved};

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
