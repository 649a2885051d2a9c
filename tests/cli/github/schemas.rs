//! Our requests, the stand-in's replies and SARIF, against the published schemas.

use serde_json::{Value, json};

use super::report::{gate_with_fix, touch_kernel};
use super::story::{Story, WORSE, log};
use crate::support::github::Fault;
use crate::support::{Project, Run, SOURCE_ROOT};

fn validate(kind: &str, value: &Value) -> Value {
    let project = Project::new();
    project.write("input.json", value.to_string());
    let script = format!("{SOURCE_ROOT}/tests/cli/support/github/schemas.cjs");
    Run::of(project.program("node").args([&script, kind, "input.json"]))
        .exits(0)
        .json()
}

#[test]
#[ignore = "needs node and the npm packages in docs/architecture.md"]
fn every_call_matches_githubs_schemas() {
    let story = Story::new();
    touch_kernel(&story);
    story.report_on(&[gate_with_fix(&story, "verified")]);
    story.report_on(&[gate_with_fix(story.push(), "verified")]);
    story
        .action(story.checkout_head(), &[("INPUTS", "build.log")])
        .exits(1);
    story.say("contributor", "/regguard accept");
    story.hub.fail("createCommitOnBranch", Fault::LoseReply);
    story.say("maintainer", "/regguard accept");
    super::propose::open_and_refresh(&story);

    // Three wrong ones, to show that the check bites.
    let mut traffic = story.hub.state().traffic.clone();
    let call = |path: &str, request, reply| json!({"method": "POST", "path": path, "query": "", "request": request, "status": 201, "reply": reply});
    traffic.push(call(
        "/repos/o/r/issues/comments/1/reactions",
        json!({"content": "wrong"}),
        json!({"wrong": 1}),
    ));
    traffic.push(call(
        "graphql",
        json!({"query": "{ viewer { wrong } }"}),
        json!({"data": {"viewer": {}}}),
    ));
    let result = validate("traffic", &traffic.into());
    let problems = result["problems"].as_array().unwrap();
    let is_planted = |problem: &Value| {
        ["/repos/o/r/", "wrong"]
            .iter()
            .any(|part| problem.as_str().unwrap().contains(part))
    };
    assert!(
        problems.len() == 3 && problems.iter().all(is_planted),
        "{result:#}"
    );
    assert_eq!(result["seen"].as_array().unwrap().len(), 25, "{result:#}");
}

#[test]
#[ignore = "needs node and the npm packages in docs/architecture.md"]
fn sarif_matches_its_schema() {
    let project = Story::new().project;
    project
        .write("worse.log", log(&[WORSE[0], ("_Z3newILi1EEvv", 20)]))
        .write("empty.log", "");
    for (input, code) in [("build.log", 0), ("worse.log", 1), ("empty.log", 4)] {
        let sarif = project
            .run(&format!("check --format sarif {input}"))
            .exits(code)
            .json();
        assert_eq!(validate("sarif", &sarif)["problems"], json!([]));
    }
    assert_ne!(
        validate("sarif", &json!({"version": "2.1.0", "runs": [{}]}))["problems"],
        json!([])
    );
}
