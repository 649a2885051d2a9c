//! The user's build, run on other sources in a scratch folder.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::build::confine::Confinement;
use crate::build::{self, Compile};
use crate::gpu::{file_type, names};
use crate::measure::{Measured, Request, measure};
use crate::model::Measurement;
use crate::util::files;
use crate::util::git::{Git, REPOSITORY_VARIABLES};
use crate::util::process::Signals;
use crate::util::words::some_of;

/// Variables that name include folders.
const INCLUDE_VARIABLES: [&str; 3] = ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"];
/// What a configured build folder holds.
const BUILD_FILES: [&str; 3] = ["CMakeCache.txt", "build.ninja", "Makefile"];

pub struct Scratch<'a> {
    /// What is built there, for messages.
    what: &'a str,
    /// The root of the user's tree, with links resolved.
    pub root: PathBuf,
    /// The working directory, from the root.
    pub folder: PathBuf,
}

pub struct Built {
    pub measured: Measured,
    pub folder: Folder,
}

/// A scratch build's folder, which is deleted when this is dropped.
pub struct Folder {
    /// It holds the tree, and whatever the build wrote beside that.
    pub top: PathBuf,
    pub tree: PathBuf,
    /// Where the build was started.
    pub working: PathBuf,
    _kept: TempDir,
    /// Dropped after `_kept`, so that a caught signal ends the process only once the folder is deleted.
    _signals: Signals,
}

impl<'a> Scratch<'a> {
    /// Refuses a build that would use the user's tree from there.
    pub fn new(what: &'a str, root: &Path, request: &Request) -> Result<Self> {
        let root = root.canonicalize()?;
        let here = std::env::current_dir()?.canonicalize()?;
        let folder = here.strip_prefix(&root).unwrap_or(Path::new("")).to_owned();
        let scratch = Self { what, root, folder };
        for word in request.build {
            for path in paths_in(word) {
                scratch.refuse_own(&path)?;
                scratch.refuse_output(&path)?;
            }
        }
        for folders in INCLUDE_VARIABLES.iter().filter_map(std::env::var_os) {
            std::env::split_paths(&folders).try_for_each(|folder| scratch.refuse_own(&folder))?;
        }
        Ok(scratch)
    }

    /// Refuses an absolute path to the user's root or to what git tracks there. A toolkit in an ignored folder is fine.
    fn refuse_own(&self, path: &Path) -> Result<()> {
        let real = path
            .canonicalize()
            .ok()
            .filter(|real| path.is_absolute() && real.starts_with(&self.root));
        let is_own = |real: &PathBuf| *real == self.root || Git::at(&self.root).tracks(real);
        ensure!(
            !real.as_ref().is_some_and(is_own),
            "the build names {}, in your own tree, so the build of {} would compare the new code with itself; use relative paths",
            path.display(),
            self.what
        );
        Ok(())
    }

    /// Refuses a build whose compiles read one of the user's tracked files.
    pub fn refuse_read<'f>(&self, read: impl Iterator<Item = &'f PathBuf>) -> Result<()> {
        let mut inside = read.filter(|file| file.starts_with(&self.root));
        inside.try_for_each(|file| self.refuse_own(file))
    }

    /// Of the user's untracked files, a scratch build may only use programs and folders of a toolkit.
    fn refuse_output(&self, path: &Path) -> Result<()> {
        let mut real = path
            .ancestors()
            .filter_map(|above| above.canonicalize().ok());
        let is_inside =
            path.is_absolute() && real.next().is_some_and(|real| real.starts_with(&self.root));
        let is_tool = || match path.is_dir() {
            true => !BUILD_FILES.iter().any(|name| path.join(name).exists()),
            false => which::which(path).is_ok(),
        };
        ensure!(
            !is_inside || is_tool(),
            "the build names {}, in your own tree, so the build of {} would use your files, and compare the new code with itself; use relative paths",
            path.display(),
            self.what
        );
        Ok(())
    }

    /// `own` are the compiles of the user's build. `fill` puts the sources in the folder that it is given. `hint`
    /// follows the name of what failed to build.
    pub fn build(
        &self,
        request: &Request,
        own: &[Compile],
        fill: impl FnOnce(&Path) -> Result<()>,
        hint: impl FnOnce() -> String,
    ) -> Result<Built> {
        let folder = self.fill(fill)?;
        let Folder { top, tree, .. } = &folder;
        for compile in own {
            self.refuse_shared_output(compile, request, tree)?;
        }
        let started = fs_err::metadata(top)?.modified()?;
        let states = |compiles: &[Compile]| {
            let outputs = compiles.iter().flat_map(|compile| compile.files().1);
            let state = |path: PathBuf| {
                let facts = path.metadata().ok().filter(|facts| facts.is_file())?;
                Some((path.canonicalize().ok()?, facts.modified().ok()?))
            };
            BTreeMap::from_iter(outputs.filter_map(state))
        };
        let before = states(own);
        let measured = measure(&self.request(&folder, request));
        let mut after = states(own);
        after.extend(measured.iter().flat_map(|built| states(&built.compiles)));
        after.retain(|path, time| {
            let is_written = before.get(path).map_or(*time >= started, |old| old != time);
            is_written && !path.starts_with(top)
        });
        self.refuse_strays(Vec::from_iter(after.into_keys()))?;
        let measured =
            measured.with_context(|| format!("in the build of {}{}", self.what, hint()))?;
        measured
            .compiles
            .iter()
            .try_for_each(|compile| self.refuse_compile(compile))?;
        self.refuse_imports(&measured.measurement, top)?;
        Ok(Built { measured, folder })
    }

    /// A new folder, with the sources that `fill` puts there.
    pub fn fill(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Folder> {
        let signals = Signals::catch();
        let kept = tempfile::Builder::new()
            .prefix("regguard-base-")
            .tempdir()?;
        let top = kept.path().canonicalize()?;
        // Under its own name, so that `../build` lands in scratch too.
        let tree = top.join(self.root.file_name().unwrap_or("tree".as_ref()));
        fill(&tree)?;
        let working = tree.join(&self.folder);
        fs_err::create_dir_all(&working)?;
        Ok(Folder {
            top,
            tree,
            working,
            _kept: kept,
            _signals: signals,
        })
    }

    /// The same request, confined to that folder.
    pub fn request<'r>(&'r self, folder: &'r Folder, request: &Request<'r>) -> Request<'r> {
        Request {
            source_root: Some(&folder.tree),
            dir: Some(&folder.working),
            baseline: None,
            running: build::Options {
                unset: REPOSITORY_VARIABLES,
                confinement: Some(Confinement {
                    scratch: &folder.top,
                    users_tree: &self.root,
                }),
                ..request.running
            },
            ..*request
        }
    }

    /// Refuses a build that wrote outside the user's tree, unless a relative path led it there, and that path stays
    /// in the scratch folder when it is followed from `tree`.
    fn refuse_shared_output(
        &self,
        compile: &Compile,
        request: &Request,
        tree: &Path,
    ) -> Result<()> {
        let top = tree.parent().unwrap_or(tree);
        let stays = |from_root: &Path| files::real(&tree.join(from_root)).starts_with(top);
        let dir = files::real(&compile.dir);
        for output in compile.files().1.iter().filter(|path| path.is_file()) {
            let real = output.canonicalize()?;
            let by_option = (dir.strip_prefix(&self.root).ok())
                .zip(output.strip_prefix(&compile.dir).ok())
                .map(|(dir, rest)| dir.join(rest));
            let by_command = (request.build.iter().flat_map(|word| paths_in(word)))
                .map(|path| self.folder.join(path))
                .filter(|path| {
                    let folder = files::real(&self.root.join(path));
                    real.starts_with(&folder) && !self.root.starts_with(&folder)
                });
            let mut ways = by_option.into_iter().chain(by_command).peekable();
            ensure!(
                real.starts_with(&self.root)
                    || (ways.peek().is_some() && ways.all(|way| stays(&way))),
                "the build writes {}, outside your tree, so the build of {} could overwrite it; build inside the \
                 tree, or beside it, in a folder that the command names as ../NAME",
                real.display(),
                self.what
            );
        }
        Ok(())
    }

    /// A build that could not be confined may have written anywhere. What it left there would pass for up to date.
    fn refuse_strays(&self, written: Vec<PathBuf>) -> Result<()> {
        written.iter().try_for_each(fs_err::remove_file)?;
        ensure!(
            written.is_empty(),
            "the build of {} wrote {} outside its scratch folder. That is deleted, but clean your build before \
             you use it again, and let it write only to relative paths",
            self.what,
            some_of(written.iter().map(|path| path.display()), 3)
        );
        Ok(())
    }

    /// Python may import the user's kernels, or an installed copy of them, in place of those in `top`.
    fn refuse_imports(&self, measurement: &Measurement, top: &Path) -> Result<()> {
        let rows = measurement
            .kernels
            .iter()
            .filter(|row| names::is_specialisation(&row.name));
        let files = BTreeSet::from_iter(
            rows.filter_map(|row| Path::new(row.source.as_deref()?).canonicalize().ok()),
        );
        for file in files.iter().filter(|file| !file.starts_with(top)) {
            let (text, name) = (std::fs::read(file).ok(), file.file_name());
            let has_it = |folder: &Path| {
                let mut walk = ignore::Walk::new(folder).flatten();
                walk.any(|entry| {
                    Some(entry.file_name()) == name && std::fs::read(entry.path()).ok() == text
                })
            };
            ensure!(
                !has_it(&self.root) || has_it(top) && !file.starts_with(&self.root),
                "Python imported {}, which is your code as it is now, so the run of {} would compare that with itself; \
                 let it import from the working folder, as with `-- sh -c 'PYTHONPATH=$PYTHONPATH:src pytest'`",
                file.display(),
                self.what
            );
        }
        Ok(())
    }

    fn refuse_compile(&self, compile: &Compile) -> Result<()> {
        let sources = compile
            .words
            .iter()
            .filter(|word| file_type::is_source(word))
            .map(|word| compile.dir.join(word));
        sources
            .chain(compile.include_folders())
            .try_for_each(|path| self.refuse_own(&path))
    }
}

/// Whatever may be a path in a word of a command.
pub fn paths_in(word: &OsStr) -> Vec<PathBuf> {
    let word = word.to_string_lossy();
    let parts = word.split([' ', '=', ',', '"', '\'', ';']);
    parts
        .map(|part| part.trim_start_matches("-I").into())
        .collect()
}
