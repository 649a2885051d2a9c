//! `regguard diff`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::options::{Coverage, Standard};
use super::output::Output;
use crate::compare::judge;
use crate::config::workspace::Workspace;
use crate::fix;
use crate::fix::gate::Gate;
use crate::measure::{self, Request, measure, sources};
use crate::model::Level;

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
    let workspace = Workspace::find()?;
    let policy = workspace.policy(args.policy.as_deref())?;
    let standard = Standard {
        baseline: None,
        policy: args.policy.clone(),
    };
    args.output
        .spare(&workspace, &standard, &[args.old.clone(), args.new.clone()])?;
    let read = |path: &PathBuf, variant| {
        let mut measured = measure(&Request {
            inputs: std::slice::from_ref(path),
            variant,
            cuda: args
                .cuda
                .as_deref()
                .filter(|_| measure::is_binary_input(path)),
            ..args.coverage.request()
        })?;
        for diagnostic in &mut measured.measurement.diagnostics {
            if !diagnostic.message.contains(&*path.to_string_lossy()) {
                diagnostic
                    .message
                    .insert_str(0, &format!("{}: ", path.display()));
            }
        }
        anyhow::Ok(measured)
    };
    // OLD may be of another variant: comparing two toolkits' measurements is a fair use.
    let old = read(&args.old, None)?.measurement;
    let mut new = read(&args.new, args.coverage.variant.as_deref())?;
    sources::note_absent(&mut new.measurement, &old, &workspace.root);
    let doubts = old
        .diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.level <= Level::Warning);
    new.measurement.diagnostics.splice(..0, doubts.cloned());

    let mut report = judge(Some(&old), &new.measurement, &policy, &new.scope);
    let gate = Gate {
        policy: &policy,
        variant: &new.scope.variant,
    };
    fix::suggest(&workspace.root, &mut report, &new.measurement, &[], &gate);
    args.output.report(&report)?;
    Ok(report.verdict.exit_code())
}
