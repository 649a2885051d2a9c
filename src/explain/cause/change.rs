//! What differs from a commit, in parts that can be taken back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::{EitherOrBoth, Itertools};

use super::edits::FileDiff;
use crate::build::includes::Includes;
use crate::model::{Lines, Text};
use crate::util::git::Git;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    /// An option as it was, and as it is.
    Flag(Option<String>, Option<String>),
    /// A file's place among [`Change::files`], and an edit's in that.
    Edit(usize, usize),
}

impl Part {
    /// Whether the kernel computes the same without it, as without any flag but a macro.
    pub fn keeps_work(&self) -> bool {
        matches!(self, Self::Flag(old, new) if old.iter().chain(new).all(|option| !option.starts_with("-D") && !option.starts_with("-U")))
    }
}

pub type Parts = BTreeSet<Part>;

pub struct File {
    /// From the root.
    pub label: String,
    pub diff: FileDiff,
}

#[derive(Default)]
pub struct Change {
    pub files: Vec<File>,
    /// By full path, a file's place among `files`.
    pub places: BTreeMap<PathBuf, usize>,
    /// What stands at the paths that are gone, for an `#include` that is taken back.
    pub gone: BTreeMap<PathBuf, Vec<u8>>,
}

impl Change {
    /// Of the files that `wanted` lets through. Empty where git lacks the commit.
    pub fn since(root: &Path, commit: &str, wanted: impl Fn(&str) -> bool) -> Self {
        let (git, mut change) = (Git::at(root), Self::default());
        for one in git
            .changes(commit)
            .into_iter()
            .flatten()
            .filter(|one| one.old.iter().chain(&one.new).any(|path| wanted(path)))
        {
            let Ok(old) = one
                .old
                .as_ref()
                .map_or(Ok(Vec::new()), |path| git.blob(commit, path))
            else {
                continue;
            };
            let Some(label) = one.new else {
                change
                    .gone
                    .extend(one.old.map(|path| (root.join(path), old)));
                continue;
            };
            let path = root.join(&label);
            let Ok(new) = std::fs::read(&path) else {
                continue;
            };
            let renamed = one.old.filter(|old| *old != label);
            change.gone.extend(renamed.map(|old| {
                (
                    root.join(old),
                    format!("#include \"{}\"\n", path.display()).into(),
                )
            }));
            change.places.insert(path, change.files.len());
            change.files.push(File {
                label,
                diff: FileDiff::new(&old, &new),
            });
        }
        change
    }

    /// Finds what either side of the change includes.
    pub fn includes(&self) -> Includes {
        let mut includes = Includes::default();
        self.gone
            .iter()
            .for_each(|(path, text)| includes.add_text(path, text));
        self.places
            .iter()
            .for_each(|(path, &at)| includes.add_text(path, &self.files[at].diff.text(|_| true)));
        includes
    }

    /// The place of a file that a compile reads, perhaps through a link.
    pub fn place(&self, path: &Path) -> Option<usize> {
        self.places.get(&path.canonicalize().ok()?).copied()
    }

    /// The parts in hunks. A flag stands by itself.
    pub fn hunks(&self, parts: &Parts) -> Vec<Parts> {
        let parts = Vec::from_iter(parts.iter().cloned());
        let are_near = |a: &Part, b: &Part| matches!((a, b), (&Part::Edit(file, first), &Part::Edit(other, second)) if file == other && self.files[file].diff.are_near(first, second));
        parts
            .chunk_by(are_near)
            .map(|hunk| hunk.iter().cloned().collect())
            .collect()
    }

    /// `None` for a flag.
    pub fn lines(&self, hunk: &Parts) -> Option<Lines> {
        let (&Part::Edit(file, first), &Part::Edit(_, last)) = hunk.first().zip(hunk.last())?
        else {
            return None;
        };
        let File { label, diff } = &self.files[file];
        let [line, end_line] = diff.span(first, last);
        Some(Lines {
            path: label.clone(),
            line,
            end_line,
        })
    }

    pub fn name(&self, hunk: &Parts) -> String {
        match hunk.first() {
            Some(Part::Flag(Some(old), Some(new))) => format!("the change from {old} to {new}"),
            Some(Part::Flag(Some(old), None)) => format!("the removal of {old}"),
            Some(Part::Flag(None, Some(new))) => new.clone(),
            _ => self
                .lines(hunk)
                .map(|lines| lines.to_string())
                .unwrap_or_default(),
        }
    }
}

/// How a compile's options differ from the nearest of its source's old ones. An option with another value is one part.
pub fn flags(old: &BTreeSet<Text>, new: &[&str]) -> Parts {
    let differences = |old: &Text| {
        let old = Vec::from_iter(old.split_whitespace());
        let name = |option: &str| {
            option
                .split('=')
                .next()
                .unwrap_or(option)
                .trim_end_matches(|c: char| option.starts_with("-O") && c.is_ascii_digit())
                .to_owned()
        };
        let [went, came] = [(&old[..], new), (new, &old[..])].map(|(own, other)| {
            own.iter()
                .filter(|option| !other.contains(option))
                .map(|option| option.to_string())
                .sorted_by_key(|option| name(option))
        });
        let pairs = went.merge_join_by(came, |a, b| name(a).cmp(&name(b)));
        Parts::from_iter(
            pairs
                .map(EitherOrBoth::left_and_right)
                .map(|(old, new)| Part::Flag(old, new)),
        )
    };
    old.iter()
        .map(differences)
        .min_by_key(Parts::len)
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_with_another_value_is_one_part() {
        let old = ["-O2 -DN=4 -DNDEBUG -arch=sm_80", "-G -DA -DB -DC -DD -DE"]
            .map(Text::from)
            .into();
        let parts = flags(&old, &["-O3", "-DN=8", "-arch=sm_80", "--use_fast_math"]);
        let change = Change::default();
        let names = Vec::from_iter(change.hunks(&parts).iter().map(|hunk| change.name(hunk)));
        assert_eq!(
            names,
            [
                "--use_fast_math",
                "the change from -DN=4 to -DN=8",
                "the removal of -DNDEBUG",
                "the change from -O2 to -O3"
            ]
        );
    }
}
