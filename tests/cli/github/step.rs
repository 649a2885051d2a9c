//! What a run does inside Actions.

use super::story::{BASELINE, GOOD, POLICY, Story, WORSE, log};
use super::{holds, lacks};
use crate::support::github::{Fault, TOKEN};

#[test]
fn a_run_annotates_and_summarises_with_no_option_and_leaves_json_whole() {
    let story = Story::new();
    story.builds(WORSE);
    for format in ["text", "json", "markdown", "sarif", "github"] {
        let job = story
            .step(
                story.checkout(2),
                &format!("check build.log --format {format}"),
                &[],
            )
            .exits(1);
        let [annotation] = job.commands()[..] else {
            panic!("{}", job.run)
        };
        holds(
            annotation,
            &[
                "::error file=src/kernels.cu,line=2,title=",
                "56 → 72",
                "Fix (untried): -maxrregcount=56",
            ],
        );
        holds(
            &job.summary(),
            &[
                "Failed: 1 of 2 kernels got worse",
                "36 → 28 warps",
                "/src/kernels.cu#L2)",
            ],
        );
        assert_eq!(
            ["verdict", "errors", "warnings"].map(|name| job.output(name)),
            ["fail", "1", "0"]
        );
        if matches!(format, "json" | "sarif") {
            assert!(job.run.json().is_object());
        }
    }
}

#[test]
#[cfg(unix)]
fn the_build_is_a_shell_script_that_stops_at_a_failure_and_still_leaves_an_artifact() {
    let story = Story::new();
    let job = story
        .action(
            story.checkout(1),
            &[("RUN", "env\nfor f in *.log; do cat $f; done")],
        )
        .exits(0);
    lacks(&job.run.stderr, &[TOKEN]);
    for (script, code, verdict) in [
        ("false | cat\ncat build.log", 3, "build-failed"),
        ("true", 4, "unmeasured"),
    ] {
        let job = story
            .action(
                story.checkout(1),
                &[("RUN", script), ("VARIANT", "old"), ("PARTIAL", "false")],
            )
            .exits(code);
        assert_eq!(
            [job.output("verdict"), job.output("artifact-name")],
            [verdict, "regguard-old"]
        );
        holds(&job.checkout.read(&job.output("report")), &[verdict]);
        assert!(job.artifact().join("measurement.json").exists());
        holds(&job.summary(), &["Not judged"]);
    }
}

#[test]
fn wrong_inputs_are_named() {
    let story = Story::new();
    let cases = [
        (("MODE", "robot"), "`mode`"),
        (("PARTIAL", "maybe"), "`partial`"),
        (("INPUTS", ""), "`run`"),
        (("INPUTS", "logs/*.txt"), "logs/*.txt"),
        (("SHARD", "3/2"), "K/N"),
        (("WORKING_DIRECTORY", "nowhere"), "nowhere"),
    ];
    for (input, named) in cases {
        story
            .action(story.checkout(1), &[("INPUTS", "build.log"), input])
            .exits(2)
            .run
            .says(named);
    }
}

#[test]
fn paths_are_from_the_root_in_a_subfolder_of_a_checkout_without_git() {
    let story = Story::with(|project| {
        project
            .write("gpu/.regguard/policy.yml", "")
            .write("gpu/logs/a b.log", log(&[("blur", 56)]));
        project.write("gpu/blur.cu", "\nextern \"C\" __global__ void blur() {}\n");
        project.run("-C gpu update 'logs/a b.log'").exits(0);
    });
    story
        .project
        .write("gpu/logs/a b.log", log(&[("blur", 72)]));
    let checkout = story.push().checkout(1);
    // In a container that has no git, actions/checkout unpacks an archive.
    std::fs::remove_dir_all(checkout.path(".git")).unwrap();
    let job = story
        .action(
            checkout,
            &[("WORKING_DIRECTORY", "gpu"), ("INPUTS", "\nlogs/*.log\n")],
        )
        .exits(1);
    holds(job.commands()[0], &["::error file=gpu/blur.cu,line=2,"]);
    lacks(&job.summary(), &["base branch"]);

    let place = |command: &mut std::process::Command| {
        command.env("REGGUARD_INPUT_WORKING_DIRECTORY", "./gpu/logs/");
    };
    story.hub.bot_with(&story.finish(&[job]), place).exits(0);
    let accept = story.hub.comment("admin", "/regguard accept");
    story.hub.bot_with(&accept, place).exits(0);
    story.hub.pull(&story.project);
    holds(
        &story.project.read(&format!("gpu/{BASELINE}")),
        &["registers: 72"],
    );
    let story = story.built_by(&["-C gpu 'logs/a b.log'"]);
    story.is_settled(&story.merged_head());
}

#[test]
fn an_edited_baseline_passes_and_shows_what_it_accepted_but_not_what_main_did() {
    let story = Story::new();
    story
        .project
        .write("build.log", log(WORSE))
        .run("update build.log")
        .exits(0);
    story.push();
    story.on_main(|main| {
        main.write(POLICY, "rules: {stack: off}\n");
    });
    let through_api = story.gate();
    let through_git = story.step(story.checkout(2), "check build.log", &[]);
    let on_the_head = story.action(story.checkout_head(), &[("INPUTS", "build.log")]);
    for job in [through_api, through_git, on_the_head] {
        let summary = job.exits(0).summary();
        holds(
            &summary,
            &[
                "changes the baseline,",
                "| `pack` | sm_70 | 56 registers | 72 registers |",
                "36 → 28 warps",
            ],
        );
        lacks(&summary, &["policy"]);
    }
    story
        .step(story.checkout(2), "check build.log", &[])
        .exits(0)
        .run
        .says("changes the baseline")
        .says("56 → 72");
    holds(
        &story.report(0),
        &["Passed", "| 56 registers | 72 registers |"],
    );
}

#[test]
fn a_loosened_policy_and_a_baseline_loosened_in_advance_are_shown() {
    let story = Story::new();
    story.project.write(POLICY, "rules: {occupancy: off}\n");
    let summary = story.builds(WORSE).gate().exits(0).summary();
    holds(
        &summary,
        &[
            "changes the policy",
            "| 56 registers | 72 registers |",
            "+rules: {occupancy: off}",
        ],
    );

    story.project.write(POLICY, "");
    story.project.write(
        BASELINE,
        story
            .project
            .read(BASELINE)
            .replace("registers: 32", "registers: 128"),
    );
    holds(
        &story.builds(GOOD).gate().exits(0).summary(),
        &["| `scan` | sm_70 | 32 registers | 128 registers |"],
    );
}

#[test]
fn a_base_that_cannot_be_read_is_said_and_fails_nothing() {
    let story = Story::new();
    let shallow = story
        .step(story.checkout(1), "check build.log", &[])
        .exits(0);
    holds(
        &shallow.summary(),
        &["base branch cannot be read", "fetch-depth: 2"],
    );
    story.hub.fail("GET .*/contents/", Fault::Refuse(403, &[]));
    holds(
        &story.gate().exits(0).summary(),
        &["base branch cannot be read", "403"],
    );
}

#[test]
#[cfg(unix)]
fn neither_names_nor_the_builds_output_act_as_commands() {
    let names = ["::add-mask::x", "k##[add-mask]x"];
    let story = Story::new();
    story.project.write(
        "noise.txt",
        "::add-mask::x\nx ##[add-mask]x\nsrc/a.cu(3): warning: unused\n",
    );
    story.builds(&[GOOD[0], GOOD[1], (names[0], 32), (names[1], 32)]);
    let lines = [
        "check --policy strict",
        "show",
        "update --dry-run",
        "update",
    ];
    let formats = ["text", "json", "markdown", "sarif", "github"]
        .map(|format| format!("check --format {format}"));
    for line in lines
        .iter()
        .copied()
        .chain(formats.iter().map(String::as_str))
    {
        let code = i32::from(line.ends_with("strict"));
        let job = story
            .step(
                story.checkout(2),
                &format!("{line} -- cat noise.txt build.log"),
                &[],
            )
            .exits(code);
        for command in job.commands() {
            let is_own = ["::error ", "::warning ", "::notice "]
                .iter()
                .any(|start| command.starts_with(start));
            assert!(is_own && !command.contains("##["), "{line}: {command}");
        }
        // Unchanged, for the user's problem matchers.
        holds(&job.run.stderr, &["\nsrc/a.cu(3): warning: unused\n"]);
        if line.ends_with("json") {
            assert_eq!(job.run.findings("new-kernel")[1]["name"], names[1]);
        }
    }
    let error = story
        .step(
            story.checkout(2),
            "check 'no\n::add-mask::x ##[add-mask]x'",
            &[],
        )
        .exits(2);
    assert!(
        error
            .commands()
            .iter()
            .all(|command| command.starts_with("::error ") && !command.contains("##["))
    );
}

#[test]
fn ten_thousand_findings_fit_the_annotations_the_summary_and_the_comment() {
    let kernels = |registers| {
        (0..10_000)
            .map(|n| (format!("kernel_{n}"), registers))
            .collect::<Vec<_>>()
    };
    let story = Story::with(|project| {
        drop(
            project
                .write("build.log", log(&kernels(56)))
                .run("update build.log")
                .exits(0),
        )
    });
    let job = story.builds(&kernels(72)).gate().exits(1);
    let commands = job.commands();
    assert_eq!(
        commands
            .iter()
            .filter(|command| command.starts_with("::error"))
            .count(),
        10
    );
    assert_eq!(
        commands[10..],
        ["::notice title=regguard::9990 more findings in the job summary."]
    );
    assert!((900_000..=1 << 20).contains(&job.summary().len()));
    let comment = story.report_on(&[job]);
    assert!((40_000..65_536).contains(&comment.len()));
    holds(
        &comment,
        &[
            "10000 of 10000 kernels",
            "more did not fit",
            "/regguard accept ",
        ],
    );
}
