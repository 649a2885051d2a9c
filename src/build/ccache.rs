//! The compiles that ccache answered. On a hit no compiler runs, so only its log shows them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::Compile;
use crate::gpu::compilers::{self, Family};
use crate::util::environment::Environment;

const LOG: &str = "ccache.log";

/// A log that the user asked for is left alone, and is not read: other builds may share it.
pub fn keep_log(environment: &mut Environment, run_dir: &Path) {
    if environment.get("CCACHE_LOGFILE").is_none() {
        environment.set("CCACHE_LOGFILE", run_dir.join(LOG));
    }
}

/// The log does not quote, so an argument with a space comes out as two.
pub fn compiles(environment: &Environment, run_dir: &Path) -> Vec<Compile> {
    let Ok(log) = File::open(run_dir.join(LOG)) else {
        return Vec::new();
    };
    let lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
    let calls = calls(lines.map(|line| String::from_utf8_lossy(&line).into_owned()));
    let compile = |(command, dir): (String, String)| {
        let words = Vec::from_iter(command.split(' ').map(OsString::from));
        Family::of_program(words.iter().find(|word| !compilers::is_launcher(word))?)?;
        Compile::of(&words, environment, Path::new(&dir))
    };
    calls.into_iter().filter_map(compile).collect()
}

/// Each command line with its folder, from lines such as `[TIME PID] Working directory: /src`.
fn calls(lines: impl Iterator<Item = String>) -> Vec<(String, String)> {
    let mut commands = HashMap::new();
    let mut found = Vec::new();
    for line in lines {
        let (stamp, text) = line.split_once("] ").unwrap_or_default();
        let process = stamp.split_whitespace().last().unwrap_or_default();
        if let Some(command) = text.strip_prefix("Command line: ") {
            commands.insert(process.to_owned(), command.to_owned());
        } else if let Some(dir) = text.strip_prefix("Working directory: ") {
            found.extend(commands.remove(process).zip(Some(dir.to_owned())));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_entries_keep_their_own_folders() {
        let log = "[T1 7    ] Command line: ccache nvcc -c a.cu\n\
                   [T2 8    ] Command line: ccache nvcc -c b.cu\n\
                   [T3 8    ] Working directory: /b\n\
                   [T4 7    ] Working directory: /a";
        let expected = [("ccache nvcc -c b.cu", "/b"), ("ccache nvcc -c a.cu", "/a")];
        let expected = expected.map(|(command, dir)| (command.to_owned(), dir.to_owned()));
        assert_eq!(calls(log.lines().map(str::to_owned)), expected);
    }
}
