//! Exit 0 means that all of a build's GPU code was measured and compared.

mod compiles;
mod inputs;
mod judgements;
mod linking;
mod spill_counts;
mod stale;
mod table;
mod updates;

use serde_json::Value;

use crate::support::Run;

const BASELINE: &str = ".regguard/baselines/default.yml";
const POLICY: &str = ".regguard/policy.yml";
const CHECK: &str = "check --format json --try-fixes 0";
const NVCC: &str = "nvcc -arch=sm_80";

/// A JSON report's diagnostics as `level code`, then its findings as `level rule name`.
fn outline(run: &Run) -> Vec<String> {
    let report = run.json();
    let list = |key: &str, fields: &[&str]| -> Vec<String> {
        let words = |item: &Value| {
            Vec::from_iter(fields.iter().map(|field| item[field].as_str().unwrap())).join(" ")
        };
        report[key]
            .as_array()
            .into_iter()
            .flatten()
            .map(words)
            .collect()
    };
    [
        list("diagnostics", &["level", "code"]),
        list("findings", &["level", "rule", "name"]),
    ]
    .concat()
}

trait Outlined {
    fn gives(self, expected: &[&str]) -> Self;
}

impl Outlined for Run {
    #[track_caller]
    fn gives(self, expected: &[&str]) -> Self {
        assert_eq!(outline(&self), expected, "{self}");
        self
    }
}
