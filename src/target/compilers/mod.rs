//! The compilers that drive ptxas, as rows of one table.

use std::ffi::OsStr;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::model::Compiler;

/// Compilers that take the same flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Family {
    Nvcc,
    Clang,
    Xl,
    Nvhpc,
    Pgi,
}

struct Row {
    family: Family,
    /// The first word of a toolchain.
    name: &'static str,
    programs: &'static [&'static str],
    verbose: &'static [&'static str],
    /// The count is appended to the last word.
    cap: &'static [&'static str],
    version_flag: &'static str,
    /// The first group is the version.
    version_pattern: &'static str,
    /// Beginnings of the arguments that turn device code on. Empty if it is always on.
    device_flags: &'static [&'static str],
    /// Whether an environment variable can carry the verbose flags into an unedited build.
    reads_environment: bool,
}

const NVHPC_DEVICE_FLAGS: &[&str] = &[
    "-cuda",
    "-acc",
    "-mp=gpu",
    "-stdpar",
    "-target=gpu",
    "-gpu=",
    "-Mcuda",
    "-ta=",
];

const TABLE: [Row; 5] = [
    Row {
        family: Family::Nvcc,
        name: "nvcc",
        programs: &["nvcc"],
        verbose: &["-Xptxas", "-v", "-Xnvlink", "-v"],
        cap: &["-maxrregcount="],
        version_flag: "--version",
        version_pattern: r"release [\d.]+, V(\d+(?:\.\d+)+)",
        device_flags: &[],
        reads_environment: true,
    },
    Row {
        family: Family::Clang,
        name: "clang",
        programs: &["clang", "clang++"],
        verbose: &["-Xcuda-ptxas", "-v"],
        cap: &["-Xcuda-ptxas", "--maxrregcount="],
        version_flag: "--version",
        version_pattern: r"clang version (\d+(?:\.\d+)+)",
        device_flags: &[
            "-xcuda",
            "--cuda-gpu-arch",
            "--offload-arch=sm_",
            "-fopenmp-targets=nvptx",
            "--target=nvptx",
        ],
        reads_environment: true,
    },
    Row {
        family: Family::Xl,
        name: "xl",
        programs: &[
            "xlc", "xlC", "xlc++", "xlf", "xlf90", "xlf95", "xlf2003", "xlf2008", "xlcuf",
        ],
        verbose: &["-Xptxas", "-v"],
        cap: &["-Xptxas", "-maxrregcount="],
        version_flag: "-qversion",
        version_pattern: r"(?s)(?:.*Version: |\bV)(\d+(?:\.\d+)+)",
        device_flags: &["-qcuda", "-qoffload", "-qtgtarch", "-fopenmp-targets"],
        reads_environment: false,
    },
    Row {
        family: Family::Nvhpc,
        name: "nvhpc",
        programs: &["nvfortran", "nvc", "nvc++"],
        verbose: &["-gpu=ptxinfo"],
        cap: &["-gpu=maxregcount:"],
        version_flag: "--version",
        version_pattern: r"(?m)^(?:nv|pg)\S+ (?:\(aka \S+ )?(\d+\.\d+)",
        device_flags: NVHPC_DEVICE_FLAGS,
        reads_environment: false,
    },
    Row {
        family: Family::Pgi,
        name: "nvhpc",
        programs: &["pgfortran", "pgf90", "pgf95", "pgcc", "pgc++"],
        verbose: &["-Mcuda=ptxinfo"],
        cap: &["-Mcuda=maxregcount:"],
        version_flag: "--version",
        version_pattern: r"(?m)^(?:nv|pg)\S+ (?:\(aka \S+ )?(\d+\.\d+)",
        device_flags: NVHPC_DEVICE_FLAGS,
        reads_environment: false,
    },
];

/// Programs that run one of the table's compilers, and name it when asked.
pub const MPI_WRAPPERS: [&str; 12] = [
    "mpicc",
    "mpiCC",
    "mpicxx",
    "mpic++",
    "mpif77",
    "mpif90",
    "mpifort",
    "mpixlc",
    "mpixlC",
    "mpixlf",
    "mpipgicc",
    "mpipgifort",
];

/// Programs whose first argument is the compiler.
const LAUNCHERS: [&str; 3] = ["ccache", "sccache", "buildcache"];

/// With one of these a compiler stops before ptxas.
const NO_CODE_FLAGS: [&str; 13] = [
    "-E",
    "-M",
    "-MM",
    "--version",
    "-qversion",
    "--help",
    "-dryrun",
    "--dryrun",
    "-###",
    "-show",
    "-showme",
    "--showme",
    "-fsyntax-only",
];

impl Family {
    fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    /// The family of a program, given by name or path: `xlf90_r`, `/usr/bin/clang++-19`.
    pub fn of_program(program: impl AsRef<OsStr>) -> Option<Self> {
        let name = plain_name(program.as_ref());
        let row = TABLE.iter().find(|row| row.programs.contains(&&*name))?;
        Some(row.family)
    }

    pub fn of(compiler: &Compiler) -> Option<Self> {
        let row = TABLE.iter().find(|row| *row.name == *compiler.family)?;
        // PGI became NVHPC in 2020, and versions are years.
        let is_pgi = row.family == Self::Nvhpc && compiler.version.starts_with('1');
        Some(if is_pgi { Self::Pgi } else { row.family })
    }

    /// The names of the compilers that take flags from their command line alone.
    pub fn programs_without_environment() -> impl Iterator<Item = String> {
        TABLE
            .iter()
            .filter(|row| !row.reads_environment)
            .flat_map(|row| row.programs)
            .flat_map(|name| [(*name).to_owned(), format!("{name}_r")])
    }

    pub fn reads_environment(self) -> bool {
        self.row().reads_environment
    }

    /// The arguments that make ptxas print its figures.
    pub fn verbose_flags(self) -> &'static [&'static str] {
        self.row().verbose
    }

    /// The arguments that cap every kernel of a file at this many registers.
    pub fn cap_flags(self, registers: u32) -> Vec<String> {
        let flags = format!("{}{registers}", self.row().cap.join(" "));
        flags.split(' ').map(str::to_owned).collect()
    }

    pub fn version_flag(self) -> &'static str {
        self.row().version_flag
    }

    /// The compiler that the output of [`Self::version_flag`] names.
    pub fn compiler(self, banner: &str) -> Option<Compiler> {
        let row = self.row();
        let pattern = Regex::new(row.version_pattern).expect("the table's patterns are valid");
        // XL pads its numbers: 16.01.0001.0002.
        let numbers: Option<Vec<String>> = pattern.captures(banner)?[1]
            .split('.')
            .map(|number| Some(number.parse::<u32>().ok()?.to_string()))
            .collect();
        Some(Compiler::new(row.name, &numbers?.join(".")))
    }

    /// Whether this command line reaches the GPU tools. A host-only one may refuse their flags.
    pub fn makes_device_code(self, program: &OsStr, args: &[impl AsRef<str>]) -> bool {
        let args: Vec<&str> = args.iter().map(AsRef::as_ref).collect();
        let flags = self.row().device_flags;
        let for_host = |arg: &str| arg.ends_with("=multicore") || arg.ends_with("=host");
        let turns_on = |arg: &str| flags.iter().any(|flag| arg.starts_with(flag)) && !for_host(arg);
        let device = flags.is_empty()
            || plain_name(program) == "xlcuf"
            || args.windows(2).any(|pair| pair == ["-x", "cuda"])
            || args
                .iter()
                .any(|arg| turns_on(arg) || is_device_source(arg));
        // XL's `-M` writes dependencies while it compiles.
        let stops_early =
            |arg: &&str| NO_CODE_FLAGS.contains(arg) && (self, *arg) != (Self::Xl, "-M");
        device && args.iter().any(|arg| !arg.starts_with('-')) && !args.iter().any(stops_early)
    }
}

pub fn is_mpi_wrapper(program: &OsStr) -> bool {
    MPI_WRAPPERS.contains(&&*plain_name(program))
}

pub fn is_launcher(program: &OsStr) -> bool {
    LAUNCHERS.contains(&&*plain_name(program))
}

/// Whether an argument names a file that a compiler would compile.
pub fn is_source(arg: &str) -> bool {
    const EXTENSIONS: [&str; 13] = [
        "cu", "cuf", "c", "cc", "cpp", "cxx", "f", "f77", "f90", "f95", "f03", "f08", "ptx",
    ];
    has_extension(arg, &EXTENSIONS)
}

fn is_device_source(arg: &str) -> bool {
    has_extension(arg, &["cu", "cuf"])
}

fn has_extension(arg: &str, extensions: &[&str]) -> bool {
    let extension = arg.rsplit_once('.').map_or("", |(_, extension)| extension);
    !arg.starts_with('-')
        && extensions
            .iter()
            .any(|known| known.eq_ignore_ascii_case(extension))
}

/// A program's name without its folder, `.exe`, `.openmpi`, `_r` or `-19`.
fn plain_name(program: &OsStr) -> String {
    let path = program.to_string_lossy();
    let file = path.rsplit(['/', '\\']).next().unwrap_or_default();
    let file = [".exe", ".openmpi", ".mpich", "_r"]
        .iter()
        .fold(file, |file, suffix| {
            file.strip_suffix(suffix).unwrap_or(file)
        });
    match file.rsplit_once('-') {
        Some((name, version)) if version.starts_with(|c: char| c.is_ascii_digit()) => name,
        _ => file,
    }
    .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Toolchain;

    fn of_toolchain(text: &str) -> Option<Family> {
        Family::of(Toolchain::from(text).of_one_family()?)
    }

    #[test]
    fn each_family_has_its_own_row() {
        for row in &TABLE {
            assert_eq!(row.family.row().family, row.family);
        }
    }

    #[test]
    fn programs_are_known_under_every_spelling() {
        for (program, family) in [
            (r"C:\CUDA\bin\nvcc.exe", Some(Family::Nvcc)),
            ("/usr/bin/clang++-19", Some(Family::Clang)),
            ("xlf2008_r", Some(Family::Xl)),
            ("xlC_r", Some(Family::Xl)),
            ("nvc++", Some(Family::Nvhpc)),
            ("pgf90", Some(Family::Pgi)),
            ("clang-format-19", None),
            ("gfortran", None),
        ] {
            assert_eq!(Family::of_program(program), family, "{program}");
        }
    }

    #[test]
    fn a_mixed_toolchain_has_no_one_family() {
        assert_eq!(of_toolchain("xl 16.1.1.2"), Some(Family::Xl));
        assert_eq!(of_toolchain("nvhpc 19.10"), Some(Family::Pgi));
        assert_eq!(
            of_toolchain("nvcc 12.4.1, nvcc 13.0.88"),
            Some(Family::Nvcc)
        );
        assert_eq!(of_toolchain("nvcc 13.0.88, xl 16.1"), None);
    }

    #[test]
    fn caps_are_spelled_for_each_compiler() {
        assert_eq!(Family::Nvcc.cap_flags(56), ["-maxrregcount=56"]);
        assert_eq!(Family::Xl.cap_flags(56), ["-Xptxas", "-maxrregcount=56"]);
        assert_eq!(Family::Nvhpc.cap_flags(56), ["-gpu=maxregcount:56"]);
    }

    #[test]
    fn versions_are_read_from_banners() {
        for (family, banner, toolchain) in [
            (
                Family::Nvcc,
                "tools, release 13.4, V13.4.92\n",
                "nvcc 13.4.92",
            ),
            (
                Family::Clang,
                "Debian clang version 19.1.7 (3)",
                "clang 19.1.7",
            ),
            (
                Family::Xl,
                "XL Fortran, V16.1.1 (5725)\nVersion: 16.01.0001.0002",
                "xl 16.1.1.2",
            ),
            (
                Family::Xl,
                "XL C/C++ for Linux, V16.1.1 (5725)",
                "xl 16.1.1",
            ),
            (
                Family::Nvhpc,
                "\nnvfortran 24.7-0 64-bit target",
                "nvhpc 24.7",
            ),
            (
                Family::Pgi,
                "\npgf90 (aka nvfortran) 21.9-0 64-bit",
                "nvhpc 21.9",
            ),
        ] {
            assert_eq!(family.compiler(banner).unwrap().to_string(), toolchain);
        }
        assert_eq!(Family::Nvcc.compiler("unknown option"), None);
    }

    #[test]
    fn host_only_commands_make_no_device_code() {
        for (line, expected) in [
            ("nvcc -c a.cu", true),
            ("nvcc --version", false),
            ("nvcc -M a.cu", false),
            ("clang++ -x cuda -c a.cpp", true),
            ("clang++ -I cuda -c cuda_host.cpp", false),
            ("xlf -M -qcuda -c a.F90", true),
            ("xlf_r -qcuda -c a.F90", true),
            ("xlcuf -c a.F90", true),
            ("xlc -qsmp=omp -c a.c", false),
            ("nvfortran -c a.CUF", true),
            ("nvc -acc -c a.c", true),
            ("nvc -acc=multicore -c a.c", false),
        ] {
            let words: Vec<&str> = line.split(' ').collect();
            let family = Family::of_program(words[0]).unwrap();
            let device = family.makes_device_code(words[0].as_ref(), &words[1..]);
            assert_eq!(device, expected, "{line}");
        }
    }
}
