//! The compilers of GPU code. A family is a file here and a line in [`Family`].

mod amdgpu;
mod clang;
mod nvcc;
mod nvhpc;
mod xl;

use std::ffi::OsStr;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::file_type::FileType;
use crate::model::Compiler;
use crate::util::table;

table! {
    /// Compilers that take the same flags.
    #[derive(Serialize, Deserialize)]
    pub enum Family: FamilyInfo {
        Nvcc => nvcc::NVCC,
        Clang => clang::CLANG,
        Amdgpu => amdgpu::AMDGPU,
        Xl => xl::XL,
        Nvhpc => nvhpc::NVHPC,
        Pgi => nvhpc::PGI,
    }
}

type IsInMode = fn(&[String]) -> bool;

struct FamilyInfo {
    /// As a toolchain names it.
    name: &'static str,
    /// Which versions of that name are of this family. The first family that fits is taken.
    has_version: fn(&str) -> bool,
    programs: &'static [&'static str],
    /// In place of programs: the family whose programs are of this one, and with which arguments.
    mode_of: Option<(Family, IsInMode)>,
    /// Empty for a compiler that prints no report.
    verbose: &'static [&'static str],
    /// The variable that carries those into an unedited build, and a sign that it does. Without
    /// one, a shim adds them.
    carrier: Option<(&'static str, &'static str)>,
    /// The count is appended to the last word.
    cap: &'static [&'static str],
    /// Records each instruction's source line, and leaves the code as it is.
    line_table: Option<&'static str>,
    /// Compiles one file, with as little of the host's half as it can.
    device_only: &'static [&'static str],
    version_flag: &'static str,
    /// Patterns for what that flag or a build system prints, best first. The group is the version.
    banners: &'static [&'static str],
    /// The same, but in a log it may be of a compiler that only made host code.
    host_banner: Option<&'static str>,
    /// Beginnings of the arguments that turn device code on. Empty if it is always on.
    device_flags: &'static [&'static str],
}

impl FamilyInfo {
    const USUAL: Self = Self {
        name: "",
        has_version: |_| true,
        programs: &[],
        mode_of: None,
        verbose: &[],
        device_only: &["-c"],
        carrier: None,
        cap: &[],
        line_table: None,
        version_flag: "--version",
        banners: &[],
        host_banner: None,
        device_flags: &[],
    };
}

/// A compiler's version, as some text states it.
pub struct Banner {
    pub compiler: Compiler,
    /// It may be of a compiler that only made host code.
    pub may_be_host: bool,
}

/// Each pattern with its compiler's name, and whether that may be a host compiler.
fn banners() -> impl Iterator<Item = (&'static str, &'static str, bool)> {
    Family::all().map(Family::row).flat_map(|row| {
        let sure = row.banners.iter().map(|&sure| (sure, row.name, false));
        sure.chain(row.host_banner.map(|pattern| (pattern, row.name, true)))
    })
}

/// One pattern that matches every banner.
pub fn any_banner() -> String {
    banners().map(|(pattern, ..)| pattern).join("|")
}

pub fn read_banner(text: &str) -> Option<Banner> {
    static PATTERNS: LazyLock<Vec<(Regex, &str, bool)>> = LazyLock::new(|| {
        let compile = |pattern| Regex::new(pattern).expect("the table's patterns are valid");
        Vec::from_iter(banners().map(|(pattern, name, host)| (compile(pattern), name, host)))
    });
    PATTERNS
        .iter()
        .find_map(|&(ref pattern, name, may_be_host)| {
            // XL pads its numbers: 16.01.0001.0002.
            let numbers = Compiler::new(name, &pattern.captures(text)?[1]).release();
            Some(Banner {
                compiler: Compiler::new(name, &numbers.iter().join(".")),
                may_be_host,
            })
        })
}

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
pub const LAUNCHERS: [&str; 3] = ["ccache", "sccache", "buildcache"];

/// With one of these a compiler stops before ptxas.
pub const NO_CODE_FLAGS: [&str; 13] = [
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
    fn all() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied()
    }

    /// The family of a program, given by name or path: `xlf90_r`, `/usr/bin/clang++-19`.
    pub fn of_program(program: impl AsRef<OsStr>) -> Option<Self> {
        let name = plain_name(program.as_ref());
        Self::all().find(|family| family.row().programs.contains(&&*name))
    }

    /// The family of one of its commands.
    pub fn in_mode(self, words: &[String]) -> Self {
        let is_mode = |family: &Self| {
            family
                .row()
                .mode_of
                .is_some_and(|(base, is_on)| base == self && is_on(words))
        };
        Self::all().find(is_mode).unwrap_or(self)
    }

    pub fn of(compiler: &Compiler) -> Option<Self> {
        let fits = |row: &FamilyInfo| {
            *row.name == *compiler.family && (row.has_version)(&compiler.version)
        };
        Self::all().find(|family| fits(family.row()))
    }

    pub fn programs() -> impl Iterator<Item = &'static str> {
        Self::all().flat_map(|family| family.row().programs.iter().copied())
    }

    /// The families that take these arguments for a request for device code.
    pub fn turned_on_by(args: &[String]) -> impl Iterator<Item = Self> {
        Self::all().filter(|family| {
            let mut flags = family.row().device_flags.iter();
            flags.any(|flag| args.iter().any(|arg| arg.starts_with(flag)))
        })
    }

    /// The names of the compilers that take flags from their command line alone.
    pub fn programs_without_environment() -> impl Iterator<Item = String> {
        Self::all()
            .map(Self::row)
            .filter(|row| row.carrier.is_none())
            .flat_map(|row| row.programs)
            .flat_map(|name| [(*name).to_owned(), format!("{name}_r")])
    }

    /// The variable that carries the verbose flags into an unedited build, and a sign that it does.
    pub fn carrier(self) -> Option<(&'static str, &'static str)> {
        self.row().carrier
    }

    /// The arguments that make ptxas print its figures.
    pub fn verbose_flags(self) -> &'static [&'static str] {
        self.row().verbose
    }

    /// Whether it prints figures. If not, its output is all that there is.
    pub fn reports(self) -> bool {
        !self.row().verbose.is_empty()
    }

    pub fn device_only_flags(self) -> &'static [&'static str] {
        self.row().device_only
    }

    /// The arguments that cap every kernel of a file at this many registers.
    pub fn cap_flags(self, registers: u32) -> Vec<String> {
        let flags = format!("{}{registers}", self.row().cap.join(" "));
        flags.split(' ').map(str::to_owned).collect()
    }

    pub fn line_table_flag(self) -> Option<&'static str> {
        self.row().line_table
    }

    pub fn version_flag(self) -> &'static str {
        self.row().version_flag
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
            || args.iter().any(|arg| {
                turns_on(arg) || FileType::of_argument(arg).is_some_and(FileType::is_device_source)
            });
        // XL's `-M` writes dependencies while it compiles.
        let stops_early =
            |arg: &&str| NO_CODE_FLAGS.contains(arg) && (self, *arg) != (Self::Xl, "-M");
        device && args.iter().any(|arg| !arg.starts_with('-')) && !args.iter().any(stops_early)
    }
}

/// Whether a program is named after a compiler, as Kokkos's `nvcc_wrapper` is.
pub fn starts_like_one(program: &str) -> bool {
    Family::programs().any(|name| program.starts_with(name))
}

pub fn is_mpi_wrapper(program: &OsStr) -> bool {
    MPI_WRAPPERS.contains(&&*plain_name(program))
}

pub fn is_launcher(program: &OsStr) -> bool {
    LAUNCHERS.contains(&&*plain_name(program))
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
            let found = read_banner(banner).unwrap().compiler;
            assert_eq!(
                (
                    Family::of(&found).map(|found| found.row().name),
                    &*found.to_string()
                ),
                (Some(family.row().name), toolchain)
            );
        }
        assert!(
            read_banner("unknown option").is_none()
                && read_banner("toolchain: nvcc 13.4.92").is_none()
        );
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
