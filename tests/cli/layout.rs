//! The order of the modules, and which of them are pure.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// These, and all that they import, touch no file, process, environment, network or clock.
const PURE: [&str; 5] = ["model", "gpu", "read", "compare", "report"];
const IMPURE: &str = r"(?x)
    \bstd::(fs|process|env|net)\b | \bio::std(in|out|err)\b | \b(Instant|SystemTime|e?print(ln)?!)\W
    | \b(fs_err|tempfile|which|ignore|same_file|tokio|octocrab)::
    | \.(exists|try_exists|is_file|is_dir|is_symlink|canonicalize|metadata|symlink_metadata|read_dir|read_link)\(\)
    | \bpath::absolute\b";

/// A path from the crate's root, such as `["read", "log"]`.
type Name = Vec<String>;

#[derive(Default)]
struct Module {
    /// Without comments and tests, and with each `use` written out in full.
    code: String,
    /// By the name that each binds.
    imports: BTreeMap<String, Name>,
}

struct Crate(BTreeMap<Name, Module>);

fn name(path: &str) -> Name {
    path.split("::").map(str::to_owned).collect()
}

/// `a::{b, c::{self, d}}` gives `a::b`, `a::c` and `a::c::d`.
fn expand(tree: &str) -> Vec<String> {
    let Some((prefix, list)) = tree.trim().split_once('{') else {
        return vec![tree.trim().replace("::self", "")];
    };
    let mut depth = 0;
    let items = list[..list.len() - 1].split(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    });
    let items = items.map(str::trim).filter(|item| !item.is_empty());
    items
        .flat_map(|item| expand(&format!("{prefix}{item}")))
        .collect()
}

impl Crate {
    /// Each file is its path below `src`, and its text.
    fn new(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let [comment, import] = [r"(?m)(^|\s)//.*", r"(?m)^ *(?:pub\S* )?use ([^;]+);"]
            .map(|one| Regex::new(one).unwrap());
        let mut modules = BTreeMap::new();
        for (path, text) in files {
            let text = comment.replace_all(text.split("\nmod tests {").next().unwrap(), "");
            let mut module = Module {
                code: import.replace_all(&text, "").into_owned(),
                ..Module::default()
            };
            for one in import
                .captures_iter(&text)
                .flat_map(|found| expand(&found[1]))
            {
                let bound = one.rsplit([':', ' ']).next().unwrap().to_owned();
                module
                    .imports
                    .insert(bound, name(one.split(' ').next().unwrap()));
                module.code += &format!("\n{one};");
            }
            let parts = path.trim_end_matches(".rs").split('/');
            let parts = parts.filter(|part| !["mod", "main"].contains(part));
            modules.insert(parts.map(str::to_owned).collect(), module);
        }
        Self(modules)
    }

    /// Tests are left out, since they may use any module to make their inputs.
    fn read() -> Self {
        let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        Self::new(ignore::Walk::new(&src).filter_map(|entry| {
            let path = entry.unwrap().into_path();
            let label = path
                .strip_prefix(&src)
                .unwrap()
                .to_str()?
                .replace('\\', "/");
            (label.ends_with(".rs") && !label.contains("tests"))
                .then(|| (label, fs::read_to_string(&path).unwrap()))
        }))
    }

    /// The module that defines what `path` means in the module `at`, through any re-export.
    fn home(&self, mut at: Name, path: &[String]) -> Name {
        for (nth, part) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(part)].concat();
            match (&**part, self.0[&at].imports.get(part)) {
                ("crate", _) => at.clear(),
                ("super", _) => drop(at.pop()),
                _ if self.0.contains_key(&child) => at = child,
                (_, Some(import)) if import[0] != *part => {
                    return self.home(at, &[import, &path[nth + 1..]].concat());
                }
                _ => break,
            }
        }
        at
    }

    /// Each module with each other one that it uses.
    fn uses(&self) -> BTreeSet<(Name, Name)> {
        let path = Regex::new(r"(?-u)\w+(::\w+)+").unwrap();
        let mut uses = BTreeSet::new();
        for (user, module) in &self.0 {
            let homes = path
                .find_iter(&module.code)
                .map(|found| self.home(user.clone(), &name(found.as_str())));
            uses.extend(
                homes
                    .filter(|home| home != user)
                    .map(|home| (user.clone(), home)),
            );
        }
        uses
    }

    /// By folder, the imports between its files and subfolders that are part of a circle.
    fn circles(&self) -> BTreeMap<String, Vec<String>> {
        let mut siblings = BTreeSet::new();
        for (user, used) in self.uses() {
            if let Some(at) = user.iter().zip(&used).position(|(a, b)| a != b) {
                siblings.insert((user[..=at].to_vec(), used[..=at].to_vec()));
            }
        }
        let mut circles: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (user, used) in &siblings {
            if reached(vec![used], &siblings).contains(user) {
                let (file, folder) = user.split_last().unwrap();
                let import = format!("{file} uses {}", used[folder.len()]);
                circles.entry(folder.join("/")).or_default().push(import);
            }
        }
        circles
    }

    /// What the modules below these, or any that they import, do that is not pure.
    fn impurities(&self, pure: &[&str]) -> Vec<String> {
        let (impure, uses) = (Regex::new(IMPURE).unwrap(), self.uses());
        let is_pure = |module: &&Name| module.first().is_some_and(|top| pure.contains(&&**top));
        let modules = reached(self.0.keys().filter(is_pure).collect(), &uses);
        let first = |module: &Name| {
            let found = impure.find(&self.0[module].code)?;
            Some(format!("{}: {}", module.join("/"), found.as_str()))
        };
        modules.into_iter().filter_map(first).collect()
    }
}

fn reached<'a>(mut open: Vec<&'a Name>, edges: &'a BTreeSet<(Name, Name)>) -> BTreeSet<&'a Name> {
    let mut seen = BTreeSet::new();
    while let Some(from) = open.pop() {
        if seen.insert(from) {
            let own = edges.range((from.clone(), Name::new())..);
            open.extend(own.take_while(|(user, _)| user == from).map(|(_, to)| to));
        }
    }
    seen
}

#[test]
fn each_module_uses_only_those_before_it() {
    let src = Crate::read();
    let main = src.0[&Name::new()].code.lines();
    let order =
        Vec::from_iter(main.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')));
    let place = |module: &Name| order.iter().position(|top| *top == module[0]).unwrap();
    let uses = src.uses();
    assert!(uses.len() > src.0.len());
    for (user, used) in uses.iter().filter(|(user, _)| !user.is_empty()) {
        assert!(place(used) <= place(user), "{user:?} uses {used:?}");
    }
}

#[test]
fn no_siblings_import_each_other_in_a_circle() {
    let circles = Crate::read().circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_core_is_pure() {
    assert_eq!(Crate::read().impurities(&PURE), [""; 0]);
}

#[test]
fn a_circle_and_an_impurity_are_seen_through_re_exports() {
    let files = [
        ("main.rs", ""),
        ("core/mod.rs", "pub use a::A;"),
        ("core/a.rs", "use super::{b::{self, inner::B as C}};"),
        ("core/b/mod.rs", "// std::env"),
        (
            "core/b/inner.rs",
            "fn f(_: crate::core::A) { crate::util::disk::read() }",
        ),
        ("util/mod.rs", ""),
        ("util/disk.rs", "use std::{fmt, fs};"),
        ("util/unused.rs", "use std::env;"),
    ];
    let src = Crate::new(files.map(|(path, text)| (path.to_owned(), text.to_owned())));
    assert_eq!(src.circles()["core"], ["a uses b", "b uses a"]);
    assert_eq!(src.impurities(&["core"]), ["util/disk: std::fs"]);
}
