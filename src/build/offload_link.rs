//! The links that make OpenMP's and OpenACC's GPU code. GCC and flang take no flags from regguard,
//! so a helper that only such a link runs is the one sign of where that code goes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::compile::expand;
use crate::gpu::file_type;
use crate::util::procfs::Process;

/// Each helper, and the program above it whose command line is the linker's, unless its own is.
const HELPERS: [(&str, Option<&str>); 2] = [
    ("mkoffload", Some("collect2")),
    ("clang-linker-wrapper", None),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OffloadLink {
    pub output: PathBuf,
    /// Those that the same command compiled.
    pub sources: Vec<PathBuf>,
}

pub(super) fn helpers() -> impl Iterator<Item = &'static str> {
    HELPERS.into_iter().map(|(helper, _)| helper)
}

impl OffloadLink {
    /// The link that this process is about to help with, by running `command`.
    pub(super) fn of(command: &[OsString], dir: &Path) -> Option<Self> {
        let program = Path::new(command.first()?).canonicalize().ok()?;
        let (_, linker) = HELPERS
            .iter()
            .find(|(helper, _)| program.ends_with(helper))?;
        let words = |process: Process| Some(expand(&process.command_line()?, dir));
        let (linker, own) = match linker {
            Some(name) => {
                let is_linker =
                    |one: &Process| one.link("exe").is_some_and(|exe| exe.ends_with(name));
                let linker = Process::this().ancestors().find(is_linker)?;
                (linker, words(linker)?)
            }
            None => (Process::this(), expand(command, dir)),
        };
        let drivers = words(linker.parent()?)?;
        let output = own.windows(2).rfind(|pair| pair[0] == "-o");
        let sources = drivers.iter().filter(|word| file_type::is_source(word));
        Some(Self {
            output: dir.join(output.map_or("a.out", |pair| &pair[1])),
            sources: sources.map(|source| dir.join(source)).collect(),
        })
    }
}
