//! The command line's manners: output, colour, pipes, help.

use std::process::Stdio;

use serde_json::json;

use crate::support::ptxas::{log, spilling};
use crate::support::{Project, Run};

fn regressed() -> Project {
    let project = Project::new();
    project
        .write("old.log", log(&[("_Z1kPf", 32)]))
        .write("new.log", log(&[("_Z1kPf", 72)]));
    project
}

#[test]
fn a_measurement_has_the_documented_shape() {
    let project = Project::new();
    project.write("build.log", spilling("_Z1kPf", "sm_70", 72, 8));
    let expected = json!({
        "version": 1, "variant": "default", "shard": null, "partial": false, "toolchain": null, "libraries": {}, "diagnostics": [],
        "kernels": [{
            "name": "k", "symbol": "_Z1kPf", "arch": "sm_70", "registers": 72, "spill_stores": 8, "spill_loads": 8,
            "stack": 8, "cumulative_stack": null, "shared": 0, "local": null, "launch_bound": null, "block_size": null,
            "max_block_size": 896, "notes": [], "copies": 1, "bound_known": false,
            "barriers": null, "notes_known": true, "debug": null, "unlinked": false,
            "launches": [], "launches_complete": false, "occupancy": 28, "max_occupancy": 64, "headroom": 0,
        }],
        "functions": [],
    });
    let run = project
        .run("show build.log --format json --output json=out/m.json")
        .exits(0);
    assert_eq!(run.json(), expected);
    assert_eq!(
        project.run("show out/m.json --format json").exits(0).stdout,
        run.stdout
    );
}

#[test]
fn one_run_feeds_every_format() {
    let project = regressed();
    let formats = ["text", "json", "markdown", "sarif", "github"];
    let outputs: String = formats
        .iter()
        .map(|format| format!(" --output {format}=out.{format}"))
        .collect();
    project
        .run(&format!("diff old.log new.log{outputs}"))
        .exits(1);
    for format in formats {
        let printed = project
            .run(&format!("diff old.log new.log --format {format}"))
            .exits(1)
            .says("72");
        assert_eq!(project.read(&format!("out.{format}")), printed.stdout);
    }
    project
        .run("check out.json")
        .exits(2)
        .says("A report is no input");
}

#[test]
fn colour_needs_a_terminal_and_obeys_no_color() {
    let project = regressed();
    let is_coloured = |variables: &[(&str, &str)]| {
        Run::of(
            project
                .command(&["diff", "old.log", "new.log"])
                .envs(variables.iter().copied()),
        )
        .exits(1)
        .stdout
        .contains('\x1b')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let project = regressed();
    for (line, code) in [
        ("diff old.log new.log -v", 1),
        ("show new.log --format json", 0),
        ("completions bash", 0),
        ("--help", 0),
        ("show absent", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = project.command(&line.split(' ').collect::<Vec<_>>());
        let status = command
            .stdin(Stdio::null())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .status()
            .unwrap();
        assert_eq!(status.code(), Some(code), "{line}");
    }
}

#[test]
fn logging_is_off_until_asked_for() {
    let project = regressed();
    assert_eq!(project.run("show new.log").exits(0).stderr, "");
    assert!(
        project
            .run("show new.log -v")
            .exits(0)
            .stderr
            .contains("DEBUG")
    );
    assert!(
        Run::of(
            project
                .command(&["show", "new.log"])
                .env("RUST_LOG", "debug")
        )
        .exits(0)
        .stderr
        .contains("DEBUG")
    );
}

#[test]
fn every_command_has_help_with_an_example() {
    let project = Project::new();
    for command in [
        "",
        "check",
        "update",
        "show",
        "history",
        "diff",
        "occupancy",
        "blame",
        "launch",
        "init",
        "completions",
    ] {
        project
            .run(&format!("help {command}"))
            .exits(0)
            .says("Example");
    }
    for shell in ["bash", "zsh", "fish", "powershell"] {
        project
            .run(&format!("completions {shell}"))
            .exits(0)
            .says("improved-only");
    }
}

#[test]
fn wrong_usage_says_what_to_do() {
    let project = regressed();
    for (line, hint) in [
        ("check", "give a build after `--`"),
        ("check make", "put `--` before it"),
        ("check absent.log", "absent.log"),
        ("check new.log --shard 3/2", "K/N"),
        ("check new.log --arch 80", "sm_80"),
        ("check new.log --output report.json", "FORMAT=PATH"),
        ("check new.log --output xml=r", "not one of text, json"),
        ("occupancy --arch sm_999 --registers 8", "sm_121"),
    ] {
        project.run(line).exits(2).says(hint);
    }
}

#[test]
fn occupancy_draws_the_staircase() {
    let project = Project::new();
    let run = project
        .run("occupancy --arch sm_70 --registers 72")
        .exits(0);
    run.says("28 of 64 warps")
        .says("  65–72       28  ██████████████ ◀ 72 registers")
        .says("8 registers fewer (64) for 32 warps");
    let answer = project
        .run("occupancy --arch sm_80 --registers 32 --shared 40000 --block-size 256 --format json")
        .exits(0)
        .json();
    assert_eq!(
        [
            &answer["blocks_per_sm"],
            &answer["warps_per_sm"],
            &answer["max_block_size"]
        ],
        [4, 32, 1024]
    );
}
