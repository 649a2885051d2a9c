//! Finds the nvcc command that compiles a file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::stages::NvccCommand;
use crate::build::database::Line;
use crate::build::ledger::Ledger;
use crate::build::tools::ToolRun;
use crate::build::{self, database};
use crate::config::workspace::Workspace;
use crate::gpu::file_type::FileType;
use crate::toolkit::Toolkit;
use crate::util::environment::Environment;
use crate::util::{console, shell};

/// A build folder may be this far below the working one, as `out/release` is.
const DEPTH: usize = 2;

/// `given` is what stands after `--`. `None` where only running that build shows how the file is compiled.
pub fn find(file: &Path, given: &[OsString]) -> Result<Option<NvccCommand>> {
    let here = std::env::current_dir()?;
    let label = file.display();
    ensure!(
        FileType::of(file) != Some(FileType::Header),
        "{label} is a header; name a source file that includes it"
    );
    let file = file
        .canonicalize()
        .with_context(|| format!("cannot find {label}"))?;
    // A list of commands may be out of date, so a build that is given is asked first.
    if !given.is_empty() {
        return Ok(pick(&file, [(given.to_vec(), here)]));
    }
    let found = pick(&file, listed(given)).or_else(|| pick(&file, from_make(&file, &here)));
    ensure!(
        found.is_some(),
        "no nvcc command for {label} is in a compile_commands.json, or shown by `make -n`; \
         give the build, or the nvcc command, after `--`"
    );
    Ok(found)
}

/// Runs the build, with this toolkit.
pub fn from_build(file: &Path, build: &[OsString], toolkit: &Toolkit) -> Result<NvccCommand> {
    let file = &file.canonicalize()?;
    let label = file.display();
    console::note(format_args!(
        "Running the build to see how {label} is compiled"
    ));
    let root = Workspace::find()?.root.canonicalize()?;
    let place = build::Place {
        dir: &std::env::current_dir()?,
        root: &root,
        ledger: None,
    };
    let options = build::Options {
        quiet: true,
        ..build::Options::default()
    };
    let ran = build::run(build, place, Some(toolkit), options)?;
    let hint = "if the file is up to date, build from clean, as with `make -B`";
    let cause = ran.failure.as_deref().unwrap_or(hint);
    let in_steps = |steps: &[build::Step]| {
        pick(
            file,
            steps.iter().flat_map(|step| &step.compile).map(line_of),
        )
    };
    in_steps(&ran.steps)
        .or_else(|| in_steps(&Ledger::open(&root)?.steps()))
        .or_else(|| pick(file, listed(build)))
        .with_context(|| format!("the build ran no nvcc on {label}: {cause}"))
}

pub fn line_of(compile: &build::Compile) -> Line {
    let mut words = vec![compile.compiler.clone().into()];
    words.extend(compile.all_words().into_iter().map(OsString::from));
    (words, compile.dir.clone())
}

/// The first of these that is nvcc compiling the file, cut down to that file.
fn pick(file: &Path, lines: impl IntoIterator<Item = Line>) -> Option<NvccCommand> {
    let mut found = lines.into_iter().filter_map(|(words, dir)| {
        let command = NvccCommand::new(&words, &dir).ok()?.only(file)?;
        let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy()));
        Some((command, shell::command_line(&words)))
    });
    let (command, line) = found.next()?;
    console::note(format_args!("The command is: {line}"));
    for other in BTreeSet::from_iter(found.map(|(_, other)| other).filter(|other| *other != line)) {
        console::note(format_args!(
            "It is also compiled by this, which is tried only if given after `--`: {other}"
        ));
    }
    Some(command)
}

/// The commands of each `compile_commands.json`: in folders that the build names, then nearest first.
fn listed(build: &[OsString]) -> impl Iterator<Item = Line> {
    let walk = ignore::WalkBuilder::new(".")
        .standard_filters(false)
        .hidden(true)
        .max_depth(Some(DEPTH))
        .sort_by_file_name(Ord::cmp)
        .build();
    let mut below = Vec::from_iter(walk.flatten().filter(|entry| entry.path().is_dir()));
    below.sort_by_key(ignore::DirEntry::depth);
    let folders = build
        .iter()
        .map(PathBuf::from)
        .chain(below.into_iter().map(ignore::DirEntry::into_path));
    folders
        .filter_map(|folder| database::read(&folder))
        .flatten()
}

/// What make would run, here or in a folder on the way to the file.
fn from_make<'a>(file: &'a Path, here: &'a Path) -> impl Iterator<Item = Line> {
    let below = (file.ancestors().skip(1))
        .take_while(move |folder| folder.starts_with(here) && *folder != here);
    let ask = |folder: &Path| {
        ToolRun::of(&["make".into()], folder, &Environment::inherited()).map(|make| make.ask().0)
    };
    [here].into_iter().chain(below).filter_map(ask).flatten()
}
