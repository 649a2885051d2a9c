//! What an update changed in a baseline.

use std::io::{self, Write};

use super::counted;
use super::text::inert;
use crate::model::{Kernel, Measurement};
use crate::{baseline, pairing};

/// Of each kind of change, this many are listed; `git diff` has the rest.
const SHOWN: usize = 40;

pub fn write(
    old: &Measurement,
    new: &Measurement,
    label: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    if let Some(toolchain) = new
        .toolchain
        .as_ref()
        .filter(|_| new.toolchain != old.toolchain)
    {
        let was = old
            .toolchain
            .as_ref()
            .map(|was| format!("{was} → "))
            .unwrap_or_default();
        writeln!(out, "toolchain: {}", inert(&(was + toolchain)))?;
    }
    let groups = [
        (&old.kernels, &new.kernels),
        (&old.functions, &new.functions),
    ]
    .map(|(old, new)| pairing::groups(old, new, false));
    let subject =
        |row: &Kernel| format!("{} {}", row.name, row.arch.as_deref().unwrap_or("unknown"));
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
        lines
            .iter()
            .take(SHOWN)
            .try_for_each(|line| writeln!(out, "{}", inert(line)))?;
        if lines.len() > SHOWN {
            writeln!(out, "  and {} more", lines.len() - SHOWN)?;
        }
    }
    let (changed, removed, added) = (counted(changed.len(), "row"), removed.len(), added.len());
    writeln!(
        out,
        "Wrote {}: {changed} changed, {added} added, {removed} removed",
        inert(label)
    )
}
