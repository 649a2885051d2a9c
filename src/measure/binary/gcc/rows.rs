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
//! So the spills of those functions are the kernel's. Nearly every function of GCC's also saves its
//! caller's registers. ptxas prints that as spills; it is left out, or any edit would spill.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;

use super::{Image, REGION};
use crate::measure::binary::spills::Routine;
use crate::measure::binary::{Cubin, Stage};
use crate::model::{BlockOrigin, Extent, Figures, Function, Launch, Launches};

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
        let own = self.own_functions();
        for routine in routines
            .iter()
            .filter(|routine| own.contains(&*routine.name) && !routine.is_kernel)
        {
            let figures = spills(routine);
            match owner(&routine.name, &mut cubin.kernels) {
                Some(kernel) => add(kernel, routine, figures),
                None if figures.spill_bytes() > Some(0) => {
                    cubin.spilling.push(Function::device_function(
                        Some(routine.name.clone()),
                        Some(cubin.arch.clone()),
                        figures,
                    ));
                }
                None => {}
            }
        }
        let producer = self.compiler.clone().map(Arc::new);
        for row in cubin.kernels.iter_mut().chain(&mut cubin.spilling) {
            let symbol = row.symbol.as_deref().unwrap_or_default();
            row.source = self
                .sources
                .get(symbol)
                .and_then(Option::as_deref)
                .map(Into::into);
            row.launches = self.launches(symbol).map(Arc::new);
            row.producer.clone_from(&producer);
        }
        Ok(cubin)
    }

    /// The functions of the modules that have the program's kernels.
    fn own_functions(&self) -> HashSet<&str> {
        let lines = self
            .modules
            .iter()
            .filter(|module| module.contains(REGION))
            .flat_map(|module| module.lines());
        let names =
            lines.filter_map(|line| line.strip_prefix("// BEGIN ")?.split_once("FUNCTION DEF: "));
        names.map(|(_, name)| name.trim()).collect()
    }

    /// Where workers or vector length are left to libgomp, it chooses what fits.
    fn launches(&self, symbol: &str) -> Option<Launches> {
        let (workers, vector_length) = *self.geometry.get(symbol)?;
        let threads = u32::from(workers) * u32::from(vector_length);
        let launch = (threads > 0).then(|| Launch {
            vector_length: Some(vector_length.into()),
            ..Launch::new(threads, Some(0), BlockOrigin::Openacc)
        });
        Some(Launches::new(Vec::from_iter(launch), Extent::All))
    }
}

fn spills(routine: &Routine) -> Figures {
    let unsaved = |bytes: Option<u32>| Some(bytes?.saturating_sub(routine.saved));
    Figures {
        spill_stores: unsaved(routine.figures.spill_stores),
        spill_loads: unsaved(routine.figures.spill_loads),
        stack: routine.figures.stack.or(Some(0)),
        ..Figures::default()
    }
}

fn add(kernel: &mut Function, part: &Routine, spilled: Figures) {
    let sum = |a: Option<u32>, b: Option<u32>| Some(a?.saturating_add(b?));
    let figures = &mut kernel.figures;
    figures.spill_stores = sum(figures.spill_stores, spilled.spill_stores);
    figures.spill_loads = sum(figures.spill_loads, spilled.spill_loads);
    // Where ptxas is too old to mark spills, the frames must show them.
    if spilled.spills().is_none() {
        figures.stack = sum(figures.stack, spilled.stack);
    }
    kernel.own_registers = kernel.own_registers.max(part.figures.registers).or(Some(0));
}

#[cfg(test)]
mod tests {
    use super::*;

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
