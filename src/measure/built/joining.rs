//! From the files that were read, and the log, to a measurement.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::scratch_link::Linker;
use super::spill_cache::SpillCache;
use super::{Binaries, find, gcc, launches, problems, sources, unreported};
use crate::measure::binary::Stage;
use crate::measure::join::{self, Binary};
use crate::measure::log::Log;
use crate::model::{Compiler, MadeFrom, Measurement};

/// How binaries are to be joined to their log.
pub struct Joining<'a> {
    /// The targets for GCC's PTX. If there is just one, it is also that of records whose log names none.
    pub archs: &'a [String],
    pub partial: bool,
    /// The run is partial, or is one shard.
    pub is_part: bool,
    /// Where the sources are that the files of a folder should be up to date with.
    pub source_root: Option<&'a Path>,
    /// The compilers that the build ran, or was given.
    pub compilers: &'a [PathBuf],
    /// The nvcc that `--cuda` asks for.
    pub asked: Option<&'a Compiler>,
}

impl Joining<'_> {
    pub fn sole_arch(&self) -> Option<&str> {
        self.archs
            .first()
            .filter(|first| self.archs.iter().all(|arch| arch == *first))
            .map(String::as_str)
    }
}

impl Binaries {
    /// Joins all to the log. Also returns the sources that they name.
    pub fn join(self, log: Log, joining: &Joining) -> (Measurement, BTreeSet<MadeFrom>) {
        let mut files = self.files;
        unreported::claim(&mut files, joining.source_root.unwrap_or(".".as_ref()));
        if let Some(root) = joining.source_root {
            sources::look_up(root, &mut files);
        }
        let files = files.into_iter().enumerate();
        let mut files = Vec::from_iter(
            files
                .filter(|(place, _)| !self.superseded.contains(place))
                .map(|(_, file)| file),
        );

        let is_unread = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| !self.tried.contains_key(&real))
        };
        let mut unread = self.older_objects;
        unread.retain(is_unread);
        let around = launches::Surroundings {
            host_only: &self.host_only,
            older: &unread,
            is_part: joining.is_part || !self.superseded.is_empty(),
        };
        let launched_imports = launches::add(&mut files, &around);
        let assembled = gcc::assemble(&mut files, joining.archs, joining.compilers);

        let (cache, here) = (
            SpillCache::open(),
            std::env::current_dir().unwrap_or_default(),
        );
        let project = here.to_string_lossy();
        let is_relocatable = |file: &Binary| {
            file.contents
                .cubins
                .iter()
                .any(|cubin| cubin.stage == Stage::Relocatable)
        };
        let linker = match files.iter().any(is_relocatable) {
            true => Linker::find(joining.compilers, &cache, &project),
            false => Linker::default(),
        };
        let in_older = LazyCell::new(|| {
            let mut older = Binaries::default();
            (find::link_inputs(".".as_ref()).filter(is_unread))
                .for_each(|path| _ = older.add_found(&path, false));
            sources::look_up(
                joining.source_root.unwrap_or(".".as_ref()),
                &mut older.files,
            );
            older.files
        });
        let context = join::Context {
            older_objects: &|hash| {
                let holds =
                    |file: &&Binary| file.contents.cubins.iter().any(|cubin| cubin.hash == hash);
                let own = (in_older.iter().chain(&files))
                    .filter(|file| file.is_object() || sources::is_own_archive(file));
                let first = own
                    .filter(holds)
                    .min_by_key(|file| (!file.is_object(), &file.label));
                Some(first?.label.clone())
            },
            ran_build: self.built_since.is_some(),
            partial: joining.partial,
            arch: joining.sole_arch(),
            toolchain: &self.toolchain,
            asked: joining.asked,
            project: &project,
            recall: &|hash| cache.recall(hash),
            link: &|arch, cubins| linker.link(arch, cubins),
        };
        let ran_ptxas = log.ptxas_runs() > 0;
        let join::Joined {
            mut measurement,
            memos,
            sources,
        } = join::join(log, &files, &context);
        measurement.launched_imports = launched_imports;
        measurement.diagnostics.extend(self.diagnostics);
        match assembled {
            Ok(compilers) => {
                let spelled = Vec::from_iter(
                    compilers
                        .compilers()
                        .map(|one| measurement.toolchain.spell_out(one)),
                );
                measurement.toolchain.extend(spelled);
            }
            Err(gap) => measurement.diagnostics.push(gap),
        }
        measurement.diagnostics.extend(gcc::without_ptx(&files));
        measurement
            .diagnostics
            .extend(problems::without_figures(&files, ran_ptxas));
        if let Err(error) = cache.remember(&memos) {
            measurement
                .diagnostics
                .push(problems::not_remembered(&error));
        }
        (measurement, sources)
    }
}
