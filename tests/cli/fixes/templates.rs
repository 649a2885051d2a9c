//! Edits that are narrowed to the instantiations that need them.

use super::*;

const TUNING: &str = "template <int N> constexpr __host__ __device__ int blocks() { return 1; }\n";

fn instances(counts: &[u32]) -> String {
    String::from_iter(
        counts
            .iter()
            .map(|count| format!("void* use{count} = (void*)gather<{count}>;\n")),
    )
}

#[test]
fn each_instantiation_gets_its_own_minimum_blocks_in_one_edit() {
    let project = Project::new();
    // Minimum blocks of 1 let ptxas spend registers. Instantiation 3 has had them all along.
    let source = |blocks: &str| {
        let head = format!(
            "{TUNING}template <int N> __global__ void __launch_bounds__(N * 128, {blocks})\ngather"
        );
        (gather(&head, "1") + &instances(&[1, 2, 3])).replace('\n', "\r\n")
    };
    regress(
        &project,
        NVCC,
        "k.cu",
        &source("N == 3"),
        &source("blocks<N>()"),
    );
    let run = regguard(
        &project,
        "check --fix --format json --output text=report.txt",
        NVCC,
    )
    .exits(1);
    let patch = run.json()["findings"][0]["fixes"][0]["patch"].take();
    assert_eq!(
        project
            .read("report.txt")
            .matches(patch.as_str().unwrap())
            .count(),
        1
    );
    assert_eq!(
        compiles(&run),
        ["k.cu as it is", "k.cu with an edit at k.cu:2"]
    );
    let findings = run.findings("occupancy");
    let fixes = Vec::from_iter(findings.iter().map(recommended));
    assert_eq!(fixes.len(), 2);
    assert!(fixes[0]["edit"] == fixes[1]["edit"] && fixes[0]["value"] != fixes[1]["value"]);
    assert_eq!(
        project.read("k.cu"),
        source("N == 1 ? 16 :\n    N == 2 ? 8 :\n    blocks<N>()")
    );
    for (finding, fix) in findings.iter().zip(&fixes) {
        assert_mended(&project, NVCC, finding["name"].as_str().unwrap(), fix);
    }
}

#[test]
fn an_instantiation_that_would_spill_is_left_out_of_the_edit() {
    let project = Project::new();
    let source = |values: &str| {
        let body = format!("{{ if (N == 1) heavy<{values}>(p); else light(x, y, n, m); }}");
        [
            gather("__device__ __forceinline__ void light", "1"),
            cuda::function("template <int V> __device__ __forceinline__ void heavy", 4848).replace("4848", "V"),
            format!("template <int N> __global__ void __launch_bounds__(256{})\n", if values == "8" { "" } else { ", 1" }),
            format!("gather(const double2* __restrict__ x, double2* __restrict__ y, int n, int m, float* p) {body}\n"),
            instances(&[1, 2]),
        ]
        .concat()
    };
    regress(&project, NVCC, "k.cu", &source("8"), &source("60"));
    let findings = regguard(&project, "check --fix --format json", NVCC)
        .exits(1)
        .findings("occupancy");
    assert_eq!(findings[0]["name"], "gather<1>");
    assert_says(
        &fix_of(&findings[0], "launch-bounds", "rejected")["note"],
        "it spills",
    );
    assert!(
        project
            .read("k.cu")
            .contains("__launch_bounds__(256, N == 2 ? 8 : 1)")
    );
    let rebuilt = regguard(&project, "show --format json", NVCC).exits(0);
    assert_predicted(&rebuilt, "gather<2>", &recommended(&findings[1]));
    assert_eq!(
        rebuilt.json()["kernels"][0]["registers"],
        findings[0]["after"]["registers"]
    );
}

#[test]
fn a_new_maxnreg_holds_the_other_instantiations_where_they_are() {
    let project = Project::new();
    let source = |fields: &str| {
        gather("template <int N> __global__ void gather", fields) + &instances(&[4, 8])
    };
    regress(
        &project,
        NVCC,
        "k.cu",
        &source("(N == 8 ? 1 : N)"),
        &source("N"),
    );
    let run = regguard(&project, "check --fix --format json", NVCC).exits(1);
    let fix = recommended(&run.json()["findings"][0]);
    assert_says(
        &fix["edit"]["new"],
        "__maxnreg__(N == 4 ? 48 :\n    N == 8 ? 32 :\n    255)",
    );
    assert_mended(&project, NVCC, "gather<8>", &fix);
}

#[test]
fn a_tuning_expression_is_never_replaced() {
    let project = Project::new();
    let source = |blocks| {
        gather(
            &format!(
                "#define BLOCKS {blocks}\n__global__ void __launch_bounds__(128 // four warps\n * 2, BLOCKS) gather"
            ),
            "1",
        )
    };
    regress(&project, NVCC, "k.cu", &source(0), &source(1));
    let run = regguard(&project, "check --fix --format json", NVCC).exits(1);
    let fix = fix(&run, "launch-bounds", "untried");
    assert_eq!(fix["text"], "__launch_bounds__(128 * 2, 8)");
    assert_says(&fix["note"], "its limit is `BLOCKS`");
    assert_says(&fix["note"], "make it give 8");
    assert!(
        fix["patch"].is_null() && fix["result"]["registers"] == 32,
        "{fix}"
    );
    assert_eq!(project.read("k.cu"), source(1));
}

#[test]
fn files_that_were_not_built_are_compiled_only_for_an_edit_that_holds_and_reaches_them() {
    let project = Project::new();
    let nvcc = cuda::bin(cuda::OLD).join("nvcc");
    let entry = serde_json::json!([{"directory": project.root(), "arguments": [nvcc, "-arch=sm_80", "-c", "other.cu"]}]);
    project.write("compile_commands.json", entry.to_string());
    project.write("k.cu", "#include \"k.cuh\"\n".to_owned() + &instances(&[2]));
    project.write(
        "other.cu",
        "#include \"k.cuh\"\n".to_owned() + &instances(&[1]),
    );
    let of_other = |before: &str, after: &str| {
        regress(&project, NVCC, "k.cuh", before, after);
        let run = regguard(&project, "check --partial --format json", NVCC).exits(1);
        let count = compiles(&run)
            .iter()
            .filter(|line| line.starts_with("other.cu"))
            .count();
        (
            count,
            run.json()["findings"][0]["fixes"][0]["status"].take(),
        )
    };
    let plain = |fields| gather("template <int N> __global__ void gather", fields);
    assert_eq!(
        of_other(&plain("1"), &plain("(N == 2 ? 8 : 1)")),
        (2, "verified".into())
    );
    let heavy = |values| cuda::function("template <int N> __global__ void gather", values);
    assert_eq!(of_other(&heavy(8), &heavy(60)), (0, "rejected".into()));
    let bounded = |blocks| {
        gather(
            &format!("template <int N> __global__ void __launch_bounds__(256, {blocks}) gather"),
            "1",
        )
    };
    assert_eq!(of_other(&bounded(0), &bounded(1)), (0, "verified".into()));
}
