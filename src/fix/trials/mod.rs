//! Tries fixes before they are recommended.
//!
//! The files behind a finding are compiled as they are, which must reproduce what was measured,
//! and then with each candidate. Every compile is whole, because nvcc's front end also reads the
//! limits on registers: running ptxas alone would predict other figures.
//!
//! For `gemm` in gemm.cu, which went from 56 to 72 registers:
//!
//! 1. `unit` finds the command that compiled gemm.cu.
//! 2. `runner` compiles it unchanged. This control must give 72 again.
//! 3. `plan` proposes `__maxnreg__(56)` and `-maxrregcount=56`, and `runner` compiles each.
//! 4. `trial` compares each result with the control, for every kernel of the file.
//! 5. `verdict` keeps one value per flag and attribute, so that all fixes can be applied together.

mod database;

mod plan;
mod runner;
mod trial;
mod unit;
mod verdict;

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use super::advice::need::{Goal, Need};
use super::gate::Gate;
use crate::measure::run::Compile;
use crate::model::{Measurement, Report};
use crate::source::Located;

use plan::{Case, Planner};
use runner::Runner;
use unit::Tweak;

/// The run whose findings are to be mended.
#[derive(Clone, Copy)]
pub struct JudgedRun<'a> {
    pub root: &'a Path,
    /// The build command, and the compiles that it is known to have made.
    pub command: &'a [OsString],
    pub compiles: &'a [Compile],
    pub measurement: &'a Measurement,
    pub baseline: Option<&'a Measurement>,
    /// Only a part of the baseline's kernels was built.
    pub partial: bool,
    pub located: &'a Located,
    pub gate: Gate<'a>,
}

/// Replaces the untried fixes of `needs` with tried ones. Whatever goes wrong becomes the reason
/// why a fix stays untried; the verdict is never changed.
pub fn try_fixes(run: JudgedRun, needs: &[Need], budget: Duration, report: &mut Report) {
    if needs.is_empty() || budget.is_zero() || run.command.is_empty() {
        return;
    }
    let mut runner = Runner::new(budget);
    let root = run
        .root
        .canonicalize()
        .unwrap_or_else(|_| run.root.to_owned());
    let listed = database::compiles(run.command, run.compiles);
    let mut units = unit::all(run.compiles, &root);
    let mut unseen = unit::all(&listed, &root);
    unseen.retain(|unit| units.iter().all(|seen| seen.source != unit.source));
    units.extend(unseen);

    let planner = Planner::new(run, &units, &report.findings);
    let reaches = Vec::from_iter(needs.iter().map(|need| planner.reach(need)));
    let mut cases: Vec<(&Need, Result<Case, String>)> = Vec::new();
    for batch in batches(&reaches) {
        let reached = batch.iter().flat_map(|&at| reaches[at].iter().flatten());
        runner.run(&units, reached.map(|&unit| (unit, Tweak::Nothing)));
        let first = cases.len();
        cases.extend(batch.iter().map(|&at| {
            let reach = reaches[at].clone();
            (
                &needs[at],
                reach.and_then(|reach| planner.case(&needs[at], &reach, &runner)),
            )
        }));
        for attempt in 0..Goal::ATTEMPTS {
            let mut jobs = Vec::new();
            for case in cases[first..]
                .iter_mut()
                .filter_map(|(_, case)| case.as_mut().ok())
            {
                if !verdict::is_mended(case, &planner, &runner) {
                    jobs.extend(planner.propose(case, attempt, &runner));
                }
            }
            runner.run(&units, jobs);
        }
    }
    let concluded = verdict::conclude(&cases, &planner, &runner, report.accept.as_deref());
    for (at, finding) in concluded {
        report.findings[at] = finding;
    }
}

/// Groups needs, worst first, so that each group has files enough for every worker. A budget
/// that runs out then leaves some findings fully tried, and not all of them half.
fn batches(reaches: &[Result<Vec<usize>, String>]) -> Vec<Vec<usize>> {
    let mut batches: Vec<(Vec<usize>, Vec<usize>)> = Vec::new();
    let workers = rayon::current_num_threads();
    for (at, reach) in reaches.iter().enumerate() {
        let reach = reach.as_deref().unwrap_or_default();
        let covers = |units: &[usize]| reach.iter().all(|unit| units.contains(unit));
        let fitting = |(units, _): &&mut (Vec<usize>, _)| covers(units) || units.len() < workers;
        match batches.iter_mut().find(fitting) {
            Some((units, members)) => {
                units.extend(reach);
                units.sort_unstable();
                units.dedup();
                members.push(at);
            }
            None => batches.push((reach.to_vec(), vec![at])),
        }
    }
    batches.into_iter().map(|(_, members)| members).collect()
}
