//! A pull request starts from the measurement that the default branch's run kept.

use super::story::{GOOD, Job, Story, log};
use super::{holds, lacks};
use crate::support::Project;
use crate::support::github::{TOKEN, UPSTREAM};

const WITH_NEW: &[(&str, u32)] = &[GOOD[0], GOOD[1], ("fresh", 32)];

/// The Action's steps, where `cache` stands for the folder that its cache steps save and restore.
fn gate(
    story: &Story,
    checkout: Project,
    cache: &Project,
    event: &[(&str, &str)],
    code: i32,
) -> Job {
    let inputs = [event, &[("REGGUARD_INPUT_INPUTS", "build.log")]].concat();
    let with_token = [&inputs[..], &[("GITHUB_TOKEN", TOKEN)]].concat();
    let base = story.step(checkout, "action base", &with_token).exits(0);
    let (file, kept) = (base.output("file"), cache.path("kept"));
    let found = [
        ("REGGUARD_BASE_FILE", &*file),
        ("REGGUARD_KEPT", kept.to_str().unwrap()),
    ];
    story
        .step(
            base.checkout,
            "action check",
            &[&inputs[..], &found].concat(),
        )
        .exits(code)
}

/// Puts these kernels on `main`, and runs the gate there. Returns the cache and the job.
fn pushed(story: &Story, kernels: &[(&str, u32)], code: i32) -> (Project, Job) {
    story.on_main(|main| {
        main.write("build.log", log(kernels));
    });
    story.project.git(&["merge", "-q", "--no-edit", "main"]);
    let (cache, checkout) = (Project::new(), story.merged(UPSTREAM, "main"));
    let payload = cache.write("event.json", "{}").path("event.json");
    let event = [
        ("GITHUB_EVENT_NAME", "push"),
        ("GITHUB_EVENT_PATH", payload.to_str().unwrap()),
    ];
    let job = gate(story, checkout, &cache, &event, code);
    assert_eq!(job.output("has-kept"), "true");
    (cache, job)
}

#[test]
fn a_kernel_that_was_merged_green_and_never_accepted_is_protected() {
    for story in [Story::new(), Story::new().in_fork(true)] {
        let (cache, on_main) = pushed(&story, WITH_NEW, 0);
        let job = gate(&story, story.push().checkout(1), &cache, &[], 0);
        assert!(
            on_main
                .output("save-key")
                .starts_with(&job.output("restore-key"))
        );
        assert_eq!(story.report_on(&[job]), "");

        story.builds(&[GOOD[0], GOOD[1], ("fresh", 128)]);
        let job = gate(&story, story.checkout(1), &cache, &[], 1);
        holds(&story.report_on(&[job]), &["`fresh`", "32 → 128"]);
        story.accepts(&format!("/regguard accept {}", story.hub.head()));
        story.hub.pull(&story.project);
        gate(&story, story.checkout(1), &cache, &[], 0);
    }
}

#[test]
fn a_new_kernel_needs_no_accept_unless_the_parent_is_unknown() {
    let story = Story::new();
    let (cache, _) = pushed(&story, GOOD, 0);
    story.builds(WITH_NEW);
    let job = gate(&story, story.checkout(1), &cache, &[], 0);
    assert_eq!(story.report_on(&[job]), "");
    let missed = gate(&story, story.checkout(1), &Project::new(), &[], 0);
    holds(&missed.summary(), &["judged against the baseline alone"]);
    holds(&story.report_on(&[missed]), &["/regguard accept"]);
}

#[test]
fn a_red_default_branch_is_neither_blamed_on_a_pull_request_nor_accepted_by_it() {
    let story = Story::new();
    let (cache, _) = pushed(&story, &[("pack", 128), GOOD[1]], 1);
    gate(&story, story.push().checkout(1), &cache, &[], 0);

    story.builds(&[("pack", 128), ("scan", 96)]);
    story.report_on(&[gate(&story, story.checkout(1), &cache, &[], 1)]);
    let accept = story.hub.comment("admin", "/regguard accept");
    story.hub.bot(&accept).exits(0);
    let baseline = story.merged_head().read(super::story::BASELINE);
    holds(&baseline, &["registers: 56", "registers: 96"]);
    lacks(&baseline, &["128"]);
}
