//! NVIDIA's HPC compilers, which were PGI's until 20.4. Their versions are years.

use super::FamilyInfo;
use crate::model::Compiler;

pub(super) const NVHPC: FamilyInfo = FamilyInfo {
    name: "nvhpc",
    has_version: |version| {
        Compiler::new("", version).release() >= vec![20, 5] || version.is_empty()
    },
    programs: &["nvfortran", "nvc", "nvc++"],
    verbose: &["-gpu=ptxinfo"],
    cap: &["-gpu=maxregcount:"],
    banners: &[
        r"identification +is +(?:NVHPC|PGI) +([0-9]{2}\.[0-9]{1,2})",
        r"(?:^|[ \n])(?:(?:nv|pg)(?:fortran|f9[05]|c\+\+)|nvc|pgcc)(?: \(aka [a-z0-9+]+\))? +([0-9]{2}\.[0-9]{1,2})[-. ][0-9]",
    ],
    device_flags: &[
        "-cuda",
        "-acc",
        "-mp=gpu",
        "-stdpar",
        "-target=gpu",
        "-gpu=",
        "-Mcuda",
        "-ta=",
    ],
    ..FamilyInfo::USUAL
};

pub(super) const PGI: FamilyInfo = FamilyInfo {
    has_version: |_| true,
    programs: &["pgfortran", "pgf90", "pgf95", "pgcc", "pgc++"],
    verbose: &["-Mcuda=ptxinfo"],
    cap: &["-Mcuda=maxregcount:"],
    banners: &[],
    ..NVHPC
};
