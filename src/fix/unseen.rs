//! A `setmaxnreg` that no trial would see.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::build::Compile;
use crate::build::includes::Includes;
use crate::gpu::{self, product::Product};
use crate::model::Function;
use crate::source::Site;

/// The instruction, and CUTLASS's wrappers of it.
const SPELLINGS: [&str; 3] = ["setmaxnreg", "warpgroup_reg_alloc", "warpgroup_reg_dealloc"];

/// Finds the signs of a `setmaxnreg` behind an `#if`, for an architecture whose machine code no trial sees.
pub struct Unseen<'a> {
    root: &'a Path,
    folders: Vec<&'a Path>,
    ptx_only: Option<String>,
    includes: Includes,
    names_it: HashMap<PathBuf, bool>,
}

impl<'a> Unseen<'a> {
    /// `folders` are those that the build searches for includes.
    pub fn new(root: &'a Path, compiles: &[Compile], folders: &'a [PathBuf]) -> Self {
        let ptx_only = compiles.iter().find_map(|compile| {
            let words = compile.all_words();
            (Product(&words).ptx_only_archs()).find(|arch| gpu::has_setmaxnreg(arch))
        });
        Self {
            root,
            folders: folders.iter().map(PathBuf::as_path).collect(),
            ptx_only,
            includes: Includes::default(),
            names_it: HashMap::new(),
        }
    }

    /// The advice in place of any lower limit for the kernel with these rows, if one could make it hang.
    pub fn veto(&mut self, rows: &[Function], sites: &[Site]) -> Option<String> {
        let cause = match &self.ptx_only {
            Some(arch) => format!("the build has only PTX for {arch}"),
            None if rows.iter().any(|row| row.setmaxnreg.is_some()) => return None,
            None => format!("{} names that", self.file_naming_it(sites)?.display()),
        };
        Some(format!(
            "No register limit is offered: it may use setmaxnreg and would then hang, since {cause}. Keep fewer \
             values live, or have `check` build machine code for the `a` or `f` target too."
        ))
    }

    /// A defining file, or one of the project's headers that it includes. CUTLASS's own always name it.
    fn file_naming_it(&mut self, sites: &[Site]) -> Option<PathBuf> {
        let is_own = |path: &Path| {
            let inside = path.strip_prefix(self.root);
            inside.is_ok_and(|path| !path.iter().any(|part| part == "cutlass"))
        };
        let defining = sites.iter().map(|site| self.root.join(&*site.path));
        let files = (self.includes).closure(defining.collect(), &self.folders, is_own);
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
