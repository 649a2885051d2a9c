//! Version 1 of a report: what `check` and `diff` print, and what the bot reads back.
//!
//! Later releases may add keys, and keep these.

use serde::{Deserialize, Serialize};

use crate::model::json::VERSION;
use crate::model::{
    self, Diagnostic, Effect, Evidence, FixKind, FixStatus, Kind, Level, Location, PolicySource,
    Ratio, Rule, Shard, SourceEdit, SpillSite, Standing, Text, ToolchainChange, Verdict,
};
use crate::report::sentence::Sentence;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    verdict: Verdict,
    variant: String,
    shard: Option<Shard>,
    toolchain_change: Option<ToolchainChange>,
    measured: usize,
    kernel_count: Option<usize>,
    paired: usize,
    diagnostics: Vec<Diagnostic>,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<PolicySource>,
    accept: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blame: Option<String>,
    accepted: Option<Accepted>,
}

#[derive(Serialize, Deserialize)]
struct Accepted {
    baseline_changed: bool,
    policy_diff: Option<String>,
    findings: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    rule: Rule,
    level: Level,
    name: Text,
    symbol: Option<Text>,
    arch: Option<Text>,
    before: Option<Standing>,
    after: Option<Standing>,
    message: String,
    location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch_location: Option<Location>,
    time_ratio: Option<Ratio>,
    #[serde(default)]
    spill_sites: Vec<SpillSite>,
    fixes: Vec<Fix>,
    advice: Option<String>,
    previous_name: Option<Text>,
    policy: Option<Location>,
    waiver: Option<String>,
    #[serde(default)]
    stale: bool,
    #[serde(default)]
    library_churn: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    inherited: bool,
}

#[derive(Serialize, Deserialize)]
struct Fix {
    kind: FixKind,
    value: u32,
    text: String,
    status: FixStatus,
    #[serde(default)]
    recommended: bool,
    result: Option<Standing>,
    time_ratio: Option<Ratio>,
    note: Option<String>,
    patch: Option<String>,
    edit: Option<SourceEdit>,
    build_line: Option<String>,
}

/// Converts both ways between a type here and the model's of the same name. The fields that are
/// listed first are the same in both.
macro_rules! convert {
    ($name:ident($from:ident) { $($same:ident),* } out { $($out:tt)* } back { $($back:tt)* }) => {
        impl From<model::$name> for $name {
            fn from($from: model::$name) -> Self {
                Self { $($out)* $($same: $from.$same,)* }
            }
        }

        impl From<$name> for model::$name {
            fn from($from: $name) -> Self {
                Self { $($back)* $($same: $from.$same,)* }
            }
        }
    };
}

convert! {
    Report(report) {
        verdict, variant, shard, toolchain_change, measured, paired, diagnostics, policy, accept, blame
    }
    out {
        version: VERSION,
        kernel_count: Some(report.kernels),
        findings: each(report.findings),
        accepted: report.accepted.map(Into::into),
    }
    back {
        baseline_path: None,
        full_text: None,
        kernels: report.kernel_count.unwrap_or(report.measured),
        findings: each(report.findings),
        accepted: report.accepted.map(Into::into),
    }
}

convert! {
    Accepted(accepted) { baseline_changed, policy_diff }
    out { findings: each(accepted.findings), }
    back { findings: each(accepted.findings), }
}

convert! {
    Finding(finding) {
        rule, level, name, symbol, arch, before, after, location, launch_location, advice, previous_name, policy,
        waiver, stale, library_churn, spill_sites, time_ratio
    }
    out { inherited: finding.evidence.is_inherited, message: Sentence::of(&finding).to_string(), fixes: each(finding.fixes), }
    back {
        kind: finding.kind(),
        producer: None,
        launch: None,
        evidence: worded(&finding.message),
        fixes: each(finding.fixes),
    }
}

convert! {
    Fix(fix) { kind, value, text, status, recommended, time_ratio, result, note, patch, edit, build_line } out {} back {}
}

fn each<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

impl Finding {
    /// This version tells a device function by its lack of registers.
    fn kind(&self) -> Kind {
        match self.after.or(self.before) {
            Some(standing) if standing.figures.registers.is_none() => Kind::DeviceFunction,
            _ => Kind::Kernel,
        }
    }
}

/// This version holds a finding's evidence only as its sentence.
fn worded(message: &str) -> Evidence {
    let effect = match message.split_once(": ") {
        Some((lead, rest)) if lead.contains('→') => {
            Effect::Worded(Some(lead.to_owned()), rest.to_owned())
        }
        _ => Effect::Worded(None, message.to_owned()),
    };
    Evidence {
        effect,
        ..Evidence::default()
    }
}
