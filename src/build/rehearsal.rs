//! Learns the compile that an output's recipe would run now, by running that recipe alone.
//!
//! A dry run shows a recipe's text, but not what the makefile exports, or what a script or the shell makes of it. So
//! make's shell hands each line to [`recipe`], which skips all but those of the outputs that are asked about. They may
//! write nothing and reach no server, and the launcher notes each compile without running it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use regex::{Captures, Regex};

use super::compile::{Compile, expand};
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
/// The extension of what a line wrote in place of a file.
const COPY: &str = "copy";
/// What recipes run in place of `$(MAKE)`. It also shows that a folder is a rehearsal's.
const MAKE: &str = "rehearse";

/// The makefile's own shell runs this, with a line. make reads a `$(shell)` through a pipe of its own.
const SCRIPT: &str = r#"if [ -p /proc/$$/fd/1 ] && ! [ /proc/$$/fd/1 -ef /proc/$PPID/fd/1 ]; then
    unset REGGUARD_RUN
    exec "${BASH:-/bin/sh}" -c "$1"
fi
exec "$REGGUARD_EXE" recipe -- "${BASH:-/bin/sh}" "$1"
"#;
/// A quoted text, a redirection with its file, or `&&`.
const SYNTAX: &str = r#"'[^']*'|"[^"]*"|(\s[12&]?>>?)\s*((?:'[^']*'|"[^"]*"|[^\s;&|()'"])+)|&&"#;

/// A command of ninja's.
#[derive(serde::Deserialize)]
struct Edge {
    command: String,
    output: String,
}

/// For each output that was reached, the compile that writes it, or else the last one of its recipe.
pub(super) fn rehearse(tool: &ToolRun, outputs: &[&Path]) -> Option<HashMap<PathBuf, Compile>> {
    // Without the hook, compilers would really run.
    tool.environment.get(hook::COMPILERS)?;
    let stage = Stage::new()?;
    let (make, sh) = (stage.path().join(MAKE), stage.path().join("recipe"));
    std::fs::write(&sh, SCRIPT).ok()?;
    for output in outputs {
        std::fs::write(claims::path_of(stage.path(), output, MARK), "").ok()?;
    }
    let script = match tool.is_ninja() {
        true => {
            let edges: Vec<Edge> = serde_json::from_str(&tool.ask_ninja("compdb")?).ok()?;
            let folder = tool.folder();
            let lines = edges.iter().filter(|edge| {
                !marks(
                    stage.path(),
                    &edge.command,
                    Some(folder.join(&edge.output)),
                    &folder,
                )
                .is_empty()
            });
            let run = |Edge { command, output }: &Edge| {
                let words = [
                    "env",
                    &format!("{TARGET}={output}"),
                    "/bin/sh",
                    &sh.to_string_lossy(),
                    command,
                ];
                shell::command_line(&words) + "\n"
            };
            let enter = shell::command_line(&["cd", folder.to_str()?]);
            format!("{enter} || exit\n{}", String::from_iter(lines.map(run)))
        }
        false => {
            let (make, sh) = (make.to_str()?, sh.to_str()?);
            let jobs = std::thread::available_parallelism().ok()?;
            let options = [
                format!(".SHELLFLAGS={sh}"),
                // make expands this before each line, so a makefile that insists on its own flags runs none.
                format!("IFS=$(if $(filter-out {sh},$(.SHELLFLAGS)),$(error flags of its own))"),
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

/// Runs a line of a recipe with this shell, if it is wanted.
pub fn recipe(shell: &OsStr, line: &OsStr) -> Result<()> {
    let environment = Environment::inherited();
    let stage = Path::new(environment.get(RUN).context("regguard runs this itself")?);
    let (line, dir) = (line.to_string_lossy(), std::env::current_dir()?);
    let target = environment.get(TARGET).map(|target| dir.join(target));
    let awaited = marks(stage, &line, target.clone(), &dir);
    if awaited.is_empty() && !line.contains(&*stage.join(MAKE).to_string_lossy()) {
        return Ok(());
    }
    let syntax = Regex::new(SYNTAX)?;
    // A command that cannot write ends its chain, so a second try goes on after any failure.
    for and in ["&&", ";"] {
        let line = syntax.replace_all(&line, |found: &Captures| match found.get(2) {
            Some(file) if !file.as_str().starts_with("/dev/") => {
                let file = dir.join(file.as_str().replace(['"', '\''], ""));
                let copy = claims::path_of(stage, &file, COPY);
                found[1].to_owned() + &shell::quoted(&copy.to_string_lossy())
            }
            _ if &found[0] == "&&" => and.to_owned(),
            _ => found[0].to_owned(),
        });
        let mut shell = Command::new(shell);
        shell
            .args(["-c", &line])
            .env(AWAITED, std::env::join_paths(&awaited)?);
        shell.envs(target.iter().map(|target| (TARGET, target)));
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut shell, 0);
        if shell.status()?.success()
            || awaited
                .iter()
                .all(|mark| mark.with_extension(NOTE).exists())
        {
            break;
        }
    }
    Ok(())
}

/// The compile as it is stored, with any options file that its recipe has just written.
fn noted(compile: Compile, stage: &Path) -> Compile {
    let or_copy = |arg: &OsString| {
        let text = arg.to_string_lossy();
        let (option, file) = text.split_at(text.find(['@', '=']).map_or(0, |at| at + 1));
        let copy = claims::path_of(stage, &compile.dir.join(file), COPY);
        match copy.exists() {
            true => format!("{option}{}", copy.display()).into(),
            false => arg.clone(),
        }
    };
    Compile {
        words: expand(
            &Vec::from_iter(compile.args.iter().map(or_copy)),
            &compile.dir,
        ),
        environment: compile.environment.trimmed(),
        ..compile
    }
}

/// For the launcher: notes a compile. Once the line has shown all that it was run for, this ends it.
pub(super) fn note(stage: &Path, compile: Option<Compile>, outputs: &[PathBuf]) -> Result<()> {
    let environment = Environment::inherited();
    let target = environment.get(TARGET).map(PathBuf::from);
    let awaited = environment.get(AWAITED).map(std::env::split_paths);
    let awaited = Vec::from_iter(awaited.into_iter().flatten());
    let compile = compile.map(|compile| noted(compile, stage));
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
