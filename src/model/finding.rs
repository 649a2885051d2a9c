//! What a rule found about one kernel.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Cause, Compiler, Evidence, Fix, Kind, Launch, Level, Lines, Ratio, Rule, SpillSite, Standing,
    Text,
};

/// The name of the finding about flags.
pub const FLAGS: &str = "(flags)";

/// One rule's result for one kernel on one architecture. Its fields are JSON's keys, which later releases must keep.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: Rule,
    pub level: Level,
    /// The kernel's name; `(toolchain)`, `(flags)`, `(libraries)` or `(baseline)` for the rules about a whole run.
    pub name: Text,
    #[serde(skip)]
    pub kind: Kind,
    #[serde(skip)]
    pub producer: Option<Arc<Compiler>>,
    #[serde(skip)]
    pub unit: Option<Arc<super::Unit>>,
    #[serde(skip)]
    pub defined_in: Vec<Text>,
    pub symbol: Option<Text>,
    pub arch: Option<Text>,
    /// `None` for a new kernel.
    pub before: Option<Standing>,
    /// `None` for a missing kernel.
    pub after: Option<Standing>,
    #[serde(skip)]
    pub evidence: Evidence,
    /// The evidence in words, which is all that JSON has of it, and is required there. Only `report/json` sets it.
    #[serde(deserialize_with = "Option::deserialize")]
    pub message: Option<String>,
    pub location: Option<Location>,
    /// The launch that it was judged at, and for one that cannot start, where that is written.
    #[serde(skip)]
    pub launch: Option<Box<Launch>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_location: Option<Location>,
    /// New time over old, where that settled it.
    pub time_ratio: Option<Ratio>,
    /// For an error, where a compile showed it.
    #[serde(default)]
    pub cause: Option<Cause>,
    /// The lines that spill, or that use a local array.
    #[serde(default)]
    pub spill_sites: Vec<SpillSite>,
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
    /// A library kernel that changed along with its library's version.
    #[serde(default)]
    pub library_churn: bool,
    /// JSON's copy of `evidence.is_inherited`. Only `report/json` sets it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    /// The sources whose kernel of this name has a loss that the parent has too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited_in: Vec<Text>,
    /// Where the parent's baseline already has these figures: the `accepted` count that accepts them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_count: Option<u32>,
}

impl Finding {
    /// Whether a comparison found it, and the policy makes it an error.
    pub fn is_loss(&self) -> bool {
        self.level == Level::Error && !self.rule.is_absolute()
    }

    /// Whether reports only count it instead of listing it. A new library version changes many kernels at once, and
    /// an inherited finding is not this change's.
    pub fn is_only_counted(&self) -> bool {
        self.evidence.is_inherited || (self.library_churn && !self.rule.outlasts_library_change())
    }

    /// Accepting it would leave a kernel that cannot start.
    pub fn is_failed_launch(&self) -> bool {
        self.rule == Rule::Launch && self.level == Level::Error
    }

    /// Whether it is left to mend or to accept.
    pub fn is_open(&self) -> bool {
        self.stale || self.level <= Level::Warning
    }

    pub fn has_recommended_fix(&self) -> bool {
        self.fixes.iter().any(|fix| fix.recommended)
    }

    /// What makes it the same finding in another report.
    pub fn key(&self) -> (Rule, Text, Option<Text>) {
        (self.rule, self.name.clone(), self.arch.clone())
    }

    /// Its kernel and architecture.
    pub fn subject(&self) -> (Text, Option<Text>) {
        (self.name.clone(), self.arch.clone())
    }

    pub fn new(rule: Rule, level: Level, name: Text, evidence: Evidence) -> Self {
        Self {
            rule,
            level,
            name,
            producer: None,
            unit: None,
            defined_in: Vec::new(),
            symbol: None,
            arch: None,
            before: None,
            after: None,
            evidence,
            message: None,
            kind: Kind::Kernel,
            location: None,
            launch: None,
            launch_location: None,
            time_ratio: None,
            cause: None,
            spill_sites: Vec::new(),
            fixes: Vec::new(),
            advice: None,
            previous_name: None,
            policy: None,
            waiver: None,
            stale: false,
            library_churn: false,
            inherited: false,
            inherited_in: Vec::new(),
            next_count: None,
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

impl Cause {
    pub fn location(&self) -> Option<Location> {
        let Lines { path, line, .. } = self.lines.clone()?;
        Some(Location {
            path,
            line: Some(line),
        })
    }
}
