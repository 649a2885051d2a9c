//! clang for AMD's GPUs: HIP, also behind hipcc, and OpenMP offload. It needs no flags, since its
//! output holds every figure.

use super::{Family, FamilyInfo};
use crate::gpu::product::Product;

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

const TARGET_OPTIONS: &str =
    "--offload-arch --cuda-gpu-arch --amdgpu-target -fopenmp-targets --offload-targets";

fn is_for_amd_alone(words: &[String]) -> bool {
    let product = Product(words);
    let lists = product.values(TARGET_OPTIONS);
    let has_target = |starts: [&str; 2]| {
        let mut all = lists.iter().flat_map(|list| list.split(','));
        all.any(|target| starts.iter().any(|start| target.starts_with(start)))
    };
    let is_hip = product.values("-x").contains(&"hip")
        || product.has("-xhip")
        || words.iter().any(|word| word.ends_with(".hip"));
    (is_hip || has_target(["gfx", "amdg"])) && !has_target(["sm_", "nvptx"])
}
