//! Where ELF, COFF and PE files keep their fat binaries.

use anyhow::{Context, Result, ensure};
use object::read::coff::CoffHeader;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::read::pe::ImageNtHeaders;
use object::{Endianness, FileKind, LittleEndian, ReadCache, ReadRef, elf, pe};

use super::Container;
use super::window::{Window, u16_at};

/// Final code, and code that waits for a device link. PE cuts a name to eight bytes.
const SECTIONS: [&[u8]; 4] = [b".nv_fatbin", b"__nv_relfatbin", b".nv_fatb", b"__nv_rel"];

/// Offsets and lengths.
type Ranges = Vec<(u64, u64)>;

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

    /// Reads the headers alone, however large the file.
    pub fn fatbin_sections(self, file: &mut Window) -> Result<(Container, Ranges)> {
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
) -> Result<(Container, Ranges)> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let sections = header.section_headers(endian, data)?;
    let kind = match header.e_type(endian) {
        elf::ET_REL => Container::Object,
        _ => Container::Program,
    };
    if sections.is_empty() {
        for segment in header.program_headers(endian, data)? {
            let (offset, size) = segment.file_range(endian);
            ensure!(offset.saturating_add(size) <= len, "a segment is absent");
        }
        return Ok((kind, Ranges::new()));
    }
    let names = sections
        .get(header.section_strings_index(endian, data)?.0)
        .context("its sections have no names")?
        .data(endian, data)?;
    let mut ranges = Ranges::new();
    for section in sections {
        let name = names.get(section.sh_name(endian) as usize..);
        let name = name.context("a section has no name")?;
        let is = |known: &&[u8]| name.strip_prefix(*known).and_then(<[u8]>::first) == Some(&0);
        if SECTIONS.iter().any(is) {
            // A file of debug information lists the section without holding it.
            ranges.extend(section.file_range(endian));
        }
    }
    Ok((kind, ranges))
}

fn in_coff<'a, Coff: CoffHeader>(data: impl ReadRef<'a>) -> Result<(Container, Ranges)> {
    let mut offset = 0;
    let header = Coff::parse(data, &mut offset)?;
    let strings = header.symbols(data)?.strings();
    let mut ranges = Ranges::new();
    for section in header.sections(data, offset)?.iter() {
        if SECTIONS.contains(&section.name(strings)?) {
            ranges.extend(section.coff_file_range().map(widen));
        }
    }
    Ok((Container::Object, ranges))
}

fn in_pe<'a, Pe: ImageNtHeaders>(data: impl ReadRef<'a>, len: u64) -> Result<(Container, Ranges)> {
    let mut offset = pe::ImageDosHeader::parse(data)?.nt_headers_offset().into();
    let (header, _) = Pe::parse(data, &mut offset)?;
    let sections = header.sections(data, offset)?;
    ensure!(
        sections.max_section_file_offset() <= len,
        "a section is absent"
    );
    let mut ranges = Ranges::new();
    for section in sections.iter() {
        // Only GNU linkers keep long names, in the symbols' string table.
        let name = match section.name_offset()? {
            Some(_) => section.name(header.symbols(data)?.strings())?,
            None => section.raw_name(),
        };
        if SECTIONS.contains(&name) && section.size_of_raw_data.get(LittleEndian) > 0 {
            ranges.push(widen(section.pe_file_range()));
        }
    }
    Ok((Container::Program, ranges))
}

fn widen((offset, len): (u32, u32)) -> (u64, u64) {
    (offset.into(), len.into())
}
