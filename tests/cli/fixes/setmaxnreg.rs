//! No fix lowers the count of a kernel that uses `setmaxnreg`. These kernels can hang: never run them.

use super::*;
use crate::support::ptxas;

/// With `-c` or `-fatbin`, this `-arch` would also make PTX for plain sm_90, and fail.
const BUILD: &str = "nvcc -arch=sm_90a -cubin k.cu";

/// Its first warpgroup gives up registers, and the others ask for 232.
const SHIFT: &str = r#"__device__ __forceinline__ void shift() {
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
}
"#;

fn shifting(attribute: &str) -> String {
    format!("__global__ void {attribute} pipe(float* p) {{ shift(); p[threadIdx.x] = 1; }}\n")
}

/// CUTLASS's header of wrappers is not searched for the instruction, so only machine code shows which kernels use it.
fn regressed(before: &str, after: &str) -> Project {
    let project = Project::new();
    project.write("cutlass/arch/reg_reconfig.h", SHIFT);
    let [before, after] =
        [before, after].map(|text| format!("#include \"cutlass/arch/reg_reconfig.h\"\n{text}"));
    regress(&project, BUILD, "k.cu", &before, &after);
    project
}

/// The kind of each fix that is put before the user.
fn offered(run: &Run) -> Vec<String> {
    let findings = run.json()["findings"].take();
    let fixes = findings
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|finding| finding["fixes"].as_array().unwrap());
    fixes
        .filter(|fix| fix["status"] != "rejected" || fix["recommended"] == true)
        .map(|fix| fix["kind"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn its_lost_occupancy_gets_only_a_limit_that_a_trial_shows_to_be_safe() {
    for (before, after) in [
        ("__launch_bounds__(256, 2)", "__launch_bounds__(256, 1)"),
        ("__maxnreg__(128)", "__maxnreg__(168)"),
    ] {
        let project = regressed(&shifting(before), &shifting(after));
        let built = regguard(&project, "check --format json", BUILD).exits(1);
        // Without a bound, the block may have any number of warpgroups.
        assert_eq!(
            offered(&built).len(),
            usize::from(before.contains("bounds")),
            "{built}"
        );
        project.write(
            "saved.json",
            &project.run("show --format json k.cubin").exits(0).stdout,
        );
        let [binary, saved] = ["k.cubin", "saved.json"]
            .map(|input| project.run(&format!("check --format json {input}")));
        for run in [binary, saved] {
            let run = run.exits(1).says("uses setmaxnreg");
            assert!(kinds(&run).is_empty() && compiles(&run).is_empty(), "{run}");
        }
        assert!(project.read("k.cu").contains(after));
    }
}

#[test]
fn a_neighbours_flag_does_not_bring_in_one_that_ptxas_ignored() {
    let source = |fields| shifting("") + &plain(fields);
    let project = regressed(&source(1), &source(8));
    let run = check(&project, BUILD).exits(1);
    assert_says(
        &fix(&run, "maxrregcount", "rejected")["note"],
        "pipe on sm_90a can hang",
    );
    assert_eq!(offered(&run), ["maxnreg"]);
    let untried = regguard(&project, "check --format json --try-fixes 0", BUILD);
    assert!(offered(&untried.exits(1).says("may use setmaxnreg")).is_empty());
}

#[test]
fn an_edit_for_one_architecture_does_not_lower_it_on_another() {
    let build = "nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=sm_90a -fatbin k.cu";
    let source = |fields| {
        let kernel = gather("__global__ void __launch_bounds__(256, 1) gather", fields);
        let shifts = "{\n#if __CUDA_ARCH__ >= 900\nshift();\nreturn;\n#endif\n";
        format!("{SHIFT}{}", kernel.replacen("{\n", shifts, 1))
    };
    let project = Project::new();
    regress(&project, build, "k.cu", &source("12"), &source("8"));
    for options in ["--fix", "--try-fixes 0"] {
        let run = regguard(&project, &format!("check --format json {options}"), build);
        let run = run.exits(1).says("uses setmaxnreg");
        assert!(offered(&run).is_empty(), "{run}");
    }
    assert!(project.read("k.cu").contains("(256, 1)"));
}

#[test]
fn a_macro_that_it_shares_is_not_to_be_raised() {
    let bounds = "__launch_bounds__(256, BLOCKS)";
    let source = |fields| {
        let other = gather(&format!("__global__ void {bounds} gather"), fields);
        format!("#define BLOCKS 1\n{}{other}", shifting(bounds))
    };
    let run = check(&regressed(&source("12"), &source("8")), BUILD);
    assert!(offered(&run.exits(1).says("could reach pipe on sm_90a")).is_empty());
}

#[test]
fn a_kernel_that_is_seen_not_to_use_it_keeps_its_untried_fix() {
    let project = regressed(&plain(1), &plain(8));
    let run = regguard(&project, "check --format json --try-fixes 0", BUILD).exits(1);
    assert_eq!(offered(&run), ["maxrregcount"]);
}

#[test]
fn a_log_alone_gets_no_limit_that_may_reach_an_architecture_with_the_instruction() {
    for (own, other, is_offered) in [
        ("sm_90", "sm_100", true),
        ("sm_90a", "sm_80", false),
        ("sm_100f", "sm_80", false),
        ("sm_80", "sm_120a", false),
    ] {
        let log = |count| ptxas::record("k", own, count) + &ptxas::record("other", other, 168);
        let project = Project::new();
        project.write("a.log", log(64)).run("update a.log").exits(0);
        let run = project
            .write("a.log", log(96))
            .run("check --format json a.log")
            .exits(1);
        assert_eq!(!offered(&run).is_empty(), is_offered, "{run}");
        assert_eq!(run.stdout.contains("may use setmaxnreg"), !is_offered);
    }
}

#[test]
fn one_that_no_measured_machine_code_shows_gets_no_limit() {
    let ptx_only = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=compute_90a";
    let guarded = |code: &str| format!("#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{code}\n#endif\n");
    for (archs, start, cause) in [
        (ptx_only, String::new(), "only PTX for sm_90a"),
        ("-arch=sm_80", guarded(SHIFT), "k.cu names"),
        (
            "-arch=sm_90a",
            format!("#if __CUDA_ARCH__ >= 1000\n{SHIFT}\n#endif\n"),
            "k.cu names",
        ),
        (
            "-arch=sm_80",
            guarded("#include \"include/cutlass/a.h\""),
            "a.h names",
        ),
    ] {
        let project = Project::new();
        project.write(
            "include/cutlass/a.h",
            "// cutlass::arch::warpgroup_reg_alloc<232>();\n",
        );
        let build = format!("nvcc {archs} -fatbin k.cu");
        let [before, after] = [1, 8].map(|fields| start.clone() + &plain(fields));
        regress(&project, &build, "k.cu", &before, &after);
        let run = regguard(&project, "check --format json --fix", &build);
        assert!(kinds(&run.exits(1).says(cause)).is_empty());
        assert_eq!(project.read("k.cu"), after);
    }
}

#[test]
fn a_file_is_not_edited_if_one_that_was_not_compiled_names_the_instruction() {
    for (defining, compiled) in [("k.h", "a.cu"), ("k.cu", "k.cu")] {
        let project = Project::new();
        project
            .write("a.cu", "#include \"k.h\"\n")
            .write("b.cu.in", "// setmaxnreg\n#include KERNEL\n");
        let build = format!("nvcc -arch=sm_80 -fatbin {compiled}");
        regress(&project, &build, defining, &plain(1), &plain(8));
        let run = regguard(&project, "check --format json --fix", &build);
        assert!(kinds(&run.exits(1).says("b.cu.in names")).is_empty());
    }
}
