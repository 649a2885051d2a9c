//! Variants and shards.

use super::story::{BASELINE, GOOD, Job, POLICY, Story, WORSE, log};
use super::{holds, lacks};
use crate::support::Ended;

pub fn matrix() -> Story {
    Story::with(|project| {
        project.write(POLICY, "variants:\n  old: {}\n  new: {shards: 2}\n");
        project
            .write("1.log", log(&GOOD[..1]))
            .write("2.log", log(&GOOD[1..]));
        for variant in ["old", "new"] {
            project
                .run(&format!("update --variant {variant} build.log"))
                .exits(0);
        }
    })
    .built_by(&["--variant old build.log", "--variant new 1.log 2.log"])
}

fn leg(story: &Story, variant: &str, shard: &str, input: &str) -> Ended<Job> {
    story.action(
        story.checkout(1),
        &[("VARIANT", variant), ("SHARD", shard), ("INPUTS", input)],
    )
}

#[track_caller]
pub fn legs(story: &Story, codes: [i32; 3]) -> [Job; 3] {
    [
        leg(story, "old", "", "build.log").exits(codes[0]),
        leg(story, "new", "1/2", "1.log").exits(codes[1]),
        leg(story, "new", "2/2", "2.log").exits(codes[2]),
    ]
}

#[test]
fn a_job_that_never_reported_or_was_not_measured_is_no_pass_and_blocks_accept() {
    let story = matrix();
    let jobs = legs(&story, [0; 3]);
    assert_eq!(story.report_on(&jobs), "");
    let comment = story.report_on(&jobs[1..]);
    holds(
        &comment,
        &[
            "❌ regguard",
            "| ❌ `old` |",
            "| ✅ `new` |",
            "never reported",
            "`regguard-old`",
        ],
    );
    lacks(&comment, &["/regguard accept"]);
    holds(
        &story.say("admin", "/regguard accept"),
        &["Not accepted", "`old` was not measured"],
    );
    holds(
        &story.report_on(&jobs[..2]),
        &["| ❌ `new` |", "Shard 2/2", "never reported"],
    );

    let [old, first, _] = jobs;
    let broken = story
        .action(
            story.checkout(1),
            &[("VARIANT", "new"), ("SHARD", "2/2"), ("RUN", "exit 1")],
        )
        .exits(3);
    holds(
        &story.report_on(&[old, first, broken]),
        &["| ❌ `new` | Not judged: the build failed |"],
    );
    holds(
        &story.say("admin", "/regguard accept"),
        &["Not accepted", "the build failed"],
    );
}

#[test]
fn shards_are_judged_together_and_the_matrix_is_accepted_in_one_commit() {
    let story = matrix();
    story
        .project
        .write("1.log", log(&WORSE[..1]))
        .write("2.log", log(&[("blur", 200)]));
    let jobs = legs(story.builds(WORSE), [1, 1, 0]);
    let comment = story.report_on(&jobs);
    holds(
        comment.split("<summary>❌ <code>old").next().unwrap(),
        &[
            "missing-kernel",
            "`scan`",
            "kernels.cu#L2",
            "-maxrregcount=56",
        ],
    );

    holds(&story.say("admin", "/regguard accept"), &["**Accepted**"]);
    story.hub.pull(&story.project);
    assert_eq!(
        story.project.git(&["diff", "--name-only", "HEAD^"]),
        ".regguard/baselines/new.yml\n.regguard/baselines/old.yml\n"
    );
    story
        .project
        .run("check --variant new 1.log 2.log")
        .exits(0)
        .says("no findings");
}

#[test]
fn a_variant_that_the_pull_request_adds_is_shown_but_names_no_file() {
    let story = Story::new();
    story
        .project
        .write(POLICY, "variants: {default: {}, extra: {}}\n");
    story.builds(WORSE);
    let comment = story.report_on(&[
        story.gate().exits(1),
        leg(&story, "extra", "", "build.log").exits(1),
    ]);
    holds(&comment, &["| ❌ `extra` |", "not among the `variants`"]);
    story.say("admin", "/regguard accept");
    story.hub.pull(&story.project);
    assert_eq!(
        story.project.git(&["diff", "--name-only", "HEAD^"]).trim(),
        BASELINE
    );
}

#[test]
fn a_last_job_judges_the_shards_artifacts_as_a_whole() {
    let story = matrix();
    story.project.write("2.log", log(&[("blur", 200)]));
    let [_, first, second] = legs(story.push(), [0; 3]);
    for (jobs, code) in [(&[&first, &second][..], 1), (&[&first], 4)] {
        let checkout = story.checkout(1);
        for (index, job) in jobs.iter().enumerate() {
            let measurement = std::fs::read(job.artifact().join("measurement.json")).unwrap();
            checkout.write(&format!("parts/{index}/measurement.json"), measurement);
        }
        story
            .action(
                checkout,
                &[("VARIANT", "new"), ("INPUTS", "parts/**/measurement.json")],
            )
            .exits(code);
    }
}

#[test]
fn the_largest_matrix_fits_in_the_comment() {
    let story = Story::with(|project| {
        let variants: String = (0..256)
            .map(|n| format!("  variant-{n:090}: {{}}\n"))
            .collect();
        project.write(POLICY, format!("variants:\n{variants}"));
    });
    holds(
        &story.report_on(&[]),
        &["Not passed in 256 of 256 variants", "more variants."],
    );
}

#[test]
fn a_gap_blocks_accept_unless_it_is_a_change_of_the_whole_build() {
    let story = Story::new();
    story.project.write(
        "build.log",
        log(GOOD) + "b.cu(1): error: expected a declaration\n",
    );
    let comment = story.push().report(4);
    holds(&comment, &["Not judged", "expected a declaration"]);
    lacks(&comment, &["/regguard accept"]);
    holds(
        &story.say("admin", "/regguard accept"),
        &["Not accepted", "expected a declaration"],
    );

    story
        .project
        .write("build.log", log(GOOD).replace("sm_70", "sm_90"));
    holds(
        &story.push().report(4),
        &["The architectures changed", "/regguard accept"],
    );
    holds(
        &story.say("admin", "/regguard accept pack"),
        &["Not accepted", "only a whole build"],
    );
    holds(&story.say("admin", "/regguard accept"), &["**Accepted**"]);
    story.hub.pull(&story.project);
    story
        .project
        .run("check build.log")
        .exits(0)
        .says("no findings");
}
