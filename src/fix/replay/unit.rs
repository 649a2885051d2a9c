//! One source file, with the command that compiled it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::build::{Compile, NVCC_VARIABLES};
use crate::fix::edit;
use crate::gpu::arguments::{Arguments, Role};
use crate::gpu::file_type::FileType;
use crate::gpu::product::Product;
use crate::model::SourceEdit;
use crate::source::{self, Includes};
use crate::util::files::from_root;

/// What a trial does to a compile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tweak {
    /// No change. This compile is the control with which trials are compared.
    Nothing,
    Cap(u32),
    Edit(SourceEdit),
}

pub struct Unit<'a> {
    pub compile: &'a Compile,
    /// This run saw the command. Otherwise it comes from `compile_commands.json`.
    pub is_built: bool,
    pub arguments: Arguments,
    pub source: PathBuf,
    /// The source, for messages.
    pub label: String,
    /// The source and the project's files that it may include, as the compiler would spell them.
    pub(super) files: BTreeSet<PathBuf>,
    pub root: &'a Path,
}

pub const OUTPUT: &str = "trial.out";

/// Resolves links, except a file's own: its includes are searched for beside the link, not beside its target.
fn resolve(path: &Path) -> Option<PathBuf> {
    if !path.is_file() {
        return path.canonicalize().ok();
    }
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

impl<'a> Unit<'a> {
    /// One for each source of the command. `root` has its links resolved.
    pub(super) fn all(
        compile: &'a Compile,
        is_built: bool,
        root: &'a Path,
        includes: &mut Includes,
    ) -> Vec<Self> {
        let resolve = |path: &str| resolve(&compile.dir.join(path));
        let arguments = Arguments::parse(compile.family, &compile.all_words(), &resolve);
        let is_own = |path: &Path| path.starts_with(root) || path.starts_with(&compile.dir);
        let folders = Vec::from_iter(arguments.paths(Role::IncludeFolder).filter(|p| is_own(p)));
        let unit = |source: &PathBuf| {
            let first = arguments.paths(Role::IncludedFile).chain([&**source]);
            Self {
                compile,
                is_built,
                arguments: arguments.clone(),
                source: source.clone(),
                label: from_root(root, source).unwrap_or_else(|| source.display().to_string()),
                files: includes.closure(first.map(Path::to_owned).collect(), &folders, is_own),
                root,
            }
        };
        arguments.sources.iter().map(unit).collect()
    }

    /// The file that the build wrote for this source alone, if it wrote one.
    pub(super) fn object(&self) -> Option<PathBuf> {
        let words = self.compile.all_words();
        let product = Product(&words);
        let outputs = product.outputs(
            self.arguments.output.as_deref(),
            std::slice::from_ref(&self.source),
        );
        let output = outputs.first().filter(|_| !product.links())?;
        Some(self.compile.dir.join(output)).filter(|path| path.is_file())
    }

    /// The error says why no trial can give its figures.
    pub fn can_be_tried(&self) -> Result<(), String> {
        let flags = Product(&self.compile.all_words()).flags();
        match flags.link_time || flags.relocatable && !self.compile.family.reports() {
            true => Err("with -dlto, or HIP's -fgpu-rdc, the link compiles the code, and a trial does not repeat that".to_owned()),
            false => Ok(()),
        }
    }

    pub(super) fn describe(&self, change: &Tweak) -> String {
        match change {
            Tweak::Nothing => "as it is".to_owned(),
            Tweak::Cap(count) => {
                format!("with {}", self.compile.family.cap_flags(*count).join(" "))
            }
            Tweak::Edit(edit) => format!("with an edit at {}:{}", edit.path, edit.line),
        }
    }

    /// The compile, set to read the project and to write only in `scratch`, which must be empty.
    pub(super) fn command(
        &self,
        change: &Tweak,
        with_lines: bool,
        scratch: &Path,
    ) -> Result<Command> {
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
        command.args(family.device_only_flags());
        command.arg(copy(&self.source).unwrap_or_else(|| self.source.clone()));
        command.args(["-o", OUTPUT]).args(family.verbose_flags());
        match change {
            Tweak::Cap(registers) => command.args(family.cap_flags(*registers)),
            // `-G` has a line table of its own.
            Tweak::Nothing if with_lines && !Product(&self.compile.all_words()).flags().debug => {
                command.args(family.line_table_flag())
            }
            _ => &mut command,
        };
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
}

/// Where a file with this full path is in a copy of the tree. No path leads out of the copy.
fn inside(tree: &Path, path: &Path) -> PathBuf {
    let is_name = |part: &std::path::Component| matches!(part, std::path::Component::Normal(_));
    tree.join(PathBuf::from_iter(path.components().filter(is_name)))
}
