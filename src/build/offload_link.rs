//! The links that make OpenMP's and OpenACC's GPU code. GCC and flang take no flags from regguard,
//! so a helper that only such a link runs is the one sign of where that code goes.

use std::path::{Path, PathBuf};

use super::compile::expand;
use crate::gpu::file_type;
use crate::util::procfs::Process;

/// Each helper, and the program at or above it whose command line is the linker's.
const HELPERS: [(&str, &str); 2] = [
    ("mkoffload", "collect2"),
    ("clang-linker-wrapper", "clang-linker-wrapper"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OffloadLink {
    pub output: PathBuf,
    /// Those that the same command compiled.
    pub sources: Vec<PathBuf>,
}

impl OffloadLink {
    /// The link that a process helps with. `exe` is its program.
    pub(super) fn of(process: Process, exe: &Path) -> Option<Self> {
        let (_, linker) = HELPERS.iter().find(|(helper, _)| exe.ends_with(helper))?;
        let is_linker = |one: &Process| one.link("exe").is_some_and(|exe| exe.ends_with(linker));
        let linker = [process]
            .into_iter()
            .chain(process.ancestors())
            .find(is_linker)?;
        let dir = linker.link("cwd")?;
        let words = |process: Process| Some(expand(&process.command_line()?, &dir));
        let (own, drivers) = (words(linker)?, words(linker.parent()?)?);
        let output = own.windows(2).rfind(|pair| pair[0] == "-o");
        let sources = drivers.iter().filter(|word| file_type::is_source(word));
        Some(Self {
            output: dir.join(output.map_or("a.out", |pair| &pair[1])),
            sources: sources.map(|source| dir.join(source)).collect(),
        })
    }
}
