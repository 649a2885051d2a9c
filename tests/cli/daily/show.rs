use super::*;

fn project() -> Project {
    let project = Project::new();
    project.write(
        "build.log",
        log(&[("cliff", 64), ("light", 16), ("heavy", 130), ("near", 39)]),
    );
    project.run("update build.log").exits(0);
    project
}

fn shown(project: &Project, options: &str) -> Value {
    project
        .run(&format!("show --format json {options}"))
        .exits(0)
        .json()
}

#[test]
fn the_baseline_is_listed_worst_first() {
    let project = project();
    let rows = shown(&project, "--sort headroom")["kernels"].clone();
    assert_eq!(
        each(&rows, "name"),
        json!(["cliff", "near", "light", "heavy"])
    );
    assert_eq!(each(&rows, "headroom"), json!([0, 1, 16, 38]));
    assert_eq!(each(&rows, "occupancy"), json!([32, 48, 64, 12]));
    for key in ["registers", "occupancy"] {
        let rows = &shown(&project, &format!("--sort {key}"))["kernels"];
        assert_eq!(
            each(rows, "name"),
            json!(["heavy", "cliff", "near", "light"])
        );
    }
    project.run("show").exits(0).says("50%         0  cliff");
    project
        .run("show --sort hedroom")
        .exits(2)
        .says("did you mean `headroom`");
}

#[test]
fn headroom_ends_where_the_gate_fails() {
    let project = project();
    project.write(
        ".regguard/policy.yml",
        "kernels:\n  - {match: near, block_size: 1024}\n",
    );
    assert_eq!(shown(&project, "--only near")["kernels"][0]["headroom"], 25);
    for (registers, code) in [(39 + 25, 0), (39 + 26, 1)] {
        project.write("new.log", log(&[("near", registers)]));
        project.run("check --partial new.log").exits(code);
    }
}

#[test]
fn a_selection_is_only_part_of_a_build() {
    let nbody = Project::copy_of("examples/nbody");
    nbody
        .run("show --only accelerate --output json=part.json")
        .exits(0);
    nbody.run("update part.json").exits(0).says("unchanged");

    let project = project();
    let part = shown(&project, "--only 'l*' --only heavy");
    assert_eq!(each(&part["kernels"], "name"), json!(["heavy", "light"]));
    assert_eq!(part["partial"], true);
    project
        .run("show --only absent")
        .exits(2)
        .says("matches no kernel");
}

#[test]
fn with_no_baseline_the_next_step_is_named() {
    Project::new()
        .run("show")
        .exits(2)
        .says("give a build after `--`");
    project()
        .run("show --variant other")
        .exits(2)
        .says("--variant: default");
}
