//! Reports and measurements as text. Each format escapes its own output; none decides anything.

pub mod changes;
pub mod comment;
pub mod github;
pub mod groups;
pub mod history;
pub mod json;
pub mod listing;
pub mod markdown;
pub mod markup;
mod plain;
mod sarif;
pub mod sentence;
pub mod staircase;
pub mod table;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod text;

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, Write};

pub use groups::SPEED_NOT_MEASURED;
pub use listing::Listing;

use crate::config::policy::{POLICY_PATH, Pattern};
use crate::model::{Effect, Finding, Kind, Level, PolicySource, Report, Rule, UnitCount, Verdict};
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
        if let Some(render) = self.row().listing {
            return render(listing, out);
        }
        let diagnostics = listing.measurement.diagnostics.clone();
        let report = Report::unjudged(listing.measurement, listing.scope, diagnostics);
        self.report(&report, out)
    }

    pub fn defuse(self, output: &str) -> Cow<'_, str> {
        (self.row().defuse)(output)
    }
}

/// Where an entry for the policy has to go to take effect, in plain text.
fn entry_place(report: &Report) -> String {
    let file = match &report.policy {
        Some(PolicySource::File(path)) => format!("`{path}`"),
        Some(PolicySource::Absent(path)) => format!("a new file `{path}`"),
        Some(PolicySource::Preset(name)) => {
            format!("a file that has `extends: {name}`, and give that file as `--policy`")
        }
        None => format!("`{POLICY_PATH}`, or the file that you give as `--policy`"),
    };
    format!("under `kernels:` in {file}")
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
        Verdict::Unmeasured => {
            return "Not judged: the figures are incomplete or cannot be trusted".to_owned();
        }
        Verdict::BuildFailed => return "Not judged: the build failed".to_owned(),
    };
    let errors = (report.findings.iter()).filter(|finding| finding.level == Level::Error);
    let is_regression = |finding: &Finding| {
        let rules = [
            Rule::Launch,
            Rule::OptIn,
            Rule::Spills,
            Rule::LocalArray,
            Rule::Occupancy,
            Rule::Stack,
            Rule::SharedMemory,
            Rule::Registers,
            Rule::Slower,
        ];
        rules.contains(&finding.rule)
            && finding.kind == Kind::Kernel
            && finding.before.is_some()
            && !finding.evidence.is_unfounded
    };
    let worse: HashSet<_> = errors.clone().map(|finding| &finding.name).collect();
    let kernels = counted(
        report.kernels,
        if report.is_of_touched {
            "touched kernel"
        } else {
            "kernel"
        },
    );
    let mut levels = vec![Level::Warning, Level::Notice];
    let lead = if !worse.is_empty() && errors.clone().all(is_regression) {
        format!("{} of {kernels} got worse", worse.len())
    } else if report.findings.is_empty() && report.diagnostics.is_empty() {
        format!("no findings in {kernels}")
    } else {
        levels.insert(0, Level::Error);
        format!("{kernels} checked")
    };
    let mut line = format!("{word}: {lead}");
    for level in levels.into_iter().filter(|&level| report.count(level) > 0) {
        line += &format!(", {}", counted(report.count(level), level.as_str()));
    }
    if let Some(UnitCount { compiled, total }) = report.units.filter(|_| report.is_of_touched) {
        line += &format!("; compiled {compiled} of {}", counted(total, "unit"));
    }
    line
}
