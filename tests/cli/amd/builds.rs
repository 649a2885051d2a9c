//! The ways in which a build leaves its code for AMD, and the gaps among them.

use super::*;
use crate::support::BASELINE;

const LINK: &str = "clang++-19 --offload-arch=gfx90a -no-hip-rt -shared";

/// `$CC` compiles and `$LD` links.
fn script(project: &Project, lines: &str) -> &'static str {
    project.write(
        "build.sh",
        format!("set -e\nCC='{HIP} --offload-arch=gfx90a -fPIC'\nLD='{LINK}'\n{lines}\n"),
    );
    "sh build.sh"
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn every_form_of_the_same_code_is_gated_alike() {
    let (project, _) = gated("series.hip gather.hip", "gfx90a");
    let baseline = project.read(BASELINE);
    let outside = Project::new();
    let outside = format!(
        "$CC -c series.hip -o {0}/s.o $MORE; $CC -c gather.hip -o {0}/g.o",
        outside.root().display()
    );
    for lines in [
        "$CC --offload-compress -c series.hip gather.hip $MORE; $LD series.o gather.o -o lib.so; rm *.o",
        "$CC -no-hip-rt -shared series.hip gather.hip $MORE -s -o lib.so",
        "$CC --cuda-device-only -c series.hip gather.hip $MORE",
        "for k in series gather; do $CC --cuda-device-only --no-gpu-bundle-output -c $k.hip -o $k.hsaco $MORE; done",
        "$CC -c series.hip gather.hip $MORE 2>/dev/null; ar rc lib.a series.o gather.o; rm *.o",
        "$CC -flto -c series.hip gather.hip $MORE; $LD -flto -fuse-ld=lld series.o gather.o -o lib.so",
        &outside,
    ] {
        let project = sources();
        project.write(BASELINE, &baseline);
        let build = script(&project, lines);
        check(&project, build, 0).gives(&[]);
        check(&project, &format!("env MORE=-DTERMS=100 {build}"), 1)
            .gives(&["error occupancy series"]);
    }
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn relocatable_code_is_a_gap_until_it_is_linked() {
    let project = sources();
    project.write(
        "gather.hip",
        project
            .read("gather.hip")
            .replace("__global__", "static __global__")
            + "void *used = (void *)gather;\n",
    );
    let compile = "$CC -fgpu-rdc -c series.hip gather.hip $MORE";
    let link = "$LD --hip-link -fgpu-rdc -o lib.so series.o";
    let build = script(&project, &format!("{compile}; {link} gather.o"));
    project.run(&format!("update -- {build}")).exits(0);
    // Another flag gives the static kernel another symbol.
    let run = project
        .run(&format!(
            "check --format json -- env MORE=-DTERMS=100 {build}"
        ))
        .exits(1);
    let fix = &run.gives(&["error occupancy series"]).findings("occupancy")[0]["fixes"][0];
    assert_eq!(fix["status"], "untried", "{fix}");

    let build = script(&project, &format!("{compile}; {link}"));
    check(&project, build, 4)
        .says("unlinked-rdc")
        .says("gather.o");
    project.run("show series.o").exits(4).says("-fgpu-rdc");
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_compile_that_leaves_no_code_is_a_gap() {
    let (project, _) = gated("gather.hip", "gfx90a");
    project.git(&["add", "series.hip"]);
    for lost in [
        "-c series.hip -o /dev/null",
        "-c series.hip -DTERMS=600 -DCALLEE_TERMS=600 -DTILE=99999 || true",
        "-flto -c series.hip",
    ] {
        let build = script(
            &project,
            &format!("$CC -c gather.hip; $CC -DTERMS=600 -Wno-macro-redefined {lost}"),
        );
        check(&project, build, 4)
            .gives(&["error unmeasured-compile"])
            .says("series.hip");
    }
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_relinked_library_is_whole_and_a_copied_one_is_not_the_projects() {
    let (project, vendor) = (sources(), sources());
    project.write("theirs.cpp", "");
    std::fs::rename(vendor.path("series.hip"), vendor.path("theirs.hip")).unwrap();
    Run::of(vendor.program("sh").args([
        "-c",
        &format!("{HIP} --offload-arch=gfx942 -fPIC -no-hip-rt -shared theirs.hip -o their.so"),
    ]))
    .exits(0);
    let rest = format!(
        "$LD series.o gather.o -o lib.so; cp {} .",
        vendor.path("their.so").display()
    );
    let build = script(
        &project,
        &format!("[ -e series.o ] || $CC -c series.hip; $CC -c gather.hip; {rest}"),
    );
    project.run(&format!("update -- {build}")).exits(0);
    assert!(!project.read(BASELINE).contains("gfx942"));
    check(&project, build, 0).gives(&["notice prebuilt-kernels"]);
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_build_for_both_vendors_gates_both() {
    let project = sources();
    project.write(
        "k.cu",
        "__global__ void series(const float *in, float *out, int) { *out = *in; }\n",
    );
    let run =
        |command: &str, build: &str| project.run(&format!("{command} --cuda 13.0.2 -- {build}"));
    let nvcc = "nvcc -arch=sm_80 -c k.cu";
    run("update", nvcc).exits(0);
    // The baseline has only nvcc's rows, so an AMD kernel that spills does not fail.
    let build = script(
        &project,
        &format!("{nvcc}; $CC -c series.hip -DTERMS=${{TERMS:-220}}"),
    );
    run("check", build)
        .exits(0)
        .says("a new kernel that spills: 100 spilled VGPRs");
    run("update", &format!("env TERMS=8 {build}")).exits(0);
    assert!(
        project
            .read(BASELINE)
            .contains("clang 19.1.7, nvcc 13.0.88")
    );
    run(
        "check --format json --try-fixes 0",
        &format!("env TERMS=100 {build}"),
    )
    .exits(1)
    .gives(&["error occupancy series"]);
    run("show", build)
        .exits(0)
        .says("spill stores")
        .says("spilled VGPRs");
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn no_damage_to_a_bundle_is_a_crash_or_passes_for_nothing() {
    let project = sources();
    for flag in ["", "--offload-compress"] {
        let build = format!(
            "{HIP} --offload-arch=gfx90a --cuda-device-only {flag} -c gather.hip -o whole.fatbin"
        );
        project.run(&format!("show -- {build}")).exits(0);
        let whole = std::fs::read(project.path("whole.fatbin")).unwrap();
        for at in (0..160)
            .step_by(7)
            .chain((160..whole.len()).step_by(whole.len() / 20))
        {
            project.write("cut.fatbin", &whole[..at]);
            project.run("show cut.fatbin").exits(4);
            let mut changed = whole.clone();
            changed[at] ^= 0xff;
            project.write("changed.fatbin", changed);
            project
                .run("show changed.fatbin")
                .ends_with_one_of(&[Some(0), Some(4)]);
        }
    }
}

#[test]
#[ignore = "needs clang-19, lld-19 and libomp-19-dev"]
fn openmps_linked_image_is_gated_and_its_object_is_a_gap() {
    let project = Project::new();
    project.write("sum.c", "void sum(float *p, int n) {\n#pragma omp target teams distribute parallel for map(p[:n])\n\
        for (int i = 0; i < n; i++) {\nfloat terms[N], total = 0;\n#pragma unroll\nfor (int t = 0; t < N; t++) terms[t] = p[i + t];\n\
        #pragma nounroll\nfor (int r = 0; r < n; r++)\n#pragma unroll\nfor (int t = 0; t < N; t++) total = total * total + terms[t];\n\
        p[i] = total;\n}\n}\n");
    let clang = "env LIBRARY_PATH=/usr/lib/llvm-19/lib clang-19 -O2 -fopenmp --offload-arch=gfx90a -nogpulib -fPIC sum.c";
    // `-nogpulib` spares ROCm's libraries, and leaves out OpenMP's too.
    let link = "-shared /usr/lib/llvm-19/lib/libomptarget.devicertl.a";
    project
        .run(&format!("update -- {clang} {link} -DN=4"))
        .exits(0);
    check(&project, &format!("{clang} {link} -DN=100"), 1)
        .gives(&["error occupancy sum::{region#1}"]);
    std::fs::remove_file(project.path("a.out")).unwrap();
    check(&project, &format!("{clang} -c -DN=100"), 4).says("unlinked-rdc");
}

#[test]
#[ignore = "needs clang-19, lld-19, cmake and ninja"]
fn cmakes_hip_language_is_gated_and_its_probes_are_not() {
    let project = sources();
    let lists = "cmake_minimum_required(VERSION 3.21)\nset(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\n\
                 project(kernels HIP)\nadd_library(kernels series.hip gather.hip)\n";
    // CMake asks for this one file of ROCm.
    let runtime = "set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET runtime)\nif(NOT TARGET runtime)\nadd_library(runtime INTERFACE IMPORTED)\nendif()\n";
    project
        .write("CMakeLists.txt", lists)
        .write("rocm/lib/cmake/hip-lang/hip-lang-config.cmake", runtime);
    // CMake links a program to identify the compiler, and does not optimise if that fails: hence `-no-hip-rt`.
    let build = script(
        &project,
        "cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_HIP_ARCHITECTURES=gfx90a \
        -DCMAKE_HIP_COMPILER=clang++-19 -DCMAKE_HIP_COMPILER_ROCM_ROOT=$PWD/rocm \
        '-DCMAKE_HIP_FLAGS=-nogpuinc -nogpulib -no-hip-rt'\ncmake --build build",
    );
    project
        .run(&format!("update -- {build}"))
        .exits(0)
        .says("4 added");
    project.edit("gather.hip", "ROWS 4", "ROWS 32");
    let run = project
        .run(&format!("check --format json build -- {build}"))
        .exits(1)
        .gives(&["error occupancy gather"]);
    assert_eq!(
        run.findings("occupancy")[0]["fixes"][0]["status"],
        "verified"
    );
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_link_accounts_only_for_the_code_that_it_took() {
    for lines in [
        "$CC -flto -c series.hip; $CC -c gather.hip; $LD gather.o -o lib.so",
        "$CC -fgpu-rdc -c series.hip gather.hip; $LD --hip-link -fgpu-rdc -s gather.o -o lib.so",
    ] {
        let project = sources();
        project.git(&["add", "."]);
        project
            .run(&format!("update -- {}", script(&project, lines)))
            .exits(4)
            .says("series.");
    }
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn objects_that_the_build_deletes_are_measured_each_for_its_source() {
    let project = sources();
    let lines = "mkdir a; cp hip.h a; cp gather.hip a/series.hip; $CC -c series.hip -DTERMS=600; $LD -s series.o -o lib.so; \
                 $CC -c a/series.hip -o a/a.o; $LD a/a.o -o a.so; rm series.o a/a.o";
    let run = project
        .run(&format!(
            "show --format json -- {}",
            script(&project, lines)
        ))
        .exits(0);
    let rows = run.json()["kernels"].as_array().unwrap().clone();
    let files = Vec::from_iter(
        rows.iter()
            .map(|row| format!("{} {}", row["name"], row["file"]).replace('"', "")),
    );
    assert_eq!(
        files,
        [
            "caller series.hip",
            "gather a/series.hip",
            "reverse series.hip",
            "series series.hip"
        ]
    );
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn split_debug_information_is_no_code() {
    let (project, build) = gated("gather.hip", "gfx90a");
    check(&project, &format!("{build} -g -gsplit-dwarf"), 0).gives(&[]);
}
