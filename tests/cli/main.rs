//! Tests of the `regguard` command, as one binary.
#![allow(dead_code)]

mod install;
#[cfg(unix)]
mod binaries;
#[cfg(unix)]
mod incremental;
mod fixes;
mod support;
mod init;
mod logs;
mod blame;
mod builds;
mod launcher;
mod running;
mod toolkits;
