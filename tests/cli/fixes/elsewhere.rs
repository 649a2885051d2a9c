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

#[test]
fn maxnreg_is_not_put_beside_launch_bounds_that_another_variant_has() {
    let project = Project::new();
    let source = |fields| gather("__global__ void BOUNDS gather", fields);
    let (build, bounded) = (
        format!("{NVCC} -DBOUNDS="),
        format!("{NVCC} '-DBOUNDS=__launch_bounds__(256)'"),
    );
    regguard(
        project.write("k.cu", source("1")),
        "update --variant tuned",
        &bounded,
    )
    .exits(0);
    regress(&project, &build, "k.cu", &source("1"), &source("8"));
    assert_says(
        &fix(&check(&project, &build).exits(1), "maxnreg", "untried")["note"],
        "variant tuned",
    );
}

/// A header's kernel regresses in k.cu. b.cu has it with more fields, after this line.
fn shared_header(in_b: &str) -> Project {
    let project = Project::new();
    let user = |fields| {
        format!("#define FIELDS {fields}\n#include \"k.cuh\"\nvoid* use{fields} = (void*)gather;\n")
    };
    project.write("k.cuh", gather("static __global__ void gather", "FIELDS"));
    project.write("b.cu", format!("{in_b}\n{}", user(4)));
    regress(
        &project,
        "nvcc -arch=sm_80 -c k.cu b.cu",
        "k.cu",
        &user(1),
        &user(8),
    );
    project
}

#[test]
fn a_kernel_that_a_macro_renames_is_tried_too() {
    let project = shared_header("#define gather wide");
    let run = check(&project, "nvcc -arch=sm_80 -c k.cu b.cu").exits(1);
    assert_says(
        &fix(&run, "maxnreg", "rejected")["note"],
        "wide on sm_80 spills",
    );
}

#[test]
fn a_namesake_that_was_not_rebuilt_is_tried_or_leaves_a_doubt() {
    let project = shared_header("");
    let note = |status| {
        let run = regguard(
            &project,
            "check --partial --format json",
            "nvcc -arch=sm_80 -c k.cu -o k.o",
        )
        .exits(1);
        fix(&run, "maxnreg", status)["note"].take()
    };
    assert_says(&note("untried"), "also reaches gather");
    // The same source, for a target that was not built.
    let nvcc = cuda::bin(cuda::OLD).join("nvcc");
    let entry = serde_json::json!([{"directory": project.root(), "arguments": [nvcc, "-arch=sm_80", "-DWIDE", "-c", "k.cu", "-o", "wide.o"]}]);
    project.write("compile_commands.json", entry.to_string());
    project.write(
        "k.cu",
        project.read("k.cu").replace(
            "#define FIELDS 8",
            "#ifdef WIDE\n#define FIELDS 4\n#else\n#define FIELDS 8\n#endif",
        ),
    );
    assert_says(&note("rejected"), "spills");
}
