//! From the files that were read, and the log, to a measurement.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Binaries, gcc, launches, problems, scratch_link, sources};
use crate::measure::join::{self, Binary, StepReport, Wanted};
use crate::model::Measurement;
use crate::read::log::Log;

/// How binaries are to be joined to their log.
pub struct Joining<'a> {
    /// The targets for GCC's PTX. If there is just one, it is also that of records whose log names none.
    pub archs: &'a [String],
    pub partial: bool,
    /// The run is partial, or is one shard.
    pub is_part: bool,
    /// The build has other files, but none that can name a kernel of these.
    pub has_untouched: bool,
    pub is_apart: bool,
    /// Where the sources are that the files of a folder should be up to date with. Its links are resolved.
    pub source_root: Option<&'a Path>,
    pub baseline: Option<&'a Measurement>,
    /// The compilers that the build ran, or was given.
    pub compilers: &'a [PathBuf],
    pub wanted: Option<&'a Wanted>,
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
    /// Joins all to the steps' reports and the log. Also says whether each source that a binary names is known.
    pub fn join(self, log: Log, steps: Vec<StepReport>, joining: &Joining) -> (Measurement, bool) {
        let mut files = without_dropped(self.files, &self.dropped);
        if let Some(root) = joining.source_root {
            sources::look_up(root, joining.baseline, &mut files);
        }
        sources::claim(&mut files, &self.dir);

        let is_unread = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| !self.tried.contains_key(&real))
        };
        let mut unread = self.older_objects;
        unread.retain(is_unread);
        let around = launches::Surroundings {
            host_only: &self.host_only,
            older: &unread,
            is_part: joining.is_part,
            has_untouched: joining.has_untouched,
            has_unread: self.has_unread_host_code,
        };
        let launched_imports = launches::add(&mut files, &around);
        let assembled = gcc::assemble(&mut files, joining.archs, joining.compilers, &self.dir);

        let context = join::Context {
            ran_build: self.built_since.is_some(),
            partial: joining.partial,
            is_apart: joining.is_apart,
            arch: joining.sole_arch(),
            wanted: joining.wanted,
            link: &|arch, cubins| scratch_link::link(joining.compilers, arch, cubins),
        };
        let ran_ptxas = log.ptxas_runs() > 0 || steps.iter().any(|step| step.log.ptxas_runs() > 0);
        let mut measurement = join::join(log, steps, &files, &context);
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
        measurement
            .diagnostics
            .extend(gcc::without_ptx(&files, &self.dir));
        measurement
            .diagnostics
            .extend(problems::without_figures(&files, ran_ptxas, &self.dir));
        let measured = files.iter().filter(|file| file.named || file.is_own);
        (
            measurement,
            measured.flat_map(|file| &file.units).all(Option::is_some),
        )
    }
}

/// A library that was not made anew may still hold a dropped object's code.
fn without_dropped(files: Vec<Binary>, places: &HashSet<usize>) -> Vec<Binary> {
    let (dropped, kept): (Vec<_>, Vec<_>) = files
        .into_iter()
        .enumerate()
        .partition(|(place, _)| places.contains(place));
    let mut kept = Vec::from_iter(kept.into_iter().map(|(_, file)| file));
    let is_compiled = |file: &Binary| !file.contents.kind.is_bundle() || !file.units.is_empty();
    let mut stale = HashSet::<u128>::from_iter(dropped.iter().flat_map(|(_, file)| file.hashes()));
    for hash in kept
        .iter()
        .filter(|file| is_compiled(file))
        .flat_map(Binary::hashes)
    {
        stale.remove(&hash);
    }
    for file in &mut kept {
        file.contents
            .cubins
            .retain(|cubin| !stale.contains(&cubin.hash));
    }
    kept
}
