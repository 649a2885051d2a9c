//! Kernel figures from compiled files, with no vendor's tool.
//!
//! Wheels and archives (`bundle`) hold host files (`host`), whose sections hold fat binaries
//! (`fatbin`), whose entries are cubins (`cubin`). One cubin is in memory at a time. OpenMP and
//! OpenACC code is stored in ways of its own (`llvm`, `gcc`), and so is HIP's (`hip`). An AMD code
//! object (`code_object`) is a cubin to all that follows.

mod bundle;
mod code_object;
mod cubin;
mod cupy;
mod fatbin;
pub mod gcc;
mod hip;
mod host;
mod lines;
mod llvm;
mod loops;
mod naming;
mod sections;
mod setmaxnreg;
mod spills;
mod stack;
mod target;
#[cfg(test)]
mod tests;
mod unwinding;
mod window;

use std::collections::HashMap;
use std::io::{Read, Seek, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use xxhash_rust::xxh3::xxh3_64;

pub use cubin::{Cubin, Stage};
pub use naming::is_damaged;
use window::Window;

/// How many of a file's first bytes [`is_binary`] wants.
pub const HEAD_LEN: u64 = 64;
/// The most that one cubin, or one `--concat` group of them, may unpack to.
const MAX_CUBIN: u64 = 1 << 30;
/// The most that one file may unpack to in all.
const MAX_UNPACKED: u64 = 64 << 30;
/// Tools nest no deeper than a fat binary in an object in an archive in a wheel.
const MAX_DEPTH: u32 = 4;

const UNKNOWN_START: &str = "it does not start as a cubin, fatbin, object, library or wheel does";

/// What a file is to a build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Container {
    #[default]
    Cubin,
    Fatbin,
    Object,
    Archive,
    /// An executable or a shared library.
    Program,
    Wheel,
}

impl Container {
    pub fn has_host_code(self) -> bool {
        matches!(self, Self::Object | Self::Archive | Self::Program)
    }

    /// Whether it gathers the output of many compiles, which may be other people's.
    pub fn is_bundle(self) -> bool {
        matches!(self, Self::Archive | Self::Program | Self::Wheel)
    }
}

/// The GPU code of one file.
#[derive(Debug, Default)]
pub struct Contents {
    pub kind: Container,
    /// A cubin that the file holds twice is listed twice.
    pub cubins: Vec<Arc<Cubin>>,
    /// The files that a thin archive refers to, relative to its folder.
    pub thin_members: Vec<String>,
    /// The names of the sources that were compiled into it. nvcc leaves out their extensions.
    pub sources: Vec<String>,
    /// What names each relocatable compile, in its object and in every device link that took it.
    pub modules: Vec<String>,
    /// A hash for each of its compiles that stopped at PTX.
    pub ptx_only: Vec<u64>,
    /// A hash for each that stopped at IR, which a link compiles.
    pub lto_only: Vec<u64>,
    /// Some of its compiles left IR for the link, with or without machine code.
    pub has_lto: bool,
    /// What GCC made of the regions in it, for each host file.
    pub regions: Vec<gcc::Regions>,
    /// It is an entry of CuPy's cache.
    pub is_from_cupy: bool,
    /// What it holds of GPU code that cannot be measured, and must not be taken for none.
    pub foreign: Option<&'static str>,
}

impl Contents {
    fn add_ir(&mut self, ir: &[u8]) {
        self.has_lto = true;
        self.lto_only.push(xxh3_64(ir));
    }

    pub fn has_gpu_code(&self) -> bool {
        !self.cubins.is_empty()
            || !self.ptx_only.is_empty()
            || self.has_lto
            || self.foreign.is_some()
            || !self.regions.is_empty()
    }
}

/// Marks an error in code that no log can stand in for.
#[derive(Debug)]
pub struct Unreported;

impl std::fmt::Display for Unreported {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("its code for AMD's GPUs")
    }
}

/// Room for one unpacked member of a wheel.
pub trait Scratch: Read + Write + Seek {}

impl<T: Read + Write + Seek> Scratch for T {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Cubin,
    /// With its cubin's offset.
    Cupy(u64),
    Fatbin,
    LlvmImages,
    Host,
    Archive,
    Zip,
    CodeObject,
    Bundles,
    /// LLVM IR for one target, as `-fgpu-rdc` leaves it. Only its section's name tells it.
    Ir,
}

impl Format {
    fn of(head: &[u8]) -> Option<Self> {
        if cubin::is_cubin(head) {
            Some(Self::Cubin)
        } else if code_object::is_code_object(head) {
            Some(Self::CodeObject)
        } else if hip::is_bundle(head) {
            Some(Self::Bundles)
        } else if let Some(offset) = cupy::cubin_offset(head) {
            Some(Self::Cupy(offset))
        } else if head.starts_with(&fatbin::MAGIC) {
            Some(Self::Fatbin)
        } else if head.starts_with(&llvm::MAGIC) {
            Some(Self::LlvmImages)
        } else if head.starts_with(b"!<arch>\n") || head.starts_with(b"!<thin>\n") {
            Some(Self::Archive)
        } else if head.starts_with(b"PK\x03\x04") {
            Some(Self::Zip)
        } else {
            host::is_host_file(head).then_some(Self::Host)
        }
    }
}

/// Whether these first bytes are of a format that [`Reader::read`] takes.
pub fn is_binary(head: &[u8]) -> bool {
    Format::of(head).is_some()
}

/// Whether these are the first bytes of a zip, such as a wheel.
pub fn is_zip(head: &[u8]) -> bool {
    Format::of(head) == Some(Format::Zip)
}

/// Reads files, and unpacks code that several of them share only once.
#[derive(Default)]
pub struct Reader {
    /// By the hash of a fat binary's entry, as stored.
    entries: HashMap<u128, Vec<Arc<Cubin>>>,
    stored: Vec<u8>,
    plain: Vec<u8>,
    /// What has been found in the current file, and how much that has unpacked to.
    contents: Contents,
    unpacked: u64,
    keeps_relocatable: bool,
}

impl Reader {
    /// One that also keeps the bytes of each relocatable cubin, for a device link.
    pub fn for_linking() -> Self {
        Self {
            keeps_relocatable: true,
            ..Self::default()
        }
    }

    /// Reads a whole file. Anything in it that is damaged or unknown is an error.
    pub fn read(
        &mut self,
        mut source: impl Read + Seek,
        scratch: &mut dyn Scratch,
    ) -> Result<Contents> {
        (self.contents, self.unpacked) = (Contents::default(), 0);
        let mut file = Window::whole(&mut source)?;
        self.contents.kind = match Format::of(&file.head()?) {
            Some(Format::Zip) => self.read_wheel(file, scratch).map(|()| Container::Wheel)?,
            Some(format) => self.read_as(format, file, 0)?,
            None if file.len() == 0 => bail!("it is empty"),
            None => bail!(UNKNOWN_START),
        };
        Ok(std::mem::take(&mut self.contents))
    }

    /// `depth` counts the archives and wheels around the file.
    fn read_as(&mut self, format: Format, mut file: Window, depth: u32) -> Result<Container> {
        ensure!(
            depth <= MAX_DEPTH,
            "archives are nested more than {MAX_DEPTH} deep"
        );
        Ok(match format {
            Format::Cubin => {
                let bytes = file.load_all(&mut self.stored)?;
                let cubin = Cubin::parse(bytes, false, self.keeps_relocatable)?;
                self.contents.cubins.push(Arc::new(cubin));
                Container::Cubin
            }
            Format::Cupy(offset) => {
                self.contents.is_from_cupy = true;
                self.read_as(Format::Cubin, file.rest(offset)?, depth)?
            }
            Format::Fatbin => {
                file.read_series(|rest| self.read_fatbin(rest))?;
                Container::Fatbin
            }
            Format::LlvmImages => {
                self.read_llvm_images(file)?;
                Container::Fatbin
            }
            Format::Host => {
                let host = host::read(&mut file, &mut self.contents)?;
                for (format, (offset, len)) in host.sections {
                    self.read_as(format, file.part(offset, len)?, depth)?;
                }
                host.kind
            }
            Format::CodeObject => {
                let bytes = file.load_all(&mut self.stored)?;
                self.contents
                    .add_code_object(bytes, false)
                    .context(Unreported)?;
                Container::Cubin
            }
            Format::Bundles => {
                file.read_series(|rest| self.read_bundle(rest))
                    .context(Unreported)?;
                Container::Fatbin
            }
            Format::Ir => {
                self.contents.add_ir(file.load_all(&mut self.stored)?);
                Container::Object
            }
            Format::Archive => {
                self.read_archive(file, depth)?;
                Container::Archive
            }
            Format::Zip => bail!("a wheel is nested in another file"),
        })
    }

    /// Counts bytes that are about to be unpacked against the file's limit.
    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.unpacked = self.unpacked.saturating_add(bytes);
        ensure!(
            self.unpacked <= MAX_UNPACKED,
            "it unpacks to more than the limit of {} GiB",
            MAX_UNPACKED >> 30
        );
        Ok(())
    }
}
