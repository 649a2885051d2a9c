//! A finding leads to the user's own code.

use serde_json::json;

use super::{CHECK, NVCC};
use crate::support::POLICY;
use crate::support::cuda::kernel;
use crate::support::workshop::Workshop;

#[test]
fn a_lambda_is_named_and_found_in_place_of_its_launcher() {
    let shop = Workshop::new();
    let build = format!("-- {NVCC} --extended-lambda -c step.cu");
    let source = |values: u32| {
        format!(
            "#include \"each.h\"\nvoid step(float* p) {{\n  each([=] __device__ (int i) {{ p[i] = 0; }});\n  \
             each([=] __device__ (int n) {{ float v[{values}]; for (int i = 0; i < {values}; i++) v[i] = p[i]; \
             while (n--) for (int i = 0; i < {values}; i++) v[i] *= v[(i + 1) % {values}]; \
             for (int i = 0; i < {values}; i++) p[i] = v[i]; }});\n}}\n"
        )
    };
    shop.write(
        "each.h",
        "template <class F> __global__ void run(F f) { f(threadIdx.x); }\n\
         template <class F> void each(F f) { run<<<1, 32>>>(f); }\n",
    )
    .write("step.cu", source(2));
    shop.run(&format!("update {build}")).exits(0);
    shop.write("step.cu", source(60));
    let run = shop
        .run(&format!("{CHECK} --output markdown=report.md {build}"))
        .exits(1);
    assert_eq!(
        run.findings("occupancy")[0]["location"],
        json!({"path": "step.cu", "line": 4})
    );
    let comment = shop.read("report.md");
    assert!(
        comment.contains("**`step::{lambda(int)#2} in run`** in `step.cu:4`"),
        "{comment}"
    );
}

#[test]
fn a_namesake_in_a_file_that_the_build_never_read_is_no_location() {
    let shop = Workshop::new();
    let build = format!("-- {NVCC} -Isrc -c main.cu");
    shop.write("main.cu", "#include <bias.cuh>\n")
        .write("src/bias.cuh", kernel("bias", 8) + &kernel("spare", 8))
        .write("dev/try.cu", kernel("bias", 8) + &kernel("spare", 8));
    shop.run(&format!("update {build}")).exits(0);
    shop.write("src/bias.cuh", kernel("bias", 100));
    let run = shop.run(&format!("{CHECK} {build}")).exits(1);
    assert_eq!(
        run.findings("occupancy")[0]["location"]["path"],
        "src/bias.cuh"
    );
    assert_eq!(run.findings("removed-kernel")[0]["location"], json!(null));
}

#[test]
fn a_policy_selects_by_the_header_that_the_compiler_reads() {
    let shop = Workshop::new();
    let header = |values| kernel("k", values);
    shop.write(
        "k.cu",
        "#ifdef OLD\n#include \"old/k.cuh\"\n#else\n#include \"new/k.cuh\"\n#endif\n",
    );
    shop.write("old/k.cuh", header(8))
        .write("new/k.cuh", header(8));
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    shop.write("new/k.cuh", header(100));
    for (folder, code) in [("old", 1), ("new", 0)] {
        shop.write(
            POLICY,
            format!("kernels: [{{file: {folder}, rules: {{occupancy: off}}}}]"),
        );
        shop.run(&format!("{CHECK} -- {NVCC} -c k.cu")).exits(code);
    }
}
