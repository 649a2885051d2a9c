//! Parts of names that change though the kernel does not.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;
use super::syntax::split_counted;

/// A pattern, and what it becomes. They apply to names, so that an older baseline's can be corrected too.
const CORRECTIONS: [(&str, &str); 7] = [
    // Kokkos chooses its launcher by the size of the functor.
    (
        r"^(Kokkos::Impl::cuda_parallel_launch)_(?:local|constant|global)_memory",
        "$1",
    ),
    // Warp adds a hash of the module.
    (r"_[0-9a-f]{8}(_cuda_kernel_(?:for|back)ward)$", "$1"),
    // Numba counts its compiles, and spells out its flags.
    (r"\[abi:v[0-9]+\](?:\[abi:[^\]]*\])?", ""),
    // flang: a procedure in a module, and one outside any.
    (r"^_QM([a-z0-9_]+)P([a-z0-9_]+)", "$1::$2"),
    (r"^_Q[PQ]([a-z][a-z0-9_]*)", "$1"),
    // gfortran: a routine with an ENTRY, which it numbers, and a submodule's own procedure.
    (r"^master\$[0-9]+\$", ""),
    (r"^([a-z0-9_]+)\$[a-z][a-z0-9_]*::([a-z])", "$1::$2"),
];

/// A cheap test that lets most names skip the regexes.
fn may_need_any(name: &str) -> bool {
    name.starts_with(['_', 'K'])
        || name.ends_with("ward")
        || name.contains("[abi:v")
        || name.contains('$')
}

pub fn corrected(name: &str) -> Cow<'_, str> {
    static PATTERNS: LazyLock<[Regex; CORRECTIONS.len()]> =
        LazyLock::new(|| CORRECTIONS.map(|(text, _)| pattern(text)));
    if !may_need_any(name) {
        return name.into();
    }
    let mut all = PATTERNS.iter().zip(CORRECTIONS);
    match all.find(|(pattern, _)| pattern.is_match(name)) {
        Some((pattern, (_, replacement))) => pattern.replace_all(name, replacement),
        None => without_path(name).unwrap_or(name).into(),
    }
}

/// NVHPC's C compiler puts the source's path before a routine: `_8layers_c_damp::{region#1}`.
fn without_path(name: &str) -> Option<&str> {
    let counted = name
        .strip_prefix('_')
        .filter(|_| name.contains(super::region::MARK))?;
    split_counted(counted)?.1.strip_prefix('_')
}
