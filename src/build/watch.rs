//! Learns which compilers a build really runs, by looking at its processes.
//!
//! PATH cannot say: a Makefile or a CMake cache may name any other nvcc.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::compile::Fault;
use super::pythons::Pythons;
use super::{Compile, OffloadLink};
use crate::gpu::compilers::Family;
use crate::util::environment::LAUNCHED;
use crate::util::process::TICK;
use crate::util::procfs::Process;

/// A long build is looked at less often, which keeps the cost near 1% of a core. A CUDA compile
/// lasts several of the longest pauses.
const AGE_PER_PAUSE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub struct Watch {
    run_dir: PathBuf,
    started: Instant,
    /// Older than the build, or compilers of some other build.
    strangers: BTreeSet<Process>,
    /// The build's compilers that are running.
    running: BTreeSet<Process>,
    seen: Vec<Compile>,
    pub links: BTreeSet<OffloadLink>,
    pub pythons: Pythons,
}

impl Watch {
    pub fn new(run_dir: &Path) -> Self {
        Self {
            run_dir: run_dir.to_owned(),
            started: Instant::now(),
            strangers: Process::all(),
            running: BTreeSet::new(),
            seen: Vec::new(),
            links: BTreeSet::new(),
            pythons: Pythons::default(),
        }
    }

    /// Notes the compilers that have started, and says when to look again.
    pub fn look(&mut self) -> Duration {
        let all = Process::all();
        self.strangers.retain(|process| all.contains(process));
        self.running.retain(|process| process.link("exe").is_some());
        for process in all {
            if !self.strangers.contains(&process) && !self.running.contains(&process) {
                self.examine(process);
            }
        }
        (self.started.elapsed() / AGE_PER_PAUSE).clamp(TICK, LONGEST_PAUSE)
    }

    pub fn is_compiling(&self) -> bool {
        !self.running.is_empty()
    }

    fn is_own(&self, process: Process) -> bool {
        process.carries(&self.run_dir) || process.ancestors().any(|one| one == Process::this())
    }

    fn is_below_compiler(&self, process: Process) -> bool {
        let mut ancestors = process
            .ancestors()
            .take_while(|&one| one != Process::this());
        ancestors.any(|ancestor| self.running.contains(&ancestor))
    }

    fn examine(&mut self, process: Process) -> Option<()> {
        let exe = process.link("exe")?;
        if let Some(link) = OffloadLink::of(process, &exe) {
            // A compile that also links is accounted for as a compile.
            let is_new = self.is_own(process) && !self.is_below_compiler(process);
            self.links.extend(is_new.then_some(link));
            return None;
        }
        if self.pythons.may_be_new(process, &exe) && self.is_own(process) {
            return self.pythons.examine(process);
        }
        Family::of_program(&exe)?;
        let (mut command, environment) = (process.command_line()?, process.environment()?);
        let (dir, errors) = (process.link("cwd")?, process.link("fd/2"));
        // Discard what was read if the process has called `exec` meanwhile.
        (process.link("exe")? == exe).then_some(())?;
        if self.is_below_compiler(process) {
            return None;
        }
        if !self.is_own(process) {
            self.strangers.insert(process);
            return None;
        }
        self.running.insert(process);
        // A launcher keeps its own record, and `-cc1` is clang running itself.
        let recorded = environment.get(LAUNCHED).is_some() && process.carries(&self.run_dir);
        if recorded || command.get(1).is_some_and(|first| first == "-cc1") {
            return None;
        }
        // The name that it was called by matters: clang and clang++ are one file.
        let called = environment.find(&command[0], &dir).into_iter();
        let mut same = called.filter(|path| path.canonicalize().is_ok_and(|real| real == exe));
        command[0] = same
            .find(|path| Family::of_program(path).is_some())
            .unwrap_or(exe)
            .into();
        self.note(
            Compile::of(&command, &environment, &dir)?,
            errors.as_deref(),
        );
        Some(())
    }

    fn note(&mut self, compile: Compile, errors: Option<&Path>) {
        let fault = if !compile.family.reports() {
            None
        } else if errors == Some(Path::new("/dev/null")) {
            Some(Fault::OutputDiscarded)
        } else if is_verbose(&compile) {
            None
        } else if compile.family.carrier().is_some() {
            Some(Fault::VariableDropped)
        } else {
            Some(Fault::NoVerboseFlag)
        };
        self.seen.push(Compile { fault, ..compile });
    }

    /// All the compiles, with those that are `known` otherwise.
    pub fn finish(self, mut known: Vec<Compile>) -> Vec<Compile> {
        known.extend(self.seen);
        // Of a command that was tried again, the run that went well counts.
        known.sort_by_key(|compile| compile.fault.is_some());
        let mut distinct: BTreeSet<(PathBuf, PathBuf, Vec<OsString>)> = BTreeSet::new();
        known.retain(|one| {
            distinct.insert((one.dir.clone(), one.program.clone(), one.args.clone()))
        });
        known
    }
}

fn is_verbose(compile: &Compile) -> bool {
    let is_carried = |(variable, sign)| compile.environment.text(variable).contains(sign);
    let carried = compile.family.carrier().is_some_and(is_carried);
    let signs = ["ptxas", "ptxinfo", "-W@", "-res-usage", "-resource-usage"];
    carried
        || compile
            .words
            .iter()
            .any(|word| signs.iter().any(|sign| word.contains(sign)))
}
