//! What GCC puts into a host file for OpenACC and OpenMP regions.
//!
//! An object holds only GCC's own IR. The link turns that into PTX and stores it as strings, a
//! module each: the program's own, then those that it needs of libgomp and the C library.

mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use memchr::memmem;
use object::read::elf::{ElfFile, FileHeader};
use object::{Endianness, Object, ObjectKind, ObjectSection, ObjectSymbol, ReadRef};

use crate::model::Compiler;

/// GCC lists the regions here, even where it made no GPU code for them.
pub const TABLE: &[u8] = b".gnu.offload_funcs";
const MODULE_START: &[u8] = b"// BEGIN PREAMBLE\n";
/// An ELF header with AMD's ABI.
const AMD_START: &[u8] = b"\x7fELF\x02\x01\x01\x40";
const CONSTANTS: [&str; 2] = [".rodata", ".lrodata"];
/// In the symbol of each region.
const REGION: &str = "$_omp_fn$";

/// How far a file's regions have got.
#[derive(Clone, Debug)]
pub enum Regions {
    Unlinked,
    /// It was linked with no code for NVIDIA's GPUs.
    WithoutPtx,
    Ptx(Arc<Image>),
}

/// The PTX of one link.
#[derive(Debug, Default)]
pub struct Image {
    pub modules: Vec<String>,
    pub compiler: Option<Compiler>,
    /// Each kernel's workers and vector length. Zero is chosen at run time.
    geometry: BTreeMap<String, (u16, u16)>,
    /// The source of each kernel, where only one has a region of that name.
    sources: HashMap<String, Option<String>>,
}

/// The regions of a file that has a [`TABLE`], and whether it holds code for AMD's GPUs.
pub fn read<'a, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'a>,
) -> Result<(Regions, bool)> {
    let file = ElfFile::<Elf, _>::parse(data)?;
    if file.kind() == ObjectKind::Relocatable {
        return Ok((Regions::Unlinked, false));
    }
    let sections = |names: &[&str]| -> Result<Vec<(u64, &[u8])>> {
        let found = names.iter().filter_map(|name| file.section_by_name(name));
        found
            .map(|section| Ok((section.address(), section.data()?)))
            .collect()
    };
    let constants = sections(&CONSTANTS)?;
    let has_amd = constants
        .iter()
        .any(|(_, bytes)| memmem::find(bytes, AMD_START).is_some());
    let modules = Vec::from_iter(constants.iter().flat_map(|(_, bytes)| modules(bytes)));
    if modules.is_empty() {
        return Ok((Regions::WithoutPtx, has_amd));
    }
    // Some linkers leave a pointer's value to its relocation.
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let pointers = relocations
        .map(|(at, relocation)| (at, relocation.addend() as u64))
        .collect();
    let tables = sections(&[".data.rel.ro", ".rodata"])?;
    let mut entries = Vec::from_iter(
        tables
            .iter()
            .flat_map(|table| geometry(*table, &pointers, &constants)),
    );
    // An empty list of variables has the address of the name after it, and reads as an entry of zeros.
    entries.sort();
    let image = Image {
        modules,
        compiler: sections(&[".comment"])?
            .iter()
            .find_map(|(_, text)| compiler(text)),
        geometry: entries.into_iter().collect(),
        sources: sources(&file),
    };
    Ok((Regions::Ptx(Arc::new(image)), has_amd))
}

fn up_to_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

fn modules(mut constants: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    while let Some(start) = memmem::find(constants, MODULE_START) {
        let module = up_to_nul(&constants[start..]);
        found.push(String::from_utf8_lossy(module).into_owned());
        constants = &constants[start + module.len()..];
    }
    found
}

/// The newest of lines such as `GCC: (Debian 12.2.0-14) 12.2.0`. The C library's start-up code has one too.
fn compiler(comment: &[u8]) -> Option<Compiler> {
    let comment = String::from_utf8_lossy(comment);
    let versions = comment.split('\0').filter_map(|line| {
        let (_, rest) = line.strip_prefix("GCC: ")?.split_once(") ")?;
        let version = rest.split(' ').next()?;
        version
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
            .then(|| Compiler::new("gcc", version))
    });
    versions.max_by_key(Compiler::release)
}

/// The entries of libgomp's table, `{char *name; uint16_t gangs, workers, vector}`, among other data.
fn geometry(
    (address, data): (u64, &[u8]),
    pointers: &HashMap<u64, u64>,
    constants: &[(u64, &[u8])],
) -> Vec<(String, (u16, u16))> {
    const LONGEST_NAME: usize = 1 << 14;
    let region_at = |pointer: u64| {
        let text = constants.iter().find_map(|(start, bytes)| {
            bytes.get(usize::try_from(pointer.checked_sub(*start)?).ok()?..)
        })?;
        let name = str::from_utf8(up_to_nul(&text[..text.len().min(LONGEST_NAME)])).ok()?;
        (name.contains(REGION) && !name.contains('\n')).then(|| name.to_owned())
    };
    let (words, _) = data.as_chunks::<8>();
    let entries = words
        .windows(2)
        .zip((address..).step_by(8))
        .filter_map(|(entry, at)| {
            let name = region_at(*pointers.get(&at).unwrap_or(&u64::from_le_bytes(entry[0])))?;
            let size = |nth: usize| u16::from_le_bytes([entry[1][2 * nth], entry[1][2 * nth + 1]]);
            Some((name, (size(1), size(2))))
        });
    entries.collect()
}

/// The host's copy of a region is a local symbol, and those follow the name of their file.
fn sources<'a>(file: &impl Object<'a>) -> HashMap<String, Option<String>> {
    let mut found: HashMap<String, Option<String>> = HashMap::default();
    let mut source = None;
    for symbol in file.symbols() {
        let name = symbol.name().unwrap_or_default();
        if symbol.kind() == object::SymbolKind::File {
            source = Some(name.to_owned()).filter(|name| !name.is_empty());
        } else if symbol.is_local() && name.contains("._omp_fn.") {
            let place = found.entry(name.replace('.', "$"));
            place
                .and_modify(|known| *known = None)
                .or_insert(source.clone());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compiler_is_the_newest_that_signed_the_file() {
        let comment = b"GCC: (GNU) 8.5.0 20210514 (Red Hat 8.5.0-4)\0GCC: (Spack GCC) 13.2.0\0Linker: LLD 19\0";
        assert_eq!(compiler(comment).unwrap().to_string(), "gcc 13.2.0");
    }

    #[test]
    fn a_table_is_read_with_its_pointers_in_place_or_in_relocations() {
        let constants = [(0x100, &b"other\0f$_omp_fn$0\0"[..])];
        let entry = |pointer: u64| [pointer.to_le_bytes(), [0, 0, 16, 0, 32, 0, 0, 0]].concat();
        let expected = [("f$_omp_fn$0".to_owned(), (16, 32))];
        let table = [entry(0x100), entry(0x106)].concat();
        assert_eq!(
            geometry((0x800, &table), &HashMap::default(), &constants),
            expected
        );
        let relocations = HashMap::from_iter([(0x800, 0x106)]);
        assert_eq!(
            geometry((0x800, &entry(0)), &relocations, &constants),
            expected
        );
    }
}
