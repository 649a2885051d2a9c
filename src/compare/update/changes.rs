//! What differs between a baseline and the one that replaces it.

use crate::compare::pairing::{self, Group};
use crate::config::baseline;
use crate::model::{Measurement, Text, Toolchain, units_of};

#[derive(Default)]
pub struct Changes<'a> {
    /// Before and after.
    pub toolchain: Option<(&'a Toolchain, &'a Toolchain)>,
    /// Each library's name, its old version and its new one.
    pub libraries: Vec<(&'a str, Option<u32>, u32)>,
    /// The new list of the figures that are known for every kernel, if it grew or shrank.
    pub complete: Option<String>,
    /// The sources whose flags changed, or became known.
    pub with_other_flags: usize,
    /// The kernels whose losses were accepted with no change to their rows.
    pub accepted_again: Vec<&'a Text>,
    pub added_sources: usize,
    pub removed_sources: usize,
    /// Of the rows whose figures are the same: those with other files, and those with other parameters.
    pub with_other_files: usize,
    pub with_other_parameters: usize,
    pub changed: Vec<Group<'a>>,
    pub removed: Vec<Group<'a>>,
    pub added: Vec<Group<'a>>,
}

impl<'a> Changes<'a> {
    pub fn between(old: &'a Measurement, new: &'a Measurement) -> Self {
        let libraries = (new.libraries.iter())
            .map(|(name, version)| (&**name, old.libraries.get(name).copied(), *version));
        let mut changes = Self {
            toolchain: Some((&old.toolchain, &new.toolchain)).filter(|(old, new)| old != new),
            libraries: libraries
                .filter(|(_, old, new)| *old != Some(*new))
                .collect(),
            complete: Some(baseline::print_complete(new))
                .filter(|keys| !old.kernels.is_empty() && *keys != baseline::print_complete(old)),
            with_other_flags: (new.flags.iter())
                .filter(|(source, flags)| {
                    old.flags
                        .get(*source)
                        .map_or(old.flags.is_empty() && !old.kernels.is_empty(), |own| {
                            own != *flags
                        })
                })
                .count(),
            accepted_again: (new.accepted.keys())
                .filter(|name| new.accepted.get(*name) > old.accepted.get(*name))
                .collect(),
            added_sources: new.units.difference(&old.units).count(),
            removed_sources: old.units.difference(&new.units).count(),
            ..Self::default()
        };
        let kernels = pairing::groups(&old.kernels, &new.kernels, Some(&old.lineage));
        for group in kernels.into_iter().chain(pairing::groups(
            &old.functions,
            &new.functions,
            Some(&old.lineage),
        )) {
            let is_same = |name| {
                name == &group.before[0].name
                    && baseline::print_figures(&group.before)
                        == baseline::print_figures(&group.after)
            };
            match (&group.before[..], &group.after[..]) {
                ([], _) => changes.added.push(group),
                (_, []) => changes.removed.push(group),
                (_, [new, ..]) if !is_same(&new.name) => changes.changed.push(group),
                ([old, ..], [new, ..]) => {
                    changes.with_other_files += usize::from(
                        units_of(group.before.clone()) != units_of(group.after.clone()),
                    );
                    changes.with_other_parameters += usize::from(old.parameters != new.parameters);
                }
            }
        }
        changes
    }
}
