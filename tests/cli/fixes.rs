//! Fixes, tried with a real nvcc: each verified one is applied, and must give what it predicted.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Ended, Project, Run, cuda};

mod at_cause;
mod builds;
mod doubts;
mod elsewhere;
mod linked;
mod model;
mod setmaxnreg;
mod spill_sites;
mod templates;
mod trade_offs;

pub const NVCC: &str = "nvcc -arch=sm_80 -cubin k.cu";

/// With 1 field it takes 32 registers on sm_80. With 8, ptxas takes 40 but can do with 32.
fn gather(head: &str, fields: &str) -> String {
    format!(
        "{head}(const double2* __restrict__ x, double2* __restrict__ y, int n, int m) {{
  for (int z = 0; z < n; z++)
    for (int i = 0; i < {fields}; i++)
      y[((long)i * n + z) * m + threadIdx.x] = x[((long)z * {fields} + i) * m + threadIdx.x];
}}\n"
    )
}

pub fn plain(fields: u32) -> String {
    gather("__global__ void gather", &fields.to_string())
}

fn regguard(project: &Project, command: &str, build: &str) -> Ended {
    project.run(&format!("{command} --cuda {} -- {build}", cuda::OLD))
}

fn check(project: &Project, build: &str) -> Ended {
    regguard(project, "check --format json", build)
}

/// Makes a baseline with `file` as it was `before`, and leaves it as it is `after`.
fn regress(project: &Project, build: &str, file: &str, before: &str, after: &str) {
    regguard(project.write(file, before), "update", build).exits(0);
    project.write(file, after);
}

/// The first finding's fix of this kind.
#[track_caller]
fn fix(run: &Run, kind: &str, status: &str) -> Value {
    fix_of(&run.json()["findings"][0], kind, status)
}

#[track_caller]
fn fix_of(finding: &Value, kind: &str, status: &str) -> Value {
    let mut fixes = finding["fixes"].as_array().unwrap().iter();
    let found = fixes.find(|fix| fix["kind"] == kind && fix["status"] == status);
    found
        .unwrap_or_else(|| panic!("no {status} {kind} in {finding:#}"))
        .clone()
}

/// The one fix that a finding recommends.
#[track_caller]
fn recommended(finding: &Value) -> Value {
    let fixes = finding["fixes"].as_array().unwrap().iter();
    let all = Vec::from_iter(fixes.filter(|fix| fix["recommended"] == true));
    assert_eq!(all.len(), 1, "{finding:#}");
    all[0].clone()
}

/// What was compiled for the trials, sorted.
fn compiles(run: &Run) -> Vec<&str> {
    let mut lines = Vec::from_iter(
        run.stderr
            .lines()
            .filter_map(|line| Some(line.split_once("trying fixes: compiling ")?.1)),
    );
    lines.sort_unstable();
    lines
}

fn kinds(run: &Run) -> Vec<Value> {
    let fixes = run.json()["findings"][0]["fixes"].take();
    fixes
        .as_array()
        .unwrap()
        .iter()
        .map(|fix| fix["kind"].clone())
        .collect()
}

#[track_caller]
fn assert_says(text: &Value, part: &str) {
    assert!(
        text.as_str().unwrap().contains(part),
        "no {part:?} in {text}"
    );
}

/// Rebuilds, and asserts that the gate passes and that a kernel has the fix's figures.
#[track_caller]
fn assert_mended(project: &Project, build: &str, name: &str, fix: &Value) {
    let rebuilt = regguard(project, "show --format json", build).exits(0);
    project
        .write("rebuilt.json", &rebuilt.stdout)
        .run("check rebuilt.json")
        .exits(0);
    assert_predicted(&rebuilt, name, fix);
}

/// Asserts that a kernel has the fix's figures, in what `show` printed.
#[track_caller]
fn assert_predicted(rebuilt: &Run, name: &str, fix: &Value) {
    let kernels = rebuilt.json()["kernels"].take();
    let is_it = |kernel: &&Value| kernel["name"] == name && kernel["arch"] == "sm_80";
    let kernel = kernels.as_array().unwrap().iter().find(is_it).unwrap();
    for figure in [
        "registers",
        "spill_stores",
        "spill_loads",
        "stack",
        "shared",
    ] {
        assert_eq!(
            kernel[figure], fix["result"][figure],
            "{figure} with {fix:#}"
        );
    }
}

fn apply_patch(project: &Project, fix: &Value) {
    project
        .write("fix.patch", fix["patch"].as_str().unwrap())
        .git(&["apply", "fix.patch"]);
}

/// Every file under `dir`, with its size and time.
fn snapshot(dir: PathBuf) -> BTreeMap<PathBuf, (u64, std::time::SystemTime)> {
    let files = ignore::WalkBuilder::new(dir)
        .standard_filters(false)
        .build()
        .flatten();
    let describe = |entry: ignore::DirEntry| {
        let facts = entry.metadata().unwrap();
        (entry.into_path(), (facts.len(), facts.modified().unwrap()))
    };
    files
        .filter(|entry| entry.path().is_file())
        .map(describe)
        .collect()
}

#[test]
fn a_harmless_pin_is_verified_as_an_attribute_and_as_a_flag() {
    let project = Project::new();
    regress(&project, NVCC, "k.cu", &plain(1), &plain(8));
    let run = check(&project, NVCC).exits(1).says("trying fixes");
    assert_eq!(kinds(&run), ["maxnreg", "maxrregcount"]);
    assert_eq!(run.json()["findings"][0]["location"]["line"], 1);

    let flag = fix(&run, "maxrregcount", "verified");
    assert_eq!(flag["text"], "-maxrregcount=32");
    assert_mended(
        &project,
        &format!("{NVCC} -maxrregcount=32"),
        "gather",
        &flag,
    );
    let attribute = fix(&run, "maxnreg", "verified");
    assert_eq!(recommended(&run.json()["findings"][0]), attribute);
    apply_patch(&project, &attribute);
    assert_mended(&project, NVCC, "gather", &attribute);
}

#[test]
fn a_pin_that_spills_is_rejected_and_accepting_is_offered() {
    let project = Project::new();
    let (before, after) = (cuda::kernel("k", 8), cuda::kernel("k", 48));
    regress(&project, NVCC, "k.cu", &before, &after);
    let run = regguard(&project, "check --fix --format json", NVCC).exits(1);
    for kind in ["maxnreg", "maxrregcount"] {
        let fix = fix(&run, kind, "rejected");
        let bytes = &fix["result"]["spill_stores"];
        assert!(
            bytes.as_u64() > Some(0) && fix["patch"].is_null() && fix["recommended"] == false,
            "{fix}"
        );
        assert_says(
            &fix["note"],
            &format!("limited to 32 it spills {bytes} bytes"),
        );
    }
    assert_says(
        &run.json()["findings"][0]["advice"],
        "accept it with `regguard update`",
    );
    assert_eq!(project.read("k.cu"), after);
}

#[test]
fn with_no_baseline_a_loss_can_be_accepted_or_waived() {
    let project = Project::new();
    project.write("k.cu", cuda::kernel("k", 8));
    for command in ["init -q", "add k.cu", "commit -qm Start"] {
        project.git(&Vec::from_iter(command.split(' ')));
    }
    project.write("k.cu", cuda::kernel("k", 48));
    let check = || regguard(&project, "check --base HEAD --format json", NVCC);
    let finding = &check().exits(1).json()["findings"][0];
    assert_says(&finding["advice"], "If the cost is intended, accept it");
    let waiver = finding["waiver"].as_str().unwrap();
    project.write(".regguard/policy.yml", format!("kernels:\n  {waiver}\n"));
    check().exits(0);
}

#[test]
fn a_flag_that_harms_a_neighbour_gives_way_to_maxnreg() {
    let project = Project::new();
    let source = |fields| cuda::kernel("neighbour", 48) + &plain(fields);
    regress(&project, NVCC, "k.cu", &source(1), &source(8));
    // The levels of a policy do not make a harm acceptable.
    project.write(
        ".regguard/policy.yml",
        "rules: {spills: off, occupancy: notice}",
    );
    let run = regguard(&project, "check --fix --format json", NVCC).exits(0);
    assert_says(
        &fix(&run, "maxrregcount", "rejected")["note"],
        "neighbour on sm_80 spills",
    );
    assert_eq!(
        project.read("k.cu"),
        source(8).replace("void gather", "void __maxnreg__(32) gather")
    );
    project.write(".regguard/policy.yml", "extends: default");
    assert_mended(&project, NVCC, "gather", &fix(&run, "maxnreg", "verified"));
}

fn bounded(arguments: &str) -> String {
    let head =
        format!("constexpr int WARPS = 8;\n__global__ void __launch_bounds__({arguments})\ngather");
    gather(&head, "1")
}

#[test]
fn launch_bounds_get_minimum_blocks_and_no_flag() {
    let project = Project::new();
    regress(
        &project,
        NVCC,
        "k.cu",
        &bounded("WARPS * 32"),
        &bounded("WARPS * 32, 1"),
    );
    let run = check(&project, NVCC).exits(1);
    assert_eq!(kinds(&run), ["launch-bounds"]);
    let fix = fix(&run, "launch-bounds", "verified");
    assert_eq!(
        fix["text"],
        format!("__launch_bounds__(WARPS * 32, {})", fix["value"])
    );
    apply_patch(&project, &fix);
    assert_mended(&project, NVCC, "gather", &fix);
}

#[test]
fn minimum_blocks_must_fit_every_architecture() {
    let project = Project::new();
    let build = "nvcc -fatbin k.cu -gencode arch=compute_80,code=[sm_80,sm_86]";
    regress(&project, build, "k.cu", &bounded("256"), &bounded("256, 1"));
    let findings = check(&project, build).exits(1).findings("occupancy");
    let on_sm_80 = findings
        .iter()
        .find(|finding| finding["arch"] == "sm_80")
        .unwrap();
    assert_says(
        &fix_of(on_sm_80, "launch-bounds", "rejected")["note"],
        "than an SM of sm_86 holds",
    );
}

#[test]
fn a_spill_under_a_cap_is_cured_by_loosening() {
    let project = Project::new();
    let source = cuda::kernel("k", 48);
    regress(&project, NVCC, "k.cu", &source, &source);
    let capped = format!("{NVCC} -maxrregcount=32");
    let run = check(&project, &capped).exits(1);
    let flag = fix(&run, "maxrregcount", "verified");
    assert!(flag["value"].as_u64() > Some(48), "{flag}");
    assert_mended(
        &project,
        &format!("{NVCC} {}", flag["text"].as_str().unwrap()),
        "k",
        &flag,
    );
    let attribute = fix(&run, "maxnreg", "verified");
    apply_patch(&project, &attribute);
    assert_mended(&project, &capped, "k", &attribute);
}

#[test]
fn a_spill_under_launch_bounds_is_cured_by_fewer_blocks() {
    let project = Project::new();
    let source = |blocks| {
        cuda::function(
            &format!("__global__ void __launch_bounds__(256, {blocks}) k"),
            48,
        )
    };
    regress(&project, NVCC, "k.cu", &source(4), &source(8));
    let run = regguard(&project, "check --fix --format json", NVCC).exits(1);
    assert_eq!(project.read("k.cu"), source(4));
    assert_mended(&project, NVCC, "k", &fix(&run, "launch-bounds", "verified"));
}

#[test]
fn an_edit_to_a_header_is_judged_in_every_file_that_includes_it() {
    let project = Project::new();
    let build = "nvcc -arch=sm_80 -cubin -Iinclude a.cu b.cu";
    // No condition tells these instantiations apart.
    let header = |fields: &str| gather("template <class T> __global__ void gather", fields);
    let user = |count| {
        format!(
            "#include <lib/all.h>\nstruct F{count} {{ static const int N = {count}; }};\nvoid* use{count} = (void*)gather<F{count}>;\n"
        )
    };
    project.write("include/lib/all.h", "#include \"../k.cuh\"\n");
    project.write("a.cu", user(8)).write("b.cu", user(4));
    regress(
        &project,
        build,
        "include/k.cuh",
        &header("(T::N == 8 ? 1 : T::N)"),
        &header("T::N"),
    );
    let run = check(&project, build).exits(1);
    assert_says(
        &fix(&run, "maxnreg", "rejected")["note"],
        "gather<F4> on sm_80 spills",
    );

    project.write("b.cu", user(1));
    let findings = check(&project, build).exits(1).findings("occupancy");
    let fix = fix_of(&findings[0], "maxnreg", "verified");
    assert_eq!(fix["edit"]["path"], "include/k.cuh");
}

#[test]
fn findings_in_one_file_agree_on_one_flag() {
    let project = Project::new();
    let source = plain(8) + &gather("__global__ void other", "8");
    regress(&project, NVCC, "k.cu", &source, &source);
    let policy = "kernels: [{match: gather, max_registers: 36}, {match: other, max_registers: 32}]";
    project.write(".regguard/policy.yml", policy);
    let findings = regguard(&project, "check --fix --format json", NVCC)
        .exits(1)
        .findings("budget");
    let values = |kind| {
        Vec::from_iter(
            findings
                .iter()
                .map(|f| fix_of(f, kind, "verified")["value"].take()),
        )
    };
    assert_eq!(values("maxrregcount"), [32, 32]);
    assert_eq!(values("maxnreg"), [36, 32]);
    assert_mended(
        &project,
        NVCC,
        "other",
        &fix_of(&findings[1], "maxnreg", "verified"),
    );
}
