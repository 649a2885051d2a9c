//! Gives the kernels of each file their launches, from all the host code that the run found.
//!
//! Objects and what was linked from them hold the same code, so each kind is put together by itself.
//! A kernel that both have gets the launches of both.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use rayon::prelude::*;

use super::host_code::{Older, Piece, pieces};
use crate::gpu::{self, names};
use crate::measure::join::Binary;
use crate::model::{AnySize, Asker, BlockOrigin, Extent, Function, Launch, Launches, Text};
use crate::read::binary::{Container, Cubin};
use crate::read::launches::{self, KernelLaunches, Resolved};

/// What device code calls to launch a kernel.
const DEVICE_LAUNCHES: [&str; 3] = [
    "cudaLaunchDevice",
    "__cudaCDP2LaunchDevice",
    "__cudaCDP1LaunchDevice",
];

/// The pieces of one kind, put together.
struct Whole {
    resolved: Resolved,
    places: HashMap<u128, usize>,
}

impl Whole {
    /// An archive's member is often on disk by itself too.
    fn of<'a>(pieces: impl Iterator<Item = &'a Piece>, has_archive: bool) -> Self {
        let (mut places, mut codes) = (HashMap::new(), Vec::new());
        for piece in pieces {
            places.entry(piece.hash).or_insert_with(|| {
                codes.push(piece.code.clone());
                codes.len() - 1
            });
        }
        Self {
            resolved: launches::resolve(&codes, has_archive),
            places,
        }
    }

    fn find(&self, piece: &Piece, symbol: &str) -> Option<&KernelLaunches> {
        self.resolved.of(*self.places.get(&piece.hash)?, symbol)
    }
}

/// The host code that is in none of the files with GPU code.
pub struct Surroundings<'a> {
    pub host_only: &'a [PathBuf],
    /// Objects that the run does not cover.
    pub older: &'a [PathBuf],
    /// The run is known to be part of the build.
    pub is_part: bool,
    /// The build has other files, which can launch only a kernel whose address they are given.
    pub has_untouched: bool,
    /// The build compiled host code that is gone.
    pub has_unread: bool,
}

/// Returns the symbols that are launched and that no file defines.
pub fn add(files: &mut [Binary], around: &Surroundings) -> BTreeSet<Text> {
    let is_host = |file: &&Binary| file.contents.kind.has_host_code();
    if files
        .iter()
        .filter(is_host)
        .flat_map(registered)
        .next()
        .is_none()
        && !around.has_untouched
    {
        return BTreeSet::new();
    }
    let of_file = |file: &Binary| {
        let path = file.path.as_deref().filter(|_| is_host(&file));
        path.map(pieces).unwrap_or_default()
    };
    let own: Vec<Vec<Piece>> = files.par_iter().map(of_file).collect();
    let others: Vec<Piece> = around
        .host_only
        .par_iter()
        .flat_map(|path| pieces(path))
        .collect();
    let build = Build::new(files, &own, &others, around);
    for (file, pieces) in files.iter_mut().zip(&own) {
        file.launches = build.launches(file, pieces);
    }
    let imports = [build.objects, build.linked].map(|whole| whole.resolved.launched_imports);
    imports.into_iter().flatten().map(Text::from).collect()
}

/// The cubins whose kernels the host code registers with CUDA or HIP.
fn registered(file: &Binary) -> impl Iterator<Item = &Cubin> {
    let cubins = file.cubins();
    cubins.filter(|cubin| !cubin.kernels.is_empty() && !cubin.is_offloaded)
}

struct Build {
    objects: Whole,
    linked: Whole,
    older: Older,
    /// The extent to give a kernel's launches when the host code shows no others.
    extent: Extent,
    is_part: bool,
    has_unread: bool,
    has_untouched: bool,
}

impl Build {
    fn new(files: &[Binary], own: &[Vec<Piece>], others: &[Piece], around: &Surroundings) -> Self {
        // A stripped program makes the launches incomplete only if it has cubins that no object or archive holds.
        let unlinked = files
            .iter()
            .filter(|file| file.contents.kind != Container::Program);
        let in_objects: HashSet<u128> = unlinked.flat_map(Binary::hashes).collect();
        let has_own_code =
            |file: &Binary| file.cubins().any(|cubin| !in_objects.contains(&cubin.hash));
        let standing_alone = files
            .iter()
            .zip(own)
            .filter(|(file, _)| has_own_code(file))
            .flat_map(|(_, pieces)| pieces);
        let all = || own.iter().flatten().chain(others);
        let objects = Whole::of(
            all().filter(|piece| !piece.is_linked),
            files
                .iter()
                .any(|file| file.contents.kind == Container::Archive),
        );
        let readable = all().filter(|piece| piece.is_linked && piece.code.is_readable());
        let linked = Whole::of(readable.chain(standing_alone), false);

        let older = Older::read(around.older);
        let is_part = around.is_part || older.may_use_cuda;
        let is_launch = |symbol: &str| {
            DEVICE_LAUNCHES
                .iter()
                .any(|start| symbol.starts_with(start))
        };
        let mut needs = files
            .iter()
            .flat_map(Binary::cubins)
            .flat_map(|cubin| &cubin.needs);
        Self {
            extent: match needs.any(|symbol| is_launch(symbol)) {
                true => Extent::Some,
                false if is_part => Extent::Part,
                false => Extent::All,
            },
            is_part,
            has_unread: around.has_unread,
            has_untouched: around.has_untouched,
            objects,
            linked,
            older,
        }
    }

    /// By each cubin's hash and a kernel's place in it.
    fn launches(&self, file: &Binary, pieces: &[Piece]) -> HashMap<(u128, usize), Launches> {
        let bounds: HashSet<_> = registered(file)
            .flat_map(|cubin| &cubin.kernels)
            .filter_map(|kernel| kernel.symbol.as_deref().zip(kernel.figures.launch_bound))
            .collect();
        let mut all = HashMap::new();
        for cubin in registered(file) {
            for (index, kernel) in cubin.kernels.iter().enumerate() {
                let symbol = kernel.symbol.as_deref().unwrap_or_default();
                let Some(found) = self.find(pieces, symbol) else {
                    continue;
                };
                let is_open = self.has_unread && (found.escapes || found.is_exported);
                let lacks_opt_in = |bytes: u32| {
                    let most = kernel
                        .arch
                        .as_deref()
                        .and_then(gpu::find)
                        .map_or(u32::MAX, |target| target.max_shared_without_opt_in());
                    !self.is_part
                        && !is_open
                        && bytes > found.opt_in.most
                        && bytes.saturating_add(kernel.figures.shared.unwrap_or(0)) > most
                };
                let mut known = known(found, kernel, lacks_opt_in);
                narrow_to_arch(&mut known, kernel, |threads| {
                    bounds.contains(&(symbol, threads))
                });
                // The launch of a kernel with `__block_size__` says 1, whatever its block is.
                let is_stand_in = |launch: &mut Launch| {
                    launch.threads == 1 && kernel.figures.launch_bound > Some(1)
                };
                let stand_ins = known.extract_if(.., is_stand_in).count();
                let has_no_others = !(found.escapes && self.has_untouched
                    || is_open
                    || stand_ins > 0
                    || self.older.imports.contains(symbol));
                let are_all = found.complete && has_no_others;
                let extent = if are_all { self.extent } else { Extent::Some };
                let mut launches = Launches::new(known, extent);
                let bytes = found
                    .launches
                    .iter()
                    .filter(|launch| {
                        launch.threads.is_none() && !is_for_larger_gpu(launch, found, kernel)
                    })
                    .filter_map(|launch| launch.dynamic_shared)
                    .max();
                launches.any_size = bytes.map(|bytes| AnySize {
                    dynamic_shared: bytes,
                    lacks_opt_in: lacks_opt_in(bytes),
                });
                launches.is_cooperative = found.is_cooperative;
                (launches.opt_in, launches.is_of_part) = (found.opt_in.seen, self.is_part);
                let is_linked = pieces.iter().any(|piece| piece.is_linked);
                launches.needs_link = is_linked && self.needs_link(symbol, found);
                launches.asker = match found.opt_in.seen > found.own_opt_in {
                    _ if is_linked => Asker::Linked,
                    true => Asker::Elsewhere,
                    false => Asker::Own,
                };
                launches.has_all_bytes = found.has_all_bytes && has_no_others;
                all.insert((cubin.hash, index), launches);
            }
        }
        all
    }

    /// Whether a linked file's kernel has a size that its object does not show. With no object, any open launcher may pass one on.
    fn needs_link(&self, symbol: &str, linked: &KernelLaunches) -> bool {
        let sized = |all: &KernelLaunches| {
            HashSet::<_>::from_iter(
                all.launches
                    .iter()
                    .filter_map(|launch| Some((launch.threads?, launch.caller.clone()))),
            )
        };
        let is_open = |all: &KernelLaunches| !all.complete;
        (is_open(linked) || self.objects.resolved.named(symbol).any(is_open)) && {
            let own = HashSet::from_iter(self.objects.resolved.named(symbol).flat_map(sized));
            !sized(linked).is_subset(&own)
        }
    }

    fn find(&self, pieces: &[Piece], symbol: &str) -> Option<&KernelLaunches> {
        let whole = |piece: &Piece| {
            if piece.is_linked {
                &self.linked
            } else {
                &self.objects
            }
        };
        let mut found = pieces
            .iter()
            .filter_map(|piece| whole(piece).find(piece, symbol));
        // Several members of an archive may have a kernel of this name. The launches count only if all agree.
        found.next().filter(|first| {
            found.all(|other| shapes(other).eq(shapes(first)) && other.complete == first.complete)
        })
    }
}

fn known(
    found: &KernelLaunches,
    kernel: &Function,
    lacks_opt_in: impl Fn(u32) -> bool,
) -> Vec<Launch> {
    let known = found.launches.iter().filter_map(|launch| {
        Some(Launch {
            lacks_opt_in: launch.dynamic_shared.is_some_and(&lacks_opt_in),
            one_of_several: launch.one_of_several,
            for_other_arch: is_for_larger_gpu(launch, found, kernel),
            caller: Some(launch.caller.as_str().into()),
            ..Launch::new(
                launch.threads?,
                launch.dynamic_shared,
                BlockOrigin::HostCode,
            )
        })
    });
    known.collect()
}

/// Whether it needs more shared memory than this architecture has, in code that asks what the GPU has and can do with less.
fn is_for_larger_gpu(launch: &launches::Launch, found: &KernelLaunches, kernel: &Function) -> bool {
    let target = kernel.arch.as_deref().and_then(gpu::find);
    let most = target.map(|target| {
        target
            .max_shared_per_block()
            .saturating_sub(kernel.figures.shared.unwrap_or(0))
    });
    launch.asks_device
        && launch.dynamic_shared > most
        && found
            .launches
            .iter()
            .any(|other| other.dynamic_shared <= most)
}

fn shapes(kernel: &KernelLaunches) -> impl Iterator<Item = (Option<u32>, Option<u32>)> {
    kernel
        .launches
        .iter()
        .map(|launch| (launch.threads, launch.dynamic_shared))
}

/// One host code serves every architecture, and may have a launch for each. `is_a_bound` says whether
/// the kernel has that bound on any of them.
fn narrow_to_arch(known: &mut Vec<Launch>, kernel: &Function, is_a_bound: impl Fn(u32) -> bool) {
    if known
        .windows(2)
        .all(|pair| pair[0].shape() == pair[1].shape())
    {
        return;
    }
    let (symbol, bound) = (kernel.symbol.as_deref(), kernel.figures.launch_bound);
    // CUB has a launch for each of its tunings, and bounds a kernel by the one that it was compiled for.
    let is_library = symbol.is_some_and(|s| names::is_library(&names::stable(s), symbol));
    known.retain(|launch| !is_library || bound.is_none_or(|bound| launch.threads == bound));
    for launch in known {
        launch.for_other_arch |=
            is_library || Some(launch.threads) != bound && is_a_bound(launch.threads);
    }
}
