//! Fixes in builds that were not edited for them.

use super::*;

const MAKE: &str = "make -B -C sub";

#[test]
fn a_silent_recursive_make_gets_the_flag_for_its_file_and_keeps_its_files() {
    let project = Project::new();
    project.write("sub/Makefile", "all:\n\t@$(MAKE) -f rules.mk k.o\n");
    project.write(
        "sub/options.rsp",
        "-Iinc -gencode arch=compute_80,code=sm_80",
    );
    project.write("sub/inc/empty.h", "");
    project.write(
        "sub/rules.mk",
        "%.o: %.cu\n\t@nvcc --options-file options.rsp -include empty.h -MD -MF k.d --keep -c $< -o $@\n\
         \t@touch ../built\n",
    );
    regress(&project, MAKE, "sub/k.cu", &plain(1), &plain(8));
    let run = check(&project, MAKE).exits(1);
    let files = snapshot(project.root().into());
    let (_, built) = files[&project.path("built")];
    let later = Vec::from_iter(files.iter().filter(|(_, (_, time))| *time > built));
    assert!(later.is_empty(), "written after the build: {later:?}");

    fix(&run, "maxnreg", "verified");
    let flag = fix(&run, "maxrregcount", "verified");
    assert!(flag["build_line"].is_null());
    assert_says(&flag["note"], "It is for sub/k.cu.");
    let flagged = format!("@nvcc {}", flag["text"].as_str().unwrap());
    project.write(
        "sub/rules.mk",
        project.read("sub/rules.mk").replace("@nvcc", &flagged),
    );
    assert_mended(&project, MAKE, "gather", &flag);
}

fn cmake_gets_its_line(generator: &str) {
    let project = Project::new();
    let top = "cmake_minimum_required(VERSION 3.18)\nproject(p CUDA)\nadd_subdirectory(lib)\n";
    project.write("CMakeLists.txt", top);
    project.write(
        "lib/CMakeLists.txt",
        "add_library(k OBJECT k.cu)\ntarget_include_directories(k PRIVATE inc)",
    );
    project.write("lib/inc/fields.h", "#define FIELDS 1");
    project.write(
        "lib/k.cu",
        "#include <fields.h>\n".to_owned() + &gather("__global__ void gather", "FIELDS"),
    );
    let configure = format!("cmake -B build {generator} -DCMAKE_CUDA_ARCHITECTURES=80-real");
    regguard(&project, "show --partial", &configure).exits(0);
    let build = "cmake --build build --clean-first";
    regress(
        &project,
        build,
        "lib/inc/fields.h",
        "#define FIELDS 1",
        "#define FIELDS 8",
    );
    let run = check(&project, build).exits(1);
    fix(&run, "maxnreg", "verified");
    let flag = fix(&run, "maxrregcount", "verified");
    project.write(
        "CMakeLists.txt",
        top.to_owned() + flag["build_line"].as_str().unwrap(),
    );
    assert_mended(&project, build, "gather", &flag);
}

#[test]
#[ignore = "needs cmake"]
fn cmake_with_makefiles_gets_its_line() {
    cmake_gets_its_line("");
}

#[test]
#[ignore = "needs cmake and ninja"]
fn cmake_with_ninja_and_response_files_gets_its_line() {
    cmake_gets_its_line("-G Ninja -DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON");
}

#[test]
#[ignore = "needs cmake"]
fn a_source_that_cmake_generates_gets_no_line() {
    let project = Project::new();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p CUDA)\nconfigure_file(k.in k.cu COPYONLY)\n\
         add_library(k OBJECT ${CMAKE_BINARY_DIR}/k.cu)\n",
    );
    let build = "sh -c 'cmake -B build -DCMAKE_CUDA_ARCHITECTURES=80-real && cmake --build build --clean-first'";
    regress(&project, build, "k.in", &plain(1), &plain(8));
    let flag = fix(&check(&project, build).exits(1), "maxrregcount", "verified");
    assert!(flag["build_line"].is_null(), "{flag}");
    assert_says(&flag["note"], "It is for build/k.cu.");
}

#[test]
#[ignore = "needs ccache"]
fn a_compile_that_ccache_answered_is_tried() {
    let project = Project::new();
    let build = "env CCACHE_DIR=cache ccache nvcc -arch=sm_80 -c k.cu";
    regress(&project, build, "k.cu", &plain(1), &plain(8));
    regguard(&project, "show", build).exits(0);
    fix(&check(&project, build).exits(1), "maxrregcount", "verified");
}

#[test]
fn an_edit_reaches_a_file_that_a_unity_build_includes_by_its_full_path() {
    let project = Project::new();
    project.write("k.cu", format!("#include {:?}\n", project.path("part.cu")));
    regress(&project, NVCC, "part.cu", &plain(1), &plain(8));
    let fix = fix(&check(&project, NVCC).exits(1), "maxnreg", "verified");
    assert_eq!(fix["edit"]["path"], "part.cu");
}

#[test]
#[ignore = "needs clang-19"]
fn clang_is_run_again_with_its_own_flag() {
    let project = Project::new();
    let ptxas = cuda::bin(cuda::OLD).join("ptxas");
    let build = format!(
        "clang++-19 -O2 -x cuda --cuda-gpu-arch=sm_80 --cuda-device-only -nocudainc -nocudalib --ptxas-path={} -c k.cu",
        ptxas.display()
    );
    let source = |values| {
        "#define __global__ __attribute__((global))\n".to_owned() + &cuda::kernel("k", values)
    };
    regress(&project, &build, "k.cu", &source(8), &source(48));
    let fix = fix(
        &check(&project, &build).exits(1),
        "maxrregcount",
        "rejected",
    );
    assert_eq!(fix["text"], "-Xcuda-ptxas --maxrregcount=32");
    assert_eq!(fix["result"]["registers"], 32);
}

#[test]
fn a_compile_that_was_not_seen_is_found_in_the_database() {
    let project = Project::new();
    regress(&project, NVCC, "k.cu", &plain(1), &plain(8));
    // As a cache does, this build prints what an earlier compile printed.
    project.write(
        "cached.log",
        regguard(&project, "show", NVCC).exits(0).stderr,
    );
    let run = check(&project, "cat cached.log").exits(1);
    assert_says(
        &fix(&run, "maxrregcount", "untried")["note"],
        "no command that compiles it was seen",
    );

    let nvcc = cuda::bin(cuda::OLD).join("nvcc");
    let entry = serde_json::json!([{"directory": project.root(), "arguments": [nvcc, "-arch=sm_80", "-c", "k.cu"]}]);
    project.write("compile_commands.json", entry.to_string());
    fix(
        &check(&project, "cat cached.log").exits(1),
        "maxrregcount",
        "verified",
    );
}

#[cfg(unix)]
#[test]
fn xl_and_nvhpc_are_run_again_with_their_own_flag() {
    for (program, flags, symbol, pin) in [
        (
            "xlcuf",
            "-qmoddir=mod",
            "__waves_NMOD_step",
            "-Xptxas -maxrregcount=56",
        ),
        (
            "nvfortran",
            "-module mod",
            "waves_step_",
            "-gpu=maxregcount:56",
        ),
    ] {
        let project = Project::new();
        let stand_in = format!(
            r#"#!/bin/sh
case "$*" in *-qversion*|*--version*) exit 1 ;; esac
for word; do case $word in *.cuf) count=$(sed -n 's/^! needs //p' "$word") ;; esac; done
case "$*" in *'{pin}'*) count=56 ;; esac
case "$*" in *'{flags}'*) echo $count >> mod/waves.mod ;; *) echo $count >> waves.mod ;; esac
echo "ptxas info    : Compiling entry function '{symbol}' for 'sm_70'"
echo "ptxas info    : Used $count registers"
"#
        );
        project
            .write_script(&format!("bin/{program}"), &stand_in)
            .write("mod/waves.mod", "");
        let makefile = format!("k.o: k.cuf\n\t@{program} $(F90FLAGS) {flags} -c $< -o $@\n");
        project.write("Makefile", &makefile);
        let source = |count| {
            format!(
                "! needs {count}\nmodule waves\ncontains\nattributes(global) subroutine step()\nend\nend\n"
            )
        };
        let run = |args: &[&str]| {
            let path = cuda::path_with(&[project.path("bin")]);
            Run::of(project.command(args).args(["--", "make"]).env("PATH", path))
        };
        project.write("k.cuf", source(56));
        run(&["update"]).exits(0);
        project.write("k.cuf", source(72));
        let checked = run(&["check", "--format", "json"]).exits(1);
        assert_eq!(checked.json()["findings"][0]["location"]["line"], 4);
        assert_eq!(kinds(&checked), ["maxrregcount"]);
        let fix = fix(&checked, "maxrregcount", "verified");
        assert_eq!(fix["text"], pin);
        assert_eq!(project.read("mod/waves.mod"), "56\n72\n");
        assert!(!project.path("waves.mod").exists());

        project.write("Makefile", format!("F90FLAGS = {pin}\n{makefile}"));
        run(&["check"]).exits(0);
    }
}
