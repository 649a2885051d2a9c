//! The main job with real nvcc: update, check, regress, check, accept.

use crate::support::{Ended, Project, SOURCE_ROOT, cuda};

fn example_file(name: &str) -> String {
    std::fs::read_to_string(format!("{SOURCE_ROOT}/examples/nbody/{name}")).unwrap()
}

fn example() -> Project {
    let project = Project::new();
    for name in ["Makefile", "forces.cu", "integrate.cu", "nbody.h"] {
        project.write(name, example_file(name));
    }
    project
}

fn whole_cycle(project: &Project, build: &str) {
    let run = |command: &str| {
        project.run(&format!(
            "{command} --format json --cuda {} -- {build}",
            cuda::OLD
        ))
    };
    run("update").exits(0);
    assert_eq!(
        run("check").exits(0).json()["findings"],
        serde_json::json!([])
    );

    let source = project
        .read("forces.cu")
        .replace("unroll = 1;", "unroll = 16;");
    project.write("forces.cu", &source);
    let failed = run("check --try-fixes 0").exits(1);
    let [finding] = &failed.findings("launch")[..] else {
        panic!("{failed}")
    };
    let line = source
        .lines()
        .position(|line| line.starts_with("__global__ void accelerate"))
        .unwrap()
        + 1;
    assert_eq!(
        finding["location"],
        serde_json::json!({"path": "forces.cu", "line": line})
    );
    assert_eq!(
        (
            &finding["before"]["registers"],
            &finding["after"]["registers"]
        ),
        (&56.into(), &71.into())
    );
    let pin = finding["fixes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|fix| fix["kind"] == "maxrregcount")
        .unwrap();
    assert_eq!(
        (&pin["text"], &pin["status"]),
        (&"-maxrregcount=64".into(), &"untried".into())
    );

    // The command that the report offers must be one that works.
    let accept = failed.json()["accept"]
        .as_str()
        .unwrap()
        .strip_prefix("regguard ")
        .unwrap()
        .to_owned();
    project.run(&accept).exits(0).says(
        "~ accelerate sm_80: {registers: 56, launches: [1024]} → {registers: 71, launches: [1024]}",
    );
    run("check").exits(0);
}

#[test]
fn a_direct_nvcc_command() {
    whole_cycle(&example(), "nvcc -c -arch=sm_80 forces.cu");
}

#[test]
fn make() {
    let project = example();
    whole_cycle(&project, "make -B build/forces.o");
}

#[test]
#[ignore = "needs cmake"]
fn cmake() {
    let project = example();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 80)\nproject(nbody CUDA)\nadd_library(nbody forces.cu)\n",
    );
    whole_cycle(
        &project,
        "sh -c 'cmake -B build && cmake --build build --clean-first'",
    );
}

#[test]
fn the_example_matches_its_committed_baseline() {
    let project = example();
    let baseline = ".regguard/baselines/default.yml";
    // Sources are listed from the repository's root.
    project.write(
        baseline,
        example_file(baseline).replace("examples/nbody/", ""),
    );
    project
        .run(&format!("update --cuda {} -- make -B", cuda::OLD))
        .exits(0)
        .says("is unchanged");
}

#[test]
fn a_report_leads_with_a_toolchain_change() {
    let project = Project::new();
    project.write("planes.cu", include_str!("../data/transpose_planes.cu"));
    let build = "-- nvcc -cubin -arch=sm_86 planes.cu";
    project
        .run(&format!("update --cuda {} {build}", cuda::NEW))
        .exits(0);
    let options = "--try-fixes 0 --output markdown=report.md";
    let run = project
        .run(&format!("check {options} --cuda {} {build}", cuda::OLD))
        .exits(1);
    assert!(
        run.stdout
            .starts_with("The toolchain changed: nvcc 13.4.92 → nvcc 13.0.88."),
        "{run}"
    );
    run.says("registers 40 → 56");
    let markdown = project.read("report.md");
    assert!(
        markdown.find("13.4.92").unwrap() < markdown.find("planes").unwrap(),
        "{markdown}"
    );
}

const UNSTABLE_NAMES: &str = "
namespace { struct P { int a; }; __global__ void hidden(P p, float* x) { *x = p.a; } }
static __device__ float square(float x) { return x * x; }
template <float (*F)(float)> __global__ void map(float* x) { *x = F(*x); }
static __global__ void local(float* x) { *x = 1; }
template <class F> __global__ void each(F f) { f(1); }
static void inner(float* x) { each<<<1, 1>>>([=] __device__(int i) { x[i] = 3; }); }
void run(float* x) { hidden<<<1, 1>>>(P{}, x); map<square><<<1, 1>>>(x); local<<<1, 1>>>(x); inner(x); }
";

#[test]
fn the_baseline_is_the_same_from_any_folder_and_output_kind() {
    let baseline = |flags: &str| {
        let project = Project::new();
        project.write("k.cu", UNSTABLE_NAMES);
        project
            .run(&format!(
                "update --cuda {} -- nvcc --extended-lambda {flags} k.cu",
                cuda::OLD
            ))
            .exits(0);
        project.read(".regguard/baselines/default.yml")
    };
    let names = |text: &str| -> Vec<String> {
        text.lines()
            .filter_map(|line| Some(line.strip_prefix("  - name: ")?.to_owned()))
            .collect()
    };
    let first = baseline("-c -arch=sm_80");
    assert_eq!(baseline("-c -arch=sm_80"), first);
    let expected = [
        "(anonymous namespace)::hidden",
        "each<inner(float*)::{lambda(int)#1}>",
        "local",
        "map<&square(float)>",
    ];
    assert_eq!(names(&first), expected.map(|name| format!("\"{name}\"")));
    // Only an object has the host code that launches them.
    let unlaunched = regex::Regex::new(r", launches: \[.*?\]")
        .unwrap()
        .replace_all(&first, "");
    assert_eq!(baseline("-cubin -arch=sm_80"), unlaunched);
    assert_eq!(baseline("-fatbin -arch=sm_80"), unlaunched);
    let more =
        "-fatbin -rdc=true -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
    assert_eq!(names(&baseline(more)), names(&first));
}

#[test]
fn an_inserted_lambda_raises_no_alarm_and_hides_no_regression() {
    let project = Project::new();
    let build = |command: &str, terms: &[u32]| -> Ended {
        let launch = |terms: &u32| {
            format!("each<<<1, 1>>>([=] __device__(int i) {{ work<{terms}>(x + i); }});\n")
        };
        let source = format!(
            "template <class F> __global__ void each(F f) {{ f(threadIdx.x); }}
             template <int N> __device__ void work(volatile float* x) {{
               float v[N];
               _Pragma(\"unroll\") for (int i = 0; i < N; i++) v[i] = x[i];
               _Pragma(\"unroll\") for (int i = 0; i < N; i++) x[i] = v[N - 1 - i];
             }}
             void run(float* x) {{
             {} }}",
            terms.iter().map(launch).collect::<String>()
        );
        project.write("k.cu", source);
        project.run(&format!(
            "{command} --format json --cuda {} -- nvcc -cubin --extended-lambda -arch=sm_80 k.cu",
            cuda::OLD
        ))
    };
    build("update", &[2, 60]).exits(0);
    for command in ["init -q", "add k.cu .regguard", "commit -qm Start"] {
        project.git(&Vec::from_iter(command.split(' ')));
    }
    let shifted = build("check", &[100, 2, 60]).exits(0);
    assert_eq!(
        (
            shifted.findings("renamed").len(),
            shifted.findings("new-kernel").len()
        ),
        (2, 1)
    );
    let regressed = build("check --try-fixes 0", &[4, 2, 100])
        .exits(1)
        .findings("occupancy");
    assert_eq!(
        regressed[0]["previous_name"],
        "each<run(float*)::{lambda(int)#2}>"
    );
}

#[test]
fn a_functor_that_spills_inside_a_library_kernel_fails() {
    let project = Project::new();
    project.write(
        "k.cu",
        "#include <cub/device/device_for.cuh>
         struct Reverse {
           volatile float* x;
           __device__ void operator()(int at) const {
             float v[TERMS];
             _Pragma(\"unroll\") for (int i = 0; i < TERMS; i++) v[i] = x[at + i];
             _Pragma(\"unroll\") for (int i = 0; i < TERMS; i++) x[at + i] = v[TERMS - 1 - i];
           }
         };
         void run(float* x) { cub::DeviceFor::Bulk(100, Reverse{x}); }",
    );
    let build = format!(
        "--format json --cuda {} -- nvcc -cubin -arch=sm_80 k.cu",
        cuda::OLD
    );
    project.run(&format!("update {build} -DTERMS=2")).exits(0);
    assert!(
        project
            .read(".regguard/baselines/default.yml")
            .contains("libraries: {cub: 300001")
    );
    let spills = project
        .run(&format!("check --try-fixes 0 {build} -DTERMS=300"))
        .exits(1)
        .findings("spills");
    assert!(
        spills[0]["name"].as_str().unwrap().starts_with("cub::"),
        "{spills:?}"
    );
    assert_eq!(
        (&spills[0]["level"], &spills[0]["location"]["line"]),
        (&"error".into(), &2.into())
    );
}
