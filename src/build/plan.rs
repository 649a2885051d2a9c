//! What a build would compile, found without building.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::compile::Compile;
use super::database::Line;
use super::dry_run::outputs;
use super::includes::without_dots;
use super::inputs::Scanner;
use super::rehearsal::Noted;
use super::tools::ToolRun;
use crate::gpu::file_type::{self, FileType};

type Listed<'a> = (Line, &'a ToolRun);

pub struct Plan<'a> {
    tools: &'a [ToolRun],
    by_output: HashMap<PathBuf, Vec<Listed<'a>>>,
    /// A tool ran, and each gave its answer.
    is_whole: bool,
    asked: HashSet<String>,
    /// In the order of the answers.
    all: Vec<Line>,
    with_recipes: HashSet<PathBuf>,
}

/// What the plan said of a step when it was stored.
#[derive(Default, Serialize, Deserialize)]
pub struct Planned {
    /// The runs of make or ninja that listed its output.
    pub by: BTreeSet<String>,
}

impl<'a> Plan<'a> {
    pub fn of(tools: &'a [ToolRun]) -> Self {
        let mut plan = Self {
            tools,
            by_output: HashMap::new(),
            is_whole: true,
            asked: HashSet::new(),
            all: Vec::new(),
            with_recipes: HashSet::new(),
        };
        let mut generated = HashSet::new();
        for tool in tools.iter().filter(|tool| tool.builds()) {
            // CMake's first make answers for those that it starts.
            if tool.tracks_commands() && !generated.insert(tool.folder()) && tool.is_sub_make() {
                continue;
            }
            let (lines, is_whole) = tool.ask();
            plan.asked.insert(tool.identity());
            plan.is_whole &= is_whole;
            for line in &lines {
                for output in outputs(line) {
                    plan.by_output
                        .entry(output)
                        .or_default()
                        .push((line.clone(), tool));
                }
            }
            let with_recipes = lines
                .windows(2)
                .filter(|pair| is_rule(&pair[0]) && !is_rule(&pair[1]));
            plan.with_recipes
                .extend(with_recipes.flat_map(|pair| outputs(&pair[0])));
            plan.all.extend(lines);
        }
        plan.is_whole &= !plan.by_output.is_empty();
        plan
    }

    /// Whether the build makes this file, if it can say.
    pub fn makes(&self, output: &Path) -> Option<bool> {
        Some(self.by_output.contains_key(output)).filter(|&is_made| is_made || self.is_whole)
    }

    fn lines(&self, output: &Path) -> impl Iterator<Item = &Listed<'a>> {
        self.by_output.get(output).into_iter().flatten()
    }

    pub fn planned(&self, output: &Path) -> Planned {
        let by = self.lines(output).map(|(_, tool)| tool.identity());
        Planned { by: by.collect() }
    }

    /// Whether a run that listed it then ran this time. A build may skip a part that is up to date.
    pub fn has_asked(&self, then: &Planned) -> bool {
        then.by.iter().any(|one| self.asked.contains(one))
    }

    pub fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_output.keys()
    }

    /// Whether a makefile has a rule for this file.
    pub fn is_target(&self, output: &Path) -> bool {
        self.lines(output).any(|(line, _)| is_rule(line))
    }

    pub(super) fn has_recipe(&self, file: &Path) -> bool {
        self.with_recipes.contains(file)
    }

    /// Its commands that neither write nor name one of these, if the build could list them all.
    pub(super) fn commands_without(&self, files: &HashSet<&Path>) -> Option<BTreeSet<&Line>> {
        let is_other = |line @ (words, dir): &&Line| {
            let mut paths = words
                .iter()
                .map(|word| without_dots(&dir.join(word)))
                .chain(outputs(line));
            !is_rule(line) && !paths.any(|path| files.contains(&*path))
        };
        self.is_whole
            .then(|| self.all.iter().filter(is_other).collect())
    }

    /// Whether a compiler may be what makes this file. A library's or a program's command then names a source.
    pub fn may_compile(&self, output: &Path) -> bool {
        let mut words = self.lines(output).flat_map(|((words, _), _)| words);
        matches!(
            FileType::of(output),
            Some(FileType::Object | FileType::DeviceCode)
        ) || words.any(|word| file_type::is_source(&word.to_string_lossy()))
    }

    /// Whether the build makes this file again whenever its compile's flags change. ninja tracks a command's text, and
    /// not a script that it runs.
    pub fn tracks(&self, output: &Path) -> bool {
        let by = |is_it: fn(&ToolRun) -> bool| self.lines(output).any(|(_, tool)| is_it(tool));
        is_cmakes(output) && by(ToolRun::tracks_commands)
            || by(ToolRun::is_ninja) && self.as_written(output).is_some()
    }

    /// The compile that the text of an output's command is, unless the shell would change its words.
    pub fn as_written(&self, output: &Path) -> Option<Compile> {
        let is_plain =
            |word: &std::ffi::OsString| !word.to_string_lossy().contains(['$', '`', '*', '~']);
        let mut plain = (self.lines(output)).filter(|((words, _), _)| words.iter().all(is_plain));
        plain.find_map(compile_in)
    }

    /// The compile that the build would now run for each of these outputs, where that can be learnt.
    pub fn compiles<'o>(&self, outputs: impl Iterator<Item = &'o Path>) -> HashMap<PathBuf, Noted> {
        let (mut found, mut open) = (HashMap::new(), Vec::new());
        for output in outputs {
            // A generated command that gives its compiler's path leaves nothing to the shell.
            let has_path = |compile: &Compile| {
                let mut words = self.lines(output).flat_map(|((words, _), _)| words);
                words.any(|word| *word == compile.program)
            };
            let written = self.tracks(output).then(|| self.as_written(output));
            match written.flatten().filter(has_path) {
                Some(compile) => drop(found.insert(output.to_owned(), Noted::Compile(compile))),
                // FindCUDA's scripts must write before they compile.
                None if is_cmakes(output) && self.lines(output).all(|(line, _)| is_rule(line)) => {}
                None => open.push(output),
            }
        }
        for tool in self.tools {
            let is_own = |output: &&Path| {
                !found.contains_key(*output)
                    && self.lines(output).any(|(_, by)| std::ptr::eq(*by, tool))
            };
            let own = Vec::from_iter(open.iter().copied().filter(is_own));
            if !own.is_empty() {
                found.extend(tool.rehearse(&own).unwrap_or_default());
            }
        }
        found
    }
}

/// Whether it only says that there is a rule for its output.
fn is_rule((words, _): &Line) -> bool {
    words.first().is_some_and(|word| word == "-o")
}

/// Whether CMake wrote this file's whole recipe. A custom command or a makefile below it may get flags from anywhere.
fn is_cmakes(output: &Path) -> bool {
    let is_targets = |dir: &Path| {
        dir.extension() == Some("dir".as_ref()) && dir.with_file_name("").ends_with("CMakeFiles")
    };
    output.ancestors().any(is_targets)
}

fn compile_in(((words, dir), tool): &Listed) -> Option<Compile> {
    let mut environment = tool.environment.clone();
    let settings = words
        .iter()
        .map_while(|word| word.to_str()?.split_once('='));
    let skipped = settings
        .map(|(name, value)| environment.set(name, value))
        .count();
    Compile::of(&words[skipped..], &environment, dir)
}

/// The name in `-DNAME=VALUE`.
pub fn macro_of(word: &str) -> Option<&str> {
    Some(word.strip_prefix("-D")?.split_once('=')?.0)
}

/// Whether two commands give the same code. A macro that no file uses, such as a commit's hash, may have another value.
pub(super) fn is_same(a: &Compile, b: &Compile, scanner: &mut Scanner) -> bool {
    let [own, other] = [a, b].map(|compile| compile.arguments().words(&|_| None));
    let is_alike = |(own, other): (&String, &String)| {
        own == other
            || macro_of(own)
                .is_some_and(|name| Some(name) == macro_of(other) && !scanner.mentions(b, name))
    };
    let sources = |compile: &Compile| compile.arguments().sources;
    own.len() == other.len() && own.iter().zip(&other).all(is_alike) && sources(a) == sources(b)
}
