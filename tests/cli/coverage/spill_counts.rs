//! A cubin's spills are those that ptxas prints.

use std::collections::BTreeSet;

use super::{CHECK, NVCC, Outlined};
use crate::support::cuda;
use crate::support::workshop::{Workshop, looping};

/// Calls of every kind: direct, recursive, virtual, and to the math library's slow paths.
const CALLS: &str = "
__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
__device__ __noinline__ double middle(float* p) { double a = p[0], b = p[1]; heavy(p); return a * sin(b) / p[2]; }
struct A { __device__ virtual float f(float* p) { heavy(p); return p[9]; } };
struct B : A { __device__ float f(float* p) { return middle(p) * p[1]; } };
__global__ void direct(float* p) { *p = middle(p); }
__global__ void recursive(int* p) { *p = fib(*p); }
__global__ void make(A** a, int n) { *a = n ? new B : new A; }
__global__ void indirect(A** a, float* p) { *p = (*a)->f(p) * p[3]; }
";

fn rows(shop: &Workshop, input: &str) -> BTreeSet<String> {
    let measurement = shop
        .run(&format!("show --format json {input}"))
        .exits(0)
        .json();
    let rows = ["kernels", "functions"]
        .iter()
        .flat_map(|list| measurement[list].as_array().unwrap());
    let keys = [
        "name",
        "arch",
        "spill_stores",
        "spill_loads",
        "stack",
        "barriers",
    ];
    rows.map(|row| keys.map(|key| row[key].to_string()).join(" "))
        .collect()
}

#[test]
fn binaries_and_logs_agree_on_every_kernel_and_function() {
    let shop = Workshop::new();
    let kernels: String = (20..60)
        .step_by(5)
        .map(|values| looping(&format!("k{values}"), "1024, 2", values))
        .collect();
    shop.write(
        "k.cu",
        cuda::function("__device__ __noinline__ void heavy", 40) + CALLS + &kernels,
    );
    shop.write(
        ".regguard/policy.yml",
        "diagnostics: {unlinked-rdc: notice}",
    );
    let (mut all, mut spilling) = (0, 0);
    for (version, flags) in [
        (cuda::OLD, "-arch=sm_75"),
        (cuda::NEW, "-arch=sm_120"),
        (cuda::NEW, "-arch=sm_90 -rdc=true"),
        (cuda::OLD, "-arch=sm_80 -G"),
    ] {
        let nvcc = cuda::bin(version).join("nvcc");
        shop.sh(&format!(
            "'{}' {flags} -maxrregcount=32 -Xptxas -v -cubin k.cu > k.log 2>&1",
            nvcc.display()
        ));
        let logged = rows(&shop, "k.log");
        assert_eq!(rows(&shop, "k.cubin"), logged, "{flags}");
        all += logged.len();
        spilling += logged.iter().filter(|row| !row.contains("\" 0 0 ")).count();
    }
    assert!(spilling >= 30 && all > spilling, "{spilling} of {all}");
}

#[test]
fn spills_that_grow_as_the_stack_shrinks_fail_with_no_log() {
    let shop = Workshop::new();
    shop.write(
        "k.cu",
        "__global__ void k(float* p, int n) { volatile float v[200]; v[n] = *p; *p = v[n + 1]; }",
    );
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    shop.write("k.cu", looping("k", "1024, 2", 40));
    shop.sh(&format!("{NVCC} -c k.cu"));
    let run = shop.run(&format!("{CHECK} k.o")).exits(1);
    assert!(
        run.findings("spills").len() == 1 && run.findings("improved").is_empty(),
        "{run}"
    );
}

#[test]
fn a_stack_that_holds_no_spills_is_only_a_stack() {
    let shop = Workshop::new();
    for (name, value) in [("old", "*p"), ("new", "cos(*p)")] {
        shop.write(
            "k.cu",
            format!("__global__ void k(double* p) {{ p[1] = {value}; }}"),
        );
        shop.sh(&format!("{NVCC} -cubin k.cu -o {name}.cubin"));
    }
    shop.run("diff --format json old.cubin new.cubin")
        .exits(0)
        .gives(&["warning stack k", "notice registers k"]);
}

#[test]
fn spills_to_shared_memory_are_no_local_spills() {
    let shop = Workshop::new();
    let callee = looping("callee", "", 66).replace(
        "__global__ void __launch_bounds__()",
        "__device__ __noinline__ void",
    );
    shop.write(
        "k.cu",
        callee
            + "__global__ void __launch_bounds__(256, 4) k(float* p, int n) { \
        asm volatile(\".pragma \\\"enable_smem_spilling\\\";\"); callee(p, n); }",
    );
    let nvcc = cuda::bin(cuda::OLD).join("nvcc");
    shop.sh(&format!(
        "'{}' -arch=sm_120 -Xptxas -v -cubin k.cu > k.log 2>&1",
        nvcc.display()
    ));
    assert!(
        shop.read("k.log").contains("frame, -"),
        "{}",
        shop.read("k.log")
    );
    assert_eq!(rows(&shop, "k.log"), rows(&shop, "k.cubin"));
    shop.run("show --format json k.log k.cubin")
        .exits(0)
        .gives(&[]);
}
