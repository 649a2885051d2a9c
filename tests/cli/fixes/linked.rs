//! Fixes for relocatable code, whose figures the device link sets.

use super::*;

const APART: &str = "sh -c 'nvcc -arch=sm_80 $KERNEL -dc k.cu && nvcc -arch=sm_80 $CALLEE -dc callee.cu && nvcc -arch=sm_80 -dlink k.o callee.o'";
const CALLER: &str = "__device__ void work(volatile float*);\n__global__ void k(float* p) { work(p); }\nvoid use() { k<<<1, 32 + (long)use % 2>>>(0); }\n";

#[test]
fn a_fix_is_verified_through_the_device_link() {
    let project = Project::new();
    let build = "sh -c 'nvcc -arch=sm_80 -dc k.cu && nvcc -arch=sm_80 -dlink k.o'";
    let source = |fields| plain(fields) + "void use(int n) { gather<<<1, n>>>(0, 0, 0, 0); }\n";
    regress(&project, build, "k.cu", &source(1), &source(8));
    let run = regguard(&project, "check --fix --format json", build).exits(1);
    let fix = recommended(&run.json()["findings"][0]);
    assert_says(&fix["note"], "The device link was repeated.");
    assert_mended(&project, build, "gather", &fix);
}

#[test]
fn a_callees_registers_need_the_cap_on_its_file_too() {
    // In one command, the build leaves no objects.
    for build in [
        APART,
        "sh -c 'nvcc -arch=sm_80 $KERNEL -rdc=true -shared -Xcompiler -fPIC k.cu callee.cu -o k.so'",
    ] {
        let project = Project::new();
        project.write("k.cu", CALLER).write(
            ".regguard/policy.yml",
            "kernels: [{match: k, block_size: 1024}]",
        );
        let callee = |values| cuda::function("__device__ void work", values);
        regress(&project, build, "callee.cu", &callee(40), &callee(70));
        let finding = check(&project, build).exits(1).findings("launch").remove(0);
        assert_says(&finding["advice"], "registers are a callee's");
        assert_says(
            &fix_of(&finding, "maxnreg", "rejected")["note"],
            "does not link",
        );
        let flag = recommended(&finding);
        assert_says(&flag["note"], "It is for callee.cu, k.cu.");

        let cap = flag["text"].as_str().unwrap();
        let capped = format!("env KERNEL={cap} CALLEE={cap} {build}");
        assert_predicted(
            &regguard(&project, "show --format json", &capped).exits(0),
            "k",
            &flag,
        );
        let untried = regguard(&project, "check --try-fixes 0 --format json", build)
            .exits(1)
            .findings("launch");
        assert_says(&untried[0]["fixes"][0]["note"], "may be a callee's");
    }
}

#[test]
fn a_log_shows_that_the_registers_are_a_callees() {
    let project = Project::new();
    project.write("k.cu", CALLER);
    for (values, log) in [(40, "old.log"), (70, "new.log")] {
        project.write("callee.cu", cuda::function("__device__ void work", values));
        let mut nvcc = std::process::Command::new(cuda::bin(cuda::OLD).join("nvcc"));
        nvcc.args("-arch=sm_80 -rdc=true -dlink -Xptxas -v -Xnvlink -v k.cu callee.cu".split(' '));
        project.write(
            log,
            &Run::of(nvcc.current_dir(project.root())).exits(0).stderr,
        );
    }
    let run = project.run("diff --format json old.log new.log").exits(1);
    let finding = run.findings("occupancy").remove(0);
    assert_says(
        &finding["advice"],
        "registers are a callee's: before the device link it has 24",
    );
    assert_eq!(kinds(&run), ["maxrregcount"]);
}

#[test]
fn a_fix_for_code_that_the_link_compiles_is_never_verified() {
    let project = Project::new();
    let build = "sh -c 'nvcc -arch=sm_80 -dlto -dc k.cu && nvcc -arch=sm_80 -dlto -dlink k.o'";
    let source = |values| cuda::kernel("k", values) + "void use(int n) { k<<<1, n>>>(0); }\n";
    regress(&project, build, "k.cu", &source(8), &source(48));
    assert_says(
        &fix(&check(&project, build).exits(1), "maxrregcount", "untried")["note"],
        "-dlto",
    );
}

#[test]
fn a_callee_that_no_symbol_or_no_one_file_names_is_not_overlooked() {
    let light = |fields| {
        let kernel = gather(
            "extern __device__ void (*chosen)(volatile float*);\n__global__ void gather",
            fields,
        );
        kernel.replace("\n}", "\n  CALL((float*)y);\n}")
            + "void use(int n) { gather<<<1, n>>>(0, 0, 0, 0); }\n"
    };
    let declared = "__device__ void work(volatile float*);\n";
    let link = |objects: &str| format!("nvcc -arch=sm_80 -dlink k.o {objects}");
    for (call, links) in [
        ("chosen", link("pointer.o heavy.o")),
        (
            "work",
            link("light.o") + " && " + &link("heavy.o -o other.o"),
        ),
    ] {
        let project = Project::new();
        let files = if call == "chosen" {
            "pointer.cu"
        } else {
            "light.cu"
        };
        let build =
            format!("sh -c 'nvcc -arch=sm_80 -DCALL={call} -dc k.cu {files} heavy.cu && {links}'");
        project.write(
            "pointer.cu",
            format!("{declared}__device__ void (*chosen)(volatile float*) = work;\n"),
        );
        project.write("light.cu", cuda::function("__device__ void work", 1));
        project.write("heavy.cu", cuda::function("__device__ void work", 20));
        project.write("k.cu", declared.to_owned() + &light("1"));
        project.write(
            ".regguard/policy.yml",
            "kernels: [{match: gather, max_registers: 32}]",
        );
        let findings = check(&project, &build).exits(1).findings("budget");
        let fixes = findings[0]["fixes"].as_array().unwrap();
        let reason = if call == "chosen" {
            "does not link"
        } else {
            "define the same symbol"
        };
        assert!(
            !fixes.is_empty()
                && fixes
                    .iter()
                    .all(|fix| fix["note"].as_str().unwrap().contains(reason)),
            "{fixes:#?}"
        );
    }
}
