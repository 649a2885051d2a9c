//! A report in a few words.

use serde_json::Value;

use super::Run;

/// A JSON report's diagnostics as `level code`, then its findings as `level rule name`. Most tests make their change
/// with a flag, so the notice of that is left out.
pub fn outline(run: &Run) -> Vec<String> {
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
    let mut findings = list("findings", &["level", "rule", "name"]);
    findings.retain(|line| line != "notice toolchain (flags)");
    [list("diagnostics", &["level", "code"]), findings].concat()
}

pub trait Outlined {
    fn gives(self, expected: &[&str]) -> Self;
}

impl Outlined for Run {
    #[track_caller]
    fn gives(self, expected: &[&str]) -> Self {
        assert_eq!(outline(&self), expected, "{self}");
        self
    }
}
