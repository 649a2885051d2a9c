//! A pull request starts from the measurement that the default branch's run kept.

use super::outcome::run;
use super::story::{GOOD, Job, Story, log};
use super::{holds, lacks};
use crate::support::github::{TOKEN, UPSTREAM};
use crate::support::workshop::NVCC;
use crate::support::{Project, cuda};

const WITH_NEW: &[(&str, u32)] = &[GOOD[0], GOOD[1], ("fresh", 32)];

/// The Action's steps, where `cache` stands for the folder that its cache steps save and restore.
fn gate(
    story: &Story,
    checkout: Project,
    cache: &Project,
    event: &[(&str, &str)],
    code: i32,
) -> Job {
    let inputs = [&[("REGGUARD_INPUT_INPUTS", "build.log")], event].concat();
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
    run_on_main(story, &[], code)
}

fn run_on_main(story: &Story, inputs: &[(&str, &str)], code: i32) -> (Project, Job) {
    story.project.git(&["merge", "-q", "--no-edit", "main"]);
    let (cache, checkout) = (Project::new(), story.merged(UPSTREAM, "main"));
    let payload = cache.write("event.json", "{}").path("event.json");
    let event = [
        ("GITHUB_EVENT_NAME", "push"),
        ("GITHUB_EVENT_PATH", payload.to_str().unwrap()),
    ];
    let job = gate(story, checkout, &cache, &[&event, inputs].concat(), code);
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

#[test]
fn drift_on_the_default_branch_is_one_standing_pull_request() {
    let story = Story::new();
    let propose = |kernels| {
        let (_, job) = pushed(&story, kernels, 0);
        let event = story.hub.finish_run_with(&[job.artifact()], |run| {
            (run["event"], run["head_branch"]) = ("push".into(), "main".into());
            run["head_sha"] = job.checkout.git(&["rev-parse", "HEAD"]).trim().into();
        });
        super::propose::propose(&story, &event).exits(0)
    };
    propose(GOOD).says("fails or has drifted");
    propose(WITH_NEW).says("opened a pull request");
    propose(&[("pack", 32), GOOD[1], ("fresh", 32)]).says("refreshed pull request");
    holds(
        &story
            .merged(UPSTREAM, "regguard/baseline")
            .read(super::story::BASELINE),
        &["fresh"],
    );
}

#[test]
fn a_merge_queue_judges_a_group_against_its_base() {
    let story = Story::new();
    let (cache, _) = pushed(&story, &[("pack", 128), GOOD[1], ("fresh", 32)], 1);
    let base = story.project.git(&["rev-parse", "main"]);
    let payload = format!(
        r#"{{"merge_group": {{"base_sha": "{}", "base_ref": "refs/heads/main"}}}}"#,
        base.trim()
    );
    let payload = cache.write("queue.json", payload).path("queue.json");
    let event = [
        ("GITHUB_EVENT_NAME", "merge_group"),
        ("GITHUB_EVENT_PATH", payload.to_str().unwrap()),
    ];
    gate(&story, story.push().checkout(1), &cache, &event, 0);
    story.builds(&[("pack", 128), GOOD[1], ("fresh", 128)]);
    holds(
        &gate(&story, story.checkout(1), &cache, &event, 1).summary(),
        &["`fresh`", "32 → 128"],
    );
}

/// `a.cu` and `b.cu`, each with a kernel of its name, and the makefile that builds both.
fn two_sources() -> Story {
    Story::with(|project| {
        project
            .write(".gitignore", "*.o\n.runner\n")
            .write("a.cu", cuda::kernel("a", 8))
            .write("b.cu", cuda::kernel("b", 8))
            .write("Makefile", format!("all:\n\t{NVCC} -c a.cu b.cu\n"));
        run(
            project,
            "update",
            &format!("--cuda {} -- make", cuda::NEW),
            0,
        );
    })
    .built_by(&[&format!("--cuda {} -- make", cuda::NEW)])
}

fn building<'a>(command: &'a str, shard: &'a str) -> [(&'static str, &'a str); 5] {
    [
        ("REGGUARD_INPUT_INPUTS", ""),
        ("REGGUARD_INPUT_RUN", command),
        ("REGGUARD_INPUT_SHARD", shard),
        ("REGGUARD_INPUT_CUDA", cuda::NEW),
        ("REGGUARD_INPUT_ARGS", "--try-fixes 0"),
    ]
}

#[test]
fn shards_and_the_comment_agree_on_a_kernel_that_only_the_parent_has() {
    let story = two_sources();
    let with_fresh = |name, width| cuda::kernel(name, 8) + &cuda::kernel("fresh", width);
    story.on_main(|main| {
        main.write("b.cu", with_fresh("b", 8));
    });
    let commands = [("a.cu", "1/2"), ("b.cu", "2/2")]
        .map(|(file, shard)| (format!("{NVCC} -c {file}"), shard));
    let inputs = commands
        .each_ref()
        .map(|(command, shard)| building(command, shard));
    // The first shard's measurement was not kept, so its parent is built.
    let caches = [Project::new(), run_on_main(&story, &inputs[1], 0).0];
    let jobs = |codes: [i32; 2]| {
        [0, 1].map(|nth| {
            gate(
                &story,
                story.checkout(1),
                &caches[nth],
                &inputs[nth],
                codes[nth],
            )
        })
    };
    story.push();
    assert_eq!(story.report_on(&jobs([0, 0])), "");

    story.project.write("b.cu", with_fresh("b", 100));
    story.push();
    holds(&story.report_on(&jobs([0, 1])), &["❌", "`fresh`"]);
    story.accepts("/regguard accept");
    story.hub.pull(&story.project);
    jobs([0, 0]);
}

#[test]
fn what_the_default_branch_did_to_its_build_files_is_not_blamed_on_a_pull_request() {
    let story = two_sources();
    story.on_main(|main| {
        main.write("a.cu", cuda::kernel("a", 8) + &cuda::kernel("fresh", 8))
            .write(
                "Makefile",
                format!("all:\n\t{NVCC} --use_fast_math -c a.cu\n"),
            );
    });
    story.project.write("README.md", "More.");
    gate(
        &story,
        story.push().checkout(1),
        &Project::new(),
        &building("make", ""),
        0,
    );
}

#[test]
fn changed_compiles_what_a_pull_request_touches_and_nothing_after_the_accept() {
    let (story, results) = (two_sources(), Project::new());
    let changed = [
        ("REGGUARD_INPUT_CHANGED", "true"),
        ("REGGUARD_RESULTS", results.root().to_str().unwrap()),
    ];
    let inputs = [&building("make", "")[..], &changed].concat();
    let (cache, on_main) = run_on_main(&story, &inputs, 0);
    assert!(on_main.checkout.path("b.o").exists());

    story.project.write("a.cu", cuda::kernel("a", 100));
    let job = gate(&story, story.push().checkout(1), &cache, &inputs, 1);
    holds(&job.run.stdout, &["compiled 1 of 2 units"]);
    lacks(&job.run.stderr, &["a.cu of"]);
    assert_eq!(job.output("has-results"), "true");
    holds(&story.report_on(&[job]), &["❌", "`a`"]);
    story.accepts("/regguard accept");
    story.hub.pull(&story.project);
    holds(
        &story.project.read(crate::support::BASELINE),
        &["b.cu", "\"b\""],
    );
    let job = gate(&story, story.checkout(1), &cache, &inputs, 0);
    holds(&job.run.stdout, &["compiled 0 of 2 units"]);
}
