//! What a build would compile, found without building.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::compile::Compile;
use super::database::Line;
use super::inputs::Scanner;
use super::step::Step;
use super::tools::ToolRun;
use crate::gpu::compilers::Family;
use crate::gpu::file_type;
use crate::gpu::product::Product;
use crate::model::Toolchain;
use crate::toolkit::compiler_version;
use crate::util::files;

type Listed<'a> = (Line, &'a ToolRun);

pub struct Plan<'a> {
    by_output: HashMap<PathBuf, Vec<Listed<'a>>>,
    /// A tool ran, and each gave its answer.
    is_whole: bool,
    asked: HashSet<String>,
    versions: RefCell<HashMap<PathBuf, Toolchain>>,
}

/// What the plan said of a step when it was stored.
#[derive(Default, Serialize, Deserialize)]
pub struct Planned {
    /// The runs of make or ninja that listed its output.
    by: BTreeSet<String>,
    /// Its compiler was found on a PATH that the makefile sets, which a dry run does not show.
    pub has_own_path: bool,
}

/// How the build would make an output.
pub struct Intended {
    /// `None` unless it compiles one file, with words that no shell or script would change.
    pub exact: Option<Compile>,
    pub compiler: Option<(PathBuf, Family)>,
    /// The build makes it again whenever its command changes.
    pub is_tracked: bool,
}

/// What a plan says of a remembered step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    Same,
    /// The words are the same. A makefile may export what explains the rest.
    OtherVariables,
    OtherFlags,
    /// By a command that cannot be compared, such as a wrapper's or one with `$(...)`.
    Opaque,
    Absent,
    Unknown,
}

impl<'a> Plan<'a> {
    pub fn of(tools: &'a [ToolRun]) -> Self {
        let mut plan = Self {
            by_output: HashMap::new(),
            is_whole: true,
            asked: HashSet::new(),
            versions: RefCell::default(),
        };
        let mut generated = HashSet::new();
        for tool in tools.iter().filter(|tool| tool.builds()) {
            // CMake's first make answers for those that it starts.
            if tool.tracks_commands() && !generated.insert(tool.folder()) && tool.is_sub_make() {
                continue;
            }
            let lines = tool.ask();
            plan.asked.insert(tool.identity());
            plan.is_whole &= lines.is_some();
            for line in lines.into_iter().flatten() {
                for output in outputs(&line) {
                    plan.by_output
                        .entry(output)
                        .or_default()
                        .push((line.clone(), tool));
                }
            }
        }
        plan.is_whole &= !plan.by_output.is_empty();
        plan
    }

    /// Whether the build makes this file, if it can say.
    pub fn makes(&self, output: &Path) -> Option<bool> {
        Some(self.by_output.contains_key(output)).filter(|&is_made| is_made || self.is_whole)
    }

    pub fn planned(&self, step: &Step) -> Planned {
        let lines = self.by_output.get(&step.output).into_iter().flatten();
        let has_own_path = |line: &Listed| {
            let (planned, ran) = (compile_in(line), step.compile.as_ref());
            let mut words = line.0.0.iter();
            words.any(|word| {
                Family::of_program(word).is_some() && Path::new(word).file_name() == Some(word)
            }) && ran.is_some_and(|ran| {
                planned.map_or(line.1.environment.path(), |own| own.environment.path())
                    != ran.environment.path()
            })
        };
        Planned {
            by: lines.clone().map(|(_, tool)| tool.identity()).collect(),
            has_own_path: lines.into_iter().any(has_own_path),
        }
    }

    /// Whether a run that listed it then ran this time. A build may skip a part that is up to date.
    pub fn has_asked(&self, then: &Planned) -> bool {
        then.by.iter().any(|one| self.asked.contains(one))
    }

    /// Whether it names another version of the compiler for the step's output than the step had.
    pub fn has_other_compiler(&self, step: &Step) -> bool {
        let Some(((path, family), ran)) = self
            .intended(&step.output)
            .compiler
            .zip(step.compile.as_ref())
        else {
            return false;
        };
        let mut versions = self.versions.borrow_mut();
        let ask = |path: &PathBuf| compiler_version(family, path).into_iter().collect();
        ran.compiler != path && step.toolchain.is_known() && {
            let version = versions.entry(path).or_insert_with_key(ask);
            version.is_known() && *version != step.toolchain
        }
    }

    pub fn outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_output.keys()
    }

    pub fn intended(&self, output: &Path) -> Intended {
        let lines = || self.by_output.get(output).into_iter().flatten();
        let is_single = |compile: &Compile| {
            !Product(&compile.all_words()).links() && compile.source().is_some()
        };
        Intended {
            exact: lines().find_map(comparable).filter(is_single),
            compiler: (lines().find_map(compile_in)).map(|one| (one.compiler, one.family)),
            is_tracked: lines().any(|(_, tool)| tool.tracks_commands()),
        }
    }

    pub fn listing(&self, step: &Step, scanner: &mut Scanner) -> Listing {
        let lines = self.by_output.get(&step.output).into_iter().flatten();
        let of_line = |line: &Listed| {
            let (((words, _), tool), planned) = (line, comparable(line));
            let (tracks, then) = (tool.tracks_commands(), step.compile.as_ref());
            let Some((planned, then)) = planned.zip(then).filter(|(planned, then)| {
                // An MPI wrapper adds flags.
                (planned.program == planned.compiler) == (then.program == then.compiler)
            }) else {
                let mut macros = words
                    .iter()
                    .filter(|word| is_plain(word))
                    .filter_map(|word| word.to_str());
                let has_new_macro = |then: &Compile| {
                    let own = then.all_words();
                    macros.any(|word| {
                        !own.iter().any(|own| own == word)
                            && macro_of(word).is_some_and(|name| scanner.mentions(then, name))
                    })
                };
                return match !tracks && then.is_some_and(has_new_macro) {
                    true => Listing::OtherFlags,
                    false => Listing::Opaque,
                };
            };
            let as_then = Compile {
                environment: then.environment.clone(),
                ..planned.clone()
            };
            if !tracks && !is_same(&as_then, then, scanner) {
                Listing::OtherFlags
            } else if !is_same(&planned, &as_then, scanner) {
                Listing::OtherVariables
            } else {
                Listing::Same
            }
        };
        match lines.clone().map(of_line).min() {
            Some(Listing::Opaque) if lines.clone().any(|(_, tool)| tool.tracks_commands()) => {
                Listing::Same
            }
            Some(listing) => listing,
            None if self.is_whole => Listing::Absent,
            None => Listing::Unknown,
        }
    }
}

fn is_plain(word: &OsString) -> bool {
    !word.to_string_lossy().contains(['$', '`', '*', '~'])
}

/// The compile that a line is, unless the shell would change its words.
fn comparable(line @ ((words, _), _): &Listed) -> Option<Compile> {
    compile_in(line).filter(|_| words.iter().all(is_plain))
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

/// The files that a command may write, spelled as a step's output is.
fn outputs((words, dir): &Line) -> Vec<PathBuf> {
    let words = Vec::from_iter(words.iter().filter_map(|word| word.to_str()));
    let named = words
        .windows(2)
        .rfind(|pair| matches!(pair[0], "-o" | "--output-file"));
    let sources = Vec::from_iter(
        words
            .iter()
            .filter(|word| file_type::is_source(word))
            .map(PathBuf::from),
    );
    let product = Product(&words);
    let is_writer = (named.is_some() || !sources.is_empty()) && !product.stops_before_ptxas();
    let outputs = product
        .outputs(named.map(|pair| pair[1]), &sources)
        .into_iter();
    outputs
        .filter(|_| is_writer)
        .map(|path| files::real_but_last(&dir.join(path)))
        .collect()
}

/// The name in `-DNAME=VALUE`.
pub fn macro_of(word: &str) -> Option<&str> {
    Some(word.strip_prefix("-D")?.split_once('=')?.0)
}

/// Whether two commands give the same code. A macro that no file uses, such as a commit's hash, may have another value.
fn is_same(a: &Compile, b: &Compile, scanner: &mut Scanner) -> bool {
    let [own, other] = [a, b].map(|compile| compile.arguments().words(&|_| None));
    let is_alike = |(own, other): (&String, &String)| {
        own == other
            || macro_of(own)
                .is_some_and(|name| Some(name) == macro_of(other) && !scanner.mentions(b, name))
    };
    let sources = |compile: &Compile| compile.arguments().sources;
    own.len() == other.len() && own.iter().zip(&other).all(is_alike) && sources(a) == sources(b)
}
