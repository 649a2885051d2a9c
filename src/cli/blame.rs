//! `regguard blame`

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::options::BaselineOptions;
use super::output::Output;
use crate::config::workspace::Workspace;
use crate::explain::blame;
use crate::explain::blame::attribution::{self, Blame, Blamed, Culprit, Side};
use crate::model::{Figures, Verdict};
use crate::report::{Format, json, terminal};
use crate::util::inert::inert;
use crate::util::words::counted;

const EXAMPLES: &str = "\
Examples:
  regguard blame --old 12.4 --new 13.4 src/kernel.cu
  regguard blame --old 12.4 --new 13.4 -- nvcc -arch=sm_86 -c kernel.cu
  regguard blame --old /usr/local/cuda-12.4 --new 13.4 --bisect -- nvcc -arch=sm_80 -c kernel.cu";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The toolkit before: its folder, or a version as for --cuda
    #[arg(long, value_name = "TOOLKIT")]
    old: String,
    /// The toolkit after
    #[arg(long, value_name = "TOOLKIT")]
    new: String,
    /// Also find the first published toolkit between them at which each kernel moved
    #[arg(long)]
    bisect: bool,
    /// The source file, whose command is taken from compile_commands.json, from make, or from the build
    #[arg(required_unless_present = "command")]
    file: Option<PathBuf>,
    /// The nvcc command that compiles the kernels; with FILE, it may be the whole build
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<u8> {
    args.output.ensure_text_or_json("blame")?;
    args.output.spare(
        &Workspace::find()?,
        &BaselineOptions::default(),
        args.file.as_slice(),
    )?;
    let report = blame::run(
        [&args.old, &args.new],
        args.file.as_deref(),
        &args.command,
        args.bisect,
    )?;
    args.output
        .write(|format, out| write(format, &report, out))?;
    Ok(Verdict::from_diagnostics(&report.diagnostics).map_or(0, Verdict::exit_code))
}

fn write(format: Format, blame: &Blame, out: &mut dyn Write) -> io::Result<()> {
    if format == Format::Json {
        return json::write(blame, out);
    }
    for kernel in &blame.kernels {
        write_kernel(blame, kernel, out)?;
    }
    for diagnostic in &blame.diagnostics {
        terminal::diagnostic(diagnostic, out)?;
    }
    if blame.compared == 0 {
        return writeln!(out, "Nothing was compared");
    }
    let (moved, compared) = (blame.kernels.len(), counted(blame.compared, "kernel"));
    writeln!(
        out,
        "From {} to {}: {moved} of {compared} moved",
        blame.old, blame.new
    )
}

fn write_kernel(blame: &Blame, kernel: &Blamed, out: &mut dyn Write) -> io::Result<()> {
    let cause = match kernel.stage {
        Some(Culprit::FrontEnd) => "the front end moved it",
        Some(Culprit::Ptxas) => "ptxas moved it",
        Some(Culprit::Both) => "both the front end and ptxas moved it",
        None => "the stage is unknown, as neither ptxas took the other's PTX",
    };
    let arch = kernel.arch.as_deref().unwrap_or("an unknown architecture");
    writeln!(
        out,
        "{} on {arch}: {}; {cause}",
        inert(&kernel.name),
        change(&kernel.before, &kernel.after)
    )?;
    let version = |side| match side {
        Side::Old => &blame.old,
        Side::New => &blame.new,
    };
    let width = blame.old.len().max(blame.new.len());
    let stages = |front_end: &str, ptxas: &str| format!("  {front_end:width$}  {ptxas:width$}");
    let head = stages("front end", "ptxas");
    writeln!(out, "{head}  {}", headings().join("  "))?;
    for pairing in &kernel.pairings {
        let mut line = stages(version(pairing.front_end), version(pairing.ptxas));
        for (column, value) in headings().zip(cells(&pairing.result)) {
            line += &format!("  {value:>0$}", column.len());
        }
        writeln!(out, "{line}")?;
    }
    if let Some(step) = &kernel.bisect {
        let what = step.after.map_or("it is gone".to_owned(), |after| {
            change(&step.before, &after)
        });
        writeln!(
            out,
            "  First moved in {}, after {}: {what}",
            step.first_moved, step.last_unmoved
        )?;
    }
    writeln!(out)
}

fn headings() -> impl Iterator<Item = &'static str> {
    attribution::columns().map(|(_, heading)| heading)
}

fn cells(figures: &Figures) -> impl Iterator<Item = String> {
    let values = attribution::cost(figures).into_iter();
    values.map(|value| value.map_or("?".to_owned(), |value| value.to_string()))
}

/// `registers 56 → 40`, for each figure that differs.
fn change(before: &Figures, after: &Figures) -> String {
    let figures = headings().zip(cells(before).zip(cells(after)));
    let changes = figures.filter(|(_, (before, after))| before != after);
    Vec::from_iter(changes.map(|(name, (before, after))| format!("{name} {before} → {after}")))
        .join(", ")
}
