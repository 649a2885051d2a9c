//! The edit, the flag or the compiler behind an error, and values that moved to local memory.

use serde_json::{Value, json};

use super::base::commit;
use super::change::accepted;
use super::{CHECK, NVCC};
use crate::support::cuda::{self, function, kernel};
use crate::support::outline::Outlined;
use crate::support::workshop::Workshop;
use crate::support::{Project, Run};

fn explained(shop: &Workshop, options: &str, flags: &str) -> Run {
    shop.run(&format!(
        "check --format json {options} -- {NVCC} {flags} -c k.cu"
    ))
    .exits(1)
}

fn cause(run: &Run, rule: &str) -> Value {
    run.findings(rule)[0]["cause"].clone()
}

#[test]
fn a_header_is_named_once_for_all_of_its_kernels() {
    let header = |first: u32, width: u32| {
        format!(
            "#define UNUSED {first}\nconstexpr int width = {width};\n{}",
            function("__device__ inline void work", 777).replace("777", "width")
        )
    };
    let source = |name: &str, grid: u32| {
        format!(
            "#include \"work.h\"\ntemplate <int N> __global__ void {name}(float* p) {{ work(p + N); }}\nvoid run_{name}() {{ {name}<1><<<{grid}, 256>>>(0); }}\n"
        )
    };
    let shop = Workshop::new();
    shop.write("work.h", header(1, 8))
        .write("k.cu", source("first", 1))
        .write("b.cu", source("second", 1));
    commit(shop.write(".gitignore", "*.o\n"));
    shop.write("work.h", header(2, 100))
        .write("k.cu", source("first", 2));
    let outputs =
        "--base HEAD --output text=out.txt --output github=out.log --output markdown=out.md";
    let run = explained(&shop, outputs, "b.cu");
    let findings = run.findings("occupancy");
    assert_eq!(findings.len(), 2, "{run}");
    for finding in findings {
        let (cause, old) = (&finding["cause"], &finding["before"]["registers"]);
        assert_eq!(
            json!([
                cause["kind"],
                cause["path"],
                cause["line"],
                cause["end_line"]
            ]),
            json!(["edit", "work.h", 2, 2])
        );
        assert_eq!(
            (&cause["text"], &cause["result"]["registers"]),
            (
                &json!(format!("without work.h:2 it has {old} registers")),
                old
            )
        );
    }
    let text = shop.read("out.txt");
    assert!(
        text.starts_with("error: caused by work.h:2, in 2 kernels\n")
            && text.matches("work.h").count() == 1,
        "{text}"
    );
    assert!(
        shop.read("out.md")
            .contains("**Caused by `work.h:2`**: 2 kernels")
    );
    let annotations = shop.read("out.log");
    assert!(
        annotations.starts_with("::error file=work.h,line=2,endLine=2,")
            && annotations.matches("::error").count() == 1,
        "{annotations}"
    );
}

#[test]
fn hunks_that_do_not_compile_apart_are_taken_back_together() {
    let source = |name: &str, width| {
        format!(
            "{}{}__global__ void k(float* p) {{ {name}(p); }}\n",
            function(&format!("__device__ void {name}"), width),
            "\n".repeat(9)
        )
    };
    let shop = accepted(&source("light", 8));
    shop.write("k.cu", source("heavy", 100));
    let found = cause(&explained(&shop, "", ""), "occupancy");
    assert_eq!(
        (&found["name"], &found["edits"][1]["line"]),
        (&json!("k.cu:1 and k.cu:11"), &json!(1))
    );
    let unasked = shop.run(&format!("{CHECK} -- {NVCC} -c k.cu")).exits(1);
    assert_eq!(cause(&unasked, "occupancy"), Value::Null);
}

#[test]
fn a_flag_is_tried_before_the_edits() {
    let source = |other| {
        format!(
            "#ifndef N\n#define N 100\n#endif\n{}{}",
            kernel("k", 777).replace("777", "N"),
            kernel("other", other)
        )
    };
    let shop = Workshop::new();
    shop.write("k.cu", source(8)).write(".gitignore", "*.o\n");
    shop.run(&format!("update -- {NVCC} -DN=8 -c k.cu"))
        .exits(0);
    commit(&shop);
    shop.write("k.cu", source(9));
    let found = cause(&explained(&shop, "", "--use_fast_math"), "occupancy");
    assert_eq!(
        json!([found["kind"], found["name"], found["path"]]),
        json!(["flag", "the removal of -DN=8", null])
    );
}

#[test]
fn a_callee_in_another_relocatable_source_can_be_the_cause() {
    let shop = Workshop::new();
    shop.write(
        "k.cu",
        "__device__ void f(volatile float*);\n__global__ void k(float* p) { f(p); }\n",
    );
    commit(
        shop.write("f.cu", function("__device__ void f", 8))
            .write(".gitignore", "*.o\n"),
    );
    shop.write("f.cu", function("__device__ void f", 50));
    let run = explained(&shop, "--base HEAD", "-rdc=true f.cu");
    assert_eq!(cause(&run, "occupancy")["name"], "f.cu:1");
}

#[test]
fn a_new_compiler_is_blamed_by_its_stage() {
    let shop = Project::new();
    shop.write(
        "k.cu",
        format!(
            "#define N (__CUDACC_VER_MINOR__ > 0 ? 100 : 8)\n{}",
            kernel("k", 777).replace("777", "N")
        ),
    );
    let run = |verb: &str, release: &str| {
        let line = format!("{verb} --cuda {release} -- {NVCC} -c k.cu");
        cuda::bin(release);
        shop.run(&line)
    };
    run("update", cuda::OLD).exits(0);
    let found = cause(&run("check --format json", cuda::NEW).exits(1), "occupancy");
    assert_eq!(found["kind"], "toolchain");
    let text = found["text"].as_str().unwrap();
    assert!(
        text.starts_with("with nvcc 13.0") && text.ends_with("the front end moved it"),
        "{text}"
    );
}

#[test]
fn only_the_users_own_new_array_is_an_error() {
    let array = |size: u32| {
        format!(
            "float v[{size}]; _Pragma(\"unroll 1\") for (int i = 0; i < {size}; i++) v[i] = p[i];\np[0] = v[int(p[999])];"
        )
    };
    let source = |bodies: [&str; 7]| {
        let kernels = ["moved", "grown", "prints", "waves", "both", "loud", "calls"]
            .into_iter()
            .zip(bodies);
        String::from_iter(
            kernels.map(|(name, body)| format!("__global__ void {name}(double* p) {{ {body} }}\n")),
        )
    };
    let (plain, print, wave) = ("p[0] = 1;", "printf(\"%f\", p[0]);", "p[1] = sin(p[2]);");
    let shop = accepted(&format!(
        "#include <cstdio>\n{}",
        source([plain, &array(32), plain, plain, wave, print, &array(4)])
    ));
    shop.write(
        "k.cu",
        format!(
            "#include <cstdio>\n{}",
            source([
                &array(32),
                &array(64),
                print,
                wave,
                &(array(32) + wave),
                &(array(32) + print),
                &(array(4) + wave)
            ])
        ),
    );
    shop.write(
        ".regguard/policy.yml",
        "rules: {occupancy: off, registers: off, improved: off}\n",
    );
    let run = explained(&shop, "", "");
    let found = [
        "error local-array both",
        "error local-array loud",
        "error local-array moved",
        "warning stack grown",
        "warning stack calls",
        "warning stack waves",
        "warning stack prints",
    ];
    let run = run
        .gives(&found)
        .says("for the arguments of a call such as printf");
    let findings = run.findings("local-array");
    let moved = findings
        .iter()
        .find(|finding| finding["name"] == "moved")
        .unwrap();
    let sites = moved["spill_sites"].as_array().unwrap();
    assert!(
        sites
            .iter()
            .any(|site| site["line"] == 3 && site["indexed"] == true),
        "{run}"
    );
}

#[test]
fn old_spills_and_printf_hide_no_new_array() {
    let source = |unroll: &str, print: &str, pointer: &str| {
        let sum = |bounds: &str, name: &str, size: u32, end: &str| {
            format!(
                "__global__ void {bounds} {name}(float* p, int m) {{ float a[{size}] = {{}};\n#pragma unroll 1\nfor (int t = 0; t < m; t++) {{\n\
                 #pragma unroll {unroll}\nfor (int i = 0; i < {size}; i++) a[i] += p[t * 99 + threadIdx.x] * p[t + i]; }} {end}\n\
                 #pragma unroll\nfor (int i = 0; i < {size}; i++) p[i * 1024 + threadIdx.x] = a[i]; }}\n"
            )
        };
        format!(
            "#include <cstdio>\n{}{}__global__ void picks(float* p, float* q) {{ float v[16]; for (int i = 0; i < 16; i++) v[i] = p[i];\n\
             float* s = {pointer}; for (int i = 0; i < 16; i++) p[i] = s[15 - i]; if (!p[99]) printf(\"%p\", p); }}\n",
            sum("__launch_bounds__(256, 8)", "spilled", 64, ""),
            sum("", "printed", 8, print)
        )
    };
    let shop = accepted(&source(
        "",
        "if (m < 0) printf(\"%f %f %f %f\", a[0], a[1], a[2], a[3]);",
        "v",
    ));
    shop.write("k.cu", source("1", "", "q ? q : v"));
    let run = shop.run(&format!("{CHECK} -- {NVCC} -c k.cu")).exits(1);
    assert_eq!(run.findings("local-array").len(), 3, "{run}");
}

#[test]
fn a_linked_callees_array_counts_and_another_kernels_printf_excuses_none() {
    let source = |index: &str, pointer: &str| {
        format!(
            "#include <cstdio>\n__device__ __noinline__ float pick(float* p, int j) {{ float a[16]; for (int i = 0; i < 16; i++) a[i] = p[i]; p[0] = 0; return a[{index}]; }}\n\
             __device__ __noinline__ float last(float* p) {{ return p[15]; }}\n\
             __global__ void calls(float* p, int j) {{ p[0] = pick(p, j); }}\n\
             __global__ void passes(float* p) {{ float a[16]; for (int i = 0; i < 16; i++) a[i] = p[2 * i]; printf(\"%f\", last({pointer})); }}\n\
             __global__ void logs(int n) {{ printf(\"%d %d %d %d %d %d %d %d %d\", n, n, n, n, n, n, n, n, n); }}\n"
        )
    };
    let (shop, build) = (Workshop::new(), format!("{NVCC} -rdc=true -c k.cu"));
    shop.write("k.cu", source("3", "p"));
    shop.run(&format!("update -- {build}")).exits(0);
    shop.write("k.cu", source("j", "a"));
    let run = shop.run(&format!("{CHECK} -- {build}")).exits(1);
    assert_eq!(run.findings("local-array").len(), 2, "{run}");
}

#[test]
fn a_long_list_of_parameters_gives_way_to_the_kernels_place() {
    let overload = |width| {
        kernel("k", width).replace(
            "(volatile",
            &format!("({}volatile", "const double*, ".repeat(5)),
        )
    };
    let shop = accepted(&(kernel("k", 8) + &overload(8)));
    shop.write("k.cu", kernel("k", 8) + &overload(100));
    shop.run(&format!("check --try-fixes 0 -- {NVCC} -c k.cu"))
        .exits(1)
        .says("error: k (k.cu:2)\n");
}

#[test]
fn half_of_a_rename_is_no_cause_although_it_empties_the_kernel() {
    let source = |switch: &str, width: u32| {
        let work = function("__device__ void work", 777).replace("777", "N");
        format!(
            "#define N {width}\n#define {switch}\n{work}{}__global__ void k(float* p) {{\n#ifdef {switch}\nwork(p);\n#endif\n}}\n",
            "\n".repeat(9)
        )
    };
    let shop = accepted(&source("ON", 20));
    shop.write("k.cu", source("LIB_ON", 100));
    assert_eq!(
        cause(&explained(&shop, "", ""), "occupancy")["name"],
        "k.cu:1"
    );
}

#[test]
fn a_gain_is_no_part_of_a_flags_loss() {
    let shop = accepted(&kernel("k", 100));
    shop.write("k.cu", kernel("k", 50));
    assert_eq!(
        cause(&explained(&shop, "", "-maxrregcount=32"), "spills")["name"],
        "-maxrregcount=32"
    );
}

#[test]
fn printf_beside_a_sine_and_its_cosine_is_no_local_array() {
    let source = |print: &str| {
        format!(
            "#include <cstdio>\n__global__ void k(float* p) {{ float x = p[0]; p[1] = sinf(x); p[2] = cosf(x); {print} }}\n"
        )
    };
    let shop = accepted(&source(""));
    shop.write("k.cu", source("printf(\"%f %f %f\", p[3], p[4], p[5]);"));
    shop.run(&format!("{CHECK} -- {NVCC} -c k.cu"))
        .exits(0)
        .says("for the arguments of a call such as printf");
}
