//! OpenACC and OpenMP, with the real gfortran, gcc, clang and flang.

mod gcc;

use serde_json::{Value, json};

use crate::support::cuda::{self, path_with, registers};
use crate::support::outline::Outlined;
use crate::support::{BASELINE, Project, Run};

const TOOLS: &str = "--cuda 13.0.2 --arch sm_80";
const OPENMP: &str = "'FFLAGS=-O2 -fopenmp -foffload=nvptx-none'";
const NO_CHECK: &str = "-foffload-options=nvptx-none=-Wa,--no-verify";
const FLUX: &str = "physics::flux::{region#1}";

fn sources() -> Project {
    Project::copy_of("tests/fixtures/offload")
}

fn update(project: &Project, build: &str) {
    project.run(&format!("update {TOOLS} -- {build}")).exits(0);
}

fn check(project: &Project, build: &str, code: i32) -> Run {
    project
        .run(&format!("check {TOOLS} --format json -- {build}"))
        .exits(code)
}

fn counts(finding: &Value) -> Value {
    json!([
        finding["before"]["registers"],
        finding["after"]["registers"]
    ])
}

#[test]
#[ignore = "needs mpif90 and gcc-offload-nvptx"]
fn an_openacc_kernel_that_cannot_launch_fails_on_its_directive() {
    let project = sources();
    update(&project, "make -B");
    check(&project, "make -B", 0).gives(&[]);
    let run =
        check(&project, "make -B DEFS=-DREGRESS", 1).gives(&[&format!("error launch {FLUX}")]);
    let finding = &run.findings("launch")[0];
    assert_eq!(counts(finding), json!([26, 114]));
    assert_eq!(finding["location"], json!({"path": "flux.F90", "line": 24}));
    assert_eq!(finding["fixes"], json!([]));
    run.says("`num_workers(16)`");

    project.edit("flux.F90", "num_workers(32)", "num_workers(16)");
    let run = check(&project, "make -B DEFS=-DREGRESS", 1);
    assert!(run.findings("launch").is_empty(), "{run}");
}

#[test]
#[ignore = "needs mpif90 and gcc-offload-nvptx"]
fn the_baseline_is_the_same_elsewhere_and_after_a_region_moves() {
    let (here, there) = (sources(), sources());
    there.edit(
        "flux.F90",
        "integer :: i, k\n",
        &format!("integer :: i, k{}", "\n".repeat(9)),
    );
    update(&here, "make -B");
    update(&there, "make -B");
    assert_eq!(here.read(BASELINE), there.read(BASELINE));
    assert!(here.read(BASELINE).contains("toolchain: \"gcc "));
    let run = check(&there, "make -B DEFS=-DREGRESS", 1);
    assert_eq!(run.findings("launch")[0]["location"]["line"], 32);

    here.edit("flux.F90", "!$acc parallel loop gang vector copy(u)", "");
    check(&here, "make -B", 0).gives(&["warning removed-kernel physics::scale::{region#1}"]);
}

#[test]
#[ignore = "needs mpif90 and gcc-offload-nvptx"]
fn a_program_is_an_input_and_says_what_it_lacks() {
    let project = sources();
    Run::of(project.program("sh").args(["-c", "make && strip app"])).exits(0);
    let run = project
        .run(&format!("show {TOOLS} --arch sm_90 --format json app"))
        .exits(0)
        .gives(&[]);
    assert_eq!(registers(&run).len(), 4);
    let flux = &run.json()["kernels"][0];
    assert_eq!(
        flux["launches"],
        json!([{"threads": 1024, "dynamic_shared": 0, "origin": "openacc"}])
    );
    assert_eq!(flux["launches_complete"], true);

    let fails = |line: &str, code: &str| {
        project
            .run(&format!("show --format json {line}"))
            .exits(4)
            .gives(&[code])
    };
    fails("--cuda 13.0.2 -- make -B", "error unassembled-ptx").says("`--arch sm_80`");
    fails("--cuda 13.0.2 --arch sm_70 app", "error unassembled-ptx").says("--cuda 12.9");
    fails(&format!("{TOOLS} -- make -B flux.o"), "error unlinked-rdc").says("flux.o");
    let for_host = project.run(&format!(
        "show {TOOLS} -- make -B 'FFLAGS=-fopenacc -foffload=disable'"
    ));
    for_host.exits(4).says("gcc-offload-nvptx");
}

#[test]
#[ignore = "needs mpif90 and gcc-offload-nvptx"]
fn openmps_one_count_is_reported_once_on_the_region_that_needs_it() {
    let project = sources();
    update(&project, &format!("make -B {OPENMP}"));
    assert!(
        !project.read(BASELINE).contains("functions:") && !project.read(BASELINE).contains("spill")
    );
    let run = check(&project, &format!("make -B {OPENMP} DEFS=-DREGRESS"), 1)
        .gives(&[&format!("error occupancy {FLUX}")]);
    let finding = &run.findings("occupancy")[0];
    assert_eq!(counts(finding), json!([74, 228]));
    assert_eq!(finding["location"]["line"], 25);
    assert!(
        !run.stdout.contains("launch\"") && !run.stdout.contains("no longer launch"),
        "{run}"
    );
}

/// C, with a loop body that keeps `VALUES` doubles live.
const REGIONS: &str = "void light(int n, double *u) {
#pragma omp target teams distribute parallel for map(tofrom : u[0 : n])
  for (int i = 0; i < n; i++) u[i] *= 2;
}
void heavy(int n, double *u) {
#pragma omp target update to(u[0 : n])
#pragma omp target teams distribute parallel for map(tofrom : u[0 : n])
  for (int i = 0; i < n; i++) u[i] += 1;
#pragma omp target teams distribute parallel for map(tofrom : u[0 : n + VALUES])
  for (int i = 0; i < n; i++) {
    double r = 0;
    for (int k = 0; k < n; k++)
#pragma GCC unroll 200
      for (int w = 0; w < VALUES; w++) r = r * r + u[i + w];
    u[i] = r;
  }
}
";

#[test]
#[ignore = "needs gcc-offload-nvptx"]
fn an_openmp_bodys_spills_are_its_regions() {
    let project = Project::new();
    project.write("regions.c", REGIONS);
    let build = |values: u32| {
        format!(
            "gcc -O2 -fopenmp -foffload=nvptx-none -shared -fPIC -DVALUES={values} regions.c -o lib.so"
        )
    };
    update(&project, &build(2));
    check(&project, &build(3), 0);
    let run = check(&project, &build(160), 1);
    let spills = run.findings("spills");
    assert_eq!(
        Vec::from_iter(
            spills
                .iter()
                .map(|one| (&one["name"], &one["location"]["line"]))
        ),
        [(&json!("heavy::{region#2}"), &json!(9))]
    );
    assert_eq!(run.findings("occupancy").len(), 1, "{run}");
}

#[test]
#[ignore = "needs mpif90 and gcc-offload-nvptx"]
fn one_build_with_nvcc_and_gfortran_gates_both() {
    let project = sources();
    let build = |values: u32, defs: &str| {
        project.write("k.cu", cuda::kernel("k", values));
        format!("sh -c 'nvcc -arch=sm_80 -c k.cu && make -B {defs}'")
    };
    update(&project, &build(8, ""));
    check(&project, &build(8, ""), 0).gives(&[]);
    let run = check(&project, &build(64, "DEFS=-DREGRESS"), 1)
        .gives(&[&format!("error launch {FLUX}"), "error occupancy k"]);
    assert_eq!(run.findings("launch")[0]["fixes"], json!([]));
    assert_ne!(run.findings("occupancy")[0]["fixes"], json!([]));
}

#[test]
#[ignore = "needs mpif90 and gcc-offload-nvptx"]
fn the_users_own_toolkit_does_not_break_the_link_and_the_example_fails() {
    let project = Project::copy_of("examples/ocean");
    let gate = |line: &str| {
        let mut command = project.command(&["check", "--arch", "sm_80", "--format", "json"]);
        Run::of(
            command
                .args(line.split(' '))
                .env("PATH", path_with(&[cuda::bin(cuda::NEW)])),
        )
    };
    assert!(gate("-- make -B").exits(0).findings("launch").is_empty());
    assert_eq!(
        counts(&gate("-- make -B REGRESS=1").exits(1).findings("launch")[0]),
        json!([38, 84])
    );
    for build in ["--no-shims -- make -B", "-- env -u COMPILER_PATH make -B"] {
        gate(build).exits(3).says(&format!("link with {NO_CHECK}"));
    }
    gate(&format!(
        "--no-shims -- env OMPI_LDFLAGS={NO_CHECK} make -B"
    ))
    .exits(0);
}

const LLVM: &str = "env LIBRARY_PATH=/usr/lib/llvm-19/lib";

#[test]
#[ignore = "needs clang-19 and libomp-19-dev"]
fn clang_fails_on_a_callee_in_another_file() {
    let project = sources();
    let clang = "clang-19 -O2 -fopenmp --offload-arch=sm_80";
    let in_steps = |flags: &str| {
        format!(
            "{LLVM} sh -c '{clang} {flags} -c caller.c callee.c && {clang} caller.o callee.o -o app'"
        )
    };
    update(&project, &in_steps(""));
    for build in [
        in_steps("-DREGRESS"),
        format!("{LLVM} {clang} -DREGRESS caller.c callee.c -o again"),
    ] {
        let run = check(&project, &build, 1).gives(&["error occupancy flux::{region#1}"]);
        let finding = &run.findings("occupancy")[0];
        assert_eq!(counts(finding), json!([46, 206]));
        assert_eq!(
            (&finding["after"]["launch_bound"], &finding["fixes"]),
            (&json!(128), &json!([]))
        );
        assert!(!run.stdout.contains("thread_limit"), "{run}");
    }
    check(
        &project,
        &format!("{LLVM} {clang} -DREGRESS caller.c callee.c -o /dev/null"),
        4,
    )
    .says("unlinked-rdc");
}

#[test]
#[ignore = "needs clang-19 and libomp-19-dev"]
fn with_clang_only_the_programs_real_spills_are_rows() {
    let project = Project::new();
    project.write(
        "k.c",
        "#pragma omp declare target
__attribute__((noinline)) double leaf(const double *u) { return u[0] * u[1]; }
__attribute__((noinline)) double middle(int n, const volatile double *u) {
  double v[VALUES], r = 0;
#pragma unroll
  for (int w = 0; w < VALUES; w++) v[w] = u[w];
  for (int k = 0; k < n; k++) r += leaf((double *)u + k);
#pragma unroll
  for (int w = 0; w < VALUES; w++) r = r * r + v[w];
  return r;
}
#pragma omp end declare target
void f(int n, double *u) {
#pragma omp target teams distribute parallel for map(tofrom : u[0 : n])
  for (int i = 0; i < n; i++) u[i] = middle(n, u + i);
}
int main(void) {}
",
    );
    let functions = |flags: &str| {
        let clang = format!("{LLVM} clang-19 -fopenmp --offload-arch=sm_80 {flags} k.c -o app");
        let run = project
            .run(&format!("show --cuda 13.0.2 --format json -- {clang}"))
            .exits(0);
        let rows = run.json()["functions"].as_array().unwrap().clone();
        Vec::from_iter(rows.iter().map(|row| json!([row["name"], row["arch"]])))
    };
    assert!(functions("-O0 -DVALUES=2").is_empty());
    assert!(functions("-O2 -DVALUES=2").is_empty());
    assert_eq!(functions("-O2 -DVALUES=160"), [json!(["middle", "sm_80"])]);
}

#[test]
#[ignore = "needs flang-19 and libomp-19-dev"]
fn flangs_linked_image_is_read() {
    let project = sources();
    project.write(
        "flux.F90",
        project.read("flux.F90").replace("teams distribute ", ""),
    );
    let outside = Project::new();
    let build = format!(
        "{LLVM} flang-new-19 -O2 -fopenmp --offload-arch=sm_80 flux.F90 main.f90 -o {}",
        outside.path("app").display()
    );
    let run = project
        .run(&format!("show --cuda 13.0.2 --format json -- {build}"))
        .exits(0)
        .gives(&[]);
    assert_eq!(run.json()["functions"], json!([]));
    let names = Vec::from_iter(registers(&run).into_keys());
    assert_eq!(
        names,
        [
            format!("{FLUX} sm_80"),
            "physics::scale::{region#1} sm_80".to_owned()
        ]
    );
}
