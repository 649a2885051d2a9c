//! A new compiler as the cause.

use super::subject::Subject;
use crate::explain::blame;
use crate::explain::blame::attribution::{Blame, Culprit};
use crate::model::{Cause, CauseKind, Function, ToolchainChange};
use crate::replay::Runner;
use crate::toolkit::{self, CudaRequest};
use crate::util::console;

/// What the old nvcc makes of a unit. It is installed only for a run that was `given` a toolkit to install.
pub fn blame(
    change: &ToolchainChange,
    given: Option<&str>,
    unit: usize,
    runner: &Runner,
) -> Option<Blame> {
    let given = given.and_then(|text| text.parse::<CudaRequest>().ok());
    let wanted = CudaRequest::of_toolchain(&change.before, given.as_ref())?;
    runner.time_left().ok()?;
    let old = match given {
        Some(_) => toolkit::provide(&wanted.to_string()).ok()?,
        None => toolkit::installed(&wanted)?,
    };
    change.before.has(&old.compiler()?).then_some(())?;
    let unit = &runner.units[unit];
    console::note(format_args!(
        "finding the cause: compiling {} with {}",
        unit.label, change.before
    ));
    blame::of_compile(unit.compile, &unit.source, old, runner.time_left().ok()?).ok()
}

/// `None` where the old compiler gives the finding too.
pub fn cause(change: &ToolchainChange, blame: Option<&Blame>, subject: &Subject) -> Option<Cause> {
    let name = format!("the change from {} to {}", change.before, change.after);
    let (text, result) = match blame.filter(|blame| blame.compared > 0) {
        None => (
            format!(
                "the compiler changed from {} to {}; the old one was not tried",
                change.before, change.after
            ),
            None,
        ),
        Some(blame) => {
            let row = subject.row;
            let moved = blame.kernels.iter().find(|one| {
                (&one.name, &one.arch) == (&row.name, &row.arch)
                    && one.after.agrees_with(&row.figures)
            })?;
            subject
                .is_mended_by(&Function {
                    figures: moved.before,
                    ..subject.row.clone()
                })
                .then_some(())?;
            let stage = match moved.stage {
                Some(Culprit::FrontEnd) => "; the front end moved it",
                Some(Culprit::Ptxas) => "; ptxas moved it",
                Some(Culprit::Both) => "; both the front end and ptxas moved it",
                None => "",
            };
            (
                format!(
                    "with {} {}{stage}",
                    change.before,
                    subject.describe(Some(moved.before))
                ),
                Some(moved.before),
            )
        }
    };
    Some(Cause {
        kind: CauseKind::Toolchain,
        name,
        text,
        result,
        lines: None,
        edits: Vec::new(),
    })
}
