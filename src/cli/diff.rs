//! `regguard diff`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::options::{BaselineOptions, Coverage};
use super::output::Output;
use crate::gate::diff;
use crate::measure::Request;

const EXAMPLES: &str = "\
Examples:
  regguard diff before.log after.log
  regguard diff old.so new.so --format markdown
  git show main:.regguard/baselines/default.yml | regguard diff - .regguard/baselines/default.yml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A log, a binary or a folder of them, a baseline, or a measurement
    old: PathBuf,
    /// The same, to be compared with OLD
    new: PathBuf,
    #[command(flatten)]
    coverage: Coverage,
    /// Take ptxas and nvlink from that toolkit, for binaries that hold GCC's PTX or unlinked code
    #[arg(long, value_name = "VERSION")]
    cuda: Option<String>,
    /// A policy file, or default, strict or advisory [default: .regguard/policy.yml if present]
    #[arg(long, value_name = "PATH|PRESET")]
    policy: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<u8> {
    ensure!(
        args.old != args.new || args.old.as_os_str() != "-",
        "only one of OLD and NEW can be standard input"
    );
    let files = BaselineOptions {
        baseline: None,
        policy: args.policy.clone(),
    };
    let inputs = [args.old.clone(), args.new.clone()];
    let (workspace, policy) = args.output.open(&files, &inputs)?;
    let request = Request {
        cuda: args.cuda.as_deref(),
        ..args.coverage.request()
    };
    let report = diff::run([&args.old, &args.new], &request, &policy, &workspace.root)?;
    args.output.report(&report)?;
    Ok(report.verdict.exit_code())
}
