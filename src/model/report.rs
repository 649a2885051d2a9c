//! The judgement of one run.

use serde::{Deserialize, Serialize};

use super::{
    Diagnostic, Figures, Finding, Function, Level, Measurement, Rule, Scope, Shard, Text,
    ToolchainChange, Verdict,
};

/// What a pull request lets through, against its base branch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub baseline_changed: bool,
    pub policy_diff: Option<String>,
    /// The errors and warnings that the base branch's baseline and policy would have given.
    pub findings: Vec<Finding>,
}

/// Where a run's policy came from. Paths are from the repository's root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicySource {
    File(String),
    /// There is no policy, and one would be read from here.
    Absent(String),
    /// `--policy` named it, so no file is read.
    Preset(String),
}

/// A row of the baseline that a change loosened for no loss.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loosened {
    pub name: Text,
    pub arch: Option<Text>,
    pub before: Figures,
    pub now: Figures,
}

/// The GPU units of a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnitCount {
    /// Those that this run compiled.
    pub compiled: usize,
    pub total: usize,
}

/// What `check` and `diff` print, and the bot reads back. Its fields are JSON's keys, which later releases must keep.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub verdict: Verdict,
    pub variant: String,
    pub shard: Option<Shard>,
    /// The commit that it was judged against, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Set when the compiler differs from the baseline's. Reports lead with it.
    pub toolchain_change: Option<ToolchainChange>,
    /// The distinct rows (kernel, architecture, figures) that were measured.
    pub measured: usize,
    /// The names among them.
    #[serde(rename = "kernel_count", default)]
    pub kernels: usize,
    /// How many of the rows were compared with a row of the baseline.
    pub paired: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub units: Option<UnitCount>,
    /// Some of the units were left out, since the change does not touch them. Never stored.
    #[serde(skip)]
    pub is_of_touched: bool,
    pub diagnostics: Vec<Diagnostic>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// `None` where nothing was judged, or the report does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<PolicySource>,
    /// The command that accepts this run's figures, where there is one.
    pub accept: Option<String>,
    /// The command that says which part of a new compiler moved them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blame: Option<String>,
    /// Set when a pull request changes the baseline or the policy.
    pub accepted: Option<Accepted>,
    /// What an accept restores. Never stored.
    #[serde(skip)]
    pub loosened: Vec<Loosened>,
    /// From the repository's root, where the run has a baseline in it. Never stored.
    #[serde(skip)]
    pub baseline_path: Option<String>,
    /// A file that has the text report in full, so that the terminal's may be cut. Never stored.
    #[serde(skip)]
    pub full_text: Option<String>,
}

impl Report {
    /// A report with these diagnostics and no findings.
    pub fn unjudged(
        measurement: &Measurement,
        scope: &Scope,
        mut diagnostics: Vec<Diagnostic>,
    ) -> Self {
        diagnostics.retain(|diagnostic| diagnostic.level != Level::Off);
        diagnostics.sort_by_key(|diagnostic| diagnostic.level);
        Self {
            version: super::json::VERSION,
            verdict: Verdict::from_diagnostics(&diagnostics).unwrap_or(Verdict::Pass),
            variant: scope.variant.clone(),
            shard: scope.shard,
            parent: None,
            toolchain_change: None,
            measured: measurement.kernels.chunk_by(Function::is_alike).count(),
            paired: 0,
            units: None,
            is_of_touched: !measurement.untouched.is_empty(),
            diagnostics,
            findings: Vec::new(),
            policy: None,
            accept: None,
            accepted: None,
            loosened: Vec::new(),
            baseline_path: None,
            full_text: None,
            blame: None,
            kernels: measurement.kernel_count(),
        }
    }

    /// Recomputes pass or fail after the findings changed. `Unmeasured` and `BuildFailed` stay.
    pub fn renew_verdict(&mut self) {
        if self.verdict <= Verdict::Fail {
            let is_error = |finding: &Finding| finding.level == Level::Error;
            self.verdict = match self.findings.iter().any(is_error) {
                true => Verdict::Fail,
                false => Verdict::Pass,
            };
        }
    }

    /// Whether the figures may go into a baseline: there is no gap, or only a change of the build
    /// that a full update records.
    pub fn is_storable(&self) -> bool {
        let mut errors = self
            .diagnostics
            .iter()
            .filter(|found| found.level == Level::Error)
            .peekable();
        (self.verdict <= Verdict::Fail || errors.peek().is_some())
            && errors.all(Diagnostic::is_acceptable)
    }

    /// Whether a new baseline would end a finding. Only one that is pruned ends `missing-kernel`.
    pub fn has_something_to_accept(&self, prunes: bool) -> bool {
        let is_ended = |finding: &Finding| match finding.rule {
            _ if self.parent.is_some() && (!finding.is_open() || finding.rule.is_absolute()) => {
                false
            }
            // These come from the policy, or from what the run could see or time.
            Rule::Budget | Rule::UnmeasuredSpills | Rule::Slower | Rule::StaleLimit => false,
            Rule::MissingKernel => prunes || finding.library_churn,
            // One that may have moved has a command of its own.
            Rule::RemovedKernel => prunes || finding.advice.is_none(),
            // It stays while the rows that it made do.
            Rule::Toolchain => prunes || !self.lacks_kernels(),
            _ => true,
        };
        self.is_storable() && (self.verdict > Verdict::Fail || self.findings.iter().any(is_ended))
    }

    pub fn lacks_kernels(&self) -> bool {
        (self.findings.iter())
            .any(|finding| finding.rule == Rule::MissingKernel && !finding.evidence.is_inherited)
    }

    /// Its own findings, and those that the pull request accepted.
    pub fn all_findings_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        let accepted = self.accepted.iter_mut().flat_map(|all| &mut all.findings);
        self.findings.iter_mut().chain(accepted)
    }

    /// Whether something is left to mend or to accept.
    pub fn is_open(&self) -> bool {
        self.verdict != Verdict::Pass || self.findings.iter().any(Finding::is_open)
    }

    /// Whether the pull request lets an error through by editing the baseline or the policy.
    pub fn accepts_errors(&self) -> bool {
        let mut accepted = self.accepted.iter().flat_map(|accepted| &accepted.findings);
        // Deleting a kernel costs nothing.
        accepted.any(|finding| {
            finding.level == Level::Error
                && !matches!(finding.rule, Rule::MissingKernel | Rule::RemovedKernel)
        })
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
