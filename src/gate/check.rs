//! Measures a build, judges it, and looks for fixes.

use std::cell::LazyCell;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use super::baselines::{follow, other_variants, read_baseline};
use super::changed::Change;
use super::invocation::Invocation;
use super::moved;
use super::offers::Offers;
use super::parent::Wanted;
use super::reuse::{self, Reuse};
use super::written::Written;
use crate::compare::change::{Head, judge_change};
use crate::compare::pairing::Units;
use crate::compare::{judge, timing};
use crate::config::policy::Policy;
use crate::explain::cause::Past;
use crate::fix::gate::Gate;
use crate::fix::{self, JudgedRun};
use crate::github::workflow;
use crate::measure::{Request, sources};
use crate::model::{Report, Text, Verdict};
use crate::report::Listing;
use crate::source;
use crate::timing::timer::{self, Timer};
use crate::util::actions;

pub struct Options<'a> {
    /// The revision whose merge base is built too.
    pub base: Option<&'a str>,
    pub no_baseline: bool,
    pub rebuild: bool,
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
    let mut wanted = Wanted::find(
        options.base,
        asked,
        options.time.is_some(),
        !options.no_baseline,
    )?;
    let started = SystemTime::now();
    let mut measured = match asked.changed {
        true => {
            ensure!(
                options.time.is_none(),
                "--time runs your program, which --changed does not build; leave one of them out"
            );
            wanted.take_if(|wanted| !wanted.is_required && request.baseline.is_none());
            Change {
                asked,
                request: &request,
                policy,
                baseline: request.baseline,
                needs_all: None,
            }
            .measure(&mut wanted)?
        }
        false if options.rebuild || options.time.is_some() => {
            reuse::measure(&request, &workspace.root, policy, Reuse::Never)?
        }
        false => {
            let reuse = if wanted.is_some() {
                Reuse::ForChange
            } else {
                Reuse::AfterAccept
            };
            reuse::measure(&request, &workspace.root, policy, reuse)?
        }
    };
    source::note_definitions(
        &workspace.root,
        policy,
        &measured.compiles,
        &mut measured.measurement,
    );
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
    let path = asked.baseline_path(&measured.scope.variant);
    let mut baseline = early
        .filter(|_| path == expected)
        .map_or_else(|| read(&path), Ok)?;
    if let Some(baseline) = &mut baseline {
        follow(workspace, &path, baseline, &measured.measurement);
    }
    // Until there is a first baseline, the Action asks for one.
    let mut wanted = wanted.filter(|wanted| {
        measured.measurement.failure() != Some(Verdict::BuildFailed)
            && (wanted.is_required || baseline.is_some())
    });
    let files = (wanted.is_some() || actions::is_running())
        .then(|| asked.gate_files(&path, measured.scope.partial))
        .transpose()?;
    let (mut parent, mut base_folder, mut no_parent) = (None, None, None);
    if let Some((wanted, files)) = wanted.as_mut().zip(files.as_ref()) {
        match wanted.get(asked, &measured, (files, policy), running.is_some())? {
            Ok((found, folder)) => (parent, base_folder) = (Some(found), folder),
            Err(gap) if wanted.is_required => measured.measurement.diagnostics.push(gap),
            Err(why) => no_parent = Some(why),
        }
    }
    let base = parent.as_ref().map(|parent| &parent.measurement);
    for before in baseline.iter().chain(base) {
        sources::note_absent(&mut measured.measurement, before, &workspace.root);
    }
    if let Some(baseline) = &baseline {
        moved::note(&mut measured, baseline, workspace, &path);
    }
    let before = base.or(baseline.as_ref());
    let (measurement, scope) = (&measured.measurement, &measured.scope);
    let mut report = match parent.as_ref().zip(files.as_ref()) {
        Some((parent, files)) => judge_change(
            parent,
            &Head {
                measurement,
                scope,
                baseline: baseline.as_ref(),
                policy,
                files,
            },
        )?,
        None => judge(before, measurement, policy, scope),
    };
    // A step that never has a parent says so only where that may matter.
    report.diagnostics.extend(no_parent.filter(|_| {
        !asked.request.build.is_empty() || report.findings.iter().any(|found| found.stale)
    }));
    if let Some(Err(error)) = &timer {
        timer::untimed(&mut report, error);
    }
    let running = running.filter(|_| report.verdict <= Verdict::Fail);
    if let Some(timer) = running {
        timer.judge(
            &mut report,
            &measured.measurement,
            base.zip(base_folder.as_ref()),
            policy,
            &measured.scope,
        );
    }
    report.units = measured.units;
    report.baseline_path =
        Some(workspace.label(&path)).filter(|label| Path::new(label).is_relative());
    tracing::debug!(findings = report.findings.len(), "judged");
    // A partial update cannot record a change of the whole build.
    let can_accept = (report.verdict <= Verdict::Fail || !measured.scope.is_part())
        && !options.no_baseline
        && (report.parent.is_some()
            || !measured.only_configures
            || options.base.is_some() && measured.units.is_some())
        && (baseline.is_some() || options.base.is_none() || report.verdict == Verdict::Fail);
    let offers = Offers {
        asked,
        directory: options.directory,
        base: (wanted
            .as_ref()
            .filter(|_| report.parent.is_some() || measured.only_configures))
        .map(|wanted| &*wanted.revision),
    };
    if can_accept {
        offers.advise_on_absent(&mut report, &measured.measurement);
        if report.has_something_to_accept(false) {
            report.accept = offers.accept_all(&mut report, &measured.measurement);
        }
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
    let will_try =
        (!needs.is_empty() || !options.fix_budget.is_zero()) && !asked.request.build.is_empty();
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
    let written = LazyCell::new(|| Written::read(&workspace.root, None, &workspace.label(&path)));
    let commits = |name: &Text| match &parent {
        Some(parent) => vec![parent.commit.clone()],
        None => written.likely(name),
    };
    let past = before.map(|measurement| Past {
        measurement,
        commits: &commits,
        cuda: asked.request.cuda,
    });
    fix::replay(run, past, &needs, options.fix_budget, &mut report);
    if let Some(timer) = running {
        timer.judge_fixes(&mut report, &measured, &asked.request, started);
    }
    report.blame = offers.blame(&report, &measured);
    let listing = Listing {
        measurement: &measured.measurement,
        scope: &measured.scope,
        policy,
    };
    if let Some(files) = files.filter(|_| actions::is_running()) {
        workflow::finish_check(
            &files,
            workspace,
            &listing,
            (baseline.as_ref(), parent.as_ref()),
            &mut report,
        )?;
    }
    Ok(report)
}
