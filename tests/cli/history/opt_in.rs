//! The opt-in to more shared memory is stored, so a change that loses it fails even where the launch's bytes are unknown.

use super::base::commit;
use super::{CHECK, NVCC};
use crate::support::BASELINE;
use crate::support::outline::Outlined;
use crate::support::workshop::Workshop;

const KERNEL: &str = "__global__ void k(float* p) { extern __shared__ float s[]; s[threadIdx.x] = *p; __syncthreads(); *p = s[1]; }
#define ASK(bytes) cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)
void hand(void*);
";
const FAILS: &[&str] = &["error opt-in k"];

fn write(shop: &Workshop, host: &str) {
    shop.write(
        "k.cu",
        format!("{KERNEL}void run(float* p, int n) {{ {host} }}\n"),
    );
}

fn project(host: &str) -> Workshop {
    let shop = Workshop::new();
    write(&shop, host);
    shop.write("other.cu", "__global__ void other() {}\n")
        .write(".gitignore", "*.o\n");
    shop.write(
        "Makefile",
        format!("all: k.o other.o\n%.o: %.cu\n\t{NVCC} -c $<\n"),
    );
    shop.run("update -- make").exits(0);
    commit(&shop);
    shop
}

#[track_caller]
fn gives(shop: &Workshop, host: &str, findings: &[&str]) {
    write(shop, host);
    let run = shop
        .run(&format!("{CHECK} -- make"))
        .exits(i32::from(findings == FAILS));
    assert_eq!(run.findings("opt-in").len(), findings.len(), "{run}");
}

#[test]
fn one_that_falls_or_goes_fails_while_the_bytes_are_unknown() {
    let shop = project("ASK(65536); k<<<1, 128, n>>>(p);");
    assert!(shop.read(BASELINE).contains("[128+unknown, opt-in 65536]"));
    gives(&shop, "k<<<1, 128, n>>>(p);", FAILS);
    gives(&shop, "ASK(50000); k<<<1, 128, n>>>(p);", FAILS);
    gives(&shop, "ASK(49152); k<<<1, 128, n>>>(p);", FAILS);
    gives(&shop, "ASK(70000); k<<<1, 128, n>>>(p);", &[]);
    gives(&shop, "ASK(n); k<<<1, 128, n>>>(p);", &[]);
    gives(&shop, "k<<<1, 128, 1024>>>(p);", &[]);
    gives(&shop, "", &[]);
}

#[test]
fn one_that_is_not_seen_to_cover_new_bytes_fails() {
    let shop = project("k<<<1, 1024, 4096>>>(p);");
    gives(&shop, "ASK(n); k<<<1, 1024, 65536>>>(p);", FAILS);
    gives(&shop, "hand((void*)k); k<<<1, 1024, 65536>>>(p);", FAILS);
    let most = "cudaDeviceGetAttribute(&n, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0); ASK(n);";
    gives(&shop, &format!("{most} k<<<1, 1024, 65536>>>(p);"), &[]);
}

#[test]
fn a_baseline_that_stores_none_stays_green() {
    let host = "ASK(n); k<<<1, 1024, 65536>>>(p);";
    let shop = project(host);
    let older = shop.read(BASELINE).replace(", opt-in unknown", "");
    assert_ne!(older, shop.read(BASELINE));
    shop.write(BASELINE, older);
    gives(&shop, host, &[]);
}

#[test]
fn its_loss_is_judged_against_the_parent_and_accepted() {
    for mode in ["", "--changed"] {
        let shop = project("ASK(n); k<<<1, 128, n>>>(p);");
        write(&shop, "k<<<1, 128, n>>>(p);");
        let check = format!("{CHECK} --base HEAD {mode} -- make");
        let run = shop.run(&check).exits(1).gives(FAILS);
        let accept = run.json()["accept"]
            .as_str()
            .unwrap()
            .replacen("regguard ", "", 1);
        shop.run(&accept).exits(0);
        shop.run(&check).exits(0);
        shop.run(&format!("{CHECK} -- make")).exits(0).gives(&[]);
    }
}

#[test]
fn part_of_a_build_shows_the_loss_unless_another_file_made_the_request() {
    let (launch, part) = (
        "k<<<1, 128, n>>>(p);",
        format!("--partial -- {NVCC} -c k.cu"),
    );
    let shop = project(&format!("ASK(n); {launch}"));
    write(&shop, launch);
    shop.run(&format!("{CHECK} {part}")).exits(1).gives(FAILS);

    let other = "__global__ void k(float*); void ask() { cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536); }";
    shop.write("other.cu", shop.read("other.cu") + other);
    shop.run("update -- make").exits(0);
    shop.sh("rm other.o");
    shop.run(&format!("{CHECK} {part}")).exits(0).gives(&[]);
    shop.run(&format!("update {part}")).exits(0);
    assert!(shop.read(BASELINE).contains("opt-in 65536 elsewhere"));
}

#[test]
fn an_edit_to_the_file_that_asks_touches_the_kernel() {
    let direct = |bytes| {
        format!(
            "#include <cuda_runtime.h>\nvoid k(float*); void hand(void*) {{ cudaFuncSetAttribute((void*)k, cudaFuncAttributeMaxDynamicSharedMemorySize, {bytes}); }}"
        )
    };
    let helper = |bytes| {
        direct(bytes)
            .replace("(void*) {", "(void* kernel) {")
            .replace("(void*)k", "kernel")
    };
    for (ask, call, place) in [
        (&direct as &dyn Fn(u32) -> String, "", "elsewhere"),
        (&helper, "hand((void*)k);", "linked"),
    ] {
        let shop = Workshop::new();
        write(&shop, &format!("{call} k<<<1, 128, n>>>(p);"));
        shop.write("ask.cpp", ask(65536) + "int main() {}")
            .write(".gitignore", "*.o\napp\n");
        shop.write("Makefile", format!("app: k.o ask.o\n\t{NVCC} $^ -o $@\nk.o: k.cu\n\t{NVCC} -c $<\nask.o: ask.cpp\n\t{NVCC} -c $<\n"));
        shop.run("update -- make").exits(0);
        assert!(
            shop.read(BASELINE)
                .contains(&format!("opt-in 65536 {place}"))
        );
        commit(&shop);
        shop.run(&format!("{CHECK} --partial k.o"))
            .exits(0)
            .gives(&[]);
        shop.write("ask.cpp", ask(50000) + "int main() {}");
        let run = shop
            .run(&format!("{CHECK} --base HEAD --changed -- make"))
            .exits(1);
        assert_eq!(run.findings("opt-in").len(), 1, "{run}");
    }
}

#[test]
fn each_files_copy_of_a_static_kernel_needs_its_own() {
    let shop = Workshop::new();
    let source = |name, host| format!("static {KERNEL}void {name}(float* p, int n) {{ {host} }}");
    let build = format!("-- {NVCC} -c a.cu b.cu");
    shop.write("a.cu", source("a", "ASK(65536); k<<<1, 128, 65536>>>(p);"));
    for (before, after, findings) in [
        (
            "ASK(65536); k<<<1, 128, 65536>>>(p);",
            "k<<<1, 128, 65536>>>(p);",
            &["error launch k"][..],
        ),
        ("ASK(n); k<<<1, n, n>>>(p);", "k<<<1, n, n>>>(p);", FAILS),
        ("", "k<<<1, 128, n % 64>>>(p);", &[]),
    ] {
        shop.write("b.cu", source("b", before));
        shop.run(&format!("update {build}")).exits(0);
        shop.write("b.cu", source("b", after));
        shop.run(&format!("{CHECK} {build}"))
            .exits(findings.len() as i32)
            .gives(findings);
    }
}

#[test]
fn a_new_files_copy_is_not_held_to_anothers() {
    let shop = Workshop::new();
    let source = |name, host| format!("static {KERNEL}void {name}(float* p, int n) {{ {host} }}");
    shop.write("a.cu", source("a", "ASK(65536); k<<<1, 128, 65536>>>(p);"));
    shop.run(&format!("update -- {NVCC} -c a.cu")).exits(0);
    shop.write("b.cu", source("b", "k<<<1, 128, n % 64>>>(p);"));
    shop.run(&format!("{CHECK} -- {NVCC} -c a.cu b.cu"))
        .exits(0);
}
