//! The nvcc that code from an unseen compile is held to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::build::tools::ToolRun;
use crate::gpu::compilers::Family;
use crate::model::{Compiler, Toolchain};
use crate::toolkit::compiler_version;
use crate::util::environment::Environment;

/// The build's nvcc, if it has just one. Where it showed no compiler at all, the one on PATH, unless a toolkit's
/// variable names a newer one than the `baseline`'s.
pub fn own_nvcc(
    baseline: &Toolchain,
    shown: &BTreeSet<(PathBuf, Family)>,
    tools: &[ToolRun],
    environment: &Environment,
    dir: &Path,
) -> Option<Compiler> {
    let is_nvcc = |compiler: &&Compiler| Family::of(compiler) == Some(Family::Nvcc);
    let old = baseline
        .compilers()
        .filter(is_nvcc)
        .map(Compiler::release)
        .max()?;
    let version = |nvcc: PathBuf| compiler_version(Family::Nvcc, nvcc);
    if !shown.is_empty() {
        let nvccs = shown.iter().filter(|(_, family)| *family == Family::Nvcc);
        return nvccs
            .filter_map(|(nvcc, _)| version(nvcc.clone()))
            .unique()
            .exactly_one()
            .ok();
    }
    let homes = ["CUDA_HOME", "CUDA_PATH"]
        .map(|name| version(Path::new(environment.get(name)?).join("bin/nvcc")));
    let on_path = environment
        .find("nvcc".as_ref(), dir)
        .into_iter()
        .next()
        .and_then(version);
    let newer = homes
        .iter()
        .flatten()
        .find(|nvcc| nvcc.release() > old && !baseline.has(nvcc))
        .cloned();
    let usual = newer.or(on_path).or(homes.into_iter().flatten().next());
    tools.iter().find_map(stored).and_then(version).or(usual)
}

/// The one that FindCUDA's scripts run.
fn stored(tool: &ToolRun) -> Option<PathBuf> {
    let cache = std::fs::read_to_string(tool.folder().join("CMakeCache.txt")).ok()?;
    let entry = cache
        .lines()
        .find(|line| line.starts_with("CUDA_NVCC_EXECUTABLE:"))?;
    Some(entry.split_once('=')?.1.into())
}
