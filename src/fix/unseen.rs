//! A `setmaxnreg` that no trial would see.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::build::Compile;
use crate::build::includes::Includes;
use crate::build::inputs::Scanner;
use crate::gpu::{self, file_type::FileType, product::Product};
use crate::model::Function;
use crate::source::Site;
use crate::util::files::{self, real};

/// The instruction, and CUTLASS's wrappers of it.
const SPELLINGS: [&str; 3] = ["setmaxnreg", "warpgroup_reg_alloc", "warpgroup_reg_dealloc"];

/// The headers that only define the wrappers.
const LIBRARIES: [&str; 3] = ["cutlass/arch/reg_reconfig.h", "cuda/__ptx", "cuda/ptx"];

/// Finds the signs of a `setmaxnreg` behind an `#if`, for an architecture whose machine code no trial sees.
pub struct Unseen<'a> {
    root: &'a Path,
    compiles: &'a [Compile],
    scanner: Scanner<'a>,
    folders: Vec<&'a Path>,
    ptx_only: Option<String>,
    includes: Includes,
    read: HashMap<usize, BTreeMap<PathBuf, u64>>,
    unread: Option<Vec<PathBuf>>,
    names_it: HashMap<PathBuf, bool>,
}

impl<'a> Unseen<'a> {
    /// `folders` are those that the build searches for includes.
    pub fn new(root: &'a Path, compiles: &'a [Compile], folders: &'a [PathBuf]) -> Self {
        let ptx_only = compiles.iter().find_map(|compile| {
            let words = compile.all_words();
            (Product(&words).ptx_only_archs()).find(|arch| gpu::has_setmaxnreg(arch))
        });
        Self {
            root,
            compiles,
            scanner: Scanner::new(root),
            folders: folders.iter().map(PathBuf::as_path).collect(),
            ptx_only,
            includes: Includes::default(),
            read: HashMap::new(),
            unread: None,
            names_it: HashMap::new(),
        }
    }

    /// The advice in place of any lower limit for the kernel with these rows, if one could make it hang.
    pub fn veto(&mut self, rows: &[Function], sites: &[Site]) -> Option<String> {
        let cause = match &self.ptx_only {
            Some(arch) => format!("the build has only PTX for {arch}"),
            None if rows.iter().any(|row| row.setmaxnreg == Some(true)) => return None,
            None => format!("{} names that", self.file_naming_it(rows, sites)?.display()),
        };
        Some(format!(
            "No register limit is offered: it may use setmaxnreg and would then hang, since {cause}. Keep fewer \
             values live."
        ))
    }

    /// Of the files that define it, or that a compile reads which a fix for it can reach.
    fn file_naming_it(&mut self, rows: &[Function], sites: &[Site]) -> Option<PathBuf> {
        let defining = Vec::from_iter(sites.iter().map(|site| self.root.join(&*site.path)));
        let is_own = |path: &Path| path.starts_with(self.root);
        let mut files = Vec::from_iter(self.includes.closure(
            defining.clone(),
            &self.folders,
            is_own,
        ));
        let units = Option::<Vec<_>>::from_iter(
            rows.iter().map(|row| Some(self.root.join(&**row.file()?))),
        );
        // Without a compile, as from a binary, its unit's source is still known.
        files.extend(units.iter().flatten().cloned());
        for (at, compile) in self.compiles.iter().enumerate() {
            let mut sources = compile.files().0.into_iter().map(|source| real(&source));
            let read = (self.read.entry(at)).or_insert_with(|| self.scanner.read_by(compile));
            if (units.as_ref()).is_none_or(|units| sources.any(|source| units.contains(&source)))
                || defining.iter().any(|file| read.contains_key(file))
            {
                files.extend(read.keys().cloned());
            }
        }
        // Nothing shows what a file is compiled with that this run did not read.
        files.extend_from_slice(self.unread.get_or_insert_with(|| {
            let read = HashSet::<_>::from_iter(self.read.values().flat_map(BTreeMap::keys));
            let all = files::unignored(self.root)
                .filter(|path| is_own_code(path, self.root) && !read.contains(path));
            all.collect()
        }));
        let is_library = |path: &Path| {
            LIBRARIES
                .iter()
                .any(|folder| path.ancestors().any(|above| above.ends_with(folder)))
        };
        files.retain(|path| defining.contains(path) || !is_library(path));
        let read = |file: &PathBuf| {
            let bytes = std::fs::read(file).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            SPELLINGS.iter().any(|word| text.contains(word))
        };
        let found = (files.into_iter())
            .find(|file| *self.names_it.entry(file.clone()).or_insert_with_key(read))?;
        Some(found.strip_prefix(self.root).unwrap_or(&found).to_owned())
    }
}

/// C++, or a template for it. A copy of CUTLASS includes none of the project's files.
fn is_own_code(path: &Path, root: &Path) -> bool {
    let is_cpp = |path: &Path| FileType::of(path).is_some_and(FileType::is_cpp);
    let is_cutlass = |folder: &Path| folder.join("include/cutlass/cutlass.h").is_file();
    (is_cpp(path) || is_cpp(&path.with_extension("")))
        && !(path.ancestors().take_while(|&folder| folder != root)).any(is_cutlass)
}
