//! What stays untried, and why.

use super::*;

#[test]
fn a_saved_log_and_a_budget_of_zero_compile_nothing() {
    let project = Project::new();
    regress(&project, NVCC, "k.cu", &plain(1), &plain(8));
    let unbudgeted = regguard(&project, "check --try-fixes 0 --format json", NVCC).exits(1);
    project.write("build.log", format!("{NVCC}\n{}", unbudgeted.stderr));
    for run in [
        unbudgeted,
        project.run("check build.log --format json").exits(1),
    ] {
        assert!(!run.stderr.contains("trying fixes"), "{run}");
        assert_says(
            &fix(&run, "maxrregcount", "untried")["note"],
            "every kernel in the file",
        );
    }
    project.run("check --fix build.log").exits(2);
    project
        .run("check --try-fixes soon -- true")
        .exits(2)
        .says("number of seconds");
}

#[test]
fn the_sources_are_walked_once_and_only_for_findings() {
    let project = Project::new();
    let log = |count: u32| {
        let record = |nth| {
            format!(
                "ptxas info : Compiling entry function 'k{nth}' for 'sm_80'\nptxas info : Used {count} registers\n"
            )
        };
        String::from_iter((0..3).map(record))
    };
    project.write("old.log", log(32)).write("new.log", log(64));
    project.write("k.cu", "\nextern \"C\" __global__ void k0() {}");
    let diff = |new| {
        Run::of(
            project
                .command(&["diff", "old.log", new])
                .env("RUST_LOG", "debug"),
        )
    };
    let walks = |run: Run| run.stderr.matches("for kernels").count();
    assert_eq!(walks(diff("new.log").exits(1).says("k.cu:2")), 1);
    assert_eq!(walks(diff("old.log").exits(0)), 0);
}

#[test]
fn a_control_must_reproduce_the_figures() {
    let project = Project::new();
    regress(&project, NVCC, "k.cu", &plain(1), &plain(8));
    project.write("later.txt", plain(4));
    let run = check(&project, &format!("sh -c '{NVCC} && cp later.txt k.cu'")).exits(1);
    assert_says(
        &fix(&run, "maxrregcount", "untried")["note"],
        "does not reproduce",
    );
}

#[test]
fn an_edit_that_reaches_another_shard_is_not_verified() {
    let project = Project::new();
    let header = |fields: &str| gather("template <int N> __global__ void gather", fields);
    let user = |count| format!("#include \"k.cuh\"\nvoid* use = (void*)gather<{count}>;\n");
    project.write("k.cu", user(8)).write("b.cu", user(4));
    regress(
        &project,
        &format!("{NVCC} b.cu"),
        "k.cuh",
        &header("(N == 8 ? 1 : N)"),
        &header("N"),
    );
    let run = regguard(&project, "check --partial --format json", NVCC).exits(1);
    let note = &fix(&run, "maxnreg", "untried")["note"];
    assert_says(note, "also reaches gather<4>");
    assert_says(note, "the finding is gone, with 32 registers");
    fix(&run, "maxrregcount", "verified");
}

#[cfg(target_os = "linux")]
mod stopping {
    use std::process::{Command, Stdio};
    use std::time::Duration;

    use super::*;

    /// A project whose compiler hangs in a child process when it is run for a trial.
    fn hanging() -> (Project, Command) {
        let project = Project::new();
        let root = project.root().display();
        let stand_in = format!(
            r#"#!/bin/sh
case "$*" in
  *--version*) exit 1 ;;
  *-fatbin*) sleep 600 & echo $! > '{root}/draft'; mv '{root}/draft' '{root}/sleeper'; wait ;;
esac
echo "ptxas info    : Compiling entry function 'k' for 'sm_80'"
echo "ptxas info    : Used 72 registers"
"#
        );
        project
            .write_script("bin/nvcc", &stand_in)
            .write("k.cu", "")
            .write("tmp/keep", "");
        let baseline = "version: 1\nkernels:\n  - name: k\n    sm_80: {registers: 56}\n";
        project.write(".regguard/baselines/default.yml", baseline);
        let mut command = project.command(&["check", "--format", "json"]);
        command.env("TMPDIR", project.path("tmp"));
        (project, command)
    }

    fn assert_nothing_is_left(project: &Project) {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", project.read("sleeper").trim()));
        assert!(
            status
                .as_ref()
                .map_or(true, |status| status.contains("zombie")),
            "{status:?}"
        );
        assert_eq!(std::fs::read_dir(project.path("tmp")).unwrap().count(), 1);
    }

    #[test]
    fn the_budget_ends_a_trial_and_keeps_the_verdict() {
        let (project, mut command) = hanging();
        let run =
            Run::of(command.args(["--try-fixes", "3", "--", "bin/nvcc", "-c", "k.cu"])).exits(1);
        assert_says(
            &fix(&run, "maxrregcount", "untried")["note"],
            "time budget of 3 s ran out",
        );
        assert_nothing_is_left(&project);
    }

    #[test]
    fn a_signal_ends_a_trial() {
        let (project, mut command) = hanging();
        let mut child = command
            .args(["--", "bin/nvcc", "-c", "k.cu"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while !project.path("sleeper").exists() {
            assert!(child.try_wait().unwrap().is_none(), "no trial was started");
            std::thread::sleep(Duration::from_millis(10));
        }
        Run::of(
            project
                .program("sh")
                .args(["-c", &format!("kill {}", child.id())]),
        )
        .exits(0);
        assert_eq!(
            std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()),
            Some(15)
        );
        assert_nothing_is_left(&project);
    }
}
