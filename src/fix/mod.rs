//! From findings to fixes that were tried.

use std::path::Path;

use crate::measure::run::Compile;
use crate::model::{Measurement, Report};
use crate::source::{self, Located};

pub mod advice;
mod apply;
mod build_line;
mod edit;
pub mod gate;
mod side_effects;
pub mod trials;

use advice::need::Need;
pub use apply::apply_fixes;
use gate::Gate;

/// Adds locations, untried fixes and advice, and returns what trials would start from.
pub fn suggest(
    root: &Path,
    report: &mut Report,
    measurement: &Measurement,
    compiles: &[Compile],
    gate: &Gate,
) -> (Located, Vec<Need>) {
    let searched = compiles.iter().filter(|_| !report.findings.is_empty());
    let folders = Vec::from_iter(searched.flat_map(Compile::include_folders));
    let located = source::locate(root, report, measurement, &folders);
    let needs = advice::suggest(report, measurement, &located.sites, gate);
    (located, needs)
}
