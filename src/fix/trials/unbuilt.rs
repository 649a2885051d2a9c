//! What a repository's text shows of code that no trial compiles, and that an edit could break.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use itertools::Itertools;
use regex::regex;

use crate::gpu::file_type::FileType;
use crate::util::files;

/// From a launch to its numbers, through names.
const MOST_STEPS: usize = 5;

pub struct Unbuilt<'a> {
    root: &'a Path,
    /// Each source or template of one, from the root, without its comments. They are read only if an edit asks.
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
                // A template adds an extension to a source's.
                let is_code = [&path, &path.with_extension("")]
                    .into_iter()
                    .filter_map(FileType::of)
                    .any(FileType::is_code)
                    && !FileType::of(&path).is_some_and(FileType::is_binary);
                let makes_code = regex!(r"(\.(py|in|cmake)|CMakeLists\.txt)$");
                (is_code || makes_code.is_match(&path.to_string_lossy())).then_some(())?;
                let mut text = String::from_utf8_lossy(&std::fs::read(&path).ok()?).into_owned();
                if FileType::of(&path).is_some_and(FileType::is_cpp) {
                    let quoted_or_comment =
                        regex!(r#"("(?:[^"\\\n]|\\.)*"|'\\?.')|//.*|(?s)/\*.*?\*/"#);
                    text = quoted_or_comment.replace_all(&text, "$1 ").into_owned();
                }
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
            file != path
                && FileType::of(file).is_some()
                && !matches!(FileType::of(file), Some(FileType::Cuda | FileType::Header))
        })
    }

    /// The block sizes of a kernel's launches. `None` if another configuration may have others: a mention is
    /// in a file that was not compiled, under an `#if` or no launch, or the text does not settle a size.
    pub fn written_sizes(
        &self,
        name: &str,
        is_compiled: impl Fn(&Path) -> bool,
    ) -> Option<BTreeSet<u32>> {
        let mut sizes = BTreeSet::new();
        for (path, text) in self.texts() {
            for (at, is_conditional) in mentions(text, name) {
                let (before, rest) = text.split_at(at);
                (is_compiled(path) && !is_conditional).then_some(())?;
                if !regex!(r"__global__[^;{}]*\z").is_match(before) {
                    let size = self.settled(block_of(rest)?, path, 0)?.replace("dim3", "");
                    let mut factors = size
                        .split([',', '*'])
                        .map(|factor| factor.trim_end_matches(['u', 'U']).parse().ok());
                    sizes.insert(factors.fold_options(1, u32::saturating_mul)?);
                }
            }
        }
        Some(sizes)
    }

    /// An expression of the file `own`, with each name's value in its place.
    fn settled(&self, expression: &str, own: &Path, depth: usize) -> Option<String> {
        (depth < MOST_STEPS).then_some(())?;
        let replaced = |word: &str| match word != "dim3" && regex!(r"^[A-Za-z_]").is_match(word) {
            true => self.settled(self.value_of(word, own)?, own, depth + 1),
            false => Some(word.to_owned()),
        };
        let words = regex!(r"\w+|[^\s=(){}]").find_iter(expression);
        words.map(|word| replaced(word.as_str())).collect()
    }

    /// The one value that `own` gives a name, unless a header has another, or one under an `#if`. A header alone may be generated.
    fn value_of(&self, word: &str, own: &Path) -> Option<&str> {
        let is_shared = |path: &Path| FileType::of(path) == Some(FileType::Header);
        let mut is_own = false;
        let (mut values, mut is_variable, mut is_passed) = (HashSet::new(), false, false);
        for (path, text) in self
            .texts()
            .iter()
            .filter(|(path, _)| path == own || is_shared(path))
        {
            for (at, is_conditional) in mentions(text, word) {
                let (before, rest) = (text[..at].trim_end(), &text[at + word.len()..]);
                let value = match before.ends_with("define") {
                    true => rest.lines().next(),
                    false => regex!(r"\A\s*(?:=[^=]|[({])[^;]*")
                        .find(rest)
                        .map(|found| found.as_str()),
                };
                // It is a parameter, or is changed in some other way.
                let is_open = before
                    .ends_with(|last: char| last.is_alphanumeric() || "_&".contains(last))
                    || regex!(r"\A(\.\w)?\s*((<<|[-+*/])?=[^=]|\+\+)").is_match(rest);
                (!is_conditional && (value.is_some() || !is_open)).then_some(())?;
                let statement = before.rsplit([';', '{', '}']).next()?;
                // A macro's parameter, or a structured binding.
                (!regex!(r"#\s*define\s+\w+\([^)]*\z|auto[\s&]*\[[^\]]*\z").is_match(statement))
                    .then_some(())?;
                is_variable |= value.is_some() && !regex!(r"const|define\z").is_match(statement);
                let is_operand = before.ends_with(['+', '-', '*', '/'])
                    || regex!(r"\A(\.\w)?\s*[-+*/]").is_match(rest);
                is_passed |= value.is_none() && !statement.contains("<<<") && !is_operand;
                is_own |= value.is_some() && path == own;
                values.extend(value.map(str::trim));
            }
        }
        // A callee may take a variable by reference, and any file may set a header's.
        values
            .into_iter()
            .exactly_one()
            .ok()
            .filter(|_| is_own && !(is_variable && (is_passed || is_shared(own))))
    }
}

/// The second of the arguments between the chevrons, in a text that starts with a launch.
fn block_of(text: &str) -> Option<&str> {
    let arguments = regex!(r"\A\w+\s*(?:<[^;]*?>\s*)?<<<([^;]*?)>>>")
        .captures(text)?
        .get(1)?;
    let mut depth = 0;
    let is_between = |letter| {
        depth += i32::from("({".contains(letter)) - i32::from(")}".contains(letter));
        letter == ',' && depth == 0
    };
    arguments.as_str().split(is_between).nth(1)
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
