//! The sources of a commit and of the working tree, and which piece of the one became which of the other.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::Itertools;

use super::likeness::{self, Content, Piece};
use super::number;
use crate::gpu::file_type::FileType;
use crate::gpu::names::{self, UserCode};
use crate::model::{Function, Text};
use crate::read::python;
use crate::source::index::{self, Index, Site};
use crate::source::walk::{self, Scanned};
use crate::util::git::Git;
use crate::util::words::identifiers;

/// The functions and classes around a kernel's lambdas, and among its template arguments.
fn user_code(name: &str) -> Vec<&str> {
    let codes = UserCode::all(name)
        .into_iter()
        .chain(UserCode::around_region(name));
    let owners = codes.map(|code| code.owner.trim_end_matches(" const"));
    owners.chain(UserCode::classes(name)).collect()
}

fn keys(name: &str) -> impl Iterator<Item = String> + use<> {
    index::keys(&names::origin(name, None).routine)
}

/// The words that name the user's part of a kernel, in lower case.
pub fn own_keys(name: &str) -> Vec<String> {
    let mut own = user_code(name);
    own.extend(own.is_empty().then_some(name));
    own.into_iter()
        .filter_map(|name| keys(name).last())
        .collect()
}

pub fn is_code(path: &str) -> bool {
    python::is_python(path) || FileType::of(path).is_some_and(FileType::is_code)
}

/// The words of the sources that differ from those of some commits.
pub struct Edited(HashSet<String>);

impl Edited {
    pub fn read(root: &Path, commits: impl Iterator<Item = String>) -> Self {
        let changes = commits
            .filter_map(|commit| Git::at(root).changes(&commit))
            .flatten();
        let paths = changes
            .filter_map(|change| change.new)
            .filter(|path| is_code(path));
        let mut words = HashSet::new();
        for path in paths.unique() {
            let text = std::fs::read(root.join(path)).unwrap_or_default();
            words.extend(
                identifiers(&String::from_utf8_lossy(&text))
                    .map(|word| word.trim_end_matches('_').to_ascii_lowercase()),
            );
        }
        Self(words)
    }

    /// Whether they name the user's part of a kernel.
    pub fn may_define(&self, name: &str) -> bool {
        own_keys(name).iter().any(|key| self.0.contains(key))
    }
}

/// The names to look for, and what the working tree has of them.
pub struct Present {
    wanted: HashSet<String>,
    files: Vec<Scanned>,
}

impl Present {
    pub fn read<'r>(root: &Path, rows: impl Iterator<Item = &'r Function>) -> Self {
        let names = rows.map(|row| &*row.name).dedup();
        let wanted = names
            .flat_map(|name| user_code(name).into_iter().chain([name]))
            .flat_map(keys)
            .collect();
        Self {
            files: walk::walk(root, &wanted),
            wanted,
        }
    }
}

/// The old tree and the new.
pub struct Trees<'a> {
    root: &'a Path,
    pub indexes: [Index; 2],
    /// Of the files that changed: the old text, and the path now.
    changed: HashMap<Text, (Vec<u8>, Option<Text>)>,
    /// Their paths now, and those of added files, each with its old one.
    former: HashMap<Text, Option<Text>>,
}

impl<'a> Trees<'a> {
    pub fn read(root: &'a Path, commit: &str, Present { wanted, files }: &Present) -> Option<Self> {
        let git = Git::at(root);
        let changes = git.changes(commit)?;
        let (mut changed, mut former) = (HashMap::new(), HashMap::new());
        for change in changes {
            let [old, new] = [change.old, change.new]
                .map(|path| path.filter(|path| is_code(path)).map(Text::from));
            former.extend(new.clone().map(|new| (new, old.clone())));
            if let Some(old) = old {
                let text = git.blob(commit, &old).ok()?;
                changed.insert(old, (text, new));
            }
        }
        let new = files.clone();
        let kept = new
            .iter()
            .filter(|file| !former.contains_key(&*file.path))
            .cloned();
        let edited = changed
            .iter()
            .filter_map(|(path, (text, _))| walk::scan(path.to_string(), text, wanted));
        let old = kept
            .chain(edited)
            .sorted_by(|a, b| a.path.cmp(&b.path))
            .collect();
        Some(Self {
            root,
            indexes: [old, new].map(Index::new),
            changed,
            former,
        })
    }

    pub fn bytes(&self, side: usize, path: &Text) -> Vec<u8> {
        match self.changed.get(path).filter(|_| side == 0) {
            Some((text, _)) => text.clone(),
            None => std::fs::read(self.root.join(&**path)).unwrap_or_default(),
        }
    }

    pub fn text(&self, side: usize, path: &Text) -> String {
        String::from_utf8_lossy(&self.bytes(side, path)).into_owned()
    }

    pub fn changed_paths(&self, side: usize) -> Vec<Text> {
        match side {
            0 => self.changed.keys().cloned().collect(),
            _ => self.former.keys().cloned().collect(),
        }
    }

    /// A file's path on the other side. The outer `None` is for one that did not change.
    pub fn counterpart(&self, side: usize, path: &Text) -> Option<Option<&Text>> {
        match side {
            0 => self.changed.get(path).map(|(_, new)| new.as_ref()),
            _ => self.former.get(path).map(Option::as_ref),
        }
    }

    /// The new path of a function that the other side's file defines too, with the same scope and parameters.
    fn lasting_path<'p>(&'p self, side: usize, piece: &'p Piece) -> Option<&'p Text> {
        let other = self
            .counterpart(side, &piece.path)
            .unwrap_or(Some(&piece.path))?;
        let is_it = |site: &Site| {
            site.path == *other
                && site.definition.parameters == piece.parameters
                && (&site.definition.scope, site.kernel) == (&piece.scope.0, piece.scope.1)
        };
        let lasts = match python::is_python(other) {
            true => !python::lines(&self.text(1 - side, other), &piece.name).is_empty(),
            false => self.indexes[1 - side].named(&piece.name).iter().any(is_it),
        };
        lasts.then_some(if side == 0 { other } else { &piece.path })
    }

    /// For each piece, the number that it shares with what it was or became.
    pub fn numbers<'p>(
        &self,
        pieces: &[Vec<&'p Piece>; 2],
    ) -> Option<[HashMap<&'p Piece, u64>; 2]> {
        let (mut numbers, mut open) = ([HashMap::new(), HashMap::new()], [Vec::new(), Vec::new()]);
        let (mut texts, mut lasting) = (HashMap::new(), HashMap::<_, [Option<_>; 2]>::new());
        for (side, piece) in
            (0..2).flat_map(|side| pieces[side].iter().map(move |piece| (side, *piece)))
        {
            let has_changed = self.counterpart(side, &piece.path).is_some();
            let kept = match piece.name.is_empty() {
                true => (!has_changed).then(|| number(piece)),
                false => (self.lasting_path(side, piece))
                    .map(|path| number((path, &piece.scope, &piece.name, &piece.parameters))),
            };
            numbers[side].insert(piece, kept.unwrap_or(number((side, piece))));
            let mut content = || {
                let text = texts
                    .entry((side, &piece.path))
                    .or_insert_with(|| self.bytes(side, &piece.path));
                (piece, Content::of(piece, text))
            };
            match kept {
                None => open[side].push(content()),
                Some(kept) if has_changed => {
                    lasting.entry(kept).or_default()[side] = Some(content())
                }
                Some(_) => {}
            }
        }
        let mut places = vec![None; open[0].len()];
        for (path, own) in (0..open[0].len()).into_group_map_by(|at| &open[0][*at].0.path) {
            if let Some((_, Some(new))) = self.changed.get(path) {
                let lines = Vec::from_iter(own.iter().map(|at| &open[0][*at].0.lines));
                for (at, place) in own.iter().zip(likeness::places(
                    &self.text(0, path),
                    &self.text(1, new),
                    &lines,
                )) {
                    places[*at] = Some((new.clone(), place));
                }
            }
        }
        let lasting = lasting.into_iter().sorted_by_key(|(kept, _)| *kept);
        let lasting =
            Vec::from_iter(lasting.filter_map(|(kept, [old, new])| Some((kept, [old?.1, new?.1]))));
        for (side, groups) in likeness::groups(&open, &places)?.into_iter().enumerate() {
            for ((piece, content), group) in open[side].iter().zip(groups) {
                let own = group.map(|new| number((1_usize, open[1][new].0)));
                let taken = || likeness::taker(content, side, &lasting).filter(|_| piece.scope.1);
                numbers[side].extend(own.or_else(taken).map(|own| (*piece, own)));
            }
        }
        Some(numbers)
    }
}
