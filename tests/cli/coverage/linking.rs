//! Relocatable code is judged by its linked figures, or not at all.

use super::{BASELINE, CHECK, NVCC, Outlined, POLICY};
use crate::support::cuda::{function, kernel, registers};
use crate::support::workshop::Workshop;
use crate::support::{Run, cache_dir, cuda};

const CALLER: &str =
    "__device__ void callee(volatile float*);\n__global__ void k(float* p) { callee(p); }\n";

fn callee(values: u32) -> String {
    function("__device__ void callee", values)
}

/// With a baseline from a real link, and no objects.
fn linked() -> Workshop {
    let shop = Workshop::new();
    shop.write("k.cu", CALLER).write("callee.cu", callee(40));
    shop.run(&format!(
        "update -- sh -c '{NVCC} -dc k.cu callee.cu && {NVCC} -dlink k.o callee.o -o link.o'"
    ))
    .exits(0);
    shop
}

#[test]
fn objects_that_the_build_never_links_are_linked_in_scratch() {
    let shop = linked();
    shop.sh("ar rc lib.a k.o callee.o; rm *.o");
    shop.run(&format!("{CHECK} lib.a")).exits(0).gives(&[]);
    shop.write("callee.cu", callee(120));
    let compile = format!("-- {NVCC} -dc k.cu callee.cu");
    shop.run(&format!("{CHECK} {compile}"))
        .exits(1)
        .gives(&["error occupancy k"]);
    shop.run("update --improved-only k.o callee.o")
        .exits(0)
        .says("is unchanged");
}

#[test]
fn programs_that_define_one_function_twice_are_linked_apart() {
    let shop = Workshop::new();
    for (program, values) in [("light", 8), ("heavy", 100)] {
        shop.write(
            &format!("{program}/k.cu"),
            CALLER.replace(" k(", &format!(" {program}(")),
        );
        shop.write(&format!("{program}/callee.cu"), callee(values));
        shop.sh(&format!("cd {program}; {NVCC} -dc k.cu callee.cu"));
    }
    let counts = registers(&shop.run("show --format json .").exits(0));
    assert!(
        counts["light sm_80"] < 48 && counts["heavy sm_80"] > 100,
        "{counts:?}"
    );
}

#[test]
fn a_lower_bound_is_a_gap_and_is_never_compared_with_a_final_count() {
    let shop = linked();
    let baseline = shop.read(BASELINE);
    shop.run(&format!("{CHECK} k.o"))
        .exits(4)
        .gives(&["error unlinked-rdc"])
        .says("k.o")
        .says("Undefined reference");
    shop.run("update k.o").exits(4);

    shop.write(POLICY, "diagnostics: {unlinked-rdc: notice}");
    shop.run(&format!("{CHECK} k.o"))
        .exits(0)
        .gives(&["notice unlinked-rdc", "warning new-kernel k"]);
    for part in ["--improved-only", "--partial"] {
        shop.run(&format!("update {part} k.o")).exits(0);
        assert_eq!(shop.read(BASELINE), baseline);
    }
    shop.run("update --prune k.o")
        .exits(0)
        .says("→ {registers: 24, unlinked: true");
    shop.run(&format!("{CHECK} k.o"))
        .exits(0)
        .gives(&["notice unlinked-rdc"]);
    shop.run(&format!("{CHECK} link.o"))
        .exits(0)
        .gives(&["warning new-kernel k"]);

    // Version 1 held lower bounds with no mark.
    shop.write(
        BASELINE,
        "version: 1\nkernels:\n  - name: k\n    sm_80: {registers: 24}\n",
    );
    shop.run(&format!("{CHECK} --policy strict k.o callee.o"))
        .exits(0)
        .gives(&["warning new-kernel k"]);
}

#[test]
fn a_kernel_that_calls_nothing_needs_no_linker() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8));
    shop.sh(&format!("{NVCC} -dc k.cu"));
    let without_nvlink = Run::of(
        shop.command(&["show", "--format", "json", "k.o"])
            .env("PATH", ""),
    );
    without_nvlink.exits(0).gives(&[]);
}

#[test]
fn a_link_older_than_one_of_its_objects_is_made_again() {
    let shop = linked();
    shop.write(
        "main.cu",
        format!(
            "{}int main() {{ app<<<1, 1>>>(0); }}",
            CALLER.replace(" k(", " app(")
        ),
    );
    shop.run(&format!(
        "update . -- sh -c '{NVCC} -dc main.cu && {NVCC} main.o callee.o -o app'"
    ))
    .exits(0);
    shop.write("callee.cu", callee(120));
    let expected = [
        "notice stale-object",
        "error occupancy app",
        "error occupancy k",
    ];
    shop.run(&format!("{CHECK} . -- {NVCC} -dc callee.cu"))
        .exits(1)
        .gives(&expected);
    shop.run(&format!("{CHECK} .")).exits(1).gives(&expected);
    // With no folder, nothing shows the callers.
    shop.write("callee.cu", callee(120) + &kernel("init", 8));
    shop.run(&format!("{CHECK} --partial -- {NVCC} -dc callee.cu"))
        .exits(4)
        .says("none of the kernels that call it");
}

#[test]
fn a_kernel_compiled_with_and_without_rdc_is_two_rows() {
    let (shop, elsewhere) = (Workshop::new(), Workshop::new());
    let source = |values| {
        format!(
            "#ifdef __CUDACC_RDC__\n{CALLER}#else\n{}#endif\n",
            kernel("k", values)
                .replace("volatile float* p) {", "float* q) { volatile float* p = q;")
        )
    };
    shop.write("k.cu", source(8))
        .write("callee.cu", callee(100));
    shop.write("build.sh", format!(
        "O='{}'; {NVCC} -c k.cu -o $O/whole.o; {NVCC} -dc k.cu callee.cu -odir $O; {NVCC} -dlink $O/k.o $O/callee.o -o $O/link.o",
        elsewhere.root().display()));
    shop.run("update -- sh build.sh")
        .exits(0)
        .says("k sm_80: [{registers");
    shop.write("k.cu", source(60));
    shop.run(&format!("{CHECK} -- sh build.sh"))
        .exits(1)
        .gives(&["error occupancy k"]);
}

#[test]
fn link_time_code_has_no_figures_until_it_is_linked() {
    let shop = Workshop::new();
    shop.write("a.cu", kernel("a", 8))
        .write("b.cu", kernel("b", 8) + "int main() { b<<<1, 1>>>(0); }");
    let compile = format!("{NVCC} -c a.cu && {NVCC} -dc -dlto b.cu");
    // Another object's link says nothing of it.
    shop.run(&format!("show --format json -- sh -c '{compile} && {NVCC} -dc a.cu -o rdc.o && {NVCC} -dlink rdc.o -o link.o && rm rdc.o'"))
        .exits(4)
        .gives(&["error unlinked-rdc"])
        .says("b.o");
    shop.sh(&format!("rm link.o; {NVCC} -dlto b.o -o app"));
    assert_eq!(
        registers(&shop.run("show --format json .").exits(0).gives(&[])).len(),
        2
    );
}

#[test]
fn an_object_with_both_machine_code_and_link_time_code_is_one_row() {
    let shop = linked();
    shop.write("k.cu", format!("{CALLER}int main() {{ k<<<1, 1>>>(0); }}"));
    let build = format!(
        "nvcc -dc -gencode arch=compute_80,code=[sm_80,lto_80] k.cu callee.cu && {NVCC} -dlto k.o callee.o -o app"
    );
    shop.sh("rm link.o");
    for inputs in [&format!("-- sh -c '{build}'"), "."] {
        let run = shop
            .run(&format!("show --format json {inputs}"))
            .exits(0)
            .gives(&[]);
        assert_eq!(run.json()["kernels"].as_array().unwrap().len(), 1, "{run}");
    }
}

#[test]
fn a_build_that_compiles_nothing_still_finds_its_linker() {
    let shop = linked();
    shop.sh("rm link.o");
    let check = |cache: &std::path::Path, line: &str| {
        let mut command = shop.command(&Vec::from_iter(line.split(' ')));
        Run::of(
            command
                .env("REGGUARD_CACHE_DIR", cache)
                .env("PATH", "/usr/bin:/bin"),
        )
    };
    let (cache, nvcc) = (shop.path(".cache"), cuda::bin(cuda::NEW).join("nvcc"));
    check(&cache, "check .")
        .exits(4)
        .says("nvlink was not found");
    check(
        &cache,
        &format!("check . -- {} -arch=sm_80 -dc k.cu", nvcc.display()),
    )
    .exits(0);
    check(&cache, "check .").exits(0);
    check(
        &cache_dir(),
        &format!("check --cuda {} . -- true", cuda::NEW),
    )
    .exits(0);
}

#[test]
fn one_program_is_the_same_rows_however_it_is_measured() {
    let shop = Workshop::new();
    let source = "__device__ void callee(volatile float*);\n__global__ void child(float* p) { callee(p); }\n\
        __global__ void parent(float* p) { child<<<1, 1>>>(p); }\nint main() { parent<<<1, 1>>>(0); }";
    shop.write("k.cu", source)
        .write("callee.cu", callee(40))
        .write("mock.cu", callee(4));
    // The device runtime is linked in, the link is for a later architecture, and a namesake follows.
    shop.write(
        "build.sh",
        format!(
            "{NVCC} -dc k.cu callee.cu; nvcc -arch=sm_86 k.o callee.o -o app; {NVCC} -dc mock.cu"
        ),
    );
    shop.run("update -- sh build.sh").exits(0);
    let baseline = shop.read(BASELINE);
    assert!(
        baseline.matches("sm_86: {registers").count() == 2
            && baseline.matches(": {registers").count() == 2,
        "{baseline}"
    );
    for inputs in [".", ". -- true"] {
        shop.run(&format!("{CHECK} --policy strict {inputs}"))
            .exits(0)
            .gives(&[]);
    }
}
