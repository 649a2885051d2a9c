//! Runs of one commit that disagree, or that have the same job.

use super::runs::{OTHER_WORKFLOW, builds, ends, into_release};
use super::story::{GOOD, POLICY, Story, WORSE, log};
use super::{holds, lacks};
use crate::support::github::{GATE_WORKFLOW, PULL};

fn two_workflows() -> Story {
    Story::with(|project| {
        project.write(OTHER_WORKFLOW, "name: other\n");
        project.run("update build.log").exits(0);
        project.run("update --variant extra build.log").exits(0);
    })
}

/// Ends a run of one job, and returns the bot's latest comment.
#[track_caller]
fn gate(story: &Story, workflow: &str, inputs: &[(&str, &str)], code: i32) -> String {
    let conclusion = if code == 0 { "success" } else { "failure" };
    let job = builds(story, inputs, code);
    story.answer(&ends(story, workflow, Some(conclusion), &[job]))
}

#[test]
fn a_workflow_that_passes_later_hides_no_failure_of_the_same_variant() {
    let story = two_workflows();
    story.project.write("good.log", log(GOOD));
    gate(story.builds(WORSE), OTHER_WORKFLOW, &[], 1);
    holds(
        &gate(&story, GATE_WORKFLOW, &[("INPUTS", "good.log")], 0),
        &["❌", "56 → 72"],
    );
    story.accepts("/regguard accept");
}

#[test]
fn the_partial_runs_of_two_workflows_add_up() {
    let story = two_workflows();
    let kernels = [WORSE[0], GOOD[1], ("blur", 20)];
    story
        .project
        .write("1.log", log(&kernels[..1]))
        .write("2.log", log(&kernels[1..]));
    story.builds(&kernels);
    gate(
        &story,
        OTHER_WORKFLOW,
        &[("INPUTS", "1.log"), ("PARTIAL", "true")],
        1,
    );
    let comment = gate(
        &story,
        GATE_WORKFLOW,
        &[("INPUTS", "2.log"), ("PARTIAL", "true")],
        0,
    );
    holds(&comment, &["❌", "56 → 72", "`blur`"]);
    story.accepts("/regguard accept");
}

#[test]
fn an_unlisted_variant_of_another_workflow_stays_red_and_an_accept_says_so() {
    let story = two_workflows();
    story.project.write("good.log", log(GOOD));
    gate(
        story.builds(WORSE),
        OTHER_WORKFLOW,
        &[("VARIANT", "extra")],
        1,
    );
    holds(
        &gate(&story, GATE_WORKFLOW, &[("INPUTS", "good.log")], 0),
        &["| ❌ `extra` |"],
    );
    gate(&story, GATE_WORKFLOW, &[], 1);
    let reply = story.accepts_part("/regguard accept", "build.log", 0);
    holds(&reply, &["**Accepted**", "`extra` still fails"]);
}

#[test]
fn a_run_that_failed_before_it_was_cancelled_outweighs_an_earlier_pass() {
    let story = Story::reported();
    holds(&story.builds(GOOD).report(0), &["clean now"]);
    story.on_main(|main| {
        main.write("build.log", log(WORSE));
    });
    let job = story.gate().exits(1);
    holds(
        &story.answer(&ends(&story, GATE_WORKFLOW, Some("cancelled"), &[job])),
        &["❌", "56 → 72"],
    );
    story.accepts("/regguard accept");
}

#[test]
fn a_run_that_lacks_jobs_gives_way_to_an_earlier_one_unless_it_saw_a_new_failure() {
    let story = super::matrix::matrix();
    let passed = super::matrix::legs(&story, [0; 3]);
    let finish =
        |conclusion, jobs| story.answer(&ends(&story, GATE_WORKFLOW, Some(conclusion), jobs));
    assert_eq!(finish("success", &passed), "");
    assert_eq!(finish("success", &passed[..1]), "");

    story.on_main(|main| {
        main.write("build.log", log(WORSE));
    });
    let failed = super::matrix::legs(&story, [1, 0, 0]);
    holds(
        &finish("cancelled", &failed[..1]),
        &["56 → 72", "was cancelled"],
    );
    holds(&finish("failure", &failed), &["/regguard accept "]);
    lacks(&finish("cancelled", &failed[..1]), &["was cancelled"]);
}

#[test]
fn a_project_that_a_release_branch_lacks_does_not_report_on_another() {
    let story = Story::with(|project| {
        project
            .write(&format!("fluid/{POLICY}"), "")
            .write("fluid/build.log", log(GOOD));
        project.run("-C fluid update build.log").exits(0);
    });
    into_release(&story, |_| ());
    story.hub.state().bases.remove(&PULL);
    story.project.write("fluid/build.log", log(WORSE));
    let event = story.finish(&[builds(story.push(), &[("WORKING_DIRECTORY", "fluid")], 1)]);
    for folder in ["fluid", "mesh"] {
        let step = story.hub.bot_with(&event, |bot| {
            bot.env("REGGUARD_INPUT_WORKING_DIRECTORY", folder);
        });
        step.exits(0);
    }
    assert_eq!(story.hub.bot_comments().len(), 1);
}
