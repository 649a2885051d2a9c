//! The quick tests of the `regguard` command. `slow.rs` has the rest.

// A run whose exit code nobody states must not compile.
#![deny(unused_must_use)]

mod baselines;
#[cfg(unix)]
mod calculator;
#[cfg(unix)]
mod docs;
mod install;
mod interface;
mod judging;
#[cfg(unix)]
mod launcher;
mod layout;
mod logs;
#[cfg(target_os = "linux")]
mod model;
mod policies;
mod released_names;
mod running;
#[cfg(target_os = "linux")]
mod steps;
#[allow(dead_code, unused_imports, reason = "each target uses a part")]
mod support;
mod units;
