//! `regguard init`

use anyhow::Result;

use super::{options, output};
use crate::config::workspace::Workspace;
use crate::init::{self, ActionRef};
use crate::toolkit::CudaRequest;

const EXAMPLES: &str = "\
Examples:
  regguard init
  regguard init --run 'make -B gpu' --arch sm_90
  regguard init --cuda 12.9 --action my-org/regguard@main";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The nvcc that the workflow installs, with the CUDA libraries that the sources include [default: the one that your CI names, else 13.4.3]
    #[arg(long, value_name = "VERSION")]
    cuda: Option<CudaRequest>,
    /// The build, as a shell script, in place of a guess
    #[arg(long, value_name = "CMD")]
    run: Option<String>,
    /// The GPU to compile for; repeatable [default: those that the build names, else sm_80]
    #[arg(long, value_name = "sm_NN", value_parser = options::arch)]
    arch: Vec<String>,
    /// The Action that the workflows use [default: the release of this version]
    #[arg(long, value_name = "OWNER/NAME@REF")]
    action: Option<ActionRef>,
}

pub fn run(args: &Args) -> Result<u8> {
    let options = init::Options {
        cuda: args.cuda.as_ref(),
        run: args.run.as_deref(),
        arch: &args.arch,
        action: args.action.as_ref(),
    };
    let summary = init::run(&Workspace::find()?.root, &options)?;
    output::print(|out| write!(out, "{summary}"))?;
    Ok(0)
}
