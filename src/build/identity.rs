//! What tells one build from another: its command, its build files and its environment.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::environment::inherited_digest;
use super::step::Step;
use crate::gpu::file_type::FileType;
use crate::util::digest::digest;
use crate::util::environment::Environment;
use crate::util::files;
use crate::util::git::Git;

/// Options with which a build compiles all that it has.
const REBUILDS: [&str; 4] = ["-B", "--always-make", "--clean-first", "--force"];
const BUILD_FILE_NAMES: &str = "makefile gnumakefile cmakelists.txt cmakepresets.json meson.build setup.py build.rs cargo.toml cargo.lock";
const BUILD_FILE_EXTENSIONS: &str = "mk mak make cmake ninja";
/// Parts of the names of files that a build may name, and that set nothing.
const NO_SETTINGS: &str = ".md .rst readme license __init__.py";
const SEPARATORS: [char; 13] = [
    ' ', '\t', '\n', '=', ',', '"', '\'', ';', '&', '(', ')', '<', '`',
];

/// The build that has just run.
pub struct Current<'a> {
    pub command: &'a [OsString],
    pub variant: &'a str,
    /// It is meant to cover only what it compiles.
    pub is_partial: bool,
    pub has_failed: bool,
    pub started: SystemTime,
    pub run_dir: &'a Path,
    pub dir: &'a Path,
    pub environment: &'a Environment,
    pub steps: &'a [Step],
    pub build_files: &'a BTreeSet<PathBuf>,
}

impl Current<'_> {
    pub(super) fn rebuilds(&self) -> bool {
        (self.command.iter()).any(|word| REBUILDS.iter().any(|option| word == option))
    }
}

/// Digests of what decides which compiles a build has.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuildKey {
    pub command: String,
    /// With the variables that the command sets.
    pub files: String,
    environment: String,
}

impl BuildKey {
    pub fn of(current: &Current) -> Self {
        let words = lasting_words(current.command.iter().filter_map(|word| word.to_str()));
        let settings = BTreeSet::from_iter(words.iter().filter(|word| word.contains('=')));

        let hashes = Vec::from_iter(
            current
                .build_files
                .iter()
                .map(|path| (path, files::hash(path))),
        );
        let variables = (inherited_digest(), current.environment.get("CUDACXX"));
        Self {
            command: digest(&format!("{:?}", (current.variant, current.dir, &words))),
            files: digest(&format!("{:?}", (hashes, settings))),
            environment: digest(&format!("{variables:?}")),
        }
    }
}

/// A command's words, also those of a shell line, without the options that say how much to do at once, to do again, or
/// to print.
pub(super) fn lasting_words<'a>(command: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut words = Vec::from_iter(command.flat_map(str::split_whitespace));
    words.dedup_by(|next, option| {
        matches!(*option, "-j" | "--jobs" | "--parallel") && next.parse::<u32>().is_ok()
    });
    words.retain(|word| {
        !REBUILDS.contains(word)
            && !["-j", "--jobs", "--parallel"]
                .iter()
                .any(|start| word.starts_with(start))
            && !matches!(*word, "-q" | "--quiet" | "-v" | "--verbose")
    });
    words
}

pub fn build_files(command: &[OsString], dir: &Path, root: &Path) -> BTreeSet<PathBuf> {
    let name_of = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    };
    let is_build_file = |path: &PathBuf| {
        let name = name_of(path);
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        BUILD_FILE_NAMES.split(' ').any(|known| known == name)
            || BUILD_FILE_EXTENSIONS
                .split(' ')
                .any(|known| known == extension)
            || matches!(stem, "makefile" | "make")
    };
    // A machine's own settings, such as `config.mk`, are often ignored by git.
    let beside = dir.read_dir().into_iter().flatten().flatten();
    let tracked =
        HashSet::<_>::from_iter(Git::at(root).files(&[]).iter().map(|path| root.join(path)));
    let all = (beside.map(|entry| entry.path()))
        .chain(files::unignored(root))
        .chain(tracked.iter().cloned());
    let (mut found, mut others): (BTreeSet<_>, BTreeSet<_>) = all.partition(is_build_file);
    // Such as `.cuda-version`. A file that git does not keep may be an output.
    let may_be_setting = |path: &Path, name: &str| {
        let is_kept = tracked.contains(path) || name.starts_with('.') || is_script(name);
        is_kept
            && FileType::of(path).is_none_or(|kind| kind == FileType::Data)
            && !NO_SETTINGS.split(' ').any(|part| name.contains(part))
    };
    let scripts = words_of(command).filter(|word| is_script(word));
    found.extend(scripts.map(|word| dir.join(word)));
    let mut unread = Vec::from_iter(found.iter().cloned());
    while !unread.is_empty() {
        let texts = Vec::from_iter(
            unread
                .iter()
                .filter_map(|path| std::fs::read_to_string(path).ok()),
        );
        let (mut named, mut included) = (HashSet::new(), HashSet::new());
        for line in texts.iter().flat_map(|text| text.lines()) {
            let words = line
                .split(SEPARATORS)
                .filter(|word| !word.is_empty() && !word.ends_with(".d"));
            let names = Vec::from_iter(words.clone().map(|word| name_of(word.as_ref())));
            if names
                .first()
                .is_some_and(|first| first.ends_with("include"))
            {
                others.extend(
                    words
                        .map(|word| dir.join(word))
                        .filter(|path| !found.contains(path)),
                );
            }
            match names.first().map(String::as_str) {
                Some("include" | "-include" | "sinclude" | "source") => included.extend(names),
                Some("import" | "from") => named.extend(
                    names
                        .iter()
                        .flat_map(|name| name.split('.'))
                        .map(|module| module.to_owned() + ".py"),
                ),
                _ if line.trim_start().starts_with(". ") => included.extend(names),
                _ => named.extend(names),
            }
        }
        unread = Vec::from_iter(others.extract_if(.., |path| {
            let name = name_of(path);
            (included.contains(&name) || named.contains(&name) && may_be_setting(path, &name))
                && path.is_file()
        }));
        found.extend(unread.iter().cloned());
    }
    found
}

pub(super) fn is_script(word: &str) -> bool {
    word.ends_with(".sh") || word.ends_with(".py")
}

/// The words of a command, also those inside a shell line.
fn words_of(command: &[OsString]) -> impl Iterator<Item = &str> {
    let words = command.iter().filter_map(|word| word.to_str());
    words
        .flat_map(|word| word.split(SEPARATORS))
        .filter(|word| !word.is_empty())
}
