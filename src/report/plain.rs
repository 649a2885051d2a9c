//! Findings and fixes as single lines of plain text, for the formats that share them.

use super::groups::label;
use super::markup::shorten;
use super::sentence::Sentence;
use crate::model::{Finding, Fix, Report};
use crate::util::inert::inert;

/// One finding in a line of plain text.
pub fn row(finding: &Finding) -> String {
    let arch = finding
        .arch
        .as_ref()
        .map(|arch| format!(" on {arch}"))
        .unwrap_or_default();
    format!(
        "{}{arch}: {}{}",
        inert(&shorten(&label(finding), 200)),
        Sentence::of(finding),
        String::from_iter(
            finding
                .cause
                .iter()
                .map(|cause| format!("; {}", inert(&cause.text)))
        )
    )
}

pub fn fix_label(fix: &Fix) -> String {
    match (fix.is_offered(), fix.recommended) {
        (false, _) => "Tried and rejected, do not use".to_owned(),
        (true, false) => format!("Fix ({})", fix.standing()),
        (true, true) => format!("Fix ({}), recommended", fix.standing()),
    }
}

/// A finding's fixes and advice, in a line of plain text each. Where the figures cannot be
/// accepted, its waiver follows.
pub fn remedy(finding: &Finding, report: &Report) -> impl Iterator<Item = String> {
    let fixes = finding.fixes.iter().map(|fix| {
        let note = fix.note.as_deref().unwrap_or_default();
        let line = format!("{}: {}. {note}", fix_label(fix), fix.text);
        line.trim_end().to_owned()
    });
    let waiver = (finding.waiver.as_ref())
        .filter(|_| report.accept.is_none())
        .map(|entry| format!("To waive, add {}: {entry}", super::entry_place(report)));
    fixes.chain(finding.advice.clone()).chain(waiver)
}
