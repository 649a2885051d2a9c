//! Builds that are joined to their binaries, and that compile only part or nothing.

use serde_json::{Value, json};

use crate::support::workshop::{Workshop, codes, looping};
use crate::support::{BASELINE, Project, Run, SOURCE_ROOT, cuda};

const CHECK: &str = "check --format json build -- make";

/// `a.cu` and `b.cu` become objects and a library in the ignored folder `build`.
fn library(flags: &str) -> Workshop {
    let shop = Workshop::new();
    let makefile = format!(
        "NVCC = nvcc -arch=sm_80 -Xcompiler -fPIC {flags}\n\
         build/lib.so: build/a.o build/b.o\n\t$(NVCC) -shared $^ -o $@\n\
         build/%.o: %.cu\n\tmkdir -p build && $(NVCC) -c $< -o $@\n"
    );
    shop.write("Makefile", makefile)
        .write(".gitignore", "build\n");
    shop
}

/// The findings as `rule name`.
fn findings(run: &Run) -> Vec<String> {
    let describe = |f: &Value| format!("{} {}", f["rule"], f["name"]).replace('"', "");
    run.json()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

/// What a report found. Its fixes differ where no compile was seen that they could be tried on.
fn judged(run: &Run) -> Value {
    let report = run.json();
    let findings = report["findings"].as_array().unwrap().iter();
    let findings = findings.map(|f| ["rule", "level", "name", "message"].map(|key| &f[key]));
    json!([findings.collect::<Vec<_>>(), report["diagnostics"]])
}

#[test]
fn a_build_that_compiles_nothing_gives_the_last_ones_verdict() {
    let mut shop = library("");
    shop.write("a.cu", looping("a", "1024, 2", 32))
        .write("b.cu", looping("b", "256", 8));
    shop.run("update -- make").exits(0);
    let clean = shop.run(CHECK).exits(0);
    assert!(
        findings(&clean).is_empty() && codes(&clean).is_empty(),
        "{clean}"
    );

    shop.write("a.cu", looping("a", "1024, 2", 40));
    let first = shop.run(CHECK).exits(1);
    assert_eq!(findings(&first), ["spills a"]);
    assert_eq!(judged(&shop.run(CHECK).exits(1)), judged(&first));
    // With no input, the relinked library still brings the object that was left alone.
    shop.write("b.cu", looping("b", "256", 8));
    let relinked = shop.run("check --format json -- make").exits(1);
    assert_eq!(findings(&relinked), ["spills a"]);
    assert_eq!(
        shop.git(&["status", "--porcelain", "--ignored"])
            .lines()
            .count(),
        6
    );

    // The spills are in the binaries, so a machine that never saw the log agrees.
    shop.forget();
    assert_eq!(judged(&shop.run(CHECK).exits(1)), judged(&first));
}

#[test]
fn what_a_failed_build_did_compile_is_remembered() {
    let shop = library("");
    shop.write("a.cu", looping("a", "1024, 2", 32))
        .write("b.cu", "#error not yet");
    shop.run("show -- make").exits(3);
    shop.write("b.cu", "");
    let kernels = &shop.run("show --format json build -- make").exits(0).json()["kernels"];
    assert!(kernels[0]["spill_stores"].as_u64() > Some(0), "{kernels}");
}

#[test]
fn a_device_functions_spills_need_no_rebuild() {
    let mut shop = library("");
    let source = |values| {
        cuda::function("__device__ __noinline__ void callee", values)
            + "__global__ void __launch_bounds__(1024, 2) a(float* p) { callee(p); }\n"
    };
    shop.write("a.cu", source(40)).write("b.cu", "");
    shop.run("update -- make").exits(0);
    assert!(shop.read(BASELINE).contains("callee"));
    assert_eq!(findings(&shop.run(CHECK).exits(0)), [""; 0]);
    shop.write("a.cu", source(60));
    let first = shop.run(CHECK).exits(1);
    assert_eq!(first.findings("spills")[0]["name"], "callee");
    assert_eq!(judged(&shop.run(CHECK).exits(1)), judged(&first));
    shop.forget();
    assert_eq!(judged(&shop.run(CHECK).exits(1)), judged(&first));
}

#[test]
fn a_changed_callee_under_rdc_is_seen_through_the_link() {
    let shop = library("-rdc=true");
    let caller = "__device__ void callee(volatile float*);\n\
        __global__ void a(float* p) { callee(p); }\nvoid launch() { a<<<1, 1>>>(0); }";
    let callee = |values| cuda::function("__device__ void callee", values);
    shop.write("a.cu", caller).write("b.cu", callee(4));
    shop.run("update -- make").exits(0);
    let clean = shop.run(CHECK).exits(0);
    assert!(
        findings(&clean).is_empty() && codes(&clean).is_empty(),
        "{clean}"
    );
    shop.write("b.cu", callee(60));
    let first = shop.run(CHECK).exits(1);
    assert_eq!(first.findings("occupancy")[0]["after"]["spill_stores"], 0);
    assert_eq!(judged(&shop.run(CHECK).exits(1)), judged(&first));
}

#[test]
fn a_regression_shows_beside_a_library_that_was_not_linked_again() {
    let shop = library("");
    shop.write("a.cu", looping("a", "1024", 26))
        .write("b.cu", "");
    shop.run("update -- make").exits(0);
    shop.write("a.cu", looping("a", "1024", 32));
    assert_eq!(
        shop.run(&format!("{CHECK} build/a.o"))
            .exits(1)
            .findings("occupancy")
            .len(),
        1
    );
}

#[test]
fn what_a_build_only_copies_or_damages_does_not_change_its_measurement() {
    let shop = Workshop::new();
    shop.write("k.cu", looping("k", "128", 4));
    let fixtures = format!("{SOURCE_ROOT}/tests/fixtures/binaries");
    let script = format!(
        "nvcc -arch=sm_80 --keep -c k.cu\n\
         cp '{fixtures}/library.a' '{fixtures}/12.0.cubin' .\nhead -c 900 k.o > cut.o\n"
    );
    shop.write("build.sh", script);
    let run = shop.run("show --format json -- sh build.sh").exits(0);
    let kernels = &run.json()["kernels"];
    assert_eq!(
        (
            kernels.as_array().unwrap().len(),
            &kernels[0]["launch_bound"]
        ),
        (1, &json!(128))
    );
    assert_eq!(codes(&run), ["prebuilt-kernels", "unreadable-binary"]);
    shop.run("show -- cp library.a copy.a").exits(4);
}

#[test]
fn a_package_installed_into_an_environment_gives_its_bounds() {
    let shop = Workshop::new();
    shop.write("k.cu", looping("k", "128", 4));
    let script = format!(
        "mkdir -p .venv/lib/site-packages/own && cd .venv/lib/site-packages\n\
         nvcc -arch=sm_80 -cubin ../../../k.cu -o own/k.cubin\n\
         cat '{SOURCE_ROOT}/tests/fixtures/binaries/13.4-concat.fatbin' > other.fatbin\n"
    );
    shop.write("build.sh", script);
    let run = shop.run("show --format json -- sh build.sh").exits(0);
    assert!(
        run.json()["kernels"][0]["launch_bound"] == 128 && codes(&run).is_empty(),
        "{run}"
    );
}

#[test]
fn the_device_runtimes_kernels_are_not_the_projects() {
    let shop = Workshop::new();
    let source = "__global__ void copy(int* p) { cudaMemcpyAsync(p, p + 4, 4, cudaMemcpyDeviceToDevice); }\n\
        int main() { copy<<<1, 1>>>(0); }";
    shop.write("k.cu", source);
    for line in ["-- nvcc -arch=sm_80 -rdc=true k.cu -o app", "app"] {
        let run = shop.run(&format!("show --format json {line}")).exits(0);
        assert_eq!(
            cuda::registers(&run).into_keys().collect::<Vec<_>>(),
            ["copy sm_80"]
        );
        assert_eq!(codes(&run), [""; 0]);
    }
    let runtime = cuda::bin(cuda::NEW).join("../lib/libcudadevrt.a");
    let alone = shop.run(&format!("show '{}'", runtime.display()));
    alone.exits(0).says("memcpy_3d_device");
}

#[test]
#[ignore = "needs cmake and ninja"]
fn a_cmake_tree_holds_the_projects_kernels_once() {
    let shop = Workshop::new();
    let lists = "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 80)\n\
        project(p CUDA)\nadd_library(k SHARED k.cu)\ninclude(CheckSourceCompiles)\n\
        check_source_compiles(CUDA \"__global__ void probe() {}\nint main() {}\" WORKS)\n";
    shop.write("CMakeLists.txt", lists)
        .write("k.cu", looping("k", "1024, 2", 32));
    let build = "sh -c 'cmake -G Ninja -B build --debug-trycompile > /dev/null && ninja -C build'";
    shop.run(&format!("update -- {build}")).exits(0);
    let baseline = shop.read(BASELINE);
    assert_eq!(baseline.matches("name:").count(), 1, "{baseline}");
    let check = shop
        .run("check --format json build -- ninja -C build")
        .exits(0);
    assert!(
        findings(&check).is_empty() && codes(&check).is_empty(),
        "{check}"
    );
}

#[test]
fn objects_of_another_nvcc_than_the_one_asked_for_are_a_gap() {
    let project = Project::new();
    project.write("k.cu", cuda::kernel("k", 8)).write(
        "Makefile",
        "build/k.o: k.cu\n\tmkdir -p build; $(NVCC) -std=c++11 -arch=sm_80 -c k.cu -o $@\nNVCC = nvcc\n",
    );
    let run = |command: &str, version: &str, more: &str| {
        project.run(&format!("{command} --cuda {version} build -- make {more}"))
    };
    run("update", cuda::OLD, "").exits(0);
    run("check", cuda::OLD, "").exits(0);
    for command in ["check", "update"] {
        run(command, cuda::NEW, "")
            .exits(4)
            .says("error[not-rebuilt]")
            .says("build/k.o again, but it is from another compiler");
    }
    project
        .run(&format!("check --cuda {} build", cuda::NEW))
        .exits(4)
        .says("error[other-compiler]")
        .says("from nvcc 13.0.88 is in build/k.o");
    let old = cuda::bin(cuda::OLD).join("nvcc");
    run("check", cuda::NEW, &format!("-B NVCC={}", old.display()))
        .exits(4)
        .says("error[other-compiler]");
    run("check", cuda::NEW, "-B").exits(0);
}

#[test]
fn a_library_from_another_nvcc_is_a_gap_only_where_it_is_measured() {
    let shop = Workshop::new();
    shop.write("k.cu", cuda::kernel("k", 8))
        .write("v.cu", cuda::kernel("v", 8));
    let nvcc = "nvcc -std=c++11 -arch=sm_80 -Xcompiler -fPIC";
    let old = cuda::bin(cuda::OLD);
    shop.sh(&format!(
        "{}/{nvcc} -c v.cu; ar rcs libv.a v.o",
        old.display()
    ));
    let show = format!(
        "show --cuda {} libk.so -- {nvcc} -shared k.cu -o libk.so -Xlinker --whole-archive,libv.a,--no-whole-archive",
        cuda::NEW
    );
    shop.sh("rm v.o v.cu");
    let [alone, folder] =
        ["libk.so", "."].map(|input| format!("show --cuda {} {input}", cuda::NEW));
    for line in [&show, &alone, &folder] {
        Project::run(&shop, line)
            .exits(4)
            .says("from nvcc 13.0.88 is in libk.so.");
    }
    let show = show.replace("libk.so --", "--");
    Project::run(&shop, &show).exits(0);
}

#[test]
fn a_renamed_source_that_was_not_compiled_keeps_its_rows() {
    let shop = Workshop::new();
    shop.write("k.cu", cuda::kernel("k", 8))
        .write("m.cu", cuda::kernel("m", 8));
    let build = "-- nvcc -std=c++11 -arch=sm_80 -c k.cu";
    shop.run(&format!("update {build} m.cu")).exits(0);
    let commit = "git -c user.name=t -c user.email=t@example.invalid commit -qm c";
    shop.sh(&format!("git init -q; git add *.cu; {commit}; rm m.o"));
    let shallow =
        "git clone -q --depth 1 \"file://$PWD\" clone; rm -rf .git; mv clone/.git .; rm -r clone";
    for change in [
        "mv m.cu n.cu",
        "git add -A *.cu; git rm -q m.cu",
        commit,
        shallow,
    ] {
        shop.sh(change);
        shop.run(&format!("check {build}"))
            .exits(0)
            .says("may have moved to n.cu")
            .says("update --only m");
        for options in ["", "--partial"] {
            shop.run(&format!("update {options} {build}")).exits(0);
            shop.sh("grep 'name: \"m\"' .regguard/baselines/default.yml");
        }
    }
    shop.run(&format!("check {build} n.cu")).exits(0);
    shop.sh("git rm -q n.cu; rm n.o");
    shop.run(&format!("check {build}"))
        .exits(0)
        .says("removed-kernel");
}

#[test]
fn a_source_that_is_never_built_keeps_a_deleted_row_only_if_it_changed_since() {
    for (edit, outcome) in [
        ("echo >> k.cu", "-  - name: \"m\""),
        ("echo >> main.cpp", "not compiled (main.cpp)"),
        ("echo >> example.cu", "not compiled (example.cu)"),
    ] {
        let shop = Workshop::new();
        shop.write("k.cu", cuda::kernel("k", 8))
            .write("m.cu", cuda::kernel("m", 8))
            .write("main.cpp", "int m, num_devices;")
            .write("example.cu", cuda::kernel("m", 8));
        let build = "-- nvcc -std=c++11 -arch=sm_80 -c k.cu";
        shop.run(&format!("update {build} m.cu")).exits(0);
        let commit = "git -c user.name=t -c user.email=t@example.invalid commit -qm c";
        shop.sh(&format!("rm *.o; git init -q; git add .regguard *.c*; {commit}; git rm -q m.cu; {edit}; {commit} -a"));
        shop.run(&format!("check {build}"))
            .exits(0)
            .says("removed-kernel");
        shop.run(&format!("update --dry-run {build}"))
            .exits(0)
            .says(outcome);
        shop.run(&format!("update --prune {build}"))
            .exits(0)
            .says("1 removed");
    }
}

#[test]
fn a_part_compares_the_kernels_of_a_source_that_was_split() {
    let shop = Workshop::new();
    let forward = cuda::kernel("forward", 8) + &"// More of it.\n".repeat(200);
    shop.write("both.cu", forward.clone() + &cuda::kernel("backward", 8));
    let build = "-- nvcc -std=c++11 -arch=sm_80 -c";
    shop.run(&format!("update {build} both.cu")).exits(0);
    shop.sh("git init -q; git add *.cu; git -c user.name=t -c user.email=t@example.invalid commit -qm c");
    shop.write("forward.cu", forward)
        .write("backward.cu", cuda::kernel("backward", 72));
    shop.sh("rm both.*; git add -A '*.cu'; git diff --cached --name-status | grep '^R.*forward'");
    for part in ["--partial", "--shard 2/2"] {
        shop.run(&format!("check --try-fixes 0 {part} {build} backward.cu"))
            .exits(1)
            .says("occupancy");
    }
}

#[test]
fn an_update_keeps_a_kernel_that_moved_to_a_source_which_it_did_not_compile() {
    let commit = "git -c user.name=t -c user.email=t@example.invalid commit -qm c";
    for (rest, history) in [
        ("", "rm -rf .git"),
        ("", "true"),
        ("rm both.cu", "rm -rf .git"),
    ] {
        let shop = Workshop::new();
        let [forward, backward] = ["forward", "backward"].map(|name| cuda::kernel(name, 8));
        shop.write("both.cu", forward.clone() + &backward);
        let build = "-- nvcc -std=c++11 -arch=sm_80 -c";
        shop.run(&format!("update {build} both.cu")).exits(0);
        shop.sh(&format!(
            "git init -q; git add .regguard *.cu; {commit}; rm *.o"
        ));
        let first = if rest.is_empty() {
            "both.cu"
        } else {
            "forward.cu"
        };
        shop.write(first, &forward).write("backward.cu", &backward);
        shop.sh(&format!("{rest}\ngit add -A '*.cu'; {commit}; {history}"));
        if history == "true" {
            // No last commit shows the move any more.
            shop.run(&format!("update {build} both.cu")).exits(0);
            shop.sh(&format!(
                "echo '# kept' >> {BASELINE}; {commit} -a; echo >> both.cu; {commit} -a"
            ));
        }
        for (options, source) in [
            ("", first),
            ("--partial", first),
            ("--partial", "backward.cu"),
        ] {
            shop.run(&format!("update {options} {build} {source}"))
                .exits(0);
            shop.run("show").exits(0).says("forward").says("backward");
        }
        shop.run(&format!("check {build} {first} backward.cu"))
            .exits(0)
            .says("no findings");
    }
}

#[test]
fn an_update_keeps_a_lambda_or_a_kernel_that_moved_to_a_new_file_of_any_kind() {
    let (shop, library) = (Workshop::new(), Project::new());
    library.write(
        "each.h",
        "#pragma once\ntemplate <class F> __global__ void each(F f) { f(); }",
    );
    let step = format!(
        "#include \"{}\"\nvoid step(int* p) {{ each<<<1, 1>>>([=] __device__ () {{ *p = 1; }}); }}\n",
        library.path("each.h").display()
    );
    let functor = step.split("void").next().unwrap().to_owned()
        + "namespace { struct Op { __device__ void operator()() {} }; }\nvoid other() { each<<<1, 1>>>(Op()); }\n";
    let [stays, moves] = ["stays", "moves"].map(|name| cuda::kernel(name, 8));
    let update = "update -- nvcc -arch=sm_80 --extended-lambda -c a.cu";
    shop.write("a.cu", format!("{step}{functor}{stays}{moves}"));
    shop.run(update).exits(0);
    shop.write("a.cu", stays)
        .write("step.cpp", step)
        .write("functor.cu", functor)
        .write("moves.cpp", moves);
    shop.run(update).exits(0);
    shop.run("show")
        .exits(0)
        .says("step")
        .says("Op")
        .says("moves");
}

#[test]
fn only_a_compile_shows_that_a_changed_source_is_for_the_host() {
    let (shop, library) = (Workshop::new(), Project::new());
    library.write(
        "each.h",
        "#define BODY [=] __device__\ntemplate <class F> __global__ void each(F f) { f(); }\n\
        template <class F> void forall(F f) { each<<<1, 1>>>(f); }",
    );
    let step = format!(
        "#include \"{}\"\nvoid step(int* p) {{ forall(BODY () {{ *p = 1; }}); }}\n",
        library.path("each.h").display()
    );
    let stays = cuda::kernel("stays", 8);
    shop.write(
        "Makefile",
        "all: a.o host.o\n%.o: %.cu\n\tnvcc -arch=sm_80 --extended-lambda -c $<\n",
    );
    shop.write("a.cu", format!("{step}{stays}"))
        .write("host.cpp", "int one;");
    shop.run("update -- make").exits(0);
    shop.write("a.cu", stays)
        .write("host.cpp", "#include \"part.c\"")
        .write("part.c", "int two;")
        .write("step.cpp", step);
    shop.run("update -- make")
        .exits(0)
        .says("not compiled (step.cpp)");
    assert!(shop.read(BASELINE).contains("step"));
    // The host's object is up to date by now.
    shop.sh("rm step.cpp");
    shop.run("update -- make").exits(0).says("1 removed");
}

#[test]
fn a_row_that_was_measured_at_a_link_is_kept_too() {
    let shop = Workshop::new();
    let update = "update -- nvcc -arch=sm_80 -rdc=true -dlto a.cu b.cu";
    let launched =
        |name| cuda::kernel(name, 8) + &format!("void run_{name}() {{ {name}<<<1, 1>>>(0); }}\n");
    shop.write("a.cu", launched("stays") + &launched("moves"))
        .write("b.cu", launched("other") + "int main() {}");
    shop.run(update).exits(0);
    shop.write("a.cu", launched("stays"))
        .write("n.cu", launched("moves"));
    shop.run(update).exits(0).says("not compiled (n.cu)");
    shop.sh("rm n.cu");
    shop.run(update).exits(0).says("1 removed");
}

#[test]
fn a_kernel_is_kept_however_it_reaches_a_source_that_is_left_out() {
    let commit = "git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm c";
    let update = "update -- nvcc -std=c++11 -arch=sm_80 -c a.cu";
    for (to, then, is_squashed) in [
        ("shared.cuh", "", false),
        (
            "unity.cu",
            "printf '#ifdef UNITY\\n#include \"unity.cu\"\\n#endif\\n' >> a.cu",
            false,
        ),
        ("made.cu.in", "", false),
        ("made.cu.j2", "", false),
        ("new.cu", "sed s/moves/other/ new.cu >> a.cu", false),
        (
            "kept.cu",
            "git add kept.cu; echo kept.cu >> .gitignore",
            false,
        ),
        ("new.cu", "", true),
    ] {
        let shop = Workshop::new();
        let [stays, moves] = ["stays", "moves"].map(|name| cuda::kernel(name, 8));
        shop.write("optional.cu", "#include \"shared.cuh\"\n")
            .write("shared.cuh", "")
            .write(".gitignore", "*.o\n");
        shop.sh(&format!("git init -q; {commit}"));
        shop.write("a.cu", stays.clone() + &moves);
        shop.run(update).exits(0);
        shop.sh(if is_squashed { "" } else { commit });
        shop.write("a.cu", stays).write(to, moves);
        shop.sh(&format!("{then}\n{commit}; echo >> a.cu; rm a.o"));
        shop.run(update).exits(0).says("kernels-kept");
        shop.run("show").exits(0).says("moves");
    }
}

#[test]
fn a_kernel_is_kept_whose_source_a_unit_no_longer_includes() {
    for (unit, apart) in [
        ("all.cu", "b.cu"),
        ("made/all.cu", "b.cu"),
        ("all.cu", "m.cuh"),
    ] {
        let shop = Workshop::new();
        let update = format!("update -- nvcc -std=c++11 -arch=sm_80 -I. -c {unit}");
        shop.write("a.cu", cuda::kernel("stays", 8))
            .write("b.cu", "#include \"m.cuh\"\n")
            .write(
                apart,
                "#define NAME(A, B) A##B\n".to_owned() + &cuda::kernel("NAME(ap, art)", 8),
            )
            .write(
                unit,
                format!("\u{feff}#include \"{apart}\"\n#include \"a.cu\"\n"),
            )
            .write(".gitignore", "*.o\n/made\n");
        shop.git(&["add", "b.cu"]);
        shop.git(&["commit", "-qm", "first"]);
        shop.run(&update).exits(0);
        shop.git(&["add", "-A"]);
        shop.git(&["commit", "-qm", "c"]);
        shop.write(unit, "#include \"a.cu\"\n");
        shop.sh("echo >> a.cu");
        shop.run(&update).exits(0).says("so they stay: apart");
        assert!(shop.read(BASELINE).contains("apart"));
    }
}

#[test]
fn neither_a_backup_nor_a_template_that_was_compiled_keeps_a_deleted_row() {
    let shop = Workshop::new();
    let update = "update -- sh -c 'cp k.cu.j2 k.cu; nvcc -std=c++11 -arch=sm_80 -c k.cu'";
    shop.write(
        "k.cu.j2",
        cuda::kernel("stays", 8) + &cuda::kernel("goes", 8),
    )
    .write(".gitignore", "*.o\n/k.cu\n");
    shop.run(update).exits(0);
    shop.sh("cp k.cu old.cu.bak; sed -i /goes/d k.cu.j2");
    shop.run(update).exits(0).says("1 removed");
}

#[test]
fn a_spilling_function_is_kept_with_the_kernel_that_moved() {
    let shop = Workshop::new();
    let update = "update -- nvcc -std=c++11 -arch=sm_80 -maxrregcount=32 -c a.cu";
    let moves = cuda::function("__device__ __noinline__ void callee", 100)
        + "__global__ void moves(float* p) { callee(p); }\n";
    shop.write("a.cu", cuda::kernel("stays", 8) + &moves);
    shop.run(update).exits(0).says("callee");
    shop.write("a.cu", cuda::kernel("stays", 8))
        .write("c.cu", moves);
    shop.run(update)
        .exits(0)
        .says("so they stay: callee, moves");
    // Neither does another function take its row, of that name or another.
    let namesake = cuda::function("__device__ __noinline__ void callee", 160)
        + "__global__ void comes(float* p) { callee(p); }\n";
    shop.write("a.cu", cuda::kernel("stays", 8) + &namesake);
    shop.run(update).exits(0).says("} → [{");
    // Only the moved one's row stays beside it.
    shop.write(
        "a.cu",
        cuda::kernel("stays", 8) + &namesake.replace("160", "130"),
    );
    shop.run(update).exits(0);
    assert_eq!(
        shop.read(crate::support::BASELINE)
            .matches("spill_stores")
            .count(),
        2
    );
    let other = shop
        .read("c.cu")
        .replace("callee", "helper")
        .replace("moves", "comes");
    shop.write("a.cu", cuda::kernel("stays", 8) + &other);
    shop.run(update)
        .exits(0)
        .says("so they stay: callee, moves");
}

#[test]
fn a_function_that_stops_spilling_keeps_no_room_while_a_kernel_has_moved() {
    let shop = Workshop::new();
    let build = "-- nvcc -std=c++11 -arch=sm_80 -maxrregcount=32 -c a.cu b.cu";
    let caller = |width| {
        cuda::function("__device__ __noinline__ void callee", width)
            + "__global__ void calls(float* p) { callee(p); }\n"
    };
    shop.write("a.cu", cuda::kernel("moves", 8))
        .write("b.cu", caller(100));
    shop.run(&format!("update {build}")).exits(0).says("callee");
    shop.write("a.cu", "")
        .write("c.cu", cuda::kernel("moves", 8))
        .write("b.cu", caller(8));
    shop.run(&format!("update {build}"))
        .exits(0)
        .says("so they stay: moves.");
    shop.write("b.cu", caller(100));
    shop.run(&format!("check --try-fixes 0 {build}"))
        .exits(1)
        .says("callee");
}

#[test]
fn a_spilling_call_operator_keeps_its_name_through_an_update_of_another_kernel() {
    let shop = Workshop::new();
    let build = "-- nvcc -std=c++11 -arch=sm_80 -maxrregcount=32 -c a.cu";
    let functor = cuda::function("__device__ __noinline__ void operator()", 100);
    let code =
        format!("struct S {{ {functor} }};\n__global__ void calls(float* p) {{ S()(p); }}\n");
    shop.write("a.cu", code.clone() + &cuda::kernel("other", 4));
    shop.run(&format!("update {build}"))
        .exits(0)
        .says("S::operator()");
    shop.write("a.cu", code + &cuda::kernel("other", 16));
    shop.run(&format!("update --only other {build}")).exits(0);
    shop.run(&format!("check {build}"))
        .exits(0)
        .says("no findings");
}
