//! Judges one input against another.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::compare::judge;
use crate::config::policy::Policy;
use crate::fix;
use crate::fix::gate::Gate;
use crate::measure::{self, Request, measure, sources};
use crate::model::{Level, Report};
use crate::source;

/// `request` says how to measure both.
pub fn run(
    [old, new]: [&PathBuf; 2],
    request: &Request,
    policy: &Policy,
    root: &Path,
) -> Result<Report> {
    let read = |path: &PathBuf, variant| {
        let mut measured = measure(&Request {
            inputs: std::slice::from_ref(path),
            variant,
            cuda: request.cuda.filter(|_| measure::is_binary_input(path)),
            ..*request
        })?;
        for diagnostic in &mut measured.measurement.diagnostics {
            if !diagnostic.message.contains(&*path.to_string_lossy()) {
                *diagnostic = diagnostic.clone().about(path.display());
            }
        }
        anyhow::Ok(measured)
    };
    // OLD may be of another variant: comparing two toolkits' measurements is a fair use.
    let old = read(old, None)?.measurement;
    let mut new = read(new, request.variant)?;
    sources::note_absent(&mut new.measurement, &old, root);
    source::note_definitions(root, policy, &[], &mut new.measurement);
    let doubts = old
        .diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.level <= Level::Warning);
    new.measurement.diagnostics.splice(..0, doubts.cloned());

    let mut report = judge(Some(&old), &new.measurement, policy, &new.scope);
    let gate = Gate {
        policy,
        variant: &new.scope.variant,
    };
    fix::suggest(root, &mut report, &new.measurement, &[], &gate);
    Ok(report)
}
