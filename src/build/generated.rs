//! The outputs that a generated build has a rule for. Such a build compiles them again whenever a command changes.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

const CMAKE: &str = "CMakeCache.txt";
const NINJA: &str = "build.ninja";
const CARGO: &str = ".rustc_info.json";

/// The words of the rules in each build folder that was read.
#[derive(Default)]
pub struct Rules(RefCell<HashMap<PathBuf, HashSet<String>>>);

/// The build folder of CMake, Ninja or Cargo that holds this output.
pub fn folder_of(output: &Path) -> Option<&Path> {
    let is_it = |folder: &&Path| {
        [CMAKE, NINJA, CARGO]
            .iter()
            .any(|name| folder.join(name).is_file())
    };
    output.ancestors().find(is_it)
}

impl Rules {
    /// Cargo has no rules to read, but runs a changed build script again.
    pub fn have(&self, output: &Path) -> bool {
        folder_of(output).is_some_and(|folder| {
            let mut read = self.0.borrow_mut();
            let words = read
                .entry(folder.to_owned())
                .or_insert_with_key(|folder| words(folder));
            let mut spellings = [Some(output), output.strip_prefix(folder).ok()]
                .into_iter()
                .flatten();
            folder.join(CARGO).is_file()
                || spellings.any(|path| words.contains(&*path.to_string_lossy()))
        })
    }
}

fn words(folder: &Path) -> HashSet<String> {
    let read = |path: PathBuf| std::fs::read_to_string(path).unwrap_or_default();
    let targets = read(folder.join("CMakeFiles/TargetDirectories.txt"));
    let makefiles = targets
        .lines()
        .map(|target| Path::new(target).join("build.make"));
    let mut words = HashSet::new();
    for text in makefiles.chain([folder.join(NINJA)]).map(read) {
        // `$ ` and `\ ` are spaces in a path.
        let text = text.replace("$ ", "\0").replace("\\ ", "\0");
        words.extend(
            text.split([' ', '\t', '\n', ':'])
                .map(|word| word.replace('\0', " ")),
        );
    }
    words
}
