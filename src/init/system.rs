//! The build systems that are recognised.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum System {
    /// First, because it usually drives the CMake or Make beside it.
    Setuptools,
    CMake,
    Meson,
    Make,
    Pyproject,
}

impl System {
    pub fn of(file: &Path) -> Option<Self> {
        match file.file_name()?.to_str()? {
            "setup.py" => Some(Self::Setuptools),
            "CMakeLists.txt" => Some(Self::CMake),
            "meson.build" => Some(Self::Meson),
            "Makefile" | "makefile" | "GNUmakefile" => Some(Self::Make),
            "pyproject.toml" => Some(Self::Pyproject),
            _ => None,
        }
    }

    /// How a build file enters folders that it names, and how it enters some without naming them.
    pub fn descents(self) -> (&'static str, &'static str) {
        match self {
            Self::CMake => (
                r"(?i)add_subdirectory",
                r#"(?i)add_subdirectory\s*\(\s*[^\s)]*\}"?[\s)]"#,
            ),
            Self::Meson => (r"subdir\s*\(", r"subdir\s*\(\s*\w"),
            Self::Make => (
                r"\$[({]MAKE[)}]|\bmake +(?:-C|--directory)|\bcd .*\bmake\b",
                r"\*/|\$\(shell +(?:find|ls)\b",
            ),
            Self::Setuptools | Self::Pyproject => ("", ""),
        }
    }

    pub fn is_python(self) -> bool {
        matches!(self, Self::Setuptools | Self::Pyproject)
    }
}
