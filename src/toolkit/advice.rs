//! Suggests the `--cuda` value, or another remedy, for a build that failed for lack of something.

use std::collections::BTreeSet;

use super::request::Library;
use super::{CudaRequest, OLDEST_ARCH, compiles_for, conda_releases};
use crate::model::Toolchain;
use crate::read::log::Lack;

/// `asked` is the run's `--cuda`, and `ran` the compilers that the build ran.
pub fn after_failure(
    lacks: &BTreeSet<Lack>,
    asked: Option<CudaRequest>,
    ran: &Toolchain,
) -> Option<String> {
    let nvcc = ran.compilers().find(|compiler| &*compiler.family == "nvcc");
    let own = nvcc
        .and_then(|nvcc| nvcc.version.parse::<super::Version>().ok())
        .map(|version| version.series());
    let own = own.filter(|series| {
        series.major() >= super::FIRST_WHEEL
            || conda_releases::releases().any(|release| series.covers(&release))
    });
    let (current, last_of_12) = (CudaRequest::current(), CudaRequest::last_of_12());
    // If not, the nvcc that ran is older than any that can be installed.
    let is_known = asked.is_some() || own.is_some();
    let mut wanted = asked
        .clone()
        .or(own.map(CudaRequest::of))
        .unwrap_or(current.clone());
    let (mut causes, mut otherwise) = (Vec::new(), None);
    for lack in lacks {
        let is_current = wanted.version >= current.version.series();
        match lack {
            Lack::File(file) => match Library::with_file(file) {
                Some(library) if wanted.libraries.insert(library.name) || asked.is_none() => {
                    causes.push(format!("{} is not installed", library.name))
                }
                None if asked.is_none() && is_of_every_toolkit(file) => {
                    causes.push(format!("`{file}` was not found"))
                }
                None if is_of_every_toolkit(file) => {
                    otherwise = Some(
                        "The build looks for the toolkit at a path of its own. Start it with `export CPATH=\"$CUDA_HOME/include\" LIBRARY_PATH=\"$CUDA_HOME/lib64:$LIBRARY_PATH\"`.",
                    );
                }
                _ => {}
            },
            Lack::Nvcc if asked.is_some() => {
                otherwise = Some(
                    "The build looks for nvcc at a path of its own. Have it take nvcc from PATH, or pass it \"$CUDA_HOME\" in the variable that holds that path.",
                );
            }
            Lack::Nvcc => causes.push("no nvcc was found".to_owned()),
            Lack::OlderPtxas => {
                otherwise = Some(
                    "GCC checked its PTX with the ptxas on PATH, which refused it. regguard skips that check only where it has shims and the build keeps its COMPILER_PATH. To skip it yourself, link with -foffload-options=nvptx-none=-Wa,--no-verify.",
                );
            }
            Lack::OlderHostCompiler if is_current => {
                otherwise = Some(
                    "This nvcc does not support the host compiler. Choose an older one, as with NVCC_CCBIN=g++-14.",
                );
            }
            Lack::OlderHostCompiler | Lack::OlderGlibc if !is_current => {
                let what = if *lack == Lack::OlderGlibc {
                    "this glibc"
                } else {
                    "this host compiler"
                };
                causes.push(format!("this nvcc does not support {what}"));
                otherwise = Some(
                    "To stay with that toolkit, build on an older system, such as ubuntu-24.04 for 12.4 and later.",
                );
                wanted.version = current.version.clone();
            }
            Lack::Arch(number) if *number < OLDEST_ARCH => {
                otherwise = Some(
                    "CUDA 12 and later compile for nothing older than sm_50. Take the older architectures out of the build, or use an older toolkit of your own without --cuda.",
                );
            }
            Lack::Arch(number) => {
                let mut releases = [&current.version, &last_of_12.version].into_iter();
                let fitting = releases.find(|release| compiles_for(release, *number));
                if let Some(release) =
                    fitting.filter(|_| !is_known || !compiles_for(&wanted.version, *number))
                {
                    causes.push(format!("this nvcc does not compile for sm_{number}"));
                    wanted.version = release.clone();
                }
            }
            Lack::LinkStub if super::cannot_link(&wanted.version) => {
                causes.push(format!("the wheels of {} cannot link", wanted.version));
                wanted.version = super::exact(&wanted.version)?;
            }
            Lack::Gpu => {
                otherwise = Some(
                    "The build asks for the architecture `native`, which takes a GPU. Have it set that only if CMAKE_CUDA_ARCHITECTURES is not defined, and pass -DCMAKE_CUDA_ARCHITECTURES.",
                );
            }
            Lack::NewerDialect | Lack::OlderApi if wanted.version.major() > 12 => {
                if *lack == Lack::NewerDialect {
                    causes.push("CUDA 13's Thrust, CUB and libcu++ need C++17".to_owned());
                    otherwise = Some("To stay with CUDA 13, build with -std=c++17.");
                } else {
                    causes.push("the code uses what CUDA 13 removed or changed".to_owned());
                }
                wanted.version = last_of_12.version.clone();
            }
            _ => {}
        }
    }
    causes.dedup();
    let remedy = (!causes.is_empty()).then(|| {
        format!(
            "It seems that {}: run with `--cuda {wanted}` (in the Action, `cuda: \"{wanted}\"`).",
            causes.join(", and ")
        )
    });
    remedy
        .into_iter()
        .chain(otherwise.map(str::to_owned))
        .reduce(|first, second| format!("{first} {second}"))
}

fn is_of_every_toolkit(file: &str) -> bool {
    [
        "cuda",
        "cuda.h",
        "cuda_driver",
        "cudart",
        "cudart_static",
        "cuda_runtime.h",
        "cuda_runtime_api.h",
    ]
    .contains(&file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(output: &str, asked: Option<&str>, ran: &str) -> String {
        let lacks = output.lines().filter_map(Lack::of).collect();
        after_failure(&lacks, asked.map(|text| text.parse().unwrap()), &ran.into())
            .unwrap_or_default()
    }

    #[test]
    fn each_failure_gets_the_value_that_mends_it() {
        let glibc = r#"mathcalls.h(206): error: exception specification is incompatible with that of previous function "rsqrt""#;
        let gcc = "host_config.h:143:2: error: #error -- unsupported GNU version! gcc versions later than 13 are not supported!";
        for (output, asked, ran, expected) in [
            (
                "a.cu:1:10: fatal error: cublas_v2.h: No such file or directory\n/usr/bin/ld: cannot find -lnvidia-ml: No such file",
                Some("13.0+curand"),
                "",
                "`--cuda 13.0+cublas+curand+nvml`",
            ),
            (
                "a.cu:1:10: fatal error: 'nvtx3/nvToolsExt.h' file not found",
                None,
                "nvcc 12.6.85",
                "`--cuda 12.6+nvtx`",
            ),
            ("    CUDA::cufft", Some("12.4"), "", "`--cuda 12.4+cufft`"),
            (
                "sh: 1: tileiras: not found",
                Some("13.4"),
                "",
                "`--cuda 13.4+tileiras`",
            ),
            (
                "make: nvcc: No such file or directory",
                None,
                "",
                "`--cuda 13.4.3`",
            ),
            (
                "/bin/sh: 1: /usr/local/cuda/bin/nvcc: not found",
                Some("13.4"),
                "",
                "a path of its own",
            ),
            (
                glibc,
                Some("13.0+cublas"),
                "",
                "glibc: run with `--cuda 13.4.3+cublas`",
            ),
            (
                gcc,
                None,
                "nvcc 12.4.131",
                "host compiler: run with `--cuda 13.4.3`",
            ),
            (gcc, Some("13.4"), "", "NVCC_CCBIN"),
            (
                "nvcc fatal   : Unsupported gpu architecture 'compute_70'",
                Some("13.4+cublas"),
                "",
                "`--cuda 12.9.1+cublas`",
            ),
            (
                "nvcc fatal   : Unsupported gpu architecture 'sm_120a'",
                Some("12.4"),
                "",
                "`--cuda 13.4.3`",
            ),
            (
                "nvcc fatal   : Unsupported gpu architecture 'sm_101'",
                Some("13.4"),
                "",
                "`--cuda 12.9.1`",
            ),
            (
                "nvcc fatal   : Unsupported gpu architecture 'sm_90'",
                None,
                "nvcc 11.4.152",
                "`--cuda 13.4.3`",
            ),
            (
                r#"a.cu(3): error: class "cudaDeviceProp" has no member "clockRate""#,
                Some("13.4"),
                "",
                "removed or changed: run with `--cuda 12.9.1`",
            ),
            (
                "gemm.c:(.text+0x1dd): undefined reference to `cudaThreadSynchronize'",
                Some("13.4+cublas"),
                "",
                "`--cuda 12.9.1+cublas`",
            ),
            (
                r#"  CUDA_ARCHITECTURES is set to "native", but no GPU was detected."#,
                Some("13.4"),
                "",
                "only if CMAKE_CUDA_ARCHITECTURES is not defined",
            ),
        ] {
            let given = advice(output, asked, ran);
            assert!(given.contains(expected), "{output}: {given}");
        }
    }

    #[test]
    fn no_toolkit_is_offered_for_an_architecture_that_none_has() {
        for asked in ["13.4", "12.9"] {
            let given = advice(
                "nvcc fatal   : Unsupported gpu architecture 'compute_35'",
                Some(asked),
                "",
            );
            assert!(
                given.starts_with("CUDA 12 and later compile for nothing older"),
                "{given}"
            );
        }
    }

    #[test]
    fn other_failures_get_none() {
        for output in [
            "a.cu:1:10: fatal error: mpi.h: No such file or directory",
            "ld: cannot find -lcublas",
            "a.cu(3): error: expected a \";\"",
        ] {
            assert_eq!(advice(output, Some("13.4+cublas"), ""), "", "{output}");
        }
    }
}
