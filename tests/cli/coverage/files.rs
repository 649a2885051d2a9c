//! Which file each kernel is from, as real builds show it.

use crate::support::workshop::NVCC;
use crate::support::{BASELINE, Project, Run, cuda};

fn run(project: &Project, options: &str, code: i32) -> Run {
    let (options, build) = options.split_once(" -- ").unwrap();
    let line = format!("{options} --cuda {} -- {build}", cuda::NEW);
    project.run(&line).exits(code)
}

/// `make` rebuilds part, which must fail, and whose update must be that of the whole build.
#[track_caller]
fn part_fails_and_is_stored_as_the_whole(project: &Project) {
    run(project, "show --partial --output json=part.json -- make", 0);
    project.run("check part.json").exits(1);
    project.run("update part.json").exits(0);
    run(project, "update -- make -B", 0).says("is unchanged");
    // The baseline's JSON loses neither files nor parameters.
    project.run("show --output json=shown.json").exits(0);
    let again = project.run("update shown.json");
    again.exits(0).says("is unchanged");
}

fn makefile(flag: &str, last_step: &str) -> String {
    format!(
        "all: 1.o 2.o\n\t{last_step}\n1.o: x/k.cu\n2.o: y/k.cu\n1.o 2.o:\n\t{NVCC} {flag} $< -o $@\n"
    )
}

/// A static kernel `init`, kept by a variable with this name.
fn static_init(user: &str, values: u32) -> String {
    let init = cuda::kernel("init", values);
    format!("static {init}void* of_{user} = (void*)init;\n")
}

#[test]
fn equal_namesakes_of_files_with_one_name_keep_their_files_through_an_archive() {
    let project = Project::new();
    let source = |own: &str, values| static_init(own, values) + &cuda::kernel(own, 1);
    project
        .write("Makefile", makefile("-c", "ar rcs libk.a $^"))
        .write("x/k.cu", source("alpha", 8))
        .write("y/k.cu", source("beta", 8));
    run(&project, "update -- make", 0);
    let baseline = project.read(BASELINE);
    assert!(
        baseline.contains(r#"files: ["x/k.cu", "y/k.cu"]"#),
        "{baseline}"
    );
    project.write("y/k.cu", source("beta", 100));
    part_fails_and_is_stored_as_the_whole(&project);
}

#[test]
fn a_folders_objects_are_never_given_to_the_wrong_source() {
    let project = Project::new();
    let objects = "x_k.o: x/k.cu\nother.o: y/k.cu\nx_k.o other.o:";
    project
        .write(
            "Makefile",
            format!("all: x_k.o other.o\n{objects}\n\t{NVCC} -c $< -o $@\n"),
        )
        .write("x/k.cu", cuda::kernel("alpha", 8))
        .write("y/k.cu", cuda::kernel("beta", 8));
    run(&project, "show -- make", 0);
    // An object does not say which `k.cu` it is from.
    let mut elsewhere = project.command(&["update", "x_k.o", "other.o"]);
    Run::of(elsewhere.env("REGGUARD_CACHE_DIR", project.path("empty"))).exits(0);
    let baseline = project.read(BASELINE);
    assert!(!baseline.contains("k.cu"), "{baseline}");
    // Where its compile is remembered, that does.
    run(&project, "update -- make -B", 0);
    for inputs in ["x_k.o other.o", "--partial other.o"] {
        let update = project.run(&format!("update {inputs}"));
        update.exits(0).says("is unchanged");
    }
    // A leftover of a deleted source is not its namesake's.
    std::fs::remove_dir_all(project.path("y")).unwrap();
    project.run("update --partial other.o").exits(0);
    assert!(project.read(BASELINE).contains("alpha"));
}

#[test]
fn a_selection_replaces_no_row_of_another_file() {
    let project = Project::new();
    project
        .write("a.cu", static_init("a", 20))
        .write("b.cu", static_init("b", 20))
        .write("c.cu", static_init("c", 90));
    run(&project, &format!("update -- {NVCC} -c a.cu b.cu"), 0);
    project
        .run("show --only init --output json=same.json")
        .exits(0);
    project
        .run("update same.json")
        .exits(0)
        .says("is unchanged");

    let show = format!("show --only init --output json=part.json -- {NVCC} -c c.cu");
    run(&project, &show, 0);
    project.run("update part.json").exits(0);
    run(&project, &format!("update -- {NVCC} -c a.cu b.cu c.cu"), 0).says("is unchanged");
}

#[test]
fn a_linked_kernel_is_from_the_file_that_was_compiled() {
    let project = Project::new();
    project
        .write(
            "Makefile",
            makefile("-dc", &format!("{NVCC} -dlink $^ -o link.o")),
        )
        .write("x/k.cu", cuda::kernel("alpha", 8))
        .write("y/k.cu", cuda::kernel("gelu", 8));
    run(&project, "update -- make", 0);
    project.write("y/k.cu", cuda::kernel("gelu_inplace", 100));
    part_fails_and_is_stored_as_the_whole(&project);
}

#[test]
fn a_copy_of_a_file_does_not_become_the_source_of_its_object() {
    let project = Project::new();
    let alpha = cuda::kernel("alpha", 8);
    project
        .write("Makefile", makefile("-c", "true"))
        .write("x/k.cu", &alpha)
        .write("y/k.cu", cuda::kernel("beta", 8));
    run(&project, "update -- make", 0);
    project.write("y/k.cu", &alpha);
    run(&project, "show --partial -- make", 0);
    project.write("y/k.cu", cuda::kernel("beta", 8));
    run(&project, "update . -- make", 0).says("is unchanged");
}
