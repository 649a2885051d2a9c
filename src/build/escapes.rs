//! Notices the processes of a build that have lost regguard's variables, as under `env -i`. They would otherwise look
//! like ones that compiled nothing. Only Linux shows them, and only those that last a moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::compile::Compile;
use super::step::{Status, Step};
use crate::gpu::compilers::Family;
use crate::util::environment::LAUNCHED;
use crate::util::procfs::Process;
use crate::util::{files, shell};

/// This keeps the cost near 1% of a core. A CUDA compile lasts several of these.
const PAUSE: Duration = Duration::from_millis(50);
const TRITON: &str = "/libtriton.so";
/// A command line may hold a whole program.
const MAX_QUOTED: usize = 120;

pub struct Escapes {
    run_dir: PathBuf,
    started: SystemTime,
    /// Older than the build, or noted already.
    known: BTreeSet<Process>,
    /// The compiles that no launcher stood before.
    pub steps: Vec<Step>,
    /// The Pythons that have loaded Triton, with their command lines.
    pythons: BTreeMap<Process, Vec<OsString>>,
}

impl Escapes {
    pub fn new(run_dir: &Path) -> Self {
        Self {
            run_dir: run_dir.to_owned(),
            started: SystemTime::now(),
            known: Process::all(),
            steps: Vec::new(),
            pythons: BTreeMap::new(),
        }
    }

    /// Returns when to look again.
    pub fn look(&mut self) -> Duration {
        let all = Process::all();
        self.known.retain(|process| all.contains(process));
        for process in all {
            if !self.known.contains(&process) && self.note(process).is_some() {
                self.known.insert(process);
            }
        }
        PAUSE
    }

    fn note(&mut self, process: Process) -> Option<()> {
        let exe = process.link("exe")?;
        let is_python = exe.file_name()?.as_encoded_bytes().starts_with(b"python");
        (is_python || Family::of_program(&exe).is_some()).then_some(())?;
        let mut command = process.command_line()?;
        if !process.carries(&self.run_dir) && !process.ancestors().any(|one| one == Process::this())
        {
            return Some(());
        }
        if is_python {
            // A fork has its parent's hook, or is about to become another program.
            let is_fork = |parent: Process| {
                parent.command_line().as_ref() == Some(&command) && parent.has_mapped(TRITON)
            };
            (process.has_mapped(TRITON) && !process.parent().is_some_and(is_fork)).then_some(())?;
            self.pythons.insert(process, command);
            return Some(());
        }
        let (environment, dir) = (process.environment()?, process.link("cwd")?);
        let is_inner = process
            .parent()
            .and_then(|parent| parent.link("exe"))
            .is_some_and(|exe| Family::of_program(exe).is_some());
        // It may have called `exec` meanwhile. One that is about to be hooked is left out in the end, by its output.
        if environment.get(LAUNCHED).is_none() && !is_inner && process.link("exe")? == exe {
            // By the path that started it, where that is known, since an upgrade may move a link on the way.
            let started = environment.find(&command[0], &dir).into_iter().next();
            command[0] = started
                .filter(|path| files::real(path) == exe)
                .unwrap_or(exe)
                .into();
            let compile = Compile::of(&command, &environment, &dir)?;
            let paths = compile.files();
            (self.steps).extend(Step::split(
                Some(compile),
                paths,
                Status::Escaped,
                String::new(),
                self.started,
            ));
        }
        Some(())
    }

    /// The command lines of the Pythons that left none of these marks.
    pub fn unmarked_pythons(&self, marks: &[PathBuf]) -> impl Iterator<Item = String> {
        let is_marked = |process: &Process| {
            let id = process.0.to_string();
            marks
                .iter()
                .any(|mark| mark.file_stem() == Some(id.as_ref()))
        };
        let unmarked = self
            .pythons
            .iter()
            .filter(move |(process, _)| !is_marked(process));
        unmarked.map(|(_, command)| {
            let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
            let line = shell::command_line(&words);
            format!("`{}`", String::from_iter(line.chars().take(MAX_QUOTED)))
        })
    }
}
