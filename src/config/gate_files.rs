//! The baseline and the policy that a run was judged against, as text.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::baseline;
use super::policy::{MAX_POLICY_BYTES, Policy};
use super::workspace::Workspace;
use crate::model::Measurement;
use crate::util::files;

/// Paths are from the repository's root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateFiles {
    pub baseline_path: String,
    pub baseline: Option<String>,
    /// `None` for a preset.
    pub policy_path: Option<String>,
    pub policy: String,
    /// Whether `--partial` was given. A shard alone does not set it.
    pub partial: bool,
}

impl GateFiles {
    /// `policy` is the value of `--policy`.
    pub fn read(
        workspace: &Workspace,
        baseline: &Path,
        policy: Option<&str>,
        partial: bool,
    ) -> Result<Self> {
        let policy_path = workspace.policy_path(policy);
        let policy = match &policy_path {
            Some(path) => files::read_text(path, MAX_POLICY_BYTES)?.unwrap_or_default(),
            None => format!("extends: {}\n", policy.unwrap_or_default()),
        };
        Ok(Self {
            baseline: files::read_text(baseline, baseline::MAX_BASELINE_BYTES)?,
            baseline_path: workspace.label(baseline),
            policy_path: policy_path.map(|path| workspace.label(&path)),
            policy,
            partial,
        })
    }

    pub fn baseline(&self) -> Result<Option<Measurement>> {
        self.baseline
            .as_deref()
            .map(|text| baseline::parse(text, &self.baseline_path))
            .transpose()
    }

    pub fn policy(&self) -> Result<Policy> {
        let preset = || Policy::preset(self.policy.strip_prefix("extends: ")?.trim_end());
        match &self.policy_path {
            Some(path) if self.policy.is_empty() => Ok(Policy::absent(path.clone())),
            Some(path) => Policy::parse(&self.policy, path),
            None => preset().map_or_else(|| Policy::parse(&self.policy, "the preset"), Ok),
        }
    }
}
