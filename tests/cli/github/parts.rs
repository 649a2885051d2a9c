//! Accepting what a partial run or a shard measured.

use super::outcome::run;
use super::story::{BASELINE, Job, Story, log};
use super::{holds, lacks};
use crate::support::workshop::NVCC;
use crate::support::{Project, cuda};

const PARTIAL: (&str, &str) = ("PARTIAL", "true");

fn kernel(name: &str, element: &str, values: u32) -> String {
    cuda::kernel(name, values).replace("float", element)
}

/// `a.cu` has `k(float*)`, and `b.cu` two other kernels.
fn two_files() -> Story {
    let whole = format!("-- {NVCC} -c a.cu b.cu");
    let story = Story::with(|project| {
        project
            .write(".gitignore", "*.o\n")
            .write("a.cu", kernel("k", "float", 40))
            .write("b.cu", others("norm1", 8));
        run(project, "update", &whole, 0);
    });
    story.built_by(&[&whole])
}

fn others(name: &str, values: u32) -> String {
    kernel(name, "float", values) + &kernel("spare", "float", 8)
}

/// The base commit cannot be built, so the baseline decides.
#[track_caller]
fn compiles(story: &Story, file: &str, scope: (&str, &str), code: i32) -> Job {
    let build = format!("test -e .runner && {NVCC} -c {file}");
    let inputs = [
        ("RUN", &*build),
        ("CUDA", cuda::NEW),
        ("ARGS", "--try-fixes 0"),
        scope,
    ];
    story.action(story.checkout(1), &inputs).exits(code)
}

#[test]
fn an_overload_in_another_file_is_new_and_replaces_no_row() {
    let story = two_files();
    story
        .project
        .write("b.cu", others("norm1", 8) + &kernel("k", "double", 60));
    let comment = story.report_on(&[compiles(story.push(), "b.cu", PARTIAL, 0)]);
    holds(&comment, &["✅", "new-kernel", "/regguard accept "]);
    lacks(&comment, &["guess", "occupancy"]);
    story.accepts("/regguard accept");

    story.hub.pull(&story.project);
    assert_eq!(compiles(&story, "b.cu", PARTIAL, 0).output("warnings"), "0");
    story.project.write("a.cu", kernel("k", "float", 100));
    compiles(story.push(), "a.cu", PARTIAL, 1);
    run(
        &story.project,
        "check",
        &format!("--try-fixes 0 -- {NVCC} -c a.cu b.cu"),
        1,
    );
}

#[test]
fn an_overload_in_another_shard_is_no_regression() {
    let story = two_files();
    story
        .project
        .write("b.cu", others("norm1", 8) + &kernel("k", "double", 60));
    story.push();
    let jobs = [("a.cu", "1/2"), ("b.cu", "2/2")]
        .map(|(file, shard)| compiles(&story, file, ("SHARD", shard), 0));
    holds(&jobs[1].summary(), &["new-kernel", "--shard=2/2"]);
    holds(&story.report_on(&jobs), &["✅", "`k(double volatile*)`"]);
    story.accepts("/regguard accept");
}

#[test]
fn a_kernel_that_moves_to_another_shard_is_asked_into_the_baseline() {
    let story = two_files();
    story
        .project
        .write(
            "a.cu",
            kernel("k", "float", 40) + &kernel("norm1", "float", 12),
        )
        .write("b.cu", kernel("spare", "float", 8));
    story.push();
    let jobs = [("a.cu", "1/2"), ("b.cu", "2/2")]
        .map(|(file, shard)| compiles(&story, file, ("SHARD", shard), 0));
    let comment = story.report_on(&jobs);
    holds(&comment, &["out of date", "`norm1`"]);
    lacks(&comment, &["removed-kernel"]);
    story.accepts("/regguard accept");
}

#[test]
fn a_new_overload_with_the_old_figures_hides_no_regression() {
    let story = two_files();
    story
        .project
        .write("a.cu", kernel("k", "float", 100))
        .write("b.cu", others("norm1", 8) + &kernel("k", "int", 40));
    let report = run(
        &story.project,
        "check",
        &format!("--format json --try-fixes 0 -- {NVCC} -c a.cu b.cu"),
        1,
    );
    assert_eq!(
        report.findings("occupancy")[0]["name"],
        "k(float volatile*)"
    );
}

#[test]
fn a_rebuilt_file_shows_its_regression_its_rename_and_its_removal() {
    let story = two_files();
    story.project.write("b.cu", kernel("norm2", "float", 100));
    let comment = story.report_on(&[compiles(story.push(), "b.cu", PARTIAL, 1)]);
    holds(
        &comment,
        &["`norm2`", "was `norm1`", "removed-kernel", "`spare`"],
    );
    story.accepts("/regguard accept");

    story.hub.pull(&story.project);
    story.project.write("a.cu", kernel("k", "float", 100));
    story.report_on(&[compiles(story.push(), "a.cu", PARTIAL, 1)]);
    story.accepts("/regguard accept");
}

#[test]
fn a_kernel_that_changes_files_is_followed() {
    let story = two_files().built_by(&[&format!("-- {NVCC} -c b.cu")]);
    std::fs::remove_file(story.project.path("a.cu")).unwrap();
    story
        .project
        .write("b.cu", others("norm1", 8) + &kernel("k", "float", 40));
    let comment = story.report_on(&[compiles(story.push(), "b.cu", PARTIAL, 0)]);
    holds(&comment, &["out of date", "k in a.cu"]);
    story.accepts("/regguard accept");
}

#[test]
fn a_file_may_lose_its_last_kernel() {
    let story = two_files();
    story
        .project
        .write("a.cu", "int unused;\n")
        .write("b.cu", others("norm1", 8) + &kernel("k", "float", 100));
    let comment = story.report_on(&[compiles(story.push(), "a.cu b.cu", PARTIAL, 1)]);
    holds(&comment, &["`k`", "occupancy"]);
    story.accepts("/regguard accept");
}

#[test]
fn a_kernel_is_judged_where_only_its_callee_was_rebuilt() {
    let project = Project::new();
    let callee = |values| cuda::function("__device__ void callee", values);
    project
        .write("k.cu", "__device__ void callee(volatile float*);\n__global__ void k(float* p) { callee(p); }\n")
        .write("callee.cu", callee(8));
    run(
        &project,
        "update",
        "-- nvcc -arch=sm_80 -dc k.cu callee.cu",
        0,
    );
    holds(&project.read(BASELINE), &["file: \"k.cu\""]);
    project.write("callee.cu", callee(100));
    let build = "nvcc -arch=sm_80 -dc callee.cu && nvcc -arch=sm_80 -dlink k.o callee.o -o link.o";
    let options = format!("--partial --try-fixes 0 --format json -- sh -c '{build}'");
    assert_eq!(
        run(&project, "check", &options, 1).findings("occupancy")[0]["name"],
        "k"
    );
}

/// A kernel `init` that only this file sees, with `more` after its first parameter.
fn own_init(linkage: &str, stem: &str, more: &str, values: u32) -> String {
    let init = cuda::kernel("init", values).replace("* p)", &format!("* p{more})"));
    format!("{linkage} {init}void* {stem} = (void*)init;\n")
}

#[test]
fn static_namesakes_are_gated_and_accepted_file_by_file() {
    let whole = format!("-- {NVCC} -c a.cu b.cu");
    let write = |project: &Project, stem: &str, more, values| {
        project.write(
            &format!("{stem}.cu"),
            own_init("static", stem, more, values),
        );
    };
    let story = Story::with(|project| {
        project.write(".gitignore", "*.o\n");
        write(project, "a", "", 8);
        write(project, "b", "", 8);
        run(project, "update", &whole, 0);
    });
    let story = story.built_by(&[&whole]);
    holds(
        &story.project.read(BASELINE),
        &["files: [\"a.cu\", \"b.cu\"]"],
    );

    // The other file's copy keeps the old name and the old figures.
    write(&story.project, "a", ", int", 100);
    let report = run(
        &story.project,
        "check",
        &format!("--try-fixes 0 --format json {whole}"),
        1,
    );
    assert_eq!(
        report.findings("occupancy")[0]["name"],
        "init(float volatile*, int)"
    );
    story.report_on(&[compiles(story.push(), "a.cu", PARTIAL, 1)]);
    story.accepts("/regguard accept");

    story.hub.pull(&story.project);
    write(&story.project, "b", "", 90);
    compiles(story.push(), "b.cu", PARTIAL, 1);
}

#[test]
fn a_device_function_that_stops_spilling_leaves_with_its_file() {
    let whole = format!("-- {NVCC} -c a.cu b.cu");
    let source = |values| {
        cuda::function("static __device__ __noinline__ void callee", values)
            + "__global__ void __launch_bounds__(1024) k(float* p) { callee(p); }\n"
    };
    let story = Story::with(|project| {
        project
            .write(".gitignore", "*.o\n")
            .write("a.cu", source(100))
            .write("b.cu", source(100).replace(" k(", " l("));
        run(project, "update", &whole, 0);
    });
    let story = story.built_by(&[&whole]);
    story.project.write("a.cu", source(8));
    story.report_on(&[compiles(story.push(), "a.cu", PARTIAL, 0)]);
    story.accepts("/regguard accept");
    let baseline = story.merged_head().read(BASELINE);
    let (_, functions) = baseline.split_once("functions:").unwrap();
    holds(functions, &["\"callee\"", "file: \"b.cu\""]);
}

const FLOAT: &str = "_Z1kPf";
const DOUBLE: &str = "_Z1kPd";

/// `main` has the baseline of a log with `k(float*)`.
fn from_a_log() -> Story {
    Story::with(|project| {
        project.write("build.log", log(&[(FLOAT, 56)]));
        project.run("update build.log").exits(0);
    })
}

#[test]
fn a_log_names_no_file_so_parameters_tell_an_overload_from_a_regression() {
    let story = from_a_log();
    let report = |whole: &[(&str, u32)], part: (&str, u32), code| {
        story.project.write("part.log", log(&[part]));
        let inputs = [("INPUTS", "part.log"), PARTIAL];
        let job = story.action(story.builds(whole).checkout(1), &inputs);
        let comment = story.report_on(&[job.exits(code)]);
        story.accepts("/regguard accept");
        story.hub.pull(&story.project);
        comment
    };
    holds(&report(&[(FLOAT, 72)], (FLOAT, 72), 1), &["56 → 72"]);
    let comment = report(&[(FLOAT, 72), (DOUBLE, 128)], (DOUBLE, 128), 0);
    holds(&comment, &["✅", "new-kernel"]);
    let comment = report(&[(FLOAT, 120), (DOUBLE, 128)], (FLOAT, 120), 1);
    holds(&comment, &["72 → 120"]);
}

#[test]
fn an_overload_in_the_log_of_another_shard_is_no_regression() {
    let story = from_a_log();
    (story.project)
        .write("1.log", log(&[(FLOAT, 56)]))
        .write("2.log", log(&[(DOUBLE, 128)]));
    story.builds(&[(FLOAT, 56), (DOUBLE, 128)]);
    let jobs = [("1.log", "1/2"), ("2.log", "2/2")].map(|(log, shard)| {
        (story.action(story.checkout(1), &[("INPUTS", log), ("SHARD", shard)])).exits(0)
    });
    holds(&story.report_on(&jobs), &["✅", "`k(double*)`"]);
    story.accepts("/regguard accept");
}

#[test]
fn a_row_that_may_be_another_kernel_stays_until_a_whole_build_settles_it() {
    let released = "version: 1\nkernels:\n  - name: \"k\"\n    sm_70: {registers: 56}\n";
    let with_parameters = released.replace("\"k\"", "\"k\"\n    parameters: \"(float*)\"");
    // The first lacks the parameters. In the second, one more may be an edit or an overload.
    for (baseline, other) in [(released, DOUBLE), (&with_parameters, "_Z1kPfi")] {
        let project = Project::new();
        project
            .write(BASELINE, baseline)
            .write("part.log", log(&[(other, 128)]));
        project
            .run("check --partial part.log")
            .exits(1)
            .says("56 → 128");
        project
            .run("update --partial part.log")
            .exits(0)
            .says("rows-kept");
        project
            .run("check --partial part.log")
            .exits(0)
            .says("no findings");

        project.write("worse.log", log(&[(FLOAT, 120), (other, 128)]));
        project.run("check worse.log").exits(1).says("56 → 120");
        project.write("worse.log", log(&[(FLOAT, 120)]));
        project
            .run("check --partial worse.log")
            .exits(1)
            .says("56 → 120");
        // If there is no overload after all, the old row was this kernel's.
        project.run("check part.log").exits(0);
        project.run("update part.log").exits(0);
        lacks(&project.read(BASELINE), &["56", "k("]);
    }
}

#[test]
fn the_entries_of_a_build_merge_with_their_neighbours() {
    let story = two_files();
    story.project.write("a.cu", kernel("k", "float", 100));
    story.report_on(&[compiles(story.push(), "a.cu", PARTIAL, 1)]);
    story.on_main(|main| {
        main.write("b.cu", others("norm1", 8) + &kernel("l", "float", 8));
        run(main, "update", &format!("-- {NVCC} -c a.cu b.cu"), 0);
    });
    story.accepts("/regguard accept");
}

/// `a.cu` has `k(float*)` and `b.cu` has `k(double*)`, each beside another kernel.
fn two_overloads() -> Story {
    let story = two_files();
    story.on_main(|main| {
        main.write("b.cu", others("norm1", 8) + &kernel("k", "double", 8));
        run(main, "update", &format!("-- {NVCC} -c a.cu b.cu"), 0);
    });
    story.project.git(&["merge", "-q", "--no-edit", "main"]);
    story
}

#[test]
fn an_overload_that_changes_its_parameters_or_goes_is_named_as_in_a_whole_build() {
    let story = two_overloads();
    story
        .project
        .write("b.cu", others("norm1", 8) + &kernel("k", "int", 100));
    story.report_on(&[compiles(story.push(), "b.cu", PARTIAL, 1)]);
    story.accepts("/regguard accept");

    story.hub.pull(&story.project);
    story.project.write("b.cu", others("norm1", 8));
    story.report_on(&[compiles(story.push(), "b.cu", PARTIAL, 0)]);
    story.accepts("/regguard accept");
}

#[test]
fn a_row_of_equal_namesakes_still_gates_the_file_that_was_not_rebuilt() {
    // A row of very many files lists none.
    let unlisted = |text: String| text.replace(", files: [\"a.cu\", \"b.cu\"]", "");
    for linkage in ["static", "extern \"C\""] {
        let project = Project::new();
        let write = |stem: &str, values| {
            project.write(&format!("{stem}.cu"), own_init(linkage, stem, "", values));
        };
        let part = |file| format!("--partial -- {NVCC} -c {file}");
        let whole = format!("-- {NVCC} -c a.cu b.cu");
        write("a", 8);
        write("b", 8);
        run(&project, "update", &whole, 0);
        project.write(BASELINE, unlisted(project.read(BASELINE)));
        write("a", 100);
        run(&project, "update", &part("a.cu"), 0).says("rows-kept");
        run(&project, "check", &whole, 0);
        write("b", 90);
        run(
            &project,
            "check",
            &format!("--try-fixes 0 {}", part("b.cu")),
            1,
        );
    }
}

#[test]
fn a_move_of_a_kernel_that_the_base_changed_asks_for_an_update() {
    let story = two_files();
    story.on_main(|main| {
        main.write("a.cu", kernel("k", "float", 100));
        run(main, "update", &format!("--partial -- {NVCC} -c a.cu"), 0);
    });
    story.project.git(&["mv", "a.cu", "c.cu"]);
    let comment = story.report_on(&[compiles(story.push(), "c.cu", PARTIAL, 0)]);
    holds(&comment, &["`k` too. Update this branch"]);
}

#[test]
fn a_row_of_a_file_that_the_base_has_since_renamed_asks_for_an_update() {
    let story = two_files();
    let with_new = others("norm1", 8) + &kernel("zz", "float", 20);
    story.project.write("b.cu", with_new);
    story.report_on(&[compiles(story.push(), "b.cu", PARTIAL, 0)]);
    story.on_main(|main| {
        main.git(&["mv", "b.cu", "c.cu"]);
        run(main, "update", &format!("-- {NVCC} -c a.cu c.cu"), 0);
    });
    let head = story.hub.head();
    holds(
        &story.say("admin", "/regguard accept"),
        &["Update this branch"],
    );
    assert_eq!(story.hub.head(), head);
}
