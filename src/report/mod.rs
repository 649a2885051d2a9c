//! Reports and measurements as text. Each format escapes its own output; none decides anything.

pub mod changes;
pub mod comment;
pub mod github;
pub mod groups;
pub mod json;
pub mod markdown;
pub mod markup;
mod sarif;
pub mod sentence;
pub mod staircase;
pub mod table;
pub mod text;

use std::io::{self, Write};

use crate::config::policy::Policy;
use crate::model::{Function, Level, Measurement, Report, Scope, Standing, Verdict};
use crate::target;
use crate::util::words::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Sarif,
    Github,
}

pub fn report(format: Format, report: &Report, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Text => text::report(report, out),
        Format::Json => json::report(report, out),
        Format::Markdown => {
            out.write_all(markdown::report(report, markdown::Page::UNBOUNDED).as_bytes())
        }
        Format::Sarif => out.write_all(sarif::report(report).as_bytes()),
        Format::Github => out.write_all(github::report(report).as_bytes()),
    }
}

/// A measurement to be listed.
pub struct Listing<'a> {
    pub measurement: &'a Measurement,
    pub scope: &'a Scope,
    pub policy: &'a Policy,
}

impl Listing<'_> {
    fn standing(&self, row: &Function) -> Standing {
        let arch = row.arch.as_deref().and_then(target::find);
        self.policy
            .settings([row], &self.scope.variant)
            .standing(row.figures, arch)
    }
}

pub fn listing(format: Format, listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    match format {
        Format::Text => table::write(listing, out),
        Format::Json => json::measurement(listing, out),
        Format::Markdown => out.write_all(markdown::listing(listing).as_bytes()),
        // These hold findings, and a listing has only diagnostics.
        Format::Sarif | Format::Github => report(
            format,
            &Report::unjudged(listing.measurement, listing.scope),
            out,
        ),
    }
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
