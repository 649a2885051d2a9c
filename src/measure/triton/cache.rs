//! Triton's cache: a folder for each compile, with `NAME.json` and `NAME.source` beside the binary.
//!
//! It has no constexprs, so its kernels go by their symbols.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::Recorded;
use super::metadata::Metadata;
use crate::measure::join::Binary;
use crate::model::Text;
use crate::read::binary::{Container, Contents};

const MAX_READ: u64 = 1 << 20;

/// Gives the entries among these files their launches, and empties those that the run's records
/// stand for: the same code, or what it was before an edit. Returns the other entries that are inputs.
pub fn read<'a>(files: &'a mut [Binary], recorded: &Recorded) -> Vec<&'a Binary> {
    let symbols = recorded.symbols();
    let mut entries = Vec::new();
    for file in files {
        let is_bare = file.contents.kind == Container::Cubin;
        let Some(path) = file.path.as_deref().filter(|_| is_bare) else {
            continue;
        };
        let Some(metadata) = metadata(path) else {
            continue;
        };
        if symbols.contains(&*metadata.name) {
            file.contents = Contents::default();
            continue;
        }
        let source = source(path);
        for cubin in &mut file.contents.cubins {
            for kernel in &mut Arc::make_mut(cubin).kernels {
                metadata.apply(kernel, "");
                kernel.source.clone_from(&source);
            }
        }
        entries.extend(file.named.then_some(&*file));
    }
    entries
}

fn beside(binary: &Path, extension: &str) -> Option<impl BufRead> {
    let path = Some(binary.with_extension(extension)).filter(|path| path.is_file())?;
    Some(BufReader::new(
        std::fs::File::open(path).ok()?.take(MAX_READ),
    ))
}

fn metadata(binary: &Path) -> Option<Metadata> {
    serde_json::from_reader(beside(binary, "json")?).ok()
}

/// The file that first compiled it, from `#loc = loc("/src/ops.py":28:1)`.
fn source(binary: &Path) -> Option<Text> {
    let line = beside(binary, "source")?.lines().next()?.ok()?;
    Some(
        line.strip_prefix("#loc = loc(\"")?
            .split_once('"')?
            .0
            .into(),
    )
}
