//! Findings in Markdown.

use super::fixes::{best_fix, remedy};
use super::{Page, level_icon, table};
use crate::model::{Effect, Evidence, Finding, Fix, Level, Location, Report, Rule};
use crate::report::block_size_entry;
use crate::report::groups::TemplateGroup;
use crate::report::markup::{block, code, fit, folded, prose};
use crate::report::sentence::{self, Sentence};
use crate::target::names::headline;
use crate::util::words::counted;

/// What fits on one screen.
const OPEN_GROUPS: usize = 3;
const OPEN_ROWS: usize = 9;
const OPEN_SPILL_SITES: usize = 3;

/// The first errors or, without any, the first warnings and ungated gains.
/// Also returns the findings that they leave.
pub fn worst<'a>(groups: &[TemplateGroup<'a>], page: Page) -> (String, Vec<&'a Finding>) {
    let has_errors = groups.iter().any(|group| group.level == Level::Error);
    let is_open = |group: &&TemplateGroup| match group.level {
        Level::Error => true,
        Level::Warning => !has_errors,
        _ => !has_errors && group.findings.iter().any(|finding| finding.stale),
    };
    let open: Vec<&TemplateGroup> = groups.iter().filter(is_open).take(OPEN_GROUPS).collect();
    let rows = rows_each(&open);
    let (text, shown) = fit(
        open.iter().map(|group| section(group, rows, page)),
        page.room,
    );
    let left = groups.iter().flat_map(|group| {
        let is_shown = open[..shown].iter().any(|&open| std::ptr::eq(open, group));
        group
            .findings
            .iter()
            .copied()
            .skip(if is_shown { rows } else { 0 })
    });
    (text, left.collect())
}

/// The most rows that each group may show, so that together they stay within [`OPEN_ROWS`].
fn rows_each(groups: &[&TemplateGroup]) -> usize {
    let total = |rows: usize| {
        groups
            .iter()
            .map(|group| group.findings.len().min(rows))
            .sum::<usize>()
    };
    (1..=OPEN_ROWS)
        .rfind(|&rows| total(rows) <= OPEN_ROWS)
        .unwrap_or(1)
}

fn section(group: &TemplateGroup, rows: usize, page: Page) -> String {
    let shown = &group.findings[..rows.min(group.findings.len())];
    let first = shown[0];
    let icon = level_icon(group.level);
    if first.rule == Rule::NoBaseline {
        return format!(
            "{icon} **No baseline:** {}\n\n",
            prose(&Sentence::of(first).rest)
        );
    }
    let is_one_kernel = shown.iter().all(|finding| finding.name == first.name);
    let title = if is_one_kernel {
        &headline(&first.name)
    } else {
        &group.template
    };
    let mut text = format!(
        "{icon} **{}**{} · {}",
        code(title),
        place(first, page),
        first.rule
    );
    if shown.len() < group.findings.len() {
        text += &format!(" · the worst {} of {}", shown.len(), group.findings.len());
    }
    text += &match shown {
        [only] if only.arch.is_some() => {
            format!(
                "\n\nOn {}, {}\n\n",
                arch(only),
                described(only, page, false)
            )
        }
        [only] => format!("\n\n{}\n\n", described(only, page, false)),
        _ => format!("\n\n{}", group_table(shown, page)),
    };
    let has_fix = |wanted: fn(&Fix) -> bool| {
        shown
            .iter()
            .find(|finding| finding.fixes.iter().any(wanted))
    };
    let mended = has_fix(|fix| fix.recommended).or_else(|| has_fix(|_| true));
    text + &spill_sites(shown, page) + &remedy(mended.unwrap_or(&first), shown)
}

/// The worst lines of the first of these findings that has any.
fn spill_sites(findings: &[&Finding], page: Page) -> String {
    let Some(finding) = findings
        .iter()
        .find(|finding| !finding.spill_sites.is_empty())
    else {
        return String::new();
    };
    let whose = (findings.len() > 1).then(|| {
        format!(
            " of {} on {}",
            code(&headline(&finding.name)),
            arch(finding)
        )
    });
    let lines = finding
        .spill_sites
        .iter()
        .take(OPEN_SPILL_SITES)
        .map(|site| {
            let location = Location {
                path: site.path.clone(),
                line: Some(site.line),
            };
            format!(
                "- {}: {}\n",
                page.link(&location),
                sentence::spill_site(site)
            )
        });
    format!(
        "The worst spills{}:\n\n{}\n",
        whose.unwrap_or_default(),
        String::from_iter(lines)
    )
}

fn place(finding: &Finding, page: Page) -> String {
    let link = finding
        .location
        .as_ref()
        .map(|location| format!(" in {}", page.link(location)));
    link.unwrap_or_default()
}

pub fn arch(finding: &Finding) -> String {
    prose(finding.arch.as_deref().unwrap_or_default())
}

/// The message, with the change in bold before its cost, and the policy line that set the level.
/// A table leaves out a cost that would be the same in every row.
fn described(finding: &Finding, page: Page, in_table: bool) -> String {
    let is_plain_spill = finding.evidence
        == Evidence {
            moved: finding.evidence.moved.clone(),
            effect: Effect::MoreSpills,
            ..Evidence::default()
        };
    let message = match Sentence::of(finding) {
        Sentence {
            lead: Some(lead), ..
        } if in_table && is_plain_spill => format!("**{}**", prose(&lead)),
        Sentence {
            lead: Some(lead),
            rest,
        } => format!("**{}**: {}", prose(&lead), prose(&rest)),
        Sentence { rest, .. } => prose(&rest),
    };
    let policy = finding
        .policy
        .as_ref()
        .map(|line| format!(" (level set in {})", page.link(line)));
    let launch = finding
        .launch_location
        .as_ref()
        .map(|line| format!(" (launched at {})", page.link(line)));
    message + &launch.unwrap_or_default() + &policy.unwrap_or_default()
}

/// A row repeats neither the place nor the rule of its group's heading.
fn group_table(findings: &[&Finding], page: Page) -> String {
    let first = findings[0];
    let cells = |finding: &&Finding| {
        let place = (finding.location != first.location).then(|| place(finding, page));
        let rule = (finding.rule != first.rule).then(|| format!("{}: ", finding.rule));
        vec![
            code(&headline(&finding.name)) + &place.unwrap_or_default(),
            arch(finding),
            rule.unwrap_or_default() + &described(finding, page, true),
        ]
    };
    table(
        &["Kernel", "Arch", "What changed"],
        findings.iter().map(cells),
        usize::MAX,
    )
}

/// The folded table of the findings that [`worst`] left.
pub fn others(findings: &[&Finding], page: Page) -> String {
    if findings.is_empty() {
        return String::new();
    }
    let mut findings = findings.to_vec();
    findings.sort_by_key(|finding| finding.level);
    let counts: Vec<String> = findings
        .chunk_by(|a, b| a.level == b.level)
        .map(|same| counted(same.len(), same[0].level.as_str()))
        .collect();
    let cells = |finding: &&Finding| {
        let fix = best_fix(finding)
            .map(|fix| format!("<br>Fix ({}): {}", fix.standing(), code(&fix.text)));
        vec![
            format!(
                "{} {}{}",
                level_icon(finding.level),
                code(&headline(&finding.name)),
                place(finding, page)
            ),
            arch(finding),
            finding.rule.to_string(),
            described(finding, page, true) + &fix.unwrap_or_default(),
        ]
    };
    let table = table(
        &["Kernel", "Arch", "Rule", "What changed"],
        findings.iter().map(cells),
        page.room,
    );
    folded(&format!("Other findings: {}", counts.join(", ")), &table)
}

/// The policy entries that would settle the errors, then those that would waive them.
pub fn waivers(report: &Report, page: Page) -> String {
    let sizes = entries(
        "This may cost nothing at your block size: state that in the policy",
        report.findings.iter().filter_map(block_size_entry),
        page.room / 4,
    );
    let waivers = report
        .findings
        .iter()
        .filter_map(|finding| finding.waiver.clone());
    let room = page.room.saturating_sub(sizes.len());
    sizes + &entries("Policy entries that waive these errors", waivers, room)
}

fn entries(title: &str, entries: impl Iterator<Item = String>, room: usize) -> String {
    let mut seen = std::collections::HashSet::new();
    let lines = entries
        .filter(|entry| seen.insert(entry.clone()))
        .map(|entry| format!("  {entry}\n"));
    // A third of the room, since the fences grow with the backticks that the lines hold.
    match fit(lines.take(50), room / 3) {
        (_, 0) => String::new(),
        (lines, _) => folded(title, &block("yaml", &format!("kernels:\n{lines}"))),
    }
}
