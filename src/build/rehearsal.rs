//! Learns the compile that an output's recipe would run now, by running that recipe alone.
//!
//! A dry run shows a recipe's text, but not what the makefile exports, or what a script or the shell makes of it. So
//! make's shell hands each line to [`recipe`], which skips all but those of the outputs that are asked about. They may
//! write nothing and reach no server, and the launcher notes each compile without running it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::claims;
use super::compile::{Compile, expand_from};
use super::dry_run::{self, dry_run};
use crate::util::environment::{Environment, RUN};
use crate::util::{files, shell};

/// The target of the recipe that is running.
pub(super) const TARGET: &str = "REGGUARD_TARGET";
/// The marks of the outputs for which the running line is run, listed as in PATH.
const AWAITED: &str = "REGGUARD_AWAITED";
/// The extension of an output's mark, which is deleted when its compile is noted.
pub(super) const MARK: &str = "wanted";
pub(super) const NOTE: &str = "compile";
/// The extension of what a line wrote in place of a file.
const COPY: &str = "copy";
/// What recipes run in place of make. It also shows that a folder is a rehearsal's.
pub(super) const MAKE: &str = "bin/make";
/// A command that starts make.
const SUB_MAKE: &str =
    r"^\s*(?:(?:\w+=\S*|do|then|else|if|time|env|nice|exec|\{)\s+)*(?:\S*/)?g?make(?:\s|$)";
/// What ends a compound command.
const CLOSER: &str = r"\b(?:done|fi|esac)\b|[)}]";
/// A quoted text, a redirection with its file, or `&&`.
const SYNTAX: &str = r#"'[^']*'|"[^"]*"|(\s[12&]?>>?)\s*((?:'[^']*'|"[^"]*"|[^\s;&|()'"])+)|&&"#;

/// What a recipe would run.
#[derive(Serialize, Deserialize)]
pub enum Noted {
    Compile(Compile),
    /// As [`Step::assembly`](super::Step::assembly).
    Assembly(String),
}

pub(super) fn is_in(run_dir: &Path) -> bool {
    run_dir.join(MAKE).is_file()
}

/// The marks that are left of a line's target, and of the outputs that it names.
pub(super) fn marks(stage: &Path, line: &str, target: Option<PathBuf>, dir: &Path) -> Vec<PathBuf> {
    let named = dry_run(line, dir);
    let outputs = named.iter().flat_map(dry_run::outputs).chain(target);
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
    let line = match awaited.is_empty() {
        true => as_far_as_make(&line, stage)?,
        false => Some(&*line),
    };
    let Some(line) = line else { return Ok(()) };
    let syntax = Regex::new(SYNTAX)?;
    // A command that cannot write ends its chain, so a second try goes on after any failure.
    for and in ["&&", ";"] {
        let line = syntax.replace_all(line, |found: &Captures| match found.get(2) {
            // What a sub-make prints is the answer.
            Some(_) if awaited.is_empty() => String::new(),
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

/// A line that starts make, without what follows that, such as `&& ./run_tests`.
fn as_far_as_make<'a>(line: &'a str, stage: &Path) -> Result<Option<&'a str>> {
    let (own, by_name) = (stage.join(MAKE), Regex::new(SUB_MAKE)?);
    let is_make =
        |command: &&str| command.contains(&*own.to_string_lossy()) || by_name.is_match(command);
    let Some(last) = shell::commands(line).into_iter().rfind(is_make) else {
        return Ok(None);
    };
    let (head, tail) = line.split_at(last.as_ptr().addr() - line.as_ptr().addr() + last.len());
    Ok(Some(if Regex::new(CLOSER)?.is_match(tail) {
        line
    } else {
        head
    }))
}

/// The compile as it is stored, with any options file that its recipe has just written.
fn stored(compile: Compile, stage: &Path) -> Compile {
    let or_copy = |file: &str| {
        let file = compile.dir.join(file);
        Some(claims::path_of(stage, &file, COPY))
            .filter(|copy| copy.exists())
            .unwrap_or(file)
    };
    Compile {
        words: expand_from(&compile.args, or_copy),
        environment: compile.environment.trimmed(),
        ..compile
    }
}

/// For the launcher: notes a compile. Once the line has shown all that it was run for, this ends it.
pub(super) fn note(stage: &Path, run: Noted, outputs: &[PathBuf]) -> Result<()> {
    let environment = Environment::inherited();
    let target = environment.get(TARGET).map(PathBuf::from);
    let awaited = environment.get(AWAITED).map(std::env::split_paths);
    let awaited = Vec::from_iter(awaited.into_iter().flatten());
    let run = match run {
        Noted::Compile(compile) => Noted::Compile(stored(compile, stage)),
        assembly => assembly,
    };
    for output in outputs
        .iter()
        .chain(&target)
        .map(|path| files::real_but_last(path))
    {
        let mark = claims::path_of(stage, &output, MARK);
        if mark.exists() {
            fs_err::write(
                mark.with_extension(NOTE),
                serde_json::to_vec(&(&output, &run))?,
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
