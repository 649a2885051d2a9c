//! Stand-ins on PATH for the compilers that take no flags from the environment.
//!
//! A build system may store a shim's path. So shims live in the cache, each names the one
//! compiler that it stands for, and outside a gated build it just runs that compiler.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::environment::{EXE, Environment, RUN, ensure_file};
use super::wrappers;
use crate::target::compilers::{Family, MPI_WRAPPERS};
use crate::util::digest::digest;
use crate::util::files::cache_dir;

const FOLDER_PREFIX: &str = "regguard-shims-";

/// Puts a shim first on PATH for each such compiler there, and each MPI wrapper of one.
pub fn install(environment: &mut Environment, run_dir: &Path) -> Result<()> {
    remove_from_path(environment)?;
    let programs = programs_to_shim(environment, &std::env::current_dir()?);
    if programs.is_empty() || !cfg!(unix) {
        return Ok(());
    }
    let folder = format!("{FOLDER_PREFIX}{}", &digest(&format!("{programs:?}"))[..12]);
    let write_in = |parent: &Path| -> Result<PathBuf> {
        let dir = parent.join(&folder);
        for program in &programs {
            ensure_file(
                &dir.join(program.file_name().unwrap_or_default()),
                &script(program)?,
            )?;
        }
        Ok(dir)
    };
    let dir = cache_dir()
        .and_then(|cache| write_in(&cache))
        .or_else(|_| write_in(run_dir))
        .context("cannot write the compiler shims; set REGGUARD_CACHE_DIR to a writable folder")?;
    environment.prepend_path(dir)
}

fn programs_to_shim(environment: &Environment, dir: &Path) -> Vec<PathBuf> {
    let first = |name: &str| environment.find(name.as_ref(), dir).into_iter().next();
    let hides_one = |wrapper: &PathBuf| {
        wrappers::compiler_behind(wrapper.as_os_str(), environment, dir)
            .is_some_and(|(family, _)| family.carrier().is_none())
    };
    Family::programs_without_environment()
        .filter_map(|name| first(&name))
        .chain(MPI_WRAPPERS.into_iter().filter_map(first).filter(hides_one))
        .collect()
}

fn script(program: &Path) -> Result<String> {
    let program = shlex::try_quote(program.to_str().context("a compiler's path is not UTF-8")?)?;
    Ok(format!(
        "#!/bin/sh\n\
         # Written by regguard, to add this compiler's verbose flags inside a gated build.\n\
         compiler={program}\n\
         [ -n \"${RUN}\" ] && [ -x \"${EXE}\" ] && exec \"${EXE}\" launch --shim \"$compiler\" \"$@\"\n\
         exec \"$compiler\" \"$@\"\n"
    ))
}

fn holds_shims(dir: &Path) -> bool {
    dir.file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with(FOLDER_PREFIX))
}

/// The program that `path` stands for, if it is a shim.
pub fn target(path: &Path) -> Option<PathBuf> {
    let script = holds_shims(path.parent()?).then(|| std::fs::read_to_string(path).ok())??;
    let word = script
        .lines()
        .find_map(|line| line.strip_prefix("compiler="))?;
    Some(shlex::split(word)?.pop()?.into())
}

/// A wrapper that looks its own name up on PATH, as ccache does, must not find the shim again.
pub fn remove_from_path(environment: &mut Environment) -> Result<()> {
    let path = environment.path();
    if path.iter().any(|dir| holds_shims(dir)) {
        environment.set_path(path.into_iter().filter(|dir| !holds_shims(dir)))?;
    }
    Ok(())
}
