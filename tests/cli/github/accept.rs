//! `/regguard accept`.

use super::story::{BASELINE, GOOD, Story, WORSE, commit, log};
use super::{holds, lacks};
use crate::support::Run;
use crate::support::github::{BRANCH, Fault, State};

#[track_caller]
pub fn declines(story: &Story, login: &str, body: &str, reason: &str) {
    let head = story.hub.head();
    holds(&story.say(login, body), &["Not accepted", reason]);
    assert_eq!(story.hub.head(), head);
    assert_eq!(story.hub.state().reactions.last().unwrap().1, "confused");
}

fn accept_head(story: &Story) -> String {
    format!("/regguard accept {}", story.hub.head())
}

#[test]
fn accept_commits_what_update_would_write_and_the_gate_turns_green() {
    let story = Story::reported();
    let head = story.hub.head();
    let reply = story.say(
        "maintainer",
        "/regguard accept\n\nIt is faster all the same.",
    );
    holds(
        &reply,
        &[
            "**Accepted**",
            &story.hub.head(),
            "Approve workflows to run",
        ],
    );
    assert_eq!(story.hub.state().reactions[0].1, "rocket");

    story.hub.pull(&story.project);
    let shown = story
        .project
        .git(&["show", "--name-only", "--format=%P%n%B"]);
    assert!(
        shown.starts_with(&head) && shown.ends_with(&format!("\n\n{BASELINE}\n")),
        "{shown}"
    );
    holds(
        &shown,
        &["maintainer", "pack", "{registers: 56} → {registers: 72}"],
    );
    story.project.run("update build.log").exits(0);
    assert_eq!(story.project.git(&["status", "--porcelain"]), "");
    holds(
        &story.report_on(&[story.gate().exits(0)]),
        &["✅", "clean now", "| 56 registers | 72 registers |"],
    );
    declines(&story, "admin", "/regguard accept", "already");
}

#[test]
fn accept_makes_the_first_baseline() {
    let story = Story::with(|_| ());
    holds(&story.report(1), &["no baseline", "/regguard accept "]);
    holds(&story.say("admin", "/regguard accept"), &["**Accepted**"]);
    story.hub.pull(&story.project);
    story.gate().exits(0).run.says("no findings");
}

#[test]
fn globs_accept_only_their_kernels() {
    let story = Story::new();
    story.builds(&[("pack", 72), ("scan", 64)]).report(1);
    declines(
        &story,
        "admin",
        "/regguard accept blur*",
        "no kernel that changed matches `blur*`",
    );
    declines(&story, "admin", "/regguard accept [", "bad glob");
    let command = format!("/regguard accept {} `s*`", &story.hub.head()[..7]);
    let reply = story.accepts_part(&command, "--only 's*' build.log", 1);
    holds(&reply, &["will still fail", "pack sm_70: [occupancy]"]);
    story.hub.pull(&story.project);
    holds(
        &story.project.read(BASELINE),
        &["registers: 56", "registers: 64"],
    );
    story.report(1);
    story.accepts("/regguard accept pack");
}

#[test]
fn a_partial_run_keeps_what_it_did_not_build() {
    let story = Story::new();
    story.project.write("part.log", log(&WORSE[..1]));
    let checkout = story.builds(WORSE).checkout(1);
    story.report_on(&[story
        .action(checkout, &[("INPUTS", "part.log"), ("PARTIAL", "true")])
        .exits(1)]);
    story.say("admin", "/regguard accept");
    story.hub.pull(&story.project);
    holds(&story.project.read(BASELINE), &["registers: 72", "scan"]);
}

#[test]
fn help_answers_and_other_comments_cost_no_request() {
    let story = Story::new();
    let mut edited = story.hub.comment("admin", "/regguard accept");
    edited.1["action"] = "edited".into();
    let mut on_an_issue = story.hub.comment("admin", "/regguard accept");
    on_an_issue.1["issue"]
        .as_object_mut()
        .unwrap()
        .remove("pull_request");
    let chat = story.hub.comment("admin", "Shall I /regguard accept?");
    for event in [
        edited,
        on_an_issue,
        chat,
        story.hub.comment("other[bot]", "/regguard accept"),
    ] {
        story.hub.bot(&event).exits(0).says("nothing to do");
    }
    assert!(
        story
            .hub
            .state()
            .traffic
            .iter()
            .all(|entry| entry["event"].is_string())
    );
    let help = story.hub.comment("contributor", "/regguard help");
    holds(&story.answer(&help), &["/regguard accept [SHA] GLOB"]);
    story.answer(&help);
    assert_eq!(story.hub.bot_comments().len(), 1);
}

#[test]
fn only_writers_may_accept_and_a_failed_lookup_is_no_permission() {
    let story = Story::reported();
    let head = story.hub.head();
    declines(&story, "reader", "/regguard accept", "write access");
    declines(&story, "contributor", "/regguard accept", "write access");
    story.hub.fail("/permission", Fault::Refuse(403, &[]));
    story
        .hub
        .bot(&story.hub.comment("admin", "/regguard accept"))
        .exits(2)
        .says("permissions");
    holds(
        &story.hub.bot_comments().pop().unwrap(),
        &["could not finish"],
    );
    assert_eq!(story.hub.head(), head);
}

#[test]
fn only_the_reported_commit_of_an_open_pull_request_is_accepted() {
    let story = Story::reported();
    let old = accept_head(&story);
    story.builds(&[("pack", 200), ("scan", 32)]);
    declines(&story, "admin", "/regguard accept", "has moved");
    // The new report overtakes a comment that was written about the old one.
    let overtaken = story.hub.comment("admin", "/regguard accept");
    story.report(1);
    holds(
        &story.answer(&overtaken),
        &["Not accepted", "changed after you commented"],
    );
    declines(&story, "admin", &old, "not the commit that was reported");
    story.hub.state().closed = true;
    declines(&story, "admin", "/regguard accept", "closed");
}

#[test]
fn the_default_branch_is_never_written_to() {
    let story = Story::reported();
    let mut event = story.hub.comment("admin", "/regguard accept");
    event.1["repository"]["default_branch"] = BRANCH.into();
    let head = story.hub.head();
    holds(&story.answer(&event), &["Not accepted", "default branch"]);
    assert_eq!(story.hub.head(), head);
}

#[test]
fn a_push_at_the_last_moment_is_not_overwritten_or_built_upon() {
    for (is_fork, moment) in [
        (false, "createCommitOnBranch"),
        (true, "POST .*git-receive-pack"),
    ] {
        let story = if is_fork {
            Story::new().in_fork(true)
        } else {
            Story::new()
        };
        story.builds(WORSE).report(1);
        commit(&story.project);
        let (from, pushed) = (
            story.project.root().to_owned(),
            story.project.git(&["rev-parse", "HEAD"]),
        );
        let push = move |state: &mut State| {
            let mut git = std::process::Command::new("git");
            git.current_dir(from)
                .args(["push", "-q"])
                .arg(state.folder(state.head_repository));
            Run::of(git.arg(format!("HEAD:{BRANCH}"))).exits(0);
        };
        story.hub.fail(moment, Fault::After(Box::new(push)));
        holds(
            &story.say("admin", &accept_head(&story)),
            &["Not accepted", "has moved"],
        );
        assert_eq!(story.hub.head(), pushed.trim());
    }
}

#[test]
fn an_expired_or_replaced_artifact_is_not_accepted() {
    let story = Story::reported();
    story.hub.fail("/zip", Fault::Refuse(410, &[]));
    declines(&story, "admin", "/regguard accept", "expired");
    story.hub.state().artifacts[0].expired = true;
    declines(&story, "admin", "/regguard accept", "expired");
    story.hub.state().artifacts[0].expired = false;
    story.hub.state().artifacts[0].id += 1000;
    declines(&story, "admin", "/regguard accept", "replaced");
}

#[test]
fn an_artifact_cannot_choose_the_file() {
    let story = Story::new();
    let job = story.builds(WORSE).gate().exits(1);
    let terms = job.artifact().join("terms.json");
    let moved = std::fs::read_to_string(&terms)
        .unwrap()
        .replace(BASELINE, ".github/workflows/regguard.yml");
    std::fs::write(terms, moved).unwrap();
    story.report_on(&[job]);
    declines(&story, "admin", "/regguard accept", "writes only");
}

#[test]
fn what_main_changed_meanwhile_stays_out_or_asks_for_an_update() {
    let kernels = |pack, scan| [("pack", pack), ("rest", 20), ("scan", scan)];
    let update = |main: &crate::support::Project, pack, scan| {
        main.write("build.log", log(&kernels(pack, scan)))
            .run("update build.log")
            .exits(0);
    };
    let story = Story::with(|main| update(main, 56, 32));
    story.on_main(|main| update(main, 56, 64));
    story.builds(&kernels(72, 32)).report(1);
    story.say("admin", "/regguard accept");
    story.hub.pull(&story.project);
    holds(
        &story.project.read(BASELINE),
        &["registers: 72", "registers: 32"],
    );
    story.gate().exits(0);

    story.project.write("more.log", log(&kernels(72, 128)));
    story.report_on(&[story
        .action(story.push().checkout(1), &[("INPUTS", "more.log")])
        .exits(1)]);
    declines(
        &story,
        "admin",
        "/regguard accept",
        "`scan` too. Update this branch",
    );
}

#[test]
fn a_fork_needs_the_whole_sha_and_then_gets_the_commit() {
    let story = Story::new().in_fork(true);
    story.builds(WORSE).report(1);
    declines(&story, "admin", "/regguard accept", &accept_head(&story));
    declines(&story, "admin", &accept_head(&story)[..30], "whole commit");
    story.hub.fail("POST .*git-receive-pack", Fault::LoseReply);
    holds(
        &story.say("admin", &accept_head(&story)),
        &["**Accepted** in"],
    );
    story.hub.pull(&story.project);
    assert_eq!(
        story.project.git(&["diff", "--name-only", "HEAD^"]).trim(),
        BASELINE
    );
    story.gate().exits(0);
}

#[test]
#[cfg(unix)]
fn a_fork_that_cannot_be_written_to_gets_one_command_that_works() {
    for (story, claims_to_allow) in [(Story::new(), true), (Story::with(|_| ()), false)] {
        let story = story.in_fork(claims_to_allow);
        story.hub.state().fork_refuses_pushes = true;
        story
            .builds(&[WORSE[0], GOOD[1], ("$(touch${IFS}ran)", 20)])
            .report(1);
        let head = story.hub.head();
        let reply = story.say("admin", &accept_head(&story));
        holds(&reply, &["cannot write to this branch"]);
        assert_eq!(story.hub.head(), head);
        let command = reply
            .split("```diff\n")
            .nth(1)
            .unwrap()
            .trim_end_matches('`');
        Run::of(story.project.program("sh").args(["-c", command])).exits(0);
        lacks(&story.project.git(&["status", "--porcelain"]), &["ran"]);
        story.is_settled(&story.push().merged_head());
    }
}

#[test]
#[cfg(unix)]
fn a_patch_too_large_for_a_comment_becomes_a_download() {
    let story = Story::with(|_| ()).in_fork(false);
    let kernels: Vec<_> = (0..500).map(|n| (format!("kernel_{n:0100}"), 32)).collect();
    let jobs = [story.builds(&kernels).gate().exits(1)];
    story.report_on(&jobs);
    let reply = story.say("admin", &accept_head(&story));
    let command = reply.split("```sh\n").nth(1).unwrap().trim_end_matches('`');
    super::propose::paste(&story.project, command, &jobs[0]);
    story.is_settled(&story.push().merged_head());
}
