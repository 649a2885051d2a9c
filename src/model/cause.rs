//! What made a kernel worse.

use serde::{Deserialize, Serialize};

use super::Figures;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CauseKind {
    Edit,
    Flag,
    Toolchain,
}

/// Its fields are JSON's keys, which later releases must keep.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub kind: CauseKind,
    /// Such as `box.cuh:41-44`. Findings of one cause have the same.
    pub name: String,
    /// What was compiled, and what that gave.
    pub text: String,
    /// The figures without it.
    pub result: Option<Figures>,
    /// The first of `edits`.
    #[serde(flatten)]
    pub lines: Option<Lines>,
    /// Where several were taken back together: all of them, the likeliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Lines>,
}

/// The first and the last changed line of the new file. A deletion has the line that follows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lines {
    /// From the repository's root, with forward slashes.
    pub path: String,
    pub line: u32,
    pub end_line: u32,
}

impl Cause {
    /// The text, for a place below its name.
    pub fn brief(&self) -> String {
        self.text.replacen(&self.name, "that", 1)
    }
}

impl std::fmt::Display for Lines {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.path, self.line)?;
        if self.end_line > self.line {
            write!(f, "-{}", self.end_line)
        } else {
            Ok(())
        }
    }
}
