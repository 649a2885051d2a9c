//! Remarks about a run as a whole.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much something matters. The order is worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warning,
    Notice,
    Off,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Notice => "notice",
            Self::Off => "off",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Something about the run and not about one kernel.
///
/// One at level `error` means that the measurement cannot be trusted: exit 4, or exit 3 for
/// [`Diagnostic::BUILD_FAILED`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// Stable and in kebab case, such as `tangled-output`.
    pub code: String,
    pub level: Level,
    /// Plain text: the cause, then what to do.
    pub message: String,
}

impl Diagnostic {
    pub const BUILD_FAILED: &str = "build-failed";
    /// A job of the matrix left no artifact.
    pub const NEVER_REPORTED: &str = "never-reported";

    pub fn new(level: Level, code: &str, message: impl Into<String>) -> Self {
        Self {
            code: code.to_owned(),
            level,
            message: message.into(),
        }
    }

    pub fn error(code: &str, message: impl Into<String>) -> Self {
        Self::new(Level::Error, code, message)
    }

    pub fn warning(code: &str, message: impl Into<String>) -> Self {
        Self::new(Level::Warning, code, message)
    }

    pub fn notice(code: &str, message: impl Into<String>) -> Self {
        Self::new(Level::Notice, code, message)
    }
}
