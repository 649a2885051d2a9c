//! What GCC's links leave out, share and refuse, and the lines of its regions.

use serde_json::{Value, json};

use super::{TOOLS, check, counts, update};
use crate::support::cuda::registers;
use crate::support::outline::Outlined;
use crate::support::{POLICY, Project, Run};

const ACC: &str = "-O2 -fPIC -fopenacc -foffload=nvptx-none";
const OMP: &str = "-O2 -fPIC -fopenmp -foffload=nvptx-none";
const ACC_LOOP: &str = "acc parallel loop copy(u[0 : n])";
const OMP_LOOP: &str = "omp target teams distribute parallel for map(tofrom : u[0 : n])";

/// Statements that keep this many doubles live, and leave their result in `u[i]`.
fn live(values: &str) -> String {
    let each = format!("_Pragma(\"GCC unroll 200\") for (int w = 0; w < {values}; w++)");
    format!(
        "double r = 0; for (int k = 0; k < n; k++) {{ {each} r = r * r + u[i + w]; }} u[i] = r;"
    )
}

/// A C function of three lines, with a region on the second.
fn region(name: &str, directive: &str, body: &str) -> String {
    format!(
        "void {name}(int n, double *u) {{\n#pragma {directive}\nfor (int i = 0; i < n; i++) {{ {body} }} }}\n"
    )
}

fn light(name: &str) -> String {
    region(name, ACC_LOOP, "u[i] *= 2;")
}

fn show(project: &Project, script: &str, code: i32) -> Run {
    project
        .run(&format!("show {TOOLS} --format json -- sh -ec '{script}'"))
        .exits(code)
}

#[test]
#[ignore = "needs gcc-offload-nvptx"]
fn a_long_vector_must_launch_with_one_worker_whichever_linker_ran() {
    let project = Project::new();
    let directive = "acc parallel loop gang worker vector vector_length(1024) copy(u[0 : n])";
    let body = live("VALUES").replace("for (int k", "_Pragma(\"acc loop seq\") for (int k");
    project.write("k.c", region("k", directive, &body));
    let build = |flags: &str| format!("gcc {ACC} {flags} -shared k.c -o lib.so");
    update(&project, &build("-DVALUES=2"));
    for linker in ["bfd", "gold"] {
        check(
            &project,
            &build(&format!("-DVALUES=40 -fuse-ld={linker}")),
            1,
        )
        .gives(&["error launch k::{region#1}"])
        .says("a `vector_length` of at most");
    }
}

#[test]
#[ignore = "needs gcc-offload-nvptx"]
fn a_region_that_no_link_took_is_a_gap() {
    let project = Project::new();
    let shared = format!("static {}", light("own"));
    project
        .write(
            "used.c",
            format!("{shared}int main(int n, char **u) {{ own(n, (double *)u); }}"),
        )
        .write("spare.c", light("spare"))
        .write(
            "twin.c",
            format!("{shared}void twin(int n, double *u) {{ own(n, u); }}"),
        );
    let build = |flags: &str, member: &str, library: &str| {
        format!(
            "gcc {ACC} {flags} -c used.c {member}.c; rm -f lib.a; gcc-ar rc lib.a {member}.o; rm {member}.o; gcc {ACC} {flags} used.o {library} -o app"
        )
    };
    for (flags, member, routine) in [
        ("", "spare", "spare"),
        ("", "twin", "own"),
        ("-flto", "spare", "spare"),
    ] {
        show(&project, &build(flags, member, "lib.a"), 4)
            .gives(&["error unlinked-rdc"])
            .says(&format!("\"lib.a ({routine}):"));
    }
    for (flags, member) in [("", "twin"), ("-flto", "spare")] {
        let whole = "-Wl,--whole-archive lib.a -Wl,--no-whole-archive";
        show(&project, &build(flags, member, whole), 0).gives(&[]);
    }
}

#[test]
#[ignore = "needs g++ and gcc-offload-nvptx"]
fn a_template_that_two_files_share_is_no_gap() {
    let project = Project::new();
    for file in ["a", "b"] {
        let caller = format!("void {file}(int n, double *u) {{ scale<1>(n, u); }}");
        project.write(
            &format!("{file}.cpp"),
            format!("template <int> {}{caller}", light("scale")),
        );
    }
    let build = format!("g++ {ACC} -O0 -c a.cpp b.cpp; g++ {ACC} -shared a.o b.o -o lib.so");
    show(&project, &build, 0).gives(&[]);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs gcc-offload-nvptx"]
fn a_link_is_followed_out_of_the_project() {
    let (project, outside) = (Project::new(), Project::new());
    project.write("a.c", light("a")).write("b.c", light("b"));
    let (link, far) = (format!("gcc {ACC} -shared"), outside.path("b.so"));
    let both = format!("{link} a.c -o a.so; {link} b.c -o {}", far.display());
    for rest in ["true", &format!("mv {} .", far.display())] {
        let run = show(&project, &format!("{both}; {rest}"), 0).gives(&[]);
        assert_eq!(registers(&run).len(), 2);
    }
    show(&project, &format!("{both}; rm {}", far.display()), 4)
        .gives(&["error unmeasured-compile"])
        .says("b.so");
}

#[test]
#[ignore = "needs gcc-offload-nvptx"]
fn a_second_heavy_program_does_not_count_against_a_shared_region() {
    let project = Project::new();
    project
        .write("light.c", region("light", OMP_LOOP, "u[i] *= 2;"))
        .write("heavy.c", region("heavy", OMP_LOOP, &live("VALUES")));
    let first = format!("gcc {OMP} -c light.c && gcc {OMP} -shared light.o -o a.so");
    let both = |values: u32| {
        format!("sh -c '{first} && gcc {OMP} -DVALUES={values} -shared light.o heavy.c -o b.so'")
    };
    update(&project, &format!("sh -c '{first}'"));
    check(&project, &both(30), 0).gives(&["warning new-kernel heavy::{region#1}"]);
    update(&project, &both(30));
    check(&project, &both(60), 1).gives(&["error occupancy heavy::{region#1}"]);
}

#[test]
#[ignore = "needs gcc-offload-nvptx"]
fn a_shared_count_is_blamed_and_waived_on_the_region_that_raised_it() {
    let project = Project::new();
    let callee = format!(
        "#pragma omp declare target\n__attribute__((noinline)) void work(int n, double *u, int i) {{ {} }}\n#pragma omp end declare target\n",
        live("VALUES")
    );
    let old = callee
        + &region("calls", OMP_LOOP, "work(n, u, i);")
        + &region("middling", OMP_LOOP, &live("8"));
    let build = |source: &str, values: u32| {
        project.write("k.c", source);
        let build = format!("gcc {OMP} -DVALUES={values} -shared k.c -o lib.so");
        project
            .run(&format!("show {TOOLS} --format json -- {build}"))
            .exits(0)
            .stdout
    };
    let run = |line: &str, code| project.run(line).exits(code);
    let judge = |code| run("check --format json now.json", code);
    project.write("now.json", build(&old, 2));
    run("update now.json", 0);

    project.write("now.json", build(&old, 48));
    let found = judge(1).gives(&["error occupancy calls::{region#1}"]);
    assert_eq!(counts(&found.findings("occupancy")[0])[0], 74);
    let waiver = "kernels:\n  - {match: \"calls::*\", rules: {occupancy: off}}\n";
    project.write(POLICY, waiver);
    assert!(judge(0).findings("occupancy").is_empty());
    project.write(POLICY, "rules: {occupancy: warning}\nkernels:\n  - {match: \"middling::*\", rules: {occupancy: error}}\n");
    judge(1).gives(&[
        "error occupancy middling::{region#1}",
        "warning occupancy calls::{region#1}",
    ]);

    project.write(POLICY, "rules: {}\n");
    project.write(
        "now.json",
        build(&(old.clone() + &region("added", OMP_LOOP, &live("48"))), 2),
    );
    judge(1).gives(&[
        "error occupancy added::{region#1}",
        "warning new-kernel added::{region#1}",
    ]);
    project.write(POLICY, waiver.replace("calls", "added"));
    assert!(judge(0).findings("occupancy").is_empty());
}

#[test]
#[ignore = "needs gcc-offload-nvptx"]
fn advice_names_only_what_would_help() {
    let project = Project::new();
    let routine = format!(
        "#pragma acc routine seq\n__attribute__((noinline)) void work(int n, double *u, int i) {{ {} }}\n",
        live("VALUES")
    );
    project.write("k.c", routine + &region("k", ACC_LOOP, "work(n, u, i);"));
    let build = |values: u32| format!("gcc {ACC} -DVALUES={values} -shared k.c -o lib.so");
    update(&project, &build(2));
    let run = check(&project, &build(160), 1);
    let advice = run.findings("spills")[0]["advice"].to_string();
    assert!(
        advice.contains("in this routine") && !advice.contains("cap"),
        "{run}"
    );

    let each = "_Pragma(\"acc loop worker\") for (int k = 0; k < 8000; k++)";
    let body = format!("double w[8000]; {each} w[k] = u[k]; {each} u[k] = w[7999 - k];");
    project.write(
        "k.c",
        region("k", "acc parallel loop gang copy(u[0 : n])", &body),
    );
    let run = check(&project, &build(2), 4).says("private arrays");
    assert!(!run.stdout.contains("--arch"), "{run}");
}

/// The name and line of each region that has more registers than `most`.
fn placed(compiler: &str, file: &str, source: &str, most: u32) -> Vec<Value> {
    let project = Project::new();
    project.write(file, source).write(
        POLICY,
        format!("kernels:\n  - {{match: \"*\", max_registers: {most}}}\n"),
    );
    let run = check(
        &project,
        &format!("{compiler} {ACC} -shared {file} -o lib.so"),
        1,
    );
    let mut found = run.findings("budget");
    found.sort_by_key(|one| one["location"]["line"].as_u64());
    found
        .iter()
        .map(|one| json!([one["name"], one["location"]["line"]]))
        .collect()
}

#[test]
#[ignore = "needs g++ and gcc-offload-nvptx"]
fn regions_in_and_after_lambdas_are_on_their_directives() {
    let work = format!("#pragma {ACC_LOOP}\nfor (int i = 0; i < n; i++) u[i] *= 2;\n");
    let source = format!(
        "void solve(int n, double *u) {{\nauto a = [=](int) {{\n{work}}};\nauto b = [=]() {{\n{work}}};\n{work}a(1); b(); }}\n"
    );
    assert_eq!(
        placed("g++", "k.cpp", &source, 8),
        [
            json!([
                "solve(int, double*)::{lambda(int)#1}::operator() const::{region#1}",
                3
            ]),
            json!([
                "solve(int, double*)::{lambda()#2}::operator() const::{region#1}",
                7
            ]),
            json!(["solve::{region#1}", 10])
        ]
    );
}

#[test]
#[ignore = "needs gfortran and gcc-offload-nvptx"]
fn every_kind_of_fortran_procedure_has_its_line() {
    let source = "module m
  real(8) :: u(99)
  interface
    module subroutine separate
    end subroutine
  end interface
contains
  subroutine bound() bind(c, name=\"From_C\")
    WORK
  end subroutine
  subroutine first
    call inner
  contains
    subroutine inner
      WORK
    end subroutine
  end subroutine
  subroutine second
    call inner
  contains
    subroutine inner
      HEAVY
    end subroutine
  end subroutine
end module
submodule (m) parts
contains
  module procedure separate
    WORK
    call hidden
  end procedure
  subroutine hidden
    WORK
  end subroutine
end submodule
subroutine entered
  use m
  entry other
  WORK
end subroutine
";
    let source = source
        .replace("WORK", "!$acc parallel loop\ndo i = 1, 99; u(i) = 1; end do")
        .replace("HEAVY", "!$acc parallel loop\ndo i = 1, 9; do k = 1, i; u(i) = u(i) / sum(u(k:k + 12)); end do; end do");
    assert_eq!(
        placed("gfortran", "k.f90", &source, 24),
        [json!(["inner::{region#1}", 24])]
    );
    let found = placed("gfortran", "k.f90", &source, 8);
    let expected = [
        ("From_C", 9),
        ("inner", 16),
        ("m::separate", 32),
        ("m::hidden", 37),
        ("entered_", 44),
    ];
    assert_eq!(
        found,
        expected.map(|(name, line)| json!([format!("{name}::{{region#1}}"), line]))
    );
}
