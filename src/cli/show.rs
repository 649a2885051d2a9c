//! `regguard show`

use anyhow::Result;

use super::options::{Coverage, Source, Standard};
use super::output::Output;
use crate::compare::coverage::{self, Purpose};
use crate::compare::rules::Run;
use crate::config::workspace::Workspace;
use crate::measure::{Request, measure};
use crate::model::Verdict;
use crate::report::{Format, Listing};

const EXAMPLES: &str = "\
Examples:
  regguard show -- nvcc -c -arch=sm_80 kernels.cu
  regguard show libkernels.so
  regguard show --shard 1/2 --format json -- make part1 > part1.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    coverage: Coverage,
    #[command(flatten)]
    standard: Standard,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<u8> {
    let workspace = Workspace::find()?;
    let policy = workspace.policy(args.standard.policy.as_deref())?;
    let mut measured = measure(&Request {
        skips_sources: !args.output.has(Format::Json),
        ..args.source.request(&args.coverage, &workspace)
    })?;
    let run = Run::new(None, &measured.measurement, &measured.scope);
    measured.measurement.diagnostics = coverage::diagnostics(&run, &policy, Purpose::Show);
    let listing = Listing {
        measurement: &measured.measurement,
        scope: &measured.scope,
        policy: &policy,
    };
    args.output
        .write(|format, out| format.listing(&listing, out))?;
    let exit = measured.measurement.failure().map_or(0, Verdict::exit_code);
    // The process ends next, which is quicker than freeing each row.
    std::mem::forget(measured.measurement);
    Ok(exit)
}
