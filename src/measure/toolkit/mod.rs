//! CUDA toolkits, installed from NVIDIA's wheels into the cache.

mod pip;
mod request;
mod version;

use std::collections::BTreeSet;
use std::fs::TryLockError;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::run::compile;
use super::run::environment::Environment;
use super::run::process::Signals;
use crate::model::{Code, Compiler, Diagnostic};
use crate::target::compilers::Family;
use crate::util::console;
use crate::util::files::cache_dir;
pub use request::CudaRequest;
pub use version::Version;

/// Earlier wheels hold ptxas but no nvcc.
pub const FIRST_MAJOR: u32 = 13;

/// A folder with `bin/nvcc` in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Toolkit {
    root: PathBuf,
}

impl Toolkit {
    /// The toolkit in this folder, which may also be its `bin`.
    pub fn at(dir: &Path) -> Option<Self> {
        let dir = dir
            .canonicalize()
            .ok()
            .filter(|_| cfg!(unix))
            .or(std::path::absolute(dir).ok())?;
        let parent = dir
            .parent()
            .filter(|_| dir.ends_with("bin"))
            .map(Path::to_owned);
        let mut candidates = [dir].into_iter().chain(parent).map(|root| Self { root });
        candidates.find(|toolkit| toolkit.program("nvcc").is_file())
    }

    /// The toolkit that pip installed with this `--target`.
    pub fn in_wheels(target: &Path) -> Option<Self> {
        let mut folders = target.join("nvidia").read_dir().ok()?.flatten();
        folders.find_map(|folder| Self::at(&folder.path()))
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.root
            .join("bin")
            .join(format!("{name}{}", std::env::consts::EXE_SUFFIX))
    }

    /// Such as `nvcc 13.0.88`.
    pub fn compiler(&self) -> Option<Compiler> {
        compile::version(Family::Nvcc, self.program("nvcc"))
    }

    /// The release, such as 13.0.2. Only wheels record it; for others this is the series, 13.0.
    pub fn release(&self) -> Option<Version> {
        self.root
            .ancestors()
            .nth(2)
            .and_then(pip::installed)
            .or_else(|| self.compiler()?.version.rsplit_once('.')?.0.parse().ok())
    }

    /// Makes this the toolkit that build systems find.
    pub fn select(&self, environment: &mut Environment) -> Result<()> {
        for name in ["CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"] {
            environment.set(name, &self.root);
        }
        environment.set("CUDACXX", self.program("nvcc"));
        environment.prepend_path(self.root.join("bin"))
    }

    /// A Makefile or a CMake cache can name another nvcc.
    pub(super) fn warn_if_unused(&self, ran: &BTreeSet<(Family, PathBuf)>) -> Option<Diagnostic> {
        let ours = self.program("nvcc").canonicalize().ok();
        let (_, other) = ran.iter().find(|(family, compiler)| {
            *family == Family::Nvcc && compiler.canonicalize().ok() != ours
        })?;
        let message = format!(
            "the build ran {}, not the nvcc that --cuda asked for. \
             Have it take nvcc from PATH or CUDA_HOME; with CMake, configure a fresh build folder",
            other.display()
        );
        Some(Code::OtherCompiler.says(message))
    }

    /// Adds the links that NVIDIA's installer makes and that a wheel cannot hold.
    #[cfg(unix)]
    fn complete(&self) -> std::io::Result<()> {
        let link = |target: &str, name: &str| match self.root.join(name) {
            path if path.exists() => Ok(()),
            path => fs_err::os::unix::fs::symlink(target, path),
        };
        link("lib", "lib64")?;
        // nvlink loads libnvvm.so from here for -dlto.
        link("../lib", "nvvm/lib64")?;
        for entry in fs_err::read_dir(self.root.join("lib"))? {
            let file = entry?.file_name().to_string_lossy().into_owned();
            if let Some((library, _)) = file.split_once(".so.") {
                link(&file, &format!("lib/{library}.so"))?;
            }
        }
        Ok(())
    }
}

/// The toolkit that `--cuda` names. `13.0` is the newest `13.0.*` in the cache, or else the newest
/// that is published.
pub fn provide(request: &str) -> Result<Toolkit> {
    let wanted: CudaRequest = request.parse()?;
    ensure!(
        wanted.version.major() >= FIRST_MAJOR,
        "NVIDIA publishes nvcc as a wheel only from CUDA {FIRST_MAJOR}.0 on. Install CUDA {wanted} \
         another way (NVIDIA's installer, an nvidia/cuda image, or conda-forge's cuda-nvcc) and \
         put its bin folder on PATH in place of asking for a version"
    );
    let dir = cache_dir()?.join("cuda");
    if let Some(toolkit) = cached(&dir, &wanted) {
        return Ok(toolkit);
    }
    let _turn = await_turn(&dir)
        .context("cannot write to the cache; set REGGUARD_CACHE_DIR to a writable folder")?;
    cached(&dir, &wanted).map_or_else(|| install(&dir, &wanted), Ok)
}

/// The versions that have an nvcc wheel, oldest first.
pub fn published() -> Result<Vec<Version>> {
    let mut versions = pip::versions()?;
    versions.retain(|version| version.major() >= FIRST_MAJOR);
    versions.sort();
    Ok(versions)
}

fn cached(dir: &Path, wanted: &CudaRequest) -> Option<Toolkit> {
    let installed = dir.read_dir().ok()?.flatten().filter_map(|entry| {
        let held: CudaRequest = entry.file_name().to_str()?.parse().ok()?;
        (held.libraries == wanted.libraries)
            .then_some((held.version, Toolkit::in_wheels(&entry.path())?))
    });
    let newest = installed
        .filter(|(version, _)| wanted.version.covers(version))
        .max_by(|a, b| a.0.cmp(&b.0));
    newest.map(|(_, toolkit)| toolkit)
}

fn await_turn(dir: &Path) -> Result<std::fs::File> {
    fs_err::create_dir_all(dir)?;
    let turn: std::fs::File = fs_err::File::create(dir.join("install.lock"))?.into();
    // Where the file system has no locks, the last step of an install is still atomic.
    if let Err(TryLockError::WouldBlock) = turn.try_lock() {
        console::note("Waiting for another run that is installing CUDA");
        turn.lock()?;
    }
    Ok(turn)
}

/// The toolkit gets its name only when it is whole, so that nobody uses half of one.
fn install(dir: &Path, wanted: &CudaRequest) -> Result<Toolkit> {
    let signals = Signals::catch();
    let staging = tempfile::Builder::new()
        .prefix("partial-")
        .tempdir_in(dir)?;
    let wheels = staging.path().join("wheels");
    console::note(format!(
        "Installing CUDA {wanted} from NVIDIA's wheels with pip"
    ));
    let version = pip::install(wanted, &wheels, &signals)?;
    let no_nvcc = || {
        format!(
            "CUDA {version} has no nvcc wheel for this platform; install it another way and put nvcc on PATH"
        )
    };
    #[cfg(unix)]
    Toolkit::in_wheels(&wheels)
        .with_context(no_nvcc)?
        .complete()?;
    let held = CudaRequest {
        version: version.clone(),
        ..wanted.clone()
    };
    let home = dir.join(held.to_string());
    if Toolkit::in_wheels(&home).is_none() {
        if home.exists() {
            fs_err::rename(&home, staging.path().join("damaged"))?;
        }
        fs_err::rename(&wheels, &home)?;
    }
    let toolkit = Toolkit::in_wheels(&home).with_context(no_nvcc)?;
    console::note(format!(
        "Installed CUDA {held} in {}. NVIDIA's licence applies to it: https://docs.nvidia.com/cuda/eula/",
        toolkit.root.display()
    ));
    Ok(toolkit)
}
