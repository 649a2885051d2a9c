//! The wording of what the join reports.

use std::collections::BTreeSet;

use super::namesakes::{Disagreement, Outcome};
use super::unit::Unit;
use crate::model::{Code, Diagnostic, Figures};
use crate::util::words::some_of;

const MAX_LISTED: usize = 5;

pub fn report(
    found: &mut Vec<Diagnostic>,
    units: &[Unit],
    outcome: &Outcome,
    ran_build: bool,
    suspected: Option<Diagnostic>,
) {
    let files = |keep: &dyn Fn(&Unit) -> bool| {
        let units = units
            .iter()
            .filter(|u| u.kernels().next().is_some() && keep(u));
        list(units.map(Unit::label))
    };
    let unlinked = files(&|unit| {
        let is_linked = unit.is_in_program || outcome.linked.contains(&unit.cubin.hash);
        unit.is_relocatable() && outcome.measures(unit) && !is_linked
    });
    // Relocatable cubins tell more than a log's signs of `-rdc`.
    found.extend(
        unlinked
            .map(unlinked_rdc)
            .or(suspected.filter(|_| outcome.linked.is_empty())),
    );
    found.extend(files(&|unit| !outcome.measures(unit)).map(not_measured));
    if ran_build {
        let is_unlogged = |unit: &Unit| {
            let known = outcome.is_reported(unit) || unit.memo.is_some();
            unit.is_own && unit.is_fresh_output() && !known
        };
        let explained = !outcome.disagreements.is_empty();
        found.extend(files(&is_unlogged).filter(|_| !explained).map(unlogged));
    }
    for certain in [true, false] {
        let all = outcome.disagreements.iter();
        found.extend(disagreement(all.filter(|one| one.is_certain == certain)));
    }
}

fn list<'a>(labels: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let labels: BTreeSet<&str> = labels.into_iter().collect();
    (!labels.is_empty()).then(|| some_of(labels.iter(), MAX_LISTED))
}

pub fn stale(files: &[&str]) -> Option<Diagnostic> {
    let message = format!(
        "Left out as stale: {}. A newer library holds the same kernels from other objects. Clean \
         the build folder.",
        list(files.iter().copied())?
    );
    Some(Code::StaleObject.says(message))
}

fn unlinked_rdc(files: String) -> Diagnostic {
    let message = format!(
        "Compiled with -rdc, and no device link of it was found: {files}. The register counts are \
         lower bounds, since ptxas cannot see a kernel's callees. Give the linked program or \
         library as an input too."
    );
    Code::UnlinkedRdc.says(message)
}

fn not_measured(files: String) -> Diagnostic {
    let message = format!(
        "Kernels that this run did not compile were not measured, in {files}. If they are the \
         project's own and not a prebuilt library's, give the file or its folder as an input."
    );
    Code::PrebuiltKernels.says(message)
}

fn unlogged(files: String) -> Diagnostic {
    let message = format!(
        "The build wrote {files} without ptxas's report of it, so its spills are unknown. A \
         compiler cache may have supplied it, or the build may hide the compiler's output or \
         drop -Xptxas -v."
    );
    Code::UnloggedKernels.says(message)
}

fn disagreement<'a>(mut all: impl Iterator<Item = &'a Disagreement<'a>>) -> Option<Diagnostic> {
    let first = all.next()?;
    let kernel = first.built.kernel;
    let others = match all.count() {
        0 => String::new(),
        count => format!(", and {count} more disagree"),
    };
    let advice = match first.is_certain {
        true => {
            "They are not of one build, or the log is tangled. Build again from clean, or give \
                 only one of them."
        }
        false => "The file may be out of date, or hold another kernel of that name.",
    };
    let message = format!(
        "The log and {} disagree on {} for {}: {} in the log, {} in the file{others}. {advice}",
        first.built.unit.label(),
        crate::target::names::stable(kernel.symbol.as_deref()?),
        kernel.arch.as_deref()?,
        spell(&first.logged.figures),
        spell(&kernel.figures),
    );
    Some(match first.is_certain {
        true => Code::BinaryDisagrees.says(message),
        false => Code::BinaryDisagrees.says_mildly(message),
    })
}

fn spell(figures: &Figures) -> String {
    let parts = [
        (figures.registers, "registers"),
        (figures.stack, "bytes of stack"),
        (figures.shared, "bytes shared"),
    ];
    let known = parts
        .iter()
        .filter_map(|(value, unit)| Some(format!("{} {unit}", (*value)?)));
    known.collect::<Vec<_>>().join(" / ")
}
