//! `check --base REV`.

use super::{CHECK, NVCC};
use crate::support::cuda::{self, kernel};
use crate::support::outline::Outlined;
use crate::support::workshop::Workshop;
use crate::support::{BASELINE, Ended, Project, REGGUARD};

pub fn commit(project: &Project) {
    project.git(&["add", "-A"]);
    project.git(&["commit", "-qm", "change"]);
}

fn committed(source: &str) -> Workshop {
    let shop = Workshop::new();
    shop.write("k.cu", source).write(".gitignore", "*.o\n");
    commit(&shop);
    shop
}

fn against(shop: &Workshop, revision: &str) -> Ended {
    shop.run(&format!("{CHECK} --base {revision} -- {NVCC} -c k.cu"))
}

#[test]
fn it_needs_no_baseline_leaves_the_repository_alone_and_builds_a_commit_once() {
    let shop = committed(&kernel("k", 8));
    shop.write("k.cu", kernel("k", 100));
    let state = || {
        shop.sh("find . -type f ! -name k.o | sort | xargs cksum")
            .stdout
    };
    let before = state();
    let first = against(&shop, "HEAD")
        .exits(1)
        .gives(&["error occupancy k"])
        .says("building HEAD");
    assert!(first.json()["accept"].as_str().unwrap().contains("--base"));
    assert_eq!(state(), before);

    let again = against(&shop, "main")
        .exits(1)
        .gives(&["error occupancy k"]);
    assert!(!again.stderr.contains("building"), "{again}");
    shop.run(&format!("{CHECK} --base HEAD -- {NVCC} -DOTHER -c k.cu"))
        .exits(1)
        .says("building HEAD");
    shop.write("k.cu", kernel("k", 8));
    against(&shop, "HEAD").exits(0).gives(&[]);
}

#[test]
fn a_finding_that_the_base_commit_has_too_is_inherited() {
    let shop = committed(&kernel("k", 8));
    shop.run(&format!("update -- {NVCC} -c k.cu")).exits(0);
    shop.write("k.cu", kernel("k", 60));
    commit(&shop);
    let run = against(&shop, "HEAD")
        .exits(0)
        .gives(&["notice occupancy k"]);
    assert_eq!(run.findings("occupancy")[0]["inherited"], true);
    against(&shop, "HEAD~")
        .exits(1)
        .gives(&["error occupancy k"]);
    shop.write("k.cu", kernel("k", 160));
    against(&shop, "HEAD")
        .exits(1)
        .gives(&["error occupancy k"]);
}

#[test]
fn nothing_is_inherited_from_a_base_that_another_compiler_builds() {
    let shop = committed(&kernel("k", 60));
    for toolchain in [
        "toolchain: nvcc 13.0.88\n",
        "toolchain: nvcc 13.0.88, nvcc 13.4.92\n",
        "",
    ] {
        shop.write(
            BASELINE,
            format!("version: 2\n{toolchain}kernels:\n  - name: k\n    sm_80: {{registers: 16}}\n"),
        );
        let run = against(&shop, "HEAD")
            .exits(1)
            .says("nothing-inherited")
            .says("--no-baseline");
        assert_eq!(run.findings("occupancy")[0]["level"], "error");
    }
    against(&shop, "HEAD --no-baseline").exits(0).gives(&[]);
    shop.run("check --no-baseline k.o").exits(2).says("--base");
}

#[test]
fn the_base_is_the_merge_base() {
    let shop = committed(&kernel("k", 100));
    shop.git(&["branch", "docs"]);
    shop.write("k.cu", kernel("k", 8));
    commit(&shop);
    shop.git(&["checkout", "-q", "docs"]);
    commit(shop.write("README", "hello"));
    against(&shop, "main").exits(0).gives(&[]);

    shop.sh("git clone -q --depth 1 --no-single-branch \"file://$PWD\" .git/shallow");
    shop.run(&format!(
        "-C .git/shallow check --base origin/main -- {NVCC} -c k.cu"
    ))
    .exits(2)
    .says("git fetch --deepen");

    // A merge that is not yet committed can undo main's gain.
    shop.git(&["merge", "-q", "--no-commit", "-s", "ours", "main"]);
    against(&shop, "main")
        .exits(1)
        .gives(&["error occupancy k"]);
}

#[test]
fn a_base_build_leaves_no_object_in_the_users_build_folder() {
    let shop = committed(&kernel("k", 8));
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path().display();
    commit(shop.write(
        "Makefile",
        format!("$(O)/k.o: k.cu\n\tmkdir -p $(O); {NVCC} -c k.cu -o $@\n"),
    ));
    shop.write("k.cu", kernel("k", 100));
    shop.run(&format!("{CHECK} --base HEAD -- make O={folder}"))
        .exits(2)
        .says("could overwrite it");
    let kept = shop
        .run(&format!("show --format json {folder}/k.o"))
        .exits(0);
    assert!(cuda::registers(&kept)["k sm_80"] > 64);

    // Nothing shows beforehand where a variable leads.
    shop.sh(&format!(
        "REGGUARD_WRITABLE=/ O=$PWD/out {REGGUARD} {CHECK} --base HEAD -- make || test $? = 2"
    ))
    .says("outside its scratch folder");
    assert!(!shop.path("out/k.o").exists());

    shop.sh("git clone -q . .git/nested/tree");
    shop.run(&format!(
        "-C .git/nested/tree {CHECK} --base HEAD -- make O=../build"
    ))
    .exits(0)
    .gives(&[]);
}

#[test]
#[ignore = "needs a kernel with Landlock"]
fn a_base_build_cannot_write_outside_its_folder_and_the_caches() {
    let shop = committed(&kernel("k", 8));
    let [outside, cache] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (outside, cache) = (outside.path().display(), cache.path().display());
    let script =
        format!("set -e; {NVCC} -c k.cu; cp k.o $(mktemp); cp k.o $MY_CACHE; cp k.cu {outside}");
    commit(shop.write("build.sh", script));
    shop.write("k.cu", kernel("k", 100));
    let check =
        format!("TMPDIR={cache} MY_CACHE={cache} {REGGUARD} {CHECK} --base HEAD -- sh build.sh");
    shop.sh(&format!("{check} || test $? = 4; cmp k.cu {outside}/k.cu"))
        .says("add other folders to REGGUARD_WRITABLE");
    shop.sh(&format!(
        "REGGUARD_WRITABLE={outside} {check} || test $? = 1"
    ))
    .gives(&["error occupancy k"]);
}

#[test]
#[ignore = "needs ccache, and a kernel with Landlock"]
fn a_base_build_writes_only_to_the_caches_in_the_home_folder() {
    let shop = committed(&kernel("k", 8));
    let home = tempfile::tempdir().unwrap();
    let script = format!(
        "set -e; {NVCC} -c k.cu; for to in .nv .cc .cc-tmp .scc; do cp k.cu ~/$to; done; cp k.cu ~/.local || true"
    );
    commit(shop.write("build.sh", script));
    shop.write("k.cu", kernel("k", 100));
    shop.sh(&format!(
        "export HOME={}; export SCCACHE_DIR=~/.scc XDG_CONFIG_HOME=~/.config
         mkdir -p ~/.nv ~/.cc ~/.cc-tmp ~/.scc ~/.local ~/.config/ccache
         printf 'cache_dir=%s\\ntemporary_dir=%s\\n' ~/.cc ~/.cc-tmp > ~/.config/ccache/ccache.conf
         {REGGUARD} {CHECK} --base HEAD -- sh build.sh || test $? = 1; cmp k.cu ~/.local/k.cu",
        home.path().display()
    ))
    .gives(&["error occupancy k"]);
}

#[test]
fn a_submodule_is_built_as_the_commit_has_it() {
    let library = Project::new();
    library.write("k.cuh", kernel("k", 8));
    commit(&library);
    let shop = committed("#include \"lib/k.cuh\"\n");
    shop.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "-q",
        "add",
        library.root().to_str().unwrap(),
        "lib",
    ]);
    commit(&shop);
    shop.write("lib/k.cuh", kernel("k", 100));
    shop.git(&["-C", "lib", "commit", "-qam", "heavier"]);
    against(&shop, "HEAD")
        .exits(1)
        .gives(&["error occupancy k"]);
}

#[test]
fn a_base_that_cannot_be_built_is_no_pass() {
    let shop = committed(&format!("#include \"local.h\"\n{}", kernel("k", 8)));
    shop.write("local.h", "\n");
    against(&shop, "HEAD")
        .exits(4)
        .says("base-unmeasured")
        .says("untracked ones, such as k.o, local.h");
    against(&shop, "nowhere").exits(2).says("names no commit");
    shop.run("check --base HEAD k.o")
        .exits(2)
        .says("give the build after `--`");

    commit(&shop);
    shop.sh("git clone -q --depth 1 \"file://$PWD\" shallow");
    shop.run(&format!("-C shallow check --base HEAD~ -- {NVCC} -c k.cu"))
        .exits(2)
        .says("this clone is shallow");
}

#[test]
fn a_base_build_that_compiles_the_users_tree_is_refused() {
    let shop = committed(&kernel("k", 8));
    let compile = format!("{NVCC} -c {}", shop.path("k.cu").display());
    shop.write("build.sh", &compile);
    commit(&shop);
    shop.write("k.cu", kernel("k", 100));
    for build in [&*compile, "sh build.sh"] {
        shop.run(&format!("check --base HEAD -- {build}"))
            .exits(2)
            .says("compare the new code with itself");
    }
}

#[test]
fn the_users_own_build_folder_and_headers_are_refused() {
    let shop = committed(&kernel("k", 8));
    shop.write("inc/k.h", "\n");
    commit(&shop);
    shop.write("build/Makefile", format!("k.o:\n\t{NVCC} -c ../k.cu\n"));
    shop.run(&format!(
        "check --base HEAD -- make -C {}",
        shop.path("build").display()
    ))
    .exits(2)
    .says("use relative paths");
    shop.sh(&format!(
        "CPATH=$PWD/inc {REGGUARD} check --base HEAD -- {NVCC} -c k.cu || test $? = 2"
    ))
    .says("use relative paths");
    // Behind a script, the base build finds nothing to do.
    shop.write(
        "build.sh",
        format!("make -C {}", shop.path("build").display()),
    );
    shop.git(&["add", "build.sh"]);
    shop.git(&["commit", "-qm", "script"]);
    shop.run("check --base HEAD -- sh build.sh")
        .exits(4)
        .says("base-unmeasured");
}

#[test]
fn a_base_without_a_kernel_excuses_nothing_and_a_baseline_without_it_hides_nothing() {
    let shop = committed(&kernel("k", 8));
    let build = format!("-- sh -c '{NVCC} -c *.cu'");
    shop.write(".gitignore", "*.o\nmade.cu\n")
        .write("made.cu", kernel("made", 8));
    shop.run(&format!("update {build}")).exits(0);
    shop.write("k.cu", kernel("k", 8) + &kernel("fresh", 8));
    commit(&shop);
    shop.write("k.cu", kernel("k", 8) + &kernel("fresh", 100))
        .write("made.cu", kernel("made", 100));
    let run = shop.run(&format!("{CHECK} --base HEAD {build}")).exits(1);
    assert_eq!(
        run.findings("occupancy")
            .iter()
            .filter(|found| found["level"] == "error")
            .count(),
        2,
        "{run}"
    );
}

#[test]
fn the_base_build_has_the_tags_and_its_own_index_and_follows_the_environment() {
    let shop = committed(&kernel("k", 8));
    shop.write(
        "build.sh",
        format!("git describe --tags && git checkout HEAD -- k.cu && {NVCC} $MORE -c k.cu"),
    );
    commit(&shop);
    shop.git(&["tag", "v1"]);
    let scripted = format!("{REGGUARD} check --base HEAD -- sh build.sh");
    shop.sh(&format!("GIT_DIR=$PWD/.git {scripted}"))
        .says("building HEAD");
    let check = format!("{REGGUARD} check --base HEAD -- {NVCC} -c k.cu");
    shop.sh(&check).says("building HEAD");
    shop.sh(&format!(
        "COLUMNS=71 SSH_TTY=x REGGUARD_BASE_FILE=x {check}"
    ))
    .says("was measured before");
    for setting in ["MORE=-DX", "LINES_PER_BLOCK=4", "_FLAGS=-DX"] {
        shop.sh(&format!("{setting} {check}")).says("building HEAD");
    }

    shop.write(
        "build.sh",
        format!("git rev-parse --absolute-git-dir; {NVCC} -c k.cu"),
    );
    commit(&shop);
    let run = shop.sh(&format!("GIT_DIR=$PWD/.git {scripted}"));
    assert!(
        run.stderr
            .lines()
            .any(|line| line.contains("regguard-base-") && line.ends_with(".git")),
        "{run}"
    );
}

#[test]
fn a_base_is_built_each_time_if_its_build_may_read_anything() {
    for (include, before, is_kept) in [
        ("#include \"plain.h\"", "", true),
        ("#include \"made.h\"", "cat plain.h > made.h;", false),
        ("#define NAME \"plain.h\"\n#include NAME", "", false),
    ] {
        let shop = committed(&format!("{include}\n{}", kernel("k", 8)));
        commit(
            shop.write("plain.h", "")
                .write(".gitignore", "*.o\nmade.h\n"),
        );
        shop.write("k.cu", kernel("k", 8));
        let check = format!("check --base HEAD -- sh -c '{before} {NVCC} -c k.cu'");
        shop.run(&check).exits(0).says("building HEAD");
        shop.run(&check).exits(0).says(if is_kept {
            "HEAD was measured before"
        } else {
            "building HEAD"
        });
    }
}

#[test]
fn a_base_is_built_again_when_a_header_that_only_it_asks_for_appears() {
    let shop = committed(&format!(
        "#if __has_include(<site.h>)\n#include <site.h>\n#endif\n{}",
        kernel("k", 8)
    ));
    let site = tempfile::tempdir().unwrap();
    shop.write("k.cu", kernel("k", 8));
    let check = format!(
        "check --base HEAD -- {NVCC} -I{} -c k.cu",
        site.path().display()
    );
    shop.run(&check).exits(0).says("building HEAD");
    shop.run(&check).exits(0).says("HEAD was measured before");
    std::fs::write(site.path().join("site.h"), "").unwrap();
    shop.run(&check).exits(0).says("building HEAD");
    // Now it reads a file that the change does not.
    shop.run(&check).exits(0).says("building HEAD");
}

#[test]
fn a_base_is_built_again_after_any_edit() {
    let shop = committed(&kernel("k", 8));
    for edit in ["// one", "// two"] {
        shop.write("k.cu", kernel("k", 8) + edit);
        against(&shop, "HEAD").exits(0).says("building HEAD");
    }
}

#[test]
fn a_partial_clone_that_lacks_the_files_is_refused() {
    let shop = committed(&kernel("k", 8));
    shop.write("k.cu", kernel("k", 100));
    commit(&shop);
    shop.sh("git config uploadpack.allowFilter true; git clone -q --filter=blob:none \"file://$PWD\" thin");
    let check = format!("-C thin check --try-fixes 0 --base HEAD~ -- {NVCC} -c k.cu");
    shop.run(&check).exits(2).says("this clone is partial");
    shop.sh("git -C thin archive HEAD~ > /dev/null");
    shop.run(&check).exits(1);
}

#[test]
fn a_base_that_reads_a_file_of_the_users_tree_is_refused() {
    let shop = Workshop::new();
    shop.write("config.h", "").write(
        "Makefile",
        format!("all:\n\t{NVCC} -include $(CONFIG) -c k.cu\n"),
    );
    shop.write("k.cu", kernel("k", 8))
        .write(".gitignore", "*.o\n");
    commit(&shop);
    let script =
        format!("CONFIG=$PWD/config.h {REGGUARD} {CHECK} --base HEAD -- make || echo exit $?");
    let run = shop.sh(&script);
    assert!(
        run.stdout.contains("exit 2") && run.stderr.contains("config.h, in your own tree"),
        "{run}"
    );
}

#[test]
fn a_base_is_built_again_when_a_header_outside_has_changed() {
    let library = Project::new();
    library.write("width.h", "#define WIDTH 100\n");
    let source = |width: &str| {
        format!(
            "#include <width.h>\n{}",
            kernel("k", 77).replace("77", width)
        )
    };
    let shop = committed(&source("WIDTH"));
    let line = format!(
        "{CHECK} --base HEAD -- {NVCC} -I{} -c k.cu",
        library.root().display()
    );
    shop.run(&line).exits(0).gives(&[]);
    library.write("width.h", "#define WIDTH 8\n");
    shop.write("k.cu", source("(8 * WIDTH)"));
    shop.run(&line)
        .exits(1)
        .gives(&["error occupancy k"])
        .says("building HEAD");
}

#[test]
fn flags_that_no_committed_file_explains_leave_nothing_to_compare_with() {
    let shop = Workshop::new();
    let makefile =
        format!("W = 100\n-include local.mk\nall:\n\t{NVCC} -DWIDTH=$(W) -DSTAMP=$(S)0 -c k.cu\n");
    shop.write("Makefile", makefile)
        .write(".gitignore", "*.o\nlocal.mk\n");
    shop.write("k.cu", kernel("k", 77).replace("77", "WIDTH"));
    commit(&shop);
    let check = || shop.run(&format!("{CHECK} --base HEAD -- make"));
    shop.write("local.mk", "S = 1\n");
    check().exits(0).gives(&[]);
    shop.write("local.mk", "W = 60\n");
    check()
        .exits(4)
        .gives(&["error base-unmeasured"])
        .says("k.cu got `-DWIDTH=60` here, and `-DWIDTH=100`");
    shop.write("local.mk", "")
        .edit("Makefile", "W = 100", "W = 160");
    check().exits(1);
}
