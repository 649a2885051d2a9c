//! Measures a build, judges it, and looks for fixes.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::base::Base;
use super::baselines::{other_variants, read_baseline};
use super::invocation::Invocation;
use super::offers::Offers;
use crate::compare::pairing::Units;
use crate::compare::{inherited, judge, timing};
use crate::config::policy::Policy;
use crate::fix::gate::Gate;
use crate::fix::{self, JudgedRun};
use crate::github::workflow;
use crate::measure::{Request, measure, sources};
use crate::model::{Report, Verdict};
use crate::report::Listing;
use crate::timing::timer::{self, Timer};
use crate::util::actions;

pub struct Options<'a> {
    /// The revision whose merge base is built too.
    pub base: Option<&'a str>,
    pub no_baseline: bool,
    pub fix_budget: Duration,
    /// The shell command that runs the kernels, and the time for each run.
    pub time: Option<&'a str>,
    pub time_limit: Duration,
    /// The `-C` that this run was started with.
    pub directory: Option<&'a Path>,
}

pub fn run(asked: &Invocation, policy: &Policy, options: &Options) -> Result<Report> {
    let workspace = asked.workspace;
    let read = |path: &Path| match options.no_baseline {
        true => Ok(None),
        false => read_baseline(workspace, path),
    };
    // A bad baseline should not cost a build, so it is read first. It is read again if a saved measurement among the
    // inputs names another variant.
    let expected = asked.expected_baseline();
    let early = (asked.request.asks_baseline())
        .then(|| read(&expected))
        .transpose()?;
    let request = Request {
        baseline: early.as_ref().and_then(Option::as_ref),
        ..asked.request
    };
    let base = options
        .base
        .map(|revision| Base::find(revision, &workspace.root, &request))
        .transpose()?;
    let started = SystemTime::now();
    let mut measured = measure(&request)?;
    let timer = Timer::start(
        options.time,
        options.time_limit,
        &workspace.root,
        &request,
        &measured,
    );
    let running = timer.as_ref().and_then(|timer| timer.as_ref().ok());
    if let Some(timer) = running {
        timing::join_launches(&mut measured.measurement, &timer.first);
    }
    let base = base.filter(|_| measured.measurement.failure() != Some(Verdict::BuildFailed));
    let built = base.map(|base| base.measure(&request, &measured, policy, running.is_some()));
    let (mut base, mut base_folder) = (None, None);
    match built.transpose()? {
        Some(Ok((measurement, folder))) => (base, base_folder) = (Some(measurement), folder),
        Some(Err(gap)) => measured.measurement.diagnostics.push(gap),
        None => {}
    }
    let path = asked.baseline_path(&measured.scope.variant);
    let baseline = early
        .filter(|_| path == expected)
        .map_or_else(|| read(&path), Ok)?;

    for before in baseline.iter().chain(&base) {
        sources::note_absent(&mut measured.measurement, before, &workspace.root);
    }
    let against = |before| judge(before, &measured.measurement, policy, &measured.scope);
    let before = baseline.as_ref().or(base.as_ref());
    let mut report = against(before);
    if let Some((baseline, base)) = baseline.as_ref().zip(base.as_ref()) {
        let change = against(Some(base));
        // Findings count as inherited only if the comparison with the base commit can be trusted.
        if change.verdict <= Verdict::Fail {
            let earlier = judge(Some(baseline), base, policy, &measured.scope);
            inherited::combine(
                &mut report,
                change,
                &earlier,
                [baseline, base].map(|side| &side.toolchain),
            );
        }
    }
    if let Some(Err(error)) = &timer {
        timer::untimed(&mut report, error);
    }
    let running = running.filter(|_| report.verdict <= Verdict::Fail);
    if let Some(timer) = running {
        timer.judge(
            &mut report,
            &measured.measurement,
            base.as_ref().zip(base_folder.as_ref()),
            policy,
            &measured.scope,
        );
    }
    report.baseline_path =
        Some(workspace.label(&path)).filter(|label| Path::new(label).is_relative());
    tracing::debug!(findings = report.findings.len(), "judged");
    // A partial update cannot record a change of the whole build.
    let can_accept = (report.verdict <= Verdict::Fail || !measured.scope.is_part())
        && (baseline.is_some() || options.base.is_none());
    let offers = Offers {
        asked,
        directory: options.directory,
    };
    if can_accept {
        report.accept = (report.has_something_to_accept(false)).then(|| offers.accept(None));
        offers.advise_on_missing(&mut report);
    }
    let gate = Gate {
        policy,
        variant: &measured.scope.variant,
    };
    let (located, needs) = fix::suggest(
        &workspace.root,
        &mut report,
        &measured.measurement,
        &measured.compiles,
        &gate,
    );

    let units = Units::of(
        before,
        &measured.measurement,
        measured.scope.is_part(),
        false,
    );
    let will_try = !needs.is_empty() && !asked.request.build.is_empty();
    let variants = will_try.then(|| other_variants(workspace, &path));
    let run = JudgedRun {
        variants: variants.as_deref().unwrap_or_default(),
        root: &workspace.root,
        command: asked.request.build,
        compiles: &measured.compiles,
        measurement: &measured.measurement,
        baseline: before,
        partial: units.is_part(),
        located: &located,
        gate,
    };
    fix::replay(run, &needs, options.fix_budget, &mut report);
    if let Some(timer) = running {
        timer.judge_fixes(&mut report, &measured, &asked.request, started);
    }
    report.blame = offers.blame(&report, &measured);
    let listing = Listing {
        measurement: &measured.measurement,
        scope: &measured.scope,
        policy,
    };
    if actions::is_running() {
        let files = asked.gate_files(&path, measured.scope.partial)?;
        workflow::finish_check(&files, workspace, &listing, &mut report)?;
    }
    Ok(report)
}
