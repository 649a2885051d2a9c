//! Real builds, and the ways in which they could hide a regression.
#![cfg(unix)]

use std::collections::BTreeMap;

use crate::support::cuda::{self, NEW, OLD, function, kernel, registers};
use crate::support::{BASELINE, Ended, Project, REGGUARD, Run};

const CUBIN: &str = "nvcc -arch=sm_80 -cubin";

fn gate(project: &Project, action: &str, build: &str) -> Ended {
    let format = if action == "update" {
        ""
    } else {
        "--format json"
    };
    let trials = if action == "check" {
        "--try-fixes 0"
    } else {
        ""
    };
    project.run(&format!(
        "{action} {format} {trials} --cuda {OLD} -- {build}"
    ))
}

fn one_kernel() -> Project {
    let project = Project::new();
    project.write("k.cu", kernel("scale", 8));
    project
}

fn has_diagnostic(run: &Run, code: &str) -> bool {
    run.json()["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .any(|found| found["code"] == code)
}

#[test]
fn a_make_with_nothing_to_do_passes_only_where_its_compiles_are_remembered() {
    let project = one_kernel();
    project.write("Makefile", format!("k.cubin: k.cu\n\t@{CUBIN} k.cu\n"));
    gate(&project, "update", "make").exits(0);
    assert!(project.read(BASELINE).contains("toolchain: nvcc 13.0.88\n"));
    gate(&project, "check", "make").exits(0);
    let mut forgetful = project.command(&["check", "--", "make"]);
    Run::of(forgetful.env("REGGUARD_CACHE_DIR", project.path("cache")))
        .exits(4)
        .says("If it was up to date, build from clean");
}

#[test]
fn a_failed_build_writes_no_baseline() {
    let project = one_kernel();
    project.write("bad.cu", "not C++");
    gate(
        &project,
        "update",
        &format!("sh -c '{CUBIN} k.cu && {CUBIN} bad.cu'"),
    )
    .exits(3)
    .says("bad.cu(1)");
    assert!(!project.path(BASELINE).exists());
}

/// Files of many kernels with different counts, and the counts of a serial build.
fn many_files(project: &Project) -> BTreeMap<String, u64> {
    for file in 0..4 {
        let kernels = (0..12).map(|at| kernel(&format!("k{file}_{at}"), 10 + 4 * at + file));
        project.write(&format!("{file}.cu"), kernels.collect::<String>());
    }
    project.write(
        "Makefile",
        format!("all: 0.cubin 1.cubin 2.cubin 3.cubin\n%.cubin: %.cu\n\t{CUBIN} $<\n"),
    );
    let serial = registers(&gate(project, "show", "make -B").exits(0));
    assert_eq!(serial.len(), 48);
    serial
}

#[test]
fn parallel_builds_give_the_figures_of_a_serial_one() {
    let project = Project::new();
    let serial = many_files(&project);
    let launched = format!("sh -c 'ls *.cu | xargs -P4 -n1 {REGGUARD} launch {CUBIN}'");
    for build in ["make -B -j8", "make -B -j8", &launched] {
        assert_eq!(
            registers(&gate(&project, "show", build).exits(0)),
            serial,
            "{build}"
        );
    }
    let run = gate(
        &project,
        "show",
        "sh -c 'ls *.cu | xargs -P4 -n1 nvcc -arch=sm_80 -cubin'",
    )
    .ends_with_one_of(&[Some(0), Some(4)]);
    if run.code == Some(0) {
        assert_eq!(registers(&run), serial);
    } else {
        run.says("tangled-output");
    }
}

#[test]
#[ignore = "needs ninja"]
fn ninja_gives_the_figures_of_a_serial_build() {
    let project = Project::new();
    let serial = many_files(&project);
    let edges: String = (0..4)
        .map(|file| format!("build {file}.cubin: nvcc {file}.cu\n"))
        .collect();
    project.write(
        "build.ninja",
        format!("rule nvcc\n  command = {CUBIN} $in\n{edges}"),
    );
    assert_eq!(
        registers(&gate(&project, "show", "ninja -j8").exits(0)),
        serial
    );
}

#[test]
fn nvcc_threads_give_the_figures_of_a_serial_compile() {
    let project = Project::new();
    project.write(
        "k.cu",
        (1..12)
            .map(|at| kernel(&format!("k{at}"), 6 * at))
            .collect::<String>(),
    );
    let archs = [75, 80, 90]
        .map(|sm| format!("-gencode arch=compute_{sm},code=sm_{sm}"))
        .join(" ");
    let with = |threads| {
        registers(
            &gate(
                &project,
                "show",
                &format!("nvcc {archs} -t {threads} -fatbin k.cu"),
            )
            .exits(0),
        )
    };
    let serial = with(1);
    assert_eq!(serial.len(), 33);
    assert_eq!(with(3), serial);
}

fn caller_and_callee(values: u32) -> [(&'static str, String); 2] {
    let caller = "__device__ void callee(volatile float*);\n\
                  __global__ void caller(float* p) { callee(p); }\n\
                  int main() { caller<<<1, 1>>>(nullptr); }\n";
    [
        ("a.cu", caller.to_owned()),
        ("b.cu", function("__device__ void callee", values)),
    ]
}

fn write_all(project: &Project, files: [(&str, String); 2]) {
    for (path, content) in files {
        project.write(path, content);
    }
}

#[test]
fn a_callee_that_grows_under_rdc_fails_through_the_linker() {
    let project = Project::new();
    let build = "nvcc -arch=sm_80 -rdc=true a.cu b.cu";
    write_all(&project, caller_and_callee(4));
    gate(&project, "update", build).exits(0);
    write_all(&project, caller_and_callee(120));
    let run = gate(&project, "check", build)
        .exits(1)
        .says("Used 24 registers");
    assert!(
        run.findings("occupancy")[0]["after"]["registers"]
            .as_u64()
            .unwrap()
            > 120
    );
    assert!(!has_diagnostic(&run, "unlinked-rdc"));

    project.write("Makefile", "all:\n\t@nvcc -arch=sm_80 -dc a.cu\n");
    gate(&project, "show", "make").exits(4).says("lower bounds");
}

#[test]
fn link_time_optimization_is_measured() {
    let project = Project::new();
    write_all(&project, caller_and_callee(120));
    let run = gate(
        &project,
        "show",
        "nvcc -arch=sm_80 -dlto -rdc=true a.cu b.cu",
    )
    .exits(0);
    assert!(registers(&run)["caller sm_80"] > 120, "{run}");
    assert!(!has_diagnostic(&run, "unlinked-rdc"));
}

#[test]
fn a_spill_in_a_callee_alone_fails() {
    let project = Project::new();
    let source = |values| {
        function("__device__ __noinline__ void callee", values)
            + "__global__ void caller(float* p) { callee(p); }"
    };
    let build = format!("{CUBIN} -maxrregcount=32 k.cu");
    project.write("k.cu", source(4));
    gate(&project, "update", &build).exits(0);
    project.write("k.cu", source(80));
    let spills = gate(&project, "check", &build).exits(1).findings("spills");
    assert!(
        spills.iter().any(|finding| finding["name"] == "callee"),
        "{spills:?}"
    );
}

#[test]
fn a_target_without_machine_code_is_not_a_pass() {
    gate(
        &one_kernel(),
        "show",
        "nvcc -arch=compute_80 -code=compute_80 -fatbin k.cu",
    )
    .exits(4)
    .says("PTX");
}

#[cfg(target_os = "linux")]
#[test]
fn the_recorded_version_is_that_of_the_compiler_that_ran() {
    let project = one_kernel();
    let other = cuda::bin(NEW);
    project.write(
        "Makefile",
        format!(
            "all:\n\t@nvcc --version\n\t@{}/{CUBIN} k.cu\n",
            other.display()
        ),
    );
    let run = gate(&project, "show", "make").exits(4);
    assert_eq!(run.json()["toolchain"], "nvcc 13.4.92");
    assert!(has_diagnostic(&run, "other-compiler"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_compile_that_escapes_and_leaves_nothing_is_named() {
    let project = one_kernel();
    project
        .write("quiet.cu", kernel("quiet", 8))
        .write("bare.cu", kernel("bare", 8));
    let build = format!(
        "sh -c '{CUBIN} k.cu; {CUBIN} quiet.cu 2>/dev/null; env -i PATH=$PATH {CUBIN} bare.cu; rm *.cubin'"
    );
    let run = gate(&project, "show", &build)
        .exits(4)
        .says("The compile of bare.cu gave no figures: the build drops");
    assert_eq!(
        Vec::from_iter(registers(&run).into_keys()),
        ["quiet sm_80", "scale sm_80"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_compile_left_in_the_background_is_awaited() {
    let run = gate(&one_kernel(), "show", &format!("sh -c '{CUBIN} k.cu &'")).exits(0);
    assert_eq!(run.json()["toolchain"], "nvcc 13.0.88");
}

#[test]
fn the_users_own_flags_are_kept() {
    let project = Project::new();
    project.write("k.cu", kernel("scale", 80));
    let mut command = project.command(&[
        "show",
        "--format",
        "json",
        "--cuda",
        OLD,
        "--",
        "sh",
        "-c",
        &format!("{CUBIN} k.cu"),
    ]);
    let run = Run::of(command.env("NVCC_APPEND_FLAGS", "-maxrregcount=40")).exits(0);
    assert_eq!(registers(&run)["scale sm_80"], 40);
}

#[test]
fn a_gate_inside_a_gate_counts_each_kernel_once() {
    let project = one_kernel();
    gate(&project, "update", &format!("{CUBIN} k.cu")).exits(0);
    let direct = project.read(BASELINE);
    gate(
        &project,
        "update",
        &format!("{REGGUARD} show -- {CUBIN} k.cu"),
    )
    .exits(0);
    assert_eq!(project.read(BASELINE), direct);
}

#[test]
#[ignore = "needs ccache"]
fn a_warm_ccache_hides_nothing_and_is_used_again() {
    let project = one_kernel();
    let ccache = which::which("ccache").unwrap();
    std::fs::create_dir(project.path("links")).unwrap();
    std::os::unix::fs::symlink(&ccache, project.path("links/nvcc")).unwrap();
    let launched = format!("{REGGUARD} launch ccache nvcc");
    for (at, nvcc) in ["ccache nvcc", "links/nvcc", &launched]
        .into_iter()
        .enumerate()
    {
        project.write(
            "Makefile",
            format!("all:\n\t@{nvcc} -arch=sm_80 -c k.cu -o k.o\n"),
        );
        let run = |program: &str, args: &[&str]| {
            let mut command = project.program(program);
            command
                .args(args)
                .env("PATH", cuda::path_with(&[cuda::bin(OLD)]));
            Run::of(command.env("CCACHE_DIR", project.path(&format!("cache{at}")))).exits(0)
        };
        run("make", &[]);
        let [first, second] =
            [(); 2].map(|()| run(REGGUARD, &["show", "--format", "json", "--", "make"]).json());
        assert_eq!(first["kernels"][0]["name"], "scale", "{nvcc}");
        assert_eq!(first["toolchain"], "nvcc 13.0.88", "{nvcc}");
        assert_eq!(first, second, "{nvcc}");
        run("ccache", &["--print-stats"]).says("direct_cache_hit\t1\n");
    }
}

#[test]
#[ignore = "needs cmake and ninja"]
fn cmake_takes_the_launcher() {
    let project = one_kernel();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 80-real)\n\
         project(p CUDA)\nadd_library(p STATIC k.cu)\n",
    );
    let mut configure = project.program("cmake");
    configure.args([
        "-B",
        "out",
        "-G",
        "Ninja",
        &format!("-DCMAKE_CUDA_COMPILER_LAUNCHER={REGGUARD};launch"),
    ]);
    Run::of(configure.env("CUDACXX", cuda::bin(NEW).join("nvcc"))).exits(0);
    let run = project
        .run("show --format json -- sh -c 'cmake --build out >/dev/null'")
        .exits(0);
    assert_eq!(Vec::from_iter(registers(&run).into_keys()), ["scale sm_80"]);
    assert_eq!(run.json()["toolchain"], "nvcc 13.4.92");
}

#[test]
#[ignore = "needs clang-19"]
fn clang_is_measured_and_its_host_compiles_still_work() {
    let project = Project::new();
    project.write("k.cu", function("__attribute__((global)) void scale", 40));
    project.write("host.cpp", "int main() {}");
    let device = format!(
        "clang++-19 -O2 -c k.cu --cuda-gpu-arch=sm_80 --cuda-device-only -nocudainc -nocudalib --ptxas-path={}",
        cuda::bin(OLD).join("ptxas").display()
    );
    project.write(
        "Makefile",
        format!(
            "all:\n\tclang++-19 -Werror -c host.cpp\n\tclang++-19 -Werror host.o\n\t{device}\n"
        ),
    );
    let [direct, made] = [&device, "make"].map(|build| {
        project
            .run(&format!("show --format json -- {build}"))
            .exits(0)
    });
    assert!(registers(&direct)["scale sm_80"] > 40);
    assert_eq!(registers(&made), registers(&direct));
    assert!(
        direct.json()["toolchain"]
            .as_str()
            .unwrap()
            .starts_with("clang 19.")
    );
}
