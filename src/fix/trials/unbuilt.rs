//! What a repository's text shows of code that no trial compiles, and that an edit could break.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use regex::{Captures, Match, Regex, regex};

use crate::gpu::file_type::FileType;
use crate::util::files;

/// From a launch to its numbers, through names.
const MOST_STEPS: usize = 5;

pub struct Unbuilt<'a> {
    root: &'a Path,
    /// Each C++ file, from the root. They are read only if an edit asks.
    texts: OnceLock<Vec<(PathBuf, String)>>,
}

impl<'a> Unbuilt<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self {
            root,
            texts: OnceLock::new(),
        }
    }

    fn texts(&self) -> &[(PathBuf, String)] {
        self.texts.get_or_init(|| {
            let read = |path: PathBuf| {
                FileType::of(&path).filter(|kind| kind.is_cpp())?;
                let text = String::from_utf8_lossy(&std::fs::read(&path).ok()?).into_owned();
                Some((path.strip_prefix(self.root).ok()?.to_owned(), text))
            };
            files::unignored(self.root).filter_map(read).collect()
        })
    }

    /// Whether a file that is neither CUDA nor a header may include this one, directly or not.
    pub fn host_may_read(&self, path: &Path) -> bool {
        let (mut reached, mut open) = (HashSet::from([path]), vec![path]);
        while let Some(file) = open.pop() {
            let includes_it = |text: &str| {
                let mut lines = regex!(r#"#\s*include\s*["<]([^">]+)"#).captures_iter(text);
                lines.any(|line| Path::new(&line[1]).file_name() == file.file_name())
            };
            let readers = self.texts().iter().filter(|(_, text)| includes_it(text));
            open.extend(
                readers
                    .map(|(other, _)| other.as_path())
                    .filter(|other| reached.insert(other)),
            );
        }
        reached.into_iter().any(|file| {
            file != path && !matches!(FileType::of(file), Some(FileType::Cuda | FileType::Header))
        })
    }

    /// Whether another configuration may give a kernel another block. It cannot if each mention is in a compiled file and under no
    /// `#if`, and each launch has a size that the text settles.
    pub fn may_launch_larger(&self, name: &str, is_compiled: impl Fn(&Path) -> bool) -> bool {
        let launch = format!(
            r"\b{}\s*(?:<[^;]*?>\s*)?<<<(?:[^,(]|\([^;]*?\))*,((?:[^,(>]|\([^;]*?\))*)",
            regex::escape(name)
        );
        let (launch, mut has_launch) = (Regex::new(&launch).expect("a valid pattern"), false);
        let mut texts = self
            .texts()
            .iter()
            .filter(|(_, text)| mentions(text, name).next().is_some());
        let are_settled = texts.all(|(path, text)| {
            is_compiled(path)
                && mentions(text, name).all(|(_, is_conditional)| !is_conditional)
                && launch
                    .captures_iter(text)
                    .filter_map(|found| found.get(1))
                    .all(|size| {
                        has_launch = true;
                        self.is_settled(size.as_str(), &text[..size.start()], 0)
                    })
        });
        !(are_settled && has_launch)
    }

    /// Whether each name in an expression, which follows the text `before`, stands for numbers that no `#if` or flag chooses.
    fn is_settled(&self, expression: &str, before: &str, depth: usize) -> bool {
        let is_fixed = |word: &str, text: &str, found: Captures| {
            let start = found.get(0).map_or(0, |all| all.start());
            let value = found.get(1).or(found.get(2));
            let mut later = mentions(text, word).filter(|(at, _)| *at >= start);
            later.all(|(at, is_conditional)| {
                !is_conditional && !is_assigned(&text[at + word.len()..], at, value)
            }) && value
                .is_some_and(|value| self.is_settled(value.as_str(), &text[..start], depth + 1))
        };
        let mut words = regex!(r"\b[A-Za-z_]\w*")
            .find_iter(expression)
            .map(|word| word.as_str());
        depth < MOST_STEPS && words.all(|word| {
            // A parameter has no value.
            let declared = format!(r"#\s*define\s+{word}\b([^\n/]*(?:/[^\n/*][^\n/]*)*)|\b(?:int|unsigned|size_t|u?int\d*(?:_t)?|dim3|auto)[\s&]+{word}\b\s*(?:([=({{][^;]*);)?");
            let declared = Regex::new(&declared).expect("a valid pattern");
            if let Some(found) = declared.captures_iter(before).last() {
                return is_fixed(word, before, found);
            }
            let headers = self.texts().iter().filter(|(path, _)| FileType::of(path) == Some(FileType::Header));
            let mut all = headers.flat_map(|(_, text)| declared.captures_iter(text).map(move |found| (text, found))).peekable();
            word == "dim3" || all.peek().is_some() && all.all(|(text, found)| is_fixed(word, text, found))
        })
    }
}

/// Whether a variable that ends where `rest` starts gets another value than its first.
fn is_assigned(rest: &str, at: usize, first: Option<Match>) -> bool {
    first.is_some_and(|first| at > first.end())
        && regex!(r"\A(\.\w)?\s*(<<|[-+*/])?=[^=]").is_match(rest)
}

/// Where a word stands, and whether that is in or under an `#if` other than the include guard.
fn mentions<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = (usize, bool)> + 'a {
    let text = if text.contains(word) { text } else { "" };
    let has_guard = regex!(r"\A[^#]*#\s*ifndef\s+\w+\s*#\s*define\s+\w+[ \t\r]*\n").is_match(text);
    let mut depth = -i32::from(has_guard);
    regex!(r"#\s*(if|endif)|\w+")
        .captures_iter(text)
        .filter_map(move |found| {
            depth = match found.get(1).map(|word| word.as_str()) {
                Some("if") => depth + 1,
                Some(_) => 0.max(depth - 1),
                None => depth,
            };
            (&found[0] == word).then_some((found.get(0)?.start(), depth > 0))
        })
}
