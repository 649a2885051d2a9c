//! Where in the source a function spills, or uses a local array.

use serde::{Deserialize, Serialize};

use super::Text;

/// A file as the compiler spelled it, and a line.
pub type SourceLine = (Text, u32);

/// The spills that one line causes through one chain of inlined calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spill {
    /// The line, then the call that it was inlined at, and so on outwards.
    pub lines: Vec<SourceLine>,
    pub loop_depth: u32,
    /// Bytes.
    pub stores: u32,
    pub loads: u32,
    pub indexed: bool,
}

/// A line of the project that spills.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpillSite {
    /// From the repository's root, with forward slashes.
    pub path: String,
    pub line: u32,
    /// How many loops of the machine code are around it. An unrolled loop is none.
    pub loop_depth: u32,
    /// Bytes.
    pub stores: u32,
    pub loads: u32,
    /// It uses a local array at an index known only at run time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub indexed: bool,
    /// The line's text. Never stored.
    #[serde(skip)]
    pub excerpt: String,
}
