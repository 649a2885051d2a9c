//! Whether a remembered step is still part of the build, with the command that it had.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::compile::{Compile, Versions};
use super::identity::{BuildKey, Current};
use super::inputs::Scanner;
use super::ledger::Entry;
use super::plan::{Plan, is_same};
use super::rehearsal::Noted;
use super::step::Step;
use super::wrappers::compiler_behind;
use crate::util::environment::Environment;
use crate::util::files;

pub(super) const OTHER_COMPILER: &str = "it is from another compiler than the build now has";
const OTHER_COMMAND: &str = "the build now has another command for it";
const UNKNOWN_COMMAND: &str =
    "the build files have changed, and nothing shows that its command has not";
const UNREACHED: &str = "the build or its variables have changed, and its recipe could not be followed as far as the compile";

/// What a remembered step is to the build that has just run.
pub(super) enum Membership {
    Member,
    /// It is another build's, or nothing says whose.
    Stranger,
    /// This build had it, and no longer does.
    Left,
    Doubted(&'static str),
}

/// The build that has just run, and what it says of itself.
pub(super) struct Judge<'a> {
    current: &'a Current<'a>,
    key: &'a BuildKey,
    plan: &'a Plan<'a>,
    /// What the build would run now, by output.
    compiles: HashMap<PathBuf, Noted>,
    /// The sources and the name of each output that this build is known to have.
    present: HashSet<(&'a [PathBuf], Option<&'a OsStr>)>,
}

impl<'a> Judge<'a> {
    pub fn new(
        current: &'a Current,
        key: &'a BuildKey,
        plan: &'a Plan,
        entries: &'a [Entry],
    ) -> Self {
        let known = entries.iter().filter(|entry| entry.build == *key);
        let present = known.map(|entry| &entry.step).chain(current.steps);
        Self {
            current,
            key,
            plan,
            compiles: plan.compiles(entries.iter().map(|entry| &*entry.step.output)),
            present: present
                .map(|step| (&step.sources[..], step.output.file_name()))
                .collect(),
        }
    }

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
    fn of_listed(
        &self,
        Entry {
            step,
            build,
            planned,
            ..
        }: &Entry,
        scanner: &mut Scanner,
        versions: &mut Versions,
    ) -> Membership {
        let is_tracked = self.plan.tracks(&step.output);
        let with_new_variables;
        let (now, then) = match (self.compiles.get(&step.output), &step.compile) {
            // As with FindCUDA's scripts. CMake would have run a changed one again.
            (None, Some(then)) if is_tracked && !self.has_moved_on(step) => {
                with_new_variables = Compile {
                    environment: self.current.environment.clone(),
                    ..then.clone()
                };
                (&with_new_variables, then)
            }
            (None, _)
                if build == self.key && planned.text == self.plan.planned(&step.output).text =>
            {
                return Membership::Member;
            }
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

    pub fn membership(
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
        if current.rebuilds() && !current.steps.is_empty() && !is_named {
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
        match self.plan.makes(&step.output) {
            Some(true) => self.of_listed(entry, scanner, versions),
            Some(false) if self.plan.has_asked(&entry.planned) => absent,
            Some(false) if build != *key && !entry.planned.by.is_empty() => absent,
            _ if build == *key => Membership::Member,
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
