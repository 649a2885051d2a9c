//! Objects of an incremental build whose compiles regguard never saw.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Binaries, sources};
use crate::measure::join::{Binary, Source};
use crate::model::{Code, Text};
use crate::util::files::real;
use crate::util::words::some_of;

const MAX_NAMED: usize = 5;

impl Binaries {
    /// The `remembered` outputs make a run look whole. It is not, if their build folder has other kernels of the
    /// project's sources, in objects that are not known to be another build's.
    pub fn note_unseen(&mut self, root: &Path, remembered: &[PathBuf], strangers: &[PathBuf]) {
        // A build in the source tree has its outputs anywhere.
        let top = |path: &Path| {
            let folder = path.parent()?.strip_prefix(&self.dir).ok()?;
            let is_beside_source =
                path.with_extension("cu").is_file() || path.with_extension("hip").is_file();
            Some(PathBuf::from_iter(
                folder.iter().take(usize::from(!is_beside_source)),
            ))
        };
        let tops = HashSet::<_>::from_iter(remembered.iter().filter_map(|path| top(path)));
        let mut older = Self::new(&self.dir, None);
        for path in &self.older_objects {
            let is_known =
                |real: PathBuf| self.tried.contains_key(&real) || strangers.contains(&real);
            if top(path).is_some_and(|top| tops.contains(&top)) && !is_known(real(path)) {
                older.add_found(path, false);
            }
        }
        let measured = HashSet::<_>::from_iter(self.files.iter().flat_map(kernels));
        (older.files).retain(|file| kernels(file).any(|kernel| !measured.contains(&kernel)));
        sources::look_up(root, None, &mut older.files);
        (older.files).retain(|file| !file.sources.is_empty() && !file.has_source(Source::NotFound));
        if !older.files.is_empty() {
            let labels = some_of(older.files.iter().map(|file| &file.label), MAX_NAMED);
            self.diagnostics.push(Code::NotRebuilt.says(format!(
                "The build did not compile {labels}, and regguard has not seen that done before. Delete that, or give \
                 it as an input."
            )));
        }
    }
}

/// Each symbol and architecture, with each source that it may be from.
fn kernels(file: &Binary) -> impl Iterator<Item = (&Option<Text>, &Option<Text>, &String)> {
    let rows = file.contents.cubins.iter().flat_map(|cubin| &cubin.kernels);
    rows.flat_map(|row| {
        (file.contents.sources.iter()).map(move |source| (&row.symbol, &row.arch, source))
    })
}
