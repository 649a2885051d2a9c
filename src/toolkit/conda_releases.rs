//! The releases of CUDA 12 that conda-forge has.

use super::Version;

/// Each with its nvcc, by which the packages are numbered.
const RELEASES: [([u32; 3], u32); 16] = [
    ([12, 0, 0], 76),
    ([12, 1, 1], 105),
    ([12, 2, 2], 140),
    ([12, 3, 2], 107),
    ([12, 4, 0], 99),
    ([12, 4, 1], 131),
    ([12, 5, 0], 40),
    ([12, 5, 1], 82),
    ([12, 6, 0], 20),
    ([12, 6, 1], 68),
    ([12, 6, 2], 77),
    ([12, 6, 3], 85),
    ([12, 8, 0], 61),
    ([12, 8, 1], 93),
    ([12, 9, 0], 41),
    ([12, 9, 1], 86),
];

/// Oldest first, each with its nvcc's version.
pub fn with_compilers() -> impl DoubleEndedIterator<Item = (Version, Version)> {
    RELEASES.iter().map(|(release @ [major, minor, _], build)| {
        (Version::of(release), Version::of(&[*major, *minor, *build]))
    })
}

pub fn releases() -> impl DoubleEndedIterator<Item = Version> {
    with_compilers().map(|(release, _)| release)
}

/// The release of this nvcc, such as 12.4.1 for 12.4.131.
pub fn release_of(nvcc: &Version) -> Option<Version> {
    with_compilers()
        .find(|(_, own)| own == nvcc)
        .map(|(release, _)| release)
}
