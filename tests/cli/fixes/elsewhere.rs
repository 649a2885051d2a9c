//! An edit must be safe wherever its source is built.

use super::*;

const GUARD: &str = "#if defined(__NVCC__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204\n__maxnreg__(32)\n#endif\n";
const HOPPER: &str = "nvcc -arch=sm_90 -cubin k.cu";

/// Regresses on sm_80, beside a variant that builds it for sm_90 with that many fields.
fn beside_hopper(fields: u32) -> (Project, Run) {
    let project = Project::new();
    let source = |own| {
        let head = format!(
            "#if __CUDA_ARCH__ >= 900\n#define FIELDS {fields}\n#else\n#define FIELDS {own}\n#endif\n__global__ void gather"
        );
        gather(&head, "FIELDS")
    };
    regguard(
        project.write("k.cu", source(1)),
        "update --variant hopper",
        HOPPER,
    )
    .exits(0);
    regress(&project, NVCC, "k.cu", &source(1), &source(8));
    let run = regguard(&project, "check --fix --format json", NVCC).exits(1);
    (project, run)
}

#[test]
fn a_pin_below_another_variants_count_is_not_verified() {
    let (project, run) = beside_hopper(4);
    assert_says(
        &fix(&run, "maxnreg", "untried")["note"],
        "the variant hopper also builds gather on sm_90",
    );
    assert!(!project.read("k.cu").contains("__maxnreg__"));
    let flag = recommended(&run.json()["findings"][0]);
    assert_says(&flag["note"], "Set it for this variant alone");
    assert_mended(
        &project,
        &format!("{NVCC} {}", flag["text"].as_str().unwrap()),
        "gather",
        &flag,
    );
}

#[test]
fn a_pin_that_another_variant_is_within_is_applied_and_passes_there() {
    let (project, run) = beside_hopper(1);
    assert_mended(
        &project,
        NVCC,
        "gather",
        &recommended(&run.json()["findings"][0]),
    );
    regguard(&project, "check --variant hopper", HOPPER).exits(0);
}

#[test]
fn an_unreadable_baseline_leaves_an_edit_unverified() {
    let project = Project::new();
    regress(&project, NVCC, "k.cu", &plain(1), &plain(8));
    project.write(".regguard/baselines/other.yml", "<<<<<<< ours\n");
    assert_says(
        &fix(&check(&project, NVCC).exits(1), "maxnreg", "untried")["note"],
        "variant other cannot be read",
    );
}

#[test]
fn maxnreg_is_hidden_from_an_older_toolkit() {
    let project = Project::new();
    regress(&project, NVCC, "k.cu", &plain(1), &plain(8));
    project.write(
        ".regguard/baselines/old.yml",
        "version: 1\ntoolchain: nvcc 12.0.76\nkernels:\n  - name: gather\n    sm_80: {registers: 48}\n",
    );
    let run = regguard(&project, "check --fix --format json", NVCC).exits(1);
    assert_eq!(
        project.read("k.cu"),
        plain(8).replace("void gather", &format!("void\n{GUARD}gather"))
    );
    assert_mended(
        &project,
        NVCC,
        "gather",
        &recommended(&run.json()["findings"][0]),
    );
}

const ON_THE_CPU: &str = "#ifndef __CUDACC__\n#define __global__\n#define __launch_bounds__(threads)\n\
                          struct double2 {};\nstruct { int x; } threadIdx;\n#endif\n";
const WITH_GCC: &str = "sh -c 'nvcc -arch=sm_80 -cubin k.cu && g++ -x c++ -c k.cu'";

#[test]
fn maxnreg_is_hidden_from_a_host_compiler() {
    let project = Project::new();
    let source = |fields| ON_THE_CPU.to_owned() + &plain(fields);
    regress(&project, WITH_GCC, "k.cu", &source(1), &source(8));
    let run = regguard(&project, "check --fix --format json", WITH_GCC).exits(1);
    assert!(project.read("k.cu").contains(GUARD));
    assert_mended(
        &project,
        WITH_GCC,
        "gather",
        &recommended(&run.json()["findings"][0]),
    );
}

#[test]
fn minimum_blocks_are_not_added_where_a_macro_would_refuse_them() {
    let project = Project::new();
    let source = |values| {
        ON_THE_CPU.to_owned() + &cuda::function("__global__ void __launch_bounds__(256) k", values)
    };
    regress(&project, WITH_GCC, "k.cu", &source(8), &source(30));
    let run = regguard(&project, "check --fix --format json", WITH_GCC).exits(1);
    let fix = &run.json()["findings"][0]["fixes"][0];
    assert_says(&fix["note"], "takes one argument");
    assert_eq!(fix["recommended"], false);
    assert_eq!(project.read("k.cu"), source(30));
}
