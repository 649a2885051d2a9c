//! Gives CUDA Fortran's kernels the block sizes that the source states, where host code shows none.

use std::path::Path;
use std::sync::Arc;

use crate::gpu::file_type::FileType;
use crate::gpu::names;
use crate::model::{BlockOrigin, Extent, Function, Launch, Launches};
use crate::read::fortran::Stated;
use crate::util::files;

/// The lists that it gives are never complete, so they excuse nothing.
pub fn add_launches(root: &Path, kernels: &mut [Function]) {
    let is_wanted = |row: &Function| {
        row.launches
            .as_ref()
            .is_none_or(|own| own.known().is_empty())
            && row
                .symbol
                .as_deref()
                .is_some_and(|symbol| !symbol.starts_with("_Z"))
    };
    if !kernels.iter().any(is_wanted) {
        return;
    }
    let mut stated = Stated::default();
    for path in files::unignored(root) {
        if let Some(kind) = FileType::of(&path).filter(|kind| kind.is_fortran()) {
            stated.add(
                &String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()),
                kind == FileType::FixedFortran,
            );
        }
    }
    let sizes = stated.sizes();
    for row in kernels.iter_mut().filter(|row| is_wanted(row)) {
        let routine = names::origin(&row.name, None).routine;
        if let Some(threads) = sizes.get(&routine.trim_end_matches('_').to_ascii_lowercase()) {
            let known = threads
                .iter()
                .map(|&threads| Launch::new(threads, None, BlockOrigin::Source));
            row.launches = Some(Arc::new(Launches::new(known.collect(), Extent::Some)));
        }
    }
}
