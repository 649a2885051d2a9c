//! The tests of the `regguard` command that take minutes together: `cargo test --test slow`.

// A run whose exit code nobody states must not compile.
#![deny(unused_must_use)]

#[cfg(target_os = "linux")]
mod amd;
#[cfg(unix)]
mod binaries;
#[cfg(unix)]
mod blame;
mod builds;
#[cfg(target_os = "linux")]
mod coverage;
#[cfg(unix)]
mod daily;
mod fixes;
mod gate;
mod github;
#[cfg(target_os = "linux")]
mod history;
#[cfg(unix)]
mod incremental;
#[cfg(unix)]
mod init;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod launches;
#[cfg(target_os = "linux")]
mod ledger;
#[cfg(target_os = "linux")]
mod offload;
mod snapshots;
#[allow(dead_code, unused_imports, reason = "each target uses a part")]
mod support;
#[cfg(target_os = "linux")]
mod timing;
mod toolkits;
#[cfg(target_os = "linux")]
mod triton;
