//! Builds the library that records launches, against a toolkit's CUPTI, and keeps it in the cache.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::build::Compile;
use crate::toolkit;
use crate::util::digest::digest;
use crate::util::files::cache_dir;
use crate::util::process::Signals;

const SOURCE: &str = include_str!("tracer.cpp");
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Where installers put CUPTI's header and library, from a toolkit's root.
const LAYOUTS: [(&str, &str); 5] = [
    ("include", "lib64"),
    ("include", "lib"),
    ("extras/CUPTI/include", "extras/CUPTI/lib64"),
    ("include", "lib/x86_64-linux-gnu"),
    ("targets/x86_64-linux/include", "targets/x86_64-linux/lib"),
];

struct Cupti {
    root: PathBuf,
    headers: PathBuf,
    libraries: PathBuf,
}

impl Cupti {
    fn of_compiler(compiler: &Path) -> Option<Self> {
        let root = compiler.canonicalize().ok()?.ancestors().nth(2)?.to_owned();
        let mut folders = LAYOUTS
            .iter()
            .map(|(headers, libraries)| (root.join(headers), root.join(libraries)));
        let (headers, libraries) = folders.find(|(headers, libraries)| {
            headers.join("cupti.h").is_file() && libraries.join("libcupti.so").is_file()
        })?;
        Some(Self {
            root,
            headers,
            libraries,
        })
    }

    /// That of the build's compiler, else of the release that `--cuda` names, else of the usual toolkit.
    fn find(compiles: &[Compile], cuda: Option<&str>) -> Result<Self> {
        if let Some(own) = compiles
            .iter()
            .find_map(|compile| Self::of_compiler(&compile.compiler))
        {
            return Ok(own);
        }
        let release = cuda.and_then(|cuda| cuda.split('+').next());
        let installed = release
            .map(|release| toolkit::provide(&format!("{release}+cupti")))
            .transpose()?;
        let installed = installed.map(|toolkit| toolkit.program("nvcc"));
        let mut compilers = installed.into_iter().chain(toolkit::usual_compilers());
        compilers
            .find_map(|compiler| Self::of_compiler(&compiler))
            .context("CUPTI was not found in the build's toolkit; install it, set CUDA_HOME to a toolkit that has it, or use --cuda")
    }
}

/// The library's path.
pub fn provide(compiles: &[Compile], cuda: Option<&str>) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "kernels are timed only on Linux");
    let Cupti {
        root,
        headers,
        libraries,
    } = Cupti::find(compiles, cuda)?;
    let folder = cache_dir()?.join("tracers");
    let version = libraries.join("libcupti.so").canonicalize()?;
    let path = folder.join(digest(&format!("{SOURCE}{}", version.display())) + ".so");
    if path.is_file() {
        return Ok(path);
    }
    let signals = Signals::catch();
    fs_err::create_dir_all(&folder)?;
    let draft = tempfile::tempdir_in(&folder)?;
    fs_err::write(draft.path().join("tracer.cpp"), SOURCE)?;
    let mut command = Command::new("c++");
    command
        .current_dir(draft.path())
        .args("-std=c++17 -O2 -shared -fPIC -pthread tracer.cpp -o tracer.so -lcupti".split(' '))
        .args([
            "-I".as_ref(),
            &*headers,
            "-I".as_ref(),
            &root.join("include"),
            "-L".as_ref(),
            &libraries,
        ])
        .args([
            "-Xlinker".as_ref(),
            "-rpath".as_ref(),
            "-Xlinker".as_ref(),
            &*libraries,
        ]);
    let ended = signals
        .capture(command, TIME_LIMIT)?
        .context("c++ did not finish")?;
    let complaint = ended.output.lines().find(|line| line.contains("error"));
    ensure!(
        ended.status.success(),
        "the library that records launches does not compile: {}",
        complaint.unwrap_or("c++ failed")
    );
    fs_err::rename(draft.path().join("tracer.so"), &path)?;
    Ok(path)
}
