//! What a build's compiles read and were told, to see whether two builds can be compared.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::build::Compile;
use crate::build::inputs::Scanner;
use crate::build::plan::macro_of;
use crate::gpu::file_type::FileType;
use crate::util::files;

type Flags = BTreeSet<String>;

#[derive(Default)]
pub struct Recipe {
    /// By source, one set for each of its compiles.
    flags: BTreeMap<String, BTreeSet<Flags>>,
    /// The tree's files, from its root.
    read: BTreeSet<String>,
    /// The files that are not the build's own.
    pub outside: BTreeSet<PathBuf>,
}

impl Recipe {
    /// `top` holds `tree` and all else that the build wrote.
    pub fn of(compiles: &[Compile], tree: &Path, top: &Path) -> Self {
        let (mut recipe, mut scanner) = (Self::default(), Scanner::new(tree));
        for compile in compiles {
            for file in scanner.read_by(compile).into_keys() {
                let file = files::real(&file);
                recipe.read.extend(files::from_root(tree, &file));
                (recipe.outside).extend((!file.starts_with(top)).then_some(file));
            }
            let sources = compile.files().0.into_iter();
            for source in sources.filter_map(|source| files::from_root(tree, &files::real(&source)))
            {
                recipe
                    .flags
                    .entry(source)
                    .or_default()
                    .insert(flags(compile));
            }
        }
        recipe
    }

    /// A source with the flags that only `self` and only `base` gave it, unless one of the `changed` files may be why.
    pub fn unexplained<'a>(
        &'a self,
        base: &Self,
        changed: &[&str],
        mut is_used: impl FnMut(&str) -> bool,
    ) -> Option<(&'a str, [Vec<String>; 2])> {
        let is_idle = |file: &&str| {
            self.read.contains(*file) || base.read.contains(*file) || sets_no_flag(file)
        };
        changed.iter().all(is_idle).then_some(())?;
        // A build may define its commit or its date for every file, and use it in one.
        let mut only = |a: &Flags, b: &Flags| {
            let flags = a
                .difference(b)
                .filter(|flag| macro_of(flag).is_none_or(&mut is_used));
            Vec::from_iter(flags.cloned())
        };
        self.flags.iter().find_map(|(source, compiles)| {
            let earlier = base.flags.get(source)?;
            let difference = compiles.iter().find_map(|own| {
                let all = (earlier.iter()).map(|other| [only(own, other), only(other, own)]);
                all.min_by_key(|[own, other]| own.len() + other.len())
                    .filter(|sides| !sides.iter().all(Vec::is_empty))
            });
            Some((&**source, difference?))
        })
    }
}

/// Whether a file is of a kind that builds take no flags from.
pub fn sets_no_flag(file: &str) -> bool {
    FileType::of(file).is_some_and(|kind| kind.is_code() || kind.is_binary())
        || file.ends_with(".md")
        || file.starts_with(".regguard/")
}

/// Paths and quoted text are left out: they differ from tree to tree.
fn flags(compile: &Compile) -> Flags {
    let arguments = compile.arguments();
    let words = arguments
        .plain_words()
        .filter(|word| !word.contains(['/', '"']));
    words.map(str::to_owned).collect()
}
