//! What might mend a finding, and how a trial of it is judged.

pub mod candidate;
pub mod goal;
pub mod need;
mod python;
mod regions;
pub mod suspects;
#[cfg(test)]
mod tests;
mod triton;
mod waves;

use super::gate::Gate;
use super::setmaxnreg;
use crate::gpu::compilers::Family;
use crate::gpu::names;
use crate::model::{Finding, FixKind, Function, Measurement, Report};
use crate::source::Site;
use candidate::{Limiter, Offer};
use need::Need;
use suspects::Suspects;

const LIBRARY: &str = "The library sets this kernel's launch bounds, so no register limit applies. \
                       Look at the functor and the types that it is given.";

const CALLEES_CAP: &str =
    "A cap must be on the callee's file too; a limit on the kernel alone fails the link.";

/// Says that the device link raised a kernel's registers, from the first count to the second.
pub fn of_callee((own, linked): (u32, u32), remedy: &str) -> String {
    format!("Its {linked} registers are a callee's: before the device link it has {own}. {remedy}")
}

/// Gives findings their untried fixes and their advice. `sites` goes with `report.findings`.
/// Returns the findings for which a fix is worth trying.
pub fn suggest(
    report: &mut Report,
    measurement: &Measurement,
    sites: &[Vec<Site>],
    gate: &Gate,
) -> Vec<Need> {
    let mut needs = need::of(&mut report.findings, gate);
    if needs.is_empty() {
        return needs;
    }
    let telling = |row: &&Function| {
        row.ignores_cap || row.register_cap.is_some() || row.bound_known || row.program.is_some()
    };
    let suspects = Suspects::of(measurement, []);
    needs.retain(|need| {
        let (finding, sites) = (&mut report.findings[need.finding], &sites[need.finding]);
        let registers = finding.after.and_then(|after| after.figures.registers);
        let named = measurement.kernels_named(&finding.name).iter();
        let arch = finding.arch.clone();
        let is_it = |row: &&Function| row.arch == arch && row.figures.registers == registers;
        let row = named.clone().filter(is_it).rfind(telling);
        if row.is_some_and(|row| {
            row.setmaxnreg == Some(true) && !row.split.as_ref().is_some_and(|split| split.is_exact)
        }) && !need.goal.loosens()
        {
            finding.advice = Some(setmaxnreg::OWN.to_owned());
            return false;
        }
        if triton::suggest(finding, need.goal) {
            suspects.withhold(finding, need.goal, sites);
            return false;
        }
        if let Some(advice) = python::advice(finding, need.goal) {
            finding.advice = Some(advice);
            return false;
        }
        let unbounded =
            row.is_some_and(|row| row.bound_known && row.figures.launch_bound.is_none());
        if names::is_library(&finding.name, finding.symbol.as_deref()) && !unbounded {
            finding.advice = Some(LIBRARY.to_owned());
            return false;
        }
        if let Some(advice) = regions::advice(finding, need.goal) {
            finding.advice = Some(advice);
            return false;
        }
        let offer = Offer {
            family: family(finding, row, sites),
            limiter: Limiter::seen(finding, row, sites),
            has_maxnreg: false,
            largest_block: None,
            has_smem_spilling: false,
            may_be_cuda: true,
            site: Site::sole(sites),
        };
        offer.suggest(need, finding);
        let own = named.filter(is_it).find_map(|row| row.unlinked_registers);
        if let Some(counts) = own
            .zip(registers)
            .filter(|(own, linked)| own < linked && !need.goal.loosens())
        {
            // A limit on the kernel itself would fail the link.
            finding
                .fixes
                .retain(|fix| fix.kind == FixKind::Maxrregcount);
            finding.advice = Some(of_callee(counts, CALLEES_CAP));
            candidate::add_smaller_blocks(finding);
        }
        suspects.withhold(finding, need.goal, sites);
        true
    });
    needs
}

/// The compiler to spell a fix for. Fortran that nothing else claims is taken for NVHPC's.
fn family(finding: &Finding, row: Option<&Function>, sites: &[Site]) -> Family {
    if let Some(family) = row.and_then(|row| Family::of_program(row.program.as_deref()?)) {
        return family;
    }
    let symbol = finding.symbol.as_deref().unwrap_or(&finding.name);
    let like_fortran = symbol.ends_with('_') && !symbol.contains(char::is_uppercase);
    let is_fortran = (sites.first()).map_or(like_fortran, |site| site.definition.fortran);
    match finding.producer.as_deref().and_then(Family::of) {
        None | Some(Family::Nvcc) if is_fortran => Family::Nvhpc,
        family => family.unwrap_or(Family::Nvcc),
    }
}
