//! Changes that cost something, though no register count of the user's own kernels shows it.

use super::{BASELINE, CHECK, NVCC, Outlined, POLICY};
use crate::support::ptxas::{built_by, log, record};
use crate::support::workshop::{Workshop, looping};
use crate::support::{Ended, Project, cuda};

fn cub(version: u32, name: char, registers: u32) -> String {
    record(
        &format!("_ZN3cub17CUB_{version}_SM_8001{name}IfEEvT_"),
        "sm_80",
        registers,
    )
}

fn check(old: &str, new: &str, policy: &str, options: &str) -> Ended {
    let project = Project::new();
    project
        .write("old.log", old)
        .write("new.log", new)
        .write(POLICY, policy);
    project.run("update old.log").exits(0);
    project.run(&format!("{CHECK} {options} new.log"))
}

#[test]
fn a_new_library_version_shows_its_losses_and_excuses_no_limit() {
    let (old, new) = (cub(200802, 'k', 32), cub(300001, 'k', 200));
    let lost = [
        "warning library-change cub::k<float>",
        "notice occupancy cub::k<float>",
        "notice toolchain (libraries)",
    ];
    check(&old, &new, "", "")
        .exits(0)
        .gives(&lost)
        .says("registers 32 → 200");
    check(&old, &new, "extends: strict", "").exits(1);
    let limited = check(
        &old,
        &new,
        "kernels: [{match: 'cub::*', block_size: 1024, max_registers: 64}]",
        "",
    )
    .exits(1);
    for rule in ["launch", "budget"] {
        assert_eq!(limited.findings(rule)[0]["level"], "error");
    }
    check(&old, &cub(300001, 'k', 32), "extends: strict", "").exits(0);
}

#[test]
fn only_a_replaced_version_is_a_change_of_library() {
    let (toolkits, vendored) = (
        |registers| cub(300001, 'k', registers),
        |registers| cub(200800, 'j', registers),
    );
    let both = toolkits(32) + &vendored(32);
    check(&both, &vendored(200), "", "--partial")
        .exits(1)
        .gives(&["error occupancy cub::j<float>"]);
    check(&vendored(32), &(toolkits(32) + &vendored(200)), "", "").exits(1);
    let own = |registers| log(&[("_ZN6rocket6thrust6nozzleEPf", registers)]);
    check(&own(32), &(own(200) + &toolkits(32)), "", "").exits(1);
}

#[test]
fn a_lower_launch_bound_is_a_finding() {
    let shop = Workshop::new();
    let run = |bound: &str, line: &str| {
        shop.write(
            "k.cu",
            looping("k", bound, 4).replace("__launch_bounds__()", ""),
        );
        shop.run(&format!("{line} -- {NVCC} -cubin k.cu"))
    };
    for old in ["1024", ""] {
        run(old, "update").exits(0);
        run("256", CHECK)
            .exits(0)
            .gives(&["warning launch-limit k"])
            .says("257 to 1024 no longer launch");
        shop.run("check --policy strict k.cubin").exits(1);
    }
    // A baseline from a log cannot say that the bound is new.
    shop.write(
        BASELINE,
        shop.read(BASELINE)
            .replace("complete: [launch_bound]\n", ""),
    );
    shop.run(&format!("{CHECK} --policy strict k.cubin"))
        .exits(0)
        .gives(&["warning launch-limit k"]);
    shop.write(POLICY, "kernels: [{match: k, block_size: 128}]");
    shop.run(&format!("{CHECK} k.cubin")).exits(0).gives(&[]);
}

#[test]
fn barriers_limit_occupancy_from_sm_90_on() {
    let with = |arch, barriers| {
        record("k", arch, 32).replace("used 0 barriers", &format!("used {barriers} barriers"))
    };
    let policy = "kernels: [{match: k, block_size: 128}]";
    check(&with("sm_90", 1), &with("sm_90", 16), policy, "")
        .exits(1)
        .says("barriers 1 → 16: 64 → 16 warps");
    check(&with("sm_90", 1), &with("sm_90", 4), policy, "")
        .exits(0)
        .gives(&[]);
    check(&with("sm_80", 1), &with("sm_80", 16), policy, "")
        .exits(0)
        .gives(&[]);
    let uncounted = record("k", "sm_90", 32).replace("used 0 barriers, ", "");
    check(&uncounted, &with("sm_90", 16), policy, "")
        .exits(0)
        .gives(&[]);
}

#[test]
fn an_nvcc_kernel_named_like_a_region_keeps_its_name() {
    let nvcc = |kernels: &[(&str, u32)]| built_by("13.0.88", &log(kernels));
    let both = [("gemm_128_gpu", 128), ("gemm_256_gpu", 22)];
    let worse = nvcc(&[("gemm_256_gpu", 128)]);
    check(&nvcc(&both), &worse, "", "--partial")
        .exits(1)
        .gives(&["error occupancy gemm_256_gpu"]);

    // A log with no sign of nvcc has the other spelling. They pair, and a pattern matches both.
    let budget = "kernels: [{match: 'gemm::{region#1}', max_registers: 64}]";
    let respelled = check(&log(&both), &nvcc(&both), budget, "").exits(1);
    respelled.gives(&[
        "error budget gemm_128_gpu",
        "notice renamed gemm_128_gpu",
        "notice renamed gemm_256_gpu",
    ]);
    check(&nvcc(&both), &log(&both), "extends: strict", "")
        .exits(0)
        .gives(&[]);

    let shop = Workshop::new();
    shop.write(
        "k.cu",
        cuda::function("extern \"C\" __global__ void gemm_128_gpu", 8),
    );
    for inputs in [&format!("-- {NVCC} -c k.cu"), "k.o"] {
        assert_eq!(
            shop.run(&format!("show --format json {inputs}"))
                .exits(0)
                .json()["kernels"][0]["name"],
            "gemm_128_gpu"
        );
    }
}

#[test]
fn ptxas_notes_are_read_however_they_are_spelled() {
    let plain = format!(
        "ptxas info    : 0 bytes gmem\n{}",
        record("k", "sm_90a", 32)
    );
    for (remark, note) in [
        (
            "(C7517) warpgroup.wait is injected in around line 30 by compiler in function 'k'",
            "wgmma-wait-injected",
        ),
        (
            "(C7517) wgmma.wait_group is injected in around line 30 in function 'k' in line 12",
            "wgmma-wait-injected",
        ),
        (
            "(C7508) Potential Performance Loss: 'setmaxnreg' ignored; unable to determine register count at entry.",
            "setmaxnreg-ignored",
        ),
    ] {
        // The note does not reach the next compile's kernel.
        let next = plain.replace("'k'", "'j'").replace("for k", "for j");
        let noted = format!("ptxas info    : {remark}\n{plain}{next}");
        check(&(plain.clone() + &next), &noted, "", "")
            .exits(0)
            .gives(&["warning compiler-note k"])
            .says(note);
    }
}

#[test]
fn real_notes_fail_a_strict_check_and_outlast_a_build_that_compiles_nothing() {
    let mut shop = Workshop::new();
    let source = |wait: &str| {
        format!(
            "__global__ void k(float* p, unsigned long long d) {{ float v[4] = {{}};\n\
         asm volatile(\"wgmma.fence.sync.aligned;\");\n\
         asm volatile(\"wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{%0,%1,%2,%3}}, %4, %4, 1, 1, 1, 0, 0;\"\n\
         : \"+f\"(v[0]), \"+f\"(v[1]), \"+f\"(v[2]), \"+f\"(v[3]) : \"l\"(d));\n\
         asm volatile(\"wgmma.commit_group.sync.aligned; {wait}\" : \"+f\"(v[0]));\n*p = v[0]; }}"
        )
    };
    let compile = "-- nvcc -gencode arch=compute_90a,code=sm_90a -c k.cu";
    shop.write("k.cu", source("wgmma.wait_group.sync.aligned 0;"));
    shop.run(&format!("update {compile}")).exits(0);
    shop.write("k.cu", source(""));
    for inputs in [compile, "k.o"] {
        shop.run(&format!("check --policy strict {inputs}"))
            .exits(1)
            .says("wgmma-wait-injected");
    }
    shop.run("update k.o")
        .exits(0)
        .says("notes: [wgmma-wait-injected]");
    shop.forget();
    shop.run("update k.o").exits(0).says("is unchanged");
}

#[test]
fn a_smaller_stack_is_no_gain_while_spills_are_unseen() {
    let project = Project::new();
    let baseline = |figures: &str| {
        format!("version: 1\nkernels:\n  - name: k\n    sm_80: {{registers: 64, {figures}}}\n")
    };
    project
        .write("new.yml", baseline("stack: 96, spills: unknown"))
        .write("none.yml", baseline("spills: unknown"));
    for (old, code, expected) in [
        ("stack: 256", 1, "error unmeasured-spills k"),
        (
            "stack: 256, spills: unknown",
            0,
            "warning unmeasured-spills k",
        ),
    ] {
        project.write(BASELINE, baseline(old));
        project
            .run(&format!("{CHECK} new.yml"))
            .exits(code)
            .gives(&[expected]);
        project
            .run("update --improved-only new.yml")
            .exits(0)
            .says("is unchanged");
        project
            .run(&format!("{CHECK} none.yml"))
            .exits(0)
            .gives(&["notice improved k"]);
    }
}

#[test]
fn a_new_kernel_whose_stack_may_hold_spills_fails() {
    let new = |stack| {
        format!(
            "version: 1\nkernels:\n  - name: k\n    sm_80: {{registers: 64, stack: {stack}, spills: unknown}}\n"
        )
    };
    let old = log(&[("j", 32)]);
    check(&old, &new(96), "", "--partial")
        .exits(1)
        .gives(&["error unmeasured-spills k", "warning new-kernel k"]);
    check(&old, &new(0), "", "--partial")
        .exits(0)
        .gives(&["warning new-kernel k"]);
}
