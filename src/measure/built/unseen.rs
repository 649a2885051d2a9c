//! Outputs of an incremental build whose compiles regguard never saw, and that the build cannot name.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::{Binaries, find, sources};
use crate::build::plan::Plan;
use crate::gpu::file_type::FileType;
use crate::measure::join::{Binary, Source};
use crate::model::{Code, Text, Toolchain};
use crate::util::files::real;
use crate::util::words::listed;

/// What is known of the builds before this one.
pub struct Earlier<'a> {
    /// Some of their steps count.
    pub has_steps: bool,
    /// The outputs of other builds.
    pub strangers: &'a HashSet<PathBuf>,
    /// make or ninja ran, which compile only what is out of date.
    pub ran_tool: bool,
}

impl Binaries {
    /// Reports the outputs with kernels of the project's sources that belong to the build and were not measured.
    /// Returns those that were measured, by themselves or in a library, and that the build makes.
    pub fn note_unseen(
        &mut self,
        root: &Path,
        earlier: &Earlier,
        plan: &Plan,
    ) -> BTreeSet<PathBuf> {
        let is_unknown =
            |path: &PathBuf| !self.tried.contains_key(path) && !earlier.strangers.contains(path);
        let in_tree = Vec::from_iter(
            self.older_objects
                .iter()
                .map(|path| real(path))
                .filter(is_unknown),
        );
        let is_given = |file: &&Binary| file.named && !file.fresh && file.step.is_none();
        let has_given = self.files.iter().any(|file| is_given(&file));
        if !(earlier.has_steps || has_given || !in_tree.is_empty() && earlier.ran_tool) {
            return BTreeSet::new();
        }
        // Where the build cannot say what it makes, those beside its other outputs are taken for its own.
        let top = |path: &Path| {
            let is_beside_source = ["cu", "hip"]
                .iter()
                .any(|end| path.with_extension(end).is_file());
            let folder = path.parent()?.strip_prefix(&self.dir).ok()?;
            Some(PathBuf::from_iter(
                folder.iter().take(usize::from(!is_beside_source)),
            ))
        };
        let outputs = self.files.iter().filter(|file| file.step.is_some());
        let tops = HashSet::<_>::from_iter(outputs.filter_map(|file| top(file.path.as_deref()?)));
        let beside = (in_tree.iter()).filter(|path| {
            plan.makes(path).is_none() && top(path).is_some_and(|top| tops.contains(&top))
        });
        let is_code = |path: &&PathBuf| {
            matches!(
                FileType::of(path),
                Some(FileType::Object | FileType::DeviceCode)
            )
        };
        let mut older = Self::new(&self.dir, None);
        for path in plan.outputs().filter(is_code).chain(beside) {
            if is_unknown(&real(path)) {
                older.add_found(path, false);
            }
        }
        // What a link step did not compile is taken for a prebuilt library, and is not measured.
        let holders =
            (self.files.iter()).filter(|file| file.named || file.is_own || file.step.is_none());
        let measured = HashSet::<_>::from_iter(holders.flat_map(Binary::hashes));
        older.files.retain(|file| file.symbols().next().is_some());
        let is_held = |file: &mut Binary| {
            file.cubins()
                .all(|cubin| cubin.kernels.is_empty() || measured.contains(&cubin.hash))
        };
        let held = Vec::from_iter(older.files.extract_if(.., is_held));
        // A library stands for itself only where its objects are gone.
        let compiled =
            (self.files.iter().chain(&held)).filter(|file| file.step.is_some() || file.is_object());
        let compiled = HashSet::<_>::from_iter(compiled.flat_map(Binary::hashes));
        let has_own_code = |file: &&Binary| {
            let mut cubins = file.cubins().filter(|cubin| !cubin.kernels.is_empty());
            cubins.any(|cubin| file.is_object() || !compiled.contains(&cubin.hash))
        };
        let given = self.files.iter().filter(is_given).filter(has_own_code);
        let in_project = LazyCell::new(|| {
            HashSet::<_>::from_iter(
                find::sources(root)
                    .flat_map(|path| Vec::from_iter(find::listed_names(&path).map(str::to_owned))),
            )
        });
        let is_builds = |file: &&Binary| {
            let made = file
                .path
                .as_deref()
                .and_then(|path| plan.makes(&real(path)));
            made.unwrap_or(
                !file.contents.kind.is_bundle()
                    || file
                        .contents
                        .sources
                        .iter()
                        .any(|name| in_project.contains(name)),
            )
        };
        let unseen = given
            .chain(&held)
            .filter(is_builds)
            .filter_map(|file| Some(real(file.path.as_deref()?)));
        let unseen = unseen.filter(|path| !plan.tracks(path)).collect();
        sources::look_up(root, None, &mut older.files);
        self.note_never_seen(older.files.iter().filter(|file| is_from_tree(file)));
        unseen
    }

    /// A device link's report has figures for all that it took, though nothing shows that to be up to date. Only an
    /// archive with no sign of being the project's is taken for prebuilt.
    /// Returns those, with their compilers. A part of a build leaves the project's other code out on purpose.
    pub fn note_linked(
        &mut self,
        root: &Path,
        plan: &Plan,
        is_partial: bool,
        inputs: impl Iterator<Item = PathBuf>,
    ) -> BTreeMap<Text, Toolchain> {
        let mut older = Self::new(&self.dir, None);
        for path in inputs.filter(|path| !self.tried.contains_key(path)) {
            older.add_found(&path, false);
        }
        let known = self.files.iter().filter(|file| file.named || file.is_own);
        let code = HashSet::<_>::from_iter(known.flat_map(Binary::linkable));
        older
            .files
            .retain(|file| !file.linkable().all(|hash| code.contains(&hash)));
        sources::look_up(root, None, &mut older.files);
        let is_own = |file: &&Binary| {
            let is_made = file.path.iter().any(|path| plan.makes(path) == Some(true));
            file.is_object() || is_made || is_from_tree(file)
        };
        let (own, others): (Vec<_>, Vec<_>) = older.files.iter().partition(is_own);
        let compilers = |file: &Binary| {
            // Code that stopped at PTX or IR names no compiler, so the others do not speak for the file.
            let is_named = file.contents.ptx_only.is_empty() && file.contents.lto_only.is_empty();
            file.cubins()
                .filter_map(|cubin| cubin.compiler.clone().filter(|_| is_named))
                .collect()
        };
        self.note_never_seen(own.iter().copied().filter(|_| !is_partial));
        let unmeasured = others.into_iter().chain(own);
        unmeasured
            .map(|file| (Text::from(&*file.label), compilers(file)))
            .collect()
    }

    fn note_never_seen<'f>(&mut self, files: impl Iterator<Item = &'f Binary>) {
        let gap = listed(files.map(|file| &file.label)).map(|files| {
            Code::NotRebuilt.says(format!(
                "The build did not compile {files}, and regguard has not seen that done before. Delete that, or give it \
                 as an input."
            ))
        });
        let gap = gap.filter(|gap| !self.diagnostics.contains(gap));
        self.diagnostics.extend(gap);
    }
}

fn is_from_tree(file: &Binary) -> bool {
    !file.sources.is_empty() && !file.has_source(Source::NotFound)
}
