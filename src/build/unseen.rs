//! Outputs that a build outside regguard made.
//!
//! ninja and CMake make one again whenever its command changes, so the times of its inputs settle it. make does not,
//! and the output does not say what flags it had. It counts if its compile, run again in scratch, gives the same code.
//! Where make has deleted it as an intermediate file, the scratch compile stands for it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use rayon::prelude::*;

use super::claims;
use super::compile::{Compile, Versions};
use super::membership::OTHER_COMPILER;
use super::plan::Plan;
use super::recompile::{self, OUTPUT, Scratch};
use super::rehearsal::Noted;
use super::step::{Status, Step};
use crate::gpu::compilers::Family;
use crate::gpu::names;
use crate::model::Toolchain;
use crate::read::binary::{Container, Contents, Reader};
use crate::read::launches;
use crate::util::{console, files};

/// The step of each output with GPU code whose compile is known, or why it does not count. A step has a hash once its
/// output is proven. What stands for a deleted output is kept in `run_dir`.
pub(super) fn steps<'o>(
    plan: &Plan,
    outputs: Vec<&'o Path>,
    run_dir: &Path,
    versions: &mut Versions,
) -> Vec<(&'o Path, Result<Step>)> {
    let with_compilers = |output: &'o Path| {
        let Ok(contents) = read(output) else {
            return (!output.exists()).then(|| (output, Toolchain::default()));
        };
        let compilers = contents
            .cubins
            .iter()
            .filter_map(|cubin| cubin.compiler.clone());
        (!contents.cubins.is_empty() || !contents.lto_only.is_empty())
            .then(|| (output, compilers.collect()))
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
        let is_nvcc = compile.family == Family::Nvcc;
        let is_other = is_nvcc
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
        // Code for link-time optimisation does not name its nvcc, and no build tracks a toolkit that is replaced.
        let is_tracked = plan.tracks(output) && (made_by.is_known() || !is_nvcc);
        Some((output, step, is_other, is_tracked))
    };
    let prove = |(output, step, is_other, is_tracked)| match (is_other, is_tracked) {
        (true, _) => (output, Err(anyhow!(OTHER_COMPILER))),
        (false, true) => (output, Ok(step)),
        (false, false) => (output, proven(step, run_dir)),
    };
    outputs
        .into_iter()
        .filter_map(step)
        .collect_vec()
        .into_par_iter()
        .map(prove)
        .collect()
}

fn proven(mut step: Step, run_dir: &Path) -> Result<Step> {
    let compile: &Compile = step.compile.as_ref().expect("it was noted");
    let mut objects = Vec::new();
    for source in &step.sources {
        console::note(format_args!(
            "compiling {} in scratch, since its output is not from a compile that was seen",
            source.display()
        ));
        let scratch = Scratch::new()?;
        let report = recompile::whole(compile, source, &scratch);
        step.report += &report.map_err(|error| anyhow!("its command fails now: {error:#}"))?;
        let kept = claims::path_of(run_dir, &step.output, &format!("{}.o", objects.len()));
        fs_err::copy(scratch.path().join(OUTPUT), &kept)?;
        objects.push(kept);
    }
    if !step.output.exists() {
        return Ok(Step {
            kept: objects.pop(),
            ..step
        });
    }
    let (built, again) = (
        Code::of(std::slice::from_ref(&step.output))?,
        Code::of(&objects)?,
    );
    ensure!(
        !again.cubins.is_empty(),
        "regguard did not see that, and only a link shows all of it"
    );
    // A program or a library holds more than its command compiles.
    let is_same = match built.is_object && objects.len() == 1 {
        true => (built.cubins, built.blocks) == (again.cubins, again.blocks),
        false => {
            again.cubins.is_subset(&built.cubins)
                && (built.blocks.is_empty()
                    || again
                        .blocks
                        .iter()
                        .all(|one| one.1.is_none() || built.blocks.contains(one)))
        }
    };
    ensure!(is_same, "its command now gives other code");
    step.hash = files::hash(&step.output);
    Ok(step)
}

fn read(path: &Path) -> Result<Contents> {
    Reader::default().read(
        File::open(path)?,
        &mut tempfile::SpooledTempFile::new(1 << 20),
    )
}

/// What two compiles of the same sources have in common. Their symbols may hold a path or a process.
#[derive(Default)]
struct Code {
    is_object: bool,
    /// Each one's architecture, kernels and sizes of functions.
    cubins: BTreeSet<String>,
    /// Each launch's kernel, threads and dynamic shared memory, which may come from a macro that only host code reads.
    blocks: BTreeSet<(Option<String>, Option<u32>, Option<u32>)>,
}

impl Code {
    fn of(files: &[PathBuf]) -> Result<Self> {
        let mut code = Self::default();
        for file in files {
            let (contents, host) = (read(file)?, launches::read(&fs_err::read(file)?));
            code.is_object = contents.kind == Container::Object;
            let named = |(symbol, threads, shared): (Option<&str>, _, _)| {
                (symbol.map(names::stable), threads, shared)
            };
            code.blocks.extend(host.sizes().map(named));
            for cubin in &contents.cubins {
                let kernels = cubin
                    .kernels
                    .iter()
                    .map(|row| (row.symbol.as_deref().map(names::stable), row.figures));
                let sizes = cubin.code.iter().map(|(_, size)| size);
                code.cubins.insert(format!(
                    "{} {:?} {:?}",
                    cubin.arch,
                    kernels.sorted().format(""),
                    sizes.sorted().format(" ")
                ));
            }
        }
        Ok(code)
    }
}
