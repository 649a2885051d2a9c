//! The judgement of one run.

use serde::{Deserialize, Serialize};

use super::{Diagnostic, Finding, Level, Measurement, Rule, Scope, Shard};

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
                if d.code == Diagnostic::BUILD_FAILED {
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolchainChange {
    pub before: String,
    pub after: String,
}

/// What a pull request lets through, against its base branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub baseline_changed: bool,
    pub policy_diff: Option<String>,
    /// The errors and warnings that the base branch's baseline and policy would have given.
    pub findings: Vec<Finding>,
}

/// What `check` and `diff` print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub verdict: Verdict,
    pub variant: String,
    pub shard: Option<Shard>,
    /// Set when the compiler differs from the baseline's. Reports lead with it.
    pub toolchain_change: Option<ToolchainChange>,
    /// The distinct rows (kernel, architecture, figures) that were measured.
    pub measured: usize,
    /// How many of them were compared with a row of the baseline.
    pub paired: usize,
    pub diagnostics: Vec<Diagnostic>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The command that accepts this run's figures, where there is one.
    pub accept: Option<String>,
    /// Set when a pull request changes the baseline or the policy.
    pub accepted: Option<Accepted>,
}

impl Report {
    pub const VERSION: u32 = 1;

    /// A report with the measurement's diagnostics and no findings.
    pub fn unjudged(measurement: &Measurement, scope: &Scope) -> Self {
        let mut diagnostics = measurement.diagnostics.clone();
        diagnostics.sort_by_key(|diagnostic| diagnostic.level);
        Self {
            version: Self::VERSION,
            verdict: measurement.failure().unwrap_or(Verdict::Pass),
            variant: scope.variant.clone(),
            shard: scope.shard,
            toolchain_change: None,
            measured: measurement.kernels.len(),
            paired: 0,
            diagnostics,
            findings: Vec::new(),
            accept: None,
            accepted: None,
        }
    }

    /// Whether a new baseline would end a finding.
    pub fn has_something_to_accept(&self) -> bool {
        // These come from the policy or from what the run could see.
        let is_absolute = |rule: Rule| matches!(rule, Rule::Budget | Rule::UnmeasuredSpills);
        self.verdict <= Verdict::Fail
            && self
                .findings
                .iter()
                .any(|finding| !is_absolute(finding.rule))
    }

    /// The findings and diagnostics at this level.
    pub fn count(&self, level: Level) -> usize {
        let findings = self.findings.iter().map(|finding| finding.level);
        let diagnostics = self.diagnostics.iter().map(|diagnostic| diagnostic.level);
        findings
            .chain(diagnostics)
            .filter(|&found| found == level)
            .count()
    }
}
