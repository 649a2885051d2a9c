//! Messages and progress, on standard error.

use std::fmt::Display;
use std::io::Write;

use super::actions;
use super::inert::defuse;
use super::inert::inert_lines;

/// Prints one line. A closed pipe is no reason to stop a run.
pub fn note(message: impl Display) {
    let mut line = inert_lines(&format!("regguard: {message}").replace('\r', "\u{fffd}"));
    if actions::is_running() {
        line = defuse(&line).into_owned();
    }
    let _ = writeln!(anstream::stderr().lock(), "{line}");
}
