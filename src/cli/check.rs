//! `regguard check`

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::fixes;
use super::options::{Coverage, Source, Standard};
use super::output::Output;
use crate::compare::judge;
use crate::config::baseline;
use crate::config::gate_files::GateFiles;
use crate::config::workspace::Workspace;
use crate::fix::gate::Gate;
use crate::fix::{self, trials};
use crate::github::workflow;
use crate::measure::{Request, measure};
use crate::model::{DEFAULT_VARIANT, Measurement, Verdict};
use crate::report::Listing;
use crate::util::{actions, files, shell};

const EXAMPLES: &str = "\
Examples:
  regguard check -- make -B -j8
  regguard check --cuda 13.0 -- nvcc -c -arch=sm_80 kernels.cu
  regguard check build/ -- cmake --build build     an incremental build, completed from its binaries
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
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub fixes: fixes::Options,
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
        GateFiles::read(
            workspace,
            &baseline,
            self.standard.policy.as_deref(),
            partial,
        )
    }
}

pub fn run(args: &Args) -> Result<u8> {
    let workspace = Workspace::find()?;
    let policy = workspace.policy(args.standard.policy.as_deref())?;
    // A bad baseline should not cost a build, so it is read first. Only a saved measurement can name another.
    let expected = args.standard.baseline_path(
        &workspace,
        args.coverage.variant.as_deref().unwrap_or(DEFAULT_VARIANT),
    );
    let early = (!args.source.build.is_empty())
        .then(|| read_baseline(&workspace, &expected))
        .transpose()?;
    let measured = measure(&Request {
        baseline: early.as_ref().and_then(Option::as_ref),
        ..args.source.request(&args.coverage, &workspace)
    })?;
    let path = args
        .standard
        .baseline_path(&workspace, &measured.scope.variant);
    let baseline = early
        .filter(|_| path == expected)
        .map_or_else(|| read_baseline(&workspace, &path), Ok)?;

    let mut report = judge(
        baseline.as_ref(),
        &measured.measurement,
        &policy,
        &measured.scope,
    );
    tracing::debug!(findings = report.findings.len(), "judged");
    // A partial update cannot record a change of the whole build.
    let can_accept = report.verdict <= Verdict::Fail || !measured.scope.is_part();
    report.accept =
        (can_accept && report.has_something_to_accept()).then(|| accept_command(args, &workspace));
    let gate = Gate {
        policy: &policy,
        variant: &measured.scope.variant,
    };
    let (located, needs) = fix::suggest(&workspace.root, &mut report, &measured.measurement, &gate);
    let run = trials::JudgedRun {
        root: &workspace.root,
        command: &args.source.build,
        compiles: &measured.compiles,
        measurement: &measured.measurement,
        baseline: baseline.as_ref(),
        partial: measured.scope.is_part(),
        located: &located,
        gate,
    };
    trials::try_fixes(run, &needs, args.fixes.budget(), &mut report);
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
    text.map(|text| baseline::parse(&text, &workspace.label(path)))
        .transpose()
}

/// The same run as an `update`.
fn accept_command(args: &Args, workspace: &Workspace) -> String {
    // A workflow's reader stands at the repository's root, and not in the step's working directory.
    let directory = match actions::is_running() {
        true => Some(workspace.label(Path::new("."))).filter(|here| !here.is_empty()),
        false => args
            .directory
            .as_ref()
            .map(|path| path.display().to_string()),
    };
    let mut words = vec!["regguard".to_owned()];
    words.extend(
        directory
            .into_iter()
            .flat_map(|path| ["-C".to_owned(), path]),
    );
    words.push("update".to_owned());
    let Args {
        source,
        coverage,
        standard,
        ..
    } = args;
    let baseline = standard
        .baseline
        .as_ref()
        .map(|path| path.display().to_string());
    // A file may allow gaps, which an update must allow too. A preset allows none.
    let policy = standard
        .policy
        .clone()
        .filter(|choice| workspace.policy_path(Some(choice)).is_some());
    let options = [
        ("--variant", &coverage.variant),
        ("--baseline", &baseline),
        ("--policy", &policy),
        ("--arch", &coverage.arch),
        ("--cuda", &source.cuda),
    ];
    for (option, value) in options {
        words.extend(
            value
                .iter()
                .flat_map(|value| [option.to_owned(), value.clone()]),
        );
    }
    words.extend((coverage.partial || coverage.shard.is_some()).then(|| "--partial".to_owned()));
    words.extend(source.inputs.iter().map(|path| path.display().to_string()));
    words.extend((!source.build.is_empty()).then(|| "--".to_owned()));
    words.extend(
        source
            .build
            .iter()
            .map(|word| word.to_string_lossy().into_owned()),
    );
    shell::command_line(&words)
}
