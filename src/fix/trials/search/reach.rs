//! What a fix touches beyond the files of its findings, and what of that no trial can see.

use std::collections::BTreeSet;

use super::trial::Trial;
use crate::fix::advice::candidate::pin;
use crate::fix::edit::Setting;
use crate::fix::trials::planner::{Planner, Relative, Whose};
use crate::fix::trials::portability::knows_maxnreg;
use crate::fix::trials::proposal::case::{self, Case};
use crate::fix::trials::proposal::place::{Effect, Place};
use crate::fix::{Variant, setmaxnreg};
use crate::gpu::{self, Pin};
use crate::model::{FixKind, Function};

/// One trial of one place.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub place: &'a Place<'a>,
    pub trial: &'a Trial,
    pub cases: &'a [&'a Case<'a>],
    pub planner: &'a Planner<'a>,
}

impl<'a> Reach<'a> {
    /// Of this variant's rows, those that the edit reaches and whose compiles have not all been tried.
    fn unseen(self) -> impl Iterator<Item = Relative<'a>> {
        self.place
            .relatives
            .iter()
            .copied()
            .filter(move |Relative { whose, row }| {
                let is_unseen = match whose {
                    Whose::Measured => {
                        self.trial.copies_of(row) < self.planner.run.measurement.copies_of(row)
                    }
                    Whose::Stored => {
                        let stored = self
                            .planner
                            .run
                            .baseline
                            .map_or(&[][..], |baseline| baseline.kernels_named(&row.name));
                        self.trial.namesakes_of(row)
                            < crate::model::distinct(
                                stored.iter().filter(|other| other.arch == row.arch),
                            )
                            .len()
                    }
                    Whose::Variant(_) => false,
                };
                is_unseen
                    && self.place.effect(&self.trial.change.setting, &row.name) != Effect::Nothing
            })
    }

    /// The units that the fix may touch, and that the trial has not been to. The likeliest come first.
    pub fn further_units(self) -> Vec<usize> {
        let (runner, units) = (self.planner.runner, self.planner.runner.units);
        let mut further = Vec::new();
        match self.place.attribute {
            None => {
                let unseen = self.cases.iter().filter(|case| {
                    self.trial.copies_of(case.row)
                        < self.planner.run.measurement.copies_of(case.row)
                });
                further.extend(unseen.flat_map(|case| {
                    let named = self.planner.run.measurement.kernels_named(&case.row.name);
                    let alike = named.iter().filter(|row| row.is_alike(case.row));
                    alike.flat_map(|row| {
                        case::suspects(case.finding, Some(row), &case.sites, runner)
                    })
                }));
            }
            Some(attribute) => {
                let readers = units.readers(&attribute.site.path);
                let mut has_kernel_of_unknown_source = self.place.is_renamed;
                for Relative { row, .. } in self.unseen() {
                    let own = row.file().map_or(&[][..], |file| units.of_source(file));
                    further.extend(own.iter().filter(|at| readers.binary_search(at).is_ok()));
                    has_kernel_of_unknown_source |= own.is_empty();
                }
                // Only a compile shows what a file that was not built would instantiate.
                let may_reach_unbuilt =
                    self.planner.run.partial && !self.place.is_exact(&self.trial.change.setting);
                further.extend(readers.iter().filter(|&&at| {
                    has_kernel_of_unknown_source || may_reach_unbuilt && !units[at].is_built
                }));
            }
        }
        let mut listed = BTreeSet::new();
        further.retain(|&at| !self.trial.has_visited(at) && listed.insert(at));
        further
    }

    /// Why the edit cannot be called safe, whatever further files would show.
    pub fn doubt(self) -> Option<String> {
        let attribute = self.place.attribute?;
        if let (Some(expression), Setting::All(value)) =
            (attribute.expression(), &self.trial.change.setting)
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
            && pin(self.cases[0].finding) == Pin::Waves
            && self.planner.portability.has_cuda()
            && !self.place.relatives.iter().any(is_measured_for_cuda)
        {
            return Some("nvcc may build this source too, and would read the new launch bounds in its own way; put them under `#if defined(__AMDGCN__)`".to_owned());
        }
        let adds_argument =
            attribute.kind == FixKind::LaunchBounds && attribute.written().is_none();
        if adds_argument && self.planner.portability.has_short_launch_bounds() {
            return Some(
                "the project defines a __launch_bounds__ of its own that takes one argument"
                    .to_owned(),
            );
        }
        if let Some(variant) = self
            .planner
            .run
            .variants
            .iter()
            .find(|variant| variant.baseline.is_none())
        {
            return Some(format!(
                "the baseline of the variant {} cannot be read, and the edit may reach it",
                variant.name
            ));
        }
        self.place.relatives.iter().find_map(|relative| {
            let (Whose::Variant(variant), row) = (relative.whose, relative.row) else { return None };
            (!self.is_safe_in(variant, row)).then(|| format!(
                "the variant {} also builds {} on {}, with {} registers, and no trial can be made there",
                variant.name, row.name, arch_of(row), row.figures.registers.unwrap_or(0)
            ))
        })
    }

    /// The same, once there are no further files.
    pub fn last_doubt(self) -> Option<String> {
        let is_missed = |relative: &Relative| {
            matches!(relative.whose, Whose::Stored) || self.trial.copies_of(relative.row) == 0
        };
        let Relative { row, .. } = self.unseen().find(is_missed)?;
        Some(format!(
            "the edit also reaches {} on {}, whose compile was not seen",
            row.name,
            arch_of(row)
        ))
    }

    /// By its baseline, the kernel has what it needs under the new limit, and can lose no occupancy to it.
    fn is_safe_in(self, variant: &Variant, row: &Function) -> bool {
        let mut compilers = variant
            .baseline
            .iter()
            .flat_map(|baseline| baseline.toolchain.compilers())
            .peekable();
        let is_hidden = match self.place.kind {
            FixKind::WavesPerEu => !self.place.asks_occupancy_of(row),
            _ => {
                self.trial.change.is_guarded
                    && compilers.peek().is_some()
                    && !compilers.any(knows_maxnreg)
            }
        };
        if is_hidden {
            return true;
        }
        let value = match self.place.effect(&self.trial.change.setting, &row.name) {
            Effect::Nothing => return true,
            Effect::Unknown => return false,
            Effect::Sets(value) => value,
        };
        let Some((arch, registers)) = row
            .arch
            .as_deref()
            .and_then(gpu::find)
            .zip(row.figures.registers)
        else {
            return false;
        };
        let fits = match (self.place.kind, row.figures.launch_bound) {
            // No baseline shows whether it has dynamic shared memory, with which ptxas refuses the pragma.
            (FixKind::SmemSpilling, _) => false,
            (FixKind::LaunchBounds | FixKind::WavesPerEu, threads) => {
                threads.is_some_and(|threads| arch.minimum(registers, threads) == value)
            }
            (FixKind::WorkgroupLimit, threads) => threads == Some(value),
            // Launch bounds that only that variant has do not go with `__maxnreg__`.
            (_, Some(_)) if self.cases[0].row.figures.launch_bound.is_none() => false,
            _ => {
                let case = self.cases.iter().find(|case| case.finding.name == row.name);
                let block = case.and_then(|case| case.finding.after?.block_size);
                (registers..=arch.top_of_step(registers, block)).contains(&value)
            }
        };
        fits && row.figures.spilled() == Some(0) && !setmaxnreg::is_ignored(row)
    }

    /// The other variants that build a kernel which the fix touches.
    pub fn other_variants(self) -> Vec<String> {
        let has_one = |variant: &&Variant| {
            let baseline = variant.baseline.as_ref();
            baseline.is_none_or(|baseline| {
                self.trial
                    .names()
                    .any(|name| !baseline.kernels_named(name).is_empty())
            })
        };
        self.planner
            .run
            .variants
            .iter()
            .filter(has_one)
            .map(|variant| variant.name.clone())
            .collect()
    }
}

fn arch_of(row: &Function) -> &str {
    row.arch.as_deref().unwrap_or("an unknown architecture")
}
