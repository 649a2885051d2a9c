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

/// At most `most` names for a message: `a, b and 3 more`.
pub fn some_of(names: impl ExactSizeIterator<Item = impl fmt::Display>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let shown = Vec::from_iter(names.take(most).map(|name| name.to_string())).join(", ");
    match more {
        0 => shown,
        _ => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_past_the_limit_are_counted() {
        let lists = [0, 2, 5].map(|count| super::some_of(0..count, 2));
        assert_eq!(lists, ["", "0, 1", "0, 1 and 3 more"]);
    }
}
