//! The sticky comment and the suggested changes.

use serde_json::json;

use super::story::{GOOD, Job, SOURCE, Story, WORSE};
use super::{holds, lacks};
use crate::support::github::BOT;

#[test]
fn one_comment_follows_the_pull_request_and_a_clean_one_gets_none() {
    let story = Story::new();
    assert_eq!(story.report(0), "");
    let comment = story.builds(WORSE).report(1);
    let head = story.hub.head();
    let link = format!("/example/solver/blob/{head}/src/kernels.cu#L2)");
    holds(
        &comment,
        &[
            "❌",
            "`pack`",
            "36 → 28 warps",
            &link,
            "Fix (untried)",
            &format!("\n/regguard accept {head}\n"),
        ],
    );
    let comment = story.builds(GOOD).report(0);
    holds(&comment, &["✅", "clean now"]);
    lacks(&comment, &["pack", "accept"]);
    assert_eq!(story.hub.bot_comments().len(), 1);
}

#[test]
fn a_stale_baseline_gets_a_short_comment_and_a_harmless_rise_gets_none() {
    let story = Story::new();
    assert_eq!(story.builds(&[("pack", 55), ("scan", 31)]).report(0), "");
    for (kernels, named) in [
        (&[("pack", 48), ("scan", 32)][..], "56 → 48"),
        (&[GOOD[0], GOOD[1], ("blur", 20)], "`blur`"),
    ] {
        let comment = story.builds(kernels).report(0);
        holds(
            comment.split("<details>").next().unwrap(),
            &["✅", "out of date", named, "/regguard accept "],
        );
        assert!(comment.lines().count() < 20, "{comment}");
    }
}

#[test]
fn runs_that_are_not_the_gates_latest_word_change_nothing() {
    let story = Story::new();
    let job = [story.builds(WORSE).gate().exits(1)];
    let changes = [
        ("/workflow_run/event", json!("push")),
        ("/workflow_run/conclusion", json!("action_required")),
        ("/workflow_run/path", json!(".github/workflows/added.yml")),
        ("/workflow_run/head_repository/id", json!(9)),
        ("/workflow_run/head_sha", json!("0".repeat(40))),
        ("/action", json!("requested")),
    ];
    for (pointer, value) in changes {
        let mut event = story.finish(&job);
        *event.1.pointer_mut(pointer).unwrap() = value;
        story.hub.bot(&event).exits(0).says("nothing to do");
    }
    assert!(story.hub.bot_comments().is_empty());
    let earlier = story.finish(&[]);
    let comment = story.report_on(&job);
    assert_eq!(story.answer(&earlier), comment);
}

#[test]
fn artifacts_that_are_damaged_huge_or_another_jobs_are_no_pass() {
    let story = Story::new();
    let job = [story.gate().exits(0)];
    for (zip, reason) in [
        (b"junk".to_vec(), "not a zip"),
        (vec![0; 33 << 20], "larger than 32 MiB"),
    ] {
        let event = story.finish(&job);
        story.hub.state().artifacts.last_mut().unwrap().zip = zip;
        holds(&story.answer(&event), &["❌", reason]);
    }
    for (variant, reason) in [
        ("../../.github/workflows/x", "cannot name a variant"),
        ("other", "another job's"),
    ] {
        let job = story
            .gate()
            .exits(0)
            .tamper(|report| report["variant"] = variant.into());
        holds(&story.report_on(&[job]), &["❌", reason]);
    }
}

#[test]
fn markdown_html_and_mentions_stay_text() {
    let story = Story::new();
    let nasty = "@everyone <img src=x> [a](b) #1\n# heading `";
    let job = story.builds(WORSE).gate().exits(1).tamper(|report| {
        let finding = &mut report["findings"][0];
        for pointer in [
            "/name",
            "/arch",
            "/message",
            "/location/path",
            "/fixes/0/text",
            "/fixes/0/note",
        ] {
            *finding.pointer_mut(pointer).unwrap() = nasty.into();
        }
        finding["advice"] = nasty.into();
        finding["fixes"][0]["patch"] = format!("```\n{nasty}").into();
        report["toolchain_change"] = json!({"before": nasty, "after": nasty});
    });
    let comment = story.report_on(&[job]);
    assert!(comment.matches("@everyone").count() >= 10, "{comment}");
    lacks(&active_text(&comment), &["@", "<img", "[a]", "#1", "\n# "]);
}

/// The Markdown without its code blocks and spans.
fn active_text(markdown: &str) -> String {
    let ticks = regex::Regex::new("`+").unwrap();
    let (mut text, mut rest) = (String::new(), markdown);
    while let Some(open) = ticks.find(rest) {
        text += &rest[..open.start()];
        rest = &rest[open.end()..];
        rest = &rest[ticks
            .find_iter(rest)
            .find(|close| close.len() == open.len())
            .unwrap()
            .end()..];
    }
    text + rest
}

/// The gate's job, with a fix for line 2 that has this status.
pub fn gate_with_fix(story: &Story, status: &str) -> Job {
    let old = story
        .project
        .read("src/kernels.cu")
        .lines()
        .nth(1)
        .unwrap()
        .to_owned();
    let new = old.replace("void", "void __maxnreg__(56)");
    story.gate().exits(1).tamper(|report| {
        report["findings"][0]["fixes"] = json!([{
            "kind": "maxnreg", "value": 56, "text": "__maxnreg__(56)", "status": status, "note": "It gives 56 registers.",
            "patch": format!("-{old}\n+{new}\n"), "edit": {"path": "src/kernels.cu", "line": 2, "old": old, "new": new},
        }]);
    })
}

pub fn touch_kernel(story: &Story) {
    story.project.write(
        "src/kernels.cu",
        SOURCE.replace("pack() {}", "pack() { wider(); }"),
    );
    story.builds(WORSE);
}

#[test]
fn a_verified_fix_in_the_diff_is_suggested_once() {
    let story = Story::new();
    let suggestions = || story.hub.state().review_comments.clone();
    story.builds(WORSE);
    holds(
        &story.report_on(&[gate_with_fix(&story, "verified")]),
        &["Fix (verified)", "```diff\n-extern"],
    );
    touch_kernel(&story);
    story.report_on(&[gate_with_fix(&story, "untried")]);
    let rejected = story.report_on(&[gate_with_fix(&story, "rejected")]);
    holds(&rejected, &["rejected, do not use"]);
    lacks(&rejected, &["**Fix (", "```diff"]);
    assert!(suggestions().is_empty());

    for _ in 0..2 {
        story.report_on(&[gate_with_fix(story.push(), "verified")]);
    }
    let [(comment, place)] = &suggestions()[..] else {
        panic!("not one suggestion")
    };
    assert_eq!(
        (&place["path"], &place["line"]),
        (&json!("src/kernels.cu"), &json!(2))
    );
    holds(
        &comment.body,
        &["```suggestion\nextern \"C\" __global__ void __maxnreg__(56) pack() { wider(); }\n```"],
    );
}

#[test]
fn the_comment_is_found_on_a_later_page_and_a_forged_marker_is_not_it() {
    let story = Story::reported();
    let real = story.hub.state().comments.pop().unwrap();
    story.hub.comment("contributor", &real.body);
    story
        .hub
        .comment(BOT, &format!("Another workflow quotes:\n{}", real.body));
    holds(
        &story.say("admin", "/regguard accept"),
        &["Not accepted", "no report"],
    );
    for _ in 0..230 {
        story.hub.comment("contributor", "Any news?");
    }
    story.report(1);
    story.builds(GOOD).report(0);
    let own = story.hub.bot_comments();
    assert_eq!(own.len(), 3);
    holds(&own[2], &["clean now"]);
    assert_eq!(story.hub.state().comments[0].body, real.body);
}
