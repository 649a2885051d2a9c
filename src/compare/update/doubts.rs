//! What part of a build cannot show: whether a kernel that it measured is the one that a row stands for.
//!
//! A row says which kernel it is by its files and its parameters. A log names no files, and an old
//! baseline has neither.

use std::collections::HashSet;

use crate::compare::pairing::{Group, MatchKind, Pair, Reach};
use crate::gpu::names;
use crate::model::{Function, Text};

/// Measured names. A name goes whole, with all of its architectures.
#[derive(Default)]
pub struct Doubts<'a> {
    /// Perhaps other kernels than the rows that they were compared with, so both are stored.
    apart: HashSet<&'a Text>,
    /// They join rows whose parameters are unknown, and which may stand for an overload too.
    unsigned: HashSet<&'a Text>,
}

impl<'a> Doubts<'a> {
    pub fn of(groups: &[Group<'a>]) -> Self {
        let mut doubts = Self::default();
        let is_unsigned = |row: &Function| names::parameters(row).is_none();
        for group in groups.iter().filter(|group| !group.after.is_empty()) {
            let joins_namesakes =
                (group.before.iter()).any(|row| !row.files.are_known() && is_unsigned(row));
            for pair in group.pairs_by_file(true) {
                let set = match (pair.before, pair.after) {
                    (None, _) if joins_namesakes => &mut doubts.unsigned,
                    (Some(before), Some(after)) if group.reach(&pair) != Reach::Rebuilt => {
                        match is_elsewhere(group, &pair) || may_replace(before, after, group) {
                            false => &mut doubts.apart,
                            true if is_unsigned(before) => &mut doubts.unsigned,
                            true => continue,
                        }
                    }
                    _ => continue,
                };
                set.insert(&group.after[0].name);
            }
        }
        doubts
    }

    /// Whether the pair's old row stays beside the new one only because they may be two kernels.
    pub fn keeps_apart(&self, group: &Group, pair: &Pair) -> bool {
        group.reach(pair) != Reach::Rebuilt
            && !is_elsewhere(group, pair)
            && (pair.after).is_some_and(|row| self.apart.contains(&row.name))
    }

    pub fn hides_parameters(&self, measured: &Function) -> bool {
        self.unsigned.contains(&measured.name) && !self.apart.contains(&measured.name)
    }
}

/// Whether the old row is of a file that was not compiled, and the new one of another.
pub fn is_elsewhere(group: &Group, pair: &Pair) -> bool {
    group.reach(pair) == Reach::Untouched && pair.new_file.is_some()
}

/// Whether nothing is lost by storing `after` in place of `before`, whose file was perhaps not built.
fn may_replace(before: &Function, after: &Function, group: &Group) -> bool {
    // Figures from before the device link never replace linked ones, and get no entry either.
    if after.is_unlinked() && !before.is_unlinked() {
        return true;
    }
    if group.match_kind.guess().is_some() {
        // The lambdas and regions of one function are built together.
        return group.match_kind == MatchKind::Renumbered;
    }
    let is_unchanged = before.figures.agrees_with(&after.figures);
    let is_same_function = match (names::parameters(before), names::parameters(after)) {
        (_, None) => true,
        (Some(old), Some(new)) if old != new => return false,
        // Parameters do not tell static namesakes apart.
        (Some(_), _) => !group.has_namesakes,
        (None, _) => !names::may_have_overloads(after),
    };
    // Several files gave the row, and perhaps one was compiled. Unless it is a template's, theirs may be other kernels.
    let is_of_several = before.files.several().is_some()
        || (before.source_listed && !before.files.are_known() && after.files.are_known());
    is_unchanged || (is_same_function && (!is_of_several || after.name.contains(['<', '#'])))
}
