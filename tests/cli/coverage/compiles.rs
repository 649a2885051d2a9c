//! Each compile that a build runs gives figures, or is named.

use super::{BASELINE, CHECK, NVCC, Outlined, POLICY};
use crate::support::cuda::kernel;
use crate::support::workshop::{Workshop, looping};

/// With a baseline of `a.cu` and `b.cu`, and `b` since made far heavier.
fn regressed() -> Workshop {
    let shop = Workshop::new();
    shop.write("a.cu", kernel("a", 8))
        .write("b.cu", kernel("b", 8));
    shop.run(&format!("update -- {NVCC} -c a.cu b.cu")).exits(0);
    shop.sh("rm a.o b.o");
    shop.write("b.cu", kernel("b", 100));
    shop
}

fn build(shop: &Workshop, script: &str) {
    shop.write("build.sh", format!("{NVCC} -cubin a.cu\n{script}\n"));
}

#[test]
fn an_output_gives_its_launch_bound_wherever_it_goes() {
    let (shop, elsewhere) = (Workshop::new(), Workshop::new());
    let source = |floats| {
        format!(
            "__global__ void __launch_bounds__(256) k(float* p) {{ __shared__ float s[{floats}]; \
         s[threadIdx.x] = *p; __syncthreads(); *p = s[*(int*)p]; }}"
        )
    };
    let compile = format!("-- {NVCC} -c k.cu -o '{}'", elsewhere.path("k.o").display());
    shop.write("k.cu", source(256));
    shop.run(&format!("update {compile}")).exits(0);
    shop.write("k.cu", source(12000));
    shop.run(&format!("{CHECK} {compile}"))
        .exits(1)
        .gives(&["error occupancy k"]);
}

#[test]
fn a_report_that_the_build_hides_still_counts() {
    let (shop, elsewhere) = (regressed(), Workshop::new());
    let (baseline, outside) = (shop.read(BASELINE), elsewhere.root().display());
    let check = || shop.run(&format!("{CHECK} --partial -- sh build.sh"));
    for script in [
        format!("env -u NVCC_APPEND_FLAGS {NVCC} -c b.cu -o '{outside}/b.o'"),
        format!("{NVCC} -c b.cu -o '{outside}/b.o' > b.log 2>&1"),
        format!("{NVCC} -c b.cu -o /dev/null 2> /dev/null"),
        format!("{NVCC} -c b.cu -o same.o > b.log 2>&1; {NVCC} -c a.cu -o same.o"),
    ] {
        build(&shop, &script);
        assert_eq!(check().exits(1).findings("occupancy")[0]["name"], "b");
    }

    build(
        &shop,
        &format!("env -i PATH=$PATH {NVCC} -cubin b.cu -o /dev/null"),
    );
    check()
        .exits(4)
        .gives(&["error unmeasured-compile"])
        .says("b.cu gave no figures");
    shop.run("update -- sh build.sh")
        .exits(4)
        .says("the baseline was not changed");
    assert_eq!(shop.read(BASELINE), baseline);
    shop.write(POLICY, "diagnostics: {unmeasured-compile: warning}");
    check().exits(0).gives(&["warning unmeasured-compile"]);
}

#[test]
fn a_compile_that_fails_is_a_gap_though_the_build_goes_on() {
    let shop = regressed();
    let baseline = shop.read(BASELINE);
    shop.write("b.cu", "syntax error")
        .write("c.cu", "#include \"c.h\"")
        .write("c.h", "#include <absent.h>");
    for (script, cause) in [
        (format!("{NVCC} -c b.cu 2>&1 | tee b.log"), "b.cu(1): error"),
        (format!("{NVCC} -c c.cu || true"), "absent.h"),
        ("nvcc -arch=sm_20 -c b.cu || true".to_owned(), "nvcc fatal"),
    ] {
        build(&shop, &script);
        shop.run("check --partial -- sh build.sh")
            .exits(4)
            .says("error[compiler-error]")
            .says(cause);
        shop.sh("NVCC_APPEND_FLAGS='-Xptxas -v' sh build.sh > build.log 2>&1");
        let saved = shop.run("update build.log").exits(4);
        assert!(saved.stdout.contains(cause), "{saved}");
    }
    assert_eq!(shop.read(BASELINE), baseline);
    build(
        &shop,
        &format!("\"$REGGUARD_EXE\" launch {NVCC} -c b.cu > /dev/null 2>&1 || true"),
    );
    shop.run("check --partial -- sh build.sh")
        .exits(4)
        .says("b.cu gave no figures: it failed");
}

#[test]
fn probes_may_fail_and_are_not_measured() {
    let shop = Workshop::new();
    shop.write("a.cu", kernel("a", 8))
        .write("probe.cu", kernel("probe", 8))
        .write(".gitignore", "tests\n");
    shop.write("tests/has_feature.cu", "syntax error");
    shop.run(&format!("update -- {NVCC} -cubin a.cu")).exits(0);
    build(
        &shop,
        &format!(
            "echo 'syntax error' > try.cu; {NVCC} -c try.cu\n\
         {NVCC} -c tests/has_feature.cu\n\
         {NVCC} -cubin probe.cu -o /dev/null 2> /dev/null\n\
         echo nvcc -arch=sm_20 -c conftest.cu; nvcc -arch=sm_20 -c conftest.cu\n\
         cp probe.cu conftest.cu; {NVCC} -c conftest.cu > config.log 2>&1\n\
         cp probe.cu gone.cu; {NVCC} -cubin gone.cu -o /dev/null 2> /dev/null; rm gone.cu\n"
        ),
    );
    shop.run(&format!("{CHECK} -- sh build.sh"))
        .exits(0)
        .gives(&[]);
}

#[test]
fn code_that_cannot_be_measured_is_a_gap_and_ptx_a_warning() {
    let shop = regressed();
    shop.sh("echo 'int x;' | cc -xc -c - -o host.o");
    let check = || shop.run(&format!("{CHECK} --partial -- sh build.sh"));
    for (section, code) in [
        (".hip_fatbin", "error unreadable-binary"),
        (".llvm.offloading", "error foreign-code"),
    ] {
        build(
            &shop,
            &format!("objcopy --add-section {section}=b.cu host.o other.o"),
        );
        check().exits(4).gives(&[code]).says("other.o");
    }
    build(&shop, "cp other.o prebuilt.o");
    check().exits(0).gives(&[]);

    // GCC lists offloaded functions whether or not it made code for them.
    let table = "int table __attribute__((section(\".gnu.offload_funcs\"))) = 1; int main() {}\n";
    build(&shop, "cc offload.c -o app");
    shop.write("offload.c", table);
    check().exits(0).gives(&["warning no-gpu-code"]);
    shop.write(
        "offload.c",
        format!("{table}const char ptx[] = \"// BEGIN PREAMBLE\\n.version 6.0\\n\";"),
    );
    check().exits(4).gives(&["error unassembled-ptx"]);

    for (command, named) in [
        ("nvcc -arch=compute_80 -c b.cu", "b.o"),
        ("nvcc -ptx b.cu", "b.cu"),
    ] {
        build(&shop, command);
        check()
            .exits(0)
            .gives(&["warning ptx-only"])
            .says(&format!("{named} holds no machine code"));
    }
}

#[test]
fn a_debug_build_is_not_compared_with_an_optimised_one() {
    let shop = Workshop::new();
    shop.write("k.cu", looping("k", "256", 8));
    let (optimised, debug) = (
        format!("-- {NVCC} -c k.cu"),
        format!("-- {NVCC} -G -c k.cu"),
    );
    shop.run(&format!("update {optimised}")).exits(0);
    let mismatch = ["error debug-mismatch", "warning debug-build"];
    shop.run(&format!("{CHECK} {debug}"))
        .exits(4)
        .gives(&mismatch)
        .says("regguard update --");
    for part in ["--partial", "--improved-only", "--only k"] {
        shop.run(&format!("update {part} k.o"))
            .exits(4)
            .says("debug-mismatch");
    }
    shop.run("update k.o")
        .exits(0)
        .says("debug-build")
        .says("debug: true");
    shop.run(&format!("{CHECK} k.o"))
        .exits(0)
        .gives(&["warning debug-build"]);

    // A baseline from before `-G` was recorded has the same figures and no mark.
    let marked = shop.read(BASELINE);
    shop.write(
        BASELINE,
        marked
            .replace(", debug: true", "")
            .replace("complete: [launch_bound]\n", ""),
    );
    shop.run(&format!("{CHECK} k.o"))
        .exits(0)
        .gives(&["warning debug-build"]);
    shop.write(BASELINE, marked);
    shop.run(&format!("{CHECK} {optimised}"))
        .exits(4)
        .gives(&["error debug-mismatch"]);
}

#[test]
#[ignore = "needs cmake and ninja"]
fn cmakes_own_compiles_are_probes_wherever_their_sources_are() {
    let shop = Workshop::new();
    let lists = "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 80)\nproject(p CUDA)\n\
        try_compile(WORKS ${CMAKE_BINARY_DIR}/try ${CMAKE_SOURCE_DIR}/broken.cu)\nadd_library(k k.cu)\n";
    shop.write("CMakeLists.txt", lists)
        .write("k.cu", kernel("k", 8))
        .write("broken.cu", "syntax error");
    let run = shop.run("show --format json -- sh -c 'cmake -G Ninja -B build && ninja -C build'");
    assert_eq!(
        run.exits(0).gives(&[]).json()["kernels"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn one_compiles_reports_do_not_cover_for_anothers() {
    let shop = regressed();
    shop.write("broken.cu", "syntax error")
        .write("main.cu", kernel("b", 100) + "int main() {}");
    let probe = format!("cp a.cu try.cu; {NVCC} -cubin try.cu; rm try.*");
    for spare in [&probe, "nvcc -arch=all-major -fatbin a.cu"] {
        build(
            &shop,
            &format!("{spare}; {NVCC} -c broken.cu 2> b.err || true"),
        );
        shop.run("check --partial -- sh build.sh")
            .exits(4)
            .says("broken.cu gave no figures");
    }
    shop.sh("rm b.cu");
    build(&shop, &format!("{probe}; {NVCC} main.cu -o app 2> b.err"));
    assert_eq!(
        shop.run(&format!("{CHECK} --partial -- sh build.sh"))
            .exits(1)
            .findings("occupancy")
            .len(),
        1
    );
}

#[test]
fn a_generated_source_of_a_baseline_kernel_is_no_probe() {
    let shop = regressed();
    shop.write(".gitignore", "b.cu\n")
        .write("b.cu", kernel("b", 8) + "syntax error");
    build(&shop, &format!("{NVCC} -c b.cu 2>&1 | cat"));
    shop.run("update -- sh build.sh")
        .exits(4)
        .says("compiler-error");
}

#[test]
fn a_cubin_that_the_build_assembles_itself_is_measured() {
    let shop = regressed();
    build(
        &shop,
        &format!("{NVCC} -ptx b.cu; ptxas -arch=sm_80 b.ptx -o b.cubin"),
    );
    shop.run(&format!("{CHECK} -- sh build.sh"))
        .exits(1)
        .gives(&["error occupancy b"]);
}
