//! Inputs and policies that give less than they seem to.

use super::{CHECK, Outlined, POLICY};
use crate::support::ptxas::{log, record};
use crate::support::{Project, SOURCE_ROOT};

const START: &str = "ptxas info    : 0 bytes gmem\n";

/// With a baseline of `a` and `b`, and `a.log`, which has only the first.
fn project() -> Project {
    let project = Project::new();
    project
        .write("all.log", log(&[("a", 32), ("b", 32)]))
        .write("a.log", log(&[("a", 32)]));
    project.run("update all.log").exits(0);
    project
}

#[test]
fn an_input_that_gives_nothing_is_named_with_its_cause() {
    let project = project();
    for (content, cause) in [
        (&b"\xfd7zXZ\0\0\x04"[..], "compressed with xz"),
        (b"\x28\xb5\x2f\xfd\x04", "compressed with zstd"),
        (
            b"Resource usage:\n Function b:\n  REG:93 STACK:0\n",
            "output of cuobjdump",
        ),
        (b"make: Nothing to be done.\n", "no line from ptxas"),
        (b"", "no line from ptxas"),
    ] {
        project.write("b.txt", content);
        let run = project
            .run(&format!("{CHECK} --partial a.log b.txt"))
            .exits(4);
        run.gives(&["error empty-input"])
            .says("b.txt gave no figures")
            .says(cause);
    }
    project.write("no-kernels.log", START);
    project
        .run(&format!("{CHECK} all.log no-kernels.log"))
        .exits(0)
        .gives(&[]);
    project.write("empty/readme.txt", "");
    project
        .run(&format!("{CHECK} all.log empty"))
        .exits(4)
        .gives(&["error no-gpu-code"]);
}

#[test]
fn an_empty_log_is_no_gap_beside_binaries_that_cover_the_baseline() {
    let project = Project::new();
    let binary = format!("'{SOURCE_ROOT}/tests/fixtures/binaries/13.0-zstd.fatbin'");
    project
        .write("empty.log", "")
        .write("a.log", log(&[("a", 32)]));
    project.run(&format!("update {binary}")).exits(0);
    let check = format!("{CHECK} --partial empty.log {binary}");
    project.run(&check).exits(0).gives(&["notice empty-input"]);
    project.run("update --partial a.log").exits(0);
    project.run(&check).exits(4).gives(&["error empty-input"]);
}

#[test]
fn a_saved_log_shows_a_compile_that_failed_or_did_not_report() {
    let project = project();
    let first = format!("nvcc -c a.cu\n{START}{}", log(&[("a", 32)]));
    let check = |rest: &str| {
        project.write("build.log", format!("{first}{rest}\n"));
        project.run(&format!("{CHECK} --partial build.log"))
    };
    for failure in [
        "src/b.cu(41): Error: Formal parameter space overflowed in function _Z1b",
        "1 error detected in the compilation of \"b.cu\".",
        "b.cu:1:10: fatal error: absent.h: No such file or directory",
        "make[2]: *** [Makefile:9: b.cu.o] Error 1",
        "ninja: build stopped: subcommand failed.",
    ] {
        check(failure).exits(4).gives(&["error compiler-error"]);
    }
    for silent in [
        "nvcc -arch=sm_80 -c b.cu -o b.o",
        "[50%] Building CUDA object CMakeFiles/x.dir/b.cu.o",
        "nvcc -arch=sm_80 \\\n  -x cu -c b.cu.cpp",
        &format!("nvcc -c b.cu\nnvcc -c sb.cu\n{START}"),
        &format!("nvcc -c b.cu\nmake[1]: Entering directory 'y'\nnvcc -c b.cu\n{START}"),
        &format!(
            "[1/2] Building CUDA object x.dir/b.cu.o\n[2/2] Building CUDA object x.dir/c.cu.o\n{START}{START}"
        ),
    ] {
        check(silent)
            .exits(4)
            .gives(&["error unmeasured-compile"])
            .says("b.cu");
    }
    for harmless in [
        "make: *** [Makefile:3: clean] Error 1",
        "b.cu(3): warning #177-D: variable \"error\" was declared but never referenced",
        "/b/CMakeFiles/CMakeScratch/TryCompile-a/src.cu(1): error: identifier is undefined",
        "nvcc -M b.cu -o b.d",
        &format!("nvcc -c b.cu\nnvcc -c c.cu\n{START}{START}"),
        &format!("[50%] Building CUDA object x.dir/b.cu.o\nnvcc -c /src/b.cu\n{START}"),
        "nvcc -arch=compute_80 -c b.cu",
    ] {
        check(harmless).exits(0).gives(&[]);
    }
}

#[test]
fn a_run_that_shares_no_architecture_is_not_judged() {
    let project = project();
    project.write("new.log", record("a", "sm_90", 200));
    for line in [
        CHECK.to_owned(),
        format!("{CHECK} --partial"),
        "update --format json --partial".to_owned(),
    ] {
        let run = project.run(&format!("{line} new.log")).exits(4);
        assert_eq!(run.json()["accept"].is_null(), line.contains("--partial"));
        run.gives(&["error arch-mismatch"]).says("sm_80 → sm_90");
    }
    project.run("update new.log").exits(0);
    project.run(&format!("{CHECK} new.log")).exits(0).gives(&[]);
}

#[test]
fn figures_that_a_filtered_log_lacks_cannot_pass() {
    let project = project();
    let all = project.read("all.log");
    let filtered = all.lines().filter(|line| line.starts_with("ptxas"));
    project.write(
        "grep.log",
        filtered.flat_map(|line| [line, "\n"]).collect::<String>(),
    );
    project
        .run(&format!("{CHECK} grep.log"))
        .exits(4)
        .gives(&["error filtered-log"]);
    project.run("update --variant blind grep.log").exits(0);
    let check = format!("{CHECK} --variant blind grep.log");
    project
        .run(&check)
        .exits(0)
        .gives(&["warning filtered-log"]);
    for budget in ["max_stack", "max_spill_bytes"] {
        project.write(POLICY, format!("kernels: [{{match: a, {budget}: 0}}]"));
        project
            .run(&check)
            .exits(4)
            .gives(&["error unknown-figure", "warning filtered-log"])
            .says(budget);
    }
}

#[test]
fn a_saved_measurement_remembers_what_it_lacks() {
    let project = project();
    project
        .run("show --partial --output json=part.json a.log")
        .exits(0);
    project
        .run("update part.json")
        .exits(0)
        .says("is unchanged");

    project
        .write("empty.log", "")
        .write("lenient.yml", "diagnostics: {empty-input: off}");
    let shown = project
        .run("show --policy lenient.yml --output json=gap.json all.log empty.log")
        .exits(0);
    assert!(!shown.stdout.contains("empty-input"), "{shown}");
    project
        .run(&format!("{CHECK} --policy lenient.yml gap.json"))
        .exits(0)
        .gives(&[]);
    project
        .run(&format!("{CHECK} gap.json"))
        .exits(4)
        .gives(&["error empty-input"]);
}

#[test]
fn nothing_at_all_passes_only_as_part_of_a_build() {
    let project = project();
    project
        .write("empty.log", "")
        .write("packed.log", b"BZh91AY");
    project.run("check --shard 1/2 empty.log").exits(0);
    project
        .run(&format!("{CHECK} --shard 1/1 empty.log"))
        .exits(4)
        .gives(&["error no-kernels"]);
    project.write(POLICY, "diagnostics: {empty-input: notice}");
    project.run("update packed.log").exits(4).says("no-kernels");
}

#[test]
fn a_policy_is_used_or_the_run_says_why_not() {
    let project = project();
    project
        .write(POLICY, "kernels: [{match: a, max_registers: 16}]")
        .write("lib/.regguard/.keep", "");
    project.run("-C lib update ../a.log").exits(0);
    project
        .run(&format!("-C lib {CHECK} ../a.log"))
        .exits(1)
        .gives(&["error budget a"]);

    std::fs::remove_file(project.path(POLICY)).unwrap();
    std::os::unix::fs::symlink("../third_party/policy.yml", project.path(POLICY)).unwrap();
    for line in ["check all.log", "-C lib check ../a.log"] {
        project
            .run(line)
            .exits(2)
            .says("is a link to ../third_party/policy.yml");
    }
    for (policy, cause) in [
        ("unlinkd-rdc", "did you mean `unlinked-rdc`"),
        ("build-failed", "cannot be set"),
    ] {
        project.write(
            "p.yml",
            format!("rules: {{}}\ndiagnostics:\n  {policy}: off\n"),
        );
        project
            .run("check --policy p.yml all.log")
            .exits(2)
            .says("p.yml:3")
            .says(cause);
    }
}
