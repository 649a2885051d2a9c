//! One pass over a repository's sources.

use std::collections::HashSet;
use std::path::Path;
use std::sync::mpsc;

use ignore::{WalkBuilder, WalkState};

use super::definition::{Definition, assign_directives};
use super::launches::{self, LaunchSite};
use super::macros::{self, Define, TELLING_WORDS};
use super::{cpp, fortran, tokens};
use crate::gpu::file_type::FileType;
use crate::util::files::from_root;

/// Larger files are data.
const MAX_FILE_SIZE: u64 = 32 << 20;

/// What one file holds of interest.
#[derive(Clone, Default)]
pub struct Scanned {
    /// From the root, with forward slashes.
    pub path: String,
    pub definitions: Vec<Definition>,
    pub defines: Vec<Define>,
    pub launches: Vec<LaunchSite>,
}

/// Scans the files that git does not ignore for the `wanted` names. Unreadable ones are skipped.
pub fn walk(root: &Path, wanted: &HashSet<String>) -> Vec<Scanned> {
    let (sender, receiver) = mpsc::channel();
    let walker = WalkBuilder::new(root)
        .parents(false)
        .require_git(false)
        .max_filesize(Some(MAX_FILE_SIZE))
        .build_parallel();
    walker.run(|| {
        Box::new(|entry| {
            if let Some(found) = entry.ok().and_then(|entry| read(root, &entry, wanted)) {
                sender.send(found).ok();
            }
            WalkState::Continue
        })
    });
    let mut files: Vec<Scanned> = receiver.try_iter().collect();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

fn read(root: &Path, entry: &ignore::DirEntry, wanted: &HashSet<String>) -> Option<Scanned> {
    FileType::of(entry.path()).filter(|kind| kind.is_code())?;
    entry.file_type().filter(std::fs::FileType::is_file)?;
    scan(
        from_root(root, entry.path())?,
        &std::fs::read(entry.path()).ok()?,
        wanted,
    )
}

pub fn scan(path: String, text: &[u8], wanted: &HashSet<String>) -> Option<Scanned> {
    let kind = FileType::of(&path).filter(|kind| kind.is_code())?;
    let mut file = Scanned {
        path,
        ..Scanned::default()
    };
    if kind.is_cpp() {
        let telling = |word: &str| wanted.contains(word) || TELLING_WORDS.contains(&word);
        text.split(|&byte| !tokens::is_word_byte(byte))
            .find(|word| !word.is_empty() && str::from_utf8(word).is_ok_and(telling))?;
        let lexed = tokens::lex(text);
        let defines = lexed.defines.iter().filter_map(|line| macros::define(line));
        file.defines = defines.collect();
        file.definitions = cpp::definitions(text, &lexed.code, |name| wanted.contains(name));
        file.launches = launches::find(&lexed.code, |name| wanted.contains(name));
    } else {
        let fixed_form = kind == FileType::FixedFortran;
        file.definitions = fortran::definitions(&String::from_utf8_lossy(text), fixed_form);
    }
    assign_directives(text, &mut file.definitions);
    (file.definitions).retain(|found| found.keys().any(|key| wanted.contains(&key)));
    Some(file)
}
