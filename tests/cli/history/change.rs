//! What a change is answerable for, and which kernel is which across its diff.

use super::base::commit;
use super::{CHECK, NVCC};
use crate::support::cuda::{function, kernel};
use crate::support::outline::Outlined;
use crate::support::workshop::Workshop;
use crate::support::{BASELINE, Ended};

/// A commit of `k.cu` and its baseline.
pub fn accepted(source: &str) -> Workshop {
    let shop = Workshop::new();
    shop.write("k.cu", source).write(".gitignore", "*.o\n");
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    commit(&shop);
    shop
}

pub fn check(shop: &Workshop, options: &str) -> Ended {
    shop.run(&format!("{CHECK} {options} -- {NVCC} -c k.cu"))
}

#[test]
fn a_gain_that_was_never_stored_is_protected_and_its_loss_can_be_accepted() {
    let shop = accepted(&kernel("k", 100));
    commit(shop.write("k.cu", kernel("k", 8)));
    shop.write("k.cu", kernel("k", 100));
    check(&shop, "").exits(0);
    check(&shop, "--base HEAD")
        .exits(1)
        .gives(&["error occupancy k"]);
    shop.run(&format!("update --base HEAD -- {NVCC} -c k.cu"))
        .exits(0);
    assert!(shop.read(BASELINE).contains("accepted:"));
    check(&shop, "--base HEAD").exits(0);
}

#[test]
fn an_accept_leaves_an_inherited_loss_out() {
    let shop = accepted(&(kernel("old", 8) + &kernel("own", 8)));
    commit(shop.write("k.cu", kernel("old", 100) + &kernel("own", 8)));
    shop.write("k.cu", kernel("old", 100) + &kernel("own", 100));
    shop.run(&format!("update --base HEAD -- {NVCC} -c k.cu"))
        .exits(0);
    check(&shop, "--base HEAD").exits(0);
    check(&shop, "").exits(1).gives(&["error occupancy old"]);
}

#[test]
fn a_baseline_that_is_loosened_for_no_loss_fails() {
    let shop = accepted(&kernel("k", 8));
    shop.write("k.cu", kernel("k", 100));
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    shop.write("k.cu", kernel("k", 8));
    check(&shop, "--base HEAD")
        .exits(1)
        .says("its build has no such loss");
}

#[test]
fn a_row_is_not_loosened_to_a_deleted_kernels_figures() {
    let other = |width| kernel("other", width).replace("p[", "p[3 * ");
    let shop = accepted(&(kernel("alpha", 8) + &other(100)));
    shop.write("k.cu", kernel("alpha2", 100));
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    shop.write("k.cu", kernel("alpha2", 8));
    check(&shop, "--base HEAD")
        .exits(1)
        .says("its build has no such loss");
}

#[test]
fn a_kernel_that_comes_back_answers_to_its_row_and_a_new_namesake_does_not() {
    let source = |is_on: u32, width| {
        format!(
            "{}#if {is_on}\n{}#endif\n",
            kernel("other", 8),
            kernel("k", width)
        )
    };
    for (parents, code) in [(source(0, 100), 1), (kernel("other", 8), 0)] {
        let shop = accepted(&source(1, 8));
        commit(shop.write("k.cu", parents));
        shop.write("k.cu", source(1, 100));
        check(&shop, "--base HEAD").exits(code).says("occupancy");
    }
}

#[test]
fn a_row_that_was_only_renamed_or_deleted_accepts_nothing() {
    let shop = accepted(&(kernel("foo", 100) + &kernel("other", 8)));
    commit(shop.write("k.cu", kernel("foo2", 8) + &kernel("other", 8)));
    shop.write("k.cu", kernel("foo2", 100) + &kernel("other", 8));
    for name in ["foo2", "unrelated"] {
        shop.sh(&format!(
            "git checkout -q {BASELINE}; sed -i s/foo/{name}/ {BASELINE}"
        ));
        shop.sh(&format!("sed -i '/unrelated/,/sm_/d' {BASELINE}"));
        check(&shop, "--base HEAD").exits(1);
    }
    shop.sh(&format!("git checkout -q {BASELINE}"));
    shop.run(&format!("update --base HEAD -- {NVCC} -c k.cu"))
        .exits(0);
    check(&shop, "--base HEAD").exits(0);
}

#[test]
fn a_new_kernel_that_the_default_branch_would_pair_with_a_deleted_one_asks_for_an_accept() {
    let source = |widths: &[u32]| {
        let instance = |width| format!("template __global__ void k<{width}>(volatile float*);\n");
        format!("template <int N> {}", kernel("k", 777).replace("777", "N"))
            + &String::from_iter(widths.iter().map(instance))
    };
    let shop = accepted(&source(&[8, 50]));
    commit(shop.write("k.cu", source(&[50])));
    shop.write("k.cu", source(&[50, 100]));
    let run = check(&shop, "--base HEAD").exits(0);
    assert_eq!(run.findings("occupancy")[0]["level"], "warning");
    shop.run(&format!("update --base HEAD -- {NVCC} -c k.cu"))
        .exits(0);
    check(&shop, "").exits(0);
}

#[test]
fn a_loss_from_the_build_command_alone_is_not_inherited() {
    let shop = accepted(&format!(
        "#ifdef WIDE\n{}#else\n{}#endif\n",
        kernel("k", 100),
        kernel("k", 8)
    ));
    let run = shop.run(&format!("{CHECK} --base HEAD -- {NVCC} -DWIDE -c k.cu"));
    let run = run.exits(1).says("now with `-DWIDE`");
    assert_eq!(run.findings("occupancy")[0]["level"], "error");
}

#[test]
fn the_diff_follows_a_wholly_new_name_from_the_baselines_commit() {
    let shop = accepted(&kernel("blur", 8));
    shop.write("k.cu", kernel("smooth", 100));
    let run = check(&shop, "").exits(1);
    assert_eq!(run.findings("occupancy")[0]["previous_name"], "blur");
    assert!(!run.stdout.contains("guess"), "{run}");
}

#[test]
fn an_overload_that_begins_to_spill_is_not_the_one_that_stopped() {
    let source = |heavy: &str, light: &str| {
        let head = "__device__ __noinline__ void f";
        function(head, 100).replace("float", heavy)
            + &function(head, 4).replace("float", light)
            + "__global__ void __launch_bounds__(1024) k(float* p) { f(p); f((int*)p); }\n"
    };
    let shop = accepted(&source("float", "int"));
    shop.write("k.cu", source("int", "float"));
    let run = check(&shop, "").exits(1);
    assert!(
        run.findings("spills")
            .iter()
            .any(|found| found["name"] == "f"),
        "{run}"
    );
}

#[test]
fn a_renamed_kernel_is_followed_past_a_wrapper_that_takes_its_name_and_to_another_place() {
    let shop = accepted(&(kernel("blur", 8) + &kernel("other", 8)));
    let wrapper = "void blur(volatile float* p) { blur_kernel<<<1, 256>>>(p); }\n";
    shop.write(
        "k.cu",
        kernel("other", 8) + &kernel("blur_kernel", 100) + wrapper,
    );
    let run = check(&shop, "").exits(1);
    assert_eq!(run.findings("occupancy")[0]["previous_name"], "blur");
}

#[test]
fn line_endings_put_no_stranger_in_a_deleted_kernels_place() {
    let shop = accepted(&(kernel("zero", 8) + &kernel("other", 8)));
    shop.write(
        "k.cu",
        (kernel("other", 8) + &kernel("solve", 100)).replace('\n', "\r\n"),
    );
    check(&shop, "").exits(0);
}

#[test]
fn an_accept_records_new_flags_beside_an_inherited_loss() {
    let source = |values| format!("#ifdef WIDE\n#endif\n{}", kernel("k", values));
    let shop = accepted(&source(8));
    shop.write("Makefile", format!("all:\n\t{NVCC} -c k.cu\n"));
    commit(shop.write("k.cu", source(100)));
    shop.write("Makefile", format!("all:\n\t{NVCC} -DWIDE -c k.cu\n"));
    shop.run("update --base HEAD -- make").exits(0);
    commit(&shop);
    let run = shop.run(&format!("{CHECK} --base HEAD -- make"));
    run.exits(0).gives(&["notice occupancy k"]);
}

#[test]
fn a_command_that_may_have_changed_excuses_no_source_that_lacks_flags() {
    let shop = accepted(&kernel("k", 8));
    let workflow = ".github/workflows/gate.yml";
    commit(
        shop.write("new.cu", kernel("fresh", 100))
            .write(workflow, "old")
            .write("gate.py", "run('regguard', 'check'); source settings\n")
            .write("settings", "CAP=32")
            .write("gate.env", "CAP=-maxrregcount=32")
            .write("notes", "# CI runs `regguard check`.\n"),
    );
    let check = |flags: &str| {
        shop.run(&format!(
            "{CHECK} --base HEAD -- sh -c '{NVCC} -c k.cu; {NVCC} {flags} -c new.cu'"
        ))
    };
    check("").exits(0);
    check("-maxrregcount 32")
        .exits(4)
        .says("has no flags for new.cu");
    for (file, text, code) in [
        (workflow, "new", 4),
        ("gate.py", "", 4),
        ("gate.env", "", 4),
        ("settings", "", 4),
        (
            "gate.py",
            "run('regguard', 'check'); source settings\n# Why.\n",
            0,
        ),
        ("notes", "./app -n 10", 0),
    ] {
        shop.write(file, text);
        let run = check("").exits(code);
        assert_eq!(run.stdout.contains("uncompared-kernels"), code == 4);
        shop.sh("git checkout -q .");
    }
}

#[test]
fn an_accept_drops_a_deleted_row_only_when_it_is_asked_to() {
    for (options, stays) in [("", true), ("--only gone", false), ("--prune", false)] {
        let shop = accepted(&(kernel("k", 8) + &kernel("gone", 8)));
        shop.write("k.cu", kernel("k", 8));
        shop.run(&format!("update --base HEAD {options} -- {NVCC} -c k.cu"))
            .exits(0);
        assert_eq!(shop.read(BASELINE).contains("gone"), stays, "{options}");
    }
}

#[test]
fn an_accept_leaves_a_namesakes_inherited_loss_out() {
    let (shop, build) = (Workshop::new(), format!("-- sh -c '{NVCC} -c *.cu'"));
    let local = |width| {
        kernel("k", width).replace("__global__", "static __global__") + "static auto used = k;\n"
    };
    shop.write("a.cu", local(8))
        .write("b.cu", local(8))
        .write(".gitignore", "*.o\n");
    shop.run(&format!("update {build}")).exits(0);
    commit(shop.write("a.cu", local(100)));
    shop.write("b.cu", local(70));
    shop.sh("git mv a.cu z.cu; rm a.o");
    shop.run(&format!("{CHECK} --base HEAD {build}")).exits(1);
    shop.run(&format!("update --base HEAD {build}")).exits(0);
    shop.run(&format!("{CHECK} --base HEAD {build}")).exits(0);
    shop.run(&format!("{CHECK} {build}")).exits(1);
    shop.write("z.cu", local(8));
    shop.run(&format!("{CHECK} {build}")).exits(0);
}

/// Checks against `main` with this build, accepts the failure, and checks again.
fn fails_until_accepted(shop: &Workshop, build: &str) {
    shop.run(&format!("{CHECK} --base main {build}")).exits(1);
    shop.run(&format!("update --base main {build}")).exits(0);
    shop.run(&format!("{CHECK} --base main {build}")).exits(0);
}

#[test]
fn a_count_accepts_one_architecture_and_starts_from_the_parents() {
    let (shop, build) = (
        Workshop::new(),
        "-- nvcc -std=c++11 -arch=compute_80 -code=sm_80 -gencode arch=compute_90,code=sm_90 -c k.cu",
    );
    let write = |old, new| {
        let [old, new] = [old, new].map(|width| kernel("k", width));
        shop.write(
            "k.cu",
            format!("#if __CUDA_ARCH__ < 900\n{old}#else\n{new}#endif\n"),
        )
    };
    write(70, 100).write(".gitignore", "*.o\n");
    shop.run(&format!("update {build}")).exits(0);
    commit(write(8, 8));
    // The second accept brings the parent's row back, and the third is for another architecture.
    for (old, new) in [(100, 8), (70, 8), (70, 100)] {
        write(old, new);
        fails_until_accepted(&shop, build);
    }
}

#[test]
fn a_device_functions_new_name_is_neither_an_accept_nor_a_loosening() {
    let (shop, build) = (
        Workshop::new(),
        format!("-- {NVCC} -maxrregcount=32 -c k.cu"),
    );
    let write = |name: &str, width, other| {
        let callee = function(&format!("__device__ __noinline__ void {name}"), width)
            .replace("{ float", "{\n float")
            .replace("; }", ";\n}");
        let caller = format!("__global__ void k(float* p) {{ {name}(p); }}\n");
        shop.write("k.cu", callee + &caller + &kernel("j", other))
    };
    write("f", 100, 8)
        .write(".gitignore", "*.o\n")
        .write("other.cu", kernel("other", 8));
    shop.run(&format!("update {build}")).exits(0);
    commit(&shop);
    commit(write("g", 60, 8));
    write("g", 60, 70);
    fails_until_accepted(&shop, &build);
    write("g", 100, 70);
    fails_until_accepted(&shop, &build);
    let other = format!("--base main -- {NVCC} -c other.cu");
    shop.run(&format!("update {other}")).exits(0);
    assert!(shop.read(BASELINE).contains("\"g\""));
    // A spill that is accepted and then mended leaves no row.
    write("h", 8, 70);
    shop.run(&format!("update --prune {build}")).exits(0);
    commit(&shop);
    for width in [100, 8] {
        write("h", width, 70);
        fails_until_accepted(&shop, &build);
    }
}

#[test]
fn a_row_that_a_change_adds_must_not_be_looser_than_its_build() {
    let shop = accepted(&kernel("k", 8));
    let write = |width| shop.write("k.cu", kernel("k", 8) + &kernel("fresh", width));
    commit(write(8));
    for width in [100, 8] {
        write(width);
        fails_until_accepted(&shop, &format!("-- {NVCC} -c k.cu"));
    }
}

#[test]
fn a_namesakes_loss_does_not_excuse_a_loosened_row() {
    let (shop, build) = (Workshop::new(), format!("-- {NVCC} -c a.cu b.cu"));
    let local = |width| function("static __global__ void k", width) + "static auto used = k;\n";
    shop.write("a.cu", local(8))
        .write("b.cu", local(8))
        .write(".gitignore", "*.o\n");
    shop.run(&format!("update {build}")).exits(0);
    commit(&shop);
    shop.write("a.cu", local(70));
    for width in [100, 8] {
        shop.write("b.cu", local(width));
        fails_until_accepted(&shop, &build);
    }
}

#[test]
fn the_rows_of_what_moved_to_an_uncompiled_source_cannot_be_loosened() {
    let build = format!("{NVCC} -maxrregcount=32 -c k.cu");
    let moves = function("__device__ __noinline__ void callee", 100)
        + "__global__ void moves(float* p) { callee(p); }\n";
    let shop = Workshop::new();
    shop.write("k.cu", kernel("stays", 8) + &moves)
        .write(".gitignore", "*.o\n");
    shop.run(&format!("update -- {build}")).exits(0);
    commit(&shop);
    let stored = shop.read(BASELINE);
    shop.write("k.cu", kernel("stays", 8))
        .write("other.cu", moves);
    let check = format!("{CHECK} --base HEAD -- {build}");
    shop.run(&check).exits(0);
    for (row, figure, finding) in [
        ("callee", "spill_stores", "error spills callee"),
        ("moves", "registers", "error occupancy moves"),
    ] {
        shop.sh(&format!(
            "sed -i '/\"{row}\"/,+2 s/{figure}: /&1/' {BASELINE}"
        ));
        shop.run(&check)
            .exits(1)
            .says("its build has no such loss")
            .gives(&[finding, "notice removed-kernel moves"]);
        shop.run(&format!("update --base HEAD -- {build}")).exits(0);
        assert_eq!(shop.read(BASELINE), stored);
    }
}

#[test]
fn loosened_lambdas_are_restored_under_their_stored_numbers() {
    let build = format!("{NVCC} --extended-lambda -c k.cu");
    let launch = |width| {
        format!(
            "run<<<1, 32>>>({}, q);\n",
            function("[] __device__ ", width).trim_end()
        )
    };
    let source = |launches: String| {
        format!(
            "template <class F> __global__ void run(F f, float* p) {{ f(p); }}\nvoid host(float* q) {{\n{launches}}}\n"
        )
    };
    let shop = Workshop::new();
    shop.write("k.cu", source(launch(8) + &launch(20)))
        .write(".gitignore", "*.o\n");
    shop.run(&format!("update -- {build}")).exits(0);
    commit(&shop);
    let stored = shop.read(BASELINE);
    shop.write("k.cu", source(launch(20)))
        .write("other.cu", source(launch(8)));
    shop.sh(&format!("sed -i 's/registers: /&1/' {BASELINE}"));
    shop.run(&format!("{CHECK} --base HEAD -- {build}"))
        .exits(1)
        .says("its build has no such loss");
    shop.run(&format!("update --base HEAD -- {build}")).exits(0);
    assert_eq!(shop.read(BASELINE), stored);
}
