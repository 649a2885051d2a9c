//! What a run was judged against, and what a pull request changed about that.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::baseline;
use crate::judge::{Scope, judge};
use crate::model::{Accepted, Finding, Level, Measurement, Report, Rule};
use crate::policy::Policy;

/// Paths are from the repository's root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub baseline_path: String,
    pub baseline: Option<String>,
    /// `None` for a preset.
    pub policy_path: Option<String>,
    pub policy: String,
    /// Whether `--partial` was given. A shard alone does not set it.
    pub partial: bool,
}

impl Terms {
    pub fn baseline(&self) -> Result<Option<Measurement>> {
        self.baseline
            .as_deref()
            .map(|text| baseline::parse(text, &self.baseline_path))
            .transpose()
    }

    pub fn policy(&self) -> Result<Policy> {
        Policy::parse(
            &self.policy,
            self.policy_path.as_deref().unwrap_or("the preset"),
        )
    }

    /// What `report` would hold under the base branch's terms and does not under these.
    pub fn accepted_since(
        &self,
        base: &Terms,
        measurement: &Measurement,
        report: &Report,
    ) -> Result<Option<Accepted>> {
        // A checkout may have changed the ends of lines.
        let baseline_changed = match (&base.baseline, &self.baseline) {
            (Some(old), Some(new)) => !old.lines().eq(new.lines()),
            (old, new) => old != new,
        };
        let policy_changed = !base.policy.lines().eq(self.policy.lines());
        if !baseline_changed && !policy_changed {
            return Ok(None);
        }
        let (old, policy) = (base.baseline()?, base.policy()?);
        let scope = Scope {
            variant: report.variant.clone(),
            shard: report.shard,
            partial: self.partial || report.shard.is_some(),
        };
        let mut findings = judge(old.as_ref(), measurement, &policy, &scope).findings;
        // A baseline can be loosened further than this build needs.
        if let (Some(old), Some(new)) = (&old, self.baseline()?.filter(|_| baseline_changed)) {
            let whole = Scope {
                shard: None,
                partial: false,
                ..scope
            };
            let known: HashSet<_> = findings.iter().map(Finding::key).collect();
            let edits = judge(Some(old), &new, &policy, &whole).findings;
            findings.extend(
                edits
                    .into_iter()
                    .filter(|edit| edit.before != edit.after && !known.contains(&edit.key())),
            );
        }
        let mut standing = HashMap::new();
        for finding in &report.findings {
            standing.entry(finding.key()).or_insert(finding.level);
        }
        findings.retain(|finding| {
            let still_stands = standing
                .get(&finding.key())
                .is_some_and(|&level| level <= finding.level);
            finding.level <= Level::Warning && finding.rule != Rule::NoBaseline && !still_stands
        });
        findings.sort_by_key(|finding| (finding.level, finding.rule));
        let diff = || {
            TextDiff::from_lines(&base.policy, &self.policy)
                .unified_diff()
                .to_string()
        };
        Ok(Some(Accepted {
            baseline_changed,
            policy_diff: policy_changed.then(diff),
            findings,
        }))
    }
}
