//! Messages and progress, on standard error.

use std::fmt::Display;
use std::io::Write;

/// Prints one line. A closed pipe is no reason to stop a run.
pub fn note(message: impl Display) {
    let mut line = format!("regguard: {message}");
    if crate::github::step::is_running() {
        line = crate::render::github::defuse(&line).into_owned();
    }
    let _ = writeln!(anstream::stderr().lock(), "{line}");
}
