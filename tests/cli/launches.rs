//! Block sizes, read from the host code of real builds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::outline::Outlined;
use crate::support::workshop::{NVCC, Workshop, looping};
use crate::support::{Run, cuda};

const CHECK: &str = "check --format json --try-fixes 0";

/// Each kernel's known block sizes, and whether they are all.
fn sizes(run: &Run) -> BTreeMap<String, (BTreeSet<u64>, bool)> {
    let of_kernel = |kernel: &Value| {
        let threads = kernel["launches"]
            .as_array()
            .unwrap()
            .iter()
            .map(|launch| launch["threads"].as_u64().unwrap());
        (
            kernel["name"].as_str().unwrap().to_owned(),
            (threads.collect(), kernel["launches_complete"] == true),
        )
    };
    run.json()["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(of_kernel)
        .collect()
}

/// The sizes that the fixture launches a kernel with, and whether it has others that only a run would show.
fn truth(name: &str) -> (BTreeSet<u64>, bool) {
    let numbers = name
        .split('_')
        .filter_map(|word| word.parse().ok())
        .filter(|size| *size <= 1024);
    match name {
        "tpl<16>" => ([32].into(), false),
        "tpl<64>" => ([128].into(), false),
        "public_helper_runtime" => ([32].into(), true),
        "table_escapes" => ([992].into(), false),
        "table_and_direct_64_escapes" => ([64, 992].into(), false),
        _ => (numbers.collect(), name.ends_with("runtime")),
    }
}

fn knows_no_wrong_size(flags: &str) {
    let shop = Workshop::new();
    shop.write("launches.cu", include_str!("../fixtures/launches.cu"))
        .write("other.cu", include_str!("../fixtures/launches_other.cu"));
    let run = shop
        .run(&format!(
            "show --format json -- nvcc -arch=sm_80 {flags} -c launches.cu other.cu"
        ))
        .exits(0);
    let found = sizes(&run);
    for (name, (known, is_complete)) in &found {
        let (real, has_others) = truth(name);
        assert!(known.is_subset(&real), "{flags}: {name} {known:?}");
        assert!(
            !is_complete || (*known == real && !has_others),
            "{flags}: {name} {known:?}"
        );
    }
    let complete = found
        .values()
        .filter(|(_, is_complete)| *is_complete)
        .count();
    assert!(
        found.len() == 30 && complete >= 14,
        "{flags}: {complete} of {}",
        found.len()
    );
    assert_eq!(
        found["other_file_64_and_768"],
        ([64, 768].into(), true),
        "{flags}"
    );
}

#[test]
fn no_size_is_wrong_with_gcc() {
    for flags in ["-O0", "-O2 --default-stream per-thread", "-O3"] {
        knows_no_wrong_size(flags);
    }
}

#[test]
#[ignore = "needs clang-19"]
fn no_size_is_wrong_with_clang() {
    for level in [0, 2, 3] {
        knows_no_wrong_size(&format!("-ccbin clang++-19 -O{level}"));
    }
}

/// `k` takes 40 registers with 32 values, 48 with 40, and over 64 with 100.
fn write(shop: &Workshop, values: u32, configuration: &str) {
    let kernel =
        crate::support::workshop::looping("k", "1", values).replace("__launch_bounds__(1) ", "");
    shop.write(
        "k.cu",
        format!("{kernel}void run(float* p) {{\n  k<<<1, {configuration}>>>(p, 1);\n}}\n"),
    );
}

const OBJECT: &str = "nvcc -arch=sm_80 -c k.cu";

fn changed(before: (u32, &str), after: (u32, &str), build: &str, code: i32) -> Run {
    let shop = Workshop::new();
    shop.write("main.cu", "int main() {}");
    write(&shop, before.0, before.1);
    shop.run(&format!("update -- {build}")).exits(0);
    write(&shop, after.0, after.1);
    shop.run(&format!("{CHECK} -- {build}")).exits(code)
}

#[test]
fn a_larger_block_that_cannot_start_fails_at_its_launch_too() {
    for build in [
        OBJECT,
        "nvcc -arch=sm_80 -O2 k.cu main.cu -o app",
        "nvcc -arch=sm_80 -lib k.cu -o libk.a",
        "nvcc -arch=sm_80 -rdc=true k.cu main.cu -o app",
    ] {
        let run = changed((100, "256"), (100, "1024"), build, 1).gives(&["error launch k"]);
        let finding = &run.findings("launch")[0];
        assert_eq!(
            (&finding["location"]["line"], &finding["launch_location"]),
            (&json!(1), &json!({"path": "k.cu", "line": 3}))
        );
    }
    changed((100, "1024"), (100, "1024"), OBJECT, 0).gives(&["warning launch k"]);
}

#[test]
fn a_step_that_the_only_block_size_does_not_lose_passes() {
    changed((32, "1024"), (40, "1024"), OBJECT, 0).gives(&["notice registers k"]);
    changed((32, "128"), (40, "128"), OBJECT, 1)
        .gives(&["error occupancy k"])
        .says("blocks of 128 threads");
    changed((32, "(int)*p"), (40, "(int)*p"), OBJECT, 1).gives(&["error occupancy k"]);
}

#[test]
fn dynamic_shared_memory_needs_an_opt_in_above_48_kib() {
    changed((8, "256, 1024"), (8, "256, 65536"), OBJECT, 1)
        .gives(&["error launch k"])
        .says("cudaFuncSetAttribute");
    let asking =
        "256, (cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536), 65536)";
    changed((8, asking), (8, asking), OBJECT, 0).gives(&[]);
    changed((8, asking), (8, "256, 65536"), OBJECT, 1).gives(&["error launch k"]);
}

#[test]
fn a_launch_in_a_file_that_was_not_rebuilt_still_counts() {
    let shop = Workshop::new();
    write(&shop, 32, "1024");
    shop.write(
        "other.cu",
        "__global__ void k(float*, int);\nvoid other(float* p) { k<<<1, 128>>>(p, 1); }",
    );
    shop.run("update -- nvcc -arch=sm_80 -c k.cu other.cu")
        .exits(0);
    assert!(
        shop.read(".regguard/baselines/default.yml")
            .contains("launches: [128, 1024]")
    );
    write(&shop, 40, "1024");
    for options in ["", "--partial"] {
        shop.run(&format!("{CHECK} {options} -- {OBJECT}"))
            .exits(1)
            .gives(&["error occupancy k"]);
    }
    shop.run(&format!("update --partial -- {OBJECT}")).exits(0);
    assert!(
        shop.read(".regguard/baselines/default.yml")
            .contains("launches: [128, 1024, unknown]")
    );
}

#[test]
fn saved_shards_get_the_gates_verdict_and_a_log_keeps_the_stored_launches() {
    let shop = Workshop::new();
    write(&shop, 32, "1024");
    shop.write("b.cu", cuda::kernel("b", 4));
    shop.run("update -- nvcc -arch=sm_80 -c k.cu b.cu").exits(0);
    write(&shop, 40, "1024");
    shop.run(&format!(
        "show --shard 1/2 --output json=1.json -- {OBJECT}"
    ))
    .exits(0)
    .says("1024 launch");
    shop.run("show --shard 2/2 --output json=2.json -- nvcc -arch=sm_80 -c b.cu")
        .exits(0);
    shop.run(&format!("{CHECK} 1.json 2.json"))
        .exits(0)
        .gives(&["notice registers k"]);

    shop.sh("nvcc -arch=sm_80 -Xptxas -v -c k.cu b.cu 2> build.log");
    shop.run("check build.log")
        .exits(1)
        .says("block_size: THREADS");
    shop.run("update build.log").exits(0);
    assert!(
        shop.read(".regguard/baselines/default.yml")
            .contains("registers: 48, launches: [1024]")
    );
}

#[test]
fn the_policys_block_size_wins_but_hides_no_launch_that_fails() {
    let shop = Workshop::new();
    write(&shop, 100, "1024");
    shop.write(
        ".regguard/policy.yml",
        "kernels: [{match: k, block_size: 128}]",
    );
    shop.run(&format!("update -- {OBJECT}")).exits(0);
    shop.run(&format!("{CHECK} -- {OBJECT}"))
        .exits(0)
        .gives(&["warning launch k"]);
    shop.run("show k.o").exits(0).says("128 policy");
}

#[test]
fn a_launch_that_is_meant_for_another_architecture_is_no_error() {
    let shop = Workshop::new();
    shop.write(
        "k.cu",
        "#include <cub/device/device_select.cuh>
        void select(void* room, size_t& bytes, int* p) { cub::DeviceSelect::Flagged(room, bytes, p, p, p, p, 9); }
        #if __CUDA_ARCH__ >= 900
        #define THREADS 1024
        #else
        #define THREADS 256
        #endif
        __global__ void __launch_bounds__(THREADS) k(int* p) { *p = 1; }
        void small(int* p) { k<<<1, 256>>>(p); }
        void large(int* p) { k<<<1, 1024>>>(p); }",
    );
    let archs = "-gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=sm_90";
    let run = shop
        .run(&format!("{CHECK} -- nvcc -O2 {archs} -c k.cu"))
        .exits(1);
    let shown = |finding: &Value| json!([finding["level"], finding["name"], finding["arch"]]);
    assert_eq!(
        Vec::from_iter(run.findings("launch").iter().map(shown)),
        [json!(["warning", "k", "sm_75"])]
    );
    let shown = shop.run("show --format json k.o").exits(0).json();
    let rows = shown["kernels"].as_array().unwrap().iter();
    let sweeps = Vec::from_iter(rows.filter(|row| row["name"].as_str().unwrap().contains("Sweep")));
    assert_ne!(sweeps[0]["launch_bound"], sweeps[1]["launch_bound"]);
    for row in sweeps {
        assert_eq!(
            (&row["launches"][0]["threads"], &row["launches"][1]),
            (&row["launch_bound"], &Value::Null)
        );
    }
}

#[test]
fn a_size_that_the_host_can_pick_must_launch_unless_it_asks_for_the_kernels_limit() {
    changed((100, "256"), (100, "(*p > 0 ? 256 : 1024)"), OBJECT, 1).gives(&["error launch k"]);
    let fitted = "([] { cudaFuncAttributes a; cudaFuncGetAttributes(&a, k); return a.maxThreadsPerBlock < 1024 ? 256 : 1024; }())";
    changed((32, fitted), (100, fitted), OBJECT, 1).gives(&["error occupancy k"]);
}

#[test]
fn an_opt_in_in_a_prebuilt_library_counts() {
    let shop = Workshop::new();
    write(&shop, 8, "256, 65536");
    shop.write(
        "ask.cu",
        "__global__ void k(float*, int);
        int main() { cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536); }",
    );
    shop.sh("nvcc -arch=sm_80 -lib ask.cu -o libask.a");
    let build = format!("sh -c '{OBJECT} && nvcc -arch=sm_80 k.o libask.a -o app'");
    let run = shop.run(&format!("{CHECK} -- {build}")).exits(1);
    assert!(run.findings("launch").is_empty(), "{run}");

    // A library that is given the kernel's address may ask too.
    let source = shop.read("k.cu") + "void ask(void*); void prepare() { ask((void*)k); }";
    shop.write("k.cu", source);
    let run = shop.run(&format!("{CHECK} -- {OBJECT}")).exits(1);
    assert!(run.findings("launch").is_empty(), "{run}");
}

#[test]
fn a_launch_that_the_baseline_never_saw_in_another_part_of_the_build_stops_an_excuse() {
    let shop = Workshop::new();
    write(&shop, 32, "1024");
    shop.write("b.cu", cuda::kernel("b", 4));
    shop.run("update -- nvcc -arch=sm_80 -c k.cu b.cu").exits(0);
    write(&shop, 40, "1024");
    shop.run(&format!("{CHECK} --partial -- {OBJECT}")).exits(0);

    let launch = "__global__ void k(float*, int); void other(float* p) { k<<<1, 128>>>(p, 1); }";
    shop.write("b.cu", cuda::kernel("b", 4) + launch);
    shop.run(&format!(
        "show --shard 1/2 --output json=1.json -- {OBJECT}"
    ))
    .exits(0);
    shop.run("show --shard 2/2 --output json=2.json -- nvcc -arch=sm_80 -c b.cu")
        .exits(0);
    shop.run(&format!("{CHECK} 1.json 2.json"))
        .exits(1)
        .gives(&["error occupancy k"]);
    shop.run(&format!("{CHECK} --partial -- {OBJECT}"))
        .exits(1)
        .gives(&["error occupancy k"]);
    shop.run("update 1.json 2.json").exits(0);
    let baseline = shop.read(".regguard/baselines/default.yml");
    assert!(baseline.contains("launches: [1024, unknown]"), "{baseline}");
}

#[test]
fn a_saved_measurement_is_located_at_its_launch_and_a_version_1_baseline_only_warns() {
    let shop = Workshop::new();
    write(&shop, 100, "1024");
    let shown = shop
        .run(&format!(
            "show --format json --output json=k.json -- {OBJECT}"
        ))
        .exits(0)
        .json();
    let registers = &shown["kernels"][0]["registers"];
    let check = |registers: &Value, code| {
        let baseline = format!(
            "version: 1\nkernels:\n  - name: \"k\"\n    sm_80: {{registers: {registers}}}\n"
        );
        shop.write(".regguard/baselines/default.yml", baseline);
        shop.run(&format!("{CHECK} k.json")).exits(code)
    };
    check(registers, 0).gives(&["warning launch k"]);
    let run = check(&json!(64), 1).gives(&["error launch k"]);
    assert_eq!(
        run.findings("launch")[0]["launch_location"],
        json!({"path": "k.cu", "line": 3})
    );
}

#[test]
fn a_kernel_that_declares_its_block_is_not_taken_for_one_of_a_single_thread() {
    let shop = Workshop::new();
    shop.write(
        "k.cu",
        "__block_size__((512, 1, 1)) __global__ void declared() {}
        __global__ void single() {}
        void run() { declared<<<8>>>(); single<<<8, 1>>>(); }",
    );
    let found = sizes(
        &shop
            .run("show --format json -- nvcc -arch=sm_90 -c k.cu")
            .exits(0),
    );
    assert_eq!(found["declared"], ([].into(), false));
    assert_eq!(found["single"], ([1].into(), true));
}

/// Kernels of these names, which keep `values` live, and the host code.
fn with_host(shop: &Workshop, names: &[&str], values: u32, host: &str) {
    let kernel = |name: &&str| looping(name, "1", values).replace("__launch_bounds__(1) ", "");
    shop.write("k.cu", String::from_iter(names.iter().map(kernel)) + host);
}

#[test]
fn sizes_are_known_after_a_handler_and_from_the_device_but_not_where_others_set_them() {
    let shop = Workshop::new();
    let host = r#"#include <fstream>
        __attribute__((weak)) int threads() { return 1024; }
        extern __attribute__((weak)) const struct Size { int threads; } wide = {1024};
        template <class T> __attribute__((noinline)) void run(T* p, int threads) { exported<<<1, threads>>>(p, 1); }
        template void run<float>(float*, int);
        void all(float* p) {
          first<<<1, 64>>>(p, 1);
          { std::ofstream log("log"); log << *p << std::endl; }
          second<<<1, 64>>>(p, 1);
        }
        void by_device(float* p) { cudaDeviceProp all; cudaGetDeviceProperties(&all, 0); largest<<<1, all.maxThreadsPerBlock>>>(p, 1); }
        void by_attribute(float* p) { int n; cudaDeviceGetAttribute(&n, cudaDevAttrMaxThreadsPerBlock, 0); half<<<1, n / 2>>>(p, 1); }
        void by_flag(float* p, bool large) { picked<<<1, large ? 1024 : 256>>>(p, 1); }
        void by_others(float* p) { weak<<<1, threads()>>>(p, 1); constant<<<1, wide.threads>>>(p, 1); run(p, 1024); }"#;
    with_host(
        &shop,
        &[
            "first", "second", "largest", "half", "picked", "weak", "constant", "exported",
        ],
        8,
        host,
    );
    let found = sizes(
        &shop
            .run(&format!("show --format json -- {NVCC} -O3 -c k.cu"))
            .exits(0),
    );
    for (name, threads) in [
        ("first", 64),
        ("second", 64),
        ("largest", 1024),
        ("half", 512),
    ] {
        assert_eq!(found[name], ([threads].into(), true), "{name}");
    }
    assert_eq!(found["picked"], ([256, 1024].into(), true));
    for name in ["weak", "constant", "exported"] {
        assert!(!found[name].1, "{name}");
    }
}

#[test]
fn shared_bytes_and_their_opt_in_are_each_kernels_own_at_any_block_size() {
    let (shop, names) = (
        Workshop::new(),
        ["asks", "asks_less", "other", "any", "grows"],
    );
    let host = |bytes: u32| {
        format!(
            "void run(float* p, int n) {{ const auto most = cudaFuncAttributeMaxDynamicSharedMemorySize;
            cudaFuncSetAttribute(asks, most, 65536); auto less = asks_less; cudaFuncSetAttribute(less, most, 50000);
            asks<<<1, 1024, {bytes}>>>(p, 1); asks_less<<<1, 1024, {bytes}>>>(p, 1); other<<<1, 1024, {bytes}>>>(p, 1);
            any<<<1, n, {bytes}>>>(p, 1); grows<<<1, n, {bytes} / 2>>>(p, 1); }}
            void prefer() {{ auto kept = other; cudaFuncSetCacheConfig(kept, cudaFuncCachePreferShared); }}
            void report(int*); void query() {{ int count; auto kept = other; cudaFuncSetCacheConfig(kept, cudaFuncCachePreferL1); report(&count); }}
            void ask(void* kernel) {{ cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536); }}"
        )
    };
    with_host(&shop, &names, 8, &host(4096));
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    with_host(&shop, &names, 8, &host(65536));
    let run = shop.run(&format!("{CHECK} -- {NVCC} -c k.cu")).exits(1);
    run.gives(&[
        "error launch any",
        "error launch asks_less",
        "error launch other",
        "error occupancy grows",
    ])
    .says("if they have 256 threads");
}

#[test]
fn an_opt_in_counts_for_its_own_kernel_and_bytes_through_helpers_tables_and_files() {
    let (shop, names) = (
        Workshop::new(),
        [
            "captured", "far", "far_less", "helped", "listed", "none", "sized",
        ],
    );
    let host = format!(
        "#include <mutex>
        #define ASK(kernel, bytes) cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)
        typedef void (*Kernel)(float*, int); Kernel table[] = {{listed}};
        template <class K> void ask(K kernel) {{ ASK(kernel, 90000); }}
        static void ask_for(int bytes) {{ ASK(sized, bytes); }}
        void run(float* p) {{ ask(helped); ask_for(50000); {} }}
        void once() {{ static std::once_flag flag; auto kept = captured; std::call_once(flag, [=] {{ ASK(kept, BY_POINTER); }}); }}
        void all(int n) {{ for (int i = 0; i < n; i++) ASK(table[i], BY_POINTER); }}",
        names.map(|name| format!("{name}<<<1, 1024, BYTES>>>(p, 1);")).concat());
    with_host(&shop, &names, 8, &format!("\n{host}"));
    shop.write(
        "far.cu",
        "__global__ void far(float*, int), far_less(float*, int);
        void ask_far() { auto most = cudaFuncAttributeMaxDynamicSharedMemorySize;
        cudaFuncSetAttribute(far, most, 65536); cudaFuncSetAttribute(far_less, most, 50000); }",
    );
    let build = |bytes: u32, by_pointer: u32| {
        shop.write(
            "sizes.h",
            format!("#define BYTES {bytes}\n#define BY_POINTER {by_pointer}\n"),
        );
        format!("-- {NVCC} -include sizes.h -c k.cu far.cu")
    };
    shop.run(&format!("update {}", build(4096, 65536))).exits(0);
    // What is asked through a pointer may be for another kernel.
    for (by_pointer, refused, doubted) in [
        (
            65536,
            &["far_less", "none", "sized"][..],
            &["captured", "listed"][..],
        ),
        (
            50000,
            &["captured", "far_less", "listed", "none", "sized"],
            &[],
        ),
    ] {
        let run = shop
            .run(&format!("{CHECK} {}", build(65536, by_pointer)))
            .exits(1);
        let names = |rule| {
            Vec::from_iter(
                run.findings(rule)
                    .into_iter()
                    .map(|one| one["name"].clone()),
            )
        };
        assert_eq!(names("launch"), refused);
        assert_eq!(names("opt-in"), doubted);
    }
}

#[test]
fn shared_memory_for_a_larger_gpu_only_warns() {
    let launch = |bytes: u32| {
        format!(
            "1024, [] {{ cudaDeviceProp all; cudaGetDeviceProperties(&all, 0); cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, all.sharedMemPerBlockOptin); return all.major >= 9 ? {bytes} : 65536; }}()"
        )
    };
    changed((8, &launch(100_000)), (8, &launch(200_000)), OBJECT, 0).gives(&["warning launch k"]);
}

#[test]
fn only_a_question_about_shared_memory_excuses_a_launch_wherever_the_answer_is_kept() {
    let shop = Workshop::new();
    let cases = [
        ("a_global", "global", "n > global.multiProcessorCount"),
        ("a_member", "heap->all", "n > heap->all.multiProcessorCount"),
        ("b_global", "global", "global.major > 8"),
        ("b_handed", "local", "is_large(local)"),
        ("b_member", "heap->all", "heap->all.major > 8"),
    ];
    let host = |bytes: u32| {
        let functions = cases.map(|(kernel, place, test)| format!(
            "void run_{kernel}(float* p, int n) {{ cudaDeviceProp local; cudaGetDeviceProperties(&{place}, 0);
            cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {bytes});
            if ({test}) {kernel}<<<1, 128, {bytes}>>>(p, 1); else {kernel}<<<1, 128>>>(p, 1); }}"));
        format!("cudaDeviceProp global; struct {{ long other; cudaDeviceProp all; }} static* heap; bool is_large(const cudaDeviceProp&);
            void set(void* to) {{ heap = (decltype(heap))to; }} {}", functions.join("\n"))
    };
    for level in ["-O0", "-O2"] {
        with_host(&shop, &cases.map(|case| case.0), 8, &host(160_000));
        shop.run(&format!("update -- {NVCC} {level} -c k.cu"))
            .exits(0);
        with_host(&shop, &cases.map(|case| case.0), 8, &host(200_000));
        shop.run(&format!("{CHECK} -- {NVCC} {level} -c k.cu"))
            .exits(1)
            .gives(&[
                "error launch a_global",
                "error launch a_member",
                "warning launch b_global",
                "warning launch b_handed",
                "warning launch b_member",
            ]);
    }
}

#[test]
fn two_budgets_that_become_the_larger_one_warn() {
    let source = |second: u32| {
        let set = |verb: &str, count: u32| {
            format!("asm volatile(\"setmaxnreg.{verb}.sync.aligned.u32 {count};\");")
        };
        let (low, high) = (set("dec", 40), set("inc", 240));
        let last = if second == 240 {
            high.clone()
        } else {
            format!(
                "if (p[1] > 0) {{ {high} p[2] = 1; }} else {{ {} p[3] = 1; }}",
                set("inc", second)
            )
        };
        format!(
            "__global__ void __launch_bounds__(384, 1) k(float* p, int n) {{ if (threadIdx.x < n) {{ {low} p[0] = 1; }} else {{ {last} }} }}"
        )
    };
    let (shop, build) = (
        Workshop::new(),
        "nvcc -gencode arch=compute_90a,code=sm_90a -c k.cu",
    );
    shop.write("k.cu", source(208));
    shop.run(&format!("update -- {build}")).exits(0);
    shop.write("k.cu", source(240));
    shop.run(&format!("{CHECK} -- {build}"))
        .exits(0)
        .gives(&["warning launch k"]);
}

#[test]
fn a_new_block_size_is_a_notice_and_excuses_no_rise() {
    changed((32, "1024"), (32, "128"), OBJECT, 0)
        .gives(&["notice occupancy k"])
        .says("from 1024 to 128 threads: 32 → 48 warps");
    changed((32, "1024"), (40, "128"), OBJECT, 1).gives(&["error occupancy k"]);
}

#[test]
fn host_code_outside_the_folder_or_a_loose_cubin_stops_an_excuse() {
    let (shop, outside) = (Workshop::new(), tempfile::tempdir().unwrap());
    write(&shop, 32, "1024");
    let launch = "struct dim3 { unsigned x, y, z; }; void k(float*, int);
        extern \"C\" int cudaLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
        void small(void** all) { cudaLaunchKernel((void*)k, {1, 1, 1}, {128, 1, 1}, all, 0, 0); }";
    let object = outside.path().join("small.os").display().to_string();
    shop.write("small.cpp", launch);
    for (rest, threads, are_all) in [
        (
            format!("g++ -O2 -c small.cpp -o {object}"),
            vec![128, 1024],
            true,
        ),
        (
            format!("g++ -O2 -c small.cpp -o {object} && rm {object}"),
            vec![1024],
            false,
        ),
        (format!("{NVCC} -cubin k.cu"), vec![1024], false),
    ] {
        let run = shop
            .run(&format!(
                "show --format json -- sh -c '{NVCC} -c k.cu && {rest}'"
            ))
            .exits(0);
        assert_eq!(
            sizes(&run)["k"],
            (threads.into_iter().collect(), are_all),
            "{rest}"
        );
    }
}

#[test]
fn a_cooperative_launch_that_loses_blocks_may_stop_and_a_debug_kernel_must_launch() {
    let (shop, host) = (
        Workshop::new(),
        "void run(void** all) { cudaLaunchCooperativeKernel((void*)k, 264, 512, all); }",
    );
    with_host(&shop, &["k"], 32, host);
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    with_host(&shop, &["k"], 70, host);
    shop.run(&format!("check -- {NVCC} -c k.cu"))
        .exits(1)
        .says("so it may stop launching")
        .says("When limited to 64");
    shop.write(
        "k.cu",
        "__global__ void __launch_bounds__(256) k(float*, int) {}\n".to_owned() + host,
    );
    shop.run(&format!("{CHECK} -- {NVCC} -G -c k.cu"))
        .exits(4)
        .says("debug-mismatch")
        .says("above the kernel's launch bound");
}

#[test]
fn cuda_fortrans_source_gives_a_size_that_can_fail_and_never_excuses() {
    let shop = Workshop::new();
    let source = "module m\ninteger, parameter :: threads = 1024\ncontains\nattributes(global) subroutine step(a)\nend subroutine\n\
        subroutine run(a)\ncall step<<<80, threads>>>(a)\nend subroutine\nend module\n";
    let log = |registers: u32| {
        format!(
            "ptxas info    : Compiling entry function '__m_NMOD_step' for 'sm_70'\nptxas info    : Function properties for __m_NMOD_step\n    \
        0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\nptxas info    : Used {registers} registers\n"
        )
    };
    shop.write("m.cuf", source)
        .write("old.log", log(56))
        .write("new.log", log(72))
        .write("free.log", log(64));
    shop.run("update old.log").exits(0);
    shop.run(&format!("{CHECK} new.log"))
        .exits(1)
        .says("a block of 1024 threads no longer launches");
    shop.run(&format!("{CHECK} free.log"))
        .exits(1)
        .gives(&["error occupancy m::step"]);
}

/// These kernels can hang: never run them.
#[test]
fn warpgroups_that_ask_for_more_than_their_block_has_fail() {
    let kernel = |name: &str, bounds: &str, is_producer: &str, [low, high]: [u32; 2]| {
        format!(
            "__global__ void __launch_bounds__({bounds}) {name}(float* p, int n) {{ if ({is_producer}) {{ asm volatile(\"setmaxnreg.dec.sync.aligned.u32 {low};\"); p[0] = 1; }}
            else {{ asm volatile(\"setmaxnreg.inc.sync.aligned.u32 {high};\"); p[threadIdx.x] = 2; }} }}\n"
        )
    };
    let (shop, group) = (
        Workshop::new(),
        "__shfl_sync(~0u, int(threadIdx.x) / 128, 0) == 0",
    );
    let source = |high: u32, blocks: u32| {
        [
            kernel("fits", "384, 1", group, [24, 240]),
            kernel("split", "384, 1", group, [40, high]),
            // Its last decrease only gives back what it took.
            kernel("restores", "384, 1", group, [40, high]).replace(
                "= 2;",
                "= 2; asm volatile(\"setmaxnreg.dec.sync.aligned.u32 168;\");",
            ),
            kernel("all_fall", "384, 1", group, [high - 192, 232])
                .replace(".dec.", ".inc.")
                .replace(
                    "int n) {",
                    "int n) { asm volatile(\"setmaxnreg.dec.sync.aligned.u32 24;\");",
                ),
            kernel("unread", "384, 1", "threadIdx.x < n", [40, high]),
            kernel(
                "any_split",
                &format!("256, {blocks}"),
                "threadIdx.x < n",
                [24, 240],
            ),
        ]
        .concat()
    };
    let build = "nvcc -std=c++17 -gencode arch=compute_90a,code=sm_90a -gencode arch=compute_100a,code=sm_100a -gencode arch=compute_120a,code=sm_120a -c k.cu";
    shop.write("k.cu", source(232, 1));
    shop.run(&format!("update -- {build}")).exits(0);
    shop.run(&format!("{CHECK} -- {build}")).exits(0).gives(&[]);
    shop.write("k.cu", source(240, 2));
    let run = shop.run(&format!("{CHECK} -- {build}")).exits(1);
    run.gives(
        &[
            "error launch any_split",
            "error launch all_fall",
            "error launch restores",
            "error launch split",
            "warning launch unread",
        ]
        .map(|one| [one; 3])
        .concat(),
    );
}
