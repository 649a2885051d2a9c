//! What `--cuda` asks for: a release, and libraries to go with it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

use super::Version;
use crate::util::words;

/// The extras of NVIDIA's `cuda-toolkit` package that a build may need, each with the start of its headers' names.
const LIBRARIES: [(&str, &str); 12] = [
    ("cublas", "cublas"),
    ("cufft", "cufft"),
    ("cupti", "cupti"),
    ("curand", "curand"),
    ("cusolver", "cusolver"),
    ("cusparse", "cusparse"),
    ("npp", "npp"),
    ("nvjpeg", "nvjpeg"),
    ("nvml", "nvml.h"),
    ("nvrtc", "nvrtc"),
    ("nvtx", "nvtx3/"),
    ("profiler", "cuda_profiler_api"),
];

/// `13.0`, or `13.0+cublas+curand`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CudaRequest {
    pub version: Version,
    pub libraries: BTreeSet<&'static str>,
}

impl CudaRequest {
    /// Adds the libraries whose headers this source includes.
    pub fn add_included(&mut self, source: &str) {
        let headers = source.lines().filter_map(|line| {
            let rest = line
                .trim_start()
                .strip_prefix('#')?
                .trim_start()
                .strip_prefix("include")?;
            rest.trim_start().strip_prefix(['<', '"'])
        });
        for header in headers {
            let included = LIBRARIES
                .iter()
                .filter(|(_, start)| header.starts_with(start));
            self.libraries.extend(included.map(|(library, _)| library));
        }
    }
}

impl FromStr for CudaRequest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.split('+');
        let version = parts.next().unwrap_or_default().parse()?;
        let known = LIBRARIES.map(|(library, _)| library);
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
