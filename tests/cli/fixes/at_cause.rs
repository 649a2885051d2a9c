//! One-line fixes: launch bounds, an edit at the cause, and the removal of a limit.

use super::*;

const OBJECT: &str = "nvcc -arch=sm_80 -c k.cu";

/// What is recommended for `gather`, in a file with this around it, and beside a `size.h`.
fn recommended_with(cuda: &str, head: &str, main: &str, other: &str) -> Value {
    let project = Project::new();
    let source = |fields| {
        format!(
            "#include \"size.h\"\n{head}\n{}int main(int n, char**) {{\n{main}\n}}\n",
            plain(fields)
        )
    };
    let run = |command: &str| project.run(&format!("{command} --cuda {cuda} -- {OBJECT}"));
    project.write(
        "size.h",
        "#ifndef SIZE_H\n#define SIZE_H\nconstexpr int THREADS = 256;\n#endif\n",
    );
    project.write("test.cu", other).write("k.cu", source(1));
    run("update").exits(0);
    project.write("k.cu", source(8));
    let fix = recommended(&run("check --fix --format json").exits(1).json()["findings"][0]);
    if fix["kind"] != "maxrregcount" {
        assert_predicted(&run("show --format json").exits(0), "gather", &fix);
        run("check").exits(0);
    }
    fix["text"].clone()
}

const BOUNDS: &str = "__launch_bounds__(256, 8)";

fn launch(threads: &str) -> String {
    format!("gather<<<max(1, n), {threads}, 0>>>(0, 0, 1, 1);")
}

#[test]
#[ignore = "needs micromamba"]
fn an_old_toolkit_gets_launch_bounds_or_else_the_flag() {
    assert_eq!(recommended_with("12.2.2", "", &launch("256"), ""), BOUNDS);
    assert_eq!(
        recommended_with("12.2.2", "", &launch("n"), ""),
        "-maxrregcount=32"
    );
}

#[test]
fn launch_bounds_are_preferred_where_the_text_settles_every_block() {
    let local = format!(
        "dim3 block(32, WARPS); n = (n + block.x - 1) / block.x; {}",
        launch("block")
    );
    for (head, main) in [
        (
            "const int WARPS = 8;\n#define BLOCK (32 * WARPS)",
            launch("BLOCK"),
        ),
        ("#define WARPS 8", local),
    ] {
        assert_eq!(
            recommended_with(cuda::NEW, head, &main, ""),
            BOUNDS,
            "{main}"
        );
    }
}

#[test]
fn launch_bounds_are_not_offered_where_another_configuration_may_launch_more() {
    let known = launch("256");
    let helper = "__global__ void gather(const double2*, double2*, int, int);\nstatic void go(int n, int block) { gather<<<n, block>>>(0, 0, 1, 1); }";
    for (head, main, other) in [
        (
            "",
            format!("{known}\n#ifdef BIG\n{}\n#endif", launch("512")),
            "",
        ),
        (
            "",
            known.clone(),
            "#include \"k.cu\"\nvoid test() { gather<<<1, 512>>>(0, 0, 1, 1); }",
        ),
        (
            "#ifndef BLOCK\n#define BLOCK 256\n#endif",
            launch("BLOCK"),
            "",
        ),
        (
            "",
            format!(
                "int block = 256;\n#ifdef BIG\nblock = 512;\n#endif\n{}",
                launch("block")
            ),
            "",
        ),
        (helper, "go(n, 256);".to_owned(), ""),
        ("", launch("THREADS"), ""),
        (
            "static void tune(dim3&) {}",
            format!("dim3 block(256); tune(block); {}", launch("block")),
            "",
        ),
        (
            "void tune(int*);",
            format!("int B = 256; if (0) tune(&B); {}", launch("B")),
            "",
        ),
        (
            "#ifndef B\nconst int B = 256;\n#endif\nint other() { const int B = 256; return B; }",
            launch("B"),
            "",
        ),
        (
            "#ifndef B\n#define B 256\n#endif",
            "gather<<<dim3((n + 1) / 2, 256), B>>>(0, 0, 1, 1);".to_owned(),
            "",
        ),
        (
            "",
            format!("if (sizeof n == 8) {} else {known}", launch("512")),
            "",
        ),
        (
            "#define GO(kernel) kernel<<<1, 256>>>(0, 0, 1, 1)",
            format!("{known} GO(gather);"),
            "",
        ),
        ("#ifdef __HIPCC__\n#endif", known.clone(), ""),
    ] {
        let text = recommended_with(cuda::NEW, head, &main, other);
        assert_eq!(text, "__maxnreg__(32)", "{head} {main}");
    }
}

/// Two files whose kernels call a function of one header, which is committed as `before`.
fn shared_header(before: &str, after: &str, build: &str) -> Project {
    let project = Project::new();
    for name in ["a", "b"] {
        project.write(&format!("{name}.cu"), format!(
            "#include \"h.cuh\"\n__global__ void {name}(const double2* __restrict__ x, double2* __restrict__ y, int n, int m) {{ copy(x, y, n, m); }}\n"));
    }
    regguard(project.write("h.cuh", before), "update", build).exits(0);
    project.git(&["init", "-q"]);
    project.git(&["add", "a.cu", "b.cu", "h.cuh", ".regguard"]);
    project.git(&["commit", "-qm", "first"]);
    project.write("h.cuh", after);
    project
}

#[test]
fn one_pragma_in_a_header_mends_the_kernels_of_every_file() {
    let (build, header) = ("nvcc -arch=sm_80 -c a.cu b.cu", |fields| {
        gather("__device__ inline void copy", fields)
    });
    let project = shared_header(&header("1"), &header("8"), build);
    // A host compiler may refuse the pragma.
    project
        .write("all.h", "#include \"h.cuh\"\n")
        .write("host.cpp", "#include <all.h>\n");
    assert!(!kinds(&check(&project, build).exits(1)).contains(&"unroll".into()));
    project.write("host.cpp", "");
    let run = regguard(&project, "check --fix --format json", build).exits(1);
    let fixes = Vec::from_iter(run.findings("occupancy").iter().map(recommended));
    assert_eq!(fixes.len(), 2, "{run}");
    assert_eq!(
        (&fixes[0]["kind"], &fixes[0]["text"]),
        (&"unroll".into(), &fixes[1]["text"])
    );
    assert_eq!(project.read("h.cuh").matches("#pragma unroll").count(), 1);
    assert_mended(&project, build, "a", &fixes[0]);
    assert_mended(&project, build, "b", &fixes[1]);
}

#[test]
fn a_limit_that_costs_occupancy_is_removed_once_its_kernel_changes() {
    let project = Project::new();
    let source = |loads: u32| {
        format!("__global__ void __maxnreg__(128) k(const float* __restrict__ x, const int* __restrict__ at, float* y, int n) {{
  float sum = 0;
  for (int t = 0; t < n; t++)
#pragma unroll
    for (int i = 0; i < {loads}; i++) {{ int j = at[(t * {loads} + i) * n + threadIdx.x]; sum += x[j] * x[j + n] + x[j + 2 * n]; }}
  y[threadIdx.x] = sum;
}}\n")
    };
    regress(&project, OBJECT, "k.cu", &source(32), &source(32));
    let run = check(&project, OBJECT).exits(0);
    assert!(
        compiles(&run).is_empty() && run.findings("stale-limit").is_empty(),
        "{run}"
    );

    project.write("k.cu", source(16));
    let with_ptx =
        "nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=compute_90 -c k.cu";
    assert!(
        check(&project, with_ptx)
            .exits(0)
            .findings("stale-limit")
            .is_empty()
    );
    let run = regguard(&project, "check --fix --format json", OBJECT).exits(0);
    let best = recommended(&run.findings("stale-limit")[0]);
    assert_eq!(
        project.read("k.cu"),
        source(16).replace("__maxnreg__(128) ", "")
    );
    assert_mended(&project, OBJECT, "k", &best);
}

#[test]
fn a_flag_is_spelled_as_in_the_logs_own_command() {
    for (command, flag) in [
        ("pgf90 -Mcuda=cc70,ptxinfo", "-Mcuda=maxregcount:32"),
        ("pgf90 -gpu=cc70,ptxinfo", "-gpu=maxregcount:32"),
    ] {
        let project = Project::new();
        for (name, count) in [("old.log", 30), ("new.log", 42)] {
            project.write(name, format!("{command} -c a.F90\n\
                ptxas info    : Compiling entry function 'sweep_' for 'sm_70'\n\
                ptxas info    : Function properties for sweep_\n    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads\n\
                ptxas info    : Used {count} registers, 416 bytes cmem[0]\n"));
        }
        let run = project.run("diff old.log new.log --format json").exits(1);
        assert_eq!(fix(&run, "maxrregcount", "untried")["text"], flag);
    }
}

#[test]
fn a_callee_is_kept_out_of_line_unless_another_compiler_may_read_it() {
    let terms = Vec::from_iter((0..32).map(|i| format!("x[{i}00 + at] * (t + {i})")));
    let source = |calls: &str| {
        format!(
        "__device__ inline float wave(const float* __restrict__ x, int at, float t) {{\n  return {};\n}}
__global__ void k(const float* __restrict__ x, float* __restrict__ y) {{\n  float s = 0;\n  {calls}\n  y[threadIdx.x] = s;\n}}\n",
        terms.join(" + ").replace("[000", "[0"))
    };
    let calls = "s = wave(x, threadIdx.x, s); s = wave(x + 7, threadIdx.x, s); ".repeat(2);
    let (project, build) = (Project::new(), "nvcc -arch=sm_86 -c k.cu");
    regguard(project.write("k.cu", source("")), "update", build).exits(0);
    project.git(&["init", "-q"]);
    project.git(&["add", "k.cu", ".regguard"]);
    project.git(&["commit", "-qm", "first"]);
    project
        .write("k.cu", source(&calls))
        .write("host.mk", "FLAGS = -x c++");
    assert!(!kinds(&check(&project, build).exits(1)).contains(&"noinline".into()));

    project.write("host.mk", "");
    let run = regguard(&project, "check --fix --format json", build).exits(1);
    let best = recommended(&run.json()["findings"][0]);
    assert_eq!(best["text"], "__noinline__ at k.cu:1");
    let rebuilt = regguard(&project, "show --format json", build).exits(0);
    assert_eq!(
        cuda::registers(&rebuilt)["k sm_86"],
        best["result"]["registers"]
    );
    check(&project, build).exits(0);
}
