//! A report as the workflow commands that make annotations.

use itertools::Itertools;

use super::groups::{self, TemplateGroup};
use super::markup::shorten;
use super::plain::{remedy, row};
use super::{Renderer, verdict_line};
use crate::model::{Cause, DEFAULT_VARIANT, Level, Location, Report};
use crate::util::inert::{defuse, inert_lines};
use crate::util::words::counted;

pub(super) const RENDERER: Renderer = Renderer {
    report: |all, out| writeln!(out, "{}regguard: {}", annotations(all), verdict_line(all)),
    listing: None,
    // The runner is meant to act on this output, and the text that it quotes is escaped already.
    defuse: |commands| commands.into(),
};

/// The runner drops a step's further annotations of a level, and cuts longer messages.
const MOST_PER_LEVEL: usize = 10;
const LONGEST_MESSAGE: usize = 4000;
const ROWS: usize = 5;

struct Annotation {
    level: Level,
    title: String,
    location: Option<Location>,
    end_line: Option<u32>,
    message: String,
    /// How many findings and diagnostics it stands for.
    covers: usize,
}

/// Worst first, one per cause or template, and a last notice that counts the rest.
pub fn annotations(report: &Report) -> String {
    let groups = groups::of(report);
    let findings: usize = groups.iter().map(|group| group.findings.len()).sum();
    let mut left = report.diagnostics.len() + findings;
    let worst = groups
        .iter()
        .unique_by(|group| groups::definition(group.findings[0]));
    let mut all = about_the_run(report);
    for group in worst {
        all.push(about_a_group(group, report));
        all.extend(about_a_launch(group));
    }
    all.sort_by_key(|annotation| annotation.level);

    let mut text = String::new();
    for same in all.chunk_by(|a, b| a.level == b.level) {
        let most = MOST_PER_LEVEL - usize::from(same[0].level == Level::Notice);
        for annotation in same.iter().take(most) {
            left -= annotation.covers;
            text += &annotation.command();
        }
    }
    if left > 0 {
        let more = counted(left, "more finding");
        text += &remark(format!("{more} in the job summary.")).command();
    }
    text
}

/// The annotation for an error that leaves no report.
pub fn error(message: &str) -> String {
    Annotation {
        level: Level::Error,
        ..remark(message.to_owned())
    }
    .command()
}

fn remark(message: String) -> Annotation {
    Annotation {
        level: Level::Notice,
        title: "regguard".to_owned(),
        location: None,
        end_line: None,
        message,
        covers: 0,
    }
}

fn about_the_run(report: &Report) -> Vec<Annotation> {
    let lines = [
        groups::toolchain_line(report),
        report.accepted.as_ref().map(groups::accepted_line),
        groups::only_counted(report),
    ];
    let diagnostics = report.diagnostics.iter().map(|diagnostic| Annotation {
        level: diagnostic.level,
        title: format!("regguard: {}", diagnostic.id()),
        covers: 1,
        ..remark(diagnostic.message.clone())
    });
    lines
        .into_iter()
        .flatten()
        .map(remark)
        .chain(diagnostics)
        .collect()
}

fn about_a_group(group: &TemplateGroup, report: &Report) -> Annotation {
    let first = group.findings[0];
    // An annotation is read alone, on a line that its reader may never have touched.
    let mut lines: Vec<String> = groups::toolchain_line(report).into_iter().collect();
    lines.extend(group.findings.iter().take(ROWS).map(|finding| row(finding)));
    if group.findings.len() > ROWS {
        lines.push(format!(
            "And {} more of this {}.",
            group.findings.len() - ROWS,
            if group.cause.is_some() {
                "cause"
            } else {
                "template"
            }
        ));
    }
    lines.extend(remedy(first, report));
    let variant = (report.variant != DEFAULT_VARIANT).then(|| format!(" ({})", report.variant));
    Annotation {
        level: group.level,
        title: format!(
            "regguard{} {}: {}",
            variant.unwrap_or_default(),
            first.rule,
            group.cause.map_or(group.template.clone(), |cause| format!(
                "caused by {}, in {}",
                cause.name,
                group.title(&group.findings)
            )
            .into())
        ),
        location: group.cause.and_then(Cause::location).or_else(|| {
            group
                .findings
                .iter()
                .find_map(|finding| finding.location.clone())
        }),
        end_line: group
            .cause
            .and_then(|cause| Some(cause.lines.as_ref()?.end_line)),
        message: lines.join("\n"),
        covers: group.findings.len(),
    }
}

/// The launch may be all that a pull request touches.
fn about_a_launch(group: &TemplateGroup) -> Option<Annotation> {
    let finding = group
        .findings
        .iter()
        .find(|finding| finding.launch_location.is_some())?;
    Some(Annotation {
        level: group.level,
        title: format!("regguard {}: a launch of {}", finding.rule, group.template),
        location: finding.launch_location.clone(),
        ..remark(row(finding))
    })
}

impl Annotation {
    fn command(&self) -> String {
        let mut place = String::new();
        if let Some(location) = &self.location {
            place = format!("file={},", property(&location.path));
            place.extend(location.line.map(|line| format!("line={line},")));
            place.extend(self.end_line.map(|line| format!("endLine={line},")));
        }
        let title = property(&shorten(&self.title, 200));
        let message = data(&shorten(&self.message, LONGEST_MESSAGE));
        format!("::{} {place}title={title}::{message}\n", self.level)
    }
}

fn data(text: &str) -> String {
    defuse(&inert_lines(text))
        .replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_form_of_command_survives() {
        assert_eq!(
            defuse("a::b\n \t::error::x\r::a\n#c"),
            "a::b\n \t: :error::x\r: :a\n#c"
        );
        assert_eq!(
            defuse("k###[error]x #\u{200b}#[y"),
            "k### [error]x #\u{200b}# [y"
        );
        assert_eq!(defuse("\x1b[1m::set-output"), "\x1b[1m: :set-output");
        let json = crate::report::Format::Json.defuse(r###"{"name": "\\##[error]"}"###);
        assert!(!json.contains("##["));
        assert_eq!(
            serde_json::from_str::<serde_json::Value>(&json).unwrap()["name"],
            r"\##[error]"
        );
    }

    #[test]
    fn properties_and_messages_are_escaped() {
        let location = Location {
            path: "a,b:c%.cu".into(),
            line: Some(3),
        };
        let annotation = Annotation {
            location: Some(location),
            title: "n::k<1, 2>".into(),
            ..remark("5%0A\r\nz".into())
        };
        assert_eq!(
            annotation.command(),
            "::notice file=a%2Cb%3Ac%25.cu,line=3,title=n%3A%3Ak<1%2C 2>::5%250A%0D%0Az\n"
        );
    }
}
