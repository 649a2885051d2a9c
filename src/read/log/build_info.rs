//! What the rest of a log shows: the compiler's version, and how the code was compiled.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::commands::{CommandReader, Commands};
use super::message::without_clone_number;
use super::records::Records;
use crate::gpu::compilers;
use crate::gpu::product::Flags;
use crate::model::{Compiler, Toolchain};

const MAX_TOOLCHAINS: usize = 16;

/// What a line must hold to tell anything.
static HINTS: LazyLock<Regex> = LazyLock::new(|| {
    let words = "CUDA +object|Entering directory|IBM +XL|nvcc|clang|-rdc|=rdc|-Mcuda|-gpu=";
    Regex::new(&format!("{words}|{}", compilers::any_banner())).unwrap()
});

#[derive(Clone, Debug, Default)]
pub struct BuildInfo {
    toolchains: BTreeSet<Compiler>,
    /// A compiler that may be only the host's. It counts where no other is named.
    host: Option<Compiler>,
    pub commands: Commands,
    /// A symbol is one that only relocatable code has.
    has_relocatable_symbols: bool,
    separate_functions: bool,
    /// A stack size shows that ptxas saw the callees.
    whole_program: bool,
}

impl BuildInfo {
    pub fn absorb(&mut self, other: Self) {
        self.toolchains.extend(other.toolchains);
        self.host = self.host.take().or(other.host);
        self.commands.absorb(other.commands);
        self.has_relocatable_symbols |= other.has_relocatable_symbols;
        self.separate_functions |= other.separate_functions;
        self.whole_program |= other.whole_program;
    }

    pub fn forget_toolchains(&mut self) {
        self.toolchains.clear();
        self.host = None;
    }

    pub fn forget_relocatable(&mut self) {
        (self.has_relocatable_symbols, self.separate_functions) = (false, false);
        // If every compile had `-rdc`, so had one whose output was not found.
        if self.all(|flags| flags.relocatable).is_none() {
            self.commands.flags.clear();
        }
    }

    pub fn toolchain(&self) -> Toolchain {
        let host = self.host.iter().filter(|_| self.toolchains.is_empty());
        self.toolchains.iter().chain(host).cloned().collect()
    }

    fn any(&self, flag: impl Fn(&Flags) -> bool) -> bool {
        self.commands.flags.iter().any(flag)
    }

    /// What every command agrees on, if they do.
    pub fn all(&self, flag: impl Fn(&Flags) -> bool) -> Option<bool> {
        let (with, without) = (self.any(&flag), self.any(|flags| !flag(flags)));
        (with != without).then_some(with)
    }

    /// With `-dlto` ptxas runs on the linked program, so its figures are final.
    pub fn is_link_time(&self) -> bool {
        self.any(|flags| flags.link_time)
    }

    pub fn has_relocatable_code(&self) -> bool {
        self.has_relocatable_symbols || self.any(|flags| flags.relocatable)
    }

    /// Device functions were compiled one by one, and nothing says whether for `-rdc` or `-G`.
    pub fn may_be_relocatable(&self) -> bool {
        self.separate_functions && !self.whole_program && !self.any(|flags| flags.debug)
    }
}

/// Gathers a [`BuildInfo`] from one stream.
#[derive(Default)]
pub struct BuildInfoReader {
    info: BuildInfo,
    /// The previous line, if it was of interest. IBM XL's banner takes two lines.
    previous: Option<String>,
    pub commands: CommandReader,
}

impl BuildInfoReader {
    /// Reads a line that is not from ptxas or the linker.
    pub fn read(&mut self, line: &str) {
        if let Some(first) = self.previous.take() {
            self.read_banner(&format!("{first}\n{line}"));
        }
        if self.commands.wants_more() || HINTS.is_match(line) {
            self.read_banner(line);
            self.previous = Some(line.to_owned());
            self.commands.read(line);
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

    /// Only relocatable code has renamed static kernels and cloned callees.
    pub fn saw_symbol(&mut self, symbol: &str) {
        self.info.has_relocatable_symbols |= symbol.starts_with("__nv_static_")
            || (symbol.ends_with(|c: char| c.is_ascii_digit())
                && symbol.starts_with("_Z")
                && without_clone_number(symbol) != symbol
                && !crate::gpu::names::is_generated(symbol));
    }

    pub fn finish(mut self, records: &mut Records) -> BuildInfo {
        self.info.commands = self.commands.commands;
        self.info.separate_functions = records.has_separate_functions;
        for row in &mut records.compiled {
            self.info.whole_program |= row.kernel.figures.cumulative_stack.is_some();
            if self.commands.parallel {
                (row.kernel.source, row.flags) = (None, None);
            }
        }
        self.info
    }
}
