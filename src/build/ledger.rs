//! Remembers steps by their outputs, so that an incremental build is covered as a clean one is.
//!
//! Each step is a file in the cache, replaced whole, so runs may share the folder. One that is absent or damaged is
//! only a step not known.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::claims;
use super::generated::Rules;
use super::identity::{BuildKey, Current, REBUILDS};
use super::inputs::{Inputs, Scanner};
use super::plan::{Listing, Plan};
use super::step::{Status, Step};
use crate::gpu::file_type;
use crate::model::{Code, Diagnostic, Toolchain};
use crate::toolkit::compiler_version;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::words::some_of;

/// The number is the version of the format.
const FOLDER: &str = "steps-1";
const EXTENSION: &str = "step";
/// A project's ledger is deleted after this long without a build.
const LIFETIME: Duration = Duration::from_secs(60 * 24 * 60 * 60);
const MAX_NAMED: usize = 5;
const OTHER_COMPILER: &str = "it is from another compiler than the build now has";

#[derive(Serialize, Deserialize)]
struct Entry {
    step: Step,
    inputs: Inputs,
    /// The build that it was last known to be part of.
    build: BuildKey,
}

/// What earlier builds add to a run.
#[derive(Default)]
pub struct Recalled {
    pub steps: Vec<Step>,
    /// Outputs that are no part of this build, or are out of date, though an input may hold them.
    pub dropped: Vec<PathBuf>,
    /// The outputs of other builds.
    pub strangers: Vec<PathBuf>,
    pub diagnostics: Vec<Diagnostic>,
}

/// What a remembered step is to the build that has just run.
enum Membership {
    Member,
    /// It is another build's, or nothing says whose.
    Stranger,
    /// This build had it, and no longer does.
    Left,
    Doubted(&'static str),
}

pub struct Ledger<'a> {
    folder: PathBuf,
    root: &'a Path,
}

impl<'a> Ledger<'a> {
    /// `root` has its links resolved. `None` where there is no cache.
    pub fn open(root: &'a Path) -> Option<Self> {
        let folder = files::cache_dir()
            .ok()?
            .join(FOLDER)
            .join(digest(&root.to_string_lossy()));
        Some(Self { folder, root })
    }

    /// Its folder, in which launchers claim their outputs.
    pub fn prepare(&self) -> Option<&Path> {
        std::fs::create_dir_all(&self.folder)
            .ok()
            .map(|()| &*self.folder)
    }

    /// Whether a run other than the one in `run_dir` is writing this file, or has written it since then.
    pub fn is_foreign(&self, output: &Path, run_dir: &Path, since: SystemTime) -> bool {
        claims::is_foreign(&self.folder, output, run_dir, since)
    }

    /// All whose outputs are still there, the latest first.
    pub fn steps(&self) -> Vec<Step> {
        self.entries().into_iter().map(|entry| entry.step).collect()
    }

    fn entries(&self) -> Vec<Entry> {
        let paths = self
            .folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let read = |path: PathBuf| {
            let mut entry: Entry = serde_json::from_slice(&std::fs::read(&path).ok()?).ok()?;
            if !entry.step.output.is_file() {
                // Another run may have been first.
                let _ = (
                    std::fs::remove_file(path.with_extension("claim")),
                    std::fs::remove_file(path),
                );
                return None;
            }
            entry.step.status = Status::Remembered;
            (entry.step.compile.iter_mut())
                .for_each(|compile| compile.environment = compile.environment.restored());
            Some(entry)
        };
        let mut entries = Vec::from_iter(
            paths
                .filter(|path| path.extension() == Some(EXTENSION.as_ref()))
                .filter_map(read),
        );
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.step.started));
        entries
    }

    /// Stores the build's steps, and returns the earlier ones that count beside them. With no build, those are the
    /// ones among the `inputs`, which have their links resolved.
    pub fn update(&self, current: Option<&Current>, inputs: &[PathBuf]) -> Recalled {
        let own = current.map_or(&[][..], |current| current.steps);
        let redone: HashSet<&Path> = own.iter().map(|step| &*step.output).collect();
        let is_named = |step: &Step| inputs.iter().any(|input| step.output.starts_with(input));
        let mut entries = self.entries();
        entries.retain(|entry| {
            !redone.contains(&*entry.step.output) && (current.is_some() || is_named(&entry.step))
        });
        let mut recalled = Recalled::default();
        if entries.is_empty() && own.is_empty() {
            return recalled;
        }
        let key = current.map(|current| BuildKey::of(current, self.root));
        let plan = std::cell::LazyCell::new(|| {
            let current = current?;
            let asked = Vec::from_iter(entries.iter().map(|entry| &entry.step).chain(own));
            let is_same_command = |entry: &&Entry| {
                key.as_ref()
                    .is_some_and(|key| key.command == entry.build.command)
            };
            let built = entries
                .iter()
                .filter(is_same_command)
                .map(|entry| &entry.step)
                .chain(own);
            let folders = built
                .filter_map(|step| step.output.parent())
                .map(Path::to_owned)
                .chain(inputs.to_vec());
            Plan::of(
                current.command,
                current.environment,
                current.dir,
                &asked,
                &Vec::from_iter(BTreeSet::from_iter(folders)),
            )
        });

        let mut scanner = Scanner::new(self.root);
        let (mut outdated, mut stored) = (BTreeMap::<String, Vec<String>>::new(), Ok(()));
        let (mut versions, rules) = (HashMap::new(), Rules::default());
        let (links, compiles): (Vec<_>, Vec<_>) = entries
            .iter()
            .partition(|entry| entry.step.sources.is_empty());
        for entry in compiles {
            let (step, named) = (&entry.step, is_named(&entry.step));
            if !step.sources.iter().all(|source| source.exists()) {
                recalled
                    .dropped
                    .extend((!inputs.contains(&step.output)).then(|| step.output.clone()));
                continue;
            }
            let membership = match current.zip(key.as_ref()) {
                Some((current, key)) => {
                    let newer = entries
                        .iter()
                        .filter(|other| other.build == *key)
                        .map(|other| &other.step);
                    let is_replaced = newer.chain(own).any(|other| {
                        other.sources == step.sources
                            && other.output.file_name() == step.output.file_name()
                    });
                    membership(entry, current, key, [named, is_replaced], &rules, &|| {
                        plan.as_ref()
                    })
                }
                None => Membership::Member,
            };
            let is_unchanged = files::hash(&step.output) == step.hash;
            let why = match membership {
                Membership::Stranger if !named => {
                    recalled.strangers.push(step.output.clone());
                    continue;
                }
                Membership::Left => {
                    recalled.dropped.push(step.output.clone());
                    continue;
                }
                Membership::Doubted(why) if is_unchanged => Some(why.to_owned()),
                _ if !is_unchanged => (scanner.newer_than_output(step, &entry.inputs))
                    .map(|file| format!("{file} is newer")),
                _ if current.is_some() && has_new_compiler(step, &mut versions) => {
                    Some(OTHER_COMPILER.to_owned())
                }
                _ => {
                    (scanner.changed(step, &entry.inputs)).map(|file| format!("{file} has changed"))
                }
            };
            if let Some(why) = why {
                outdated
                    .entry(why)
                    .or_default()
                    .push(scanner.label(&step.output));
                if current.is_some() {
                    recalled.dropped.push(step.output.clone());
                    continue;
                }
            } else if let (Membership::Member, Some(key), true) = (&membership, &key, is_unchanged)
                && *key != entry.build
            {
                stored = stored.and(self.store(step, entry.inputs.clone(), key));
            }
            // A build outside regguard made it again. That leaves the source and the command as the best that is known.
            recalled.steps.push(match is_unchanged {
                true => step.clone(),
                false => Step {
                    report: String::new(),
                    toolchain: Toolchain::default(),
                    ..step.clone()
                },
            });
        }
        let counted: HashSet<&Path> = (recalled.steps.iter().chain(own))
            .map(|step| &*step.output)
            .collect();
        let is_of_counted = |step: &Step| {
            let words = step
                .compile
                .iter()
                .flat_map(|compile| compile.words.iter().map(|word| compile.dir.join(word)));
            words.into_iter().any(|path| {
                path.canonicalize()
                    .is_ok_and(|real| counted.contains(&*real))
            })
        };
        let links = links.into_iter().filter(|entry| {
            (is_named(&entry.step)
                || Some(&entry.build) == key.as_ref()
                || is_of_counted(&entry.step))
                && files::hash(&entry.step.output) == entry.step.hash
        });
        let links = Vec::from_iter(links.map(|entry| entry.step.clone()));
        recalled.steps.extend(links);

        if let Some(key) = &key {
            stored = stored.and(self.remember(own, key, &mut scanner));
        }
        let gaps = outdated.iter().take(MAX_NAMED);
        recalled.diagnostics = gaps
            .map(|(why, outputs)| not_rebuilt(why, outputs, current.is_some()))
            .collect();
        recalled
            .diagnostics
            .extend(stored.err().map(|error| not_stored(&error)));
        recalled
    }

    fn remember(&self, steps: &[Step], key: &BuildKey, scanner: &mut Scanner) -> Result<()> {
        let lasts = |step: &&Step| {
            step.hash.is_some()
                && step.output.is_file()
                && step.sources.iter().all(|source| source.exists())
                && !step
                    .sources
                    .iter()
                    .chain([&step.output])
                    .any(|path| file_type::is_probe(path))
        };
        for step in steps.iter().filter(lasts) {
            let mut inputs = scanner.inputs(step);
            // A file that was edited while the build ran is not what the step read.
            let is_late = |file: &PathBuf| {
                files::modified(file)
                    .is_some_and(|time| time > step.started && time < SystemTime::now())
            };
            if step.status != Status::Escaped {
                inputs
                    .own
                    .iter_mut()
                    .filter(|(file, _)| is_late(file))
                    .for_each(|(_, hash)| *hash = 0);
            }
            self.store(step, inputs, key)?;
        }
        for other in self.folder.with_file_name("").read_dir()?.flatten() {
            let age = files::modified(&other.path()).and_then(|time| time.elapsed().ok());
            if age > Some(LIFETIME) {
                let _ = std::fs::remove_dir_all(other.path());
            }
        }
        Ok(())
    }

    fn store(&self, step: &Step, inputs: Inputs, build: &BuildKey) -> Result<()> {
        let mut step = Step {
            kept: None,
            ..step.clone()
        };
        (step.compile.iter_mut())
            .for_each(|compile| compile.environment = compile.environment.trimmed());
        let path = claims::path_of(&self.folder, &step.output, EXTENSION);
        let entry = Entry {
            step,
            inputs,
            build: build.clone(),
        };
        fs_err::create_dir_all(&self.folder)?;
        Ok(files::write_own(
            &path,
            &serde_json::to_vec(&entry)?,
            0o600,
        )?)
    }
}

/// `is_replaced` says that the build now has an output of that name from that source, in another folder.
fn membership<'a>(
    entry: &Entry,
    current: &Current,
    key: &BuildKey,
    [is_named, is_replaced]: [bool; 2],
    rules: &Rules,
    plan: &dyn Fn() -> Option<&'a Plan<'a>>,
) -> Membership {
    let then = &entry.build;
    let (is_same_command, has_same_files) = (then.command == key.command, then.files == key.files);
    let absent = if is_same_command {
        Membership::Left
    } else {
        Membership::Stranger
    };
    if current
        .command
        .iter()
        .any(|word| REBUILDS.iter().any(|option| word == option))
        && !current.steps.is_empty()
        && !is_named
    {
        return absent;
    }
    if then == key {
        return Membership::Member;
    }
    let is_used = |name: &str| {
        let mentions = |file| {
            std::fs::read(file)
                .is_ok_and(|text| memchr::memmem::find(&text, name.as_bytes()).is_some())
        };
        entry.inputs.own.keys().any(mentions)
    };
    match plan().map(|plan| plan.listing(&entry.step, &is_used)) {
        Some(Listing::Same) => Membership::Member,
        Some(Listing::Absent) => absent,
        Some(Listing::OtherFlags) => {
            Membership::Doubted("the build now has another command for it")
        }
        Some(Listing::OtherCompiler) => Membership::Doubted(OTHER_COMPILER),
        Some(Listing::Opaque) if has_same_files || rules.have(&entry.step.output) => {
            Membership::Member
        }
        None if is_same_command && is_replaced => Membership::Left,
        None if is_same_command && rules.have(&entry.step.output) => Membership::Member,

        None if has_same_files || !is_same_command || current.is_partial => Membership::Stranger,
        _ => Membership::Doubted(
            "the build files have changed, and nothing shows that its command has not",
        ),
    }
}

/// `versions` has the answers of the compilers that were asked before.
fn has_new_compiler(step: &Step, versions: &mut HashMap<PathBuf, Toolchain>) -> bool {
    step.compile.as_ref().is_some_and(|compile| {
        let now = (versions.entry(compile.compiler.clone())).or_insert_with(|| {
            compiler_version(compile.family, &compile.compiler)
                .into_iter()
                .collect()
        });
        now.is_known() && *now != step.toolchain
    })
}

fn not_rebuilt(why: &str, outputs: &[String], ran_build: bool) -> Diagnostic {
    let outputs = some_of(outputs.iter(), MAX_NAMED);
    match ran_build {
        true => Code::NotRebuilt.says(format!(
            "The build did not compile {outputs} again, but {why}. Delete that, or build from clean."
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
