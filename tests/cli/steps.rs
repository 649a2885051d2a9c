//! Compiles are captured however a build runs them, and are remembered for the next build.

use crate::support::cuda::{self, kernel};
use crate::support::outline::Outlined;
use crate::support::workshop::{NVCC, Workshop};
use crate::support::{BASELINE, REGGUARD};

const CHECK: &str = "check --try-fixes 0 --format json";

/// `a.cu` and `b.cu`, built by a makefile whose objects depend on their sources alone.
fn two_files() -> Workshop {
    let shop = Workshop::new();
    let makefile = format!(
        "S = a b\nall: $(S:%=build/%.o)\nbuild/%.o: %.cu\n\tmkdir -p build; {NVCC} -Iinc $(F) -c $< -o $@\n\
         build/k.a: all\n\tar rc $@ build/*.o\n"
    );
    let includes = "#include \"config.h\"\n#if 0\n#include \"unused.h\"\n#endif\n";
    shop.write("a.cu", includes.to_owned() + &kernel("alpha", 8))
        .write("b.cu", kernel("beta", 8))
        .write("inc/config.h", "")
        .write("unused.h", "")
        .write("Makefile", makefile)
        .write(".gitignore", "/build\n");
    shop.run("update -- make -j2").exits(0);
    shop
}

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
fn an_object_that_was_never_seen_compiled_counts_if_its_command_gives_the_same_code() {
    let shop = two_files();
    let launch = "void run() { gamma<<<1, BLOCK>>>(nullptr); }\n";
    shop.write("c.cu", kernel("gamma", 100) + launch).edit(
        "Makefile",
        "S = a b",
        "S = a b c\nF = -DBLOCK=256",
    );
    let check = || shop.run(&format!("{CHECK} -- make"));
    for flags in ["-DBLOCK=128", "-DBLOCK=256 -maxrregcount=32"] {
        shop.sh(&format!(
            "rm -f build/c.o; make F='{flags}'; rm build/[ab].o"
        ));
        check()
            .exits(4)
            .gives(&["error not-rebuilt"])
            .says("build/c.o again, but its command now gives other code");
    }
    shop.sh("rm build/c.o; make");
    check()
        .exits(0)
        .gives(&["warning new-kernel gamma"])
        .says("in scratch");
    let again = check().exits(0).gives(&["warning new-kernel gamma"]);
    assert!(!again.stderr.contains("in scratch"), "{again}");
}

#[test]
fn flags_are_followed_into_an_included_file_and_a_recipe_with_shell_variables() {
    let shop = two_files();
    shop.write(
        "Makefile",
        "include flags.inc\n".to_owned() + &shop.read("Makefile").replace("-Iinc", "-I$$PWD/inc"),
    );
    shop.write("flags.inc", "F = -DTILE=1\n")
        .write("inc/config.h", "enum { tile = TILE };\n");
    shop.run("update -- make -B").exits(0);
    shop.run(&format!("{CHECK} -- make")).exits(0).gives(&[]);
    let is_gap = |build: &str| {
        _ = shop
            .run(&format!("{CHECK} -- {build}"))
            .exits(4)
            .says("build/a.o")
    };
    is_gap("make F=-DTILE=2");
    shop.write("flags.inc", "F = -DTILE=3\n");
    is_gap("make");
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
fn an_unseen_namesake_behind_a_script_is_a_gap() {
    let shop = Workshop::new();
    let source = format!("static {}", kernel("init", 8));
    let script =
        format!("for s in */*.cu; do o=${{s%cu}}o; test $o -nt $s || {NVCC} -c $s -o $o; done\n");
    shop.write("src/a.cu", &source).write("build.sh", script);
    shop.run("update -- sh build.sh").exits(0);
    shop.write("ops/b.cu", &source);
    shop.sh("sh build.sh");
    shop.run(&format!("{CHECK} -- sh build.sh"))
        .exits(4)
        .gives(&["error not-rebuilt"])
        .says("ops/b.o");
}

#[test]
fn make_is_asked_behind_a_script_and_though_it_would_write_dependency_files() {
    let shop = two_files();
    let rules = "include build/a.d\nbuild/a.d: a.cu\n\techo '# none' > $@\n";
    shop.write("Makefile", shop.read("Makefile") + rules)
        .write("build.sh", "make all\n");
    let check = || shop.run(&format!("{CHECK} -- sh build.sh"));
    check().exits(0).gives(&[]);
    shop.edit("Makefile", "S = a b", "S = a b # a remark");
    assert_eq!(check().exits(0).gives(&[]).json()["measured"], 2);
    shop.write("build.sh", "make all F=-O1\n");
    check()
        .exits(4)
        .gives(&["error not-rebuilt"])
        .says("another command");
}

#[test]
fn flags_are_followed_into_a_file_that_the_makefile_only_reads() {
    let shop = two_files();
    shop.write(
        "Makefile",
        "F = $(shell cat flags)\n".to_owned() + &shop.read("Makefile"),
    )
    .write("flags", "-DSTAMP=1 -DCUDA_API_PER_THREAD_DEFAULT_STREAM=1");
    shop.run("update -- make -B").exits(0);
    let check = || shop.run(&format!("{CHECK} -- make"));
    shop.edit("flags", "STAMP=1", "STAMP=2");
    check().exits(0).gives(&[]);
    // Only the toolkit's headers have this one.
    shop.edit("flags", "STREAM=1", "STREAM=2");
    check().exits(4).gives(&["error not-rebuilt"]);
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
    assert_eq!(shop.read(BASELINE).matches("sm_80").count(), 1);
}

#[test]
fn an_unseen_object_of_another_nvcc_than_the_builds_is_a_gap() {
    let mut shop = two_files();
    shop.forget();
    let old = cuda::bin(cuda::OLD).join(NVCC);
    shop.sh(&format!("{} -Iinc -c a.cu -o build/a.o", old.display()));
    let is_gap = |line: &str| {
        _ = shop
            .run(line)
            .exits(4)
            .says("is from another compiler")
            .says("build/a.o")
    };
    is_gap("check build -- make");
    is_gap("check build -- make F=-I$$HOME");
    is_gap("check -- make build/k.a");
    is_gap("check build/k.a -- make build/k.a");
    shop.sh("rm build/b.o");
    is_gap("update build/k.a -- make build/k.a");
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
fn an_upgrade_through_a_variable_is_noticed_where_the_shell_has_a_say() {
    for nvcc in ["$(TOOLS)/bin/nvcc -I`pwd`", "$$CUDA_HOME/bin/nvcc"] {
        let shop = Workshop::new();
        shop.write("k.cu", kernel("k", 8))
            .write("Makefile", format!("k.o: k.cu\n\t{nvcc} -c k.cu\n"));
        let name = if nvcc.contains("TOOLS") {
            "TOOLS"
        } else {
            "CUDA_HOME"
        };
        let with = |version| format!("{name}={}/.. {REGGUARD}", cuda::bin(version).display());
        shop.sh(&format!("{} update -- make", with(cuda::OLD)));
        shop.sh(&format!("! {} check -- make", with(cuda::NEW)))
            .says("is from another compiler");
    }
}

#[test]
fn the_compiler_behind_a_script_is_known_by_its_version() {
    let script = |version| {
        format!(
            "#!/bin/sh\nexec {}/nvcc \"$@\"\n",
            cuda::bin(version).display()
        )
    };
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8))
        .write("Makefile", "k.o: k.cu\n\t./nvcc -c k.cu\n")
        .write_script("nvcc", &script(cuda::OLD));
    shop.run("update -- make").exits(0);
    shop.sh(&format!("UNRELATED=1 {REGGUARD} check -- make"));
    shop.write_script("nvcc", &script(cuda::NEW));
    shop.run("check -- make")
        .exits(4)
        .says("is from another compiler");
}

#[test]
fn the_compiler_that_a_recipe_would_run_now_is_found_by_running_it() {
    let [old, new] = [cuda::OLD, cuda::NEW].map(|version| cuda::bin(version).display().to_string());
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8))
        .write_script("cc.sh", "#!/bin/sh\nexec $(cat bin.txt)/nvcc \"$@\"\n")
        .write("env.sh", "PATH=$(cat bin.txt):$PATH\n")
        .write("Makefile", "k.o:\n\tnvcc -c k.cu\n");
    shop.run("update -- make").exits(0);
    for rule in [
        "export PATH := $(shell cat bin.txt):$(PATH)\nk.o:\n\ttrue; nvcc -c k.cu",
        "k.o: export PATH := $(shell cat bin.txt):$(PATH)\nk.o:\n\ttrue; nvcc -c k.cu",
        "k.o:\n\t. ./env.sh && rm -f $@ && nvcc -c k.cu 2> k.log",
        "k.o:\n\tfor f in *.cu; do ./cc.sh -c $$f; done",
        ".ONESHELL:\nSHELL := bash\nk.o:\n\t@true\n\t@$(shell cat bin.txt)/nvcc -c k.cu",
        "SHELL := /usr/bin/env PATH=$(shell cat bin.txt):$(PATH) bash\nk.o:\n\tnvcc -c k.cu",
        "override SHELL := /bin/sh\nk.o:\n\tsed -i 1d env.sh && ./cc.sh -c k.cu 2> 'a b.log'",
        "k.o:\n\t./cc.sh -c k.cu -o k.tmp && mv k.tmp $@",
        "MAKEFLAGS += --output-sync=target\nk.o:\n\t./cc.sh -c k.cu",
        "env.sh:\n\tmake k.o\nk.o:\n\t./cc.sh -c k.cu",
        "k.o:\n\t$(SHELL) cc.sh -c k.cu",
        "all:\n\t$(MAKE) k.o\nk.o:\n\t./cc.sh -c k.cu",
    ] {
        shop.write("Makefile", format!("{rule}\n"))
            .write("bin.txt", &new);
        shop.run("check -- make").exits(0);
        shop.write("bin.txt", &old);
        shop.run("check -- make")
            .exits(4)
            .says("is from another compiler");
    }
}

#[test]
fn asking_make_runs_a_recipe_only_as_far_as_its_compile() {
    let shop = Workshop::new();
    // A pipe can be written even where files cannot.
    let tell = "echo >&9";
    let rules = format!(
        "all: k.o other\nother:\n\t{tell}; touch $@\nk.o:\n\t{NVCC} -c k.cu; {tell}\n\t$(MAKE) other && {tell}\n"
    );
    shop.write("k.cu", kernel("k", 8)).write("Makefile", &rules);
    let lines = |verb: &str| {
        shop.sh(&format!(
            "{REGGUARD} {verb} -- make 9>&1 > /dev/null 2>&1 | cat"
        ))
        .stdout
        .len()
    };
    assert_eq!((lines("update"), lines("check")), (3, 0));
    shop.write("Makefile", format!("override .SHELLFLAGS := -c\n{rules}"));
    assert_eq!(lines("check"), 0);
    shop.run("check -- make")
        .exits(4)
        .says("its command is unknown");
}

#[test]
fn flags_are_followed_through_a_file_that_the_recipe_writes_and_an_output_that_it_moves() {
    let shop = Workshop::new();
    let rule = format!(
        "k.o:\n\techo $(F) > k.rsp\n\t{NVCC} --options-file k.rsp -c k.cu -o k.tmp\n\tmv k.tmp $@\n"
    );
    shop.write("k.cu", kernel("k", 8)).write("Makefile", rule);
    shop.run("update -- make F=-O2").exits(0);
    shop.run("check -- make F=-O2").exits(0);
    shop.run("check -- make F=-G")
        .exits(4)
        .says("another command");
}

#[test]
fn a_recipe_that_stops_short_of_its_compile_is_a_gap() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8))
        .write_script("cc.sh", "#!/bin/sh -e\necho >> log\nnvcc \"$@\"\n")
        .write("Makefile", "k.o:\n\t./cc.sh -c k.cu\n");
    shop.run("update -- make").exits(0);
    shop.run("check -- make")
        .exits(4)
        .says("its command is unknown");
}

#[test]
fn make_is_asked_though_it_starts_itself_hides_a_part_or_cannot_finish() {
    for rule in [
        "all: made k.o\nmade:\n\ttouch $@; $(MAKE) all",
        "made:\n\t$(MAKE) k.o > log 2>&1 && touch $@",
        "made:\n\tuntil $(MAKE) -q k.o; do $(MAKE) k.o; done; touch $@",
        "made: k.o\n\t$(file >$@,$^)",
    ] {
        let shop = Workshop::new();
        shop.write("k.cu", kernel("k", 8))
            .write("Makefile", format!("{rule}\nk.o:\n\t{NVCC} -c k.cu\n"));
        shop.run("update -- make").exits(0);
        shop.sh(&format!("RUN_NUMBER=2 {REGGUARD} check -- make"));
    }
}

#[test]
fn an_unseen_object_is_held_to_its_launches_of_another_files_kernel() {
    let shop = two_files();
    shop.write(
        "b.cu",
        "__global__ void alpha(volatile float*);\nvoid run() { alpha<<<1, BLOCK>>>(0); }\n",
    );
    shop.sh("make F=-DBLOCK=128 build/b.o");
    let check = |block| {
        shop.run(&format!(
            "check build/b.o -- make F=-DBLOCK={block} build/b.o --silent"
        ))
    };
    check(1024).exits(4).says("now gives other code");
    shop.sh("rm build/a.o");
    shop.run("check -- make F=-DBLOCK=128")
        .exits(0)
        .says("in scratch");
}

#[test]
fn an_intermediate_object_that_make_deleted_is_compiled_in_scratch() {
    let shop = Workshop::new();
    let rules =
        format!("all: libk.a\nlib%.a: %.o\n\tar rc $@ $<\n%.o: %.cu\n\t{NVCC} -time t.csv -c $<\n");
    shop.write("k.cu", kernel("k", 8)).write("Makefile", rules);
    shop.run("update -- make").exits(0);
    shop.run("update -- make").exits(0).says("is unchanged");
    shop.write("k.cu", kernel("k", 100));
    shop.sh("make");
    shop.run(&format!("{CHECK} -- make"))
        .exits(1)
        .gives(&["error occupancy k"]);
}

#[test]
fn an_unseen_program_is_held_to_its_launches_and_link_time_code_is_a_gap() {
    let shop = Workshop::new();
    shop.write(
        "k.cu",
        kernel("k", 8) + "int main() { k<<<1, BLOCK>>>(0); }\n",
    )
    .write(
        "Makefile",
        format!(
            "app:\n\t{NVCC} -DBLOCK=$(B) k.cu -o $@\nk.o:\n\t{NVCC} -DBLOCK=1 -dc -dlto k.cu\n"
        ),
    );
    shop.sh("make app k.o B=128");
    shop.run("update -- make B=256")
        .exits(4)
        .says("now gives other code");
    shop.run("update -- make B=128").exits(0);
    shop.run("check -- make app k.o B=128")
        .exits(4)
        .says("only a link shows");
}

#[test]
#[ignore = "needs cmake"]
fn a_makefile_of_its_own_below_cmakes_does_not_track_its_commands() {
    let shop = Workshop::new();
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\n\
                 add_custom_target(gpu ALL $(MAKE) -f ${CMAKE_SOURCE_DIR}/gpu.mk)\n";
    shop.write("CMakeLists.txt", lists)
        .write("k.cu", kernel("k", 100))
        .write(
            "gpu.mk",
            format!(
                "k.o:\n\t{} -maxrregcount=32 -c ../k.cu\n",
                cuda::bin(cuda::NEW).join(NVCC).display()
            ),
        );
    shop.sh("cmake -B build");
    shop.run("update -- make -C build").exits(0);
    shop.run("check -- make -C build").exits(0);
    shop.edit("gpu.mk", "-maxrregcount=32", "");
    shop.run("check -- make -C build")
        .exits(4)
        .says("another command");
}

#[test]
#[ignore = "needs cmake"]
fn cmake_tracks_a_script_that_cannot_be_rehearsed() {
    let shop = Workshop::new();
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\nadd_custom_target(gpu ALL DEPENDS CMakeFiles/gpu.dir/k.o)\n\
                 add_custom_command(OUTPUT CMakeFiles/gpu.dir/k.o COMMAND sh -e ../cc.sh DEPENDS cc.sh)\n";
    shop.write("CMakeLists.txt", lists)
        .write("k.cu", kernel("k", 8))
        .write(
            "cc.sh",
            format!("echo > log\n{NVCC} -c ../k.cu -o CMakeFiles/gpu.dir/k.o\n"),
        );
    shop.sh("cmake -B build");
    shop.run("update -- make -C build").exits(0);
    shop.run("check -- make -C build").exits(0);
    let old = cuda::bin(cuda::OLD).display().to_string();
    for variable in [
        "NVCC_APPEND_FLAGS=-G".to_owned(),
        format!("PATH={old}:$PATH"),
    ] {
        shop.sh(&format!("! {variable} {REGGUARD} check -- make -C build"))
            .says("not-rebuilt");
    }
}

#[test]
fn an_object_behind_a_script_is_held_to_the_nvcc_on_path() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8)).write(
        "build.sh",
        format!("test -e k.o || {NVCC} -c k.cu\nar rc libk.a k.o\n"),
    );
    shop.sh(&format!(
        "PATH={}:$PATH sh build.sh",
        cuda::bin(cuda::OLD).display()
    ));
    for inputs in ["", "k.o"] {
        shop.run(&format!("update {inputs} -- sh build.sh"))
            .exits(4)
            .says("are from nvcc 13.0");
    }
}

#[test]
#[ignore = "needs ninja"]
fn ninja_does_not_track_the_flags_in_a_script() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 100))
        .write("cc.sh", format!("{NVCC} -maxrregcount=32 -c k.cu"))
        .write(
            "build.ninja",
            "rule cu\n  command = sh cc.sh\nbuild k.o: cu k.cu\n",
        );
    shop.sh("ninja");
    shop.edit("cc.sh", "-maxrregcount=32", "");
    shop.run("update -- ninja")
        .exits(4)
        .says("now gives other code");
}

#[test]
fn asking_make_changes_no_mode() {
    let shop = Workshop::new();
    let rule = format!(
        "k.o:\n\tmkdir s && cp k.cu s && cd s && /bin/chmod 644 * && {NVCC} -c ../k.cu -o ../k.o; rm -r ../s\n"
    );
    shop.write("k.cu", kernel("k", 8))
        .write("Makefile", rule)
        .write_script("tool", "");
    shop.sh(&format!(
        "make; {REGGUARD} show k.o -- make || true; test -x tool"
    ));
}

#[test]
fn an_upgrade_of_a_ptxas_that_the_build_runs_is_noticed() {
    let shop = Workshop::new();
    shop.write(
        "k.ptx",
        ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n",
    )
    .write(
        "Makefile",
        "k.cubin:\n\tbin/ptxas -arch=sm_80 k.ptx -o $@\n",
    );
    let link = |version| shop.sh(&format!("ln -sfn {} bin", cuda::bin(version).display()));
    link(cuda::OLD);
    shop.run("update -- make").exits(0);
    shop.run("check -- make").exits(0);
    link(cuda::NEW);
    shop.run("check -- make").exits(4).says("another command");
}

#[test]
fn asking_make_reaches_no_server() {
    let shop = Workshop::new();
    let server = std::os::unix::net::UnixListener::bind(shop.path("socket")).unwrap();
    server.set_nonblocking(true).unwrap();
    let tell = "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('socket')\"";
    let rules = format!("all: k.o\n\t$(MAKE) k.o && {tell}\nk.o:\n\t{tell}; {NVCC} -c k.cu\n");
    shop.write("k.cu", kernel("k", 8)).write("Makefile", rules);
    for (verb, connections) in [("update", 2), ("check", 1)] {
        shop.run(&format!("{verb} -- make")).exits(0);
        assert_eq!(server.incoming().map_while(Result::ok).count(), connections);
    }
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
fn a_base_is_built_by_a_parallel_make_that_calls_the_shell() {
    let shop = two_files();
    shop.edit("Makefile", "S = a b", "S = $(shell echo a b)");
    shop.sh(
        "git init -q; git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm c",
    );
    shop.run("check --base HEAD --no-baseline -- make -j2")
        .exits(0);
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
fn an_object_that_another_nvcc_made_again_is_a_gap() {
    let shop = two_files();
    let old = cuda::bin(cuda::OLD).join(NVCC);
    shop.sh(&format!("{} -Iinc -c a.cu -o build/a.o", old.display()));
    shop.run("update -- make")
        .exits(4)
        .says("is from another compiler");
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

#[test]
fn an_unseen_object_is_held_to_its_headers() {
    let mut shop = two_files();
    shop.sh("make build/k.a");
    shop.write("inc/config.h", "#define alpha other\n");
    for line in [
        "build -- make",
        "build -- make F=-I`pwd`",
        "-- make build/k.a",
        "build/k.a -- make build/k.a",
    ] {
        shop.forget();
        shop.run(&format!("{CHECK} {line}"))
            .exits(4)
            .says("build/a.o again, but its command now gives other code");
    }
    shop.write("inc/config.h", "// harmless\n");
    assert_eq!(
        shop.run(&format!("{CHECK} -- make"))
            .exits(0)
            .gives(&[])
            .json()["measured"],
        2
    );
}

#[test]
fn an_unseen_library_whose_objects_are_gone_is_held_to_every_header() {
    let shop = Workshop::new();
    let rules = format!("lib%.a: %.o\n\tar rc $@ $<\n%.o: %.cu\n\t{NVCC} -c $<\n");
    shop.write("k.cu", kernel("k", 8)).write("Makefile", rules);
    shop.sh("make libk.a");
    shop.run("update libk.a -- make libk.a").exits(0);
    shop.write("k.h", "");
    shop.run("check libk.a -- make libk.a")
        .exits(4)
        .says("k.h is newer");
}

#[test]
fn an_unseen_object_in_a_link_is_not_taken_for_a_prebuilt_library() {
    let shop = two_files();
    shop.write("c.cu", kernel("gamma", 8) + "int main() {}\n")
        .edit("Makefile", "S = a b", "S = a b c");
    let link = format!("app: all\n\t{NVCC} build/*.o -o build/app\n");
    shop.write("Makefile", shop.read("Makefile") + &link);
    shop.sh("make");
    shop.run(&format!("{CHECK} -- make app"))
        .exits(0)
        .gives(&["warning new-kernel gamma"]);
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
