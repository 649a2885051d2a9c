//! The compiles that a log announces: make's echo of a command, or CMake's line for an object.

use std::collections::BTreeSet;
use std::path::Path;

use crate::gpu::compilers::{self, Family};
use crate::gpu::file_type;
use crate::gpu::product::{Flags, Product};
use crate::model::Text;

const MAX_COMMAND_BYTES: usize = 1 << 20;

/// What is known of the compile that a record is from.
#[derive(Clone, Debug, Default)]
pub struct Announced {
    pub source: Option<Text>,
    pub flags: Option<Flags>,
    /// Where it is NVHPC's or PGI's, with the cap that it was given.
    pub program: Option<(Text, Option<u32>)>,
}

/// A compile for which ptxas should report.
#[derive(Clone, Debug)]
pub struct Due {
    pub sources: Vec<Text>,
    /// The least number of ptxas runs. `None` for CMake's line, which does not show whether ptxas runs at all.
    pub runs: Option<usize>,
    /// Ninja prints a compile's output together with its line.
    is_by_ninja: bool,
    /// A report came before the next compile was announced.
    is_followed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Commands {
    /// Those of every command that compiles a source.
    pub flags: BTreeSet<Flags>,
    due: Vec<Due>,
}

impl Commands {
    pub fn absorb(&mut self, other: Self) {
        self.flags.extend(other.flags);
        self.due.extend(other.due);
    }

    /// The compiles with no report, in a log of `runs` reports. Under `make -j` a report may come late, so there a
    /// compile counts only if the log also has too few reports in all.
    pub fn unreported(&self, runs: usize) -> impl Iterator<Item = &Due> {
        let is_short = runs < self.due.iter().map(|due| due.runs.unwrap_or(1)).sum();
        let silent = self
            .due
            .iter()
            .filter(|due| !due.is_followed && due.runs != Some(0));
        silent.filter(move |due| is_short || due.is_by_ninja)
    }
}

/// Reads [`Commands`] from one stream.
#[derive(Default)]
pub struct CommandReader {
    pub commands: Commands,
    pub last: Announced,
    /// A compile was announced and has not reported yet.
    awaits_report: bool,
    /// Compiles overlapped, so that an announcement says nothing of the lines after it.
    pub parallel: bool,
    /// The lines so far of a command that goes on after a `\`.
    unfinished: String,
}

impl CommandReader {
    pub fn wants_more(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// The source of the last compile, while it has yet to report.
    pub fn awaited(&self) -> Option<&Text> {
        self.last.source.as_ref().filter(|_| self.awaits_report)
    }

    pub fn saw_report(&mut self) {
        self.awaits_report = false;
        if let Some(due) = self.commands.due.last_mut() {
            due.is_followed = true;
        }
    }

    pub fn read(&mut self, line: &str) {
        if let Some((progress, object)) = line.split_once("Building CUDA object ") {
            // Ninja counts `[3/9]`, and make `[ 33%]`.
            let is_by_ninja = progress.contains('/');
            self.awaits_report &= !is_by_ninja;
            let source = source_of_object(object);
            let runs = object.trim_end().ends_with(".ptx").then_some(0);
            self.expect(source.as_slice(), runs, is_by_ninja);
            self.announce(source, None);
        } else if line.contains("Entering directory") {
            self.last = Announced::default();
        } else if self.wants_more() || line.split_whitespace().any(is_compiler) {
            let command = std::mem::take(&mut self.unfinished) + line;
            match command
                .strip_suffix('\\')
                .filter(|start| start.len() < MAX_COMMAND_BYTES)
            {
                Some(start) => self.unfinished = format!("{start} "),
                None => {
                    let parts = command
                        .split([';', '&', '|'])
                        .map(|part| Vec::from_iter(part.split_whitespace()));
                    parts
                        .filter(|words| words.iter().copied().any(is_compiler))
                        .for_each(|words| self.read_command(&words));
                }
            }
        }
    }

    fn read_command(&mut self, words: &[&str]) {
        let product = Product(words);
        let flags = product.flags();
        let all_are_cuda = words.windows(2).any(|pair| pair == ["-x", "cu"]);
        let is_cuda =
            |word: &&str| word.ends_with(".cu") || (all_are_cuda && file_type::is_source(word));
        let files = Vec::from_iter(words.iter().copied().filter(is_cuda));
        let is_nvcc = words
            .iter()
            .any(|word| Family::of_program(word) == Some(Family::Nvcc));
        // A line that only speaks of a compiler and a file has none of these.
        let is_command = Family::Nvcc.makes_device_code("".as_ref(), words)
            && words
                .iter()
                .any(|word| ["-c", "-dc", "-o", "-cubin"].contains(word));
        let is_told = (is_command && !files.is_empty()) || flags != Flags::default();
        self.commands.flags.extend(is_told.then_some(flags));
        if let Some(&program) = words
            .iter()
            .find(|word| matches!(Family::of_program(word), Some(Family::Nvhpc | Family::Pgi)))
        {
            // PGI's names outlived its options.
            let program = if words.iter().any(|word| word.starts_with("-gpu=")) {
                "nvfortran"
            } else {
                program
            };
            let cap = words.iter().find_map(|word| {
                word.split_once("maxregcount:")?
                    .1
                    .split(',')
                    .next()?
                    .parse()
                    .ok()
            });
            self.last.program = Some((program.into(), cap));
        }
        let Some(&first) = files.first() else { return };
        // A verbose build announces one compile twice.
        let is_again = |known: &str| Path::new(first).ends_with(known);
        if self.awaited().is_some_and(|known| is_again(known)) {
            self.awaits_report = false;
            self.commands
                .due
                .pop_if(|due| due.sources.iter().all(|source| is_again(source)));
        }
        if is_nvcc && is_command {
            self.expect(&files, Some(product.ptxas_runs() * files.len()), false);
        }
        self.announce(
            Some(first).filter(|_| files.len() == 1),
            is_told.then_some(flags),
        );
    }

    fn expect(&mut self, sources: &[&str], runs: Option<usize>, is_by_ninja: bool) {
        let sources = sources.iter().map(|&source| source.into()).collect();
        self.commands.due.push(Due {
            sources,
            runs,
            is_by_ninja,
            is_followed: false,
        });
    }

    fn announce(&mut self, source: Option<&str>, flags: Option<Flags>) {
        self.parallel |= self.awaits_report;
        self.awaits_report = true;
        self.last = Announced {
            source: source.map(Text::from),
            flags,
            program: None,
        };
    }
}

fn is_compiler(word: &str) -> bool {
    let program = word.rsplit(['/', '\\', '>']).next().unwrap_or(word);
    compilers::starts_like_one(program.trim_start_matches('"'))
}

/// `src/a.cu` from CMake's `CMakeFiles/app.dir/src/a.cu.o`.
fn source_of_object(object: &str) -> Option<&str> {
    let object = object.split_whitespace().next()?;
    let path = object.get(object.find(".dir")? + ".dir/".len()..)?;
    Some(path.rsplit_once('.')?.0.trim_start_matches("__/"))
}
