//! Naming all the rows of one build together.
//!
//! A name depends on its neighbours twice: overloads keep their parameters, and regions are
//! numbered by their order.

use std::sync::{Arc, LazyLock};

use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::region::{self, Region};
use super::{Detail, Specialisation, corrected, cxx, is_mangled, library, routine_name};
use crate::model::{
    Code, Compiler, Diagnostic, Function, Measurement, Text, Toolchain, UNNAMED, sort_and_merge,
};

/// A symbol this short cannot nest deeply enough to need a thread's large stack.
const SHALLOW_BYTES: usize = 128;
const FEW_SYMBOLS: usize = 1000;

/// With room for the demangler to reach its recursion limit in an unoptimised build.
static DEMANGLERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(8);
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(64 << 20)
        .build()
        .ok()
});

/// Runs `work`, which demangles this symbol, on a stack that is large enough.
pub(super) fn with_room<T: Send>(symbol: &str, work: impl FnOnce() -> T + Send) -> T {
    let is_deep = symbol.len() >= SHALLOW_BYTES;
    match is_deep.then(|| DEMANGLERS.as_ref()).flatten() {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// Names every row that has a symbol, records library versions, sorts, and merges equal rows.
pub fn assign(measurement: &mut Measurement) {
    for rows in [&mut measurement.kernels, &mut measurement.functions] {
        set_producers(rows, &measurement.toolchain);
        name_rows(rows);
        // This moves each row once, and leaves `sort_and_merge` only the namesakes to sort.
        rows.sort_by_cached_key(|row| row.name.clone());
        sort_and_merge(rows);
    }
    let symbols = measurement
        .kernels
        .iter()
        .filter_map(|kernel| kernel.symbol.as_deref());
    for (name, version) in symbols.flat_map(library::versions) {
        let known = measurement.libraries.entry(name.to_owned()).or_default();
        *known = version.max(*known);
    }

    measurement
        .diagnostics
        .extend(still_mangled(&measurement.kernels));
}

/// Fills in each unknown compiler, from the toolchain or from the symbol's spelling.
fn set_producers(rows: &mut [Function], toolchain: &Toolchain) {
    let only = toolchain.of_one_family().cloned().map(Arc::new);
    // Any cubin names the toolkit of its ptxas as `nvcc`, whichever compiler ran that.
    let is_sure = only.as_ref().is_some_and(|only| &*only.family != "nvcc");
    for row in rows.iter_mut().filter(|row| row.producer.is_none()) {
        let spelled = row
            .symbol
            .as_deref()
            .filter(|_| !is_sure)
            .and_then(super::producer);
        row.producer = spelled
            .map(|family| Arc::new(Compiler::new(family, "")))
            .or(only.clone());
    }
}

fn name_rows(rows: &mut [Function]) {
    // The rows of one symbol share the name that the first of them gets.
    let mut index: HashMap<&str, usize> = HashMap::with_capacity(rows.len());
    let (mut symbols, mut producers, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for row in &*rows {
        places.push(row.symbol.as_deref().map(|symbol| {
            *index.entry(symbol).or_insert_with(|| {
                symbols.push(symbol);
                producers.push(row.producer.as_deref());
                symbols.len() - 1
            })
        }));
    }
    let (mut names, mut aliases) = names_of(&symbols);
    for (at, symbol) in symbols.into_iter().enumerate() {
        if let Some(parts) = Specialisation::parse(symbol) {
            aliases[at] = Some(parts.identifier().into());
        } else if aliases[at].is_none() && region::may_be_plain(symbol) {
            // nvcc makes no regions, so `gemm_128_gpu` is just a kernel's name there.
            let mut other = Text::from(symbol);
            if producers[at].is_some_and(|made| &*made.family == "nvcc") {
                std::mem::swap(&mut other, &mut names[at]);
            }
            aliases[at] = Some(other);
        }
    }
    for (row, place) in rows.iter_mut().zip(places) {
        match place {
            Some(at) => (row.name, row.alias) = (names[at].clone(), aliases[at].clone()),
            None if row.name.is_empty() => row.name = UNNAMED.into(),
            None => {}
        }
    }
}

/// Each symbol's name, and its spelling before any correction.
fn names_of(symbols: &[&str]) -> (Vec<Text>, Vec<Option<Text>>) {
    let regions = numbered_regions(symbols);
    let name = |at: usize, detail: Detail| -> Text {
        match regions.get(&at) {
            Some((region, ordinal)) => region.name(detail, Some(*ordinal)).into(),
            None => routine_name(symbols[at], detail).into(),
        }
    };
    let spell = |some: &[usize], detail: Detail| -> Vec<Text> {
        let is_quick =
            some.len() < FEW_SYMBOLS && some.iter().all(|&at| symbols[at].len() < SHALLOW_BYTES);
        match (!is_quick).then(|| DEMANGLERS.as_ref()).flatten() {
            Some(pool) => pool.install(|| some.par_iter().map(|&at| name(at, detail)).collect()),
            None => some.iter().map(|&at| name(at, detail)).collect(),
        }
    };
    let mut names = spell(&Vec::from_iter(0..symbols.len()), Detail::Name);
    let correct = |name: &mut Text| {
        let better = Some(corrected(name))
            .filter(|better| **better != **name)
            .map(|better| Text::from(&*better));
        better.map(|better| std::mem::replace(name, better))
    };
    let aliases = names.iter_mut().map(correct).collect();

    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::with_capacity(names.len());
    for (at, name) in names.iter().enumerate() {
        by_name.entry(name).or_default().push(at);
    }
    let sharing = Vec::from_iter(by_name.into_values().filter(|group| group.len() > 1));
    let mut signatures = spell(&sharing.concat(), Detail::Signature)
        .into_iter()
        .map(|signature| Text::from(&*corrected(&signature)));
    for group in sharing {
        let signatures: Vec<Text> = signatures.by_ref().take(group.len()).collect();
        if signatures.iter().any(|one| *one != signatures[0]) {
            for (at, signature) in group.into_iter().zip(signatures) {
                names[at] = signature;
            }
        }
    }
    (names, aliases)
}

/// The regions among the symbols, by position, each with its place in its routine.
fn numbered_regions<'a>(symbols: &[&'a str]) -> HashMap<usize, (Region<'a>, usize)> {
    let parsed = symbols.iter().map(|symbol| region::parse(symbol));
    let regions = Vec::from_iter((0..).zip(parsed).filter_map(|(at, one)| Some((at, one?))));
    let routine = |region: &Region<'a>| (region.file, region.module, region.routine);
    let place = |region: &Region<'a>| (routine(region), region.line, region.counter);
    let places = regions.iter().map(|(_, region)| place(region));
    let places = Vec::from_iter(places.sorted().dedup());
    let numbered = regions.into_iter().map(|(at, region)| {
        let first = places.partition_point(|other| other.0 < routine(&region));
        let ordinal = places.partition_point(|other| *other <= place(&region)) - first;
        (at, (region, ordinal))
    });
    numbered.collect()
}

fn still_mangled(kernels: &[Function]) -> Option<Diagnostic> {
    let names = kernels.iter().map(|kernel| &kernel.name);
    let names = Vec::from_iter(names.filter(|name| is_mangled(name)).dedup());
    let first: String = names.first()?.chars().take(80).collect();
    let message = format!(
        "kernels whose symbol is in a form that the demangler does not know, or past its limits ({} levels, {} KiB), \
         are gated under their mangled names: {}, such as {first}",
        cxx::MAX_DEPTH,
        cxx::MAX_NAME_BYTES / 1024,
        names.len(),
    );
    Some(Code::MangledName.says(message))
}
