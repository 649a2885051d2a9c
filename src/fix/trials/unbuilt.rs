//! What a repository's text shows of code that no trial compiles, and that an edit could break.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use regex::regex;

use crate::gpu::file_type::FileType;
use crate::util::files;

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

    /// Whether a kernel is named in a file that was not compiled, or under an `#if`, where it may have another launch.
    pub fn may_launch(&self, name: &str, is_compiled: impl Fn(&Path) -> bool) -> bool {
        self.texts()
            .iter()
            .filter(|(_, text)| text.contains(name))
            .any(|(path, text)| {
                let has_guard = regex!(r"\A[^#]*#\s*ifndef\s+\w+\s*#\s*define").is_match(text);
                let mut depth = -i32::from(has_guard);
                regex!(r"#\s*(if|endif)|\w+")
                    .captures_iter(text)
                    .any(|found| {
                        depth = match found.get(1).map(|word| word.as_str()) {
                            Some("if") => depth + 1,
                            Some(_) => 0.max(depth - 1),
                            None => depth,
                        };
                        &found[0] == name && (depth > 0 || !is_compiled(path))
                    })
            })
    }
}
