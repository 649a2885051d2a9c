//! Standard error, for as long as a build's output goes there.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use super::sieve::Sieve;
use crate::util::actions;
use crate::util::words::counted;

/// Time for the Actions runner to read standard error before anything follows on standard output.
const RUNNER_LAG: Duration = Duration::from_millis(200);
/// The time between two progress lines, where a line cannot be redrawn.
const PROGRESS_PAUSE: Duration = Duration::from_secs(20);
const CLEAR_LINE: &[u8] = b"\r\x1b[K";

/// In a workflow, GitHub's commands are paused, so that no line acts as one. The lines are unchanged,
/// so problem matchers still see them.
pub struct Screen {
    /// What resumes workflow commands.
    token: Option<String>,
    mid_line: bool,
    /// Set where the compilers' figures give way to a count of kernels.
    progress: Option<Progress>,
}

struct Progress {
    sieve: Sieve,
    can_redraw: bool,
    /// It is on the last line, which the next output takes over.
    is_drawn: bool,
    /// The count that was last given a line of its own, and when.
    last: (usize, Instant),
}

impl Progress {
    fn line(&self) -> String {
        format!(
            "regguard: {} compiled",
            counted(self.sieve.kernels(), "kernel")
        )
    }
}

impl Screen {
    pub fn open() -> Self {
        // The standard hasher's keys come from the system's source of randomness.
        let random = || RandomState::new().hash_one(0);
        let token = actions::is_running().then(|| format!("{:016x}{:016x}", random(), random()));
        let mut screen = Self {
            token: token.clone(),
            mid_line: false,
            progress: None,
        };
        if let Some(token) = token {
            screen.show(format!("::stop-commands::{token}\n").as_bytes());
        }
        screen
    }

    /// One that hides the lines that regguard asked for, if it is `quiet` or a terminal.
    pub fn for_build(quiet: bool) -> Self {
        let is_terminal = io::stderr().is_terminal();
        let mut screen = Self::open();
        screen.progress = (quiet || is_terminal).then(|| Progress {
            sieve: Sieve::default(),
            can_redraw: is_terminal
                && cfg!(unix)
                && std::env::var_os("TERM").is_none_or(|name| name != "dumb"),
            is_drawn: false,
            last: (0, Instant::now()),
        });
        screen
    }

    pub fn show(&mut self, bytes: &[u8]) {
        match self
            .progress
            .as_mut()
            .map(|progress| progress.sieve.push(bytes))
        {
            Some(shown) => self.write(&shown),
            None => self.write(bytes),
        }
        self.show_progress();
    }

    /// Shows the start of a line whose end may not come soon.
    pub fn flush(&mut self) {
        let held = self
            .progress
            .as_mut()
            .map(|progress| progress.sieve.release());
        self.write(&held.unwrap_or_default());
    }

    pub fn is_between_lines(&self) -> bool {
        !self.mid_line
            && self
                .progress
                .as_ref()
                .is_none_or(|progress| progress.sieve.is_between_lines())
    }

    pub fn end_line(&mut self) {
        if !self.is_between_lines() {
            self.show(b"\n");
        }
    }

    /// A closed stream must not stop the build from being measured.
    fn write(&mut self, bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        let was_drawn = self
            .progress
            .as_mut()
            .is_some_and(|progress| std::mem::take(&mut progress.is_drawn));
        let _ = io::stderr().write_all(&[if was_drawn { CLEAR_LINE } else { b"" }, bytes].concat());
        self.mid_line = last != b'\n';
    }

    fn show_progress(&mut self) {
        let Some(progress) = self
            .progress
            .as_mut()
            .filter(|progress| !self.mid_line && progress.sieve.kernels() > 0)
        else {
            return;
        };
        if progress.can_redraw {
            let _ = io::stderr().write_all(&[CLEAR_LINE, progress.line().as_bytes()].concat());
            progress.is_drawn = true;
        } else if progress.last.1.elapsed() > PROGRESS_PAUSE {
            self.keep_progress();
        }
    }

    /// Gives a new count a line of its own.
    fn keep_progress(&mut self) {
        if let Some(progress) = self
            .progress
            .as_mut()
            .filter(|progress| progress.sieve.kernels() > progress.last.0)
        {
            progress.last = (progress.sieve.kernels(), Instant::now());
            let line = progress.line() + "\n";
            self.write(line.as_bytes());
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.end_line();
        self.keep_progress();
        if let Some(token) = self.token.take() {
            self.write(format!("::{token}::\n").as_bytes());
            std::thread::sleep(RUNNER_LAG);
        }
    }
}
