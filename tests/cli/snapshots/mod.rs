//! regguard's whole output, with its exit code, pinned in `pinned/`.
//!
//! After a change that is meant to show, run `INSTA_UPDATE=always cargo test --test slow snapshots::`
//! and read the diff.

mod commands;
mod github;
mod levels;
mod reports;

use crate::support::scrub::scrub;
use crate::support::{Project, Run};

const FORMATS: [&str; 5] = ["text", "json", "markdown", "sarif", "github"];

/// What a user saw, in order.
#[derive(Default)]
#[must_use = "nothing is compared until `pin`"]
struct Transcript(String);

impl Transcript {
    /// Runs `regguard`, which must exit with `code`.
    #[track_caller]
    fn run(self, project: &Project, line: &str, code: i32) -> Self {
        self.ran(line, &project.run(line).exits(code))
    }

    fn ran(mut self, line: &str, run: &Run) -> Self {
        self.0 += &format!("$ regguard {line}\nexit code: {}\n", run.code.unwrap());
        self.section("stdout", &run.stdout)
            .section("stderr", &run.stderr)
    }

    fn file(self, project: &Project, path: &str) -> Self {
        self.section(path, &project.read(path))
    }

    /// Adds a text, unless it is empty.
    fn section(mut self, title: &str, text: &str) -> Self {
        if !text.is_empty() {
            self.0 += &format!("--- {title}\n{text}");
            if !text.ends_with('\n') {
                self.0 += "\n--- (no newline at the end)\n";
            }
        }
        self
    }

    fn pin(self, name: &str) {
        insta::with_settings!({
            snapshot_path => "pinned",
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, {
            // insta ignores blank lines at the end.
            insta::assert_snapshot!(name, scrub(&self.0) + "--- end");
        });
    }
}

/// Pins one command in each of these formats, as `name-format`.
#[track_caller]
fn pin_formats(name: &str, project: &Project, line: &str, code: i32, formats: &[&str]) {
    for format in formats {
        Transcript::default()
            .run(project, &format!("{line} --format {format}"), code)
            .pin(&format!("{name}-{format}"));
    }
}
