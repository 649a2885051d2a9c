//! What `check` and `diff` make of two sets of figures.

use serde_json::{Value, json};

use crate::support::ptxas::{log, record, spilling};
use crate::support::{Ended, Project, Run};

pub fn diff_with(policy: &str, old: &str, new: &str) -> Ended {
    let project = Project::new();
    project
        .write(".regguard/policy.yml", policy)
        .write("old.log", old)
        .write("new.log", new);
    project.run("diff old.log new.log --format json")
}

pub fn diff(old: &str, new: &str) -> Ended {
    diff_with("", old, new)
}

/// Each finding as `level rule`.
pub fn outline(run: &Run) -> Vec<String> {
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
    let through_a_baseline = |old: &[u32], new: &[u32], code| {
        let project = Project::new();
        project
            .write("old.log", namesakes(old))
            .write("new.log", namesakes(new));
        project.run("update old.log").exits(0);
        outline(&project.run("check new.log --format json").exits(code))
    };
    assert_eq!(
        through_a_baseline(&[22, 64], &[48, 64], 1),
        ["error occupancy"]
    );
    assert_eq!(
        through_a_baseline(&[32, 32, 64], &[32, 64, 64], 1),
        ["error occupancy"]
    );
    assert_eq!(
        through_a_baseline(&[22, 64], &[24, 64], 0),
        ["warning registers"]
    );
    assert_eq!(
        through_a_baseline(&[22, 22, 64], &[22, 64], 0),
        ["warning registers"]
    );
    assert_eq!(
        through_a_baseline(&[22, 64], &[64], 1),
        ["error missing-kernel"]
    );
    assert_eq!(through_a_baseline(&[22, 22], &[22, 22, 22], 0), [""; 0]);
}

fn cub(version: u32, spill_bytes: u32) -> String {
    let symbol = format!("_ZN3cub16CUB_{version}_SM_806ReduceIiEEvv");
    spilling(&symbol, "sm_80", 32, spill_bytes)
}

#[test]
fn library_kernels_are_excused_only_by_a_new_library_version() {
    diff(&cub(200802, 0), &cub(200802, 64)).exits(1);
    assert_eq!(
        outline(&diff(&cub(200802, 0), &cub(300001, 64)).exits(0)),
        [
            "warning library-change",
            "notice spills",
            "notice toolchain"
        ]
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
        .says("the inputs hold no report of ptxas");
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

#[test]
fn a_new_library_version_asks_for_the_update_that_gates_it_again() {
    let project = Project::new();
    project
        .write("old.log", cub(200802, 0))
        .write("new.log", cub(300001, 0))
        .write("worse.log", cub(300001, 64));
    project.run("update old.log").exits(0);
    project
        .run("-C . check new.log")
        .exits(0)
        .says("Until the baseline is updated")
        .says("regguard -C . update new.log");
    project
        .run("update --only 'cub::*' new.log")
        .exits(0)
        .says("cub: 200802 → 300001");
    project.run("check worse.log").exits(1);
}

#[test]
fn a_function_that_begins_to_spill_is_not_one_that_stopped() {
    let function = |symbol: &str, bytes: u32| {
        let frame = format!(
            "{bytes} bytes stack frame, {bytes} bytes spill stores, {bytes} bytes spill loads"
        );
        log(&[("k", 32)])
            + &format!("ptxas info    : Function properties for {symbol}\n    {frame}\n")
    };
    diff(&function("_ZN1x1fEv", 100), &function("_ZN1y1fEv", 80))
        .exits(1)
        .says("now spills");
    diff(&function("_ZN1x1fEv", 100), &function("_ZN1y1fEv", 100))
        .exits(0)
        .says("was `x::f`");
}

#[test]
fn some_of_several_namesakes_get_a_warning() {
    let project = Project::new();
    project
        .write("all.log", log(&[("k", 22), ("k", 64)]))
        .write("one.log", log(&[("k", 64)]));
    project
        .run("diff all.log one.log --partial")
        .exits(0)
        .says("only some kernels of this name")
        .says("1 warning");
}
