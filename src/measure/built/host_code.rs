//! Reads the host code of files on disk.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectKind, ObjectSection, ObjectSymbol, ReadCache};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use crate::read::launches::{self, HostCode};

/// Most of a file is in these, and the reader does not look at them.
const SKIPPED_SECTIONS: [&str; 4] = [".nv_fatbin", "__nv_relfatbin", ".debug_", ".rela.debug_"];
/// With more objects outside a run than this, none is read.
const MOST_OLDER_OBJECTS: usize = 256;

/// An object or a linked file. An archive is one for each member.
pub struct Piece {
    pub hash: u128,
    pub is_linked: bool,
    pub code: HostCode,
}

pub fn pieces(path: &Path) -> Vec<Piece> {
    let read = || {
        let mut file = File::open(path).ok()?;
        let whole = 0..file.metadata().ok()?.len();
        let members: Option<Vec<Range<u64>>> =
            ArchiveFile::parse(&ReadCache::new(&file))
                .ok()
                .map(|archive| {
                    let members = archive
                        .members()
                        .flatten()
                        .filter(|member| !member.is_thin());
                    members
                        .map(|member| member.file_range())
                        .map(|(start, len)| start..start + len)
                        .collect()
                });
        let ranges = members.unwrap_or(vec![whole]);
        Some(
            ranges
                .into_iter()
                .filter_map(|range| piece(&mut file, range))
                .collect(),
        )
    };
    read().unwrap_or_default()
}

/// What cannot be read as x86-64 ELF with symbols gives a piece that may hold any launch.
fn piece(file: &mut File, range: Range<u64>) -> Option<Piece> {
    let cache = ReadCache::new(&*file);
    let data = cache.range(range.start, range.end - range.start);
    let unreadable = |is_linked| {
        Some(Piece {
            hash: 0,
            is_linked,
            code: launches::read(&[]),
        })
    };
    let Ok(elf) = ElfFile64::<Endianness, _>::parse(data) else {
        // Such as LLVM's bitcode.
        return unreadable(false);
    };
    let is_linked = elf.kind() != ObjectKind::Relocatable;
    if elf.architecture() != object::Architecture::X86_64
        || is_linked && elf.section_by_name(".symtab").is_none()
    {
        return unreadable(is_linked);
    }
    let is_skipped = |name: &str| SKIPPED_SECTIONS.iter().any(|start| name.starts_with(start));
    let skipped = elf
        .sections()
        .filter(|section| section.name().is_ok_and(is_skipped));
    let mut skipped = Vec::from_iter(skipped.filter_map(|section| section.file_range()));
    skipped.sort_unstable();
    // Zeroed by the system, so a page that is skipped costs nothing.
    let mut bytes = vec![0; usize::try_from(range.end - range.start).ok()?];
    let (mut at, mut hash) = (0, 0_u128);
    for (start, len) in skipped.into_iter().chain([(range.end - range.start, 0)]) {
        if let Some(part) = bytes.get_mut(at as usize..start as usize) {
            if file
                .seek(SeekFrom::Start(range.start + at))
                .and_then(|_| file.read_exact(part))
                .is_err()
            {
                return unreadable(is_linked);
            }
            hash = hash.rotate_left(1) ^ xxh3_128(part);
        }
        at = at.max(start.saturating_add(len));
    }
    Some(Piece {
        hash,
        is_linked,
        code: launches::read(&bytes),
    })
}

/// The objects that a run does not cover. They may be stale, so they give no launches.
pub struct Older {
    pub may_use_cuda: bool,
    pub imports: HashSet<String>,
}

impl Older {
    pub fn read(objects: &[PathBuf]) -> Self {
        let each: Vec<_> = match objects.len() {
            ..=MOST_OLDER_OBJECTS => objects.par_iter().map(|path| imports(path)).collect(),
            _ => vec![None],
        };
        let is_any_unread = each.contains(&None);
        let imports = HashSet::from_iter(each.into_iter().flatten().flatten());
        let is_cuda = |name: &String| name.trim_start_matches('_').starts_with("cuda");
        Self {
            may_use_cuda: is_any_unread || imports.iter().any(is_cuda),
            imports,
        }
    }
}

/// An object's undefined symbols. `None` if it is unreadable, or `-flto` hides them.
fn imports(object: &Path) -> Option<Vec<String>> {
    let cache = ReadCache::new(File::open(object).ok()?);
    let elf = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
    let undefined = elf.symbols().filter(ObjectSymbol::is_undefined);
    let names = undefined.map(|symbol| Some(symbol.name().ok()?.to_owned()));
    let is_lto = elf.sections().any(|section| {
        section
            .name()
            .is_ok_and(|name| name.starts_with(".gnu.lto_"))
    });
    if is_lto { None } else { names.collect() }
}
