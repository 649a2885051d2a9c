//! Messages and progress, on standard error.

use std::fmt::Display;
use std::io::Write;

/// Prints one line. A closed pipe is no reason to stop a run.
pub fn note(message: impl Display) {
    let _ = writeln!(anstream::stderr().lock(), "regguard: {message}");
}
