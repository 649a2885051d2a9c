//! CUDA 12 from conda-forge, with the user's own micromamba, mamba or conda. Its wheels hold no nvcc.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::conda_releases::{release_of, releases, with_compilers};
use super::{CudaRequest, Version, names_in};

const PACKAGES: [&str; 4] = [
    "cuda-nvcc-impl",
    "cuda-cudart-dev",
    "cuda-driver-dev",
    "cuda-cuobjdump",
];
const COMPILER: &str = "cuda-nvcc-tools";

/// Installs the newest release that `wanted` covers, and says which that is.
pub fn install(
    wanted: &CudaRequest,
    target: &Path,
    run: impl Fn(Command) -> Result<bool>,
) -> Result<Version> {
    let known = || releases().join(", ");
    let covered =
        Vec::from_iter(with_compilers().filter(|(release, _)| wanted.version.covers(release)));
    let (newest, nvcc) = covered.last().with_context(|| {
        format!(
            "conda-forge has no CUDA {}; choose one of {}",
            wanted.version,
            known()
        )
    })?;
    if let Some(library) = wanted.parts().find(|library| library.conda.is_empty()) {
        bail!(
            "CUDA 12 has no {}; ask for {}+{0}",
            library.name,
            CudaRequest::current()
        );
    }
    let nvcc = match covered.len() {
        1 => nvcc.clone(),
        _ => nvcc.series(),
    };
    let mut conda = Command::new(program()?);
    conda
        .args([
            "create",
            "--yes",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ])
        .arg(target)
        .arg(format!("cuda-version={}", newest.series()))
        .arg(format!("{COMPILER}={nvcc}"))
        .args(PACKAGES)
        .args(wanted.parts().flat_map(|library| library.conda))
        // Nothing will run on a GPU, so this machine's driver has no say.
        .env("CONDA_OVERRIDE_CUDA", newest.series().to_string());
    if !run(conda)? {
        bail!(
            "CUDA {wanted} could not be installed from conda-forge; the installer's own message is above. \
             Check its access to that channel, or choose another of {}",
            known()
        );
    }
    lay_out(target).context("the toolkit from conda-forge is not laid out as expected")?;
    installed(target)
        .with_context(|| format!("the installer reported success but did not install {COMPILER}"))
}

fn program() -> Result<std::path::PathBuf> {
    let on_path = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| which::which(name).ok());
    // An activated shell names its own, and GitHub's runners have one that is not on PATH.
    let named = [
        ("MAMBA_EXE", None),
        ("CONDA_EXE", None),
        ("CONDA", Some("bin/conda")),
    ];
    let mut named = named.into_iter().filter_map(|(variable, below)| {
        let mut path = std::path::PathBuf::from(std::env::var_os(variable)?);
        path.extend(below);
        path.is_file().then_some(path)
    });
    on_path.or_else(|| named.next()).context(
        "CUDA 12 is installed from conda-forge, and none of micromamba, mamba and conda was found. Install one \
         (https://mamba.readthedocs.io; in a workflow, mamba-org/setup-micromamba), or put that toolkit's \
         bin folder on PATH in place of --cuda",
    )
}

fn installed(target: &Path) -> Option<Version> {
    names_in(&target.join("conda-meta")).find_map(|name| {
        let rest = name.strip_prefix(COMPILER)?.strip_prefix('-')?;
        release_of(&rest.split('-').next()?.parse().ok()?)
    })
}

/// Puts `include` and `lib` where NVIDIA's installer does. conda's own `lib` has a C++ runtime, which
/// must not stand in for the host compiler's.
#[cfg(unix)]
fn lay_out(root: &Path) -> Result<()> {
    let platform = fs_err::read_dir(root.join("targets"))?
        .next()
        .context("it has no target")??
        .file_name();
    for name in ["include", "lib"] {
        if root.join(name).exists() {
            fs_err::remove_dir_all(root.join(name))?;
        }
        fs_err::os::unix::fs::symlink(
            Path::new("targets").join(&platform).join(name),
            root.join(name),
        )?;
    }
    // CMake's FindCUDA runs the nvcc in here, which by itself would not find its profile, and so cicc.
    let programs = root.join("targets").join(&platform).join("bin");
    if programs.exists() {
        fs_err::remove_dir_all(&programs)?;
    }
    fs_err::os::unix::fs::symlink("../../bin", programs)?;
    Ok(())
}

#[cfg(not(unix))]
fn lay_out(_: &Path) -> Result<()> {
    bail!(
        "that works on Linux only; use NVIDIA's installer, and put its bin folder on PATH in place of --cuda"
    )
}
