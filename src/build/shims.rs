//! Stand-ins on PATH for the compilers that take no flags from the environment.
//!
//! A build system may store a shim's path. So shims live in the cache, each names the one
//! compiler that it stands for, and outside a gated build it just runs that compiler.
//!
//! A makefile may also find the rest of an SDK from `which nvfortran`. So a shim's path ends in
//! the compiler's own, and the folders around it hold links to all that the real ones do. `find`
//! enters no link to a folder, so inside NVHPC's SDK only files are links.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::WalkBuilder;

use super::environment::EXE;
use super::wrappers::{self, SHIMS_PREFIX, holds_shims};
use crate::gpu::compilers::Family;
use crate::util::digest::digest;
use crate::util::environment::{Environment, RUN};
use crate::util::files::cache_dir;
use crate::util::files::ensure_file;

/// From `hpc_sdk/Linux_x86_64/24.7/compilers/bin`, as far as `hpc_sdk`.
const MIRRORED_FOLDERS: usize = 5;
/// The version of the mirror's layout. It is hashed into the folder's name.
const LAYOUT: u32 = 3;

/// Puts a shim on PATH just before each such compiler there, and each wrapper of one.
pub fn install(environment: &mut Environment, run_dir: &Path, here: &Path) -> Result<()> {
    let mut by_folder: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for program in programs_to_shim(environment, here) {
        by_folder
            .entry(program.with_file_name(""))
            .or_default()
            .push(program);
    }
    if by_folder.is_empty() {
        return Ok(());
    }
    let mut path = Vec::new();
    for dir in environment.path() {
        if let Some(programs) = by_folder.remove(&here.join(&dir)) {
            let folder = format!(
                "{SHIMS_PREFIX}{}",
                &digest(&format!("{LAYOUT}{programs:?}"))[..12]
            );
            let mut real = here.join(&dir);
            if real.iter().any(|part| part == "..") {
                real = real.canonicalize()?;
            }
            path.push(in_cache(run_dir, |parent| {
                mirror(&real, &programs, &parent.join(&folder))
            })?);
        }
        path.push(dir);
    }
    environment.set_path(path)
}

/// Writes into the cache, or else into the run's own folder.
pub fn in_cache(run_dir: &Path, write_in: impl Fn(&Path) -> Result<PathBuf>) -> Result<PathBuf> {
    cache_dir()
        .and_then(|cache| write_in(&cache))
        .or_else(|_| write_in(run_dir))
        .context("cannot write the compiler shims; set REGGUARD_CACHE_DIR to a writable folder")
}

/// Writes the shims of the programs in `real` below `root`, and returns their folder.
fn mirror(real: &Path, programs: &[PathBuf], root: &Path) -> Result<PathBuf> {
    let image = |path: &Path| root.join(path.strip_prefix("/").unwrap_or(path));
    for program in programs {
        ensure_file(
            &image(real).join(program.file_name().unwrap_or_default()),
            script(program)?,
        )?;
    }
    let link = |path: &Path| {
        // It fails where a shim, one of the folders or an earlier run's link is.
        #[cfg(unix)]
        let _ = std::os::unix::fs::symlink(path, image(path));
    };
    // Only an SDK release, as in `24.7/compilers/bin`, is walked. Any other folder above a `bin` may be huge.
    let is_release = |sdk: &&Path| {
        let name = sdk.file_name().unwrap_or_default().to_string_lossy();
        real.ends_with("compilers/bin")
            && name.starts_with(|c: char| c.is_ascii_digit())
            && !root.starts_with(sdk)
    };
    let sdk = real.ancestors().nth(2).filter(is_release);
    let inside = sdk
        .into_iter()
        .flat_map(|sdk| WalkBuilder::new(sdk).standard_filters(false).build());
    for entry in inside.flatten() {
        match entry.file_type().is_some_and(|kind| kind.is_dir()) {
            true => fs_err::create_dir_all(image(entry.path()))?,
            false => link(entry.path()),
        }
    }
    // The system's own programs keep their paths.
    let folders = real
        .ancestors()
        .take(MIRRORED_FOLDERS)
        .filter(|folder| !folder.join("sh").is_file());
    for entry in folders.flat_map(Path::read_dir).flatten().flatten() {
        link(&entry.path());
    }
    Ok(image(real))
}

fn programs_to_shim(environment: &Environment, dir: &Path) -> Vec<PathBuf> {
    let first = |name: &str| environment.find(name.as_ref(), dir).into_iter().next();
    let hides_one = |wrapper: &PathBuf| {
        wrappers::compiler_behind(wrapper.as_os_str(), environment, dir)
            .is_some_and(|(family, _)| family.carrier().is_none())
    };
    Family::programs_without_environment()
        .filter_map(|name| first(&name))
        .chain(
            wrappers::names(environment)
                .filter_map(first)
                .filter(hides_one),
        )
        .collect()
}

fn script(program: &Path) -> Result<String> {
    let program = shlex::try_quote(program.to_str().context("a compiler's path is not UTF-8")?)?;
    Ok(format!(
        "#!/bin/sh\n\
         # Written by regguard, to add this compiler's verbose flags inside a gated build.\n\
         compiler={program}\n\
         [ -n \"${RUN}\" ] && [ -x \"${EXE}\" ] && exec \"${EXE}\" launch \"$compiler\" \"$@\"\n\
         exec \"$compiler\" \"$@\"\n"
    ))
}

/// A wrapper that looks its own name up on PATH, as ccache does, must not find the shim again.
pub fn remove_from_path(environment: &mut Environment) -> Result<()> {
    let path = environment.path();
    if path.iter().any(|dir| holds_shims(dir)) {
        environment.set_path(path.into_iter().filter(|dir| !holds_shims(dir)))?;
    }
    Ok(())
}
