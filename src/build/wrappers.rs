//! Finds the compiler behind a name: past shims, ccache's links, and the wrappers of MPI and Cray.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use regex::regex;

use crate::gpu::compilers::{self, Family};
use crate::util::environment::{Environment, LAUNCHED};
use crate::util::files;
use crate::util::process::ask;

pub const SHIMS_PREFIX: &str = "regguard-shims-";
const CRAY_WRAPPERS: [&str; 3] = ["ftn", "cc", "CC"];
/// Cray's programming environment sets these.
const CRAY_VARIABLES: [&str; 3] = ["CRAYPE_VERSION", "CRAYPE_DIR", "PE_ENV"];

pub fn holds_shims(dir: &Path) -> bool {
    dir.iter()
        .any(|name| name.to_string_lossy().starts_with(SHIMS_PREFIX))
}

/// The program that `path` stands for, if it is a shim.
fn behind_shim(path: &Path) -> Option<PathBuf> {
    let script = (holds_shims(path.parent()?) && !path.is_symlink())
        .then(|| std::fs::read_to_string(path).ok())??;
    let word = script
        .lines()
        .find_map(|line| line.strip_prefix("compiler="))?;
    Some(shlex::split(word)?.pop()?.into())
}

fn cray_wrappers(environment: &Environment) -> impl Iterator<Item = &'static str> {
    let is_cray = CRAY_VARIABLES
        .iter()
        .any(|name| environment.get(name).is_some());
    CRAY_WRAPPERS.into_iter().filter(move |_| is_cray)
}

/// The programs that run another compiler here.
pub fn names(environment: &Environment) -> impl Iterator<Item = &'static str> {
    compilers::MPI_WRAPPERS
        .into_iter()
        .chain(cray_wrappers(environment))
}

/// The known compiler that `program` ends up running in `dir`.
pub fn compiler_behind(
    program: &OsStr,
    environment: &Environment,
    dir: &Path,
) -> Option<(Family, PathBuf)> {
    if !compilers::is_mpi_wrapper(program) {
        return compiler(program, environment, dir);
    }
    // Open MPI and Spectrum MPI know the first flag, MPICH the second.
    ["--showme:command", "-show"].iter().find_map(|flag| {
        let mut question = environment.command(program);
        let answer = ask(question.arg(flag).current_dir(dir).env(LAUNCHED, "1"))?;
        let mut words = answer.split_whitespace().map(OsStr::new);
        let name = words.find(|word| !compilers::is_launcher(word))?;
        (!name.to_string_lossy().starts_with('-')).then(|| compiler(name, environment, dir))
    })?
}

fn compiler(program: &OsStr, environment: &Environment, dir: &Path) -> Option<(Family, PathBuf)> {
    let first = environment.find(program, dir).into_iter().next()?;
    let first = behind_shim(&first).unwrap_or(first);
    // `c++` may be a link to clang.
    let named =
        Family::of_program(&first).or_else(|| Family::of_program(first.canonicalize().ok()?));
    // Cray's wrappers pass the question on, and PGI's names became aliases of NVHPC's.
    let is_cray = cray_wrappers(environment).any(|name| first.ends_with(name));
    let stated = (is_cray || named == Some(Family::Pgi)).then(|| {
        let mut question = environment.command(&first);
        let answer = ask(question.arg("--version").env(LAUNCHED, "1"))?;
        Family::of(&compilers::read_banner(&answer)?.compiler)
    });
    let family = stated.flatten().or(named)?;
    Some((family, real(first.as_os_str(), environment, dir)?))
}

/// The file that `program` runs, past any shim and ccache's links.
pub fn real(program: &OsStr, environment: &Environment, dir: &Path) -> Option<PathBuf> {
    let first = environment.find(program, dir).into_iter().next()?;
    let first = behind_shim(&first).unwrap_or(first);
    if !is_masquerade(&first) {
        return Some(first);
    }
    let mut namesakes = environment.find(first.file_name()?, dir).into_iter();
    namesakes.find(|path| !is_masquerade(path) && behind_shim(path).is_none())
}

/// Whether it is a script that does more than hand its arguments to a binary, as Debian's `nvcc` does. In a repository,
/// a change may pick another binary.
pub fn is_script(path: &Path) -> bool {
    let only_forwards = || {
        let text = std::fs::read_to_string(path).ok()?;
        let found =
            regex!(r#"\A(?:#.*\n|\s)*(?:exec +)?"?(/[\w./+-]+)"? +"\$@"\s*\z"#).captures(&text)?;
        let (target, mut folders) = (Path::new(&found[1]), path.ancestors());
        Some(
            !files::is_script(target)
                && !is_masquerade(target)
                && !folders.any(|folder| folder.join(".git").exists()),
        )
    };
    files::is_script(path) && only_forwards() != Some(true)
}

/// ccache can be linked under a compiler's name, and then runs the next of that name on PATH.
fn is_masquerade(path: &Path) -> bool {
    path.canonicalize()
        .is_ok_and(|real| compilers::is_launcher(real.as_os_str()))
}
