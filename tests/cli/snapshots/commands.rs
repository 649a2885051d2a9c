//! The commands that judge nothing, the help, and refused files.

use super::{FORMATS, Transcript, pin_formats};
use crate::github::story::{BASELINE, POLICY};
use crate::support::Project;
use crate::support::ptxas::{log, record, spilling};

#[test]
fn show() {
    let project = Project::new();
    let build = record("_Z4scanPf", "sm_80", 24) + &spilling("_Z4packILi4EEvPf", "sm_70", 72, 8);
    project
        .write("build.log", build)
        .write("all.yml", include_str!("../../data/baseline-v1.yml"));
    pin_formats("show", &project, "show build.log", 0, &FORMATS);
    let formats = ["text", "markdown"];
    pin_formats("show-baseline", &project, "show all.yml", 0, &formats);
}

#[test]
fn update() {
    let project = Project::new();
    let new = log(&[("blur", 20), ("scan", 32)]) + &spilling("pack", "sm_80", 72, 8);
    project
        .write("old.log", log(&[("pack", 56), ("scan", 64), ("sort", 16)]))
        .write("new.log", new)
        .write("empty.log", "");
    let mut transcript = Transcript::default();
    for (line, code) in [
        ("update old.log", 0),
        ("update old.log", 0),
        ("update new.log --dry-run", 0),
        ("update new.log --dry-run --format markdown", 0),
        ("update new.log --improved-only", 0),
        ("update new.log --only blur", 0),
        ("update new.log --only typo", 2),
        ("update empty.log", 4),
        ("update new.log", 0),
    ] {
        transcript = transcript
            .run(&project, line, code)
            .file(&project, BASELINE);
    }
    transcript.pin("update");
}

#[test]
fn occupancy() {
    let project = Project::new();
    let line = "occupancy --arch sm_70 --registers 72";
    pin_formats("occupancy", &project, line, 0, &FORMATS[..3]);
    let line = "occupancy --arch sm_90 --registers 128 --shared 32768 --block-size 256";
    pin_formats("occupancy-block", &project, line, 0, &FORMATS[..3]);
    Transcript::default()
        .run(&project, "occupancy --arch sm_990 --registers 72", 2)
        .run(&project, "occupancy --arch sm_20 --registers 72", 2)
        .pin("occupancy-refused");
}

#[test]
fn help() {
    let project = Project::new();
    Transcript::default().run(&project, "--help", 0).pin("help");
    let commands =
        "check update show history diff occupancy init blame launch bot action schema completions";
    for command in commands.split(' ') {
        Transcript::default()
            .run(&project, &format!("{command} --help"), 0)
            .pin(&format!("help-{command}"));
    }
}

/// Pins what `check` says of each of these contents of one file.
fn pin_refusals(name: &str, path: &str, contents: &[&str]) {
    let project = Project::new();
    project.write("build.log", log(&[("k", 32)]));
    let mut transcript = Transcript::default();
    for content in contents {
        transcript =
            transcript
                .file(project.write(path, content), path)
                .run(&project, "check build.log", 2);
    }
    transcript.pin(name);
}

#[test]
fn bad_policies() {
    let policies = [
        "rules: {spills: off\n",
        "rules:\n\tspills: off\n",
        "- spills\n",
        "rule:\n  spills: off\n",
        "extends: stict\n",
        "rules:\n  ocupancy: off\n",
        "rules:\n  spills: eror\n",
        "rules:\n  spills: off\n  spills: error\n",
        "kernels:\n  - block_size: 256\n",
        "kernels:\n  - match: k\n    blocksize: 256\n",
        "kernels:\n  - match: k\n    block_size: many\n",
        "kernels:\n  - match: k\n    block_size: 2048\n",
        "kernels:\n  - match: *k\n",
        "kernels:\n  - match: \"[\"\n",
        "variants:\n  a/b: {}\n",
        "variants:\n  big: {shards: 0}\n",
    ];
    pin_refusals("bad-policies", POLICY, &policies);
}

#[test]
fn bad_baselines() {
    let kernel = |rest: &str| format!("version: 1\nkernels:\n  - name: \"k\"\n    {rest}\n");
    let baselines = [
        "kernels: []\n",
        "version: 99\nkernels: []\n",
        "version: 1\nkernel: []\n",
        "version: 1\nkernels: 3\n",
        "version: 1\nkernels:\n  - sm_80: {registers: 32}\n",
        "version: 1\n<<<<<<< ours\nkernels: []\n=======\n>>>>>>> theirs\n",
        &kernel("sm_80: {registers: 32"),
        &kernel("sm_80: {registrs: 32}"),
        &kernel("sm_80: {registers: many}"),
        &kernel("sm_80: {registers: -1}"),
        &kernel("ampere: {registers: 32}"),
        &kernel("sm_80: {registers: 32}\n    sm_80: {registers: 40}"),
    ];
    pin_refusals("bad-baselines", BASELINE, &baselines);
}
