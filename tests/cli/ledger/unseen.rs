//! Outputs that regguard never saw made.

use super::CHECK;
use crate::support::cuda::{self, kernel};
use crate::support::outline::Outlined;
use crate::support::workshop::{NVCC, Workshop, two_files};
use crate::support::{Project, REGGUARD};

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
fn an_object_behind_a_script_hides_no_upgrade() {
    let [old, new] = [cuda::OLD, cuda::NEW].map(|version| cuda::bin(version).display().to_string());
    let (mut shop, outside) = (Workshop::new(), Workshop::new());
    let object = outside.path("k.o").display().to_string();
    let script = format!(
        "test -e {object} || {NVCC} -Xcompiler -fPIC -c k.cu -o {object}\n${{LINK:-g++}} -shared {object} -o libk.so\n"
    );
    shop.write("k.cu", kernel("k", 8))
        .write("build.sh", script)
        .write("Makefile", "all:\n\tsh build.sh\n");
    shop.sh(&format!("PATH={old}:$PATH {REGGUARD} update -- make"));
    shop.forget();
    shop.sh(&format!("PATH={old}:$PATH {REGGUARD} check -- make"));
    for (variables, line) in [
        (String::new(), "-- make"),
        (String::new(), "libk.so -- sh build.sh"),
        ("LINK=nvcc".to_owned(), "libk.so -- make"),
        (String::new(), "libk.so -- true"),
        (format!("PATH={old}:$PATH CUDA_HOME={new}/.."), "-- make"),
    ] {
        shop.forget();
        shop.sh(&format!("! {variables} {REGGUARD} check {line}"))
            .says("code from nvcc 13.0");
    }
}

#[test]
fn an_archive_outside_the_project_hides_no_change_of_nvcc() {
    let (mut shop, outside) = (Workshop::new(), Workshop::new());
    let folder = outside.root().display();
    let script = format!(
        "test -e {folder}/libk.a || {NVCC} -Xcompiler -fPIC -lib k.cu -o {folder}/libk.a\n\
         nvcc -shared -o libk.so host.c -L{folder} -Xlinker --whole-archive,-lk,--no-whole-archive\n"
    );
    shop.write("k.cu", kernel("k", 8))
        .write("host.c", "")
        .write("build.sh", script);
    shop.run("update libk.so -- sh build.sh").exits(0);
    let old = cuda::bin(cuda::OLD).display().to_string();
    for build in ["sh build.sh", "true"] {
        shop.forget();
        let input = if build == "true" {
            outside.path("libk.a")
        } else {
            "libk.so".into()
        };
        shop.sh(&format!(
            "! PATH={old}:$PATH {REGGUARD} check {} -- {build}",
            input.display()
        ))
        .says("code from nvcc 13.4");
    }
}

#[test]
fn an_object_is_held_to_the_nvcc_on_path_though_that_is_the_baselines() {
    let mut shop = Workshop::new();
    let old = cuda::bin(cuda::OLD).display().to_string();
    shop.write("k.cu", kernel("k", 8))
        .write("build.sh", format!("test -e k.o || {NVCC} -c k.cu\n"));
    shop.run("update -- sh build.sh").exits(0);
    shop.forget();
    shop.run("check k.o -- sh build.sh").exits(0);
    shop.sh(&format!(
        "! CUDA_HOME={old}/.. {REGGUARD} check k.o -- sh build.sh"
    ))
    .says("has nvcc 13.0.88, but");
    shop.sh(&format!("{old}/{NVCC} -c k.cu"));
    shop.run("check k.o -- sh build.sh")
        .exits(4)
        .says("code from nvcc 13.0");
    shop.sh(&format!(
        "{old}/{NVCC} -Xcompiler -fPIC -shared k.cu -o libk.so; strip libk.so"
    ));
    shop.run("check libk.so -- sh build.sh")
        .exits(4)
        .says("code from nvcc 13.0");
}

#[test]
fn a_copy_or_a_stripped_library_hides_no_code_of_another_nvcc() {
    let shop = Workshop::new();
    let old = cuda::bin(cuda::OLD).display().to_string();
    shop.write("k.cu", kernel("k", 8));
    shop.sh(&format!("{NVCC} -Xcompiler -fPIC -shared k.cu -o libk.so; strip libk.so; {old}/{NVCC} -Xcompiler -fPIC -c k.cu -o k.old; {old}/{NVCC} -cubin k.cu -o k.was"));
    shop.run("update libk.so").exits(0);
    for rest in [
        "k.cubin -- cp k.was k.cubin",
        "-- cp k.old k.o",
        "libk.so -- sh -c 'rm -f k.o; g++ -s -shared k.old -o libk.so'",
    ] {
        Project::run(&shop, &format!("check --cuda {} {rest}", cuda::NEW))
            .exits(4)
            .says("code from nvcc 13.0");
        shop.run(&format!("check {rest}"))
            .exits(4)
            .says("code from nvcc 13.0");
    }
}

#[test]
fn a_library_that_make_only_links_may_be_from_another_nvcc() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8) + "int main() {}").write("dep/v.cu", kernel("v", 8))
        .write("Makefile", format!("app: k.o\n\t{NVCC} k.o -Xlinker --whole-archive,dep/libv.a,--no-whole-archive -o $@\nk.o:\n\t{NVCC} -c k.cu\n"));
    shop.sh(&format!(
        "cd dep; {}/{NVCC} -c v.cu; ar rc libv.a v.o",
        cuda::bin(cuda::OLD).display()
    ));
    shop.run("update -- make").exits(0);
    shop.run("check -- make -B").exits(0);
    shop.run("check app -- make")
        .exits(4)
        .says("If it is a prebuilt library's, give no input that holds it");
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
fn an_object_that_another_nvcc_made_again_is_a_gap() {
    let shop = two_files();
    let old = cuda::bin(cuda::OLD).join(NVCC);
    shop.sh(&format!("{} -Iinc -c a.cu -o build/a.o", old.display()));
    shop.run("update -- make")
        .exits(4)
        .says("is from another compiler");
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
fn a_device_link_gives_no_figures_for_objects_that_were_never_seen() {
    let old = cuda::bin(cuda::OLD).display().to_string();
    let (unseen, left) = (
        "has not seen that done before",
        "took libk.a, which may be from the compiler",
    );
    for (flags, taken, forgotten, gap) in [
        ("-rdc=true", "k.o", "k.cu", unseen),
        (
            "-rdc=true",
            "empty.c --library-path none,. -l k",
            "dead.cu",
            left,
        ),
        ("-rdc=true -dlto", "k.o dead.o", "dead.cu", unseen),
    ] {
        let mut shop = Workshop::new();
        let script = format!(
            "test -e k.o || {{ {NVCC} {flags} -c k.cu dead.cu; ar rc libk.a k.o dead.o; }}\n{NVCC} {flags} {taken} -o app\n"
        );
        shop.write("k.cu", kernel("k", 8) + "int main() { k<<<1, 1>>>(0); }")
            .write("dead.cu", kernel("dead", 8))
            .write("empty.c", "")
            .write("build.sh", script);
        shop.sh(&format!(
            "PATH={old}:$PATH {REGGUARD} update -- sh build.sh; rm {forgotten}"
        ));
        shop.forget();
        shop.run("check -- sh build.sh").exits(4).says(gap);
        shop.run("check k.o -- sh build.sh")
            .exits(4)
            .says("error[other-compiler]");
    }
}

#[test]
#[ignore = "needs ninja"]
fn ninja_does_not_vouch_for_the_nvcc_of_code_for_link_time_optimisation() {
    let shop = Workshop::new();
    let rule = format!("rule cu\n  command = {NVCC} -dc -dlto k.cu -o k.o\nbuild k.o: cu k.cu\n");
    shop.write("k.cu", kernel("k", 8))
        .write("build.ninja", rule);
    shop.sh("ninja");
    shop.run("update -- ninja")
        .exits(4)
        .says("only a link shows all of it");
}

#[test]
fn a_device_link_does_not_make_a_prebuilt_librarys_kernels_the_projects() {
    let shop = Workshop::new();
    let calls = "void run(); int main() { k<<<1, 1>>>(0); run(); }";
    shop.write("k.cu", kernel("k", 8) + calls)
        .write("v.cu", kernel("v", 8) + "void run() { v<<<1, 1>>>(0); }");
    shop.sh(&format!("{NVCC} -dc v.cu; ar rc libv.a v.o; rm v.*"));
    let rest = format!("-- {NVCC} -rdc=true k.cu libv.a -o app");
    shop.run(&format!("update {rest}"))
        .exits(0)
        .says("1 added")
        .says("prebuilt-kernels");
    shop.run(&format!("update app {rest}"))
        .exits(0)
        .says("1 added");
}

#[test]
fn an_archive_may_hold_its_own_device_link() {
    let shop = Workshop::new();
    let recipe =
        format!("{NVCC} -dc k.cu; ar rc $@ k.o; {NVCC} -dlink $@ -o link.o; ar r $@ link.o");
    shop.write("k.cu", kernel("k", 8) + "void run() { k<<<1, 1>>>(0); }")
        .write("Makefile", format!("libk.a:\n\t{recipe}\n"));
    shop.run("update -- make").exits(0);
    shop.run("check -- make").exits(0);
}

#[test]
fn what_a_script_left_is_held_to_the_age_of_headers_and_of_the_script() {
    for (output, option) in [("k.o", "-c"), ("libk.a", "-lib")] {
        let shop = Workshop::new();
        let script = format!("test -e {output} || {NVCC} {option} k.cu -o {output}\n");
        shop.write("k.cu", kernel("k", 8))
            .write("build.sh", &script);
        shop.sh("sh build.sh");
        shop.run(&format!("update {output} -- sh build.sh"))
            .exits(0);
        shop.write("build.sh", script.replace("-o", "-maxrregcount=16 -o"));
        shop.run(&format!("check {output} -- sh build.sh"))
            .exits(4)
            .says("but build.sh is newer");
    }
}

#[test]
#[ignore = "needs clang-19"]
fn a_compile_by_clang_does_not_vouch_for_an_object_of_another_nvcc() {
    let shop = Workshop::new();
    shop.write("k.cu", kernel("k", 8))
        .write("c.cu", "__attribute__((global)) void c() {}");
    shop.sh(&format!(
        "{}/{NVCC} -c k.cu",
        cuda::bin(cuda::OLD).display()
    ));
    shop.run("update k.o -- clang++-19 -c c.cu --cuda-gpu-arch=sm_80 --cuda-device-only -nocudainc -nocudalib")
        .exits(4)
        .says("code from nvcc 13.0.88 is in k.o");
}

#[test]
fn old_code_does_not_pass_where_nothing_shows_the_builds_nvcc() {
    let mut shop = Workshop::new();
    let nvcc = format!("{}/{NVCC}", cuda::bin(cuda::NEW).display());
    shop.write("k.cu", kernel("k", 8)).write(
        "build.sh",
        format!("test -e k.o || {nvcc} -Xcompiler -fPIC -c k.cu\n"),
    );
    let bare = format!("env -u CUDA_HOME -u CUDA_PATH PATH=/usr/bin:/bin {REGGUARD}");
    shop.sh(&format!(
        "{bare} update -- sh build.sh; {bare} check k.o -- sh build.sh"
    ));
    shop.forget();
    shop.sh(&format!("! {bare} check k.o -- sh build.sh"))
        .says("still has the toolkit that made k.o");
    shop.sh(&format!(
        "! {bare} check libk.so -- g++ -shared k.o -o libk.so"
    ))
    .says("still has the toolkit that made libk.so");
    shop.sh("mv k.o kept; rm libk.so");
    shop.sh(&format!(
        "! {bare} check libk.so -- g++ -shared kept -o libk.so"
    ))
    .says("still has the toolkit that made libk.so");
    shop.sh(&format!("{bare} check libk.so"));
}

#[test]
fn an_archive_from_the_old_nvcc_stops_an_upgrade_until_the_policy_allows_it() {
    upgrade_beside_an_archive("", "");
    upgrade_beside_an_archive("-dlto", "-dlto");
    upgrade_beside_an_archive("", "-arch=compute_80");
}

/// `old_flags` are those of the member that the old nvcc compiled.
fn upgrade_beside_an_archive(flags: &str, old_flags: &str) {
    let (shop, vendor) = (Workshop::new(), Workshop::new());
    let old = format!("PATH={}:$PATH", cuda::bin(cuda::OLD).display());
    vendor
        .write("v.cu", "__device__ int f() { return 1; }")
        .write("w.cu", "__device__ int g() { return 2; }");
    vendor.sh(&format!(
        "{old} {NVCC} {old_flags} -dc v.cu; {NVCC} {flags} -dc w.cu; ar rc libv.a v.o"
    ));
    shop.write("k.cu", "__device__ int f(); __global__ void k(int* p) { *p = f(); } int main() { k<<<1, 1>>>(0); }");
    let build = format!(
        "-- {NVCC} {flags} -rdc=true k.cu {}",
        vendor.path("libv.a").display()
    );
    shop.sh(&format!("{old} {REGGUARD} update {build}"));
    vendor.sh("ar r libv.a w.o");
    shop.run(&format!("show --output json=saved.json {build}"))
        .exits(0);
    shop.run("check saved.json")
        .exits(4)
        .says("libv.a, which may be from the compiler");
    for verb in ["check", "check --partial", "check --no-shims", "update"] {
        shop.run(&format!("{verb} {build}"))
            .exits(4)
            .says("from the compiler that the build had before");
    }
    shop.write("once.yml", "diagnostics: {other-compiler: warning}");
    shop.run(&format!("update --policy once.yml {build}"))
        .exits(0);
    shop.run(&format!("check {build}")).exits(0);
}

#[test]
fn a_compile_that_lost_the_hook_is_held_to_a_toolkit_that_is_replaced() {
    let shop = Workshop::new();
    let switch = |version| shop.sh(&format!("ln -sfn {}/.. cuda", cuda::bin(version).display()));
    shop.write("k.cu", kernel("k", 8)).write(
        "build.sh",
        format!("test -e k.o || env -i PATH=$PWD/cuda/bin:$PATH {NVCC} -c k.cu"),
    );
    switch(cuda::OLD);
    shop.run("update -- sh build.sh").exits(0);
    switch(cuda::NEW);
    shop.run("check -- sh build.sh")
        .exits(4)
        .says("from another compiler");
}

#[test]
fn a_link_that_gives_the_same_cubin_as_a_compile_has_a_row_of_its_own() {
    let shop = Workshop::new();
    let source = |width| {
        format!(
            "#ifdef LTO\n{}\n#else\n{}\n#endif\n",
            kernel("k", width),
            kernel("k", 8)
        )
    };
    let script = format!(
        "{NVCC} -c k.cu; {NVCC} -dlto -dc -DLTO k.cu -o l.o; {NVCC} -dlto -dlink l.o -o dl.o"
    );
    shop.write("k.cu", source(8)).write("build.sh", script);
    shop.run("update -- sh build.sh").exits(0);
    shop.run("check -- sh build.sh")
        .exits(0)
        .says("no findings");
    shop.write("k.cu", source(72));
    shop.run("check --try-fixes 0 -- sh build.sh")
        .exits(1)
        .says("occupancy");
}
