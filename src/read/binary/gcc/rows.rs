//! From the device link of GCC's PTX to the program's own rows.
//!
//! An OpenMP kernel only starts libgomp, which calls the region's code through pointers:
//!
//! | Symbol | Is |
//! |---|---|
//! | `solve$_omp_fn$2` | The kernel |
//! | `solve$_omp_fn$2$impl` | Its `target` construct |
//! | `solve$_omp_fn$3` | A `parallel` loop inside that |
//!
//! So the spills of those functions are the kernel's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use super::{Image, REGION, own_functions};
use crate::model::{BlockOrigin, Extent, Figures, Function, Launch, Launches};
use crate::read::binary::sections::File;
use crate::read::binary::spills::Routine;
use crate::read::binary::window::u32_at;
use crate::read::binary::{Cubin, Stage};

/// No count of registers refuses a block of this many threads.
const ALWAYS_FITS: u32 = 256;
const LARGEST_BLOCK: u32 = 1024;

/// A region's routine, its counter, and what tells it from a namesake in another file.
fn parts(symbol: &str) -> Option<(&str, u32, &str)> {
    let (routine, rest) = symbol.rsplit_once(REGION)?;
    let (counter, rest) = rest.split_once('$').unwrap_or((rest, ""));
    Some((
        routine,
        counter.parse().ok()?,
        rest.trim_end_matches("impl").trim_end_matches('$'),
    ))
}

/// The kernel that a function is part of: the last one before it in its routine.
fn owner<'a>(function: &str, kernels: &'a mut [Function]) -> Option<&'a mut Function> {
    let (routine, counter, file) = parts(function)?;
    let rank = |kernel: &Function| {
        let (own_routine, own_counter, own_file) = parts(kernel.symbol.as_deref()?)?;
        (own_routine == routine && own_counter <= counter)
            .then_some((own_counter, own_file == file))
    };
    kernels
        .iter_mut()
        .filter(|kernel| rank(kernel).is_some())
        .max_by_key(|kernel| rank(kernel))
}

impl Image {
    /// The cubin that nvlink made of the modules, with nothing of GCC's runtime.
    pub fn rows(&self, linked: &[u8]) -> Result<Cubin> {
        let (mut cubin, routines) = Cubin::with_routines(linked, false, false)?;
        (cubin.stage, cubin.is_offloaded) = (Stage::Whole, true);
        cubin
            .kernels
            .retain(|kernel| kernel.symbol.as_deref().and_then(parts).is_some());
        cubin.spilling.clear();
        let own = HashSet::<_>::from_iter(own_functions(&self.modules));
        let calls = Calls::of(linked, &routines)?;
        for routine in routines
            .iter()
            .filter(|routine| own.contains(&*routine.name) && !routine.is_kernel)
        {
            match owner(&routine.name, &mut cubin.kernels) {
                Some(kernel) => add(kernel, calls.registers(routine), routine.without_saved()),
                None => cubin.spilling.extend(routine.offloaded_row(&cubin.arch)),
            }
        }
        let producer = self.compiler.clone().map(Arc::new);
        for row in cubin.kernels.iter_mut().chain(&mut cubin.spilling) {
            let symbol = row.symbol.as_deref().unwrap_or_default();
            row.source = self.source(symbol).map(Into::into);
            row.launches = self.launches(symbol).map(Arc::new);
            row.producer.clone_from(&producer);
        }
        Ok(cubin)
    }

    /// Where only one file has a routine of that name.
    fn source(&self, symbol: &str) -> Option<&str> {
        let sources = self.routines.get(parts(symbol)?.0)?;
        sources.first().filter(|_| sources.len() == 1)?.as_deref()
    }

    /// An OpenACC kernel's launch. Where the number of workers is left open, libgomp picks one that fits, but at least
    /// 1. So a block always has at least `vector_length` threads.
    fn launches(&self, symbol: &str) -> Option<Launches> {
        let (workers, length) = *self.geometry.get(symbol)?;
        let length = u32::from(length);
        let threads = u32::from(workers.max(1)) * length;
        let is_fixed = workers > 0 || 2 * length > LARGEST_BLOCK;
        let launch = (threads > if is_fixed { 0 } else { ALWAYS_FITS }).then(|| Launch {
            vector_length: Some(length),
            ..Launch::new(threads, Some(0), BlockOrigin::Openacc)
        });
        let extent = if is_fixed { Extent::All } else { Extent::Some };
        Some(Launches::new(Vec::from_iter(launch), extent))
    }
}

/// What each function calls by name, by the index of its symbol. libgomp, which every region calls, is left out.
struct Calls<'a>(HashMap<usize, Vec<&'a Routine>>);

impl<'a> Calls<'a> {
    fn of(cubin: &[u8], routines: &'a [Routine]) -> Result<Self> {
        /// Ends the pairs of a caller and a callee. Those of calls through pointers follow.
        const END: u32 = u32::MAX - 1;
        let callees = routines
            .iter()
            .filter(|one| !one.name.to_ascii_lowercase().starts_with("gomp_"));
        let callees = HashMap::<_, _>::from_iter(callees.map(|one| (one.index, one)));
        let mut calls: HashMap<_, Vec<_>> = HashMap::new();
        for pair in File::parse(cubin)?.data(".nv.callgraph", "")?.chunks(8) {
            let (caller, callee) = (u32_at(pair, 0)?, u32_at(pair, 4)?);
            if callee == END {
                break;
            }
            calls
                .entry(caller as usize)
                .or_default()
                .extend(callees.get(&(callee as usize)).copied());
        }
        Ok(Self(calls))
    }

    /// The most that a function, or one below it, needs.
    fn registers(&self, first: &'a Routine) -> u32 {
        let (mut pending, mut seen, mut most) = (vec![first], HashSet::new(), 0);
        while let Some(routine) = pending.pop() {
            if seen.insert(routine.index) {
                most = most.max(routine.figures.registers.unwrap_or(0));
                pending.extend(self.0.get(&routine.index).into_iter().flatten());
            }
        }
        most
    }
}

fn add(kernel: &mut Function, registers: u32, spilled: Figures) {
    let sum = |a: Option<u32>, b: Option<u32>| Some(a?.saturating_add(b?));
    let figures = &mut kernel.figures;
    figures.spill_stores = sum(figures.spill_stores, spilled.spill_stores);
    figures.spill_loads = sum(figures.spill_loads, spilled.spill_loads);
    // Where ptxas is too old to mark spills, the frames must show them.
    if spilled.spills().is_none() {
        figures.stack = sum(figures.stack, spilled.stack);
    }
    kernel.own_registers = kernel.own_registers.max(Some(registers));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_workers_leave_a_block_of_one_worker_where_that_may_not_fit() {
        for (geometry, threads, is_all) in [
            ((32, 32), Some(1024), true),
            ((0, 1024), Some(1024), true),
            ((0, 512), Some(512), false),
            ((0, 128), None, false),
            ((8, 0), None, false),
            ((0, 0), None, false),
        ] {
            let image = Image {
                geometry: [("k".to_owned(), geometry)].into(),
                ..Image::default()
            };
            let launches = image.launches("k").unwrap();
            let known = launches.known().first().map(|launch| launch.threads);
            assert_eq!(
                (known, launches.is_complete()),
                (threads, is_all),
                "{geometry:?}"
            );
        }
    }

    #[test]
    fn a_body_belongs_to_the_last_kernel_before_it() {
        let symbols = [
            "f$_omp_fn$1",
            "f$_omp_fn$10",
            "g$_omp_fn$0$lto_priv$0",
            "g$_omp_fn$0$lto_priv$1",
        ];
        let mut kernels =
            symbols.map(|symbol| Function::kernel(Some(symbol.into()), None, Figures::default()));
        for (function, expected) in [
            ("f$_omp_fn$1$impl", Some(0)),
            ("f$_omp_fn$9", Some(0)),
            ("f$_omp_fn$11", Some(1)),
            ("g$_omp_fn$0$lto_priv$0$impl", Some(2)),
            ("g$_omp_fn$1$lto_priv$1", Some(3)),
            ("f$_omp_fn$0", None),
            ("helper", None),
        ] {
            let found = owner(function, &mut kernels).and_then(|kernel| kernel.symbol.clone());
            assert_eq!(
                found.as_deref(),
                expected.map(|at: usize| symbols[at]),
                "{function}"
            );
        }
    }
}
