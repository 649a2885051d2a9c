//! The bot's one comment on a pull request, for the whole matrix.

use super::markdown::{Body, Page, body, verdict_icon};
use super::markup::{block, code, fit, folded, html_code};
use super::verdict_line;
use crate::model::{Code, Finding, Report, Rule, Verdict};
use crate::util::words::counted;

/// The least room in which a variant's section still says something.
const LEAST_SECTION: usize = 8_000;

pub struct Comment<'a> {
    /// One for each variant.
    pub reports: &'a [Report],
    pub head: &'a str,
    pub run_url: &'a str,
    /// Whether every variant that the bot waits for was measured.
    pub is_complete: bool,
}

impl Comment<'_> {
    /// Whether there is nothing that a reviewer should see.
    pub fn is_clean(&self) -> bool {
        !self
            .reports
            .iter()
            .any(|report| report.is_open() || report.accepts_errors())
    }

    pub fn markdown(&self, page: Page) -> String {
        let mut reports: Vec<&Report> = self.reports.iter().collect();
        reports.sort_by_key(|report| std::cmp::Reverse(report.verdict));
        let worst = reports
            .first()
            .map_or(Verdict::Unmeasured, |report| report.verdict);
        let top = format!(
            "### {} regguard · {}\n\n",
            verdict_icon(worst),
            self.headline(worst)
        );
        let top = top + &overview(&reports, page.room / 8);
        let (next, footer) = (self.next_step(worst), self.footer());

        reports.retain(|report| report.is_open() || report.accepted.is_some());
        let room = page
            .room
            .saturating_sub(top.len() + next.len() + footer.len() + 200);
        let page = Page { room, ..page };
        let middle = match reports[..] {
            [only] if self.reports.len() == 1 => {
                let Body { open, rest } = body(only, page);
                [open, next, rest].concat()
            }
            _ => sections(&reports, page) + &next,
        };
        [top, middle, footer].concat()
    }

    fn headline(&self, worst: Verdict) -> String {
        let count = |verdict| {
            self.reports
                .iter()
                .filter(|report| report.verdict == verdict)
                .count()
        };
        match self.reports {
            _ if worst == Verdict::Pass && !self.reports.iter().any(Report::is_open) => {
                match self.is_clean() {
                    true => "Passed: clean now".to_owned(),
                    false => "Passed: clean now, with accepted regressions".to_owned(),
                }
            }
            _ if worst == Verdict::Pass && self.is_stale() => {
                "Passed, but the baseline is out of date".to_owned()
            }
            [only] => verdict_line(only),
            all if worst == Verdict::Pass => {
                format!("Passed in {}, with warnings", counted(all.len(), "variant"))
            }
            all => format!(
                "Not passed in {} of {}",
                all.len() - count(Verdict::Pass),
                counted(all.len(), "variant")
            ),
        }
    }

    fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.reports.iter().flat_map(|report| &report.findings)
    }

    fn is_stale(&self) -> bool {
        self.findings().any(|finding| finding.stale)
    }

    fn next_step(&self, worst: Verdict) -> String {
        let lead = match worst {
            _ if !self.is_complete => {
                return "Nothing can be accepted until every job has been measured.\n\n".to_owned();
            }
            _ if !self.reports.iter().any(Report::has_something_to_accept) => return String::new(),
            Verdict::Fail | Verdict::Pass
                if self
                    .findings()
                    .all(|finding| finding.rule == Rule::NoBaseline) =>
            {
                "To commit these figures as the first baseline"
            }
            Verdict::Pass if self.is_stale() => {
                "**These figures are not gated until they are in the baseline.** To commit them"
            }
            _ if self.reports.iter().any(Report::is_open) => {
                "**Is this intended?** To commit these figures as the baseline"
            }
            _ => return String::new(),
        };
        format!(
            "{lead}, someone with write access comments:\n\n{}",
            block("", &format!("/regguard accept {}", self.head))
        )
    }

    fn footer(&self) -> String {
        let commit = self.head.get(..7).unwrap_or(self.head);
        format!(
            "<sub>Measured for {} in [this run]({}) · `/regguard help`</sub>\n",
            code(commit),
            self.run_url
        )
    }
}

fn title(report: &Report) -> String {
    let shard = report.shard.map(|shard| format!(" shard {shard}"));
    format!(
        "{} {}{}",
        verdict_icon(report.verdict),
        code(&report.variant),
        shard.unwrap_or_default()
    )
}

fn overview(reports: &[&Report], room: usize) -> String {
    if reports.len() < 2 {
        return String::new();
    }
    let rows = reports
        .iter()
        .map(|report| format!("| {} | {} |\n", title(report), result(report)));
    let (rows, shown) = fit(rows, room);
    let more =
        (shown < reports.len()).then(|| format!("| and {} more | |\n", reports.len() - shown));
    format!(
        "| Variant | Result |\n|:--|:--|\n{rows}{}\n",
        more.unwrap_or_default()
    )
}

fn result(report: &Report) -> String {
    if report
        .diagnostics
        .iter()
        .any(|diagnostic| diagnostic.is(Code::NeverReported))
    {
        return "Not judged: a job never reported".to_owned();
    }
    let cause = report
        .toolchain_change
        .as_ref()
        .map(|_| ". **The toolchain changed**");
    verdict_line(report) + cause.unwrap_or_default()
}

/// Variants tend to repeat each other, so of those that were judged only the first is open.
fn sections(reports: &[&Report], page: Page) -> String {
    let most = reports.len().min(page.room / LEAST_SECTION).max(1);
    let share = Page {
        room: (page.room / most).saturating_sub(300),
        ..page
    };
    let first_judged = reports
        .iter()
        .position(|report| report.verdict <= Verdict::Fail);
    let section = |(index, report): (usize, &&Report)| {
        let Body { open, rest } = body(report, share);
        if first_judged.is_none_or(|first| index <= first) {
            return format!("#### {}\n\n{open}{rest}", title(report));
        }
        let summary = format!(
            "{} {}",
            verdict_icon(report.verdict),
            html_code(&report.variant)
        );
        folded(&summary, &(open + &rest))
    };
    let (text, shown) = fit(reports.iter().enumerate().map(section), page.room);
    match reports.len() - shown {
        0 => text,
        more => format!(
            "{text}The run's summary has the details of {}.\n\n",
            counted(more, "more variant")
        ),
    }
}
