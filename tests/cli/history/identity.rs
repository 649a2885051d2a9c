//! Which kernel is which, where names and numbers mislead.

use super::base::commit;
use super::change::{accepted, check};
use super::{CHECK, NVCC};
use crate::support::cuda::kernel;
use crate::support::outline::outline;
use crate::support::workshop::Workshop;
use crate::support::{BASELINE, Project};

const EACH: &str = "template <class F> __global__ void each(F f) { f(); }\n\
    #define FORALL(...) each<<<1, 256>>>([=] __device__ () { __VA_ARGS__ })\n";

/// A definition with lines of its own, and about this many values in registers.
fn body(word: &str, width: u32) -> String {
    format!(
        "  const int n = {width};\n  float {word}[n];\n#pragma unroll\n  for (int i = 0; i < n; i++) {word}[i] = p[i];\n\
         #pragma unroll\n  for (int i = 0; i < n; i++) p[i] = {word}[n - 1 - i];\n"
    )
}

#[test]
fn a_kernel_is_followed_although_a_name_passes_from_one_to_another() {
    let named = |name, word, width| {
        format!(
            "__global__ void {name}(volatile float* p) {{\n{}}}\n",
            body(word, width)
        )
    };
    let takes_a_name = [
        named("gemm", "slow", 100) + &named("gemm_v2", "quick", 8),
        named("gemm", "quick", 70),
        "gemm".into(),
    ];
    let leaves_its_name = [
        named("gemm", "quick", 8),
        named("gemm", "fresh", 8) + &named("plain", "quick", 70),
        "plain".into(),
    ];
    for [before, after, name] in [takes_a_name, leaves_its_name] {
        let shop = accepted(&before);
        shop.write("k.cu", after);
        for options in ["", "--base HEAD"] {
            let found = outline(&check(&shop, options).exits(1));
            assert!(
                found.contains(&format!("error occupancy {name}")),
                "{found:?}"
            );
        }
        shop.run(&format!("update --base HEAD -- {NVCC} -c k.cu"))
            .exits(0);
        check(&shop, "--base HEAD").exits(0);
        commit(&shop);
        check(&shop, "").exits(0);
    }
}

#[test]
fn lambdas_are_followed_from_the_commit_that_wrote_their_own_rows() {
    let source = |lambdas: &[(&str, u32)]| {
        let launch = |&(word, width): &(&str, u32)| {
            format!("each<<<1, 256>>>(ON_GPU() {{\n{}}});", body(word, width))
        };
        "#define ON_GPU [=] __device__\ntemplate <class F> __global__ void each(F f) { f(); }\nvoid step(volatile float* p) { ".to_owned()
            + &String::from_iter(lambdas.iter().map(launch)) + "}\n"
    };
    let (shop, build) = (
        Workshop::new(),
        format!("-- {NVCC} --extended-lambda -c k.cu"),
    );
    shop.write("k.cu", source(&[("light", 8), ("heavy", 100)]))
        .write(".gitignore", "*.o\n");
    shop.run(&format!("update {build}")).exits(0);
    commit(&shop);
    commit(shop.write(
        "k.cu",
        source(&[("added", 100), ("light", 8), ("heavy", 100)]),
    ));
    commit(shop.write(BASELINE, shop.read(BASELINE) + "# A later commit.\n"));
    shop.run(&format!("{CHECK} {build}")).exits(0);
    shop.write(
        "k.cu",
        source(&[("added", 100), ("light", 70), ("heavy", 100)]),
    );
    shop.run(&format!("{CHECK} {build}")).exits(1);
}

fn lambda(word: &str, width: u32) -> String {
    format!(
        "each<<<1, 256>>>([=] __device__ () {{\n{}}});\n",
        body(word, width)
    )
}

fn step(launches: &[String]) -> String {
    format!(
        "template <int D> void step(volatile float* p) {{\n{}}}\ntemplate void step<2>(volatile float*);\n",
        launches.concat()
    )
}

/// Commits `before` and its baseline. Each of `after` then gives that exit code, with a parent and without.
#[track_caller]
fn judged(before: String, after: &[(String, i32)]) -> (Workshop, String) {
    let (shop, build) = (
        Workshop::new(),
        "-- nvcc -arch=sm_80 --extended-lambda -cubin k.cu",
    );
    shop.write("k.cu", EACH.to_owned() + &before)
        .write(".gitignore", "*.cubin\n");
    shop.run(&format!("update {build}")).exits(0);
    commit(&shop);
    for (text, code) in after {
        shop.write("k.cu", EACH.to_owned() + text);
        for options in ["", "--base HEAD"] {
            let run = shop.run(&format!("{CHECK} {options} {build}")).exits(*code);
            assert!(!run.stdout.contains("this is the worst"), "{run}");
        }
    }
    (shop, build.to_owned())
}

#[test]
fn a_lambda_that_is_not_compiled_takes_no_number() {
    for [start, end] in [
        ["#ifdef CHECKS\n", "#endif\n"],
        ["if constexpr (D == 3) {\n", "}\n"],
    ] {
        let idle = [start, &lambda("idle", 8), end].concat();
        judged(
            step(&[idle.clone(), lambda("heavy", 100), lambda("light", 8)]),
            &[
                (step(&[idle.clone(), lambda("light", 70)]), 1),
                (
                    step(&[
                        idle,
                        lambda("heavy", 100),
                        lambda("added", 100),
                        lambda("light", 8),
                    ]),
                    0,
                ),
            ],
        );
    }
}

#[test]
fn a_lambda_that_a_macro_makes_is_followed() {
    let made = |word, width| format!("FORALL(\n{});\n", body(word, width));
    judged(
        step(&[made("heavy", 100), made("light", 8)]),
        &[
            (step(&[made("light", 70)]), 1),
            (
                step(&[made("heavy", 100), made("added", 100), made("light", 8)]),
                0,
            ),
        ],
    );
}

#[test]
fn a_functor_is_followed_through_a_rename_and_from_a_lambda() {
    let functor = |name: &str, width| {
        format!(
            "struct {name} {{ volatile float* p; __device__ void operator()() {{\n{}}} }};\n",
            body("own", width)
        ) + &step(&[format!("each<<<1, 256>>>({name}{{p}});\n")])
    };
    let more = String::from_iter((0..20).map(|nth| format!("p[{nth}] = {nth}0;\n")));
    let grown = functor("Transport", 70).replace("  const int n", &(more + "  const int n"));
    judged(
        functor("Advect", 8),
        &[
            (functor("Transport", 8), 0),
            (functor("Transport", 70), 1),
            (grown, 1),
        ],
    );
    judged(step(&[lambda("own", 8)]), &[(functor("Advect", 70), 1)]);
    let other = |launches: &[String]| step(launches).replace("step", "other");
    judged(
        functor("Advect", 8) + &other(&[lambda("heavy", 100)]),
        &[(other(&[lambda("own", 70), lambda("heavy", 100)]), 1)],
    );
}

#[test]
fn an_accept_holds_after_another_branch_has_inserted_a_lambda() {
    let source = |first: &[String], width| {
        step(&[first, &[lambda("heavy", 100), lambda("light", width)]].concat())
    };
    let (shop, build) = judged(source(&[], 8), &[]);
    shop.write("k.cu", EACH.to_owned() + &source(&[], 70));
    shop.run(&format!("update --base HEAD {build}")).exits(0);
    let accept = shop.read(BASELINE);
    shop.git(&["checkout", "."]);
    let added = [lambda("added", 8)];
    commit(shop.write("k.cu", EACH.to_owned() + &source(&added, 8)));
    commit(
        shop.write("k.cu", EACH.to_owned() + &source(&added, 70))
            .write(BASELINE, accept),
    );
    for options in ["", "--base HEAD^"] {
        shop.run(&format!("{CHECK} {options} {build}")).exits(0);
    }
}

#[test]
fn a_region_that_is_not_compiled_takes_no_number() {
    let project = Project::new();
    let write = |regions: &[(&str, u32)]| {
        let region = |word: &str| {
            format!(
                "!$acc parallel loop\ndo i = 1, n\n{word}(i) = 2 * {word}(i)\n{word}(1) = 0\nend do\n"
            )
        };
        let own = String::from_iter(regions.iter().map(|(word, _)| region(word)));
        project.write(
            "t.F90",
            format!(
                "subroutine step()\n#ifdef CHECKS\n{}#endif\n{own}end subroutine\n",
                region("idle")
            ),
        );
        let record = |(nth, (_, registers)): (usize, &(&str, u32))| {
            format!(
                "ptxas info    : Compiling entry function 'nvkernel_step__F1L{nth}_{nth}_' for 'sm_80'\n\
             ptxas info    : Used {registers} registers\n"
            )
        };
        project.write(
            "build.log",
            String::from_iter(regions.iter().enumerate().map(record)),
        );
    };
    write(&[("light", 24)]);
    project.run("update build.log").exits(0);
    commit(&project);
    write(&[("added", 120), ("light", 24)]);
    project.run("check build.log").exits(0);
    write(&[("added", 24), ("light", 120)]);
    project.run("check build.log").exits(1);
}

#[test]
fn a_lambda_that_a_macro_repeats_or_wraps_is_followed() {
    for (definition, [start, end]) in [
        (
            "if (p) { __VA_ARGS__ } else { __VA_ARGS__ }",
            ["DISPATCH(\n", ");\n"],
        ),
        (
            "[&] { if (p) return __VA_ARGS__(); return __VA_ARGS__(); }()",
            ["DISPATCH([&] {\n", "});\n"],
        ),
    ] {
        let source = |lambdas: &[String]| {
            format!("#define DISPATCH(...) {definition}\n")
                + &step(&[[start, &lambdas.concat(), end].concat()])
        };
        judged(
            source(&[lambda("light", 8)]),
            &[
                (source(&[lambda("added", 100), lambda("light", 8)]), 0),
                (source(&[lambda("added", 8), lambda("light", 70)]), 1),
            ],
        );
    }
}

#[test]
fn a_new_kernel_does_not_fail_against_a_deleted_namesakes_row() {
    let shop = accepted(&(kernel("k", 8) + &kernel("again", 8)));
    commit(shop.write("k.cu", kernel("k", 8)));
    shop.write("k.cu", kernel("k", 8) + &kernel("again", 100));
    check(&shop, "--base HEAD")
        .exits(0)
        .says("regguard update --base");
    shop.run(&format!("update --base HEAD -- {NVCC} -c k.cu"))
        .exits(0);
    check(&shop, "").exits(0);
}

#[test]
fn a_lambda_that_may_have_moved_keeps_its_row_although_another_takes_its_number() {
    let (shop, build) = judged(
        step(&[lambda("moves", 8), lambda("stays", 100)]) + &kernel("apart", 8),
        &[],
    );
    let stored = shop.read(BASELINE);
    let other = |width| EACH.to_owned() + &step(&[lambda("moves", width)]).replace("step", "other");
    shop.write(
        "k.cu",
        EACH.to_owned() + &step(&[lambda("stays", 100)]) + &kernel("apart", 8),
    )
    .write("new.cu", other(8));
    shop.run(&format!("update {build}"))
        .exits(0)
        .says("not compiled (new.cu)");
    shop.run(&format!("update --only apart {build}")).exits(0);
    assert_eq!(shop.read(BASELINE), stored);
    shop.write("new.cu", other(70));
    shop.run(&format!("{CHECK} {build} new.cu")).exits(1);
    shop.write(
        "k.cu",
        EACH.to_owned() + &step(&[lambda("stays", 200)]) + &kernel("apart", 8),
    );
    for options in ["--base HEAD", "--partial", ""] {
        shop.write(BASELINE, &stored);
        let report = shop
            .run(&format!("{CHECK} {options} {build}"))
            .exits(1)
            .json();
        assert!(report["accept"].is_null(), "{report}");
        let advice = report["diagnostics"][0]["message"].as_str().unwrap();
        shop.run(
            advice
                .split_once("really gone, accept with: regguard ")
                .unwrap()
                .1,
        )
        .exits(0);
        shop.run(&format!("{CHECK} {options} {build}")).exits(0);
    }
    assert!(!shop.read(BASELINE).contains("#2"));
}

#[test]
fn the_repeats_of_a_lambda_keep_their_order_only_while_their_macro_does() {
    let source = |[first, second]: [u32; 2]| {
        format!(
            "#define BOTH(...) {{ const int W = {first}; __VA_ARGS__ }} {{ const int W = {second}; __VA_ARGS__ }}\n"
        ) + &step(&[format!(
            "BOTH({});\n",
            lambda("own", 1).replace("n = 1", "n = W")
        )])
    };
    let (shop, build) = judged(source([100, 30]), &[(source([30, 100]), 0)]);
    shop.write("k.cu", EACH.to_owned() + &source([70, 8]));
    shop.run(&format!("{CHECK} {build}"))
        .exits(1)
        .says("is a guess");
}

#[test]
fn a_dispatching_macro_whose_types_change_places_has_the_same_kernels() {
    let source = |values: &str| {
        "#define BOTH(t, A, B, ...) [&] { if (t) { const int W = A; __VA_ARGS__(); } else { const int W = B; __VA_ARGS__(); } }()\n".to_owned()
            + &step(&[format!("BOTH(int{{int(p[0])}} /* ; */, {values}, [&] {{\n{}}});\n", lambda("own", 1).replace("n = 1", "n = W"))])
    };
    judged(source("100, 30"), &[(source("30, 100"), 0)]);
}

#[test]
fn an_accept_that_renames_stale_rows_loosens_nothing() {
    let source = |[first, second]: [&str; 2], [heavy, own]: [u32; 2]| {
        let named = |name, word, width| {
            format!(
                "__global__ void {name}(volatile float* p) {{\n{}}}\n",
                body(word, width)
            )
        };
        named(first, "light", 8) + &named(second, "heavy", heavy) + &named("own", "own", own)
    };
    let shop = accepted(&source(["blur", "scan"], [100, 8]));
    commit(shop.write("k.cu", source(["smooth", "prefix"], [70, 8])));
    shop.write("k.cu", source(["smooth", "prefix"], [70, 100]));
    shop.run(&format!("update --base HEAD -- {NVCC} -c k.cu"))
        .exits(0);
    check(&shop, "--base HEAD").exits(0);
}

#[test]
fn an_update_of_another_kernel_keeps_the_row_of_a_lambda_that_changed_its_function() {
    let apart = kernel("apart", 8);
    let (shop, build) = judged(
        step(&[lambda("moves", 8), lambda("stays", 100)]) + &apart,
        &[],
    );
    let other = step(&[lambda("moves", 8)]).replace("step", "other");
    shop.write(
        "k.cu",
        EACH.to_owned() + &step(&[lambda("stays", 100)]) + &apart + &other,
    );
    shop.run(&format!("update --only apart {build}")).exits(0);
    assert!(shop.read(BASELINE).contains("each<other<2>"));
}

#[test]
fn a_rename_hides_no_loosened_row() {
    let shop = accepted(&kernel("scan", 8));
    shop.write("k.cu", kernel("scan_rows", 100));
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    shop.write("k.cu", kernel("scan_rows", 8));
    check(&shop, "--base HEAD")
        .exits(1)
        .says("has no such loss");
}

fn host(name: &str, launches: &[String]) -> String {
    format!(
        "void {name}(volatile float* p) {{\n{}}}\n",
        launches.concat()
    )
}

#[test]
fn a_lambda_is_followed_into_the_place_of_one_that_had_its_new_figures() {
    let before = host("one", &[lambda("light", 8)]) + &host("two", &[lambda("heavy", 100)]);
    let swapped =
        |width| host("one", &[lambda("heavy", 100)]) + &host("two", &[lambda("light", width)]);
    judged(
        before,
        &[
            (swapped(8), 0),
            (swapped(100), 1),
            (host("two", &[lambda("light", 100)]), 1),
        ],
    );
}

#[test]
fn rows_that_an_uncommitted_update_left_alone_are_still_followed() {
    let source = |width, launches: &[String]| kernel("k", width) + &host("one", launches);
    let (shop, build) = judged(source(8, &[lambda("light", 8)]), &[]);
    shop.write(
        "k.cu",
        EACH.to_owned() + &source(100, &[lambda("light", 8)]),
    );
    shop.run(&format!("update {build}")).exits(0);
    shop.write(
        "k.cu",
        EACH.to_owned() + &source(100, &[lambda("added", 100), lambda("light", 8)]),
    );
    shop.run(&format!("{CHECK} {build}")).exits(0);
}

#[test]
fn lambdas_are_followed_in_namesake_functions_and_from_one_file_to_another() {
    let (shop, build) = (
        Workshop::new(),
        "-- nvcc -arch=sm_80 --extended-lambda -c a.cu b.cu",
    );
    let write = |[a, b]: [&[(&str, u32)]; 2]| {
        for (file, lambdas) in [("a", a), ("b", b)] {
            let launches = Vec::from_iter(lambdas.iter().map(|&(word, width)| lambda(word, width)));
            shop.write(
                &format!("{file}.cu"),
                format!(
                    "{EACH}static {}auto {file} = run;\n",
                    host("run", &launches)
                ),
            );
        }
    };
    write([&[("light", 8)], &[("heavy", 100)]]);
    shop.write(".gitignore", "*.o\n");
    shop.run(&format!("update {build}")).exits(0);
    commit(&shop);
    type Kernels<'a> = &'a [(&'a str, u32)];
    let changes: [([Kernels; 2], i32); 3] = [
        ([&[("added", 100), ("light", 8)], &[("heavy", 100)]], 0),
        ([&[("heavy", 100)], &[("light", 8)]], 0),
        ([&[], &[("light", 100), ("heavy", 100)]], 1),
    ];
    for (lambdas, code) in changes {
        write(lambdas);
        for options in ["", "--base HEAD"] {
            shop.run(&format!("{CHECK} {options} {build}")).exits(code);
        }
    }
}
