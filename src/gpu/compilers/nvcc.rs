//! NVIDIA's nvcc.

use super::FamilyInfo;

pub(super) const NVCC: FamilyInfo = FamilyInfo {
    name: "nvcc",
    programs: &["nvcc"],
    verbose: &["-Xptxas", "-v", "-Xnvlink", "-v"],
    carrier: Some(("NVCC_APPEND_FLAGS", "-Xptxas")),
    cap: &["-maxrregcount="],
    line_table: Some("-lineinfo"),
    banners: &[
        r"tools, +release +[0-9.]+, +V([0-9][0-9.]{0,19})",
        r"CUDA +compiler +identification +is +NVIDIA +([0-9][0-9.]{0,19})",
    ],
    device_only: &["-fatbin"],
    ..FamilyInfo::USUAL
};
