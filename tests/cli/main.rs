//! Tests of the `regguard` command, as one binary.
#![allow(dead_code)]

mod baselines;
#[cfg(unix)]
mod binaries;
mod gate;
#[cfg(unix)]
mod incremental;
mod fixes;
mod support;
mod init;
mod install;
mod interface;
mod judging;
mod logs;
mod blame;
mod builds;
mod launcher;
mod running;
mod toolkits;
