//! Kernels that belong to CUB and Thrust, and those libraries' versions.

use std::sync::LazyLock;

use regex::Regex;

use super::syntax;

const LIBRARIES: [&str; 2] = ["cub", "thrust"];

/// Whether the kernel is a library's own, though it may run the user's functor.
pub fn is_library(name: &str) -> bool {
    // Projects may wrap these namespaces in one of their own.
    let wrapped = |path: &str| {
        path.rsplit("::")
            .skip(1)
            .any(|part| LIBRARIES.contains(&part))
    };
    LIBRARIES.iter().any(|library| name.contains(library)) && wrapped(&syntax::template(name))
}

/// The library versions in a symbol, mangled or not.
pub fn versions(symbol: &str) -> impl Iterator<Item = (&str, u32)> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(cub|thrust)(?:[0-9]+|::)(?:CUB|THRUST|_V)_([0-9]{6,7})")
            .expect("a valid pattern")
    });
    let may_have_one = symbol.contains("cub") || symbol.contains("thrust");
    let all = may_have_one.then(|| VERSION.captures_iter(symbol));
    all.into_iter().flatten().filter_map(|found| {
        let (_, [library, version]) = found.extract();
        Some((library, version.parse().ok()?))
    })
}
