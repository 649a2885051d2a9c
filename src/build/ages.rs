//! Holds an output that regguard never saw made to the files that may have changed it since.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::compile::Compile;
use super::identity::build_files;
use super::inputs::{Inputs, Scanner};
use super::step::Step;
use crate::gpu::file_type::FileType;
use crate::util::files::{self, modified};

pub struct Ages<'a> {
    command: &'a [OsString],
    dir: &'a Path,
    root: &'a Path,
    last_build_file: OnceCell<Option<PathBuf>>,
    last_header: OnceCell<Option<PathBuf>>,
}

impl<'a> Ages<'a> {
    /// For the build `command`, which ran in `dir`.
    pub fn new(command: &'a [OsString], dir: &'a Path, root: &'a Path) -> Self {
        Self {
            command,
            dir,
            root,
            last_build_file: OnceCell::new(),
            last_header: OnceCell::new(),
        }
    }

    pub fn newer_build_file(&self, output: &Path) -> Option<&Path> {
        let all = || build_files(self.command, self.dir, self.root);
        newer(self.last_build_file.get_or_init(|| newest(all())), output)
    }

    fn newer_header(&self, output: &Path) -> Option<&Path> {
        let is_header = |path: &PathBuf| FileType::of(path) == Some(FileType::Header);
        let all = || files::unignored(self.root).filter(is_header);
        newer(self.last_header.get_or_init(|| newest(all())), output)
    }

    /// Why the output may not be what the build would make now, `by` that compile. The build makes one that
    /// `is_tracked` again whenever its command changes.
    pub fn doubt(
        &self,
        output: &Path,
        by: Option<&Compile>,
        is_tracked: bool,
        scanner: &mut Scanner,
    ) -> Option<String> {
        let of_header = || by.is_none().then(|| self.newer_header(output))?;
        let untracked = (!is_tracked).then(|| self.newer_build_file(output).or_else(of_header));
        let file = match untracked.flatten() {
            Some(file) => scanner.label(file),
            None => Step::planned(by?.clone(), output)
                .and_then(|step| scanner.newer_than_output(&step, &Inputs::default()))?,
        };
        Some(format!("{file} is newer"))
    }
}

fn newest(files: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    files.into_iter().max_by_key(|file| modified(file))
}

fn newer<'a>(file: &'a Option<PathBuf>, output: &Path) -> Option<&'a Path> {
    (file.as_deref()).filter(|file| modified(file) > modified(output))
}
