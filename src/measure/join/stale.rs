//! What an earlier build left in a folder, which must not stand in for the code of this one.
//!
//! | Left behind | Known by |
//! |---|---|
//! | The object of a moved or deleted source | A newer library has its kernels from other objects, or has its neighbours while its source is gone |
//! | A program's old copy of an object | A newer object of that source has the same kernels |
//! | A device link | One of its functions was compiled again since |
//!
//! Those are dropped. What only looks so is reported, and `compare/coverage` decides if it matters.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::SystemTime;

use super::linking::is_behind;
use super::unit::Unit;
use super::{Binary, Source, problems};
use crate::measure::binary::Container;
use crate::model::{Diagnostic, Text};
use crate::target::names;

pub fn remove(units: &mut Vec<Unit>, binaries: &[Binary]) -> Vec<Diagnostic> {
    let links = outdated_links(units);
    let mut dropped = Vec::from_iter(links.iter().map(|file| &*file.label));
    for unit in units.iter_mut() {
        unit.files
            .retain(|file| !links.iter().any(|link| std::ptr::eq(*link, *file)));
    }
    units.retain(|unit| !unit.files.is_empty());

    let stale: HashSet<u128> = leftover_objects(units)
        .chain(old_copies(units))
        .map(|unit| unit.cubin.hash)
        .collect();
    dropped.extend(
        units
            .extract_if(.., |unit| stale.contains(&unit.cubin.hash))
            .map(|unit| unit.label()),
    );

    // Objects that were compiled out of the tree lack their sources too, but then so do all.
    let has_sources = binaries
        .iter()
        .flat_map(|file| &file.sources)
        .any(|(_, state)| *state != Source::NotFound);
    let objects = Objects::of(units);
    let old = || {
        units
            .iter()
            .filter(|unit| unit.has_kernels() && !unit.is_fresh())
    };
    let suspects = old().filter(|unit| match unit.origin().is_object() {
        true => has_sources && unit.origin().has_source(Source::NotFound),
        false => objects.replacing(unit).next().is_some(),
    });
    // A program's source that has an object of its own is that object's concern.
    let is_edited = |file: &&Binary| {
        let mut edited = file
            .sources
            .iter()
            .filter(|(_, state)| *state == Source::Edited);
        edited.any(|(stem, _)| file.is_object() || !objects.by_source.contains_key(&**stem))
    };
    let not_rebuilt = units
        .iter()
        .filter(|unit| unit.has_kernels())
        .filter(|unit| {
            let mut origins = unit
                .files
                .iter()
                .filter(|file| file.is_object() == unit.origin().is_object());
            origins.all(is_edited)
        });
    [
        problems::stale(dropped),
        problems::maybe_stale(suspects.map(Unit::label)),
        problems::not_rebuilt(not_rebuilt.map(Unit::label)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

impl Binary {
    fn has_source(&self, wanted: Source) -> bool {
        self.sources.iter().any(|(_, state)| *state == wanted)
    }
}

fn is_object(kind: Container) -> bool {
    kind == Container::Object
}

/// The files that hold a device link of code that has since been compiled again.
fn outdated_links<'a>(units: &[Unit<'a>]) -> Vec<&'a Binary> {
    let mut definers: HashMap<(&Text, &Text), Vec<&Unit>> = HashMap::new();
    for unit in units {
        for symbol in &unit.cubin.exports {
            definers
                .entry((symbol, &unit.cubin.arch))
                .or_default()
                .push(unit);
        }
    }
    let links = Vec::from_iter(
        units
            .iter()
            .filter(|unit| unit.may_be_link() && !definers.is_empty()),
    );
    let is_outdated = |link: &&&Unit| {
        link.cubin.code.iter().any(|(symbol, _)| {
            let definers = definers
                .get(&(symbol, &link.cubin.arch))
                .map_or(&[][..], Vec::as_slice);
            // Another program may have a function of this name, and a link of its own for it.
            let is_for_another = |source: &Unit| {
                let has_it =
                    |other: &&Unit| other.cubin.code.iter().any(|(name, _)| name == symbol);
                links.iter().any(|other| {
                    other.cubin.arch == link.cubin.arch
                        && has_it(other)
                        && !is_behind(other, source)
                })
            };
            let held = definers
                .iter()
                .find(|unit| link.files.iter().any(|file| unit.is_in(file)));
            let is_replaced = |source: &&Unit| match held {
                // The copy that the program was linked from is no longer in any object.
                Some(held) => {
                    !held.origin().is_object()
                        && (is_same_source(link, source) || !is_for_another(source))
                }
                None => !is_for_another(source),
            };
            definers
                .iter()
                .any(|source| is_behind(link, source) && is_replaced(source))
        })
    };
    links
        .iter()
        .filter(is_outdated)
        .flat_map(|link| link.files.iter().copied())
        .collect()
}

/// Whether a program was linked from some compile of this object's source.
fn is_same_source(bundled: &Unit, object: &Unit) -> bool {
    let mut sources = bundled.files.iter().flat_map(|file| &file.contents.sources);
    object.origin().is_object()
        && sources.any(|stem| object.origin().contents.sources.contains(stem))
}

fn leftover_objects<'u, 'a>(units: &'u [Unit<'a>]) -> impl Iterator<Item = &'u Unit<'a>> {
    let folder = |unit: &Unit<'a>| Path::new(unit.label()).parent();
    // When each kernel, and anything from each folder of objects, last went into a library.
    let mut kernels = HashMap::new();
    let mut folders: HashMap<_, SystemTime> = HashMap::new();
    for unit in units {
        let Some(time) = unit
            .written(is_object)
            .and(unit.written(Container::is_bundle))
        else {
            continue;
        };
        let note = |newest: &mut SystemTime| *newest = time.max(*newest);
        unit.kernels().for_each(|(_, kernel)| {
            note(
                kernels
                    .entry((&kernel.symbol, &kernel.arch))
                    .or_insert(time),
            )
        });
        if !unit.origin().has_source(Source::NotFound) {
            note(folders.entry(folder(unit)).or_insert(time));
        }
    }
    units.iter().filter(move |unit| {
        let written = unit.written(is_object);
        let is_replaced = unit
            .kernels()
            .all(|(_, kernel)| kernels.get(&(&kernel.symbol, &kernel.arch)).copied() > written);
        let is_left_out = unit.origin().has_source(Source::NotFound)
            && folders.get(&folder(unit)).copied() > written;
        let is_loose =
            written.is_some() && !unit.is_fresh() && unit.written(Container::is_bundle).is_none();
        is_loose && (is_left_out || (is_replaced && unit.has_kernels()))
    })
}

fn old_copies<'u, 'a>(units: &'u [Unit<'a>]) -> impl Iterator<Item = &'u Unit<'a>> {
    let objects = Objects::of(units);
    units.iter().filter(move |old| {
        objects.replacing(old).any(|new| {
            let symbols: HashSet<_> = new.kernels().map(|(_, kernel)| &kernel.symbol).collect();
            // Otherwise the program may be a build of its own, of the same source with other flags.
            let is_due = new.written(Container::is_bundle).is_none()
                || old.files.iter().all(|file| file.has_source(Source::Edited));
            is_due
                && old
                    .kernels()
                    .all(|(_, kernel)| symbols.contains(&kernel.symbol))
        })
    })
}

/// The cubins that objects hold.
struct Objects<'u, 'a> {
    by_source: HashMap<&'a str, Vec<&'u Unit<'a>>>,
    by_kernel: HashMap<&'a Option<Text>, Vec<&'u Unit<'a>>>,
}

impl<'u, 'a> Objects<'u, 'a> {
    fn of(units: &'u [Unit<'a>]) -> Self {
        let mut objects = Self {
            by_source: HashMap::new(),
            by_kernel: HashMap::new(),
        };
        for unit in units.iter().filter(|unit| unit.origin().is_object()) {
            for stem in &unit.origin().contents.sources {
                objects.by_source.entry(stem).or_default().push(unit);
            }
            for (_, kernel) in unit.kernels() {
                objects
                    .by_kernel
                    .entry(&kernel.symbol)
                    .or_default()
                    .push(unit);
            }
        }
        objects
    }

    /// For a cubin that only libraries and programs hold: the newer objects that those have yet to
    /// be linked with. A stripped program names no sources, so there a shared kernel must do.
    fn replacing(&self, old: &'u Unit<'a>) -> impl Iterator<Item = &'u Unit<'a>> {
        let is_bundled = old.has_kernels()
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
