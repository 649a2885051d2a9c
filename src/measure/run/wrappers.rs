//! Finds the compiler behind a name: past shims, ccache's links and MPI wrappers.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::environment::{Environment, LAUNCHED};
use super::{ask, shims};
use crate::target::compilers::{self, Family};

/// The compiler of the table that running `program` in `dir` comes down to.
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
    let first = shims::target(&first).unwrap_or(first);
    // `c++` may be a link to clang.
    let family =
        Family::of_program(&first).or_else(|| Family::of_program(first.canonicalize().ok()?))?;
    if !is_masquerade(&first) {
        return Some((family, first));
    }
    let mut namesakes = environment.find(first.file_name()?, dir).into_iter();
    let real = namesakes.find(|path| !is_masquerade(path) && shims::target(path).is_none())?;
    Some((family, real))
}

/// ccache can be linked under a compiler's name, and then runs the next of that name on PATH.
fn is_masquerade(path: &Path) -> bool {
    path.canonicalize()
        .is_ok_and(|real| compilers::is_launcher(real.as_os_str()))
}
