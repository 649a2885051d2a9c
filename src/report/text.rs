//! Reports for a terminal. The destination takes the colours out where they are not wanted.

use std::collections::HashSet;
use std::io::{self, Write};

use anstyle::AnsiColor;
use itertools::Itertools;

use super::groups::{self, TemplateGroup};
use super::sentence::{self, Sentence};
use super::terminal::{BOLD, DIM, colour, diagnostic, indented};
use super::{Renderer, verdict_line};
use crate::model::{Finding, Fix, Level, Report, Rule, Verdict};
use crate::util::inert::{defuse, inert, inert_lines};
use crate::util::shell;
use crate::util::words::counted;

pub(super) const RENDERER: Renderer = Renderer {
    report,
    listing: Some(super::table::write),
    defuse,
};

/// Every error is listed; of a template's lesser findings, this many.
const SHOWN_PER_GROUP: usize = 5;
const SHOWN_SPILL_SITES: usize = 5;

pub fn report(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    if let Some(line) = groups::toolchain_line(report) {
        writeln!(out, "{BOLD}{}{BOLD:#}\n", inert(&line))?;
    }
    let (errors, others): (Vec<_>, Vec<_>) = report
        .diagnostics
        .iter()
        .partition(|d| d.level == Level::Error);
    errors.into_iter().try_for_each(|d| diagnostic(d, out))?;
    groups::of(report)
        .iter()
        .try_for_each(|group| write_group(group, report, out))?;
    others.into_iter().try_for_each(|d| diagnostic(d, out))?;
    if let Some(line) = groups::only_counted(report) {
        writeln!(out, "{line}\n")?;
    }
    if let Some(accepted) = &report.accepted {
        writeln!(out, "{BOLD}{}{BOLD:#}", groups::accepted_line(accepted))?;
        for finding in &accepted.findings {
            writeln!(
                out,
                "  [{}] {}",
                finding.rule,
                inert(&super::plain::row(finding))
            )?;
        }
        writeln!(out)?;
    }
    let overview = groups::overview(report);
    for &(level, rule, kernels) in &overview {
        let style = colour(level);
        writeln!(
            out,
            "{:>14}  {style}{level}[{rule}]{style:#}: {}",
            counted(kernels, "kernel"),
            rule.summary()
        )?;
    }
    if !overview.is_empty() {
        writeln!(out)?;
    }
    if let Some(path) = &report.full_text {
        let lead = "Some lists above are cut short. To see them in full:";
        write_command(lead, &shell::command_line(&["cat", path]), out)?;
    }
    if let Some(command) = &report.blame {
        write_command(groups::BLAME_LEAD, command, out)?;
    }
    if let Some(line) = groups::speed_line(report) {
        writeln!(out, "{line}\n")?;
    }
    if let Some(command) = &report.accept {
        write_command(groups::accept_lead(report), command, out)?;
    }
    let style = match report.verdict {
        Verdict::Pass => AnsiColor::Green.on_default().bold(),
        _ => colour(Level::Error),
    };
    writeln!(out, "{style}{}{style:#}", verdict_line(report))
}

fn write_command(lead: &str, command: &str, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{lead}\n  {}\n", inert(command))
}

/// Whether the report has lists that are cut short on a terminal.
pub fn is_long(report: &Report) -> bool {
    let is_long = |group: &TemplateGroup| group.findings.len() > shown_of(group);
    groups::of(report).iter().any(is_long)
        || report
            .findings
            .iter()
            .any(|finding| finding.spill_sites.len() > SHOWN_SPILL_SITES)
}

fn shown_of(group: &TemplateGroup) -> usize {
    if group.level == Level::Error {
        usize::MAX
    } else {
        SHOWN_PER_GROUP
    }
}

fn write_group(group: &TemplateGroup, report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let style = colour(group.level);
    let is_one_kernel = group.findings.iter().map(|one| &one.name).all_equal();
    let (level, title) = (group.level, group.title(&group.findings));
    let title = group.cause.map_or(title.clone(), |cause| {
        format!("caused by {}, in {title}", cause.name).into()
    });
    writeln!(
        out,
        "{style}{level}{style:#}: {BOLD}{}{BOLD:#}",
        inert(&title)
    )?;

    let (limit, sites) = if report.full_text.is_some() {
        (shown_of(group), SHOWN_SPILL_SITES)
    } else {
        (usize::MAX, usize::MAX)
    };
    let mut location = None;
    let entry_place = super::entry_place(report);
    // Instantiations often share a fix, which is then shown once.
    let mut said = HashSet::new();
    for finding in group.findings.iter().take(limit) {
        if let Some(place) = finding
            .location
            .as_ref()
            .filter(|&place| Some(place) != location)
        {
            writeln!(out, "  {DIM}at{DIM:#} {}", inert(&place.to_string()))?;
            location = Some(place);
        }
        let name = (!is_one_kernel).then(|| groups::label(finding));
        let subject = name.as_deref().into_iter().chain(finding.arch.as_deref());
        let subject = String::from_iter(subject.map(|part| format!(" {part}")));
        let line = format!("{subject}: {}", Sentence::of(finding));
        writeln!(out, "  {style}[{}]{style:#}{}", finding.rule, inert(&line))?;
        if let Some(cause) = &finding.cause {
            writeln!(out, "    {}", inert(&cause.brief()))?;
        }
        if let Some(place) = &finding.launch_location {
            writeln!(
                out,
                "    {DIM}launched at{DIM:#} {}",
                inert(&place.to_string())
            )?;
        }
        write_spill_sites(finding, sites, out)?;
        write_remedies(finding, &entry_place, &mut said, out)?;
    }
    if group.findings.len() > limit {
        writeln!(out, "  and {} more", group.findings.len() - limit)?;
    }
    writeln!(out)
}

fn write_spill_sites(finding: &Finding, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    let what = if finding.rule == Rule::Spills {
        "spills"
    } else {
        "local memory"
    };
    for site in finding.spill_sites.iter().take(limit) {
        let (path, cost) = (inert(&site.path), sentence::spill_site(site));
        writeln!(
            out,
            "    {DIM}{what} at{DIM:#} {path}:{}: {cost}",
            site.line
        )?;
        if !site.excerpt.is_empty() {
            writeln!(out, "      {DIM}|{DIM:#} {}", inert(&site.excerpt))?;
        }
    }
    match finding.spill_sites.len().saturating_sub(limit) {
        0 => Ok(()),
        more => writeln!(out, "    {DIM}and at {more} more{DIM:#}"),
    }
}

fn write_remedies<'a>(
    finding: &'a Finding,
    entry_place: &str,
    said: &mut HashSet<(&'a str, Option<&'a str>)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    for fix in &finding.fixes {
        if said.insert((&fix.text, fix.note.as_deref())) {
            let patch = fix
                .patch
                .as_deref()
                .filter(|patch| said.insert((patch, None)));
            write_fix(fix, patch, out)?;
        }
    }
    if let Some(advice) = finding
        .advice
        .as_deref()
        .filter(|advice| said.insert((advice, None)))
    {
        indented(advice, "    ", "    ", out)?;
    }
    let mut hint = |text: String| writeln!(out, "    {DIM}{}{DIM:#}", inert(&text));
    if let Some(policy) = &finding.policy {
        hint(format!("level set by {policy}"))?;
    }
    if let Some(entry) = super::block_size_entry(finding) {
        hint(format!(
            "this may cost nothing at your block size; state that {entry_place}:  {entry}"
        ))?;
    }
    if let Some(waiver) = &finding.waiver {
        hint(format!("to waive, add {entry_place}:  {waiver}"))?;
    }
    Ok(())
}

/// `patch` is the fix's own, unless another finding has shown it.
fn write_fix(fix: &Fix, patch: Option<&str>, out: &mut dyn Write) -> io::Result<()> {
    let mark = if fix.recommended {
        "  ← recommended"
    } else {
        ""
    };
    writeln!(
        out,
        "    fix ({}): {BOLD}{}{BOLD:#}{mark}",
        fix.standing(),
        inert(&fix.text)
    )?;
    for text in [&fix.note, &fix.build_line].into_iter().flatten() {
        indented(text, "      ", "      ", out)?;
    }
    // A patch applies only at the margin.
    out.write_all(inert_lines(patch.unwrap_or_default()).as_bytes())
}
