//! `regguard check`

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::base::Base;
use super::fixes;
use super::offers;
use super::options::{Coverage, Source, Standard};
use super::output::Output;
use super::time::{self, Timer};
use crate::compare::pairing::Units;
use crate::compare::{inherited, judge, timing};
use crate::config::baseline;
use crate::config::gate_files::GateFiles;
use crate::config::workspace::Workspace;
use crate::fix::gate::Gate;
use crate::fix::{self, JudgedRun, Variant};
use crate::github::workflow;
use crate::gpu::names;
use crate::measure::{Request, measure, sources};
use crate::model::{DEFAULT_VARIANT, Measurement, Verdict};
use crate::read::saved;
use crate::report::Listing;
use crate::util::{actions, files};

const EXAMPLES: &str = "\
Examples:
  regguard check -- make -B -j8
  regguard check --cuda 13.4 -- nvcc -c -arch=sm_80 kernels.cu
  regguard check build/ -- cmake --build build     an incremental build, completed from its binaries
  regguard check --base main -- make -B            against another commit
  regguard check --base main --time ./bench -- make    with a GPU, let a clock decide
  regguard check build.log --output json=report.json";

#[derive(clap::Args, Clone, Debug, Default)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub source: Source,
    #[command(flatten)]
    pub coverage: Coverage,
    #[command(flatten)]
    pub standard: Standard,
    /// Build the merge base with REV too, in a scratch folder, and compare with it; no baseline is needed
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Judge against --base alone, as when your compiler is not the baseline's
    #[arg(long, requires = "base", conflicts_with = "baseline")]
    pub no_baseline: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub fixes: fixes::Options,
    #[command(flatten)]
    pub time: time::Timing,
    /// The `-C` that this run was started with.
    #[arg(skip)]
    pub directory: Option<PathBuf>,
}

impl Args {
    /// The baseline and the policy that these options select.
    pub fn gate_files(
        &self,
        workspace: &Workspace,
        variant: &str,
        partial: bool,
    ) -> Result<GateFiles> {
        let baseline = self.standard.baseline_path(workspace, variant);
        let mut files = GateFiles::read(
            workspace,
            &baseline,
            self.standard.policy.as_deref(),
            partial,
        )?;
        if let Some(text) = files
            .baseline
            .as_mut()
            .filter(|text| saved::looks_like(text))
        {
            *text = baseline::print(&parse_baseline(text, &files.baseline_path)?);
        }
        Ok(files)
    }
}

pub fn run(args: &Args) -> Result<u8> {
    let workspace = Workspace::find()?;
    let policy = workspace.policy(args.standard.policy.as_deref())?;
    args.output
        .spare(&workspace, &args.standard, &args.source.inputs)?;
    let read = |path: &Path| match args.no_baseline {
        true => Ok(None),
        false => read_baseline(&workspace, path),
    };
    // A bad baseline should not cost a build, so it is read first. It is read again if a saved measurement among the
    // inputs names another variant.
    let expected = args.standard.baseline_path(
        &workspace,
        args.coverage.variant.as_deref().unwrap_or(DEFAULT_VARIANT),
    );
    let early = (!args.source.build.is_empty())
        .then(|| read(&expected))
        .transpose()?;
    let request = Request {
        baseline: early.as_ref().and_then(Option::as_ref),
        ..args.source.request(&args.coverage, &workspace)
    };
    let base = args
        .base
        .as_deref()
        .map(|revision| Base::find(revision, &workspace.root, &request))
        .transpose()?;
    let started = SystemTime::now();
    let mut measured = measure(&request)?;
    let timer = Timer::start(&args.time, &workspace.root, &request, &measured);
    let running = timer.as_ref().and_then(|timer| timer.as_ref().ok());
    if let Some(timer) = running {
        timing::join_launches(&mut measured.measurement, &timer.first);
    }
    let base = base.filter(|_| measured.measurement.failure() != Some(Verdict::BuildFailed));
    let base = base
        .map(|base| base.measure(&request, &measured, &policy, running.is_some()))
        .transpose()?;
    let (base, base_folder) = base
        .and_then(|base| {
            base.map_err(|gap| measured.measurement.diagnostics.push(gap))
                .ok()
        })
        .unzip();
    let path = args
        .standard
        .baseline_path(&workspace, &measured.scope.variant);
    let baseline = early
        .filter(|_| path == expected)
        .map_or_else(|| read(&path), Ok)?;

    for before in baseline.iter().chain(&base) {
        sources::note_absent(&mut measured.measurement, before, &workspace.root);
    }
    let against = |before| judge(before, &measured.measurement, &policy, &measured.scope);
    let mut report = against(baseline.as_ref().or(base.as_ref()));
    if let Some((baseline, base)) = baseline.as_ref().zip(base.as_ref()) {
        let change = against(Some(base));
        // Findings count as inherited only if the comparison with the base commit can be trusted.
        if change.verdict <= Verdict::Fail {
            let earlier = judge(Some(baseline), base, &policy, &measured.scope);
            inherited::combine(
                &mut report,
                change,
                &earlier,
                [baseline, base].map(|side| &side.toolchain),
            );
        }
    }
    if let Some(Err(error)) = &timer {
        time::untimed(&mut report, error);
    }
    let running = running.filter(|_| report.verdict <= Verdict::Fail);
    if let Some(timer) = running {
        let base_folder = base_folder.flatten();
        timer.judge(
            &mut report,
            &measured.measurement,
            base.as_ref().zip(base_folder.as_ref()),
            &policy,
            &measured.scope,
        );
    }
    report.baseline_path =
        Some(workspace.label(&path)).filter(|label| Path::new(label).is_relative());
    tracing::debug!(findings = report.findings.len(), "judged");
    // A partial update cannot record a change of the whole build.
    let can_accept = (report.verdict <= Verdict::Fail || !measured.scope.is_part())
        && (baseline.is_some() || args.base.is_none());
    if can_accept {
        report.accept =
            (report.has_something_to_accept(false)).then(|| offers::accept(args, &workspace, None));
        offers::advise_on_missing(args, &workspace, &mut report);
    }
    let gate = Gate {
        policy: &policy,
        variant: &measured.scope.variant,
    };
    let (located, needs) = fix::suggest(
        &workspace.root,
        &mut report,
        &measured.measurement,
        &measured.compiles,
        &gate,
    );
    let before = baseline.as_ref().or(base.as_ref());
    let will_try = !needs.is_empty() && !args.source.build.is_empty();
    let variants = will_try.then(|| other_variants(&workspace, &path));
    let run = JudgedRun {
        variants: variants.as_deref().unwrap_or_default(),
        root: &workspace.root,
        command: &args.source.build,
        compiles: &measured.compiles,
        measurement: &measured.measurement,
        baseline: before,
        partial: Units::of(
            before,
            &measured.measurement,
            measured.scope.is_part(),
            false,
        )
        .is_part(),
        located: &located,
        gate,
    };
    fix::replay(run, &needs, args.fixes.budget(), &mut report);
    if let Some(timer) = running {
        let request = args.source.request(&args.coverage, &workspace);
        timer.judge_fixes(&mut report, &measured, &request, started);
    }
    report.blame = offers::blame(args, &workspace, &report, &measured);
    let listing = Listing {
        measurement: &measured.measurement,
        scope: &measured.scope,
        policy: &policy,
    };
    if actions::is_running() {
        let files = args.gate_files(&workspace, &report.variant, measured.scope.partial)?;
        workflow::finish_check(&files, &workspace, &listing, &mut report)?;
    }
    args.output.report(&report)?;
    if args.fixes.fix {
        fix::apply_fixes(&workspace.root, &report)?;
    }
    Ok(report.verdict.exit_code())
}

pub fn read_baseline(workspace: &Workspace, path: &Path) -> Result<Option<Measurement>> {
    let text = files::read_text(path, baseline::MAX_BASELINE_BYTES)?;
    text.map(|text| parse_baseline(&text, &workspace.label(path)))
        .transpose()
}

/// The variants that have a baseline in `.regguard`, except the one whose baseline is `own`.
fn other_variants(workspace: &Workspace, own: &Path) -> Vec<Variant> {
    let variant = |name: String| {
        let path = Some(workspace.baseline_path(&name))
            .filter(|path| workspace.label(path) != workspace.label(own))?;
        Some(Variant {
            name,
            baseline: read_baseline(workspace, &path).ok().flatten(),
        })
    };
    workspace
        .variants()
        .into_iter()
        .filter_map(variant)
        .collect()
}

/// Parses a baseline, or a saved JSON measurement that is used as one.
pub fn parse_baseline(text: &str, label: &str) -> Result<Measurement> {
    if !saved::looks_like(text) || !text.contains("\"diagnostics\"") {
        return baseline::parse(text, label);
    }
    let mut saved = saved::parse(text.as_bytes())
        .with_context(|| format!("cannot read {label}"))?
        .measurement;
    ensure!(
        saved.failure().is_none(),
        "{label} is a measurement with a gap, so nothing can be judged against it; `regguard show {label}` says which"
    );
    names::assign(&mut saved);
    Ok(saved)
}
