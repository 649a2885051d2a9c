//! Which remembered steps count beside those of the build that has just run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::ages::Ages;
use super::compile::Compile;
use super::identity::{BuildKey, Current, REBUILDS};
use super::inputs::{Inputs, Scanner};
use super::ledger::{Entry, Ledger};
use super::plan::{Plan, Planned, is_same};
use super::rehearsal::Noted;
use super::step::Step;
use super::wrappers::compiler_behind;
use crate::gpu::product::Product;
use crate::model::{Code, Diagnostic, Toolchain};
use crate::read::binary::Reader;
use crate::toolkit::compiler_version;
use crate::util::environment::Environment;
use crate::util::files;
use crate::util::words::some_of;

const MAX_NAMED: usize = 5;
const OTHER_COMPILER: &str = "it is from another compiler than the build now has";
const OTHER_COMMAND: &str = "the build now has another command for it";
const UNKNOWN_COMMAND: &str =
    "the build files have changed, and nothing shows that its command has not";
const UNREACHED: &str =
    "its recipe stops before the compile when it may write nothing, so its command is unknown";

/// Outputs, by why they are out of date.
type Outdated = BTreeMap<String, Vec<String>>;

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

/// What a remembered step is to the build that has just run.
enum Membership {
    Member,
    /// It is another build's, or nothing says whose.
    Stranger,
    /// This build had it, and no longer does.
    Left,
    Doubted(&'static str),
}

/// The build that has just run, and what it says of itself.
struct Judge<'a> {
    current: &'a Current<'a>,
    key: BuildKey,
    plan: &'a dyn Fn() -> &'a Plan<'a>,
    /// What the build would run now, by output.
    compiles: HashMap<PathBuf, Noted>,
    /// The sources and the name of each output that this build is known to have.
    present: HashSet<(&'a [PathBuf], Option<&'a std::ffi::OsStr>)>,
}

impl Judge<'_> {
    /// Whether PATH or a toolkit's variable led to the step's compiler, and now leads to another.
    fn has_moved_on(&self, step: &Step) -> bool {
        step.compile.as_ref().is_some_and(|then| {
            let name = then.compiler.file_name().unwrap_or_default();
            let led_to = |variables: &Environment, home: Option<&str>| {
                let program = match home {
                    Some(home) => Path::new(variables.get(home)?).join("bin").join(name),
                    None => name.into(),
                };
                Some(files::real(
                    &compiler_behind(program.as_ref(), variables, &then.dir)?.1,
                ))
            };
            let own = files::real(&then.compiler);
            [None, Some("CUDA_HOME"), Some("CUDA_PATH")]
                .into_iter()
                .any(|home| {
                    led_to(&then.environment, home).as_ref() == Some(&own)
                        && led_to(self.current.environment, home).is_some_and(|now| now != own)
                })
        })
    }

    /// For an output that the build lists.
    fn of_listed(&self, step: &Step, scanner: &mut Scanner, versions: &mut Versions) -> Membership {
        let is_tracked = (self.plan)().tracks(&step.output);
        let (now, then) = match (self.compiles.get(&step.output), &step.compile) {
            (None, _) => return Membership::Doubted(UNREACHED),
            (Some(Noted::Compile(now)), Some(then)) => (now, then),
            (Some(Noted::Assembly(now)), _) if step.assembly.as_ref() == Some(now) => {
                return Membership::Member;
            }
            _ => return Membership::Doubted(OTHER_COMMAND),
        };
        // A build that tracks its commands does not track their variables.
        let with_old_variables = is_tracked.then(|| Compile {
            environment: then.environment.clone(),
            ..now.clone()
        });
        if versions.differs(now, &step.toolchain) {
            Membership::Doubted(OTHER_COMPILER)
        } else if !is_same(now, with_old_variables.as_ref().unwrap_or(then), scanner) {
            Membership::Doubted(OTHER_COMMAND)
        } else {
            Membership::Member
        }
    }

    fn membership(
        &self,
        entry: &Entry,
        is_named: bool,
        scanner: &mut Scanner,
        versions: &mut Versions,
    ) -> Membership {
        let (Entry { step, build, .. }, Self { current, key, .. }) = (entry, self);
        let (is_same_command, has_same_files) =
            (build.command == key.command, build.files == key.files);
        let absent = if is_same_command {
            Membership::Left
        } else {
            Membership::Stranger
        };
        let rebuilds = current
            .command
            .iter()
            .any(|word| REBUILDS.iter().any(|option| word == option));
        if rebuilds && !current.steps.is_empty() && !is_named {
            return absent;
        }
        // Cargo runs a changed build script again, and may give it another folder. One that ran again and did not
        // write the output may have dropped it.
        let script_ran = || {
            let out = step.output.ancestors().find(|dir| dir.ends_with("out"))?;
            files::modified(&out.with_file_name("invoked.timestamp"))
        };
        let is_cargos =
            || script_ran().is_some_and(|ran| Some(ran) <= files::modified(&step.output));
        let is_replaced = self
            .present
            .contains(&(&step.sources[..], step.output.file_name()));
        match (self.plan)().makes(&step.output) {
            Some(true) => self.of_listed(step, scanner, versions),
            Some(false) if (self.plan)().has_asked(&entry.planned) => absent,
            Some(false) if build != key && !entry.planned.by.is_empty() => absent,
            _ if build == key => Membership::Member,
            _ if (is_same_command || is_named) && self.has_moved_on(step) => {
                Membership::Doubted(OTHER_COMPILER)
            }
            _ if is_same_command && is_replaced => Membership::Left,
            _ if is_same_command && is_cargos() => Membership::Member,
            _ if has_same_files || !is_same_command || current.is_partial => Membership::Stranger,
            _ => Membership::Doubted(UNKNOWN_COMMAND),
        }
    }
}

/// Stores the build's steps, and returns the earlier ones that count beside them. With no build, those are the ones
/// among the `inputs`, which have their links resolved.
pub fn recall<'a>(
    ledger: &Ledger,
    current: Option<&'a Current<'a>>,
    plan: &dyn Fn() -> &'a Plan<'a>,
    inputs: &[PathBuf],
) -> Recalled {
    let own = current.map_or(&[][..], |current| current.steps);
    let redone: HashSet<&Path> = own.iter().map(|step| &*step.output).collect();
    let is_named = |output: &Path| inputs.iter().any(|input| output.starts_with(input));
    let mut entries = ledger.entries();
    entries.retain(|entry| {
        !redone.contains(&*entry.step.output) && (current.is_some() || is_named(&entry.step.output))
    });
    let key = current.map(|current| BuildKey::of(current, ledger.root));
    let mut recalled = Recalled::default();
    let (mut scanner, mut versions) = (Scanner::new(ledger.root), Versions::default());
    let (mut outdated, mut stored) = (Outdated::new(), Ok(()));
    let ages = current.map(|current| Ages::new(current.command, current.dir, ledger.root));
    // For an output among the inputs that regguard never saw made, the build's plan has the command.
    let known =
        HashSet::<PathBuf>::from_iter(entries.iter().map(|entry| entry.step.output.clone()));
    if let Some((key, ages)) = (key.as_ref().zip(ages.as_ref())).filter(|_| !inputs.is_empty()) {
        let is_unseen = |output: &Path| {
            output.is_file()
                && is_named(output)
                && !redone.contains(output)
                && !known.contains(output)
        };
        let unseen = plan()
            .outputs()
            .filter(|output| is_unseen(output) && has_gpu_code(output));
        for (output, compile) in intended(plan(), unseen) {
            let Some(compile) = compile.filter(is_single) else {
                continue;
            };
            if let Some(why) =
                ages.doubt(output, Some(&compile), plan().tracks(output), &mut scanner)
            {
                outdated.entry(why).or_default().push(scanner.label(output));
                recalled.dropped.push(output.to_owned());
                continue;
            }
            entries.extend(Step::planned(compile, output).map(|step| Entry {
                step,
                inputs: Inputs::default(),
                build: key.clone(),
                planned: Planned::default(),
            }));
        }
    }
    let plan = || plan();
    let planned = |step: &Step| plan().planned(&step.output);
    let judge = current.zip(key).map(|(current, key)| {
        let known = entries
            .iter()
            .filter(|entry| entry.build == key)
            .map(|entry| &entry.step);
        let present = (known.chain(own))
            .map(|step| (&step.sources[..], step.output.file_name()))
            .collect();
        let compiled = entries
            .iter()
            .filter(|entry| !entry.step.sources.is_empty());
        let outputs = Vec::from_iter(compiled.map(|entry| &*entry.step.output));
        Judge {
            compiles: match outputs.is_empty() {
                true => HashMap::new(),
                false => plan().compiles(outputs.into_iter()),
            },
            current,
            key,
            plan: &plan,
            present,
        }
    });
    let key = judge.as_ref().map(|judge| &judge.key);
    let (links, compiles): (Vec<_>, Vec<_>) = entries
        .iter()
        .partition(|entry| entry.step.sources.is_empty());
    for entry in compiles {
        let (step, named) = (&entry.step, is_named(&entry.step.output));
        if let Some(gone) = step.sources.iter().find(|source| !source.exists()) {
            // make takes the old output for that of a source that has moved.
            if current.is_some() && plan().makes(&step.output) == Some(true) {
                let why = format!("its source {} is gone", scanner.label(gone));
                outdated
                    .entry(why)
                    .or_default()
                    .push(scanner.label(&step.output));
            }
            (recalled.dropped)
                .extend((!inputs.contains(&step.output)).then(|| step.output.clone()));
            continue;
        }
        let membership = (judge.as_ref()).map_or(Membership::Member, |judge| {
            judge.membership(entry, named, &mut scanner, &mut versions)
        });
        let is_unchanged = files::hash(&step.output) == step.hash;
        let why = match membership {
            Membership::Stranger if !named => {
                recalled.strangers.insert(step.output.clone());
                continue;
            }
            Membership::Left => {
                recalled.dropped.push(step.output.clone());
                continue;
            }
            Membership::Doubted(why)
                if is_unchanged
                    || ages
                        .iter()
                        .any(|ages| ages.newer_build_file(&step.output).is_some()) =>
            {
                Some(why.to_owned())
            }
            _ if !is_unchanged => (scanner.newer_than_output(step, &entry.inputs))
                .map(|file| format!("{file} is newer")),
            _ if current.is_some()
                && (step.compile.iter()).any(|then| versions.differs(then, &step.toolchain)) =>
            {
                Some(OTHER_COMPILER.to_owned())
            }
            _ => (scanner.changed(step, &entry.inputs)).map(|file| format!("{file} has changed")),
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
        } else if let (Membership::Member, Some(key), true) = (&membership, key, is_unchanged)
            && *key != entry.build
        {
            stored = stored.and(ledger.store(step, entry.inputs.clone(), key, planned(step)));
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
        (is_named(&entry.step.output) || Some(&entry.build) == key || is_of_counted(&entry.step))
            && files::hash(&entry.step.output) == entry.step.hash
    });
    let links = Vec::from_iter(links.map(|entry| entry.step.clone()));
    recalled.steps.extend(links);

    if let Some(key) = key {
        stored = stored.and(ledger.remember(own, key, planned, &mut scanner));
    }
    recalled.diagnostics = gaps(&outdated, current.is_some());
    recalled
        .diagnostics
        .extend(stored.err().map(|error| not_stored(&error)));
    recalled
}

/// Each output with the compile that would make it now, or else with what its command reads as.
fn intended<'o>(
    plan: &Plan,
    outputs: impl Iterator<Item = &'o PathBuf>,
) -> Vec<(&'o Path, Option<Compile>)> {
    let outputs = Vec::from_iter(outputs.map(PathBuf::as_path));
    let mut compiles = plan.compiles(outputs.iter().copied());
    let with_compile = |output| match compiles.remove(output) {
        Some(Noted::Compile(compile)) => (output, Some(compile)),
        _ => (output, plan.as_written(output)),
    };
    outputs.into_iter().map(with_compile).collect()
}

fn is_single(compile: &Compile) -> bool {
    !Product(&compile.all_words()).links() && compile.source().is_some()
}

fn has_gpu_code(path: &Path) -> bool {
    let read = |file| Reader::default().read(file, &mut tempfile::SpooledTempFile::new(1 << 20));
    std::fs::File::open(path)
        .is_ok_and(|file| read(file).is_ok_and(|contents| contents.has_gpu_code()))
}

/// For outputs that count although no step is known for them: their gaps, and the compiles that would make them now.
pub fn doubt_unseen(
    outputs: &BTreeSet<PathBuf>,
    plan: &Plan,
    ages: &Ages,
    root: &Path,
) -> (Vec<Diagnostic>, Vec<Compile>) {
    let (mut outdated, mut scanner, mut compiles) =
        (Outdated::new(), Scanner::new(root), Vec::new());
    for (output, compile) in intended(plan, outputs.iter()) {
        let by = compile.as_ref().filter(|compile| is_single(compile));
        if let Some(why) = ages.doubt(output, by, plan.tracks(output), &mut scanner) {
            outdated.entry(why).or_default().push(scanner.label(output));
        }
        compiles.extend(compile);
    }
    (gaps(&outdated, true), compiles)
}

/// What the compilers that were asked say that they are.
#[derive(Default)]
struct Versions(HashMap<PathBuf, Toolchain>);

impl Versions {
    fn differs(&mut self, compile: &Compile, then: &Toolchain) -> bool {
        let ask = |path: &PathBuf| compiler_version(compile.family, path).into_iter().collect();
        then.is_known() && {
            let now = self
                .0
                .entry(compile.compiler.clone())
                .or_insert_with_key(ask);
            now.is_known() && now != then
        }
    }
}

fn gaps(outdated: &Outdated, ran_build: bool) -> Vec<Diagnostic> {
    let gap = |(why, outputs): (&String, &Vec<String>)| not_rebuilt(why, outputs, ran_build);
    outdated.iter().take(MAX_NAMED).map(gap).collect()
}

fn not_rebuilt(why: &str, outputs: &[String], ran_build: bool) -> Diagnostic {
    let outputs = some_of(outputs.iter(), MAX_NAMED);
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
