//! `regguard occupancy`

use anyhow::{Context, Result, ensure};

use super::options::BaselineOptions;
use super::output::Output;
use crate::config::workspace::Workspace;
use crate::gpu::{self, Load};
use crate::report::staircase::Occupancy;

const EXAMPLES: &str = "\
Examples:
  regguard occupancy --arch sm_70 --registers 72
  regguard occupancy --arch sm_90 --registers 128 --shared 32768 --block-size 256
  regguard occupancy --arch gfx90a --registers 104 --scalar-registers 48";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The architecture, such as sm_80, gfx90a or gfx1100:wave64
    #[arg(long, value_name = "ARCH", value_parser = arch)]
    arch: String,
    /// Registers per thread; on AMD, VGPRs and AGPRs together
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    registers: u32,
    /// AMD's SGPRs per wave; they count before gfx10
    #[arg(long, value_name = "N")]
    scalar_registers: Option<u32>,
    /// Shared memory per block, static and dynamic; it counts only with --block-size
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: u32,
    /// Barriers per block, as ptxas counts them; they count only with --block-size, from sm_90 on
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(0..=16))]
    barriers: u32,
    /// Threads per block
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    block_size: Option<u32>,
    #[command(flatten)]
    output: Output,
}

fn arch(name: &str) -> Result<String> {
    ensure!(
        gpu::is_arch_name(name),
        "an architecture is written like sm_80, sm_90a or gfx90a"
    );
    Ok(name.to_owned())
}

pub fn run(args: &Args) -> Result<u8> {
    args.output
        .spare(&Workspace::find()?, &BaselineOptions::default(), &[])?;
    let arch = gpu::find(&args.arch).with_context(|| {
        let known = gpu::vendor(Some(&args.arch)).known_archs();
        format!(
            "the limits of {} are not known; these are: {}",
            args.arch,
            known.join(", ")
        )
    })?;
    ensure!(
        args.registers <= arch.max_registers(),
        "{} allows at most {} registers per thread",
        args.arch,
        arch.max_registers()
    );
    let mut load = Load {
        dynamic_shared: args.shared,
        ..Load::of_registers(args.registers, args.block_size)
    };
    load.figures.barriers = Some(args.barriers);
    load.figures.scalar_registers = args.scalar_registers;
    let occupancy = Occupancy::new(&args.arch, arch, &load);
    args.output
        .write(|format, out| occupancy.write(format, out))?;
    Ok(0)
}
