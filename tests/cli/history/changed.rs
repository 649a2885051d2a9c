//! `--changed`: only what a change touches is compiled, and the verdict is the whole build's.

use super::base::commit;
use super::{CHECK, NVCC};
use crate::support::cuda::{NEW, bin, kernel};
use crate::support::outline::{Outlined, outline};
use crate::support::workshop::Workshop;
use crate::support::{BASELINE, Run};

const SIZED: &str = "__global__ void alpha(volatile float* p) {\n  float v[N];\n  \
    _Pragma(\"unroll\") for (int i = 0; i < N; i++) v[i] = p[i];\n  \
    _Pragma(\"unroll\") for (int i = 0; i < N; i++) p[i] = v[N - 1 - i];\n}\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_CUDA_ARCHITECTURES 80)\nproject(p CUDA CXX)\n\
    add_library(p a.cu b.cu)\nadd_executable(app main.cpp)\ntarget_link_libraries(app p)\n\
    target_include_directories(p PRIVATE first inc ${CMAKE_BINARY_DIR})\n";

/// `a.cu` takes its size from `inc/size.h`. Nothing is built.
fn project() -> Workshop {
    let shop = Workshop::new();
    let makefile = format!(
        "S = $(wildcard *.cu)\nall: $(S:%.cu=build/%.o)\nbuild/%.o: %.cu\n\tmkdir -p build\n\t{NVCC} -Ifirst -Iinc $(F) $(F_$*) -c $< -o $@\n"
    );
    shop.write("a.cu", format!("#include <size.h>\n{SIZED}"))
        .write("b.cu", kernel("beta", 8))
        .write("inc/size.h", "#ifndef N\n#define N 8\n#endif\n")
        .write("Makefile", makefile)
        .write("CMakeLists.txt", CMAKE)
        .write("main.cpp", "int main() {}\n")
        .write(".gitignore", "/build\n");
    commit(&shop);
    shop
}

fn with_baseline() -> Workshop {
    let shop = project();
    shop.run("update -- make -j2").exits(0);
    commit(&shop);
    shop.sh("rm -r build");
    shop
}

/// The exit code, and how many units it compiled.
#[track_caller]
fn changed(shop: &Workshop, command: &str, code: i32, compiled: usize) -> Run {
    let run = shop
        .run(&format!("{CHECK} --base HEAD --changed -- {command}"))
        .exits(code);
    assert_eq!(run.json()["units"]["compiled"], compiled, "{run}");
    run
}

fn append(shop: &Workshop, path: &str, text: &str) {
    shop.write(path, shop.read(path) + text);
}

fn accept(shop: &Workshop, run: &Run) {
    let command = run.json()["accept"].as_str().unwrap().to_owned();
    assert!(command.contains("--changed"), "{command}");
    shop.run(command.strip_prefix("regguard ").unwrap())
        .exits(0);
}

#[test]
fn a_unit_is_touched_by_its_files_its_command_and_a_shadowing_path() {
    let shop = project();
    shop.write("README.md", "text").write("inc/unused.h", "");
    append(
        &shop,
        "Makefile",
        "F = -DFOLDER_STAMP=$(shell pwd | cksum | cut -d' ' -f1)\n",
    );
    commit(&shop);
    shop.write("README.md", "other")
        .write("inc/unused.h", "int x;");
    let run = changed(&shop, "make", 0, 0).gives(&[]);
    assert_eq!(run.json()["units"]["total"], 2);
    shop.sh("git reset -q --hard HEAD~");
    for (path, text) in [
        ("inc/size.h", "#define N 100\n".to_owned()),
        ("first/size.h", "#define N 101\n".to_owned()),
        ("Makefile", shop.read("Makefile") + "F_a = -DN=102\n"),
    ] {
        shop.write(path, text);
        changed(&shop, "make", 1, 1).gives(&["error occupancy alpha"]);
        changed(&shop, "make", 1, 0);
        shop.sh("git checkout -q . && git clean -qfd");
    }
    assert!(!shop.path("build").exists());
}

#[test]
fn the_flags_that_a_compilers_script_adds_count() {
    let (shop, site) = (project(), tempfile::tempdir().unwrap());
    let wrap = |name: &str, line: &str| {
        let path = site.path().join(name).display().to_string();
        std::fs::write(&path, format!("#!/bin/sh\n{line}\n")).unwrap();
        shop.sh(&format!("chmod +x {path}"));
        path
    };
    let real = bin(NEW).join("nvcc");
    let nvcc = wrap("nvcc", &format!("exec {} \"$@\"", real.display()));
    let command = format!("{nvcc} -arch=sm_80 -Iinc -c a.cu -o a.o");
    commit(shop.write("flags", "-DN=8"));
    shop.write("flags", "-DN=100");
    changed(&shop, &command, 0, 0);

    wrap("nvcc", "exec nvcc $(cat flags) \"$@\"");
    let host = wrap("g++", "exec g++ $(cat flags) \"$@\"");
    for command in [command, format!("{NVCC} -ccbin {host} -Iinc -c a.cu")] {
        shop.run(&format!("{CHECK} --base HEAD --changed -- {command}"))
            .exits(1)
            .says("is compiled by the script");
    }
}

#[test]
fn the_parent_is_built_again_when_a_sites_script_adds_other_flags() {
    let (shop, site) = (project(), Workshop::new());
    let [nvcc, flags] = ["nvcc", "flags"].map(|name| site.path(name).display().to_string());
    site.write(
        "nvcc",
        format!("#!/bin/sh\nexec nvcc $(cat {flags}) \"$@\"\n"),
    );
    site.sh("chmod +x nvcc");
    shop.write("a.cu", kernel("alpha", 100));
    for (size, code) in [(100, 0), (8, 1)] {
        site.write("flags", format!("-DN={size}"));
        shop.run(&format!(
            "{CHECK} --base HEAD -- {nvcc} -std=c++11 -arch=sm_80 -Iinc -c a.cu"
        ))
        .exits(code);
    }
}

#[test]
fn a_header_that_no_text_names_is_followed() {
    for (line, flags) in [
        ("#define H <size.h>\n#include H\n", ""),
        ("", "-include size.h"),
    ] {
        let shop = project();
        shop.write("a.cu", format!("{line}{SIZED}"));
        append(&shop, "Makefile", &format!("F_a = {flags}\n"));
        commit(&shop);
        shop.write("inc/size.h", "#define N 100\n");
        changed(&shop, "make", 1, 1);
    }
    let shop = project();
    shop.write(
        "first/limits.h",
        "#include_next <limits.h>\n#define N 100\n",
    );
    changed(&shop, "make", 1, 2).gives(&["error occupancy alpha"]);
}

#[test]
fn an_accept_keeps_the_other_rows_and_the_next_run_compiles_nothing() {
    let shop = with_baseline();
    shop.write("inc/size.h", "#define N 100\n");
    accept(&shop, &changed(&shop, "make", 1, 1));
    changed(&shop, "make", 0, 0);
    let accepted = shop.read(BASELINE);
    shop.run("update -- make -j2").exits(0);
    assert_eq!(shop.read(BASELINE), accepted);
}

#[test]
fn a_source_may_come_and_go_but_not_leave_the_build() {
    let shop = with_baseline();
    shop.sh("git mv b.cu c.cu");
    changed(&shop, "make", 0, 1);
    shop.sh("rm c.cu");
    changed(&shop, "make", 0, 0).gives(&["notice removed-kernel beta"]);
    shop.run("update --base HEAD --changed --only beta -- make")
        .exits(0);
    assert!(shop.read(BASELINE).contains("alpha") && !shop.read(BASELINE).contains("beta"));
    shop.sh("git reset -q --hard");
    shop.edit("Makefile", "$(wildcard *.cu)", "a.cu");
    let whole = shop.run(&format!("{CHECK} --base HEAD -- make")).exits(1);
    assert_eq!(outline(&changed(&shop, "make", 1, 1)), outline(&whole));
}

#[test]
fn edits_of_the_baseline_and_the_policy_touch_their_units() {
    let shop = with_baseline();
    shop.write(
        ".regguard/policy.yml",
        "kernels:\n  - match: beta\n    max_registers: 4\n",
    );
    changed(&shop, "make", 1, 1).gives(&["error budget beta"]);
    shop.sh("git clean -qfd && echo '#define N 100' > inc/size.h");
    shop.run("update -- make -B").exits(0);
    shop.sh("git checkout -q inc");
    let run = changed(&shop, "make", 1, 1);
    assert_eq!(run.json()["findings"][0]["name"], "alpha", "{run}");
}

#[test]
fn a_command_with_other_flags_than_the_baseline_touches_their_units() {
    let shop = with_baseline();
    let run = changed(&shop, "make F_a=-DN=100", 1, 1);
    assert_eq!(run.json()["findings"][0]["name"], "alpha", "{run}");
}

#[test]
fn the_cause_is_named_when_most_units_are_touched() {
    let shop = project();
    for name in ["c", "d", "e"] {
        shop.write(&format!("{name}.cu"), "#include <size.h>\n");
    }
    commit(&shop);
    append(&shop, "inc/size.h", "// a comment\n");
    let run = changed(&shop, "make", 0, 4).gives(&["notice many-touched"]);
    run.says("4 of 5 sources, because inc/size.h changed");
}

#[test]
fn a_launch_in_another_file_and_its_kernel_bring_each_other_in() {
    let shop = project();
    let launcher = |threads| {
        format!(
            "__global__ void alpha(volatile float*);\nvoid go() {{ alpha<<<1, {threads}>>>(0); }}\n"
        )
    };
    commit(
        shop.write("go.cu", launcher(256))
            .write("inc/size.h", "#define N 100\n"),
    );
    shop.write("go.cu", launcher(1024));
    changed(&shop, "make", 1, 2).gives(&["error launch alpha"]);

    let host = "#include <cuda_runtime.h>\nvoid alpha(volatile float*);\nvoid go() { cudaLaunchKernel((void*)alpha, 1, 1024, 0, 0, 0); }\n";
    shop.sh("rm go.cu");
    append(
        &shop,
        "Makefile",
        &format!("all: host.o\nhost.o: host.cpp\n\t{NVCC} -O2 -c $<\n"),
    );
    commit(
        shop.write("host.cpp", host)
            .write("inc/size.h", "#define N 8\n"),
    );
    shop.write("inc/size.h", "#define N 101\n");
    let run = changed(&shop, "make", 1, 1);
    assert_eq!(run.findings("launch").len(), 1, "{run}");
}

#[test]
fn a_relocatable_unit_brings_in_those_that_it_is_linked_with() {
    let shop = project();
    let callee = SIZED.replace("__global__ void alpha", "__device__ void work");
    shop.write("a.cu", format!("#include <size.h>\n{callee}"));
    shop.write(
        "b.cu",
        "__device__ void work(volatile float*);\n__global__ void beta(float* p) { work(p); }\n",
    );
    append(&shop, "Makefile", "F_a = -dc\nF_b = -dc\n");
    commit(shop.write("c.cu", kernel("gamma", 8)));
    shop.write("inc/size.h", "#define N 100\n");
    let run = changed(&shop, "make", 1, 2).says("-rdc");
    assert_eq!(run.findings("occupancy")[0]["name"], "beta");
}

#[test]
fn what_a_dry_run_cannot_show_is_built_whole() {
    let shop = project();
    append(
        &shop,
        "Makefile",
        "build/a.o: first/size.h\nfirst/size.h: size.txt\n\tmkdir -p first; sed 's/^/#define N /' $< > $@\n",
    );
    commit(
        shop.write("size.txt", "8\n")
            .write(".gitignore", "/build\n/first\n"),
    );
    shop.write("size.txt", "100\n");
    for command in ["make", "sh -c 'make -B'"] {
        changed(&shop, command, 1, 2).gives(&["notice whole-build", "error occupancy alpha"]);
    }
}

#[test]
#[ignore = "needs cmake and ninja"]
fn a_configure_is_enough_unless_the_build_generates_a_header() {
    for configure in ["cmake -B build", "cmake -G Ninja -B build"] {
        let shop = project();
        append(
            &shop,
            "CMakeLists.txt",
            "file(WRITE ${CMAKE_BINARY_DIR}/made.h \"// ${CMAKE_SOURCE_DIR}\\n\")\n",
        );
        commit(shop.write(
            "a.cu",
            format!("#include <made.h>\n#include <size.h>\n{SIZED}"),
        ));
        append(&shop, "CMakeLists.txt", "# a comment\n");
        changed(&shop, configure, 0, 0);
        shop.edit("CMakeLists.txt", "\"// ", "\"#define N 100 // ");
        accept(&shop, &changed(&shop, configure, 1, 1));
        assert!(shop.read(BASELINE).contains("beta"));

        shop.write("a.cu", "wrong");
        shop.run(&format!("{CHECK} --base HEAD --changed -- {configure}"))
            .exits(3)
            .says("a.cu");
        shop.sh("git checkout -q a.cu");
        let generate = "add_custom_command(OUTPUT made.h COMMAND touch made.h)\ntarget_sources(p PRIVATE made.h)\n";
        shop.write("CMakeLists.txt", format!("{CMAKE}{generate}"));
        let run = shop
            .run(&format!("{CHECK} --base HEAD --changed -- {configure}"))
            .exits(4);
        run.gives(&["error unnamed-compiles"])
            .says("build/made.h is generated")
            .says("cmake --build");
    }
}

#[test]
fn a_header_that_make_writes_in_passing_is_noticed() {
    for writer in [
        "$(shell mkdir -p first && cp size.txt first/size.h)",
        "$(shell (mkdir -p first; cat size.txt > first/size.h) 2>/dev/null)",
        "build/a.o: | write\nwrite:\n\tmkdir -p first; echo \"$(file <size.txt)\">first/size.h",
    ] {
        let shop = project();
        append(&shop, "Makefile", &format!("S = a.cu\n{writer}\n"));
        commit(
            shop.write("size.txt", "#define N 8\n")
                .write(".gitignore", "/build\n/first\n"),
        );
        shop.write("size.txt", "#define N 100\n").write("b.cu", "");
        let run = changed(&shop, "make", 1, 2);
        assert_eq!(
            outline(&run)[..2],
            ["notice whole-build", "error occupancy alpha"]
        );
    }
}

#[test]
fn a_committed_header_that_make_refreshes_in_silence_is_noticed() {
    let shop = project();
    append(
        &shop,
        "Makefile",
        "$(shell (cmp size.txt inc/size.h || cat size.txt > inc/size.h) >/dev/null 2>&1)\n",
    );
    commit(shop.write("size.txt", shop.read("inc/size.h")));
    shop.write("size.txt", "#define N 100\n");
    changed(&shop, "make", 1, 2).gives(&["notice whole-build", "error occupancy alpha"]);
}

#[test]
fn flags_that_make_refreshes_are_noticed_and_a_moved_folder_is_no_doubt() {
    let shop = project();
    append(
        &shop,
        "Makefile",
        "$(shell cp flags.txt flags.mk)\ninclude flags.mk\n",
    );
    commit(
        shop.write("flags.txt", "F_a = -DN=8\n")
            .write("flags.mk", "F_a = -DN=8\n"),
    );
    shop.sh("mv inc deep && ln -s deep inc");
    changed(&shop, "make", 0, 1).gives(&[]);
    shop.write("flags.txt", "F_a = -DN=100\n");
    assert_eq!(
        outline(&changed(&shop, "make", 1, 2))[..2],
        ["notice whole-build", "error occupancy alpha"]
    );
}

#[test]
fn a_sub_make_is_followed_however_it_is_started() {
    let shop = project();
    let rules = "MAKEFLAGS += --no-print-directory\nall: sub\n.PHONY: sub\nsub:\n\
        \t@if [ ! -d build ]; then mkdir build; fi\n\t@for d in sub; do $(MAKE) -C $$d || exit 1; done\n\tcp sub/a.o build/\n";
    append(&shop, "Makefile", rules);
    shop.write(
        "sub/Makefile",
        format!("a.o:\n\t@echo \"Making target '$@'\" && {NVCC} -I../link -c a.cu\n"),
    );
    shop.write(
        "sub/a.cu",
        "#include <own.h>\n".to_owned() + &SIZED.replace("alpha", "gamma"),
    );
    shop.write("deep/inc/own.h", "#include \"../n.h\"\n")
        .write("deep/n.h", "#define N 8\n");
    shop.sh("ln -s deep/inc link");
    commit(&shop);
    shop.write("deep/n.h", "#define N 100\n");
    changed(&shop, "make", 1, 1).gives(&["error occupancy gamma"]);
}

#[test]
fn a_link_of_other_relocatable_objects_is_a_change() {
    let shop = project();
    let callee = SIZED.replace("__global__ void alpha", "__device__ void work");
    shop.write("a.cu", format!("#define N 8\n{callee}"))
        .write("c.cu", format!("#define N 100\n{callee}"));
    shop.write(
        "b.cu",
        "__device__ void work(volatile float*);\n__global__ void beta(float* p) { work(p); }\n",
    );
    append(
        &shop,
        "Makefile",
        &format!("F = -dc\nall:\n\t{NVCC} -dlink build/a.o build/b.o -o build/all.o\n"),
    );
    commit(&shop);
    shop.edit("Makefile", "-dlink build/a.o", "-dlink build/c.o");
    assert_eq!(changed(&shop, "make", 1, 3).findings("occupancy").len(), 1);
}

#[test]
#[ignore = "needs cmake and ninja"]
fn a_configured_builds_own_steps_are_compiled_or_doubted() {
    let (shop, configure) = (project(), "cmake -G Ninja -B build");
    let step = "add_custom_target(more ALL COMMAND nvcc -arch=sm_86 -cubin -DN=8 -Iinc a.cu -o build/a.cubin WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})\n";
    commit(shop.write("CMakeLists.txt", format!("{CMAKE}{step}")));
    append(
        &shop,
        "CMakeLists.txt",
        "add_custom_command(TARGET app POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:app> copy)\n",
    );
    shop.edit("CMakeLists.txt", "-DN=8", "-DN=100");
    changed(&shop, configure, 1, 2);
    append(
        &shop,
        "CMakeLists.txt",
        "add_custom_target(old ALL COMMAND make -C ${CMAKE_SOURCE_DIR}/old)\n",
    );
    commit(shop.write("old/k.cu", kernel("k", 8)));
    shop.write("old/size.h", "");
    shop.run(&format!("{CHECK} --base HEAD --changed -- {configure}"))
        .exits(4)
        .says("which may generate or compile anything");
    let copy = "add_custom_target(stage ALL ${CMAKE_COMMAND} -E copy_directory ../old ../first)\n";
    shop.write("CMakeLists.txt", format!("{CMAKE}{copy}"));
    shop.run(&format!("{CHECK} --base HEAD --changed -- {configure}"))
        .exits(4)
        .says("copy_directory");
    // Taking such a step out may change any unit too.
    commit(&shop);
    shop.write("CMakeLists.txt", CMAKE);
    shop.run(&format!("{CHECK} --base HEAD --changed -- {configure}"))
        .exits(4)
        .says("copy_directory");
    let preset =
        r#"{"name": "ci", "binaryDir": "build", "environment": {"NVCC_PREPEND_FLAGS": "-O1"}}"#;
    commit(shop.write(
        "CMakePresets.json",
        format!("\u{feff}{{\"version\": 3, \"configurePresets\": [{preset}]}}"),
    ));
    shop.run(&format!(
        "{CHECK} --base HEAD --changed -- sh -c '{configure} --preset ci'"
    ))
    .exits(4)
    .says("a preset sets NVCC_PREPEND_FLAGS");
}

#[test]
#[ignore = "needs meson"]
fn meson_names_its_compiles() {
    let shop = project();
    let text = "project('p', 'cuda')\nstatic_library('p', 'a.cu', 'b.cu', include_directories: 'inc', cuda_args: '-arch=sm_80')\n";
    commit(shop.write("meson.build", text));
    changed(&shop, "meson setup build --buildtype=release", 0, 0);
    shop.write(
        "meson.build",
        text.replace("'-arch=sm_80'", "['-arch=sm_80', '-DN=100']"),
    );
    changed(&shop, "meson setup build --buildtype=release", 1, 2).gives(&["error occupancy alpha"]);
}

#[test]
fn the_whole_run_after_an_accept_builds_nothing() {
    let shop = with_baseline();
    let check = |options: &str, code, compiled: usize| {
        let run = shop
            .run(&format!("{CHECK} {options} -- make -B -j2"))
            .exits(code);
        assert_eq!(run.json()["units"]["compiled"], compiled, "{run}");
    };
    shop.write("inc/size.h", "#define N 100\n");
    check("--base HEAD", 1, 2);
    shop.run("update --base HEAD -- make").exits(0);
    // As in a fresh checkout.
    shop.sh("rm -r build; touch .gitignore a.cu");
    check("--base HEAD", 0, 0);
    assert!(!shop.path("build").exists());
    check("--base HEAD", 0, 2);
    check("--base HEAD", 0, 0);
    check("--base HEAD --rebuild", 0, 2);
    // A file that git ignores is part of the tree too.
    shop.write(".git/info/exclude", "/first\n")
        .write("first/size.h", "#define N 200\n");
    check("--base HEAD", 1, 2);
}

#[test]
fn a_whole_build_is_not_spared_after_an_edit_elsewhere_or_while_it_ran() {
    let (shop, site) = (project(), crate::support::Project::new());
    site.write("site.mk", "")
        .write("1/size.h", "#define N 8\n")
        .write("2/size.h", "#define N 9\n");
    shop.sh(&format!("ln -s 1 {}", site.path("now").display()));
    append(
        &shop,
        "Makefile",
        &format!(
            "S = a.cu\ninclude {0}/site.mk\nF += -I{0}/now\n",
            site.root().display()
        ),
    );
    shop.sh("git rm -qr inc b.cu");
    commit(&shop);
    let compiled = |command: &str| {
        let run = shop
            .run(&format!("{CHECK} --base HEAD -- {command}"))
            .ends_with_one_of(&[Some(0), Some(1), Some(4)]);
        run.json()["units"]["compiled"].as_u64().unwrap()
    };
    assert_eq!([compiled("make -B"), compiled("make -B")], [1, 0]);
    shop.sh(&format!("ln -sfn 2 {}", site.path("now").display()));
    assert_eq!(compiled("make -B"), 1);
    site.write("site.mk", "F += -O2\n");
    assert_eq!(compiled("make -B"), 1);
    site.write("2/other.h", "");
    assert_eq!([compiled("make -B"), compiled("make -B")], [1, 0]);
    let asking = "make -B 'X:=$(shell true)'";
    assert_eq!([compiled(asking), compiled(asking)], [1, 1]);
    // A script may read any file.
    commit(shop.write("build.sh", "make -B\n"));
    assert_eq!([compiled("sh build.sh"), compiled("sh build.sh")], [1, 1]);
    site.write("nvcc", "#!/bin/sh\nexec nvcc \"$@\"\n");
    shop.sh(&format!("chmod +x {}", site.path("nvcc").display()));
    let wrapped = format!(
        "{} -arch=sm_80 -I{} -c a.cu -o build/a.o",
        site.path("nvcc").display(),
        site.path("now").display()
    );
    assert_eq!([compiled(&wrapped), compiled(&wrapped)], [1, 1]);
    let plain = "sh -c 'rm -rf build && make'";
    assert_eq!([compiled(plain), compiled(plain)], [1, 0]);
    let saving = "sh -c 'make -B && touch a.cu'";
    assert_eq!([compiled(saving), compiled(saving)], [1, 1]);
}

#[test]
fn nothing_kept_outlives_a_change_in_the_toolkit() {
    let (shop, site) = (project(), crate::support::Project::new());
    let (home, copy) = (bin(NEW).join(".."), site.root().display());
    shop.sh(&format!(
        "cp -rs {0}/. {copy} && cp --remove-destination {0}/bin/nvcc {0}/bin/nvcc.profile {copy}/bin",
        home.display()
    ));
    let optional = "#if __has_include(<crt/optional.h>)\n#include <crt/optional.h>\n#else\n#define N 8\n#endif\n";
    shop.write("a.cu", format!("{optional}{SIZED}"));
    let line = |mode: &str| {
        format!("{CHECK} --base HEAD {mode} -- {copy}/bin/nvcc -arch=sm_80 -Iinc -c a.cu")
    };
    site.write("targets/x86_64-linux/include/library.h", "");
    let compiled = || shop.run(&line("")).exits(0).json()["units"]["compiled"].clone();
    assert_eq!([compiled(), compiled()], [1, 0]);
    for file in ["targets/x86_64-linux/include/library.h", "bin/nvcc.profile"] {
        site.write(file, site.read(file) + "\n");
        assert_eq!(compiled(), 1, "{file}");
    }
    shop.run(&line("--changed")).exits(0);
    site.write("include/crt/optional.h", "#define N 100\n");
    shop.run(&line("--changed")).exits(1);

    // Another library in the same prefix is not the toolkit.
    site.write("lib/site/library.h", SIZED);
    let makefile = |size| {
        format!("all:\n\t{copy}/bin/nvcc -arch=sm_80 -I{copy}/lib/site -DN={size} -c a.cu\n")
    };
    commit(
        shop.write("a.cu", "#include <library.h>\n")
            .write("Makefile", makefile(8)),
    );
    shop.write("Makefile", makefile(100));
    changed(&shop, "make", 1, 1);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_block_size_that_only_the_link_shows_takes_the_whole_build() {
    let shop = Workshop::new();
    let main = |threads| format!("void run(int); int main() {{ run({threads}); }}");
    shop.write(
        "k.cu",
        kernel("k", 70) + "void run(int n) { k<<<1, n>>>(0); }",
    )
    .write("main.cpp", main(256))
    .write(".gitignore", "*.o\napp\n");
    shop.write("Makefile", format!("app: k.o main.o\n\t{NVCC} $^ -o $@\nk.o: k.cu\n\t{NVCC} -c $<\nmain.o: main.cpp\n\t{NVCC} -c $<\n"));
    shop.run("update -- make").exits(0);
    commit(&shop);
    changed(&shop, "make", 0, 0);
    shop.write("main.cpp", main(1024));
    let run = shop
        .run(&format!("{CHECK} --base HEAD --changed -- make"))
        .exits(1);
    assert_eq!(run.findings("launch").len(), 1, "{run}");
    // The program is up to date now.
    shop.run(&format!("{CHECK} -- make")).exits(1);
    // A copy is no part of the build.
    shop.sh("cp app before; git checkout main.cpp; make");
    shop.run(&format!("{CHECK} -- make")).exits(0);
}

#[test]
fn overloads_are_compiled_together() {
    let shop = project();
    commit(shop.write("b.cu", "__global__ void alpha(int* p) { *p = 1; }\n"));
    shop.run("update -- make -j2").exits(0);
    commit(&shop);
    shop.write("inc/size.h", "#define N 100\n");
    changed(&shop, "make", 1, 2).gives(&["error occupancy alpha(float volatile*)"]);
}
