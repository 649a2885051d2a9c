//! An update loses nothing in silence.

use super::BASELINE;
use crate::support::cuda::kernel;
use crate::support::outline::Outlined;
use crate::support::ptxas::{built_by, log, record};
use crate::support::workshop::{NVCC, Workshop};
use crate::support::{POLICY, Project, Run};

#[test]
fn updates_at_the_same_moment_keep_each_others_rows() {
    let project = Project::new();
    let many: String = (0..3000)
        .map(|at| log(&[(&format!("k{at}"), 32)]))
        .collect();
    project
        .write("many.log", many)
        .run("update many.log")
        .exits(0);
    std::thread::scope(|scope| {
        for name in ["new1", "new2", "new3", "new4"] {
            let project = project.write(name, log(&[(name, 32)]));
            scope.spawn(move || project.run(&format!("update --partial {name}")).exits(0));
        }
    });
    assert_eq!(project.read(BASELINE).matches("\"new").count(), 4);
}

#[test]
fn comments_survive_and_follow_a_rename() {
    let project = Project::new();
    project.write("b.log", log(&[("norm_kernel9", 40)]));
    project.write(BASELINE, "version: 1\nkernels:\n  # keep at 32\n  - name: \"norm_kernel8\"\n    sm_80: {registers: 32} # measured\n");
    project.run("update b.log").exits(0);
    assert_eq!(
        project.read(BASELINE),
        "version: 3\nkernels:\n  # keep at 32\n  - name: \"norm_kernel9\"\n    sm_80: {registers: 40} # measured\n"
    );
}

#[test]
fn what_a_log_lacks_stays_until_it_is_asked_for() {
    let project = Project::new();
    let all = log(&[("a", 32), ("b", 32), ("c", 32)]) + &record("a", "sm_90", 32);
    project.write("all.log", built_by("13.0.88", &all));
    project.write("a.log", built_by("13.4.92", &log(&[("a", 31)])));
    project.run("update all.log").exits(0);
    project
        .run("update a.log")
        .exits(0)
        .says("warning[kernels-kept]")
        .says("they stay: a, b, c.")
        .says("1 changed, 0 added, 0 removed");
    assert!(project.read(BASELINE).contains("toolchain: nvcc 13.0.88\n"));

    let run = project.run("check --format json a.log").exits(1);
    let missing = &run.findings("missing-kernel")[1];
    assert!(
        missing["message"]
            .as_str()
            .unwrap()
            .contains("build everything first")
    );
    assert_eq!(
        missing["advice"],
        "If it is really gone: regguard update --only b a.log"
    );
    project
        .run("update --only b a.log")
        .exits(0)
        .says("0 added, 1 removed");
    project
        .run("update --prune a.log")
        .exits(0)
        .says("0 added, 2 removed");
    project.run("check --format json a.log").exits(0).gives(&[]);
}

#[test]
fn a_conflicted_file_or_one_of_other_architectures_is_replaced() {
    let project = Project::new();
    project.write("a.log", log(&[("a", 32)]));
    let entry = |arch| format!("  - name: \"old\"\n    {arch}: {{registers: 8}}\n");
    for entries in [
        entry("sm_70"),
        format!("<<<<<<< HEAD\n{}=======\n>>>>>>> other\n", entry("sm_80")),
    ] {
        project.write(BASELINE, format!("version: 2\nkernels:\n{entries}"));
        project.run("update a.log").exits(0);
        project.run("check --format json a.log").exits(0).gives(&[]);
    }
}

#[test]
fn an_incremental_build_keeps_the_rows_of_the_files_that_it_left_out() {
    let mut shop = Workshop::new();
    let file = |own: &str, values| kernel(own, 8) + "static " + &kernel("shared", values);
    shop.write("a.cu", file("a", 8)).write("b.cu", file("b", 8));
    shop.write(
        "Makefile",
        format!("all: a.o b.o\n%.o: %.cu\n\t{NVCC} -c $<\n"),
    );
    shop.run("update -- make -j2").exits(0);
    shop.write("a.cu", file("a", 100));
    shop.forget();
    shop.run("update -- make a.o")
        .exits(0)
        .says("they stay: b, shared.");
    shop.write("b.cu", file("b", 100));
    shop.run("check --format json --try-fixes 0 -- make -j2 -B")
        .exits(1)
        .gives(&["error occupancy shared"]);

    // The file really leaves the build.
    let only_a = "-- make -B a.o";
    let run = shop.run(&format!("check --format json {only_a}")).exits(1);
    assert!(run.json()["accept"].is_null(), "{run}");
    shop.run(&format!("update --only b --only shared {only_a}"))
        .exits(0);
    assert!(!shop.read(BASELINE).contains("b.cu"));
}

#[test]
fn no_output_replaces_a_baseline_a_policy_or_an_input() {
    let project = Project::new();
    project
        .write("a.log", log(&[("a", 32)]))
        .write("k.cu", "")
        .write(POLICY, "extends: strict\n");
    project
        .run(&format!("update a.log --output text=x/../{BASELINE}"))
        .exits(2)
        .says("which is a baseline");
    project.run("update a.log").exits(0);
    project.run("update a.log --baseline own.yml").exits(0);
    Run::of(
        project
            .program("sh")
            .args(["-ec", "ln a.log hard; ln -s .regguard soft"]),
    )
    .exits(0);
    let state = || [BASELINE, POLICY, "own.yml", "a.log"].map(|path| project.read(path));
    let before = state();
    for (line, what) in [
        (
            "check a.log --output text=soft/baselines/default.yml",
            "a baseline",
        ),
        (
            "check a.log --baseline own.yml --output json=./own.yml",
            "a baseline",
        ),
        (
            "history a --output text=.regguard/baselines/default.yml",
            "a baseline",
        ),
        (
            "show a.log --policy default --output text=soft/policy.yml",
            "the policy",
        ),
        (
            "occupancy --arch sm_80 --registers 8 --output text=soft/policy.yml",
            "the policy",
        ),
        ("diff own.yml a.log --output text=hard", "an input"),
        ("update a.log --output text=a.log", "an input"),
        ("show a.log --output text=k.cu", "a source"),
    ] {
        project.run(line).exits(2).says(&format!("which is {what}"));
    }
    assert_eq!(state(), before);
}

#[test]
fn the_patch_applies_to_a_file_with_a_byte_order_mark() {
    let project = Project::new();
    project
        .write("a.log", log(&[("a", 32)]))
        .write("b.log", log(&[("a", 40)]));
    project.run("update a.log").exits(0);
    project.write(BASELINE, format!("\u{feff}{}", project.read(BASELINE)));
    project.write(
        "patch",
        project.run("update --dry-run b.log").exits(0).stdout,
    );
    Run::of(project.program("git").args(["apply", "patch"])).exits(0);
    project.run("update b.log").exits(0).says("is unchanged");
}

#[test]
fn a_log_that_lacks_kernels_replaces_no_row_by_an_overload() {
    let project = Project::new();
    let (float, double, z) = ("_Z1kPf", ("_Z1kPd", 80), ("_Z1zPf", 64));
    project
        .write("full.log", log(&[(float, 32), z]))
        .write("part.log", log(&[double]))
        .write("later.log", log(&[(float, 128), z, double]));
    project.run("update full.log").exits(0);
    project.run("update part.log").exits(0);
    project.run("check later.log").exits(1).says("32 → 128");
}

#[test]
fn new_figures_from_an_unnamed_compiler_leave_the_toolchain_unknown() {
    let project = Project::new();
    project
        .write("named.log", built_by("13.4.92", &log(&[("k", 32)])))
        .write("same.log", log(&[("k", 32)]))
        .write("other.log", log(&[("k", 40)]));
    project.run("update named.log").exits(0);
    project.run("update same.log").exits(0).says("is unchanged");
    project
        .run("update other.log")
        .exits(0)
        .says("toolchain: nvcc 13.4.92 → unknown");
    assert!(!project.read(BASELINE).contains("toolchain"));
}

#[test]
fn a_log_drops_the_device_functions_that_it_shows_with_no_spills() {
    let project = Project::new();
    let function = |symbol: &str, bytes: u32| {
        format!(
            "ptxas info    : Function properties for {symbol}\n    \
             {bytes} bytes stack frame, {bytes} bytes spill stores, {bytes} bytes spill loads\n"
        )
    };
    let [k, z] = ["k", "z"].map(|name| log(&[(name, 32)]));
    let (fib, unshown) = (function("_Z3fibi", 24), function("_Z7unshowni", 8));
    project.write("spills.log", format!("{k}{fib}{z}{unshown}"));
    for others in [&*z, ""] {
        project.write("fixed.log", k.clone() + &function("_Z3fibi", 0) + others);
        project.run("update spills.log").exits(0);
        project.run("update fixed.log").exits(0);
        let baseline = project.read(BASELINE);
        assert!(
            !baseline.contains("fib") && baseline.contains("unshown"),
            "{baseline}"
        );
        project.run("check spills.log").exits(1).says("fib");
    }
}
