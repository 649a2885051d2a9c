//! The baseline and the policy that a run was judged against, as text.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::baseline;
use super::policy::Policy;
use crate::model::Measurement;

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
    pub fn baseline(&self) -> Result<Option<Measurement>> {
        self.baseline
            .as_deref()
            .map(|text| baseline::parse(text, &self.baseline_path))
            .transpose()
    }

    /// The baseline, to compare with a job's measurement, which carries the lineage from it.
    pub fn baseline_for(&self, job: &Measurement) -> Result<Option<Measurement>> {
        let with_lineage = |baseline| Measurement {
            lineage: job.lineage.clone(),
            ..baseline
        };
        Ok(self.baseline()?.map(with_lineage))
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
