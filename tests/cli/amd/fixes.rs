//! Tried fixes for AMD.

use super::*;

/// The first fix of a rule's finding. Any that is verified is applied.
fn fix(project: &Project, build: &str, rule: &str) -> Value {
    let run = project
        .run(&format!("check --fix --format json -- {build}"))
        .exits(1);
    run.findings(rule)[0]["fixes"][0].clone()
}

#[track_caller]
fn assert_verified(fix: &Value, text: &str) {
    assert_eq!([&fix["status"], &fix["text"]], ["verified", text], "{fix}");
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_verified_fix_gives_the_step_back() {
    for (target, rows, waves) in [("gfx90a", 32, 8), ("gfx942", 32, 8), ("gfx1100", 48, 16)] {
        let (project, build) = gated("gather.hip", target);
        let build = format!("{build} -DROWS={rows}");
        let found = fix(&project, &build, "occupancy");
        assert_verified(
            &found,
            &format!("__attribute__((amdgpu_waves_per_eu({waves})))"),
        );
        let run = check(&project, &build, 0);
        assert_eq!(
            run.findings("registers")[0]["after"]["registers"],
            found["result"]["registers"]
        );
    }
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_pin_that_spills_is_rejected() {
    let (project, build) = gated("series.hip", "gfx90a");
    let found = fix(&project, &format!("{build} -DTERMS=100"), "occupancy");
    assert_eq!(
        [&found["status"], &found["recommended"]],
        [&json!("rejected"), &json!(false)]
    );
    assert!(
        found["note"].as_str().unwrap().contains("it spills"),
        "{found}"
    );
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn the_second_launch_bound_is_waves_and_is_loosened_for_a_spill() {
    let project = sources();
    project.edit(
        "series.hip",
        "void series",
        "void __launch_bounds__(128, 2) series",
    );
    let build = format!("{HIP} --offload-arch=gfx90a -DTERMS=100 -c series.hip");
    project.run(&format!("update -- {build}")).exits(0);
    project.edit("series.hip", "(128, 2)", "(128, 8)");
    assert_verified(
        &fix(&project, &build, "spills"),
        "__launch_bounds__(128, 4)",
    );
    check(&project, &build, 0).gives(&[]);
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_lower_workgroup_limit_is_tried_only_for_a_known_block() {
    let project = sources();
    let (plain, bounded) = ("void series", "void __launch_bounds__(256) series");
    project.edit("series.hip", plain, bounded);
    let build = format!("{HIP} --offload-arch=gfx90a -DTERMS=140 -c series.hip");
    project.run(&format!("update -- {build}")).exits(0);
    project.edit("series.hip", bounded, plain);
    assert_eq!(fix(&project, &build, "spills"), Value::Null);
    project.write(
        ".regguard/policy.yml",
        "kernels:\n  - {match: series, block_size: 256}\n",
    );
    assert_verified(&fix(&project, &build, "spills"), "__launch_bounds__(256)");
    check(&project, &build, 0).gives(&[]);
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn a_source_that_nvcc_may_read_gets_a_guarded_attribute() {
    let project = sources();
    project.edit(
        "gather.hip",
        "void gather",
        "void __launch_bounds__(1024) gather",
    );
    let source = project.read("gather.hip");
    let build = format!("{HIP} --offload-arch=gfx90a -c gather.hip");
    project.run(&format!("update -- {build}")).exits(0);
    let build = format!("{build} -DROWS=32");
    assert_verified(
        &fix(&project, &build, "occupancy"),
        "__launch_bounds__(1024, 8)",
    );

    project
        .write("gather.hip", source)
        .write("Makefile", "cuda:\n\tnvcc -x cu -c gather.hip\n");
    assert_verified(
        &fix(&project, &build, "occupancy"),
        "__attribute__((amdgpu_waves_per_eu(8)))",
    );
    assert!(
        project
            .read("gather.hip")
            .contains("#if defined(__AMDGCN__)\n__attribute__")
    );
    check(&project, &build, 0);
}

#[test]
#[ignore = "needs clang-19 and lld-19"]
fn launch_bounds_that_nvcc_may_read_are_not_edited() {
    let project = sources();
    project.edit(
        "gather.hip",
        "void gather",
        "void __launch_bounds__(256, 2) gather",
    );
    let (source, build) = (
        project.read("gather.hip"),
        format!("{HIP} --offload-arch=gfx90a -c gather.hip"),
    );
    project
        .write("Makefile", "cuda:\n\tnvcc -x cu -c gather.hip\n")
        .run(&format!("update -- {build}"))
        .exits(0);
    let found = fix(&project, &format!("{build} -DROWS=32"), "occupancy");
    assert_eq!(
        (&found["status"], project.read("gather.hip")),
        (&json!("untried"), source),
        "{found}"
    );
}
