//! What a repository shows of the other compilers that build its sources.

use std::path::Path;
use std::sync::OnceLock;

use regex::bytes::RegexSet;

use crate::fix::JudgedRun;
use crate::gpu;
use crate::gpu::compilers::Family;
use crate::gpu::file_type::FileType;
use crate::model::{Compiler, Measurement};

/// Signs of, in order: a C++ compiler other than a recent nvcc, HIP, a one-argument `__launch_bounds__` macro, and
/// CUDA.
const SIGNS: [&str; 4] = [
    r"(?-u)(define\s+|-D)__global__|-x\s*c\+\+|__CUDACC|__NVCC__|__CUDA__|\bCUDA(RT)?_VERSION\b",
    r"(?-u)__HIP|\bhip(cc|ify)|hip_runtime",
    r"(?-u)(define\s+|-D.?)__launch_bounds__\\?\(\s*\w+\s*\\?\)",
    r"(?-u)__CUDACC|__NVCC__|__HIP_PLATFORM_NV|cuda_runtime|\bnvcc\b|\.cu\b",
];
const BUILD_FILES: &str = "Makefile makefile CMakeLists.txt meson.build setup.py .mk .cmake .sh";
/// Larger files are data.
const MAX_FILE_SIZE: u64 = 4 << 20;

pub struct Portability<'a> {
    run: JudgedRun<'a>,
    /// Searched for once, and only if an edit asks.
    signs: OnceLock<[bool; SIGNS.len()]>,
}

impl<'a> Portability<'a> {
    pub fn new(run: JudgedRun<'a>) -> Self {
        Self {
            run,
            signs: OnceLock::new(),
        }
    }

    /// Whether a compiler without `__maxnreg__` may build the sources too.
    pub fn may_lack_maxnreg(&self) -> bool {
        let mut compilers = self
            .measurements()
            .flat_map(|one| one.toolchain.compilers());
        !compilers.all(knows_maxnreg) || self.signs()[0] || self.has_hip()
    }

    /// Whether the sources may be built for NVIDIA's GPUs.
    pub fn has_cuda(&self) -> bool {
        let mut rows = self.measurements().flat_map(|one| &one.kernels);
        rows.any(|row| row.arch.as_deref().is_none_or(gpu::is_ptxas_arch)) || self.signs()[3]
    }

    fn measurements(&self) -> impl Iterator<Item = &Measurement> {
        let own = self.run.baseline.into_iter().chain([self.run.measurement]);
        self.run.other_baselines().chain(own)
    }

    /// Whether a compiler that lacks CUDA's keywords may read this file in a way that no `#include` shows.
    pub fn may_lack_keywords(&self, path: &str) -> bool {
        !path.ends_with(".cu") && !path.ends_with(".cuh") || self.signs()[0]
    }

    pub fn has_hip(&self) -> bool {
        self.signs()[1]
    }

    /// Whether the project defines a `__launch_bounds__` that takes no minimum blocks.
    pub fn has_short_launch_bounds(&self) -> bool {
        self.signs()[2]
    }

    fn signs(&self) -> &[bool; SIGNS.len()] {
        self.signs.get_or_init(|| {
            let patterns = RegexSet::new(SIGNS).expect("valid patterns");
            let walk = ignore::WalkBuilder::new(self.run.root)
                .parents(false)
                .require_git(false)
                .max_filesize(Some(MAX_FILE_SIZE))
                .build();
            let files = walk
                .flatten()
                .filter(|entry| entry.path().is_file() && may_tell(entry.path()));
            let command = self.run.command.join(" ".as_ref()).into_encoded_bytes();
            let texts = files.filter_map(|entry| std::fs::read(entry.path()).ok());
            let mut signs = [false; SIGNS.len()];
            for sign in texts
                .chain([command])
                .flat_map(|text| patterns.matches(&text))
            {
                signs[sign] = true;
            }
            signs
        })
    }
}

pub fn knows_maxnreg(compiler: &Compiler) -> bool {
    Family::of(compiler) == Some(Family::Nvcc) && compiler.release() >= vec![12, 4]
}

/// Whether to search this file for signs. `CMakeFiles` is skipped: CMake's probes there mention every compiler.
fn may_tell(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_build_file = BUILD_FILES.split(' ').any(|end| name.ends_with(end));
    (is_build_file || FileType::of(path).is_some_and(FileType::is_cpp))
        && path.iter().all(|part| part != "CMakeFiles")
}
