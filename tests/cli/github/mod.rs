//! The workflow step and the bot, against the stand-in for GitHub.

mod accept;
mod formats;
pub mod matrix;
mod network;
mod report;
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
