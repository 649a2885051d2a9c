//! Follows the build's links of OpenMP and OpenACC code to what they wrote.

use std::collections::{BTreeSet, HashSet};

use super::{Binaries, Output};
use crate::build::OffloadLink;
use crate::gpu::file_type;
use crate::model::{Code, Diagnostic};
use crate::read::binary::Container;
use crate::util::words::listed;

fn is_probe(link: &OffloadLink) -> bool {
    let is_gone = !link.sources.is_empty() && link.sources.iter().all(|source| !source.exists());
    file_type::is_probe(&link.output) || (is_gone && !link.output.is_file())
}

impl Binaries {
    /// Adds each link's output, wherever that is, and reports those that are gone or overwritten.
    pub fn add_links(&mut self, links: &BTreeSet<OffloadLink>) {
        let (mut outputs, mut lost) = (HashSet::new(), Vec::new());
        for link in links.iter().filter(|link| !is_probe(link)) {
            let is_written = matches!(
                self.add_output(&link.output),
                Output::MachineCode | Output::Other
            );
            if !is_written || !outputs.insert(&link.output) {
                lost.push(link.output.display().to_string());
            }
        }
        // A program that no link was seen to write may be one that was moved.
        let claimed: HashSet<usize> = outputs
            .iter()
            .filter_map(|path| self.place_of(path))
            .collect();
        let moved = self.files.iter().enumerate().filter(|(place, file)| {
            let contents = &file.contents;
            let has_regions = !contents.regions.is_empty()
                || contents.cubins.iter().any(|cubin| cubin.is_offloaded);
            file.fresh
                && contents.kind == Container::Program
                && has_regions
                && !claimed.contains(place)
        });
        if lost.len() > moved.count() {
            self.diagnostics.extend(listed(lost).map(gone));
        }
    }
}

fn gone(outputs: String) -> Diagnostic {
    Code::UnmeasuredCompile.says(format!(
        "The link of {outputs} made OpenACC or OpenMP code for a GPU, and left no output to read. If it did not \
         fail, keep that file, or give it as an input from where it was moved to."
    ))
}
