//! A measurement of some units, which regguard compiled apart from any build.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use itertools::Itertools;

use super::built::Binaries;
use super::parts::Parts;
use super::probes::Probes;
use super::{Measured, Request, steps};
use crate::build::Step;
use crate::model::Text;

/// `host` are the objects of other files that may launch their kernels. No `untouched` source can.
pub fn measure(
    request: &Request,
    root: &Path,
    (all, host): (&[Step], &[PathBuf]),
    untouched: BTreeSet<Text>,
) -> Result<Measured> {
    let mut parts = Parts::default();
    parts.binaries = Binaries::new(root, Some(UNIX_EPOCH));
    let read = steps::read(all, Some(root), &mut parts.binaries);
    for object in host {
        parts.binaries.add_output(object);
    }
    let probes = Probes {
        dir: root,
        started: SystemTime::now(),
        baseline: None,
        logged: Vec::new(),
    };
    parts.steps = steps::account(read, &probes, &mut parts.log, &mut parts.binaries);
    parts.saved.diagnostics.append(&mut parts.steps.gaps);
    let (mut scope, compiles) = (parts.scope(request)?, parts.take_compiles(root));
    parts.compilers = compiles
        .iter()
        .map(|compile| compile.compiler.clone())
        .unique()
        .collect();
    parts.saved.untouched = untouched;
    parts.saved.is_apart = true;
    let measurement = parts.finish(&scope, request, Some(root));
    scope.partial = !measurement.untouched.is_empty();
    Ok(Measured {
        measurement,
        scope,
        compiles,
        units: None,
        only_configures: false,
        kept_at: None,
    })
}
