//! Notices a change of nvcc that code from an unseen compile could hide.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::build::tools::ToolRun;
use crate::gpu::compilers::Family;
use crate::model::{Compiler, Toolchain};
use crate::toolkit::compiler_version;
use crate::util::environment::Environment;

/// The build's one nvcc, if it is not the `baseline`'s. Where the build showed no compiler at all, another one that it
/// may use.
pub fn new_nvcc(
    baseline: &Toolchain,
    shown: &BTreeSet<(PathBuf, Family)>,
    tools: &[ToolRun],
    environment: &Environment,
    dir: &Path,
) -> Option<Compiler> {
    let is_nvcc = |compiler: &&Compiler| Family::of(compiler) == Some(Family::Nvcc);
    baseline.compilers().find(is_nvcc)?;
    let version = |nvcc: PathBuf| compiler_version(Family::Nvcc, nvcc);
    let found = if shown.is_empty() {
        let homes = ["CUDA_HOME", "CUDA_PATH"]
            .map(|name| Some(Path::new(environment.get(name)?).join("bin/nvcc")));
        let on_path = environment.find("nvcc".as_ref(), dir).into_iter().take(1);
        let usual = on_path
            .chain(homes.into_iter().flatten())
            .filter_map(version);
        let other = || {
            usual
                .filter(|nvcc| !baseline.has(nvcc))
                .max_by_key(Compiler::release)
        };
        tools
            .iter()
            .find_map(stored)
            .and_then(version)
            .or_else(other)
    } else {
        let nvccs = shown.iter().filter(|(_, family)| *family == Family::Nvcc);
        nvccs
            .filter_map(|(nvcc, _)| version(nvcc.clone()))
            .unique()
            .exactly_one()
            .ok()
    };
    found.filter(|nvcc| !baseline.has(nvcc))
}

/// The one that FindCUDA's scripts run.
fn stored(tool: &ToolRun) -> Option<PathBuf> {
    let cache = std::fs::read_to_string(tool.folder().join("CMakeCache.txt")).ok()?;
    let entry = cache
        .lines()
        .find(|line| line.starts_with("CUDA_NVCC_EXECUTABLE:"))?;
    Some(entry.split_once('=')?.1.into())
}
