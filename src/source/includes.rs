//! Which of a project's files a compile may read. Conditions are ignored, so it errs towards more.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?mi-u)^[ \t]*#?[ \t]*include[ \t]*["<']([^">'\n]+)"#).expect("a valid pattern")
});

/// Reads each file once, however many compiles include it.
#[derive(Default)]
pub struct Includes {
    names: HashMap<PathBuf, Rc<[String]>>,
    is_file: HashMap<PathBuf, bool>,
}

impl Includes {
    /// `first` and all that they include, as far as `follow` lets the search go.
    pub fn closure(
        &mut self,
        first: Vec<PathBuf>,
        folders: &[&Path],
        follow: impl Fn(&Path) -> bool,
    ) -> BTreeSet<PathBuf> {
        let mut found = BTreeSet::from_iter(first.iter().cloned());
        let mut unread = first;
        while let Some(file) = unread.pop() {
            for name in self.names_in(&file).iter() {
                for folder in file.parent().iter().chain(folders) {
                    let path = without_dots(&folder.join(name));
                    if follow(&path) && self.exists(&path) && found.insert(path.clone()) {
                        unread.push(path);
                    }
                }
            }
        }
        found
    }

    fn names_in(&mut self, file: &Path) -> Rc<[String]> {
        let read = |file: &PathBuf| {
            let text = std::fs::read(file).unwrap_or_default();
            let names = INCLUDE.captures_iter(&text);
            names
                .map(|name| String::from_utf8_lossy(&name[1]).into_owned())
                .collect()
        };
        self.names
            .entry(file.to_owned())
            .or_insert_with_key(read)
            .clone()
    }

    fn exists(&mut self, path: &Path) -> bool {
        let known = self.is_file.entry(path.to_owned());
        *known.or_insert_with(|| path.is_file())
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

fn without_dots(path: &Path) -> PathBuf {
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
