//! Keeps a warm ccache from hiding kernels, or the compiler that made them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::environment::Environment;
use super::{fingerprint, wrappers};
use crate::compilers::Family;

/// ccache does not hash the variables that carry our flags, so entries made without them would
/// be hits that print nothing. A namespace of our own holds entries that replay the figures.
pub fn configure(environment: &mut Environment, run_dir: &Path) {
    let flags = [
        "NVCC_PREPEND_FLAGS",
        "NVCC_APPEND_FLAGS",
        "CCC_OVERRIDE_OPTIONS",
    ]
    .map(|name| environment.text(name));
    let namespace = format!("regguard-{}", fingerprint(&flags.join("\n")));
    environment.append("CCACHE_NAMESPACE", &namespace);
    if environment.get("CCACHE_LOGFILE").is_none() {
        environment.set("CCACHE_LOGFILE", run_dir.join("ccache.log"));
    }
}

/// ccache's log: on a hit, the only sign of whose output was replayed.
pub struct Journal<'a> {
    environment: &'a Environment,
    path: PathBuf,
    /// Where this build's part begins.
    start: u64,
}

impl<'a> Journal<'a> {
    pub fn open(environment: &'a Environment) -> Self {
        let path = PathBuf::from(environment.get("CCACHE_LOGFILE").unwrap_or_default());
        let start = path.metadata().map_or(0, |metadata| metadata.len());
        Self {
            environment,
            path,
            start,
        }
    }

    /// The compilers that ccache stood in for on device code.
    pub fn compilers(&self) -> BTreeSet<(Family, PathBuf)> {
        let mut found = BTreeSet::new();
        // A terminal or a pipe would block.
        let Some(Ok(mut file)) = self.path.is_file().then(|| File::open(&self.path)) else {
            return found;
        };
        if file.seek(SeekFrom::Start(self.start)).is_ok() {
            let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
            let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
            found.extend(device_compilers(lines).iter().filter_map(|compiler| {
                wrappers::compiler_behind(compiler.as_ref(), self.environment, Path::new("/"))
            }));
        }
        found
    }
}

/// Reads lines such as `[2026-01-02T03:04:05.678 4242 ] Compiler: /opt/cuda/bin/nvcc`.
fn device_compilers(lines: impl Iterator<Item = String>) -> BTreeSet<String> {
    let mut commands = std::collections::HashMap::new();
    let mut found = BTreeSet::new();
    for line in lines {
        let Some((stamp, text)) = line.split_once("] ") else {
            continue;
        };
        let process = stamp.split_whitespace().last().unwrap_or_default();
        if let Some(command) = text.strip_prefix("Command line: ") {
            commands.insert(process.to_owned(), command.to_owned());
        } else if let Some(compiler) = text.strip_prefix("Compiler: ")
            && let Some(command) = commands.remove(process)
            && let Some(family) = Family::of_program(compiler)
        {
            let args: Vec<&str> = command.split(' ').skip(1).collect();
            if family.makes_device_code(compiler.as_ref(), &args) {
                found.insert(compiler.to_owned());
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_entries_keep_their_own_commands() {
        let log = "[T1 7    ] Command line: ccache clang++ -c host.cpp\n\
                   [T2 8    ] Command line: ccache nvcc -c a.cu\n\
                   [T3 7    ] Compiler: /usr/bin/clang++\n\
                   [T4 8    ] Compiler: /opt/cuda/bin/nvcc";
        let found = device_compilers(log.lines().map(str::to_owned));
        assert_eq!(Vec::from_iter(found), ["/opt/cuda/bin/nvcc"]);
    }
}
