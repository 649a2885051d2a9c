//! `regguard show`

use std::path::Path;

use anyhow::{Result, ensure};

use super::options::Source;
use super::output::Output;
use crate::compare::coverage::{self, Purpose};
use crate::compare::rules::Run;
use crate::config::policy::Pattern;
use crate::config::workspace::Workspace;
use crate::measure::{Measured, measure};
use crate::model::{Measurement, Verdict};
use crate::report::Listing;
use crate::report::listing::SortKey;
use crate::source;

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
    let (workspace, policy) = args.output.open(&args.source.files, &args.source.inputs)?;
    let asked = args.source.invocation(&workspace);
    let (mut request, baseline) = (asked.request, [asked.expected_baseline()]);
    if request.inputs.is_empty() && request.build.is_empty() {
        ensure_baseline(&workspace, &baseline[0])?;
        request.inputs = &baseline;
    }
    let Measured {
        mut measurement,
        mut scope,
        compiles,
        ..
    } = measure(&request)?;
    source::note_definitions(&workspace.root, &policy, &compiles, &mut measurement);
    let run = Run::alone(&measurement, &scope);
    measurement.diagnostics = coverage::diagnostics(&run, &policy, Purpose::Show);
    if !args.only.is_empty() && measurement.failure().is_none() {
        keep_matching(&mut measurement, &args.only)?;
        // Saved as JSON, it must not pass for the whole build, nor for the whole of any file.
        scope.partial = true;
        measurement.units.clear();
    }
    if let Some(key) = args.sort {
        let ranker = Listing {
            measurement: &Measurement::default(),
            scope: &scope,
            policy: &policy,
        };
        for rows in [&mut measurement.kernels, &mut measurement.functions] {
            rows.sort_by_cached_key(|row| ranker.rank(row, key));
        }
    }
    let listing = Listing {
        measurement: &measurement,
        scope: &scope,
        policy: &policy,
    };
    args.output
        .write(|format, out| format.listing(&listing, out))?;
    let exit = measurement.failure().map_or(0, Verdict::exit_code);
    // The process ends next, which is quicker than freeing each row.
    std::mem::forget(measurement);
    Ok(exit)
}

/// It stands in where there is nothing to measure.
fn ensure_baseline(workspace: &Workspace, path: &Path) -> Result<()> {
    let others = workspace.variants();
    let remedy = match others.is_empty() {
        true => "give a build after `--`, as in `-- make`, or a log or a binary".to_owned(),
        false => format!("choose one with --variant: {}", others.join(", ")),
    };
    let label = workspace.label(path);
    ensure!(path.exists(), "there is no baseline at {label}; {remedy}");
    Ok(())
}

fn keep_matching(measurement: &mut Measurement, globs: &[Pattern]) -> Result<()> {
    for rows in [&mut measurement.kernels, &mut measurement.functions] {
        rows.retain(|row| globs.iter().any(|glob| glob.matches_row(row)));
    }
    let rows = || measurement.kernels.iter().chain(&measurement.functions);
    for glob in globs {
        ensure!(
            rows().any(|row| glob.matches_row(row)),
            "--only `{}` matches no kernel; leave it out to see the names",
            glob.text()
        );
    }
    Ok(())
}
