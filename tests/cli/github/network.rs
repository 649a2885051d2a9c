//! GitHub failing midway.

use super::holds;
use super::report::{gate_with_fix, touch_kernel};
use super::story::{Story, WORSE};
use crate::support::github::{Fault, TOKEN};

#[test]
fn lost_replies_duplicate_no_comment_suggestion_or_commit() {
    let story = Story::new();
    touch_kernel(&story);
    let head = story.hub.head();
    story.hub.fail("POST .*/comments ", Fault::LoseReply);
    story.hub.fail("POST .*/reviews", Fault::LoseReply);
    story.report_on(&[gate_with_fix(&story, "verified")]);
    story.hub.fail("createCommitOnBranch", Fault::LoseReply);
    story.hub.fail("POST .*/comments ", Fault::LoseReply);
    holds(
        &story.say("admin", "/regguard accept"),
        &["**Accepted** in", &story.hub.head()],
    );
    assert_eq!(story.hub.bot_comments().len(), 2);
    story.hub.pull(&story.project);
    assert_eq!(story.project.git(&["rev-parse", "HEAD^"]).trim(), head);
    let state = story.hub.state();
    assert_eq!((state.review_comments.len(), state.faults.len()), (1, 0));
}

#[test]
fn rate_limits_server_errors_and_silence_are_waited_out() {
    let story = Story::new();
    let event = story.finish(&[story.builds(WORSE).gate().exits(1)]);
    story
        .hub
        .fail("GET .*/pulls", Fault::Refuse(429, &[("retry-after", "2")]));
    story.hub.fail("/zip", Fault::Refuse(502, &[]));
    story.hub.fail("GET .*/comments", Fault::Hang);
    story.hub.fail(
        "POST .*/comments",
        Fault::Refuse(403, &[("retry-after", "0")]),
    );
    story.hub.fail("POST .*/comments", Fault::Refuse(502, &[]));
    let run = story.hub.bot_with(&event, |bot| {
        bot.env("REGGUARD_GITHUB_TIMEOUT", "5");
    });
    run.exits(0)
        .says("(429); waiting 2 s")
        .says("502 Bad Gateway")
        .says("timed out");
    assert_eq!(story.hub.bot_comments().len(), 1);
    assert!(story.hub.state().faults.is_empty());
}

#[test]
fn a_refusal_or_a_long_limit_fails_the_job_and_claims_nothing() {
    let story = Story::new();
    let event = story.finish(&[story.builds(WORSE).gate().exits(1)]);
    story.hub.fail("/zip", Fault::Refuse(403, &[]));
    story
        .hub
        .bot(&event)
        .exits(2)
        .says("check the job's `permissions`");
    story.hub.fail(
        "POST .*/comments",
        Fault::Refuse(429, &[("retry-after", "3600")]),
    );
    story
        .hub
        .bot(&event)
        .exits(2)
        .says("3600 s")
        .says("again later");
    assert!(story.hub.bot_comments().is_empty());
}

#[test]
fn a_protected_branch_gets_the_patch() {
    let story = Story::reported();
    story
        .hub
        .fail("createCommitOnBranch", Fault::Refuse(403, &[]));
    holds(
        &story.say("admin", "/regguard accept"),
        &["cannot write", "git apply", "+    sm_70: {registers: 72}"],
    );
}

#[test]
fn requests_go_through_the_proxy() {
    let story = Story::new();
    // The storage host answers no API call, so only the proxy can have.
    let elsewhere = story.hub.state().storage_url.clone();
    let run = story
        .hub
        .bot_with(&story.hub.comment("admin", "/regguard help"), |bot| {
            bot.envs(["http_proxy", "HTTP_PROXY"].map(|name| (name, story.hub.url())));
            bot.env_remove("no_proxy")
                .env_remove("NO_PROXY")
                .env_remove("GITHUB_GRAPHQL_URL");
            bot.env("GITHUB_API_URL", format!("{elsewhere}/api/v3"));
        });
    run.exits(0);
    assert_eq!(story.hub.bot_comments().len(), 1);
}

#[test]
fn a_bad_token_or_event_is_named() {
    let story = Story::new();
    let event = story.hub.comment("admin", "/regguard help");
    let cases = [
        ("GITHUB_TOKEN", format!("{TOKEN}\nx"), "GITHUB_TOKEN"),
        ("GITHUB_TOKEN", "expired".to_owned(), "check the token"),
        (
            "GITHUB_EVENT_NAME",
            "push".to_owned(),
            "`workflow_run` and `issue_comment`",
        ),
        (
            "GITHUB_EVENT_PATH",
            String::new(),
            "GITHUB_EVENT_PATH is not set",
        ),
    ];
    for (name, value, named) in cases {
        let run = story.hub.bot_with(&event, |bot| {
            bot.env(name, value);
        });
        run.exits(2).says(named);
    }
}
