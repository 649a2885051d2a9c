//! What an update changed in a baseline.

use std::io::{self, Write};

use super::text::inert;
use crate::compare::pairing;
use crate::config::baseline;
use crate::model::{Function, Measurement};
use crate::util::words::counted;

/// Of each kind of change, this many are listed; `git diff` has the rest.
const SHOWN: usize = 40;

/// A line for each change, then how many rows were changed, removed and added.
pub fn lines(old: &Measurement, new: &Measurement) -> (Vec<String>, [usize; 3]) {
    let mut all = Vec::new();
    if new.toolchain.is_known() && new.toolchain != old.toolchain {
        let was = old
            .toolchain
            .is_known()
            .then(|| format!("{} → ", old.toolchain));
        all.push(format!(
            "toolchain: {}{}",
            was.unwrap_or_default(),
            new.toolchain
        ));
    }
    for (library, version) in new
        .libraries
        .iter()
        .filter(|(name, version)| old.libraries.get(*name) != Some(version))
    {
        let was = old
            .libraries
            .get(library)
            .map(|was| format!("{was} → "))
            .unwrap_or_default();
        all.push(format!("{library}: {was}{version}"));
    }
    let groups = [
        (&old.kernels, &new.kernels),
        (&old.functions, &new.functions),
    ]
    .map(|(old, new)| pairing::groups(old, new, false));
    let subject =
        |row: &Function| format!("{} {}", row.name, row.arch.as_deref().unwrap_or("unknown"));
    let (mut changed, mut removed, mut added) = (Vec::new(), Vec::new(), Vec::new());
    for group in groups.iter().flatten() {
        let (before, after) = (
            baseline::print_figures(group.before),
            baseline::print_figures(group.after),
        );
        match (group.before.first(), group.after.first()) {
            (Some(old), Some(new)) if old.name != new.name => changed.push(format!(
                "~ {}: {before} → {after}, was {}",
                subject(new),
                old.name
            )),
            (Some(_), Some(new)) if before != after => {
                changed.push(format!("~ {}: {before} → {after}", subject(new)))
            }
            (Some(old), None) => removed.push(format!("- {}: {before}", subject(old))),
            (None, Some(new)) => added.push(format!("+ {}: {after}", subject(new))),
            _ => {}
        }
    }
    for lines in [&changed, &removed, &added] {
        all.extend(lines.iter().take(SHOWN).cloned());
        if lines.len() > SHOWN {
            all.push(format!("  and {} more", lines.len() - SHOWN));
        }
    }
    (all, [changed.len(), removed.len(), added.len()])
}

pub fn write(
    old: &Measurement,
    new: &Measurement,
    label: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (lines, [changed, removed, added]) = lines(old, new);
    lines
        .iter()
        .try_for_each(|line| writeln!(out, "{}", inert(line)))?;
    let changed = counted(changed, "row");
    writeln!(
        out,
        "Wrote {}: {changed} changed, {added} added, {removed} removed",
        inert(label)
    )
}
