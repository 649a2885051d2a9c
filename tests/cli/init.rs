//! `regguard init`, and the workflows that it writes.

use crate::support::act::{act, isolated};
use crate::support::github::{Event, Hub};
use crate::support::{POLICY, Project, Run, SOURCE_ROOT, cuda};

const GATE: &str = ".github/workflows/regguard.yml";
const WEEKLY: &str = ".github/workflows/regguard-weekly.yml";
const BOT: &str = ".github/workflows/regguard-bot.yml";

const KERNEL: &str = "__global__ void fill(float *data) { data[threadIdx.x] = 1; }\n";
const MAKEFILE: &str = "fill.cubin: fill.cu\n\tnvcc -arch=sm_80 -cubin fill.cu\n";

fn yaml(project: &Project, path: &str) -> serde_json::Value {
    serde_yaml::from_str(&project.read(path)).unwrap()
}

fn init(project: &Project) -> Run {
    project.run(&format!("init --cuda {}", cuda::OLD)).exits(0)
}

/// Runs the `regguard update` that `init` prints, as a user would paste it.
fn follow(project: &Project, init: &Run) {
    let line = init
        .stdout
        .lines()
        .find_map(|line| line.trim().strip_prefix("regguard "));
    project.run(line.unwrap()).exits(0);
    assert!(
        project
            .read(".regguard/baselines/default.yml")
            .contains("\"fill\"")
    );
}

#[test]
fn the_printed_step_records_a_baseline_that_the_workflows_build_passes() {
    for makefile in ["gpu code/Makefile", "unrelated/Makefile"] {
        let project = Project::new();
        project
            .write("gpu code/fill.cu", KERNEL)
            .write(makefile, MAKEFILE);
        follow(&project, &init(&project));
        let step = &yaml(&project, GATE)["jobs"]["check"]["steps"][1]["with"];
        let [cuda, build] = ["cuda", "run"].map(|input| step[input].as_str().unwrap());
        Run::of(&mut project.command(&["check", "--cuda", cuda, "--", "sh", "-ec", build]))
            .exits(0);
    }
}

#[test]
#[ignore = "needs cmake"]
fn the_printed_step_switches_on_cuda_in_a_cpp_file() {
    let project = Project::new();
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(demo CXX)\noption(DEMO_ENABLE_CUDA \"\" OFF)\n\
                 if(DEMO_ENABLE_CUDA)\nenable_language(CUDA)\nset_source_files_properties(fill.cpp PROPERTIES LANGUAGE CUDA)\n\
                 endif()\nadd_library(demo fill.cpp)\n";
    project
        .write("fill.cpp", KERNEL)
        .write("CMakeLists.txt", lists)
        .write("example/hello.f", "      end");
    follow(
        &project,
        &project.run("init --arch sm_86 --arch sm_90").exits(0),
    );
    let baseline = project.read(".regguard/baselines/default.yml");
    assert!(
        baseline.contains("sm_86") && baseline.contains("sm_90"),
        "{baseline}"
    );
}

#[test]
fn a_makefile_that_asks_the_gpu_is_given_an_architecture() {
    for (start, flag) in [
        ("ARCH := $(if $(GPU),-arch=sm_$(GPU))", "$(ARCH)"),
        ("", "-arch=native"),
        ("", ""),
    ] {
        let project = Project::new();
        let makefile = format!(
            "{start}\nNVCC = /usr/local/cuda/bin/nvcc\nfill.o: fill.cu\n\t$(NVCC) {flag} -c fill.cu\n"
        );
        project.write("fill.cu", KERNEL).write("Makefile", makefile);
        follow(&project, &init(&project));
        assert!(
            project
                .read(".regguard/baselines/default.yml")
                .contains("sm_80"),
            "{flag}"
        );
    }
}

/// The architectures in the baseline that `init`'s printed step records.
fn gated(project: &Project, options: &str) -> Vec<u32> {
    follow(project, &project.run(&format!("init {options}")).exits(0));
    let baseline = project.read(".regguard/baselines/default.yml");
    Vec::from_iter((50..130).filter(|number| baseline.contains(&format!("sm_{number}"))))
}

#[test]
fn a_makefile_gets_every_architecture_that_is_asked_for() {
    for flag in ["", "-arch=native", "-arch=sm_$(GPU_ARCH)"] {
        let project = Project::new();
        project
            .write("fill.cu", KERNEL)
            .write("Makefile", format!("fill.o:\n\tnvcc {flag} -c fill.cu\n"));
        assert_eq!(
            gated(&project, "--arch sm_86 --arch sm_90"),
            [86, 90],
            "{flag}"
        );
    }
    assert_eq!(
        gated(
            Project::new().write("fill.cu", KERNEL),
            "--arch sm_86 --arch sm_90"
        ),
        [86, 90]
    );
}

#[test]
fn a_recursive_makefile_is_switched_on_and_keeps_its_architecture() {
    let project = Project::new();
    project
        .write("Makefile", "GPU=0\nall:\nifeq ($(GPU), 1)\n\t$(MAKE) -C gpu\nendif\n")
        .write("gpu/Makefile", "a.out:\n\tnvcc -arch=sm_90 -c fill.cu\n\tg++ -I/usr/local/cuda/include main.cpp fill.o -L/usr/local/cuda/lib64 -lcudart\n")
        .write("gpu/main.cpp", "#include <cuda_runtime.h>\nint main() { return cudaDeviceReset(); }\n")
        .write("gpu/fill.cu", KERNEL);
    assert_eq!(gated(&project, ""), [90]);
}

#[test]
#[ignore = "needs cmake and micromamba"]
fn cmake_keeps_its_architecture_and_its_old_module_is_given_one() {
    let guarded = "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES 90)\nendif()\n\
                   project(p CUDA)\nadd_library(p fill.cu)\n";
    let old = "project(p CXX)\nfind_package(CUDA REQUIRED)\ncuda_add_library(p fill.cu)\n";
    for (lists, options, expected) in [
        (guarded, "", 90),
        (old, "", 80),
        (old, "--cuda 12.4+nvml", 80),
    ] {
        let project = Project::new();
        project.write("fill.cu", KERNEL).write(
            "CMakeLists.txt",
            format!("cmake_minimum_required(VERSION 3.18)\n{lists}"),
        );
        assert_eq!(gated(&project, options), [expected], "{lists} {options}");
    }
}

#[test]
#[ignore = "needs meson"]
fn meson_is_switched_on_and_finds_the_toolkit() {
    let project = Project::new();
    let build = "project('p', 'cpp')\nif get_option('cuda')\nadd_languages('cuda')\n\
                 executable('p', 'fill.cu', 'main.cpp', dependencies: dependency('cuda'))\nendif\n";
    project
        .write("meson.build", build)
        .write(
            "meson_options.txt",
            "option('cuda', type: 'boolean', value: false)\n",
        )
        .write(
            "main.cpp",
            "#include <cuda_runtime.h>\nint main() { return cudaDeviceReset(); }\n",
        )
        .write("fill.cu", KERNEL);
    assert_eq!(gated(&project, ""), [80]);
}

#[test]
fn a_build_that_is_left_out_is_named_in_the_workflow_too() {
    let project = Project::new();
    for dir in ["a", "b"] {
        project
            .write(&format!("{dir}/Makefile"), MAKEFILE)
            .write(&format!("{dir}/fill.cu"), KERNEL);
    }
    let sentence = "Fill in: This build seems to leave out b/Makefile.";
    init(&project).says(sentence).says("`propose` job");
    assert!(project.read(GATE).contains(sentence));
    assert!(!project.read(BOT).contains("-latest"));
}

#[test]
fn a_tracked_build_file_is_read_though_a_rule_ignores_it() {
    let project = Project::new();
    project
        .write(".gitignore", "build*\n")
        .write("CMakeLists.txt", "include(build_options)")
        .write("cmake/build_options.cmake", "option(USE_CUDA \"\" OFF)")
        .write("fill.cu", KERNEL);
    project.git(&["add", "--force", "."]);
    init(&project).says("-DUSE_CUDA=ON");
}

#[test]
fn a_kokkos_program_is_not_judged_by_its_submodules_files() {
    let project = Project::new();
    project
        .write(".gitmodules", "[submodule \"k\"]\n\tpath = kokkos\n")
        .write("CMakeLists.txt", "add_subdirectory(kokkos)")
        .write("main.cpp", "KOKKOS_LAMBDA")
        .write("kokkos/Dockerfile", "FROM nvidia/cuda:12.2.0-devel")
        .write("kokkos/example/Makefile", MAKEFILE)
        .write("kokkos/example/fill.cu", KERNEL);
    let run = project
        .run("init")
        .exits(0)
        .says("Chose CUDA 12.9.1")
        .says("-DKokkos_ARCH_AMPERE80=ON");
    assert!(!run.stdout.contains("Fill in"), "{run}");
}

#[test]
fn the_toolkit_compiles_for_the_architectures() {
    for (makefile, options, expected) in [
        ("a:;nvcc -arch=sm_90 a.cu", "", "12.4.1, as Dockerfile does"),
        (
            "a:;nvcc -arch=sm_120 a.cu",
            "",
            "13.4.3, since 12.4.1 does not compile for sm_120",
        ),
        ("a:;nvcc a.cu", "--arch sm_120", "13.4.3,"),
        ("a:;nvcc -code=sm_70,sm_120 a.cu", "", "12.9.1,"),
        (
            "ifeq ($(CUDA_VERSION),13)\nF = -arch=sm_120\nendif\na:;nvcc $F a.cu",
            "",
            "12.4.1,",
        ),
    ] {
        let project = Project::new();
        project
            .write("a.cu", "")
            .write("Makefile", makefile)
            .write("Dockerfile", "FROM nvidia/cuda:12.4.1-devel");
        project
            .run(&format!("init {options}"))
            .exits(0)
            .says(&format!("Chose CUDA {expected}"));
    }
}

#[test]
fn the_workflow_names_its_image_its_toolkit_and_the_submodules() {
    let job = |project: &Project, options: &str| {
        project.run(&format!("init {options}")).exits(0);
        yaml(project, GATE)["jobs"]["check"].clone()
    };
    let plain = job(Project::new().write("a.cu", ""), "");
    assert_eq!(
        (&plain["runs-on"], &plain["steps"][1]["with"]["cuda"]),
        (&"ubuntu-24.04".into(), &"13.4.3".into())
    );
    assert!(plain["steps"][0]["with"]["submodules"].is_null());

    let project = Project::new();
    project.write("a.cu", "").write(".gitmodules", "").write(
        ".github/workflows/ci.yml",
        "container: nvidia/cuda:12.2.0-devel",
    );
    let own = job(&project, "--run './configure # first\nmake -B \"a: b\"'");
    assert_eq!(
        (&own["runs-on"], &own["steps"][0]["with"]["submodules"]),
        (&"ubuntu-22.04".into(), &"recursive".into())
    );
    assert_eq!(
        own["steps"][1]["with"],
        serde_json::json!({"cuda": "12.2.2", "run": "./configure # first\nmake -B \"a: b\"\n"})
    );

    assert_eq!(
        job(Project::new().write("a.cu", ""), "--arch sm_70")["steps"][1]["with"]["cuda"],
        "12.9.1"
    );
}

#[test]
#[ignore = "needs mpif90 and gcc-offload-nvptx"]
fn a_gfortran_project_gets_a_workflow_for_a_stock_runner() {
    let project = Project::copy_of("tests/fixtures/offload");
    let printed = init(&project).stdout;
    project
        .run(
            printed
                .split("  regguard ")
                .nth(1)
                .unwrap()
                .lines()
                .next()
                .unwrap(),
        )
        .exits(0);
    let steps = &yaml(&project, GATE)["jobs"]["check"]["steps"];
    assert!(
        steps[1]["run"]
            .as_str()
            .unwrap()
            .ends_with("gfortran gcc-offload-nvptx libopenmpi-dev")
    );
    let [cuda, args, build] =
        ["cuda", "args", "run"].map(|input| steps[2]["with"][input].as_str().unwrap());
    project
        .run(&format!("check --cuda {cuda} {args} -- {build}"))
        .exits(0)
        .says("2 kernels");
}

#[test]
fn nothing_is_overwritten() {
    let project = Project::new();
    project
        .write(POLICY, "extends: strict\n")
        .write(BOT, "mine")
        .write("src/a.cu", "");
    let run = project.run("-C src init").exits(0);
    run.says(&format!("Kept  {POLICY}"))
        .says(&format!("Wrote {GATE}"));
    assert_eq!(
        [project.read(POLICY), project.read(BOT)],
        ["extends: strict\n", "mine"]
    );
}

#[test]
fn the_gate_also_runs_weekly_and_on_the_default_branch() {
    let project = Project::new();
    project.git(&["checkout", "-qb", "feature"]);
    project.git(&[
        "symbolic-ref",
        "refs/remotes/origin/HEAD",
        "refs/remotes/origin/dev/\"c++\"",
    ]);
    init(&project);
    let gate = yaml(&project, GATE);
    assert_eq!(gate["on"]["push"]["branches"][0], r#"dev/"c\+\+""#);
    let weekly = yaml(&project, WEEKLY);
    assert_eq!(
        weekly["on"],
        serde_json::json!({"schedule": [{"cron": "17 5 * * 1"}]})
    );
    assert_eq!(weekly["jobs"]["gate"]["uses"], format!("./{GATE}"));
    assert!(gate["on"].get("schedule").is_none() && gate["on"].get("workflow_call").is_some());
    assert_eq!(
        gate["jobs"]["check"]["permissions"],
        serde_json::json!({"contents": "read"})
    );
    assert_eq!(
        yaml(&project, BOT)["on"]["workflow_run"]["workflows"],
        serde_json::json!([gate["name"], weekly["name"]])
    );
}

#[test]
fn no_schedule_is_written_for_a_gate_that_cannot_be_called() {
    let project = Project::new();
    init(project.write(GATE, "on: pull_request\n")).says(&format!("Left out {WEEKLY}"));
    assert!(!project.path(WEEKLY).exists());
    init(project.write(GATE, "on: [pull_request, workflow_call]\n"))
        .says(&format!("Wrote {WEEKLY}"));
}

#[test]
fn a_make_goal_that_compiles_no_gpu_source_is_not_proposed() {
    let project = Project::new();
    project
        .write("Makefile", format!("reset:\n\t: > notes.txt\n{MAKEFILE}"))
        .write("notes.txt", "kept")
        .write("fill.cu", KERNEL);
    follow(&project, &init(&project).says("Fill in"));
    assert_eq!(project.read("notes.txt"), "kept");
    assert!(!project.read(GATE).contains("make "));
}

#[test]
fn with_no_gpu_source_the_workflow_fails_until_it_is_given_a_build() {
    let project = Project::new();
    init(project.write("Makefile", MAKEFILE)).says("-- YOUR-BUILD");
    let step = &yaml(&project, GATE)["jobs"]["check"]["steps"][1]["with"];
    Run::of(
        project
            .program("sh")
            .args(["-c", step["run"].as_str().unwrap()]),
    )
    .exits(1)
    .says("Put your build");
}

#[test]
fn cuda_fortran_is_told_to_bring_its_compiler() {
    let project = Project::new();
    project
        .write("Makefile", "FC = mpif90\nall:\n\t$(FC) -cuda pack.F90")
        .write("pack.F90", "use cudafor");
    init(&project)
        .says("your Fortran compiler")
        .says("regguard update -- make");
    assert!(!project.read(GATE).contains("cuda:"));
}

#[test]
fn the_action_can_be_chosen_and_bad_options_write_nothing() {
    let project = Project::new();
    project
        .run("init --action 'a/b@v1 # c'")
        .exits(2)
        .says("OWNER/NAME@REF");
    project
        .run("init --arch sm_35")
        .exits(2)
        .says("sm_50 or newer");
    project.run("init --cuda 11.8").exits(2).says("container:");
    project
        .run("init --run 'echo ${{ github.token }}'")
        .exits(2)
        .says("put the build in a script");
    assert!(!project.path(".regguard").exists());
    let pinned = format!("my-org/regguard@{}", "0f".repeat(20));
    project.run(&format!("init --action {pinned}")).exits(0);
    assert_eq!(
        project
            .read(BOT)
            .matches(&format!("uses: {pinned}\n"))
            .count(),
        2
    );
}

#[test]
#[ignore = "needs actionlint and zizmor"]
fn every_workflow_passes_the_linters() {
    let lint = |project: &Project, root: &str| {
        Run::of(project.program("actionlint").current_dir(root)).exits(0);
        Run::of(
            project
                .program("zizmor")
                .args(["--offline", &format!("{root}/.github/workflows")]),
        )
        .exits(0);
    };
    for file in [
        "CMakeLists.txt",
        "a b/Makefile",
        "meson.build",
        "setup.py",
        "pyproject.toml",
        "a.cuf",
        "a.cu",
    ] {
        let project = Project::new();
        init(
            project
                .write("a b/a.cu", "")
                .write(file, "import torch, cuda"),
        );
        lint(&project, project.root().to_str().unwrap());
    }
    let own = Project::new();
    for name in ["ci.yml", "release.yml"].map(|name| format!(".github/workflows/{name}")) {
        own.write(
            &name,
            std::fs::read(format!("{SOURCE_ROOT}/{name}")).unwrap(),
        );
    }
    lint(&own, own.root().to_str().unwrap());
}

#[test]
#[ignore = "needs act and unshare"]
fn the_workflows_run_as_written() {
    isolated(
        || drop(cuda::bin(cuda::OLD)),
        || {
            let project = Project::new();
            let commit = || {
                project.git(&["add", "-A"]);
                project.git(&["commit", "-qm", "change"]);
            };
            project.write("fill.cu", KERNEL).write("Makefile", MAKEFILE);
            follow(&project, &init(project.write(".gitignore", "*.cubin\n")));
            commit();
            let hub = Hub::new(&project);
            (hub.state().rest_path, hub.state().graphql_path) = ("", "/graphql");
            let uses = &yaml(&project, BOT)["jobs"]["report"]["steps"][0]["uses"];
            let run = |event, path| act(&project, &hub, &event, path, uses.as_str().unwrap());

            project.git(&["checkout", "-qb", "work"]);
            project.write("fill.cu", cuda::kernel("fill", 100));
            commit();
            hub.push(&project);
            let red = run(hub.pull_request_event(), GATE).exits(1);
            run(hub.finish_run(&red.uploads()), BOT).exits(0);
            let accept = format!("/regguard accept {}", hub.head());
            assert!(hub.bot_comments()[0].contains(&accept));
            run(hub.comment("maintainer", &accept), BOT).exits(0);
            hub.pull(&project);
            let weekly = run(Event("schedule", serde_json::json!({})), WEEKLY).exits(0);
            assert_eq!(weekly.uploads().len(), 1);

            // This time there is no release, so the Action builds itself and saves the result.
            let no_release = "env:\n  REGGUARD_RELEASES_URL: file:///none\n";
            project.write(GATE, project.read(GATE) + no_release);
            let green = run(hub.pull_request_event(), GATE).exits(0);
            green.run.says("holds []").says("holds [regguard]");
        },
    );
}
