//! One source file, with the command that compiled it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::build::Compile;
use crate::build::includes::{Includes, redirected};
use crate::build::recompile::{self, Change, Scratch, copy_of};
use crate::gpu::arguments::{Arguments, Role};
use crate::gpu::product::Product;
use crate::model::SourceEdit;
use crate::util::files::from_root;

/// What a trial does to a compile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tweak {
    /// No change. This compile is the control with which trials are compared.
    Nothing,
    Cap(u32),
    Edit(SourceEdit),
}

/// A compile with other texts for its files, or other options.
pub struct Rewrite {
    /// By full path. They include every file of the project that it may read.
    pub texts: BTreeMap<PathBuf, Vec<u8>>,
    /// As a baseline spells them.
    pub dropped: Vec<String>,
    pub added: Vec<String>,
    pub keeps_ptx: bool,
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
    pub files: BTreeSet<PathBuf>,
    pub root: &'a Path,
}

impl<'a> Unit<'a> {
    /// One for each source of the command. `root` has its links resolved.
    pub(super) fn all(
        compile: &'a Compile,
        is_built: bool,
        root: &'a Path,
        includes: &mut Includes,
    ) -> Vec<Self> {
        let arguments = recompile::arguments(compile.family, &compile.all_words(), &compile.dir);
        let unit = |source: &PathBuf| {
            let unit = Self {
                compile,
                is_built,
                arguments: arguments.clone(),
                source: source.clone(),
                label: from_root(root, source).unwrap_or_else(|| source.display().to_string()),
                files: BTreeSet::new(),
                root,
            };
            Self {
                files: unit.scan(includes),
                ..unit
            }
        };
        arguments.sources.iter().map(unit).collect()
    }

    /// The source and the project's files that it may include.
    pub fn scan(&self, includes: &mut Includes) -> BTreeSet<PathBuf> {
        let is_own =
            |path: &Path| path.starts_with(self.root) || path.starts_with(&self.compile.dir);
        let folders = Vec::from_iter(
            self.arguments
                .paths(Role::IncludeFolder)
                .filter(|p| is_own(p)),
        );
        let first = self
            .arguments
            .paths(Role::IncludedFile)
            .chain([&*self.source]);
        includes.closure(first.map(Path::to_owned).collect(), &folders, is_own)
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

    /// The files that the compile reads, with this edit.
    pub(super) fn edited(&self, edit: &SourceEdit) -> Result<Rewrite> {
        let (edited, mut texts) = (self.root.join(&edit.path), BTreeMap::new());
        for file in &self.files {
            let mut text = fs_err::read(file)?;
            if fs_err::canonicalize(file)? == edited {
                text = edit
                    .apply(&text)
                    .with_context(|| format!("{} has changed", edit.path))?;
            }
            texts.insert(file.clone(), text);
        }
        Ok(Rewrite {
            texts,
            dropped: Vec::new(),
            added: Vec::new(),
            keeps_ptx: false,
        })
    }

    /// Writes the texts into `scratch`, and gives the change that reads them.
    pub(super) fn copy<'r>(&self, rewrite: &'r Rewrite, scratch: &Scratch) -> Result<Change<'r>> {
        for (file, text) in &rewrite.texts {
            let copy = copy_of(file, scratch);
            fs_err::create_dir_all(copy.parent().unwrap_or(scratch.path()))?;
            let copied = |path: &Path| {
                rewrite
                    .texts
                    .contains_key(path)
                    .then(|| copy_of(path, scratch))
            };
            fs_err::write(copy, redirected(text, copied))?;
        }
        for folder in self.arguments.paths(Role::IncludeFolder) {
            fs_err::create_dir_all(copy_of(folder, scratch))?;
        }
        Ok(Change::Copies {
            dropped: &rewrite.dropped,
            added: &rewrite.added,
            keeps_ptx: rewrite.keeps_ptx,
        })
    }
}
