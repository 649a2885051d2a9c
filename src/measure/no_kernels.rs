//! Why a run has no kernels.

use crate::model::{Code, Diagnostic};

/// What a build did.
#[derive(Clone, Copy)]
pub struct Activity {
    pub ran_gpu_compiler: bool,
    /// It wrote an object, a library or a program below the working directory.
    pub wrote_binaries: bool,
    /// Why a compiler that its programs loaded gave nothing.
    pub at_run_time: Option<&'static str>,
}

pub fn of_part() -> Diagnostic {
    Code::NoKernels
        .says_mildly("no kernels were measured; nothing in this part of the build was checked")
}

/// `build` is `None` where only inputs were read. `others` is what else was said of the run.
pub fn of_whole(build: Option<Activity>, others: &[Diagnostic]) -> Diagnostic {
    let has = |code| others.iter().any(|other| other.is(code));
    let cause = match build {
        _ if has(Code::PtxOnly) => {
            "the targets are PTX only, such as `code=compute_80`, so ptxas never ran. Add an `sm_` target"
        }
        _ if has(Code::HostOnly) => "the binaries hold no GPU code",
        _ if has(Code::PrebuiltKernels) => {
            "the build only linked GPU code that it did not compile. Build from clean, as with `make -B`, or give the build folder as an input"
        }
        None => {
            "the inputs hold no report of ptxas. Let regguard run the build, or build with `-Xptxas -v` and save its standard error too. For AMD, give the binaries"
        }
        Some(Activity {
            ran_gpu_compiler: true,
            ..
        }) => {
            "a GPU compiler ran, but made no kernel. The files that it compiled have none, or its targets are PTX only"
        }
        Some(Activity {
            at_run_time: Some(cause),
            ..
        }) => cause,
        Some(Activity {
            wrote_binaries: true,
            ..
        }) => {
            "no GPU compiler ran, and the build made only host code. Switch its GPU code on, as with a CMake \
             option, -fopenacc or an nvcc on PATH (--cuda installs one). If its GPU files were up to date, build from clean"
        }
        Some(_) => {
            "no GPU compiler ran, and the build wrote no binary here. If it was up to date, build from clean, as with \
             `make -B`, or give the build folder as an input, or use --partial"
        }
    };
    Code::NoKernels.says(format!("no kernels were measured: {cause}."))
}
