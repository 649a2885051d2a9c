//! From findings to fixes that were tried, and to the lines that spill.

use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::build::{Compile, database};
use crate::explain::cause::{self, Past};
use crate::gpu::product::Product;
use crate::model::{Finding, FixKind, Link, Measurement, Report, Verdict};
use crate::source::{self, Located};
use crate::util::files;

pub mod advice;
mod apply;
mod build_line;
mod edit;
pub mod gate;
pub mod setmaxnreg;
mod side_effects;
mod spill_sites;
mod stale;
mod trials;
mod triton;
mod unseen;

use crate::replay::{Runner, Units};
use advice::need::Need;
pub use apply::apply_fixes;
use gate::Gate;

const CALLEES_TOO: &str = " With relocatable code the registers may be a callee's. Its file then needs \
                           the cap too, or the link fails.";

/// The run whose findings are to be mended.
#[derive(Clone, Copy)]
pub struct JudgedRun<'a> {
    pub root: &'a Path,
    /// The build command, and the compiles that it is known to have made.
    pub command: &'a [OsString],
    pub compiles: &'a [Compile],
    pub measurement: &'a Measurement,
    pub baseline: Option<&'a Measurement>,
    /// The project's other variants.
    pub variants: &'a [Variant],
    /// Only a part of the baseline's kernels was built.
    pub partial: bool,
    pub located: &'a Located,
    pub gate: Gate<'a>,
}

impl<'a> JudgedRun<'a> {
    /// Those of the other variants that could be read.
    fn other_baselines(self) -> impl Iterator<Item = &'a Measurement> {
        self.variants.iter().flat_map(|variant| &variant.baseline)
    }
}

pub struct Variant {
    pub name: String,
    /// `None` where it cannot be read.
    pub baseline: Option<Measurement>,
}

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
    let mut needs = advice::suggest(report, measurement, &located.sites, gate);
    let mut unseen = unseen::Unseen::new(root, compiles, &folders);
    needs.retain(|need| {
        let finding = &mut report.findings[need.finding];
        let rows = measurement.kernels_named(&finding.name);
        let veto = (!need.goal.loosens()).then(|| unseen.veto(rows, &located.sites[need.finding]));
        let Some(advice) = veto.flatten() else {
            return true;
        };
        (finding.fixes, finding.advice) = (Vec::new(), Some(advice));
        false
    });
    if !needs.is_empty() && is_relocatable(measurement, compiles) {
        for need in needs.iter().filter(|need| !need.goal.loosens()) {
            for fix in &mut report.findings[need.finding].fixes {
                if let (FixKind::Maxrregcount, Some(note)) = (fix.kind, &mut fix.note) {
                    *note += CALLEES_TOO;
                }
            }
        }
    }
    spill_sites::add_measured(root, &mut report.findings, measurement);
    (located, needs)
}

fn is_relocatable(measurement: &Measurement, compiles: &[Compile]) -> bool {
    measurement.kernels.iter().any(|row| row.link != Link::Done)
        || compiles
            .iter()
            .any(|compile| Product(&compile.all_words()).flags().relocatable)
}

/// Repeats compiles, to find causes and the lines that spill, and to try the fixes of `needs`. The verdict is never changed.
pub fn replay(
    run: JudgedRun,
    past: Option<Past>,
    needs: &[Need],
    budget: Duration,
    report: &mut Report,
) {
    let deadline = Instant::now() + budget;
    let stale = compile_again(run, past, needs, budget, report);
    triton::try_fixes(run, deadline, &mut report.findings);
    let stored = (run.other_baselines()).chain(run.baseline.filter(|_| run.partial));
    let suspects = advice::suspects::Suspects::of(run.measurement, stored);
    for need in needs {
        let finding = &mut report.findings[need.finding];
        suspects.withhold(finding, need.goal, &run.located.sites[need.finding]);
    }
    for finding in stale {
        let place = report
            .findings
            .partition_point(|other| (other.level, other.rule) <= (finding.level, finding.rule));
        report.findings.insert(place, finding);
    }
}

/// Returns the findings on stale limits.
fn compile_again(
    run: JudgedRun,
    past: Option<Past>,
    needs: &[Need],
    budget: Duration,
    report: &mut Report,
) -> Vec<Finding> {
    if budget.is_zero() || run.command.is_empty() {
        return Vec::new();
    }
    let is_judged = report.verdict <= Verdict::Fail;
    let limits = if is_judged {
        stale::limits(run, &report.findings)
    } else {
        Vec::new()
    };
    let with_lines = report.findings.iter().any(spill_sites::is_lacking);
    let past = past.filter(|_| report.findings.iter().any(cause::is_wanted));
    if needs.is_empty() && !with_lines && past.is_none() && limits.is_empty() {
        return Vec::new();
    }
    let root = files::real(run.root);
    let listed = database::compiles(run.command, run.compiles);
    let units = Units::new(run.compiles, &listed, run.partial, &root);
    let started = Instant::now();
    if let Some(past) = past {
        // A quarter is kept for the fixes.
        let runner = Runner::new(&units, [budget, budget - budget / 4], false);
        cause::find(report, run.measurement, past, run.gate.policy, &runner);
    }
    let runner = Runner::new(
        &units,
        [budget, budget.saturating_sub(started.elapsed())],
        with_lines,
    );
    trials::try_fixes(run, &runner, needs, report);
    spill_sites::add_replayed(run, &runner, &mut report.findings);
    limits
        .iter()
        .filter_map(|limit| stale::check(limit, run, &runner))
        .flatten()
        .collect()
}
