//! What the cache of a run-time compiler cannot tell, when it is an input.

use std::collections::{BTreeMap, HashSet};

use super::join::Binary;
use crate::gpu::names;
use crate::model::{Code, Diagnostic};
use crate::util::words::listed;

pub fn of_triton(entries: &[&Binary]) -> Option<Diagnostic> {
    let remedy = "Let regguard run the program, as in `regguard check -- python compile_kernels.py`, \
                  and give no cache.";
    doubt("Triton", "constexprs", entries, remedy)
}

pub fn of_cupy(files: &[Binary]) -> Option<Diagnostic> {
    let is_entry = |file: &&Binary| file.named && file.contents.is_from_cupy;
    let entries = Vec::from_iter(files.iter().filter(is_entry));
    let remedy =
        "Fill an empty CUPY_CACHE_DIR for each check, and give each variant a name of its own.";
    doubt("CuPy", "source and options", &entries, remedy)
}

/// Says that a cache's entries may be stale or alike. `compare/coverage` decides if that matters.
fn doubt(owner: &str, unrecorded: &str, entries: &[&Binary], remedy: &str) -> Option<Diagnostic> {
    entries.first()?;
    let mut versions: BTreeMap<_, HashSet<u128>> = BTreeMap::new();
    for cubin in entries.iter().flat_map(|file| file.cubins()) {
        for symbol in cubin.kernels.iter().filter_map(|row| row.symbol.as_ref()) {
            let key = (symbol, &cubin.arch);
            versions.entry(key).or_default().insert(cubin.hash);
        }
    }
    versions.retain(|_, hashes| hashes.len() > 1);
    let several = listed(versions.keys().map(|(symbol, _)| names::stable(symbol)));
    let namesakes = several.map_or(String::new(), |several| {
        format!(" So the several entries of {several} cannot be told apart, and a change in one could pass as another's.")
    });
    Some(Code::AmbiguousCache.says_mildly(format!(
        "{owner}'s cache does not say which entries are of today's code, nor what {unrecorded} each \
         has.{namesakes} {remedy}"
    )))
}
