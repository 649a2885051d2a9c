//! Objects of an incremental build whose compiles regguard never saw.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Binaries, sources};
use crate::measure::join::{Binary, Source};
use crate::model::Code;
use crate::util::files::real;
use crate::util::words::some_of;

const MAX_NAMED: usize = 5;

impl Binaries {
    /// The `remembered` outputs make a run look whole. It is not, if their build folder has other kernels of the
    /// project's sources, in objects that are not known to be another build's.
    pub fn note_unseen(&mut self, root: &Path, remembered: &[PathBuf], strangers: &[PathBuf]) {
        let top = |path: &Path| {
            let folder = path.parent()?.strip_prefix(&self.dir).ok()?;
            Some(PathBuf::from_iter(folder.iter().take(1)))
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
        let measured = HashSet::<_>::from_iter(self.files.iter().flat_map(Binary::symbols));
        (older.files).retain(|file| file.symbols().any(|symbol| !measured.contains(symbol)));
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
