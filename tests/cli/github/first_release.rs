//! What the first release wrote still works. It made each file in `tests/fixtures/first-release` that is no source,
//! and `regguard-default` is its artifact for the regression here. They must never be edited.

use super::holds;
use super::story::{BASELINE, commit};
use crate::support::act::{act, isolated};
use crate::support::github::{GATE_WORKFLOW, Hub};
use crate::support::outline::Outlined;
use crate::support::{Project, cuda};

const BUILD: &str = "--cuda 13.4.3 --format json -- make -B";

fn project() -> Project {
    Project::copy_of("tests/fixtures/first-release")
}

fn regress(project: &Project) {
    project.edit("smooth.cu", "define SIZE 8", "define SIZE 64");
}

/// The regression, as a pull request.
fn pull_request() -> (Project, Hub) {
    let project = project();
    commit(&project);
    let hub = Hub::new(&project);
    project.git(&["checkout", "-qb", "work"]);
    regress(&project);
    commit(&project);
    hub.push(&project);
    (project, hub)
}

#[test]
fn its_baseline_and_policy_pass_the_same_code_and_fail_a_regression() {
    let project = project();
    project.run(&format!("check {BUILD}")).exits(0).gives(&[]);
    regress(&project);
    // Only the policy knows the block size.
    project
        .run(&format!("check --try-fixes 0 {BUILD}"))
        .exits(1)
        .gives(&["error launch smooth"]);
    project.run(&format!("update {BUILD}")).exits(0);
    project.run(&format!("check {BUILD}")).exits(0);
}

#[test]
fn its_measurement_opens_whole_as_an_input_and_as_a_baseline() {
    let project = project();
    let stored: serde_json::Value =
        serde_json::from_str(&project.read("measurement.json")).unwrap();
    let shown = project
        .run("show --format json measurement.json")
        .exits(0)
        .json();
    for (at, kernel) in stored["kernels"].as_array().unwrap().iter().enumerate() {
        for (key, value) in kernel.as_object().unwrap() {
            // It is worked out, and a bound of 1,024 gives none.
            let is_dropped = key == "block_size" && kernel["launch_bound"] == 1024;
            assert!(is_dropped || shown["kernels"][at][key] == *value, "{key}");
        }
    }
    project
        .run("check --format json measurement.json")
        .exits(0)
        .gives(&[]);
    project
        .run(&format!("check --baseline measurement.json {BUILD}"))
        .exits(0)
        .gives(&[]);
}

#[test]
fn its_artifact_is_reported_and_accepted() {
    let (project, hub) = pull_request();
    hub.bot(&hub.finish_run(&[project.path("regguard-default")]))
        .exits(0);
    holds(
        &hub.bot_comments()[0],
        &["❌", "`smooth`", "no longer launches", "smooth.cu#L15"],
    );
    let before = project.read(BASELINE);
    hub.bot(&hub.comment("maintainer", &format!("/regguard accept {}", hub.head())))
        .exits(0);
    hub.pull(&project);
    assert_ne!(project.read(BASELINE), before);
    project
        .run("check regguard-default/measurement.json")
        .exits(0);
    let accepted = project.read(BASELINE);
    project
        .run("update regguard-default/measurement.json")
        .exits(0);
    assert_eq!(project.read(BASELINE), accepted);
}

#[test]
#[ignore = "needs act and unshare"]
fn its_workflows_gate_and_comment() {
    isolated(
        || drop(cuda::bin(cuda::NEW)),
        || {
            let (project, hub) = pull_request();
            (hub.state().rest_path, hub.state().graphql_path) = ("", "/graphql");
            let run =
                |event, workflow| act(&project, &hub, &event, workflow, "regguard/regguard@v0.1.0");
            let red = run(hub.pull_request_event(), GATE_WORKFLOW).exits(1);
            assert_eq!(red.commands("error")[0]["kvPairs"]["file"], "smooth.cu");
            run(
                hub.finish_run(&red.uploads()),
                ".github/workflows/regguard-bot.yml",
            )
            .exits(0);
            holds(&hub.bot_comments()[0], &["❌", "`smooth`"]);
        },
    );
}
