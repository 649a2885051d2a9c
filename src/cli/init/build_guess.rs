//! How a repository is probably built, told from the names of its files.

use std::path::{Path, PathBuf};

const FORTRAN: [&str; 6] = ["cuf", "f90", "f95", "f03", "f08", "f"];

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

/// A build that compiles every kernel afresh.
#[derive(Debug, PartialEq, Eq)]
pub struct BuildGuess {
    /// What was found, for the user.
    pub found: String,
    /// Shell commands, run from the repository's root.
    pub build: Vec<String>,
    /// The Python packages that the build imports.
    pub packages: Option<&'static str>,
    /// No wheel holds a GPU Fortran compiler.
    pub needs_fortran: bool,
    pub needs_nvcc: bool,
}

impl BuildGuess {
    /// `files` are relative to the root, and `read` gives the text of one.
    pub fn detect(files: &[PathBuf], read: impl Fn(&Path) -> String) -> Self {
        let with = |extensions: &[&str]| -> Vec<&PathBuf> {
            let matches = |file: &&PathBuf| {
                let extension = file.extension().unwrap_or_default();
                extensions.iter().any(|e| extension.eq_ignore_ascii_case(e))
            };
            files.iter().filter(matches).collect()
        };
        let cuda = with(&["cu"]);
        let needs_fortran =
            !with(&["cuf"]).is_empty() || (cuda.is_empty() && !with(&FORTRAN).is_empty());
        let needs_nvcc = !cuda.is_empty() || !needs_fortran;
        let sources = if needs_fortran { with(&FORTRAN) } else { cuda };
        let mut recipe = Self {
            found: "no build system".to_owned(),
            build: vec![without_system(needs_fortran).to_owned()],
            packages: None,
            needs_fortran,
            needs_nvcc,
        };
        if let Some((system, file)) = build_file(files, &sources, &read) {
            let uses_torch = system == System::Setuptools && read(file).contains("torch");
            recipe.found = slashed(file);
            recipe.build = commands(system, &folder(file), uses_torch);
            recipe.packages = match system {
                System::Setuptools if uses_torch => Some("setuptools ninja torch"),
                System::Setuptools => Some("setuptools"),
                _ => None,
            };
        }
        recipe
    }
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

fn commands(system: System, dir: &str, uses_torch: bool) -> Vec<String> {
    let mut commands = Vec::new();
    if uses_torch {
        // With no GPU to ask, PyTorch must be told the architectures.
        commands.push("export TORCH_CUDA_ARCH_LIST=\"8.0 9.0\"".to_owned());
    }
    if dir != "." && system != System::CMake {
        commands.push(format!("cd {dir}"));
    }
    if system == System::CMake {
        commands.push(format!(
            "cmake -S {dir} -B build/regguard -DCMAKE_BUILD_TYPE=Release"
        ));
    }
    let build = match system {
        System::CMake => "cmake --build build/regguard --clean-first --parallel 4",
        System::Make => "make --always-make --jobs 4",
        System::Setuptools => "python3 setup.py build_ext --force",
        // pip hides the compiler's output unless it is verbose.
        System::Pyproject => "python3 -m pip wheel --verbose --no-deps --wheel-dir build .",
    };
    commands.push(build.to_owned());
    commands
}

fn without_system(fortran: bool) -> &'static str {
    if fortran {
        "git ls-files -coz --exclude-standard \":(icase)*.cuf\" \":(icase)*.f90\" \
         | xargs -0 nvfortran -cuda -gpu=cc80 -c"
    } else {
        "git ls-files -coz --exclude-standard \"*.cu\" \
         | xargs -0 -n 1 nvcc -arch=sm_80 -cubin -o /dev/null"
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
        BuildGuess::detect(&paths, |wanted| {
            let found = files.iter().find(|(path, _)| Path::new(path) == wanted);
            found.unwrap().1.to_owned()
        })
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
        assert_eq!(detect(&["a b;c/Makefile"]).build[0], "cd './a b;c'");
        assert_eq!(
            detect(&["${{ github.token }}/Makefile"]).found,
            "no build system"
        );
    }

    #[test]
    fn pytorch_is_given_architectures() {
        let recipe = detect(&["setup.py=import torch", "a.cu"]);
        assert!(recipe.build[0].contains("TORCH_CUDA_ARCH_LIST"));
        assert_eq!(recipe.packages, Some("setuptools ninja torch"));
    }

    #[test]
    fn fortran_needs_its_own_compiler_unless_it_is_only_host_code() {
        let needs = |files: &[&str]| {
            let recipe = detect(files);
            (recipe.needs_fortran, recipe.needs_nvcc)
        };
        assert_eq!(needs(&["Makefile", "a.F90"]), (true, false));
        assert_eq!(needs(&["a.f90", "b.cu"]), (false, true));
        assert_eq!(needs(&["a.cuf", "b.cu"]), (true, true));
    }
}
