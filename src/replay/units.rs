//! The build's units, and which of them read a file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::unit::Unit;
use crate::build::Compile;
use crate::build::includes::Includes;
use crate::model::Function;
use crate::util::files;

/// Those that the build compiled come first.
pub struct Units<'a> {
    list: Vec<Unit<'a>>,
    /// By a file's full path, with links resolved.
    readers: HashMap<PathBuf, Vec<usize>>,
    by_source: HashMap<PathBuf, Vec<usize>>,
    pub root: &'a Path,
}

impl<'a> std::ops::Deref for Units<'a> {
    type Target = [Unit<'a>];

    fn deref(&self) -> &[Unit<'a>] {
        &self.list
    }
}

impl<'a> Units<'a> {
    /// `root` has its links resolved. A run that `is_part` of the build may have compiled a source for only
    /// some of its targets.
    pub fn new(seen: &'a [Compile], listed: &'a [Compile], is_part: bool, root: &'a Path) -> Self {
        let mut includes = Includes::default();
        let mut units = |compile, is_built| Unit::all(compile, is_built, root, &mut includes);
        let identity = |unit: &Unit| {
            let output = unit.arguments.output.as_ref().filter(|_| is_part);
            let output = output.map(|output| files::real(&unit.compile.dir.join(output)));
            (unit.source.clone(), output)
        };
        let mut list = Vec::from_iter(seen.iter().flat_map(|compile| units(compile, true)));
        let built: HashSet<_> = list.iter().map(identity).collect();
        let listed = listed.iter().flat_map(|compile| units(compile, false));
        list.extend(listed.filter(|unit| !built.contains(&identity(unit))));

        let mut real: HashMap<&Path, Option<PathBuf>> = HashMap::new();
        let mut readers: HashMap<PathBuf, Vec<usize>> = HashMap::new();
        let mut by_source: HashMap<PathBuf, Vec<usize>> = HashMap::new();
        for (at, unit) in list.iter().enumerate() {
            let files = unit.files.iter().filter_map(|file| {
                real.entry(file)
                    .or_insert_with(|| file.canonicalize().ok())
                    .clone()
            });
            for file in BTreeSet::from_iter(files) {
                readers.entry(file).or_default().push(at);
            }
            by_source.entry(unit.source.clone()).or_default().push(at);
        }
        Self {
            list,
            readers,
            by_source,
            root,
        }
    }

    /// Those that may read this file, given from the root. They are sorted.
    pub fn readers(&self, path: &str) -> &[usize] {
        self.readers
            .get(&self.root.join(path))
            .map_or(&[], Vec::as_slice)
    }

    pub fn reads(&self, unit: usize, path: &str) -> bool {
        self.readers(path).binary_search(&unit).is_ok()
    }

    /// Those that compile this row's source, where that is known.
    pub fn of_row(&self, row: &Function) -> &[usize] {
        let source = row.file().map(|file| self.root.join(&**file));
        source
            .and_then(|source| self.by_source.get(&source))
            .map_or(&[], Vec::as_slice)
    }

    /// The one that gave this row. A source that is compiled twice is told by its output, or else by the architecture.
    pub fn holder(&self, row: &Function) -> Option<usize> {
        let output = row.unit.as_ref().and_then(|unit| unit.output.as_deref());
        let fit = |&at: &usize| {
            let Unit {
                arguments, compile, ..
            } = &self[at];
            let has_output = arguments
                .output
                .as_ref()
                .zip(output)
                .is_some_and(|(own, part)| compile.dir.join(own).to_string_lossy().contains(part));
            let has_arch = row
                .arch
                .as_deref()
                .is_some_and(|arch| compile.words.iter().any(|word| word.contains(arch)));
            (!has_output, !has_arch)
        };
        let own = self.of_row(row).iter().copied().min_by_key(fit);
        own.or((row.unit.is_none() && self.len() == 1).then_some(0))
    }

    /// Those that a flag for this one would reach: of the same source, or of the same command.
    pub fn sharing_flags(&self, unit: usize) -> BTreeSet<usize> {
        let is_together = |at: &usize| std::ptr::eq(self[*at].compile, self[unit].compile);
        let before = (0..unit).rev().take_while(is_together);
        let after = (unit..self.len()).take_while(is_together);
        let same_source = self.by_source[&self[unit].source].iter().copied();
        before.chain(after).chain(same_source).collect()
    }
}
