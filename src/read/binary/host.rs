//! What ELF, COFF and PE files hold of GPU code.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind, Object, ObjectKind, ObjectSection, ReadCache, ReadRef, elf};

use super::window::{Window, u16_at, up_to_nul};
use super::{Container, Contents, Format, gcc, hip, llvm};
use crate::gpu::file_type;

/// Final code, and code that waits for a device link. PE cuts a name to eight bytes.
const SECTIONS: [&[u8]; 4] = [b".nv_fatbin", b"__nv_relfatbin", b".nv_fatb", b"__nv_rel"];

/// A larger table of names is not searched.
const MAX_SEARCHED: u64 = 64 << 20;

pub struct HostFile {
    pub kind: Container,
    /// Those with GPU code, with their offsets and lengths.
    pub sections: Vec<(Format, (u64, u64))>,
}

impl HostFile {
    fn of_kind(kind: Container) -> Self {
        let sections = Vec::new();
        Self { kind, sections }
    }

    /// A file of debug information lists sections without holding them, and so has no range.
    fn add_section(&mut self, name: &[u8], range: Option<(u64, u64)>) {
        let format = match name.strip_prefix(hip::PLAIN) {
            Some(id) if !id.starts_with(b"host-") => Format::Ir,
            _ if SECTIONS.contains(&name) => Format::Fatbin,
            _ if hip::SECTIONS.contains(&name) => Format::Bundles,
            _ if name == llvm::SECTION => Format::LlvmImages,
            _ => return,
        };
        self.sections.extend(range.map(|range| (format, range)));
    }

    fn has(&self, wanted: Format) -> bool {
        self.sections.iter().any(|(format, _)| *format == wanted)
    }
}

pub fn is_host_file(head: &[u8]) -> bool {
    match head {
        [0x7f, b'E', b'L', b'F', ..] => true,
        // Text can start with these two letters, but holds no zeros.
        [b'M', b'Z', rest @ ..] => rest.contains(&0),
        // COFF for x86-64 or ARM64. An object has no optional header.
        [0x64, 0x86 | 0xaa, ..] => u16_at(head, 16).is_ok_and(|len| len == 0),
        _ => matches!(FileKind::parse(head), Ok(FileKind::CoffBig)),
    }
}

/// Reads little but the headers, however large the file. What its symbols and GCC's tables say goes into `contents`.
pub fn read(file: &mut Window, contents: &mut Contents) -> Result<HostFile> {
    let len = file.len();
    let data = &ReadCache::new(&mut file.reader);
    let found = match FileKind::parse(data) {
        Ok(FileKind::Elf32) => in_elf::<elf::FileHeader32<_>>(data, len, contents),
        Ok(FileKind::Elf64) => in_elf::<elf::FileHeader64<_>>(data, len, contents),
        _ => in_coff_or_pe(data, len),
    };
    found.context("it is cut short, or its headers are damaged")
}

fn in_elf<'a, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'a>,
    len: u64,
    contents: &mut Contents,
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
        let name = up_to_nul(&rest[..rest.len().min(32)]);
        host.add_section(name, section.file_range(endian));
        named.push((name, section));
    }
    let find = |wanted: &[u8]| Some(named.iter().find(|(name, _)| *name == wanted)?.1);
    let has_regions = find(gcc::TABLE)
        .and_then(|table| table.file_range(endian))
        .is_some_and(|(_, len)| len > 0);
    if has_regions || named.iter().any(|(name, _)| name.starts_with(gcc::IR)) {
        gcc::read::<Elf>(data, contents)?;
    }
    let names = || {
        let table = find(b".strtab").filter(|table| table.sh_size(endian).into() <= MAX_SEARCHED);
        table
            .and_then(|table| table.data(endian, data).ok())
            .unwrap_or_default()
    };
    if host.has(Format::Fatbin) {
        contents.sources.extend(sources(names()));
        contents.modules.extend(modules(names()));
    }
    let is_hip = host.has(Format::Bundles) || host.has(Format::Ir);
    if is_hip || host.kind == Container::Program && (has_regions || host.has(Format::LlvmImages)) {
        contents.sources.extend(host_sources(names()));
    }
    if is_hip {
        contents.modules.extend(hip_modules(names()));
    }
    Ok(host)
}

/// nvcc hands the host compiler a file such as `tmpxft_00001a2b_00000000-6_scan.compute_80.cudafe1.cpp`,
/// whose name stays among the symbols.
fn sources(names: &[u8]) -> impl Iterator<Item = String> {
    let stem = |end: usize| {
        let start = memchr::memrchr(0, &names[..end])? + 1;
        let name = str::from_utf8(&names[start..end]).ok()?;
        let name = name.rsplit_once(".compute_").map_or(name, |(name, _)| name);
        let numbered = name
            .strip_prefix("tmpxft_")
            .and_then(|rest| rest.split_once('-')?.1.split_once('_'));
        Some(numbered.map_or(name, |(_, stem)| stem).to_owned())
    };
    memmem::find_iter(names, b".cudafe1.cpp\0").filter_map(stem)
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
fn modules(names: &[u8]) -> impl Iterator<Item = String> {
    const PREFIX: &[u8] = b"__cudaRegisterLinkedBinary_";
    let module = |start: usize| {
        let name = up_to_nul(&names[start + PREFIX.len()..]);
        let (path, rest) = str::from_utf8(name).ok()?.split_once('_')?;
        let (length, file) = rest.split_once('_')?;
        Some(format!("{path} {}", file.get(..length.parse().ok()?)?))
    };
    memmem::find_iter(names, PREFIX).filter_map(module)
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

fn in_coff_or_pe<'a>(data: impl ReadRef<'a>, len: u64) -> Result<HostFile> {
    let file = object::File::parse(data)?;
    let mut host = HostFile::of_kind(match file.kind() {
        ObjectKind::Relocatable => Container::Object,
        _ => Container::Program,
    });
    for section in file.sections() {
        let range = section.file_range();
        let is_absent = range.is_some_and(|(offset, size)| size > 0 && offset + size > len);
        ensure!(!is_absent, "a section is absent");
        host.add_section(section.name_bytes()?, range);
    }
    Ok(host)
}
