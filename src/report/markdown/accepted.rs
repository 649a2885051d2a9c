//! What a pull request let through by editing the baseline or the policy.

use itertools::Itertools;

use super::fixes::arch;
use super::{Page, table};
use crate::gpu::{self, Vendor};
use crate::model::{Accepted, Finding, Metric, Standing};
use crate::report::groups::accepted_line;
use crate::report::markup::{block, code, folded, prose};
use crate::report::sentence::Sentence;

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
        let vendor = gpu::vendor(finding.arch.as_deref());
        vec![
            code(&finding.name),
            arch(finding),
            figures(finding.before, vendor),
            figures(finding.after, vendor),
            prose(&Sentence::of(finding).to_string()),
        ]
    };
    table(
        &["Accepted", "Arch", "Before", "After", "Cost"],
        findings.iter().map(cells),
        page.room,
    )
}

fn figures(standing: Option<Standing>, vendor: &Vendor) -> String {
    let Some(Standing { figures, .. }) = standing else {
        return "none".to_owned();
    };
    let costs = Vec::from_iter(Metric::costs());
    let mut known = costs
        .chunk_by(|a, b| a.brief() == b.brief())
        .filter_map(|alike| {
            let values = alike
                .iter()
                .map(|metric| metric.of(&figures.stored()).map(u64::from));
            let total = values.sum::<Option<u64>>().filter(|&total| total > 0)?;
            Some(format!("{total} {}", vendor.brief(alike[0])))
        });
    known.join("<br>")
}
