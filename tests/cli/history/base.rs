//! `check --base REV`.

use super::{CHECK, NVCC};
use crate::support::cuda::kernel;
use crate::support::outline::Outlined;
use crate::support::workshop::Workshop;
use crate::support::{Ended, Project, REGGUARD};

fn commit(project: &Project) {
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
    assert!(first.json()["accept"].is_null());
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
        .gives(&["warning occupancy k"]);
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
    let check = format!("{REGGUARD} check --base HEAD -- sh build.sh");
    shop.sh(&format!("GIT_DIR=$PWD/.git {check}"))
        .says("building HEAD");
    shop.sh(&check).says("was measured before");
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
    let run = shop.sh(&format!("GIT_DIR=$PWD/.git {check}"));
    assert!(
        run.stderr
            .lines()
            .any(|line| line.contains("regguard-base-") && line.ends_with(".git")),
        "{run}"
    );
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
