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

/// The root of a compiler's toolkit, and the folders there with CUPTI's headers and its library.
fn cupti_of(compiler: &Path) -> Option<[PathBuf; 3]> {
    let root = compiler.canonicalize().ok()?.ancestors().nth(2)?.to_owned();
    let layouts = LAYOUTS.map(|(headers, lib)| [root.clone(), root.join(headers), root.join(lib)]);
    layouts.into_iter().find(|[_, headers, libraries]| {
        headers.join("cupti.h").is_file() && libraries.join("libcupti.so").is_file()
    })
}

/// That of the build's compiler, else of the release that `--cuda` names, else of the usual toolkit.
fn find_cupti(compiles: &[Compile], cuda: Option<&str>) -> Result<[PathBuf; 3]> {
    if let Some(own) = compiles.iter().find_map(|one| cupti_of(&one.compiler)) {
        return Ok(own);
    }
    let release = cuda.and_then(|cuda| cuda.split('+').next());
    let installed = release.map(|release| toolkit::provide(&format!("{release}+cupti")));
    let installed = installed.transpose()?.map(|one| one.program("nvcc"));
    let mut compilers = installed.into_iter().chain(toolkit::usual_compilers());
    compilers
        .find_map(|compiler| cupti_of(&compiler))
        .context("CUPTI was not found in the build's toolkit; install it, set CUDA_HOME to a toolkit that has it, or use --cuda")
}

/// The library's path.
pub fn provide(compiles: &[Compile], cuda: Option<&str>) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "kernels are timed only on Linux");
    let [root, headers, libraries] = find_cupti(compiles, cuda)?;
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
        .args("-std=c++17 -O2 -shared -fPIC -pthread tracer.cpp -o tracer.so -lcupti".split(' '));
    for folder in [headers, root.join("include")] {
        command.arg("-I").arg(folder);
    }
    command.arg("-L").arg(&libraries);
    command
        .args(["-Xlinker", "-rpath", "-Xlinker"])
        .arg(&libraries);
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
