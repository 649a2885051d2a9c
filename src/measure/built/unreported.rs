//! Which of the files that a build wrote are the project's, where their compiler prints no report to go by.

use std::collections::HashSet;
use std::path::Path;

use super::{Binaries, find, problems};
use crate::measure::join::Binary;
use crate::measure::log::Log;

/// An object is the project's anyway.
fn is_candidate(file: &Binary) -> bool {
    let mut cubins = file.contents.cubins.iter();
    file.fresh && !file.is_object() && cubins.any(|cubin| cubin.is_unreported)
}

fn stem(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    let name = name.split_once("-hip-").map_or(name, |(name, _)| name);
    name.split_once('.').map_or(name, |(stem, _)| stem)
}

/// Those of the sources that it may be made from. Device code alone names none, but is named after its own.
fn stems(file: &Binary) -> impl Iterator<Item = &str> {
    let own = (!file.contents.kind.is_bundle()).then_some(&file.label);
    file.contents
        .sources
        .iter()
        .chain(own)
        .map(|name| stem(name))
}

/// Marks those that were made from the sources below `root`. A stripped program names none, so where
/// objects wait for a link, any file may be that.
pub fn claim(files: &mut [Binary], root: &Path) {
    let is_open =
        |file: &Binary| is_candidate(file) && !(file.named || file.compiled || file.claimed);
    if !files.iter().any(is_open) {
        return;
    }
    let has_ir = files
        .iter()
        .any(|file| file.compiled && !file.contents.lto_only.is_empty());
    let own = find::sources(root).map(|path| stem(&path.to_string_lossy()).to_owned());
    let own: HashSet<String> = own.collect();
    for file in files.iter_mut().filter(|file| is_open(file)) {
        let is_own = stems(file).any(|stem| own.contains(stem))
            || has_ir && file.contents.sources.is_empty();
        file.claimed = is_own && !problems::is_copy(file);
    }
}

impl Binaries {
    /// Whether another file holds the code of a source whose own output cannot be read. That file is
    /// then measured. With `-flto` the output is IR, and a program may not name its sources.
    pub fn claim_code_of(&mut self, source: &Path, is_ir: bool, log: &Log) -> bool {
        self.add_written(log);
        let source = source.to_string_lossy();
        let has_it = |file: &&mut Binary| {
            is_candidate(file) && (is_ir || stems(file).any(|own| own == stem(&source)))
        };
        let holders = self.files.iter_mut().filter(has_it);
        holders.map(|file| file.claimed = true).count() > 0
    }
}
