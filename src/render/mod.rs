//! Reports and measurements as text. Each format escapes its own output; none decides anything.

pub mod blame;
pub mod changes;
pub mod comment;
pub mod github;
pub mod groups;
pub mod json;
pub mod markdown;
pub mod markup;
mod sarif;
pub mod staircase;
pub mod table;
pub mod text;

use std::io::{self, Write};

use crate::gpu::Arch;
use crate::judge::{self, Scope};
use crate::model::{Kernel, Level, Measurement, Report, Standing, Verdict};
use crate::policy::Policy;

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
        Format::Json => json::write(report, out),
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
    fn standing(&self, row: &Kernel) -> Standing {
        let arch = row.arch.as_deref().and_then(Arch::find);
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
            &judge::unjudged(listing.measurement, listing.scope),
            out,
        ),
    }
}

/// A unified diff that `git apply` takes. `old` is `None` for a new file.
pub fn patch(path: &str, old: Option<&str>, new: &str) -> String {
    let from = old.map_or_else(|| "/dev/null".to_owned(), |_| format!("a/{path}"));
    let diff = similar::TextDiff::configure()
        .algorithm(similar::Algorithm::Patience)
        .diff_lines(old.unwrap_or_default(), new);
    diff.unified_diff()
        .header(&from, &format!("b/{path}"))
        .to_string()
}

/// Words as a line for a POSIX shell.
pub fn command_line(words: &[impl AsRef<str>]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=,:+@%".contains(c);
    let quote = |word: &str| match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word.to_owned(),
        _ => shlex::try_quote(word).unwrap_or_default().into_owned(),
    };
    words
        .iter()
        .map(|word| quote(word.as_ref()))
        .collect::<Vec<_>>()
        .join(" ")
}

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
