//! Which of the files that a build wrote are the project's, where their compiler prints no report to go by.

use std::collections::HashSet;
use std::path::Path;

use memchr::memmem;

use super::{Binaries, find, problems};
use crate::measure::join::Binary;
use crate::read::log::Log;

/// The C runtime's source file, which every program lists.
const STARTUP: &str = "crtstuff.c";
/// What the host code of a file with kernels calls.
const REGISTERS_KERNEL: &[u8] = b"__hipRegisterFunction";

/// Objects are left out, since they count as the project's in any case.
fn is_candidate(file: &Binary) -> bool {
    let mut cubins = file.contents.cubins.iter();
    file.fresh && !file.is_object() && cubins.any(|cubin| cubin.is_unreported)
}

/// Device code alone names no source, but is named after its own: `k.hsaco`, `k-hip-amdgcn-amd-amdhsa.hipfb`.
fn is_named_after(file: &Binary, source: &Path) -> bool {
    let text =
        |name: Option<&std::ffi::OsStr>| name.unwrap_or_default().to_string_lossy().into_owned();
    let (own, stem) = (
        text(Path::new(&file.label).file_name()),
        text(source.file_stem()),
    );
    let rest = own
        .strip_prefix(&stem)
        .filter(|_| !file.contents.kind.is_bundle());
    rest.is_some_and(|rest| rest.starts_with('.') || rest.starts_with("-hip-"))
}

/// Claims the files that share code with the project's objects, or are mostly built from the sources below `root`.
pub fn claim(files: &mut [Binary], root: &Path) {
    let is_open =
        |file: &Binary| is_candidate(file) && !(file.named || file.compiled || file.claimed);
    if !files.iter().any(is_open) {
        return;
    }
    let compiled = || {
        files
            .iter()
            .filter(|file| file.compiled)
            .map(|file| &file.contents)
    };
    let has_ir = compiled().any(|own| !own.lto_only.is_empty());
    let modules: HashSet<String> = compiled().flat_map(|own| own.modules.clone()).collect();
    let hashes: HashSet<u128> = compiled()
        .flat_map(|own| &own.cubins)
        .map(|cubin| cubin.hash)
        .collect();
    let sources = Vec::from_iter(find::sources(root));
    let names: HashSet<&str> = sources
        .iter()
        .filter_map(|path| path.file_name()?.to_str())
        .collect();
    for file in files.iter_mut().filter(|file| is_open(file)) {
        let own = &file.contents;
        let (known, other): (Vec<_>, Vec<_>) = own
            .sources
            .iter()
            .filter(|name| *name != STARTUP)
            .partition(|name| names.contains(&***name));
        let is_own = own.cubins.iter().any(|cubin| hashes.contains(&cubin.hash))
            || own.modules.iter().any(|module| modules.contains(module))
            || known.len() > other.len()
            || sources.iter().any(|source| is_named_after(file, source))
            // An older compiler's link, once stripped, names nothing.
            || has_ir && own.modules.is_empty();
        file.claimed = is_own && !problems::is_copy(file);
    }
}

impl Binaries {
    /// Whether a source whose output is gone is in another file, by its name. That file is then measured.
    pub fn claim_source(&mut self, source: &Path, log: &Log) -> bool {
        self.claim_where(log, |file| {
            file.contents
                .sources
                .iter()
                .any(|name| source.ends_with(name))
                || is_named_after(file, source)
        })
    }

    /// The same for an output that is LLVM's IR, as with `-flto`. Its symbols are plain text in it.
    pub fn claim_ir(&mut self, output: &Path, log: &Log) -> bool {
        let Ok(ir) = std::fs::read(output) else {
            return false;
        };
        let has = |symbol: &[u8]| memmem::find(&ir, symbol).is_some();
        let has_no_kernels = ir.starts_with(b"BC") && !has(REGISTERS_KERNEL) && !has(b"amdgcn");
        has_no_kernels
            || self.claim_where(log, |file| {
                file.contents
                    .modules
                    .iter()
                    .any(|module| has(module.as_bytes()))
            })
    }

    fn claim_where(&mut self, log: &Log, has_it: impl Fn(&Binary) -> bool) -> bool {
        self.add_written(log);
        let holders = self
            .files
            .iter_mut()
            .filter(|file| is_candidate(file) && has_it(file));
        holders.map(|file| file.claimed = true).count() > 0
    }
}
