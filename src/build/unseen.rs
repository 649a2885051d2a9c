//! Outputs that a build outside regguard made.
//!
//! ninja and CMake make one again whenever its command changes, so the times of its inputs settle it. make does not,
//! and the output does not say what flags it had. It counts if its compile, run again in scratch, gives the same code.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use rayon::prelude::*;

use super::compile::{Compile, Versions};
use super::identity::build_files;
use super::membership::OTHER_COMPILER;
use super::plan::Plan;
use super::recompile::{self, OUTPUT, Scratch};
use super::rehearsal::Noted;
use super::step::{Status, Step};
use crate::gpu::compilers::Family;
use crate::gpu::file_type::FileType;
use crate::gpu::names;
use crate::model::Toolchain;
use crate::read::binary::{Container, Contents, Cubin, Reader};
use crate::read::launches;
use crate::util::{console, files};

/// The step of each output with machine code whose compile is known, or why it is out of date. A step has a hash once
/// its output is proven.
pub(super) fn steps<'o>(
    plan: &Plan,
    outputs: Vec<&'o Path>,
    versions: &mut Versions,
) -> Vec<(&'o Path, Result<Step>)> {
    let with_compilers = |output: &'o Path| {
        let cubins = read(output).ok()?.cubins;
        let compilers =
            Toolchain::from_iter(cubins.iter().filter_map(|cubin| cubin.compiler.clone()));
        (!cubins.is_empty()).then_some((output, compilers))
    };
    let outputs = BTreeMap::from_iter(outputs.into_iter().filter_map(with_compilers));
    let mut noted = plan.compiles(outputs.keys().copied());
    let step = |(output, made_by): (&'o Path, Toolchain)| {
        let Noted::Compile(compile) = noted.remove(output)? else {
            return None;
        };
        let files = (compile.files().0, vec![output.to_owned()]);
        let toolchain = versions.of(&compile).clone();
        // Only nvcc's version is in its cubins, and a program may hold other people's too.
        let is_other = compile.family == Family::Nvcc
            && toolchain.is_known()
            && made_by.is_known()
            && !made_by.compilers().any(|compiler| toolchain.has(compiler));
        let step = Step::split(
            Some(compile),
            files,
            Status::Remembered,
            String::new(),
            SystemTime::now(),
        )
        .pop()?;
        let step = Some(Step { toolchain, ..step }).filter(|step| !step.sources.is_empty())?;
        Some((output, step, is_other, plan.tracks(output)))
    };
    let prove = |(output, step, is_other, is_tracked)| match (is_other, is_tracked) {
        (true, _) => (output, Err(anyhow!(OTHER_COMPILER))),
        (false, true) => (output, Ok(step)),
        (false, false) => (output, proven(step)),
    };
    outputs
        .into_iter()
        .filter_map(step)
        .collect_vec()
        .into_par_iter()
        .map(prove)
        .collect()
}

fn proven(mut step: Step) -> Result<Step> {
    let compile: &Compile = step.compile.as_ref().expect("it was noted");
    let built = read(&step.output)?;
    let is_alone = built.kind == Container::Object && step.sources.len() == 1;
    for source in &step.sources {
        console::note(format_args!(
            "compiling {} in scratch, as it was built outside regguard",
            source.display()
        ));
        let scratch = Scratch::new()?;
        let report = recompile::whole(compile, source, &scratch);
        step.report += &report.map_err(|error| anyhow!("its command fails now: {error:#}"))?;
        let again = scratch.path().join(OUTPUT);
        let contents = read(&again)?;
        let is_there = |cubin: &Cubin| built.cubins.iter().any(|own| code(own) == code(cubin));
        ensure!(
            !contents.cubins.is_empty()
                && contents.cubins.iter().all(|cubin| is_there(cubin))
                && (!is_alone || launched(&built, &step.output) == launched(&contents, &again)),
            "its command now gives other code"
        );
    }
    step.hash = files::hash(&step.output);
    Ok(step)
}

fn read(path: &Path) -> Result<Contents> {
    Reader::default().read(
        File::open(path)?,
        &mut tempfile::SpooledTempFile::new(1 << 20),
    )
}

/// What two compiles of one source have in common. Their symbols may hold a path or a process.
fn code(cubin: &Cubin) -> impl PartialEq + use<> {
    let kernels =
        (cubin.kernels.iter()).map(|row| (row.symbol.as_deref().map(names::stable), row.figures));
    let sizes = cubin.code.iter().map(|(_, size)| *size);
    (
        cubin.arch.clone(),
        cubin.compiler.clone(),
        kernels.sorted().collect_vec(),
        sizes.sorted().collect_vec(),
    )
}

/// The blocks of each kernel of an object, which may come from a macro that only its host code reads.
fn launched(contents: &Contents, object: &Path) -> impl PartialEq + use<> {
    let resolved = launches::resolve(&[launches::read(&std::fs::read(object).unwrap_or_default())]);
    let kernels = contents.cubins.iter().flat_map(|cubin| &cubin.kernels);
    let blocks = |symbol: &str| {
        let all = resolved
            .of(0, symbol)
            .into_iter()
            .flat_map(|kernel| &kernel.launches);
        (
            names::stable(symbol),
            all.map(|one| (one.threads, one.dynamic_shared))
                .collect_vec(),
        )
    };
    let all = kernels.filter_map(|row| row.symbol.as_deref()).map(blocks);
    (contents.cubins.len(), all.sorted().collect_vec())
}

/// For an output whose compile is not known: the newest file that may be one of its inputs, for the build `command`.
pub fn newest_input(command: &[OsString], dir: &Path, root: &Path) -> Option<PathBuf> {
    let headers =
        files::unignored(root).filter(|path| FileType::of(path) == Some(FileType::Header));
    headers
        .chain(build_files(command, dir, root))
        .max_by_key(|file| files::modified(file))
}
