//! GCC calls the bodies of OpenMP regions through pointers, so every kernel of a program gets the
//! registers of the heaviest. A change of that count is reported once.

use std::collections::HashMap;

use crate::model::{Finding, Function, Metric, Text};

/// Of the findings that only say how that count moved, keeps the one on the region that needs most.
pub fn report_once(findings: &mut Vec<Finding>, kernels: &[Function]) {
    let sharing: HashMap<(&Text, &Option<Text>), &Function> = kernels
        .iter()
        .filter(|row| row.own_registers.is_some())
        .map(|row| ((&row.name, &row.arch), row))
        .collect();
    if sharing.is_empty() {
        return;
    }
    let row = |finding: &Finding| sharing.get(&(&finding.name, &finding.arch)).copied();
    let is_about_count = |finding: &mut Finding| {
        matches!(&finding.evidence.moved[..], [only] if only.metric == Metric::Registers)
            && row(finding).is_some()
    };
    let key = |finding: &Finding| {
        let moved = finding.evidence.moved[0];
        (
            finding.rule,
            finding.level,
            finding.arch.clone(),
            moved.before,
            moved.after,
        )
    };
    let mut all = Vec::from_iter(findings.extract_if(.., is_about_count));
    all.sort_by_key(|finding| {
        (
            key(finding),
            std::cmp::Reverse(row(finding).map(|row| row.own_registers)),
        )
    });
    for alike in all.chunk_by(|a, b| key(a) == key(b)) {
        let mut finding = alike[0].clone();
        let count = Some(finding.evidence.moved[0].after);
        let causes = sharing.values().filter(|row| {
            row.arch == finding.arch && row.figures.registers == count && row.own_registers == count
        });
        finding.evidence.shared_count =
            Some((alike.len() as u32, causes.map(|row| row.name.clone()).min()));
        // Waived for this kernel, it would be reported for the next.
        finding.waiver = finding.waiver.filter(|_| alike.len() == 1);
        findings.push(finding);
    }
}
