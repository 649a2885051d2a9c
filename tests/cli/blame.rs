//! `blame`, with real toolkits.
#![cfg(unix)]

use serde_json::json;

use crate::support::cuda::{self, NEW, OLD, path_with};
use crate::support::{Project, Run};

const COMPILE: &str = "nvcc -arch=sm_86 -c k.cu -o out/k.o -MD -MF k.d -Xcompiler -MMD";

fn project() -> Project {
    let project = Project::new();
    let steady = "__global__ void steady() {}\n";
    project.write(
        "k.cu",
        [include_str!("../data/transpose_planes.cu"), steady].concat(),
    );
    project
}

#[test]
fn both_directions_blame_the_same_stage() {
    let project = project();
    let folder = cuda::bin(NEW).join("..").display().to_string();
    for (old, new, before, after) in [(OLD, &*folder, 56, 40), (NEW, OLD, 40, 56)] {
        let run = project
            .run(&format!(
                "blame --format json --old {old} --new {new} -- {COMPILE}"
            ))
            .exits(0);
        let report = run.json();
        let [kernel] = &report["kernels"].as_array().unwrap()[..] else {
            panic!("{run}")
        };
        assert_eq!(kernel["name"], "transpose_planes<8>");
        assert_eq!(kernel["arch"], "sm_86");
        assert_eq!(kernel["before"]["registers"], before);
        assert_eq!(kernel["after"]["registers"], after);
        assert_eq!(kernel["stage"], "front-end");
        assert_eq!(kernel["pairings"].as_array().unwrap().len(), 3);
        run.says("the ptxas of nvcc 13.0.88 refused the PTX of nvcc 13.4.92");
    }
    assert_eq!(project.git(&["status", "--short"]), "?? k.cu\n");
}

#[test]
fn bisecting_names_the_release_and_passes_over_one_that_cannot_be_had() {
    let project = project();
    let index = "#!/bin/sh\ncase $3 in --version) ;; index) echo 'Available versions: 13.5.0, 13.4.3, 13.2.99, 13.0.2, 12.9.1' ;; *) exit 1 ;; esac\n";
    project.write_script("bin/python3", index);
    for version in [OLD, NEW] {
        cuda::bin(version);
    }
    let mut command = project.command(&["blame", "--bisect", "--old", NEW, "--new", OLD, "--"]);
    Run::of(
        command
            .args(COMPILE.split(' '))
            .env("PATH", path_with(&[project.path("bin")])),
    )
    .exits(0)
    .says("transpose_planes<8> on sm_86: registers 40 → 56")
    .says("First moved in 13.4.3, after 13.0.2: registers 56 → 40")
    .says("CUDA 13.2.99 was left out")
    .says("1 of 2 kernels moved");
}

#[test]
fn one_toolkit_against_itself_moves_nothing() {
    let archs = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
    let line = format!("blame --format json --old {OLD} --new {OLD} -- nvcc {archs} -t 2 -c k.cu");
    let report = project().run(&line).exits(0).json();
    assert_eq!(report["compared"], 4);
    assert_eq!(report["kernels"], json!([]));
    assert_eq!(report["diagnostics"], json!([]));
}

#[test]
fn what_cannot_be_blamed_is_explained() {
    let project = Project::new();
    project.write("bad.cu", "not C++").write("empty.cu", "");
    let blame = |rest: &str| project.run(&format!("blame --old {OLD} --new {rest}"));
    blame(&format!("{OLD} -- make"))
        .exits(2)
        .says("needs the nvcc command");
    blame(&format!("{OLD} -- nvcc absent.cu"))
        .exits(2)
        .says("a .cu file that exists");
    blame("/nowhere -- nvcc bad.cu")
        .exits(2)
        .says("neither a folder");
    blame(&format!("{OLD} -- nvcc -c bad.cu"))
        .exits(3)
        .says("bad.cu(1)");
    blame(&format!("{OLD} -- nvcc -c empty.cu"))
        .exits(4)
        .says("no kernels");
}
