//! `regguard launch` and the shims, with stand-ins for IBM XL and NVHPC that refuse a wrong flag.
#![cfg(unix)]

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::support::cuda::{path_with, registers};
use crate::support::{Ended, Project, REGGUARD, Run};

/// A compiler that reports one kernel, named after its source, whose count is the file's text.
/// It writes slowly, so that two at once would mix their lines.
fn stand_in(banner_flag: &str, banner: &str, device_flag: &str, verbose: &str) -> String {
    format!(
        r#"#!/bin/sh
case "$*" in
  {banner_flag}) echo '{banner}'; exit ;;
  "-c {device_flag} "*".F90 {verbose}") ;;
  "-c {device_flag} "*.F90 | "-c host.F90") exit ;;
  *) echo "wrong flags: $*" >&2; exit 1 ;;
esac
echo "ptxas info    : Compiling entry function '${{3%.F90}}' for 'sm_70'" >&2
sleep 0.1
echo "ptxas info    : Used $(cat "$3") registers" >&2
"#
    )
}

fn site() -> Project {
    let project = Project::new();
    let xl = stand_in(
        "-qversion",
        "IBM XL Fortran\nVersion: 16.01.0001.0002",
        "-qcuda",
        "-W@,-v",
    );
    let nvhpc = stand_in(
        "--version",
        "nvfortran 24.7-0 64-bit target",
        "-cuda",
        "-gpu=ptxinfo",
    );
    let mpich = format!(
        "#!/bin/sh\nfc={}\ncase $1 in -show) echo $fc -I/mpi ;; *) exec $fc \"$@\" ;; esac\n",
        project.path("bin/xlf_r").display()
    );
    project
        .write_script("bin/xlf_r", &xl)
        .write_script("bin/nvfortran", &nvhpc)
        .write_script("bin/mpifort", &mpich);
    project.write("a.F90", "56").write("b.F90", "72");
    project
}

fn on_site(project: &Project, program: &str) -> Command {
    let mut command = project.program(program);
    command
        .env("PATH", path_with(&[project.path("bin")]))
        .env("REGGUARD_CACHE_DIR", project.path("cache"));
    // Open MPI's wrapper runs this compiler.
    command.env("OMPI_FC", project.path("bin/xlf_r"));
    command
}

fn show(project: &Project, build: &str) -> Ended {
    Run::of(
        on_site(project, REGGUARD)
            .args(["show", "--format", "json", "--"])
            .args(shlex::split(build).unwrap()),
    )
}

/// Directly, by name in a Makefile, and through the launcher.
fn is_measured(compiler: &str, device_flag: &str, toolchain: &str) {
    let project = site();
    project.write(
        "Makefile",
        format!("FC = {compiler}\nall: a b\n\t$(FC) -c host.F90\na b:\n\t$(FC) -c {device_flag} $@.F90\n"),
    );
    let direct = show(&project, &format!("{compiler} -c {device_flag} a.F90")).exits(0);
    assert_eq!(registers(&direct)["a sm_70"], 56);
    assert_eq!(direct.json()["toolchain"], toolchain);
    for build in [
        "make -j2".to_owned(),
        format!("make -j2 -Onone 'FC={REGGUARD} launch {compiler}'"),
        format!("sh -c 'ls *.F90 | xargs -P2 -n1 {compiler} -c {device_flag}'"),
    ] {
        let run = show(&project, &build).exits(0);
        assert_eq!(
            Vec::from_iter(registers(&run).into_values()),
            [56, 72],
            "{build}"
        );
        assert_eq!(run.stderr.matches("Used 72 registers").count(), 1, "{run}");
        assert_eq!(run.json()["toolchain"], toolchain, "{build}");
    }
    show(&project, &format!("{compiler} -c host.F90")).exits(4);
}

#[test]
fn xl_gets_its_flag() {
    is_measured("xlf_r", "-qcuda", "xl 16.1.1.2");
}

#[test]
fn nvhpc_gets_its_flag() {
    is_measured("nvfortran", "-cuda", "nvhpc 24.7");
}

#[test]
fn pgis_names_go_by_their_version() {
    for (banner, flag) in [
        ("pgf90 19.10-0 LLVM", "-Mcuda=ptxinfo"),
        ("pgf90 (aka nvfortran) 24.7-0 64-bit", "-gpu=ptxinfo"),
    ] {
        let project = site();
        project.write_script("bin/pgf90", &stand_in("--version", banner, "-acc", flag));
        let run = show(&project, "sh -c 'pgf90 -c -acc a.F90'").exits(0);
        assert_eq!(registers(&run)["a sm_70"], 56);
    }
}

#[test]
fn ftn_is_a_wrapper_in_crays_environment_alone() {
    let project = site();
    let wrapper = format!(
        "#!/bin/sh\nexec {} \"$@\"\n",
        project.path("bin/nvfortran").display()
    );
    project.write_script("bin/ftn", &wrapper);
    let build = "sh -c 'ftn -c -cuda a.F90'";
    show(&project, build).exits(4);
    let mut on_cray = on_site(&project, REGGUARD);
    on_cray
        .env("CRAYPE_VERSION", "2.7.30")
        .args(["show", "--format", "json", "--"]);
    let run = Run::of(on_cray.args(shlex::split(build).unwrap())).exits(0);
    assert_eq!(
        (registers(&run)["a sm_70"], &run.json()["toolchain"]),
        (56, &"nvhpc 24.7".into())
    );
}

#[test]
fn a_makefile_finds_the_sdk_from_the_shim_and_shims_can_be_turned_off() {
    let project = site();
    let bin = "sdk/24.7/compilers/bin";
    project.write_script(&format!("{bin}/nvfortran"), &project.read("bin/nvfortran"));
    project
        .write(&format!("{bin}/localrc"), "")
        .write("sdk/24.7/compilers/extras/qd/libqd.a", "")
        .write("sdk/24.7/math_libs/cublas.h", "");
    project.write(
        "Makefile",
        "NVROOT = $(shell which nvfortran | awk -F /compilers/bin/nvfortran '{ print $$1 }')\n\
         all:\n\tcd $(NVROOT) && ls compilers/bin/localrc compilers/extras/qd/libqd.a math_libs/cublas.h\n\
         \tfind $(NVROOT) -name libqd.a | grep extras\n\tnvfortran -c -cuda a.F90\n",
    );
    let gated = |options: &[&str]| {
        let mut command = on_site(&project, REGGUARD);
        Run::of(
            command
                .env("PATH", path_with(&[project.path(bin)]))
                .arg("show")
                .args(options)
                .args(["--", "make"]),
        )
    };
    gated(&[]).exits(0).says("Used 56 registers");
    gated(&["--no-shims"])
        .exits(4)
        .says(&format!("cd {} ", project.path("sdk/24.7").display()));
}

#[test]
fn the_compiler_behind_an_mpich_wrapper_gets_its_flag() {
    is_measured("mpifort", "-qcuda", "xl 16.1.1.2");
}

#[test]
#[ignore = "needs Open MPI and gfortran"]
fn the_compiler_behind_open_mpi_gets_its_flag() {
    let project = site();
    // The wrapper adds include paths and libraries, which the stand-in does not expect.
    let xl = project.read("bin/xlf_r").replacen(
        '\n',
        "\nfor arg; do shift; case $arg in -[ILl]*|-pthread) ;; *) set -- \"$@\" \"$arg\" ;; esac; done\n",
        1,
    );
    project.write_script("bin/xlf_r", &xl);
    project.write(
        "Makefile",
        "all:\n\tmpif90 -c host.F90\n\tmpif90 -c -qcuda a.F90\n",
    );
    for build in ["mpif90 -c -qcuda a.F90", "make"] {
        let run = show(&project, build).exits(0);
        assert_eq!(registers(&run)["a sm_70"], 56);
        assert_eq!(run.json()["toolchain"], "xl 16.1.1.2");
    }
    project.write("host.F90", "end\n");
    project
        .run(&format!(
            "show -- {REGGUARD} launch mpif90 -Werror -c host.F90"
        ))
        .exits(4);
    assert!(project.path("host.o").exists());
}

#[test]
fn a_stored_shim_outlasts_the_run_and_is_transparent() {
    let project = site();
    show(
        &project,
        "sh -c 'command -v xlf_r > shim; command -v nvcc > nvcc; true'",
    )
    .exits(4);
    assert!(!project.read("nvcc").contains("regguard-shims"));
    let shim = project.read("shim").trim().to_owned();
    assert!(shim.contains("regguard-shims"), "{shim}");
    let outside = Run::of(project.program(&shim).args(["-c", "-qcuda", "a.F90"])).exits(0);
    assert_eq!(outside.stderr, "");
    for build in [
        format!("{shim} -c -qcuda a.F90"),
        format!("sh -c '{shim} -c -qcuda a.F90'"),
    ] {
        assert_eq!(registers(&show(&project, &build).exits(0))["a sm_70"], 56);
    }
}

#[test]
fn the_launcher_measures_a_build_that_discards_its_output() {
    let build = format!("sh -c '{REGGUARD} launch xlf_r -c -qcuda a.F90 >/dev/null 2>&1'");
    assert_eq!(registers(&show(&site(), &build).exits(0))["a sm_70"], 56);
}

#[test]
fn outside_a_gated_build_the_launcher_is_transparent() {
    let project = Project::new();
    project.write_script(
        "nvcc",
        "#!/bin/sh\nprintf '[%s]' \"$@\"; cat; printf oops >&2; exit 9\n",
    );
    project.write("input", "typed");
    for args in [
        &["--help", "-C", "", "a b.cu", "--", "--format"][..],
        &["--", "--shim"],
        &["--version"],
        &["-C", "x"],
    ] {
        let mut command = project.command(&["launch", "./nvcc"]);
        let input = std::fs::File::open(project.path("input")).unwrap();
        let run = Run::of(command.args(args).stdin(input)).exits(9);
        assert_eq!(run.stdout, format!("[{}]typed", args.join("][")));
        assert_eq!(run.stderr, "oops");
    }
    let killed = project
        .command(&["launch", "sh", "-c", "kill $$"])
        .status()
        .unwrap();
    assert_eq!(killed.signal(), Some(15));
    project
        .run("launch no-such-compiler")
        .exits(2)
        .says("was not found");
}

#[test]
fn inside_one_it_keeps_the_streams_apart_and_the_exit_code() {
    let project = Project::new();
    project.write_script("nvcc", "#!/bin/sh\nprintf out; printf err >&2; exit 9\n");
    project
        .run(&format!(
            "show -- sh -c '{REGGUARD} launch ./nvcc a.cu >out 2>err; echo $? >code'"
        ))
        .exits(4);
    assert_eq!(
        ["out", "err", "code"].map(|file| project.read(file)),
        ["out", "err", "9\n"]
    );
}
