//! The compiles that a log announces: make's echo of a command, or CMake's line for an object.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Text;
use crate::target::compilers::{self, Family};
use crate::target::product::{Flags, Product};

/// What is known of the compile that a record is from.
#[derive(Clone, Debug, Default)]
pub struct Announced {
    pub source: Option<Text>,
    pub flags: Option<Flags>,
}

#[derive(Clone, Debug, Default)]
pub struct Commands {
    /// Those of every command that compiles a source.
    pub flags: BTreeSet<Flags>,
    /// How often ptxas must have run for each source, at the least.
    pub due: BTreeMap<Text, usize>,
    /// Some of those are guesses: CMake's line does not show whether it compiles to PTX or for `-dlto`.
    pub has_guesses: bool,
}

impl Commands {
    pub fn absorb(&mut self, other: Self) {
        self.flags.extend(other.flags);
        self.due.extend(other.due);
        self.has_guesses |= other.has_guesses;
    }
}

/// Reads them from one stream.
#[derive(Default)]
pub struct CommandReader {
    pub commands: Commands,
    pub last: Announced,
    /// A compile was announced and has not reported yet.
    pub awaits_report: bool,
    /// Compiles overlapped, so that an announcement says nothing of the lines after it.
    pub parallel: bool,
}

impl CommandReader {
    pub fn read(&mut self, line: &str) {
        if let Some((progress, object)) = line.split_once("Building CUDA object ") {
            // Ninja, which counts `[3/9]`, prints the line together with that compile's output.
            self.awaits_report &= !progress.contains('/');
            let source = source_of_object(object);
            let is_ptx = object.trim_end().ends_with(".ptx");
            self.commands
                .due
                .extend(source.filter(|_| !is_ptx).map(|source| (source.into(), 1)));
            self.commands.has_guesses = true;
            self.announce(source, None);
        } else if line.split(' ').any(is_compiler) {
            self.read_command(&Vec::from_iter(line.split_whitespace()));
        }
    }

    fn read_command(&mut self, words: &[&str]) {
        let product = Product(words);
        let flags = product.flags();
        let files = Vec::from_iter(words.iter().copied().filter(|word| word.ends_with(".cu")));
        let is_nvcc = words
            .iter()
            .any(|word| Family::of_program(word) == Some(Family::Nvcc));
        let compiles = Family::Nvcc.makes_device_code("".as_ref(), words);
        // A line that only speaks of a compiler and a file has none of these.
        let is_command = compiles
            && words
                .iter()
                .any(|word| ["-c", "-dc", "-o", "-cubin"].contains(word));
        if flags != Flags::default() || (is_command && !files.is_empty()) {
            self.commands.flags.insert(flags);
        }
        let Some(&first) = files.first() else { return };
        // A verbose build announces one compile twice.
        let known = self.last.source.clone();
        if let Some(known) = known.filter(|known| first.ends_with(&**known)) {
            self.awaits_report = false;
            self.commands.due.remove(&known);
        }
        if is_nvcc && is_command {
            let due = files
                .iter()
                .map(|&file| (file.into(), product.ptxas_runs()));
            self.commands.due.extend(due);
        }
        let is_told = is_command || flags != Flags::default();
        self.announce(
            Some(first).filter(|_| files.len() == 1),
            is_told.then_some(flags),
        );
    }

    fn announce(&mut self, source: Option<&str>, flags: Option<Flags>) {
        self.parallel |= self.awaits_report;
        self.awaits_report = true;
        self.last = Announced {
            source: source.map(Text::from),
            flags,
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
