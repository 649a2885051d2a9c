//! A report as SARIF 2.1.0, for code scanning.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::markup::url_path;
use super::plain::{remedy, row};
use super::{Renderer, groups};
use crate::config::baseline;
use crate::model::{Finding, Level, Report, Rule, Verdict};
use crate::util::digest::digest;
use crate::util::inert::{inert, inert_lines};
use crate::util::words::counted;

pub(super) const RENDERER: Renderer = Renderer {
    report: |all, out| out.write_all(report(all).as_bytes()),
    listing: None,
    defuse: super::json::defuse,
};

/// GitHub refuses a run with more.
const MOST_RESULTS: usize = 25_000;

pub fn report(report: &Report) -> String {
    let shard = report
        .shard
        .map(|shard| format!("-{}-of-{}", shard.index, shard.count));
    let run = json!({
        "tool": {"driver": {
            "name": "regguard",
            "semanticVersion": env!("CARGO_PKG_VERSION"),
            "rules": Vec::from_iter(Rule::ALL.iter().map(rule)),
        }},
        // Code scanning keeps the results of each category apart.
        "automationDetails": {"id": format!("regguard/{}{}/", report.variant, shard.unwrap_or_default())},
        "invocations": [{
            "executionSuccessful": report.verdict <= Verdict::Fail,
            "toolExecutionNotifications": notifications(report),
        }],
        "results": results(report),
    });
    let log = json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]});
    format!("{log:#}\n")
}

fn listed(report: &Report) -> impl Iterator<Item = &Finding> {
    report
        .findings
        .iter()
        .filter(|finding| !finding.is_only_counted())
}

fn results(report: &Report) -> Vec<Value> {
    let mut namesakes = HashMap::new();
    let results = listed(report).take(MOST_RESULTS).map(|finding| {
        // Neither figures nor lines go in, so that an alert stays the same one as they move.
        let identity = digest(&json!([finding.rule, finding.name, finding.arch]).to_string());
        let count = namesakes.entry(identity.clone()).or_insert(0);
        *count += 1;
        let fingerprint = format!("{identity}:{count}");
        let lines = [row(finding)]
            .into_iter()
            .chain(groups::toolchain_line(report))
            .chain(remedy(finding, report));
        json!({
            "ruleId": finding.rule,
            "ruleIndex": finding.rule as usize,
            "level": level(finding.level),
            "message": message(&lines.collect::<Vec<_>>().join("\n")),
            "locations": [location(finding, report)],
            // upload-sarif works out GitHub's own key, and warns of a result that brings one.
            "partialFingerprints": {"regguard/v1": fingerprint},
        })
    });
    results.collect()
}

/// Code scanning refuses a result without a file, so the baseline stands in for an unknown one.
fn location(finding: &Finding, report: &Report) -> Value {
    let baseline = report
        .baseline_path
        .clone()
        .unwrap_or_else(|| baseline::path_of(&report.variant));
    let path = finding
        .location
        .as_ref()
        .map_or(&baseline, |location| &location.path);
    let mut physical =
        json!({"artifactLocation": {"uri": url_path(path), "uriBaseId": "%SRCROOT%"}});
    if let Some(line) = finding.location.as_ref().and_then(|location| location.line) {
        physical["region"] = json!({"startLine": line});
    }
    json!({"physicalLocation": physical, "logicalLocations": [{"fullyQualifiedName": inert(&finding.name)}]})
}

fn notifications(report: &Report) -> Vec<Value> {
    let diagnostics = report.diagnostics.iter().map(|diagnostic| {
        json!({"descriptor": {"id": diagnostic.id()}, "level": level(diagnostic.level), "message": message(&diagnostic.message)})
    });
    let cut = listed(report).count().saturating_sub(MOST_RESULTS);
    let cut = (cut > 0).then(|| {
        format!(
            "Left out, to stay within GitHub's limit: {}.",
            counted(cut, "finding")
        )
    });
    let remarks = [
        groups::only_counted(report),
        report.accepted.as_ref().map(groups::accepted_line),
        cut,
    ];
    diagnostics
        .chain(
            remarks
                .iter()
                .flatten()
                .map(|text| json!({"level": "note", "message": message(text)})),
        )
        .collect()
}

/// In SARIF's plain text, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    let text = inert_lines(text)
        .replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]");
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}

fn level(level: Level) -> &'static str {
    match level {
        Level::Error => "error",
        Level::Warning => "warning",
        Level::Notice => "note",
        Level::Off => "none",
    }
}

fn rule(rule: &Rule) -> Value {
    json!({"id": rule.id(), "shortDescription": {"text": rule.summary()}})
}
