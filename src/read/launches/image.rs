//! An ELF file as one address space. An object is linked here, so that it reads like a program.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian, SymbolIndex};

use super::{Budget, FileKind};

type Header = FileHeader64<LittleEndian>;
const LE: LittleEndian = LittleEndian;

// Where an object's parts are put: low enough for 32-bit relocations, and above any block size.
const OBJECT_IMPORTS: u64 = 0x1000_0000;
const OBJECT_GOT: u64 = 0x2000_0000;
const OBJECT_SECTIONS: u64 = 0x3000_0000;
const LINKED_IMPORTS: u64 = 1 << 46;

/// Who can name a symbol from outside its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linkage {
    Private,
    Weak,
    Global,
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub range: Range<u64>,
    pub linkage: Linkage,
    /// It is weak, and no inline function or template, whose definitions are all alike.
    pub is_default: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Code,
    Plt,
    Got,
    Constant,
    Variable,
    Exceptions,
}

pub struct Section<'a> {
    pub start: u64,
    pub bytes: Cow<'a, [u8]>,
    pub content: Content,
}

/// The headers and symbol tables, which are cheap to read.
pub struct Elf<'a> {
    bytes: &'a [u8],
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    dynamic: SymbolTable<'a, Header>,
    pub kind: FileKind,
    absolute: bool,
}

#[derive(Default)]
pub struct Image<'a> {
    /// Sorted by address.
    pub sections: Vec<Section<'a>>,
    pub functions: Vec<Symbol<'a>>,
    /// Undefined symbols, each at an address made up for it.
    pub imports: HashMap<u64, &'a [u8]>,
    /// The `__f` variables. nvcc's stubs store their kernel's address there, and nothing reads it.
    pub stub_variables: Vec<u64>,
    /// Whether an immediate operand can be an address.
    pub absolute: bool,
    pub eh_frame: Option<u64>,
    /// Constants that the loader copies in from a library, or that another file may replace.
    copied: Vec<Range<u64>>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = Header::parse(bytes).ok()?;
        if header.endian().is_err() || header.e_machine(LE) != elf::EM_X86_64 {
            return None;
        }
        let sections = header.sections(LE, bytes).ok()?;
        let has_loader = sections.section_by_name(LE, b".interp").is_some();
        let kind = match header.e_type(LE) {
            _ if sections.is_empty() => return None,
            elf::ET_REL => FileKind::Object,
            elf::ET_DYN if !has_loader => FileKind::Library,
            elf::ET_DYN | elf::ET_EXEC => FileKind::Program,
            _ => return None,
        };
        Some(Self {
            bytes,
            symbols: sections.symbols(LE, bytes, elf::SHT_SYMTAB).ok()?,
            dynamic: sections.symbols(LE, bytes, elf::SHT_DYNSYM).ok()?,
            sections,
            kind,
            absolute: header.e_type(LE) != elf::ET_DYN,
        })
    }

    /// Whether its local functions have lost their symbols. Device code is registered by one.
    pub fn is_stripped(&self) -> bool {
        let is_local_function = |s: &Sym64<_>| s.is_local() && s.st_type() == elf::STT_FUNC;
        (self.kind != FileKind::Object || self.has_device_code())
            && !self.symbols.iter().any(is_local_function)
    }

    pub fn has_device_code(&self) -> bool {
        [".nvFatBinSegment", ".hipFatBinSegment"]
            .iter()
            .any(|name| self.sections.section_by_name(LE, name.as_bytes()).is_some())
    }

    /// The name of each symbol that is not local data, and whether it is undefined.
    pub fn names(&self, budget: &mut Budget) -> Option<Vec<(&'a [u8], bool)>> {
        let mut names = Vec::new();
        for table in [&self.symbols, &self.dynamic] {
            for symbol in table.iter() {
                if !symbol.is_local() || symbol.st_type() == elf::STT_FUNC {
                    names.push((name(table, symbol, budget)?, symbol.is_undefined(LE)));
                }
            }
        }
        Some(names)
    }

    pub fn load(&self, budget: &mut Budget) -> Option<Image<'a>> {
        let mut image = Image {
            absolute: self.absolute,
            ..Image::default()
        };
        let mut starts = Vec::new();
        let mut loaded = Vec::new();
        let mut next = OBJECT_SECTIONS;
        for header in self.sections.iter() {
            let start = if self.kind == FileKind::Object {
                next
            } else {
                header.sh_addr(LE)
            };
            if header.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0 {
                next = start
                    .checked_add(header.sh_size(LE))
                    .filter(|&end| end < LINKED_IMPORTS)?;
                next = (next + 16) & !15;
            }
            starts.push(start);
            if self.sections.section_name(LE, header) == Ok(b".eh_frame") {
                image.eh_frame = Some(start);
            }
            let content = self.content(header);
            loaded.push(content.map(|_| image.sections.len()));
            if let Some(content) = content {
                let bytes = Cow::Borrowed(header.data(LE, self.bytes).ok()?);
                budget.spend(bytes.len() / 256)?;
                image.sections.push(Section {
                    start,
                    bytes,
                    content,
                });
            }
        }
        let addresses = self.place_symbols(&mut image, &starts, budget)?;
        if self.kind == FileKind::Object {
            let bytes = addresses
                .iter()
                .flat_map(|address| address.to_le_bytes())
                .collect();
            image.sections.push(Section {
                start: OBJECT_GOT,
                bytes,
                content: Content::Got,
            });
        } else {
            image.sections.sort_by_key(|section| section.start);
        }
        for header in self.sections.iter() {
            let Some((relocations, _)) = header.rela(LE, self.bytes).ok()? else {
                continue;
            };
            budget.spend(relocations.len() / 4)?;
            if self.kind != FileKind::Object {
                if header.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0 {
                    relocations
                        .iter()
                        .try_for_each(|r| self.bind(&mut image, r, &addresses))?;
                }
            } else if let Some(index) = *loaded.get(header.sh_info(LE) as usize)? {
                let section = &mut image.sections[index];
                relocations
                    .iter()
                    .try_for_each(|r| link(section, r, &addresses))?;
            }
        }
        image.sections.sort_by_key(|section| section.start);
        Some(image)
    }

    /// What a section holds, if host code can run or read it.
    fn content(&self, header: &SectionHeader64<LittleEndian>) -> Option<Content> {
        let flags = header.sh_flags(LE).0;
        let holds_bytes = [
            elf::SHT_PROGBITS,
            elf::SHT_X86_64_UNWIND,
            elf::SHT_INIT_ARRAY,
            elf::SHT_FINI_ARRAY,
        ];
        if flags & elf::SHF_ALLOC.0 == 0
            || flags & elf::SHF_TLS.0 != 0
            || !holds_bytes.contains(&header.sh_type(LE))
        {
            return None;
        }
        let name = self.sections.section_name(LE, header).unwrap_or_default();
        let is = |prefix: &str| name.starts_with(prefix.as_bytes());
        Some(match () {
            () if is(".nv") || is("__nv") || is(".hip") => return None,
            () if is(".eh_frame") || is(".gcc_except") => Content::Exceptions,
            () if is(".plt") => Content::Plt,
            () if is(".got") => Content::Got,
            () if flags & elf::SHF_EXECINSTR.0 != 0 => Content::Code,
            () if flags & elf::SHF_WRITE.0 == 0 || is(".data.rel.ro") => Content::Constant,
            () => Content::Variable,
        })
    }

    /// Lists functions and imports. Returns the address of each symbol that relocations can name.
    fn place_symbols(
        &self,
        image: &mut Image<'a>,
        starts: &[u64],
        budget: &mut Budget,
    ) -> Option<Vec<u64>> {
        let object = self.kind == FileKind::Object;
        let (linked, imports) = if object {
            (&self.symbols, OBJECT_IMPORTS)
        } else {
            (&self.dynamic, LINKED_IMPORTS)
        };
        let mut addresses = Vec::with_capacity(linked.len());
        let mut visible = HashMap::default();
        for (index, symbol) in linked.enumerate() {
            let mut address = symbol.st_value(LE);
            if symbol.is_undefined(LE) || symbol.is_common(LE) {
                address = imports + 16 * index.0 as u64;
                image.imports.insert(address, name(linked, symbol, budget)?);
            } else if object && let Some(section) = linked.symbol_section(LE, symbol, index).ok()? {
                address = starts.get(section.0)?.checked_add(address)?;
            }
            if !symbol.is_local() {
                let linkage = if symbol.is_weak() {
                    Linkage::Weak
                } else {
                    Linkage::Global
                };
                visible.insert((address, name(linked, symbol, budget)?), linkage);
            }
            addresses.push(address);
        }
        for (index, symbol) in self.symbols.enumerate() {
            let start = if object {
                addresses[index.0]
            } else {
                symbol.st_value(LE)
            };
            let name = name(&self.symbols, symbol, budget)?;
            let section = self
                .symbols
                .symbol_section(LE, symbol, index)
                .ok()
                .flatten()
                .and_then(|index| self.sections.section(index).ok());
            let is_default = object
                && symbol.is_weak()
                && section.is_some_and(|own| own.sh_flags(LE).0 & elf::SHF_GROUP.0 == 0);
            if symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LE) {
                let range = start..start.checked_add(symbol.st_size(LE))?;
                let linkage = *visible.get(&(start, name)).unwrap_or(&Linkage::Private);
                image.functions.push(Symbol {
                    name,
                    range,
                    linkage,
                    is_default,
                });
            } else if is_default {
                image
                    .copied
                    .push(start..start.checked_add(symbol.st_size(LE))?);
            } else if memchr::memmem::find(name, b"E3__f").is_some() {
                image.stub_variables.push(start);
            }
        }
        image.stub_variables.sort_unstable();
        Some(addresses)
    }

    /// Applies a relocation as the loader would.
    fn bind(
        &self,
        image: &mut Image,
        relocation: &elf::Rela64<LittleEndian>,
        addresses: &[u64],
    ) -> Option<()> {
        let (place, index) = (
            relocation.r_offset(LE),
            relocation.r_sym(LE, false) as usize,
        );
        let base = match relocation.r_type(LE, false) {
            elf::R_X86_64_RELATIVE => 0,
            elf::R_X86_64_64 | elf::R_X86_64_GLOB_DAT | elf::R_X86_64_JUMP_SLOT => {
                *addresses.get(index)?
            }
            elf::R_X86_64_COPY => {
                let size = self.dynamic.symbol(SymbolIndex(index)).ok()?.st_size(LE);
                if image.section(place).is_some() {
                    image.copied.push(place..place.checked_add(size)?);
                }
                return (image.copied.len() < 4096).then_some(());
            }
            // An indirect function or a thread's variable: the address of nothing in the file.
            _ => LINKED_IMPORTS / 2,
        };
        let value = base.wrapping_add_signed(relocation.r_addend(LE));
        let Some(index) = image.section_index(place) else {
            return Some(());
        };
        let section = &mut image.sections[index];
        section.patch(place - section.start, &value.to_le_bytes())
    }
}

fn name<'a>(
    table: &SymbolTable<'a, Header>,
    symbol: &Sym64<LittleEndian>,
    budget: &mut Budget,
) -> Option<&'a [u8]> {
    let name = table.symbol_name(LE, symbol).ok()?;
    budget.spend(name.len() / 256)?;
    Some(name)
}

/// Applies a relocation as the linker would. The large code models are not supported.
fn link(
    section: &mut Section,
    relocation: &elf::Rela64<LittleEndian>,
    addresses: &[u64],
) -> Option<()> {
    let (offset, index) = (relocation.r_offset(LE), relocation.r_sym(LE, false));
    let place = section.start.checked_add(offset)?;
    let symbol = *addresses.get(index as usize)?;
    let (value, size) = match relocation.r_type(LE, false) {
        elf::R_X86_64_64 => (symbol, 8),
        elf::R_X86_64_PC64 => (symbol.wrapping_sub(place), 8),
        elf::R_X86_64_32 | elf::R_X86_64_32S => (symbol, 4),
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => (symbol.wrapping_sub(place), 4),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            ((OBJECT_GOT + 8 * u64::from(index)).wrapping_sub(place), 4)
        }
        // Thread-local storage, whose base is never known.
        other if matches!(other.0, 0 | 16..=23 | 34 | 35) => return Some(()),
        _ => return None,
    };
    let value = value.wrapping_add_signed(relocation.r_addend(LE));
    if size == 4 {
        i32::try_from(value as i64).ok()?;
    }
    section.patch(offset, &value.to_le_bytes()[..size])
}

impl Section<'_> {
    fn patch(&mut self, offset: u64, bytes: &[u8]) -> Option<()> {
        let rest = self
            .bytes
            .to_mut()
            .get_mut(usize::try_from(offset).ok()?..)?;
        rest.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(())
    }
}

impl Image<'_> {
    fn section_index(&self, address: u64) -> Option<usize> {
        let index = self
            .sections
            .partition_point(|s| s.start <= address)
            .checked_sub(1)?;
        let section = &self.sections[index];
        (address - section.start < section.bytes.len() as u64).then_some(index)
    }

    /// The kind of section at an address, and its bytes from there on.
    pub fn section(&self, address: u64) -> Option<(Content, &[u8])> {
        let section = &self.sections[self.section_index(address)?];
        Some((
            section.content,
            &section.bytes[(address - section.start) as usize..],
        ))
    }

    /// A number of up to 8 bytes that the program cannot change.
    pub fn constant(&self, address: u64, size: usize) -> Option<u64> {
        let (Content::Constant | Content::Got, bytes) = self.section(address)? else {
            return None;
        };
        let mut number = [0; 8];
        number[..size].copy_from_slice(bytes.get(..size)?);
        let copied = self.copied.iter().any(|range| range.contains(&address));
        (!copied).then(|| u64::from_le_bytes(number))
    }

    pub fn string(&self, address: u64) -> Option<&[u8]> {
        let (Content::Constant, bytes) = self.section(address)? else {
            return None;
        };
        Some(&bytes[..memchr::memchr(0, bytes)?])
    }
}
