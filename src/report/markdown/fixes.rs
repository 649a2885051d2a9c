//! Fixes in Markdown. Each shows its status, and a rejected one is offered only as a trade-off.

use super::findings::arch;
use crate::model::{Finding, Fix};
use crate::report::markup::{block, code, prose};
use crate::report::plain::fix_label;

const MOST_OTHERS: usize = 4;
/// A longer patch is no small fix; the JSON has it.
const LONGEST_PATCH: usize = 3000;
const LONGEST_INLINE: usize = 160;

pub fn best_fix(finding: &Finding) -> Option<&Fix> {
    finding.fixes.iter().find(|fix| fix.is_offered())
}

/// The best fix ready to paste, the others in a line each, then the advice.
/// `among` are the findings that stand above it.
pub fn remedy(finding: &Finding, among: &[&Finding]) -> String {
    let offer = |finding| best_fix(finding).map(|fix| (&fix.text, fix.status));
    let best = best_fix(finding);
    let mut text = String::new();
    if let Some(fix) = best {
        text += &format!("**{}**", fix_label(fix));
        if among.iter().any(|other| offer(other) != offer(finding)) {
            text += &format!(" for {} on {}", code(&finding.name), arch(finding));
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
