//! What a file is, by its extension.

use std::path::Path;

use FileType::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    Cuda,
    /// C and C++ too, where a compiler is given them.
    Cpp,
    Header,
    CudaFortran,
    FreeFortran,
    FixedFortran,
    Ptx,
    /// A cubin, a fat binary or an AMD code object.
    DeviceCode,
    Object,
    /// A library or a Windows object. A linker script or a 3D model may have such a name too.
    Linkable,
    Program,
    Wheel,
    /// Anything else that is surely no binary.
    Data,
}

const EXTENSIONS: [(FileType, &str); 13] = [
    (Cuda, "cu"),
    (Cpp, "c cc cpp cxx c++ hip cuda"),
    (Header, "cuh h hh hpp hxx hu inl inc ipp tpp tcc icc"),
    (CudaFortran, "cuf"),
    (FreeFortran, "f90 f95 f03 f08 f18 fpp fypp"),
    (FixedFortran, "f for f77 ftn"),
    (Ptx, "ptx"),
    (DeviceCode, "cubin fatbin hsaco hipfb"),
    (Object, "o"),
    (Linkable, "obj a lib so dll pyd"),
    (Program, "exe"),
    (Wheel, "whl"),
    (
        Data,
        "py pyi pyc rs js d ii cmake make json yml yaml txt md rst html png jpg",
    ),
];

impl FileType {
    /// A shared library's version is passed over.
    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        let name = path.as_ref().file_name()?.to_string_lossy();
        let unversioned = name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
        let name = if unversioned.ends_with(".so") {
            unversioned
        } else {
            &name
        };
        let (_, extension) = name.rsplit_once('.')?;
        // Only a source's may be in capitals.
        let has = |(kind, list): &&(Self, &str)| {
            let is_source = kind.is_code();
            list.split(' ').any(|known| {
                known == extension || is_source && known.eq_ignore_ascii_case(extension)
            })
        };
        EXTENSIONS.iter().find(has).map(|(kind, _)| *kind)
    }

    /// The same for a word of a command, which may be an option.
    pub fn of_argument(word: &str) -> Option<Self> {
        Self::of(word).filter(|_| !word.starts_with('-'))
    }

    pub fn is_cpp(self) -> bool {
        matches!(self, Cuda | Cpp | Header)
    }

    pub fn is_fortran(self) -> bool {
        matches!(self, CudaFortran | FreeFortran | FixedFortran)
    }

    /// A source or a header.
    pub fn is_code(self) -> bool {
        self.is_cpp() || self.is_fortran()
    }

    pub fn is_device_source(self) -> bool {
        matches!(self, Cuda | CudaFortran)
    }

    pub fn is_binary(self) -> bool {
        matches!(self, DeviceCode | Object | Linkable | Program | Wheel)
    }
}

/// Whether a word of a command names a file that a compiler would compile.
pub fn is_source(word: &str) -> bool {
    FileType::of_argument(word)
        .is_some_and(|kind| matches!(kind, Cuda | Cpp | Ptx) || kind.is_fortran())
}

/// Where CMake and Meson try the compiler.
const PROBE_FOLDERS: [&str; 5] = [
    "CompilerIdCUDA",
    "CompilerIdHIP",
    "CMakeScratch",
    "CMakeTmp",
    "meson-private",
];

/// CMake, Meson and configure try the compiler on files such as these.
pub fn is_probe(file: &Path) -> bool {
    let is_named = |stem: &std::ffi::OsStr| stem == "conftest" || stem == "CMakeCUDACompilerId";
    file.ancestors().skip(1).any(is_probe_folder) || file.file_stem().is_some_and(is_named)
}

pub fn is_probe_folder(path: &Path) -> bool {
    let name = |path: &Path| Some(path.file_name()?.to_string_lossy().into_owned());
    let own = name(path).unwrap_or_default();
    // `CMakeFiles/3.28.1` holds the programs by which CMake identifies the compilers.
    let is_probes = own.starts_with(|c: char| c.is_ascii_digit())
        && !own.ends_with(".dir")
        && path.parent().and_then(name).as_deref() == Some("CMakeFiles");
    is_probes || PROBE_FOLDERS.contains(&own.as_str())
}
