//! CUDA toolkits, installed into the cache from NVIDIA's wheels or from conda-forge.

pub mod advice;
mod conda;
mod conda_releases;
mod install;
mod pip;
mod request;
mod stubs;
mod version;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::gpu::compilers::{self, Family};
use crate::model::{Code, Compiler, Diagnostic};
use crate::util::environment::{Environment, LAUNCHED};
use crate::util::files::cache_dir;
use crate::util::process::ask;
use install::Turn;
pub use request::CudaRequest;
pub use version::Version;

/// Earlier wheels hold ptxas but no nvcc.
const FIRST_WHEEL: u32 = 13;

/// The oldest architecture of any release that can be installed.
pub const OLDEST_ARCH: u32 = 50;

/// Whether this release, of 12.0 or later, compiles for `sm_NUMBER`.
pub fn compiles_for(release: &Version, arch: u32) -> bool {
    let (first, is_in_13) = match arch {
        ..OLDEST_ARCH => return false,
        OLDEST_ARCH..75 => ([12, 0], false),
        88 | 110 => ([13, 0], true),
        75..100 => ([12, 0], true),
        101 => ([12, 8], false),
        100 | 120 => ([12, 8], true),
        103 | 121 => ([12, 9], true),
        _ => return *release >= CudaRequest::current().version.series(),
    };
    // A bare 12 or 13 stands for its newest release.
    let first = Version::of(&first);
    (*release >= first || release.covers(&first)) && (is_in_13 || release.major() == 12)
}

/// Whether this machine has an NVIDIA GPU's device file: the usual one, WSL's or a Jetson's.
pub fn has_gpu() -> bool {
    ["/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"]
        .iter()
        .any(|file| Path::new(file).exists())
}

/// What a compiler says it is, such as `nvcc 13.0.88`.
pub fn compiler_version(family: Family, compiler: impl AsRef<OsStr>) -> Option<Compiler> {
    let mut question = Command::new(compiler);
    let answer = ask(question.arg(family.version_flag()).env(LAUNCHED, "1"))?;
    Some(compilers::read_banner(&answer)?.compiler)
}

/// A folder with `bin/nvcc` in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Toolkit {
    root: PathBuf,
}

/// Where a build that names no toolkit finds nvcc: on PATH, then in `CUDA_HOME`.
pub fn usual_compilers() -> impl Iterator<Item = PathBuf> {
    let home = std::env::var_os("CUDA_HOME").map(|home| PathBuf::from(home).join("bin/nvcc"));
    which::which("nvcc").into_iter().chain(home)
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

    /// The toolkit in this folder, or that pip installed with it as `--target`.
    pub fn installed_in(target: &Path) -> Option<Self> {
        let wheels = target.join("nvidia");
        Self::at(target).or_else(|| names_in(&wheels).find_map(|name| Self::at(&wheels.join(name))))
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.root
            .join("bin")
            .join(format!("{name}{}", std::env::consts::EXE_SUFFIX))
    }

    /// Such as `nvcc 13.0.88`.
    pub fn compiler(&self) -> Option<Compiler> {
        compiler_version(Family::Nvcc, self.program("nvcc"))
    }

    /// The release, such as 13.0.2. Where nothing tells it, this is the series, 13.0.
    pub fn release(&self) -> Option<Version> {
        self.root
            .ancestors()
            .nth(2)
            .and_then(pip::installed)
            .or_else(|| {
                let nvcc: Version = self.compiler()?.version.parse().ok()?;
                conda_releases::release_of(&nvcc).or(Some(nvcc.series()))
            })
    }

    /// Makes this the toolkit that build systems find.
    pub fn select(&self, environment: &mut Environment) -> Result<()> {
        for name in ["CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"] {
            environment.set(name, &self.root);
        }
        environment.set("CUDACXX", self.program("nvcc"));
        stubs::offer(&self.root, environment)?;
        environment.prepend_path(self.root.join("bin"))
    }

    /// A Makefile or a CMake cache can name another nvcc. That is a gap unless it is of the same version.
    pub fn check_use(&self, ran: &BTreeSet<(Family, PathBuf)>) -> Vec<Diagnostic> {
        let ours = self.program("nvcc").canonicalize().ok();
        let others = ran.iter().filter(|(family, compiler)| {
            *family == Family::Nvcc && compiler.canonicalize().ok() != ours
        });
        let complain = |(_, other): &(Family, PathBuf)| {
            let message = format!(
                "the build ran {}, not the nvcc that --cuda asked for. \
                 Have it take nvcc from PATH or CUDA_HOME; with CMake, configure a fresh build folder",
                other.display()
            );
            match compiler_version(Family::Nvcc, other) == self.compiler() {
                true => Code::OtherCompiler.says_mildly(message),
                false => Code::OtherCompiler.says(message),
            }
        };
        others.map(complain).collect()
    }

    /// Adds the links that NVIDIA's installer makes and that a package may lack.
    #[cfg(unix)]
    fn add_links(&self) -> std::io::Result<()> {
        let link = |target: &str, name: &str| match self.root.join(name) {
            path if path.symlink_metadata().is_ok() => Ok(()),
            path => fs_err::os::unix::fs::symlink(target, path),
        };
        link("lib", "lib64")?;
        // nvlink loads libnvvm.so from here for -dlto.
        link("../lib", "nvvm/lib64")?;
        // The wheels of 13.0.0 have cicc where their nvcc does not look.
        if self.program("cicc").is_file() {
            link("../bin", "nvvm/bin")?;
        }
        // Meson looks for headers and libraries here only.
        let target = match std::env::consts::ARCH {
            "aarch64" => "targets/sbsa-linux".to_owned(),
            "powerpc64" => "targets/ppc64le-linux".to_owned(),
            machine => format!("targets/{machine}-linux"),
        };
        if !self.root.join("targets").exists() {
            // nvcc takes its headers from there as soon as the folder exists.
            let draft = tempfile::tempdir_in(&self.root)?;
            fs_err::create_dir_all(draft.path().join(&target))?;
            for name in ["include", "lib"] {
                fs_err::os::unix::fs::symlink(
                    Path::new("../..").join(name),
                    draft.path().join(&target).join(name),
                )?;
            }
            fs_err::rename(draft.path().join("targets"), self.root.join("targets"))?;
        }
        for entry in fs_err::read_dir(self.root.join("lib"))? {
            let file = entry?.file_name().to_string_lossy().into_owned();
            if let Some((library, _)) = file.split_once(".so.") {
                link(&file, &format!("lib/{library}.so"))?;
            }
        }
        Ok(())
    }
}

/// The toolkit that `--cuda` names. `13.4` is the newest `13.4.*` in the cache, or else the newest
/// that is published.
pub fn provide(request: &str) -> Result<Toolkit> {
    let mut wanted: CudaRequest = request.parse()?;
    // A baseline names nvcc's version, which is not its release's.
    wanted.version = conda_releases::release_of(&wanted.version).unwrap_or(wanted.version);
    ensure_installable(&wanted.version)?;
    let dir = cache_dir()?.join("cuda");
    let toolkit = match cached(&dir, &wanted) {
        Some(toolkit) => {
            Turn::tidy(&dir);
            // A cached toolkit may lack some links.
            #[cfg(unix)]
            if let Err(error) = toolkit.add_links() {
                tracing::debug!("no links added to the toolkit: {error}");
            }
            toolkit
        }
        None => {
            let turn = Turn::wait(&dir).context(
                "cannot write to the cache; set REGGUARD_CACHE_DIR to a writable folder",
            )?;
            cached(&dir, &wanted).map_or_else(|| turn.install(&wanted), Ok)?
        }
    };
    // Only a build that links the driver needs the stubs, so this is no error.
    if let Some(Err(error)) = cfg!(unix).then(|| stubs::add(&toolkit.root)) {
        tracing::debug!("no stubs of the driver's libraries: {error:#}");
    }
    Ok(toolkit)
}

/// The same, if it is in the cache.
pub fn installed(wanted: &CudaRequest) -> Option<Toolkit> {
    cached(&cache_dir().ok()?.join("cuda"), wanted)
}

pub fn ensure_installable(version: &Version) -> Result<()> {
    ensure!(
        version.major() >= 12,
        "regguard installs CUDA 12.0 and later. For CUDA {version}, use NVIDIA's installer or an nvidia/cuda \
         image (in a workflow, as `container:`), and leave out --cuda"
    );
    Ok(())
}

/// The wheels of 13.0.0 lack `link.stub`.
fn cannot_link(release: &Version) -> bool {
    *release == Version::of(&[13, 0, 0])
}

/// The release to name for a version that a project names: itself, or the nearest that can be installed whole.
pub fn exact(version: &Version) -> Option<Version> {
    const LAST_OF_SERIES: [[u32; 3]; 6] = [
        [13, 0, 3],
        [13, 1, 2],
        [13, 2, 2],
        [13, 3, 1],
        [13, 4, 3],
        [13, 5, 1],
    ];
    if version.major() >= FIRST_WHEEL && *version != version.series() && !cannot_link(version) {
        return Some(version.clone());
    }
    let known = || {
        conda_releases::releases().chain(LAST_OF_SERIES.iter().map(|release| Version::of(release)))
    };
    let last_of = |series: &Version| known().rfind(|release| series.covers(release));
    last_of(version).or_else(|| last_of(&version.series()))
}

/// The releases that can be installed, oldest first.
pub fn published() -> Result<Vec<Version>> {
    let mut versions = pip::versions()?;
    versions.retain(|version| version.major() >= FIRST_WHEEL);
    versions.extend(conda_releases::releases());
    versions.sort();
    Ok(versions)
}

/// A folder that cannot be read is empty.
fn names_in(dir: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

fn cached(dir: &Path, wanted: &CudaRequest) -> Option<Toolkit> {
    let installed = names_in(dir).filter_map(|name| {
        let held: CudaRequest = name.parse().ok()?;
        (held.libraries == wanted.libraries)
            .then_some((held.version, Toolkit::installed_in(&dir.join(name))?))
    });
    let newest = installed
        .filter(|(version, _)| wanted.version.covers(version))
        .max_by(|a, b| a.0.cmp(&b.0));
    newest.map(|(_, toolkit)| toolkit)
}
