//! What the commands that generate a file depend on, as far as their text and that of their scripts shows.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use itertools::iproduct;

use super::database::Line;
use super::environment::lasting_variable;
use super::identity::lasting_words;
use super::identity::{Current, is_script};
use super::includes::without_dots;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::words::identifiers;

pub struct Recipe {
    /// Of its commands, its files and the variables that its scripts name.
    pub digest: String,
    pub files: BTreeSet<PathBuf>,
    /// Of its scripts.
    words: BTreeSet<String>,
}

fn text_of(file: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

impl Recipe {
    /// For a file whose commands are not known. `lines` may be among them.
    pub fn of_whole_build(lines: &[&Line], current: &Current, tracked: &BTreeSet<PathBuf>) -> Self {
        let words = lasting_words(current.command.iter().filter_map(|word| word.to_str()));
        let words = words.into_iter().map(OsString::from);
        let line = (words.collect(), current.dir.to_owned());
        Self::with_scripts(
            &[&[&line], lines].concat(),
            current.build_files.clone(),
            current,
            tracked,
        )
    }

    pub fn of(lines: &[&Line], current: &Current, tracked: &BTreeSet<PathBuf>) -> Self {
        Self::with_scripts(lines, BTreeSet::new(), current, tracked)
    }

    fn with_scripts(
        lines: &[&Line],
        mut files: BTreeSet<PathBuf>,
        current: &Current,
        tracked: &BTreeSet<PathBuf>,
    ) -> Self {
        let mut words = BTreeSet::from_iter(files.iter().flat_map(|file| paths_in(&text_of(file))));
        // Each text, with the folders that its paths may start from.
        let command = |(words, dir): &&Line| {
            (
                words.join(" ".as_ref()).to_string_lossy().into_owned(),
                vec![dir.clone()],
            )
        };
        let mut unread = Vec::from_iter(lines.iter().map(command));
        while let Some((text, folders)) = unread.pop() {
            let places = iproduct!(&folders, paths_in(&text), ["", ".py"]);
            let places = places.map(|(folder, word, end)| without_dots(&folder.join(word + end)));
            for place in places.filter(|place| !current.dir.starts_with(place)) {
                for file in tracked
                    .range(place.clone()..)
                    .take_while(|file| file.starts_with(&place))
                {
                    if files.insert(file.clone()) && is_script(&file.to_string_lossy()) {
                        words.extend(paths_in(&text_of(file)));
                        unread.push((
                            text_of(file),
                            vec![folders[0].clone(), file.with_file_name("")],
                        ));
                    }
                }
            }
        }
        let hashes = Vec::from_iter(files.iter().map(|file| files::hash(file)));
        let settings = settings(
            &words.iter().flat_map(|word| identifiers(word)).collect(),
            current,
        );
        Self {
            digest: digest(&format!("{:?}", (lines, hashes, settings))),
            files,
            words,
        }
    }

    pub fn names(&self, file: &Path) -> bool {
        self.words
            .iter()
            .any(|word| Path::new(word).file_name() == file.file_name())
    }
}

/// What the environment, the command and the build files say of the variables of these names.
fn settings(names: &BTreeSet<&str>, current: &Current) -> Vec<String> {
    let sets_one = |line: &&str| {
        let name = identifiers(line).find(|word| *word != "export");
        line.contains('=') && name.is_some_and(|name| names.contains(name))
    };
    let words = current
        .command
        .iter()
        .map(|word| word.to_string_lossy().into_owned());
    let texts = Vec::from_iter(
        current
            .build_files
            .iter()
            .map(|file| text_of(file))
            .chain(words),
    );
    let lines = texts
        .iter()
        .flat_map(|text| text.lines())
        .filter(sets_one)
        .map(str::to_owned);
    lines
        .chain(
            names
                .iter()
                .filter_map(|name| Some(format!("{name}={:?}", lasting_variable(name)?))),
        )
        .collect()
}

/// Its words that may be paths. A glob stands for its folder.
fn paths_in(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_-./*".contains(c));
    let words = words
        .filter_map(|word| word.split('*').next())
        .map(|word| word.trim_start_matches("./"));
    words
        .filter(|word| word.contains(char::is_alphanumeric))
        .map(str::to_owned)
        .collect()
}
