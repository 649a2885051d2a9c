//! Compiles are captured however a build runs them, and are remembered for the next build.

use crate::support::cuda::{self, kernel};
use crate::support::outline::Outlined;
use crate::support::workshop::{NVCC, Workshop, two_files};
use crate::support::{BASELINE, REGGUARD};

const CHECK: &str = "check --try-fixes 0 --format json";

#[test]
fn an_output_counts_until_something_that_it_read_changes() {
    let shop = two_files();
    let check = || shop.run(&format!("{CHECK} -- make"));
    assert_eq!(check().exits(0).gives(&[]).json()["measured"], 2);
    shop.write("unused.h", "// behind #if 0\n")
        .write("README", "");
    check().exits(0).gives(&[]);

    let is_gap = |why: &str| {
        _ = check()
            .exits(4)
            .gives(&["error not-rebuilt"])
            .says("build/a.o")
            .says(why)
    };
    shop.write("inc/config.h", "// edited\n");
    is_gap("inc/config.h has changed");
    shop.write("inc/config.h", "")
        .write("config.h", "// shadows the other\n");
    is_gap("but config.h has changed");
    shop.sh("rm config.h");
    shop.edit("Makefile", "S = a b", "F = -O1\nS = a b");
    is_gap("another command");
    shop.edit("Makefile", "F = -O1", "# a remark");
    check().exits(0).gives(&[]);

    // A build outside regguard leaves no report, but its object is read.
    shop.write("b.cu", kernel("beta", 100))
        .write("inc/config.h", "");
    shop.sh("make");
    check().exits(1).gives(&["error occupancy beta"]);
}

#[test]
fn the_output_of_a_source_that_left_is_dropped() {
    let shop = two_files();
    shop.edit("Makefile", "S = a b", "S = a");
    shop.run(&format!("{CHECK} build -- make"))
        .exits(1)
        .gives(&["error missing-kernel beta"]);
    shop.sh("rm b.cu");
    shop.run(&format!("{CHECK} build -- make"))
        .exits(0)
        .gives(&["warning removed-kernel beta"]);
    shop.run("update -- make").exits(0);
    assert!(!shop.read(BASELINE).contains("beta"));
}

#[test]
fn a_host_edit_is_judged_with_the_kernels_that_were_not_compiled_again() {
    let shop = two_files();
    let launch = |threads| {
        format!(
            "__global__ void alpha(volatile float*);\nvoid run() {{ alpha<<<1, {threads}>>>(0); }}\n"
        )
    };
    shop.write("a.cu", kernel("alpha", 100))
        .write("b.cu", launch(256));
    shop.run("update -- make -j2").exits(0);
    shop.write("b.cu", launch(1024));
    for options in ["--partial", ""] {
        let run = shop.run(&format!("{CHECK} {options} -- make")).exits(1);
        assert_eq!(run.findings("launch")[0]["level"], "error");
    }
}

#[test]
fn fixes_are_tried_from_a_remembered_compile() {
    let shop = Workshop::new();
    let source = |values| crate::support::workshop::looping("k", "256", values);
    shop.write("k.cu", source(26))
        .write("Makefile", format!("k.o: k.cu\n\t{NVCC} -c k.cu\n"));
    shop.run("update -- make").exits(0);
    shop.write("k.cu", source(40));
    shop.run(&format!("{CHECK} -- make")).exits(1);
    let run = shop
        .run("check --format json -- make")
        .exits(1)
        .says("is up to date");
    let fixes = run.findings("occupancy")[0]["fixes"].clone();
    assert!(
        fixes
            .as_array()
            .unwrap()
            .iter()
            .any(|fix| fix["status"] != "untried"),
        "{run}"
    );
}

#[test]
fn a_compile_is_seen_by_its_full_path_with_its_output_hidden_and_deleted() {
    let shop = Workshop::new();
    shop.write(
        "a b/k.cu",
        crate::support::workshop::looping("k", "256", 26),
    );
    let nvcc = cuda::bin(cuda::NEW).join(NVCC);
    let build = format!(
        "unset NVCC_APPEND_FLAGS; {} -c \"a b/k.cu\" > /dev/null 2>&1 & sleep 0.3; wait; rm k.o",
        nvcc.display()
    );
    let run = shop
        .run(&format!("show --format json -- sh -c '{build}'"))
        .exits(0)
        .gives(&[]);
    let row = &run.json()["kernels"][0];
    assert_eq!(
        (&row["file"], &row["launch_bound"]),
        (&"a b/k.cu".into(), &256.into())
    );
}

#[test]
fn ptx_that_the_build_assembles_itself_is_measured() {
    let shop = Workshop::new();
    shop.write(
        "k.ptx",
        ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry by_hand() { ret; }\n",
    );
    let run = shop
        .run("show --format json -- sh -c 'ptxas -arch=sm_80 k.ptx -o k.cubin; rm k.cubin'")
        .exits(0);
    assert!(cuda::registers(&run).contains_key("by_hand sm_80"), "{run}");
}

#[test]
fn namesakes_of_one_command_keep_their_files() {
    let shop = Workshop::new();
    let source = |name: &str, values| {
        format!(
            "static {}void {name}() {{ init<<<1, 256>>>(0); }}\n",
            kernel("init", values)
        )
    };
    for flags in ["", "-dlto -rdc=true"] {
        let build = format!("-- {NVCC} {flags} -Xcompiler -fPIC -shared a.cu b.cu -o libk.so");
        shop.write("a.cu", source("a", 8))
            .write("b.cu", source("b", 100));
        shop.run(&format!("update {build}")).exits(0);
        shop.write("a.cu", source("a", 100))
            .write("b.cu", source("b", 8));
        let run = shop.run(&format!("{CHECK} {build}")).exits(1);
        assert_eq!(
            run.findings("occupancy")[0]["location"]["path"],
            "a.cu",
            "{run}"
        );
    }
}

#[test]
fn two_runs_in_one_tree_do_not_read_each_others_objects() {
    let shop = Workshop::new();
    shop.write("a.cu", kernel("a", 8))
        .write("b.cu", kernel("b", 8));
    let wait =
        |file: &str| format!("for _ in $(seq 600); do [ -e {file} ] && break; sleep 0.1; done");
    shop.sh(&format!(
        "({}; {REGGUARD} update --variant b -- {NVCC} -c b.cu; touch done) &\n\
         {REGGUARD} update --variant a -- sh -c 'touch go; {NVCC} -c a.cu; {}'; wait",
        wait("go"),
        wait("done")
    ));
    for (own, other) in [("a", "b"), ("b", "a")] {
        let text = shop.read(&format!(".regguard/baselines/{own}.yml"));
        assert!(
            text.contains(&format!("\"{own}\"")) && !text.contains(&format!("\"{other}\"")),
            "{text}"
        );
    }
}

#[test]
fn sanitised_and_static_programs_run_under_the_hook() {
    let shop = Workshop::new();
    shop.write("p.c", "int main(void) { return 0; }\n");
    shop.sh("cc -fsanitize=address p.c -o checked; cc -static p.c -o alone");
    let build = "./checked && ASAN_OPTIONS=detect_leaks=0 ./checked && ./alone && grep -q hook- /proc/self/maps";
    let run = shop
        .run(&format!("show --partial -- sh -c '{build}'"))
        .exits(0);
    assert_eq!(run.stderr, "");
}

#[test]
#[ignore = "needs unshare"]
fn a_cache_that_forbids_execution_still_captures() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8));
    let run = shop.sh(&format!(
        "mkdir cache; unshare -rm sh -ec 'mount -t tmpfs -o noexec none cache; REGGUARD_CACHE_DIR=$PWD/cache \
         {REGGUARD} show --format json -- sh -c \"{NVCC} -c k.cu > /dev/null 2>&1; rm k.o\"'"
    ));
    assert_eq!((cuda::registers(&run).len(), &*run.stderr), (1, ""));
}

#[test]
fn a_compiler_that_never_says_its_version_is_given_up_on() {
    let shop = Workshop::new();
    let log = crate::support::ptxas::log(&[("k", 32)]);
    shop.write("k.cu", "").write("k.log", log);
    shop.write_script(
        "nvcc",
        "#!/bin/sh\n[ $1 = --version ] && exec sleep 600\ncat k.log\n",
    );
    let run = shop.run("show --format json -- ./nvcc -c k.cu").exits(0);
    assert!(run.json()["toolchain"].is_null(), "{run}");
}

#[test]
fn a_sites_own_driver_is_known_by_what_it_says() {
    let shop = Workshop::new();
    shop.write("k.f90", "")
        .write("k.log", crate::support::ptxas::log(&[("k", 32)]));
    let script = "#!/bin/sh\ncase $* in -qversion) echo 'IBM XL Fortran for Linux, V16.1.1';; *-W@,-v*) cat k.log;; esac\n";
    shop.write_script("site-fc", script);
    let run = shop
        .run(&format!(
            "show --format json -- {REGGUARD} launch ./site-fc -qoffload -c k.f90"
        ))
        .exits(0);
    assert_eq!(run.json()["kernels"][0]["file"], "k.f90");
}

#[test]
fn asking_make_for_its_commands_changes_nothing() {
    let shop = two_files();
    shop.write(
        "Makefile",
        shop.read("Makefile") + "dist:\n\trm -rf out && $(MAKE) all out\nout:\n\tmkdir out\n",
    );
    shop.run(&format!("{CHECK} -- make -B dist")).exits(0);
    shop.sh(&format!(
        "JOB=2 {REGGUARD} {CHECK} -- make dist || true; test -d out"
    ));
    shop.write(
        "Makefile",
        shop.read("Makefile") + "stamp:\n\t$(MAKE) all && touch $@\n",
    );
    shop.sh(&format!(
        "make stamp; touch later; {REGGUARD} {CHECK} -- make stamp all; test ! stamp -nt later"
    ));
}

#[test]
fn a_copy_of_an_output_is_no_unit() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8));
    shop.run(&format!(
        "update -- sh -c '{NVCC} -c k.cu -o k.tmp.o; mv k.tmp.o k.o; cp k.o copy.o'"
    ))
    .exits(0);
    assert!(
        !shop.read(BASELINE).contains("->"),
        "{}",
        shop.read(BASELINE)
    );
}

#[test]
fn an_upgrade_is_noticed_behind_any_recipe() {
    let old = cuda::bin(cuda::OLD).display().to_string();
    for recipe in [
        "TMPDIR=/tmp nvcc -c k.cu -o $@",
        "./cc.sh -c k.cu -o $@",
        "nvcc -c k.cu -o t.o && ar rc $@ t.o && rm t.o",
    ] {
        let mut shop = Workshop::new();
        shop.write("k.cu", kernel("k", 8))
            .write_script("cc.sh", "#!/bin/sh\nexec nvcc \"$@\"\n")
            .write("Makefile", format!("k.o: k.cu\n\t{recipe}\n"));
        shop.sh(&format!("PATH={old}:$PATH {REGGUARD} update -- make"));
        for _ in ["remembered", "forgotten"] {
            shop.run("check k.o -- make").exits(4).says("k.o");
            shop.forget();
        }
    }
}
