//! `regguard show`

use anyhow::{Result, bail};

use super::options::{BaselineOptions, Coverage, Source};
use super::output::Output;
use crate::compare::coverage::{self, Purpose};
use crate::compare::rules::Run;
use crate::config::policy::Pattern;
use crate::config::workspace::Workspace;
use crate::measure::measure;
use crate::model::{Measurement, Verdict};
use crate::report::Listing;
use crate::report::listing::SortKey;

const EXAMPLES: &str = "\
Examples:
  regguard show --sort headroom                    the baseline, those nearest to losing occupancy first
  regguard show --only 'gemm*' --sort registers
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
    files: BaselineOptions,
    /// List the worst first, by occupancy, headroom, or a figure such as registers or spill_stores
    #[arg(long, value_name = "KEY")]
    sort: Option<SortKey>,
    /// List only the kernels whose name matches; repeatable
    #[arg(long, value_name = "GLOB", value_parser = Pattern::new)]
    only: Vec<Pattern>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<u8> {
    let workspace = Workspace::find()?;
    let policy = workspace.policy(args.files.policy.as_deref())?;
    args.output
        .spare(&workspace, &args.files, &args.source.inputs)?;
    let mut source = args.source.clone();
    if source.inputs.is_empty() && source.build.is_empty() {
        source.inputs.push(
            args.files
                .existing_baseline(&workspace, args.coverage.variant.as_deref())?,
        );
    }
    let mut measured = measure(&source.request(&args.coverage, &workspace))?;
    let run = Run::new(None, &measured.measurement, &measured.scope);
    measured.measurement.diagnostics = coverage::diagnostics(&run, &policy, Purpose::Show);
    if !args.only.is_empty() && measured.measurement.failure().is_none() {
        keep_matching(&mut measured.measurement, &args.only)?;
        // Saved as JSON, it must not pass for the whole build, nor for the whole of any file.
        measured.scope.partial = true;
        measured.measurement.units.clear();
    }
    if let Some(key) = args.sort {
        let ranker = Listing {
            measurement: &Measurement::default(),
            scope: &measured.scope,
            policy: &policy,
        };
        for rows in [
            &mut measured.measurement.kernels,
            &mut measured.measurement.functions,
        ] {
            rows.sort_by_cached_key(|row| ranker.rank(row, key));
        }
    }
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

fn keep_matching(measurement: &mut Measurement, globs: &[Pattern]) -> Result<()> {
    for rows in [&mut measurement.kernels, &mut measurement.functions] {
        rows.retain(|row| globs.iter().any(|glob| glob.matches_row(row)));
    }
    let rows = || measurement.kernels.iter().chain(&measurement.functions);
    match globs
        .iter()
        .find(|glob| !rows().any(|row| glob.matches_row(row)))
    {
        Some(glob) => bail!(
            "--only `{}` matches no kernel; leave it out to see the names",
            glob.text()
        ),
        None => Ok(()),
    }
}
