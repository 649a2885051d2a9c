//! Findings in Markdown.

use itertools::Itertools;

use super::fixes::{arch, best_fix, remedies};
use super::{Page, level_icon, line, table};
use crate::model::{Effect, Evidence, Finding, Level, Location, Report, Rule};
use crate::report::groups::{TemplateGroup, label};
use crate::report::markup::{block, code, fit, folded, prose};
use crate::report::sentence::{self, Sentence};
use crate::report::{block_size_entry, entry_place};
use crate::util::words::counted;

/// How many warnings fit on one screen.
const OPEN_GROUPS: usize = 3;
const OPEN_ROWS: usize = 9;
const OPEN_SPILL_SITES: usize = 3;

/// Every error. The worst have a section each, as far as that leaves a table's row for the others.
pub fn errors(groups: &[TemplateGroup], page: Page) -> String {
    let groups = Vec::from_iter(groups.iter().filter(|group| group.level == Level::Error));
    let mut owed = least_room(groups.iter().copied());
    let (mut text, mut rest) = (String::new(), Vec::new());
    for group in groups {
        let own = least_room([group]);
        let section = (rest.is_empty() && text.len() + owed <= page.room)
            .then(|| section(group, &group.findings, page));
        match section.filter(|section| text.len() + section.len() + owed - own <= page.room) {
            Some(section) => (text, owed) = (text + &section, owed - own),
            None => rest.extend(group.findings.iter().copied()),
        }
    }
    let rows = rest.iter().map(|finding| brief_row(finding));
    let columns = ["Kernel", "Arch", "Rule", "What changed", "Fix"];
    let table = table(&columns, rows, page.room - text.len());
    text + &table
}

/// What the errors among these take as a table's rows.
pub fn least_room<'a>(groups: impl IntoIterator<Item = &'a TemplateGroup<'a>>) -> usize {
    let errors = groups
        .into_iter()
        .filter(|group| group.level == Level::Error);
    let findings = errors.flat_map(|group| &group.findings);
    findings
        .map(|finding| line(&brief_row(finding)).len())
        .sum()
}

fn brief_row(finding: &Finding) -> Vec<String> {
    let Sentence { lead, rest } = Sentence::of(finding);
    let fix = best_fix(finding).map(|fix| format!("{} ({})", code(&fix.text), fix.standing()));
    let mut cells = subject(finding, Page::UNBOUNDED);
    let cause = String::from_iter(
        finding
            .cause
            .iter()
            .map(|cause| format!("; {}", cause.text)),
    );
    cells.extend([
        prose(&(lead.unwrap_or(rest) + &cause)),
        fix.unwrap_or_default(),
    ]);
    cells
}

/// The cells for a finding's kernel, architecture and rule.
fn subject(finding: &Finding, page: Page) -> Vec<String> {
    let (icon, name) = (level_icon(finding.level), code(&label(finding)));
    let kernel = format!("{icon} {name}{}", place(finding, page));
    vec![kernel, arch(finding), finding.rule.to_string()]
}

/// Of the other findings, those with a recommended fix and, if there is no error, the first
/// warnings and ungated gains. Also returns the ones that it leaves.
pub fn warnings<'a>(groups: &[TemplateGroup<'a>], page: Page) -> (String, Vec<&'a Finding>) {
    let has_errors = groups.iter().any(|group| group.level == Level::Error);
    let is_open = |group: &&TemplateGroup| {
        !has_errors
            && (group.level == Level::Warning || group.findings.iter().any(|finding| finding.stale))
    };
    let open: Vec<&TemplateGroup> = groups.iter().filter(is_open).take(OPEN_GROUPS).collect();
    let rows = rows_each(&open);
    let (mut text, mut left) = (String::new(), Vec::new());
    for group in groups.iter().filter(|group| group.level != Level::Error) {
        let is_open = open.iter().any(|&open| std::ptr::eq(open, group));
        let mut shown = group.findings.clone();
        let mut rest = shown.split_off(if is_open { rows.min(shown.len()) } else { 0 });
        shown.extend(rest.extract_if(.., |finding| finding.has_recommended_fix()));
        let section = (!shown.is_empty()).then(|| section(group, &shown, page));
        match section.filter(|section| text.len() + section.len() <= page.room) {
            Some(section) => text += &section,
            None => left.extend(shown),
        }
        left.extend(rest);
    }
    (text, left)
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

fn section(group: &TemplateGroup, shown: &[&Finding], page: Page) -> String {
    let first = shown[0];
    let icon = level_icon(group.level);
    if first.rule == Rule::NoBaseline {
        return format!(
            "{icon} **No baseline:** {}\n\n",
            prose(&Sentence::of(first).rest)
        );
    }
    let title = code(&group.title(shown));
    let mut text = match group.cause {
        Some(cause) => {
            let name = cause.location().map_or(prose(&cause.name), |place| {
                page.link_as(&cause.name, &place)
            });
            let kernels = match shown.iter().map(|finding| &finding.name).all_equal() {
                true => title + &place(first, page),
                false => group.title(shown).into_owned(),
            };
            format!("{icon} **Caused by {name}**: {kernels} · {}", first.rule)
        }
        None => format!("{icon} **{title}**{} · {}", place(first, page), first.rule),
    };
    if shown.len() < group.findings.len() {
        text += &format!(" · the worst {} of {}", shown.len(), group.findings.len());
    }
    text += "\n\n";
    if let [only] = shown {
        text.extend(only.arch.is_some().then(|| format!("On {}, ", arch(only))));
        text += &(described(only, page, false) + "\n\n");
    } else {
        text += &group_table(shown, page);
    }
    text + &spill_sites(shown, page) + &remedies(shown)
}

/// The worst lines of the first of these findings that has any.
fn spill_sites(findings: &[&Finding], page: Page) -> String {
    let Some(finding) = findings
        .iter()
        .find(|finding| !finding.spill_sites.is_empty())
    else {
        return String::new();
    };
    let mut text = if finding.rule == Rule::Spills {
        "The worst spills"
    } else {
        "The uses of local memory"
    }
    .to_owned();
    if findings.len() > 1 {
        let name = code(&label(finding));
        text += &format!(" of {name} on {}", arch(finding));
    }
    text += ":\n\n";
    for site in finding.spill_sites.iter().take(OPEN_SPILL_SITES) {
        let link = page.link(&Location {
            path: site.path.clone(),
            line: Some(site.line),
        });
        text += &format!("- {link}: {}\n", sentence::spill_site(site));
    }
    text + "\n"
}

fn place(finding: &Finding, page: Page) -> String {
    let link = finding
        .location
        .as_ref()
        .map(|location| format!(" in {}", page.link(location)));
    link.unwrap_or_default()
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
    let Sentence { lead, rest } = Sentence::of(finding);
    let mut message = match lead {
        Some(lead) if in_table && is_plain_spill => format!("**{}**", prose(&lead)),
        Some(lead) => format!("**{}**: {}", prose(&lead), prose(&rest)),
        None => prose(&rest),
    };
    if let Some(line) = &finding.launch_location {
        message += &format!(" (launched at {})", page.link(line));
    }
    if let Some(cause) = &finding.cause {
        message += &format!("; {}", prose(&cause.brief()));
    }
    if let Some(line) = &finding.policy {
        message += &format!(" (level set in {})", page.link(line));
    }
    message
}

/// A row repeats neither the place nor the rule of its group's heading.
fn group_table(findings: &[&Finding], page: Page) -> String {
    let first = findings[0];
    let cells = |finding: &&Finding| {
        let place = (finding.location != first.location || first.cause.is_some())
            .then(|| place(finding, page));
        let rule = (finding.rule != first.rule).then(|| format!("{}: ", finding.rule));
        vec![
            code(&label(finding)) + &place.unwrap_or_default(),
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

/// The folded table of the findings that [`warnings`] left.
pub fn others(findings: &[&Finding], page: Page) -> String {
    if findings.is_empty() {
        return String::new();
    }
    let mut findings = findings.to_vec();
    findings.sort_by_key(|finding| finding.level);
    let levels = findings.iter().map(|one| one.level).dedup_with_count();
    let counts = levels
        .map(|(count, level)| counted(count, level.as_str()))
        .join(", ");
    let cells = |finding: &&Finding| {
        let fix = best_fix(finding)
            .map(|fix| format!("<br>Fix ({}): {}", fix.standing(), code(&fix.text)));
        let mut cells = subject(finding, page);
        cells.push(described(finding, page, true) + &fix.unwrap_or_default());
        cells
    };
    let table = table(
        &["Kernel", "Arch", "Rule", "What changed"],
        findings.iter().map(cells),
        page.room,
    );
    folded(&format!("Other findings: {counts}"), &table)
}

/// The policy entries that would settle the errors, then those that would waive them.
pub fn waivers(report: &Report, page: Page) -> String {
    let lead = prose(&format!("Add these {}:", entry_place(report)));
    let sizes = entries(
        "This may cost nothing at your block size: state that in a policy",
        &lead,
        report.findings.iter().filter_map(block_size_entry),
        page.room / 4,
    );
    let waivers = report
        .findings
        .iter()
        .filter_map(|finding| finding.waiver.clone());
    let room = page.room.saturating_sub(sizes.len());
    sizes
        + &entries(
            "Policy entries that waive these errors",
            &lead,
            waivers,
            room,
        )
}

fn entries(title: &str, lead: &str, entries: impl Iterator<Item = String>, room: usize) -> String {
    let lines = entries.unique().map(|entry| format!("  {entry}\n"));
    // A third of the room, since the fences grow with the backticks that the lines hold.
    match fit(lines.take(50), room.saturating_sub(lead.len()) / 3) {
        (_, 0) => String::new(),
        (lines, _) => folded(
            title,
            &format!("{lead}\n\n{}", block("yaml", &format!("kernels:\n{lines}"))),
        ),
    }
}
