//! The bot's comment on a pull request: one for a project's whole matrix.

use super::markdown::{Body, Page, body, least_room, verdict_icon};
use super::markup::{block, code, fit, folded, html_code, prose};
use super::verdict_line;
use crate::model::{Code, Finding, Level, Report, Rule, Verdict};
use crate::util::words::counted;

/// The least room in which a variant's section still says something.
const LEAST_SECTION: usize = 2_000;
/// For a section's heading, and its counts of what did not fit.
const AROUND_SECTION: usize = 400;

/// What `/regguard accept` would do.
pub enum Offer {
    Accept,
    /// There is nothing to commit.
    Nothing,
    /// A variant that the bot waits for was not measured.
    Incomplete,
    /// It would be declined, for this reason.
    Declined(String),
}

pub struct Comment<'a> {
    /// Its folder, unless that is the repository's root.
    pub project: Option<&'a str>,
    /// One for each variant.
    pub reports: &'a [Report],
    pub head: &'a str,
    pub run_url: &'a str,
    /// The verdict on a variant of which a job left no artifact.
    pub absence: Option<&'a str>,
    pub offer: Offer,
}

impl Comment<'_> {
    /// Whether there is nothing that a reviewer should see.
    pub fn is_clean(&self) -> bool {
        !self
            .reports
            .iter()
            .any(|report| report.is_open() || report.accepts_errors())
    }

    /// The same, but for the jobs that left no artifact.
    pub fn is_clean_so_far(&self) -> bool {
        let mut diagnostics = self.reports.iter().flat_map(|report| &report.diagnostics);
        diagnostics.all(|found| found.level != Level::Error || found.is(Code::NeverReported))
            && !self.findings().any(Finding::is_open)
            && !self.reports.iter().any(Report::accepts_errors)
    }

    pub fn markdown(&self, page: Page) -> String {
        let mut reports: Vec<&Report> = self.reports.iter().collect();
        reports.sort_by_key(|report| std::cmp::Reverse(report.verdict));
        let worst = reports
            .first()
            .map_or(Verdict::Unmeasured, |report| report.verdict);
        let top = format!(
            "### {} regguard{} · {}\n\n",
            verdict_icon(worst),
            self.project
                .map(|name| format!(" in {}", code(name)))
                .unwrap_or_default(),
            self.headline(worst)
        );
        let top = top + &overview(&reports, self.absence, page.room / 8);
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
            [only] => absent(only, self.absence).map_or_else(|| verdict_line(only), str::to_owned),
            all if worst == Verdict::Pass => {
                format!("Passed in {}, with warnings", counted(all.len(), "variant"))
            }
            all => format!(
                "Not passed in {} of {}",
                all.iter()
                    .filter(|one| one.verdict != Verdict::Pass)
                    .count(),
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
        let lead = match &self.offer {
            Offer::Nothing => return String::new(),
            Offer::Incomplete => {
                return "Nothing can be accepted until every job has been measured.\n\n".to_owned();
            }
            Offer::Declined(reason) => {
                return format!(
                    "**The bot cannot commit these figures:** {}\n\n",
                    prose(reason)
                );
            }
            _ if worst <= Verdict::Fail
                && self
                    .findings()
                    .all(|finding| finding.rule == Rule::NoBaseline) =>
            {
                "To commit these figures as the first baseline"
            }
            _ if worst == Verdict::Pass && self.is_stale() => {
                "**Later changes to these figures go unchecked until they are in the baseline.** To commit them"
            }
            _ if self.findings().any(Finding::is_failed_launch) => {
                "**Fix the launch first:** accepting these figures will not make the kernel start. To commit them anyway"
            }
            _ => "**Is this intended?** To commit these figures as the baseline",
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

fn overview(reports: &[&Report], absence: Option<&str>, room: usize) -> String {
    if reports.len() < 2 {
        return String::new();
    }
    let rows = reports
        .iter()
        .map(|report| format!("| {} | {} |\n", title(report), result(report, absence)));
    let (rows, shown) = fit(rows, room);
    let more =
        (shown < reports.len()).then(|| format!("| and {} more | |\n", reports.len() - shown));
    format!(
        "| Variant | Result |\n|:--|:--|\n{rows}{}\n",
        more.unwrap_or_default()
    )
}

fn absent<'a>(report: &Report, absence: Option<&'a str>) -> Option<&'a str> {
    absence.filter(|_| {
        report
            .diagnostics
            .iter()
            .any(|found| found.is(Code::NeverReported))
    })
}

fn result(report: &Report, absence: Option<&str>) -> String {
    if let Some(line) = absent(report, absence) {
        return line.to_owned();
    }
    let cause = report
        .toolchain_change
        .as_ref()
        .map(|_| ". **The toolchain changed**");
    verdict_line(report) + cause.unwrap_or_default()
}

/// Each variant gets the room that its errors need, and a share of what is left. Variants tend to
/// repeat each other, so one that passes is folded unless it is the first or has a recommended fix.
fn sections(reports: &[&Report], page: Page) -> String {
    let room = page.room.saturating_sub(Page::MARGIN);
    let mut needs = Vec::from_iter(
        reports
            .iter()
            .map(|report| least_room(report) + AROUND_SECTION),
    );
    // Where not all fit, the longest lists are cut first.
    let mut most = room;
    while needs.iter().sum::<usize>() > room && most > LEAST_SECTION {
        most -= most / 20;
        needs.iter_mut().for_each(|need| *need = most.min(*need));
    }
    let mut used = 0;
    let section = |(index, report): (usize, &&Report)| {
        let spare = room.saturating_sub(used + needs[index..].iter().sum::<usize>());
        let own = needs[index] + spare / (reports.len() - index);
        let room = (own + Page::MARGIN).saturating_sub(AROUND_SECTION);
        let Body { open, rest } = body(report, Page { room, ..page });
        let is_open = index == 0
            || report.verdict != Verdict::Pass
            || report.findings.iter().any(Finding::has_recommended_fix);
        let text = match is_open {
            true => format!("#### {}\n\n{open}{rest}", title(report)),
            false => {
                let icon = verdict_icon(report.verdict);
                folded(
                    &format!("{icon} {}", html_code(&report.variant)),
                    &(open + &rest),
                )
            }
        };
        used += text.len();
        text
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
