//! The lines that spill.

use super::*;

const STEP: &str =
    "template <int N> __device__ __forceinline__ void step(float (&a)[N], const float* p) {
#pragma unroll
  for (int i = 0; i < N; i++) a[i] = __sinf(a[(i + 7) % N]) * p[i];
}
";

/// Line 4 fills a local array, which is no spill. Line 11 is the inner loop's call.
fn source(head: &str, values: u32) -> String {
    format!(
        "#include \"lib/step.h\"
{head}(float* p, int* at, int n) {{
  float table[128], a[{values}];
  _Pragma(\"unroll 1\") for (int i = 0; i < 128; i++) table[i] = p[i + threadIdx.x];
#pragma unroll
  for (int i = 0; i < {values}; i++) a[i] = p[i * n + threadIdx.x];
#pragma unroll 1
  for (int r = 0; r < n; r++) {{
#pragma unroll 1
    for (int c = 0; c < at[r]; c++)
      step(a, p + c * 40);
    a[0] += table[at[r] & 127];
  }}
#pragma unroll
  for (int i = 0; i < {values}; i++) p[i * n + threadIdx.x] = a[i];
}}
"
    )
}

const KERNEL: &str = "__global__ void __launch_bounds__(1024, 2) k";

fn regressed(build: &str, head: &str, rest: &str) -> Project {
    let project = Project::new();
    project.write("lib/step.h", STEP);
    regress(
        &project,
        build,
        "k.cu",
        &(source(head, 4) + rest),
        &(source(head, 40) + rest),
    );
    project
}

#[track_caller]
fn assert_sites(finding: &Value) {
    let sites = finding["spill_sites"].as_array().unwrap();
    let total = |key: &str| {
        sites
            .iter()
            .map(|site| site[key].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(
        finding["after"]["spill_stores"],
        total("stores"),
        "{finding:#}"
    );
    assert_eq!(
        finding["after"]["spill_loads"],
        total("loads"),
        "{finding:#}"
    );
    // `__sinf` is in the toolkit's header, which is passed through.
    assert!(
        sites[0]["path"] == "lib/step.h" && sites[0]["line"] == 3 && sites[0]["loop_depth"] == 2,
        "{finding:#}"
    );
    assert!(sites.is_sorted_by_key(|site| std::cmp::Reverse(site["loop_depth"].as_u64())));
    assert!(
        sites
            .iter()
            .all(|site| site["path"] == "lib/step.h" || site["path"] == "k.cu"),
        "{finding:#}"
    );
}

#[test]
fn a_replay_finds_lines_that_add_up_to_the_spills() {
    let build =
        "nvcc -c k.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";
    let project = regressed(build, KERNEL, "");
    let run = regguard(
        &project,
        "check --format json --output text=report.txt --output markdown=report.md",
        build,
    )
    .exits(1);
    let findings = run.findings("spills");
    assert_eq!(findings.len(), 2);
    findings.iter().for_each(assert_sites);
    let text = project.read("report.txt");
    assert!(
        text.contains("spills at lib/step.h:3: ")
            && text.contains("| for (int i = 0; i < N; i++) a[i] = __sinf("),
        "{text}"
    );
    assert!(project.read("report.md").contains("- `lib/step.h:3`: "));
}

#[test]
fn a_binary_with_a_line_table_needs_no_compile() {
    let build = "nvcc -arch=sm_80 -lineinfo -c k.cu";
    let built = regressed(build, KERNEL, "");
    regguard(&built, "show", build).exits(0);
    assert_sites(
        &built
            .run("check k.o --format json")
            .exits(1)
            .findings("spills")[0],
    );

    // The table names the folder that it was built in.
    let other = Project::new();
    for file in [
        "k.o",
        "k.cu",
        "lib/step.h",
        ".regguard/baselines/default.yml",
    ] {
        other.write(file, std::fs::read(built.path(file)).unwrap());
    }
    drop(built);
    assert_sites(
        &other
            .run("check k.o --format json")
            .exits(1)
            .findings("spills")[0],
    );
}

#[test]
fn a_device_function_has_its_own_lines() {
    let caller = "__global__ void __launch_bounds__(1024, 2) k(float* p, int* at, int n) { callee(p, at, n); }\n";
    for build in [NVCC, "nvcc -arch=sm_80 -maxrregcount=32 -dc k.cu"] {
        let project = regressed(build, "__device__ __noinline__ void callee", caller);
        let findings = check(&project, build).exits(1).findings("spills");
        assert_sites(
            findings
                .iter()
                .find(|finding| finding["name"] == "callee")
                .unwrap(),
        );
    }
}

#[test]
fn a_header_that_git_ignores_is_passed_through() {
    let project = regressed(NVCC, KERNEL, "");
    project.write(".gitignore", "lib/\n").git(&["init", "-q"]);
    let finding = check(&project, NVCC).exits(1).findings("spills").remove(0);
    let worst = &finding["spill_sites"][0];
    assert!(
        worst["path"] == "k.cu" && worst["line"] == 11,
        "{finding:#}"
    );
}

#[test]
fn the_code_for_a_diverged_warp_is_no_loop() {
    let project = Project::new();
    let build = "nvcc -lineinfo -c k.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_120,code=sm_120";
    let source = |values| {
        let shuffles = "if (p[threadIdx.x] > 0) { _Pragma(\"unroll\") for (int d = 1; d < 32; d *= 2) v[0] += __shfl_xor_sync(__float_as_uint(p[d]), v[0], d); }";
        cuda::function("__global__ void __launch_bounds__(512, 3) k", values).replacen(
            "v[i] = p[i];",
            &format!("v[i] = p[i]; {shuffles}"),
            1,
        )
    };
    regress(&project, build, "k.cu", &source(4), &source(60));
    let findings = regguard(&project, "check --try-fixes 0 --format json", build)
        .exits(1)
        .findings("spills");
    let depths = findings
        .iter()
        .flat_map(|finding| finding["spill_sites"].as_array().unwrap())
        .map(|site| &site["loop_depth"]);
    assert_eq!(Vec::from_iter(depths), [0, 0]);
}
