//! From the paths of sources and outputs to units.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::model::{Measurement, Text, Unit};
use crate::util::files::{from_root, real};
use crate::util::git::Git;

/// Makes units, for sources that git was asked about once.
pub struct Namer<'a> {
    /// With its links resolved.
    root: Option<&'a Path>,
    ignored: HashSet<String>,
}

impl<'a> Namer<'a> {
    pub fn new<'s>(root: Option<&'a Path>, sources: impl Iterator<Item = &'s PathBuf>) -> Self {
        let ignored = root.map(|root| {
            let inside =
                BTreeSet::from_iter(sources.filter_map(|source| from_root(root, &real(source))));
            Git::at(root).ignored(&inside)
        });
        Self {
            root,
            ignored: ignored.unwrap_or_default(),
        }
    }

    /// `None` for a source outside the repository.
    pub fn unit(&self, source: &Path, output: Option<&Path>) -> Option<Arc<Unit>> {
        let (root, real_source) = (self.root?, real(source));
        let source = from_root(root, &real_source)?;
        let spell = |path: &Path| {
            Text::from(from_root(root, path).unwrap_or_else(|| path.display().to_string()))
        };
        Some(Arc::new(Unit {
            is_generated: self.ignored.contains(&source) || !real_source.exists(),
            source: source.into(),
            output: output.map(spell),
        }))
    }
}

/// Settles the rows that have no unit. `are_all_known` says that each source of the run has one.
pub fn finish(measurement: &mut Measurement, are_all_known: bool) {
    // A library only repeats the sources of the objects beside it.
    let units = &mut measurement.units;
    let compiled = units.iter().filter(|unit| unit.output.is_some());
    let compiled = HashSet::<_>::from_iter(compiled.map(|unit| unit.source.clone()));
    units.retain(|unit| unit.output.is_some() || !compiled.contains(&unit.source));
    for row in measurement
        .kernels
        .iter_mut()
        .chain(&mut measurement.functions)
    {
        if row.unit.is_none() {
            row.unit = row
                .symbol
                .as_deref()
                .and_then(|symbol| named_in(symbol, units));
        }
        row.source_listed = row.unit.is_some() || (are_all_known && !units.is_empty());
    }
}

/// A static kernel that is compiled for a device link has its file's name in its symbol, as in
/// `__nv_static_25__a0754cde_4_a_cu_09d379b9__Z4initPf`. That is all that a `-dlto` link leaves of its origin.
fn named_in(symbol: &str, units: &BTreeSet<Arc<Unit>>) -> Option<Arc<Unit>> {
    symbol.starts_with("__nv_static_").then_some(())?;
    let mut named = units.iter().filter(|unit| {
        let name = unit.source.rsplit('/').next().unwrap_or_default();
        let spelled = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        symbol.contains(&format!("_{}_{spelled}_", name.len()))
    });
    named.next().filter(|_| named.next().is_none()).cloned()
}
