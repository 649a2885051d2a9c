//! What `--cuda` asks for: a release, and libraries to go with it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};
use regex::regex;

use super::{Version, conda_releases};
use itertools::Itertools;

use crate::model::{Compiler, Toolchain};
use crate::util::words;

/// A part of the toolkit that is installed only when it is named.
pub struct Library {
    /// The name of its extra in NVIDIA's `cuda-toolkit` package.
    pub name: &'static str,
    /// How its headers' names start, and those of what a build links or runs.
    files: &'static [&'static str],
    /// Its conda-forge packages, with those whose headers it includes.
    pub conda: &'static [&'static str],
}

const fn library(
    name: &'static str,
    files: &'static [&'static str],
    conda: &'static [&'static str],
) -> Library {
    Library { name, files, conda }
}

const LIBRARIES: [Library; 15] = [
    library("cublas", &["cublas"], &["libcublas-dev"]),
    library("cufft", &["cufft"], &["libcufft-dev"]),
    library("cufile", &["cufile", "cuFile"], &["libcufile-dev"]),
    library("cupti", &["cupti"], &["cuda-cupti-dev"]),
    library("curand", &["curand"], &["libcurand-dev"]),
    library(
        "cusolver",
        &["cusolver"],
        &["libcusolver-dev", "libcublas-dev", "libcusparse-dev"],
    ),
    library("cusparse", &["cusparse"], &["libcusparse-dev"]),
    library("npp", &["npp"], &["libnpp-dev"]),
    library("nvjitlink", &["nvJitLink"], &["libnvjitlink-dev"]),
    library("nvjpeg", &["nvjpeg"], &["libnvjpeg-dev"]),
    library("nvml", &["nvml", "nvidia-ml"], &["cuda-nvml-dev"]),
    library("nvrtc", &["nvrtc"], &["cuda-nvrtc-dev"]),
    library("nvtx", &["nvtx3", "nvToolsExt"], &["cuda-nvtx-dev"]),
    library(
        "profiler",
        &["cuda_profiler_api", "cudaProfiler"],
        &["cuda-profiler-api"],
    ),
    library("tileiras", &["tileiras", "cuda_tile"], &[]),
];

impl Library {
    /// The one that has this header, library or program.
    pub fn with_file(file: &str) -> Option<&'static Self> {
        LIBRARIES
            .iter()
            .find(|library| library.files.iter().any(|start| file.starts_with(start)))
    }
}

/// `13.0`, or `13.0+cublas+curand`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CudaRequest {
    pub version: Version,
    pub libraries: BTreeSet<&'static str>,
}

impl CudaRequest {
    /// A recent release, whose nvcc compiles with the newest glibc and GCC.
    pub fn current() -> Self {
        Self::of(Version::of(&[13, 4, 3]))
    }

    /// The last release that compiles for the GPUs before sm_75.
    pub fn last_of_12() -> Self {
        Self::of(Version::of(&[12, 9, 1]))
    }

    pub fn of(version: Version) -> Self {
        Self {
            version,
            libraries: BTreeSet::new(),
        }
    }

    /// The release of this nvcc, or where that is not known, its series.
    pub fn of_nvcc(nvcc: &Compiler) -> Option<Self> {
        let version: Version = nvcc.version.parse().ok()?;
        (version.major() >= 12)
            .then(|| Self::of(conda_releases::release_of(&version).unwrap_or(version.series())))
    }

    /// The release of a toolchain's one nvcc, with the libraries of `given`.
    pub fn of_toolchain(toolchain: &Toolchain, given: Option<&Self>) -> Option<Self> {
        let nvccs = toolchain.compilers().filter(|one| &*one.family == "nvcc");
        let mut request = Self::of_nvcc(nvccs.exactly_one().ok()?)?;
        request
            .libraries
            .extend(given.iter().flat_map(|given| &given.libraries));
        request.drop_unavailable();
        Some(request)
    }

    /// Leaves out what its release does not have.
    pub fn drop_unavailable(&mut self) {
        let is_absent = |library: &&Library| {
            library.conda.is_empty() && self.version.major() < super::FIRST_WHEEL
        };
        for library in LIBRARIES.iter().filter(is_absent) {
            self.libraries.remove(library.name);
        }
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &'static Library> {
        LIBRARIES
            .iter()
            .filter(|library| self.libraries.contains(library.name))
    }

    /// Adds the libraries whose headers this source includes.
    pub fn add_included(&mut self, source: &str) {
        for found in regex!(r#"(?m)^[ \t]*#[ \t]*include[ \t]*[<"](.*)"#).captures_iter(source) {
            self.libraries
                .extend(Library::with_file(&found[1]).map(|library| library.name));
        }
    }
}

impl FromStr for CudaRequest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.split('+');
        let version = parts.next().unwrap_or_default().parse()?;
        let known = LIBRARIES.map(|library| library.name);
        let library = |name: &str| {
            let found = known
                .into_iter()
                .find(|library| library.eq_ignore_ascii_case(name));
            found.with_context(|| {
                format!(
                    "unknown CUDA library `{name}`; {}",
                    words::suggestion(name, &known)
                )
            })
        };
        Ok(Self {
            version,
            libraries: parts.map(library).collect::<Result<_>>()?,
        })
    }
}

impl fmt::Display for CudaRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.version)?;
        self.libraries
            .iter()
            .try_for_each(|library| write!(f, "+{library}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_have_one_spelling() {
        let mut request: CudaRequest = "13.0+curand+cuBLAS".parse().unwrap();
        request.add_included(
            "# include <cufft.h>\n// #include <nppi.h>\n#include \"curand_kernel.h\"\n",
        );
        assert_eq!(request.to_string(), "13.0+cublas+cufft+curand");
        let error = "13.0+blas".parse::<CudaRequest>().unwrap_err().to_string();
        assert!(error.contains("did you mean `cublas`?"), "{error}");
    }
}
