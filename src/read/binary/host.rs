//! What ELF, COFF and PE files hold of GPU code.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use object::read::coff::CoffHeader;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::read::pe::ImageNtHeaders;
use object::{Endianness, FileKind, LittleEndian, ReadCache, ReadRef, elf, pe};

use super::window::{Window, u16_at};
use super::{Container, foreign, gcc, hip, llvm};
use crate::gpu::file_type;

/// Final code, and code that waits for a device link. PE cuts a name to eight bytes.
const SECTIONS: [&[u8]; 4] = [b".nv_fatbin", b"__nv_relfatbin", b".nv_fatb", b"__nv_rel"];

/// A larger table or section is not searched.
const MAX_SEARCHED: u64 = 64 << 20;

/// What a section holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Fatbins,
    LlvmImages,
    Bundles,
    /// LLVM IR for one target, as `-fgpu-rdc` leaves it.
    Ir,
}

impl Section {
    fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            _ if SECTIONS.contains(&name) => Self::Fatbins,
            _ if hip::SECTIONS.contains(&name) => Self::Bundles,
            llvm::SECTION => Self::LlvmImages,
            _ => name
                .strip_prefix(hip::PLAIN)
                .filter(|id| !id.starts_with(b"host-"))
                .map(|_| Self::Ir)?,
        })
    }
}

#[derive(Default)]
pub struct HostFile {
    pub kind: Container,
    /// With their offsets and lengths.
    pub sections: Vec<(Section, (u64, u64))>,
    pub regions: Option<gcc::Regions>,
    pub foreign: Option<&'static str>,
    pub sources: Vec<String>,
    pub modules: Vec<String>,
}

impl HostFile {
    fn of_kind(kind: Container) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    /// A file of debug information lists sections without holding them, and so has no range.
    fn add_section(&mut self, name: &[u8], range: Option<(u64, u64)>) {
        self.sections.extend(Section::named(name).zip(range));
    }

    fn has(&self, wanted: Section) -> bool {
        self.sections.iter().any(|(section, _)| *section == wanted)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostFormat {
    Elf,
    Coff,
    BigCoff,
    Pe,
}

impl HostFormat {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x7f, b'E', b'L', b'F', ..] => Some(Self::Elf),
            // Text can start with these two letters, but holds no zeros.
            [b'M', b'Z', rest @ ..] if rest.contains(&0) => Some(Self::Pe),
            // x86-64 or ARM64, and an object has no optional header.
            [0x64, 0x86 | 0xaa, ..] if u16_at(head, 16).is_ok_and(|len| len == 0) => {
                Some(Self::Coff)
            }
            _ => matches!(FileKind::parse(head), Ok(FileKind::CoffBig)).then_some(Self::BigCoff),
        }
    }

    /// Reads little but the headers, however large the file.
    pub fn read(self, file: &mut Window) -> Result<HostFile> {
        let len = file.len();
        let data = &ReadCache::new(file);
        let found = match (self, FileKind::parse(data)) {
            (Self::Elf, Ok(FileKind::Elf32)) => in_elf::<elf::FileHeader32<_>>(data, len),
            (Self::Elf, _) => in_elf::<elf::FileHeader64<_>>(data, len),
            (Self::Coff, _) => in_coff::<pe::ImageFileHeader>(data),
            (Self::BigCoff, _) => in_coff::<pe::AnonObjectHeaderBigobj>(data),
            (Self::Pe, Ok(FileKind::Pe32)) => in_pe::<pe::ImageNtHeaders32>(data, len),
            (Self::Pe, _) => in_pe::<pe::ImageNtHeaders64>(data, len),
        };
        found.context("it is cut short, or its headers are damaged")
    }
}

fn in_elf<'a, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'a>,
    len: u64,
) -> Result<HostFile> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let sections = header.section_headers(endian, data)?;
    let mut host = HostFile::of_kind(match header.e_type(endian) {
        elf::ET_REL => Container::Object,
        _ => Container::Program,
    });
    if sections.is_empty() {
        for segment in header.program_headers(endian, data)? {
            let (offset, size) = segment.file_range(endian);
            ensure!(offset.saturating_add(size) <= len, "a segment is absent");
        }
        return Ok(host);
    }
    let names = sections
        .get(header.section_strings_index(endian, data)?.0)
        .context("its sections have no names")?
        .data(endian, data)?;
    let mut named = Vec::with_capacity(sections.len());
    for section in sections {
        let rest = names.get(section.sh_name(endian) as usize..);
        let rest = rest.context("a section has no name")?;
        // No name that matters is long, and a damaged table may have no end.
        let name = rest[..rest.len().min(32)]
            .split(|byte| *byte == 0)
            .next()
            .unwrap_or_default();
        host.add_section(name, section.file_range(endian));
        named.push((name, section));
    }
    let find = |wanted: &[u8]| {
        named
            .iter()
            .find(|(name, _)| *name == wanted)
            .map(|(_, section)| *section)
    };
    let load = |name: &[u8]| {
        let section =
            find(name).filter(|section| section.sh_size(endian).into() <= MAX_SEARCHED)?;
        section.data(endian, data).ok()
    };
    let has_regions = find(gcc::TABLE)
        .and_then(|table| table.file_range(endian))
        .is_some_and(|(_, len)| len > 0);
    if has_regions || named.iter().any(|(name, _)| name.starts_with(gcc::IR)) {
        let (regions, has_amd) = gcc::read::<Elf>(data)?;
        host.regions = regions;
        host.foreign = has_amd.then_some(foreign::GCC_FOR_AMD);
    }
    let names = || load(b".strtab").unwrap_or_default();
    if host.has(Section::Fatbins) {
        (host.sources, host.modules) = (sources(names()), modules(names()));
    }
    let is_hip = host.has(Section::Bundles) || host.has(Section::Ir);
    if is_hip || host.kind == Container::Program && (has_regions || host.has(Section::LlvmImages)) {
        host.sources.extend(host_sources(names()));
    }
    if is_hip {
        host.modules.extend(hip_modules(names()));
    }
    Ok(host)
}

/// nvcc hands the host compiler a file such as `tmpxft_00001a2b_00000000-6_scan.compute_80.cudafe1.cpp`,
/// whose name stays among the symbols.
fn sources(names: &[u8]) -> Vec<String> {
    let stem = |end: usize| {
        let start = memchr::memrchr(0, &names[..end])? + 1;
        let name = str::from_utf8(&names[start..end]).ok()?;
        let name = name.rsplit_once(".compute_").map_or(name, |(name, _)| name);
        let numbered = name
            .strip_prefix("tmpxft_")
            .and_then(|rest| rest.split_once('-')?.1.split_once('_'));
        Some(numbered.map_or(name, |(_, stem)| stem).to_owned())
    };
    memmem::find_iter(names, b".cudafe1.cpp\0")
        .filter_map(stem)
        .collect()
}

/// The source names in a symbol table, for compilers other than nvcc.
fn host_sources(names: &[u8]) -> impl Iterator<Item = String> {
    let names = names
        .split(|byte| *byte == 0)
        .filter_map(|name| str::from_utf8(name).ok());
    let sources = names.filter(|name| {
        name.contains('.') && file_type::is_source(name) && !name.contains(".cudafe1.")
    });
    sources.filter_map(|name| Some(name.rsplit('/').next()?.to_owned()))
}

/// A symbol such as `__cudaRegisterLinkedBinary_1a2b3c4d_7_scan_cu_5e6f7a8b`. Its end changes with the code.
fn modules(names: &[u8]) -> Vec<String> {
    const PREFIX: &[u8] = b"__cudaRegisterLinkedBinary_";
    let module = |start: usize| {
        let rest = &names[start + PREFIX.len()..];
        let name = rest.split(|byte| *byte == 0).next()?;
        let (path, rest) = str::from_utf8(name).ok()?.split_once('_')?;
        let (length, file) = rest.split_once('_')?;
        Some(format!("{path} {}", file.get(..length.parse().ok()?)?))
    };
    memmem::find_iter(names, PREFIX)
        .filter_map(module)
        .collect()
}

/// The ids of a file's HIP compiles. Older compilers write none, so there the sources' names stand in.
fn hip_modules(names: &[u8]) -> Vec<String> {
    let ids = names
        .split(|byte| *byte == 0)
        .filter(|name| name.starts_with(super::code_object::MODULE));
    let ids = Vec::from_iter(ids.map(|id| String::from_utf8_lossy(id).into_owned()));
    if ids.is_empty() {
        host_sources(names).collect()
    } else {
        ids
    }
}

fn in_coff<'a, Coff: CoffHeader>(data: impl ReadRef<'a>) -> Result<HostFile> {
    let mut offset = 0;
    let header = Coff::parse(data, &mut offset)?;
    let strings = header.symbols(data)?.strings();
    let mut host = HostFile::of_kind(Container::Object);
    for section in header.sections(data, offset)?.iter() {
        host.add_section(section.name(strings)?, section.coff_file_range().map(widen));
    }
    Ok(host)
}

fn in_pe<'a, Pe: ImageNtHeaders>(data: impl ReadRef<'a>, len: u64) -> Result<HostFile> {
    let mut offset = pe::ImageDosHeader::parse(data)?.nt_headers_offset().into();
    let (header, _) = Pe::parse(data, &mut offset)?;
    let sections = header.sections(data, offset)?;
    ensure!(
        sections.max_section_file_offset() <= len,
        "a section is absent"
    );
    let mut host = HostFile::of_kind(Container::Program);
    for section in sections.iter() {
        // Only GNU linkers keep long names, in the symbols' string table.
        let name = match section.name_offset()? {
            Some(_) => section.name(header.symbols(data)?.strings())?,
            None => section.raw_name(),
        };
        let is_held = section.size_of_raw_data.get(LittleEndian) > 0;
        host.add_section(name, is_held.then(|| widen(section.pe_file_range())));
    }
    Ok(host)
}

fn widen((offset, len): (u32, u32)) -> (u64, u64) {
    (offset.into(), len.into())
}
