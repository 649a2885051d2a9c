//! Which earlier outputs count beside those of the build that has just run.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::compile::Versions;
use super::identity::{BuildKey, Current};
use super::includes::Includes;
use super::inputs::{Inputs, Scanner};
use super::ledger::{Entry, Ledger};
use super::membership::{Judge, Membership, OTHER_COMPILER};
use super::plan::Plan;
use super::step::Step;
use super::{generated, unseen};
use crate::gpu::file_type::FileType;
use crate::model::{Code, Diagnostic, Toolchain};
use crate::util::files;
use crate::util::words::listed;

const MOST_CAUSES: usize = 5;

/// What earlier builds add to a run.
#[derive(Default)]
pub struct Recalled {
    pub steps: Vec<Step>,
    /// Outputs that are no part of this build, or are out of date, though an input may hold them.
    pub dropped: Vec<PathBuf>,
    /// The outputs of other builds.
    pub strangers: HashSet<PathBuf>,
    pub diagnostics: Vec<Diagnostic>,
}

struct Recall<'a> {
    recalled: Recalled,
    /// Binaries and folders, with their links resolved.
    inputs: &'a [PathBuf],
    ran_build: bool,
    scanner: Scanner<'a>,
    versions: Versions,
    /// Outputs, by why they are out of date.
    outdated: BTreeMap<String, Vec<String>>,
}

/// Stores the build's steps, and returns the earlier ones that count beside them. With no build, those are the ones
/// among the `inputs`, which have their links resolved.
pub fn recall(
    ledger: &Ledger,
    current: Option<&Current>,
    plan: &Plan,
    inputs: &[PathBuf],
) -> Recalled {
    let mut recall = Recall {
        recalled: Recalled::default(),
        inputs,
        ran_build: current.is_some(),
        scanner: Scanner::new(ledger.root),
        versions: Versions::default(),
        outdated: BTreeMap::new(),
    };
    let own = current.map_or(&[][..], |current| current.steps);
    let redone: HashSet<&Path> = own.iter().map(|step| &*step.output).collect();
    let mut entries = ledger.entries();
    entries.retain(|Entry { step, .. }| {
        !redone.contains(&*step.output) && (current.is_some() || recall.is_named(&step.output))
    });
    for Entry { step, .. } in &mut entries {
        // A build outside regguard made it again.
        if step
            .hash
            .take_if(|hash| Some(*hash) != files::hash(&step.output))
            .is_some()
        {
            (step.report, step.toolchain) = (String::new(), Toolchain::default());
        }
    }
    let links = Vec::from_iter(entries.extract_if(.., |entry| entry.step.sources.is_empty()));
    let key = current.map(BuildKey::of);
    let mut stored = Ok(());
    if let Some((current, key)) = current.zip(key.as_ref()) {
        let known = entries
            .iter()
            .chain(&links)
            .filter(|entry| entry.step.hash.is_some());
        let known = redone
            .iter()
            .copied()
            .chain(known.map(|entry| &*entry.step.output));
        let settled = recall.add_unseen(current, plan, &known.collect());
        entries.retain(|entry| !settled.contains(&*entry.step.output));
        let steps = own.iter().chain(&recall.recalled.steps);
        stored = ledger.remember(steps, key, plan, &mut recall.scanner);
    }
    let judge =
        (current.zip(key.as_ref())).map(|(current, key)| Judge::new(current, key, plan, &entries));
    for entry @ Entry { step, inputs, .. } in &entries {
        let is_member = recall.add(entry, judge.as_ref(), plan);
        if let Some(key) = key.as_ref().filter(|key| is_member && **key != entry.build) {
            stored = stored.and(ledger.store(step, inputs.clone(), key, plan));
        }
    }
    let steps = Vec::from_iter(recall.recalled.steps.iter().chain(own));
    let counted = HashSet::<_>::from_iter(steps.iter().map(|step| step.output.clone()));
    let old_files = current
        .map(|current| generated::outdated(ledger, current, plan, &steps, &mut recall.scanner));
    let old_files = listed(
        old_files
            .iter()
            .flatten()
            .map(|file| recall.scanner.label(file)),
    );
    for Entry { step, build, .. } in links {
        let mut paths = (step.compile.iter())
            .flat_map(|link| link.words.iter().map(|word| link.dir.join(word)));
        let is_wanted = recall.is_named(&step.output)
            || Some(build) == key
            || paths.any(|path| counted.contains(&files::real(&path)));
        recall
            .recalled
            .steps
            .extend((is_wanted && step.hash.is_some()).then(|| step.clone()));
    }
    let gaps = recall.outdated.iter().take(MOST_CAUSES);
    let gaps = gaps
        .filter_map(|(why, outputs)| Some(not_rebuilt(why, listed(outputs)?, recall.ran_build)));
    Recalled {
        diagnostics: gaps
            .chain(old_files.map(not_generated))
            .chain(stored.err().map(|error| not_stored(&error)))
            .collect(),
        ..recall.recalled
    }
}

impl Recall<'_> {
    fn is_named(&self, output: &Path) -> bool {
        self.inputs.iter().any(|input| output.starts_with(input))
    }

    fn outdate(&mut self, output: &Path, why: String) {
        self.outdated
            .entry(why)
            .or_default()
            .push(self.scanner.label(output));
        self.recalled
            .dropped
            .extend(self.ran_build.then(|| output.to_owned()));
    }

    /// Adds the outputs that the plan lists and that are not `known`. Returns those that it could judge.
    fn add_unseen<'p>(
        &mut self,
        current: &Current,
        plan: &'p Plan,
        known: &HashSet<&Path>,
    ) -> HashSet<&'p Path> {
        let is_unseen = |output: &&Path| {
            let is_old = |facts: std::fs::Metadata| {
                facts.is_file() && !files::is_written(&facts, current.started)
            };
            // Among the inputs may be the library that has its code.
            let is_intermediate = || {
                self.inputs.is_empty()
                    && FileType::of(output) == Some(FileType::Object)
                    && plan.is_target(output)
                    && plan.as_written(output).is_some()
                    && !plan.tracks(output)
            };
            !known.contains(output)
                && !current.has_failed
                && (!current.is_partial || self.is_named(output))
                && plan.may_compile(output)
                && output.metadata().map_or_else(|_| is_intermediate(), is_old)
        };
        let outputs = plan
            .outputs()
            .map(PathBuf::as_path)
            .filter(is_unseen)
            .collect();
        let found = unseen::steps(plan, outputs, current.run_dir, &mut self.versions);
        let settled = found.iter().map(|(output, _)| *output).collect();
        for (output, step) in found {
            let unproven = step.as_ref().ok().filter(|_| plan.tracks(output));
            let newer =
                unproven.and_then(|step| self.scanner.newer_than_output(step, &Inputs::default()));
            match (step, newer) {
                (Err(why), _) => self.outdate(output, format!("{why:#}")),
                (_, Some(file)) => self.outdate(output, format!("{file} is newer")),
                (Ok(step), None) => self.recalled.steps.push(step),
            }
        }
        settled
    }

    /// Returns whether it is a member of the build, and as it was stored.
    fn add(
        &mut self,
        entry @ Entry { step, .. }: &Entry,
        judge: Option<&Judge>,
        plan: &Plan,
    ) -> bool {
        let (output, is_named) = (&step.output, self.is_named(&step.output));
        if let Some(gone) = step.sources.iter().find(|source| !source.exists()) {
            // make takes the old output for that of a source that has moved.
            if plan.makes(output) == Some(true) {
                self.outdate(
                    output,
                    format!("its source {} is gone", self.scanner.label(gone)),
                );
            }
            self.recalled
                .dropped
                .extend((!self.inputs.contains(output)).then(|| output.clone()));
            return false;
        }
        let membership = judge.map_or(Membership::Member, |judge| {
            judge.membership(entry, is_named, &mut self.scanner, &mut self.versions)
        });
        let mut has_new_compiler =
            || (step.compile.iter()).any(|then| self.versions.differs(then, &step.toolchain));
        let why = match membership {
            Membership::Stranger if !is_named => {
                self.recalled.strangers.insert(output.clone());
                return false;
            }
            Membership::Left => {
                self.recalled.dropped.push(output.clone());
                return false;
            }
            Membership::Doubted(why) => Some(why.to_owned()),
            _ if step.hash.is_none() => (self.scanner.newer_than_output(step, &entry.inputs))
                .map(|file| format!("{file} is newer")),
            _ if self.ran_build && has_new_compiler() => Some(OTHER_COMPILER.to_owned()),
            _ => (self.scanner.changed(step, &entry.inputs))
                .map(|file| format!("{file} has changed")),
        };
        let is_current = why.is_none();
        self.recalled
            .steps
            .extend((is_current || !self.ran_build).then(|| step.clone()));
        why.into_iter().for_each(|why| self.outdate(output, why));
        is_current && step.hash.is_some() && matches!(membership, Membership::Member)
    }
}

/// Holds outputs whose compiles are not known to every header, and to every build file.
pub fn doubt_by_age(
    outputs: &BTreeSet<PathBuf>,
    build_files: &BTreeSet<PathBuf>,
    root: &Path,
) -> Option<Diagnostic> {
    outputs.first()?;
    let (all, mut includes) = (Vec::from_iter(files::unignored(root)), Includes::default());
    let code = all
        .iter()
        .filter(|path| FileType::of(path).is_some_and(FileType::is_code));
    let included = HashSet::<_>::from_iter(code.flat_map(|file| includes.file_names_in(file)));
    let headers = all
        .iter()
        .filter(|path| {
            path.file_name().is_some_and(|name| included.contains(name))
                || FileType::of(path) == Some(FileType::Header)
        })
        .cloned();
    let newest = headers
        .chain(build_files.clone())
        .max_by_key(|file| files::modified(file))?;
    let older = (outputs.iter()).filter(|path| files::modified(path) < files::modified(&newest));
    let scanner = Scanner::new(root);
    let older = listed(older.map(|path| scanner.label(path)))?;
    Some(not_rebuilt(
        &format!("{} is newer", scanner.label(&newest)),
        older,
        true,
    ))
}

fn not_generated(files: String) -> Diagnostic {
    Code::NotRebuilt.says(format!(
        "The build did not generate {files} again, but its recipe, or a file that this names, may have changed. \
         Generate it again, or touch it if it would come out the same."
    ))
}

fn not_rebuilt(why: &str, outputs: String, ran_build: bool) -> Diagnostic {
    match ran_build {
        true => Code::NotRebuilt.says(format!(
            "The build did not compile {outputs} again, but {why}. Delete the old output, or build from clean."
        )),
        false => Code::NotRebuilt.says_mildly(format!(
            "Out of date: {outputs}, since {why}. Build that again, or delete it."
        )),
    }
}

fn not_stored(error: &anyhow::Error) -> Diagnostic {
    Code::CacheNotWritten.says(format!(
        "The compiles were not remembered, so a later incremental build is not covered: {error:#}. \
         Set REGGUARD_CACHE_DIR to a folder that can be written."
    ))
}
