//! Keeps a ptxas on PATH from breaking GCC's link.
//!
//! GCC checks its PTX with whatever ptxas it finds, for sm_35, which toolkits from 12.0 on refuse.
//! Builds and clang locate the toolkit by that ptxas, so it stays on PATH. Instead, GCC is given a
//! `mkoffload` through `COMPILER_PATH` that hides it from that one check.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::shims;
use crate::util::environment::Environment;
use crate::util::files::{self, ensure_file};

const MKOFFLOAD: &str = "accel/nvptx-none/mkoffload";

/// GCC lists all of its folders in `COMPILER_PATH`, so the real program is the next one there.
const MKOFFLOAD_SCRIPT: &str = r#"#!/bin/sh
# Written by regguard, so that GCC links with a CUDA toolkit on PATH.
PATH=${0%/*}:$PATH
set -f
IFS=:
for folder in $COMPILER_PATH; do
    real=$folder/accel/nvptx-none/mkoffload
    [ ! -x "$real" ] || [ -e "${real%/*}/ptxas" ] || exec "$real" "$@"
done
echo "regguard: this GCC has no mkoffload for nvptx-none; run with --no-shims" >&2
exit 1
"#;

const PTXAS_SCRIPT: &str = r#"#!/bin/sh
# Written by regguard, to pass GCC's check of its PTX.
case " $* " in *" /dev/null "*) exit 0 ;; esac
PATH=${PATH#*:}
exec ptxas "$@"
"#;

pub fn protect(environment: &mut Environment, run_dir: &Path, here: &Path) -> Result<()> {
    if environment.find("ptxas".as_ref(), here).is_empty() {
        return Ok(());
    }
    let installed = BTreeSet::from_iter(
        environment
            .path()
            .iter()
            .flat_map(|bin| offloading_gccs(bin)),
    );
    if installed.is_empty() {
        return Ok(());
    }
    let folder = shims::in_cache(run_dir, |parent| {
        let folder = parent.join("gcc-link");
        for gcc in &installed {
            let mkoffload = folder.join(gcc).join(MKOFFLOAD);
            ensure_file(&mkoffload.with_file_name("ptxas"), PTXAS_SCRIPT)?;
            ensure_file(&mkoffload, MKOFFLOAD_SCRIPT)?;
        }
        Ok(folder)
    })?;
    environment.append_folder("COMPILER_PATH", folder)
}

/// The offloading GCCs installed beside this `bin`, each as `x86_64-linux-gnu/12`. A stand-in goes under that
/// subfolder, so a GCC that has no `mkoffload` does not find one.
fn offloading_gccs(bin: &Path) -> Vec<PathBuf> {
    let homes = ["../lib/gcc", "../lib64/gcc", "../libexec/gcc"].map(|home| bin.join(home));
    let found = homes.iter().flat_map(|home| {
        let versions = files::entries(home.clone())
            .flat_map(files::entries)
            .filter(|version| version.join(MKOFFLOAD).is_file());
        versions.filter_map(move |version| Some(version.strip_prefix(home).ok()?.to_owned()))
    });
    found.collect()
}
