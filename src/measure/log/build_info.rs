//! What the rest of a log shows: the compiler's version, `-rdc`, and the file being compiled.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::message::without_clone_number;
use super::records::Records;
use crate::model::{Code, Compiler, Diagnostic, Text, Toolchain};
use crate::target::compilers;

const MAX_TOOLCHAINS: usize = 16;

/// What a line must hold to tell anything.
static HINTS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "CUDA +object|IBM +XL|nvcc|clang|-rdc|=rdc";
    Regex::new(&format!("{words}|{}", compilers::any_banner())).unwrap()
});

#[derive(Clone, Debug, Default)]
pub struct BuildInfo {
    toolchains: BTreeSet<Compiler>,
    /// It counts only where no other is named, since it may be the host compiler.
    host: Option<Compiler>,
    /// A command or a symbol shows relocatable device code.
    relocatable: bool,
    /// `-dlto` runs ptxas on the linked program, so its figures are final.
    link_time_optimized: bool,
    separate_functions: bool,
    /// A command has `-G`, or a stack size shows that ptxas saw the callees.
    whole_program: bool,
}

impl BuildInfo {
    pub fn absorb(&mut self, other: Self) {
        self.toolchains.extend(other.toolchains);
        self.host = self.host.take().or(other.host);
        self.relocatable |= other.relocatable;
        self.link_time_optimized |= other.link_time_optimized;
        self.separate_functions |= other.separate_functions;
        self.whole_program |= other.whole_program;
    }

    pub fn read_flags(&mut self, words: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut wants_value = false;
        for word in words {
            let word = word.as_ref().trim_matches(['"', '\'']);
            match word {
                "true" if wants_value => self.relocatable = true,
                "-dc"
                | "--device-c"
                | "-rdc=true"
                | "--relocatable-device-code=true"
                | "-fgpu-rdc"
                | "-fcuda-rdc"
                | "-gpu=rdc" => self.relocatable = true,
                "-dlto" | "--dlink-time-opt" => self.link_time_optimized = true,
                "-G" | "--device-debug" => self.whole_program = true,
                _ => {}
            }
            wants_value = matches!(word, "-rdc" | "--relocatable-device-code");
        }
    }

    pub fn forget_toolchains(&mut self) {
        self.toolchains.clear();
        self.host = None;
    }

    pub fn toolchain(&self) -> Toolchain {
        let host = self.host.iter().filter(|_| self.toolchains.is_empty());
        self.toolchains.iter().chain(host).cloned().collect()
    }

    /// What to say of a build in which no linker reported.
    pub fn unlinked(&self) -> Option<Diagnostic> {
        const ADVICE: &str = "the register counts are lower bounds, since ptxas cannot see a \
            kernel's callees. Include the device link in the build, with -Xnvlink -v.";
        if self.link_time_optimized {
            None
        } else if self.relocatable {
            let cause = "Code was compiled with -rdc and no device linker reported";
            Some(Code::UnlinkedRdc.says(format!("{cause}: {ADVICE}")))
        } else if self.separate_functions && !self.whole_program {
            let cause = "Device functions were compiled one by one, as with -rdc or -G, and no \
                device linker reported. If it is -rdc,";
            Some(Code::UnlinkedRdc.says_mildly(format!("{cause} {ADVICE}")))
        } else {
            None
        }
    }
}

/// Gathers that from one stream.
#[derive(Default)]
pub struct BuildInfoReader {
    info: BuildInfo,
    /// The line before, if it told anything: XL's banner goes on in the next.
    previous: Option<String>,
    source: Option<Text>,
    /// A compile was announced and has not reported yet.
    awaits_report: bool,
    /// Compiles overlapped, so that an announcement says nothing of the lines after it.
    parallel: bool,
}

impl BuildInfoReader {
    /// Reads a line that is not from ptxas or the linker.
    pub fn read(&mut self, line: &str) {
        if let Some(first) = self.previous.take() {
            self.read_banner(&format!("{first}\n{line}"));
        }
        if !HINTS.is_match(line) {
            return;
        }
        self.read_banner(line);
        self.previous = Some(line.to_owned());
        if let Some((progress, object)) = line.split_once("Building CUDA object ") {
            // Ninja, which counts `[3/9]`, prints the line together with that compile's output.
            self.awaits_report &= !progress.contains('/');
            self.announce(source_of_object(object));
        } else if line.split(' ').any(is_compiler) {
            self.info.read_flags(line.split_whitespace());
            let mut files = line.split(' ').filter(|word| word.ends_with(".cu"));
            if let Some(file) = files.next() {
                // A verbose build announces one compile twice.
                let known = self.source.as_deref();
                self.awaits_report &= !known.is_some_and(|known| file.ends_with(known));
                self.announce(files.next().is_none().then_some(file));
            }
        }
    }

    fn read_banner(&mut self, text: &str) {
        let Some(banner) = compilers::read_banner(text) else {
            return;
        };
        if banner.may_be_host {
            self.info.host = Some(banner.compiler);
        } else if self.info.toolchains.len() < MAX_TOOLCHAINS {
            self.info.toolchains.insert(banner.compiler);
        }
    }

    fn announce(&mut self, source: Option<&str>) {
        self.parallel |= self.awaits_report;
        self.awaits_report = true;
        self.source = source.map(Text::from);
    }

    pub fn saw_report(&mut self) {
        self.awaits_report = false;
    }

    /// Only relocatable code has renamed static kernels and cloned callees.
    pub fn saw_symbol(&mut self, symbol: &str) {
        self.info.relocatable |= symbol.starts_with("__nv_static_")
            || (symbol.ends_with(|c: char| c.is_ascii_digit())
                && symbol.starts_with("_Z")
                && without_clone_number(symbol) != symbol);
    }

    pub fn source(&self) -> Option<Text> {
        self.source.clone()
    }

    pub fn finish(mut self, records: &mut Records) -> BuildInfo {
        self.info.separate_functions = records.has_separate_functions;
        for row in records.rows_mut() {
            self.info.whole_program |= row.figures.cumulative_stack.is_some();
            if self.parallel {
                row.source = None;
            }
        }
        self.info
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
