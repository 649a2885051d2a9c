//! clang, for CUDA and for OpenMP offload.

use super::FamilyInfo;

pub(super) const CLANG: FamilyInfo = FamilyInfo {
    name: "clang",
    programs: &["clang", "clang++", "amdclang", "amdclang++"],
    verbose: &["-Xcuda-ptxas", "-v"],
    carrier: Some(("CCC_OVERRIDE_OPTIONS", "--config")),
    cap: &["-Xcuda-ptxas", "--maxrregcount="],
    line_table: Some("-gline-tables-only"),
    banners: &[r"CUDA +compiler +identification +is +Clang +([0-9][0-9.]{0,19})"],
    host_banner: Some(r"clang version +([0-9][0-9.]{0,19})"),
    device_flags: &[
        "-xcuda",
        "--cuda-gpu-arch",
        "--offload-arch=sm_",
        "-fopenmp-targets=nvptx",
        "--target=nvptx",
    ],
    ..FamilyInfo::USUAL
};
