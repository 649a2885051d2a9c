//! Which sources can name a kernel or a macro, going by the words of all that they may include.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use regex::regex;

use super::job::Job;
use super::side::{Side, Source};
use crate::build::inputs::{SYSTEM_HEADERS, Scanner};
use crate::model::Text;

/// The most pieces that `##` is taken to join.
const PIECES: usize = 4;

type Words = Rc<HashSet<Box<str>>>;

#[derive(Default)]
pub struct Mentions {
    /// By the hash of a file's text.
    words: HashMap<u64, Words>,
    /// Whether the headers of a compiler or of the system have a word.
    in_system: HashMap<(PathBuf, String), bool>,
}

impl Mentions {
    fn words_of(&mut self, source: &Source) -> Vec<Words> {
        let read = |path: &PathBuf| {
            let text = std::fs::read(path).unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            Rc::new(
                regex!(r"\w+|##")
                    .find_iter(&text)
                    .map(|word| word.as_str().into())
                    .collect(),
            )
        };
        source
            .read
            .values()
            .map(|file| {
                self.words
                    .entry(file.hash)
                    .or_insert_with(|| read(&file.path))
                    .clone()
            })
            .collect()
    }

    fn can_name<'n>(&mut self, source: &Source, mut names: impl Iterator<Item = &'n str>) -> bool {
        let sets = self.words_of(source);
        let defined = source
            .jobs
            .iter()
            .flat_map(|job| &job.words)
            .filter_map(|word| Some(word.strip_prefix("-D")?.split_once('=')?.1));
        let defined = HashSet::<_>::from_iter(defined);
        let has = |word: &str| defined.contains(word) || sets.iter().any(|set| set.contains(word));
        let pieces = if has("##") { PIECES } else { 1 };
        names.any(|name| is_joined(name, &has, pieces))
    }

    /// The sources that `is_wanted` and can name one of these.
    pub fn naming(
        &mut self,
        side: &Side,
        names: &HashSet<String>,
        is_wanted: impl Fn(&Text, &Source) -> bool,
    ) -> Vec<Text> {
        let all = side
            .sources
            .iter()
            .filter(|(name, source)| !names.is_empty() && is_wanted(name, source));
        all.filter(|(_, source)| self.can_name(source, names.iter().map(String::as_str)))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Whether this text is in one of its words, or may be joined from them.
    pub fn has_part(&mut self, source: &Source, part: &str) -> bool {
        self.words_of(source)
            .iter()
            .any(|set| set.iter().any(|word| word.contains(part)))
            || self.can_name(source, [part].into_iter())
    }

    /// A job's words, less the value of each macro that nothing can use, such as a commit's hash for one other file.
    pub fn used_words(&mut self, source: &Source, job: &Job) -> Vec<String> {
        let system = SYSTEM_HEADERS.map(PathBuf::from);
        let mut used = |word: &String| {
            let Some((name, _)) = word
                .strip_prefix("-D")
                .and_then(|rest| rest.split_once('='))
            else {
                return word.clone();
            };
            let is_used = name.contains('(')
                || job
                    .words
                    .iter()
                    .any(|other| other != word && other.contains(name))
                || self.can_name(source, [name].into_iter())
                || *self
                    .in_system
                    .entry((job.compile.compiler.clone(), name.to_owned()))
                    .or_insert_with(|| {
                        Scanner::new(Path::new("")).is_in(&system, &job.compile, name)
                    });
            if is_used {
                word.clone()
            } else {
                format!("-D{name}=")
            }
        };
        job.words.iter().map(&mut used).collect()
    }
}

fn is_joined(text: &str, has: &dyn Fn(&str) -> bool, pieces: usize) -> bool {
    let mut cuts = text.char_indices().skip(1).map(|(at, _)| text.split_at(at));
    has(text)
        || pieces > 1 && cuts.any(|(first, rest)| has(first) && is_joined(rest, has, pieces - 1))
}
