//! What a pull request let through by editing the baseline or the policy.

use super::findings::arch;
use super::{Page, table};
use crate::model::{Accepted, Finding, Standing};
use crate::report::groups::accepted_line;
use crate::report::markup::{block, code, folded, prose};

const OPEN_ROWS: usize = 6;

pub fn section(accepted: &Accepted, page: Page) -> String {
    let mut text = format!("📝 {}\n\n", prose(&accepted_line(accepted)));
    let (open, rest) = accepted
        .findings
        .split_at(OPEN_ROWS.min(accepted.findings.len()));
    text += &rows(open, page.share(2));
    if let Some(diff) = &accepted.policy_diff {
        let diff = block("diff", diff);
        if diff.len() < page.after(&text).room {
            text += &folded("The change to the policy", &diff);
        }
    }
    if !rest.is_empty() {
        text += &folded(
            &format!("{} more accepted", rest.len()),
            &rows(rest, page.after(&text)),
        );
    }
    text
}

fn rows(findings: &[Finding], page: Page) -> String {
    let cells = |finding: &Finding| {
        vec![
            code(&finding.name),
            arch(finding),
            figures(finding.before),
            figures(finding.after),
            prose(&finding.message),
        ]
    };
    table(
        &["Accepted", "Arch", "Before", "After", "Cost"],
        findings.iter().map(cells),
        page.room,
    )
}

fn figures(standing: Option<Standing>) -> String {
    let Some(Standing { figures, .. }) = standing else {
        return "none".to_owned();
    };
    let all = [
        (figures.registers, "registers"),
        (figures.spill_bytes(), "B spilled"),
        (figures.total_stack(), "B stack"),
        (figures.local, "B local"),
        (figures.shared, "B shared"),
    ];
    let known = all
        .iter()
        .filter_map(|(value, unit)| Some(format!("{} {unit}", value.filter(|&v| v > 0)?)));
    known.collect::<Vec<_>>().join("<br>")
}
