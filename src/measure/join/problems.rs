//! The wording of what the join reports.

use super::records::{Completed, Disagreement};
use super::shared_cubin::{Row, SharedCubin};
use crate::gpu::names;
use crate::model::{Code, Diagnostic, Figures};
use crate::util::words::listed;

pub fn of(
    own: &[SharedCubin],
    foreign: &[SharedCubin],
    all: &[Disagreement],
    done: &Completed,
) -> Vec<Diagnostic> {
    let is_unlogged = |shared: &&SharedCubin| {
        let is_known = |row: Row| {
            row.kernel.figures.spilled().is_some()
                || done
                    .get(&row.id())
                    .is_some_and(|(spills, _)| spills.is_some())
        };
        all.is_empty()
            && shared.is_fresh_output()
            && shared.reports.is_empty()
            && !shared.rows().all(is_known)
    };
    let prebuilt = listed(
        foreign
            .iter()
            .filter(|shared| shared.has_kernels())
            .map(SharedCubin::label),
    );
    let mut found = Vec::from_iter(prebuilt.map(not_measured));
    found.extend(listed(own.iter().filter(is_unlogged).map(SharedCubin::label)).map(unlogged));
    for certain in [true, false] {
        found.extend(disagreement(
            all.iter().filter(|one| one.is_certain == certain),
        ));
    }
    found
}

pub fn stale(files: Vec<&str>) -> Option<Diagnostic> {
    Some(Code::StaleObject.says(format!(
        "Left out as stale: kernels in {}. Newer files hold their code, or their source is gone. \
         Clean the build folder.",
        listed(files)?
    )))
}

pub fn maybe_stale<'a>(files: impl Iterator<Item = &'a str>) -> Option<Diagnostic> {
    Some(Code::MaybeStale.says_mildly(format!(
        "May be left from an older build: {}. Its source is gone, or a newer object of it has not \
         been linked in. A kernel in it could stand in for one that changed: finish the build, or \
         delete the file.",
        listed(files)?
    )))
}

pub fn not_rebuilt<'a>(files: impl Iterator<Item = &'a str>) -> Option<Diagnostic> {
    Some(Code::NotRebuilt.says_mildly(format!(
        "Older than its source: {}. Its figures are not those of the code as it is now. Build it \
         again, or delete it.",
        listed(files)?
    )))
}

/// Each file with why it could not be linked.
pub fn unlinked(failed: &[(&str, String)]) -> Option<Diagnostic> {
    Some(Code::UnlinkedRdc.says(format!(
        "Compiled with -rdc, and no device link of it was found: {}. The register counts are lower \
         bounds, since ptxas cannot see a kernel's callees, and regguard could not link it: {}. Give \
         the linked program, or the folder with all of the objects, as an input.",
        listed(failed.iter().map(|(file, _)| *file))?,
        failed.first()?.1
    )))
}

pub fn without_callers<'a>(files: impl Iterator<Item = &'a str>) -> Option<Diagnostic> {
    Some(Code::UnseenCallers.says_mildly(format!( "Compiled with -rdc, and none of the kernels that call it was measured: {}. Its device \
         functions count towards their registers. Build the device link too, or give the folder with \
         all of the objects as an input.",
        listed(files)?
    )))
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
        "The build wrote {files} without ptxas's report of it, and its code does not mark its spills, \
         so those are unknown. A compiler cache may have supplied it, or the build may hide the \
         compiler's output or drop -Xptxas -v."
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
        first.built.shared.label(),
        names::stable(kernel.symbol.as_deref()?),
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
        (
            figures.spill_bytes().filter(|bytes| *bytes > 0),
            "bytes spilled",
        ),
    ];
    let known = parts
        .iter()
        .filter_map(|(value, shared)| Some(format!("{} {shared}", (*value)?)));
    known.collect::<Vec<_>>().join(" / ")
}
