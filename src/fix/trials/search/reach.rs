//! What a fix touches beyond the files of its findings, and what of that no trial can see.

use super::trial::Trial;
use crate::fix::advice::candidate::pin;
use crate::fix::edit::Setting;
use crate::fix::trials::planner::{Relative, Whose};
use crate::fix::trials::portability::knows_maxnreg;
use crate::fix::trials::proposal::case;
use crate::fix::trials::proposal::place::{Effect, Place};
use crate::fix::{Variant, setmaxnreg};
use crate::gpu::file_type::FileType;
use crate::gpu::{self, Pin};
use crate::model::{FixKind, Function, distinct};

/// Of this variant's rows, those that the edit reaches and whose compiles have not all been tried.
fn unseen<'a>(place: &'a Place, trial: &Trial) -> impl Iterator<Item = &'a Relative<'a>> {
    let planner = place.planner;
    place
        .relatives
        .iter()
        .filter(move |Relative { whose, row }| {
            let is_unseen = match whose {
                Whose::Measured => trial.copies_of(row) < planner.run.measurement.copies_of(row),
                Whose::Stored => trial.namesakes_of(row) < distinct(planner.stored(row)).len(),
                Whose::Variant(_) => false,
            };
            is_unseen && place.effect(&trial.change.setting, &row.name) != Effect::Nothing
        })
}

/// The units that the fix may touch, and that the trial has not been to. The likeliest come first.
pub fn further_units(place: &Place, trial: &Trial) -> Vec<usize> {
    let (run, runner) = (place.planner.run, place.planner.runner);
    if let Some(spot) = place.spot {
        return trial.unvisited(runner.units.readers(&spot.path).to_vec());
    }
    let mut further = Vec::new();
    let Some(attribute) = place.attribute else {
        for case in &place.cases {
            if trial.copies_of(case.row) < run.measurement.copies_of(case.row) {
                let named = run.measurement.kernels_named(&case.row.name).iter();
                for row in named.filter(|row| row.is_alike(case.row)) {
                    further.extend(case::suspects(case.finding, Some(row), &case.sites, runner));
                }
            }
        }
        return trial.unvisited(further);
    };
    let (units, readers) = (runner.units, runner.units.readers(&attribute.site.path));
    let mut has_kernel_of_unknown_source = place.is_renamed;
    for Relative { row, .. } in unseen(place, trial) {
        let own = units.of_row(row);
        further.extend(own.iter().filter(|at| readers.binary_search(at).is_ok()));
        has_kernel_of_unknown_source |= own.is_empty();
    }
    // Only a compile shows what a file that was not built would instantiate.
    let may_reach_unbuilt = run.partial && !place.is_exact(&trial.change.setting);
    let may_have_one =
        |at: &&usize| has_kernel_of_unknown_source || may_reach_unbuilt && !units[**at].is_built;
    further.extend(readers.iter().filter(may_have_one));
    trial.unvisited(further)
}

/// Why the edit cannot be called safe, whatever further files would show.
pub fn doubt(place: &Place, trial: &Trial) -> Option<String> {
    let run = place.planner.run;
    if let Some(spot) = place.spot {
        // No baseline shows what an edit to the code would do.
        let is_header = FileType::of(&*spot.path) == Some(FileType::Header);
        let units = place.planner.runner.units;
        let has_unseen = run.partial && is_header && units.iter().all(|unit| unit.is_built);
        return (has_unseen || !run.variants.is_empty())
            .then(|| "it may also reach kernels that this run does not build".to_owned());
    }
    let attribute = place.attribute?;
    if let (Some(expression), Setting::All(value)) = (attribute.expression(), &trial.change.setting)
    {
        return Some(format!(
            "its limit is `{expression}`, which no edit should replace, and no short condition picks out the kernels \
             that need another; make it give {value} for this one"
        ));
    }
    let rival = match attribute.kind {
        FixKind::Maxnreg => Some("__maxnreg__"),
        FixKind::WorkgroupLimit => Some("a second __launch_bounds__"),
        _ => None,
    };
    if let Some(rival) =
        rival.filter(|_| attribute.site.limited_by_macro && attribute.written().is_none())
    {
        return Some(format!(
            "a macro in its head can stand for launch bounds, which do not go with {rival}"
        ));
    }
    let is_measured_for_cuda =
        |relative: &Relative| gpu::vendor(relative.row.arch.as_deref()).pin == Pin::Registers;
    if attribute.kind != FixKind::WavesPerEu
        && pin(place.cases[0].finding) == Pin::Waves
        && place.planner.portability.has_cuda()
        && !place.relatives.iter().any(is_measured_for_cuda)
    {
        return Some("nvcc may build this source too, and would read the new launch bounds in its own way; put them under `#if defined(__AMDGCN__)`".to_owned());
    }
    let adds_argument = attribute.kind == FixKind::LaunchBounds && attribute.written().is_none();
    if adds_argument && place.planner.portability.has_short_launch_bounds() {
        return Some(
            "the project defines a __launch_bounds__ of its own that takes one argument".to_owned(),
        );
    }
    let mut variants = place.planner.run.variants.iter();
    if let Some(variant) = variants.find(|variant| variant.baseline.is_none()) {
        return Some(format!(
            "the baseline of the variant {} cannot be read, and the edit may reach it",
            variant.name
        ));
    }
    place.relatives.iter().find_map(|relative| {
        let (Whose::Variant(variant), row) = (relative.whose, relative.row) else { return None };
        (!is_safe_in(place, trial, variant, row)).then(|| format!(
            "the variant {} also builds {} on {}, with {} registers, and no trial can be made there",
            variant.name, row.name, arch_of(row), row.figures.registers.unwrap_or(0)
        ))
    })
}

/// The same, once there are no further files.
pub fn last_doubt(place: &Place, trial: &Trial) -> Option<String> {
    let is_missed = |relative: &&Relative| {
        matches!(relative.whose, Whose::Stored) || trial.copies_of(relative.row) == 0
    };
    let Relative { row, .. } = unseen(place, trial).find(is_missed)?;
    Some(format!(
        "the edit also reaches {} on {}, whose compile was not seen",
        row.name,
        arch_of(row)
    ))
}

/// By its baseline, the kernel has what it needs under the new limit, and can lose no occupancy to it.
fn is_safe_in(place: &Place, trial: &Trial, variant: &Variant, row: &Function) -> bool {
    let toolchain = variant.baseline.iter().map(|baseline| &baseline.toolchain);
    let mut compilers = toolchain.flat_map(|all| all.compilers()).peekable();
    let is_hidden = match place.kind {
        FixKind::WavesPerEu => !place.asks_occupancy_of(row),
        _ => trial.change.is_guarded && compilers.peek().is_some() && !compilers.any(knows_maxnreg),
    };
    if is_hidden {
        return true;
    }
    let value = match place.effect(&trial.change.setting, &row.name) {
        Effect::Nothing => return true,
        Effect::Unknown => return false,
        Effect::Sets(value) => value,
    };
    let arch = row.arch.as_deref().and_then(gpu::find);
    let Some((arch, registers)) = arch.zip(row.figures.registers) else {
        return false;
    };
    let fits = match (place.kind, row.figures.launch_bound) {
        // No baseline shows whether it has dynamic shared memory, with which ptxas refuses the pragma.
        (FixKind::SmemSpilling, _) => false,
        (FixKind::LaunchBounds | FixKind::WavesPerEu, threads) => {
            threads.is_some_and(|threads| arch.minimum(registers, threads) == value)
        }
        (FixKind::WorkgroupLimit, threads) => threads == Some(value),
        // Launch bounds that only that variant has do not go with `__maxnreg__`.
        (_, Some(_)) if place.cases[0].row.figures.launch_bound.is_none() => false,
        _ => {
            let case = place
                .cases
                .iter()
                .find(|case| case.finding.name == row.name);
            let block = case.and_then(|case| case.finding.after?.block_size);
            (registers..=arch.top_of_step(registers, block)).contains(&value)
        }
    };
    fits && row.figures.spilled() == Some(0) && !setmaxnreg::is_ignored(row)
}

fn arch_of(row: &Function) -> &str {
    row.arch.as_deref().unwrap_or("an unknown architecture")
}
