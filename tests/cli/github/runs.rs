//! Several runs of one commit: other bases, cancellations, other workflows and other projects.

use super::story::{BASELINE, GOOD, Job, POLICY, Story, WORSE, commit, log};
use super::{holds, lacks};
use crate::support::Project;
use crate::support::github::{Event, GATE_WORKFLOW, PULL, UPSTREAM};

const RELEASE_PULL: u64 = 8;
pub const OTHER_WORKFLOW: &str = ".github/workflows/other.yml";

/// Opens a second pull request from the branch, into `release`, and turns to it.
pub fn into_release(story: &Story, change: impl FnOnce(&Project)) {
    let project = &story.project;
    project.git(&["checkout", "-qb", "release", "main"]);
    change(project);
    commit(project);
    project.git(&["push", "-q", &story.hub.remote(UPSTREAM), "release"]);
    project.git(&["checkout", "-q", "work"]);
    let mut state = story.hub.state();
    state.bases.insert(RELEASE_PULL, "release");
    state.pull = RELEASE_PULL;
}

pub fn ends(story: &Story, workflow: &str, conclusion: Option<&str>, jobs: &[Job]) -> Event {
    let uploads = Vec::from_iter(jobs.iter().map(Job::artifact));
    story.hub.finish_run_with(&uploads, |run| {
        (run["path"], run["conclusion"]) = (workflow.into(), conclusion.into());
    })
}

#[track_caller]
pub fn builds(story: &Story, inputs: &[(&str, &str)], code: i32) -> Job {
    let inputs = [&[("INPUTS", "build.log")], inputs].concat();
    story.action(story.checkout(1), &inputs).exits(code)
}

#[test]
fn two_pull_requests_from_one_branch_each_get_their_own_run() {
    let story = Story::new();
    into_release(&story, |release| {
        release.write(BASELINE, release.read(BASELINE).replace("56", "72"));
    });
    let green = story.finish(&[story.builds(WORSE).gate().exits(0)]);
    story.hub.state().pull = PULL;
    let red = story.finish(&[story.gate().exits(1)]);
    let later_green = {
        story.hub.state().pull = RELEASE_PULL;
        story.finish(&[story.gate().exits(0)])
    };
    for event in [&green, &red, &later_green] {
        story.hub.state().pull = RELEASE_PULL;
        assert_eq!(story.answer(event), "");
        story.hub.state().pull = PULL;
        holds(&story.hub.bot_comments()[0], &["❌", "56 → 72"]);
    }
    story.accepts("/regguard accept");
}

#[test]
fn a_report_against_another_base_is_neither_posted_nor_accepted() {
    let story = Story::reported();
    let late = story.finish(&[story.gate().exits(1)]);
    into_release(&story, |_| ());
    let mut state = story.hub.state();
    (state.bases, state.pull) = ([(PULL, "release")].into(), PULL);
    drop(state);
    story
        .hub
        .bot(&late)
        .exits(0)
        .says("no run measured this commit against release");
    holds(
        &story.say("admin", "/regguard accept"),
        &["Not accepted", "before the base became `release`"],
    );
}

#[test]
fn a_release_branch_has_its_own_variants() {
    let story = Story::new().built_by(&["--variant old build.log"]);
    into_release(&story, |release| {
        release.write(POLICY, "variants: {old: {}}\n");
        release.run("update --variant old build.log").exits(0);
    });
    story.hub.state().bases.remove(&PULL);
    story.project.git(&["merge", "-q", "--no-edit", "release"]);
    let comment = story.report_on(&[builds(story.builds(WORSE), &[("VARIANT", "old")], 1)]);
    holds(&comment, &["Failed: 1 of ", "/regguard accept "]);
    lacks(&comment, &["never reported", "not among"]);
    story.accepts("/regguard accept");
}

#[test]
fn the_count_of_shards_is_the_runs() {
    let story = Story::with(|project| {
        project.write(POLICY, "variants: {default: {shards: 2}}\n");
        project.run("update build.log").exits(0);
    });
    let kernels = [GOOD[1], ("blur", 20), WORSE[0]];
    for (index, kernel) in (1..).zip(kernels) {
        story.project.write(&format!("{index}.log"), log(&[kernel]));
    }
    story.builds(&kernels);
    let jobs = [(1, 0), (2, 0), (3, 1)].map(|(index, code)| {
        let inputs = [
            ("SHARD", &*format!("{index}/3")),
            ("INPUTS", &*format!("{index}.log")),
        ];
        builds(&story, &inputs, code)
    });
    holds(
        &story.report_on(&jobs[..2]),
        &["Shard 3/3", "never reported"],
    );
    holds(&story.report_on(&jobs), &["Failed: 1 of ", "56 → 72"]);
    story.accepts("/regguard accept");
}

#[test]
fn a_cancelled_or_skipped_run_says_so_and_erases_no_report() {
    let story = Story::new();
    story.builds(WORSE);
    for conclusion in ["skipped", "success"] {
        assert_eq!(
            story.answer(&ends(&story, GATE_WORKFLOW, Some(conclusion), &[])),
            ""
        );
    }
    let stopped = [builds(story.push(), &[("RUN", "exit 1")], 3)];
    let comment = story.answer(&ends(&story, GATE_WORKFLOW, Some("cancelled"), &stopped));
    holds(&comment, &["the run was cancelled", "Run it again"]);
    lacks(&comment, &["policy", "build failed"]);
    let comment = story
        .push()
        .answer(&ends(&story, GATE_WORKFLOW, Some("skipped"), &[]));
    holds(&comment, &["the gate was skipped"]);
    lacks(&comment, &["policy"]);

    let good = story.report(1);
    for conclusion in ["cancelled", "skipped"] {
        assert_eq!(
            story.answer(&ends(&story, GATE_WORKFLOW, Some(conclusion), &[])),
            good
        );
    }
    // Running all jobs again can remove the first attempt's artifacts.
    let artifacts = std::mem::take(&mut story.hub.state().artifacts);
    let event = ends(&story, GATE_WORKFLOW, Some("cancelled"), &[]);
    story
        .hub
        .bot(&event)
        .exits(0)
        .says("report of this commit stays");
    story.hub.state().artifacts = artifacts;
    story.accepts("/regguard accept");
}

#[test]
fn an_older_run_that_is_run_again_has_the_last_word() {
    for conclusion in ["cancelled", "failure"] {
        let story = Story::new();
        let first = story.builds(WORSE).finish(&[]).1["workflow_run"]["id"].clone();
        holds(
            &story.answer(&ends(&story, GATE_WORKFLOW, Some(conclusion), &[])),
            &["Not judged"],
        );
        let job = story.gate().exits(1);
        let again = story
            .hub
            .finish_run_with(&[job.artifact()], |run| run["id"] = first);
        holds(&story.answer(&again), &["56 → 72"]);
        story.accepts("/regguard accept");
    }
}

#[test]
fn variants_from_two_workflows_combine() {
    let story = Story::with(|project| {
        project
            .write(POLICY, "variants: {a: {}, b: {}}\n")
            .write(OTHER_WORKFLOW, "name: other\n");
        for variant in ["a", "b"] {
            project
                .run(&format!("update --variant {variant} build.log"))
                .exits(0);
        }
    })
    .built_by(&["--variant a build.log", "--variant b build.log"]);
    let run = |workflow, variant, code| {
        let job = builds(&story, &[("VARIANT", variant)], code);
        let conclusion = if code == 0 { "success" } else { "failure" };
        story.answer(&ends(&story, workflow, Some(conclusion), &[job]))
    };
    ends(&story, OTHER_WORKFLOW, None, &[]);
    assert_eq!(run(GATE_WORKFLOW, "a", 0), "");
    assert_eq!(run(OTHER_WORKFLOW, "b", 0), "");

    ends(story.builds(WORSE), OTHER_WORKFLOW, None, &[]);
    let comment = run(GATE_WORKFLOW, "a", 1);
    holds(
        &comment,
        &["| ❌ `a` | Failed", "| ❌ `b` | Not judged yet"],
    );
    lacks(&comment, &["/regguard accept"]);
    // Only a workflow that the base branch has can speak for a variant.
    ends(
        &story,
        ".github/workflows/added.yml",
        Some("failure"),
        &[builds(&story, &[("VARIANT", "b")], 1)],
    );
    holds(&run(GATE_WORKFLOW, "a", 1), &["| ❌ `b` | Not judged yet"]);
    holds(
        &run(OTHER_WORKFLOW, "b", 1),
        &["| ❌ `a` | Failed", "| ❌ `b` | Failed"],
    );
    story.accepts("/regguard accept");
}

#[test]
fn each_project_has_its_comment_and_one_accept_covers_them_all() {
    let projects = [("fluid", GATE_WORKFLOW), ("gpu/mesh", OTHER_WORKFLOW)];
    let story = Story::with(|project| {
        for (folder, workflow) in projects {
            project
                .write(workflow, "name: regguard\n")
                .write(&format!("{folder}/{POLICY}"), "");
            project.write(&format!("{folder}/build.log"), log(GOOD));
            project
                .run(&format!("-C {folder} update build.log"))
                .exits(0);
        }
    })
    .built_by(&["-C fluid build.log", "-C gpu/mesh build.log"]);
    // The bot's job has a step for each project.
    let steps = |event: &Event| {
        for (folder, _) in projects {
            let step = story.hub.bot_with(event, |bot| {
                bot.env("REGGUARD_INPUT_WORKING_DIRECTORY", folder);
            });
            step.exits(0);
        }
        story.hub.bot_comments()
    };
    let gate = |index: usize| {
        let (folder, workflow) = projects[index];
        let job = builds(&story, &[("WORKING_DIRECTORY", folder)], 1);
        steps(&ends(&story, workflow, Some("failure"), &[job]))
    };
    let worsen = |pack| {
        for (folder, _) in projects {
            story.project.write(
                &format!("{folder}/build.log"),
                log(&[("pack", pack), GOOD[1]]),
            );
        }
        story.push();
    };
    worsen(72);
    assert_eq!(gate(0).len(), 1);
    let comments = gate(1);
    holds(&comments[0], &["regguard in `fluid` · Failed"]);
    holds(&comments[1], &["regguard in `gpu/mesh` · Failed"]);
    let [_, _, reply] = &steps(&story.hub.comment("admin", "/regguard accept"))[..] else {
        panic!("{:?}", story.hub.bot_comments())
    };
    holds(
        reply,
        &["**Accepted**", "fluid: ~ pack", "gpu/mesh: ~ pack"],
    );
    story.is_settled(&story.merged_head());

    story.hub.pull(&story.project);
    worsen(128);
    gate(0);
    let reply = steps(&story.hub.comment("admin", "/regguard accept"))
        .pop()
        .unwrap();
    holds(
        &reply,
        &[
            "**Accepted**",
            "fluid: ~ pack",
            "**Not accepted:** in `gpu/mesh`",
        ],
    );
    let merged = story.merged_head();
    merged.run("-C gpu/mesh check build.log").exits(1);
    story.built_by(&["-C fluid build.log"]).is_settled(&merged);
}
