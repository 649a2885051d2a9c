//! Stand-ins for the driver's libraries, so that `-lcuda` and `-lnvidia-ml` link with no driver.
//!
//! NVIDIA's installer has them in `lib/stubs` and its wheels do not. They are made here from the
//! names in the headers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use regex::Regex;

use crate::util::environment::Environment;
use crate::util::process::ask;

struct Stub {
    library: &'static str,
    /// How the names of its headers and its functions start.
    headers: &'static str,
    functions: &'static str,
    /// What each function returns: that there is no driver.
    status: u32,
}

const STUBS: [Stub; 2] = [
    Stub {
        library: "libcuda.so",
        headers: "cuda",
        functions: "cu",
        status: 34,
    },
    Stub {
        library: "libnvidia-ml.so",
        headers: "nvml",
        functions: "nvml",
        status: 9,
    },
];

/// The subfolder with the stubs under their sonames, such as `libcuda.so.1`. It is separate because a program may have
/// `lib/stubs` in its search path, and must still load the real driver.
const AS_DRIVER: &str = "as-driver";

fn folder(root: &Path) -> PathBuf {
    root.join("lib/stubs")
}

/// Builds each stub that the toolkit lacks, if it has the header.
pub fn add(root: &Path) -> Result<()> {
    for stub in &STUBS {
        let path = folder(root).join(stub.library);
        let alias = folder(root)
            .join(AS_DRIVER)
            .join(format!("{}.1", stub.library));
        if alias.exists() || !root.join(format!("include/{}.h", stub.headers)).exists() {
            continue;
        }
        fs_err::create_dir_all(folder(root).join(AS_DRIVER))?;
        if !path.exists() {
            stub.compile(root, &path)?;
        }
        #[cfg(unix)]
        fs_err::os::unix::fs::symlink(Path::new("..").join(stub.library), alias)?;
    }
    Ok(())
}

impl Stub {
    fn compile(&self, root: &Path, path: &Path) -> Result<()> {
        let name = Regex::new(&format!(r"(?-u)\b{}[A-Z]\w*", self.functions))?;
        let mut names = BTreeSet::new();
        for entry in fs_err::read_dir(root.join("include"))?.flatten() {
            let file = entry.file_name().to_string_lossy().into_owned();
            // `cuda.h` and `cudaGL.h` are the driver's, and `cuda_runtime.h` is not.
            if file.starts_with(self.headers) && file.ends_with(".h") && !file.contains('_') {
                let text = String::from_utf8_lossy(&fs_err::read(entry.path())?).into_owned();
                // Per-thread streams add these endings by a macro.
                let spellings = name.find_iter(&text).flat_map(|found| {
                    ["", "_ptsz", "_ptds"].map(|end| found.as_str().to_owned() + end)
                });
                names.extend(spellings);
            }
        }
        let aliases = names
            .iter()
            .map(|name| format!("int {name}(void) __attribute__((alias(\"absent\")));\n"));
        let source = format!(
            "static int absent(void) {{ return {}; }}\n{}",
            self.status,
            String::from_iter(aliases)
        );
        let scratch = tempfile::tempdir_in(folder(root))?;
        fs_err::write(scratch.path().join("stub.c"), source)?;
        let compiler = ["gcc", "cc", "clang"]
            .into_iter()
            .find_map(|name| which::which(name).ok());
        let mut compiler = Command::new(compiler.context("there is no C compiler")?);
        compiler.current_dir(&scratch).args([
            "-shared",
            "-fPIC",
            "-nostdlib",
            "stub.c",
            "-o",
            "stub.so",
        ]);
        ask(compiler.arg(format!("-Wl,-soname,{}.1", self.library)))
            .context("the C compiler failed")?;
        Ok(fs_err::rename(scratch.path().join("stub.so"), path)?)
    }
}

/// Lets any linker find them, as NVIDIA's images do.
pub fn offer(root: &Path, environment: &mut Environment) -> Result<()> {
    if folder(root).is_dir() {
        environment.append_folder("LIBRARY_PATH", folder(root))?;
    }
    // A link against a library that uses the driver looks for it where the loader would.
    let as_driver = folder(root).join(AS_DRIVER);
    if as_driver.is_dir() && !super::has_gpu() {
        environment.append_folder("LD_LIBRARY_PATH", as_driver)?;
    }
    Ok(())
}
