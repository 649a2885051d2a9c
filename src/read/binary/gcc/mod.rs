//! What GCC puts into a host file for OpenACC and OpenMP regions.
//!
//! An object holds only GCC's own IR. The link turns that into PTX and stores it as strings, a
//! module each: the program's own, then those that it needs of libgomp and the C library.

mod rows;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use memchr::memmem;
use object::read::elf::{ElfFile, FileHeader};
use object::{Endianness, Object, ObjectKind, ObjectSection, ObjectSymbol, ReadRef, SymbolKind};

use super::Contents;
use super::window::up_to_nul;
use crate::model::Compiler;

/// GCC lists the regions here, even where it made no GPU code for them.
pub const TABLE: &[u8] = b".gnu.offload_funcs";
/// Starts the names of the sections that hold an object's IR, one for each function.
pub const IR: &[u8] = b".gnu.offload_lto_";
const MODULE_START: &[u8] = b"// BEGIN PREAMBLE\n";
/// An ELF header with AMD's ABI.
const AMD_START: &[u8] = b"\x7fELF\x02\x01\x01\x40";
/// Prefixes of section names, since linkers such as gold keep `.data.rel.ro.local` as a section of its own.
const CONSTANTS: [&str; 2] = [".rodata", ".lrodata"];
const TABLES: [&str; 2] = [".data.rel.ro", ".rodata"];
/// In the symbol of each region.
const REGION: &str = "$_omp_fn$";

/// The symbols of the routines that have regions, each with the sources that define one of that name.
type Routines = BTreeMap<String, BTreeSet<Option<String>>>;

/// Whether a file's regions have been linked, and whether that gave PTX.
#[derive(Clone, Debug)]
pub enum Regions {
    Unlinked(Routines),
    /// It was linked with no code for NVIDIA's GPUs. A stripped file lists no routines.
    WithoutPtx(Routines),
    Ptx(Arc<Image>),
}

impl Regions {
    /// The routines of an object that none of these links took.
    pub fn left_out<'a>(&'a self, links: &[&Self]) -> Vec<&'a str> {
        let Self::Unlinked(routines) = self else {
            return Vec::new();
        };
        let is_taken = |routine: &str, own: &BTreeSet<Option<String>>| {
            // Every Fortran program is `MAIN__`, so a name alone may be another file's.
            let may_be_own = |sources: &BTreeSet<Option<String>>| {
                sources.contains(&None) || own.contains(&None) || !sources.is_disjoint(own)
            };
            links.iter().any(|link| match link {
                Self::Unlinked(_) => false,
                Self::WithoutPtx(all) => all.is_empty() || all.get(routine).is_some_and(may_be_own),
                Self::Ptx(image) => image.routines.get(routine).is_some_and(may_be_own),
            })
        };
        let left = routines
            .iter()
            .filter(|(routine, own)| !is_taken(routine, own));
        left.map(|(routine, _)| &**routine).collect()
    }
}

/// The PTX of one link.
#[derive(Debug, Default)]
pub struct Image {
    pub modules: Vec<String>,
    pub compiler: Option<Compiler>,
    /// Each kernel's workers and vector length. Zero is chosen at run time.
    geometry: BTreeMap<String, (u16, u16)>,
    routines: Routines,
}

/// Adds the regions of a file that has a [`TABLE`] or [`IR`].
pub(super) fn read<'a, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'a>,
    contents: &mut Contents,
) -> Result<()> {
    let file = ElfFile::<Elf, _>::parse(data)?;
    if file.kind() == ObjectKind::Relocatable {
        let routines = Some(in_object(&file)).filter(|routines| !routines.is_empty());
        contents.regions.extend(routines.map(Regions::Unlinked));
        return Ok(());
    }
    let sections = |names: &[&str]| -> Result<Vec<(u64, &[u8])>> {
        let is_wanted = |own: &str| names.iter().any(|name| own.starts_with(name));
        let found = file
            .sections()
            .filter(|section| section.name().is_ok_and(is_wanted));
        found
            .map(|section| Ok((section.address(), section.data()?)))
            .collect()
    };
    let constants = sections(&CONSTANTS)?;
    if constants
        .iter()
        .any(|(_, bytes)| memmem::find(bytes, AMD_START).is_some())
    {
        contents.foreign.get_or_insert("GCC's code for AMD's GPUs");
    }
    let modules = Vec::from_iter(constants.iter().flat_map(|(_, bytes)| modules(bytes)));
    let mut on_host = on_host(&file);
    if modules.is_empty() {
        contents.regions.push(Regions::WithoutPtx(on_host));
        return Ok(());
    }
    // Some linkers leave a pointer's value to its relocation.
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let pointers = relocations
        .map(|(at, relocation)| (at, relocation.addend() as u64))
        .collect();
    let tables = sections(&TABLES)?;
    let mut entries = Vec::from_iter(
        tables
            .iter()
            .flat_map(|table| geometry(*table, &pointers, &constants)),
    );
    // An empty list of variables has the address of the name after it, and reads as an entry of zeros.
    entries.sort();
    let routines = BTreeSet::from_iter(own_functions(&modules).filter_map(routine_of));
    let routines = routines.into_iter().map(|routine| {
        let sources = on_host.remove(&routine).unwrap_or_else(|| [None].into());
        (routine, sources)
    });
    let image = Image {
        routines: routines.collect(),
        modules,
        compiler: sections(&[".comment"])?
            .iter()
            .find_map(|(_, text)| compiler(text)),
        geometry: entries.into_iter().collect(),
    };
    contents.regions.push(Regions::Ptx(Arc::new(image)));
    Ok(())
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

/// The functions of the modules that have the program's kernels.
fn own_functions(modules: &[String]) -> impl Iterator<Item = &str> {
    let own = modules.iter().filter(|module| module.contains(REGION));
    own.flat_map(|module| module.lines()).filter_map(|line| {
        let (_, name) = line
            .strip_prefix("// BEGIN ")?
            .split_once("FUNCTION DEF: ")?;
        Some(name.trim())
    })
}

/// The routine around a region, as PTX spells it: with `$` where the host has a dot.
fn routine_of(symbol: &str) -> Option<String> {
    let symbol = symbol
        .contains("_omp_fn")
        .then(|| symbol.replace('.', "$"))?;
    Some(symbol.rsplit_once(REGION)?.0.to_owned())
}

fn source_of<'a>(symbol: &impl ObjectSymbol<'a>) -> Option<String> {
    let name = symbol.name().ok()?;
    (!matches!(name, "" | "<artificial>")).then(|| name.to_owned())
}

/// The host's copy of a region is a local symbol, and those follow the name of their file.
fn on_host<'a>(file: &impl Object<'a>) -> Routines {
    let (mut found, mut source) = (Routines::new(), None);
    for symbol in file.symbols().filter(ObjectSymbol::is_local) {
        if symbol.kind() == SymbolKind::File {
            source = source_of(&symbol);
        } else if let Some(routine) = symbol.name().ok().and_then(routine_of) {
            found.entry(routine).or_default().insert(source.clone());
        }
    }
    found
}

/// Goes by the names of the IR sections. Symbols would not do: `-flto` leaves none, and OpenMP loops that run on the
/// host have the same kind.
fn in_object<'a>(file: &impl Object<'a>) -> Routines {
    let sources = file
        .symbols()
        .filter(|symbol| symbol.kind() == SymbolKind::File);
    let mut sources = BTreeSet::from_iter(sources.map(|symbol| source_of(&symbol)));
    if sources.is_empty() {
        sources.insert(None);
    }
    let routines = file.sections().filter_map(|section| {
        routine_of(str::from_utf8(section.name_bytes().ok()?.strip_prefix(IR)?).ok()?)
    });
    routines.map(|routine| (routine, sources.clone())).collect()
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
