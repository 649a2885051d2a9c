//! A failure outside a pull request.

use serde_json::json;

use super::story::{BASELINE, GOOD, Job, Story, log};
use super::{holds, lacks};
use crate::support::github::{Event, Fault, UPSTREAM};
use crate::support::{Ended, Project, REGGUARD, Run};

const BRANCH: &str = "regguard/baseline";

/// The gate's job on `main`, once `pack` has this many registers there.
fn fails_on_main(story: &Story, pack: u32, event: &str, upload: &str) -> Job {
    story.on_main(|main| {
        main.write("build.log", log(&[("pack", pack), GOOD[1]]));
    });
    let checkout = story.merged(UPSTREAM, "main");
    let payload = checkout.path(".git/event.json");
    checkout.write(".git/event.json", "{}");
    let variables = [
        ("GITHUB_EVENT_NAME", event),
        ("GITHUB_EVENT_PATH", payload.to_str().unwrap()),
        ("GITHUB_RUN_ID", "42"),
        ("REGGUARD_INPUT_INPUTS", "build.log"),
        ("REGGUARD_INPUT_UPLOAD", upload),
    ];
    story.step(checkout, "action check", &variables).exits(1)
}

fn weekly_run(story: &Story, pack: u32) -> Event {
    let job = fails_on_main(story, pack, "schedule", "true");
    let head = job.checkout.git(&["rev-parse", "HEAD"]);
    story.hub.finish_run_with(&[job.artifact()], |run| {
        (run["event"], run["head_branch"]) = ("schedule".into(), "main".into());
        run["head_sha"] = head.trim().into();
        let gate = format!(
            "{UPSTREAM}/{}@{}",
            run["path"].as_str().unwrap(),
            head.trim()
        );
        run["referenced_workflows"] = json!([{"path": gate, "sha": head.trim()}]);
        run["path"] = ".github/workflows/regguard-weekly.yml".into();
    })
}

pub fn propose(story: &Story, event: &Event) -> Ended {
    story.hub.bot_with(event, |bot| {
        bot.env("REGGUARD_INPUT_PROPOSE", "true");
    })
}

/// Runs a command that the product printed, where `gh` downloads this job's artifact.
pub fn paste(project: &Project, command: &str, job: &Job) {
    let tools = r#"gh() { for last; do :; done; cp -r "$ARTIFACT" "$last"; }; regguard() { "$REGGUARD" "$@"; }"#;
    let mut shell = project.program("sh");
    shell
        .args(["-c", &format!("{tools}\n{command}")])
        .env("TMPDIR", job.checkout.root());
    Run::of(
        shell
            .env("ARTIFACT", job.artifact())
            .env("REGGUARD", REGGUARD),
    )
    .exits(0);
}

#[test]
#[cfg(unix)]
fn the_summary_has_one_command_that_accepts_from_the_artifact() {
    for event in ["schedule", "push", "merge_group"] {
        let story = Story::new();
        let job = fails_on_main(&story, 72, event, "true");
        let summary = job.summary();
        holds(&summary, &["gh run download 42 --repo example/solver"]);
        let [_, rest] = Vec::from_iter(summary.split("```sh\n"))[..] else {
            panic!("{summary}")
        };
        let clone = story.merged(UPSTREAM, "main");
        paste(&clone, rest.split("```").next().unwrap(), &job);
        super::story::commit(&clone);
        story.is_settled(&clone);
    }
    let summary = fails_on_main(&Story::new(), 72, "push", "false").summary();
    holds(&summary, &["regguard update build.log"]);
}

/// Opens the pull request, and refreshes it.
pub fn open_and_refresh(story: &Story) {
    story.hub.fail("POST .*/pulls ", Fault::LoseReply);
    for pack in [72, 128] {
        let event = weekly_run(story, pack);
        propose(story, &event).exits(0);
        let tip = story.hub.state().git(&["rev-parse", BRANCH]);
        propose(story, &event).exits(0).says("refreshed");
        assert_eq!(story.hub.state().git(&["rev-parse", BRANCH]), tip);
        let [proposal] = &story.hub.state().proposals.clone()[..] else {
            panic!("not one pull request")
        };
        assert_eq!(
            (&proposal["head"], &proposal["base"]),
            (&json!(BRANCH), &json!("main"))
        );
        let body = proposal["body"].as_str().unwrap();
        holds(
            body,
            &[
                "fails on `main`",
                &format!("registers 56 → {pack}"),
                "warps",
            ],
        );
        lacks(body, &["/regguard accept"]);
        let changed = story
            .hub
            .state()
            .git(&["diff", "--name-only", "main", BRANCH]);
        assert_eq!(changed.unwrap(), BASELINE);
        story.is_settled(&story.merged(UPSTREAM, BRANCH));
    }
}

#[test]
fn one_pull_request_is_opened_and_refreshed_until_someone_adds_to_it() {
    let story = Story::new();
    open_and_refresh(&story);
    let clone = story.merged(UPSTREAM, BRANCH);
    clone.git(&[
        "commit",
        "-q",
        "--allow-empty",
        "-m",
        "Update the register baseline by hand",
    ]);
    clone.git(&[
        "push",
        "-q",
        &story.hub.remote(UPSTREAM),
        &format!("HEAD:{BRANCH}"),
    ]);
    propose(&story, &weekly_run(&story, 200))
        .exits(0)
        .says("someone has added a commit");
    let tip = story.hub.state().git(&["rev-parse", BRANCH]);
    assert_eq!(tip.unwrap(), clone.git(&["rev-parse", "HEAD"]).trim());
}

#[test]
fn nothing_is_proposed_unasked_or_for_another_branch_and_a_refusal_names_the_setting() {
    let story = Story::new();
    let event = weekly_run(&story, 72);
    story.hub.bot(&event).exits(0).says("nothing to do");
    for (key, value) in [
        ("head_branch", "topic"),
        ("event", "pull_request_target"),
        ("conclusion", "cancelled"),
    ] {
        let mut other = Event(event.0, event.1.clone());
        other.1["workflow_run"][key] = value.into();
        propose(&story, &other).exits(0).says("nothing to do");
    }
    assert_eq!(
        story.hub.state().git(&["rev-parse", "--verify", BRANCH]),
        None
    );
    story.hub.fail("POST .*/pulls ", Fault::Refuse(403, &[]));
    propose(&story, &event)
        .exits(2)
        .says("allow GitHub Actions to create");
    propose(&story, &event).exits(0).says("opened");
}

#[test]
fn a_weekly_run_gives_way_to_the_gates_run_of_a_later_push() {
    let story = Story::new();
    let weekly = weekly_run(&story, 72);
    let job = fails_on_main(&story, 128, "push", "true");
    story.hub.finish_run_with(&[job.artifact()], |run| {
        (run["event"], run["head_branch"]) = ("push".into(), "main".into());
        run["head_sha"] = job.checkout.git(&["rev-parse", "HEAD"]).trim().into();
    });
    propose(&story, &weekly).exits(0).says("a later commit");
}

#[test]
fn a_run_that_ends_after_that_of_a_later_commit_proposes_nothing() {
    let story = Story::new();
    let (older, newer) = (weekly_run(&story, 72), weekly_run(&story, 128));
    propose(&story, &newer).exits(0).says("opened");
    propose(&story, &older).exits(0).says("a later commit");
    story.is_settled(&story.merged(UPSTREAM, BRANCH));
}

/// Changes the proposal's branch with these git commands, and returns its new tip.
fn rework(story: &Story, commands: &[&str]) -> Option<String> {
    let clone = story.merged(UPSTREAM, BRANCH);
    let remote = story.hub.remote(UPSTREAM);
    clone.git(&["fetch", "-q", &remote, BRANCH]);
    clone.git(&["reset", "-q", "--hard", "FETCH_HEAD"]);
    clone.write("NOTES", "why this is fine");
    for command in commands {
        clone.git(&Vec::from_iter(command.split(' ')));
    }
    clone.git(&["push", "-qf", &remote, &format!("HEAD:{BRANCH}")]);
    tip(story)
}

fn tip(story: &Story) -> Option<String> {
    story.hub.state().git(&["rev-parse", "--verify", BRANCH])
}

fn opened() -> Story {
    let story = Story::new();
    propose(&story, &weekly_run(&story, 72))
        .exits(0)
        .says("opened");
    story
}

#[test]
fn a_commit_that_the_bot_did_not_make_is_never_replaced() {
    let amend = "commit -q --amend --no-edit";
    let as_bot = |command: &str| {
        format!(
            "-c committer.email=41898282+github-actions[bot]@users.noreply.github.com {command}"
        )
    };
    for commands in [
        &["add NOTES", amend][..],
        &[amend],
        &["add NOTES", &as_bot(amend)],
        &["add NOTES", &as_bot("commit -q -C HEAD")],
        // The bot's change, on top of someone else's.
        &[
            "tag own",
            "reset -q --hard HEAD^",
            "commit -q --allow-empty -m Mine",
            &as_bot("cherry-pick own"),
        ],
    ] {
        let story = opened();
        let reworked = rework(&story, commands);
        let event = weekly_run(&story, 128);
        propose(&story, &event).exits(0).says("delete that branch");
        story.hub.state().close_proposal(false);
        propose(&story, &event).exits(0).says("delete that branch");
        assert_eq!(tip(&story), reworked, "{commands:?}");
        assert_eq!(story.hub.state().proposals.len(), 1);

        story.hub.state().git(&["branch", "-D", BRANCH]).unwrap();
        propose(&story, &event).exits(0).says("opened");
    }
}

#[test]
fn a_closed_proposal_stays_closed_until_the_figures_change() {
    let edits: [fn(&Story); 3] = [
        |_| (),
        |story| story.hub.state().proposals[0]["body"] = "No.".into(),
        |story| drop(rework(story, &["reset -q --hard HEAD^"])),
    ];
    for edit in edits {
        let story = opened();
        edit(&story);
        story.hub.state().close_proposal(false);
        story.on_main(|main| {
            main.write("README", "Unrelated.");
        });
        let (before, event) = (tip(&story), weekly_run(&story, 72));
        propose(&story, &event).exits(0).says("was closed");
        assert_eq!(tip(&story), before);
        propose(&story, &weekly_run(&story, 128))
            .exits(0)
            .says("opened");
        story.is_settled(&story.merged(UPSTREAM, BRANCH));

        story.hub.state().close_proposal(false);
        story.hub.state().git(&["branch", "-D", BRANCH]).unwrap();
        for pack in [72, 128] {
            propose(&story, &weekly_run(&story, pack))
                .exits(0)
                .says("was closed");
        }
        assert_eq!(tip(&story), None);
        assert_eq!(story.hub.state().proposals.len(), 2);
    }
}

#[test]
fn a_closed_proposal_stays_closed_though_the_baselines_text_changes() {
    let story = opened();
    story.hub.state().close_proposal(false);
    story.on_main(|main| {
        main.write(BASELINE, main.read(BASELINE) + "# A remark.\n");
    });
    propose(&story, &weekly_run(&story, 72))
        .exits(0)
        .says("was closed");
}

#[test]
fn a_merged_proposal_does_not_stop_the_next() {
    let story = opened();
    story.hub.state().close_proposal(true);
    propose(&story, &weekly_run(&story, 72))
        .exits(0)
        .says("opened");
}
