//! One source file, with the command that compiled it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::fix::build_line::{self, MakeRule};
use crate::fix::edit;
use crate::measure::run::{Compile, Environment, NVCC_VARIABLES};
use crate::model::SourceEdit;
use crate::source::{self, Includes};
use crate::target::arguments::{Arguments, Role};
use crate::target::compilers::Family;
use crate::target::file_type::FileType;

/// What a trial does to a compile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tweak {
    /// The control.
    Nothing,
    Cap(u32),
    Edit(SourceEdit),
}

pub struct Unit<'a> {
    pub compile: &'a Compile,
    pub arguments: Arguments,
    pub source: PathBuf,
    /// The source, for messages.
    pub label: String,
    /// The source and the project's files that it may include, as the compiler would spell them.
    files: BTreeSet<PathBuf>,
    /// The same, with links resolved.
    real_files: BTreeSet<PathBuf>,
    root: &'a Path,
}

pub const OUTPUT: &str = "trial.out";

/// The units of these compiles. `root` has its links resolved.
pub fn all<'a>(compiles: &'a [Compile], root: &'a Path) -> Vec<Unit<'a>> {
    let mut includes = Includes::default();
    let mut units = Vec::new();
    for compile in compiles {
        let resolve = |path: &str| resolve(&compile.dir.join(path));
        let arguments = Arguments::parse(compile.family, &compile.all_words(), &resolve);
        let is_own = |path: &Path| path.starts_with(root) || path.starts_with(&compile.dir);
        let folders = Vec::from_iter(arguments.paths(Role::IncludeFolder).filter(|p| is_own(p)));
        for source in &arguments.sources {
            let first = arguments.paths(Role::IncludedFile).chain([&**source]);
            let files = includes.closure(first.map(Path::to_owned).collect(), &folders, is_own);
            units.push(Unit {
                compile,
                arguments: arguments.clone(),
                source: source.clone(),
                label: crate::util::files::from_root(root, source)
                    .unwrap_or_else(|| source.display().to_string()),
                real_files: files
                    .iter()
                    .filter_map(|file| file.canonicalize().ok())
                    .collect(),
                files,
                root,
            });
        }
    }
    units
}

/// A file keeps its own name: it includes from where its link is, not from where that leads.
fn resolve(path: &Path) -> Option<PathBuf> {
    if !path.is_file() {
        return path.canonicalize().ok();
    }
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

impl Unit<'_> {
    /// Whether the compile may read this file, given from the root.
    pub fn reads(&self, path: &str) -> bool {
        self.real_files.contains(&self.root.join(path))
    }

    /// Whether a cap that is set for one of the two would reach the other too.
    pub fn shares_flags(&self, other: &Self) -> bool {
        self.source == other.source || std::ptr::eq(self.compile, other.compile)
    }

    /// The compile, set to read the project and to write only in `scratch`, which must be empty.
    pub fn command(&self, change: &Tweak, scratch: &Path) -> Result<Command> {
        let family = self.compile.family;
        let tree = scratch.join("tree");
        let edit = match change {
            Tweak::Edit(edit) => Some(edit),
            _ => None,
        };
        edit.map(|edit| self.copy_sources(edit, &tree))
            .transpose()?;
        let copy = |path: &Path| Some(inside(&tree, path)).filter(|copy| copy.exists());
        let mut command = self.compile.command();
        command
            .current_dir(scratch)
            .args(self.arguments.words(&copy));
        // What a compiler finds beside the source, or Fortran's modules in the working folder.
        let beside = self.source.parent().filter(|_| edit.is_some());
        let modules = FileType::of(&self.source)
            .is_some_and(FileType::is_fortran)
            .then_some(&*self.compile.dir);
        for folder in beside.into_iter().chain(modules) {
            command.arg(format!("-I{}", folder.display()));
        }
        // nvcc can leave the host's half of the work out.
        command.arg(if family == Family::Nvcc {
            "-fatbin"
        } else {
            "-c"
        });
        command.arg(copy(&self.source).unwrap_or_else(|| self.source.clone()));
        command.args(["-o", OUTPUT]).args(family.verbose_flags());
        if let Tweak::Cap(registers) = change {
            command.args(family.cap_flags(*registers));
        }
        for name in NVCC_VARIABLES.into_iter().chain([
            "MAKEFLAGS",
            "DEPENDENCIES_OUTPUT",
            "SUNPRO_DEPENDENCIES",
        ]) {
            command.env_remove(name);
        }
        command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, scratch)));
        command.env("CCACHE_DISABLE", "1");
        Ok(command)
    }

    /// Copies the files that the compile reads into `tree`, and edits the copy.
    fn copy_sources(&self, edit: &SourceEdit, tree: &Path) -> Result<()> {
        let edited = self.root.join(&edit.path);
        for file in &self.files {
            let mut text = fs_err::read(file)?;
            if fs_err::canonicalize(file)? == edited {
                text = edit::apply(&text, edit)
                    .with_context(|| format!("{} has changed", edit.path))?;
            }
            let copy = inside(tree, file);
            fs_err::create_dir_all(copy.parent().unwrap_or(tree))?;
            let copied = |path: &Path| self.files.contains(path).then(|| inside(tree, path));
            fs_err::write(copy, source::redirected(&text, copied))?;
        }
        for folder in self.arguments.paths(Role::IncludeFolder) {
            fs_err::create_dir_all(inside(tree, folder))?;
        }
        Ok(())
    }

    /// What to paste into the CMake or Make file to give this compile the flags.
    pub fn build_line(&self, flags: &[String]) -> Option<String> {
        self.cmake_line(flags).or_else(|| self.make_line(flags))
    }

    fn cmake_line(&self, flags: &[String]) -> Option<String> {
        let output = self.arguments.output.as_ref()?.replace('\\', "/");
        let (target, _) = output.split_once("CMakeFiles/")?.1.split_once(".dir/")?;
        let read = |dir: &Path| std::fs::read_to_string(dir.join("CMakeCache.txt")).ok();
        let cache = self.compile.dir.ancestors().find_map(read)?;
        let home = cache
            .lines()
            .find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="))?;
        let home = Path::new(home).canonicalize().ok()?;
        let (up, path) = (home.ancestors().enumerate()).find_map(|(up, folder)| {
            Some((up, crate::util::files::from_root(folder, &self.source)?))
        })?;
        let variable = format!("${{CMAKE_SOURCE_DIR}}/{}", "../".repeat(up));
        Some(build_line::cmake_line(&variable, &path, target, flags))
    }

    fn make_line(&self, flags: &[String]) -> Option<String> {
        const LEVEL: &str = "MAKELEVEL";
        let level = self.compile.environment.get(LEVEL)?;
        if Environment::inherited().get(LEVEL) == Some(level) {
            return None;
        }
        let read = |name| std::fs::read_to_string(self.compile.dir.join(name)).ok();
        let makefile = ["GNUmakefile", "makefile", "Makefile"]
            .into_iter()
            .find_map(read);
        let source = Path::new(self.source.file_name()?);
        let object = source.with_extension("o");
        let recipe = MakeRule {
            family: self.compile.family,
            fortran: FileType::of(source).is_some_and(FileType::is_fortran),
            capped: self.arguments.capped,
            source: source.to_str()?,
            output: self.arguments.output.as_deref().or(object.to_str())?,
        };
        Some(build_line::make_line(
            &makefile.unwrap_or_default(),
            &recipe,
            flags,
        ))
    }
}

/// Where a file with this full path is in a copy of the tree. No path leads out of the copy.
fn inside(tree: &Path, path: &Path) -> PathBuf {
    let is_name = |part: &std::path::Component| matches!(part, std::path::Component::Normal(_));
    tree.join(PathBuf::from_iter(path.components().filter(is_name)))
}
