//! Findings and their fixes in Markdown.

use super::{Page, level_icon, table};
use crate::model::{Finding, Fix, FixStatus, Level, Report};
use crate::render::counted;
use crate::render::groups::Group;
use crate::render::markup::{block, code, fit, folded, prose};

/// What fits on one screen.
const OPEN_GROUPS: usize = 3;
const OPEN_ROWS: usize = 9;
/// A longer patch is no small fix; the JSON has it.
const LONGEST_PATCH: usize = 3000;

/// The first errors or, without any, the first warnings and ungated gains; and the findings that they leave.
pub fn worst<'a>(groups: &[Group<'a>], page: Page) -> (String, Vec<&'a Finding>) {
    let has_errors = groups.iter().any(|group| group.level == Level::Error);
    let is_open = |group: &&Group| match group.level {
        Level::Error => true,
        Level::Warning => !has_errors,
        _ => !has_errors && group.findings.iter().any(|finding| finding.stale),
    };
    let open: Vec<&Group> = groups.iter().filter(is_open).take(OPEN_GROUPS).collect();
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
fn rows_each(groups: &[&Group]) -> usize {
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

fn section(group: &Group, rows: usize, page: Page) -> String {
    let shown = &group.findings[..rows.min(group.findings.len())];
    let first = shown[0];
    let title = if shown.len() == 1 {
        &*first.name
    } else {
        &group.template
    };
    let mut text = format!("{} **{}**", level_icon(group.level), code(title));
    if let Some(location) = &first.location {
        text += &format!(" in {}", page.link(location));
    }
    if shown.len() < group.findings.len() {
        text += &format!(" (the worst {} of {})", shown.len(), group.findings.len());
    }
    text += "\n\n";
    text += &match shown {
        [only] => format!("{}{}\n\n", arch_prefix(only), described(only, page)),
        _ => group_table(shown, page),
    };
    let mended = shown.iter().find(|finding| !finding.fixes.is_empty());
    text + &remedy(mended.unwrap_or(&first), shown)
}

fn arch_prefix(finding: &Finding) -> String {
    finding
        .arch
        .as_ref()
        .map(|arch| format!("On {}: ", prose(arch)))
        .unwrap_or_default()
}

pub fn arch(finding: &Finding) -> String {
    prose(finding.arch.as_deref().unwrap_or_default())
}

/// The message, with its rule and the policy line that set its level.
fn described(finding: &Finding, page: Page) -> String {
    let policy = finding
        .policy
        .as_ref()
        .map(|line| format!(", set in {}", page.link(line)));
    format!(
        "{} <sub>{}{}</sub>",
        prose(&finding.message),
        finding.rule,
        policy.unwrap_or_default()
    )
}

fn group_table(findings: &[&Finding], page: Page) -> String {
    let cells = |finding: &&Finding| {
        let elsewhere = finding
            .location
            .as_ref()
            .filter(|_| finding.location != findings[0].location);
        let place = elsewhere.map(|location| format!(" in {}", page.link(location)));
        vec![
            code(&finding.name) + &place.unwrap_or_default(),
            arch(finding),
            described(finding, page),
        ]
    };
    table(
        &["Kernel", "Arch", "What changed"],
        findings.iter().map(cells),
        usize::MAX,
    )
}

fn best_fix(finding: &Finding) -> Option<&Fix> {
    finding
        .fixes
        .iter()
        .find(|fix| fix.status != FixStatus::Rejected)
}

/// The best fix ready to paste, the others in a line each, then the advice.
fn remedy(finding: &Finding, among: &[&Finding]) -> String {
    let note = |fix: &Fix| {
        fix.note
            .as_deref()
            .map(|note| format!(" {}", prose(note)))
            .unwrap_or_default()
    };
    let fix_text = |finding| best_fix(finding).map(|fix| (&fix.text, fix.status));
    let best = best_fix(finding);
    let mut text = String::new();
    if let Some(fix) = best {
        let is_for_all = among
            .iter()
            .all(|other| fix_text(other) == fix_text(finding));
        let whom = if is_for_all {
            String::new()
        } else {
            format!(" for {} on {}", code(&finding.name), arch(finding))
        };
        text += &format!(
            "**Fix ({})**{whom}: {}.{}\n\n",
            fix.status.as_str(),
            code(&fix.text),
            note(fix)
        );
        text += &pasteable(fix).unwrap_or_default();
    }
    let others = finding.fixes.iter().filter(|&fix| Some(fix) != best);
    for fix in others.take(4) {
        let label = match fix.status {
            FixStatus::Verified => "Also verified",
            FixStatus::Untried => "Untried",
            FixStatus::Rejected => "Tried and rejected, do not use",
        };
        text += &format!("- {label}: {}.{}\n", code(&fix.text), note(fix));
    }
    if finding.fixes.len() > usize::from(best.is_some()) {
        text.push('\n');
    }
    if let Some(advice) = &finding.advice {
        text += &format!("**Advice:** {}\n\n", prose(advice));
    }
    text
}

fn pasteable(fix: &Fix) -> Option<String> {
    let patch = fix.patch.as_ref().map(|patch| ("diff", patch));
    let (language, text) = patch.or(fix.build_line.as_ref().map(|line| ("", line)))?;
    (text.len() <= LONGEST_PATCH).then(|| block(language, text))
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
        let place = finding
            .location
            .as_ref()
            .map(|location| format!(" in {}", page.link(location)));
        let fix = best_fix(finding)
            .map(|fix| format!("<br>Fix ({}): {}", fix.status.as_str(), code(&fix.text)));
        vec![
            format!(
                "{} {}{}",
                level_icon(finding.level),
                code(&finding.name),
                place.unwrap_or_default()
            ),
            arch(finding),
            described(finding, page) + &fix.unwrap_or_default(),
        ]
    };
    let table = table(
        &["Kernel", "Arch", "What changed"],
        findings.iter().map(cells),
        page.room,
    );
    folded(&format!("Other findings: {}", counts.join(", ")), &table)
}

/// The policy entries that would waive the errors.
pub fn waivers(report: &Report, page: Page) -> String {
    let mut seen = std::collections::HashSet::new();
    let entries = report
        .findings
        .iter()
        .filter_map(|finding| finding.waiver.as_ref());
    let lines = entries
        .filter(|entry| seen.insert(*entry))
        .map(|entry| format!("  {entry}\n"));
    // A third of the room, since the fences grow with the backticks that the lines hold.
    match fit(lines.take(50), page.room / 3) {
        (_, 0) => String::new(),
        (lines, _) => folded(
            "Policy entries that waive these errors",
            &block("yaml", &format!("kernels:\n{lines}")),
        ),
    }
}
