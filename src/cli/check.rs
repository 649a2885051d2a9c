//! `regguard check`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::options::{BaselineOptions, Coverage, Source};
use super::output::Output;
use crate::config::workspace::Workspace;
use crate::fix;
use crate::gate::check;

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
    pub files: BaselineOptions,
    /// Build the merge base with REV too, in a scratch folder, and compare with it; no baseline is needed
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Judge against --base alone, as when your compiler is not the baseline's
    #[arg(long, requires = "base", conflicts_with = "baseline")]
    pub no_baseline: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub fixes: Fixes,
    #[command(flatten)]
    pub time: Timing,
    /// The `-C` that this run was started with.
    #[arg(skip)]
    pub directory: Option<PathBuf>,
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Fixes {
    /// Apply the verified source edits. The exit code is still that of the build as it was
    #[arg(long, requires = "build")]
    pub fix: bool,
    /// The time for compiling candidate fixes; 0 tries none [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub try_fixes: Option<Duration>,
}

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Timing {
    /// With a GPU: run this shell command to time the kernels, against --base and with each fix
    #[arg(long, value_name = "CMD", requires = "build")]
    pub time: Option<String>,
    /// The time for each run of that command [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "time")]
    pub time_limit: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok();
    (seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
        .ok_or("give a number of seconds, such as 300")
}

pub fn run(args: &Args) -> Result<u8> {
    let workspace = Workspace::find()?;
    let policy = workspace.policy(args.files.policy.as_deref())?;
    args.output
        .spare(&workspace, &args.files, &args.source.inputs)?;
    let options = check::Options {
        base: args.base.as_deref(),
        no_baseline: args.no_baseline,
        fix_budget: args.fixes.try_fixes.unwrap_or(Duration::from_secs(120)),
        time: args.time.time.as_deref(),
        time_limit: args.time.time_limit.unwrap_or(Duration::from_secs(300)),
        directory: args.directory.as_deref(),
    };
    let asked = args
        .files
        .invocation(&workspace, args.source.request(&args.coverage, &workspace));
    let report = check::run(&asked, &policy, &options)?;
    args.output.report(&report)?;
    if args.fixes.fix {
        fix::apply_fixes(&workspace.root, &report)?;
    }
    Ok(report.verdict.exit_code())
}
