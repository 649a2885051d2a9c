//! Follows kernels from a commit to the working tree, by their definitions.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::path::Path;

use foldhash::quality::FixedState;
use itertools::Itertools;

use super::index::{self, Index, Site};
use super::likeness::{self, Content, Piece};
use super::{directives, walk};
use crate::gpu::file_type::FileType;
use crate::gpu::names::{self, Specialisation, UserCode};
use crate::model::{Function, Kind, Lineage, Measurement, Text};
use crate::read::python;
use crate::util::git::Git;

/// `commit_of` is asked where `old` was measured, if any row needs following: for the rows of each family of lambdas or
/// regions, and with none for all the others.
pub fn follow(
    root: &Path,
    commit_of: impl Fn(&[&Function]) -> Option<String>,
    old: &Measurement,
    new: &Measurement,
) -> Lineage {
    let ([olds, mut news], mut all) = (unsettled([old, new]), Lineage::default());
    if olds.is_empty() || news.is_empty() {
        return all;
    }
    let families = olds.iter().copied().into_group_map_by(|row| family(row));
    let commit = |(family, rows): (Option<String>, Vec<&Function>)| {
        let commit = commit_of(if family.is_some() { &rows } else { &[] });
        (family, commit)
    };
    let commits = HashMap::<_, _>::from_iter(families.into_iter().map(commit));
    for commit in commits.values().flatten().sorted().dedup() {
        // A family's new rows go with its old ones. Any other may have come from any commit.
        let is_its = |row: &&Function| {
            commits
                .get(&family(row))
                .is_none_or(|own| own.as_ref() == Some(commit))
        };
        let rows = [&olds, &news].map(|side| Vec::from_iter(side.iter().copied().filter(is_its)));
        let found = lineage(root, commit, &rows).unwrap_or_default();
        let taken = HashSet::<_>::from_iter(rows[0].iter().filter_map(|row| found.of(0, row)));
        news.retain(|row| {
            found
                .of(1, row)
                .is_none_or(|number| !taken.contains(&number))
        });
        all.absorb(found);
    }
    all
}

fn family(row: &Function) -> Option<String> {
    row.name
        .contains('#')
        .then(|| names::unnumbered(&row.name).0)
}

/// The rows that their names do not pair. A number may have passed to another lambda or region, so a row of one brings
/// all of its family. A name may have passed to another kernel, so a kernel brings those of its file.
fn unsettled(sides: [&Measurement; 2]) -> [Vec<&Function>; 2] {
    let is_settled = |row: &Function, other: &Measurement| {
        other.rows_named(&row.name, &row.arch).any(|one| {
            let is_same_file = row
                .file()
                .zip(one.file())
                .is_none_or(|(own, other)| own == other);
            match row.kind {
                Kind::Kernel if row.name.contains('#') => {
                    is_same_file && one.figures.agrees_with(&row.figures)
                }
                Kind::Kernel => is_same_file,
                _ => is_same_file && names::parameters(one) == names::parameters(row),
            }
        })
    };
    let all = |side: usize| sides[side].kernels.iter().chain(&sides[side].functions);
    let open = [0, 1]
        .map(|side| Vec::from_iter(all(side).filter(|row| !is_settled(row, sides[1 - side]))));
    let families = HashSet::<_>::from_iter(open.iter().flatten().filter_map(|row| family(row)));
    let is_named = |row: &Function| {
        row.kind == Kind::Kernel && family(row).is_none() && !names::is_specialisation(&row.name)
    };
    let files = HashSet::<_>::from_iter(
        open.iter()
            .flatten()
            .filter(|row| is_named(row))
            .map(|row| row.file()),
    );
    [0, 1].map(|side| {
        let is_wanted = |row: &&Function| match family(row) {
            Some(own) => families.contains(&own),
            None => {
                is_named(row) && files.contains(&row.file()) || !is_settled(row, sides[1 - side])
            }
        };
        all(side).filter(is_wanted).collect()
    })
}

/// The old tree and the new.
struct Trees<'a> {
    root: &'a Path,
    indexes: [Index; 2],
    /// Of the files that changed: the old text, and the path now.
    changed: HashMap<Text, (Vec<u8>, Option<Text>)>,
    /// Their paths now, and those of added files, each with its old one.
    former: HashMap<Text, Option<Text>>,
}

fn lineage(root: &Path, commit: &str, rows: &[Vec<&Function>; 2]) -> Option<Lineage> {
    let trees = Trees::read(root, commit, rows)?;
    let pieces = [0, 1].map(|side| {
        let regions = rows[side]
            .iter()
            .filter_map(|row| Some((row.file(), names::region_of(&row.name)?)));
        let counts = regions
            .map(|(file, (routine, nth))| ((file, routine), nth))
            .into_grouping_map()
            .max();
        let mut known = HashMap::new();
        Vec::from_iter(rows[side].iter().map(|row| {
            let count = names::region_of(&row.name)
                .map_or(0, |(routine, _)| counts[&(row.file(), routine)]);
            known
                .entry((&row.name, row.file()))
                .or_insert_with(|| trees.pieces(side, row, count))
                .clone()
        }))
    });
    let distinct = pieces
        .each_ref()
        .map(|side| Vec::from_iter(side.iter().flatten().unique()));
    let numbers = trees.numbers(&distinct)?;
    let mut lineage = Lineage::default();
    for side in 0..2 {
        for (row, own) in rows[side]
            .iter()
            .zip(&pieces[side])
            .filter(|(_, own)| !own.is_empty())
        {
            lineage.insert(
                side,
                row,
                number(Vec::from_iter(own.iter().map(|piece| numbers[side][piece]))),
            );
        }
    }
    Some(lineage)
}

fn number(key: impl Hash) -> u64 {
    FixedState::default().hash_one(key)
}

impl<'a> Trees<'a> {
    fn read(root: &'a Path, commit: &str, rows: &[Vec<&Function>; 2]) -> Option<Self> {
        let git = Git::at(root);
        let changes = git.changes(commit)?;
        let mut wanted = HashSet::new();
        for name in rows.iter().flatten().map(|row| &row.name).dedup() {
            let codes = UserCode::all(name)
                .into_iter()
                .chain(UserCode::around_region(name));
            for name in codes
                .map(|code| code.owner.trim_end_matches(" const"))
                .chain([&**name])
            {
                wanted.extend(index::keys(&names::origin(name, None).routine));
            }
        }
        let is_code = |path: &String| {
            python::is_python(path)
                || FileType::of(path).is_some_and(|kind| kind.is_cpp() || kind.is_fortran())
        };
        let (mut changed, mut former) = (HashMap::new(), HashMap::new());
        for change in changes {
            let [old, new] =
                [change.old, change.new].map(|path| path.filter(is_code).map(Text::from));
            former.extend(new.clone().map(|new| (new, old.clone())));
            if let Some(old) = old {
                let text = git.blob(commit, &old).ok()?;
                changed.insert(old, (text, new));
            }
        }
        let new = walk::walk(root, &wanted);
        let kept = new
            .iter()
            .filter(|file| !former.contains_key(&*file.path))
            .cloned();
        let edited = changed
            .iter()
            .filter_map(|(path, (text, _))| walk::scan(path.to_string(), text, &wanted));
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

    fn bytes(&self, side: usize, path: &Text) -> Vec<u8> {
        match self.changed.get(path).filter(|_| side == 0) {
            Some((text, _)) => text.clone(),
            None => std::fs::read(self.root.join(&**path)).unwrap_or_default(),
        }
    }

    fn text(&self, side: usize, path: &Text) -> String {
        String::from_utf8_lossy(&self.bytes(side, path)).into_owned()
    }

    /// A file's path on the other side. The outer `None` is for one that did not change.
    fn counterpart(&self, side: usize, path: &Text) -> Option<Option<&Text>> {
        match side {
            0 => self.changed.get(path).map(|(_, new)| new.as_ref()),
            _ => self.former.get(path).map(Option::as_ref),
        }
    }

    /// What a row's kernel is written in: its lambdas, its region, or else its function. `regions` counts its routine's.
    fn pieces(&self, side: usize, row: &Function, regions: usize) -> Vec<Piece> {
        let index = &self.indexes[side];
        let unnamed = |site: &Site, lines| Piece {
            path: site.path.clone(),
            lines,
            bytes: None,
            name: String::new(),
            scope: Default::default(),
            parameters: Vec::new(),
        };
        if let Some(parts) = Specialisation::parse(&row.name) {
            return Vec::from_iter(self.python_piece(side, row, parts.function));
        } else if let Some((_, nth)) = names::region_of(&row.name) {
            let region = || {
                let (site, all, end) = match UserCode::around_region(&row.name) {
                    Some(code) => {
                        let site = index.owner(&code)?.clone();
                        let lambda = site.lambda(&code)?.clone();
                        (site, lambda.directives, lambda.last_line + 1)
                    }
                    None => {
                        let site = Site::sole(&index.sites_of(row))?.clone();
                        let (all, end) = (
                            site.definition.directives.clone(),
                            site.definition.lines.end,
                        );
                        (site, all, end)
                    }
                };
                let start = directives::line(&all, nth, regions, row.own_registers.is_some())?;
                let next = all.iter().map(|one| one.line).find(|line| *line > start);
                Some(unnamed(&site, start..next.unwrap_or(end)))
            };
            return Vec::from_iter(region());
        } else if row.name.contains('#') {
            let lambda = |code: UserCode| {
                let site = index.owner(&code)?;
                let lambda = site.lambda(&code)?;
                Some(Piece {
                    bytes: Some(lambda.bytes.clone()),
                    ..unnamed(site, lambda.line..lambda.last_line + 1)
                })
            };
            return UserCode::all(&row.name)
                .into_iter()
                .filter_map(lambda)
                .collect();
        }
        let sites = index.sites_of(row);
        let function = Site::sole(&sites).map(
            |Site {
                 path,
                 definition,
                 kernel,
                 ..
             }| Piece {
                path: path.clone(),
                lines: definition.lines.clone(),
                bytes: None,
                name: definition.name.clone(),
                scope: (definition.scope.clone(), *kernel),
                parameters: definition.parameters.clone(),
            },
        );
        Vec::from_iter(function)
    }

    /// Only in a file that changed. Otherwise it is the caller that asks for other configurations.
    fn python_piece(&self, side: usize, row: &Function, function: &str) -> Option<Piece> {
        let path = row
            .file()
            .filter(|path| self.counterpart(side, path).is_some())?;
        let text = self.text(side, path);
        let start = python::lines(&text, function)
            .into_iter()
            .exactly_one()
            .ok()?;
        let mut rest = text.lines().skip(start as usize - 1);
        let indentation = |line: &str| line.len() - line.trim_start().len();
        let own = indentation(rest.next()?);
        let body = rest.take_while(|line| {
            indentation(line) > own
                || line.trim().is_empty()
                || line.trim_start().starts_with([')', '#'])
        });
        Some(Piece {
            path: path.clone(),
            lines: start..start + 1 + body.count() as u32,
            bytes: None,
            name: function.to_owned(),
            scope: Default::default(),
            parameters: Vec::new(),
        })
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
    fn numbers<'p>(&self, pieces: &[Vec<&'p Piece>; 2]) -> Option<[HashMap<&'p Piece, u64>; 2]> {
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
                let taken =
                    || likeness::taker(content, side, &lasting).filter(|_| !piece.name.is_empty());
                numbers[side].extend(own.or_else(taken).map(|own| (*piece, own)));
            }
        }
        Some(numbers)
    }
}
