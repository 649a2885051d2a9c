//! Preloads `hook.c` into a build, which hands each run of a compiler to the launcher, by whatever path it is called.

use std::path::{Path, PathBuf};

use super::{offload_link, tools};
use crate::gpu::compilers::{Family, LAUNCHERS};
use crate::util::environment::Environment;
use crate::util::files::{cache_dir, ensure_file};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hook.so"));
/// A build may assemble PTX by itself.
pub const PTXAS: &str = "ptxas";

/// Where no folder can hold the library, the build runs without it.
pub fn install(environment: &mut Environment, run_dir: &Path) {
    // The cache comes first, since a daemon that the build starts outlives the run's folder.
    let mut folders = cache_dir().into_iter().chain([run_dir.to_owned()]);
    let Some(library) = folders.find_map(|folder| write_in(&folder)) else {
        return;
    };
    let list = |names: &mut dyn Iterator<Item = &str>| {
        String::from_iter(names.flat_map(|name| [name, ":"]))
    };
    let mut compilers = Family::programs()
        .chain(offload_link::helpers())
        .chain([PTXAS]);
    environment.set("REGGUARD_COMPILERS", list(&mut compilers));
    environment.set("REGGUARD_CACHES", list(&mut LAUNCHERS.into_iter()));
    environment.set("REGGUARD_TOOLS", list(&mut tools::NAMES.into_iter()));
    environment.append("LD_PRELOAD", &library.to_string_lossy());
    environment.append("ASAN_OPTIONS", "verify_asan_link_order=0");
}

fn write_in(folder: &Path) -> Option<PathBuf> {
    let hash = xxhash_rust::xxh3::xxh3_64(LIBRARY);
    let path = folder.join(format!("hook-{hash:016x}.so"));
    // LD_PRELOAD has no way to quote these.
    let is_plain = !path.to_str()?.contains([' ', ':', '$']);
    (is_plain
        && !LIBRARY.is_empty()
        && ensure_file(&path, LIBRARY).is_ok()
        && allows_execution(folder))
    .then_some(path)
}

#[cfg(target_os = "linux")]
fn allows_execution(folder: &Path) -> bool {
    use rustix::fs::{StatVfsMountFlags, statvfs};
    statvfs(folder).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

#[cfg(not(target_os = "linux"))]
fn allows_execution(_: &Path) -> bool {
    false
}
