//! A device link that the build did not make, in a scratch folder, with the toolkit's nvlink.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::build::recompile::{Scratch, cubins_in, device_link, own_nvlink, usual_nvlink};
use crate::measure::join::Located;
use crate::read::binary::Cubin;

pub fn link(compilers: &[PathBuf], arch: &str, cubins: &[Located]) -> Result<Cubin> {
    let program = own_nvlink(compilers)
        .or_else(usual_nvlink)
        .context("nvlink was not found; put the build's toolkit on PATH, or set CUDA_HOME")?;
    let mut found = HashMap::<_, _>::from_iter(cubins.iter().map(|(hash, _)| (*hash, None)));
    for path in BTreeSet::from_iter(cubins.iter().map(|(_, file)| file.path.as_deref())) {
        for cubin in cubins_in(path.context("a stream cannot be read twice")?)? {
            found.entry(cubin.hash).and_modify(|own| *own = Some(cubin));
        }
    }
    let inputs = Option::<Vec<_>>::from_iter(cubins.iter().map(|(hash, _)| found[hash].as_deref()));
    let inputs = inputs.context("a file changed while it was read")?;
    device_link(&program, arch, &inputs, &Scratch::new()?)
}
