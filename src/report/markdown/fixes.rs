//! Fixes in Markdown. Each shows its status, and a rejected one is offered only as a trade-off.

use std::hash::Hash;

use itertools::Itertools;

use crate::model::{Finding, Fix, Rule};
use crate::report::groups::label;
use crate::report::markup::{block, code, prose};
use crate::report::plain::fix_label;

const MOST_OTHERS: usize = 4;
/// A longer patch is no small fix; the JSON has it.
const LONGEST_PATCH: usize = 3000;
const LONGEST_INLINE: usize = 160;

pub fn best_fix(finding: &Finding) -> Option<&Fix> {
    let offered = finding.fixes.iter().filter(|fix| fix.is_offered());
    offered.min_by_key(|fix| !fix.recommended)
}

/// What to do about the findings under one heading: each recommended fix once or, without any,
/// the first fix. Then how to remove a missing kernel.
pub fn remedies(findings: &[&Finding]) -> String {
    let mended = findings.iter().filter(|one| one.has_recommended_fix());
    let mut mended = mended.copied().unique_by(|one| offer(one)).collect_vec();
    if mended.is_empty() {
        mended.extend(findings.iter().find_or_first(|one| !one.fixes.is_empty()));
    }
    let is_missing = |finding: &&Finding| finding.rule == Rule::MissingKernel;
    if !mended.iter().any(is_missing) {
        mended.extend(findings.iter().copied().find(is_missing));
    }
    String::from_iter(mended.iter().map(|finding| remedy(finding, findings)))
}

/// The same for findings that one change mends.
fn offer(finding: &Finding) -> Option<impl Hash + Eq> {
    best_fix(finding).map(|fix| (&fix.text, fix.standing(), &fix.patch, &fix.build_line))
}

/// The best fix ready to paste, the others in a line each, then the advice.
/// `among` are the findings that stand above it.
fn remedy(finding: &Finding, among: &[&Finding]) -> String {
    let best = best_fix(finding);
    let mut text = String::new();
    if let Some(fix) = best {
        text += &format!("**{}**", fix_label(fix));
        let alike = among
            .iter()
            .filter(|other| offer(other) == offer(finding))
            .count();
        if alike < among.len() {
            text += &format!(" for {} on {}", code(&label(finding)), arch(finding));
            text.extend((alike > 1).then(|| format!(" and {} more", alike - 1)));
        }
        text += &format!(
            ": {}\n\n{}",
            described(fix),
            pasteable(fix).unwrap_or_default()
        );
    }
    let others = finding.fixes.iter().filter(|&fix| Some(fix) != best);
    let others: String = others.take(MOST_OTHERS).map(list_item).collect();
    if !others.is_empty() {
        let lead = if best.is_none() { "**Fixes:**\n\n" } else { "" };
        text += &format!("{lead}{others}\n");
    }
    if let Some(advice) = &finding.advice {
        text += &format!("**Advice:** {}\n\n", prose(advice));
    }
    text
}

fn described(fix: &Fix) -> String {
    let note = fix.note.as_deref().map(|note| format!(" {}", prose(note)));
    format!("{}.{}", code(&fix.text), note.unwrap_or_default())
}

fn pasteable(fix: &Fix) -> Option<String> {
    let patch = fix.patch.as_ref().map(|patch| ("diff", patch));
    let (language, text) = patch.or(fix.build_line.as_ref().map(|line| ("", line)))?;
    (text.len() <= LONGEST_PATCH).then(|| block(language, text))
}

fn list_item(fix: &Fix) -> String {
    if !fix.is_offered() {
        return format!("- {}: {}\n", fix_label(fix), described(fix));
    }
    let line = fix
        .build_line
        .as_ref()
        .filter(|line| line.len() <= LONGEST_INLINE && !line.contains('\n'));
    let line = line.map(|line| format!(" In the build file: {}", code(line)));
    format!(
        "- Or ({}): {}{}\n",
        fix.status.as_str(),
        described(fix),
        line.unwrap_or_default()
    )
}

pub fn arch(finding: &Finding) -> String {
    prose(finding.arch.as_deref().unwrap_or_default())
}
