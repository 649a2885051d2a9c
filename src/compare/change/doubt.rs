//! A parent that is built now gets the change's own compiler and command, and so shares any loss that those cause.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Parent, Subject};
use crate::model::{Measurement, Text, Toolchain};
use crate::util::words::listed;

/// What is known of the command that built a parent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Command {
    /// Whether the change edits it, where its diff shows that.
    pub is_edited: Option<bool>,
    /// The device flags that it spells out itself.
    pub flags: BTreeSet<Text>,
}

#[derive(Default)]
pub struct Doubt {
    /// The baseline's toolchain and the parent's, where they differ.
    pub toolchains: Option<[Toolchain; 2]>,
    /// The sources whose flags are not the baseline's.
    other_flags: BTreeSet<Text>,
    /// Those that the baseline has no flags for, and whose command may be another.
    unrecorded: BTreeSet<Text>,
    /// The command is the parent's own, so other flags come from its build files.
    pub has_own_command: bool,
}

impl Doubt {
    /// `labels` is the baseline that says how the parent is meant to be built.
    pub fn of(parent: &Parent, labels: Option<&Measurement>) -> Self {
        let Some(labels) = labels.filter(|_| !parent.is_kept) else {
            return Self::default();
        };
        let (built, command) = (&parent.measurement, &parent.command);
        let other_flags = BTreeSet::from_iter(built.with_other_flags(labels).cloned());
        let stored = BTreeSet::from_iter(labels.flags.values().flat_map(words));
        let is_new = |flag| {
            !labels.flags.is_empty() && command.flags.contains(flag) && !stored.contains(flag)
        };
        let unrecorded = built.flags.iter().filter(|(source, flags)| {
            !labels.flags.contains_key(*source)
                && (!other_flags.is_empty()
                    || command
                        .is_edited
                        .unwrap_or_else(|| words(flags).any(is_new)))
        });
        Self {
            toolchains: (!is_same(&labels.toolchain, &built.toolchain))
                .then(|| [labels, built].map(|side| side.toolchain.clone())),
            unrecorded: unrecorded.map(|(source, _)| source.clone()).collect(),
            has_own_command: command.is_edited == Some(false)
                && !other_flags
                    .iter()
                    .any(|source| words(&built.flags[source]).any(is_new)),
            other_flags,
        }
    }

    /// Whether the baseline's compiler or flags are not the parent's.
    pub fn has_other_build(&self) -> bool {
        self.toolchains.is_some() || !self.other_flags.is_empty()
    }

    /// Whether the parent may have got this kernel of `run` from the change's own compiler or command.
    pub fn covers(&self, run: &Measurement, (name, arch): &Subject) -> bool {
        let is_doubted =
            |source: Text| self.other_flags.contains(&source) || self.unrecorded.contains(&source);
        self.toolchains.is_some()
            || run.rows_named(name, arch).any(|row| {
                (row.unit.as_ref()).map_or(self.has_other_build(), |unit| {
                    is_doubted(unit.stored_source())
                })
            })
    }

    /// Continues "The base commit".
    pub fn reason(&self) -> String {
        let name = |toolchain: &Toolchain| match toolchain.is_known() {
            true => toolchain.to_string(),
            false => "an unknown compiler".to_owned(),
        };
        match (&self.toolchains, listed(&self.other_flags)) {
            (Some([old, new]), _) => format!(
                "was built just now with {}, and the baseline with {}",
                name(new),
                name(old)
            ),
            (_, Some(sources)) => {
                format!("was built just now, with other flags for {sources} than the baseline has")
            }
            _ => format!(
                "was built just now, by a command that may have changed, and the baseline has no flags for {}",
                listed(&self.unrecorded).unwrap_or_default()
            ),
        }
    }

    pub fn way_out(&self) -> String {
        let kept = match self.toolchains {
            Some(_) => "compiler, build with the baseline's (--cuda)",
            None => "flags, build with the baseline's",
        };
        format!(
            "If this change keeps the {kept}, or judge against the base alone with --no-baseline."
        )
    }
}

fn words(flags: &BTreeSet<Text>) -> impl Iterator<Item = &str> {
    flags.iter().flat_map(|flags| flags.split_whitespace())
}

/// Part of a build may use only some of the families.
fn is_same(baseline: &Toolchain, built: &Toolchain) -> bool {
    let mut old =
        (baseline.compilers()).filter(|old| built.compilers().any(|new| new.family == old.family));
    built.is_known()
        && built.compilers().all(|new| baseline.has(new))
        && old.all(|old| built.has(old))
}
