//! A register-regression gate for GPU code.
//!
//! The modules stand in the order of the flow, and each uses only those above it.

mod util;

mod model;

mod gpu;

mod config;

mod read;

mod toolkit;

mod build;

mod measure;

mod compare;

mod source;

mod report;

mod replay;

mod explain;

mod fix;

mod timing;

mod init;

mod github;

mod gate;

mod cli;

fn main() -> std::process::ExitCode {
    cli::run()
}
