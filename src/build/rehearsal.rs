//! Learns the compile that an output's recipe would run now, by running that recipe alone.
//!
//! A dry run shows a recipe's text, but not what the makefile exports, or what a script or the shell makes of it. So
//! make is given [`recipe`] as its shell, which skips every line but those of the outputs that are asked about. They may
//! write nothing, and the launcher notes each compile without running it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use regex::Regex;

use super::compile::Compile;
use super::environment::EXE;
use super::tools::{self, Stage, ToolRun};
use super::{claims, hook, spool};
use crate::util::environment::{Environment, RUN};
use crate::util::{files, process, shell};

/// The target of the recipe that is running.
const TARGET: &str = "REGGUARD_TARGET";
/// The marks of the outputs for which the running line is run, listed as in PATH.
const AWAITED: &str = "REGGUARD_AWAITED";
/// The extension of an output's mark, which is deleted when its compile is noted.
const MARK: &str = "wanted";
const NOTE: &str = "compile";
/// What recipes run in place of `$(MAKE)`. It also shows that a folder is a rehearsal's.
const MAKE: &str = "rehearse";

/// For each output that was reached, the compile that writes it, or else the last one of its recipe.
pub(super) fn rehearse(tool: &ToolRun, outputs: &[&Path]) -> Option<HashMap<PathBuf, Compile>> {
    // Without the hook, compilers would really run.
    tool.environment.get(hook::COMPILERS)?;
    let stage = Stage::new()?;
    let (make, sh) = (stage.path().join(MAKE), stage.path().join("recipe"));
    files::ensure_file(
        &sh,
        format!("#!/bin/sh\nexec \"${EXE}\" recipe -- \"$@\"\n"),
    )
    .ok()?;
    for output in outputs {
        std::fs::write(claims::path_of(stage.path(), output, MARK), "").ok()?;
    }
    let script = match tool.is_ninja() {
        true => {
            let commands = tool.ask_ninja("commands")?;
            let folder = tool.folder();
            let lines = (commands.lines())
                .filter(|line| !marks(stage.path(), line, None, &folder).is_empty());
            let run = |line| shell::command_line(&[&*sh.to_string_lossy(), "-c", line]) + "\n";
            let folder = shell::quoted(&folder.to_string_lossy());
            format!("cd {folder} || exit\n{}", String::from_iter(lines.map(run)))
        }
        false => {
            let (make, sh) = (make.to_str()?, sh.to_str()?);
            let jobs = std::thread::available_parallelism().ok()?;
            let options = [
                format!("SHELL={sh}"),
                // make expands this before each line, so a makefile that insists on its own shell runs none.
                format!("IFS=$(if $(filter-out {sh},$(SHELL)),$(error a shell of its own))"),
                format!("{TARGET}=$@"),
                format!("MAKE={make}"),
            ];
            let jobs = format!("[ -n \"$MAKELEVEL\" ] || set -- \"$@\" -j{jobs}");
            let (program, options) = (
                shell::quoted(&tool.command[0]),
                shell::command_line(&options),
            );
            format!("{jobs}\nMAKE_RESTARTS=1 exec {program} \"$@\" -Biks -Onone {options}\n")
        }
    };
    files::ensure_file(&make, "#!/bin/sh\n".to_owned() + &script).ok()?;
    let mut command = tool.program(&make);
    command.args(&tool.command[1..]).env(RUN, stage.path());
    stage
        .confine(&mut command, &tool.environment)
        .then_some(())?;
    // What it noted before any failure holds.
    process::ask_within(&mut command, tools::LIMIT);

    let notes = spool::read_all(stage.path(), NOTE).ok()?.into_iter();
    Some(HashMap::from_iter(notes.filter_map(|(_, note)| {
        let (output, mut compile): (PathBuf, Compile) = serde_json::from_slice(&note).ok()?;
        compile.environment = compile.environment.restored();
        Some((output, compile))
    })))
}

pub(super) fn is_in(run_dir: &Path) -> bool {
    run_dir.join(MAKE).is_file()
}

/// The marks that are left of a line's target, and of the outputs that it names.
fn marks(stage: &Path, line: &str, target: Option<PathBuf>, dir: &Path) -> Vec<PathBuf> {
    let named = tools::dry_run(line, dir);
    let outputs = named.iter().flat_map(tools::outputs).chain(target);
    let marks = outputs.map(|output| claims::path_of(stage, &output, MARK));
    marks.filter(|mark| mark.exists()).collect()
}

/// Stands in for make's shell. `args` end with the line.
pub fn recipe(args: &[OsString]) -> Result<Option<ExitStatus>> {
    let environment = Environment::inherited();
    let stage = Path::new(environment.get(RUN).context("regguard runs this itself")?);
    let (line, flags) = args.split_last().context("no line to run")?;
    // The makefile's own choice is hidden, and bash runs the lines of both.
    let mut shell = Command::new(which::which("/bin/bash").unwrap_or("/bin/sh".into()));
    let is_line = (flags.last().and_then(|flag| flag.to_str()))
        .is_some_and(|flag| flag.starts_with('-') && flag.ends_with('c'));
    if answers_make() {
        return Ok(Some(shell.args(args).env_remove(RUN).status()?));
    } else if !is_line && environment.get(AWAITED).is_some() {
        // As in `$(SHELL) script`.
        return Ok(Some(shell.args(args).status()?));
    }
    let (line, dir) = (line.to_string_lossy(), std::env::current_dir()?);
    let target = environment.get(TARGET).map(|target| dir.join(target));
    shell.envs(target.iter().map(|target| (TARGET, target)));
    let awaited = marks(stage, &line, target, &dir);
    if awaited.is_empty() && !line.contains(&*stage.join(MAKE).to_string_lossy()) {
        return Ok(None);
    }
    // A log that cannot be opened would keep the compile from starting.
    let line = Regex::new(r"(\s[12&]?>)>?\s*[^\s;&|()]+")?.replace_all(&line, "$1/dev/null");
    shell.args(flags).arg(&*line);
    shell.env(AWAITED, std::env::join_paths(awaited)?);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut shell, 0);
    shell.status()?;
    Ok(None)
}

/// Whether make reads this process's output through a pipe of its own, as it does for `$(shell)`.
fn answers_make() -> bool {
    let own = crate::util::procfs::Process::this();
    let [output, makes] = [Some(own), own.parent()].map(|process| process?.link("fd/1"));
    let is_pipe = |output: &PathBuf| output.to_string_lossy().starts_with("pipe:");
    makes.is_some() && output != makes && output.as_ref().is_some_and(is_pipe)
}

/// For the launcher: notes a compile. Once the line has shown all that it was run for, this ends it.
pub(super) fn note(stage: &Path, compile: Option<Compile>, outputs: &[PathBuf]) -> Result<()> {
    let environment = Environment::inherited();
    let target = environment.get(TARGET).map(PathBuf::from);
    let awaited = environment.get(AWAITED).map(std::env::split_paths);
    let awaited = Vec::from_iter(awaited.into_iter().flatten());
    let compile = compile.map(|compile| Compile {
        environment: compile.environment.trimmed(),
        ..compile
    });
    for output in outputs
        .iter()
        .chain(&target)
        .map(|path| files::real_but_last(path))
    {
        let mark = claims::path_of(stage, &output, MARK);
        if let Some(compile) = compile.as_ref().filter(|_| mark.exists()) {
            fs_err::write(
                mark.with_extension(NOTE),
                serde_json::to_vec(&(&output, compile))?,
            )?;
        }
    }
    for output in outputs {
        // Most have none.
        let _ = std::fs::remove_file(claims::path_of(stage, output, MARK));
    }
    #[cfg(unix)]
    if !awaited.is_empty() && !awaited.iter().any(|mark| mark.exists()) {
        rustix::process::kill_current_process_group(rustix::process::Signal::KILL)?;
    }
    Ok(())
}
