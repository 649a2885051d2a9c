//! What a kernel's leaving means.

use super::{CHECK, NVCC};
use crate::support::cuda::kernel;
use crate::support::outline::Outlined;
use crate::support::workshop::Workshop;
use crate::support::{Project, ptxas};

#[test]
fn a_renamed_kernel_is_judged_against_its_old_figures() {
    let shop = Workshop::new();
    let build = format!("-- {NVCC} -c k.cu");
    shop.write("k.cu", kernel("norm_kernel8", 8));
    shop.run(&format!("update {build}")).exits(0);
    shop.write("k.cu", kernel("norm_kernel9", 8));
    shop.run(&format!("{CHECK} {build}"))
        .exits(0)
        .gives(&["notice renamed norm_kernel9"]);
    shop.write("k.cu", kernel("norm_kernel9", 100));
    shop.run(&format!("{CHECK} {build}"))
        .exits(1)
        .gives(&[
            "error occupancy norm_kernel9",
            "notice renamed norm_kernel9",
        ])
        .says("is a guess");
}

#[test]
fn a_partial_update_sees_a_deleted_source_in_a_build_and_in_its_objects() {
    let shop = Workshop::new();
    let baseline = || shop.read(".regguard/baselines/default.yml");
    for input in [format!("-- {NVCC} -c a.cu"), "a.o".to_owned()] {
        shop.write("a.cu", kernel("keep", 8))
            .write("b.cu", kernel("dropped", 20));
        shop.run(&format!("update -- {NVCC} -c a.cu b.cu")).exits(0);
        assert!(baseline().contains("b.cu"));
        shop.sh("rm b.cu b.o");
        shop.run(&format!("update --partial {input}")).exits(0);
        let left = baseline();
        assert!(
            left.contains("keep") && !left.contains("dropped") && !left.contains("b.cu"),
            "{input}: {left}"
        );
    }
}

#[test]
fn a_deleted_kernel_passes_and_one_that_was_left_out_fails() {
    let shop = Workshop::new();
    let check = |files: &str| shop.run(&format!("{CHECK} -- {NVCC} -c {files}"));
    shop.write("a.cu", kernel("keep", 8) + &kernel("spare", 8))
        .write("b.cu", kernel("norm1", 8));
    shop.run(&format!("update -- {NVCC} -c a.cu b.cu")).exits(0);

    // A file that was left out gives no kernel away to a near name.
    shop.write(
        "a.cu",
        kernel("keep", 8) + &kernel("spare", 8) + &kernel("norm2", 8),
    );
    check("a.cu")
        .exits(1)
        .gives(&["error missing-kernel norm1", "warning new-kernel norm2"])
        .says("b.cu");

    shop.write("a.cu", kernel("keep", 8));
    check("a.cu b.cu")
        .exits(0)
        .gives(&["warning removed-kernel spare"]);
    shop.sh("rm b.cu b.o");
    check("a.cu").exits(0).gives(&[
        "warning removed-kernel norm1",
        "warning removed-kernel spare",
    ]);

    // A policy that was written to fail on a deletion still does.
    shop.write(".regguard/policy.yml", "rules: {missing-kernel: error}\n");
    check("a.cu").exits(1);
}

#[test]
fn the_toolkits_empty_kernel_may_leave() {
    let project = Project::new();
    let empty = "_ZN3cub6detail11EmptyKernelIvEEvv";
    project
        .write("old.log", ptxas::log(&[("k", 8), (empty, 4)]))
        .write("new.log", ptxas::log(&[("k", 8)]));
    project
        .run("diff --format json old.log new.log")
        .exits(0)
        .gives(&[]);
}

#[test]
fn a_baseline_with_a_name_that_is_now_spelled_without_its_hash_still_gates() {
    let project = Project::new();
    project
        .write("old.yml", "version: 1\nkernels:\n  - name: drift_0a1b2c3d_cuda_kernel_forward\n    sm_80: {registers: 32}\n")
        .write("new.log", ptxas::log(&[("drift_99887766_cuda_kernel_forward", 96)]));
    let run = project
        .run(&format!("{CHECK} --baseline old.yml new.log"))
        .exits(1);
    assert_eq!(run.findings("occupancy")[0]["before"]["registers"], 32);
}

#[test]
fn a_saved_measurement_serves_as_a_baseline() {
    let project = Project::new();
    project
        .write("old.log", ptxas::log(&[("k", 32)]))
        .write("new.log", ptxas::log(&[("k", 96)]));
    project.run("show --output json=main.json old.log").exits(0);
    project
        .run(&format!("{CHECK} --baseline main.json old.log"))
        .exits(0)
        .gives(&[]);
    project
        .run(&format!("{CHECK} --baseline main.json new.log"))
        .exits(1)
        .gives(&["error occupancy k"]);
}

#[test]
fn a_kernel_in_an_object_that_was_not_rebuilt_is_not_removed() {
    let shop = Workshop::new();
    shop.write("a.cu", kernel("keep", 8) + &kernel("scale", 8));
    shop.run(&format!("update -- {NVCC} -c a.cu")).exits(0);
    shop.write("a.cu", kernel("keep", 8))
        .write("scale.cu", kernel("scale", 100));
    shop.sh(&format!("{NVCC} -c scale.cu"));
    shop.run(&format!("{CHECK} -- {NVCC} -c a.cu"))
        .exits(1)
        .gives(&["error missing-kernel scale"])
        .says("scale.o");
    shop.sh("rm scale.cu");
    shop.run(&format!("{CHECK} -- {NVCC} -c a.cu"))
        .exits(0)
        .gives(&["warning removed-kernel scale"]);
}

#[test]
fn namesakes_that_trade_figures_are_told_apart_by_their_files() {
    let shop = Workshop::new();
    let build = format!("-- {NVCC} -c a.cu b.cu");
    let write = |a: u32, b: u32| {
        for (stem, values) in [("a", a), ("b", b)] {
            let source = format!(
                "static {}void {stem}() {{ init<<<1, 1>>>(0); }}",
                kernel("init", values)
            );
            shop.write(&format!("{stem}.cu"), source);
        }
    };
    write(8, 100);
    shop.run(&format!("update {build}")).exits(0);
    shop.run(&format!("{CHECK} {build}")).exits(0).gives(&[]);
    write(100, 8);
    let run = shop.run(&format!("{CHECK} {build}")).exits(1);
    assert_eq!(run.findings("occupancy")[0]["location"]["path"], "a.cu");
}
