//! What moves a finding from its rule's usual level, hides it, or changes its wording.

use super::Transcript;
use crate::github::story::POLICY;
use crate::support::Project;

/// Pins a `diff` of two baselines, given without their first line.
#[track_caller]
fn pin(name: &str, policy: &str, [old, new]: [&str; 2], options: &str, code: i32) {
    let project = Project::new();
    project
        .write(POLICY, policy)
        .write("old.yml", format!("version: 1\n{old}"))
        .write("new.yml", format!("version: 1\n{new}"));
    let line = |format| format!("diff old.yml new.yml {options}--format {format}");
    Transcript::default()
        .file(&project, POLICY)
        .file(&project, "old.yml")
        .file(&project, "new.yml")
        .run(&project, &line("text"), code)
        .run(&project, &line("markdown"), code)
        .run(&project, &line("json"), code)
        .pin(&format!("level-{name}"));
}

/// A baseline's list of kernels or functions, on sm_80.
fn list(key: &str, rows: &[(&str, &str)]) -> String {
    let row = |(name, cell): &(&str, &str)| format!("  - name: \"{name}\"\n    sm_80: {cell}\n");
    format!("{key}:\n{}", rows.iter().map(row).collect::<String>())
}

fn kernels(rows: &[(&str, &str)]) -> String {
    list("kernels", rows)
}

/// Pins a change to the one kernel `k`.
#[track_caller]
fn pin_one(name: &str, policy: &str, cells: [&str; 2], code: i32) {
    let [old, new] = cells.map(|cell| kernels(&[("k", cell)]));
    pin(name, policy, [&old, &new], "", code);
}

const SMALL: &str = "{registers: 32}";
const LARGE: &str = "{registers: 72}";
const SPILLING: &str = "{registers: 72, spill_stores: 8, spill_loads: 8, stack: 8}";

#[test]
fn library_kernels() {
    let side = |version: u32, cell| {
        format!("libraries: {{cub: {version}}}\n") + &kernels(&[("cub::Reduce<int>", cell)])
    };
    let old = side(200802, SMALL);
    pin("library-new", "", [&old, &side(300001, LARGE)], "", 0);
    pin("library-same", "", [&old, &side(200802, LARGE)], "", 1);
}

#[test]
fn waivers() {
    let waiver =
        |name| format!("kernels:\n  - {{match: {name}, arch: sm_80, rules: {{occupancy: off}}}}\n");
    pin_one("waived", &waiver("k"), [SMALL, LARGE], 0);
    pin_one("waiver-unused", &waiver("gone"), [SMALL, LARGE], 1);
}

#[test]
fn levels_that_the_policy_sets() {
    let lowered = "rules: {occupancy: warning}\n";
    pin_one("lowered", lowered, [SMALL, LARGE], 0);
    pin_one("covered", "", [SMALL, SPILLING], 1);
    let uncovered = "rules: {spills: off, occupancy: notice, registers: error, stack: warning}\n";
    pin_one("uncovered", uncovered, [SMALL, SPILLING], 1);
}

#[test]
fn launch_bounds() {
    let cells = [
        "{registers: 40, launch_bound: 640}",
        "{registers: 48, launch_bound: 640}",
    ];
    pin_one("bound-excuses", "", cells, 0);
    pin_one("bound-as-notice", "rules: {registers: notice}\n", cells, 0);
}

#[test]
fn block_sizes() {
    let policy = |size: u32| format!("kernels: [{{match: k, block_size: {size}}}]\n");
    let cells = ["{registers: 40}", "{registers: 48}"];
    pin_one("block-excuses", &policy(32), cells, 0);
    pin_one("never-launched", &policy(1024), [LARGE, LARGE], 0);
    let bounded = "{registers: 32, launch_bound: 256}";
    pin_one("block-above-bound", &policy(512), [SMALL, bounded], 1);
}

#[test]
fn guessed_pairs() {
    let [old, new] = [("a::k", SMALL), ("b::k", LARGE)].map(|row| kernels(&[row]));
    pin("guessed-pair", "", [&old, &new], "", 1);
    let policy = "kernels: [{match: 'a::k', rules: {occupancy: warning}}]\n";
    pin("entry-for-old-name", policy, [&old, &new], "", 0);
}

#[test]
fn namesakes() {
    let old = "[{registers: 22, copies: 2}, {registers: 64}]";
    let risen = "[{registers: 22}, {registers: 24}, {registers: 64}]";
    pin_one("namesakes", "", [old, risen], 0);
    let fewer = "[{registers: 22}, {registers: 64}]";
    pin_one("namesakes-fewer", "", [old, fewer], 0);
    let [old, new] = [fewer, "{registers: 64}"].map(|cell| kernels(&[("k", cell)]));
    pin("namesakes-partial", "", [&old, &new], "--partial ", 0);
}

#[test]
fn a_partial_build() {
    let old = kernels(&[("j", SMALL), ("k", SMALL)]);
    let new = kernels(&[("k", SMALL)]);
    pin("partial", "", [&old, &new], "--partial ", 0);
}

#[test]
fn unknown_figures() {
    let cells = [
        "{registers: 32, spills: unknown}",
        "{registers: 32, stack: 16, spills: unknown}",
    ];
    pin_one("stack-as-spills", "", cells, 1);
    let [old, new] =
        [SMALL, "{registers: 33}"].map(|cell| kernels(&[("k", cell)]).replace("sm_80", "sm_990"));
    pin("unknown-arch", "", [&old, &new], "", 1);
}

#[test]
fn device_functions() {
    let side = |name| {
        let cell = "{spill_stores: 8, spill_loads: 8, stack: 8}";
        kernels(&[("k", SMALL)]) + &list("functions", &[(name, cell)])
    };
    pin("functions", "", [&side("fib"), &side("walk")], "", 1);
}
