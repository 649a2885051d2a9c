//! What a rule found about one kernel, and what might mend it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Level, Standing, Text};

/// The rules, worst first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    NoBaseline,
    Launch,
    Spills,
    Occupancy,
    Budget,
    UnmeasuredSpills,
    MissingKernel,
    CompilerNote,
    Stack,
    SharedMemory,
    Registers,
    NewKernel,
    Toolchain,
    Improved,
    Renamed,
}

impl Rule {
    /// Every rule with its name, in the order of the variants.
    pub const ALL: [(Self, &str); 15] = [
        (Self::NoBaseline, "no-baseline"),
        (Self::Launch, "launch"),
        (Self::Spills, "spills"),
        (Self::Occupancy, "occupancy"),
        (Self::Budget, "budget"),
        (Self::UnmeasuredSpills, "unmeasured-spills"),
        (Self::MissingKernel, "missing-kernel"),
        (Self::CompilerNote, "compiler-note"),
        (Self::Stack, "stack"),
        (Self::SharedMemory, "shared-memory"),
        (Self::Registers, "registers"),
        (Self::NewKernel, "new-kernel"),
        (Self::Toolchain, "toolchain"),
        (Self::Improved, "improved"),
        (Self::Renamed, "renamed"),
    ];

    pub fn as_str(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One rule's result for one kernel on one architecture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Rule,
    pub level: Level,
    /// The kernel's name; `(toolchain)`, `(libraries)` or `(baseline)` for the rules about a whole run.
    pub name: Text,
    pub symbol: Option<Text>,
    pub arch: Option<Text>,
    /// `None` for a new kernel.
    pub before: Option<Standing>,
    /// `None` for a missing kernel.
    pub after: Option<Standing>,
    /// Plain text: what changed and what that costs. It repeats neither name nor architecture.
    pub message: String,
    pub location: Option<Location>,
    /// Best first.
    pub fixes: Vec<Fix>,
    /// Plain text on what to do where `fixes` does not say it all.
    pub advice: Option<String>,
    /// The baseline's name for a kernel that was renamed.
    pub previous_name: Option<Text>,
    /// The line of a policy file that set the level.
    pub policy: Option<Location>,
    /// For an error: an item for the policy's `kernels` list that would waive it, as one line.
    pub waiver: Option<String>,
    /// Until the baseline is updated, something goes ungated: a new kernel, or a gain.
    #[serde(default)]
    pub stale: bool,
    /// A library kernel that changed along with its library's version. Reports count these.
    #[serde(default)]
    pub library_churn: bool,
}

impl Finding {
    /// What makes it the same finding in another report.
    pub fn key(&self) -> (Rule, Text, Option<Text>) {
        (self.rule, self.name.clone(), self.arch.clone())
    }

    pub fn new(rule: Rule, level: Level, name: Text, message: String) -> Self {
        Self {
            rule,
            level,
            name,
            symbol: None,
            arch: None,
            before: None,
            after: None,
            message,
            location: None,
            fixes: Vec::new(),
            advice: None,
            previous_name: None,
            policy: None,
            waiver: None,
            stale: false,
            library_churn: false,
        }
    }
}

/// A place in the repository.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    /// From the repository's root, with forward slashes.
    pub path: String,
    /// Counted from 1; `None` where only the file is known.
    pub line: Option<u32>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixKind {
    Maxrregcount,
    Maxnreg,
    LaunchBounds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FixStatus {
    Verified,
    Untried,
    Rejected,
}

impl FixStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Untried => "untried",
            Self::Rejected => "rejected",
        }
    }
}

/// A change that might remove a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fix {
    pub kind: FixKind,
    /// Registers, or for `launch-bounds` the minimum blocks.
    pub value: u32,
    /// The flag or attribute in the compiler's own spelling.
    pub text: String,
    pub status: FixStatus,
    /// What the kernel measured with this fix.
    pub result: Option<Standing>,
    /// Plain text: what the trial showed, or why there was none and what to beware of.
    pub note: Option<String>,
    /// For a source edit: a unified diff, with paths from the repository's root.
    pub patch: Option<String>,
    /// For a source edit: the lines that it replaces.
    pub edit: Option<SourceEdit>,
    /// For a flag: the line to paste into the CMake or Make file.
    pub build_line: Option<String>,
}

/// Whole lines of one file, replaced.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceEdit {
    /// From the repository's root, with forward slashes.
    pub path: String,
    /// The first line replaced, counted from 1.
    pub line: u32,
    /// The lines as they are, without the last line's end.
    pub old: String,
    pub new: String,
}
