//! What a policy changes about a verdict.

use serde_json::{Value, json};

use crate::judging::{diff, diff_with, outline};
use crate::support::Project;
use crate::support::ptxas::{log, record, spilling};

#[test]
fn presets_change_levels() {
    let (old, free, costly) = (log(&[("k", 24)]), log(&[("k", 25)]), log(&[("k", 64)]));
    diff(&old, &free).exits(0);
    diff_with("extends: strict", &old, &free).exits(1);
    diff_with("extends: strict", &old, &log(&[("k", 24), ("j", 8)])).exits(1);
    assert_eq!(
        outline(&diff_with("extends: advisory", &old, &costly).exits(0)),
        ["warning occupancy"]
    );
    diff_with("extends: advisory", &old, "").exits(4);
}

#[test]
fn a_block_size_silences_a_step_or_makes_it_a_launch_error() {
    let policy = |size: u32| format!("kernels:\n  - match: k\n    block_size: {size}\n");
    for size in [1, 32] {
        assert_eq!(
            outline(&diff_with(&policy(size), &log(&[("k", 40)]), &log(&[("k", 48)])).exits(0)),
            ["notice registers"]
        );
    }
    let run = diff_with(
        &policy(1024),
        &record("k", "sm_70", 56),
        &record("k", "sm_70", 72),
    )
    .exits(1);
    assert_eq!(outline(&run), ["error launch"]);
}

#[test]
fn a_finding_names_the_line_that_set_its_level() {
    let policy = "rules:\n  registers: warning\nkernels:\n  - match: j\n    rules:\n      registers: error\n  - match: typo\n";
    let run = diff_with(
        policy,
        &log(&[("j", 8), ("k", 8)]),
        &log(&[("j", 9), ("k", 9)]),
    )
    .exits(1);
    let lines: Vec<Value> = run
        .findings("registers")
        .iter()
        .map(|finding| finding["policy"].clone())
        .collect();
    assert_eq!(
        lines,
        [6, 2].map(|line| json!({"path": ".regguard/policy.yml", "line": line}))
    );
    run.says("unused-policy-entry")
        .says(".regguard/policy.yml:7: `typo` matches no kernel");
}

#[test]
fn the_waivers_shown_waive_exactly_their_errors() {
    let awkward = "_Z1kIA3_PPfZ3runiiEUliiE_EvT0_";
    for preset in ["default", "strict"] {
        let (old, new) = (
            log(&[(awkward, 32), ("gone", 8)]),
            spilling(awkward, "sm_80", 64, 8),
        );
        let report = diff_with(&format!("extends: {preset}"), &old, &new)
            .exits(1)
            .json();
        let waivers = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| finding["waiver"].as_str().unwrap());
        let policy = format!(
            "extends: {preset}\nkernels:\n{}",
            waivers.collect::<Vec<_>>().join("\n")
        );
        assert_eq!(
            diff_with(&policy, &old, &new).exits(0).json()["diagnostics"],
            json!([])
        );
        diff_with(&policy, &(old + &log(&[("other", 8)])), &new).exits(1);
    }
}

#[test]
fn a_rule_that_is_off_hides_no_other_error() {
    let policy = "rules: {spills: off, registers: error}";
    let run = diff_with(policy, &log(&[("k", 24)]), &spilling("k", "sm_80", 32, 8)).exits(1);
    assert_eq!(outline(&run), ["error registers"]);
}

#[test]
fn a_bad_policy_is_refused_before_the_build_runs() {
    let project = Project::new();
    project.write(".regguard/policy.yml", "rules:\n  ocupancy: off\n");
    project
        .run("check -- touch built")
        .exits(2)
        .says(".regguard/policy.yml:2: unknown rule `ocupancy`; did you mean `occupancy`?");
    assert!(!project.path("built").exists());
    project
        .run("check --policy stict -- true")
        .exits(2)
        .says("did you mean `strict`?");
}

#[test]
fn a_rule_that_is_off_hides_no_warning_that_was_asked_for() {
    let (old, new) = (log(&[("k", 32)]), log(&[("k", 128)]));
    assert_eq!(
        outline(&diff_with("rules: {occupancy: off}", &old, &new).exits(0)),
        [""; 0]
    );
    assert_eq!(
        outline(&diff_with("rules: {occupancy: off, registers: warning}", &old, &new).exits(0)),
        ["warning registers"]
    );
    let policy = "extends: advisory\nrules: {launch: off}\nkernels: [{match: k, block_size: 1024}]";
    assert_eq!(
        outline(&diff_with(policy, &old, &new).exits(0)),
        ["warning occupancy"]
    );
}

#[test]
fn a_misspelled_variant_or_architecture_is_reported() {
    let unused = |entry: &str| {
        let policy =
            format!("variants: {{default: {{}}, new: {{}}}}\nkernels: [{{match: k, {entry}}}]");
        diff_with(&policy, &log(&[("k", 8)]), &log(&[("k", 8)]))
            .exits(0)
            .stdout
            .contains("unused-policy-entry")
    };
    assert_eq!(
        [
            "variant: defualt",
            "arch: sm80",
            "variant: new",
            "arch: sm_90"
        ]
        .map(unused),
        [true, true, false, false]
    );
}

#[test]
fn a_renamed_kernel_keeps_its_budget() {
    let policy = "kernels: [{match: 'a::k', max_registers: 16}, {match: '*', max_stack: 1000}]";
    let run = diff_with(
        policy,
        &log(&[("_ZN1a1kEv", 16)]),
        &log(&[("_ZN1b1kEv", 32)]),
    )
    .exits(1);
    assert_eq!(outline(&run)[0], "error budget");
}

#[test]
fn an_entry_for_a_file_or_folder_holds_for_what_is_compiled_there() {
    let baseline = |registers: u32| {
        let row = |name: &str, files: &str| {
            format!("  - name: {name}\n    sm_80: {{registers: {registers}, {files}}}\n")
        };
        let rows = [
            row("cold", "file: \"io/deep/a.cu\""),
            row("both", "files: [\"io/deep/a.cu\", \"iota.cu\"]"),
            row("hot", "file: \"iota.cu\""),
        ];
        format!("version: 3\nkernels:\n{}", rows.concat())
    };
    let judged = |policy: &str, code| {
        let run = diff_with(policy, &baseline(40), &baseline(48)).exits(code);
        let errors = run
            .findings("occupancy")
            .into_iter()
            .filter(|found| found["level"] == "error");
        Vec::from_iter(errors.map(|found| found["name"].clone()))
    };
    for file in ["io", "./io/", "io/*", "io/deep/a.cu", "*/a.cu"] {
        let policy = format!("kernels: [{{file: '{file}', rules: {{occupancy: warning}}}}]");
        assert_eq!(judged(&policy, 1), ["both", "hot"], "{file}");
    }
    assert_eq!(
        judged("kernels: [{file: iota.cu, match: h*, block_size: 32}]", 1),
        ["both", "cold"]
    );
    diff_with("kernels: [{file: a.cu}]", &baseline(40), &baseline(40))
        .exits(0)
        .says("`a.cu` matches no kernel");
    diff_with("kernels: [{block_size: 32}]", "", "")
        .exits(2)
        .says("needs `match` or `file`");
}

#[test]
fn kernels_of_numba_and_warp_get_their_own_limit_and_no_flag() {
    for (symbol, option) in [
        (
            "drift_0a1b2c3d_cuda_kernel_forward",
            "@wp.kernel(cuda_max_registers=40)",
        ),
        (
            "_ZN8__main__5driftB2v1B6cw51cXE5ArrayIfLi1E1C7mutable7alignedE",
            "@cuda.jit(max_registers=40)",
        ),
    ] {
        let run = diff(&log(&[(symbol, 40)]), &log(&[(symbol, 48)]))
            .exits(1)
            .says(option);
        assert_eq!(run.findings("occupancy")[0]["fixes"], json!([]));
    }
}

#[test]
fn an_entry_for_a_header_holds_for_the_kernels_that_it_defines() {
    let project = Project::new();
    project
        .write("cold/a.cuh", "__global__ void cold() {}")
        .write("k.cu", "#include \"cold/a.cuh\"\n__global__ void hot() {}")
        .write(
            crate::support::POLICY,
            "kernels: [{file: cold, rules: {occupancy: warning}}]",
        );
    let of = |registers| log(&[("_Z4coldv", registers), ("_Z3hotv", registers)]);
    project.write("k.log", of(40)).run("update k.log").exits(0);
    let run = project
        .write("k.log", of(48))
        .run("check --format json k.log")
        .exits(1);
    assert_eq!(outline(&run), ["error occupancy", "warning occupancy"]);
    assert_eq!(run.findings("occupancy")[1]["name"], "cold");

    // With a second definition, a budget still holds and a level does not.
    project.write("warm/a.cuh", "__global__ void cold() {}");
    project.write(
        crate::support::POLICY,
        "kernels: [{file: cold, max_registers: 44, rules: {occupancy: warning}}, {file: warm, max_registers: 99, dynamic_shared: 65536}]",
    );
    let run = project.run("check --format json k.log").exits(1);
    assert_eq!(
        outline(&run),
        ["error occupancy", "error occupancy", "error budget"]
    );
}
