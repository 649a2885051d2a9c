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

use std::borrow::Cow;
use std::io::{self, Write};

pub use groups::SPEED_NOT_MEASURED;

use crate::config::policy::{Pattern, Policy};
use crate::model::{
    Effect, Finding, Function, Level, Measurement, Report, Rule, Scope, Standing, Verdict,
};
use crate::target;
use crate::util::words::counted;
use crate::util::{table, yaml};

table! {
    /// A format is a file here with a `RENDERER`, and a line in this table.
    #[derive(clap::ValueEnum)]
    pub enum Format: Renderer {
        Text => text::RENDERER,
        Json => json::RENDERER,
        Markdown => markdown::RENDERER,
        Sarif => sarif::RENDERER,
        Github => github::RENDERER,
    }
}

type Written = io::Result<()>;

struct Renderer {
    report: fn(&Report, &mut dyn Write) -> Written,
    /// Without one, a listing is a report of its diagnostics.
    listing: Option<fn(&Listing, &mut dyn Write) -> Written>,
    /// Keeps GitHub's runner from acting on the output.
    defuse: fn(&str) -> Cow<'_, str>,
}

impl Format {
    pub fn report(self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        (self.row().report)(report, out)
    }

    pub fn listing(self, listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
        match self.row().listing {
            Some(render) => render(listing, out),
            None => self.report(
                &Report::unjudged(
                    listing.measurement,
                    listing.scope,
                    listing.measurement.diagnostics.clone(),
                ),
                out,
            ),
        }
    }

    pub fn defuse(self, output: &str) -> Cow<'_, str> {
        (self.row().defuse)(output)
    }
}

/// A measurement to be listed.
pub struct Listing<'a> {
    pub measurement: &'a Measurement,
    pub scope: &'a Scope,
    pub policy: &'a Policy,
}

impl Listing<'_> {
    /// In the largest of its launches, if all of them are known.
    fn standing(&self, row: &Function) -> Standing {
        let arch = row.arch.as_deref().and_then(target::find);
        let launches = row
            .launches
            .as_deref()
            .filter(|launches| launches.is_complete());
        let largest = launches.and_then(|launches| launches.known().last());
        self.policy
            .settings([row], &self.scope.variant)
            .standing(row.figures, largest, arch)
    }
}

/// An entry for the policy that may settle an error, where the kernel's block size is not known.
fn block_size_entry(finding: &Finding) -> Option<String> {
    let may_help = finding.rule == Rule::Occupancy
        && finding.waiver.is_some()
        && finding.evidence.effect != Effect::UnknownLimits
        && finding.evidence.shared_count.is_none()
        && finding.after?.block_size.is_none();
    let pattern = || yaml::quoted(&Pattern::exactly(&finding.name));
    may_help.then(|| format!("- {{match: {}, block_size: THREADS}}", pattern()))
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
