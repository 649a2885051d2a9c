//! Withholds the untried fixes that could reach a kernel that uses `setmaxnreg`.

use std::collections::HashSet;

use super::candidate::add_smaller_blocks;
use super::goal::Goal;
use crate::fix::setmaxnreg::is_suspect;
use crate::gpu::names;
use crate::model::{Finding, FixKind, FixStatus, Function, Measurement};
use crate::source::Site;

/// The kernels that no unverified fix may reach.
pub struct Suspects<'a> {
    measurement: &'a Measurement,
    /// Each with the name of its routine.
    rows: Vec<(String, &'a Function)>,
}

impl<'a> Suspects<'a> {
    /// `stored` are the baselines that may have further kernels of the same sources.
    pub fn of(
        measurement: &'a Measurement,
        stored: impl IntoIterator<Item = &'a Measurement>,
    ) -> Self {
        let is_unmeasured = |row: &&Function| {
            let mut named = measurement.kernels_named(&row.name).iter();
            named.all(|own| own.arch != row.arch)
        };
        let stored = stored.into_iter().flat_map(|baseline| &baseline.kernels);
        let rows = (measurement.kernels.iter())
            .chain(stored.filter(is_unmeasured))
            .filter(|row| is_suspect(row))
            .map(|row| (names::origin(&row.name, None).routine, row))
            .collect();
        Self { measurement, rows }
    }

    /// Takes away the unverified fixes that may reach one, and with them any advice to limit registers.
    pub fn withhold(&self, finding: &mut Finding, goal: Goal, sites: &[Site]) {
        if self.rows.is_empty() {
            return;
        }
        let routine = names::origin(&finding.name, None).routine;
        let own = self.measurement.kernels_named(&finding.name);
        let files = HashSet::<_>::from_iter(own.iter().flat_map(|row| row.file()));
        let is_placed = own.iter().all(|row| row.unit.is_some());
        let find = |is_reached: &dyn Fn(&Function) -> bool| {
            let kin = self.rows.iter().find(|(other, _)| *other == routine);
            let found = kin.or_else(|| self.rows.iter().find(|(_, row)| is_reached(row)));
            found.map(|(_, row)| *row)
        };
        let is_shared = sites.is_empty() || sites.iter().any(may_share_limit);
        let by_edit = find(&|_| is_shared);
        let by_flag = find(&|row| !is_placed || row.file().is_none_or(|file| files.contains(file)));
        let mut cause = by_edit.filter(|_| finding.fixes.is_empty());
        finding.fixes.retain(|fix| {
            let is_flag = fix.kind == FixKind::Maxrregcount;
            let reached = if is_flag { by_flag } else { by_edit };
            let reached = reached.filter(|_| fix.is_offered() && fix.status != FixStatus::Verified);
            cause = cause.or(reached);
            reached.is_none()
        });
        let has_none = !finding.fixes.iter().any(|fix| fix.is_offered());
        if let Some(row) = cause.filter(|_| has_none && !goal.loosens()) {
            finding.advice = Some(advice(row));
            // A smaller block has fewer registers to share out.
            if row.name != finding.name {
                add_smaller_blocks(finding);
            }
        }
    }
}

/// Whether its limit comes from a macro or an expression, which any other kernel may use too.
fn may_share_limit(site: &Site) -> bool {
    let limits = site.definition.limits.iter();
    let mut counts = limits.filter_map(|limit| limit.arguments.last());
    site.limited_by_macro || counts.any(|(text, _)| text.parse::<u32>().is_err())
}

fn advice(reached: &Function) -> String {
    let uses = match reached.setmaxnreg {
        Some(true) => "uses",
        _ => "may use",
    };
    format!(
        "No register limit is offered without a trial: it could reach {} on {}, which {uses} setmaxnreg and would then hang. \
         Keep fewer values live.",
        reached.name,
        reached.arch.as_deref().unwrap_or_default()
    )
}
