//! The `def` of a kernel that is written in Python.

use std::path::Path;

use crate::gpu::names;
use crate::model::Location;
use crate::read::python;
use crate::util::files;

/// Adds the line to the file that the kernel was compiled from, if that has one such `def`.
pub fn locate(root: &Path, name: &str, file: Location) -> Location {
    let text = files::read_text(&root.join(&file.path), python::MAX_FILE_SIZE);
    let text = text.ok().flatten().unwrap_or_default();
    let line = match python::lines(&text, &names::template(name))[..] {
        [only] => Some(only),
        _ => None,
    };
    Location { line, ..file }
}
