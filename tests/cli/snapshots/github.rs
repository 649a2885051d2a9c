//! The Action's annotations and summary, and the bot's comments.

use super::Transcript;
use crate::github::matrix::{legs, matrix};
use crate::github::story::{BASELINE, GOOD, Job, Story, WORSE, log};
use crate::support::github::Event;
use crate::support::ptxas::built_by;

impl Transcript {
    #[track_caller]
    fn job(self, job: &Job) -> Self {
        let outputs = ["verdict", "errors", "warnings", "artifact-name"]
            .map(|name| format!("{name}={}\n", job.output(name)));
        self.ran("action check", &job.run)
            .section("summary", &job.summary())
            .section("outputs", &outputs.concat())
    }

    /// Runs the bot, and adds its latest comment.
    #[track_caller]
    fn bot(self, story: &Story, event: &Event) -> Self {
        let run = story.hub.bot_with(event, |command| {
            command.env_remove("RUST_LOG");
        });
        self.ran("bot", &run.exits(0)).section(
            "comment",
            &story.hub.bot_comments().pop().unwrap_or_default(),
        )
    }
}

#[test]
fn the_action() {
    let story = Story::with(|project| {
        project
            .write("build.log", built_by("12.8.93", &log(GOOD)))
            .run("update build.log")
            .exits(0);
    });
    let renamed = [("_ZN4mesh4packEv", 56), GOOD[1]];
    for (name, build, code) in [
        ("pass", built_by("12.8.93", &log(GOOD)), 0),
        ("fail", built_by("12.8.93", &log(WORSE)), 1),
        ("rename", built_by("12.8.93", &log(&renamed)), 0),
        ("toolchain", built_by("12.9.86", &log(WORSE)), 1),
        ("unmeasured", String::new(), 4),
    ] {
        story.project.write("build.log", build);
        let job = story.push().gate().exits(code);
        Transcript::default()
            .job(&job)
            .bot(&story, &story.finish(&[job]))
            .pin(&format!("action-{name}"));
    }
}

#[test]
fn the_action_with_every_rule() {
    let story = Story::with(super::reports::write_every_rule);
    let job = story
        .action(story.checkout(1), &[("INPUTS", "after.yml")])
        .exits(1);
    Transcript::default()
        .job(&job)
        .bot(&story, &story.finish(&[job]))
        .pin("action-every-rule");
}

#[test]
fn accepting() {
    let story = Story::reported();
    let transcript = Transcript::default()
        .bot(&story, &story.hub.comment("reader", "/regguard accept"))
        .bot(
            &story,
            &story.hub.comment("admin", "/regguard accept blur*"),
        )
        .bot(&story, &story.hub.comment("admin", "/regguard accept"));
    story.is_settled(&story.merged_head());
    story.hub.pull(&story.project);
    transcript
        .section("commit", &story.project.git(&["log", "-1", "--format=%B"]))
        .file(&story.project, BASELINE)
        .pin("bot-accept");

    let job = story.gate().exits(0);
    Transcript::default()
        .job(&job)
        .section("comment", &story.report_on(&[job]))
        .pin("bot-after-accept");
}

#[test]
fn a_matrix() {
    let story = matrix();
    story.project.write("1.log", log(&WORSE[..1]));
    let jobs = legs(story.builds(WORSE), [1, 1, 0]);
    Transcript::default()
        .bot(&story, &story.finish(&jobs[1..]))
        .pin("bot-matrix-incomplete");
    Transcript::default()
        .bot(&story, &story.finish(&jobs))
        .bot(&story, &story.hub.comment("admin", "/regguard accept"))
        .pin("bot-matrix");
    story.is_settled(&story.merged_head());
}
