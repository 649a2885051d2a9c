//! Block sizes, read from the host code of real builds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::outline::Outlined;
use crate::support::workshop::Workshop;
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
fn the_policys_block_size_wins() {
    let shop = Workshop::new();
    write(&shop, 100, "1024");
    shop.write(
        ".regguard/policy.yml",
        "kernels: [{match: k, block_size: 128}]",
    );
    shop.run(&format!("update -- {OBJECT}")).exits(0);
    shop.run(&format!("{CHECK} -- {OBJECT}"))
        .exits(0)
        .gives(&[]);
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
fn a_size_that_the_host_may_not_pick_is_no_launch_error() {
    changed((100, "256"), (100, "(*p > 0 ? 256 : 1024)"), OBJECT, 0).gives(&["warning launch k"]);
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
