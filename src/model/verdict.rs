//! How a run ends.

use serde::{Deserialize, Serialize};

use super::{Code, Diagnostic, Level};

/// The order is best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Fail,
    Unmeasured,
    BuildFailed,
}

impl Verdict {
    /// The verdict that these diagnostics force, if any.
    pub fn from_diagnostics(diagnostics: &[Diagnostic]) -> Option<Self> {
        let errors = diagnostics.iter().filter(|d| d.level == Level::Error);
        errors
            .map(|d| {
                if d.is(Code::BuildFailed) {
                    Self::BuildFailed
                } else {
                    Self::Unmeasured
                }
            })
            .max()
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Unmeasured => "unmeasured",
            Self::BuildFailed => "build-failed",
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Fail => 1,
            Self::BuildFailed => 3,
            Self::Unmeasured => 4,
        }
    }
}
