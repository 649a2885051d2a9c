//! Each verdict, in each format.

use super::{FORMATS, Transcript, pin_formats};
use crate::github::story::{BASELINE, POLICY};
use crate::support::ptxas::{built_by, log};
use crate::support::{Project, cuda};

const SOURCE: &str = "\
namespace grid {
__global__ void pack(float* p) {}
}

__global__ void scan(float* p) {}
";
const PACK: &str = "_ZN4grid4packEPf";
const SCAN: &str = "_Z4scanPf";

/// A project with a baseline, and `build.log` to check against it.
fn project(build: &str) -> Project {
    let project = Project::new();
    project
        .write("src/kernels.cu", SOURCE)
        .write(
            "build.log",
            built_by("13.0.88", &log(&[(PACK, 32), (SCAN, 24)])),
        )
        .run("update build.log")
        .exits(0);
    project.write("build.log", build);
    project
}

#[test]
fn pass() {
    let project = project(&built_by("13.0.88", &log(&[(PACK, 32), (SCAN, 24)])));
    pin_formats("pass", &project, "check build.log", 0, &FORMATS);
}

#[test]
fn fail() {
    let project = project(&built_by("13.0.88", &log(&[(PACK, 72), (SCAN, 24)])));
    pin_formats("fail", &project, "check build.log", 1, &FORMATS);
}

#[test]
fn rename() {
    let moved = "_ZN4mesh4packEPf";
    let project = project(&built_by("13.0.88", &log(&[(moved, 32), (SCAN, 24)])));
    project.write("src/kernels.cu", SOURCE.replace("grid", "mesh"));
    pin_formats("rename", &project, "check build.log", 0, &FORMATS);
}

#[test]
fn toolchain_change() {
    let project = project(&built_by("13.4.92", &log(&[(PACK, 40), (SCAN, 22)])));
    pin_formats("toolchain", &project, "check build.log", 1, &FORMATS);
}

#[test]
fn nothing_measured() {
    let project = project("make: Nothing to be done for 'all'.\n");
    pin_formats("unmeasured", &project, "check build.log", 4, &FORMATS);
}

#[test]
fn no_baseline() {
    let project = Project::new();
    project.write("build.log", log(&[(SCAN, 24)]));
    pin_formats("no-baseline", &project, "check build.log", 1, &FORMATS);
}

/// A baseline, a policy and `after.yml`, which set off every rule but `no-baseline` and `slower`.
pub fn write_every_rule(project: &Project) {
    project
        .write(BASELINE, include_str!("../../../examples/rules/before.yml"))
        .write(POLICY, include_str!("../../../examples/rules/policy.yml"))
        .write(
            "after.yml",
            include_str!("../../../examples/rules/after.yml"),
        );
}

#[test]
fn every_rule() {
    let project = Project::new();
    write_every_rule(&project);
    pin_formats("every-rule", &project, "check after.yml", 1, &FORMATS);
    for (preset, code) in [("strict", 1), ("advisory", 0)] {
        let line = format!("diff {BASELINE} after.yml --policy {preset}");
        pin_formats(preset, &project, &line, code, &["text"]);
    }
}

#[test]
fn tried_fixes() {
    // Installed first, so that the installation's messages are in no snapshot.
    cuda::bin(cuda::OLD);
    let build = format!("--cuda {} -- {}", cuda::OLD, crate::fixes::NVCC);
    let project = Project::new();
    project
        .write("k.cu", crate::fixes::plain(1))
        .run(&format!("update {build}"))
        .exits(0);
    project.write("k.cu", crate::fixes::plain(8));
    let outputs = "--output markdown=report.md --output json=report.json";
    let line = format!("check {outputs} {build}");
    let mut run = project.run(&line).exits(1);
    // The trials run side by side, and announce themselves in any order.
    let mut notes: Vec<&str> = run.stderr.split_inclusive('\n').collect();
    let first = notes.iter().position(|note| note.contains("trying fixes"));
    notes[first.unwrap()..].sort_unstable();
    run.stderr = notes.concat();
    Transcript::default()
        .ran(&line, &run)
        .file(&project, "report.md")
        .file(&project, "report.json")
        .pin("tried-fixes");
}
