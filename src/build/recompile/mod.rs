//! Runs a compile or a device link again, apart from the build: as it is, or with one change.
//!
//! Only the device half of a compile is repeated, but all of that: nvcc's front end also reads the
//! limits on registers, so running ptxas alone would predict other figures.

mod link;
mod scratch;

use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Compile, NVCC_VARIABLES};
use crate::gpu::arguments::Arguments;
use crate::gpu::compilers::Family;
use crate::gpu::file_type::FileType;
use crate::gpu::product::Product;
use crate::read::log::{self, Log};
pub use link::{cubins_in, device_link, own_nvlink, usual_nvlink};
pub use scratch::{Scratch, ToolFailure};

/// What a compile writes in its scratch folder.
pub const OUTPUT: &str = "trial.out";
pub const LISTED: &str = "trial.d";

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Nothing,
    /// The same code, with a line table.
    LineTable,
    /// The same code, and nvcc's PTX stays in the scratch folder.
    KeepPtx,
    /// The same code, with its host code.
    Whole,
    /// The same for a compiler of host code alone.
    Host,
    Cap(u32),
    /// Each file that has a copy, at [`copy_of`], is read from there. The options are spelled as in a baseline.
    Copies {
        dropped: &'a [String],
        added: &'a [String],
        keeps_ptx: bool,
    },
}

/// Compiles one of the command's sources, and writes only in `scratch`.
pub fn recompile(
    compile: &Compile,
    source: &Path,
    change: Change,
    scratch: &Scratch,
) -> Result<Log> {
    let output = scratch.capture(command(compile, source, change, scratch))?;
    Ok(log::read(output.as_bytes(), "the compiler's output")?)
}

/// What the compiler prints for [`Change::Whole`].
pub fn whole(compile: &Compile, source: &Path, scratch: &Scratch) -> Result<String> {
    scratch.capture(command(compile, source, Change::Whole, scratch))
}

/// The same for a source of host code too. The files that it read are listed in [`LISTED`].
pub fn apart(compile: &Compile, source: &Path, is_gpu: bool, scratch: &Scratch) -> Result<String> {
    let mut command = command(
        compile,
        source,
        if is_gpu { Change::Whole } else { Change::Host },
        scratch,
    );
    if FileType::of(source) != Some(FileType::Ptx) {
        command.args(["-MD", "-MF", LISTED]);
    }
    scratch.capture(command)
}

/// The arguments of each run of ptxas on the PTX that [`Change::KeepPtx`] keeps.
pub fn ptxas_runs(compile: &Compile, source: &Path, scratch: &Scratch) -> Result<Vec<Vec<String>>> {
    let mut command = command(compile, source, Change::KeepPtx, scratch);
    command.arg("--dryrun");
    let plan = scratch.capture(command)?;
    let runs = plan
        .lines()
        .filter_map(|line| line.strip_prefix("#$ ptxas "));
    Ok(runs.filter_map(shlex::split).collect())
}

/// Where the copy of a file with this full path goes. No path leads out of the folder.
pub fn copy_of(path: &Path, scratch: &Scratch) -> PathBuf {
    let is_name = |part: &Component| matches!(part, Component::Normal(_));
    let names = PathBuf::from_iter(path.components().filter(is_name));
    scratch.path().join("tree").join(names)
}

/// A command that runs in `dir`, with full paths. Links are resolved, except a file's own: its includes are
/// searched for beside the link, not beside its target.
pub fn arguments(family: Family, words: &[String], dir: &Path) -> Arguments {
    Arguments::parse(family, words, &|word| match dir.join(word) {
        file if file.is_file() => Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?)),
        folder => folder.canonicalize().ok(),
    })
}

fn command(compile: &Compile, source: &Path, change: Change, scratch: &Scratch) -> Command {
    let (family, words) = (compile.family, compile.all_words());
    let copy = |path: &Path| Some(copy_of(path, scratch)).filter(|copy| copy.exists());
    let include = |folder: &Path| format!("-I{}", folder.display());
    let mut command = compile.command();
    let mut arguments = arguments(family, &words, &compile.dir);
    if let Change::Copies { dropped, .. } = change {
        arguments.drop_options(dropped);
    }
    command.args(arguments.words(&copy));
    let has_lines = Product(&words).flags().debug;
    match change {
        // `-G` has a line table of its own.
        Change::LineTable if !has_lines => command.args(family.line_table_flag()),
        Change::Nothing | Change::LineTable | Change::Whole | Change::Host => &mut command,
        // With more threads, a dry run fails or redirects each step.
        Change::KeepPtx => command.args(["--keep", "--threads=1"]),
        Change::Cap(registers) => command.args(family.cap_flags(registers)),
        Change::Copies {
            added, keeps_ptx, ..
        } => {
            if keeps_ptx && family == Family::Nvcc {
                command
                    .args(["--keep", "--threads=1"])
                    .args(family.line_table_flag().filter(|_| !has_lines));
            }
            // What a compiler finds beside the source.
            command.args(added).args(source.parent().map(include))
        }
    };
    // Fortran's modules are in the working folder.
    if FileType::of(source).is_some_and(FileType::is_fortran) {
        command.arg(include(&compile.dir));
    }
    // In any other phase `-arch=sm_90a` also makes PTX for plain sm_90, which lacks some instructions.
    match Product(&words).makes_cubin() {
        true => command.arg("-cubin"),
        false if matches!(change, Change::Whole | Change::Host) => command.arg("-c"),
        false => command.args(family.device_only_flags()),
    };
    command.arg(copy(source).as_deref().unwrap_or(source));
    command.args(["-o", OUTPUT]);
    if !matches!(change, Change::Host) {
        command.args(family.verbose_flags());
    }
    let of_make = ["MAKEFLAGS", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"];
    for name in NVCC_VARIABLES.into_iter().chain(of_make) {
        command.env_remove(name);
    }
    command.env("CCACHE_DISABLE", "1");
    command
}
