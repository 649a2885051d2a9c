//! `update`, and the baseline's life in a repository.

use crate::support::ptxas::log;
use crate::support::{BASELINE, Project};

fn project_with(kernels: &[(&str, u32)]) -> Project {
    let project = Project::new();
    update(&project, "", kernels).exits(0);
    project
}

fn update(project: &Project, options: &str, kernels: &[(&str, u32)]) -> crate::support::Ended {
    project
        .write("build.log", log(kernels))
        .run(&format!("update {options} build.log"))
}

fn commit(project: &Project) {
    project.git(&["add", ".regguard"]);
    project.git(&["commit", "-qm", "Update the baseline"]);
}

#[test]
fn update_says_what_it_changed() {
    let project = project_with(&[("a", 32), ("b", 32), ("c", 8)]);
    let run = update(&project, "--prune", &[("a", 32), ("b", 40), ("d", 9)]).exits(0);
    let expected = "~ b sm_80: {registers: 32} → {registers: 40}\n- c sm_80: {registers: 8}\n+ d sm_80: {registers: 9}\n\
                    Wrote .regguard/baselines/default.yml: 1 changed, 1 added, 1 removed\n";
    assert_eq!(run.stdout, expected);
}

#[test]
fn an_unchanged_baseline_is_not_touched() {
    let project = project_with(&[("a", 32)]);
    let annotated = project.read(BASELINE) + "# measured on the cluster\n";
    project.write(BASELINE, &annotated);
    let modified = || {
        std::fs::metadata(project.path(BASELINE))
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = modified();
    update(&project, "", &[("a", 32)])
        .exits(0)
        .says("is unchanged");
    assert_eq!((project.read(BASELINE), modified()), (annotated, before));
}

#[test]
fn a_dry_run_prints_a_patch_that_git_applies() {
    let project = Project::new();
    for registers in [32, 40] {
        let patch = update(&project, "--dry-run", &[("a", registers)])
            .exits(0)
            .stdout;
        project.run("check build.log").exits(1);
        project.write("patch", patch).git(&["apply", "patch"]);
        project
            .run("update build.log")
            .exits(0)
            .says("is unchanged");
    }
}

#[test]
fn only_and_improved_only_leave_the_rest_failing() {
    let project = project_with(&[("a", 32), ("b", 32), ("c", 64)]);
    let now = [("a", 64), ("b", 64), ("c", 32)];
    update(&project, "--only nothing", &now)
        .exits(2)
        .says("matches no kernel");
    update(&project, "--only a", &now)
        .exits(0)
        .says("1 changed");
    update(&project, "--improved-only", &now)
        .exits(0)
        .says("~ c sm_80");
    let report = project.run("check build.log --format json").exits(1).json();
    assert_eq!(
        (
            report["findings"].as_array().unwrap().len(),
            &report["findings"][0]["name"]
        ),
        (1, &"b".into())
    );
}

#[test]
fn a_partial_update_keeps_what_was_not_rebuilt() {
    let project = project_with(&[("a", 32), ("b", 32)]);
    update(&project, "--partial", &[("a", 64)]).exits(0);
    update(&project, "--partial", &[])
        .exits(0)
        .says("is unchanged");
    update(&project, "", &[]).exits(4);
    update(&project, "", &[("a", 64), ("b", 32)])
        .exits(0)
        .says("is unchanged");
}

#[test]
fn a_rise_that_creeps_is_judged_against_the_committed_figures() {
    let project = project_with(&[("a", 26)]);
    for (registers, code) in [(28, 0), (30, 0), (32, 0), (33, 1)] {
        project.write("build.log", log(&[("a", registers)]));
        project
            .run("check build.log")
            .exits(code)
            .says(&format!("registers 26 → {registers}"));
    }
}

#[test]
fn branches_that_change_neighbours_merge() {
    let project = project_with(&[("a", 32), ("b", 32)]);
    commit(&project);
    project.git(&["checkout", "-qb", "side"]);
    update(&project, "", &[("a", 40), ("b", 32)]).exits(0);
    commit(&project);
    project.git(&["checkout", "-q", "main"]);
    update(&project, "", &[("a", 32), ("b", 48)]).exits(0);
    commit(&project);
    project.git(&["merge", "-q", "--no-edit", "side"]);
    update(&project, "", &[("a", 40), ("b", 48)])
        .exits(0)
        .says("is unchanged");
}

#[test]
fn only_a_full_update_replaces_a_conflict() {
    let project = Project::new();
    let conflict = "version: 1\nkernels:\n  - name: \"a\"\n<<<<<<< HEAD\n    sm_80: {registers: 40, launch_bound: 256}\n=======\n    \
                    sm_80: {registers: 48, launch_bound: 256}\n>>>>>>> side\n";
    project.write(BASELINE, conflict);
    update(&project, "--partial", &[("a", 40)])
        .exits(2)
        .says("default.yml:4: the baseline holds git conflict markers");
    project
        .run("check build.log")
        .exits(2)
        .says("conflict markers");
    update(&project, "", &[("a", 40)]).exits(0);
    assert_eq!(
        project.read(BASELINE),
        "version: 3\nkernels:\n  - name: \"a\"\n    sm_80: {registers: 40, launch_bound: 256}\n"
    );
}

#[test]
fn a_newer_or_damaged_baseline_is_never_overwritten() {
    let project = Project::new();
    for (text, reason) in [
        ("version: 4\nrows: []\n", "upgrade regguard"),
        (
            "<<<<<<< HEAD\nversion: 1\n=======\nversion: 4\n>>>>>>> side\n",
            "upgrade regguard",
        ),
        ("version: 1\nkernels: [\n", "not valid YAML"),
    ] {
        project.write(BASELINE, text);
        update(&project, "", &[("a", 32)]).exits(2).says(reason);
        project.run("check build.log").exits(2).says(reason);
        assert_eq!(project.read(BASELINE), text);
    }
}

/// A limit on file size kills the writer midway; with that signal ignored, the write fails as on a full disk.
#[test]
#[cfg(unix)]
fn a_kill_or_a_full_disk_leaves_the_old_file_whole() {
    use crate::support::{REGGUARD, Run};

    let project = project_with(&[("a", 32)]);
    let old = project.read(BASELINE);
    let names: Vec<String> = (0..500).map(|index| format!("k{index}")).collect();
    project.write(
        "big.log",
        log(&names
            .iter()
            .map(|name| (name.as_str(), 32))
            .collect::<Vec<_>>()),
    );
    for (prelude, code) in [("trap '' XFSZ;", Some(2)), ("", None)] {
        let script = format!("{prelude} ulimit -c 0; ulimit -f 2; exec \"$0\" update big.log");
        let run = Run::of(project.program("sh").args(["-c", &script, REGGUARD]))
            .ends_with_one_of(&[code]);
        assert_eq!(project.read(BASELINE), old, "{run}");
    }
}

#[test]
fn the_nearest_regguard_folder_is_used_and_a_new_one_goes_at_the_root() {
    let project = Project::new();
    project.write("a/b/build.log", log(&[("k", 32)]));
    project
        .run("-C a/b update build.log")
        .exits(0)
        .says(&format!("Wrote {BASELINE}"));
    project.write("a/.regguard/policy.yml", "");
    project
        .run("-C a/b update build.log --variant old")
        .exits(0)
        .says("Wrote a/.regguard/baselines/old.yml");
    project
        .run("update a/b/build.log --baseline elsewhere.yml")
        .exits(0);
    project.run("check elsewhere.yml").exits(0);
    project
        .run("update a/b/build.log --variant ../out")
        .exits(2)
        .says("cannot name a variant");
}

/// A partial run of one file, as `show` saves it.
fn part(file: &str, symbol: &str, registers: u32) -> String {
    let kernel = serde_json::json!({
        "name": "k", "symbol": symbol, "arch": "sm_80", "registers": registers, "spill_stores": 0, "spill_loads": 0,
        "stack": 0, "shared": 0, "source_listed": true, "file": file,
    });
    format!(
        r#"{{"version": 1, "partial": true, "sources": ["{file}"], "diagnostics": [], "kernels": [{kernel}]}}"#
    )
}

#[test]
fn a_kernel_that_takes_the_parameters_of_a_namesake_is_judged_against_its_own_row() {
    let project = Project::new();
    let run = |verb: &str, file, symbol, registers| {
        project
            .write("part.json", part(file, symbol, registers))
            .run(&format!("{verb} part.json"))
    };
    run("update", "a.cu", "_Z1kPf", 64).exits(0);
    run("update", "b.cu", "_Z1kPd", 32).exits(0);
    run("update", "a.cu", "_Z1kPs", 128).exits(0);
    run("check", "b.cu", "_Z1kPs", 80).exits(1).says("32 → 80");
}

/// A baseline that does not say which overload its `k` is.
fn without_parameters() -> Project {
    project_with(&[("k", 56)])
}

#[test]
fn a_gain_that_part_of_a_log_cannot_place_is_not_dropped_in_silence() {
    let project = without_parameters();
    let before = project.read(BASELINE);
    let options = "--partial --improved-only";
    update(&project, options, &[("_Z1kPf", 40)])
        .exits(0)
        .says("rows-kept");
    let worse = update(&project, options, &[("_Z1kPf", 72)]).exits(0);
    assert_eq!((&*worse.stderr, project.read(BASELINE)), ("", before));
}

#[test]
fn a_row_that_a_partial_update_kept_alarms_a_whole_build_only_where_it_may_be_a_namesakes() {
    let project = without_parameters();
    update(&project, "--partial", &[("_Z1kPf", 72)]).exits(0);
    project.run("check --policy strict build.log").exits(0);
    project.write("build.log", log(&[("_Z1kPf", 72), ("_Z1kPf", 72)]));
    project.run("check --policy strict build.log").exits(1);
}

#[test]
fn aliases_work_until_they_multiply_the_file() {
    let project = project_with(&[("a", 32), ("b", 32)]);
    let head = "version: 1\nkernels:\n";
    let shared = "- {name: a, sm_80: &same {registers: 32}}\n- {name: b, sm_80: *same}\n";
    project.write(BASELINE, [head, shared].concat());
    project.run("check --policy strict build.log").exits(0);

    let long = format!(
        "- &row {{name: {}, sm_80: {{registers: 8}}}}\n",
        "k".repeat(100_000)
    );
    project.write(BASELINE, [head, &long, &"- *row\n".repeat(1000)].concat());
    project
        .run("check build.log")
        .exits(2)
        .says("with its aliases");
}
