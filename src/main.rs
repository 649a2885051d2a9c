//! A register-regression gate for GPU code.
//!
//! The modules stand in the order of the flow, and each uses only those above it.

mod util;

mod model;

mod target;

mod config;

mod measure;

mod compare;

mod source;

mod report;

mod fix;

mod github;

mod cli;

fn main() -> std::process::ExitCode {
    cli::run()
}
