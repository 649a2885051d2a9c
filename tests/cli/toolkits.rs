//! `--cuda`: installing toolkits, and building with them.
#![cfg(unix)]

use std::process::Command;

use crate::support::cuda::{self, NEW, OLD, kernel, path_with};
use crate::support::{Project, Run};

/// A pip that installs a hollow 13.1.2 slowly, and counts its installs.
const PIP: &str = r#"#!/bin/sh
case "$*" in *--version) exit ;; *==13.1.*) ;; *) echo "No matching distribution" >&2; exit 1 ;; esac
echo >> installs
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
    project.run("init").exits(0).says("--cuda 13.0+cublas ");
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
    refusal("12.4")
        .says("only from CUDA 13.0 on")
        .says("conda-forge");
    refusal("latest").says("like 13.0");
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
