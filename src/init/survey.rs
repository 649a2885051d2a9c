//! What kind of GPU code a repository has, and which toolkit it names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{RegexSet, regex};

use crate::gpu::file_type::FileType;
use crate::toolkit::{self, CudaRequest, Version};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuCode {
    Cuda,
    CudaFortran,
    /// OpenACC, or OpenMP's `target`.
    Directives,
}

const SIGNS: [(GpuCode, &str); 3] = [
    (
        GpuCode::Cuda,
        r"__global__|<<<.*>>>|KOKKOS_(?:LAMBDA|INLINE_FUNCTION)|AMREX_GPU_DEVICE|RAJA_(?:HOST_)?DEVICE",
    ),
    (
        GpuCode::CudaFortran,
        r"(?im)^\s*(?:use +cudafor|attributes *\( *global|!\$cuf )",
    ),
    (
        GpuCode::Directives,
        r"(?im)^(?:\s*# *pragma +|\s*!\$|c\$)(?:acc +(?:parallel|kernels|serial)|omp +target)",
    ),
];

/// Where a project's own CI and images are described.
const CI_FILES: [&str; 9] = [
    "dockerfile",
    "containerfile",
    ".github/workflows/",
    ".gitlab",
    ".jenkins",
    "jenkinsfile",
    ".circleci/",
    ".buildkite/",
    "azure-pipelines",
];

pub struct Survey<'a> {
    /// The files with GPU code.
    pub sources: BTreeMap<GpuCode, Vec<&'a PathBuf>>,
    /// The libraries that any source includes.
    pub libraries: CudaRequest,
    /// The release that its CI names most often, with a file that does.
    pub toolkit: Option<(Version, &'a PathBuf)>,
    submodules: Vec<PathBuf>,
}

impl<'a> Survey<'a> {
    /// `files` are relative to the root, and `read` gives the text of one.
    pub fn of(files: &'a [PathBuf], read: &impl Fn(&Path) -> String) -> Self {
        static PATTERNS: LazyLock<RegexSet> =
            LazyLock::new(|| RegexSet::new(SIGNS.map(|(_, sign)| sign)).expect("valid patterns"));
        let modules = read(Path::new(".gitmodules"));
        let paths = regex!(r"(?m)^\s*path[ \t]*=(.*)").captures_iter(&modules);
        let mut survey = Self {
            sources: BTreeMap::new(),
            libraries: CudaRequest::current(),
            toolkit: None,
            submodules: paths.map(|found| found[1].trim().into()).collect(),
        };
        survey.toolkit = named_toolkit(files.iter().filter(|file| survey.is_own(file)), read);
        for file in files {
            let Some(kind) = FileType::of(file).filter(|kind| kind.is_code()) else {
                continue;
            };
            let text = read(file);
            survey.libraries.add_included(&text);
            let by_name = match kind {
                FileType::Cuda => Some(GpuCode::Cuda),
                FileType::CudaFortran => Some(GpuCode::CudaFortran),
                _ => None,
            };
            let by_text = PATTERNS.matches(&text).into_iter().map(|at| SIGNS[at].0);
            if let Some(code) = by_name.into_iter().chain(by_text).next() {
                survey.sources.entry(code).or_default().push(file);
            }
        }
        survey
    }

    /// A submodule's CI and its other builds are another project's.
    pub fn is_own(&self, file: &Path) -> bool {
        !self
            .submodules
            .iter()
            .any(|module| file.starts_with(module))
    }
}

pub fn is_of_ci(path: &str) -> bool {
    let path = path.to_lowercase().replace('\\', "/");
    CI_FILES.iter().any(|sign| path.contains(sign)) && !path.contains("regguard")
}

fn named_toolkit<'a>(
    files: impl Iterator<Item = &'a PathBuf>,
    read: &impl Fn(&Path) -> String,
) -> Option<(Version, &'a PathBuf)> {
    let release = regex!(
        r#"(?im)^[^#\n]*?(?:nvidia/cuda:|\bcuda(?:[_-]?(?:version|ver|toolkit))?["']?(?:-| *[:=]+ *\[?["']?))(1[2-9][.-][0-9](?:\.[0-9])?)\b"#
    );

    let mut counts: BTreeMap<Version, (usize, &PathBuf)> = BTreeMap::new();
    for file in files.filter(|file| is_of_ci(&file.to_string_lossy())) {
        let text = read(file);
        let named = release
            .captures_iter(&text)
            .filter_map(|found| toolkit::exact(&found[1].replace('-', ".").parse().ok()?));
        named.for_each(|release| counts.entry(release).or_insert((0, file)).0 += 1);
    }
    let most = counts.into_iter().max_by_key(|(_, (count, _))| *count);
    most.map(|(release, (_, file))| (release, file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_toolkit_is_the_one_that_ci_names_most() {
        for (text, expected) in [
            ("FROM nvidia/cuda:12.4.1-devel-ubuntu22.04", Some("12.4.1")),
            ("ARG CUDA_VERSION=12.1.0", Some("12.1.1")),
            (
                "    cuda: ['12.6']\n    cuda-version: \"12.6\"\n  cuda: 13.0.2",
                Some("12.6.3"),
            ),
            ("RUN apt-get install cuda-toolkit-12-8", Some("12.8.1")),
            ("cuda: 13.2", Some("13.2.2")),
            ("FROM nvidia/cuda:11.8.0-devel\n# cuda: 12.4", None),
        ] {
            let files = ["docker/Dockerfile.gpu".into()];
            let found = named_toolkit(files.iter(), &|_| text.to_owned())
                .map(|(release, _)| release.to_string());
            assert_eq!(found.as_deref(), expected, "{text}");
        }
    }
}
