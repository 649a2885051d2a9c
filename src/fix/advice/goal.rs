//! What a fix aims at, and one value that might reach it.

use crate::model::{Fix, FixKind, FixStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// At most this many registers, or failing that the second count.
    Tighten(u32, Option<u32>),
    /// Room for this many, or failing that for the second count.
    Loosen(u32, Option<u32>),
    /// Fewer spills, for a kernel that can have no more registers.
    AtLimit,
}

impl Goal {
    /// How many counts a goal can name.
    pub const ATTEMPTS: usize = 2;

    pub fn registers(self, attempt: usize) -> Option<u32> {
        match (self, attempt) {
            (Self::Tighten(count, _) | Self::Loosen(count, _), 0) => Some(count),
            (Self::Tighten(_, count) | Self::Loosen(_, count), 1) => count,
            _ => None,
        }
    }

    pub fn loosens(self) -> bool {
        !matches!(self, Self::Tighten(..))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Candidate {
    pub kind: FixKind,
    /// The same as [`Fix::value`].
    pub value: u32,
}

impl Candidate {
    pub fn untried(self, text: String, note: String) -> Fix {
        Fix {
            kind: self.kind,
            value: self.value,
            text,
            status: FixStatus::Untried,
            recommended: false,
            result: None,
            time_ratio: None,
            note: Some(note),
            patch: None,
            edit: None,
            build_line: None,
        }
    }
}
