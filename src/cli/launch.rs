//! `regguard launch`: stands before a compiler, as ccache does.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;

use crate::build::launcher;

const EXAMPLES: &str = "\
Examples:
  regguard check -- make FC='regguard launch mpif90'
  cmake -B build -DCMAKE_CUDA_COMPILER_LAUNCHER='regguard;launch'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The program that the preloaded library replaced
    #[arg(long, hide = true)]
    hooked: Option<PathBuf>,
    /// The compiler and its arguments
    #[arg(value_name = "COMPILER", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<u8> {
    match launcher::launch(&args.command, args.hooked.as_deref())? {}
}
