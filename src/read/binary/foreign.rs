//! The kinds of GPU code that cannot be measured, and must not be taken for none.

pub const GCC_FOR_AMD: &str = "GCC's code for AMD's GPUs";
pub const LLVM: &str = "an LLVM offload image of an unknown kind (.llvm.offloading)";
pub const BUNDLE: &str =
    "a clang offload bundle with no code for a known GPU, such as one of SPIR-V";
