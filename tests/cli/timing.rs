//! `check --time`, with real builds and with traces that were recorded on an H200.

use serde_json::Value;

use crate::support::{Ended, Project, Run, SOURCE_ROOT, cuda};

const BUILD: &str = "nvcc -arch=sm_90 bench.cu -o bench";

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{SOURCE_ROOT}/tests/fixtures/timing/{name}")).unwrap()
}

/// The base is committed, and the change is not. `replay.sh` gives each build its traces in turn.
fn changed() -> (Project, Project) {
    let (project, outside) = (Project::new(), Project::new());
    let source = fixture("bench.cu");
    project.write(
        "bench.cu",
        source
            .replace("CHANGED 1", "CHANGED 0")
            .replace("(256, 1)", "(256)"),
    );
    project.git(&["init", "-q"]);
    project.git(&["add", "."]);
    project.git(&["commit", "-qm", "base"]);
    project.write("bench.cu", source);
    let script = format!(
        r#"#!/bin/sh
recorded='{SOURCE_ROOT}/tests/fixtures/timing'
side=$(sh "$recorded/side.sh")
echo "$side" >> "$0.log"
test -f "$CUDA_INJECTION64_PATH" && test -x bench &&
awk -v nth="$(grep -cx "$side" "$0.log")" '$0 == "run" {{ run++ }} run == nth' "$recorded/$side.trace" > "$REGGUARD_TRACES/1"
"#
    );
    outside.write_script("replay.sh", &script);
    (project, outside)
}

fn check(project: &Project, options: &str, build: &str) -> Ended {
    project.run(&format!(
        "check --cuda {} --format json {options} -- {build}",
        cuda::OLD
    ))
}

fn replaying(outside: &Project) -> String {
    format!("--time {}", outside.path("replay.sh").display())
}

/// Each finding as `name rule level ratio`, in order.
fn outline(run: &Run) -> Vec<String> {
    let line = |finding: &Value| {
        let words = ["name", "rule", "level"].map(|key| finding[key].as_str().unwrap());
        let ratio = finding["time_ratio"]
            .as_f64()
            .map(|ratio| format!(" {ratio:.0}"));
        words.join(" ") + &ratio.unwrap_or_default()
    };
    run.json()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

fn untimed(run: &Run) -> String {
    let report = run.json();
    let all = report["diagnostics"].as_array().unwrap().iter();
    all.filter(|found| found["code"] == "untimed")
        .map(|found| found["message"].as_str().unwrap())
        .collect()
}

#[test]
fn times_settle_the_findings_and_the_fixes_of_the_kernels_that_ran() {
    let (project, outside) = changed();
    // The recorded times are those of limits, and a sign of a host compiler rules out `__noinline__`.
    project.write("host.mk", "FLAGS = -x c++");
    let source = project.read("bench.cu");
    let run = check(
        &project,
        &format!("--base HEAD {}", replaying(&outside)),
        BUILD,
    )
    .exits(1);
    let expected = [
        "crowded occupancy error 4",
        "busier occupancy error 2",
        "unused occupancy error",
        "longer slower warning 2",
        "roomy occupancy notice 1",
    ];
    assert_eq!(outline(&run), expected);
    assert!(
        untimed(&run).contains("unused on sm_90: it did not run"),
        "{run}"
    );
    let findings = run.json()["findings"].take();
    assert!(
        findings[0]["message"]
            .as_str()
            .unwrap()
            .starts_with("takes 3.95 times as long")
    );
    let [helps, idle] = [0, 1].map(|at| &findings[at]["fixes"][0]);
    assert!(
        helps["recommended"] == true && helps["time_ratio"].as_f64() < Some(0.3),
        "{helps}"
    );
    assert!(
        idle["recommended"] == false
            && idle["edit"].is_null()
            && idle["time_ratio"].as_f64() > Some(0.99),
        "{idle}"
    );
    assert!(findings[4]["fixes"].as_array().unwrap().is_empty());
    assert!(
        outside
            .read("replay.sh.log")
            .starts_with("new\nbase\nnew\nnew\nbase\nbase\nnew\n")
    );
    assert_eq!(project.read("bench.cu"), source);
}

#[test]
fn a_kernel_that_is_no_slower_passes_but_not_on_another_gpu_or_over_its_budget() {
    let (project, outside) = changed();
    let options = format!("--base HEAD --try-fixes 0 {}", replaying(&outside));
    let waived = "kernels: [{match: '{crowded,busier,unused}', rules: {occupancy: off}}";
    project.write(".regguard/policy.yml", format!("{waived}]"));
    check(&project, &options, BUILD).exits(0);

    outside.write("replay.sh.log", "");
    project.write(
        ".regguard/policy.yml",
        format!("{waived}, {{match: roomy, max_registers: 40}}]"),
    );
    let run = check(
        &project,
        &options,
        &format!("{BUILD} -gencode arch=compute_80,code=sm_80"),
    )
    .exits(1);
    let of_roomy = Vec::from_iter(
        outline(&run)
            .into_iter()
            .filter(|line| line.starts_with("roomy")),
    );
    assert_eq!(
        of_roomy,
        [
            "roomy occupancy error",
            "roomy budget error",
            "roomy budget error",
            "roomy occupancy notice 1"
        ]
    );
    assert!(
        untimed(&run).contains("roomy on sm_80: this GPU is of another architecture"),
        "{run}"
    );
}

#[test]
fn a_command_that_gives_no_times_excuses_nothing() {
    let (project, _) = changed();
    for (options, reason) in [
        (
            "--time 'echo no device; exit 3'",
            "exit status: 3, and said \"no device\"",
        ),
        ("--time true", "launched no kernel"),
        (
            "--time 'sleep 600' --time-limit 0.2",
            "ran for more than 0.2 s",
        ),
    ] {
        let run = check(
            &project,
            &format!("--base HEAD --try-fixes 0 {options}"),
            "nvcc -arch=sm_90 -cubin bench.cu",
        )
        .exits(1);
        assert_eq!(
            outline(&run)
                .iter()
                .filter(|line| line.ends_with("occupancy error"))
                .count(),
            4
        );
        assert!(untimed(&run).contains(reason), "{run}");
    }
    project.run("check --time ./bench build.log").exits(2);
}

#[test]
fn a_baseline_is_not_timed_but_gets_its_fixes_timed_and_keeps_no_launch_that_ran() {
    let (project, outside) = changed();
    let source = project.read("bench.cu");
    project.git(&["checkout", "-q", "."]);
    project
        .run(&format!("update --cuda {} -- {BUILD}", cuda::OLD))
        .exits(0);
    project.write("bench.cu", source).write(
        ".regguard/policy.yml",
        "kernels: [{match: '{roomy,busier,unused}', rules: {occupancy: off}}]",
    );
    // A scratch build must not write through this.
    std::os::unix::fs::symlink(
        outside.write("out/keep", "").path("out"),
        project.path("out"),
    )
    .unwrap();
    let run = check(
        &project,
        &replaying(&outside),
        &format!("sh -c 'mkdir -p out && pwd >> out/keep && {BUILD}'"),
    )
    .exits(1);
    assert_eq!(outside.read("out/keep").lines().count(), 1);
    assert_eq!(outline(&run)[0], "crowded occupancy error");
    assert!(untimed(&run).contains("give --base"), "{run}");
    assert!(
        run.json()["findings"][0]["fixes"][0]["time_ratio"].as_f64() < Some(0.3),
        "{run}"
    );

    // As a step of a workflow, it leaves the measurement that the bot accepts.
    let args = [
        "check",
        "--cuda",
        cuda::OLD,
        "--try-fixes",
        "0",
        "--time",
        outside.path("replay.sh").to_str().unwrap(),
    ]
    .map(str::to_owned);
    let mut step = project.command(&Vec::from_iter(args.iter().map(String::as_str)));
    step.arg("--")
        .args(BUILD.split(' '))
        .env("GITHUB_ACTIONS", "true")
        .env("RUNNER_TEMP", outside.root());
    Run::of(step.env(
        "GITHUB_OUTPUT",
        outside.write("outputs", "").path("outputs"),
    ))
    .exits(1);
    let mut files = ignore::Walk::new(outside.root()).flatten();
    let saved = files
        .find(|entry| entry.file_name() == "measurement.json")
        .unwrap()
        .into_path();
    let measurement: Value = serde_json::from_slice(&std::fs::read(&saved).unwrap()).unwrap();
    let longer = measurement["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .find(|kernel| kernel["name"] == "longer")
        .unwrap();
    assert_eq!(
        longer["launches"],
        serde_json::json!([{"threads": 96, "dynamic_shared": 384, "origin": "run-time"}])
    );
    project.run(&format!("update {}", saved.display())).exits(0);
    assert!(
        !project
            .read(".regguard/baselines/default.yml")
            .contains("96+384")
    );
}

#[test]
fn a_loss_is_timed_against_the_base_commit_whatever_the_baseline_holds() {
    let (project, outside) = changed();
    let baseline =
        "version: 1\nkernels:\n  - name: roomy\n    sm_90: {registers: 40, launch_bound: 256}\n";
    project.write(".regguard/baselines/default.yml", baseline);
    let run = check(
        &project,
        &format!("--base HEAD --try-fixes 0 {}", replaying(&outside)),
        BUILD,
    )
    .exits(0)
    .says("registers 32 → 96");
    assert!(
        outline(&run).contains(&"roomy occupancy notice 1".to_owned()),
        "{run}"
    );
}
