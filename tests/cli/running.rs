//! How a build is run: its streams, its end, and signals.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, Stdio};

use crate::support::{Project, Run};

const RECORD: &str = "ptxas info    : Compiling entry function 'k' for 'sm_80'\n\
                      ptxas info    : Used 9 registers\n";

/// Starts a gated script, and returns once its `ready` has been relayed.
fn start(
    project: &Project,
    script: &str,
    in_actions: bool,
) -> (Child, BufReader<ChildStderr>, String) {
    let mut command = project.command(&["show", "--", "sh", "-c", script]);
    command.env("GITHUB_ACTIONS", in_actions.to_string());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(child.stderr.take().unwrap());
    let mut seen = String::new();
    while !seen.ends_with("ready\n") {
        assert_ne!(output.read_line(&mut seen).unwrap(), 0, "{seen}");
    }
    (child, output, seen)
}

fn signal(project: &Project, name: &str, process: &str) {
    Run::of(
        project
            .program("sh")
            .args(["-c", &format!("kill -s {name} {process}")]),
    )
    .exits(0);
}

#[test]
fn output_is_relayed_live_and_input_reaches_the_build() {
    let project = Project::new();
    let (mut child, _output, _) = start(&project, "echo ready; cat", false);
    child
        .stdin
        .take()
        .unwrap()
        .write_all(RECORD.as_bytes())
        .unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn both_streams_go_to_standard_error_in_order() {
    let project = Project::new();
    project.write("record", RECORD);
    let run = project
        .run("show --format json -- sh -c 'echo a; echo b >&2; cat record'")
        .exits(0);
    assert!(run.stderr.starts_with(&format!("a\nb\n{RECORD}")), "{run}");
    assert_eq!(run.json()["toolchain"], serde_json::Value::Null);
}

#[test]
fn a_closed_standard_error_does_not_stop_the_measurement() {
    let project = Project::new();
    project.write("record", RECORD);
    let (mut child, output, _) = start(&project, "echo ready; cat; seq 100000; cat record", false);
    drop((output, child.stdin.take()));
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_build_that_does_nothing_or_fails_is_no_pass() {
    let project = Project::new();
    project.write("record", RECORD);
    project.run("check -- true").exits(4);
    project
        .run("check -- sh -c 'cat record; exit 7'")
        .exits(3)
        .says("code 7");
    project
        .run("check -- sh -c 'cat record; kill -9 $$'")
        .exits(3)
        .says("SIGKILL");
}

#[test]
fn a_command_that_cannot_start_gets_a_hint() {
    let project = Project::new();
    project.write("plain.sh", "");
    project
        .run("show -- no-such-make")
        .exits(2)
        .says("`no-such-make` was not found");
    project
        .run("show -- 'make && make test'")
        .exits(2)
        .says("sh -c 'make && make test'");
    project
        .run("show -- CC=gcc make")
        .exits(2)
        .says("env CC=gcc");
    project
        .run("show -- ./plain.sh")
        .exits(2)
        .says("Permission denied");
}

#[test]
fn a_daemon_that_keeps_the_pipe_does_not_hold_the_gate() {
    let project = Project::new();
    project.write("record", RECORD);
    for daemon in [
        "sleep 600",
        "sh -c \"while echo chatter; do sleep 0.01; done\"",
    ] {
        let run = project.run(&format!(
            "show -- sh -c '{daemon} & echo $! > pid; cat record'"
        ));
        if daemon.starts_with("sleep") {
            signal(&project, "KILL", project.read("pid").trim());
        }
        run.exits(0);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_ends_the_whole_build() {
    let project = Project::new();
    // A child, an orphan, one in a session of its own, and one that has lost its environment.
    let script = "trap 'echo cleaned > note; exit 1' TERM HUP; \
                  sleep 600 & echo $! > pids; (sleep 600 & echo $! >> pids); \
                  setsid sleep 600 & echo $! >> pids; env -i sleep 600 & echo $! >> pids; \
                  echo ready; wait";
    let (mut child, _output, _) = start(&project, script, false);
    signal(&project, "TERM", &child.id().to_string());
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    assert_eq!(project.read("note"), "cleaned\n");
    assert_all_gone(&project);
}

#[cfg(target_os = "linux")]
#[test]
fn a_build_that_ignores_the_signal_is_killed() {
    let project = Project::new();
    let script = "trap '' INT; sleep 600 & echo $! $$ > pids; echo ready; wait";
    let (mut child, _output, _) = start(&project, script, false);
    signal(&project, "INT", &child.id().to_string());
    assert_eq!(child.wait().unwrap().signal(), Some(2));
    assert_all_gone(&project);
}

fn assert_all_gone(project: &Project) {
    for pid in project.read("pids").split_whitespace() {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
        assert!(
            status.ok().is_none_or(|status| status.contains("zombie")),
            "{pid} still runs"
        );
    }
}

#[test]
fn inside_actions_the_output_is_fenced_however_the_build_ends() {
    let project = Project::new();
    let mut tokens = std::collections::BTreeSet::new();
    for (ending, code) in [
        ("exit 0", Some(4)),
        ("exit 1", Some(3)),
        ("kill $PPID; exec sleep 600", None),
    ] {
        let script = format!("echo ready; printf ::error::forged; {ending}");
        let (mut child, mut output, mut seen) = start(&project, &script, true);
        output.read_to_string(&mut seen).unwrap();
        assert_eq!(child.wait().unwrap().code(), code, "{seen}");
        let token = seen
            .lines()
            .next()
            .unwrap()
            .strip_prefix("::stop-commands::")
            .unwrap();
        assert!(
            seen.contains(&format!("\nready\n::error::forged\n::{token}::\n")),
            "{seen}"
        );
        assert!(tokens.insert(token.to_owned()));
    }
}
