//! A change that might mend a finding.

use serde::{Deserialize, Serialize};

use super::{Ratio, Standing};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixKind {
    Maxrregcount,
    Maxnreg,
    LaunchBounds,
    SmemSpilling,
    /// AMD's attribute for the least occupancy.
    WavesPerEu,
    /// The first argument of `__launch_bounds__`.
    WorkgroupLimit,
    /// `#pragma unroll` on a loop.
    Unroll,
    Noinline,
    /// Of a limit that has come to cost occupancy.
    Removal,
}

impl FixKind {
    /// Whether it changes the code that needs the registers, and sets no limit.
    pub fn is_at_cause(self) -> bool {
        matches!(self, Self::Unroll | Self::Noinline)
    }

    /// Whether a larger value leaves a kernel fewer registers.
    pub fn tightens_upwards(self) -> bool {
        matches!(
            self,
            Self::LaunchBounds | Self::WavesPerEu | Self::WorkgroupLimit
        )
    }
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
    /// The number in the flag or attribute; for `launch-bounds`, the second. Those with no number have 0.
    pub value: u32,
    /// The flag or attribute in the compiler's own spelling.
    pub text: String,
    pub status: FixStatus,
    /// The fix to apply. A `rejected` fix that spills can still be recommended, as a trade-off.
    #[serde(default)]
    pub recommended: bool,
    /// What the kernel measured with this fix.
    pub result: Option<Standing>,
    /// Its time over that of the build as it is, where that was settled.
    pub time_ratio: Option<Ratio>,
    /// Plain text: what the trial showed, or why there was none and what to beware of.
    pub note: Option<String>,
    /// For a source edit: a unified diff, with paths from the repository's root.
    pub patch: Option<String>,
    /// For a source edit: the lines that it replaces.
    pub edit: Option<SourceEdit>,
    /// For a flag: the line to paste into the CMake file.
    pub build_line: Option<String>,
}

impl Fix {
    /// Whether it is put before the user as something to do.
    pub fn is_offered(&self) -> bool {
        self.recommended || self.status != FixStatus::Rejected && !self.is_useless()
    }

    /// It was timed, and does not help.
    fn is_useless(&self) -> bool {
        self.time_ratio
            .is_some_and(|ratio| ratio >= Ratio::LEAST_GAIN)
    }

    /// Its status, as people are told it.
    pub fn standing(&self) -> &'static str {
        match self.status {
            FixStatus::Rejected if self.recommended => "trade-off",
            FixStatus::Verified if !self.is_offered() => "no faster",
            status => status.as_str(),
        }
    }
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

impl SourceEdit {
    /// The edited file, unless its lines are no longer those that this replaces.
    pub fn apply(&self, text: &[u8]) -> Option<Vec<u8>> {
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let start = lines.take(self.line as usize - 1).map(<[u8]>::len).sum();
        let rest = text[start..].strip_prefix(self.old.as_bytes())?;
        matches!(rest, [] | [b'\r' | b'\n', ..])
            .then(|| [&text[..start], self.new.as_bytes(), rest].concat())
    }
}
