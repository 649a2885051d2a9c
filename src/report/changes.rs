//! What an update changed in a baseline.

use std::io::{self, Write};

use crate::compare::pairing::Group;
use crate::compare::update::Changes;
use crate::config::baseline::print_figures;
use crate::model::Function;
use crate::util::inert::inert;
use crate::util::words::counted;

/// Of each kind of change, this many are listed; `git diff` has the rest.
const SHOWN: usize = 40;

/// A line for each change.
pub fn lines(changes: &Changes) -> Vec<String> {
    let mut all = Vec::from_iter(changes.toolchain.map(|(old, new)| match old.is_known() {
        true if !new.is_known() => format!("toolchain: {old} → unknown"),
        true => format!("toolchain: {old} → {new}"),
        false => format!("toolchain: {new}"),
    }));
    all.extend(changes.libraries.iter().map(|(name, old, new)| match old {
        Some(old) => format!("{name}: {old} → {new}"),
        None => format!("{name}: {new}"),
    }));
    all.extend(
        changes
            .complete
            .as_ref()
            .map(|keys| format!("complete: [{keys}]")),
    );
    let (added, removed) = (changes.added_sources, changes.removed_sources);
    all.extend((added + removed > 0).then(|| format!("sources: {added} added, {removed} removed")));
    let flags = changes.with_other_flags;
    all.extend((flags > 0).then(|| format!("flags: changed for {}", counted(flags, "source"))));
    all.extend(
        (changes.accepted_again.iter())
            .map(|name| format!("= {name}: accepted, with its row as it was")),
    );
    for (key, count) in [
        ("file", changes.with_other_files),
        ("parameters", changes.with_other_parameters),
    ] {
        all.extend((count > 0).then(|| format!("{key}: changed in {}", counted(count, "kernel"))));
    }
    for groups in [&changes.changed, &changes.removed, &changes.added] {
        all.extend(groups.iter().take(SHOWN).filter_map(line));
        if groups.len() > SHOWN {
            all.push(format!(
                "  and {} more, which the baseline's diff shows",
                groups.len() - SHOWN
            ));
        }
    }
    all
}

fn line(group: &Group) -> Option<String> {
    let subject =
        |row: &Function| format!("{} {}", row.name, row.arch.as_deref().unwrap_or("unknown"));
    let (before, after) = (print_figures(&group.before), print_figures(&group.after));
    Some(match (group.before.first(), group.after.first()) {
        (Some(old), Some(new)) if old.name != new.name => {
            format!("~ {}: {before} → {after}, was {}", subject(new), old.name)
        }
        (Some(_), Some(new)) => format!("~ {}: {before} → {after}", subject(new)),
        (Some(old), None) => format!("- {}: {before}", subject(old)),
        (None, new) => format!("+ {}: {after}", subject(new?)),
    })
}

pub fn write(changes: &Changes, label: &str, out: &mut dyn Write) -> io::Result<()> {
    lines(changes)
        .iter()
        .try_for_each(|line| writeln!(out, "{}", inert(line)))?;
    writeln!(
        out,
        "Wrote {}: {} changed, {} added, {} removed",
        inert(label),
        changes.changed.len(),
        changes.added.len(),
        changes.removed.len()
    )
}
