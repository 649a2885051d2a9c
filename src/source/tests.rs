use super::*;
use crate::model::{Figures, Kind, Level, Standing, Verdict};

/// Where the kernel with this symbol is put, in a tree of these files.
fn place(files: &[(&str, &str)], symbol: &str, hint: Option<&str>) -> String {
    place_row(files, symbol, hint, Some(32))
}

fn place_row(
    files: &[(&str, &str)],
    symbol: &str,
    hint: Option<&str>,
    registers: Option<u32>,
) -> String {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let figures = Figures {
        registers,
        ..Figures::default()
    };
    let mut measurement = Measurement::default();
    measurement.kernels.push(Function {
        source: hint.map(Text::from),
        ..Function::kernel(Some(symbol.into()), None, figures)
    });
    names::assign(&mut measurement);
    let name = measurement.kernels[0].name.clone();
    let finding = Finding {
        kind: if registers.is_some() {
            Kind::Kernel
        } else {
            Kind::DeviceFunction
        },
        symbol: Some(symbol.into()),
        after: Some(Standing {
            figures,
            ..Standing::default()
        }),
        ..Finding::new(Rule::Spills, Level::Error, name, Default::default())
    };
    let mut report = Report {
        parent: None,
        version: 1,
        baseline_path: None,
        full_text: None,
        loosened: Vec::new(),
        policy: None,
        blame: None,
        kernels: 0,
        units: None,
        is_of_touched: false,
        verdict: Verdict::Fail,
        variant: String::new(),
        shard: None,
        toolchain_change: None,
        measured: 1,
        paired: 1,
        diagnostics: Vec::new(),
        findings: vec![finding],
        accept: None,
        accepted: None,
    };
    locate(root.path(), &mut report, &measurement, &[]);
    let location = report.findings[0].location.as_ref();
    location.map(Location::to_string).unwrap_or_default()
}

#[test]
fn namespaces_tell_namesakes_apart() {
    let files = [(
        "k.cu",
        "__global__ void k() {}
         namespace a { __global__ void k() {}
         namespace b { __global__ void k() {} } }
         namespace c { extern \"C\" __global__ void plain() {} __global__ void only() {} }",
    )];
    assert_eq!(place(&files, "_Z1kv", None), "k.cu:1");
    assert_eq!(place(&files, "_ZN1a1kEv", None), "k.cu:2");
    assert_eq!(place(&files, "_ZN1a1b1kEv", None), "k.cu:3");
    assert_eq!(place(&files, "plain", None), "k.cu:4");
    assert_eq!(place(&files, "_ZN1d4onlyEv", None), "");
}

#[test]
fn overloads_are_told_by_their_parameters() {
    let files = [(
        "k.cu",
        "__global__ void k(float* x) {}
         __global__ void k(double* x) {}
         __global__ void k(float* x, int n) {}
         template <class T> __global__ void k(T* x) {}
         __global__ void k(A a, A b, A c) {}
         __global__ void k(B a, B b, B c) {}",
    )];
    assert_eq!(place(&files, "_Z1kPf", None), "k.cu:1");
    assert_eq!(place(&files, "_Z1kPd", None), "k.cu:2");
    assert_eq!(place(&files, "_Z1kPfi", None), "k.cu:3");
    assert_eq!(place(&files, "_Z1kIfEvPT_", None), "k.cu:4");
    assert_eq!(place(&files, "_Z1k1BS_S_", None), "k.cu:6");
    assert_eq!(place(&files, "_Z1kiii", None), "k.cu");
}

#[test]
fn a_specialisation_has_its_own_line() {
    let files = [(
        "k.cu",
        "template <class T, int N> __global__ void k(T*) {}
         template <> __global__ void k<float, 4>(float*) {}
         template <> __global__ void k<double, TILE>(double*) {}
         template __global__ void k<float, 8>(float*);",
    )];
    assert_eq!(place(&files, "_Z1kIfLi8EEvPT_", None), "k.cu:1");
    assert_eq!(place(&files, "_Z1kIfLi4EEvPT_", None), "k.cu:2");
    assert_eq!(place(&files, "_Z1kIdLi4EEvPT_", None), "k.cu");
}

#[test]
fn namesakes_in_several_files_need_the_hint() {
    let kernel = "static __global__ void k() {}";
    let files = [("a/k.cu", kernel), ("b/k.cu", kernel)];
    assert_eq!(place(&files, "_Z1kv", None), "");
    assert_eq!(place(&files, "_Z1kv", Some("k.cu")), "");
    assert_eq!(place(&files, "_Z1kv", Some("/ci/b/k.cu")), "b/k.cu:1");
}

#[test]
fn macros_can_stand_for_global() {
    let files = [
        ("m.h", "#define G __global__\n#define ENTRY(n) G void"),
        ("k.cu", "void k(int) {}\nENTRY(1) k(long) {}\nDEFINE(made)"),
    ];
    assert_eq!(place(&files, "_Z1kl", None), "k.cu:2");
    assert_eq!(place(&files, "_Z4madev", None), "");
    assert_eq!(place(&files, "_Z4madev", Some("k.cu")), "k.cu");
}

#[test]
fn ignored_copies_and_library_kernels_are_passed_over() {
    let kernel = "__global__ void k() {}\nnamespace cub { __global__ void k() {} }";
    let files = [
        (".gitignore", "out"),
        ("out/k.cu", kernel),
        ("k.cu", kernel),
    ];
    assert_eq!(place(&files, "_Z1kv", None), "k.cu:1");
    assert_eq!(place(&files, "_ZN3cub1kEv", Some("k.cu")), "");
}

#[test]
fn a_device_function_is_not_its_host_namesake() {
    let files = [
        ("host.cpp", "int fib(int n) {}"),
        ("k.cu", "\n__device__ __noinline__ int fib(int n) {}"),
    ];
    assert_eq!(place_row(&files, "_Z3fibi", None, None), "k.cu:2");
    assert_eq!(place(&files, "_Z3fibi", None), "");
}

#[test]
fn fortran_kernels_are_found_in_either_spelling() {
    let module = |name| {
        format!("module {name}\ncontains\nattributes(global) subroutine Step(a)\nend\nend module")
    };
    let (heat, wave) = (module("Heat_Mod"), module("wave"));
    let files = [("heat.F90", heat.as_str()), ("wave.cuf", wave.as_str())];
    assert_eq!(place(&files, "__heat_mod_NMOD_step", None), "heat.F90:3");
    assert_eq!(place(&files, "heat_mod_step_", None), "heat.F90:3");
    assert_eq!(place(&files, "wave_step_", None), "wave.cuf:3");
    assert_eq!(place(&files, "__other_NMOD_step", None), "");
}

#[test]
fn regions_sit_on_the_line_in_their_symbol() {
    let files = [
        ("a.c", "int main() {\n#pragma omp target\n}"),
        (
            "b.cpp",
            "\n\n\nint main() {\n#pragma omp target\n}\nvoid f(int) {\n\n}",
        ),
        ("c.f90", "subroutine Solve\n!$acc kernels\nend"),
    ];
    assert_eq!(place(&files, "__xl_main_l2_OL_1", None), "a.c:2");
    assert_eq!(
        place(&files, "__omp_offloading_10_4d_main_l5", None),
        "b.cpp:5"
    );
    assert_eq!(place(&files, "nvkernel__Z1fi_F1L8_2", None), "b.cpp:8");
    assert_eq!(place(&files, "solve_2_gpu__red", None), "c.f90:2");
    assert_eq!(place(&files, "solve_90_gpu", None), "c.f90");
    assert_eq!(place(&files, "main_90_gpu", None), "");
}

#[test]
fn a_namesake_with_other_namespaces_and_parameters_is_not_taken() {
    let files = [("a.cu", "__global__ void k(float* x, int n) {}\n")];
    assert_eq!(place(&files, "_ZN1b1kEPfi", None), "a.cu:1");
    assert_eq!(place(&files, "_ZN1b1kEv", None), "");
    assert_eq!(place(&[], "_ZN1b1kEv", None), "");
}
