//! AMD's GPUs, with the real clang and no ROCm.

mod builds;
mod fixes;

use serde_json::{Value, json};

use crate::support::outline::Outlined;
use crate::support::{Project, Run};

const HIP: &str = "clang++-19 -O3 -Werror -x hip -nogpuinc -nogpulib";
const TARGETS: [&str; 3] = ["gfx90a", "gfx942", "gfx1100"];

fn sources() -> Project {
    Project::copy_of("tests/fixtures/amd")
}

/// A project with a baseline, and the command that compiles this file for these targets.
fn gated(file: &str, targets: &str) -> (Project, String) {
    let (project, build) = (
        sources(),
        format!("{HIP} --offload-arch={targets} -c {file}"),
    );
    project.run(&format!("update -- {build}")).exits(0);
    (project, build)
}

fn check(project: &Project, build: &str, code: i32) -> Run {
    project
        .run(&format!("check --format json --try-fixes 0 -- {build}"))
        .exits(code)
}

fn kernels(run: &Run) -> Vec<Value> {
    run.json()["kernels"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn launches_are_read_from_the_host_code() {
    let host = "extern \"C\" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void* = 0);
        void run(float* p, unsigned n) { series<<<dim3{1, 1, 1}, dim3{64, 2, 1}>>>(p, p, 1); caller<<<dim3{1, 1, 1}, dim3{n, 1, 1}>>>(p, p, 1); }
        void api(void** all) { hipLaunchKernel((void*)reverse, {1, 1, 1}, {256, 1, 1}, all, 512, 0); }";
    let project = sources();
    project.write("series.hip", project.read("series.hip") + host);
    let other = "#include \"hip.h\"\nextern \"C\" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void* = 0);
        __global__ void reverse(float*); void other(float* p) { reverse<<<dim3{1, 1, 1}, dim3{32, 1, 1}>>>(p); }";
    project.write("other.hip", other);
    project
        .run(&format!(
            "show -- {HIP} --offload-arch=gfx90a -c series.hip other.hip"
        ))
        .exits(0)
        .says("32,256 launch");
    std::fs::remove_file(project.path("other.o")).unwrap();
    for flags in ["-O0", "-O3", "-O3 -fPIC", "-O3 -fno-pic"] {
        let run = project
            .run(&format!(
                "show --format json -- {HIP} {flags} --offload-arch=gfx90a -c series.hip"
            ))
            .exits(0);
        let shown = |row: Value| {
            json!([
                row["name"],
                row["launches"][0]["threads"],
                row["launches_complete"]
            ])
        };
        assert_eq!(
            Vec::from_iter(kernels(&run).into_iter().map(shown)),
            [
                json!(["caller", null, false]),
                json!(["reverse", 256, true]),
                json!(["series", 128, true])
            ],
            "{flags}"
        );
    }
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_lost_step_a_spill_and_a_callees_spill_fail() {
    for target in TARGETS {
        let (project, build) = gated("series.hip", target);
        check(&project, &build, 0).gives(&[]);
        check(&project, &format!("{build} -DTERMS=40"), 0).gives(&["notice registers series"]);
        let waves = if target == "gfx1100" {
            "16 → 12"
        } else {
            "8 → 4"
        };
        check(&project, &format!("{build} -DTERMS=100"), 1)
            .gives(&["error occupancy series"])
            .says("VGPRs 10 → 102")
            .says(&format!("{waves} waves per SIMD"));

        let run = check(&project, &format!("{build} -DTERMS=220"), 1)
            .gives(&["error spills series", "error occupancy series"])
            .says("spilled VGPRs 0 → ");
        assert_eq!(
            run.findings("spills")[0]["location"],
            json!({"path": "series.hip", "line": 25})
        );

        let run = check(&project, &format!("{build} -DCALLEE_TERMS=220"), 1)
            .gives(&["error spills caller", "error occupancy caller"])
            .says("a function that it calls spills");
        assert_eq!(run.findings("spills")[0]["after"]["spilled_registers"], 0);
    }
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn lds_costs_occupancy_at_a_likely_block_size_or_the_policys() {
    let (project, build) = gated("series.hip", "gfx90a");
    let larger = format!("{build} -DTILE=4096");
    check(&project, &larger, 1).says("if they have 256 threads");
    project.write(
        ".regguard/policy.yml",
        "kernels:\n  - {match: reverse, block_size: 256}\n",
    );
    check(&project, &larger, 1)
        .says("LDS 4096 → 16384 bytes: 8 → 4 waves per SIMD (8 → 4 workgroups of 256 threads)");
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn spilled_registers_count_against_a_budget_in_bytes() {
    let (project, build) = gated("series.hip -DTERMS=220", "gfx90a");
    for (limit, code) in [(400, 0), (399, 1)] {
        let policy = format!("kernels:\n  - {{match: series, max_spill_bytes: {limit}}}\n");
        project.write(".regguard/policy.yml", policy);
        check(&project, &build, code);
    }
    check(&project, &build, 1)
        .says("spilled VGPRs 100 (400 bytes), above the policy's max_spill_bytes of 399");
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn figures_and_occupancy_equal_the_compilers_remarks() {
    let project = sources();
    for (target, flags) in [
        ("gfx906", ""),
        ("gfx90a", ""),
        ("gfx1100", ""),
        ("gfx1100", "-mwavefrontsize64 -mcumode"),
    ] {
        for terms in [8, 100, 220] {
            let build =
                format!("{HIP} --offload-arch={target} {flags} -DTERMS={terms} -c series.hip");
            let run = project
                .run(&format!(
                    "show --format json -- {build} -Rpass-analysis=kernel-resource-usage"
                ))
                .exits(0);
            let (_, remarks) = run.stderr.split_once("Function Name: _Z6series").unwrap();
            let remark = |label: &str| {
                let (_, rest) = remarks.split_once(&format!("  {label}: ")).unwrap();
                rest.split(' ').next().unwrap().parse::<u64>().unwrap()
            };
            let row = kernels(&run)
                .into_iter()
                .find(|row| row["name"] == "series")
                .unwrap();
            for (key, label) in [
                ("registers", "VGPRs"),
                ("scalar_registers", "SGPRs"),
                ("spilled_registers", "VGPRs Spill"),
                ("stack", "ScratchSize [bytes/lane]"),
            ] {
                assert_eq!(row[key], remark(label), "{key} of {build}");
            }
            let query = format!(
                "occupancy --format json --arch {} --registers {} --scalar-registers {} --block-size 1024",
                row["arch"], row["registers"], row["scalar_registers"]
            );
            assert_eq!(
                project.run(&query).exits(0).json()["waves_per_simd"],
                remark("Occupancy [waves/SIMD]"),
                "{build}"
            );
        }
    }
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn modes_are_targets_of_their_own() {
    let (project, build) = gated(
        "gather.hip -mwavefrontsize64",
        "gfx90a:xnack+,gfx90a:xnack-,gfx942,gfx1100",
    );
    let run = project
        .run("show --format json .regguard/baselines/default.yml")
        .exits(0);
    let targets = Vec::from_iter(kernels(&run).into_iter().map(|row| row["arch"].clone()));
    assert_eq!(
        targets,
        ["gfx1100:wave64", "gfx90a:xnack+", "gfx90a:xnack-", "gfx942"]
    );
    check(&project, &build, 0).gives(&[]);
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn on_an_unknown_processor_any_rise_fails() {
    let (project, build) = gated("series.hip", "gfx803");
    check(&project, &format!("{build} -DTERMS=9"), 1)
        .gives(&["warning unknown-arch", "error occupancy series"]);
}

#[test]
fn the_calculator_speaks_of_waves() {
    let project = Project::new();
    project
        .run("occupancy --arch gfx90a --registers 300")
        .exits(0)
        .says("300 VGPRs: 1 of 8 waves per SIMD");
    let answer = project
        .run("occupancy --format json --arch gfx906 --registers 24 --scalar-registers 90")
        .exits(0)
        .json();
    assert_eq!(
        [&answer["waves_per_simd"], &answer["max_waves_per_simd"]],
        [7, 10]
    );
    project
        .run("occupancy --arch gfx1100 --registers 300")
        .exits(2)
        .says("at most 256");
    project
        .run("occupancy --arch gfx1400 --registers 8")
        .exits(2)
        .says("gfx90a");
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn an_upper_limit_on_waves_costs_occupancy_and_then_growth_is_free() {
    for target in TARGETS {
        let (project, build) = gated("series.hip", target);
        project.edit(
            "series.hip",
            "void series",
            "void __launch_bounds__(64) __attribute__((amdgpu_waves_per_eu(2, 2))) series",
        );
        let run = check(&project, &build, 1).says("reserved VGPRs 0 → ");
        assert_eq!(run.findings("occupancy").len(), 1);
        project.run(&format!("update -- {build}")).exits(0);
        check(&project, &format!("{build} -DTERMS=100"), 0).gives(&["notice registers series"]);
    }
}
