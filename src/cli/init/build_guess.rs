//! How a repository is probably built. What cannot be told from its files is left to fill in.

use std::path::{Path, PathBuf};

use super::settings::{self, MakeArch, mentions};
use super::survey::{GpuCode, Survey};
use crate::target::file_type::FileType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum System {
    /// First, because it usually drives the CMake or Make beside it.
    Setuptools,
    CMake,
    Make,
    Pyproject,
}

impl System {
    fn of(file: &Path) -> Option<Self> {
        match file.file_name()?.to_str()? {
            "setup.py" => Some(Self::Setuptools),
            "CMakeLists.txt" => Some(Self::CMake),
            "Makefile" | "makefile" | "GNUmakefile" => Some(Self::Make),
            "pyproject.toml" => Some(Self::Pyproject),
            _ => None,
        }
    }
}

/// What compiles the GPU code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Nvcc,
    Gcc,
    /// NVHPC or XL, which regguard cannot install.
    Vendor,
}

const VENDOR_SIGN: &str =
    r"nvfortran|pgf9|pgfortran|nvc\b|nvc\+\+|pgcc|xlf|-acc\b|-gpu=|-ta=|-qoffload";
const GCC_SIGN: &str = r"-fopenacc|-fopenmp|-foffload|(?i:find_package\s*\(\s*Open(?:ACC|MP))";
const MPI_SIGN: &str =
    r"\bmpi(?:f90|fort|cc|cxx|c\+\+)\b|(?i:find_package\s*\(\s*MPI[^)]*REQUIRED)";
/// Only CUDA 12 compiles for these.
const OLD_ARCH_SIGN: &str =
    r#"\b(?:sm|compute)_(?:[56][0-9]|7[02])\b|CUDA_ARCHITECTURES\s+"?(?:[56][0-9]|7[02])\b"#;

/// A build that compiles every kernel afresh.
#[derive(Debug)]
pub struct BuildGuess {
    /// What was found, for the user.
    pub found: String,
    /// Shell commands, run from the repository's root.
    pub build: Vec<String>,
    pub compiler: Compiler,
    /// What the runner lacks, from Ubuntu and from PyPI.
    pub system_packages: Vec<&'static str>,
    pub python_packages: Vec<&'static str>,
    pub needs_cuda_12: bool,
    /// What the user has to supply, a sentence each.
    pub to_fill_in: Vec<String>,
}

impl BuildGuess {
    /// `archs` are such as `sm_80`.
    pub fn detect(
        files: &[PathBuf],
        survey: &Survey,
        archs: &[String],
        read: &impl Fn(&Path) -> String,
    ) -> Self {
        let sources = Vec::from_iter(survey.sources.values().flatten().copied());
        let chosen = build_file(files, &sources, read);
        let text = chosen
            .map(|(_, file)| code_of(file, files, read))
            .unwrap_or_default();
        let count = |code| survey.sources.get(&code).map_or(0, Vec::len);
        let compiler = match (
            count(GpuCode::CudaFortran),
            count(GpuCode::Directives),
            count(GpuCode::Cuda),
        ) {
            (1.., ..) => Compiler::Vendor,
            (_, 1.., _) if mentions(&text, "-fopenacc|-foffload") => Compiler::Gcc,
            (_, directives, cuda) if directives <= cuda => Compiler::Nvcc,
            _ if mentions(&text, VENDOR_SIGN) && !mentions(&text, GCC_SIGN) => Compiler::Vendor,
            _ => Compiler::Gcc,
        };
        let mut guess = Self {
            found: chosen.map_or("no build system".to_owned(), |(_, file)| slashed(file)),
            build: Vec::new(),
            compiler,
            system_packages: Vec::new(),
            python_packages: Vec::new(),
            needs_cuda_12: mentions(&text, OLD_ARCH_SIGN),
            to_fill_in: Vec::new(),
        };
        let has_fortran = sources
            .iter()
            .any(|source| FileType::of(source).is_some_and(FileType::is_fortran));
        let numbers = Vec::from_iter(archs.iter().map(|arch| arch.trim_start_matches("sm_")));
        match chosen {
            Some((System::CMake, file)) => guess.cmake(&folder(file), &text, &numbers),
            // A makefile often leaves out the order of Fortran's modules.
            Some((System::Make, file)) => guess.make(
                &folder(file),
                &text,
                &numbers,
                if has_fortran { "" } else { " --jobs 4" },
            ),
            Some((system, file)) => guess.python(system, &folder(file), &text, &numbers),
            None => guess.bare(numbers[0]),
        }
        guess.add_needs(&text, sources.is_empty());
        guess
    }

    fn cmake(&mut self, dir: &str, text: &str, archs: &[&str]) {
        let mut flags = vec!["-DCMAKE_BUILD_TYPE=Release".to_owned()];
        if self.compiler != Compiler::Gcc {
            flags.push(format!("-DCMAKE_CUDA_ARCHITECTURES={}", archs.join("\\;")));
        }
        flags.extend(settings::for_cmake(text, archs));
        self.build = vec![
            format!("cmake -S {dir} -B build/regguard {}", flags.join(" ")),
            "cmake --build build/regguard --clean-first --parallel 4".to_owned(),
        ];
    }

    fn make(&mut self, dir: &str, text: &str, archs: &[&str], jobs: &str) {
        let mut words = vec![format!("make --always-make{jobs}")];
        match settings::arch_for_make(text, archs[0]) {
            _ if self.compiler != Compiler::Nvcc => {}
            MakeArch::Named => {}
            MakeArch::Variable(setting) => words.push(setting),
            MakeArch::Unnamed => self.build.push(format!(
                "export NVCC_APPEND_FLAGS=\"$NVCC_APPEND_FLAGS -arch=sm_{}\"",
                archs[0]
            )),
        }
        words.extend(settings::toolkit_for_make(text));
        self.enter(dir);
        self.build.push(words.join(" "));
    }

    fn python(&mut self, system: System, dir: &str, text: &str, archs: &[&str]) {
        if text.contains("torch") {
            // With no GPU to ask, PyTorch must be told the architectures, and many extensions that there is CUDA.
            let dotted = |arch: &&str| {
                let (major, minor) = arch.split_at(
                    arch.trim_end_matches(char::is_alphabetic)
                        .len()
                        .saturating_sub(1),
                );
                format!("{major}.{minor}")
            };
            let list = Vec::from_iter(archs.iter().map(dotted)).join(" ");
            self.build.push(format!(
                "export TORCH_CUDA_ARCH_LIST=\"{list}\" FORCE_CUDA=1"
            ));
            self.python_packages = vec!["setuptools", "wheel", "ninja", "numpy", "torch"];
            self.needs_cuda_12 = false;
            if text.contains("cuda.is_available()") && !text.contains("FORCE_CUDA") {
                self.to_fill_in.push(format!(
                    "{} asks torch.cuda.is_available(), which is false on a runner with no GPU. Have it build the CUDA code when FORCE_CUDA is set too.",
                    self.found
                ));
            }
        } else {
            self.build
                .push(format!("export CUDAARCHS=\"{}\"", archs.join(";")));
            self.python_packages
                .extend((system == System::Setuptools).then_some("setuptools"));
        }
        self.enter(dir);
        self.build.push(match system {
            System::Setuptools => "python3 setup.py build_ext --force".to_owned(),
            // pip hides the compiler's output unless it is verbose.
            _ => "python3 -m pip wheel --verbose --no-deps --wheel-dir build .".to_owned(),
        });
    }

    fn bare(&mut self, arch: &str) {
        let (files, compile) = match self.compiler {
            Compiler::Nvcc => (
                "\"*.cu\"",
                format!("-n 1 nvcc -arch=sm_{arch} -cubin -o /dev/null"),
            ),
            Compiler::Gcc => (
                "\":(icase)*.f90\" \"*.c\"",
                "gfortran -O2 -fopenacc -fopenmp -shared -fPIC -o regions.so".to_owned(),
            ),
            Compiler::Vendor => (
                "\":(icase)*.cuf\" \":(icase)*.f90\"",
                format!("nvfortran -cuda -gpu=cc{arch} -c"),
            ),
        };
        self.build.push(format!(
            "git ls-files -coz --exclude-standard {files} | xargs -0 {compile}"
        ));
        self.to_fill_in.push("With no build file to go by, the sources are just compiled. Put your own build in its place.".to_owned());
    }

    fn enter(&mut self, dir: &str) {
        self.build.extend((dir != ".").then(|| format!("cd {dir}")));
    }

    fn add_needs(&mut self, text: &str, has_no_gpu_code: bool) {
        if self.compiler == Compiler::Gcc {
            self.system_packages
                .extend(["gfortran", "gcc-offload-nvptx"]);
        }
        self.system_packages.extend(
            (self.compiler != Compiler::Vendor && mentions(text, MPI_SIGN))
                .then_some("libopenmpi-dev"),
        );
        let need = match self.compiler {
            _ if has_no_gpu_code => {
                "No CUDA, OpenACC or OpenMP offload code was found. If it is in a submodule, check that out and start again."
            }
            Compiler::Gcc if !text.is_empty() && !mentions(text, GCC_SIGN) => {
                "The build file names no flag that turns the regions on. Have the build compile and link with -fopenacc or -fopenmp."
            }
            Compiler::Vendor => {
                "This build needs nvfortran or xlf, which GitHub's runners lack. Give the job a runner that has your Fortran compiler, or an NVIDIA HPC SDK image as `container:`."
            }
            _ => return,
        };
        self.to_fill_in.push(need.to_owned());
    }

    pub fn uses_torch(&self) -> bool {
        self.python_packages.contains(&"torch")
    }
}

/// A build file's text and that of the files beside it that it may include, without comments.
fn code_of(file: &Path, files: &[PathBuf], read: &impl Fn(&Path) -> String) -> String {
    let text = read(file);
    let is_included = |other: &&PathBuf| {
        let is_part = other.extension().is_some_and(|end| {
            ["cmake", "mk", "inc", "config"]
                .iter()
                .any(|part| end == *part)
        });
        let name = other.file_stem().unwrap_or_default().to_string_lossy();
        is_part
            && other.starts_with(file.with_file_name(""))
            && mentions(
                &text,
                &format!(r"(?m)^\s*-?include\b.*\b{}\b", regex::escape(&name)),
            )
    };
    let texts = files.iter().filter(is_included).map(|other| read(other));
    let all = Vec::from_iter([text.clone()].into_iter().chain(texts));
    let lines = all
        .iter()
        .flat_map(|text| text.lines())
        .map(|line| line.split('#').next().unwrap_or_default());
    Vec::from_iter(lines).join("\n")
}

/// The best build file above a GPU source: one that speaks of the GPU, then the outermost.
fn build_file<'a>(
    files: &'a [PathBuf],
    sources: &[&PathBuf],
    read: &impl Fn(&Path) -> String,
) -> Option<(System, &'a Path)> {
    let candidates = files.iter().filter_map(|file| {
        let system = System::of(file)?;
        let dir = file.parent()?;
        let above_sources = sources.is_empty() || sources.iter().any(|s| s.starts_with(dir));
        (above_sources && is_plain(file)).then_some((system, file.as_path()))
    });
    candidates.min_by_key(|&(system, file)| {
        let text = read(file).to_lowercase();
        let signs = [
            "cuda",
            "nvcc",
            ".cu",
            "fortran",
            "f90",
            "-fopen",
            "kokkos",
            "add_subdirectory",
            "$(make)",
        ];
        let builds_them = signs.iter().any(|sign| text.contains(sign));
        (!builds_them, file.components().count(), system, file)
    })
}

/// Whether a path can stand in a workflow, where `${{` would be evaluated even in quotes.
fn is_plain(path: &Path) -> bool {
    path.to_str()
        .is_some_and(|path| !path.contains(|c: char| c == '$' || c.is_control()))
}

fn slashed(path: &Path) -> String {
    let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
    parts.join("/")
}

/// The file's folder as one shell word.
fn folder(file: &Path) -> String {
    match file.parent().map(slashed).unwrap_or_default() {
        dir if dir.is_empty() => ".".to_owned(),
        dir => super::setup::quoted(&format!("./{dir}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file is its path, then `=` and its text if it has any.
    fn detect(files: &[&str]) -> BuildGuess {
        let files: Vec<_> = (files.iter())
            .map(|file| file.split_once('=').unwrap_or((file, "")))
            .collect();
        let paths: Vec<PathBuf> = files.iter().map(|(path, _)| path.into()).collect();
        let read = |wanted: &Path| {
            files
                .iter()
                .find(|(path, _)| Path::new(path) == wanted)
                .unwrap()
                .1
                .to_owned()
        };
        BuildGuess::detect(
            &paths,
            &Survey::of(&paths, &read),
            &["sm_80".into(), "sm_100a".into()],
            &read,
        )
    }

    #[test]
    fn the_build_file_is_the_one_that_builds_the_kernels() {
        let found = |files: &[&str]| detect(files).found;
        assert_eq!(
            found(&["Makefile", "CMakeLists.txt", "a.cu"]),
            "CMakeLists.txt"
        );
        assert_eq!(found(&["setup.py", "Makefile=nvcc", "a.cu"]), "Makefile");
        assert_eq!(
            found(&["docs/Makefile", "gpu/Makefile", "gpu/a.cu"]),
            "gpu/Makefile"
        );
        let nested = [
            "CMakeLists.txt=add_subdirectory(a)",
            "a/CMakeLists.txt=CUDA",
            "a/a.cu",
        ];
        assert_eq!(found(&nested), "CMakeLists.txt");
        assert_eq!(found(&["docs/Makefile", "a.cu"]), "no build system");
    }

    #[test]
    fn a_folders_name_stays_text() {
        assert_eq!(
            detect(&["a b;c/Makefile=-arch=sm_80"]).build[0],
            "cd './a b;c'"
        );
        assert_eq!(
            detect(&["${{ github.token }}/Makefile"]).found,
            "no build system"
        );
    }

    #[test]
    fn pytorch_is_given_architectures_and_told_of_a_test_for_a_gpu() {
        let guess = detect(&["setup.py=import torch", "a.cu"]);
        assert!(
            guess.build[0].contains("TORCH_CUDA_ARCH_LIST=\"8.0 10.0a\"") && guess.uses_torch()
        );
        assert!(guess.to_fill_in.is_empty());
        let guess = detect(&["setup.py=if torch.cuda.is_available():", "a.cu"]);
        assert!(guess.to_fill_in[0].contains("FORCE_CUDA"));
    }

    #[test]
    fn the_compiler_follows_from_the_code_and_the_build_file() {
        let region = "a.F90=!$acc parallel loop";
        for (files, expected) in [
            (
                &["Makefile=FC = mpif90 -fopenacc", region][..],
                Compiler::Gcc,
            ),
            (
                &["Makefile=gfortran -fopenacc\nnvcc", region, "b.cu", "c.cu"],
                Compiler::Gcc,
            ),
            (
                &["Makefile=# gfortran -fopenacc\nFC = nvfortran", region],
                Compiler::Vendor,
            ),
            (&["a.cuf", "b.cu"], Compiler::Vendor),
            (&["a.f90", "b.cu"], Compiler::Nvcc),
            (&["hello.f", "k.cpp=__global__ void k() {}"], Compiler::Nvcc),
        ] {
            assert_eq!(detect(files).compiler, expected, "{files:?}");
        }
    }
}
