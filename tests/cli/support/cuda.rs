//! Real compilers, installed by regguard's own `--cuda`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::{Project, Run};

/// For `--cuda`. Its nvcc is `nvcc 13.0.88`.
pub const OLD: &str = "13.0.2";
/// For `--cuda`. Its nvcc is `nvcc 13.4.92`, and it has cuobjdump.
pub const NEW: &str = "13.4.3";

/// The folder that holds this version's nvcc and ptxas.
pub fn bin(version: &str) -> PathBuf {
    let project = Project::new();
    let run = project
        .run(&format!(
            r#"show --cuda {version} -- sh -c 'printf %s "$CUDA_HOME" > home'"#
        ))
        .exits(4);
    assert!(project.path("home").exists(), "{run}");
    PathBuf::from(project.read("home")).join("bin")
}

/// A PATH with these folders before the machine's own.
pub fn path_with(dirs: &[PathBuf]) -> OsString {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths(
        dirs.iter()
            .cloned()
            .chain(std::env::split_paths(&inherited)),
    )
    .unwrap()
}

/// One line of source: a function that keeps this many values live, and so needs about as many
/// registers. `head` is all that precedes its parameters, such as `__global__ void scale`.
pub fn function(head: &str, values: u32) -> String {
    let each = format!("_Pragma(\"unroll\") for (int i = 0; i < {values}; i++)");
    format!(
        "{head}(volatile float* p) {{ float v[{values}]; {each} v[i] = p[i]; {each} p[i] = v[{values} - 1 - i]; }}\n"
    )
}

pub fn kernel(name: &str, values: u32) -> String {
    function(&format!("__global__ void {name}"), values)
}

/// The registers in what `show --format json` printed, by `name arch`.
#[track_caller]
pub fn registers(run: &Run) -> BTreeMap<String, u64> {
    let measurement = run.json();
    let row = |kernel: &serde_json::Value| {
        let [name, arch] = ["name", "arch"].map(|key| kernel[key].as_str().unwrap());
        (
            format!("{name} {arch}"),
            kernel["registers"].as_u64().unwrap(),
        )
    };
    measurement["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(row)
        .collect()
}
