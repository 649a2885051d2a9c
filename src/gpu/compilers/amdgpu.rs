//! clang for AMD's GPUs: HIP, also behind hipcc, and OpenMP offload. It needs no flags, since its
//! output holds every figure.

use super::{Family, FamilyInfo};

pub(super) const AMDGPU: FamilyInfo = FamilyInfo {
    name: "clang",
    mode_of: Some((Family::Clang, is_for_amd_alone)),
    // hipcc adds the linker's flags to every command.
    device_only: &[
        "-c",
        "--cuda-device-only",
        "-Qunused-arguments",
        "-x",
        "hip",
    ],
    ..FamilyInfo::USUAL
};

const TARGET_OPTIONS: [&str; 5] = [
    "--offload-arch",
    "--cuda-gpu-arch",
    "--amdgpu-target",
    "-fopenmp-targets",
    "--offload-targets",
];

fn is_for_amd_alone(words: &[String]) -> bool {
    let targets = words.iter().filter_map(|word| word.split_once('='));
    let targets = targets.filter(|(option, _)| TARGET_OPTIONS.contains(option));
    let has_target = |starts: [&str; 2]| {
        let mut all = targets.clone().flat_map(|(_, list)| list.split(','));
        all.any(|target| starts.iter().any(|start| target.starts_with(start)))
    };
    let is_hip = words.windows(2).any(|pair| pair == ["-x", "hip"])
        || words
            .iter()
            .any(|word| word == "-xhip" || word.ends_with(".hip"));
    (is_hip || has_target(["gfx", "amdg"])) && !has_target(["sm_", "nvptx"])
}
