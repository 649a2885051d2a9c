//! A register-regression gate for GPU code.

mod advice;
mod baseline;
mod binaries;
mod blame;
mod build;
mod cli;
mod commands;
mod compilers;
mod console;
mod files;
mod github;
mod gpu;
mod init;
mod judge;
mod locate;
mod model;
mod names;
mod pairing;
mod parallel;
mod policy;
mod read;
mod render;
mod rules;
mod trials;
mod workspace;
mod yaml;

fn main() -> std::process::ExitCode {
    cli::run()
}
