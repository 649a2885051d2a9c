//! The baseline that an `accept` commits.
//!
//! The gate measured the merge commit, but the commit goes on the pull request's head. So only
//! the entries that changed are carried over, and only where the head has what the gate saw.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::update::{self, Choice, Selection};
use crate::config::baseline;
use crate::config::gate_files::GateFiles;
use crate::config::policy::Pattern;
use crate::model::{Function, Measurement, Text};

pub struct Acceptance {
    pub before: Measurement,
    pub after: Measurement,
}

/// A workflow says where it builds only a part. Any other run of it is whole, so what it lacks has left the build.
pub fn selection<'a>(
    gate_files: &GateFiles,
    only: &'a [Pattern],
    choice: Option<&'a Choice>,
) -> Selection<'a> {
    Selection {
        only,
        choice,
        partial: gate_files.partial,
        prune: !gate_files.partial,
        ..Selection::default()
    }
}

/// `None` when nothing would change.
pub fn accept(
    gate_files: &GateFiles,
    measurement: &Measurement,
    selection: Selection,
    head: Option<&str>,
) -> Result<Option<Acceptance>> {
    let parse = |text: &str| baseline::parse(text, &gate_files.baseline_path);
    let mut seen = gate_files.baseline_for(measurement)?.unwrap_or_default();

    // Printing and parsing again drops the fields that a baseline does not store.
    let wanted = parse(&baseline::print(
        &update::apply(&seen, measurement, selection).baseline,
    ))?;
    let lineage = std::mem::take(&mut seen.lineage);
    let is_empty = wanted.kernels.is_empty() && wanted.functions.is_empty();
    if wanted == seen || (is_empty && gate_files.baseline.is_none()) {
        return Ok(None);
    }
    if head.is_some() != gate_files.baseline.is_some() {
        bail!("the base branch has added or removed the baseline");
    }
    let before = head.map(parse).transpose()?.unwrap_or_default();
    let after = Measurement {
        toolchain: carry(
            "the toolchain",
            &seen.toolchain,
            &wanted.toolchain,
            &before.toolchain,
        )?
        .clone(),
        libraries: carry(
            "the libraries",
            &seen.libraries,
            &wanted.libraries,
            &before.libraries,
        )?
        .clone(),
        flags: carry_keys(&seen.flags, &wanted.flags, &before.flags)?,
        accepted: carry_keys(&seen.accepted, &wanted.accepted, &before.accepted)?,
        kernels: carry_entries(&seen.kernels, &wanted.kernels, &before.kernels)?,
        functions: carry_entries(&seen.functions, &wanted.functions, &before.functions)?,
        units: before
            .units
            .union(&wanted.units)
            .filter(|unit| {
                let [seen, wanted, head] =
                    [&seen, &wanted, &before].map(|side| side.units.contains(*unit));
                if seen == wanted { head } else { wanted }
            })
            .cloned()
            .collect(),
        ..Measurement::default()
    };
    let before = Measurement { lineage, ..before };
    Ok(Some(Acceptance { before, after }))
}

/// Whether the text that git merged has each entry whole, from the side that changed it, and no
/// row of a file that either side removed.
pub fn is_merge(ancestor: &str, [ours, theirs]: [&str; 2], merged: &str) -> bool {
    let parsed = [ancestor, ours, theirs, merged].map(|text| baseline::parse(text, ""));
    let [ancestor, Ok(ours), Ok(theirs), Ok(merged)] = parsed else {
        return false;
    };
    let sides = [ancestor.unwrap_or_default(), ours, theirs, merged];
    let revives_a_file = (sides[0].units.intersection(&sides[3].units))
        .any(|file| sides.iter().any(|side| !side.units.contains(file)));
    let kernels = entries(sides.each_ref().map(|side| &side.kernels[..]));
    let functions = entries(sides.each_ref().map(|side| &side.functions[..]));
    !revives_a_file
        && kernels
            .chain(functions)
            .all(|(_, [ancestor, ours, theirs, merged])| {
                (merged == ours && (theirs == ancestor || theirs == ours))
                    || (merged == theirs && ours == ancestor)
            })
}

fn carry<T: PartialEq>(what: &str, seen: T, wanted: T, head: T) -> Result<T> {
    if seen == wanted {
        Ok(head)
    } else if seen == head {
        Ok(wanted)
    } else {
        bail!("the base branch has changed the entry for `{what}` too")
    }
}

fn carry_keys<T: PartialEq + Clone>(
    seen: &BTreeMap<Text, T>,
    wanted: &BTreeMap<Text, T>,
    head: &BTreeMap<Text, T>,
) -> Result<BTreeMap<Text, T>> {
    let mut all = BTreeMap::new();
    for key in wanted.keys().chain(head.keys()) {
        let value = carry(key, seen.get(key), wanted.get(key), head.get(key))?;
        all.extend(value.map(|value| (key.clone(), value.clone())));
    }
    Ok(all)
}

fn carry_entries(
    seen: &[Function],
    wanted: &[Function],
    head: &[Function],
) -> Result<Vec<Function>> {
    let mut rows = Vec::new();
    for (name, [seen, wanted, head]) in entries([seen, wanted, head]) {
        let entry = carry(name, seen, wanted, head)?;
        // Entries that print alike can differ in unprinted fields. Prefer `wanted`, which saw this run.
        rows.extend_from_slice(if entry == wanted { wanted.0 } else { entry.0 });
    }
    Ok(rows)
}

/// Each name with its entry on every side. A parsed baseline is sorted by name.
fn entries<const N: usize>(
    sides: [&[Function]; N],
) -> impl Iterator<Item = (&Text, [Entry<'_>; N])> {
    let mut all = BTreeMap::new();
    for (side, rows) in sides.into_iter().enumerate() {
        for named in rows.chunk_by(|a, b| a.name == b.name) {
            all.entry(&named[0].name).or_insert([Entry(&[]); N])[side] = Entry(named);
        }
    }
    all.into_iter()
}

/// The rows of one name. Two are equal if a baseline prints them alike.
#[derive(Clone, Copy)]
struct Entry<'a>(&'a [Function]);

impl PartialEq for Entry<'_> {
    fn eq(&self, other: &Self) -> bool {
        let printed = |entry: &Self| {
            let archs = entry.0.chunk_by(|a, b| a.arch == b.arch);
            Vec::from_iter(archs.map(|rows| (rows[0].arch.clone(), baseline::print_figures(rows))))
        };
        let origin = |row: &Function| (row.parameters.clone(), row.unit.clone(), row.source_listed);
        printed(self) == printed(other) && self.0.iter().map(origin).eq(other.0.iter().map(origin))
    }
}
