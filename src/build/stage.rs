//! Sets up a run of make, or of ninja's commands, that builds nothing. `rehearsal` is what runs inside it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use tempfile::TempDir;

use super::environment::EXE;
use super::rehearsal::{self, MAKE, MARK, NOTE, Noted, TARGET};
use super::{claims, confine, spool};
use crate::util::environment::{Environment, RUN};
use crate::util::{files, shell};

/// The makefile's own shell runs this, with a line. make reads a `$(shell)` through a pipe of its own.
const SCRIPT: &str = r#"if [ -p /proc/$$/fd/1 ] && ! [ /proc/$$/fd/1 -ef /proc/$PPID/fd/1 ]; then
    unset REGGUARD_RUN
    [ -z "$REGGUARD_NO_SHELL" ] || { echo 'make: *** the makefile calls $(shell)' >&2; exit; }
    [ -z "$REGGUARD_SCRATCH" ] || PATH=${PATH#*:}
    exec "${BASH:-/bin/sh}" -c "$1"
fi
. "${0%/*}/variables"
[ "$now" = "$REGGUARD_GIVEN" ] || echo "make: *** the makefile exports a variable that compilers read"
case $REGGUARD_ASKS$1 in *make*) exec "$REGGUARD_EXE" recipe -- "${BASH:-/bin/sh}" "$1" ;; esac
"#;
/// With no recipe run, a make that starts itself may never find its work done.
const END_RECURSION: &str = r#"#!/bin/sh
case $REGGUARD_ABOVE in *"<$PWD $*>"*"<$PWD $*>"*) exit ;; esac
case " $* " in *" -q "* | *" --question "*)
    [ -e "$TMPDIR/asked.$PPID" ] && exit
    : > "$TMPDIR/asked.$PPID"; exit 1
esac
[ "${MAKELEVEL:-0}" -lt 16 ] || exit
export REGGUARD_ABOVE="$REGGUARD_ABOVE<$PWD $*>"
. "${0%/*}/../variables"
export REGGUARD_GIVEN="${REGGUARD_GIVEN:-$now}"
"#;
/// A recipe's text does not show what these add to a compile.
const VARIABLES: &str = "$PATH|$NVCC_PREPEND_FLAGS|$NVCC_APPEND_FLAGS|$NVCC_CCBIN|$PTXAS_FLAGS|$CPATH|$CPLUS_INCLUDE_PATH|\
    $C_INCLUDE_PATH|$CCC_OVERRIDE_OPTIONS|$HIPCC_COMPILE_FLAGS_APPEND|$OMPI_CXX|$MPICH_CXX";
/// A folder that is thrown away, in which a makefile's `$(shell)` may therefore write.
pub const SCRATCH: &str = "REGGUARD_SCRATCH";
/// Where this is set, a makefile that calls `$(shell)` cannot be read.
pub(super) const NO_SHELL: &str = "REGGUARD_NO_SHELL";
const SCRIPT_NAME: &str = "recipe";
/// They do nothing here, since they would end a script by failing.
const IDLE: [&str; 5] = ["rm", "mkdir", "cp", "mv", "ln"];

/// A command of ninja's.
#[derive(Deserialize)]
struct Edge {
    command: String,
    output: PathBuf,
}

/// The one folder in which such a run may write.
pub(super) struct Stage<'a> {
    folder: TempDir,
    given: &'a Environment,
    environment: Environment,
}

impl<'a> Stage<'a> {
    /// Only the recipes of `outputs` will run.
    pub fn new(given: &'a Environment, outputs: &[&Path]) -> Option<Self> {
        let (folder, mut environment) = (tempfile::tempdir().ok()?, given.clone());
        let path = folder.path();
        // Without the hook, compilers would really run.
        (outputs.is_empty() || given.get("REGGUARD_COMPILERS").is_some()).then_some(())?;
        std::fs::write(path.join(SCRIPT_NAME), SCRIPT).ok()?;
        for program in IDLE
            .map(|name| path.join("bin").join(name))
            .iter()
            .chain([&path.join(MAKE)])
        {
            files::ensure_file(program, "#!/bin/sh\n").ok()?;
        }
        for output in outputs {
            std::fs::write(claims::path_of(path, output, MARK), "").ok()?;
        }
        environment.prepend_path(path.join("bin")).ok()?;
        environment.set("TMPDIR", path);
        std::fs::write(path.join("variables"), format!("now=\"{VARIABLES}\"\n")).ok()?;
        environment.set(RUN, path);
        environment.set(EXE, std::env::current_exe().ok()?);
        environment.set(
            "REGGUARD_ASKS",
            if outputs.is_empty() { "" } else { "make" },
        );
        Some(Self {
            folder,
            given,
            environment,
        })
    }

    pub fn path(&self, name: &str) -> Option<String> {
        Some(self.folder.path().join(name).to_str()?.to_owned())
    }

    /// This make command. With `is_all` it takes everything for out of date.
    pub fn make(&self, command: &[String], dir: &Path, is_all: bool) -> Option<Command> {
        let flags = if is_all { "-Bik" } else { "-ik" };
        let program = self
            .given
            .find(command[0].as_ref(), dir)
            .into_iter()
            .next()?;
        let (make, sh) = (self.path(MAKE)?, self.path(SCRIPT_NAME)?);
        let options = shell::command_line(&[
            format!(".SHELLFLAGS={sh}"),
            // make expands this before each line, so a makefile that insists on its own flags runs none.
            // `--no-print-directory` cannot hide the folder from it.
            format!(
                "IFS=$(if $(filter-out {sh},$(.SHELLFLAGS)),$(error flags of its own))$(info make: Working directory '$(CURDIR)')"
            ),
            format!("{TARGET}=$@"),
            format!("MAKE={make}"),
        ]);
        // A make that has restarted does not apply `-B` to its makefiles, which it would remake for real.
        let program = shell::quoted(program.to_str()?);
        let script = format!(
            "{END_RECURSION}MAKE_RESTARTS=1 exec {program} \"$@\" {flags} -j1 -Onone {options}\n"
        );
        files::ensure_file(make.as_ref(), script).ok()?;
        let mut make = self.environment.command(make);
        make.args(&command[1..]).current_dir(dir);
        Some(make)
    }

    /// Runs the wanted ones of the commands that ninja lists for its `folder`.
    pub fn edges(&self, listed: &str, folder: &Path) -> Option<Command> {
        let (mut script, sh) = (String::new(), self.path(SCRIPT_NAME)?);
        for Edge { command, output } in serde_json::from_str::<Vec<_>>(listed).ok()? {
            if !rehearsal::marks(
                self.folder.path(),
                &command,
                Some(folder.join(&output)),
                folder,
            )
            .is_empty()
            {
                let target = format!("{TARGET}={}", output.display());
                script +=
                    &(shell::command_line(&["env", &target, "/bin/sh", &sh, &command]) + "\n");
            }
        }
        std::fs::write(self.path("edges")?, script).ok()?;
        let mut shell = self.environment.command("/bin/sh");
        shell.arg(self.path("edges")?).current_dir(folder);
        Some(shell)
    }

    /// Returns whether the kernel can keep the command from changing anything.
    pub fn confine(&self, command: &mut Command) -> bool {
        confine::isolate(command);
        let writable = [self.folder.path().into(), "/dev/null".into()].into_iter();
        confine::restrict(
            command,
            &Vec::from_iter(writable.chain(self.given.get(SCRATCH).map(PathBuf::from))),
        )
    }

    pub fn notes(&self) -> Option<HashMap<PathBuf, Noted>> {
        let notes = spool::read_all(self.folder.path(), NOTE).ok()?.into_iter();
        let mut notes =
            HashMap::from_iter(notes.filter_map(|(_, note)| serde_json::from_slice(&note).ok()));
        for note in notes.values_mut() {
            if let Noted::Compile(compile) = note {
                compile.environment = compile.environment.restored();
            }
        }
        Some(notes)
    }
}
