//! Real compilers, installed by regguard's own `--cuda`.

use std::path::PathBuf;

use super::Project;

/// For `--cuda`. Its nvcc is `nvcc 13.0.88`.
pub const OLD: &str = "13.0.2";
/// For `--cuda`. Its nvcc is `nvcc 13.4.92`, and it has cuobjdump.
pub const NEW: &str = "13.4.3";

/// The folder that holds this version's nvcc and ptxas.
pub fn bin(version: &str) -> PathBuf {
    let project = Project::new();
    let run = project.run(&format!(
        r#"show --cuda {version} -- sh -c 'printf %s "$CUDA_HOME" > home'"#
    ));
    assert!(project.path("home").exists(), "{run}");
    PathBuf::from(project.read("home")).join("bin")
}
