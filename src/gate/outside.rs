//! Digests of all that a whole build may read: its tree, and what it takes from elsewhere.

use std::collections::{BTreeSet, HashSet};
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3Default;

use crate::build::inputs::{self, Scanner};
use crate::build::plain::Plain;
use crate::build::{Compile, compile};
use crate::gpu::file_type;
use crate::measure::Request;
use crate::measure::scratch::paths_in;
use crate::util::{actions, files};

pub const OWN_FOLDER: &str = ".regguard";
/// A folder with more, as behind a link to a disk of data, is not worth comparing.
const MOST_FILES: usize = 50_000;

/// What a build takes from outside the tree.
pub struct Outside {
    plain: Plain,
    /// Those that its commands name, or that its sources may include.
    pub files: BTreeSet<PathBuf>,
    /// With the system's and the toolkit's headers, which the scan leaves out.
    folders: BTreeSet<PathBuf>,
}

impl Outside {
    /// `None` where it may take anything. In a workflow it may, since that workflow's own steps set up the machine.
    pub fn of(request: &Request, root: &Path, dir: &Path, compiles: &[Compile]) -> Option<Self> {
        let environment = request.environment().ok()?;
        let plain = match actions::is_running() {
            true => Plain::default(),
            false => Plain::of(request.build, &files::real(dir), &environment)?,
        };
        let operands = plain.lines.iter().flat_map(|(words, dir)| {
            words
                .iter()
                .flat_map(|word| paths_in(word))
                .map(|path| dir.join(path))
        });
        let (mut scanner, mut is_open) = (Scanner::new(root), false);
        let read = compiles.iter().chain(&plain.compiles).flat_map(|compile| {
            let options = compile::options_files(&compile.args).map(|file| compile.dir.join(file));
            let sources = Vec::from_iter(
                compile
                    .words
                    .iter()
                    .filter(|word| file_type::is_source(word))
                    .map(|word| files::real(&compile.dir.join(word))),
            );
            let included = scanner.closure(Some(compile), sources.into_iter());
            is_open |= included
                .keys()
                .any(|file| scanner.includes.scan(file).has_computed_include);
            included
                .into_keys()
                .chain(options)
                .chain(compile.named_files(&inputs::in_toolkit(compile, &["lib", "lib64"])))
                .chain(inputs::tools(compile))
                .chain([compile.program.clone()])
        });
        let files = BTreeSet::from_iter(operands.chain(read));
        (actions::is_running() || !is_open).then_some(())?;
        let outside = |paths: BTreeSet<PathBuf>| {
            paths
                .into_iter()
                .map(|path| files::real(&path))
                .filter(|path| !path.starts_with(root))
        };
        Some(Self {
            files: outside(files).filter(|path| path.is_file()).collect(),
            folders: outside(
                plain
                    .compiles
                    .iter()
                    .flat_map(inputs::header_folders)
                    .collect(),
            )
            .collect(),
            plain,
        })
    }

    /// Whether it has nothing that is neither `other`'s nor in that one's tree, as an ignored toolkit may be.
    pub fn is_within(&self, other: &Self, tree: &Path) -> bool {
        let mut more = self
            .files
            .difference(&other.files)
            .chain(self.folders.difference(&other.folders));
        more.all(|path| path.starts_with(tree))
    }

    /// The commands are part of it, since a makefile may include another from anywhere.
    pub fn digest(&self) -> Option<u64> {
        let files = Vec::from_iter(self.files.iter().map(|path| (path, files::hash(path))));
        let folders: Option<Vec<_>> = self
            .folders
            .iter()
            .map(|folder| stamp(folder, &HashSet::new()))
            .collect();
        let mut hasher = Xxh3Default::new();
        (&self.plain.lines, files, folders?).hash(&mut hasher);
        Some(hasher.finish())
    }
}

/// A digest of all below a folder. What is not among its `own` files may be large, so it counts by size and time.
pub fn stamp(folder: &Path, own: &HashSet<PathBuf>) -> Option<u64> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp);
    walk.filter_entry(is_of_build);
    let mut hasher = Xxh3Default::new();
    let entries = Vec::from_iter(walk.build().take(MOST_FILES));
    (entries.len() < MOST_FILES).then_some(())?;
    for path in entries
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
    {
        match own.contains(&path) {
            true => files::hash(&path).hash(&mut hasher),
            false => path
                .metadata()
                .ok()
                .map(|facts| (facts.len(), files::changed(&facts)))
                .hash(&mut hasher),
        }
        path.hash(&mut hasher);
    }
    Some(hasher.finish())
}

/// The files that git would keep, hidden ones too.
pub fn unignored(folder: &Path) -> HashSet<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.hidden(false).filter_entry(is_of_build);
    walk.build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| !path.is_dir())
        .collect()
}

fn is_of_build(entry: &ignore::DirEntry) -> bool {
    entry.depth() == 0
        || [".git", OWN_FOLDER]
            .iter()
            .all(|name| entry.file_name() != *name)
}
