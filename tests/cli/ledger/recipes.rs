//! make and ninja are asked what they would compile now, and that changes nothing.

use super::CHECK;
use crate::support::REGGUARD;
use crate::support::cuda::{self, kernel};
use crate::support::outline::Outlined;
use crate::support::workshop::{NVCC, Workshop, two_files};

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
        .says("could not be followed as far as the compile");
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
fn a_recipe_that_stops_short_of_its_compile_is_a_gap_once_the_build_changes() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8))
        .write_script("cc.sh", "#!/bin/sh -e\necho >> log\nnvcc \"$@\"\n")
        .write("Makefile", "k.o:\n\t./cc.sh -c k.cu\n");
    shop.run("update -- make").exits(0);
    shop.run("check -- make").exits(0);
    shop.edit("cc.sh", "nvcc", "nvcc -G");
    shop.run("check -- make")
        .exits(4)
        .says("could not be followed as far as the compile");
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
    for (verb, connections) in [("update", 2), ("check --rebuild", 1)] {
        shop.run(&format!("{verb} -- make")).exits(0);
        assert_eq!(server.incoming().map_while(Result::ok).count(), connections);
    }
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
fn a_generated_file_is_held_to_the_rules_that_made_it() {
    let generate = "echo \"#define N $(N)\" > n.h";
    for rule in [
        format!("n.h:\n\t{generate}\n"),
        format!("n.h: stamp ;\nstamp:\n\t{generate}; touch $@\n"),
        "export N\nn.h:\n\tsh gen.sh\n".to_owned(),
    ] {
        let mut shop = Workshop::new();
        let makefile =
            format!("N = 8\nS = k\nall: $(S:=.o)\n%.o: %.cu n.h\n\t{NVCC} -c $<\n{rule}");
        shop.write("Makefile", makefile)
            .write("gen.sh", "echo \"#define N $N\" > n.h");
        shop.write("k.cu", "#include \"n.h\"\n".to_owned() + &kernel("k", 8))
            .write("m.cu", kernel("m", 8));
        shop.run("update -- make").exits(0);
        if !rule.contains("export") {
            shop.edit("Makefile", "S = k", "S = k m");
            shop.run("check -- make").exits(0).says("new-kernel");
        }
        let gap = "did not generate n.h again";
        shop.run("check -- make N=9").exits(4).says(gap);
        shop.run("check -- make -j 3").exits(0);
        shop.edit("Makefile", "N = 8", "N = 9");
        shop.run("check -- make").exits(4).says(gap);
        if !rule.contains("stamp") {
            shop.forget();
            shop.run("check -- make").exits(4).says(gap);
        }
        shop.sh("rm -f n.h stamp");
        shop.run("check -- make").exits(0);
    }
}

#[test]
fn a_generated_file_is_held_to_what_its_own_recipe_reads_and_to_nothing_else() {
    let (gap, fine) = (4, 0);
    for (recipe, code) in [
        (":\n\tcp in/n.h $@", gap),
        (":\n\tsh gen.sh", gap),
        (
            ": stamp ;\nstamp:\n\tcp in/n.h n.h; sleep 0.1; touch $@",
            gap,
        ),
        (":\n\techo '$(shell cat in/n.h)' > $@", gap),
        (":\n\techo > $@", fine),
        (
            ": FORCE\n\tgrep -v 9 in/n.h > new; test -e $@ || mv new $@\nFORCE:",
            fine,
        ),
    ] {
        let shop = Workshop::new();
        shop.write(
            "Makefile",
            format!("k.o: n.h\n\t{NVCC} -c k.cu\nn.h{recipe}\n"),
        )
        .write("gen.sh", "cat in/*.h > n.h")
        .write("in/n.h", "// 8\n")
        .write("k.cu", "#include \"n.h\"\n".to_owned() + &kernel("k", 8));
        shop.sh("git init -q; git add -A");
        shop.run("update -- make").exits(0);
        shop.write("Makefile", shop.read("Makefile") + "lint:\n\ttrue\n");
        shop.run("check -- make").exits(0);
        shop.write("in/n.h", "// 9\n");
        let run = shop.run("check -- make").exits(code);
        assert_eq!(
            run.stdout.contains("did not generate n.h again"),
            code == gap,
            "{run}"
        );
    }
}

#[test]
fn a_recipe_may_write_the_source_that_it_compiles() {
    let shop = Workshop::new();
    shop.write("k.in", kernel("k", 8)).write(
        "Makefile",
        format!("k.o: k.in\n\tcat k.in > k.cu\n\t{NVCC} -c k.cu\n"),
    );
    shop.run("update -- make").exits(0);
    shop.run("check -- make").exits(0);
}

#[test]
#[ignore = "needs ccache"]
fn ccache_does_not_hide_a_header_that_shadows_another() {
    let shop = Workshop::new();
    shop.write("k.cu", "#include <k.h>\n")
        .write("b/k.h", kernel("k", 8))
        .write("a/other.h", "");
    // ccache keeps no list of headers that are only a moment old.
    shop.sh("touch -d yesterday k.cu b/k.h; sleep 2");
    let run = |verb: &str| {
        shop.sh(&format!(
            "CCACHE_DIR=$PWD/cc {REGGUARD} {verb} -- ccache {NVCC} -Ia -Ib -c k.cu || echo exit $?"
        ))
    };
    run("update").says("1 added");
    shop.write("a/k.h", kernel("k", 100));
    run("check --try-fixes 0").says("exit 1");
}

#[test]
fn a_generated_source_that_make_deletes_is_no_gap_in_a_clean_build() {
    let shop = Workshop::new();
    let rules = format!("all: k.o\n%.o: %.cu\n\t{NVCC} -c $<\n%.cu: %.in\n\tcp $< $@\n");
    shop.write("k.in", kernel("k", 8)).write("Makefile", rules);
    shop.run("update -- make").exits(0).says("1 added");
}

#[test]
fn a_generated_header_is_followed_though_make_deletes_the_object() {
    let shop = Workshop::new();
    let rules = format!(
        "all: n.h k.a\n%.a: %.o\n\tar rc $@ $<\n%.o: %.cu\n\t{NVCC} -c $<\nn.h:\n\techo // 8 > $@\n"
    );
    shop.write("k.cu", "#include \"n.h\"\n".to_owned() + &kernel("k", 8))
        .write("Makefile", rules);
    shop.run("update -- make").exits(0);
    shop.edit("Makefile", "// 8", "// 9");
    shop.run("check -- make")
        .exits(4)
        .says("did not generate n.h again");
}
