//! Which programs and libraries are the project's, where their compiler prints no report to go by.

use std::collections::HashSet;
use std::path::Path;

use super::{Binaries, find, problems};
use crate::measure::join::Binary;
use crate::measure::log::Log;

fn is_fresh_link(file: &Binary) -> bool {
    let cubins = &file.contents.cubins;
    file.fresh && file.contents.kind.is_bundle() && cubins.iter().any(|cubin| cubin.is_unreported)
}

/// Marks those that the build linked from the sources below `root`. One that is stripped names
/// none, and is taken where objects wait for a link.
pub fn claim(files: &mut [Binary], root: &Path) {
    let is_open = |file: &Binary| is_fresh_link(file) && !file.named && !file.compiled;
    if !files.iter().any(is_open) {
        return;
    }
    let has_ir = files
        .iter()
        .any(|file| file.compiled && !file.contents.lto_only.is_empty());
    let names = find::sources(root).filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
    let names: HashSet<String> = names.collect();
    for file in files.iter_mut().filter(|file| is_open(file)) {
        let sources = &file.contents.sources;
        let is_own = sources.iter().any(|source| names.contains(source)) || has_ir;
        file.claimed = is_own && !problems::is_copy(file);
    }
}

impl Binaries {
    /// Whether the build linked a source whose own output cannot be read, and keeps what it linked.
    /// With `-flto` the output is IR, and a program does not name its sources.
    pub fn claim_link_of(&mut self, source: &Path, is_ir: bool, log: &Log) -> bool {
        self.add_written(log);
        let has_it = |file: &&mut Binary| {
            is_fresh_link(file)
                && (is_ir
                    || file
                        .contents
                        .sources
                        .iter()
                        .any(|name| source.ends_with(name)))
        };
        let links = self.files.iter_mut().filter(has_it);
        links.map(|file| file.claimed = true).count() > 0
    }
}
