//! clang, for CUDA and for OpenMP offload.

use super::Row;

pub(super) const CLANG: Row = Row {
    name: "clang",
    programs: &["clang", "clang++"],
    verbose: &["-Xcuda-ptxas", "-v"],
    carrier: Some(("CCC_OVERRIDE_OPTIONS", "--config")),
    cap: &["-Xcuda-ptxas", "--maxrregcount="],
    banners: &[r"CUDA +compiler +identification +is +Clang +([0-9][0-9.]{2,19})"],
    host_banner: Some(r"clang version +([0-9][0-9.]{2,19})"),
    device_flags: &[
        "-xcuda",
        "--cuda-gpu-arch",
        "--offload-arch=sm_",
        "-fopenmp-targets=nvptx",
        "--target=nvptx",
    ],
    ..Row::USUAL
};
