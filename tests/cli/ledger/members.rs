//! Which remembered outputs belong to a build.

use super::CHECK;
use crate::support::cuda::{self, kernel};
use crate::support::outline::Outlined;
use crate::support::workshop::{NVCC, Workshop, two_files};
use crate::support::{BASELINE, REGGUARD};

#[test]
fn an_output_gives_way_to_its_namesake_in_the_builds_new_folder() {
    let shop = Workshop::new();
    let script = |to: &str| {
        format!("mkdir -p out/{to}; test out/{to}/k.o -nt k.cu || {NVCC} -c k.cu -o out/{to}/k.o\n")
    };
    shop.write("k.cu", kernel("k", 8))
        .write("build.sh", script("v1"));
    shop.run("update -- sh build.sh").exits(0);
    shop.write("build.sh", script("v2"));
    for _ in 0..2 {
        shop.run("update -- sh build.sh")
            .exits(0)
            .says("is unchanged");
    }
}

#[test]
fn an_update_from_one_files_log_keeps_the_namesakes_of_the_others() {
    let shop = Workshop::new();
    let source =
        |own: &str, values| format!("static {}\n{}", kernel("init", values), kernel(own, 8));
    shop.write("a.cu", source("alpha", 8))
        .write("b.cu", source("beta", 50))
        .write("c.cu", source("gamma", 100));
    shop.run(&format!("update -- {NVCC} -c a.cu b.cu")).exits(0);
    shop.sh(&format!("{NVCC} -Xptxas -v -c c.cu 2> c.log"));
    let rows = || shop.read(BASELINE).matches("file: ").count();
    let before = rows();
    shop.run("update c.log").exits(0);
    assert_eq!(rows(), before, "{}", shop.read(BASELINE));
}

#[test]
fn a_kernel_that_the_tree_still_has_is_not_taken_for_renamed() {
    let mut shop = Workshop::new();
    shop.write("a.cu", kernel("gelu", 8))
        .write("b.cu", kernel("gelu_fast", 50));
    shop.run(&format!("update -- {NVCC} -c a.cu")).exits(0);
    shop.forget();
    shop.sh(&format!("{NVCC} -Xptxas -v -c b.cu 2> b.log"));
    let before = shop.read(BASELINE);
    for (change, stays) in [(":", true), ("rm a.o", true), ("rm a.cu", false)] {
        shop.write(BASELINE, &before);
        shop.sh(change);
        shop.run("update b.log").exits(0);
        assert_eq!(shop.read(BASELINE).contains("\"gelu\""), stays, "{change}");
    }
}

#[test]
fn an_object_of_another_goal_is_no_gap() {
    let shop = two_files();
    shop.write("c.cu", kernel("gamma", 8));
    shop.sh("make build/c.o");
    shop.run(&format!("{CHECK} -- make")).exits(0).gives(&[]);
}

#[test]
fn a_sources_second_compile_does_not_replace_the_first_ones_rows() {
    let mut shop = Workshop::new();
    let source = format!(
        "#if FAST\nstatic {}\n#else\nstatic {}\n#endif\n",
        kernel("k", 8),
        kernel("k", 100)
    );
    let rules =
        format!("a.o: k.cu\n\t{NVCC} -c $< -o $@\nb.o: k.cu\n\t{NVCC} -DFAST -c $< -o $@\n");
    shop.write("k.cu", source).write("Makefile", rules);
    shop.run("update -- make a.o").exits(0);
    shop.forget();
    shop.run("update -- make a.o b.o").exits(0);
    let after = shop.read(BASELINE);
    assert!(
        after.contains("{registers: 128, launches: [unknown], file: \"k.cu -> a.o\"}"),
        "{after}"
    );
}

#[test]
#[ignore = "needs ninja"]
fn ninja_says_which_outputs_its_targets_have() {
    let shop = Workshop::new();
    let rules = "rule cu\n  command = sh cc.sh $in $out\nbuild a.o: cu a.cu\nbuild b.o: cu b.cu\ndefault a.o b.o\n";
    shop.write("a.cu", kernel("alpha", 8))
        .write("b.cu", kernel("beta", 8))
        .write("cc.sh", format!("{NVCC} -c $1 -o $2"))
        .write("build.ninja", rules);
    shop.run("update -- sh -c ninja").exits(0);
    let check = || shop.run(&format!("{CHECK} -- sh -c ninja"));
    shop.edit("build.ninja", "rule cu", "# a remark\nrule cu");
    check().exits(0).gives(&[]);
    shop.edit("build.ninja", "default a.o b.o", "default a.o");
    check().exits(1).gives(&["error missing-kernel beta"]);
}

#[test]
fn a_deleted_sources_object_is_not_taken_for_its_namesakes() {
    let shop = Workshop::new();
    let rule =
        format!("all: $(patsubst %.cu,%.o,$(wildcard */k.cu))\n%.o: %.cu\n\t{NVCC} -c $< -o $@\n");
    shop.write("a/k.cu", kernel("alpha", 8))
        .write("b/k.cu", kernel("beta", 8))
        .write("Makefile", rule);
    shop.run("update -- make").exits(0);
    shop.sh("rm b/k.cu");
    shop.run(&format!("{CHECK} -- make"))
        .exits(0)
        .gives(&["warning removed-kernel beta"]);
}

#[test]
fn a_conflict_or_a_new_architecture_loses_no_row_that_the_tree_still_has() {
    let mut shop = two_files();
    let before = shop.read(BASELINE);
    shop.write("h.cu", kernel("hopper", 8))
        .edit("b.cu", "{", "{ ");
    let (head, rows) = before.split_once("kernels:\n").unwrap();
    let (alpha, beta) = rows.split_once("\n\n").unwrap();
    let conflicted =
        format!("{head}kernels:\n<<<<<<< ours\n{beta}=======\n{alpha}\n>>>>>>> theirs\n");
    for (old, build) in [
        (&conflicted, "make build/b.o"),
        (&before, "nvcc -arch=sm_90 -c h.cu"),
    ] {
        shop.forget();
        shop.write(BASELINE, old);
        shop.run(&format!("update -- {build}"))
            .exits(0)
            .says("kernels-kept");
        assert!(shop.read(BASELINE).contains("alpha"), "{build}");
    }
    shop.sh("rm -r build");
    shop.write(BASELINE, &conflicted);
    shop.run("update -- make build/b.o")
        .exits(0)
        .says("they stay: alpha");
    shop.write(BASELINE, before);
    shop.run("update -- nvcc -arch=sm_90 -c b.cu -o new.o")
        .exits(0);
    assert_eq!(shop.read(BASELINE).matches("sm_80: ").count(), 2);
}

#[test]
fn a_moved_source_whose_object_keeps_its_name_is_a_gap() {
    let shop = two_files();
    shop.write("Makefile", shop.read("Makefile") + "VPATH = moved\n");
    shop.sh("mkdir moved; mv b.cu moved");
    shop.run("update -- make")
        .exits(4)
        .says("build/b.o again, but its source b.cu is gone");
    shop.sh("echo >> moved/b.cu; make");
    shop.run("update -- make")
        .exits(0)
        .says("file: changed in 1 kernel");
    shop.sh("rm moved/b.cu; touch b.c; cc -c b.c -o build/b.o");
    // No build that regguard saw shows that b.c is for the host.
    shop.run("update -- make").exits(0).says("they stay: beta");
    shop.sh("rm b.c");
    shop.run("update -- make").exits(0).says("1 removed");
}

#[test]
fn a_source_that_leaves_the_build_with_no_edit_to_a_build_file_no_longer_counts() {
    let shop = two_files();
    shop.write("list.txt", "a b")
        .edit("Makefile", "S = a b", "S = $(shell cat list.txt)");
    let check = || shop.run(&format!("{CHECK} -- make"));
    check().exits(0);
    shop.write("list.txt", "a");
    check().exits(1).says("missing-kernel");
}

#[test]
fn a_part_that_the_build_skips_as_up_to_date_still_counts() {
    let shop = two_files();
    shop.write("sub/c.cu", kernel("gamma", 8))
        .write("sub/Makefile", format!("c.o: c.cu\n\t{NVCC} -c c.cu\n"))
        .write(
            "Makefile",
            shop.read("Makefile") + "all: sub/c.o\nsub/c.o:\n\tmake -C sub\n",
        );
    shop.run("update -- make").exits(0);
    shop.run(&format!("{CHECK} -- make")).exits(0).gives(&[]);
}

#[test]
fn a_module_that_the_builds_script_imports_is_a_build_file() {
    let shop = Workshop::new();
    let script = format!(
        "import os\nfrom flags import F\nos.system('test -e k.o || {NVCC} -c k.cu ' + F)\n"
    );
    shop.write("k.cu", kernel("k", 8))
        .write("build.py", script)
        .write("flags.py", "F = ''");
    shop.run("update -- python3 build.py").exits(0);
    shop.run("check -- python3 build.py").exits(0);
    shop.write("flags.py", "F = '-G'");
    shop.run("check -- python3 build.py")
        .exits(4)
        .says("did not compile k.o again");
}

#[test]
fn a_script_that_the_builds_script_reads_is_a_build_file() {
    let shop = Workshop::new();
    let path = |version| format!("PATH={}:$PATH\n", cuda::bin(version).display());
    shop.write("k.cu", kernel("k", 8))
        .write(
            "build.sh",
            format!(". ./setup\ntest -e k.o || {NVCC} -c k.cu\n"),
        )
        .write("setup", "true && . ./env.sh\n")
        .write("env.sh", "eval \"$(cat .path)\"\n")
        .write(".path", path(cuda::OLD));
    shop.run("update -- sh build.sh").exits(0);
    shop.run("check -- sh build.sh").exits(0);
    shop.write(".path", path(cuda::NEW));
    shop.run("check -- sh build.sh")
        .exits(4)
        .says("did not compile k.o again");
}

#[test]
fn an_object_that_a_cargo_script_no_longer_makes_does_not_count() {
    let shop = Workshop::new();
    let script = r#"fn main() {
        println!("cargo:rerun-if-changed=build.rs");
        let out = std::env::var("OUT_DIR").unwrap() + "/a.o";
        let mut nvcc = std::process::Command::new("nvcc");
        assert!(nvcc.args(["-c", "a.cu", "-o", &out]).status().unwrap().success());
    }"#;
    let manifest = "[package]\nname = 'p'\nedition = '2021'\n[workspace]\n";
    shop.write("a.cu", kernel("k", 8))
        .write("b.cu", kernel("k", 100))
        .write("build.rs", script)
        .write("src/lib.rs", "")
        .write("Cargo.toml", manifest);
    let run = |verb: &str| {
        shop.run(&format!(
            "{verb} -- {} build --offline --target-dir target",
            env!("CARGO")
        ))
    };
    run("update").exits(0);
    shop.write("Cargo.toml", format!("{manifest}# edited\n"));
    run(CHECK).exits(0).gives(&[]);
    shop.write(
        "build.rs",
        script.replace("a.o", "b.o").replace("a.cu", "b.cu"),
    );
    run(CHECK).exits(4).says("out/a.o again");
}

#[test]
fn a_fortran_object_is_held_to_the_modules_that_it_uses() {
    let shop = Workshop::new();
    let script = "#!/bin/sh\ncase $* in *ptxinfo*) cat k.log; touch k.o own.mod;; *) echo nvfortran 24.7-0;; esac\n";
    shop.write(
        "src/k.cuf",
        "module own\n  USE Tiles\nend module\nuse own\n",
    )
    .write("tiles.mod", "8")
    .write("k.log", crate::support::ptxas::log(&[("k", 32)]))
    .write(
        "Makefile",
        format!("k.o:\n\t{REGGUARD} launch ./nvfortran -c src/k.cuf\n"),
    )
    .write_script("nvfortran", script);
    shop.run("update -- make").exits(0);
    let check = || shop.run(&format!("{CHECK} -- make"));
    check().exits(0).gives(&[]);
    shop.write("tiles.mod", "16");
    check().exits(4).says("tiles.mod has changed");
}
