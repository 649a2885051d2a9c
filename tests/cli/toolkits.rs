//! `--cuda`: installing toolkits, and building with them.
#![cfg(unix)]

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::cuda::{self, NEW, OLD, kernel, path_with};
use crate::support::{Project, Run};

/// A pip that installs a hollow 13.1.2 slowly, and counts its installs.
const PIP: &str = r#"#!/bin/sh
case "$*" in *--version) exit ;; *==13.1.*) ;; *) echo "No matching distribution" >&2; exit 1 ;; esac
echo Collecting; echo >> installs
echo "$*" > asked
while [ "$1" != --target ]; do shift; done
cuda=$2/nvidia/cu13
mkdir -p "$cuda/bin" "$cuda/lib" "$cuda/nvvm" "$2/cuda_toolkit-13.1.2.0.dist-info"
touch "$cuda/bin/nvcc"
sleep 0.5
touch "$cuda/whole"
"#;

fn with_stand_in_pip() -> Project {
    let project = Project::new();
    project.write_script("bin/python3", PIP);
    project
}

/// Exits 4 if the toolkit is whole, since nothing is measured.
fn ask_for(project: &Project, version: &str) -> Command {
    let mut command = project.command(&[
        "show",
        "--cuda",
        version,
        "--",
        "sh",
        "-c",
        "test -e \"$CUDA_HOME/whole\"",
    ]);
    command
        .env("PATH", path_with(&[project.path("bin")]))
        .env("REGGUARD_CACHE_DIR", project.path("cache"));
    command
}

#[test]
fn libraries_are_installed_beside_a_plain_toolkit() {
    let project = with_stand_in_pip();
    for version in ["13.1", "13.1+curand+cublas", "13.1+cublas+curand", "13.1"] {
        Run::of(&mut ask_for(&project, version)).exits(4);
    }
    assert_eq!(project.read("installs"), "\n\n");
    assert!(project.read("asked").contains(",cublas,curand]==13.1.*"));
    project.write("k.cu", "#include <cublas_v2.h>\n");
    project.run("init").exits(0).says("--cuda 13.4.3+cublas ");
}

#[test]
fn runs_that_start_together_share_one_install() {
    let project = with_stand_in_pip();
    let runs = std::thread::scope(|scope| {
        let threads =
            [(); 3].map(|()| scope.spawn(|| Run::of(&mut ask_for(&project, "13.1")).exits(4)));
        threads.map(|thread| thread.join().unwrap())
    });
    assert_eq!(project.read("installs"), "\n");
    let installer = runs
        .into_iter()
        .find(|run| run.stderr.contains("Installed"))
        .unwrap();
    installer.says("cache/cuda/13.1.2").says("NVIDIA's licence");
}

#[test]
fn a_cached_toolkit_needs_no_pip_and_a_damaged_one_is_replaced() {
    let project = with_stand_in_pip();
    for version in ["13.1", "13.1.2", "13.1.2.0", "13"] {
        Run::of(&mut ask_for(&project, version)).exits(4);
    }
    assert_eq!(project.read("installs"), "\n");
    std::fs::remove_dir_all(project.path("cache/cuda/13.1.2/nvidia/cu13/bin")).unwrap();
    Run::of(&mut ask_for(&project, "13.1"))
        .exits(4)
        .says("Installed");
}

#[test]
fn a_version_that_cannot_be_had_says_what_to_do() {
    let project = with_stand_in_pip();
    let refusal = |version| Run::of(&mut ask_for(&project, version)).exits(2);
    refusal("11.8").says("12.0 and later").says("nvidia/cuda");
    refusal("12.7").says("12.6.3, 12.8.0");
    refusal("12.9+tileiras").says("13.4.3+tileiras");
    refusal("latest").says("like 12.9");
    refusal("13.99")
        .says("No matching distribution")
        .says("pip index versions");
    assert_eq!(
        project.path("cache/cuda").read_dir().unwrap().count(),
        1,
        "only the lock is left"
    );
    Run::of(ask_for(&project, "13.1").env("PATH", "/nowhere"))
        .exits(2)
        .says("needs pip");
    let mut without_conda = ask_for(&project, "12.4");
    for variable in ["MAMBA_EXE", "CONDA_EXE", "CONDA"] {
        without_conda.env_remove(variable);
    }
    Run::of(without_conda.env("PATH", "/nowhere"))
        .exits(2)
        .says("none of micromamba, mamba and conda");
}

#[test]
fn a_failure_of_conda_shows_its_reason() {
    let project = Project::new();
    // As micromamba does.
    project.write_script(
        "bin/micromamba",
        "#!/bin/sh\ncase \"$*\" in *--quiet*) ;; *) echo nothing provides it ;; esac\nexit 1\n",
    );
    Run::of(&mut ask_for(&project, "12.4"))
        .exits(2)
        .says("nothing provides it");
}

#[test]
fn the_first_release_of_13_compiles_and_names_one_that_links() {
    let project = Project::new();
    project.write("k.cu", kernel("scale", 8));
    project
        .run("show --cuda 13.0.0 -- nvcc -c k.cu")
        .exits(0)
        .says("scale");
    project
        .run("show --cuda 13.0.0 -- nvcc -shared k.o")
        .exits(3)
        .says("cannot link: run with `--cuda 13.0.3`");
    project.write("Dockerfile", "FROM nvidia/cuda:13.0.0-devel");
    project.run("init").exits(0).says("--cuda 13.0.3 ");
}

#[test]
fn a_killed_install_leaves_nothing_for_good_and_a_good_one_is_quiet() {
    let project = with_stand_in_pip();
    let mut killed = ask_for(&project, "13.1").spawn().unwrap();
    while !project.path("asked").exists() {
        assert!(killed.try_wait().unwrap().is_none(), "pip was never run");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    killed.kill().unwrap();
    killed.wait().unwrap();
    let folders = || {
        let entries = project.path("cache/cuda").read_dir().unwrap();
        BTreeSet::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()))
    };
    let run = Run::of(&mut ask_for(&project, "13.1")).exits(4);
    assert!(!run.stderr.contains("Collecting"), "{run}");
    assert_eq!(Vec::from_iter(folders()), ["13.1.2", "install.lock"]);

    project.write("cache/cuda/partial-old/toolkit/file", "");
    Run::of(&mut ask_for(&project, "13.1")).exits(4);
    assert_eq!(folders().len(), 2);
}

#[test]
fn a_program_links_with_no_extra_flags() {
    let project = Project::new();
    project.write(
        "k.cu",
        kernel("scale", 8) + "int main() { scale<<<1, 1>>>(nullptr); }",
    );
    let build = "nvcc -c k.cu && nvcc k.o && g++ k.o -L$CUDA_HOME/lib64 -lcudart";
    for version in [OLD, NEW] {
        project
            .run(&format!("show --cuda {version} -- sh -c '{build}'"))
            .exits(0)
            .says("scale");
    }
    assert!(cuda::bin(NEW).join("cuobjdump").is_file());
}

const DRIVER_CALL: &str =
    "#include <cuda.h>\nint start() { return cuInit(0) + cuMemcpyHtoD(0, 0, 0); }\n";

/// With nvcc and without, and through a shared library that the program links.
fn links_the_driver(version: &str) -> Run {
    let project = Project::new();
    project.write("k.cu", kernel("scale", 8) + DRIVER_CALL);
    project.write(
        "main.cpp",
        "#include <nvml.h>\nint start();\nint main() { return start() + nvmlInit(); }\n",
    );
    let build = "nvcc -arch=sm_$0 --default-stream per-thread -shared -Xcompiler -fPIC k.cu -lcuda -o libk.so && \
                 g++ -I$CUDA_HOME/include main.cpp -L. -lk -L$CUDA_HOME/lib64 -lnvidia-ml -lcudart";
    let arch = if version.starts_with("12") { 70 } else { 80 };
    project
        .run(&format!(
            "show --cuda {version}+nvml -- sh -c '{build}' {arch}"
        ))
        .exits(0)
}

#[test]
fn the_drivers_libraries_link_with_no_driver() {
    links_the_driver(NEW).says("scale");
}

#[test]
#[ignore = "needs micromamba"]
fn cuda_12_comes_from_conda_forge_and_compiles_for_sm_70() {
    links_the_driver("12.4").says("sm_70").says("nvcc 12.4.131");
    links_the_driver("12.4.131").says("nvcc 12.4.131");
}

#[test]
#[ignore = "needs cmake and micromamba"]
fn cmake_finds_the_driver_in_either_kind_of_toolkit() {
    for version in ["12.4+nvml", OLD] {
        let project = Project::new();
        let lists = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX CUDA)\nfind_package(CUDAToolkit REQUIRED)\n\
                     add_library(p SHARED k.cu)\ntarget_link_libraries(p CUDA::cuda_driver CUDA::cudart)\n";
        project
            .write("CMakeLists.txt", lists)
            .write("k.cu", kernel("scale", 8) + DRIVER_CALL);
        let build = "cmake -S . -B b -DCMAKE_CUDA_ARCHITECTURES=80 && cmake --build b";
        project
            .run(&format!("show --cuda {version} -- sh -c '{build}'"))
            .exits(0)
            .says("scale");
    }
}

#[test]
#[ignore = "needs micromamba"]
fn blame_spans_12_and_13() {
    let project = Project::new();
    project.write("k.cu", kernel("scale", 8));
    let run = project
        .run(&format!(
            "blame --old 12.4+nvml --new {NEW} --format json -- nvcc -arch=sm_80 -c k.cu"
        ))
        .exits(0);
    assert_eq!(
        (&run.json()["old"], &run.json()["compared"]),
        (&"nvcc 12.4.131".into(), &1.into())
    );
}

#[test]
fn a_failed_build_names_the_value_that_mends_it() {
    let project = Project::new();
    project
        .write("k.cu", kernel("scale", 8))
        .write("blas.cu", "#include <cublas_v2.h>\n");
    let fails = |flags: &str| {
        project
            .run(&format!("show --cuda {NEW} -- nvcc {flags}"))
            .exits(3)
    };
    fails("-c blas.cu").says("`--cuda 13.4.3+cublas`");
    fails("-shared -Xcompiler -fPIC k.cu -lcufft").says("`--cuda 13.4.3+cufft`");
    fails("-c -arch=sm_70 k.cu").says("`--cuda 12.9.1`");
    fails("-c -arch=sm_35 k.cu").says("nothing older than sm_50");
    project
        .write(
            "old.cu",
            "#include <thrust/version.h>\n#include <thrust/detail/config.h>\n",
        )
        .write(
            "clock.cu",
            "int rate(cudaDeviceProp of) { return of.clockRate; }\n",
        )
        .write("host.cpp", "#include <cuda_runtime.h>\n");
    fails("-c -std=c++14 old.cu")
        .says("`--cuda 12.9.1`")
        .says("-std=c++17");
    fails("-c clock.cu").says("CUDA 13 removed");
    project
        .run(&format!("show --cuda {NEW} -- g++ -c host.cpp"))
        .exits(3)
        .says("export CPATH");
}

#[test]
fn a_run_with_no_kernels_names_its_one_cause() {
    let project = Project::new();
    project
        .write("k.cu", kernel("scale", 8))
        .write("none.cu", "int x;")
        .write("host.c", "int x;");
    let gives = |build: &str, cause: &str| {
        project
            .run(&format!("show --cuda {NEW} -- {build}"))
            .exits(4)
            .says(cause)
    };
    gives("true", "no GPU compiler ran, and the build wrote no binary");
    gives(
        "cc -c host.c",
        "no GPU compiler ran, and the build made only host code",
    );
    gives("nvcc -c none.cu", "a GPU compiler ran, but made no kernel");
    gives("nvcc -c -arch=compute_80 k.cu", "the targets are PTX only");
}
