//! A device link that the build did not make, in a scratch folder, with the toolkit's nvlink.

use std::collections::{HashMap, HashSet};
use std::io::Cursor;
use std::path::{Path, PathBuf};

use std::sync::Arc;

use anyhow::{Context, Result};

use super::tools::{self, Scratch};
use crate::measure::join::Located;
use crate::read::binary::{Cubin, Reader};

#[derive(Default)]
pub struct Linker {
    program: Option<PathBuf>,
}

impl Linker {
    /// Takes the nvlink of a compiler that the build ran or was given, or else the usual one.
    pub fn find(compilers: &[PathBuf]) -> Self {
        Self {
            program: tools::own_nvlink(compilers).or_else(tools::usual_nvlink),
        }
    }

    pub fn link(&self, arch: &str, cubins: &[Located]) -> Result<Cubin> {
        let program = self
            .program
            .as_ref()
            .context("nvlink was not found; put the build's toolkit on PATH, or set CUDA_HOME")?;
        let scratch = Scratch::new()?;
        let mut inputs = Vec::from_iter(
            extract(cubins, scratch.path())?
                .into_iter()
                .map(PathBuf::from),
        );
        inputs.extend(tools::device_runtime(program));
        Cubin::parse(&scratch.link(program, arch, inputs)?, false, false)
    }
}

/// Writes each cubin to a file of its own, and returns their names.
fn extract(cubins: &[Located], folder: &Path) -> Result<Vec<String>> {
    let mut by_file: HashMap<&Path, HashSet<u128>> = HashMap::new();
    for (hash, file) in cubins {
        let path = file
            .path
            .as_deref()
            .context("a stream cannot be read twice")?;
        by_file.entry(path).or_default().insert(*hash);
    }
    let name = |hash: u128| format!("{hash:032x}.cubin");
    for (path, wanted) in by_file {
        let contents =
            Reader::for_linking().read(fs_err::File::open(path)?, &mut Cursor::new(Vec::new()))?;
        let mut found = contents
            .cubins
            .iter()
            .filter(|cubin| wanted.contains(&cubin.hash));
        found.try_for_each(|cubin: &Arc<Cubin>| {
            fs_err::write(folder.join(name(cubin.hash)), &cubin.bytes)
        })?;
    }
    Ok(cubins.iter().map(|(hash, _)| name(*hash)).collect())
}
