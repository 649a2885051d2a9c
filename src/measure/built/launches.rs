//! Gives the kernels of each file their launches, from all the host code that the run found.
//!
//! Objects and what was linked from them hold the same code, so each kind is put together by itself.
//! A kernel that both have gets the launches of both.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectKind, ObjectSection, ReadCache};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use crate::measure::binary::{Container, Cubin};
use crate::measure::join::Binary;
use crate::measure::launches::{self, HostCode, KernelLaunches, Resolved};
use crate::model::{BlockOrigin, Extent, Function, Launch, Launches};
use crate::target;

/// Most of a file is in these, and the reader does not look at them.
const SKIPPED_SECTIONS: [&str; 4] = [".nv_fatbin", "__nv_relfatbin", ".debug_", ".rela.debug_"];
/// What device code calls to launch a kernel.
const DEVICE_LAUNCHES: [&str; 3] = [
    "cudaLaunchDevice",
    "__cudaCDP2LaunchDevice",
    "__cudaCDP1LaunchDevice",
];

/// An object or a linked file. An archive is one for each member.
struct Piece {
    hash: u128,
    is_linked: bool,
    code: HostCode,
}

fn pieces(path: &Path) -> Vec<Piece> {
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

/// `None` for a file with no host code.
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

/// The pieces of one kind, put together.
struct Whole {
    resolved: Resolved,
    places: HashMap<u128, usize>,
}

impl Whole {
    /// An archive's member is often on disk by itself too.
    fn of<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Self {
        let (mut places, mut codes) = (HashMap::new(), Vec::new());
        for piece in pieces {
            places.entry(piece.hash).or_insert_with(|| {
                codes.push(piece.code.clone());
                codes.len() - 1
            });
        }
        Self {
            resolved: launches::resolve(&codes),
            places,
        }
    }

    fn find(&self, piece: &Piece, symbol: &str) -> Option<&KernelLaunches> {
        self.resolved.of(*self.places.get(&piece.hash)?, symbol)
    }
}

/// `others` are the host files with no GPU code. `extent` is how much of the build they all are.
pub fn add(files: &mut [Binary], others: &[PathBuf], extent: Extent) {
    let is_registered = |cubin: &Cubin| !cubin.kernels.is_empty() && !cubin.is_offloaded;
    let is_host = |file: &Binary| file.contents.kind.has_host_code();
    if !files.iter().any(|file| {
        is_host(file)
            && file
                .contents
                .cubins
                .iter()
                .any(|cubin| is_registered(cubin))
    }) {
        return;
    }
    let of_file = |file: &Binary| {
        file.path
            .as_deref()
            .filter(|_| is_host(file))
            .map(pieces)
            .unwrap_or_default()
    };
    let own: Vec<Vec<Piece>> = files.par_iter().map(of_file).collect();
    let others: Vec<Piece> = others.par_iter().flat_map(|path| pieces(path)).collect();

    // A linked file that only holds what objects do takes nothing away, though it is stripped.
    let unlinked = files
        .iter()
        .filter(|file| file.contents.kind != Container::Program);
    let in_objects: HashSet<u128> = unlinked
        .flat_map(|file| &file.contents.cubins)
        .map(|cubin| cubin.hash)
        .collect();
    let has_own_code = |file: &Binary| {
        file.contents
            .cubins
            .iter()
            .any(|cubin| !in_objects.contains(&cubin.hash))
    };
    let standing_alone = files
        .iter()
        .zip(&own)
        .filter(|(file, _)| has_own_code(file))
        .flat_map(|(_, pieces)| pieces);
    let all = || own.iter().flatten().chain(&others);
    let objects = Whole::of(all().filter(|piece| !piece.is_linked));
    let linked = Whole::of(
        all()
            .filter(|piece| piece.is_linked && piece.code.is_readable())
            .chain(standing_alone.clone()),
    );
    let may_opt_in =
        objects.resolved.may_opt_in() || Whole::of(standing_alone).resolved.may_opt_in();

    let mut needs = files
        .iter()
        .flat_map(|file| &file.contents.cubins)
        .flat_map(|cubin| &cubin.needs);
    let launches_on_device = needs.any(|symbol| {
        DEVICE_LAUNCHES
            .iter()
            .any(|start| symbol.starts_with(start))
    });
    let lacks_opt_in = extent == Extent::All && !may_opt_in;
    let extent = if launches_on_device {
        Extent::Some
    } else {
        extent
    };
    for (file, pieces) in files.iter_mut().zip(&own) {
        for cubin in file
            .contents
            .cubins
            .iter()
            .filter(|cubin| is_registered(cubin))
        {
            for (index, kernel) in cubin.kernels.iter().enumerate() {
                let symbol = kernel.symbol.as_deref().unwrap_or_default();
                let whole = |piece: &Piece| if piece.is_linked { &linked } else { &objects };
                let mut found = pieces
                    .iter()
                    .filter_map(|piece| whole(piece).find(piece, symbol));
                // Of an archive's namesakes, it is not known which is this one.
                let sole = found.next().filter(|first| {
                    found.all(|other| {
                        shapes(other).eq(shapes(first)) && other.complete == first.complete
                    })
                });
                let launches = sole.map(|found| convert(found, kernel, extent, lacks_opt_in));
                file.launches
                    .extend(launches.map(|launches| ((cubin.hash, index), launches)));
            }
        }
    }
}

fn shapes(kernel: &KernelLaunches) -> impl Iterator<Item = (Option<u32>, Option<u32>)> {
    kernel
        .launches
        .iter()
        .map(|launch| (launch.threads, launch.dynamic_shared))
}

fn convert(
    found: &KernelLaunches,
    kernel: &Function,
    extent: Extent,
    lacks_opt_in: bool,
) -> Launches {
    let most = kernel
        .arch
        .as_deref()
        .and_then(target::find)
        .map(|target| target.max_shared_without_opt_in());
    let known = found.launches.iter().filter_map(|launch| {
        let needed = launch
            .dynamic_shared
            .map(|bytes| bytes.saturating_add(kernel.figures.shared.unwrap_or(0)));
        Some(Launch {
            lacks_opt_in: lacks_opt_in
                && needed.zip(most).is_some_and(|(needed, most)| needed > most),
            caller: Some(launch.caller.as_str().into()),
            ..Launch::new(
                launch.threads.filter(|threads| *threads > 0)?,
                launch.dynamic_shared,
                BlockOrigin::HostCode,
            )
        })
    });
    Launches::new(
        known.collect(),
        if found.complete { extent } else { Extent::Some },
    )
}

/// Whether one of these objects, which the run does not cover, may launch a kernel.
pub fn may_launch(objects: &[PathBuf]) -> bool {
    const MOST_READ: usize = 64;
    let uses_cuda = |path: &PathBuf| {
        std::fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, b"cuda").is_some())
    };
    objects.len() > MOST_READ || objects.iter().any(uses_cuda)
}
