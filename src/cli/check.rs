//! `regguard check`

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::options::Source;
use super::output::Output;
use crate::fix;
use crate::gate::{Invocation, check};

const EXAMPLES: &str = "\
Examples:
  regguard check -- make -B -j8
  regguard check --cuda 13.4 -- nvcc -c -arch=sm_80 kernels.cu
  regguard check build/ -- cmake --build build     an incremental build, completed from its binaries
  regguard check --base main -- make -B            against another commit
  regguard check --base main --changed -- cmake -B build    compile only what the change touches
  regguard check --base main --time ./bench -- make    with a GPU, let a clock decide
  regguard check build.log --output json=report.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub source: Source,
    /// Build the merge base with REV too, in a scratch folder, and compare with it; no baseline is needed
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Compile only the GPU units that the change since --base touches; the command need only name the compiles
    #[arg(long, requires = "base")]
    pub changed: bool,
    /// Judge against --base alone, as when your compiler is not the baseline's
    #[arg(long, requires = "base", conflicts_with = "baseline")]
    no_baseline: bool,
    /// Run the build even if these very sources were measured before
    #[arg(long, conflicts_with = "changed")]
    rebuild: bool,
    #[command(flatten)]
    output: Output,
    /// Apply the verified source edits. The exit code is still that of the build as it was
    #[arg(long, requires = "build")]
    fix: bool,
    /// The time for finding causes and trying fixes; 0 does neither [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    try_fixes: Option<Duration>,
    /// With a GPU: run this shell command to time the kernels, against --base and with each fix
    #[arg(long, value_name = "CMD", requires = "build")]
    time: Option<String>,
    /// The time for each run of that command [default: 300]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, requires = "time")]
    time_limit: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok();
    (seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
        .ok_or("give a number of seconds, such as 300")
}

/// `directory` is the `-C` that this run was started with.
pub fn run(args: &Args, directory: Option<&Path>) -> Result<u8> {
    let (workspace, policy) = args.output.open(&args.source.files, &args.source.inputs)?;
    let options = check::Options {
        base: args.base.as_deref(),
        no_baseline: args.no_baseline,
        rebuild: args.rebuild,
        fix_budget: args.try_fixes.unwrap_or(Duration::from_secs(120)),
        time: args.time.as_deref(),
        time_limit: args.time_limit.unwrap_or(Duration::from_secs(300)),
        directory,
    };
    let asked = Invocation {
        changed: args.changed,
        ..args.source.invocation(&workspace)
    };
    let report = check::run(&asked, &policy, &options)?;
    args.output.report(&report)?;
    if args.fix {
        fix::apply_fixes(&workspace.root, &report)?;
    }
    Ok(report.verdict.exit_code())
}
