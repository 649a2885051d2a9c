//! A device link that the build did not make.

use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::scratch::Scratch;
use crate::read::binary::{Cubin, Reader};
use crate::toolkit;

fn nvlink_beside(compiler: &Path) -> Option<PathBuf> {
    let folder = compiler.canonicalize().ok()?.parent()?.to_owned();
    which::which_in("nvlink", Some(&folder), &folder).ok()
}

/// The nvlink of the compilers that the build ran or was given.
pub fn own_nvlink(compilers: &[PathBuf]) -> Option<PathBuf> {
    compilers
        .iter()
        .find_map(|compiler| nvlink_beside(compiler))
}

/// The nvlink beside the nvcc on PATH or in `CUDA_HOME`, or else the one on PATH.
pub fn usual_nvlink() -> Option<PathBuf> {
    toolkit::usual_compilers()
        .find_map(|compiler| nvlink_beside(&compiler))
        .or_else(|| which::which("nvlink").ok())
}

/// Links relocatable cubins that kept their bytes, with the device runtime of this nvlink's toolkit.
pub fn device_link(
    nvlink: &Path,
    arch: &str,
    cubins: &[&Cubin],
    scratch: &Scratch,
) -> Result<Cubin> {
    let mut inputs = Vec::new();
    for (nth, cubin) in cubins.iter().enumerate() {
        inputs.push(PathBuf::from(format!("{nth}.cubin")));
        fs_err::write(scratch.path().join(&inputs[nth]), &cubin.bytes)?;
    }
    let runtimes = ["../lib", "../lib64", "../lib/x86_64-linux-gnu"]
        .map(|folder| nvlink.with_file_name(folder).join("libcudadevrt.a"));
    inputs.extend(runtimes.into_iter().find(|runtime| runtime.is_file()));
    let linked = scratch.link(nvlink, arch, inputs)?;
    Cubin::parse(&linked, arch.ends_with('f'), false)
}

/// A binary's cubins. Relocatable ones keep their bytes.
pub fn cubins_in(path: &Path) -> Result<Vec<Arc<Cubin>>> {
    let file = fs_err::File::open(path)?;
    let contents = Reader::for_linking().read(file, &mut Cursor::new(Vec::new()))?;
    Ok(contents.cubins)
}
