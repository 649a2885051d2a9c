//! Does with GCC's PTX what the driver will do when the program starts: assembles and links it.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::problems::is_copy;
use crate::build::recompile::{Scratch, own_nvlink, usual_nvlink};
use crate::gpu::names;
use crate::measure::join::Binary;
use crate::model::{Code, Diagnostic, Function, Toolchain};
use crate::read::binary::Cubin;
use crate::read::binary::gcc::{Image, Regions};
use crate::util::digest::digest;
use crate::util::words::listed;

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
    listed(files.map(|file| &file.label))
}

/// Gives each file a cubin for each architecture, and returns the compilers behind those.
pub fn assemble(
    files: &mut [Binary],
    archs: &[String],
    compilers: &[PathBuf],
    dir: &Path,
) -> Result<Toolchain, Diagnostic> {
    let has_ptx = |file: &&Binary| images(file).next().is_some();
    if !files.iter().any(|file| has_ptx(&file)) {
        return Ok(Toolchain::default());
    }
    let nvlink = own_nvlink(compilers).or_else(usual_nvlink);
    let needs = [
        archs
            .is_empty()
            .then_some("name each GPU that it is for, as in `--arch sm_80`"),
        nvlink.is_none().then_some(
            "add `--cuda 13.4`, or put a CUDA toolkit on PATH, for its ptxas and nvlink",
        ),
    ];
    let Some(nvlink) = nvlink.filter(|_| !archs.is_empty()) else {
        let Some(labels) = list(
            files
                .iter()
                .filter(has_ptx)
                .filter(|file| !is_copy(file, dir)),
        ) else {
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
        let mut cubins = Vec::new();
        for (place, file) in files.iter().enumerate() {
            for image in images(file) {
                let cubin = assembler
                    .cubin(image)
                    .map_err(|error| refused(&file.label, arch, &format!("{error:#}")))?;
                toolchain.extend(image.compiler.iter().chain(&cubin.compiler).cloned());
                cubins.push((place, cubin));
            }
        }
        keep_lightest(&mut cubins);
        for (place, cubin) in cubins {
            files[place].contents.cubins.push(Arc::new(cubin));
        }
    }
    Ok(toolchain)
}

fn refused(label: &str, arch: &str, complaint: &str) -> Diagnostic {
    let is_about_arch = ["gpu-name", "'arch'", ".target", "SM version"]
        .iter()
        .any(|sign| complaint.contains(sign));
    let remedy = if is_about_arch {
        "Choose an --arch that the toolkit knows and that is no older than the build's -misa; before sm_75, use --cuda 12.9"
    } else if complaint.contains("too much shared data") {
        "The driver would refuse it too. GCC keeps a gang's private arrays in shared memory: make them smaller"
    } else {
        "A driver of that toolkit's age would refuse it too. Fix the code, or choose the --cuda nearest to your driver"
    };
    Code::UnassembledPtx.says(format!(
        "{label}: GCC's PTX could not be compiled for {arch}: {complaint}. {remedy}."
    ))
}

/// An OpenMP kernel gets the register count of the heaviest region in its program, so a region that several programs
/// share has several counts. Only the lowest is kept. The others still show, on each program's heaviest region.
fn keep_lightest(cubins: &mut [(usize, Cubin)]) {
    let region = |row: &Function| {
        let symbol = row.symbol.as_deref()?.split("$lto_priv").next()?.to_owned();
        Some((
            symbol,
            row.source.clone(),
            row.own_registers?,
            row.figures.spills(),
        ))
    };
    let mut lowest = HashMap::new();
    for row in cubins.iter().flat_map(|(_, cubin)| &cubin.kernels) {
        let count = row.figures.registers;
        let known = lowest.entry(region(row)).or_insert(count);
        *known = count.min(*known);
    }
    for (_, cubin) in cubins {
        cubin.kernels.retain(|row| {
            row.own_registers.is_none() || lowest[&region(row)] == row.figures.registers
        });
    }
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
pub fn without_ptx(files: &[Binary], dir: &Path) -> impl Iterator<Item = Diagnostic> {
    let unlinked = files.iter().filter_map(|file| {
        // A library may be copied, or a folder restored, after the link.
        let is_behind =
            |link: &Binary| file.fresh && file.is_object() && file.modified > link.modified;
        let links = files
            .iter()
            .filter(|link| !link.is_object() && !is_behind(link));
        let links = Vec::from_iter(links.flat_map(|link| &link.contents.regions));
        let mut left_out = file
            .contents
            .regions
            .iter()
            .flat_map(|regions| regions.left_out(&links));
        let routine = left_out.next().filter(|_| !is_copy(file, dir))?;
        Some(format!("{} ({})", file.label, names::stable(routine)))
    });
    let unlinked = listed(unlinked).map(|files| {
    Code::UnlinkedRdc.says(format!(
        "{files}: GCC makes the GPU code of OpenACC and OpenMP regions when it links, and no link that was found took \
         these. Link them into a program or a shared library, or give one as an input. A link takes only the members \
         of a static library that it needs, unless that follows -Wl,--whole-archive."
    ))
});
    let is_for_host = |file: &&Binary| {
        let mut regions = file.contents.regions.iter();
        regions.any(|regions| matches!(regions, Regions::WithoutPtx(_)))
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
