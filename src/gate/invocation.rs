//! What `check` and `update` are asked to measure, and by which files.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::baselines::parse_baseline;
use crate::config::baseline;
use crate::config::gate_files::GateFiles;
use crate::config::policy::MAX_POLICY_BYTES;
use crate::config::workspace::Workspace;
use crate::measure::Request;
use crate::model::DEFAULT_VARIANT;
use crate::read::saved;
use crate::util::files;

pub struct Invocation<'a> {
    pub workspace: &'a Workspace,
    pub request: Request<'a>,
    /// `--baseline`
    pub baseline: Option<&'a Path>,
    /// `--policy`
    pub policy: Option<&'a str>,
    /// `--changed`
    pub changed: bool,
}

impl Invocation<'_> {
    pub fn baseline_path(&self, variant: &str) -> PathBuf {
        self.baseline
            .map_or_else(|| self.workspace.baseline_path(variant), Path::to_owned)
    }

    /// The baseline of the variant that was asked for. A saved measurement among the inputs may name another.
    pub fn expected_baseline(&self) -> PathBuf {
        self.baseline_path(self.request.variant.unwrap_or(DEFAULT_VARIANT))
    }

    /// The text of the baseline and of the policy.
    pub fn gate_files(&self, baseline: &Path, partial: bool) -> Result<GateFiles> {
        let label = |path: &Path| self.workspace.label(path);
        let policy_path = self.workspace.policy_path(self.policy);
        let policy = match &policy_path {
            Some(path) => files::read_text(path, MAX_POLICY_BYTES)?.unwrap_or_default(),
            None => format!("extends: {}\n", self.policy.unwrap_or_default()),
        };
        let mut text = files::read_text(baseline, baseline::MAX_BASELINE_BYTES)?;
        if let Some(text) = text.as_mut().filter(|text| saved::looks_like(text)) {
            *text = baseline::print(&parse_baseline(text, &label(baseline))?);
        }
        Ok(GateFiles {
            baseline: text,
            baseline_path: label(baseline),
            policy_path: policy_path.as_deref().map(label),
            policy,
            partial,
        })
    }
}
