//! What belongs to CUB, Thrust and LLVM's OpenMP runtime, and the versions of the first two.

use std::sync::LazyLock;

use regex::{Regex, regex};

use super::{pattern, syntax};
use crate::model::Function;

const LIBRARIES: [&str; 2] = ["cub", "thrust"];

static VERSION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(cub|thrust)(?:[0-9]+|::)(?:CUB|THRUST|_V)_([0-9]{6,7})"));

/// Whether the kernel is a library's own, though it may run the user's functor. Projects may wrap
/// the libraries' namespaces in one of their own, and may also have a `rocket::thrust` of their own.
pub fn is_library(name: &str, symbol: Option<&str>) -> bool {
    if !LIBRARIES.iter().any(|library| name.contains(library)) {
        return false;
    }
    let path = syntax::template(name);
    // A template argument may have a version too, but it comes later in the symbol.
    let is_versioned = |library: &str| {
        let own = symbol.and_then(|symbol| Some(&symbol[symbol.find(library)?..]));
        own.and_then(|own| VERSION.find(own))
            .is_some_and(|found| found.start() == 0)
    };
    let inside = regex!(
        r"^cub::|::cub::(detail::|Device|\w*Kernel$)|(^|::)thrust::(cuda_cub|system|detail)::"
    );
    let mut scopes = path.rsplit("::").skip(1);
    inside.is_match(&path) || scopes.any(|scope| LIBRARIES.contains(&scope) && is_versioned(scope))
}

/// Whether a row's symbol names this version of a library.
pub fn uses_library(row: &Function, library: &str, version: u32) -> bool {
    let mut named = row.symbol.as_deref().into_iter().flat_map(versions);
    named.any(|found| found == (library, version))
}

/// The library versions in a symbol, mangled or not.
pub fn versions(symbol: &str) -> impl Iterator<Item = (&str, u32)> {
    let may_have_one = symbol.contains("cub") || symbol.contains("thrust");
    let all = may_have_one.then(|| VERSION.captures_iter(symbol));
    all.into_iter().flatten().filter_map(|found| {
        let (_, [library, version]) = found.extract();
        Some((library, version.parse().ok()?))
    })
}

/// CUB adds an empty kernel to each file that includes it, in some of its releases.
pub fn does_nothing(name: &str) -> bool {
    name.ends_with("::EmptyKernel<void>") && is_library(name, None)
}

/// Whether a device function is of the runtime that clang and flang link into OpenMP code.
pub fn is_openmp_runtime(symbol: &str) -> bool {
    const STARTS: &str = "__kmpc_ _ZN4ompx _ZNK4ompx ompx_ omp_get_ omp_set_ omp_in_ omp_is_ \
        __llvm_omp_ llvm_omp_ __assert_fail_internal _FortranA _ZN7Fortran7runtime";
    STARTS.split(' ').any(|start| symbol.starts_with(start))
}
