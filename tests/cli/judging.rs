//! What `check` and `diff` make of two sets of figures, and of a policy.

use serde_json::{Value, json};

use crate::support::ptxas::{log, record, spilling};
use crate::support::{Project, Run};

fn diff_with(policy: &str, old: &str, new: &str) -> Run {
    let project = Project::new();
    project
        .write(".regguard/policy.yml", policy)
        .write("old.log", old)
        .write("new.log", new);
    project.run("diff old.log new.log --format json")
}

fn diff(old: &str, new: &str) -> Run {
    diff_with("", old, new)
}

/// Each finding as `level rule`.
fn outline(run: &Run) -> Vec<String> {
    let line =
        |finding: &Value| format!("{} {}", finding["level"], finding["rule"]).replace('"', "");
    run.json()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

fn xl_log(fix_pack: u32, registers: u32) -> String {
    format!(
        "IBM XL Fortran for Linux, V16.1.1 (5725-C75, 5765-J15)\nVersion: 16.01.0001.000{fix_pack}\n{}",
        record("__halo_NMOD_pack", "sm_70", registers)
    )
}

#[test]
fn a_compiler_update_that_costs_a_step_fails_and_offers_its_pin() {
    let run = diff(&xl_log(4, 56), &xl_log(5, 72))
        .exits(1)
        .says("36 → 28 warps")
        .says("blocks above 896 threads no longer launch");
    assert_eq!(outline(&run), ["error occupancy", "notice toolchain"]);
    assert_eq!(
        run.json()["toolchain_change"],
        json!({"before": "xl 16.1.1.4", "after": "xl 16.1.1.5"})
    );
    let finding = &run.findings("occupancy")[0];
    assert_eq!(
        (&finding["name"], &finding["after"]["max_block_size"]),
        (&json!("halo::pack"), &json!(896))
    );
    assert_eq!(finding["fixes"][0]["text"], "-Xptxas -maxrregcount=56");
    assert_eq!(
        outline(&diff(&xl_log(5, 72), &xl_log(4, 56)).exits(0)),
        ["notice toolchain", "notice improved"]
    );
}

#[test]
fn lone_nameless_records_pair() {
    let used =
        |registers: u32| format!("ptxas info : Used {registers} registers, 32+16 bytes smem\n");
    diff(&used(44), &used(20))
        .exits(0)
        .says("recomputes")
        .says("unknown-arch");
    diff(&used(20), &used(21)).exits(1);
}

#[test]
fn a_rename_passes_unless_it_brings_a_regression() {
    let old = log(&[("_ZN1a1kILi1EEEvPf", 32)]);
    assert_eq!(
        outline(&diff(&old, &log(&[("_ZN1a1kILi1EEEvPfi", 32)])).exits(0)),
        [""; 0]
    );
    for symbol in ["_ZN1b1kILi1EEEvPf", "_ZN1a1kILi1ELb1EEEvPf"] {
        assert_eq!(
            outline(&diff(&old, &log(&[(symbol, 32)])).exits(0).says("a guess")),
            ["notice renamed"]
        );
        assert_eq!(
            outline(&diff(&old, &log(&[(symbol, 64)])).exits(1)),
            ["error occupancy", "notice renamed"]
        );
    }
}

#[test]
fn regions_that_move_down_their_file_keep_their_names() {
    for (old, new) in [
        ("step_10_gpu", "step_95_gpu"),
        ("__xl_step_l11_OL_1", "__xl_step_l40_OL_3"),
    ] {
        assert_eq!(
            outline(&diff(&log(&[(old, 32)]), &log(&[(new, 32)])).exits(0)),
            [""; 0]
        );
        diff(&log(&[(old, 32)]), &log(&[(new, 64)])).exits(1);
    }
}

#[test]
fn a_symbol_that_will_not_demangle_is_still_gated() {
    let symbol = |hash: &str| format!("_ZN32_GLOBAL__N__{hash}_4_n_cu_cfun1kIUnvdl0_EEvT_");
    diff(
        &log(&[(&symbol("0a1b2c3d"), 32)]),
        &log(&[(&symbol("99999999"), 32)]),
    )
    .exits(0)
    .says("mangled-name");
    diff(
        &log(&[(&symbol("0a1b2c3d"), 32)]),
        &log(&[(&symbol("99999999"), 64)]),
    )
    .exits(1);
}

#[test]
fn namesakes_cannot_hide_behind_each_other() {
    let namesakes = |counts: &[u32]| {
        log(&counts
            .iter()
            .map(|&count| ("_Z1kPf", count))
            .collect::<Vec<_>>())
    };
    let through_a_baseline = |old: &[u32], new: &[u32]| {
        let project = Project::new();
        project
            .write("old.log", namesakes(old))
            .write("new.log", namesakes(new));
        project.run("update old.log").exits(0);
        outline(&project.run("check new.log --format json"))
    };
    assert_eq!(
        through_a_baseline(&[22, 64], &[48, 64]),
        ["error occupancy"]
    );
    assert_eq!(
        through_a_baseline(&[32, 32, 64], &[32, 64, 64]),
        ["error occupancy"]
    );
    assert_eq!(
        through_a_baseline(&[22, 64], &[24, 64]),
        ["warning registers"]
    );
    assert_eq!(
        through_a_baseline(&[22, 22, 64], &[22, 64]),
        ["warning registers"]
    );
    assert_eq!(
        through_a_baseline(&[22, 64], &[64]),
        ["error missing-kernel"]
    );
    assert_eq!(through_a_baseline(&[22, 22], &[22, 22, 22]), [""; 0]);
}

#[test]
fn library_kernels_are_excused_only_by_a_new_library_version() {
    let cub = |version: u32, bytes: u32| {
        spilling(
            &format!("_ZN3cub16CUB_{version}_SM_806ReduceIiEEvv"),
            "sm_80",
            32,
            bytes,
        )
    };
    diff(&cub(200802, 0), &cub(200802, 64)).exits(1);
    assert_eq!(
        outline(&diff(&cub(200802, 0), &cub(300001, 64)).exits(0)),
        ["notice spills"]
    );
    let own = |registers| log(&[("_Z1kv", registers)]);
    diff(&(cub(200802, 0) + &own(32)), &(cub(300001, 0) + &own(64))).exits(1);
}

#[test]
fn old_spills_pass_and_new_ones_fail() {
    let old = spilling("_Z1kv", "sm_80", 64, 16);
    assert_eq!(outline(&diff(&old, &old).exits(0)), [""; 0]);
    let more = old.clone() + &spilling("_Z1jv", "sm_80", 64, 4);
    assert_eq!(
        outline(&diff(&old, &more).exits(1)),
        ["error spills", "warning new-kernel"]
    );
    assert_eq!(
        outline(&diff(&more, &old).exits(1)),
        ["error missing-kernel"]
    );
}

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
fn shards_are_judged_as_a_whole() {
    let project = Project::new();
    // The overloads are in different shards, so neither shard alone knows that they need their parameters.
    let (one, two) = (log(&[("_Z1kPf", 32)]), log(&[("_Z1kPd", 64), ("j", 8)]));
    project
        .write("1.log", &one)
        .write("2.log", &two)
        .write("worse.log", log(&[("_Z1kPf", 64)]))
        .write("empty.log", "");
    project.run("update --variant big 1.log 2.log").exits(0);
    for (name, shard) in [
        ("1", "1/2"),
        ("2", "2/2"),
        ("worse", "1/2"),
        ("empty", "2/2"),
    ] {
        project
            .run(&format!(
                "show --variant big --shard {shard} {name}.log --output json={name}.json"
            ))
            .exits(0);
    }
    assert_eq!(
        outline(
            &project
                .run("check --variant big --shard 1/2 1.log --format json")
                .exits(0)
        ),
        [""; 0]
    );
    project
        .run("check --variant big --shard 1/2 worse.log")
        .exits(1);
    assert_eq!(
        outline(&project.run("check 1.json 2.json --format json").exits(0)),
        [""; 0]
    );
    project
        .run("update 2.json 1.json")
        .exits(0)
        .says("big.yml is unchanged");
    project
        .run("update --variant big --shard 1/2 1.log")
        .exits(0)
        .says("big.yml is unchanged");
    project.run("check worse.json 2.json").exits(1);
    project
        .run("check 1.json empty.json")
        .exits(1)
        .says("missing-kernel");
    project
        .run("check 1.json")
        .exits(4)
        .says("no measurement of shard 2/2");
    project
        .run("check 1.json worse.json")
        .exits(4)
        .says("not parts of one build");
    project
        .run("check 1.json 2.json --variant small")
        .exits(2)
        .says("different variants");
}

#[test]
fn nothing_measured_never_passes_unless_partial() {
    let project = Project::new();
    project
        .write("full.log", log(&[("k", 32)]))
        .write("empty.log", "");
    project
        .run("check full.log")
        .exits(1)
        .says("regguard update");
    project.run("update full.log").exits(0);
    let run = project
        .run("check empty.log --format json")
        .exits(4)
        .says("nothing was rebuilt")
        .says("PTX only");
    assert_eq!(run.json()["verdict"], "unmeasured");
    project
        .run("check --partial empty.log")
        .exits(0)
        .says("warning[no-kernels]");
    project
        .run("diff empty.log full.log")
        .exits(4)
        .says("empty.log: no kernels");
    project
        .run("show empty.log --output json=empty.json")
        .exits(4);
    project.run("check empty.json").exits(4);
    project.run("check empty.json full.log").exits(4);
}

#[test]
#[cfg(unix)]
fn a_build_that_wrote_only_a_damaged_binary_measured_nothing() {
    let project = Project::new();
    project.write(
        "cut",
        &include_bytes!("../fixtures/binaries/12.0.cubin")[..200],
    );
    project
        .run("update -- cp cut k.cubin")
        .exits(4)
        .says("unreadable-binary")
        .says("no kernels");
}
