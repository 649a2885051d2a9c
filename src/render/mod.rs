//! Reports and measurements as text. Each format escapes its own output; none decides anything.

pub mod groups;

use crate::model::{Level, Report, Verdict};

/// `1 error`, `2 errors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The whole report in one line.
pub fn verdict_line(report: &Report) -> String {
    let word = match report.verdict {
        Verdict::Pass => "Passed",
        Verdict::Fail => "Failed",
        Verdict::Unmeasured => return "Not judged: there is no trustworthy measurement".to_owned(),
        Verdict::BuildFailed => return "Not judged: the build failed".to_owned(),
    };
    let counts =
        [Level::Error, Level::Warning, Level::Notice].map(|level| (report.count(level), level));
    let counts = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, level)| counted(*count, level.as_str()));
    let counts = counts
        .reduce(|all, next| format!("{all}, {next}"))
        .unwrap_or_else(|| "no findings".to_owned());
    format!(
        "{word}: {counts} in {}",
        counted(report.measured, "kernel row")
    )
}
