//! What a build that regguard did not see has left in a folder, which must not stand in for the code of this one.
//!
//! | Left behind | Known by |
//! |---|---|
//! | The object of a moved or deleted source | A newer library has its kernels from other objects |
//! | A program's old copy of an object | A newer object of that source has the same kernels |
//! | A device link | One of its functions was compiled again since |
//!
//! Those are dropped. What only looks so is reported, and `compare/coverage` decides if it matters.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use super::file::{Binary, Source};
use super::linking::is_behind;
use super::problems;
use super::shared_cubin::SharedCubin;
use crate::gpu::names;
use crate::model::{Diagnostic, Function, Text};
use crate::read::binary::Container;

pub fn remove(cubins: &mut Vec<SharedCubin>, binaries: &[Binary]) -> Vec<Diagnostic> {
    let links = outdated_links(cubins);
    let mut dropped = Vec::from_iter(links.iter().map(|file| &*file.label));
    for shared in cubins.iter_mut() {
        shared
            .files
            .retain(|file| !links.iter().any(|link| std::ptr::eq(*link, *file)));
    }
    cubins.retain(|shared| !shared.files.is_empty());

    let stale: HashSet<u128> = leftover_objects(cubins)
        .chain(old_copies(cubins))
        .map(|shared| shared.cubin.hash)
        .collect();
    dropped.extend(
        cubins
            .extract_if(.., |shared| stale.contains(&shared.cubin.hash))
            .map(|shared| shared.label()),
    );

    // Objects that were compiled out of the tree lack their sources too, but then so do all.
    let has_sources = binaries
        .iter()
        .flat_map(|file| &file.sources)
        .any(|(_, state)| *state != Source::NotFound);
    let objects = Objects::of(cubins);
    let suspects = cubins.iter().filter(|shared| {
        let origin = shared.origin();
        // An archive may be someone else's, unless it has code of the tree too.
        let is_orphan = has_sources
            && origin.has_source(Source::NotFound)
            && match origin.contents.kind {
                Container::Object => !origin.fresh,
                Container::Archive => origin.has_source(Source::Unchanged) && !shared.is_covered(),
                _ => false,
            };
        shared.has_kernels() && (is_orphan || objects.replacing(shared).next().is_some())
    });
    // A program's source that has an object of its own is that object's concern.
    let is_edited = |file: &&Binary| {
        let mut edited = file
            .sources
            .iter()
            .filter(|(_, state)| *state == Source::Edited);
        file.in_build_folder
            && edited.any(|(stem, _)| file.is_object() || !objects.by_source.contains_key(&**stem))
    };
    let not_rebuilt = cubins
        .iter()
        .filter(|shared| shared.has_kernels())
        .filter(|shared| {
            let mut origins = shared
                .files
                .iter()
                .filter(|file| file.is_object() == shared.origin().is_object());
            origins.all(is_edited)
        });
    [
        problems::stale(dropped),
        problems::maybe_stale(suspects.map(SharedCubin::label)),
        problems::not_rebuilt(not_rebuilt.map(SharedCubin::label)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn is_object(kind: Container) -> bool {
    kind == Container::Object
}

/// The files that hold a device link of code that has since been compiled again.
fn outdated_links<'a>(cubins: &[SharedCubin<'a>]) -> Vec<&'a Binary> {
    let mut by_module: HashMap<&str, Vec<&SharedCubin>> = HashMap::new();
    let mut by_export: HashMap<&Text, Vec<&SharedCubin>> = HashMap::new();
    for shared in cubins.iter().filter(|shared| shared.is_relocatable()) {
        let modules = shared.origin().contents.modules.iter();
        modules.for_each(|module| by_module.entry(module).or_default().push(shared));
        shared
            .cubin
            .exports
            .iter()
            .for_each(|symbol| by_export.entry(symbol).or_default().push(shared));
    }
    let is_outdated = |link: &&SharedCubin| {
        let modules = Vec::from_iter(link.files.iter().flat_map(|file| &file.contents.modules));
        let taken = modules
            .iter()
            .filter_map(|module| by_module.get(&***module));
        // A stripped program does not say what it took, so there a function's name must do.
        let named = link
            .cubin
            .code
            .iter()
            .filter(|_| modules.is_empty())
            .filter_map(|(symbol, _)| by_export.get(symbol));
        taken.chain(named).any(|compiles| {
            let compiles = compiles
                .iter()
                .filter(|shared| shared.serves(&link.cubin.arch));
            let of_kind = |kind| {
                compiles
                    .clone()
                    .filter(move |shared| shared.origin().contents.kind == kind)
            };
            // One source may have several objects, each for a program of its own.
            match of_kind(Container::Object).next() {
                Some(_) => of_kind(Container::Object).all(|shared| is_behind(link, shared)),
                None => of_kind(Container::Archive).any(|shared| is_behind(link, shared)),
            }
        })
    };
    let links = cubins
        .iter()
        .filter(|shared| shared.may_be_link())
        .filter(is_outdated);
    links.flat_map(|link| link.files.iter().copied()).collect()
}

fn leftover_objects<'u, 'a>(
    cubins: &'u [SharedCubin<'a>],
) -> impl Iterator<Item = &'u SharedCubin<'a>> {
    // When each kernel last went from an object into a library.
    let mut linked: HashMap<_, SystemTime> = HashMap::new();
    for shared in cubins {
        let Some(time) = shared
            .written(is_object)
            .and(shared.written(Container::is_bundle))
        else {
            continue;
        };
        for (_, kernel) in shared.kernels() {
            let newest = linked.entry((&kernel.symbol, &kernel.arch)).or_insert(time);
            *newest = time.max(*newest);
        }
    }
    cubins.iter().filter(move |shared| {
        let written = shared.written(is_object);
        let is_loose = written.is_some()
            && !shared.is_fresh()
            && shared.written(Container::is_bundle).is_none();
        let is_replaced = |(_, kernel): (_, &Function)| {
            linked.get(&(&kernel.symbol, &kernel.arch)).copied() > written
        };
        // An object that is up to date with its source may be a second build of it, with other flags.
        is_loose
            && !shared.is_covered()
            && shared.has_kernels()
            && !shared.origin().has_source(Source::Unchanged)
            && shared.kernels().all(is_replaced)
    })
}

fn old_copies<'u, 'a>(cubins: &'u [SharedCubin<'a>]) -> impl Iterator<Item = &'u SharedCubin<'a>> {
    let objects = Objects::of(cubins);
    cubins.iter().filter(move |old| {
        objects.replacing(old).any(|new| {
            let counts: HashMap<_, _> = new
                .kernels()
                .map(|(_, kernel)| (&kernel.symbol, kernel.figures.registers))
                .collect();
            let is_edited = old.files.iter().all(|file| file.has_source(Source::Edited));
            // Otherwise the program may be a build of its own, of the same source with other flags.
            let waits_for_link = new.is_fresh() && new.written(Container::is_bundle).is_none();
            old.kernels().all(|(_, kernel)| {
                let count = counts.get(&kernel.symbol);
                count.is_some_and(|count| {
                    is_edited || (waits_for_link && *count >= kernel.figures.registers)
                })
            })
        })
    })
}

/// The cubins that objects hold.
struct Objects<'u, 'a> {
    by_source: HashMap<&'a str, Vec<&'u SharedCubin<'a>>>,
    by_kernel: HashMap<&'a Option<Text>, Vec<&'u SharedCubin<'a>>>,
}

impl<'u, 'a> Objects<'u, 'a> {
    fn of(cubins: &'u [SharedCubin<'a>]) -> Self {
        let mut objects = Self {
            by_source: HashMap::new(),
            by_kernel: HashMap::new(),
        };
        for shared in cubins.iter().filter(|shared| shared.origin().is_object()) {
            for stem in &shared.origin().contents.sources {
                objects.by_source.entry(stem).or_default().push(shared);
            }
            for (_, kernel) in shared.kernels() {
                objects
                    .by_kernel
                    .entry(&kernel.symbol)
                    .or_default()
                    .push(shared);
            }
        }
        objects
    }

    /// For a cubin that only libraries and programs hold: the newer objects that those have yet to
    /// be linked with. A stripped program names no sources, so there a shared kernel must do.
    fn replacing(&self, old: &'u SharedCubin<'a>) -> impl Iterator<Item = &'u SharedCubin<'a>> {
        let is_bundled = old.has_kernels()
            && (!old.is_covered() || old.reports.is_empty())
            && old
                .files
                .iter()
                .all(|file| file.contents.kind.is_bundle() && !file.fresh);
        let sources = old
            .files
            .iter()
            .filter(move |_| is_bundled)
            .flat_map(|file| &file.contents.sources);
        let is_stripped = is_bundled && old.origin().contents.sources.is_empty();
        let is_own = |symbol: &&Option<Text>| {
            !symbol
                .as_deref()
                .is_some_and(|symbol| names::is_library(&names::stable(symbol), Some(symbol)))
        };
        let kernels = old
            .kernels()
            .filter(move |_| is_stripped)
            .map(|(_, kernel)| &kernel.symbol)
            .filter(is_own);
        let related = sources
            .filter_map(|stem| self.by_source.get(&**stem))
            .chain(kernels.filter_map(|symbol| self.by_kernel.get(symbol)));
        related.flatten().copied().filter(move |new| {
            new.cubin.arch == old.cubin.arch
                && new.written(is_object) > old.written(|_| true)
                && !old.files.iter().any(|file| new.is_in(file))
        })
    }
}
