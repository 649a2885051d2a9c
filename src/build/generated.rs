//! Sources and headers that the build generates. make does not make one again when only its recipe has changed, or a
//! file that the recipe reads and the rule does not list.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::claims;
use super::identity::Current;
use super::inputs::Scanner;
use super::ledger::Ledger;
use super::plan::Plan;
use super::recipe::Recipe;
use super::step::{Status, Step};
use crate::gpu::file_type;
use crate::util::files;
use crate::util::git::Git;

/// What is stored of a generated file.
#[derive(Serialize, Deserialize)]
struct Made {
    written: Option<SystemTime>,
    recipe: String,
}

/// The generated inputs of these steps that another recipe may have made.
pub(super) fn outdated(
    ledger: &Ledger,
    current: &Current,
    plan: &Plan,
    steps: &[&Step],
    scanner: &mut Scanner,
) -> BTreeSet<PathBuf> {
    let outputs = HashSet::from_iter(steps.iter().map(|step| &*step.output));
    let untracked = steps.iter().filter(|step| {
        (step.hash.is_some() || step.status == Status::Remembered)
            && !file_type::is_probe(&step.output)
            && !plan.tracks(&step.output)
    });
    let mut inputs = BTreeSet::from_iter(untracked.flat_map(|step| match &step.compile {
        Some(compile) => scanner.read_by(compile).into_keys().collect(),
        None => step.sources.clone(),
    }));
    // A compile writes Fortran's modules.
    inputs.retain(|file| {
        file.exists() && !outputs.contains(&**file) && file.extension() != Some("mod".as_ref())
    });
    let git = Git::at(ledger.root);
    let tracked = LazyCell::new(|| {
        let listed = git
            .files(&[])
            .into_iter()
            .map(|path| ledger.root.join(path));
        BTreeSet::from_iter(listed.chain(current.build_files.clone()))
    });
    let whole_build = LazyCell::new(|| Recipe::of_whole_build(&[], current, &tracked));
    let recipes = LazyCell::new(|| plan.recipes_by_file(&outputs));
    let always_remade = LazyCell::new(|| plan.always_remade());
    let ignored = LazyCell::new(|| {
        let inside = Vec::from_iter(
            inputs
                .iter()
                .filter_map(|file| files::from_root(ledger.root, file)),
        );
        HashSet::<_>::from_iter(
            git.ignored(&inside)
                .iter()
                .map(|path| ledger.root.join(path)),
        )
    });
    let is_new = |file: &Path| files::modified(file) >= Some(current.started);
    let is_outdated = |file: &&PathBuf| {
        let (place, written) = (
            claims::path_of(&ledger.folder, file, "made"),
            files::modified(file),
        );
        let stored = std::fs::read(&place)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Made>(&bytes).ok());
        let is_known = stored.is_some() || is_new(file);
        let lines = recipes.get(*file).map_or(&[][..], Vec::as_slice);
        let is_named = || ignored.contains(*file) && whole_build.names(file);
        if tracked.contains(*file) || !(is_known || !lines.is_empty() || is_named()) {
            return false;
        }
        let own = match (lines, file.parent().and_then(|folder| recipes.get(folder))) {
            ([], of_folder) => {
                of_folder.map(|lines| Recipe::of_whole_build(lines, current, &tracked))
            }
            _ => Some(Recipe::of(lines, current, &tracked)),
        };
        let recipe = own.as_ref().unwrap_or_else(|| &whole_build);
        let has_changed = match stored.filter(|made| made.written == written) {
            Some(made) => made.recipe != recipe.digest,
            None => (recipe.files.iter().chain(current.build_files))
                .any(|own| files::modified(own) > written),
        };
        // A recipe may leave a file alone that would come out the same.
        let has_run = || {
            let mut targets = Plan::targets(lines).chain([file.to_path_buf()]);
            current.rebuilds()
                || targets.any(|target| is_new(&target) || always_remade.contains(&target))
        };
        if has_changed && !has_run() {
            return true;
        }
        let made = Made {
            written,
            recipe: recipe.digest.clone(),
        };
        // Without it, the file's age decides.
        let _ = files::write_own(
            &place,
            &serde_json::to_vec(&made).unwrap_or_default(),
            0o600,
        );
        false
    };
    inputs.iter().filter(is_outdated).cloned().collect()
}
