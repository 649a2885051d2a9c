use super::*;

fn commit(project: &Project, subject: &str, nvcc: &str, kernels: &[(&str, u32)]) {
    project.write("build.log", built_by(nvcc, &log(kernels)));
    project.run("update --prune build.log").exits(0);
    project.git(&["add", ".regguard"]);
    project.git(&["commit", "-qm", subject]);
}

fn history(project: &Project, words: &str) -> Value {
    let mut report = project
        .run(&format!("history --format json {words}"))
        .exits(0)
        .json();
    assert_eq!(report["kernels"].as_array().unwrap().len(), 1, "{report}");
    report["kernels"][0]["history"].take()
}

#[test]
fn a_kernel_is_followed_through_renames_and_upgrades() {
    let project = Project::new();
    commit(
        &project,
        "First",
        "13.0.88",
        &[("_Z4fluxPf", 56), ("other", 16)],
    );
    commit(
        &project,
        "Not this kernel",
        "13.0.88",
        &[("_Z4fluxPf", 56), ("other", 20)],
    );
    commit(
        &project,
        "Upgrade",
        "13.4.92",
        &[("_Z4fluxPf", 72), ("other", 20)],
    );
    commit(
        &project,
        "Namespace",
        "13.4.92",
        &[("_ZN2ns4fluxEPf", 64), ("other", 20)],
    );
    commit(
        &project,
        "New name",
        "13.4.92",
        &[("_Z9transportPf", 64), ("other", 20)],
    );
    commit(&project, "Delete", "13.4.92", &[("other", 20)]);
    for name in ["flux", "transport"] {
        let steps = history(&project, name);
        assert_eq!(
            each(&steps, "subject"),
            json!(["First", "Upgrade", "Namespace", "New name", "Delete"])
        );
        assert_eq!(
            each(&steps, "name"),
            json!(["flux", "flux", "ns::flux", "transport", null])
        );
        assert_eq!(each(&steps, "registers"), json!([56, 72, 64, 64, null]));
        assert_eq!(steps[1]["toolchain"], "nvcc 13.4.92");
        let last = format!(
            "{} {}",
            steps[4]["commit"].as_str().unwrap(),
            steps[4]["date"].as_str().unwrap()
        );
        assert_eq!(last, project.git(&["log", "-1", "--format=%H %cI"]).trim());
    }
    project
        .run("history flux")
        .exits(0)
        .says("(renamed from ns::flux) New name")
        .says("(removed) Delete");
    project
        .run("history absent")
        .exits(2)
        .says("matches no kernel");
}

#[test]
fn a_merge_a_moved_file_a_broken_version_and_the_working_tree_are_followed() {
    let project = Project::new();
    commit(&project, "First", "13.0.88", &[("k", 32)]);
    project.git(&["checkout", "-qb", "topic"]);
    commit(&project, "On a branch", "13.0.88", &[("k", 40)]);
    project.git(&["checkout", "-q", "main"]);
    project.git(&["merge", "-q", "--no-ff", "-m", "Merge", "topic"]);
    let path = ".regguard/baselines/cuda13.yml";
    project.git(&["mv", ".regguard/baselines/default.yml", path]);
    project.git(&["commit", "-qm", "Move"]);
    let good = project.read(path);
    project.write(path, good.clone() + "<<<<<<< ours\n");
    project.git(&["commit", "-qam", "Break"]);
    project.write(path, good.replace("40", "48"));
    let steps = history(&project, "k --variant cuda13");
    assert_eq!(each(&steps, "subject"), json!(["First", "Merge", null]));
    assert_eq!(each(&steps, "registers"), json!([32, 40, 48]));
    project
        .run("history k --variant cuda13")
        .exits(0)
        .says("left out")
        .says("uncommitted");
    project
        .run("history k --variant none")
        .exits(2)
        .says("no commit has");
}

#[test]
fn a_new_variant_has_no_past_and_namesakes_have_their_files() {
    let project = Project::new();
    for (variant, subject, [low, high]) in [
        ("default", "First", ["a", "b"]),
        ("default", "Swap", ["b", "a"]),
        ("other", "Variant", ["b", "a"]),
    ] {
        let rows =
            format!("[{{registers: 22, file: {low}.cu}}, {{registers: 60, file: {high}.cu}}]");
        project.write(
            &format!(".regguard/baselines/{variant}.yml"),
            format!("version: 2\nkernels:\n  - name: k\n    sm_80: {rows}\n"),
        );
        project.git(&["add", "."]);
        project.git(&["commit", "-qm", subject]);
    }
    assert_eq!(
        each(&history(&project, "k"), "file"),
        json!(["a.cu", "b.cu", "b.cu", "a.cu"])
    );
    assert_eq!(
        each(&history(&project, "k --variant other"), "subject"),
        json!(["Variant", "Variant"])
    );
}
