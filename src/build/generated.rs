//! Sources and headers that the build generates. make does not make one again when only its rule has changed.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::claims;
use super::identity::{BuildKey, Current};
use super::inputs::Scanner;
use super::ledger::Ledger;
use super::plan::Plan;
use super::step::Step;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::git::Git;

/// What is stored of a generated file.
#[derive(Serialize, Deserialize)]
struct Made {
    written: Option<SystemTime>,
    build: BuildKey,
    rules: String,
}

/// A digest of all that may generate a file: the commands other than those for the steps, the files whose work no
/// command's text shows, such as scripts, and the variables that those name.
fn rules(current: &Current, plan: &Plan, outputs: &HashSet<&Path>) -> String {
    let commands = plan.commands_without(outputs);
    let hidden = Vec::from_iter(current.build_files.iter().filter_map(|path| {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let text = String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned();
        let is_shown = commands.is_some() && (name.contains("makefile") || name.ends_with(".mk"));
        (!is_shown || text.to_lowercase().contains("export")).then_some(text)
    }));
    let words = hidden
        .iter()
        .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let words = BTreeSet::from_iter(words);
    let variables = Vec::from_iter(
        words
            .iter()
            .filter_map(|name| Some((name, current.environment.get(name)?))),
    );
    let is_setting = |word: &&OsString| {
        let word = word.to_string_lossy();
        commands.is_none()
            || word
                .split_once('=')
                .is_some_and(|(name, _)| words.contains(name))
    };
    let settings = Vec::from_iter(current.command.iter().filter(is_setting));
    digest(&format!("{:?}", (&commands, &hidden, variables, settings)))
}

/// The generated inputs of these steps that other rules may have made.
pub(super) fn outdated(
    ledger: &Ledger,
    (current, key): (&Current, &BuildKey),
    plan: &Plan,
    steps: &[&Step],
    scanner: &mut Scanner,
) -> BTreeSet<PathBuf> {
    let outputs = HashSet::from_iter(steps.iter().map(|step| &*step.output));
    let untracked = steps.iter().filter(|step| !plan.tracks(&step.output));
    let mut inputs = BTreeSet::from_iter(untracked.flat_map(|step| match &step.compile {
        Some(compile) => scanner.read_by(compile).into_keys().collect(),
        None => step.sources.clone(),
    }));
    let rules = LazyCell::new(|| rules(current, plan, &outputs));
    inputs.retain(|file| {
        let (place, written) = (
            claims::path_of(&ledger.folder, file, "made"),
            files::modified(file),
        );
        let stored = std::fs::read(&place)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Made>(&bytes).ok());
        let is_new = written >= Some(current.started);
        let is_generated = (stored.is_some() || is_new || plan.has_recipe(file))
            && !outputs.contains(&**file)
            && file.extension() != Some("mod".as_ref());
        if !is_generated {
            return false;
        }
        let is_outdated = match stored.filter(|made| made.written == written) {
            Some(made) => made.build.has_other_settings(key) && made.rules != *rules,
            None => current
                .build_files
                .iter()
                .any(|own| files::modified(own) > written),
        };
        if is_outdated && !is_new && !current.rebuilds() && !Git::at(ledger.root).tracks(file) {
            return true;
        }
        let made = Made {
            written,
            build: key.clone(),
            rules: rules.clone(),
        };
        // Without it, the file's age decides.
        let _ = files::write_own(
            &place,
            &serde_json::to_vec(&made).unwrap_or_default(),
            0o600,
        );
        false
    });
    inputs
}
