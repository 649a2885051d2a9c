//! Does with GCC's PTX what the driver will do when the program starts: assembles and links it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::problems::is_copy;
use super::tools::{self, Scratch};
use crate::measure::binary::Cubin;
use crate::measure::binary::gcc::{Image, Regions};
use crate::measure::join::Binary;
use crate::model::{Code, Diagnostic, Toolchain};
use crate::util::digest::digest;
use crate::util::words::some_of;

const MAX_LISTED: usize = 5;

fn images(file: &Binary) -> impl Iterator<Item = &Arc<Image>> {
    file.contents
        .regions
        .iter()
        .filter_map(|regions| match regions {
            Regions::Ptx(image) => Some(image),
            _ => None,
        })
}

fn list<'a>(files: impl Iterator<Item = &'a Binary>) -> Option<String> {
    let labels = Vec::from_iter(files.map(|file| &file.label));
    (!labels.is_empty()).then(|| some_of(labels.iter(), MAX_LISTED))
}

/// Gives each file a cubin for each architecture, and returns the compilers behind those.
pub fn assemble(
    files: &mut [Binary],
    archs: &[String],
    compilers: &[PathBuf],
) -> Result<Toolchain, Diagnostic> {
    let has_ptx = |file: &&Binary| images(file).next().is_some();
    if !files.iter().any(|file| has_ptx(&file)) {
        return Ok(Toolchain::default());
    }
    let nvlink = tools::own_nvlink(compilers).or_else(tools::usual_nvlink);
    let needs = [
        archs
            .is_empty()
            .then_some("name each GPU that it is for, as in `--arch sm_80`"),
        nvlink.is_none().then_some(
            "add `--cuda 13.4`, or put a CUDA toolkit on PATH, for its ptxas and nvlink",
        ),
    ];
    let Some(nvlink) = nvlink.filter(|_| !archs.is_empty()) else {
        let Some(labels) = list(files.iter().filter(has_ptx).filter(|file| !is_copy(file))) else {
            return Ok(Toolchain::default());
        };
        return Err(Code::UnassembledPtx.says(format!( "{labels}: GCC stores PTX, which has no figures until it is compiled for a GPU. To gate it, {}.",
            Vec::from_iter(needs.into_iter().flatten()).join(", and ")
        )));
    };
    let mut toolchain = Toolchain::default();
    for arch in BTreeSet::from_iter(archs) {
        let mut assembler = Assembler {
            nvlink: &nvlink,
            arch,
            scratch: None,
            linked: HashMap::new(),
        };
        for file in files.iter_mut() {
            for image in Vec::from_iter(images(file).cloned()) {
                let cubin = assembler.cubin(&image).map_err(|error| {
                    Code::UnassembledPtx.says(format!(
                        "{}: GCC's PTX could not be compiled for {arch}: {error:#}. Choose an --arch that \
                         the toolkit knows and that is no older than the build's -misa; before sm_75, use --cuda 12.9.",
                        file.label
                    ))
                })?;
                toolchain.extend(image.compiler.iter().chain(&cubin.compiler).cloned());
                file.contents.cubins.push(Arc::new(cubin));
            }
        }
    }
    Ok(toolchain)
}

struct Assembler<'a> {
    nvlink: &'a Path,
    arch: &'a str,
    /// Programs share the modules of GCC's runtime, so each is kept here under its digest.
    scratch: Option<Scratch>,
    linked: HashMap<Vec<String>, Vec<u8>>,
}

impl Assembler<'_> {
    fn cubin(&mut self, image: &Image) -> Result<Cubin> {
        let names = Vec::from_iter(image.modules.iter().map(|module| digest(module)));
        if !self.linked.contains_key(&names) {
            let linked = self.link(image, &names)?;
            self.linked.insert(names.clone(), linked);
        }
        image
            .rows(&self.linked[&names])
            .context("the linked code cannot be read")
    }

    fn link(&mut self, image: &Image, names: &[String]) -> Result<Vec<u8>> {
        let scratch = match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert(Scratch::new()?),
        };
        let ptxas = self.nvlink.with_file_name("ptxas");
        let cubin = |name: &str| format!("{name}.cubin");
        let mut modules = HashMap::<_, _>::from_iter(names.iter().zip(&image.modules));
        modules.retain(|name, _| !scratch.path().join(cubin(name)).exists());
        modules.par_iter().try_for_each(|(name, text)| {
            let source = format!("{name}.ptx");
            fs_err::write(scratch.path().join(&source), text)?;
            scratch.run(&ptxas, self.arch, &cubin(name), ["-c", &source])
        })?;
        scratch.link(self.nvlink, self.arch, names.iter().map(|name| cubin(name)))
    }
}

/// The regions that never became PTX.
pub fn without_ptx(files: &[Binary]) -> impl Iterator<Item = Diagnostic> {
    let has =
        |file: &Binary, wanted: fn(&Regions) -> bool| file.contents.regions.iter().any(wanted);
    let links = files
        .iter()
        .filter(|file| has(file, |regions| !matches!(regions, Regions::Unlinked)));
    let last_link = links.map(|file| file.modified).max();
    // A library may be copied, or a folder restored, after the link.
    let is_unlinked = |file: &&Binary| {
        has(file, |regions| matches!(regions, Regions::Unlinked))
            && last_link
                .is_none_or(|linked| file.fresh && file.is_object() && file.modified > linked)
    };
    let unlinked = list(files.iter().filter(is_unlinked)).map(|files| {
        Code::UnlinkedRdc.says(format!(
            "{files}: GCC makes the GPU code of OpenACC and OpenMP regions when it links, and no such link was \
             found. Build a program or a shared library too, below the working directory, or give one as an input."
        ))
    });
    let is_for_host = |file: &&Binary| {
        has(file, |regions| matches!(regions, Regions::WithoutPtx))
            && file.contents.foreign.is_none()
    };
    let for_host = list(files.iter().filter(is_for_host)).map(|files| {
        Code::HostOnly.says_mildly(format!(
            "{files}: GCC compiled its OpenACC or OpenMP regions for the host alone. Install its compiler for \
             NVIDIA's GPUs (Debian and Ubuntu: gcc-offload-nvptx), and link with -foffload=nvptx-none."
        ))
    });
    unlinked.into_iter().chain(for_host)
}
