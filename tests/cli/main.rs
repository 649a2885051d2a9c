//! Tests of the `regguard` command, as one binary.

// A run whose exit code nobody states must not compile.
#![deny(unused_must_use)]

#[cfg(target_os = "linux")]
mod amd;
mod baselines;
#[cfg(unix)]
mod binaries;
#[cfg(unix)]
mod blame;
mod builds;
#[cfg(unix)]
mod calculator;
#[cfg(target_os = "linux")]
mod coverage;
#[cfg(unix)]
mod daily;
#[cfg(unix)]
mod docs;
mod fixes;
mod gate;
mod github;
#[cfg(target_os = "linux")]
mod history;
#[cfg(unix)]
mod incremental;
#[cfg(unix)]
mod init;
mod install;
mod interface;
mod judging;
#[cfg(unix)]
mod launcher;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod launches;
mod layout;
mod logs;
#[cfg(target_os = "linux")]
mod model;
#[cfg(target_os = "linux")]
mod offload;
mod policies;
mod released_names;
mod running;
mod snapshots;
#[cfg(target_os = "linux")]
mod steps;
mod support;
#[cfg(target_os = "linux")]
mod timing;
mod toolkits;
#[cfg(target_os = "linux")]
mod triton;
mod units;
