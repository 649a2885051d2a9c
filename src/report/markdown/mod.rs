//! A report as GitHub-flavoured Markdown: errors and recommended fixes in the open, the rest folded.

mod accepted;
mod findings;
mod fixes;
mod kernels;

use itertools::Itertools;

use super::markup::{block, code, fit, folded, prose, url_path};
use super::{Renderer, groups, verdict_line};
use crate::model::{DEFAULT_VARIANT, Diagnostic, Level, Location, Report, Verdict};
use crate::util::inert::defuse;

pub(super) const RENDERER: Renderer = Renderer {
    report: |all, out| out.write_all(report(all, Page::UNBOUNDED).as_bytes()),
    listing: Some(|all, out| out.write_all(kernels::listing(all).as_bytes())),
    defuse,
};

/// Where the Markdown goes.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    /// The URL under which the repository's files are seen, for links to lines.
    pub files_url: Option<&'a str>,
    /// The most bytes that the page may take.
    pub room: usize,
}

impl Page<'_> {
    pub const UNBOUNDED: Self = Self {
        files_url: None,
        room: usize::MAX,
    };

    /// Kept back for the headings, counts and folds around lists.
    pub(super) const MARGIN: usize = 1000;

    /// The room that is left for a list after this text.
    fn after(self, text: &str) -> Self {
        Self {
            room: self.room.saturating_sub(text.len() + Self::MARGIN),
            ..self
        }
    }

    fn less(self, text: &str) -> Self {
        Self {
            room: self.room.saturating_sub(text.len()),
            ..self
        }
    }

    fn share(self, parts: usize) -> Self {
        Self {
            room: self.room / parts,
            ..self
        }
    }

    fn link(self, location: &Location) -> String {
        self.link_as(&location.to_string(), location)
    }

    fn link_as(self, label: &str, location: &Location) -> String {
        let label = code(label);
        let is_inside = location
            .path
            .split('/')
            .all(|part| !matches!(part, "" | ".."));
        let Some(url) = self.files_url.filter(|_| is_inside) else {
            return label;
        };
        let line = location
            .line
            .map(|line| format!("#L{line}"))
            .unwrap_or_default();
        format!("[{label}]({url}/{}{line})", url_path(&location.path))
    }
}

pub fn verdict_icon(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✅",
        _ => "❌",
    }
}

fn level_icon(level: Level) -> &'static str {
    match level {
        Level::Error => "🔴",
        Level::Warning => "🟡",
        Level::Notice | Level::Off => "🔵",
    }
}

pub fn report(report: &Report, page: Page) -> String {
    let variant =
        (report.variant != DEFAULT_VARIANT).then(|| format!(" {}", code(&report.variant)));
    let shard = report.shard.map(|shard| format!(" shard {shard}"));
    let heading = format!(
        "### {} regguard{}{} · {}\n\n",
        verdict_icon(report.verdict),
        variant.unwrap_or_default(),
        shard.unwrap_or_default(),
        verdict_line(report)
    );
    let accept = command(groups::accept_lead(report), &report.accept, page.share(4));
    let Body { open, rest } = body(report, page.less(&heading).less(&accept));
    [heading, open, accept, rest].concat()
}

/// A command to paste, if there is one and it fits.
fn command(lead: &str, line: &Option<String>, page: Page) -> String {
    match line {
        Some(line) if line.len() < page.room => format!("{lead}\n\n{}", block("sh", line)),
        _ => String::new(),
    }
}

/// What stands under a report's heading.
pub struct Body {
    pub open: String,
    /// The folded part.
    pub rest: String,
}

/// The room that a report's errors need to be listed at all.
pub fn least_room(report: &Report) -> usize {
    let errors = report
        .diagnostics
        .iter()
        .filter(|d| d.level == Level::Error);
    let size = errors.map(|error| paragraph(error).len()).sum::<usize>();
    size + remarks(report).concat().len() + findings::least_room(&groups::of(report))
}

/// The lines about the toolchain, the speed of fixes and a library's kernels.
fn remarks(report: &Report) -> [String; 3] {
    let lines = [
        groups::toolchain_line(report).map(|line| format!("> ⚠️ **{}**", prose(&line))),
        groups::speed_line(report).map(str::to_owned),
        groups::only_counted(report).map(|line| prose(&line)),
    ];
    lines.map(|line| line.map(|line| line + "\n\n").unwrap_or_default())
}

/// Errors take their room first, wherever they stand.
pub fn body(report: &Report, page: Page) -> Body {
    let remarks = remarks(report);
    let page = page.less(&remarks.concat());
    let [toolchain, speed, churn] = remarks;
    let groups = groups::of(report);
    let (gaps, notes): (Vec<_>, Vec<_>) =
        (report.diagnostics.iter()).partition(|d| d.level == Level::Error);
    let gaps = paragraphs(&gaps, page.after("").room);
    let errors = findings::errors(&groups, page.after(&gaps));
    let page = page.after(&gaps).less(&errors);
    let (warnings, others) = findings::warnings(&groups, page.share(2));
    let notes = diagnostics(&notes, page.less(&warnings).share(4));
    let page = page.less(&warnings).less(&notes);
    let overview = Some(overview(report))
        .filter(|table| table.len() <= page.room / 2)
        .unwrap_or_default();
    let blame = command(groups::BLAME_LEAD, &report.blame, page.share(8));
    let page = page.less(&overview).less(&blame);
    let accepted = String::from_iter(
        (report.accepted.iter()).map(|all| accepted::section(all, page.share(2))),
    );
    let page = page.less(&accepted);
    let waivers = findings::waivers(report, page.share(8));
    Body {
        open: [
            toolchain, gaps, notes, overview, errors, warnings, speed, blame, accepted, churn,
        ]
        .concat(),
        rest: findings::others(&others, page.less(&waivers)) + &waivers,
    }
}

fn overview(report: &Report) -> String {
    let rows = groups::overview(report)
        .into_iter()
        .map(|(level, rule, kernels)| {
            vec![
                format!("{} {}", level_icon(level), rule.summary()),
                rule.to_string(),
                kernels.to_string(),
            ]
        });
    table(&["In all", "Rule", "Kernels"], rows, usize::MAX)
}

fn paragraph(diagnostic: &Diagnostic) -> String {
    format!(
        "{} {}\n\n",
        level_icon(diagnostic.level),
        prose(&diagnostic.message)
    )
}

fn paragraphs(diagnostics: &[&Diagnostic], room: usize) -> String {
    let (text, shown) = fit(diagnostics.iter().copied().map(paragraph), room);
    text + &left_out(diagnostics.len() - shown)
}

/// The errors and the first few others, then the rest in a fold.
fn diagnostics(diagnostics: &[&Diagnostic], page: Page) -> String {
    const OPEN: usize = 4;
    let sorted = Vec::from_iter(diagnostics.iter().copied().sorted_by_key(|d| d.level));
    let open = sorted
        .partition_point(|d| d.level == Level::Error)
        .max(OPEN);
    let (text, shown) = fit(sorted.iter().copied().take(open).map(paragraph), page.room);
    let more = &sorted[shown..];
    if more.is_empty() {
        return text;
    }
    let list = paragraphs(more, page.less(&text).room);
    text + &folded(&format!("{} more about this run", more.len()), &list)
}

/// A table of the rows that fit, with a count of those that do not.
fn table(
    columns: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    room: usize,
) -> String {
    let count = rows.len();
    let (body, shown) = fit(rows.map(|cells| line(&cells)), room);
    let (head, rule) = (columns.join(" | "), "|:--".repeat(columns.len()));
    match shown {
        0 => left_out(count),
        _ => format!("| {head} |\n{rule}|\n{body}\n{}", left_out(count - shown)),
    }
}

fn line(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

fn left_out(count: usize) -> String {
    match count {
        0 => String::new(),
        _ => format!("{count} more did not fit here. The JSON report has them all.\n\n"),
    }
}
