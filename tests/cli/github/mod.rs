//! The workflow step and the bot, against the stand-in for GitHub.

mod accept;
mod answers;
mod first_release;
mod formats;
pub mod matrix;
mod network;
mod outcome;
mod overlap;
mod parent;
mod parts;
mod propose;
mod report;
mod runs;
mod schemas;
mod step;
pub mod story;
mod workflows;

#[track_caller]
fn holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[track_caller]
fn lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} in\n{text}");
    }
}
