//! How a repository is probably built. What cannot be told from its files is left to fill in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;

use super::archs::OwnArchs;
use super::build_files::{self, Build};
use super::settings::{self, Framework, mentions};
use super::survey::{GpuCode, Survey};
use super::system::System;
use crate::gpu::file_type::FileType;
use crate::toolkit::OLDEST_ARCH;
use crate::util::shell;

const USUAL_ARCH: &str = "80";
const NO_BUILD: &str = "no build that reaches a GPU source";
const MAX_NAMED_FILES: usize = 3;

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
const ENABLES_CUDA: &str = r"(?i:enable_language|project|find_package)\s*\([^)]*\bCUDA";
/// CMake's old FindCUDA module, which takes no notice of `CMAKE_CUDA_ARCHITECTURES`.
const FIND_CUDA_SIGN: &str = r"(?i)\bcuda_(?:add_library|add_executable|compile|wrap_srcs)";

/// A build that compiles every kernel afresh.
#[derive(Debug)]
pub struct BuildGuess {
    /// What was found, for the user.
    pub found: String,
    /// Shell commands, run from the repository's root. None where no command is known to reach a GPU source.
    pub build: Vec<String>,
    pub compiler: Compiler,
    /// What the runner lacks, from Ubuntu and from PyPI.
    pub system_packages: Vec<&'static str>,
    pub python_packages: Vec<&'static str>,
    /// The architectures that were asked for, or else the usual one, such as `80` and `90a`.
    pub wanted: Vec<String>,
    /// The numbers of the architectures that it compiles for.
    pub archs: BTreeSet<u32>,
    /// It picks among them by CUDA's version.
    pub adapts_to_toolkit: bool,
    /// Kokkos or AMReX.
    pub framework: Option<&'static str>,
    /// What was decided about its own architectures, for the user.
    pub remark: Option<String>,
    /// What the user has to supply, a sentence each.
    pub to_fill_in: Vec<String>,
}

impl BuildGuess {
    /// `asked` are the user's architectures, such as `sm_90`, if any. `reaches` tries a make command.
    pub fn detect(
        files: &[PathBuf],
        survey: &Survey,
        asked: &[String],
        read: &impl Fn(&Path) -> String,
        reaches: impl Fn(&[String], &Survey) -> Result<bool>,
    ) -> Result<Self> {
        let sources = Vec::from_iter(survey.sources.values().flatten().copied());
        let all = build_files::above(files, &sources, read);
        for mut build in all
            .iter()
            .filter_map(|top| Build::from(top, &all, &sources))
        {
            build.left_out.retain(|file| survey.is_own(file));
            let guess = Self::of(Some(&build), survey, &sources, asked);
            if build.top.system != System::Make || reaches(&guess.build, survey)? {
                return Ok(guess);
            }
        }
        Ok(Self::of(None, survey, &sources, asked))
    }

    fn of(build: Option<&Build>, survey: &Survey, sources: &[&PathBuf], asked: &[String]) -> Self {
        let text = build.map_or("", |build| &build.whole_text);
        let count = |code| survey.sources.get(&code).map_or(0, Vec::len);
        let compiler = match (
            count(GpuCode::CudaFortran),
            count(GpuCode::Directives),
            count(GpuCode::Cuda),
        ) {
            (1.., ..) => Compiler::Vendor,
            (_, 1.., _) if mentions(text, "-fopenacc|-foffload") => Compiler::Gcc,
            (_, directives, cuda) if directives <= cuda => Compiler::Nvcc,
            _ if mentions(text, VENDOR_SIGN) && !mentions(text, GCC_SIGN) => Compiler::Vendor,
            _ => Compiler::Gcc,
        };
        let mut archs = Vec::from_iter(asked.iter().map(|arch| arch.trim_start_matches("sm_")));
        archs.extend(asked.is_empty().then_some(USUAL_ARCH));
        let mut guess = Self {
            found: build.map_or(NO_BUILD.to_owned(), |build| slashed(build.top.path)),
            build: Vec::new(),
            compiler,
            system_packages: Vec::new(),
            python_packages: Vec::new(),
            wanted: archs.iter().map(|arch| arch.to_string()).collect(),
            archs: archs.iter().map(|arch| number(arch)).collect(),
            adapts_to_toolkit: false,
            framework: None,
            remark: None,
            to_fill_in: Vec::new(),
        };
        let has_fortran = sources
            .iter()
            .any(|source| FileType::of(source).is_some_and(FileType::is_fortran));
        match build {
            Some(build) => guess.follow(build, &archs, !asked.is_empty(), has_fortran),
            None => guess.bare(&archs, sources),
        }
        guess.add_needs(text, sources.is_empty());
        guess
    }

    /// `archs` are such as `80` and `90a`.
    fn follow(&mut self, build: &Build, archs: &[&str], is_asked: bool, has_fortran: bool) {
        let (system, text) = (build.top.system, &*build.whole_text);
        let dir = folder(build.top.path);
        if settings::has_fixed_toolkit(text) {
            self.build.push(
                r#"export CPATH="$CUDA_HOME/include" LIBRARY_PATH="$CUDA_HOME/lib64:$LIBRARY_PATH""#.to_owned(),
            );
        }
        let own = OwnArchs::of(system, text);
        let is_torch = system.is_python() && build.top.text.contains("torch");
        let given = if is_torch || !self.keeps(&own, is_asked) {
            archs
        } else {
            &[]
        };
        match system {
            System::CMake if own.is_per_target => self.cmake(build, &own, archs, number(archs[0])),
            System::CMake => self.cmake(build, &own, given, number(archs[0])),
            System::Meson => self.meson(&dir, text, given),
            // A makefile often leaves out the order of Fortran's modules.
            System::Make if has_fortran => self.make(build, &own, given, ""),
            System::Make => self.make(build, &own, given, " --jobs 4"),
            _ => self.python(system, &dir, &build.top.text, given),
        }
        if !build.left_out.is_empty() {
            let named = build.left_out.iter().take(MAX_NAMED_FILES);
            let more = build.left_out.len().saturating_sub(MAX_NAMED_FILES);
            let more = (more > 0).then(|| format!("{more} more"));
            self.to_fill_in.push(format!(
                "This build seems to leave out {}. Add what should be gated to it.",
                named.map(|file| slashed(file)).chain(more).join(", ")
            ));
        }
    }

    /// Whether the build stays with architectures of its own.
    fn keeps(&mut self, own: &OwnArchs, is_asked: bool) -> bool {
        // What GCC is told is the level of its PTX, not a GPU.
        if !own.is_named || self.compiler == Compiler::Gcc {
            return false;
        }
        let too_old = own
            .numbers
            .first()
            .filter(|number| **number < OLDEST_ARCH && !own.adapts);
        let too_old = too_old.map(|number| {
            format!("The build names sm_{number}, which CUDA 12 and later do not compile for")
        });
        if own.can_be_replaced && (is_asked || too_old.is_some()) {
            self.remark = too_old.map(|cause| {
                format!("{cause}, so its list is replaced. --arch chooses the new one.")
            });
            return false;
        }
        match too_old {
            Some(cause) => self.to_fill_in.push(format!("{cause}. Take it out of the build's architectures.")),
            None if is_asked => self.to_fill_in.push(
                "The build names architectures that --arch cannot replace. To gate others, change them there.".to_owned(),
            ),
            None => self.remark = Some("The build names its own architectures, so those are gated.".to_owned()),
        }
        (self.archs, self.adapts_to_toolkit) = (own.numbers.clone(), own.adapts);
        true
    }

    /// Gives every nvcc these architectures: beside its own, or else in place of `native` or its default.
    fn append_archs(&mut self, archs: &[&str], is_beside: bool) {
        if !archs.is_empty() && self.compiler == Compiler::Nvcc {
            let flags = nvcc_flags(archs, is_beside);
            self.build.push(format!(
                "export NVCC_APPEND_FLAGS=\"$NVCC_APPEND_FLAGS {flags}\""
            ));
        }
    }

    fn cmake(&mut self, build: &Build, own: &OwnArchs, archs: &[&str], framework_arch: u32) {
        let (top, whole) = (&*build.top.text, &*build.whole_text);
        let mut flags = vec!["-DCMAKE_BUILD_TYPE=Release".to_owned()];
        if self.compiler != Compiler::Gcc && !archs.is_empty() {
            flags.push(format!("-DCMAKE_CUDA_ARCHITECTURES={}", archs.join("\\;")));
        }
        if own.insists_on_native || mentions(whole, FIND_CUDA_SIGN) {
            self.append_archs(archs, false);
        }
        // If the top file enables CUDA already, a CUDA option further down belongs to some dependency.
        let below =
            || settings::switch(System::CMake, whole).filter(|_| !mentions(top, ENABLES_CUDA));
        flags.extend(settings::switch(System::CMake, top).or_else(below));
        for framework in Framework::used_by(top) {
            self.framework = Some(framework.name);
            flags.extend(framework.flags(top, framework_arch));
        }
        flags.dedup();
        self.build.extend([
            format!(
                "cmake -S {} -B build/regguard {}",
                folder(build.top.path),
                flags.join(" ")
            ),
            "cmake --build build/regguard --clean-first --parallel 4".to_owned(),
        ]);
    }

    fn meson(&mut self, dir: &str, text: &str, archs: &[&str]) {
        self.python_packages = vec!["meson", "ninja"];
        self.append_archs(archs, false);
        let switch = settings::switch(System::Meson, text).map(|switch| format!(" {switch}"));
        self.build.extend([
            format!(
                "meson setup --wipe --buildtype=release{} build/regguard {dir}",
                switch.unwrap_or_default()
            ),
            "meson compile -C build/regguard".to_owned(),
        ]);
    }

    fn make(&mut self, build: &Build, own: &OwnArchs, archs: &[&str], jobs: &str) {
        let text = &*build.whole_text;
        let mut words = vec![format!("make --always-make{jobs}")];
        if self.compiler == Compiler::Nvcc && !archs.is_empty() {
            let (setting, others) = own.setting_for_make(archs).unzip();
            self.append_archs(others.unwrap_or(archs), setting.is_some());
            words.extend(setting);
        }
        words.extend(settings::switch(System::Make, text));
        words.extend(settings::toolkit_for_make(text));
        self.enter(&folder(build.top.path));
        self.build.push(words.join(" "));
    }

    fn python(&mut self, system: System, dir: &str, text: &str, archs: &[&str]) {
        if text.contains("torch") {
            // With no GPU to ask, PyTorch must be told the architectures, and many extensions need `FORCE_CUDA`.
            let dotted = |arch: &&str| {
                let (number, suffix) = (number(arch), arch.trim_start_matches(char::is_numeric));
                format!("{}.{}{suffix}", number / 10, number % 10)
            };
            let list = archs.iter().map(dotted).join(" ");
            self.build.push(format!(
                "export TORCH_CUDA_ARCH_LIST=\"{list}\" FORCE_CUDA=1"
            ));
            self.python_packages = vec!["setuptools", "wheel", "ninja", "numpy", "torch"];
            if text.contains("cuda.is_available()") && !text.contains("FORCE_CUDA") {
                self.to_fill_in.push(format!(
                    "{} asks torch.cuda.is_available(), which is false on a runner with no GPU. Have it build the CUDA code when FORCE_CUDA is set too.",
                    self.found
                ));
            }
        } else {
            let list = (!archs.is_empty()).then(|| archs.join(";"));
            self.build
                .extend(list.map(|list| format!("export CUDAARCHS=\"{list}\"")));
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

    fn bare(&mut self, archs: &[&str], sources: &[&PathBuf]) {
        let (kinds, compile) = match self.compiler {
            Compiler::Nvcc => (
                &["cu"][..],
                format!("-n 1 nvcc {} -c -o /dev/null", nvcc_flags(archs, false)),
            ),
            Compiler::Gcc => (
                &["f90", "F90", "c"][..],
                "gfortran -O2 -fopenacc -fopenmp -shared -fPIC -o regions.so".to_owned(),
            ),
            Compiler::Vendor => (
                &["cuf", "CUF", "f90", "F90"][..],
                format!("nvfortran -cuda -gpu=cc{} -c", archs.join(",cc")),
            ),
        };
        let is_taken = |source: &&PathBuf| {
            kinds
                .iter()
                .any(|kind| source.extension() == Some(kind.as_ref()))
        };
        if !sources.iter().any(is_taken) {
            return self
                .to_fill_in
                .push("The build, which must compile every GPU source.".to_owned());
        }
        let files = kinds.iter().map(|kind| format!("\"*.{kind}\"")).join(" ");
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

/// 90 for `90a` or `sm_90a`.
pub fn number(arch: &str) -> u32 {
    arch.trim_matches(|c: char| !c.is_ascii_digit())
        .parse()
        .unwrap_or_default()
}

/// nvcc takes the last `-arch`, and every `-gencode` beside it.
fn nvcc_flags(archs: &[&str], is_beside: bool) -> String {
    let flags = archs.iter().enumerate().map(|(at, arch)| match at {
        0 if !is_beside => format!("-arch=sm_{arch}"),
        _ => format!("-gencode arch=compute_{arch},code=sm_{arch}"),
    });
    Vec::from_iter(flags).join(" ")
}

fn slashed(path: &Path) -> String {
    path.iter().map(|part| part.to_string_lossy()).join("/")
}

/// The file's folder as one shell word.
fn folder(file: &Path) -> String {
    match file.parent().map(slashed).unwrap_or_default() {
        dir if dir.is_empty() => ".".to_owned(),
        dir => shell::quoted(&format!("./{dir}")),
    }
}

#[cfg(test)]
mod tests;
