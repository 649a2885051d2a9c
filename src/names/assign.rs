//! Naming all the rows of one build together.
//!
//! A name depends on its neighbours twice: overloads keep their parameters, and regions are
//! numbered by their order.

use std::collections::{BTreeSet, HashMap};
use std::thread;

use super::region::{self, Region};
use super::{Detail, cxx, library, routine_name};
use crate::model::{Diagnostic, Kernel, Measurement, Text, UNNAMED};

/// Room for the demangler to reach its recursion limit in an unoptimised build.
const STACK_BYTES: usize = 64 << 20;
const SYMBOLS_PER_THREAD: usize = 2000;
const MAX_THREADS: usize = 8;
const STILL_MANGLED: &str = "mangled-name";

/// Names every row that has a symbol, records library versions, sorts, and merges equal rows.
pub fn assign(measurement: &mut Measurement) {
    for rows in [&mut measurement.kernels, &mut measurement.functions] {
        name_rows(rows);
        sort_and_merge(rows);
    }
    let symbols = measurement
        .kernels
        .iter()
        .filter_map(|kernel| kernel.symbol.as_deref());
    for (name, version) in symbols.flat_map(library::versions) {
        match measurement.libraries.get_mut(name) {
            Some(known) => *known = version.max(*known),
            None => drop(measurement.libraries.insert(name.to_owned(), version)),
        }
    }
    measurement
        .diagnostics
        .retain(|diagnostic| diagnostic.code != STILL_MANGLED);
    measurement
        .diagnostics
        .extend(still_mangled(&measurement.kernels));
}

/// Sorts by name, architecture and figures, and makes one row of those that are equal in these.
pub fn sort_and_merge(rows: &mut Vec<Kernel>) {
    fn key(row: &Kernel) -> impl Ord {
        (&row.name, &row.arch, &row.figures, &row.notes)
    }
    rows.sort_unstable_by(|a, b| {
        key(a)
            .cmp(&key(b))
            .then_with(|| (&a.symbol, &a.source).cmp(&(&b.symbol, &b.source)))
    });
    rows.dedup_by(|next, kept| {
        let equal = key(next) == key(kept);
        if equal {
            kept.copies = kept.copies.saturating_add(next.copies);
            kept.bound_known |= next.bound_known;
        }
        equal
    });
}

fn name_rows(rows: &mut [Kernel]) {
    let mut index: HashMap<&str, usize> = HashMap::new();
    let mut symbols: Vec<&str> = Vec::new();
    let mut place = |symbol| {
        *index.entry(symbol).or_insert_with(|| {
            symbols.push(symbol);
            symbols.len() - 1
        })
    };
    let places: Vec<Option<usize>> = rows
        .iter()
        .map(|row| row.symbol.as_deref().map(&mut place))
        .collect();
    let names = names_of(&symbols);
    for (row, place) in rows.iter_mut().zip(places) {
        match place {
            Some(place) => row.name = names[place].clone(),
            None if row.name.is_empty() => row.name = UNNAMED.into(),
            None => {}
        }
    }
}

fn names_of(symbols: &[&str]) -> Vec<Text> {
    let regions = numbered_regions(symbols);
    let name = |at: usize, detail: Detail| -> Text {
        match regions.get(&at) {
            Some((region, ordinal)) => region.name(detail, Some(*ordinal)).into(),
            None => routine_name(symbols[at], detail).into(),
        }
    };
    let all: Vec<usize> = (0..symbols.len()).collect();
    let mut names = in_parallel(&all, |at| name(at, Detail::Name));

    let mut by_name = all;
    by_name.sort_unstable_by_key(|&at| &names[at]);
    let sharing = by_name
        .chunk_by(|&a, &b| names[a] == names[b])
        .filter(|group| group.len() > 1);
    let sharing: Vec<&[usize]> = sharing.collect();
    let mut signatures =
        in_parallel(&sharing.concat(), |at| name(at, Detail::Signature)).into_iter();
    for group in sharing {
        let signatures: Vec<Text> = signatures.by_ref().take(group.len()).collect();
        if signatures
            .iter()
            .any(|signature| *signature != signatures[0])
        {
            group
                .iter()
                .zip(signatures)
                .for_each(|(&at, signature)| names[at] = signature);
        }
    }
    names
}

/// The regions among the symbols, by position, each with its place in its routine.
fn numbered_regions<'a>(symbols: &[&'a str]) -> HashMap<usize, (Region<'a>, usize)> {
    let regions = symbols
        .iter()
        .enumerate()
        .filter_map(|(at, symbol)| Some((at, region::parse(symbol)?)));
    let regions: Vec<(usize, Region)> = regions.collect();
    let routine = |region: &Region<'a>| (region.file, region.module, region.routine);
    let mut places: HashMap<_, BTreeSet<_>> = HashMap::new();
    for (_, region) in &regions {
        places
            .entry(routine(region))
            .or_default()
            .insert((region.line, region.counter));
    }
    let numbered = regions.into_iter().map(|(at, region)| {
        let ordinal = places[&routine(&region)]
            .range(..=(region.line, region.counter))
            .count();
        (at, (region, ordinal))
    });
    numbered.collect()
}

fn in_parallel(items: &[usize], name: impl Fn(usize) -> Text + Sync) -> Vec<Text> {
    if items.is_empty() {
        return Vec::new();
    }
    // Asking for the number of processors reads several files.
    let threads = match items.len() > SYMBOLS_PER_THREAD {
        true => thread::available_parallelism().map_or(1, usize::from),
        false => 1,
    };
    let threads = threads.min(MAX_THREADS);
    let share = items.len().div_ceil(threads).max(SYMBOLS_PER_THREAD);
    let work = |chunk: &[usize]| chunk.iter().map(|&at| name(at)).collect::<Vec<Text>>();
    thread::scope(|scope| {
        let spawn = |chunk| {
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || work(chunk))
        };
        let workers: Vec<_> = items
            .chunks(share)
            .map(|chunk| (chunk, spawn(chunk)))
            .collect();
        let results = workers
            .into_iter()
            .flat_map(|(chunk, worker)| match worker {
                Ok(worker) => worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(_) => work(chunk),
            });
        results.collect()
    })
}

fn still_mangled(kernels: &[Kernel]) -> Option<Diagnostic> {
    let mut names: Vec<&Text> = kernels
        .iter()
        .map(|kernel| &kernel.name)
        .filter(|name| cxx::is_mangled(name))
        .collect();
    names.dedup();
    let first: String = names.first()?.chars().take(80).collect();
    let message = format!(
        "kernels whose symbol is in a form that the demangler does not know, or past its limits ({} levels, {} KiB), \
         are gated under their mangled names: {}, such as {first}",
        cxx::MAX_DEPTH,
        cxx::MAX_NAME_BYTES / 1024,
        names.len(),
    );
    Some(Diagnostic::notice(STILL_MANGLED, message))
}
