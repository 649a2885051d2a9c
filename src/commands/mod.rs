//! A file per subcommand, and what several of them share. Each `run` returns the exit code.

pub mod action;
pub mod blame;
pub mod bot;
pub mod check;
pub mod diff;
mod fixes;
pub mod init;
pub mod launch;
pub mod measure;
pub mod occupancy;
pub mod options;
pub mod output;
pub mod show;
pub mod update;
pub mod workflow;
