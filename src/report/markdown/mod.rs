//! A report as GitHub-flavoured Markdown: the worst on one screen, the rest folded.

mod accepted;
mod findings;
mod fixes;
mod kernels;

use super::markup::{block, code, fit, folded, prose, url_path};
use super::{Renderer, groups, verdict_line};
use crate::model::{DEFAULT_VARIANT, Diagnostic, Level, Location, Report, Verdict};
use crate::util::actions;

pub(super) const RENDERER: Renderer = Renderer {
    report: |all, out| out.write_all(report(all, Page::UNBOUNDED).as_bytes()),
    listing: Some(|all, out| out.write_all(kernels::listing(all).as_bytes())),
    defuse: actions::defuse,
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
    const MARGIN: usize = 1000;

    /// The room that is left for a list after this text.
    fn after(self, text: &str) -> Self {
        Self {
            room: self.room.saturating_sub(text.len() + Self::MARGIN),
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
        let label = code(&location.to_string());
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
    if verdict == Verdict::Pass {
        "✅"
    } else {
        "❌"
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
    let accept = report
        .accept
        .as_ref()
        .filter(|command| command.len() < page.room / 4);
    let accept = accept.map(|command| {
        format!(
            "{}\n\n{}",
            groups::accept_lead(report),
            block("sh", command)
        )
    });
    let accept = accept.unwrap_or_default();
    let Body { open, rest } = body(report, page.after(&heading).after(&accept));
    [heading, open, accept, rest].concat()
}

/// What stands under a report's heading.
pub struct Body {
    pub open: String,
    /// The folded part.
    pub rest: String,
}

pub fn body(report: &Report, page: Page) -> Body {
    let mut open = String::new();
    if let Some(line) = groups::toolchain_line(report) {
        open += &format!("> ⚠️ **{}**\n\n", prose(&line));
    }
    open += &diagnostics(&report.diagnostics, page.after(&open).share(4));
    let overview = groups::overview(report)
        .into_iter()
        .map(|(level, rule, kernels)| {
            vec![
                format!("{} {}", level_icon(level), rule.summary()),
                rule.to_string(),
                kernels.to_string(),
            ]
        });
    open += &table(
        &["In all", "Rule", "Kernels"],
        overview,
        page.after(&open).room / 4,
    );
    let groups = groups::of(report);
    let (worst, others) = findings::worst(&groups, page.after(&open).share(2));
    open += &worst;
    open.extend(groups::speed_line(report).map(|line| format!("{line}\n\n")));
    let blame = report
        .blame
        .as_ref()
        .filter(|command| command.len() < page.after(&open).room / 8);
    open.extend(blame.map(|command| format!("{}\n\n{}", groups::BLAME_LEAD, block("sh", command))));
    if let Some(accepted) = &report.accepted {
        open += &accepted::section(accepted, page.after(&open).share(2));
    }
    if let Some(line) = groups::library_churn(report) {
        open += &format!("{}\n\n", prose(&line));
    }
    let waivers = findings::waivers(report, page.after(&open).share(8));
    let rest = findings::others(&others, page.after(&open).after(&waivers)) + &waivers;
    Body { open, rest }
}

fn diagnostics(diagnostics: &[Diagnostic], page: Page) -> String {
    const OPEN: usize = 4;
    let mut sorted: Vec<_> = diagnostics.iter().collect();
    sorted.sort_by_key(|diagnostic| diagnostic.level);
    let paragraph = |d: &&Diagnostic| format!("{} {}\n\n", level_icon(d.level), prose(&d.message));
    let (text, shown) = fit(sorted.iter().take(OPEN).map(paragraph), page.room);
    let more = &sorted[shown..];
    if more.is_empty() {
        return text;
    }
    let (list, listed) = fit(more.iter().map(paragraph), page.after(&text).room);
    text + &folded(
        &format!("{} more about this run", more.len()),
        &(list + &left_out(more.len() - listed)),
    )
}

/// A table of the rows that fit, with a count of those that do not.
fn table(
    columns: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    room: usize,
) -> String {
    let count = rows.len();
    let (body, shown) = fit(
        rows.map(|cells| format!("| {} |\n", cells.join(" | "))),
        room,
    );
    let head = format!(
        "| {} |\n{}|\n",
        columns.join(" | "),
        "|:--".repeat(columns.len())
    );
    let table = if shown == 0 {
        String::new()
    } else {
        format!("{head}{body}\n")
    };
    table + &left_out(count - shown)
}

fn left_out(count: usize) -> String {
    match count {
        0 => String::new(),
        _ => format!("{count} more did not fit here. The JSON report has them all.\n\n"),
    }
}
