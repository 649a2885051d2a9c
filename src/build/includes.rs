//! Which files a compile may read, from their `#include` lines. Conditions are ignored, so it errs towards more.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use xxhash_rust::xxh3::xxh3_64;

use crate::gpu::file_type::FileType;
use crate::util::files;

static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?mi-u)(?:^(?:\xef\xbb\xbf)?[ \t]*#?[ \t]*include(?:_next)?|__has_include(?:_next)?[ \t]*\()[ \t]*["<']([^">'\n]+)"#;
    Regex::new(pattern).expect("a valid pattern")
});
static COMPUTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m-u)^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*(?:include(?:_next)?\b[ \t]*[^"< \t]|embed\b|import\b)|\*/[ \t]*#[ \t]*include\b"#).expect("a valid pattern")
});

/// A Fortran file's `use NAME` and `module NAME`.
static MODULE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?mi-u)^[ \t]*(use|module)(?:[ \t]*::[ \t]*|[ \t]+)(\w+)")
        .expect("a valid pattern")
});

/// The files of the modules that it uses and does not define.
fn modules(text: &[u8]) -> Vec<String> {
    let (mut used, mut own) = (BTreeSet::new(), BTreeSet::new());
    for found in MODULE.captures_iter(text) {
        let names = if found[1].eq_ignore_ascii_case(b"use") {
            &mut used
        } else {
            &mut own
        };
        names.insert(String::from_utf8_lossy(&found[2]).to_lowercase() + ".mod");
    }
    used.difference(&own).cloned().collect()
}

/// What is known of one file.
pub struct Scanned {
    pub hash: u64,
    /// It has an `#include MACRO`, which only the compiler can follow.
    pub has_computed_include: bool,
    /// Its code depends on whether a file exists.
    pub asks_for_files: bool,
    names: Vec<String>,
}

impl Scanned {
    fn of(file: &Path, text: &[u8]) -> Rc<Self> {
        let names = INCLUDE.captures_iter(text);
        let is_fortran = FileType::of(file).is_some_and(FileType::is_fortran);
        Rc::new(Scanned {
            hash: xxh3_64(text),
            has_computed_include: COMPUTED.is_match(text),
            asks_for_files: memchr::memmem::find(text, b"__has_include").is_some(),
            names: names
                .map(|name| String::from_utf8_lossy(&name[1]).into_owned())
                .chain(is_fortran.then(|| modules(text)).into_iter().flatten())
                .collect(),
        })
    }
}

/// For each file, those that it may include.
type Edges = HashMap<PathBuf, Rc<[PathBuf]>>;

/// Reads each file once, however many compiles include it.
#[derive(Default)]
pub struct Includes {
    files: HashMap<PathBuf, Rc<Scanned>>,
    is_file: HashMap<PathBuf, bool>,
    /// By the include folders.
    edges: HashMap<Vec<PathBuf>, Edges>,
}

impl Includes {
    /// `first` and all that they include, as far as `follow` lets the search go. A name that several folders have
    /// counts in each, so a new file that shadows an old one changes the result.
    pub fn closure(
        &mut self,
        first: Vec<PathBuf>,
        folders: &[&Path],
        follow: impl Fn(&Path) -> bool,
    ) -> BTreeSet<PathBuf> {
        let key = Vec::from_iter(folders.iter().map(|&folder| folder.to_owned()));
        let mut edges = self.edges.remove(&key).unwrap_or_default();
        let mut found = std::collections::HashSet::<PathBuf>::from_iter(first.iter().cloned());
        let mut unread = first;
        while let Some(file) = unread.pop() {
            let included = edges
                .entry(file)
                .or_insert_with_key(|file| self.included_by(file, folders));
            for path in included.iter() {
                if !found.contains(path) && follow(path) {
                    found.insert(path.clone());
                    unread.push(path.clone());
                }
            }
        }
        self.edges.insert(key, edges);
        found.into_iter().collect()
    }

    fn included_by(&mut self, file: &Path, folders: &[&Path]) -> Rc<[PathBuf]> {
        let (scanned, beside) = (self.scan(file), file.parent());
        let folders = Vec::from_iter(beside.into_iter().chain(folders.iter().copied()));
        scanned
            .names
            .iter()
            .flat_map(|name| self.find(name, &folders))
            .collect()
    }

    /// The file of this name in each folder that has one.
    pub fn find(&mut self, name: &str, folders: &[&Path]) -> Vec<PathBuf> {
        let places = folders.iter().map(|folder| match name.contains("..") {
            // The folder may be a link.
            true => files::real_but_last(&folder.join(name)),
            false => without_dots(&folder.join(name)),
        });
        let exists = |path: &PathBuf| {
            *self
                .is_file
                .entry(path.clone())
                .or_insert_with(|| path.is_file())
        };
        places.filter(exists).collect()
    }

    /// Takes these files for present, as they will be once the build has made them.
    pub fn expect(&mut self, files: impl Iterator<Item = PathBuf>) {
        self.is_file.extend(files.map(|file| (file, true)));
    }

    /// Takes a file for present, and for including what this text does too.
    pub fn add_text(&mut self, file: &Path, text: &[u8]) {
        let own = std::fs::read(file).unwrap_or_default();
        self.is_file.insert(file.to_owned(), true);
        self.files.insert(
            file.to_owned(),
            Scanned::of(file, &[&own, text].join(&b'\n')),
        );
    }

    /// Of the files that this one includes, without their folders.
    pub fn file_names_in(&mut self, file: &Path) -> Vec<OsString> {
        let scanned = self.scan(file);
        (scanned.names.iter())
            .filter_map(|name| Some(Path::new(name).file_name()?.to_owned()))
            .collect()
    }

    pub fn scan(&mut self, file: &Path) -> Rc<Scanned> {
        let read = |file: &PathBuf| {
            let text = file
                .is_file()
                .then(|| std::fs::read(file).ok())
                .flatten()
                .unwrap_or_default();
            Scanned::of(file, &text)
        };
        self.files
            .entry(file.to_owned())
            .or_insert_with_key(read)
            .clone()
    }
}

/// Points each include that is given by its full path at `copy` of it, where there is one.
pub fn redirected(text: &[u8], copy: impl Fn(&Path) -> Option<PathBuf>) -> Vec<u8> {
    let redirect = |found: &Captures| {
        let name = PathBuf::from(&*String::from_utf8_lossy(&found[1]));
        let directive = &found[0][..found[0].len() - found[1].len()];
        match name
            .is_absolute()
            .then(|| copy(&without_dots(&name)))
            .flatten()
        {
            Some(copy) => [directive, copy.to_string_lossy().as_bytes()].concat(),
            None => found[0].to_vec(),
        }
    };
    INCLUDE.replace_all(text, redirect).into_owned()
}

pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part.as_os_str() == ".." {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
