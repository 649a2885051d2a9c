//! Accepting what a partial run or a shard measured.

use super::outcome::run;
use super::story::{BASELINE, Job, POLICY, Story, log};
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

#[track_caller]
fn compiles(story: &Story, file: &str, scope: (&str, &str), code: i32) -> Job {
    let build = format!("{NVCC} -c {file}");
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
    story
        .hub
        .bot(&story.hub.comment("admin", "/regguard accept"))
        .exits(0);

    // The partial build never saw `k(float volatile*)`, so the accepted baseline still calls it `k`.
    // A whole build writes the full name, and otherwise the same entries.
    let (merged, whole) = (story.merged_head(), format!("-- {NVCC} -c a.cu b.cu"));
    let committed = merged.read(BASELINE);
    run(&merged, "check", &whole, 0);
    run(&merged, "update", &whole, 0);
    let entries = |text: &str| {
        let kernels = text.split_once("kernels:\n").unwrap().1;
        let mut entries =
            Vec::from_iter(kernels.split("\n\n").map(|entry| entry.trim().to_owned()));
        entries.sort();
        entries
    };
    assert_eq!(
        entries(&committed.replace("\"k\"", "\"k(float volatile*)\"")),
        entries(&merged.read(BASELINE))
    );

    story.hub.pull(&story.project);
    compiles(&story, "b.cu", PARTIAL, 0).run.says("no findings");
    story.project.write("a.cu", kernel("k", "float", 100));
    compiles(story.push(), "a.cu", PARTIAL, 1);
    run(
        &story.project,
        "check",
        &format!("--try-fixes 0 {whole}"),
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

#[test]
fn a_static_namesake_in_another_file_keeps_both_gated() {
    let project = Project::new();
    let write = |stem: &str, values| {
        let source = format!(
            "static {}void {stem}() {{ init<<<1, 1>>>(0); }}",
            cuda::kernel("init", values)
        );
        project.write(&format!("{stem}.cu"), source);
    };
    let check = |files: &str, code| {
        let partial = if files.contains(' ') { "" } else { "--partial" };
        run(
            &project,
            "check",
            &format!("{partial} --try-fixes 0 -- {NVCC} -c {files}"),
            code,
        )
    };
    write("a", 8);
    run(&project, "update", &format!("-- {NVCC} -c a.cu"), 0);
    write("b", 100);
    run(
        &project,
        "update",
        &format!("--partial -- {NVCC} -c b.cu"),
        0,
    );
    check("a.cu", 0).says("no findings");
    check("b.cu", 0).says("no findings");
    check("a.cu b.cu", 0);
    write("a", 90);
    check("a.cu", 1);
    check("a.cu b.cu", 1);
}

#[test]
fn a_log_names_no_file_so_the_old_row_stays_until_a_whole_build_settles_it() {
    let (float, double) = ("_Z1kPf", "_Z1kPd");
    let story = Story::with(|project| {
        project
            .write(POLICY, "")
            .write("build.log", log(&[(float, 56)]));
        project.run("update build.log").exits(0);
    });
    story.project.write("part.log", log(&[(double, 128)]));
    let gate = || story.action(story.checkout(1), &[("INPUTS", "part.log"), PARTIAL]);
    story
        .builds(&[(float, 56), (double, 128)])
        .report_on(&[gate().exits(1)]);
    let reply = story.accepts_part("/regguard accept", "--partial part.log", 0);
    holds(
        &reply,
        &["+ k(double*)", "**Warning:**", "they stay beside"],
    );
    story.hub.pull(&story.project);
    gate().exits(0).run.says("no findings");

    let project = &story.project;
    project.write("worse.log", log(&[(float, 120), (double, 128)]));
    project.run("check worse.log").exits(1).says("56 → 120");
    project.write("worse.log", log(&[(float, 120)]));
    project
        .run("check --partial worse.log")
        .exits(1)
        .says("56 → 120");
    // If there is no other overload after all, the old row was this kernel's.
    project.run("check part.log").exits(0);
    project.run("update part.log").exits(0);
    lacks(&project.read(BASELINE), &["56", "double"]);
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
fn an_overload_that_was_added_by_a_part_is_followed_when_its_parameters_change() {
    let project = two_files().project;
    let part = format!("--partial -- {NVCC} -c b.cu");
    project.write("b.cu", others("norm1", 8) + &kernel("k", "double", 8));
    run(&project, "update", &part, 0);
    project.write("b.cu", others("norm1", 8) + &kernel("k", "int", 100));
    run(&project, "check", &format!("--try-fixes 0 {part}"), 1).says("k(double volatile*)");
    run(&project, "update", &part, 0);
    holds(&project.read(BASELINE), &["\"k\"", "\"k(int volatile*)\""]);
    lacks(&project.read(BASELINE), &["double"]);
}

#[test]
fn a_row_of_equal_namesakes_still_gates_the_file_that_was_not_rebuilt() {
    for linkage in ["static", "extern \"C\""] {
        let project = Project::new();
        let write = |stem: &str, values| {
            let init = cuda::kernel("init", values);
            let source = format!("{linkage} {init}void {stem}() {{ init<<<1, 1>>>(0); }}");
            project.write(&format!("{stem}.cu"), source);
        };
        let part = |file| format!("--partial -- {NVCC} -c {file}");
        let whole = format!("-- {NVCC} -c a.cu b.cu");
        write("a", 8);
        write("b", 8);
        run(&project, "update", &whole, 0);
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
