//! What the bot refuses, and what it says beside an accept.

use super::accept::declines;
use super::story::{BASELINE, GOOD, POLICY, Story, WORSE, log};
use super::{holds, lacks};

#[test]
fn a_word_that_names_no_kernel_refuses_the_whole_command() {
    let story = Story::new();
    story.builds(&[("pack", 72), ("scan", 64)]).report(1);
    for (words, named) in [
        ("all except scan", "`all` or `except`"),
        ("pack # scan needs work", "`#` or `needs` or `work`"),
        ("pack scna", "matches `scna`"),
    ] {
        declines(&story, "admin", &format!("/regguard accept {words}"), named);
    }
    let head = story.hub.head();
    for body in ["/regguard acept", "/regguard please accept"] {
        holds(
            &story.say("admin", body),
            &["no command", "| `/regguard help` |"],
        );
    }
    assert_eq!(story.hub.head(), head);
    story.accepts("/regguard Accept.");
}

#[test]
fn an_accept_that_would_conflict_with_the_base_asks_for_an_update() {
    let on_main: [&[(&str, u32)]; 3] = [
        &[GOOD[0], ("rest", 20), GOOD[1]],
        &[GOOD[0]],
        &[("pack", 64), GOOD[1]],
    ];
    for kernels in on_main {
        let story = Story::reported();
        story.on_main(|main| {
            main.write("main.log", log(kernels))
                .run("update --prune main.log")
                .exits(0);
        });
        declines(
            &story,
            "admin",
            "/regguard accept",
            "would conflict with what `main` has changed",
        );
        let comment = story.report(1);
        holds(
            &comment,
            &["cannot commit these figures", "Update this branch"],
        );
        lacks(&comment, &["/regguard accept"]);

        story.project.git(&["merge", "-q", "--no-edit", "main"]);
        story.push().report(1);
        story.accepts("/regguard accept");
    }
}

#[test]
fn no_accept_is_offered_for_a_baseline_that_the_bot_does_not_write() {
    let story = Story::with(|project| {
        drop(
            project
                .run("update --baseline ci/regs.yml build.log")
                .exits(0),
        )
    });
    let inputs = [("INPUTS", "build.log"), ("ARGS", "--baseline ci/regs.yml")];
    let job = story
        .action(story.builds(WORSE).checkout(1), &inputs)
        .exits(1);
    holds(&job.summary(), &["regguard update --baseline ci/regs.yml"]);
    let comment = story.report_on(&[job]);
    holds(&comment, &["56 → 72", "`ci/regs.yml`", "job's summary"]);
    lacks(&comment, &["/regguard accept"]);
}

#[test]
fn a_report_that_is_gone_or_another_tokens_is_named_with_its_remedy() {
    let story = Story::reported();
    story.hub.state().comments[0].login = "my-app[bot]".to_owned();
    declines(&story, "admin", "/regguard accept", "one by `my-app[bot]`");
    holds(&story.hub.bot_comments()[0], &["the same `token`"]);
    story.hub.state().comments.clear();
    declines(
        &story,
        "admin",
        "/regguard accept",
        "deleted, run the gate again",
    );
    story.report(1);
    story.accepts("/regguard accept");
}

#[test]
fn an_accept_says_what_stays_red_and_keeps_the_comments() {
    let story = Story::with(|project| {
        project.write(POLICY, "kernels: [{match: pack, max_registers: 64}]\n");
        project.run("update build.log").exits(0);
        project.write(BASELINE, project.read(BASELINE) + "# ask @ada first\n");
    });
    story.builds(WORSE).report(1);
    let reply = story.accepts_part("/regguard accept", "build.log", 1);
    holds(&reply, &["will still fail", "pack sm_70: [budget]"]);
    story.hub.pull(&story.project);
    holds(&story.project.read(BASELINE), &["# ask @ada first"]);
    lacks(&story.report(1), &["/regguard accept"]);
    declines(
        &story,
        "admin",
        "/regguard accept",
        "Only the code or the policy",
    );
}

#[test]
fn a_report_and_an_artifact_of_the_first_release_are_accepted() {
    let story = Story::new();
    let job = story.builds(WORSE).gate().exits(1);
    let path = job.artifact().join("terms.json");
    let mut terms: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    terms.as_object_mut().unwrap().remove("base").unwrap();
    std::fs::write(path, terms.to_string()).unwrap();
    let comment = story.report_on(&[job]);
    holds(&comment, &[r#""base":"main","#]);
    story.hub.state().comments[0].body = comment.replace(r#""base":"main","#, "");
    story.accepts("/regguard accept");
}

#[test]
fn a_kernel_that_the_base_changed_after_the_report_is_declined_even_where_git_would_merge() {
    let build = |first, last| {
        let on = |arch, registers| log(&[("pack", registers)]).replace("sm_70", arch);
        on("sm_70", first) + &on("sm_80", 56) + &on("sm_90", last)
    };
    let story = Story::with(|project| {
        project
            .write("build.log", build(56, 56))
            .run("update build.log")
            .exits(0);
    });
    story.project.write("build.log", build(72, 56));
    story.push().report(1);
    story.on_main(|main| {
        main.write("build.log", build(56, 64))
            .run("update build.log")
            .exits(0);
    });
    declines(&story, "admin", "/regguard accept", "Update this branch");
}

#[test]
fn an_old_report_of_the_bots_own_does_not_hide_that_the_token_changed() {
    let story = Story::reported();
    let (report, old) = (story.hub.bot_comments().remove(0), story.hub.head());
    let head = story.push().hub.head();
    story
        .hub
        .comment("my-app[bot]", &report.replace(&old, &head));
    declines(&story, "admin", "/regguard accept", "the same `token`");
}
