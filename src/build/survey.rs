//! The compiles that a command names, found without building: from its own words, a dry run or a compile database.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rayon::prelude::*;

use super::compile::{self, Compile};
use super::database::{self, Line};
pub use super::kind::Doubt;
use super::kind::{Kind, kind, shown};
use super::tools::ToolRun;
use super::{Build, dry_run};
use crate::gpu::arguments::Arguments;
use crate::gpu::compilers::Family;
use crate::gpu::file_type::{self, FileType};
use crate::util::environment::Environment;
use crate::util::files;
use crate::util::process::ask;

#[derive(Default)]
pub struct Survey {
    /// Those of GPU compilers.
    pub compiles: Vec<Compile>,
    /// Those of host compilers, which take clang's options.
    pub host: Vec<Compile>,
    /// The files that the build says that it makes.
    pub made: HashSet<PathBuf>,
    /// The build folders that a configure wrote.
    pub folders: Vec<PathBuf>,
    /// A command of a configured build that may write any file, or run any compiler.
    pub script: Option<String>,
    /// The commands that take objects, each with its script or its list of them.
    pub links: Vec<String>,
}

impl Survey {
    /// Of a compiler's command, or make's or ninja's. `None` for a command that has to run to show what it is.
    pub fn of_command(
        command: &[OsString],
        dir: &Path,
        environment: &Environment,
    ) -> Option<Result<Self, Doubt>> {
        let tool = ToolRun::of(command, dir, environment);
        let is_known = tool.is_some() || Compile::of(command, environment, dir).is_some();
        is_known.then(|| {
            let own = || Ok((vec![(command.to_vec(), dir.to_owned())], Vec::new()));
            let (lines, made) = tool.as_ref().map_or_else(own, ToolRun::recipes)?;
            let mut survey = Self {
                made: made.into_iter().collect(),
                ..Self::default()
            };
            for line in &lines {
                let kind = kind(line, environment)?;
                let is_followed = matches!(kind, Kind::Make)
                    && tool.as_ref().is_some_and(|tool| tool.follows(&line.0));
                if !is_followed && !survey.add(line, kind)? {
                    return Err(format!(
                        "the build runs `{}`, which may generate or compile anything",
                        shown(line)
                    ));
                }
            }
            Ok(survey)
        })
    }

    /// Of the build folders that [`configured`] found.
    pub fn of_folders(folders: Vec<PathBuf>, environment: &Environment) -> Result<Self, Doubt> {
        let mut survey = Self::default();
        let lines = folders
            .iter()
            .flat_map(|folder| database::read(folder))
            .flatten();
        let lines = Vec::from_iter(lines.unique());
        let kinds: Vec<_> = lines
            .par_iter()
            .map(|line| kind(line, environment))
            .collect();
        for (line, kind) in lines.into_iter().zip(kinds) {
            let is_cpp = |word: &OsString| {
                FileType::of_argument(&word.to_string_lossy()).is_some_and(FileType::is_cpp)
            };
            if !survey.add(&line, kind?)? && line.0.iter().any(is_cpp) {
                return Err(format!(
                    "`{}` is no compiler that regguard knows",
                    line.0[0].display()
                ));
            }
        }
        let listed = survey.made.clone();
        for tool in folders
            .iter()
            .filter_map(|folder| tool_in(folder, environment))
        {
            let (lines, made) = tool.recipes()?;
            survey.made.extend(made);
            for line in &lines {
                match kind(line, environment)? {
                    // Such as a custom command's.
                    Kind::Gpu(compile)
                        if !dry_run::outputs(line)
                            .iter()
                            .any(|output| listed.contains(output)) =>
                    {
                        survey.compiles.push(compile)
                    }
                    Kind::Make if tool.follows(&line.0) => {}
                    Kind::Idle => survey.note_link(line),
                    Kind::Text => survey.made.extend(named_output(line)),
                    Kind::Other | Kind::Make if !copies_outputs(line, &survey.made) => {
                        survey.script.get_or_insert_with(|| shown(line));
                    }
                    _ => {}
                }
            }
        }
        Ok(Self { folders, ..survey })
    }

    fn note_link(&mut self, (words, dir): &Line) {
        let script = words
            .iter()
            .find(|word| Path::new(word).ends_with("link.txt"));
        let script =
            script.and_then(|file| shlex::split(&std::fs::read_to_string(dir.join(file)).ok()?));
        let words = script.map_or_else(
            || words.clone(),
            |words| words.into_iter().map(OsString::from).collect(),
        );
        let words = compile::expand(&words, dir);
        let is_object =
            |word: &String| FileType::of_argument(word).is_some_and(FileType::is_binary);
        self.links
            .extend((words.iter().any(is_object) && words[0] != "-o").then(|| words.join(" ")));
    }

    /// Returns whether it is known what the line does.
    fn add(&mut self, line: &Line, kind: Kind) -> Result<bool, Doubt> {
        let (list, compile) = match kind {
            Kind::Gpu(compile) => (&mut self.compiles, compile),
            Kind::Host(compile) => (&mut self.host, compile),
            Kind::Idle => {
                self.note_link(line);
                return Ok(true);
            }
            Kind::Text => {
                self.made.extend(named_output(line));
                return Ok(true);
            }
            Kind::Make | Kind::Other => return Ok(false),
        };
        let is_made = |file: &PathBuf| !file.is_file() || self.made.contains(file);
        if let Some(file) = compile::options_files(&compile.args)
            .map(|file| compile.dir.join(file))
            .find(is_made)
        {
            return Err(format!(
                "the options in {} are written during the build",
                file.display()
            ));
        }
        self.made.extend(dry_run::outputs(line));
        list.push(compile);
        Ok(true)
    }
}

fn named_output((words, dir): &Line) -> Option<PathBuf> {
    let arguments = Arguments::parse(Family::Clang, &compile::expand(words, dir), &|_| None);
    Some(files::real_but_last(&dir.join(arguments.output?)))
}

/// Whether it is CMake's own copy of what the build compiles or links.
fn copies_outputs((words, dir): &Line, made: &HashSet<PathBuf>) -> bool {
    let is_made = |word: &OsString| made.contains(&files::real_but_last(&dir.join(word)));
    matches!(&words[..], [cmake, mode, verb, from @ .., _] if Path::new(cmake).ends_with("cmake") && mode == "-E" && (verb == "copy" || verb == "copy_if_different") && from.iter().all(is_made))
}

/// The run of ninja or make that builds a configured folder.
fn tool_in(folder: &Path, environment: &Environment) -> Option<ToolRun> {
    let has = |name: &str| folder.join(name).is_file();
    let program = match has("build.ninja") {
        true => "ninja",
        false => (has("Makefile") && has("CMakeCache.txt")).then_some("make")?,
    };
    ToolRun::of(&[program.into()], folder, environment)
}

/// The folders in which a command left a `compile_commands.json`, unless it went on to build them.
pub fn configured(build: &Build, command: &[OsString], dir: &Path) -> Vec<PathBuf> {
    let words = command
        .iter()
        .flat_map(|word| word.to_str())
        .flat_map(|word| word.split([' ', '=', '"', '\'', ';']));
    let named =
        Vec::from_iter(words.map(|word| files::real(&dir.join(word.trim_start_matches("-B")))));
    let mut walk = ignore::WalkBuilder::new(dir);
    walk.standard_filters(false).filter_entry(|entry| {
        entry.file_type().is_some_and(|kind| kind.is_dir())
            && entry.file_name() != ".git"
            && !file_type::is_probe_folder(entry.path())
    });
    let below = walk.build().flatten().map(ignore::DirEntry::into_path);
    let is_current = |folder: &PathBuf| {
        let Ok(facts) = folder.join(database::NAME).symlink_metadata() else {
            return false;
        };
        // Meson leaves a configured folder alone, and ninja brings it up to date.
        let regenerate = || {
            ask(build
                .environment
                .command("ninja")
                .arg("build.ninja")
                .current_dir(folder))
            .is_some()
        };
        facts.is_file()
            && (files::is_written(&facts, build.started)
                || named.contains(folder) && folder.join("meson-private").is_dir() && regenerate())
    };
    let folders = Vec::from_iter(below.chain(named.clone()).unique().filter(is_current));
    let outputs = folders
        .iter()
        .flat_map(|folder| database::read(folder))
        .flatten()
        .flat_map(|line| dry_run::outputs(&line));
    let compiled = HashSet::<_>::from_iter(
        build
            .steps
            .iter()
            .filter(|step| !file_type::is_probe(&step.output))
            .map(|step| &step.output),
    );
    let has_built = build
        .tools
        .iter()
        .any(|tool| tool.builds() && folders.contains(&tool.folder()))
        || !compiled.is_empty() && outputs.into_iter().any(|output| compiled.contains(&output));
    if has_built { Vec::new() } else { folders }
}
