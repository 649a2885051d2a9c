//! Fixes that cost something, and what is said of them.

use super::*;

const FULL_BLOCKS: &str = "kernels: [{match: k, block_size: 1024}]";

#[test]
fn a_pin_that_restores_a_launch_is_recommended_though_it_spills() {
    let project = Project::new();
    project.write(".regguard/policy.yml", FULL_BLOCKS);
    // Its old occupancy would take a pin to 32, which spills far more.
    let (before, after) = (cuda::kernel("k", 8), cuda::kernel("k", 76));
    regress(&project, NVCC, "k.cu", &before, &after);
    let run = regguard(
        &project,
        "check --fix --format json --output text=report.txt --output markdown=report.md",
        NVCC,
    )
    .exits(1);
    let finding = run.findings("launch").remove(0);
    let fix = recommended(&finding);
    assert_eq!(
        (&fix["status"], &fix["value"]),
        (&"rejected".into(), &64.into())
    );
    assert_says(
        &fix["note"],
        &format!("spills {} bytes", fix["result"]["spill_stores"]),
    );
    let largest = &finding["after"]["max_block_size"];
    assert_eq!(
        finding["advice"],
        format!("With no fix, launch the kernel in blocks of at most {largest} threads.")
    );
    assert_eq!(project.read("k.cu"), after);
    for report in ["report.txt", "report.md"].map(|name| project.read(name)) {
        assert!(
            report.contains("(trade-off)") && report.matches("speed was not measured").count() == 1,
            "{report}"
        );
    }

    apply_patch(&project, &fix);
    assert_predicted(
        &regguard(&project, "show --format json", NVCC).exits(0),
        "k",
        &fix,
    );
    assert!(
        regguard(&project, "check --try-fixes 0 --format json", NVCC)
            .exits(1)
            .findings("launch")
            .is_empty()
    );
}

#[test]
fn a_few_spilled_bytes_are_offered_for_occupancy() {
    let project = Project::new();
    regress(
        &project,
        NVCC,
        "k.cu",
        &cuda::kernel("k", 8),
        &cuda::kernel("k", 30),
    );
    let fix = recommended(&check(&project, NVCC).exits(1).findings("occupancy")[0]);
    assert!(
        fix["status"] == "rejected"
            && (1..=16).contains(&fix["result"]["spill_stores"].as_u64().unwrap()),
        "{fix}"
    );
    apply_patch(&project, &fix);
    assert_predicted(
        &regguard(&project, "show --format json", NVCC).exits(0),
        "k",
        &fix,
    );
}

#[test]
fn a_kernel_with_every_register_of_its_block_spills_to_shared_memory() {
    let (project, build) = (Project::new(), "nvcc -arch=sm_80 -c k.cu");
    let source = |values| {
        cuda::function("__global__ void __launch_bounds__(1024) k", values)
            + "void run() { k<<<1, 1024>>>(0); }\n"
    };
    regress(&project, build, "k.cu", &source(56), &source(66));
    project.write(
        ".regguard/policy.yml",
        "kernels: [{match: k, max_shared: 1024}]",
    );
    assert_says(
        &fix(
            &check(&project, build).exits(1),
            "smem-spilling",
            "rejected",
        )["note"],
        "passes its budget (shared memory",
    );
    project.write(".regguard/policy.yml", "extends: default");
    let run = regguard(&project, "check --fix --format json", build).exits(1);
    assert_eq!(kinds(&run), ["smem-spilling"]);
    let finding = run.findings("spills").remove(0);
    assert_says(
        &finding["advice"],
        "every register that a block of 1024 threads allows",
    );
    assert_mended(&project, build, "k", &recommended(&finding));
    // ptxas refuses the pragma under these flags, so the edit's `#if` must hide it.
    for flag in ["-G", "-rdc=true"] {
        Run::of(
            project
                .program(cuda::bin(cuda::OLD).join("nvcc"))
                .args(["-cubin", flag, "k.cu"]),
        )
        .exits(0);
    }
}

#[test]
fn a_fixed_block_size_gets_maxnreg() {
    let project = Project::new();
    let build = "nvcc -arch=sm_90 -cubin k.cu";
    let source = |values| cuda::function("__global__ void __block_size__((256, 1, 1)) k", values);
    regress(&project, build, "k.cu", &source(8), &source(48));
    let run = check(&project, build).exits(1);
    assert_eq!(kinds(&run), ["maxnreg"]);
    assert_eq!(
        run.json()["findings"][0]["fixes"][0]["result"]["registers"],
        32
    );
}

#[test]
fn a_block_that_never_launched_is_not_called_unknown() {
    let project = Project::new();
    let log = |arch: &str, count: u32| {
        format!(
            "ptxas info : Compiling entry function 'k' for '{arch}'\nptxas info : Used {count} registers\n"
        )
    };
    let diff = |old: String, new: String| {
        project
            .write("old.log", old)
            .write("new.log", new)
            .run("diff old.log new.log")
    };
    diff(log("sm_89", 60), log("sm_89", 60) + &log("sm_120", 74))
        .exits(0)
        .says("74 registers allow at most 768 threads per block, where the same kernel allows 1024 on sm_89");
    project.write(".regguard/policy.yml", FULL_BLOCKS);
    let run = diff(log("sm_80", 120), log("sm_80", 150))
        .exits(1)
        .says("in blocks small enough to launch");
    assert!(!run.stdout.contains("unknown"), "{run}");
    diff(log("sm_80", 65), log("sm_80", 72))
        .exits(0)
        .says("28 warps per SM hold up to 72 registers");
}
