//! The nvcc that code from an unseen compile is held to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::join::Wanted;
use crate::build::tools::ToolRun;
use crate::gpu::compilers::Family;
use crate::toolkit::compiler_version;
use crate::util::environment::Environment;

/// `shown` are the compilers of the build's steps.
pub fn own_nvcc(
    shown: &BTreeSet<(PathBuf, Family)>,
    tools: &[ToolRun],
    environment: &Environment,
    dir: &Path,
) -> Wanted {
    let version = |nvcc: PathBuf| compiler_version(Family::Nvcc, nvcc);
    let nvccs = shown.iter().filter(|(_, family)| *family == Family::Nvcc);
    let used = Vec::from_iter(
        nvccs
            .map(|(nvcc, _)| nvcc.clone())
            .chain(tools.iter().find_map(stored)),
    );
    if !used.is_empty() {
        return Wanted::Used(used.into_iter().filter_map(version).collect());
    }
    let homes = ["CUDA_HOME", "CUDA_PATH"]
        .map(|name| Some(Path::new(environment.get(name)?).join("bin/nvcc")));
    let on_path = environment.find("nvcc".as_ref(), dir).into_iter().take(1);
    Wanted::Offered(
        on_path
            .chain(homes.into_iter().flatten())
            .filter_map(version)
            .collect(),
    )
}

/// The one that FindCUDA's scripts run.
fn stored(tool: &ToolRun) -> Option<PathBuf> {
    let cache = std::fs::read_to_string(tool.folder().join("CMakeCache.txt")).ok()?;
    let entry = cache
        .lines()
        .find(|line| line.starts_with("CUDA_NVCC_EXECUTABLE:"))?;
    Some(entry.split_once('=')?.1.into())
}
