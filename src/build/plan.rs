//! What a build would compile, found without building.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::compile::Compile;
use super::database::Line;
use super::dry_run::outputs;
use super::includes::without_dots;
use super::inputs::Scanner;
use super::rehearsal::Noted;
use super::tools::ToolRun;
use crate::gpu::file_type::{self, FileType};
use crate::util::digest::digest;

/// What writes the file, or into the folder, that its last word names.
const WRITERS: [&str; 4] = [">", "cp", "mv", "install"];

type Listed<'a> = (Line, &'a ToolRun);

pub struct Plan<'a> {
    tools: &'a [ToolRun],
    by_output: HashMap<PathBuf, Vec<Listed<'a>>>,
    /// A tool ran, and each gave its answer.
    is_whole: bool,
    asked: HashSet<String>,
    /// In the order of the answers.
    all: Vec<Line>,
}

/// What the plan said of a step when it was stored.
#[derive(Default, Serialize, Deserialize)]
pub struct Planned {
    /// The runs of make or ninja that listed its output.
    pub by: BTreeSet<String>,
    /// A digest of its commands as they are written.
    #[serde(default)]
    pub text: String,
}

impl<'a> Plan<'a> {
    pub fn of(tools: &'a [ToolRun]) -> Self {
        let mut plan = Self {
            tools,
            by_output: HashMap::new(),
            is_whole: true,
            asked: HashSet::new(),
            all: Vec::new(),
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
        let text = Vec::from_iter(self.lines(output).map(|(line, _)| line));
        Planned {
            by: by.collect(),
            text: digest(&format!("{text:?}")),
        }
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

    /// For each file, the recipes that are for it or that write it, without the commands that name one of `compiled`.
    pub(super) fn recipes_by_file(
        &self,
        compiled: &HashSet<&Path>,
    ) -> HashMap<PathBuf, Vec<&Line>> {
        let named = |line @ (words, dir): &Line| {
            Vec::from_iter(
                words
                    .iter()
                    .map(|word| without_dots(&dir.join(word)))
                    .chain(outputs(line)),
            )
        };
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        for recipe in self.all.chunk_by(|_, next| !is_rule(next)) {
            let is_other =
                |line: &&Line| !named(line).iter().any(|path| compiled.contains(&**path));
            let lines = Vec::from_iter(recipe.iter().filter(is_other));
            let written = |line @ (words, dir): &&Line| match &words[..] {
                [writer, .., last] if WRITERS.iter().any(|name| writer == name) => {
                    vec![without_dots(&dir.join(last))]
                }
                _ => outputs(line),
            };
            let files = lines.iter().flat_map(written).unique();
            for file in files.filter(|_| !lines.iter().all(|line| is_rule(line))) {
                found.entry(file).or_default().extend(&lines);
            }
        }
        found
    }

    pub(super) fn targets(recipes: &[&Line]) -> impl Iterator<Item = PathBuf> {
        recipes
            .iter()
            .filter(|line| is_rule(line))
            .flat_map(|line| outputs(line))
    }

    /// The targets that make would make again now, and so has just made.
    pub(super) fn always_remade(&self) -> HashSet<PathBuf> {
        let lines = Vec::from_iter(
            self.tools
                .iter()
                .filter(|tool| tool.builds())
                .flat_map(ToolRun::ask_for_outdated),
        );
        let recipes = lines
            .windows(2)
            .filter(|pair| is_rule(&pair[0]) && !is_rule(&pair[1]));
        recipes.flat_map(|pair| outputs(&pair[0])).collect()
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
